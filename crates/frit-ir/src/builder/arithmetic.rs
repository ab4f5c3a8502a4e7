//! The builder's methods for constants, ids and arithmetic: one for each primitive.

use super::Builder;
use crate::{Approximate, Binary, Compare, Expr, Type, Unary, Value};

macro_rules! shorthands {
    ($method:ident $operands:tt $kind:ident: $($name:ident $op:ident),*) => {
        $(shorthands!(@ $method $operands $kind $name $op);)*
    };
    (@ $method:ident ($($operand:ident),*) $kind:ident $name:ident $op:ident) => {
        #[doc = concat!("See [`", stringify!($kind), "::", stringify!($op), "`].")]
        pub fn $name(&self, $($operand: Value),*) -> Value {
            self.$method($kind::$op, $($operand),*)
        }
    };
}

impl Builder {
    /// The constant with these bits; those beyond the type's width are dropped.
    pub fn constant(&self, ty: Type, bits: u64) -> Value {
        self.expr(ty, Expr::Const(bits & ty.ones()))
    }

    /// An integer constant, wrapped to its type.
    pub fn int(&self, ty: Type, value: i64) -> Value {
        debug_assert!(!ty.is_float());
        self.constant(ty, value as u64)
    }

    /// A float constant, rounded to its type.
    pub fn float(&self, ty: Type, value: f64) -> Value {
        debug_assert!(ty.is_float());
        self.constant(ty, if ty == Type::F32 { (value as f32).to_bits().into() } else { value.to_bits() })
    }

    /// A `Bool` constant.
    pub fn bool(&self, value: bool) -> Value {
        self.constant(Type::Bool, value.into())
    }

    /// See [`Expr::LocalId`].
    pub fn local_id(&self) -> Value {
        self.expr(Type::I32, Expr::LocalId)
    }

    /// See [`Expr::SubGroupId`].
    pub fn sub_group_id(&self) -> Value {
        self.expr(Type::I32, Expr::SubGroupId)
    }

    /// See [`Expr::LaneId`].
    pub fn lane_id(&self) -> Value {
        self.expr(Type::I32, Expr::LaneId)
    }

    /// See [`Expr::GroupId`].
    pub fn group_id(&self) -> Value {
        self.expr(Type::I32, Expr::GroupId)
    }

    /// See [`Expr::Unary`].
    pub fn unary(&self, op: Unary, a: Value) -> Value {
        self.expr(self.type_of(a), Expr::Unary(op, a))
    }

    /// See [`Expr::Approximate`].
    pub fn approximate(&self, op: Approximate, a: Value) -> Value {
        self.expr(self.type_of(a), Expr::Approximate(op, a))
    }

    /// See [`Expr::Binary`].
    pub fn binary(&self, op: Binary, a: Value, b: Value) -> Value {
        self.expr(self.type_of(a), Expr::Binary(op, a, b))
    }

    /// See [`Expr::Compare`].
    pub fn compare(&self, op: Compare, a: Value, b: Value) -> Value {
        self.expr(Type::Bool, Expr::Compare(op, a, b))
    }

    shorthands!(unary(a) Unary: neg Neg, abs Abs, not Not, sqrt Sqrt, floor Floor, ceil Ceil, trunc Trunc, round Round);
    shorthands!(binary(a, b) Binary: add Add, sub Sub, mul Mul, mul_high MulHigh, div Div, min Min, max Max);
    shorthands!(binary(a, b) Binary: and And, or Or, xor Xor, shl Shl, shr Shr);
    shorthands!(compare(a, b) Compare: eq Eq, ne Ne, lt Lt, le Le);

    /// `a > b`
    pub fn gt(&self, a: Value, b: Value) -> Value {
        self.lt(b, a)
    }

    /// `a >= b`
    pub fn ge(&self, a: Value, b: Value) -> Value {
        self.le(b, a)
    }

    /// See [`Expr::MulAdd`].
    pub fn mul_add(&self, a: Value, b: Value, c: Value) -> Value {
        self.expr(self.type_of(a), Expr::MulAdd(a, b, c))
    }

    /// See [`Expr::Select`].
    pub fn select(&self, condition: Value, then: Value, otherwise: Value) -> Value {
        self.expr(self.type_of(then), Expr::Select(condition, then, otherwise))
    }

    /// See [`Expr::Convert`]. A value that has the type already is returned as it is.
    pub fn convert(&self, ty: Type, a: Value) -> Value {
        let from = self.type_of(a);
        let same_bits = from == ty || (from.is_integer() && ty.is_integer() && from.bits() == ty.bits());
        if same_bits { self.bitcast(ty, a) } else { self.expr(ty, Expr::Convert(a)) }
    }

    /// See [`Expr::Bitcast`]. A value that has the type already is returned as it is.
    pub fn bitcast(&self, ty: Type, a: Value) -> Value {
        if self.type_of(a) == ty { a } else { self.expr(ty, Expr::Bitcast(a)) }
    }
}
