//! Takes multiples of π or π/2 from an angle. What remains is almost correctly rounded, however small it is.

use std::f64::consts::FRAC_1_PI;

use super::coefficients::{INVERSE_PI, PI};
use super::format::power_of_two;
use super::term::{Rounded, Term};

/// The exponents from which three parts of π no longer do, or the rounded quotient is too far off: `f32`, `f64`.
const HUGE_EXPONENTS: (i64, i64) = (17, 40);

/// The bits of `1 / π` in [`INVERSE_PI`] start this far before the point, so that its indices are positive.
const LEADING_BITS: i64 = 16;

/// An angle as `n` periods and a remainder of at most about half a period.
pub(super) struct Reduced<'a> {
    pub remainder: Term<'a>,
    /// An integer that is the sign bit where `n` is odd, and zero elsewhere.
    pub odd: Term<'a>,
}

/// `x` in periods of `π / 2^halvings`.
pub(super) fn reduce(x: Term, halvings: i64) -> Reduced {
    let period = power_of_two(-halvings);
    let n = Rounded::product(x, FRAC_1_PI / period, 0);
    // The parts are positive, so that -0 stays.
    let remainder = x.format().floats(&PI).iter().fold(x, |r, part| n.whole.mul_add(-part * period, r));
    unless_huge(x, [remainder, n.low_bits], || {
        let [remainder, odd] = reduce_huge(x.abs(), halvings, false);
        [remainder.flip(x.sign()), odd]
    })
}

/// An angle whose sine is the cosine of `x`, in periods of π.
pub(super) fn reduce_for_cosine(x: Term) -> Reduced {
    let a = x.abs();
    let integers = x.format().integers();
    // The sum rounds to `integers + floor(a / π)`, except that it has room for a half just below `integers`.
    let sum = a.mul_add(FRAC_1_PI, integers - 0.5).at_least(integers);
    let n_and_a_half = sum - (integers - 0.5);
    let remainder = x.format().floats(&PI).iter().fold(-a, |r, &part| n_and_a_half.mul_add(part, r));
    unless_huge(x, [remainder, sum.bits()], || reduce_huge(a, 0, true))
}

fn unless_huge<'a>(x: Term<'a>, [remainder, n]: [Term<'a>; 2], huge: impl FnOnce() -> [Term<'a>; 2]) -> Reduced<'a> {
    let format = x.format();
    let limit = power_of_two(format.choose(HUGE_EXPONENTS.0, HUGE_EXPONENTS.1));
    let [remainder, odd] = x.abs().ge(limit).rarely([remainder, n << (format.width - 1)], huge);
    Reduced { remainder, odd }
}

/// Payne and Hanek's method, for a positive `a`: multiplies its significand by just those bits of `1 / π` that decide
/// the quotient modulo 2. Gives the fields of [`Reduced`].
fn reduce_huge(a: Term, halvings: i64, add_half_period: bool) -> [Term; 2] {
    let b = a.b;
    let format = a.format();
    let width = format.width;
    let fraction = format.fraction;
    let table = b.table(a.ty().unsigned(), format.choose(INVERSE_PI.narrow, INVERSE_PI.wide).to_vec());
    let position = (a.bits() >> fraction) + (LEADING_BITS + halvings - format.bias - fraction);
    let significand = ((a.bits() & format.fraction_mask()) | (1 << fraction)) << (position & 7);
    let first = (position >> 3).bitcast(a.ty().signed());

    // A product of three words, least significant first. The last two hold the quotient, with one bit before the point.
    let word_bytes = width / 8;
    let zero = significand.constant(0).value;
    let range = [0, 3 * word_bytes, word_bytes].map(|bytes| first.constant(bytes).value);
    let words = b.for_loop(range, &[zero; 3], |offset, state| {
        let word = b.load(table, (first + 2 * word_bytes - a.with(offset)).value, None);
        let previous = state[1];
        let carry = a.with(state[2]);
        let sum = significand * a.with(word) + carry;
        let high = a.with(b.mul_high(significand.value, word));
        [previous, sum.value, high.unless(sum.lt(carry), high + 1).value]
    });
    // One half more turns truncation into rounding, and is taken away again below.
    let low = a.with(words[0]);
    let high = a.with(words[1]) + ((1 + i64::from(add_half_period)) << (width - 2));

    let as_fraction = |bits: Term<'_>, exponent: i64, less: f64| {
        let unit = power_of_two(exponent);
        a.with((((bits >> (width - fraction)) | format.bits(unit)).float() - less * unit).value)
    };
    let top = as_fraction(high << 1, 0, 1.5);
    let middle = as_fraction((high << (fraction + 1)) | (low >> (width - fraction - 1)), -fraction, 1.0);
    let bottom = as_fraction(low << (2 * fraction + 1 - width), -2 * fraction, 1.0);
    let (periods, error) = top.exact_sum(middle);

    let [pi, pi_low, _] = format.parts(&PI).map(|part| part * power_of_two(-halvings));
    // `a * 0` makes a NaN of infinity.
    let remainder = periods.mul_add(pi, periods.mul_add(pi_low, (error + bottom).mul_add(pi, a * 0.0)));
    [remainder, high & format.bits(-0.0)]
}
