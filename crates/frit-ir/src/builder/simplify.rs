//! Rewrites that keep every bit: constant folding, and identities of integers and `Bool`.

use super::Builder;
use crate::{Binary, Expr, Type, Unary, Value, primitive};

impl Builder {
    /// The expression that defines a value, if one does.
    pub fn definition(&self, value: Value) -> Option<Expr> {
        self.0.borrow().definitions[value.index()].expr
    }

    /// The bits of a value that is a constant.
    pub fn as_constant(&self, value: Value) -> Option<u64> {
        match self.definition(value) {
            Some(Expr::Const(bits)) => Some(bits),
            _ => None,
        }
    }

    pub(super) fn simplify(&self, ty: Type, expr: Expr) -> Option<Value> {
        if let Some(bits) = primitive::evaluate(ty, expr, |value| self.type_of(value), |value| self.as_constant(value))
        {
            return Some(self.constant(ty, bits));
        }
        match expr {
            Expr::Select(_, then, otherwise) if then == otherwise => Some(then),
            Expr::Select(condition, then, otherwise) => match self.definition(condition)? {
                Expr::Const(bits) => Some(if bits != 0 { then } else { otherwise }),
                Expr::Unary(Unary::Not, opposite) => Some(self.select(opposite, otherwise, then)),
                _ => None,
            },
            Expr::Bitcast(a) => match self.definition(a)? {
                Expr::Bitcast(original) => Some(self.bitcast(ty, original)),
                _ => None,
            },
            // Of an integer that was widened, the low bits are its own.
            Expr::Convert(a) if ty.is_integer() && ty.bits() == 32 && self.type_of(a).is_integer() => {
                let Expr::Convert(original) = self.definition(a)? else { return None };
                let from = self.type_of(original);
                (from.is_integer() && from.bits() == 32).then(|| self.bitcast(ty, original))
            }
            Expr::Binary(op, a, b) if !ty.is_float() => self.identity(ty, op, a, b),
            Expr::ToHalf(a) => match self.definition(a)? {
                Expr::Select(condition, then, otherwise) => {
                    Some(self.select(condition, self.bits_of_half(then)?, self.bits_of_half(otherwise)?))
                }
                _ => self.bits_of_half(a),
            },
            _ => None,
        }
    }

    /// The bits that a value was made from, if it is an `f16`.
    fn bits_of_half(&self, value: Value) -> Option<Value> {
        let Expr::FromHalf(bits) = self.definition(value)? else { return None };
        let is_narrow = matches!(self.definition(bits), Some(Expr::ToHalf(_)));
        Some(if is_narrow { bits } else { self.and(bits, self.int(Type::U32, 0xffff)) })
    }

    fn identity(&self, ty: Type, op: Binary, a: Value, b: Value) -> Option<Value> {
        use Binary::*;
        match (op, self.as_constant(a), self.as_constant(b)) {
            (Add | Mul | And | Or | Xor, Some(_), None) => Some(self.binary(op, b, a)),
            (Add | Sub | Or | Xor | Shl | Shr, _, Some(0)) | (Mul | Div, _, Some(1)) => Some(a),
            (Mul | And, _, Some(0)) => Some(b),
            (And, _, Some(bits)) if bits == ty.ones() => Some(a),
            (And | Or | Min | Max, ..) if a == b => Some(a),
            _ => None,
        }
    }
}
