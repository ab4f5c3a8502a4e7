//! `f16` and `bf16`, which are computed as the `F32` of the same value and rounded after each operation.
//!
//! An `F32` has more than twice their digits, so rounding a sum, a product, a quotient or a root twice does no harm.
//! Anything else is first rounded *to odd*: the last bit then tells that the value is inexact, and no false tie arises.

use crate::{Builder, DType, Expr, Type, Value, number};

fn word(b: &Builder, bits: u32) -> Value {
    b.constant(Type::U32, bits.into())
}

fn bits(b: &Builder, x: Value) -> Value {
    b.bitcast(Type::U32, x)
}

fn float(b: &Builder, bits: Value) -> Value {
    b.bitcast(Type::F32, bits)
}

/// The value of 16 bits.
pub(crate) fn decode(b: &Builder, dtype: DType, stored: Value) -> Value {
    if dtype == DType::F16 { b.expr(Type::F32, Expr::FromHalf(stored)) } else { float(b, b.shl(stored, word(b, 16))) }
}

/// The 16 bits of a value that the type has.
pub(crate) fn encode(b: &Builder, dtype: DType, x: Value) -> Value {
    if dtype == DType::F16 { b.expr(Type::U32, Expr::ToHalf(x)) } else { b.shr(bits(b, x), word(b, 16)) }
}

/// The type's nearest value, with ties to even.
pub(crate) fn round(b: &Builder, dtype: DType, x: Value) -> Value {
    if dtype == DType::F16 {
        return decode(b, dtype, encode(b, dtype, x));
    }
    let is_odd = b.and(b.shr(bits(b, x), word(b, 16)), word(b, 1));
    let raised = b.add(b.add(bits(b, x), word(b, 0x7fff)), is_odd);
    let raised = b.select(number::is_nan(b, x), b.or(bits(b, x), word(b, 1 << 22)), raised);
    float(b, b.and(raised, word(b, 0xffff << 16)))
}

/// Rounds to odd, given the nearest `F32` and the sign of what the true value has beyond it.
fn with_error(b: &Builder, nearest: Value, error: Value) -> Value {
    let is_inexact = b.gt(b.abs(error), b.constant(b.type_of(error), 0));
    let is_too_large = b.xor(number::sign_bit(b, nearest), number::sign_bit(b, error));
    let truncated = b.select(is_too_large, b.sub(bits(b, nearest), word(b, 1)), bits(b, nearest));
    b.select(is_inexact, float(b, b.or(truncated, word(b, 1))), nearest)
}

/// An `F32` that rounds to either 16-bit type as the number itself does.
pub(crate) fn to_odd(b: &Builder, from: DType, x: Value) -> Value {
    let ty = Type::of(from);
    if ty == Type::F64 {
        let nearest = b.convert(Type::F32, x);
        return with_error(b, nearest, b.sub(x, b.convert(ty, nearest)));
    } else if from.is_float() || from.size() < 4 {
        return number::cast(b, from, DType::F32, x);
    }
    // From each size on, an integer keeps between 11 and 24 bits, and so converts exactly.
    let magnitude = b.bitcast(ty.unsigned(), number::abs(b, from, x));
    let sizes = [24, 38, 52].into_iter().filter(|&size| size < ty.bits());
    let lost = sizes.fold(b.int(ty, 0), |lost, size| {
        b.select(b.lt(magnitude, b.int(ty.unsigned(), 1 << size)), lost, b.int(ty, (1 << (size - 10)) - 1))
    });
    b.convert(Type::F32, b.and(b.or(x, b.add(b.and(x, lost), lost)), b.not(lost)))
}

/// `x y + z`, rounded to odd. The larger term is close to the result, so their difference is exact.
pub(crate) fn odd_mul_add(b: &Builder, [x, y, z]: [Value; 3]) -> Value {
    let nearest = b.mul_add(x, y, z);
    let [of_product, of_addend] = [b.add(b.mul_add(x, y, b.neg(nearest)), z), b.mul_add(x, y, b.sub(z, nearest))];
    with_error(b, nearest, b.select(b.lt(b.abs(z), b.abs(b.mul(x, y))), of_product, of_addend))
}
