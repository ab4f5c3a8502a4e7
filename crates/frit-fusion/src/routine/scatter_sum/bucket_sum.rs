//! The kernel in which a work-group adds one bucket's values in local memory: the common ones, and then any rare ones.

use frit_ir::{Atomic, DType, MemoryId, Type, Value};
use smallvec::smallvec;

use super::buckets::{BucketRoom, is_hashed};
use super::input::{At, Input, any, positions};
use super::interleaving::{Granules, Interleaving};
use super::order_check::by_verdict;
use super::peaks::{LEAST_PEAK, flags_of, or_infinite};
use super::rare_list::RareList;
use super::runs::{Runs, Tiles};
use super::slots::Slots;
use super::sums::{LocalSums, add_alone, clear};
use super::{Class, STEPS};
use crate::routine::Writer;
use crate::routine::fixed_point::{Exact, FixedPoint, Float};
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

    /// Which of some values that exist are rare, or not finite.
    fn only_rare(&self, sites: &[At], floats: &[Value], common: Exact) -> Vec<At> {
        let b = &self.w.b;
        sites
            .iter()
            .zip(floats)
            .map(|(&(site, exists), &x)| (site, b.and(exists, common.misses(b, Float(x)))))
            .collect()
    }

    /// Adds the common values, and lists the rare ones and raises their peaks. Gives the union of the work-items' reports.
    /// It ends with a barrier.
    fn add_common(&self, tiles: Tiles, find: Find) -> Value {
        let w = self.w;
        let b = &w.b;
        let int = |value| b.int(Type::I32, value);
        let common = self.format.exact(b, tiles.greatest);
        let own = self.runs.visit(w, tiles, |keys, floats, report| {
            let (offsets, is_full) = find(keys);
            for (&(offset, is_found), x) in offsets.iter().zip(floats.iter().copied().map(Float)) {
                let is_common = common.holds(b, x);
                let add = || [self.sums.add(w, offset, &self.format.exact_limbs(b, x, common))];
                let may_raise = b.if_else(b.and(is_found, is_common), add, || [is_found])[0];
                // A zero's exponent is the least peak too.
                let peak = b.select(is_common, int(LEAST_PEAK), x.exponent(b));
                w.when(b.and(may_raise, b.not(x.is_negative_zero(b))), || {
                    // Lanes that meet at a peak load it at once, but raise it in turn.
                    let is_higher = b.gt(peak, b.atomic_load(self.peaks, offset, None));
                    b.atomic(Atomic::Max, self.peaks, offset, Some(is_higher), peak);
                });
            }
            let rare = self.only_rare(&offsets, floats, common);
            let has_rare = any(b, rare.iter().map(|&(_, is_rare)| is_rare));
            let would_overflow = self.rare.would_overflow(w, rare[0].1);
            let report = b.select(would_overflow, b.or(report, int(HAS_RARE | HAS_UNLISTED)), report);
            let news = b.or_zeros(has_rare, || smallvec![self.note_rare(&rare, floats, report)])[0];
            b.or(b.or(report, news), b.select(is_full, int(IS_FULL), int(0)))
        });
        b.assume_uniform(of_group(w, own, |x, y| b.or(x, y)))
    }

    /// Lists some rare values, unless the work-item has found the list full, and flags those that aren't finite. Gives its report on them.
    fn note_rare(&self, rare: &[At], floats: &[Value], report: Value) -> Value {
        let w = self.w;
        let b = &w.b;
        let is_flagged = |nth: usize| b.and(rare[nth].1, b.not(Float(floats[nth]).is_finite(b)));
        w.when(any(b, (0..rare.len()).map(is_flagged)), || {
            for (nth, &(offset, _)) in rare.iter().enumerate() {
                b.atomic(Atomic::Or, self.peaks, offset, Some(is_flagged(nth)), flags_of(b, Float(floats[nth])));
            }
        });
        let push = || smallvec![self.rare.push(w, rare, floats)];
        let are_listed = b.or_zeros(b.not(self.says(report, HAS_UNLISTED)), push)[0];
        b.select(are_listed, b.int(Type::I32, HAS_RARE), b.int(Type::I32, HAS_RARE | HAS_UNLISTED))
    }

    fn says(&self, report: Value, bit: i64) -> Value {
        let b = &self.w.b;
        b.ne(b.and(report, b.int(Type::I32, bit)), b.int(Type::I32, 0))
    }

    /// Sums any rare values in place of the common ones, and adds them to the result.
    fn add_rare(&self, report: Value, tiles: Tiles, find: Find, place_of: PlaceOf) {
        let w = self.w;
        let b = &w.b;
        let has_unlisted = self.says(report, HAS_UNLISTED);
        w.when(has_unlisted, || self.add_rare_from_runs(tiles, find, place_of));
        w.when(b.and(self.says(report, HAS_RARE), b.not(has_unlisted)), || self.add_rare_from_list(place_of));
    }

    fn add_rare_from_list(&self, place_of: PlaceOf) {
        let w = self.w;
        let b = &w.b;
        let zero = b.int(Type::I32, 0);
        b.barrier();
        self.rare.for_each(w, |offset, _| self.sums.clear_one(w, offset));
        b.barrier();
        self.rare.for_each(w, |offset, float| self.add_one_rare((offset, b.bool(true)), Float(float)));
        b.barrier();
        self.rare.for_each(w, |offset, _| {
            // The first to come for an element takes its peak.
            let peak = b.atomic(Atomic::Exchange, self.peaks, offset, None, zero);
            let (sum, is_needed) = self.rare_sum(offset, peak);
            add_alone(w, self.result, place_of(offset), is_needed, sum);
        });
    }

    fn add_rare_from_runs(&self, tiles: Tiles, find: Find, place_of: PlaceOf) {
        let w = self.w;
        let b = &w.b;
        b.barrier();
        self.sums.clear(w);
        b.barrier();
        let common = self.format.exact(b, tiles.greatest);
        self.runs.visit(w, tiles, |keys, floats, report| {
            let (offsets, _) = find(&self.only_rare(keys, floats, common));
            offsets.into_iter().zip(floats).for_each(|(offset, &x)| self.add_one_rare(offset, Float(x)));
            report
        });
        b.barrier();
        self.add_to_result(place_of, |offset, peak| self.rare_sum(offset, peak));
    }

    fn add_one_rare(&self, (offset, is_found): At, x: Float) {
        let w = self.w;
        let b = &w.b;
        let peak = b.load(self.peaks, offset, Some(is_found));
        // Beside a flag, everything is negligible.
        let counts = b.and(is_found, b.not(self.format.is_negligible(b, x, peak)));
        w.when(counts, || _ = self.sums.add(w, offset, &self.format.rounded_limbs(b, x, peak)));
    }

    /// An element's rare sum, and whether that is needed. Where the peak is the least, the common sum has changed any -0 already.
    fn rare_sum(&self, offset: Value, peak: Value) -> At {
        let b = &self.w.b;
        let sum = or_infinite(b, self.sum(offset, peak), peak);
        let is_needed = b.or(b.not(Float(sum).is_zero(b)), b.ne(peak, b.int(Type::I32, LEAST_PEAK)));
        (sum, b.and(is_needed, b.ne(peak, b.int(Type::I32, 0))))
    }

    fn sum(&self, offset: Value, scale: Value) -> Value {
        self.format.float(&self.w.b, self.sums.total(self.w, offset), scale)
    }

    /// Adds to each element. `sum` gets its offset and its peak, and gives what to add and whether that is needed.
    fn add_to_result(&self, place_of: PlaceOf, sum: impl FnOnce(Value, Value) -> At) {
        let w = self.w;
        let b = &w.b;
        b.for_loop([w.local_id(), self.len, w.int(w.geometry.group)], &[], |offset, _| {
            let (sum, is_needed) = sum(offset, b.load(self.peaks, offset, None));
            add_alone(w, self.result, place_of(offset), is_needed, sum);
            []
        });
    }

    /// Adds the common sums to the result.
    fn add_in_place(&self, greatest: Value, place_of: PlaceOf) {
        let b = &self.w.b;
        // A zero only changes -0, which is left to the rare sum where there is one.
        self.add_to_result(place_of, |offset, peak| {
            let sum = self.sum(offset, greatest);
            (sum, b.or(b.not(Float(sum).is_zero(b)), b.eq(peak, b.int(Type::I32, LEAST_PEAK))))
        });
    }

    /// Writes every element of the bucket: the old one, with its common sum.
    fn add_to_old(&self, greatest: Value, place_of: PlaceOf, old: Input, target_len: Value) {
        let w = self.w;
        let b = &w.b;
        let last = b.sub(self.len, w.int(1));
        b.for_loop([w.int(0), self.len, w.int(w.geometry.group * STEPS as u32)], &[], |first, _| {
            let offsets: Vec<At> = (positions(w, first, self.len, STEPS).into_iter())
                .map(|(offset, exists)| (b.min(offset, last), exists))
                .collect();
            let inside = |&(offset, exists): &At| {
                let place = place_of(offset);
                (place, b.and(exists, b.lt(place, target_len)))
            };
            let places: Vec<At> = offsets.iter().map(inside).collect();
            for ((old, (offset, _)), (place, mask)) in old.floats(&places).into_iter().zip(offsets).zip(places) {
                let is_touched = b.ne(b.load(self.peaks, offset, None), b.int(Type::I32, 0));
                let new = b.select(is_touched, b.add(old, self.sum(offset, greatest)), old);
                b.store(self.result, place, Some(mask), new);
            }
            []
        });
    }

    /// With a sum for each element.
    fn by_offsets(&self, room: BucketRoom, interleaving: Interleaving, old: Option<Input>, target_len: Value) {
        let w = self.w;
        let b = &w.b;
        let granules = Granules::new(w, room, interleaving, self.len);
        let place_of = |offset| granules.place(w, offset);
        let find = |keys: &[At]| (keys.iter().map(|&(key, exists)| (w.index(key), exists)).collect(), b.bool(false));
        let tiles = self.runs.survey(w, || self.clear());
        let report = self.add_common(tiles, &find);
        match old {
            Some(old) => self.add_to_old(tiles.greatest, &place_of, old, target_len),
            None => self.add_in_place(tiles.greatest, &place_of),
        }
        self.add_rare(report, tiles, &find, &place_of);
    }

    /// With a sum for each place that occurs.
    fn by_slots(&self, room: BucketRoom) {
        let w = self.w;
        let b = &w.b;
        let tiles = self.runs.survey(w, || ());
        Slots::in_rounds(w, room, [self.len, self.runs.table.buckets], |slots| {
            let place_of = |slot| slots.place(w, slot);
            self.clear();
            b.barrier();
            let report = self.add_common(tiles, &|places| slots.find(w, places, true));
            let is_full = self.says(report, IS_FULL);
            w.when(b.not(is_full), || {
                self.add_in_place(tiles.greatest, &place_of);
                self.add_rare(report, tiles, &|places| slots.find(w, places, false), &place_of);
            });
            b.not(is_full)
        });
    }
}

pub(super) fn write(w: &Writer, class: Class, room: BucketRoom, are_brief: bool, is_in_place: bool, has_verdict: bool) {
    let b = &w.b;
    let real = class.dtype.real();
    let old = (!is_in_place).then(|| Input::new(w, 0, class.dtype, class.dtype.parts()));
    let [width] = w.arguments();
    let runs = Runs::new(w, room, real, are_brief);
    let [len, target_len, crowding_lanes] = w.arguments();
    let interleaving = Interleaving::new(w, runs.table.buckets);
    let is_due = by_verdict(w, has_verdict, false);
    let result = b.buffer(real, true);
    let format = FixedPoint::new(b, class.dtype, class.limbs, width);
    let sums = LocalSums::new(w, class.limbs, room.sums, len, w.int(1));
    let peaks = b.local(DType::I32, room.sums);
    let rare = RareList::new(w, real, room.rare, crowding_lanes);
    let bucket = Bucket { w, runs, result, format, sums, peaks, rare, len };
    w.when(is_due, || {
        if is_hashed(room.key) { bucket.by_slots(room) } else { bucket.by_offsets(room, interleaving, old, target_len) }
    });
}
