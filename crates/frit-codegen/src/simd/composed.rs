//! Operations on 64-bit integers that several instruction sets lack, composed of others.

use frit_ir::Binary::{Add, And, Or, Shr};
use frit_ir::Compare;
use frit_ir::Type::{self, F64, I64, U64};

use super::{Operand, Target, Width};

/// The high 32 bits of each 64.
pub(crate) fn high_word(target: &mut impl Target, a: Operand) -> Operand {
    match a {
        Operand::Splat(bits) => Operand::Splat(bits >> 32),
        _ => target.binary(Shr, U64, a, Operand::Splat(32)),
    }
}

/// Long multiplication by 32-bit digits. No partial sum overflows.
pub(crate) fn multiply_high_64(target: &mut impl Target, a: Operand, b: Operand) -> Operand {
    let [a_high, b_high] = [a, b].map(|x| high_word(target, x));
    let [low, left, right, high] =
        [(a, b), (a_high, b), (a, b_high), (a_high, b_high)].map(|(x, y)| target.multiply_words(x, y));
    let carry = high_word(target, low);
    let left = target.binary(Add, U64, left, carry);
    let digit = target.binary(And, U64, left, Operand::Splat(u32::MAX.into()));
    let right = target.binary(Add, U64, right, digit);
    let [left, right] = [left, right].map(|x| high_word(target, x));
    let carries = target.binary(Add, U64, left, right);
    target.binary(Add, U64, high, carries)
}

/// An `f64` that rounds to the same `f32` as a 64-bit integer does. Where the integer has too many bits for an
/// `f64`, its low 11 are first folded into the next, so that nothing is rounded twice.
pub(crate) fn rounds_like_f32(target: &mut impl Target, from: Type, a: Operand) -> Operand {
    const LOW: u64 = (1 << 11) - 1;
    let low = target.binary(And, U64, a, Operand::Splat(LOW));
    let carry = target.binary(Add, U64, low, Operand::Splat(LOW));
    let sticky = target.binary(Or, U64, a, carry);
    let odd = target.binary(And, U64, sticky, Operand::Splat(!LOW));
    let shifted = if from == I64 { target.binary(Add, U64, a, Operand::Splat(1 << 52)) } else { a };
    let excess = target.binary(Shr, U64, shifted, Operand::Splat(53));
    let fits = target.compare(Compare::Eq, U64, excess, Operand::Splat(0));
    let exact = target.select(Width::W64, fits, a, odd);
    target.convert(from, F64, exact)
}
