//! A list in local memory of a bucket's rare values. If they all fit, the bucket needn't go through its runs again.

use frit_ir::{Atomic, DType, MemoryId, Type, Value};

use super::buckets::OFFSET;
use crate::routine::Writer;

pub(super) struct RareList {
    /// Counts the values, also those that didn't fit.
    count: MemoryId,
    offsets: MemoryId,
    floats: MemoryId,
    capacity: u32,
}

impl RareList {
    pub fn new(w: &Writer, real: DType, capacity: u32) -> Self {
        let [offsets, floats] = [OFFSET, real].map(|dtype| w.b.local(dtype, capacity));
        Self { count: w.b.local(DType::I32, 1), offsets, floats, capacity }
    }

    /// A barrier must follow.
    pub fn clear(&self, w: &Writer) {
        w.b.store(self.count, w.int(0), Some(w.b.eq(w.local_id(), w.int(0))), w.b.int(Type::I32, 0));
    }

    /// Notes a value and the offset of its sum. Gives whether they fitted, and that they won't if `is_full` says so.
    pub fn push(&self, w: &Writer, offset: Value, float: Value, is_full: Value) -> Value {
        let b = &w.b;
        let nth = w.index(b.atomic(Atomic::Add, self.count, w.int(0), Some(b.not(is_full)), b.int(Type::I32, 1)));
        let fits = b.and(b.not(is_full), b.lt(nth, w.int(self.capacity)));
        b.store(self.offsets, nth, Some(fits), b.convert(Type::of(OFFSET), offset));
        b.store(self.floats, nth, Some(fits), float);
        fits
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
