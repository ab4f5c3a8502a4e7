//! Finds the values whose every bit counts even when they are NaN.
//!
//! PTX's `neg` and `abs` cost nothing, since they become modifiers of the instruction that uses them, but they may turn
//! a NaN into any other. That is harmless where the result only feeds arithmetic and comparisons.

use frit_ir::{Expr, Kernel, Stmt, Unary, Value};

/// For each value, whether its bits may reach memory or an integer unchanged.
pub(crate) fn observed(kernel: &Kernel) -> Vec<bool> {
    let mut observed = vec![false; kernel.types.len()];
    visit(&kernel.body, &mut observed);
    observed
}

fn mark(values: &[Value], observed: &mut [bool]) {
    values.iter().for_each(|value| observed[value.index()] = true);
}

/// Goes backwards, so that all of a value's uses come before its definition.
fn visit(stmts: &[Stmt], observed: &mut [bool]) {
    for stmt in stmts.iter().rev() {
        match stmt {
            Stmt::Let(value, expr) => match *expr {
                Expr::Bitcast(a) | Expr::ToHalf(a) => mark(&[a], observed),
                _ if !observed[value.index()] => {}
                Expr::Select(_, a, b) => mark(&[a, b], observed),
                Expr::Unary(Unary::Neg | Unary::Abs, a)
                | Expr::ShuffleXor(a, _)
                | Expr::BroadcastFirst(a)
                | Expr::Shuffle(a, _)
                | Expr::AssumeUniform(a) => {
                    mark(&[a], observed);
                }
                _ => {}
            },
            Stmt::Store { values, .. } => mark(values, observed),
            Stmt::Atomic { effect, .. } => effect.operands().for_each(|value| mark(&[value], observed)),
            Stmt::If { then, otherwise, .. } => {
                for region in [then, otherwise] {
                    mark(&region.yields, observed);
                    visit(&region.stmts, observed);
                }
            }
            Stmt::Loop { initial, head, body, .. } => {
                mark(initial, observed);
                mark(&body.yields, observed);
                visit(&body.stmts, observed);
                visit(head, observed);
            }
            Stmt::LoadRun { .. } | Stmt::Prefetch(_) | Stmt::Barrier | Stmt::Escape(_) => {}
        }
    }
}
