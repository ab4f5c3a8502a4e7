//! The math library: functions of `F32` or `F64` values, composed of primitives whose results are fully specified.
//!
//! Over the whole range, [`exp`], [`log`], [`sin`], [`cos`], [`tanh`] and [`erf`] are within 2 ULP, [`fmod`] is exact,
//! and the rest are within 4. Special values are those of C99's Annex F. The error budget is spent on speed: common
//! paths take no branch and use no table or conversion. `F32` functions use nothing wider.

mod algebraic;
#[rustfmt::skip]
mod coefficients;
mod complex;
mod complex_inverse;
mod exponential;
mod format;
mod logarithm;
mod power;
mod reduction;
mod sigmoid;
mod term;
mod trigonometric;

use crate::{Builder, Value};
pub use complex::Complex;
use term::Term;

macro_rules! functions {
    ($($(#[$doc:meta])* $module:ident::$name:ident($($operand:ident),*);)*) => {$(
        $(#[$doc])*
        pub fn $name(b: &Builder, $($operand: Value),*) -> Value {
            $module::$name($(Term { b, value: $operand }),*).value
        }
    )*};
}

functions! {
    /// `e^x`
    exponential::exp(x);
    /// `2^x`, exact for integers.
    exponential::exp2(x);
    /// `e^x - 1`
    exponential::expm1(x);
    /// The hyperbolic sine.
    exponential::sinh(x);
    /// The hyperbolic cosine.
    exponential::cosh(x);
    /// The natural logarithm.
    logarithm::log(x);
    /// The logarithm to base 2, exact for powers of two.
    logarithm::log2(x);
    /// The logarithm to base 10, an integer for powers of ten.
    logarithm::log10(x);
    /// `log(1 + x)`
    logarithm::log1p(x);
    /// `log(e^x + e^y)`, with no overflow on the way. Where the two terms cancel, its error is absolute.
logarithm::logaddexp(x, y);
    /// The inverse hyperbolic sine.
    logarithm::asinh(x);
    /// The inverse hyperbolic cosine.
    logarithm::acosh(x);
    /// The inverse hyperbolic tangent.
    logarithm::atanh(x);
    /// The sine, never beyond ±1.
    trigonometric::sin(x);
    /// The cosine, never beyond ±1.
    trigonometric::cos(x);
    /// The tangent.
    trigonometric::tan(x);
    /// The inverse sine.
    trigonometric::asin(x);
    /// The inverse cosine.
    trigonometric::acos(x);
    /// The inverse tangent.
    trigonometric::atan(x);
    /// The angle of the point `(x, y)`, from -π to π.
    trigonometric::atan2(y, x);
    /// The hyperbolic tangent, never beyond ±1.
    sigmoid::tanh(x);
    /// The error function, never beyond ±1.
    sigmoid::erf(x);
    /// `1 - erf(x)`
    sigmoid::erfc(x);
    /// `x^y`, exact where that is a float.
    power::pow(x, y);
    /// The cube root, exact where that is a float.
    algebraic::cbrt(x);
    /// `sqrt(x² + y²)`, with no overflow or underflow on the way.
    algebraic::hypot(x, y);
    /// The exact remainder of the truncated division, which has the sign of `x`.
    algebraic::fmod(x, y);
}
