//! Finds the greatest exponent. Each work-group leaves a *finding* of its own, so that nothing has to be zeroed before it.

use frit_ir::{Builder, DType, MemoryId, Type, Value};

use super::input::{Input, positions};
use super::{Class, STEPS};
use crate::routine::Writer;
use crate::routine::fixed_point::Float;
use crate::routine::fold::of_group;

/// A finding is the greatest exponent, with this flag if an old element is -0.
const HAS_NEGATIVE_ZERO: i64 = 1 << 16;

/// What the whole survey found.
pub(super) struct Survey {
    pub greatest: Value,
    pub has_negative_zero: Value,
}

/// The findings that a work-group reads as one tile.
pub(super) fn most_groups(group: usize) -> usize {
    group * STEPS
}

impl Survey {
    /// Combines the findings, in every work-item. It has a barrier.
    pub fn read(w: &Writer, findings: MemoryId, count: Value) -> Self {
        let b = &w.b;
        let int = |value| b.int(Type::I32, value);
        let load = |(index, mask)| b.load(findings, index, Some(mask));
        let own = positions(w, w.int(0), count, STEPS).into_iter().map(load).fold(int(0), |x, y| combine(b, x, y));
        let all = of_group(w, own, |x, y| combine(b, x, y));
        Self { greatest: b.and(all, int(HAS_NEGATIVE_ZERO - 1)), has_negative_zero: b.ge(all, int(HAS_NEGATIVE_ZERO)) }
    }
}

fn combine(b: &Builder, x: Value, y: Value) -> Value {
    let flag = b.int(Type::I32, HAS_NEGATIVE_ZERO);
    b.max(b.or(x, b.and(y, flag)), b.or(y, b.and(x, flag)))
}

pub(super) fn write(w: &Writer, class: Class) {
    let b = &w.b;
    let parts = class.dtype.parts();
    let group = w.geometry.group;
    let [count, len, word_count, stride] = w.arguments();
    let values = Input::new(w, 0, class.dtype, parts);
    let old = Input::new(w, 1, class.dtype, parts);
    let words = b.buffer(DType::U64, true);
    let findings = b.buffer(DType::I32, true);
    let zero = b.int(Type::I32, 0);
    let flag = b.int(Type::I32, HAS_NEGATIVE_ZERO);

    let start = b.mul(w.group_id(), w.int(group * STEPS as u32));
    let greatest = b.for_loop([start, count, stride], &[zero], |first, greatest| {
        let tile = positions(w, first, count, STEPS);
        [b.max(greatest[0], Float::greatest_exponent(b, &values.floats(&tile)))]
    })[0];
    let flags = b.for_loop([start, len, stride], &[zero], |first, found| {
        let elements = old.floats(&positions(w, first, len, STEPS)).into_iter();
        [elements.fold(found[0], |found, x| b.select(Float(x).is_negative_zero(b), flag, found))]
    })[0];
    let finding = of_group(w, b.or(greatest, flags), |x, y| combine(b, x, y));
    b.store(findings, w.group_id(), Some(b.eq(w.local_id(), w.int(0))), finding);

    b.for_loop([start, word_count, stride], &[], |first, _| {
        for (index, mask) in positions(w, first, word_count, STEPS) {
            b.store(words, index, Some(mask), b.int(Type::U64, 0));
        }
        []
    });
}
