//! The table of a partition: for each tile and each bucket, where the bucket's *run* starts and ends in the tile.
//!
//! A bucket's entries lie far apart, so both bounds are in one word, which takes one load.

use frit_ir::{DType, MemoryId, Type, Value};

use super::buckets::OFFSET_BITS;
use crate::routine::Writer;

pub(super) const ENTRY: DType = DType::U32;

#[derive(Clone, Copy)]
pub(super) struct Table {
    pub entries: MemoryId,
    pub buckets: Value,
}

impl Table {
    /// Stores the bounds of a run in this work-group's tile.
    pub fn store(self, w: &Writer, bucket: Value, mask: Option<Value>, bounds: [Value; 2]) {
        let b = &w.b;
        let [start, end] = bounds.map(|bound| b.convert(Type::U32, bound));
        let entry = b.or(start, b.shl(end, b.int(Type::U32, OFFSET_BITS)));
        b.store(self.entries, w.at(w.group_id(), self.buckets, bucket), mask, entry);
    }

    /// The entry for this work-group's bucket in a tile. Where that isn't among the `tiles`, the run is empty.
    pub fn load(self, w: &Writer, tile: Value, tiles: Value) -> Value {
        w.b.load(self.entries, w.at(tile, self.buckets, w.group_id()), Some(w.b.lt(tile, tiles)))
    }
}

/// The start and the end in an entry.
pub(super) fn bounds(w: &Writer, entry: Value) -> [Value; 2] {
    let b = &w.b;
    let start = b.and(entry, b.int(Type::U32, (1 << OFFSET_BITS) - 1));
    [start, b.shr(entry, b.int(Type::U32, OFFSET_BITS))].map(|bound| w.index(bound))
}

/// Which of some runs, a power of two, has the value with this `number`, if they are put end to end. `end_of` gives where one ends.
pub(super) fn owner(w: &Writer, runs: u32, number: Value, end_of: impl Fn(Value) -> Value) -> Value {
    let b = &w.b;
    (0..runs.ilog2()).rev().fold(w.int(0), |owner, bit| {
        let is_later = b.le(end_of(b.add(owner, w.int((1 << bit) - 1))), number);
        b.select(is_later, b.add(owner, w.int(1 << bit)), owner)
    })
}
