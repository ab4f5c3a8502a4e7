//! Orders each tile of the values by bucket. A tile's row of the table has 0, and then the end of each bucket's run.

use frit_ir::{Atomic, DType, MemoryId, Type, Value};

use super::Class;
use super::buckets::{Buckets, OFFSET, OFFSET_BITS, Room};
use super::input::{Input, positions};
use super::survey::of_group;
use crate::operation::ElementOp;
use crate::routine::Writer;
use crate::routine::fixed_point::Float;
use crate::routine::fold::Fold;

/// Replaces counts in local memory by the sums of those before them, and gives the total. It has a barrier.
fn scan_counts(w: &Writer, counts: MemoryId, len: Value) -> Value {
    let b = &w.b;
    let zero = b.int(Type::I32, 0);
    let share = b.max(b.shr(len, w.int(w.geometry.group.ilog2())), w.int(1));
    let start = b.mul(w.local_id(), share);
    let own = [start, b.min(b.add(start, share), len), w.int(1)];
    let sum = b.for_loop(own, &[zero], |index, sum| [b.add(sum[0], b.load(counts, index, None))]);
    let fold = Fold { op: ElementOp::Add, dtype: DType::I32 };
    let through = fold.scan_lanes(w, sum.clone(), w.geometry.lanes);
    let (before, total) = fold.scan_sub_groups(w, &through);
    b.for_loop(own, &[b.add(before[0], b.sub(through[0], sum[0]))], |index, before| {
        let count = b.load(counts, index, None);
        b.store(counts, index, None, before[0]);
        [b.add(before[0], count)]
    });
    total[0]
}

pub(super) fn write(w: &Writer, class: Class, room: Room) {
    let b = &w.b;
    let int = |value| b.int(Type::I32, value);
    let real = class.dtype.real();
    let steps = (room.tile / w.geometry.group) as usize;
    let [count, bucket_bits] = w.arguments();
    let places = Input::new(w, 0, class.places, class.dtype.parts());
    let values = Input::new(w, 1, class.dtype, class.dtype.parts());
    let [new_offsets, new_floats, table, greatest] = [OFFSET, real, OFFSET, DType::I32].map(|x| b.buffer(x, true));
    let [staged_floats, runs, staged_offsets] = [real, DType::I32, OFFSET].map(|dtype| b.local(dtype, room.tile));
    let buckets = Buckets::new(b, bucket_bits);
    let bucket_count = w.index(buckets.count);

    // A key has a value's bucket above its offset. It is negative if the value is dropped.
    let first = b.mul(w.group_id(), w.int(room.tile));
    let tile = positions(w, first, count, steps);
    let key = |(place, &(_, mask)): (Value, &(Value, Value))| {
        let [bucket, offset] = buckets.split(b, b.convert(Type::I32, place));
        b.select(b.and(mask, b.ge(place, w.int(0))), b.or(b.shl(bucket, int(OFFSET_BITS)), offset), int(-1))
    };
    let keys: Vec<_> = places.places(&tile).into_iter().zip(&tile).map(key).collect();
    let floats = values.floats(&tile);
    let is_kept = |key| Some(b.ge(key, int(0)));
    let count_up = |key| b.atomic(Atomic::Add, runs, b.shr(key, int(OFFSET_BITS)), is_kept(key), int(1));
    w.share(bucket_count, |bucket, mask| b.store(runs, bucket, mask, int(0)));
    b.barrier();

    keys.iter().for_each(|&key| _ = count_up(key));
    // Its barrier also ends the counting.
    let exponents = floats.iter().map(|&float| Float::new(b, float).finite_exponent(b));
    let exponent = of_group(w, &[exponents.fold(int(0), |x, y| b.max(x, y))]);
    let is_first = Some(b.eq(w.local_id(), w.int(0)));
    b.atomic(Atomic::Max, greatest, w.int(0), is_first, exponent);
    let total = w.index(scan_counts(w, runs, bucket_count));
    b.barrier();

    let as_offset = |number| b.convert(Type::of(OFFSET), b.and(number, int((1 << OFFSET_BITS) - 1)));
    for (key, float) in keys.into_iter().zip(floats) {
        let staged = count_up(key);
        b.store(staged_offsets, staged, is_kept(key), as_offset(key));
        b.store(staged_floats, staged, is_kept(key), float);
    }
    b.barrier();

    let row = b.mul(w.group_id(), b.add(bucket_count, w.int(1)));
    b.store(table, row, is_first, as_offset(int(0)));
    w.share(bucket_count, |bucket, mask| {
        b.store(table, b.add(row, b.add(bucket, w.int(1))), mask, as_offset(b.load(runs, bucket, mask)));
    });
    w.share(total, |staged, mask| {
        for (from, to) in [(staged_offsets, new_offsets), (staged_floats, new_floats)] {
            b.store(to, b.add(first, staged), mask, b.load(from, staged, mask));
        }
    });
}
