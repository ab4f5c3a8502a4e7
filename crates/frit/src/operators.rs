//! Rust's operators on arrays, on references to them, and with a scalar on either side.

use std::ops;

use frit_fusion::ElementOp;

use crate::any::elementwise::apply;
use crate::error::Call;
use crate::{AnyArray, Array, Bits, Complex, Integer, Number, Numeric, Operand, bf16, f16};

type C32 = Complex<f32>;
type C64 = Complex<f64>;

/// One operator, for each left-hand side listed. The last expression wraps an `AnyArray` as the output.
macro_rules! operator {
    ($trait:ident $method:ident $op:ident; $([$($generics:tt)*] $left:ty, $($right:ty)?, $element:ty => $output:ty, $wrap:expr;)*) => {$(
        impl<$($generics)*> ops::$trait$(<$right>)? for $left {
            type Output = $output;

            #[track_caller]
            #[inline]
            fn $method(self $(, other: $right)?) -> $output {
                let arguments = [Operand::<$element>::into_argument(self) $(, <$right as Operand<$element>>::into_argument(other))?];
                $wrap(apply(ElementOp::$op, arguments, Call::new(stringify!($method))))
            }
        }
    )*};
}

macro_rules! unary {
    ($($trait:ident $method:ident $op:ident $bound:ident;)*) => {$(
        operator! {
            $trait $method $op;
            [T: $bound] Array<T>, , T => Array<T>, Array::new;
            [T: $bound] &Array<T>, , T => Array<T>, Array::new;
            [] AnyArray, , AnyArray => AnyArray, std::convert::identity;
            [] &AnyArray, , AnyArray => AnyArray, std::convert::identity;
        }
    )*};
}

macro_rules! binary {
    ($($trait:ident $method:ident $op:ident, $assign:ident $assign_method:ident, $bound:ident [$($scalar:ident)*] [$($literal:ident)*] $([$($real:ident $wider:ident)*])?;)*) => {$(
        // With a scalar on the left the types are concrete, and an `AnyArray` takes one type for each kind of literal.
        // Otherwise the compiler couldn't tell the literal's type.
        operator! {
            $trait $method $op;
            [T: $bound, R: Operand<T>] Array<T>, R, T => Array<T>, Array::new;
            [T: $bound, R: Operand<T>] &Array<T>, R, T => Array<T>, Array::new;
            [R: Operand<AnyArray>] AnyArray, R, AnyArray => AnyArray, std::convert::identity;
            [R: Operand<AnyArray>] &AnyArray, R, AnyArray => AnyArray, std::convert::identity;
            $(
                [] $scalar, Array<$scalar>, $scalar => Array<$scalar>, Array::new;
                [] $scalar, &Array<$scalar>, $scalar => Array<$scalar>, Array::new;
            )*
            $($(
                [] $real, Array<$wider>, $wider => Array<$wider>, Array::new;
                [] $real, &Array<$wider>, $wider => Array<$wider>, Array::new;
            )*)?
            $(
                [] $literal, AnyArray, AnyArray => AnyArray, std::convert::identity;
                [] $literal, &AnyArray, AnyArray => AnyArray, std::convert::identity;
            )*
        }

        impl<T: $bound, R: Operand<T>> ops::$assign<R> for Array<T> {
            #[track_caller]
            fn $assign_method(&mut self, other: R) {
                self.as_any_mut().combine(ElementOp::$op, other.into_argument(), Call::new(stringify!($assign_method)));
            }
        }

        impl<R: Operand<Self>> ops::$assign<R> for AnyArray {
            #[track_caller]
            fn $assign_method(&mut self, other: R) {
                self.combine(ElementOp::$op, other.into_argument(), Call::new(stringify!($assign_method)));
            }
        }
    )*};
}

unary! {
    Neg neg Neg Numeric;
    Not not Not Bits;
}

binary! {
    Add add Add, AddAssign add_assign, Numeric [i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64 C32 C64] [i64 f64] [f64 C32 f64 C64];
    Sub sub Sub, SubAssign sub_assign, Numeric [i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64 C32 C64] [i64 f64] [f64 C32 f64 C64];
    Mul mul Mul, MulAssign mul_assign, Numeric [i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64 C32 C64] [i64 f64] [f64 C32 f64 C64];
    Div div Div, DivAssign div_assign, Numeric [i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64 C32 C64] [i64 f64] [f64 C32 f64 C64];
    Rem rem Rem, RemAssign rem_assign, Number [i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64] [i64 f64];
    BitAnd bitand And, BitAndAssign bitand_assign, Bits [bool i8 i16 i32 i64 u8 u16 u32 u64] [bool i64];
    BitOr bitor Or, BitOrAssign bitor_assign, Bits [bool i8 i16 i32 i64 u8 u16 u32 u64] [bool i64];
    BitXor bitxor Xor, BitXorAssign bitxor_assign, Bits [bool i8 i16 i32 i64 u8 u16 u32 u64] [bool i64];
    Shl shl Shl, ShlAssign shl_assign, Integer [i8 i16 i32 i64 u8 u16 u32 u64] [i64];
    Shr shr Shr, ShrAssign shr_assign, Integer [i8 i16 i32 i64 u8 u16 u32 u64] [i64];
}
