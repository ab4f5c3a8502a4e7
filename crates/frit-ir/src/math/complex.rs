//! Complex arithmetic, roots, logarithms, and the functions that are made of the exponential.
//!
//! Each formula avoids overflow on the way, and selections at its end give the special values of C99's Annex G.

use std::f64::consts::{LN_2, LOG2_E, LOG10_E};

use super::algebraic::hypot;
use super::exponential::{cosh, exp, expm1, sinh};
use super::format::power_of_two;
use super::logarithm::{log, log1p};
use super::term::Term;
use super::trigonometric::{atan2, cos, sin, tan};
use crate::{Builder, Value, number};

/// A complex number: its real and its imaginary part.
#[derive(Clone, Copy)]
pub struct Complex<'a>(pub(super) Term<'a>, pub(super) Term<'a>);

impl<'a> Term<'a> {
    pub(super) fn with_sign_of(self, other: Self) -> Self {
        self.with(number::copy_sign(self.b, self.value, other.value))
    }

    pub(super) fn is_infinite(self) -> Self {
        self.abs().eq(f64::INFINITY)
    }

    /// Whether it is infinite or NaN.
    fn is_wild(self) -> Self {
        self.abs().lt(f64::INFINITY).not()
    }

    /// Whether `e^|x|` is near overflow, and so is better taken in two halves.
    fn is_steep(self) -> Self {
        self.abs().gt((self.format().bias - 2) as f64 * LN_2)
    }
}

impl<'a> Complex<'a> {
    /// The number with these parts.
    pub fn new(b: &'a Builder, [real, imaginary]: [Value; 2]) -> Self {
        Self(Term { b, value: real }, Term { b, value: imaginary })
    }

    /// The real and the imaginary part.
    pub fn parts(self) -> [Value; 2] {
        [self.0.value, self.1.value]
    }

    pub(super) fn unless(self, condition: Term<'a>, other: Self) -> Self {
        Self(self.0.unless(condition, other.0), self.1.unless(condition, other.1))
    }

    /// The reflection in the diagonal, which turns an odd hyperbolic function into the circular one.
    pub(super) fn swapped(self) -> Self {
        Self(self.1, self.0)
    }

    fn scaled(self, factor: Term<'a>) -> Self {
        Self(self.0 * factor, self.1 * factor)
    }

    fn is_zero(self) -> Term<'a> {
        self.0.eq(0.0) & self.1.eq(0.0)
    }

    /// The product, with each step rounded.
    pub fn times(self, Self(c, d): Self) -> Self {
        Self(self.0 * c - self.1 * d, self.0 * d + self.1 * c)
    }

    /// The quotient, by Smith's method. Each part is divided by a zero on its own.
    pub fn over(self, divisor: Self) -> Self {
        let is_steep = divisor.0.abs().lt(divisor.1.abs());
        let [Self(a, b), Self(c, d)] = [self, divisor].map(|z| z.unless(is_steep, Self(z.1, -z.0)));
        let ratio = d / c;
        let above = Self(a + b * ratio, b - a * ratio).unless(divisor.is_zero(), self);
        let below = (c + d * ratio).unless(divisor.is_zero(), 0.0);
        Self(above.0 / below, above.1 / below)
    }

    /// What `of` makes of the even power of two that takes the number away from overflow and from the subnormals.
    fn taming(self, of: fn(i64) -> f64) -> Term<'a> {
        let format = self.0.format();
        let larger = self.0.abs().at_least(self.1.abs());
        let usual = larger.constant(of(0)).unless(larger.gt(power_of_two(format.bias - 2)), of(-2));
        usual.unless(larger.lt(power_of_two(2 - format.bias)), of(2 * format.fraction))
    }

    fn tamed(self) -> (Self, Term<'a>) {
        let tamed = self.scaled(self.taming(power_of_two));
        (tamed, hypot(tamed.0, tamed.1))
    }

    /// The number of modulus 1 in the same direction, and zero for zero.
    pub fn sign(self) -> Self {
        let (Self(x, y), modulus) = self.tamed();
        let part = |own: Term<'a>, other: Term<'a>| {
            (own / modulus).unless(own.is_infinite() & other.is_wild().not(), own.constant(1.0).with_sign_of(own))
        };
        Self(part(x, y), part(y, x)).unless(self.is_zero(), Self(x.abs(), y.abs()))
    }

    /// The root in the right half plane.
    pub fn sqrt(self) -> Self {
        let Self(x, y) = self;
        let (tamed, modulus) = self.tamed();
        let larger = ((tamed.0.abs() + modulus) * 0.5).sqrt() * self.taming(|n| power_of_two(-n / 2));
        let smaller = (y.abs() / (larger + larger)).unless(self.is_zero(), 0.0);
        let root = Self(larger, smaller).unless(x.lt(0.0), Self(smaller, larger));
        Self(root.0, root.1.with_sign_of(y)).unless(y.is_infinite(), Self(y.abs(), y))
    }

    /// The logarithm of the modulus, where that isn't near 1.
    pub(super) fn log_modulus(self) -> Term<'a> {
        log(self.tamed().1) - self.taming(|n| n as f64 * LN_2)
    }

    /// The logarithm, given the real part less one, which near 1 may be more precise.
    fn log_near(self, excess: Term<'a>) -> Self {
        let Self(x, y) = self;
        let near = log1p(excess.mul_add(excess + 2.0, y * y)) * 0.5;
        let is_near = excess.abs().lt(0.5) & y.abs().lt(1.0);
        Self(self.log_modulus().unless(is_near, near), atan2(y, x))
    }

    /// The logarithm whose imaginary part is within ±π.
    pub fn log(self) -> Self {
        self.log_near(self.0 - 1.0)
    }

    /// `log(1 + z)`
    pub fn log1p(self) -> Self {
        Self(self.0 + 1.0, self.1).log_near(self.0)
    }

    /// The logarithm to base 2.
    pub fn log2(self) -> Self {
        self.log().scaled(self.0.constant(LOG2_E))
    }

    /// The logarithm to base 10.
    pub fn log10(self) -> Self {
        self.log().scaled(self.0.constant(LOG10_E))
    }

    /// `e^z`
    pub fn exp(self) -> Self {
        let Self(x, y) = self;
        let first = exp(x.unless(x.is_steep(), x * 0.5));
        let usual = Self(cos(y), sin(y)).scaled(first).scaled(x.constant(1.0).unless(x.is_steep(), first));
        let far = Self(first, (y * 0.0).unless(x.lt(0.0), 0.0));
        Self(usual.0, usual.1.unless(y.eq(0.0), y)).unless(x.is_infinite() & y.is_wild(), far)
    }

    /// `e^z - 1`
    pub fn expm1(self) -> Self {
        let Self(x, y) = self;
        let whole = self.exp();
        let sine = sin(y * 0.5);
        let versine = sine * sine * 2.0;
        let near = expm1(x).mul_add(1.0 - versine, 0.0 - versine);
        Self((whole.0 - 1.0).unless(x.abs().lt(1.0), near), whole.1)
    }

    /// `e^(exponent log z)`; 1 for the exponent 0, and 0 for a positive power of 0.
    pub fn pow(self, exponent: Self) -> Self {
        let [zero, one] = [0.0, 1.0].map(|x| self.0.constant(x));
        let power = exponent.times(self.log()).exp().unless(self.is_zero() & exponent.0.gt(0.0), Self(zero, zero));
        power.unless(exponent.is_zero(), Self(one, zero))
    }

    /// `own(x) cos(y) + i other(x) sin(y)`, and the first and the second of those two functions of `x`.
    fn hyperbolic(self, [own, other]: [fn(Term) -> Term; 2]) -> (Self, [Term<'a>; 2]) {
        let Self(x, y) = self;
        let [own, other] = [own, other].map(|function| function(x.unless(x.is_steep(), x * 0.5)));
        let rest = x.constant(1.0).unless(x.is_steep(), own.abs() * 2.0);
        let usual = Self(own * cos(y), other * sin(y)).scaled(rest);
        let real = usual.0.unless(x.is_infinite() & y.is_wild(), own);
        (Self(real, usual.1.unless(y.eq(0.0), y.flip(other.unless(x.ne(x), 0.0).sign()))), [own, other])
    }

    /// The hyperbolic sine.
    pub fn sinh(self) -> Self {
        let (Self(x, y), [own, _]) = self.hyperbolic([sinh, cosh]);
        Self(x.unless(self.0.eq(0.0) & self.1.is_wild(), own), y)
    }

    /// The hyperbolic cosine.
    pub fn cosh(self) -> Self {
        let (Self(x, y), [_, other]) = self.hyperbolic([cosh, sinh]);
        Self(x, y.unless(self.0.eq(0.0) & self.1.is_wild(), other))
    }

    /// The hyperbolic tangent, by Kahan's formula.
    pub fn tanh(self) -> Self {
        let Self(x, y) = self;
        let tangent = tan(y);
        let sine = sinh(x);
        let secant_squared = tangent.mul_add(tangent, 1.0);
        let below = (secant_squared * sine).mul_add(sine, 1.0);
        let near = Self(secant_squared * sine.mul_add(sine, 1.0).sqrt() * sine / below, tangent / below);
        let fading = (tangent * 4.0 / secant_squared * exp(x.abs() * -2.0)).unless(x.is_infinite() & y.is_wild(), 0.0);
        let is_far = x.abs().gt(x.format().fraction as f64 * 0.4) & (x.is_infinite() | y.abs().lt(f64::INFINITY));
        let usual = near.unless(is_far, Self(x.constant(1.0).with_sign_of(x), fading));
        Self(usual.0.unless(x.eq(0.0), x), usual.1.unless(y.eq(0.0), y))
    }

    /// The sine.
    pub fn sin(self) -> Self {
        self.swapped().sinh().swapped()
    }

    /// The cosine.
    pub fn cos(self) -> Self {
        Self(-self.1, self.0).cosh()
    }

    /// The tangent.
    pub fn tan(self) -> Self {
        self.swapped().tanh().swapped()
    }
}
