//! The kernel in which a work-group adds one bucket's values in local memory: the common ones, and then any rare ones.

use frit_ir::{Atomic, DType, MemoryId, Type, Value};
use smallvec::smallvec;

use super::buckets::{BucketRoom, Interleaving, is_hashed};
use super::input::{At, Input, positions};
use super::order_check::by_verdict;
use super::peaks::{LEAST_PEAK, or_infinite, peak_of, raise};
use super::rare_list::RareList;
use super::runs::Runs;
use super::slots::Slots;
use super::sums::{LocalSums, add_alone, clear};
use super::{Class, STEPS};
use crate::routine::Writer;
use crate::routine::fixed_point::{FixedPoint, Float};
use crate::routine::fold::of_group;

/// The bits in which the work-items report a rare value, one that the list has no room for, and a place without a slot.
const HAS_RARE: i64 = 1;
const HAS_UNLISTED: i64 = 2;
const IS_FULL: i64 = 4;

/// Finds the sums for some keys: the offset of each if it has one, and whether the bucket is too full for any.
type Find<'a> = &'a dyn Fn(&[At]) -> (Vec<At>, Value);
/// The place in the target of the sum at an offset.
type PlaceOf<'a> = &'a dyn Fn(Value) -> Value;

struct Bucket<'a> {
    w: &'a Writer<'a>,
    runs: Runs,
    result: MemoryId,
    format: FixedPoint,
    sums: LocalSums,
    peaks: MemoryId,
    rare: RareList,
    /// The number of sums.
    len: Value,
}

impl Bucket<'_> {
    fn clear(&self) {
        self.sums.clear(self.w);
        self.rare.clear(self.w);
        clear(self.w, &[self.peaks], self.len, Type::I32);
    }

    /// Whether a value is rare, or not finite.
    fn is_rare(&self, x: &Float, greatest: Value) -> Value {
        let b = &self.w.b;
        b.not(b.and(x.is_finite, b.or(x.is_zero(b), self.format.is_exact(b, x, greatest))))
    }

    /// Adds the common values, and lists the rare ones and raises their peaks. Gives the union of the work-items' reports.
    /// It ends with a barrier.
    fn add_common(&self, greatest: Value, find: Find) -> Value {
        let w = self.w;
        let b = &w.b;
        let int = |value| b.int(Type::I32, value);
        let own = self.runs.visit(w, |keys, floats, report| {
            let (offsets, is_full) = find(keys);
            let mut report = b.select(is_full, b.or(report, int(IS_FULL)), report);
            for ((offset, is_found), &float) in offsets.into_iter().zip(floats) {
                let x = &Float::new(b, float);
                let is_rare = self.is_rare(x, greatest);
                let limbs = self.format.limbs(b, x, greatest, true);
                w.when(b.and(is_found, b.not(b.or(is_rare, x.is_negative_zero(b)))), || {
                    let is_first = self.sums.add(w, offset, &limbs);
                    b.atomic(Atomic::Max, self.peaks, offset, Some(is_first), int(LEAST_PEAK));
                });
                let news = b.or_zeros(b.and(is_found, is_rare), || {
                    raise(b, self.peaks, offset, b.bool(true), peak_of(b, x));
                    let is_listed = self.rare.push(w, offset, float, self.says(report, HAS_UNLISTED));
                    smallvec![b.select(is_listed, int(HAS_RARE), int(HAS_RARE | HAS_UNLISTED))]
                });
                report = b.or(report, news[0]);
            }
            report
        });
        b.assume_uniform(of_group(w, own, |x, y| b.or(x, y)))
    }

    fn says(&self, report: Value, bit: i64) -> Value {
        let b = &self.w.b;
        b.ne(b.and(report, b.int(Type::I32, bit)), b.int(Type::I32, 0))
    }

    /// Sums any rare values in place of the common ones, and adds them to the result.
    fn add_rare(&self, report: Value, greatest: Value, find: Find, place_of: PlaceOf) {
        let w = self.w;
        let b = &w.b;
        let has_unlisted = self.says(report, HAS_UNLISTED);
        w.when(has_unlisted, || self.add_rare_from_runs(greatest, find, place_of));
        w.when(b.and(self.says(report, HAS_RARE), b.not(has_unlisted)), || self.add_rare_from_list(place_of));
    }

    fn add_rare_from_list(&self, place_of: PlaceOf) {
        let w = self.w;
        let b = &w.b;
        let zero = b.int(Type::I32, 0);
        b.barrier();
        self.rare.for_each(w, |offset, _| self.sums.clear_one(w, offset));
        b.barrier();
        self.rare.for_each(w, |offset, float| self.add_one_rare((offset, b.bool(true)), &Float::new(b, float)));
        b.barrier();
        self.rare.for_each(w, |offset, _| {
            // The first to come for an element takes its peak.
            let peak = b.atomic(Atomic::Exchange, self.peaks, offset, None, zero);
            let (sum, is_needed) = self.rare_sum(offset, peak);
            add_alone(w, self.result, place_of(offset), b.and(is_needed, b.ne(peak, zero)), sum);
        });
    }

    fn add_rare_from_runs(&self, greatest: Value, find: Find, place_of: PlaceOf) {
        let w = self.w;
        let b = &w.b;
        b.barrier();
        self.sums.clear(w);
        b.barrier();
        self.runs.visit(w, |keys, floats, report| {
            let floats: Vec<Float> = floats.iter().map(|&float| Float::new(b, float)).collect();
            let if_rare = |(&(key, exists), x): (&At, &Float)| (key, b.and(exists, self.is_rare(x, greatest)));
            let (offsets, _) = find(&keys.iter().zip(&floats).map(if_rare).collect::<Vec<_>>());
            offsets.into_iter().zip(&floats).for_each(|(offset, x)| self.add_one_rare(offset, x));
            report
        });
        b.barrier();
        self.add_to_result(place_of, |offset, peak| self.rare_sum(offset, peak));
    }

    fn add_one_rare(&self, (offset, is_found): At, x: &Float) {
        let w = self.w;
        let b = &w.b;
        let peak = b.load(self.peaks, offset, None);
        let counts = b.and(b.and(is_found, x.is_finite), b.not(self.format.is_negligible(b, x, peak)));
        w.when(counts, || _ = self.sums.add(w, offset, &self.format.limbs(b, x, peak, false)));
    }

    /// An element's rare sum, and whether that is needed. Where the peak is the least, the common sum has changed any -0 already.
    fn rare_sum(&self, offset: Value, peak: Value) -> At {
        let b = &self.w.b;
        let sum = or_infinite(b, self.sum(offset, peak), peak);
        (sum, b.or(b.not(Float::new(b, sum).is_zero(b)), b.ne(peak, b.int(Type::I32, LEAST_PEAK))))
    }

    fn sum(&self, offset: Value, scale: Value) -> Value {
        self.format.float(&self.w.b, self.sums.total(self.w, offset, None), scale)
    }

    /// Adds to each element that has a peak. `sum` gives what, and whether that is needed.
    fn add_to_result(&self, place_of: PlaceOf, sum: impl FnOnce(Value, Value) -> At) {
        let w = self.w;
        let b = &w.b;
        b.for_loop([w.local_id(), self.len, w.int(w.geometry.group)], &[], |offset, _| {
            let peak = b.load(self.peaks, offset, None);
            w.when(b.ne(peak, b.int(Type::I32, 0)), || {
                let (sum, is_needed) = sum(offset, peak);
                add_alone(w, self.result, place_of(offset), is_needed, sum);
            });
            []
        });
    }

    /// Adds the common sums to the result.
    fn add_in_place(&self, greatest: Value, place_of: PlaceOf) {
        let b = &self.w.b;
        // A zero only changes -0, which is left to the rare sum where there is one.
        self.add_to_result(place_of, |offset, peak| {
            let sum = self.sum(offset, greatest);
            (sum, b.or(b.not(Float::new(b, sum).is_zero(b)), b.eq(peak, b.int(Type::I32, LEAST_PEAK))))
        });
    }

    /// Writes every element of the bucket: the old one, with its common sum.
    fn add_to_old(&self, greatest: Value, place_of: PlaceOf, old: Input, target_len: Value) {
        let w = self.w;
        let b = &w.b;
        let last = b.sub(self.len, w.int(1));
        b.for_loop([w.int(0), self.len, w.int(w.geometry.group * STEPS as u32)], &[], |first, _| {
            let offsets = positions(w, first, self.len, STEPS);
            let inside = |&(offset, mask): &At| (place_of(offset), b.and(mask, b.lt(place_of(offset), target_len)));
            let places: Vec<At> = offsets.iter().map(inside).collect();
            for ((old, (offset, _)), (place, mask)) in old.floats(&places).into_iter().zip(offsets).zip(places) {
                let offset = b.min(offset, last);
                let is_touched = b.ne(b.load(self.peaks, offset, None), b.int(Type::I32, 0));
                let new = b.select(is_touched, b.add(old, self.sum(offset, greatest)), old);
                b.store(self.result, place, Some(mask), new);
            }
            []
        });
    }

    /// With a sum for each element.
    fn by_offsets(&self, interleaving: Interleaving, old: Option<Input>, target_len: Value) {
        let w = self.w;
        let b = &w.b;
        let width = w.int(self.runs.width);
        let place_of = |offset| {
            let (row, column) = w.divide(offset, width);
            w.at(w.index(interleaving.join(b, [w.group_id(), row].map(|x| b.convert(Type::I32, x)))), width, column)
        };
        let find = |keys: &[At]| (keys.iter().map(|&(key, exists)| (w.index(key), exists)).collect(), b.bool(false));
        self.clear();
        let greatest = self.runs.greatest(w);
        let report = self.add_common(greatest, &find);
        match old {
            Some(old) => self.add_to_old(greatest, &place_of, old, target_len),
            None => self.add_in_place(greatest, &place_of),
        }
        self.add_rare(report, greatest, &find, &place_of);
    }

    /// With a sum for each place that occurs.
    fn by_slots(&self, room: BucketRoom) {
        let w = self.w;
        let b = &w.b;
        let greatest = self.runs.greatest(w);
        Slots::in_rounds(w, room, [self.len, self.runs.table.buckets], |slots| {
            let place_of = |slot| slots.place(w, slot);
            self.clear();
            b.barrier();
            let report = self.add_common(greatest, &|places| slots.find(w, places, true));
            let is_full = self.says(report, IS_FULL);
            w.when(b.not(is_full), || {
                self.add_in_place(greatest, &place_of);
                self.add_rare(report, greatest, &|places| slots.find(w, places, false), &place_of);
            });
            b.not(is_full)
        });
    }
}

pub(super) fn write(w: &Writer, class: Class, room: BucketRoom, steps: u32, is_in_place: bool, has_verdict: bool) {
    let b = &w.b;
    let real = class.dtype.real();
    let old = (!is_in_place).then(|| Input::new(w, 0, class.dtype, class.dtype.parts()));
    let [width] = w.arguments();
    let runs = Runs::new(w, room, real, steps);
    let [len, target_len, granule_bits] = w.arguments();
    let interleaving = Interleaving::new(b, runs.table.buckets, granule_bits);
    let is_due = by_verdict(w, has_verdict, false);
    let result = b.buffer(real, true);
    let format = FixedPoint::new(b, class.dtype, class.limbs, width);
    let sums = LocalSums::new(w, class.limbs, room.sums, len, w.int(1));
    let peaks = b.local(DType::I32, room.sums);
    let bucket = Bucket { w, runs, result, format, sums, peaks, rare: RareList::new(w, real, room.rare), len };
    w.when(is_due, || {
        if is_hashed(room.key) { bucket.by_slots(room) } else { bucket.by_offsets(interleaving, old, target_len) }
    });
}
