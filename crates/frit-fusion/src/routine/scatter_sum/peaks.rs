//! An element's peak: 0, the exponent of the greatest rare value that has come, or flags for what isn't finite.

use frit_ir::{Atomic, Builder, MemoryId, Type, Value};

use crate::routine::fixed_point::Float;

/// The flags for the infinities, above every exponent. A NaN sets both.
const POSITIVE_INFINITY: i64 = 1 << 16;
const NEGATIVE_INFINITY: i64 = 1 << 17;
/// The peak that only says that something other than -0 has come.
pub(super) const LEAST_PEAK: i64 = 1;

/// The flags for a value that isn't finite.
pub(super) fn flags_of(b: &Builder, Float(x): Float) -> Value {
    let int = |value| b.int(Type::I32, value);
    let zero = b.float(b.type_of(x), 0.0);
    let unless = |is_other, flag| b.select(is_other, int(0), int(flag));
    b.or(unless(b.lt(x, zero), POSITIVE_INFINITY), unless(b.lt(zero, x), NEGATIVE_INFINITY))
}

fn has_flag(b: &Builder, peak: Value) -> Value {
    b.ge(peak, b.int(Type::I32, POSITIVE_INFINITY))
}

/// Raises a peak. A flag is above every exponent, so the two kinds of update can come in any order.
pub(super) fn raise(b: &Builder, peaks: MemoryId, index: Value, mask: Value, peak: Value) {
    let is_flag = has_flag(b, peak);
    b.atomic(Atomic::Max, peaks, index, Some(b.and(mask, b.not(is_flag))), peak);
    b.atomic(Atomic::Or, peaks, index, Some(b.and(mask, is_flag)), peak);
}

/// The sum of the finite values, unless the peak says that others came too.
pub(super) fn or_infinite(b: &Builder, finite: Value, peak: Value) -> Value {
    let float = |value| b.float(b.type_of(finite), value);
    let flagged = |flag, value| {
        let is_set = b.ne(b.and(peak, b.int(Type::I32, flag)), b.int(Type::I32, 0));
        b.select(is_set, float(value), float(0.0))
    };
    let infinite = || [b.add(flagged(POSITIVE_INFINITY, f64::INFINITY), flagged(NEGATIVE_INFINITY, f64::NEG_INFINITY))];
    b.if_else(has_flag(b, peak), infinite, || [finite])[0]
}
