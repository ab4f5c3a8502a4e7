//! The math library: functions of `F32` or `F64` values, composed of primitives whose results are fully specified.
//!
//! Over the whole range, [`exp`], [`log`], [`sin`], [`cos`], [`tanh`] and [`erf`] are within 2 ULP, [`fmod`] is exact,
//! and the rest are within 4. Sines, cosines, [`tanh`] and [`erf`] are never beyond ±1. Where the two terms of
//! [`logaddexp`] cancel, its error is absolute. Special values are those of C99's Annex F. The error budget is spent
//! on speed: common paths take no branch and use no table or conversion. `F32` functions use nothing wider.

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
mod special;
mod table;
mod term;
mod trigonometric;

use crate::{Builder, Value};
pub use complex::Complex;
use term::Term;

/// Computes a function of these operands.
pub type Definition = fn(&Builder, &[Value]) -> Value;

macro_rules! functions {
    ($($op:ident $module:ident::$name:ident($($operand:ident),*) $cost:tt $bound:tt $numpy:tt $call:tt $doc:literal;)*) => {
        $(#[doc = $doc]
        pub fn $name(b: &Builder, $($operand: Value),*) -> Value {
            $module::$name($(Term { b, value: $operand }),*).value
        })*

        const IN_KERNELS: &[Option<(&str, Definition)>] = &[$(functions!(@call $call |b, operands| {
            let &[$($operand),*] = operands else { panic!("{} got {} operands", stringify!($name), operands.len()) };
            $name(b, $($operand),*)
        })),*];
    };
    (@call [] $define:expr) => { None };
    (@call [$kind:ident $name:ident] $define:expr) => { Some((stringify!($name), $define)) };
}

crate::with_math_functions!(functions!);

/// The function that a kernel calls by this name.
pub fn in_kernels(name: &str) -> Option<Definition> {
    IN_KERNELS.iter().flatten().find(|(own, _)| *own == name).map(|&(_, definition)| definition)
}

/// `x^y`, exact where that is a float.
pub fn pow(b: &Builder, x: Value, y: Value) -> Value {
    power::pow(Term { b, value: x }, Term { b, value: y }).value
}

/// The exact remainder of the truncated division, which has the sign of `x`.
pub fn fmod(b: &Builder, x: Value, y: Value) -> Value {
    algebraic::fmod(Term { b, value: x }, Term { b, value: y }).value
}
