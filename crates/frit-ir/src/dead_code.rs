//! Removes values that nothing uses. Control flow and the values that it carries stay.

use crate::{Effect, Kernel, Region, Stmt, Value};

pub(crate) fn remove(kernel: &mut Kernel) {
    Live(vec![false; kernel.types.len()]).sweep(&mut kernel.body);
}

struct Live(Vec<bool>);

impl Live {
    fn mark(&mut self, values: impl IntoIterator<Item = Value>) {
        values.into_iter().for_each(|value| self.0[value.index()] = true);
    }

    fn sweep(&mut self, stmts: &mut Vec<Stmt>) {
        stmts.reverse();
        stmts.retain_mut(|stmt| self.keeps(stmt));
        stmts.reverse();
    }

    fn sweep_region(&mut self, region: &mut Region) {
        self.mark(region.yields.iter().copied());
        self.sweep(&mut region.stmts);
    }

    fn keeps(&mut self, stmt: &mut Stmt) -> bool {
        match stmt {
            Stmt::Let(value, _) if !self.0[value.index()] => return false,
            Stmt::LoadRun { results, .. } if !results.iter().any(|value| self.0[value.index()]) => return false,
            Stmt::Let(_, expr) => self.mark(expr.operands()),
            Stmt::LoadRun { access, .. } | Stmt::Prefetch(access) => self.mark(access.operands()),
            Stmt::Store { access, values, .. } => self.mark(access.operands().chain(values.iter().copied())),
            Stmt::Atomic { access, effect, result } => {
                result.take_if(|value| !self.0[value.index()]);
                if *effect == Effect::Load && result.is_none() {
                    return false;
                }
                self.mark(access.operands().chain(effect.operands()));
            }
            Stmt::If { condition, then, otherwise, .. } => {
                self.sweep_region(then);
                self.sweep_region(otherwise);
                self.mark([*condition]);
            }
            Stmt::Loop { initial, head, condition, body, .. } => {
                self.sweep_region(body);
                self.mark(initial.iter().copied().chain([*condition]));
                self.sweep(head);
            }
            Stmt::Barrier | Stmt::Escape(_) => {}
        }
        true
    }
}
