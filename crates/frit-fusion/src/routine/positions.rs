//! The positions of a mask's true elements. A sub-group walks a tile, and passes quickly over the steps that have none.

use frit_ir::{DType, Type};

use super::fold::{Fold, of_lane};
use super::{Array, Launches, Task, Writer};
use crate::operation::{ElementOp, Routine};

impl Launches<'_> {
    pub(super) fn positions(&mut self, mask: &Array, ends: &Array, result: &Array) {
        let group = if self.device.is_simd() { self.geometry.lanes } else { self.geometry.group } as usize;
        let grid = (ends.len.div_ceil(group / self.geometry.lanes as usize), group);
        self.launch(Task::Positions(result.dtype), grid, &[mask, ends], &[result], &[mask.len, ends.len, result.len]);
    }
}

pub(super) fn write(w: &Writer, dtype: DType) {
    let b = &w.b;
    let lanes = w.geometry.lanes;
    let [len, tiles, count] = w.arguments();
    let mask = b.buffer(DType::Bool, false);
    let ends = b.buffer(dtype, false);
    let result = b.buffer(dtype, true);
    let (nth, lane) = w.sub_group_and_lane();
    let tile = w.at(w.group_id(), w.int(w.geometry.group / lanes), nth);
    let has_earlier = b.and(b.lt(w.int(0), tile), b.lt(tile, tiles));
    let earlier = b.select(has_earlier, w.index(b.load(ends, b.sub(tile, w.int(1)), Some(has_earlier))), w.int(0));
    let start = b.mul(tile, w.int(Routine::POSITIONS_TILE as u32));
    let sum = Fold { op: ElementOp::Add, dtype: DType::I32 };
    b.for_loop([w.int(0), w.int(Routine::POSITIONS_TILE as u32), w.int(lanes)], &[b.int(Type::I32, 0)], |done, found| {
        let first = b.add(start, done);
        let exists = b.lt(lane, b.sub(len, first));
        let position = b.add(first, lane);
        let holds = b.and(exists, b.load(mask, position, Some(exists)));
        let write = || {
            let ones = b.select(holds, b.int(Type::I32, 1), b.int(Type::I32, 0));
            let through = sum.scan_lanes(w, [ones][..].into(), lanes);
            let place = b.add(earlier, w.index(b.add(found[0], b.sub(through[0], ones))));
            let fits = b.and(b.le(w.int(0), place), b.lt(place, count));
            b.store(result, place, Some(b.and(holds, fits)), b.convert(Type::of(dtype), position));
            [b.add(found[0], of_lane(w, &through, w.int(lanes - 1))[0])]
        };
        b.if_else(b.ne(b.ballot(holds), b.int(Type::U64, 0)), write, || [found[0]])
    });
}
