//! Statements. What a region yields is assigned to variables that are declared before it.
//!
//! An emulated collective has barriers, which the whole work-group must reach. So where only some sub-groups enter a
//! region with one, all run through it, and a flag keeps the others from having any effect.

use frit_ir::{Region, Stmt, Uniformity, Value};

use super::{Printer, SubGroups, spelling};

fn has_collective(stmts: &[Stmt]) -> bool {
    stmts.iter().any(|stmt| match stmt {
        Stmt::Let(_, expr) => expr.is_collective(),
        Stmt::If { then: Region { stmts: first, .. }, otherwise: second, .. }
        | Stmt::Loop { head: first, body: second, .. } => has_collective(first) || has_collective(&second.stmts),
        _ => false,
    })
}

impl Printer<'_> {
    pub(super) fn block(&mut self, stmts: &[Stmt]) {
        for stmt in stmts {
            match stmt {
                Stmt::Let(value, expr) => self.define(*value, *expr),
                Stmt::LoadRun { results, access } => self.load(results, access),
                Stmt::Store { access, values, .. } => self.store(access, values),
                Stmt::Atomic { access, effect, result } => self.atomic(access, *effect, *result),
                Stmt::If { condition, then, otherwise, results } => {
                    results.iter().for_each(|&result| self.declare(result, 0));
                    if self.needs_flag(stmt, *condition) {
                        for (region, not) in [(then, ""), (otherwise, "!")] {
                            let test = format!("{not}{condition}");
                            self.flagged(Some(test), |printer, _| printer.region(region, results));
                        }
                    } else {
                        self.entered(None, |printer| {
                            printer.braces(&format!("if ({condition}) "), |printer| printer.region(then, results));
                            printer.braces("else ", |printer| printer.region(otherwise, results));
                        });
                    }
                }
                Stmt::Loop { carried, initial, head, condition, body, results } => {
                    carried.iter().zip(initial).for_each(|(&variable, first)| self.declare(variable, first));
                    let repeat = |printer: &mut Self, flag: Option<&str>| {
                        printer.braces("for (;;) ", |printer| {
                            printer.block(head);
                            let again = flag.map_or(condition.to_string(), |flag| {
                                emit!(printer, "{flag} &= {condition};");
                                printer.in_any_sub_group(flag)
                            });
                            emit!(printer, "if (!{again}) break;");
                            printer.region(body, carried);
                        });
                    };
                    if self.needs_flag(stmt, *condition) {
                        self.flagged(None, |printer, flag| repeat(printer, Some(flag)));
                    } else {
                        self.entered(None, |printer| repeat(printer, None));
                    }
                    results.iter().zip(carried).for_each(|(&result, last)| self.declare(result, last));
                }
                Stmt::Prefetch(_) => {}
                Stmt::Barrier => self.barrier(),
                Stmt::Escape(_) => emit!(self, "return;"),
            }
        }
    }

    /// NVIDIA's compiler makes a `bar.sync` of it, which is wrong beside the loops of atomics unless it seems that it may be
    /// skipped. The printer of PTX says why.
    fn barrier(&mut self) {
        let barrier = "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);";
        if !self.hides_barriers {
            return emit!(self, "{barrier}");
        }
        self.braces("", |printer| {
            emit!(printer, r#"uint size; __asm__ __volatile__("mov.b32 %0, %%dynamic_smem_size;" : "=r"(size));"#);
            emit!(printer, "if (size != 0xffffffff) {barrier}");
        });
    }

    /// Under a flag no condition is uniform, since the work-items that are kept out load zeros.
    fn needs_flag(&self, stmt: &Stmt, condition: Value) -> bool {
        self.target.sub_groups == SubGroups::Emulated
            && (self.flag.is_some() || self.kernel.uniformity(condition) > Uniformity::Group)
            && has_collective(std::slice::from_ref(stmt))
    }

    /// The condition for an effect, if it has one: the flag, and `test`.
    pub(super) fn condition(&self, test: Option<impl ToString>) -> Option<String> {
        self.flag.clone().into_iter().chain(test.map(|test| test.to_string())).reduce(|a, b| format!("({a} & {b})"))
    }

    /// Prints code that only the work-items enter for which the flag and `test` hold.
    pub(super) fn entered(&mut self, test: Option<Value>, print: impl FnOnce(&mut Self)) {
        let Some(condition) = self.condition(test) else { return print(self) };
        let flag = self.flag.take();
        self.braces(&format!("if ({condition}) "), print);
        self.flag = flag;
    }

    /// Prints code that all work-items enter, under a new flag.
    fn flagged(&mut self, test: Option<String>, print: impl FnOnce(&mut Self, &str)) {
        let flag = format!("active{}", self.depth);
        let condition = self.condition(test);
        let outer = self.flag.replace(flag.clone());
        self.braces("", |printer| {
            emit!(printer, "bool {flag} = {};", condition.as_deref().unwrap_or("true"));
            print(printer, &flag);
        });
        self.flag = outer;
    }

    pub(super) fn braces(&mut self, opening: &str, print: impl FnOnce(&mut Self)) {
        emit!(self, "{opening}{{");
        self.depth += 1;
        print(self);
        self.depth -= 1;
        emit!(self, "}}");
    }

    /// Assigns the yields all at once, since one may be another's target.
    fn region(&mut self, region: &Region, targets: &[Value]) {
        self.block(&region.stmts);
        for (&target, source) in targets.iter().zip(&region.yields) {
            let ty = spelling::of(self.kernel.type_of(target));
            emit!(self, "{ty} {target}_next = {source};");
        }
        let guard = self.flag.as_ref().map(|flag| format!("if ({flag}) ")).unwrap_or_default();
        targets.iter().for_each(|target| emit!(self, "{guard}{target} = {target}_next;"));
    }
}
