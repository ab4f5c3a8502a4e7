//! The positions of a mask's true elements. A sub-group walks a tile, and passes quickly over the steps that have none.

use frit_ir::{DType, Type, Value};

use super::fold::Fold;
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
    // Even wrong counts mustn't lead outside the result.
    let earlier = b.max(earlier, w.int(0));
    let end = if w.geometry.is_simd { b.min(w.index(b.load(ends, tile, None)), count) } else { count };
    let put = |place: Value, mask: Value, position: Value| {
        b.store(result, place, Some(b.and(mask, b.lt(place, end))), b.convert(Type::of(dtype), position));
    };
    b.for_loop(
        [w.int(0), w.int(Routine::POSITIONS_TILE as u32), w.int(lanes)],
        &[b.min(earlier, count)],
        |done, next| {
            let first = b.add(start, done);
            let exists = b.lt(lane, b.sub(len, first));
            let holds = b.and(exists, b.load(mask, b.add(first, lane), Some(exists)));
            let ballot = b.ballot(holds);
            // A CPU writes every position in turn, and moves on only after one that is chosen.
            let in_turn = || {
                let step = |place: Value, nth: u32| {
                    put(place, b.bool(true), b.add(first, w.int(nth)));
                    b.add(place, w.index(b.and(b.shr(ballot, b.int(Type::U64, nth.into())), b.int(Type::U64, 1))))
                };
                (0..lanes).fold(next[0], step)
            };
            let at_once = || {
                let ones = b.select(holds, b.int(Type::I32, 1), b.int(Type::I32, 0));
                let [through, total] =
                    Fold { op: ElementOp::Add, dtype: DType::I32 }.scan_and_total(w, [ones][..].into());
                put(b.add(next[0], w.index(b.sub(through[0], ones))), holds, b.add(first, lane));
                b.add(next[0], w.index(total[0]))
            };
            let write = || [if w.geometry.is_simd { in_turn() } else { at_once() }];
            b.if_else(b.ne(ballot, b.int(Type::U64, 0)), write, || [next[0]])
        },
    );
}
