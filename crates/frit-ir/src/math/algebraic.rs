//! The cube root, the hypotenuse and the remainder.

use super::coefficients::{CBRT, CBRT_STEP};
use super::format::power_of_two;
use super::logarithm::Split;
use super::term::{Rounded, Term};

pub(super) fn cbrt(x: Term) -> Term {
    let format = x.format();
    let Split { exponent, f, .. } = Split::of(x.abs());
    let third = Rounded::product(exponent, 1.0 / 3.0, format.bias);
    let rest = third.whole.mul_add(-3.0, exponent);
    // This parabola is `2^rest` at -1, 0 and 1.
    let step = rest.horner([1.0, 0.75, 0.25].into_iter());
    let cube = f.mul_add(step, step);

    // Newton's method needs no division for the inverse root. The last step is taken on the root itself.
    let mut inverse = f.polynomial(&CBRT) * rest.polynomial(&CBRT_STEP);
    for _ in 0..format.choose(0, 1) {
        inverse = (inverse * inverse).mul_add(inverse * cube, -1.0).mul_add(inverse * (-1.0 / 3.0), inverse);
    }
    let inverse_square = inverse * inverse;
    let root = cube * inverse_square;
    let root = (root * root).mul_add(root, -cube).mul_add(inverse_square * (-1.0 / 3.0), root);
    (root * third.as_exponent()).flip(x.sign()).unless(x.is_extreme(), x)
}

pub(super) fn hypot<'a>(x: Term<'a>, y: Term<'a>) -> Term<'a> {
    let format = x.format();
    // Unfused, so that the operands' order doesn't matter.
    let squares = |x: Term<'a>, y: Term<'a>| x * x + y * y;
    let sum = squares(x, y);
    let is_small = sum.lt(power_of_two(format.fraction - format.bias));
    let [sum, scale] = (is_small | sum.lt(f64::INFINITY).not()).rarely([sum, x.constant(1.0)], || {
        let far = power_of_two(format.bias * 3 / 4);
        let factor = x.constant(1.0 / far).unless(is_small, far);
        let is_infinite = x.abs().eq(f64::INFINITY) | y.abs().eq(f64::INFINITY);
        let sum = squares(x * factor, y * factor).unless(is_infinite, f64::INFINITY);
        [sum, x.constant(far).unless(is_small, 1.0 / far)]
    });
    sum.sqrt() * scale
}

/// The remainder of positive values, exact while their quotient is below [`integers`](super::format::Format::integers).
fn short_remainder<'a>(a: Term<'a>, divisor: Term<'a>) -> Term<'a> {
    let remainder = (-(a / divisor).trunc()).mul_add(divisor, a);
    remainder.unless(remainder.lt(0.0), remainder + divisor)
}

pub(super) fn fmod<'a>(x: Term<'a>, y: Term<'a>) -> Term<'a> {
    let format = x.format();
    let a = x.abs();
    let divisor = y.abs();
    let limit = divisor * format.integers();
    let [reduced] = a.ge(limit).rarely([a], || {
        // `limit` is normal, and has the divisor's significand. Each step divides by the least multiple with that
        // significand that keeps the quotient short.
        let significand = ((limit.bits() & format.fraction_mask()) | format.bits(1.0)).float();
        let a = a.unless(a.eq(f64::INFINITY) | divisor.eq(0.0), f64::NAN);
        [a.repeat(
            |a| a.ge(limit),
            |a| {
                let binade = (a.bits() & !format.fraction_mask()).float();
                short_remainder(a, significand * binade * power_of_two(1 - format.fraction))
            },
        )]
    });
    short_remainder(reduced, divisor).unless(a.lt(divisor), a).flip(x.sign())
}
