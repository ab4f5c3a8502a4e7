//! Statements. Structured control flow becomes branches, and what a region yields is moved into the results.

use frit_ir::{Kernel, Region, Stmt, Type, Value};

use super::Printer;
use super::register::{Register, untyped};

/// Whether a warp may reach a barrier in parts, as it does after a loop that reads atomically: that might wait for another
/// work-item, so its end gathers nobody.
pub(super) fn may_stay_split(kernel: &Kernel) -> bool {
    has_in_loop(kernel, &mut |stmt| matches!(stmt, Stmt::Atomic { result: Some(_), .. }))
}

pub(super) fn has_in_loop(kernel: &Kernel, wanted: &mut impl FnMut(&Stmt) -> bool) -> bool {
    let mut is_such_loop = |stmt: &Stmt| matches!(stmt, Stmt::Loop { .. }) && stmt.contains(wanted);
    kernel.body.iter().any(|stmt| stmt.contains(&mut is_such_loop))
}

impl Printer<'_> {
    pub(super) fn block(&mut self, stmts: &[Stmt]) {
        for stmt in stmts {
            match stmt {
                Stmt::Let(value, expr) => self.define(*value, *expr),
                Stmt::LoadRun { results, access } => self.load(results, access),
                Stmt::Store { access, values, streaming } => self.store(access, values, *streaming),
                Stmt::If { condition, then, otherwise, results } => {
                    let [other, end] = self.new_labels();
                    self.branch_unless(*condition, other);
                    self.region(then, results);
                    emit!(self, "bra $L{end}");
                    self.place(other);
                    self.region(otherwise, results);
                    self.place(end);
                }
                Stmt::Loop { carried, initial, head, condition, body, results } => {
                    let [start, end] = self.new_labels();
                    self.assign(carried, initial);
                    self.place(start);
                    self.open_loops += 1;
                    self.block(head);
                    self.branch_unless(*condition, end);
                    self.region(body, carried);
                    self.open_loops -= 1;
                    emit!(self, "bra $L{start}");
                    self.place(end);
                    self.assign(results, carried);
                }
                Stmt::Atomic { access, effect, result } => self.atomic(access, *effect, *result),
                Stmt::Prefetch(_) => {}
                Stmt::Barrier => self.barrier(),
                Stmt::Escape(_) => emit!(self, "ret"),
            }
        }
    }

    /// NVIDIA's compiler has a fault with each of the two instructions.
    ///
    /// `barrier.sync` promises it nothing, but its code for a warp that arrives in parts can lose a value. `bar.sync`
    /// promises a whole warp, and so the compiler takes the code before it for whole too: it may not gather the warp, or
    /// let one part overwrite a register that all share. It concludes nothing from a barrier that may be skipped, for all
    /// it knows.
    fn barrier(&mut self) {
        if !self.may_stay_split {
            return emit!(self, "barrier.sync 0");
        }
        let [size, always] = [Type::U32, Type::Bool].map(|ty| self.temporary(ty));
        emit!(self, "mov.b32 {size}, %dynamic_smem_size");
        emit!(self, "setp.ne.b32 {always}, {size}, 0xffffffff");
        emit!(self, "@{always} bar.sync 0");
    }

    pub(super) fn new_labels<const N: usize>(&mut self) -> [u32; N] {
        [(); N].map(|()| {
            self.labels += 1;
            self.labels
        })
    }

    pub(super) fn place(&mut self, label: u32) {
        self.line(format_args!("$L{label}:"));
    }

    fn branch_unless(&mut self, condition: Value, label: u32) {
        let condition = self.register(condition);
        emit!(self, "@!{condition} bra $L{label}");
    }

    fn region(&mut self, region: &Region, targets: &[Value]) {
        self.block(&region.stmts);
        self.assign(targets, &region.yields);
    }

    /// Assigns all at once: a source that is a target too is saved first.
    fn assign(&mut self, targets: &[Value], sources: &[Value]) {
        let mut saved: Vec<Register> = sources.iter().map(|&source| self.register(source)).collect();
        for (register, _) in saved.iter_mut().zip(sources).filter(|(_, source)| targets.contains(source)) {
            let source = std::mem::replace(register, self.temporary(register.ty));
            self.copy(*register, source);
        }
        for (&target, source) in targets.iter().zip(saved) {
            self.copy(self.register(target), source);
        }
    }

    pub(super) fn copy(&mut self, to: Register, from: Register) {
        emit!(self, "mov.{} {to}, {from}", untyped(to.ty));
    }
}
