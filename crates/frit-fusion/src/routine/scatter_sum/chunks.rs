//! The *chunks* into which the [order check](super::order_check) cuts the rows, one for each sub-group.
//!
//! A row's *key* is its first place. A chunk's *bound* is the key of its last row, and it *owns* the keys from the bound
//! before up to its own.

use frit_ir::Value;

use super::input::{At, Input};
use crate::routine::Writer;

/// How the rows are cut.
#[derive(Clone, Copy)]
pub(super) struct Chunks {
    rows: Value,
    /// The places in a row.
    row_len: Value,
    len: Value,
    pub count: Value,
}

impl Chunks {
    /// Declares its arguments.
    pub fn new(w: &Writer) -> Self {
        let [rows, row_len, len, count] = w.arguments();
        Self { rows, row_len, len, count }
    }

    /// Where a chunk's rows start and end. One beyond the last has none.
    pub fn range(self, w: &Writer, chunk: Value) -> [Value; 2] {
        let b = &w.b;
        [chunk, b.add(chunk, w.int(1))].map(|chunk| b.min(b.mul(chunk, self.len), self.rows))
    }

    pub fn keys(self, w: &Writer, places: Input, rows: &[Value]) -> Vec<Value> {
        let sites: Vec<At> = rows.iter().map(|&row| (w.b.mul(row, self.row_len), w.b.bool(true))).collect();
        places.places(&sites)
    }

    /// A chunk's last row. One before the first counts as the first, and one beyond the last as the last.
    pub fn last_row(self, w: &Writer, chunk: Value) -> Value {
        let b = &w.b;
        b.sub(self.range(w, b.max(chunk, w.int(0)))[1], w.int(1))
    }

    /// A chunk's bound, given the key of its last row. Before the first it is 0, and from the last on it is beyond all keys.
    pub fn bound(self, w: &Writer, chunk: Value, key: Value) -> Value {
        let b = &w.b;
        let beyond = b.constant(w.geometry.ty, w.geometry.ty.ones() >> 1);
        let bound = b.select(b.lt(b.add(chunk, w.int(1)), self.count), key, beyond);
        b.select(b.lt(chunk, w.int(0)), w.int(0), bound)
    }
}

/// The chunk of a sub-group, in a launch of the usual work-groups.
pub(super) fn own_chunk(w: &Writer) -> Value {
    w.at(w.group_id(), w.int(w.geometry.group / w.geometry.lanes), w.sub_group_and_lane().0)
}

/// The rows that a lane takes in a turn of so many steps. Beyond the end it takes the last row again.
pub(super) fn own_rows(w: &Writer, [first, end]: [Value; 2], steps: u32) -> Vec<Value> {
    let b = &w.b;
    let own = b.add(first, w.sub_group_and_lane().1);
    (0..steps).map(|step| b.min(b.add(own, w.int(step * w.geometry.lanes)), b.sub(end, w.int(1)))).collect()
}
