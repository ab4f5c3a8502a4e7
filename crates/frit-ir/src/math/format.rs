//! The layouts of `f32` and `f64`, so that one formula serves both.

use crate::Type;

/// A binary floating-point type.
#[derive(Clone, Copy)]
pub(super) struct Format {
    /// All the bits.
    pub width: i64,
    /// The stored bits of the significand.
    pub fraction: i64,
    /// The exponent's bias, which is also the largest exponent.
    pub bias: i64,
}

/// Constants for each format.
pub(super) struct Floats {
    pub narrow: &'static [f32],
    pub wide: &'static [f64],
}

/// Integers as wide as each format.
pub(super) struct Words {
    pub narrow: &'static [u64],
    pub wide: &'static [u64],
}

/// `2^n`, for a normal `f64`.
pub(super) fn power_of_two(n: i64) -> f64 {
    f64::from_bits(((n + 1023) as u64) << 52)
}

impl Format {
    pub fn of(ty: Type) -> Self {
        match ty {
            Type::F32 => Self { width: 32, fraction: 23, bias: 127 },
            Type::F64 => Self { width: 64, fraction: 52, bias: 1023 },
            _ => panic!("math functions take floats, not {ty}"),
        }
    }

    /// `narrow` for `f32`, `wide` for `f64`.
    pub fn choose<T>(self, narrow: T, wide: T) -> T {
        if self.width == 32 { narrow } else { wide }
    }

    pub fn floats(self, floats: &Floats) -> Vec<f64> {
        self.choose(floats.narrow.iter().map(|&c| c.into()).collect(), floats.wide.to_vec())
    }

    /// The parts of a constant that is kept as a sum.
    pub fn parts<const N: usize>(self, floats: &Floats) -> [f64; N] {
        self.floats(floats).try_into().expect("the constant has this many parts")
    }

    /// The bits of a value, rounded to this format.
    pub fn bits(self, value: f64) -> i64 {
        self.choose((value as f32).to_bits().into(), value.to_bits() as i64)
    }

    pub fn fraction_mask(self) -> i64 {
        (1 << self.fraction) - 1
    }

    /// The least power of two from which all values are integers, one apart.
    pub fn integers(self) -> f64 {
        power_of_two(self.fraction)
    }
}
