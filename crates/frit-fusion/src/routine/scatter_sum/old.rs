//! Gives the result its old elements, for the ways that then add to it in place.

use frit_ir::{DType, MemoryId, Value};

use super::input::{Input, positions};
use super::order_check::by_verdict;
use super::{GROUPS_PER_UNIT, Pass, STEPS};
use crate::routine::{Array, Launches, Task, Writer};

impl Launches<'_> {
    /// Nothing is done unless the places nearly ascend, by the verdict.
    pub(super) fn copy_old(&mut self, old: &Array, result: &Array, verdict: &Array) {
        let group = self.geometry.group as usize;
        let len = result.len * result.dtype.parts();
        let groups = len.div_ceil(group * STEPS).at_most(self.device.compute_units as usize * GROUPS_PER_UNIT);
        let task = Task::ScatterSum(Pass::Copy(old.dtype));
        self.launch(task, (groups, group), &[old, verdict], &[result], &[len, groups]);
    }
}

pub(super) fn write(w: &Writer, dtype: DType) {
    let [len, groups] = w.arguments();
    let old = Input::new(w, 0, dtype, dtype.parts());
    let is_due = by_verdict(w, true, true);
    copy(w, old, w.b.buffer(dtype.real(), true), w.b.select(is_due, len, w.int(0)), groups);
}

/// Has all the launch's `groups` copy so many floats.
pub(super) fn copy(w: &Writer, old: Input, result: MemoryId, len: Value, groups: Value) {
    let b = &w.b;
    let tile_len = w.int(w.geometry.group * STEPS as u32);
    b.for_loop([b.mul(w.group_id(), tile_len), len, b.mul(groups, tile_len)], &[], |first, _| {
        let tile = positions(w, first, len, STEPS);
        old.floats(&tile).into_iter().zip(tile).for_each(|(x, (place, mask))| b.store(result, place, Some(mask), x));
        []
    });
}
