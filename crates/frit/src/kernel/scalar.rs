//! The types of a kernel's variables, and what generic kernels can do with the element traits' types.
//!
//! The traits with the methods are supertraits that users can't name, so they hide no method of a concrete type.

use std::fmt::Debug;
use std::ops;

use super::halves::Widened;
use crate::{Ordered, bf16, f16};

/// A number or a `bool` in a kernel: an [`Ordered`] element, a `usize` or an `isize`. Those two have 64 bits on every
/// device.
#[diagnostic::on_unimplemented(message = "`{Self}` isn't a number or a `bool`, which is what a kernel needs here")]
pub trait Scalar: Convert + Copy + PartialOrd + Debug + 'static {
    /// The element that an array of it has.
    type Stored: Ordered;

    /// Converts as `as` does, which generic code can't use. Anything but zero is `true`.
    fn cast<U: Scalar>(self) -> U {
        self.convert()
    }
}

/// Conversions by way of the widest types, which round only once.
pub trait Convert {
    fn of_integer(value: i128) -> Self;
    fn of_float(value: f64) -> Self;
    fn convert<U: Convert>(self) -> U;
}

macro_rules! scalars {
    ($($ty:ident $stored:ident $of:ident $wide:ident),*) => {$(
        impl Scalar for $ty {
            type Stored = $stored;
        }

        impl Convert for $ty {
            fn of_integer(value: i128) -> Self {
                value as Self
            }

            fn of_float(value: f64) -> Self {
                value as Self
            }

            fn convert<U: Convert>(self) -> U {
                U::$of(self as $wide)
            }
        }
    )*};
}

scalars!(i8 i8 of_integer i128, i16 i16 of_integer i128, i32 i32 of_integer i128, i64 i64 of_integer i128);
scalars!(u8 u8 of_integer i128, u16 u16 of_integer i128, u32 u32 of_integer i128, u64 u64 of_integer i128);
scalars!(isize i64 of_integer i128, usize u64 of_integer i128, f32 f32 of_float f64, f64 f64 of_float f64);

impl Scalar for bool {
    type Stored = Self;
}

impl Convert for bool {
    fn of_integer(value: i128) -> Self {
        value != 0
    }

    fn of_float(value: f64) -> Self {
        value != 0.0
    }

    fn convert<U: Convert>(self) -> U {
        U::of_integer(self.into())
    }
}

/// Defines a trait with operators, constants, and methods that call those which each type has by these names.
macro_rules! arithmetic {
    ($name:ident: $($operator:ident $(<$right:ty>)? $($assign:ident)?),* ; $types:tt $constants:tt $methods:tt) => {
        arithmetic!(@trait $name [$(+ ops::$operator<$($right,)? Output = Self> $(+ ops::$assign)?)*] $constants $methods);
        arithmetic!(@impls $name $types $constants $methods);
    };
    (@trait $name:ident [$($bounds:tt)*] [$($constant:ident = $value:expr),*]
        { $($method:ident($($parameter:ident: $ty:ty),*) -> $result:ty;)* }) => {
        #[allow(clippy::wrong_self_convention, reason = "the methods are those of the primitive types")]
        pub trait $name: Sized $($bounds)* {
            $(const $constant: Self;)*
            $(fn $method(self $(, $parameter: $ty)*) -> $result;)*
        }
    };
    (@impls $name:ident [$($ty:tt)*] $constants:tt $methods:tt) => {
        $(arithmetic!(@impl $name $ty $constants $methods);)*
    };
    (@impl $name:ident ($half:ident) [$($constant:ident = $value:expr),*]
        { $($method:ident($($parameter:ident: $ty:ty),*) -> $result:ty;)* }) => {
        impl $name for $half {
            $(const $constant: Self = Self::from_f32_const($value as f32);)*
            $(fn $method(self $(, $parameter: $ty)*) -> $result {
                Widened::narrow(f64::$method(self.widen() $(, $parameter.widen())*))
            })*
        }
    };
    (@impl $name:ident $own:ident [$($constant:ident = $value:expr),*]
        { $($method:ident($($parameter:ident: $ty:ty),*) -> $result:ty;)* }) => {
        impl $name for $own {
            $(const $constant: Self = $value as Self;)*
            $(#[inline]
            fn $method(self $(, $parameter: $ty)*) -> $result {
                $own::$method(self $(, $parameter)*)
            })*
        }
    };
}

arithmetic! {
    NumberArithmetic: Add AddAssign, Sub SubAssign, Mul MulAssign, Div DivAssign, Rem RemAssign;
    [i8 i16 i32 i64 u8 u16 u32 u64 (f16) (bf16) f32 f64] [ZERO = 0, ONE = 1] {
        rem_euclid(divisor: Self) -> Self;
    }
}

arithmetic! {
    IntegerArithmetic: Not, BitAnd BitAndAssign, BitOr BitOrAssign, BitXor BitXorAssign, Shl<u32>, Shr<u32>;
    [i8 i16 i32 i64 u8 u16 u32 u64] [] {
        wrapping_add(other: Self) -> Self; wrapping_sub(other: Self) -> Self; wrapping_mul(other: Self) -> Self;
        wrapping_neg() -> Self; saturating_add(other: Self) -> Self; saturating_sub(other: Self) -> Self;
        pow(exponent: u32) -> Self; rotate_left(by: u32) -> Self; rotate_right(by: u32) -> Self;
        count_ones() -> u32; leading_zeros() -> u32; trailing_zeros() -> u32;
    }
}

arithmetic! {
    FloatArithmetic: Neg;
    [(f16) (bf16) f32 f64] [INFINITY = f32::INFINITY, NEG_INFINITY = f32::NEG_INFINITY, NAN = f32::NAN] {
        abs() -> Self; signum() -> Self; copysign(sign: Self) -> Self; recip() -> Self;
        mul_add(factor: Self, addend: Self) -> Self;
        sqrt() -> Self; cbrt() -> Self; hypot(other: Self) -> Self; powi(exponent: i32) -> Self;
        powf(exponent: Self) -> Self; exp() -> Self; exp2() -> Self; exp_m1() -> Self;
        ln() -> Self; ln_1p() -> Self; log2() -> Self; log10() -> Self;
        sin() -> Self; cos() -> Self; sin_cos() -> (Self, Self); tan() -> Self;
        asin() -> Self; acos() -> Self; atan() -> Self; atan2(x: Self) -> Self;
        sinh() -> Self; cosh() -> Self; tanh() -> Self; asinh() -> Self; acosh() -> Self; atanh() -> Self;
        floor() -> Self; ceil() -> Self; trunc() -> Self; round() -> Self; round_ties_even() -> Self; fract() -> Self;
        is_nan() -> bool; is_finite() -> bool; is_infinite() -> bool;
        is_sign_negative() -> bool; is_sign_positive() -> bool;
    }
}

/// What floats have by themselves, and integers through `Ord`. A NaN loses.
pub trait Extremes: PartialOrd + Sized {
    fn min(self, other: Self) -> Self {
        if other < self || self.partial_cmp(&self).is_none() { other } else { self }
    }

    fn max(self, other: Self) -> Self {
        if other > self || self.partial_cmp(&self).is_none() { other } else { self }
    }

    fn clamp(self, least: Self, greatest: Self) -> Self {
        match () {
            () if self > greatest => greatest,
            () if self < least => least,
            () => self,
        }
    }
}

impl<T: NumberArithmetic + PartialOrd> Extremes for T {}
