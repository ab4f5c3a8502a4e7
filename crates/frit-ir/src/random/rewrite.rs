//! Changes a kernel statement by statement, without the builder's simplifications.

use crate::{Compare, Expr, Kernel, Region, Stmt, Type, Value};

/// Replaces each statement, at every depth and after those inside it, by what `replace` gives. It may add values to the
/// types.
pub fn rewrite(kernel: &Kernel, mut replace: impl FnMut(Stmt, &mut Vec<Type>) -> Vec<Stmt>) -> Kernel {
    fn block(stmts: &mut Vec<Stmt>, replace: &mut impl FnMut(Stmt) -> Vec<Stmt>) {
        for mut stmt in std::mem::take(stmts) {
            if let Stmt::If { then: Region { stmts: first, .. }, otherwise: second, .. }
            | Stmt::Loop { head: first, body: second, .. } = &mut stmt
            {
                block(first, replace);
                block(&mut second.stmts, replace);
            }
            stmts.extend(replace(stmt));
        }
    }
    let mut kernel = kernel.clone();
    block(&mut kernel.body, &mut |stmt| replace(stmt, &mut kernel.types));
    kernel
}

/// Statements being written in place of another, and the kernel's types.
pub struct Patch<'a>(pub Vec<Stmt>, pub &'a mut Vec<Type>);

impl Patch<'_> {
    pub(super) fn new_value(&mut self, ty: Type) -> Value {
        self.1.push(ty);
        Value(self.1.len() as u32 - 1)
    }

    /// Adds a statement.
    pub fn define(&mut self, ty: Type, expr: Expr) -> Value {
        let value = self.new_value(ty);
        self.0.push(Stmt::Let(value, expr));
        value
    }

    pub(super) fn compare(&mut self, op: Compare, value: Value, bits: u64) -> Value {
        let ty = self.1[value.index()];
        let constant = self.define(ty, Expr::Const(bits & ty.ones()));
        self.define(Type::Bool, Expr::Compare(op, value, constant))
    }
}
