//! The reference for `f64`: textbook series in 128-bit floats, good to 80 bits or more.
//!
//! It shares no method or constant with the math library. Inverse functions take one Newton step from `libm`'s value.

mod pi;
mod precise;

use std::sync::LazyLock;

pub use precise::Precise;

const ONE: Precise = Precise::ONE;
/// `e^x` is far beyond `f64` from here on.
const EXP_LIMIT: f64 = 2000.0;
/// Below this, `1 - erf` has bits enough. Above it, [`FRACTION_DEPTH`] levels of the continued fraction do.
const ERFC_SPLIT: f64 = 5.0;
const FRACTION_DEPTH: u32 = 48;

/// `1 / n`, for as many `n` as a series needs.
static INVERSES: LazyLock<Vec<Precise>> = LazyLock::new(|| (1..400).map(|n| ONE / f64::from(n).into()).collect());
static LN_2: LazyLock<Precise> =
    LazyLock::new(|| series(ONE.scaled(-1), |n| Precise::from(n as f64 / 2.0) * inverse(n + 1)));
static LN_10: LazyLock<Precise> = LazyLock::new(|| Precise::from(10.0).log());
static INVERSE_ROOT_PI: LazyLock<Precise> = LazyLock::new(|| ONE / pi::HALF.scaled(1).sqrt());

fn inverse(n: usize) -> Precise {
    INVERSES[n - 1]
}

/// The sum of the terms of which the first is given, and each next is the last times `ratio(1)`, `ratio(2)`, ...
fn series(first: Precise, ratio: impl Fn(usize) -> Precise) -> Precise {
    let mut sum = first;
    let mut term = first;
    let mut n = 0;
    while !term.is_zero() && term.exponent() > sum.exponent() - 124 {
        n += 1;
        term = term * ratio(n);
        sum = sum + term;
    }
    sum
}

impl Precise {
    pub(crate) fn exp(self) -> Self {
        if self.to_f64().abs() > EXP_LIMIT {
            return Self::from(EXP_LIMIT.copysign(self.to_f64())).exp();
        }
        let k = (self.to_f64() / std::f64::consts::LN_2).round();
        (ONE + (self - Self::from(k) * *LN_2).expm1()).scaled(k as i32)
    }

    pub(crate) fn exp2(self) -> Self {
        (self * *LN_2).exp()
    }

    pub(crate) fn expm1(self) -> Self {
        if self.exponent() < -1 { series(self, |n| self * inverse(n + 1)) } else { self.exp() - ONE }
    }

    pub(crate) fn sinh(self) -> Self {
        (self.expm1() - (-self).expm1()).scaled(-1)
    }

    pub(crate) fn cosh(self) -> Self {
        (self.exp() + (-self).exp()).scaled(-1)
    }

    pub(crate) fn tanh(self) -> Self {
        let growth = self.scaled(1).expm1();
        growth / (growth + ONE.scaled(1))
    }

    pub(crate) fn log(self) -> Self {
        let exponent = (self * Self::from(1.5)).exponent();
        Self::from(f64::from(exponent)) * *LN_2 + (self.scaled(-exponent) - ONE).log1p()
    }

    pub(crate) fn log2(self) -> Self {
        self.log() / *LN_2
    }

    pub(crate) fn log10(self) -> Self {
        self.log() / *LN_10
    }

    pub(crate) fn log1p(self) -> Self {
        if self.exponent() >= -1 {
            return (ONE + self).log();
        }
        let guess = Self::from(libm::log1p(self.to_f64()));
        guess + (self - guess.expm1()) / (ONE + self)
    }

    pub(crate) fn asinh(self) -> Self {
        (self.abs() + self * self / (ONE + self.hypot(ONE))).log1p().times_sign_of(self)
    }

    pub(crate) fn acosh(self) -> Self {
        (self - ONE + ((self - ONE) * (self + ONE)).sqrt()).log1p()
    }

    pub(crate) fn atanh(self) -> Self {
        (self.log1p() - (-self).log1p()).scaled(-1)
    }

    pub(crate) fn pow(self, y: Self) -> Self {
        let magnitude = (y * self.abs().log()).exp();
        if y.to_f64() % 2.0 == 0.0 { magnitude } else { magnitude.times_sign_of(self) }
    }

    pub(crate) fn cbrt(self) -> Self {
        (self.abs().log() * inverse(3)).exp().times_sign_of(self)
    }

    pub(crate) fn hypot(self, y: Self) -> Self {
        (self * self + y * y).sqrt()
    }

    pub(crate) fn fmod(self, y: Self) -> Self {
        libm::fmod(self.to_f64(), y.to_f64()).into()
    }

    /// The sine of an angle that is this many right angles more.
    fn turned_sine(self, right_angles: u32) -> Self {
        let (quadrant, r) = pi::reduce(self);
        let quadrant = quadrant + right_angles;
        let ratio = -r * r;
        let (first, power) = if quadrant.is_multiple_of(2) { (r, 1) } else { (ONE, 0) };
        let sine = series(first, |n| ratio * inverse(2 * n + power - 1) * inverse(2 * n + power));
        if quadrant % 4 < 2 { sine } else { -sine }
    }

    pub(crate) fn sin(self) -> Self {
        self.abs().turned_sine(0).times_sign_of(self)
    }

    pub(crate) fn cos(self) -> Self {
        self.abs().turned_sine(1)
    }

    pub(crate) fn tan(self) -> Self {
        self.sin() / self.cos()
    }

    pub(crate) fn atan2(self, x: Self) -> Self {
        let guess = Self::from(libm::atan2(self.to_f64(), x.to_f64()));
        let sin = guess.sin();
        let cos = guess.cos();
        guess + (self * cos - x * sin) / (x * cos + self * sin)
    }

    pub(crate) fn asin(self) -> Self {
        self.atan2((ONE - self * self).sqrt())
    }

    pub(crate) fn acos(self) -> Self {
        (ONE - self * self).sqrt().atan2(self)
    }

    pub(crate) fn atan(self) -> Self {
        self.atan2(ONE)
    }

    fn bell(self) -> Self {
        (-self * self).exp() * *INVERSE_ROOT_PI
    }

    pub(crate) fn erf(self) -> Self {
        if self.to_f64().abs() > ERFC_SPLIT {
            return (ONE - self.abs().erfc()).times_sign_of(self);
        }
        let ratio = self * self.scaled(1);
        self.bell() * series(self.scaled(1), |n| ratio * inverse(2 * n + 1))
    }

    pub(crate) fn erfc(self) -> Self {
        if self.to_f64() <= ERFC_SPLIT {
            return ONE - self.erf();
        }
        // x + (1/2) / (x + (2/2) / (x + ...)), as a quotient.
        let (above, below) = (1..=FRACTION_DEPTH)
            .rev()
            .fold((self, ONE), |(above, below), n| (self * above + Self::from(f64::from(n) / 2.0) * below, above));
        self.bell() * below / above
    }
}
