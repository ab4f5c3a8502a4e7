//! Functions that level off: `tanh`, `erf` and `erfc`.
//!
//! `erf` and the `f32` `tanh` end with a polynomial in `w` whose peak is 1. The nearer the result is to 1, the less an
//! error in `w` counts, so one short fit of `w` serves the whole range, with no exponential and no second case.

use std::f64::consts::{LN_2, LOG2_E};

use super::coefficients::{
    ERF, ERF_DENOMINATOR, ERF_LIMIT, ERFC, ERFC_DENOMINATOR, ERFC_LIMIT, TANH, TANH_DENOMINATOR, TANH_LIMIT, TANH_SHIFT,
};
use super::exponential::exp_of_sum;
use super::term::{Rounded, Term};

pub(super) fn tanh(x: Term) -> Term {
    let [limit] = x.format().parts(&TANH_LIMIT);
    let a = x.abs().at_most(limit);
    x.format().choose::<fn(Term) -> Term>(tanh_by_fit, tanh_by_exponential)(a).flip(x.sign())
}

fn tanh_by_fit(a: Term) -> Term {
    let w = a.mul_add(a * a.polynomial(&TANH) / a.polynomial_after_one(&TANH_DENOMINATOR), a);
    (w * -0.25).mul_add(w, w)
}

/// `g / (g + 1)` with `g = expm1(2a) / 2`, for `f64`, whose fit would be longer than this.
fn tanh_by_exponential(a: Term) -> Term {
    // The shift keeps `k` at 0 for results below 1/4, where `g` would cancel.
    let k = Rounded::product(a - TANH_SHIFT, 2.0 * LOG2_E, a.format().bias);
    let r = k.whole.mul_add(-0.5 * LN_2, a);
    let scale = k.as_exponent();
    let g = scale.mul_add(r.near_identity(&TANH), scale.mul_add(0.5, -0.5));
    // The residual of a first estimate makes up for rounding the denominator.
    let inverse = a.constant(1.0) / (g + 1.0);
    let estimate = 1.0 - inverse;
    g.mul_add(inverse, -estimate).mul_add(inverse, estimate)
}

pub(super) fn erf(x: Term) -> Term {
    let [limit] = x.format().parts(&ERF_LIMIT);
    let x = x.clamp(limit);
    let w = x.mul_add((x * x).rational(&ERF, &ERF_DENOMINATOR), x);
    // At the peak, the rounding errors of the cube and the constant come to less than it takes to pass 1.
    w.add_cube(w.constant(-4.0 / 27.0))
}

pub(super) fn erfc(x: Term) -> Term {
    let [limit] = x.format().parts(&ERFC_LIMIT);
    let a = x.abs().at_most(limit);
    let (high, low) = (-a).exact_product(a);
    let (factor, scale) = exp_of_sum(high, low);
    let slope = 1.75 - a.rational(&ERFC, &ERFC_DENOMINATOR);
    let tail = scale.apply(factor / a.mul_add(slope, 1.0));
    tail.unless(x.lt(0.0), 2.0 - tail)
}
