//! The kernels that add the common values and the rare ones, and round their sums.

use frit_ir::{DType, MemoryId, Type, Value};
use smallvec::smallvec;

use super::direct::Own;
use super::input::{At, Input, any};
use super::peaks::{LEAST_PEAK, flags_of, or_infinite, raise};
use super::sums::{Sums, clear};
use super::survey::Survey;
use super::{Class, STEPS};
use crate::routine::Writer;
use crate::routine::fixed_point::{Exact, FixedPoint, Float};
use crate::routine::fold::any_lane;

/// A work-group's share of the values.
struct Share {
    start: Value,
    end: Value,
    /// The index of the work-item's first marks.
    first_marks: Value,
}

impl Share {
    fn new(w: &Writer, count: Value, len: Value) -> Self {
        let b = &w.b;
        let start = b.mul(w.group_id(), len);
        let first_marks = w.at(w.group_id(), b.shr(len, w.int(STEPS.ilog2())), w.local_id());
        Self { start, end: b.min(b.add(start, len), count), first_marks }
    }

    /// `visit` gets the work-item's positions in each tile, and the index of its marks for them. A sub-group's lie together.
    fn for_tiles(&self, w: &Writer, visit: impl FnOnce(&[At], Value)) {
        let b = &w.b;
        let group = w.geometry.group;
        let lanes = w.geometry.lanes;
        b.for_loop([self.start, self.end, w.int(group * STEPS as u32)], &[self.first_marks], |first, marks| {
            let (nth, lane) = w.sub_group_and_lane();
            let own = b.add(first, w.at(nth, w.int(lanes * STEPS as u32), lane));
            let tile = (0..STEPS as u32).map(|step| b.add(own, w.int(step * lanes)));
            visit(&tile.map(|position| (position, b.lt(position, self.end))).collect::<Vec<_>>(), marks[0]);
            [b.add(marks[0], w.int(group))]
        });
    }
}

/// Adds the common values, raises the peaks, and marks the values that are left to add, with a bit for each.
pub(super) fn common(w: &Writer, class: Class, room: Own) {
    let b = &w.b;
    let zero = b.int(Type::I32, 0);
    let [count, len, width, copies, share] = w.arguments();
    let [peeks, surveyors] = w.arguments();
    let places = Input::new(w, 0, class.places, class.dtype.parts());
    let values = Input::new(w, 1, class.dtype, class.dtype.parts());
    let findings = b.buffer(DType::I32, false);
    let sums = Sums::new(w, class, room, len, copies);
    let [peaks, marks, kept_greatest] = [DType::I32, DType::U8, DType::I32].map(|dtype| b.buffer(dtype, true));
    let own_peaks = room.peaks.map(|capacity| b.local(DType::I32, capacity));
    own_peaks.inspect(|&own_peaks| clear(w, &[own_peaks], len, Type::I32));
    let Survey { greatest, has_negative_zero } = Survey::read(w, findings, surveyors);
    b.store(kept_greatest, w.int(0), Some(b.eq(b.or(w.group_id(), w.local_id()), w.int(0))), greatest);
    let format = FixedPoint::new(b, class.dtype, class.limbs, width);
    let common = format.exact(b, greatest);

    Share::new(w, count, share).for_tiles(w, |tile, marks_index| {
        let floats = values.floats(tile);
        let note = |((place, &(_, exists)), x): ((Value, &At), Float)| {
            let is_kept = b.and(exists, b.ge(place, w.int(0)));
            let is_rare = common.misses(b, x);
            // To an element that is -0, it also matters whether anything else came.
            let changes_zero = b.and(has_negative_zero, b.not(x.is_negative_zero(b)));
            let if_kept = |condition| b.select(b.and(is_kept, condition), place, w.int(-1));
            let term = (if_kept(b.and(common.holds(b, x), b.not(x.is_zero(b)))), format.exact_limbs(b, x, common));
            (term, Note { x, place: if_kept(b.or(is_rare, changes_zero)) })
        };
        let sites = places.places(tile).into_iter().zip(tile);
        let (terms, notes): (Vec<_>, Vec<_>) = sites.zip(floats.into_iter().map(Float)).map(note).unzip();
        let marked = b.or_zeros(any(b, notes.iter().map(|note| b.ge(note.place, w.int(0)))), || {
            smallvec![raise_peaks(w, &format, common, own_peaks.unwrap_or(peaks), &notes, b.ne(peeks, w.int(0)))]
        });
        sums.add(w, &terms);
        b.store(marks, marks_index, None, marked[0]);
    });
    if let Some(own_peaks) = own_peaks {
        b.barrier();
        sums.finish(w);
        w.share(len, |place, mask| {
            let peak = b.load(own_peaks, place, mask);
            raise(b, peaks, place, b.ne(peak, zero), peak);
        });
    }
}

/// A value, and its place if that element's peak must show it. Otherwise the place is negative.
struct Note {
    x: Float,
    place: Value,
}

/// Raises the peaks for a work-item's values, and gives its marks. A peak only grows, so a value that is negligible beside
/// the one that it sees needs no mark: the sums are the same whenever it looks.
fn raise_peaks(w: &Writer, format: &FixedPoint, common: Exact, peaks: MemoryId, notes: &[Note], peeks: Value) -> Value {
    let b = &w.b;
    let is_needed = |note: &Note| b.ge(note.place, w.int(0));
    let peek = |note: &Note| b.atomic_load(peaks, note.place, Some(b.and(is_needed(note), peeks)));
    let seen: Vec<_> = notes.iter().map(peek).collect();
    let mut marks = b.int(Type::U32, 0);
    for (step, (note, seen)) in notes.iter().zip(seen).enumerate() {
        let &Note { x, place } = note;
        // A zero's exponent is the least peak too.
        let finite = b.select(common.holds(b, x), b.int(Type::I32, LEAST_PEAK), x.exponent(b));
        w.when(b.and(is_needed(note), b.or(b.gt(finite, seen), b.not(x.is_finite(b)))), || {
            let peak = b.select(x.is_finite(b), finite, flags_of(b, x));
            raise(b, peaks, place, b.ne(b.or(peak, seen), seen), peak);
        });
        let is_rare = b.and(x.is_finite(b), common.misses(b, x));
        let is_left = b.and(b.and(is_needed(note), is_rare), b.not(format.is_negligible(b, x, seen)));
        marks = b.select(is_left, b.or(marks, b.int(Type::U32, 1 << step)), marks);
    }
    marks
}

/// Adds the marked values.
pub(super) fn rare(w: &Writer, class: Class, room: Own) {
    let b = &w.b;
    let parts = class.dtype.parts();
    let [count, len, width, copies, share] = w.arguments();
    let places = Input::new(w, 0, class.places, parts);
    let values = Input::new(w, 1, class.dtype, parts);
    let peaks = b.buffer(DType::I32, false);
    let marks = b.buffer(DType::U8, false);
    let sums = Sums::new(w, class, room, len, copies);
    if room.sums.is_some() {
        b.barrier();
    }
    let format = FixedPoint::new(b, class.dtype, class.limbs, width);
    let no_marks = b.int(Type::U32, 0);
    Share::new(w, count, share).for_tiles(w, |tile, marks_index| {
        let marked = b.load(marks, marks_index, None);
        let is_marked = |step: usize| b.ne(b.and(marked, b.int(Type::U32, 1 << step)), no_marks);
        let tile: Vec<At> = tile.iter().enumerate().map(|(step, &(at, _))| (at, is_marked(step))).collect();
        w.when(any_lane(w, b.ne(marked, no_marks)), || {
            let term = |((float, place), &(_, mask)): ((Value, Value), &At)| {
                let peak = b.load(peaks, place, Some(mask));
                let counts = b.and(mask, b.not(format.is_negligible(b, Float(float), peak)));
                (b.select(counts, place, w.int(-1)), format.rounded_limbs(b, Float(float), peak))
            };
            let loaded = values.floats(&tile).into_iter().zip(places.places(&tile));
            sums.add(w, &loaded.zip(&tile).map(term).collect::<Vec<_>>());
        });
    });
    if room.sums.is_some() {
        b.barrier();
        sums.finish(w);
    }
}

pub(super) fn round(w: &Writer, class: Class) {
    let b = &w.b;
    let real = class.dtype.real();
    let float = |value| b.float(Type::of(real), value);
    let [len, width, copies] = w.arguments();
    let place = w.global_id();
    let is_inside = b.lt(place, len);
    let old = Input::new(w, 0, class.dtype, class.dtype.parts()).floats(&[(place, is_inside)])[0];
    let [greatest, common, rare, peaks] =
        [DType::I32, DType::I64, DType::I64, DType::I32].map(|dtype| b.buffer(dtype, false));
    let result = b.buffer(real, true);
    let peak = b.load(peaks, place, Some(is_inside));
    let has_peak = b.ne(peak, b.int(Type::I32, 0));

    let format = FixedPoint::new(b, class.dtype, class.limbs, width);
    let total = |sums: MemoryId, mask: Value, scale: Value| {
        let zeros = vec![b.int(Type::I64, 0); class.limbs as usize];
        let limbs = b.for_loop([w.int(0), copies, w.int(1)], &zeros, |copy, limbs| {
            let limb = |nth| b.load(sums, w.at(w.at(copy, len, place), w.int(class.limbs), w.int(nth)), Some(mask));
            limbs.iter().zip(0..class.limbs).map(|(&sum, nth)| b.add(sum, limb(nth))).collect::<Vec<_>>()
        });
        format.float(b, limbs.to_vec(), scale)
    };
    let common = total(common, is_inside, b.load(greatest, w.int(0), None));
    let finite = b.add(common, b.or_zeros(has_peak, || smallvec![total(rare, has_peak, peak)])[0]);

    let sum = or_infinite(b, finite, peak);
    let is_untouched = b.and(b.not(has_peak), b.eq(sum, float(0.0)));
    b.store(result, place, Some(is_inside), b.select(is_untouched, old, b.add(old, sum)));
}
