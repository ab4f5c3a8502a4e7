//! The kernel in which a work-group adds one bucket's values in local memory: the common ones, and then any rare ones.

use frit_ir::{DType, MemoryId, Region, Type, Value};
use smallvec::smallvec;

use super::buckets::{Buckets, OFFSET, Room};
use super::input::{At, Input, positions};
use super::peaks::{LEAST_PEAK, or_infinite, peak_of, raise};
use super::sums::{LocalSums, clear};
use super::survey::of_group;
use super::{Class, STEPS};
use crate::operation::ElementOp;
use crate::routine::Writer;
use crate::routine::fixed_point::{FixedPoint, Float};
use crate::routine::fold::{Fold, of_lane};

/// A bucket's values, which lie in one run in each tile.
struct Runs {
    offsets: MemoryId,
    floats: MemoryId,
    table: MemoryId,
    tiles: Value,
    tile_len: u32,
    buckets: Value,
}

impl Runs {
    /// Gives `visit` each value's offset, the value, and whether it exists. Says whether it returned true in this work-item.
    /// Each lane looks up a run, and the sub-group goes through those as if they were one.
    fn any(&self, w: &Writer, visit: impl Fn(Value, &Float, Value) -> Value) -> Value {
        let b = &w.b;
        let lanes = w.geometry.lanes;
        let (nth, lane) = w.sub_group_and_lane();
        let from_lane = |x, lane| of_lane(w, &[x], lane)[0];
        b.for_loop([w.int(0), self.tiles, w.int(w.geometry.group)], &[b.bool(false)], |first, found| {
            let tile = b.add(first, w.at(lane, w.int(w.geometry.group / lanes), nth));
            let entry = w.at(tile, b.add(self.buckets, w.int(1)), w.group_id());
            let bound = |next| w.index(b.load(self.table, b.add(entry, w.int(next)), Some(b.lt(tile, self.tiles))));
            let [start, end] = [0, 1].map(bound);
            let fold = Fold { op: ElementOp::Add, dtype: w.geometry.ty.dtype() };
            let through = fold.scan_lanes(w, smallvec![b.sub(end, start)], lanes)[0];
            let total = from_lane(through, w.int(lanes - 1));
            let distance = b.sub(w.at(tile, w.int(self.tile_len), end), through);
            b.for_loop([w.int(0), total, w.int(lanes * STEPS as u32)], found, |done, found| {
                let load = |step: u32| {
                    let number = b.add(done, b.add(w.int(step * lanes), lane));
                    let owner = (0..lanes.ilog2()).rev().fold(w.int(0), |owner, bit| {
                        let is_later = b.le(from_lane(through, b.add(owner, w.int((1 << bit) - 1))), number);
                        b.select(is_later, b.add(owner, w.int(1 << bit)), owner)
                    });
                    let position = b.add(number, from_lane(distance, owner));
                    let exists = b.lt(number, total);
                    let [offset, float] = [self.offsets, self.floats].map(|x| b.load(x, position, Some(exists)));
                    (offset, float, exists)
                };
                let loaded: Vec<_> = (0..STEPS as u32).map(load).collect();
                let visit = |(offset, float, exists)| visit(w.index(offset), &Float::new(b, float), exists);
                [loaded.into_iter().map(visit).fold(found[0], |x, y| b.or(x, y))]
            })
        })[0]
    }
}

pub(super) fn write(w: &Writer, class: Class, room: Room) {
    let b = &w.b;
    let real = class.dtype.real();
    let zero = b.int(Type::I32, 0);
    let [len, width, tiles, bucket_bits, bucket_len] = w.arguments();
    let old = Input::new(w, 0, class.dtype, class.dtype.parts());
    let [offsets, floats, table, greatest] = [OFFSET, real, OFFSET, DType::I32].map(|dtype| b.buffer(dtype, false));
    let result = b.buffer(real, true);
    let buckets = Buckets::new(b, bucket_bits);
    let runs = Runs { offsets, floats, table, tiles, tile_len: room.tile, buckets: w.index(buckets.count) };
    let greatest = b.load(greatest, w.int(0), None);
    let format = FixedPoint::new(b, class.dtype, class.limbs, width);
    let sums = LocalSums::new(w, class.limbs, room.bucket, bucket_len, w.int(1));
    let peaks = b.local(DType::I32, room.bucket);
    clear(w, &[peaks], bucket_len, Type::I32);
    b.barrier();

    // Gives `visit` a few of the work-item's elements at a time: their offsets, and their places.
    let for_elements = |visit: &dyn Fn(&[At], &[At])| {
        b.for_loop([w.int(0), bucket_len, w.int(w.geometry.group * STEPS as u32)], &[], |first, _| {
            let offsets = positions(w, first, bucket_len, STEPS);
            let place = |&(offset, mask): &At| {
                let place = w.index(buckets.join(b, [w.group_id(), offset].map(|x| b.convert(Type::I32, x))));
                (place, b.and(mask, b.lt(place, len)))
            };
            visit(&offsets, &offsets.iter().map(place).collect::<Vec<_>>());
            []
        });
    };
    let is_rare = |x: &Float| b.and(b.not(x.is_zero(b)), b.not(format.is_exact(b, x, greatest)));

    let has_rare = runs.any(w, |offset, x, exists| {
        let is_common = b.and(x.is_finite, b.not(is_rare(x)));
        sums.add(w, offset, b.and(b.and(exists, is_common), b.not(x.is_zero(b))), &format.limbs(b, x, greatest, true));
        let peak = b.select(is_common, b.int(Type::I32, LEAST_PEAK), peak_of(b, x));
        raise(b, peaks, offset, b.and(exists, b.not(x.is_negative_zero(b))), peak);
        b.and(x.is_finite, is_rare(x))
    });
    // Its barrier also ends the adding.
    let has_rare = b.assume_uniform(of_group(w, &[b.select(has_rare, b.int(Type::I32, 1), zero)]));
    for_elements(&|offsets, places| {
        for ((old, &(offset, _)), &(place, mask)) in old.floats(places).into_iter().zip(offsets).zip(places) {
            let peak = b.load(peaks, offset, Some(mask));
            let add = || [b.add(old, or_infinite(b, format.float(b, sums.total(w, offset, None), greatest), peak))];
            b.store(result, place, Some(mask), b.if_else(b.ne(peak, zero), add, || [old])[0]);
        }
    });

    let add_rare = || {
        b.barrier();
        sums.clear(w);
        b.barrier();
        runs.any(w, |offset, x, _| {
            let add = || sums.add(w, offset, b.bool(true), &format.limbs(b, x, b.load(peaks, offset, None), false));
            b.join(b.and(x.is_finite, is_rare(x)), b.region(add).0, Region::default());
            b.bool(false)
        });
        b.barrier();
        for_elements(&|offsets, places| {
            let rare_sum = |(&(offset, _), &(place, mask)): (&At, &At)| {
                let peak = b.load(peaks, offset, Some(mask));
                let rounded = || smallvec![or_infinite(b, format.float(b, sums.total(w, offset, None), peak), peak)];
                let sum = b.or_zeros(b.ne(peak, zero), rounded)[0];
                let is_added = Some(b.ne(sum, b.float(Type::of(real), 0.0)));
                (place, is_added, b.add(b.load(result, place, is_added), sum))
            };
            let updates: Vec<_> = offsets.iter().zip(places).map(rare_sum).collect();
            updates.into_iter().for_each(|(place, mask, sum)| b.store(result, place, mask, sum));
        });
    };
    b.join(b.ne(has_rare, zero), b.region(add_rare).0, Region::default());
}
