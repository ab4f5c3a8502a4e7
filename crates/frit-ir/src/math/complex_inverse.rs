//! The inverse circular and hyperbolic functions of complex numbers, by the formulas of Kahan's "Branch cuts for complex
//! elementary functions" (1987). The sign of a zero chooses the side of a cut.

use std::f64::consts::{FRAC_PI_2, LN_2};

use super::algebraic::hypot;
use super::complex::Complex;
use super::format::power_of_two;
use super::logarithm::{asinh, log, log1p};
use super::term::Term;
use super::trigonometric::atan2;

impl<'a> Complex<'a> {
    /// Whether 1 is lost beside it.
    fn is_far(self) -> Term<'a> {
        let limit = 4.0 * self.0.format().integers();
        self.0.abs().gt(limit) | self.1.abs().gt(limit)
    }

    /// `sqrt(1 - z)`, `sqrt(1 + z)`, and the imaginary part of `asin(z)`.
    fn roots(self) -> (Self, Self, Term<'a>) {
        let Self(x, y) = self;
        let less = Self(1.0 - x, -y).sqrt();
        let more = Self(x + 1.0, y).sqrt();
        let height = asinh(less.0 * more.1 - less.1 * more.0).unless(self.is_far(), self.log_modulus() + LN_2);
        (less, more, height.with_sign_of(y))
    }

    /// The inverse sine.
    pub fn asin(self) -> Self {
        let Self(x, y) = self;
        let (less, more, height) = self.roots();
        let beside = (less.0 * more.0 - less.1 * more.1).unless(self.is_far(), y.abs());
        Self(atan2(x, beside).unless(x.eq(0.0), x), height)
    }

    /// The inverse cosine.
    pub fn acos(self) -> Self {
        let Self(x, y) = self;
        let (less, more, height) = self.roots();
        let is_far = self.is_far();
        let angle = atan2(less.0.unless(is_far, y.abs()), more.0.unless(is_far, x));
        Self((angle + angle).unless(is_far, angle).unless(x.eq(0.0), FRAC_PI_2), -height)
    }

    /// The inverse tangent.
    pub fn atan(self) -> Self {
        self.swapped().atanh().swapped()
    }

    /// The inverse hyperbolic sine.
    pub fn asinh(self) -> Self {
        self.swapped().asin().swapped()
    }

    /// The inverse hyperbolic cosine.
    pub fn acosh(self) -> Self {
        let Self(angle, height) = self.acos();
        Self(height.abs(), angle.with_sign_of(self.1))
    }

    /// The inverse hyperbolic tangent.
    pub fn atanh(self) -> Self {
        let Self(x, y) = self;
        let a = self.0.abs();
        let gap = 1.0 - a;
        let near =
            Self(log1p(a * 4.0 / gap.mul_add(gap, y * y)) * 0.25, atan2(y + y, gap.mul_add(a + 1.0, -(y * y))) * 0.5);
        // Beside the pole, the square of `y` may vanish.
        let is_at_pole = a.eq(1.0) & y.abs().lt(power_of_two(-x.format().fraction));
        let near = Self(near.0.unless(is_at_pole, (LN_2 - log(y.abs())) * 0.5), near.1);
        let half = hypot(x * 0.5, y * 0.5);
        let far = Self(
            (a * 0.25 / half / half).unless(half.is_infinite(), 0.0),
            y.constant(FRAC_PI_2).with_sign_of(y).unless(y.ne(y) | half.ne(half), f64::NAN),
        );
        let Self(real, imaginary) = near.unless(self.is_far(), far);
        Self(real.with_sign_of(x).unless(x.eq(0.0), x), imaginary)
    }
}
