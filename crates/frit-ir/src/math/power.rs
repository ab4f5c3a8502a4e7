//! `x^y = e^(y log x)`. The exponential magnifies the logarithm's error several hundred times, so that is carried as a
//! sum of two floats. The result is within 1 ULP, which makes it exact wherever it can be.

use super::coefficients::{POW_LOG, SHORT_LN_2, TWELFTH};
use super::exponential::{exp_limit, exp_of_sum};
use super::logarithm::Split;
use super::term::Term;

/// The logarithm and its error, from `log(1 + f) = s + s³/12 + s⁵/80 + ...` with `s = f / (1 + f/2)`.
fn precise_log(Split { exponent, f, .. }: Split) -> (Term, Term) {
    let format = f.format();
    let inverse = f.constant(1.0) / f.mul_add(0.5, 1.0);
    let s = f * inverse;
    let s_low = (f * -0.5).mul_add(s, f - s) * inverse;

    let (z, z_low) = s.exact_product(s);
    let (cube, cube_low) = z.exact_product(s);
    let [twelfth, twelfth_low] = format.parts(&TWELFTH);
    let (cubic, cubic_low) = cube.exact_product(twelfth);
    let low = z_low.mul_add(s, cube_low).mul_add(twelfth, cubic_low);
    let low = s_low.mul_add(z.horner([1.0, 0.25, 0.0625].into_iter()), low);
    let low = cube.mul_add(z.mul_add(z.polynomial(&POW_LOG), twelfth_low), low);

    let [ln_2, ln_2_low] = format.parts(&SHORT_LN_2);
    let (sum, first_error) = (exponent * ln_2).exact_sum(s);
    let (sum, second_error) = sum.exact_sum(cubic);
    sum.exact_sum(exponent.mul_add(ln_2_low, first_error + second_error) + low)
}

pub(super) fn pow<'a>(x: Term<'a>, y: Term<'a>) -> Term<'a> {
    let a = x.abs();
    let split = Split::of(a);
    let exponent = split.exponent;
    let (log, log_low) = precise_log(split);
    let (high, low) = log.exact_product(y);
    let limit = exp_limit(x.format());
    let low = log_low.mul_add(y, low).unless(high.abs().gt(limit), 0.0);
    let (factor, scale) = exp_of_sum(high.clamp(limit), low);
    let magnitude = scale.apply(factor);

    let [result] = (x.gt(0.0) & magnitude.eq(magnitude)).not().rarely([magnitude], || {
        let direction = exponent * y;
        let magnitude = magnitude.unless(a.is_extreme(), direction.at_least(0.0));
        let is_whole = |y: Term<'a>| y.trunc().eq(y);
        let is_odd = is_whole(y) & is_whole(y * 0.5).not();
        let is_complex = x.lt(0.0) & a.lt(f64::INFINITY) & is_whole(y).not();
        let is_one = y.eq(0.0) | x.eq(1.0) | (a.eq(1.0) & y.is_extreme());
        [magnitude.unless(is_odd, magnitude.flip(x.sign())).unless(is_complex, f64::NAN).unless(is_one, 1.0)]
    });
    result
}
