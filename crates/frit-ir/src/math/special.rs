//! The inverse error function, and the logarithm of the gamma function.

use std::f64::consts::PI;

use super::coefficients::{ERFINV, ERFINV_DENOMINATOR, GAMMALN, GAMMALN_DENOMINATOR, STIRLING, STIRLING_LIMIT};
use super::logarithm::log;
use super::term::Term;
use super::trigonometric::sin;

pub(super) fn erfinv(x: Term) -> Term {
    let w = -log((-x).mul_add(x, 1.0));
    let t = w / ((w + 1.0).sqrt() + 1.0);
    // Around the middle of the interval, the polynomials' terms cancel less.
    let slope = t.mul_add((t - 1.5).rational(&ERFINV, &ERFINV_DENOMINATOR), t + PI.sqrt() / 2.0);
    x * slope.unless(x.abs().eq(1.0), f64::INFINITY)
}

pub(super) fn gammaln(x: Term) -> Term {
    let [limit] = x.format().parts(&STIRLING_LIMIT);
    let is_reflected = x.lt(-0.5);
    let a = x.unless(is_reflected, -x);
    let logarithm = log(a.abs());
    // The zeros at 1 and 2 are factors, so the error stays relative. Near 0 the function is that of `a + 1`, less `log |a|`.
    let is_small = a.lt(0.5);
    let shift = a.constant(1.0).unless(is_small, 0.0);
    let fitted = (a - (shift - 0.5)).rational(&GAMMALN, &GAMMALN_DENOMINATOR);
    let near = (a - shift) * (a - (shift + 1.0)) * fitted;
    let near = near.unless(is_small, near - logarithm);
    let inverse = a.constant(1.0) / a;
    let series = (inverse * inverse).polynomial(&STIRLING).mul_add(inverse, ((2.0 * PI).ln() - 1.0) / 2.0);
    let direct = (a - 0.5).mul_add(logarithm - 1.0, series).unless(a.lt(limit), near);
    let [result] = is_reflected.rarely([direct], || {
        let sine = sin((a - a.with(a.b.round(a.value))).abs() * PI);
        [(PI.ln() - log(sine) - logarithm - direct).unless(a.ge(x.format().integers()), f64::INFINITY)]
    });
    result
}
