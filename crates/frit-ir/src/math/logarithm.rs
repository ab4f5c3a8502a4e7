//! Logarithms, from `x = 2^e (1 + f)` with `1 + f` between `√½` and `√2`, and the inverse hyperbolic functions.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, LOG10_E};

use super::coefficients::{LOG, LOG10_2};
use super::format::power_of_two;
use super::term::Term;

/// A float as `2^exponent (1 + f)`.
pub(super) struct Split<'a> {
    /// A float. For zero, infinity, NaN and negative values it is their logarithm, and `f` is finite.
    pub exponent: Term<'a>,
    pub f: Term<'a>,
    /// The bits, counted from the first value that has the lowest usual exponent.
    position: Term<'a>,
}

impl<'a> Split<'a> {
    pub fn of(x: Term<'a>) -> Self {
        let format = x.format();
        let lowest = 2 - format.bias;
        let origin = format.bits(FRAC_1_SQRT_2 * power_of_two(lowest));
        let locate = |x: Term<'a>, scaled_by: i64| {
            let position = x.bits() - origin;
            let shifted = ((position >> format.fraction) | format.bits(format.integers())).float();
            [position, shifted - (format.integers() + (scaled_by - lowest) as f64)]
        };
        let usual = locate(x, 0);
        let [position, exponent] = usual[0].ge(format.bits(f64::INFINITY) - origin).rarely(usual, || {
            let steps = format.fraction + 2;
            let [position, exponent] = locate(x * power_of_two(steps), steps);
            let exponent = exponent.unless(x.lt(1.0).not(), x).unless(x.le(0.0), f64::NAN);
            [position, exponent.unless(x.eq(0.0), f64::NEG_INFINITY)]
        });
        let f = ((position & format.fraction_mask()) + format.bits(FRAC_1_SQRT_2)).float() - 1.0;
        Self { exponent, f, position }
    }
}

pub(super) fn log(x: Term) -> Term {
    let Split { exponent, f, .. } = Split::of(x);
    exponent.mul_add(LN_2, f.near_identity(&LOG))
}

pub(super) fn log2(x: Term) -> Term {
    let Split { exponent, f, .. } = Split::of(x);
    f.near_identity(&LOG).mul_add(LOG2_E, exponent)
}

pub(super) fn log10(x: Term) -> Term {
    let Split { exponent, f, .. } = Split::of(x);
    let [high, low] = x.format().parts(&LOG10_2);
    exponent.mul_add(high, f.near_identity(&LOG).mul_add(LOG10_E, exponent * low))
}

pub(super) fn log1p(x: Term) -> Term {
    let format = x.format();
    let sum = x + 1.0;
    let Split { exponent, f, position } = Split::of(sum);
    // What the sum lost goes back into `f`, scaled by `2^-exponent`. Where that would be subnormal the loss doesn't
    // matter, and its bits wrap to zero or a negative value.
    let scale = position.constant(format.bits(power_of_two(format.bias - 2))) - (position & !format.fraction_mask());
    let f = (x - (sum - 1.0)).mul_add(scale.float().at_least(0.0).unless(sum.eq(0.0), 0.0), f);
    exponent.mul_add(LN_2, f.near_identity(&LOG)).unless(x.eq(0.0) | x.eq(f64::INFINITY), x)
}

/// `log(1 + argument)`, where that is `log(2a)` for a large `a`, whose square may have overflowed in `argument`.
fn inverse_hyperbolic<'a>(a: Term<'a>, argument: Term<'a>) -> Term<'a> {
    let is_large = a.gt(a.format().integers());
    let logarithm = log1p(argument.unless(is_large, a));
    logarithm.unless(is_large, logarithm + LN_2)
}

pub(super) fn asinh(x: Term) -> Term {
    let a = x.abs();
    inverse_hyperbolic(a, a.mul_add(a / (a.mul_add(a, 1.0).sqrt() + 1.0), a)).flip(x.sign())
}

pub(super) fn acosh(x: Term) -> Term {
    let t = (x - 1.0).unless(x.lt(1.0), f64::NAN);
    inverse_hyperbolic(x, t + t.mul_add(t, t + t).sqrt())
}

pub(super) fn atanh(x: Term) -> Term {
    let a = x.abs();
    (log1p((a + a) / (1.0 - a)) * 0.5).flip(x.sign())
}

pub(super) fn logaddexp<'a>(x: Term<'a>, y: Term<'a>) -> Term<'a> {
    // Equal infinities have no difference.
    let gap = (x - y).abs().unless(x.eq(y), 0.0);
    x.at_least(y) + log1p(super::exponential::exp(-gap))
}
