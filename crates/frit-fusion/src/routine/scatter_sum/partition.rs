//! Orders each tile of the rows by bucket.

use frit_ir::{Atomic, DType, MemoryId, Type, Value};

use super::buckets::{OFFSET, OFFSET_BITS, TileRoom, is_hashed};
use super::input::{At, Input, positions, store_row};
use super::interleaving::Interleaving;
use super::order_check::by_verdict;
use super::sums::{RUN, clear};
use super::table::{ENTRY, Table};
use super::{Class, STEPS, slots};
use crate::computation::ACCESS_BYTES;
use crate::routine::Writer;
use crate::routine::fixed_point::Float;
use crate::routine::fold::{of_group, sum_before};
use crate::routine::ranks::Peers;

/// A sub-group is crowded if one in so many lanes has the bucket of a certain other.
const LANES_PER_CROWDED: u32 = 8;
/// So many low bits tell most of a crowded sub-group's buckets apart.
const TELLING_BITS: u32 = 3;

/// Replaces counts in local memory by the sums of those before them. It has a barrier.
fn scan_counts(w: &Writer, counts: MemoryId, len: Value) {
    let b = &w.b;
    let zero = b.int(Type::I32, 0);
    let share = b.shr(b.add(len, w.int(w.geometry.group - 1)), w.int(w.geometry.group.ilog2()));
    let start = b.mul(w.local_id(), share);
    let own = [start, b.min(b.add(start, share), len), w.int(1)];
    let sum = b.for_loop(own, &[zero], |index, sum| [b.add(sum[0], b.load(counts, index, None))]);
    b.for_loop(own, &[sum_before(w, sum[0])], |index, before| {
        let count = b.load(counts, index, None);
        b.store(counts, index, None, before[0]);
        [b.add(before[0], count)]
    });
}

/// Whether many of a sub-group's lanes have the same bucket. They would take their turns at its counter one by one.
fn is_crowded(w: &Writer, bucket: Value) -> Value {
    let b = &w.b;
    let is_like_next = b.eq(bucket, b.shuffle_xor(bucket, w.geometry.lanes / 4));
    b.ge(Peers::all(w, is_like_next).count(w), b.int(Type::I32, (w.geometry.lanes / LANES_PER_CROWDED).into()))
}

/// Adds one to each lane's counter and gives what was there, with one atomic for most lanes that have the same.
fn count_up_together(w: &Writer, counts: MemoryId, counter: Value) -> Value {
    let b = &w.b;
    let alike = Peers::all(w, b.bool(true)).alike(w, counter, TELLING_BITS);
    let is_same = b.eq(counter, b.shuffle(counter, alike.first(w)));
    alike.only(w, is_same).count_up(w, counts, counter, b.bool(true))
}

pub(super) fn write(w: &Writer, class: Class, room: TileRoom, has_verdict: bool) {
    let places = Input::new(w, 0, class.places, class.dtype.parts());
    let values = Input::new(w, 1, class.dtype, class.dtype.parts());
    w.when(by_verdict(w, has_verdict, false), || partition(w, [places, values], class.dtype.real(), room));
}

fn partition(w: &Writer, [places, values]: [Input; 2], real: DType, room: TileRoom) {
    let b = &w.b;
    let int = |value| b.int(Type::I32, value);
    let steps = (room.rows / w.geometry.group) as usize;
    let width = w.int(room.width);
    let [count, buckets] = w.arguments();
    let interleaving = Interleaving::new(w, buckets);
    let [new_keys, new_floats, entries, exponents] = [room.key, real, ENTRY, DType::I32].map(|x| b.buffer(x, true));
    let staged_floats = b.local(real, room.rows * room.width);
    let staged_keys = b.local(room.key, room.rows);
    let runs = b.local(DType::I32, room.buckets + RUN);

    // A tag gives a row's bucket and its key, in one register. The rows that are dropped have a last bucket of their own.
    let dropped = b.convert(Type::I32, buckets);
    let first = b.mul(w.group_id(), w.int(room.rows));
    let tile = positions(w, first, count, steps);
    let hashed_bucket = |tag| b.select(b.lt(tag, b.int(b.type_of(tag), 0)), dropped, slots::bucket_of(b, tag, buckets));
    let count_up = |bucket| b.atomic(Atomic::Add, runs, bucket, None, int(1));
    // It counts by the bucket and not by the tag, or the counters' addresses would stay in registers until the staging.
    let count_and_tag = |(place, &(_, mask)): (Value, &At)| {
        let is_kept = b.and(mask, b.ge(place, w.int(0)));
        if is_hashed(room.key) {
            let tag = b.convert(Type::of(room.key), b.select(is_kept, place, w.int(-1)));
            count_up(hashed_bucket(tag));
            return tag;
        }
        let [bucket, offset] = interleaving.split(b, b.convert(Type::I32, w.divide(place, width).0));
        let bucket = b.select(is_kept, bucket, dropped);
        count_up(bucket);
        b.or(b.shl(bucket, int(OFFSET_BITS)), b.select(is_kept, offset, int(0)))
    };
    let as_offset = |number| b.convert(Type::of(OFFSET), b.and(number, int((1 << OFFSET_BITS) - 1)));
    let bucket_of = |tag| if is_hashed(room.key) { hashed_bucket(tag) } else { b.shr(tag, int(OFFSET_BITS)) };
    let key_of = |tag| if is_hashed(room.key) { tag } else { as_offset(tag) };
    // Beyond the end, the last row is read again and dropped.
    let nearest: Vec<_> = tile.iter().map(|&(row, _)| b.min(row, b.sub(count, w.int(1)))).collect();
    let columns = |columns: u32| -> Vec<At> {
        let of_row = |&row| (0..columns).map(move |column| (w.at(row, width, w.int(column)), b.bool(true)));
        nearest.iter().flat_map(of_row).collect()
    };
    clear(w, &[runs], b.add(buckets, w.int(1)), Type::I32);
    b.barrier();

    let places = places.places(&columns(1));
    let floats = values.floats(&columns(room.width));
    let tags: Vec<_> = places.into_iter().zip(&tile).map(count_and_tag).collect();
    b.barrier();
    scan_counts(w, runs, b.add(buckets, w.int(1)));
    b.barrier();

    let own = Float::greatest_exponent(b, &floats);
    let stage = |count_up: &dyn Fn(Value) -> Value| {
        // A store would hold the next atomic back, so a few of those go first.
        for (tags, rows) in tags.chunks(STEPS).zip(floats.chunks(STEPS * room.width as usize)) {
            let slots: Vec<_> = tags.iter().map(|&tag| w.index(count_up(bucket_of(tag)))).collect();
            for ((slot, &tag), row) in slots.into_iter().zip(tags).zip(rows.chunks(room.width as usize)) {
                b.store(staged_keys, slot, None, key_of(tag));
                store_row(w, (staged_floats, real), slot, None, row);
            }
        }
        []
    };
    let count_together = |bucket| count_up_together(w, runs, bucket);
    b.if_else(is_crowded(w, bucket_of(tags[0])), || stage(&count_together), || stage(&count_up));
    let is_first = Some(b.eq(w.local_id(), w.int(0)));
    // Its barrier also ends the staging.
    b.store(exponents, w.group_id(), is_first, of_group(w, own, |x, y| b.max(x, y)));

    w.share(buckets, |bucket, mask| {
        let has_earlier = b.lt(w.int(0), bucket);
        let start = b.load(runs, b.sub(bucket, w.int(1)), mask.map(|mask| b.and(mask, has_earlier)));
        Table { entries, buckets }.store(w, bucket, mask, [start, b.load(runs, bucket, mask)]);
    });
    let total = w.index(b.load(runs, b.sub(buckets, w.int(1)), None));
    // What a last run has beyond the total is never read.
    let copies = [(staged_keys, new_keys, room.key, w.int(1)), (staged_floats, new_floats, real, width)];
    for (from, to, dtype, per_row) in copies {
        let [first, total] = [first, total].map(|rows| b.mul(rows, per_row));
        let run = RUN.min((ACCESS_BYTES / dtype.size()) as u32);
        b.for_loop([b.mul(w.local_id(), w.int(run)), total, w.int(run * w.geometry.group)], &[], |staged, _| {
            b.store_run(to, b.add(first, staged), None, &b.load_run(from, staged, None, run as usize), false);
            []
        });
    }
}
