//! The circular functions and their inverses.

use std::f64::consts::{FRAC_PI_2, PI};

use super::coefficients::{ASIN, ATAN, SIN, TAN, TAN_DENOMINATOR};
use super::reduction::{Reduced, reduce, reduce_for_cosine};
use super::term::Term;

/// One polynomial covers half a turn, so no lane needs the cosine's. Its rounding errors could pass ±1.
fn sine(Reduced { remainder, odd }: Reduced) -> Term {
    remainder.odd_polynomial(&SIN).clamp(1.0).flip(odd)
}

pub(super) fn sin(x: Term) -> Term {
    sine(reduce(x, 0))
}

pub(super) fn cos(x: Term) -> Term {
    sine(reduce_for_cosine(x))
}

pub(super) fn tan(x: Term) -> Term {
    let Reduced { remainder: r, odd } = reduce(x, 1);
    let above = r.odd_polynomial(&TAN);
    let below = (r * r).polynomial_after_one(&TAN_DENOMINATOR);
    let is_odd = odd.ne(0);
    (above.unless(is_odd, below) / below.unless(is_odd, above)).flip(odd)
}

/// Whether `|x|` is above 1/2, and there `acos(|x|) / 2`; elsewhere `asin(|x|)`.
fn small_angle(x: Term) -> (Term, Term) {
    let a = x.abs();
    let is_steep = a.gt(0.5);
    let z = (x * x).at_most(a.mul_add(-0.5, 0.5));
    let s = a.unless(is_steep, z.sqrt());
    (is_steep, (s * z).mul_add(z.polynomial(&ASIN), s))
}

pub(super) fn asin(x: Term) -> Term {
    let (is_steep, angle) = small_angle(x);
    angle.unless(is_steep, angle.mul_add(-2.0, FRAC_PI_2)).flip(x.sign())
}

pub(super) fn acos(x: Term) -> Term {
    let (is_steep, angle) = small_angle(x);
    let angle = angle.flip(x.sign());
    (FRAC_PI_2 - angle).unless(is_steep, angle.mul_add(2.0, x.constant(0.0).unless(x.lt(0.0), PI)))
}

/// The angle of a slope of at most 1, or of its inverse.
fn first_quadrant<'a>(slope: Term<'a>, is_inverse: Term<'a>) -> Term<'a> {
    let angle = slope.odd_polynomial(&ATAN);
    angle.unless(is_inverse, FRAC_PI_2 - angle)
}

pub(super) fn atan(x: Term) -> Term {
    let a = x.abs();
    first_quadrant(a.at_most(a.constant(1.0) / a), a.gt(1.0)).flip(x.sign())
}

pub(super) fn atan2<'a>(y: Term<'a>, x: Term<'a>) -> Term<'a> {
    let rise = y.abs();
    let run = x.abs();
    let slope = rise.at_most(run) / run.at_least(rise);
    // Two zeros or two infinities have no quotient.
    let slope = slope.unless(rise.eq(run), x.constant(1.0).unless(run.eq(0.0), 0.0));
    let angle = first_quadrant(slope, rise.gt(run));
    angle.unless(x.is_sign_negative(), PI - angle).flip(y.sign())
}
