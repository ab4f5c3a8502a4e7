//! Random operands that cover every exponent, and crowd where functions are hard.

use fastrand::Rng;

use crate::{Float, Function};

/// Where a function's errors are likely to be largest.
#[derive(Clone, Copy)]
pub(crate) enum Hard {
    /// Near these magnitudes.
    Near(&'static [f64]),
    /// Near multiples of this.
    Multiples(f64),
    /// Two operands whose ratio is moderate, or nearly an integer.
    Ratios,
    /// A base, often near 1, and an exponent that takes the result to the ends of the range.
    Powers,
}

/// The `f64` nearest to a multiple of π/2, as its significand and exponent.
const NEAREST_TO_RIGHT_ANGLE: (f64, i32) = (6381956970095103.0, 797);

fn signed(rng: &mut Rng, x: f64) -> f64 {
    if rng.bool() { x } else { -x }
}

/// A magnitude with a uniform exponent and a uniform significand.
fn spread(rng: &mut Rng, exponents: std::ops::Range<i32>) -> f64 {
    libm::ldexp(1.0 + rng.f64(), rng.i32(exponents))
}

fn any_magnitude<T: Float>(rng: &mut Rng) -> f64 {
    spread(rng, 2 - T::OVERFLOW - T::PRECISION..T::OVERFLOW + 1)
}

/// A value at any distance from `x`, from none to half of it.
fn near<T: Float>(rng: &mut Rng, x: f64) -> f64 {
    let distance = spread(rng, -T::PRECISION - 2..-1);
    x.mul_add(signed(rng, distance), x)
}

fn moderate(rng: &mut Rng) -> f64 {
    if rng.bool() { spread(rng, -8..5) } else { spread(rng, -60..60) }
}

fn single<T: Float>(rng: &mut Rng, hard: impl FnOnce(&mut Rng) -> f64) -> [f64; 2] {
    let magnitude = match rng.u8(..8) {
        0 => any_magnitude::<T>(rng),
        1..5 => moderate(rng),
        _ => {
            let point = hard(rng);
            near::<T>(rng, point)
        }
    };
    [signed(rng, magnitude); 2]
}

fn multiple<T: Float>(rng: &mut Rng, step: f64) -> f64 {
    match rng.u8(..) {
        0 => libm::ldexp(NEAREST_TO_RIGHT_ANGLE.0, NEAREST_TO_RIGHT_ANGLE.1),
        1..128 => step * spread(rng, 0..12).floor(),
        _ => step * spread(rng, 0..T::PRECISION).floor(),
    }
}

fn ratio<T: Float>(rng: &mut Rng) -> [f64; 2] {
    let y: f64 = T::round(if rng.bool() { any_magnitude::<T>(rng) } else { moderate(rng) }).into();
    let x = match rng.u8(..4) {
        0 => any_magnitude::<T>(rng),
        1 => {
            let quotient = spread(rng, 0..T::PRECISION + 4).floor();
            near::<T>(rng, y * quotient)
        }
        _ => y * moderate(rng),
    };
    [signed(rng, x), signed(rng, y)]
}

fn power<T: Float>(rng: &mut Rng) -> [f64; 2] {
    let x: f64 = T::round(match rng.u8(..4) {
        0 => any_magnitude::<T>(rng),
        1 => moderate(rng),
        2 => near::<T>(rng, 1.0),
        _ => spread(rng, -1..1),
    })
    .into();
    let y = match rng.u8(..8) {
        0 => any_magnitude::<T>(rng),
        1 => moderate(rng),
        _ => rng.f64() * f64::from(T::OVERFLOW + T::PRECISION) / libm::log2(x),
    };
    let y = signed(rng, y);
    match rng.u8(..8) {
        0 => [-x, y],
        1 | 2 => [signed(rng, x), y.round()],
        _ => [x, y],
    }
}

/// Operands for a function.
pub fn sample<T: Float>(function: &Function, rng: &mut Rng) -> [T; 2] {
    let operands = match function.hard {
        Hard::Near(points) => single::<T>(rng, |rng| points[rng.usize(..points.len())]),
        Hard::Multiples(step) => single::<T>(rng, |rng| multiple::<T>(rng, step)),
        Hard::Ratios => ratio::<T>(rng),
        Hard::Powers => power::<T>(rng),
    };
    operands.map(T::round)
}
