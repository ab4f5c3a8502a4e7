//! `f16` and `bf16` in plain Rust, where a kernel's functions also run: computed in `f64`, and rounded once.

use super::Scalar;
use super::scalar::Convert;
use crate::{bf16, f16};

/// What takes a value's place in the methods of `f64`.
pub(super) trait Widened {
    type Wide;

    fn widen(self) -> Self::Wide;
    fn narrow(wide: Self::Wide) -> Self;
}

macro_rules! widened {
    ($([$($generics:tt)*] $ty:ty => $wide:ty, $widen:expr, $narrow:expr;)*) => {$(
        impl<$($generics)*> Widened for $ty {
            type Wide = $wide;

            fn widen(self) -> $wide {
                $widen(self)
            }

            fn narrow(wide: $wide) -> Self {
                $narrow(wide)
            }
        }
    )*};
}

widened! {
    [] f16 => f64, Self::to_f64, Self::of_float;
    [] bf16 => f64, Self::to_f64, Self::of_float;
    [] i32 => Self, |x| x, |x| x;
    [] bool => Self, |x| x, |x| x;
    [T: Widened] (T, T) => (T::Wide, T::Wide), |(x, y): Self| (x.widen(), y.widen()), |(x, y)| (T::narrow(x), T::narrow(y));
}

/// A number rounded to odd, given the nearest `f32` and how that compares with it. A second rounding then meets no false
/// tie, as it can in the `half` crate's own conversions from wider types.
fn odd(nearest: f32, order: Option<std::cmp::Ordering>) -> f32 {
    match order {
        Some(order) if order.is_ne() => f32::from_bits((nearest.to_bits() - u32::from(order.is_gt())) | 1),
        _ => nearest,
    }
}

macro_rules! halves {
    ($($ty:ident)*) => {$(
        impl Scalar for $ty {
            type Stored = Self;
        }

        impl Convert for $ty {
            fn of_integer(value: i128) -> Self {
                Self::from_f32(odd(value as f32, ((value as f32).abs() as u128).partial_cmp(&value.unsigned_abs())))
            }

            fn of_float(value: f64) -> Self {
                Self::from_f32(odd(value as f32, f64::from(value as f32).abs().partial_cmp(&value.abs())))
            }

            fn convert<U: Convert>(self) -> U {
                U::of_float(self.to_f64())
            }
        }
    )*};
}

halves!(f16 bf16);
