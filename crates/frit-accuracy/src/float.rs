//! The two float types, and the error of a result in each.

use std::fmt::LowerExp;

use frit_ir::DType;

use crate::{Function, Precise};

/// `f32` or `f64`.
pub trait Float: bytemuck::Pod + Into<f64> + LowerExp + Send {
    /// The element type.
    const DTYPE: DType;
    /// The bits of the significand.
    const PRECISION: i32;
    /// The exponent of the least power of two that overflows.
    const OVERFLOW: i32;

    /// The nearest value.
    fn round(value: f64) -> Self;

    /// The error of a function's result in ULP: in steps between floats at the true value. Infinity counts as the
    /// float after the last. A wrong sign, even that of zero, or a wrong or missing NaN is an infinite error.
    fn error(function: &Function, operands: [Self; 2], result: Self) -> f64;
}

fn without_distance(result: f64, truth: f64) -> Option<f64> {
    if result.is_nan() || truth.is_nan() {
        Some(if result.is_nan() == truth.is_nan() { 0.0 } else { f64::INFINITY })
    } else {
        (result.is_sign_negative() != truth.is_sign_negative()).then_some(f64::INFINITY)
    }
}

/// The exponent of the ULP of a value with this exponent.
fn ulp_exponent<T: Float>(exponent: i32) -> i32 {
    exponent.clamp(2 - T::OVERFLOW, T::OVERFLOW - 1) + 1 - T::PRECISION
}

/// [`Float::error`] of an `f32`, given the true value.
pub(crate) fn narrow_error(result: f32, truth: f64) -> f64 {
    without_distance(result.into(), truth).unwrap_or_else(|| {
        let power_of_two = |n: i32| f64::from_bits(((n + 1023) as u64) << 52);
        let [result, truth] = [result.into(), truth].map(|x| x.abs().min(power_of_two(f32::OVERFLOW)));
        (result - truth).abs() * power_of_two(-ulp_exponent::<f32>((truth.to_bits() >> 52) as i32 - 1023))
    })
}

impl Float for f32 {
    const DTYPE: DType = DType::F32;
    const PRECISION: i32 = 24;
    const OVERFLOW: i32 = 128;

    fn round(value: f64) -> Self {
        value as f32
    }

    fn error(function: &Function, [x, y]: [Self; 2], result: Self) -> f64 {
        narrow_error(result, (function.double)(x.into(), y.into()))
    }
}

impl Float for f64 {
    const DTYPE: DType = DType::F64;
    const PRECISION: i32 = 53;
    const OVERFLOW: i32 = 1024;

    fn round(value: f64) -> Self {
        value
    }

    fn error(function: &Function, [x, y]: [Self; 2], result: Self) -> f64 {
        let double = (function.double)(x, y);
        without_distance(result, double).unwrap_or_else(|| {
            let overflow = Precise::ONE.scaled(Self::OVERFLOW);
            let magnitude = |x: f64| if x.is_finite() { Precise::from(x.abs()) } else { overflow };
            let is_special = [x, y, double].iter().any(|&value| value == 0.0 || !value.is_finite());
            let truth = if is_special { magnitude(double) } else { (function.precise)(x.into(), y.into()).abs() };
            (magnitude(result) - truth).scaled(-ulp_exponent::<Self>(truth.exponent())).to_f64().abs()
        })
    }
}
