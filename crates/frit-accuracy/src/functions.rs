//! The functions that are measured, each with its bound, its references and where it is hard.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, FRAC_PI_4, LN_2, SQRT_2};

use frit_ir::{Builder, Value, math};

use crate::Precise;
use crate::samples::Hard;

/// A math function. Those of one operand are given it twice.
pub struct Function {
    /// Its name in [`math`].
    pub name: &'static str,
    /// The error that it may have, in ULP.
    pub bound: f64,
    /// The reference for `f64`, for finite operands and results that aren't zero.
    pub precise: fn(Precise, Precise) -> Precise,
    /// The reference for `f32`, and for special values.
    pub(crate) double: fn(f64, f64) -> f64,
    pub(crate) build: fn(&Builder, Value, Value) -> Value,
    /// `f(-x) / f(x)`, where that is constant.
    pub(crate) parity: Option<f64>,
    pub(crate) hard: Hard,
}

impl Function {
    /// Whether it has one operand.
    pub fn is_unary(&self) -> bool {
        matches!(self.hard, Hard::Near(_) | Hard::Multiples(_))
    }
}

const ODD: Option<f64> = Some(-1.0);
const EVEN: Option<f64> = Some(1.0);

macro_rules! unary {
    ($name:ident, $bound:expr, $parity:expr, $hard:expr) => {
        Function {
            name: stringify!($name),
            bound: $bound,
            precise: |x, _| x.$name(),
            double: |x, _| libm::$name(x),
            build: |b, x, _| math::$name(b, x),
            parity: $parity,
            hard: $hard,
        }
    };
}

macro_rules! binary {
    ($name:ident, $bound:expr, $hard:expr) => {
        Function {
            name: stringify!($name),
            bound: $bound,
            precise: Precise::$name,
            double: libm::$name,
            build: math::$name,
            parity: None,
            hard: $hard,
        }
    };
}

const EXPONENTIAL: Hard = Hard::Multiples(LN_2 / 2.0);
const LOGARITHMIC: Hard = Hard::Near(&[1.0, FRAC_1_SQRT_2, SQRT_2, f64::MIN_POSITIVE, f64::MAX]);
const UNIT: Hard = Hard::Near(&[0.25, 0.5, 1.0]);

/// All of them.
pub static FUNCTIONS: [Function; 26] = [
    unary!(exp, 2.0, None, EXPONENTIAL),
    unary!(exp2, 4.0, None, Hard::Multiples(0.5)),
    unary!(expm1, 4.0, None, EXPONENTIAL),
    unary!(log, 2.0, None, LOGARITHMIC),
    unary!(log2, 4.0, None, LOGARITHMIC),
    unary!(log10, 4.0, None, LOGARITHMIC),
    unary!(log1p, 4.0, None, Hard::Near(&[1.0, 1.0 - FRAC_1_SQRT_2, SQRT_2 - 1.0, 2.0 / f64::EPSILON, f64::MAX])),
    unary!(sin, 2.0, ODD, Hard::Multiples(FRAC_PI_2)),
    unary!(cos, 2.0, EVEN, Hard::Multiples(FRAC_PI_2)),
    unary!(tan, 4.0, ODD, Hard::Multiples(FRAC_PI_4)),
    unary!(asin, 4.0, ODD, UNIT),
    unary!(acos, 4.0, None, UNIT),
    unary!(atan, 4.0, ODD, UNIT),
    unary!(sinh, 4.0, ODD, EXPONENTIAL),
    unary!(cosh, 4.0, EVEN, EXPONENTIAL),
    unary!(tanh, 2.0, ODD, Hard::Multiples(LN_2 / 4.0)),
    unary!(asinh, 4.0, ODD, Hard::Near(&[0.125, 0.25, 0.5, 1.0 / f64::EPSILON, f64::MAX])),
    Function {
        // `libm` gives numbers for some negative operands.
        double: |x, _| if x < 1.0 { f64::NAN } else { libm::acosh(x) },
        ..unary!(acosh, 4.0, None, Hard::Near(&[1.0, 1.0 / f64::EPSILON, f64::MAX]))
    },
    unary!(atanh, 4.0, ODD, UNIT),
    unary!(cbrt, 4.0, ODD, LOGARITHMIC),
    unary!(erf, 2.0, ODD, Hard::Near(&[0.25, 0.5, 1.0, 5.9])),
    unary!(erfc, 4.0, None, Hard::Near(&[0.5, 1.0, 5.9, 26.5, 27.2])),
    binary!(atan2, 4.0, Hard::Ratios),
    binary!(pow, 4.0, Hard::Powers),
    binary!(hypot, 4.0, Hard::Ratios),
    binary!(fmod, 0.0, Hard::Ratios),
];
