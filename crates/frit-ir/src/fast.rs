//! Approximations of `F32` functions by the device's own instructions. Their bits differ from device to device.
//!
//! Each is within [`ERROR`] of the true value, as a share of that value; for the logarithms, the sine and the cosine,
//! as a share of that value or of 1, whichever is greater. Operands and results must be *ordinary*, of a magnitude from
//! 2^-125 to 2^125, unless a function allows more. Any other result is unspecified.
//!
//! No hardware approximates `F64` functions, so on that type these are the precise ones.

use std::f64::consts::{LN_2, LOG2_E};

use crate::{Approximate, Builder, Type, Value, math};

/// The bound on every function's error: 2^-11.
pub const ERROR: f64 = 1.0 / 2048.0;

/// The function as the exact primitives compute it: for `F64`, and for a back end that has no instruction for it.
pub fn precisely(b: &Builder, op: Approximate, x: Value) -> Value {
    let one = || b.float(b.type_of(x), 1.0);
    match op {
        Approximate::Rsqrt => b.div(one(), b.sqrt(x)),
        Approximate::Recip => b.div(one(), x),
        Approximate::Sqrt => b.sqrt(x),
        Approximate::Exp2 => math::exp2(b, x),
        Approximate::Log2 => math::log2(b, x),
        Approximate::Sin => math::sin(b, x),
        Approximate::Cos => math::cos(b, x),
    }
}

fn is_single(b: &Builder, x: Value) -> bool {
    b.type_of(x) == Type::F32
}

macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident $op:ident;)*) => {$(
        $(#[$doc])*
        pub fn $name(b: &Builder, x: Value) -> Value {
            if is_single(b, x) { b.approximate(Approximate::$op, x) } else { precisely(b, Approximate::$op, x) }
        }
    )*};
}

functions! {
    /// `1 / sqrt(x)`
    rsqrt Rsqrt;
    /// `1 / x`
    recip Recip;
    /// The square root, of zero too.
    sqrt Sqrt;
    /// `2^x`, for any `x` up to 125. A result below 2^-125 is some value from zero to 2^-124.
    exp2 Exp2;
    /// The logarithm to base 2, of 1 too.
    log2 Log2;
    /// The sine, for any `x` within ±100π.
    sin Sin;
    /// The cosine, for any `x` within ±100π.
    cos Cos;
}

/// `x / y`, where `x` may be zero too.
pub fn div(b: &Builder, x: Value, y: Value) -> Value {
    if is_single(b, x) { b.mul(x, recip(b, y)) } else { b.div(x, y) }
}

/// `e^x`, for any `x` up to 86. Small results are as for [`exp2`].
pub fn exp(b: &Builder, x: Value) -> Value {
    if is_single(b, x) { exp2(b, b.mul(x, b.float(Type::F32, LOG2_E))) } else { math::exp(b, x) }
}

/// The natural logarithm, of 1 too.
pub fn log(b: &Builder, x: Value) -> Value {
    if is_single(b, x) { b.mul(log2(b, x), b.float(Type::F32, LN_2)) } else { math::log(b, x) }
}
