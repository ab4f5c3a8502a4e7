//! Removes the variables of branches and loops that nothing needs, and the branches that are then left with no effect.

use crate::{Kernel, Stmt, Value, Values, dead_code};

pub(super) fn remove_unused(kernel: &mut Kernel) {
    let mut needed = Needed { values: vec![false; kernel.types.len()], count: 0 };
    needed.block(&kernel.body);
    needed.prune(&mut kernel.body);
    dead_code::remove(kernel);
}

struct Needed {
    values: Vec<bool>,
    count: usize,
}

impl Needed {
    fn has(&self, value: Value) -> bool {
        self.values[value.index()]
    }

    fn mark(&mut self, value: Value) {
        self.count += usize::from(!std::mem::replace(&mut self.values[value.index()], true));
    }

    /// Marks the sources of the targets that are needed.
    fn follow(&mut self, targets: &[Value], sources: &[Value]) {
        for (&target, &source) in targets.iter().zip(sources) {
            if self.has(target) {
                self.mark(source);
            }
        }
    }

    /// Says whether any statement is needed.
    fn block(&mut self, stmts: &[Stmt]) -> bool {
        stmts.iter().rev().fold(false, |any, stmt| self.stmt(stmt) | any)
    }

    fn stmt(&mut self, stmt: &Stmt) -> bool {
        let is_used = stmt.results().iter().any(|&result| self.has(result));
        match stmt {
            Stmt::Let(..) | Stmt::LoadRun { .. } if !is_used => return false,
            Stmt::If { condition, then, otherwise, results } => {
                [then, otherwise].into_iter().for_each(|region| self.follow(results, &region.yields));
                if !(self.block(&then.stmts) | self.block(&otherwise.stmts) | is_used) {
                    return false;
                }
                self.mark(*condition);
            }
            Stmt::Loop { carried, initial, head, condition, body, results } => {
                self.follow(results, carried);
                self.mark(*condition);
                loop {
                    self.block(&body.stmts);
                    self.block(head);
                    let before = self.count;
                    self.follow(carried, &body.yields);
                    if self.count == before {
                        break self.follow(carried, initial);
                    }
                }
            }
            _ => stmt.visit_uses(&mut |value| self.mark(value)),
        }
        true
    }

    /// Keeps, in each list, the positions at which `deciding` is needed.
    fn keep<const N: usize>(&self, deciding: &mut Values, lists: [&mut Values; N]) {
        for list in lists {
            *list = list.iter().zip(&*deciding).filter(|&(_, &value)| self.has(value)).map(|(&own, _)| own).collect();
        }
        deciding.retain(|value| self.has(*value));
    }

    fn prune(&self, stmts: &mut Vec<Stmt>) {
        stmts.retain_mut(|stmt| match stmt {
            Stmt::Let(..) | Stmt::LoadRun { .. } => stmt.results().iter().any(|&result| self.has(result)),
            Stmt::If { then, otherwise, results, .. } => {
                self.keep(results, [&mut then.yields, &mut otherwise.yields]);
                [&mut then.stmts, &mut otherwise.stmts].into_iter().for_each(|block| self.prune(block));
                !(then.stmts.is_empty() && otherwise.stmts.is_empty() && results.is_empty())
            }
            Stmt::Loop { carried, initial, head, body, results, .. } => {
                self.keep(carried, [initial, &mut body.yields, results]);
                [head, &mut body.stmts].into_iter().for_each(|block| self.prune(block));
                true
            }
            _ => true,
        });
    }
}
