//! Functions that level off: `tanh`, `erf` and `erfc`.

use super::coefficients::{ERF, ERFC, ERFC_DENOMINATOR, TANH, TANH_DENOMINATOR};
use super::exponential::exp_of_sum;
use super::term::Term;

/// An odd function that has rounded to 1 at `limit`, as `w - w²/4` with `w = a + a excess(a)` and `a = |x|`.
///
/// That is `1 - (1 - w/2)²`: it never passes 1, and the nearer it comes, the less an error in `w` counts. So one fit
/// serves the whole range, with no exponential.
fn saturating<'a>(x: Term<'a>, limit: f64, excess: impl FnOnce(Term<'a>) -> Term<'a>) -> Term<'a> {
    let a = x.abs().at_most(limit);
    let w = a.mul_add(excess(a), a);
    (w * -0.25).mul_add(w, w).flip(x.sign())
}

pub(super) fn tanh(x: Term) -> Term {
    saturating(x, x.format().choose(9.1, 19.1), |a| a * a.polynomial(&TANH) / a.polynomial_after_one(&TANH_DENOMINATOR))
}

pub(super) fn erf(x: Term) -> Term {
    saturating(x, x.format().choose(3.95, 5.95), |a| a.polynomial(&ERF))
}

pub(super) fn erfc(x: Term) -> Term {
    // The result has vanished at these limits.
    let a = x.abs().at_most(x.format().choose(10.1, 27.3));
    let (high, low) = (-a).exact_product(a);
    let (factor, scale) = exp_of_sum(high, low);
    let slope = 1.75 - a.polynomial(&ERFC) / a.polynomial_after_one(&ERFC_DENOMINATOR);
    let tail = scale.apply(factor / a.mul_add(slope, 1.0));
    tail.unless(x.lt(0.0), 2.0 - tail)
}
