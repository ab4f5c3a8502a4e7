//! Floats with 128 bits and no practical limit on the exponent. Each operation is good to about 124 bits.

use std::ops::{Add, Div, Mul, Neg, Sub};

/// Below the scale of any other value, and far enough from the end of `i32` to be added to itself.
const ZERO_SCALE: i32 = -(1 << 28);

/// `±significand * 2^scale`. The significand's top bit is set, unless it is zero.
#[derive(Clone, Copy, Debug)]
pub struct Precise {
    is_negative: bool,
    pub(super) significand: u128,
    pub(super) scale: i32,
}

impl Precise {
    pub(crate) const ONE: Self = Self::new(false, 1, 0);

    /// `±significand * 2^scale`
    pub const fn new(is_negative: bool, significand: u128, scale: i32) -> Self {
        if significand == 0 {
            return Self { is_negative, significand, scale: ZERO_SCALE };
        }
        let shift = significand.leading_zeros();
        Self { is_negative, significand: significand << shift, scale: scale - shift as i32 }
    }

    /// The floor of the magnitude's logarithm to base 2.
    pub fn exponent(self) -> i32 {
        self.scale + 127
    }

    pub(crate) fn is_zero(self) -> bool {
        self.significand == 0
    }

    pub(crate) fn abs(self) -> Self {
        Self { is_negative: false, ..self }
    }

    pub(crate) fn times_sign_of(self, other: Self) -> Self {
        Self { is_negative: self.is_negative != other.is_negative, ..self }
    }

    /// Multiplies by `2^n`.
    pub(crate) fn scaled(self, n: i32) -> Self {
        Self { scale: self.scale + n, ..self }
    }

    pub(crate) fn to_f64(self) -> f64 {
        let magnitude = libm::ldexp((self.significand >> 64) as u64 as f64, self.scale + 64);
        if self.is_negative { -magnitude } else { magnitude }
    }

    pub(crate) fn sqrt(self) -> Self {
        if self.is_zero() {
            return self;
        }
        let half = self.exponent() / 2;
        let guess = Self::from(self.scaled(-2 * half).to_f64().sqrt()).scaled(half);
        (0..2).fold(guess, |root, _| (root + self / root).scaled(-1))
    }
}

impl From<f64> for Precise {
    /// The value must be finite.
    fn from(x: f64) -> Self {
        let (fraction, exponent) = libm::frexp(x.abs());
        Self::new(x.is_sign_negative(), ((fraction * (1u64 << 53) as f64) as u64).into(), exponent - 53)
    }
}

impl Neg for Precise {
    type Output = Self;
    fn neg(self) -> Self {
        Self { is_negative: !self.is_negative, ..self }
    }
}

impl Add for Precise {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        let is_larger = (self.scale, self.significand) >= (other.scale, other.significand);
        let (large, small) = if is_larger { (self, other) } else { (other, self) };
        // One bit is given up, to make room for the carry.
        let a = large.significand >> 1;
        let b = small.significand.unbounded_shr(large.scale.abs_diff(small.scale) + 1);
        Self::new(
            large.is_negative,
            if large.is_negative == small.is_negative { a + b } else { a - b },
            large.scale + 1,
        )
    }
}

impl Sub for Precise {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Mul for Precise {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        let [(a, a_low), (b, b_low)] = [self, other].map(|x| (x.significand >> 64, x.significand as u64 as u128));
        let high = a * b + ((a * b_low) >> 64) + ((a_low * b) >> 64);
        Self::new(self.is_negative != other.is_negative, high, self.scale + other.scale + 128)
    }
}

impl Div for Precise {
    type Output = Self;
    fn div(self, other: Self) -> Self {
        let guess = Self::from(1.0 / other.scaled(-other.exponent()).to_f64()).scaled(-other.exponent());
        let error = Self::ONE - other * guess;
        self * guess * (Self::ONE + error + error * error)
    }
}
