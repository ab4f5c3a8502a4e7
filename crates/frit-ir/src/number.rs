//! Operations on elements as frit defines them for users: every result specified, on every element type.
//!
//! An element of a narrow integer or float type is a 32-bit value that this type has, before and after each of these.

use crate::{Builder, DType, Type, Unary, Value, half};

fn width(dtype: DType) -> i64 {
    8 * dtype.size() as i64
}

fn zero(b: &Builder, like: Value) -> Value {
    b.constant(b.type_of(like), 0)
}

/// The least and the greatest value of an integer type.
fn integer_range(dtype: DType) -> (i128, i128) {
    let count = 1 << width(dtype);
    if dtype.is_signed() { (-count / 2, count / 2 - 1) } else { (0, count - 1) }
}

/// The element 1, or `true`.
pub fn one(b: &Builder, dtype: DType) -> Value {
    if Type::of(dtype).is_float() { b.float(Type::of(dtype), 1.0) } else { b.int(Type::of(dtype), 1) }
}

/// The least and the greatest element.
pub fn extremes(b: &Builder, dtype: DType) -> [Value; 2] {
    let ty = Type::of(dtype);
    match ty {
        Type::Bool => [false, true].map(|x| b.bool(x)),
        Type::F32 | Type::F64 => [f64::NEG_INFINITY, f64::INFINITY].map(|x| b.float(ty, x)),
        _ => <[i128; 2]>::from(integer_range(dtype)).map(|x| b.constant(ty, x as u64)),
    }
}

/// Brings the result of 32-bit arithmetic back into a narrow type: an integer wraps, and a float is rounded.
pub fn wrap(b: &Builder, dtype: DType, x: Value) -> Value {
    let ty = Type::of(dtype);
    if dtype.is_half() {
        half::round(b, dtype, x)
    } else if !dtype.is_integer() || dtype.size() >= 4 {
        x
    } else if dtype.is_signed() {
        let spare = b.int(ty, 32 - width(dtype));
        b.shr(b.shl(x, spare), spare)
    } else {
        b.and(x, extremes(b, dtype)[1])
    }
}

/// Converts as Rust's `as` does: integers wrap, floats saturate, and NaN gives 0. Anything but zero is `true`.
pub fn cast(b: &Builder, from: DType, to: DType, x: Value) -> Value {
    let ty = Type::of(to);
    if from == to {
        x
    } else if to == DType::Bool {
        b.ne(x, zero(b, x))
    } else if from == DType::Bool {
        b.select(x, one(b, to), b.constant(ty, 0))
    } else if to.is_half() {
        half::round(b, to, half::to_odd(b, from, x))
    } else if from.is_float() && to.is_integer() {
        let bound = |value: i128| b.float(Type::of(from), value as f64);
        let (min, max) = integer_range(to);
        let [least, greatest] = extremes(b, to);
        // Both bounds are exact: they are zero or powers of two.
        let inside = b.select(b.ge(x, bound(max + 1)), greatest, b.convert(ty, x));
        let below = if to.is_signed() { b.select(is_nan(b, x), b.constant(ty, 0), least) } else { least };
        b.select(b.gt(x, bound(min)), inside, below)
    } else if from.is_integer() && from.size() < 4 && to.is_float() {
        // Hardware converts signed integers more cheaply.
        b.convert(ty, b.bitcast(Type::I32, x))
    } else {
        wrap(b, to, b.convert(ty, x))
    }
}

/// `x y + z` on floats, rounded once.
pub fn mul_add(b: &Builder, dtype: DType, [x, y, z]: [Value; 3]) -> Value {
    if dtype.is_half() { half::round(b, dtype, half::odd_mul_add(b, [x, y, z])) } else { b.mul_add(x, y, z) }
}

/// The float's bits, as an unsigned integer of its width.
pub fn to_bits(b: &Builder, dtype: DType, x: Value) -> Value {
    if dtype.is_half() { half::encode(b, dtype, x) } else { b.bitcast(b.type_of(x).unsigned(), x) }
}

/// The float that has these bits.
pub fn from_bits(b: &Builder, dtype: DType, bits: Value) -> Value {
    if dtype.is_half() { half::decode(b, dtype, bits) } else { b.bitcast(Type::of(dtype), bits) }
}

/// The float after `x` on the way to `y`, and `y` if they are equal.
pub fn next_after(b: &Builder, dtype: DType, x: Value, y: Value) -> Value {
    let bits = to_bits(b, dtype, x);
    let zero = zero(b, x);
    let one = b.int(b.type_of(bits), 1);
    let moved = b.select(b.xor(b.lt(x, y), b.lt(x, zero)), b.add(bits, one), b.sub(bits, one));
    let next = b.select(b.eq(x, zero), copy_sign(b, from_bits(b, dtype, one), y), from_bits(b, dtype, moved));
    b.select(b.or(b.lt(x, y), b.lt(y, x)), next, b.select(is_nan(b, x), x, y))
}

/// Whether a float is NaN.
pub fn is_nan(b: &Builder, x: Value) -> Value {
    b.ne(x, x)
}

/// Whether a float is neither infinite nor NaN.
pub fn is_finite(b: &Builder, x: Value) -> Value {
    b.lt(b.abs(x), b.float(b.type_of(x), f64::INFINITY))
}

/// Whether a float's sign bit is set.
pub fn sign_bit(b: &Builder, x: Value) -> Value {
    let bits = b.bitcast(b.type_of(x).signed(), x);
    b.lt(bits, zero(b, bits))
}

/// The float with the magnitude of `x` and the sign of `y`.
pub fn copy_sign(b: &Builder, x: Value, y: Value) -> Value {
    let ty = b.type_of(x);
    let bits = |value| b.bitcast(ty.unsigned(), value);
    b.bitcast(ty, b.or(bits(b.abs(x)), b.and(bits(y), bits(b.float(ty, -0.0)))))
}

/// The magnitude. That of the least signed integer is itself.
pub fn abs(b: &Builder, dtype: DType, x: Value) -> Value {
    match dtype {
        _ if dtype.is_float() => b.abs(x),
        _ if dtype.is_signed() => wrap(b, dtype, b.max(x, b.neg(x))),
        _ => x,
    }
}

/// -1 or 1 by the sign. Zeros and NaN stay as they are.
pub fn sign(b: &Builder, dtype: DType, x: Value) -> Value {
    let zero = zero(b, x);
    let one = one(b, dtype);
    b.select(b.gt(x, zero), one, b.select(b.lt(x, zero), b.neg(one), x))
}

/// The quotient. That of integers is truncated; `x / 0` is 0 and `MIN / -1` is `MIN`.
pub fn div(b: &Builder, dtype: DType, x: Value, y: Value) -> Value {
    if dtype.is_float() {
        return b.div(x, y);
    }
    let mut quotient = b.div(x, y);
    if dtype.is_signed() {
        quotient = b.select(b.eq(y, b.int(Type::of(dtype), -1)), wrap(b, dtype, b.neg(x)), quotient);
    }
    b.select(b.eq(y, zero(b, y)), y, quotient)
}

/// The remainder of [`div`] on integers, which has the sign of `x`; `x % 0` is 0.
pub fn rem(b: &Builder, dtype: DType, x: Value, y: Value) -> Value {
    b.select(b.eq(y, zero(b, y)), y, wrap(b, dtype, b.sub(x, b.mul(div(b, dtype, x, y), y))))
}

/// Whether a truncated division by `y` that left `remainder` was rounded up.
fn was_rounded_up(b: &Builder, dtype: DType, remainder: Value, y: Value) -> Value {
    if !dtype.is_float() && !dtype.is_signed() {
        return b.bool(false);
    }
    let zero = zero(b, y);
    b.and(b.ne(remainder, zero), b.xor(b.lt(remainder, zero), b.lt(y, zero)))
}

/// The quotient of integers of up to 16 bits, rounded down. It takes a reciprocal in `f32`, which leaves the loops if `y` does.
/// Half a step of `1 / y` puts it far enough from every integer for the roundings not to matter.
fn narrow_floor_div(b: &Builder, dtype: DType, x: Value, y: Value) -> Value {
    let float = |value| b.float(Type::F32, value);
    let [x, y] = [x, y].map(|value| b.convert(Type::F32, b.bitcast(Type::I32, value)));
    let step = b.select(b.eq(y, float(0.0)), y, b.div(float(1.0), y));
    let near = b.add(b.mul(x, step), b.mul(b.abs(step), float(0.5)));
    let whole = if dtype.is_signed() { b.floor(near) } else { near };
    wrap(b, dtype, b.bitcast(Type::of(dtype), b.convert(Type::I32, whole)))
}

/// The quotient rounded down, as Python's `//`, given the remainder of the truncated division.
pub fn floor_div(b: &Builder, dtype: DType, x: Value, y: Value, remainder: Value) -> Value {
    if dtype.is_integer() && dtype.size() <= 2 {
        return narrow_floor_div(b, dtype, x, y);
    }
    let quotient = div(b, dtype, x, y);
    let lower = |q| b.select(was_rounded_up(b, dtype, remainder, y), b.sub(q, one(b, dtype)), q);
    if !dtype.is_float() {
        return lower(quotient);
    }
    // `x - remainder` is a multiple of `y`, so this division is within a rounding error of the integer that we want.
    let near = lower(b.div(b.sub(x, remainder), y));
    let below = b.floor(near);
    let whole = b.select(b.gt(b.sub(near, below), b.float(Type::of(dtype), 0.5)), b.add(below, one(b, dtype)), below);
    let zero = zero(b, x);
    b.select(b.eq(y, zero), quotient, b.select(b.eq(near, zero), copy_sign(b, zero, quotient), whole))
}

/// The remainder with the sign of `y`, as Python's `%`, given the remainder of the truncated division.
pub fn floor_rem(b: &Builder, dtype: DType, y: Value, remainder: Value) -> Value {
    let result = b.select(was_rounded_up(b, dtype, remainder, y), b.add(remainder, y), remainder);
    if dtype.is_float() { copy_sign(b, result, y) } else { result }
}

fn is_valid_shift(b: &Builder, dtype: DType, count: Value) -> Value {
    let unsigned = Type::of(dtype).unsigned();
    b.lt(b.bitcast(unsigned, count), b.int(unsigned, width(dtype)))
}

/// Shifts left. A count that is negative, or the width or more, shifts everything out.
pub fn shl(b: &Builder, dtype: DType, x: Value, count: Value) -> Value {
    b.select(is_valid_shift(b, dtype, count), wrap(b, dtype, b.shl(x, count)), zero(b, x))
}

/// Shifts right, keeping the sign. A count that is negative, or the width or more, shifts everything out.
pub fn shr(b: &Builder, dtype: DType, x: Value, count: Value) -> Value {
    let valid = is_valid_shift(b, dtype, count);
    if dtype.is_signed() {
        b.shr(x, b.select(valid, count, b.int(Type::of(dtype), width(dtype) - 1)))
    } else {
        b.select(valid, b.shr(x, count), zero(b, x))
    }
}

/// The set bits of an unsigned integer, as a `U32`.
pub fn count_ones(b: &Builder, bits: Value) -> Value {
    b.convert(Type::U32, b.unary(Unary::CountOnes, bits))
}

/// An integer to an integer power, wrapping. A negative exponent gives `1 / x^-n`, truncated as [`div`] does.
pub fn integer_pow(b: &Builder, dtype: DType, x: Value, n: Value) -> Value {
    let unsigned = Type::of(dtype).unsigned();
    let one = one(b, dtype);
    let none = b.int(unsigned, 0);
    let low_bit = b.int(unsigned, 1);
    let negative = b.lt(n, zero(b, n));
    let base = b.select(b.and(negative, b.ne(abs(b, dtype, x), one)), zero(b, x), x);
    let results = b.while_loop(
        &[one, base, b.bitcast(unsigned, b.select(negative, b.neg(n), n))],
        |v| b.ne(v[2], none),
        |v| {
            [
                b.select(b.eq(b.and(v[2], low_bit), none), v[0], b.mul(v[0], v[1])),
                b.mul(v[1], v[1]),
                b.shr(v[2], low_bit),
            ]
        },
    );
    wrap(b, dtype, results[0])
}
