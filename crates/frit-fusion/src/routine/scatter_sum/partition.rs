//! Orders the values by bucket. The table of buckets has each one's values, and then how many of those have been placed.

use frit_ir::{Atomic, DType, Type, Value};

use super::Class;
use super::input::{Input, positions};
use crate::operation::ElementOp;
use crate::routine::Writer;
use crate::routine::fold::{Fold, of_lane};

/// The values that a work-item partitions. Longer tiles write longer runs, and take more local memory.
pub(super) const STEPS: usize = 8;

/// The local memory of a work-group. Two more steps' worth leaves room for its tables of buckets.
pub(super) fn local_bytes(group: usize, index: DType, value: DType) -> usize {
    group * (STEPS + 2) * (index.size() + value.size())
}

/// A place's bucket. The values that are dropped go with the first.
pub(super) fn bucket(w: &Writer, place: Value, bucket_bits: Value) -> Value {
    w.b.shr(w.b.max(place, w.int(0)), bucket_bits)
}

/// The sum of the earlier work-items' numbers.
fn sum_before(w: &Writer, number: Value) -> Value {
    let fold = Fold { op: ElementOp::Add, dtype: w.geometry.ty.dtype() };
    let through = fold.scan_lanes(w, [number].into_iter().collect(), w.geometry.lanes);
    let (before, _) = fold.scan_sub_groups(w, &of_lane(w, &through, w.int(w.geometry.lanes - 1)));
    w.b.add(before[0], w.b.sub(through[0], number))
}

/// Orders a tile by bucket in local memory, and appends each run to its bucket. Each work-item looks after a bucket.
pub(super) fn write(w: &Writer, class: Class) {
    let b = &w.b;
    let index = w.geometry.ty.dtype();
    let group = w.geometry.group;
    let tile_len = group * STEPS as u32;
    let [count, bucket_bits] = w.arguments();
    let places = Input::new(w, 0, class.places, class.dtype.parts());
    let values = Input::new(w, 1, class.dtype, class.dtype.parts());
    let [new_places, new_values, buckets] = [index, class.dtype.real(), index].map(|dtype| b.buffer(dtype, true));
    let [staged_places, staged_values] = [index, class.dtype.real()].map(|dtype| b.local(dtype, tile_len));
    let runs = b.local(DType::I32, group);
    let distances = b.local(index, group);
    let own = w.local_id();
    b.store(runs, own, None, b.int(Type::I32, 0));
    b.barrier();

    let first = b.mul(w.group_id(), w.int(tile_len));
    let tile = positions(w, first, count, STEPS);
    let sent = places.places(&tile).into_iter().zip(values.floats(&tile));
    let loaded: Vec<_> = sent.zip(&tile).map(|((place, value), &(_, mask))| [place, value, mask]).collect();
    let rank = |&[place, _, mask]: &[Value; 3]| {
        b.atomic(Atomic::Add, runs, bucket(w, place, bucket_bits), Some(mask), b.int(Type::I32, 1))
    };
    let ranks: Vec<_> = loaded.iter().map(rank).collect();
    b.barrier();

    let run_len = w.index(b.load(runs, own, None));
    let has_run = Some(b.ne(run_len, w.int(0)));
    let placed = b.atomic(Atomic::Add, buckets, b.add(own, w.int(group)), has_run, run_len);
    let bucket_start = sum_before(w, b.load(buckets, own, None));
    let run_start = sum_before(w, run_len);
    b.store(runs, own, None, b.convert(Type::I32, run_start));
    b.store(distances, own, None, b.sub(b.add(bucket_start, placed), run_start));
    b.barrier();

    for ([place, value, mask], rank) in loaded.into_iter().zip(ranks) {
        let staged = b.add(b.load(runs, bucket(w, place, bucket_bits), Some(mask)), rank);
        b.store(staged_places, staged, Some(mask), place);
        b.store(staged_values, staged, Some(mask), value);
    }
    b.barrier();
    for (staged, mask) in positions(w, w.int(0), b.sub(count, first), STEPS) {
        let mask = Some(mask);
        let place = b.load(staged_places, staged, mask);
        let position = b.add(staged, b.load(distances, bucket(w, place, bucket_bits), mask));
        b.store(new_places, position, mask, place);
        b.store(new_values, position, mask, b.load(staged_values, staged, mask));
    }
}
