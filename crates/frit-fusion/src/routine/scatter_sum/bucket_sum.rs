//! The kernel in which a work-group adds one bucket's values in local memory: the common ones, and then any rare ones.

use frit_ir::{Atomic, DType, MemoryId, Type, Value};

use super::buckets::{Room, Turns};
use super::input::{At, Input, positions};
use super::peaks::{LEAST_PEAK, or_infinite, peak_of, raise};
use super::runs::Runs;
use super::slots::Slots;
use super::sums::{LocalSums, clear};
use super::{Class, STEPS};
use crate::routine::Writer;
use crate::routine::fixed_point::{FixedPoint, Float};
use crate::routine::fold::of_group;

/// The bits in which the work-items report a rare value, and a place without a slot.
const HAS_RARE: i64 = 1;
const IS_FULL: i64 = 2;

/// Finds the sums for some keys: the offset of each if it has one, and whether the bucket is too full for any.
type Find<'a> = &'a dyn Fn(&[At]) -> (Vec<At>, Value);

struct Bucket<'a> {
    w: &'a Writer<'a>,
    runs: Runs,
    result: MemoryId,
    format: FixedPoint,
    sums: LocalSums,
    peaks: MemoryId,
    /// The number of sums.
    len: Value,
}

impl Bucket<'_> {
    fn clear(&self) {
        self.sums.clear(self.w);
        clear(self.w, &[self.peaks], self.len, Type::I32);
    }

    /// Whether a value is rare, or not finite.
    fn is_rare(&self, x: &Float, greatest: Value) -> Value {
        let b = &self.w.b;
        b.not(b.and(x.is_finite, b.or(x.is_zero(b), self.format.is_exact(b, x, greatest))))
    }

    /// Adds the common values and raises the peaks. Says whether there are rare values, and whether the bucket is too full.
    /// It ends with a barrier.
    fn add_common(&self, greatest: Value, find: Find) -> [Value; 2] {
        let w = self.w;
        let b = &w.b;
        let int = |value| b.int(Type::I32, value);
        let own = self.runs.visit(w, |keys, floats| {
            let (offsets, is_full) = find(keys);
            let mut flags = b.select(is_full, int(IS_FULL), int(0));
            for ((offset, is_found), &float) in offsets.into_iter().zip(floats) {
                let x = &Float::new(b, float);
                let is_rare = self.is_rare(x, greatest);
                let limbs = self.format.limbs(b, x, greatest, true);
                w.when(b.and(is_found, b.not(b.or(is_rare, x.is_negative_zero(b)))), || {
                    let is_first = self.sums.add(w, offset, &limbs);
                    b.atomic(Atomic::Max, self.peaks, offset, Some(is_first), int(LEAST_PEAK));
                });
                w.when(b.and(is_found, is_rare), || raise(b, self.peaks, offset, b.bool(true), peak_of(b, x)));
                flags = b.select(is_rare, b.or(flags, int(HAS_RARE)), flags);
            }
            flags
        });
        let all = b.assume_uniform(of_group(w, own, |x, y| b.or(x, y)));
        [HAS_RARE, IS_FULL].map(|bit| b.ne(b.and(all, int(bit)), int(0)))
    }

    /// Sums the rare values in place of the common ones, and adds them to the result. It starts with a barrier.
    fn add_rare(&self, greatest: Value, find: Find, place_of: &dyn Fn(At) -> Value) {
        let w = self.w;
        let b = &w.b;
        b.barrier();
        self.sums.clear(w);
        b.barrier();
        self.runs.visit(w, |keys, floats| {
            let floats: Vec<Float> = floats.iter().map(|&float| Float::new(b, float)).collect();
            let if_rare = |(&(key, exists), x): (&At, &Float)| {
                (key, b.and(exists, b.and(x.is_finite, self.is_rare(x, greatest))))
            };
            let (offsets, _) = find(&keys.iter().zip(&floats).map(if_rare).collect::<Vec<_>>());
            for ((offset, is_found), x) in offsets.into_iter().zip(&floats) {
                let peak = b.load(self.peaks, offset, None);
                let counts = b.and(is_found, b.not(self.format.is_negligible(b, x, peak)));
                w.when(counts, || _ = self.sums.add(w, offset, &self.format.limbs(b, x, peak, false)));
            }
            b.int(Type::I32, 0)
        });
        b.barrier();
        // Where the peak is the least, the common sum has changed any -0 already.
        self.add_to_result(place_of, |offset, peak| {
            let sum = or_infinite(b, self.sum(offset, peak), peak);
            (sum, b.or(b.not(Float::new(b, sum).is_zero(b)), b.ne(peak, b.int(Type::I32, LEAST_PEAK))))
        });
    }

    fn sum(&self, offset: Value, scale: Value) -> Value {
        self.format.float(&self.w.b, self.sums.total(self.w, offset, None), scale)
    }

    /// Adds to each element that has a peak. `sum` gives what, and whether that is needed. Only this work-item touches the
    /// element, but an atomic doesn't wait for memory. It may flush subnormals, so it only takes a sum far above those.
    fn add_to_result(&self, place_of: &dyn Fn(At) -> Value, sum: impl FnOnce(Value, Value) -> At) {
        let w = self.w;
        let b = &w.b;
        b.for_loop([w.local_id(), self.len, w.int(w.geometry.group)], &[], |offset, _| {
            let peak = b.load(self.peaks, offset, None);
            w.when(b.ne(peak, b.int(Type::I32, 0)), || {
                let (sum, is_needed) = sum(offset, peak);
                let place = place_of((offset, b.bool(true)));
                let is_tiny = self.format.feels_subnormals(b, &Float::new(b, sum));
                b.atomic(Atomic::Add, self.result, place, Some(b.not(is_tiny)), sum);
                w.when(b.and(is_tiny, is_needed), || {
                    b.store(self.result, place, None, b.add(b.load(self.result, place, None), sum));
                });
            });
            []
        });
    }

    /// Adds the common sums to the result.
    fn add_in_place(&self, greatest: Value, place_of: &dyn Fn(At) -> Value) {
        let b = &self.w.b;
        // A zero only changes -0, which is left to the rare sum where there is one.
        self.add_to_result(place_of, |offset, peak| {
            let sum = self.sum(offset, greatest);
            (sum, b.or(b.not(Float::new(b, sum).is_zero(b)), b.eq(peak, b.int(Type::I32, LEAST_PEAK))))
        });
    }

    /// Writes every element of the bucket: the old one, with its common sum.
    fn add_to_old(&self, greatest: Value, place_of: &dyn Fn(At) -> Value, old: Input, target_len: Value) {
        let w = self.w;
        let b = &w.b;
        let last = b.sub(self.len, w.int(1));
        b.for_loop([w.int(0), self.len, w.int(w.geometry.group * STEPS as u32)], &[], |first, _| {
            let offsets = positions(w, first, self.len, STEPS);
            let inside = |&at: &At| (place_of(at), b.and(at.1, b.lt(place_of(at), target_len)));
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
    fn by_offsets(&self, turns: Turns, old: Option<Input>, target_len: Value) {
        let w = self.w;
        let b = &w.b;
        let place_of =
            |(offset, _): At| w.index(turns.join(b, [w.group_id(), offset].map(|x| b.convert(Type::I32, x))));
        let find = |keys: &[At]| (keys.iter().map(|&(key, exists)| (w.index(key), exists)).collect(), b.bool(false));
        self.clear();
        let greatest = self.runs.greatest(w);
        let [has_rare, _] = self.add_common(greatest, &find);
        match old {
            Some(old) => self.add_to_old(greatest, &place_of, old, target_len),
            None => self.add_in_place(greatest, &place_of),
        }
        w.when(has_rare, || self.add_rare(greatest, &find, &place_of));
    }

    /// With a sum for each place that occurs.
    fn by_slots(&self, room: Room, round_bits: Value) {
        let w = self.w;
        let b = &w.b;
        let greatest = self.runs.greatest(w);
        Slots::in_rounds(w, room, [self.len, self.runs.buckets, round_bits], |slots| {
            let place_of = |slot| slots.place(w, slot);
            self.clear();
            b.barrier();
            let [has_rare, is_full] = self.add_common(greatest, &|places| slots.find(w, places, true));
            w.when(b.not(is_full), || {
                self.add_in_place(greatest, &place_of);
                w.when(has_rare, || self.add_rare(greatest, &|places| slots.find(w, places, false), &place_of));
            });
            b.not(is_full)
        });
    }
}

pub(super) fn write(w: &Writer, class: Class, room: Room, is_in_place: bool) {
    let b = &w.b;
    let real = class.dtype.real();
    let old = (!is_in_place).then(|| Input::new(w, 0, class.dtype, class.dtype.parts()));
    let [width] = w.arguments();
    let runs = Runs::new(w, room.key, real);
    let [len, target_len, bits] = w.arguments();
    let turns = Turns::new(b, runs.buckets, bits);
    let result = b.buffer(real, true);
    let format = FixedPoint::new(b, class.dtype, class.limbs, width);
    let sums = LocalSums::new(w, class.limbs, room.bucket, len, w.int(1));
    let bucket = Bucket { w, runs, result, format, sums, peaks: b.local(DType::I32, room.bucket), len };
    if room.is_hashed() { bucket.by_slots(room, bits) } else { bucket.by_offsets(turns, old, target_len) }
}
