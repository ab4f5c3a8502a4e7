//! Functions that grow as `e^x = 2^k e^r`, with `r = x - k log(2)` small. None has a branch: the argument is clamped to
//! where the result has overflowed or vanished, and a NaN passes through `r`.

use std::f64::consts::{LN_2, LOG2_E};

use super::coefficients::{self, EXP, EXP2, EXPM1};
use super::format::{Format, power_of_two};
use super::term::{Rounded, Term};

/// `e^x` has overflowed or vanished once `|x|` passes this.
pub(super) fn exp_limit(format: Format) -> f64 {
    exp2_limit(format) * LN_2
}

fn exp2_limit(format: Format) -> f64 {
    (format.bias + format.fraction + 8) as f64
}

/// `k` and `r` with `x = k steps log(2) + r`.
fn reduce(x: Term, steps: f64, offset: i64) -> (Rounded, Term) {
    let k = Rounded::product(x, LOG2_E / steps, offset);
    let [high, low] = x.format().parts(&coefficients::LN_2);
    (k, k.whole.mul_add(-steps * low, k.whole.mul_add(-steps * high, x)))
}

/// A power of two that may lie beyond the format's range.
pub(super) struct Scale<'a>(Rounded<'a>);

impl<'a> Scale<'a> {
    /// The one nearest to `2^(x factor)`.
    fn near(x: Term<'a>, factor: f64) -> Self {
        Self(Rounded::product(x, factor, 2 * x.format().bias))
    }

    /// Multiplies in two halves, of which only the second rounds.
    pub fn apply(self, x: Term<'a>) -> Term<'a> {
        let half = Rounded { low_bits: self.0.low_bits >> 1, ..self.0 }.as_exponent();
        x * half * (self.0.as_exponent().bits() - half.bits()).float()
    }
}

pub(super) fn exp(x: Term) -> Term {
    // With an even `k`, both halves of the scale are the same. That saves three operations and costs two terms.
    let (half_k, r) = reduce(x.clamp(exp_limit(x.format())), 2.0, x.format().bias);
    let half = half_k.as_exponent();
    r.polynomial_after_one(&EXP) * half * half
}

pub(super) fn exp2(x: Term) -> Term {
    let x = x.clamp(exp2_limit(x.format()));
    let scale = Scale::near(x, 1.0);
    let r = x - scale.0.whole;
    scale.apply(r.polynomial_after_one(&EXP2))
}

/// `e^(high + low)` as a factor near 1, almost correctly rounded, and a scale. `|high|` is at most [`exp_limit`], and
/// `low` a few of its ULP.
pub(super) fn exp_of_sum<'a>(high: Term<'a>, low: Term<'a>) -> (Term<'a>, Scale<'a>) {
    let scale = Scale::near(high, LOG2_E);
    let [ln_2_high, ln_2_low] = high.format().parts(&coefficients::LN_2);
    let r_high = scale.0.whole.mul_add(-ln_2_high, high);
    let r_low = scale.0.whole.mul_add(-ln_2_low, low);
    let r = r_high + r_low;
    let (linear, error) = r.constant(1.0).exact_sum(r_high);
    (linear + (r * r).mul_add(r.polynomial(&EXPM1), r_low + error), scale)
}

pub(super) fn expm1(x: Term) -> Term {
    let format = x.format();
    let clamped = x.at_most((format.bias as f64 + 1.25) * LN_2).at_least(-(format.fraction as f64 + 4.0) * LN_2);
    // The last `2^k` would overflow, so this computes half the result.
    let (k, r) = reduce(clamped, 1.0, format.bias - 1);
    let half_scale = k.as_exponent();
    let half = half_scale.mul_add(r.near_identity(&EXPM1), half_scale - 0.5);
    (half + half).unless(x.abs().lt(power_of_two(-format.fraction - 2)), x)
}

/// `own cosh(r) + other sinh(r)`, where `order` makes `[own, other]` of the `[sinh, cosh]` of `k log(2)`.
fn hyperbolic<'a>(x: Term<'a>, order: fn([Term<'a>; 2]) -> [Term<'a>; 2]) -> Term<'a> {
    let format = x.format();
    // The last `2^(k - 1)` would overflow, so the functions of `k` are halved and those of `r` doubled.
    let (k, r) = reduce(x.abs().at_most((format.bias as f64 + 2.25) * LN_2), 1.0, format.bias - 2);
    let rising = k.as_exponent();
    // An exponent that is too small wraps into the sign.
    let falling = (rising.bits().constant(2 * format.bits(0.25)) - rising.bits()).float().at_least(0.0);
    let [own, other] = order([rising - falling, rising + falling]);

    let z = r * r;
    let series = format.floats(&EXPM1);
    let [even, odd] = [&series[..], &series[1..]].map(|half| z.horner(half.iter().step_by(2).map(|c| 2.0 * c)));
    own.mul_add(2.0, other.mul_add((r * z).mul_add(odd, r + r), own * (z * even)))
}

pub(super) fn sinh(x: Term) -> Term {
    hyperbolic(x, |[sinh, cosh]| [sinh, cosh]).flip(x.sign())
}

pub(super) fn cosh(x: Term) -> Term {
    hyperbolic(x, |[sinh, cosh]| [cosh, sinh])
}
