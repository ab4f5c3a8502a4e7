//! Finds out whether the places ascend. Both ways to add the values are launched, and the *verdict* lets one of them work.

use frit_ir::{DType, Type, Value};

use super::input::{Input, any, positions};
use super::{GROUPS_PER_UNIT, Pass, STEPS};
use crate::routine::fold::of_group;
use crate::routine::{Array, Launches, Task, Writer};
use crate::size::Size;

/// The verdicts.
const ASCEND: i64 = 0;
const DESCEND_SOMEWHERE: i64 = 1;

impl Launches<'_> {
    /// The verdict on the first place of each row. A sample from all over them comes first, which settles most cases.
    pub(super) fn check_order(&mut self, places: &Array, row_len: Size) -> Array {
        let group = self.geometry.group as usize;
        let verdict = self.temporary(DType::I32, Size::ONE);
        let task = || Task::ScatterSum(Pass::OrderCheck(places.dtype));
        let tile = Size::from(group * STEPS);
        let rows = places.len / row_len;
        let sampled = rows.at_most(tile) / 2;
        let sample = [sampled * 2 - 1, row_len, rows / sampled * row_len, tile, Size::ONE];
        self.launch(task(), (Size::ONE, group), &[&places.part(Size::ZERO, sampled * 2)], &[&verdict], &sample);

        let groups = rows.div_ceil(tile).at_most(self.device.compute_units as usize * GROUPS_PER_UNIT);
        let all = [rows - 1, row_len, row_len * 2, groups * tile, Size::ZERO];
        self.launch(task(), (groups, group), &[places], &[&verdict], &all);
        verdict
    }
}

/// Whether a kernel has work to do, which is for places that `ascend` or for others. If it has a verdict, that is the next buffer.
pub(super) fn by_verdict(w: &Writer, has_verdict: bool, ascend: bool) -> Value {
    let b = &w.b;
    if !has_verdict {
        return b.bool(true);
    }
    let verdict = b.load(b.buffer(DType::I32, false), w.int(0), None);
    b.assume_uniform(b.eq(verdict, b.int(Type::I32, if ascend { ASCEND } else { DESCEND_SOMEWHERE })))
}

/// Compares so many places with the next. They lie in pairs, whose two are `near` apart and whose starts are `far` apart.
/// The first launch has one work-group, and starts the verdict.
pub(super) fn write(w: &Writer, dtype: DType) {
    let b = &w.b;
    let [count, near, far, stride, is_first] = w.arguments();
    let places = Input::new(w, 0, dtype, 1);
    let verdict = b.buffer(DType::I32, true);
    let [ascend, descend] = [ASCEND, DESCEND_SOMEWHERE].map(|value| b.int(Type::I32, value));
    let is_first = b.ne(is_first, w.int(0));
    // A GPU takes the accesses to one address in turn, so one work-item makes them for its group.
    let is_leader = b.eq(w.local_id(), w.int(0));
    let of_all = |own| of_group(w, own, |x, y| b.max(x, y));
    let so_far = of_all(b.atomic_load(verdict, w.int(0), Some(b.and(is_leader, b.not(is_first)))));

    let start = b.mul(w.group_id(), w.int(w.geometry.group * STEPS as u32));
    let end = b.select(b.eq(so_far, ascend), count, w.int(0));
    let site = |nth| (w.at(b.shr(nth, w.int(1)), far, b.mul(b.and(nth, w.int(1)), near)), b.bool(true));
    let found = b.for_loop([start, end, stride], &[ascend], |first, found| {
        // Beyond the end, the last two are compared again.
        let own = positions(w, first, count, STEPS).into_iter().map(|(nth, _)| b.min(nth, b.sub(count, w.int(1))));
        let sites: Vec<_> = own.flat_map(|nth| [site(nth), site(b.add(nth, w.int(1)))]).collect();
        let descends = any(b, places.places(&sites).chunks(2).map(|two| b.lt(two[1], two[0])));
        [b.select(descends, descend, found[0])]
    });
    let found = of_all(found[0]);
    b.atomic_store(verdict, w.int(0), Some(b.and(is_leader, b.or(is_first, b.eq(found, descend)))), found);
}
