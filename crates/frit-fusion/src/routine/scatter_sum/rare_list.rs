//! A list in local memory of a bucket's rare values. If they all fit, the bucket needn't go through its runs again.

use frit_ir::{Atomic, DType, MemoryId, Type, Value};

use super::buckets::OFFSET;
use super::input::At;
use crate::routine::Writer;
use crate::routine::ranks::Peers;
use crate::size::Size;

/// The fewest of a sub-group's `lanes` whose rare values say that a list will overflow, in a bucket of `count` values.
/// It is more than half of them, since fewer may come together by chance.
pub(super) fn crowding_lanes(capacity: u32, count: Size, lanes: u32) -> Size {
    (Size::from(capacity * lanes) / count).between(lanes / 2, lanes) + 1
}

pub(super) struct RareList {
    /// Counts the values, also those that didn't fit.
    count: MemoryId,
    offsets: MemoryId,
    floats: MemoryId,
    capacity: u32,
    /// That of [`crowding_lanes`], an `I32`.
    crowding_lanes: Value,
}

impl RareList {
    pub fn new(w: &Writer, real: DType, capacity: u32, crowding_lanes: Value) -> Self {
        let [offsets, floats] = [OFFSET, real].map(|dtype| w.b.local(dtype, capacity));
        Self {
            count: w.b.local(DType::I32, 1),
            offsets,
            floats,
            capacity,
            crowding_lanes: w.b.convert(Type::I32, crowding_lanes),
        }
    }

    /// Whether it is likely to overflow, given one value of each lane. Filling it would then be wasted.
    pub fn would_overflow(&self, w: &Writer, is_rare: Value) -> Value {
        w.b.ge(Peers::all(w, is_rare).count(w), self.crowding_lanes)
    }

    /// A barrier must follow.
    pub fn clear(&self, w: &Writer) {
        w.b.store(self.count, w.int(0), Some(w.b.eq(w.local_id(), w.int(0))), w.b.int(Type::I32, 0));
    }

    /// Notes those of some values that are rare, each with the offset of its sum. Gives whether they fitted.
    pub fn push(&self, w: &Writer, offsets: &[At], floats: &[Value]) -> Value {
        let b = &w.b;
        let one_if = |is_rare| b.select(is_rare, b.int(Type::I32, 1), b.int(Type::I32, 0));
        let count = offsets.iter().fold(b.int(Type::I32, 0), |count, &(_, is_rare)| b.add(count, one_if(is_rare)));
        let mut nth = b.atomic(Atomic::Add, self.count, w.int(0), None, count);
        let fit = b.le(b.add(nth, count), b.int(Type::I32, self.capacity.into()));
        for (&(offset, is_rare), &float) in offsets.iter().zip(floats) {
            let mask = Some(b.and(fit, is_rare));
            b.store(self.offsets, nth, mask, b.convert(Type::of(OFFSET), offset));
            b.store(self.floats, nth, mask, float);
            nth = b.add(nth, one_if(is_rare));
        }
        fit
    }

    /// Shares the offsets and the values among the work-group. All must have fitted.
    pub fn for_each(&self, w: &Writer, visit: impl FnOnce(Value, Value)) {
        let b = &w.b;
        let count = w.index(b.load(self.count, w.int(0), None));
        b.for_loop([w.local_id(), count, w.int(w.geometry.group)], &[], |nth, _| {
            visit(w.index(b.load(self.offsets, nth, None)), b.load(self.floats, nth, None));
            []
        });
    }
}
