//! π by Machin's formula, and angles modulo π/2, in fixed point with big integers.

use std::sync::LazyLock;

use num_bigint::{BigInt, Sign};

use super::Precise;

/// The bits after the point: those of the largest quotient, and several hundred more.
const POINT: i32 = 1400;

static RIGHT_ANGLE: LazyLock<BigInt> = LazyLock::new(|| 8 * arccot(5) - 2 * arccot(239));
pub(super) static HALF: LazyLock<Precise> = LazyLock::new(|| to_precise(&RIGHT_ANGLE));

fn arccot(n: i32) -> BigInt {
    let powers = std::iter::successors(Some((BigInt::from(1) << POINT) / n), |power| Some(power / -(n * n)));
    powers.take_while(|power| power.bits() > 0).zip((1..).step_by(2)).map(|(power, odd): (_, i32)| power / odd).sum()
}

fn to_precise(fixed: &BigInt) -> Precise {
    let dropped = fixed.bits().saturating_sub(128);
    let significand = u128::try_from(fixed.magnitude() >> dropped).expect("128 bits are left");
    Precise::new(fixed.sign() == Sign::Minus, significand, dropped as i32 - POINT)
}

/// A positive angle as a number of right angles modulo 4, and the least remainder.
pub(super) fn reduce(angle: Precise) -> (u32, Precise) {
    if angle.exponent() < -1 {
        return (0, angle);
    }
    let fixed = BigInt::from(angle.significand) << (angle.scale + POINT);
    let quotient: BigInt = (&fixed + (&*RIGHT_ANGLE >> 1)) / &*RIGHT_ANGLE;
    (quotient.iter_u32_digits().next().unwrap_or(0) % 4, to_precise(&(fixed - &quotient * &*RIGHT_ANGLE)))
}
