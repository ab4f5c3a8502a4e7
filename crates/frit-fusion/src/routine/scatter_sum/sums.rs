//! The atomics that add numbers in fixed point, in global memory or in a work-group's own.

use frit_ir::{Atomic, DType, MemoryId, Type, Value, Values};

use super::Class;
use super::direct::Own;
use super::input::At;
use crate::routine::Writer;
use crate::routine::fixed_point::Float;
use crate::routine::ranks::Peers;

/// The words in one access.
pub(super) const RUN: u32 = 4;
/// Where fewer lanes have one place, they add as quickly one by one.
const LEAST_COMBINED: i64 = 8;
/// The places for which a sub-group combines its numbers at a time. Long runs leave no more.
const MOST_COMBINED_PLACES: u32 = 2;
/// With more copies of a work-group's own sums, too few lanes meet at each to gain by combining.
const MOST_COMBINED_COPIES: u32 = 4;

/// Zeroes the start of some local memories of words, whose lengths are multiples of four.
pub(super) fn clear(w: &Writer, memories: &[MemoryId], len: Value, ty: Type) {
    let b = &w.b;
    w.share(b.shr(b.add(len, w.int(RUN - 1)), w.int(RUN.ilog2())), |run, mask| {
        for &memory in memories {
            b.store_run(memory, b.mul(run, w.int(RUN)), mask, &[b.int(ty, 0); RUN as usize], false);
        }
    });
}

/// A sum of no values of a type: the only zero that leaves the other as it is.
pub(super) fn nothing(w: &Writer, dtype: DType) -> Value {
    w.b.float(Type::of(dtype.real()), -0.0)
}

/// Adds a float to an element that only this work-item touches. An atomic doesn't wait for memory, but it may flush
/// subnormals, so it only takes a sum far above those.
pub(super) fn add_alone(w: &Writer, memory: MemoryId, place: Value, mask: Value, sum: Value) {
    let b = &w.b;
    let is_tiny = Float(sum).feels_subnormals(b);
    let in_steps = || b.store(memory, place, None, b.add(b.load(memory, place, None), sum));
    w.when(mask, || w.either(is_tiny, in_steps, || _ = b.atomic(Atomic::Add, memory, place, None, sum)));
}

/// A work-group's own sums.
pub(super) struct LocalSums {
    /// The low and the high halves of the limbs. GPUs emulate atomics of 64 bits on local memory.
    halves: [MemoryId; 2],
    limbs: u32,
    len: Value,
    /// A power of two. Work-items take the copies in turn.
    copies: Value,
}

impl LocalSums {
    /// Declares room for `capacity` sums in all the copies.
    pub fn new(w: &Writer, limbs: u32, capacity: u32, len: Value, copies: Value) -> Self {
        Self { halves: [(); 2].map(|()| w.b.local(DType::U32, capacity * limbs)), limbs, len, copies }
    }

    pub fn clear(&self, w: &Writer) {
        let b = &w.b;
        clear(w, &self.halves, b.mul(b.mul(self.len, self.copies), w.int(self.limbs)), Type::U32);
    }

    /// Zeroes one sum, of which there must be one copy. Several work-items may do so at once.
    pub fn clear_one(&self, w: &Writer, place: Value) {
        for index in (0..self.limbs).map(|nth| self.index(w, place, w.int(0), w.int(nth))) {
            self.halves.iter().for_each(|&half| w.b.atomic_store(half, index, None, w.b.int(Type::U32, 0)));
        }
    }

    fn index(&self, w: &Writer, place: Value, copy: Value, nth: Value) -> Value {
        let copy = w.b.and(copy, w.b.sub(self.copies, w.int(1)));
        w.at(w.at(nth, self.len, place), self.copies, copy)
    }

    /// Adds a number. Gives true to the first work-item that adds to a sum, and perhaps to others.
    pub fn add(&self, w: &Writer, place: Value, limbs: &[Value]) -> Value {
        let b = &w.b;
        let [lows, highs] = self.halves;
        let index = |nth| self.index(w, place, w.local_id(), w.int(nth as u32));
        let low = |nth: usize| b.convert(Type::U32, limbs[nth]);
        let before: Vec<_> =
            (0..limbs.len()).map(|nth| b.atomic(Atomic::Add, lows, index(nth), None, low(nth))).collect();
        for (nth, &before) in before.iter().enumerate() {
            let after = b.add(limbs[nth], b.convert(Type::I64, before));
            b.atomic(Atomic::Add, highs, index(nth), None, b.convert(Type::U32, b.shr(after, b.int(Type::I64, 32))));
        }
        b.eq(before[0], b.int(Type::U32, 0))
    }

    /// The limbs of a place's sum over all the copies.
    pub fn total(&self, w: &Writer, place: Value) -> Vec<Value> {
        (0..self.limbs).map(|nth| self.total_limb(w, place, w.int(nth), None)).collect()
    }

    fn total_limb(&self, w: &Writer, place: Value, nth: Value, mask: Option<Value>) -> Value {
        let b = &w.b;
        let limb = |turn| {
            // Neighbours start at different copies, which lie in different banks.
            let index = self.index(w, place, b.add(turn, w.at(place, w.int(self.limbs), nth)), nth);
            let [low, high] = self.halves.map(|half| b.convert(Type::I64, b.load(half, index, mask)));
            b.or(b.shl(high, b.int(Type::I64, 32)), low)
        };
        let first = limb(w.int(0));
        if b.as_constant(self.copies) == Some(1) {
            return first;
        }
        b.for_loop([w.int(1), self.copies, w.int(1)], &[first], |turn, total| [b.add(total[0], limb(turn))])[0]
    }
}

/// A number, after its place. That is negative if there is nothing to add.
pub(super) type Term = (Value, Values);

/// The common or the rare sums in global memory, as a work-group adds to them.
pub(super) struct Sums {
    memory: MemoryId,
    own: Option<LocalSums>,
    period: u32,
    limbs: u32,
    len: Value,
    /// A power of two. Work-groups take the copies in turn, unless they have their own.
    copies: Value,
}

impl Sums {
    /// Declares their buffer. A barrier must follow, if the work-group has its own.
    pub fn new(w: &Writer, class: Class, room: Own, len: Value, copies: Value) -> Self {
        let limbs = class.limbs;
        let own = room.sums.map(|capacity| LocalSums::new(w, limbs, capacity, len, copies));
        own.iter().for_each(|own| own.clear(w));
        Self { memory: w.b.buffer(DType::I64, true), own, period: room.period, limbs, len, copies }
    }

    /// Adds a few numbers of each work-item. Control must be uniform.
    pub fn add(&self, w: &Writer, terms: &[Term]) {
        let b = &w.b;
        let places: Vec<Value> = terms.iter().map(|term| term.0).collect();
        let has_few_copies =
            self.own.as_ref().map_or(b.bool(true), |own| b.le(own.copies, w.int(MOST_COMBINED_COPIES)));
        // The state is the places that are left, and the rounds that may still follow.
        let rounds = b.select(has_few_copies, w.int(MOST_COMBINED_PLACES), w.int(0));
        let round = |state: &[Value]| {
            let (&rounds, places) = state.split_last().expect("the rounds come last");
            let (place, are_many) = self.first_place(w, places);
            let combine = || [&self.add_together(w, place, places, terms)[..], &[b.sub(rounds, w.int(1))]].concat();
            b.if_else(are_many, combine, || [places, &[w.int(0)]].concat())
        };
        let goes_on = |state: &[Value]| b.lt(w.int(0), state[terms.len()]);
        let left = b.while_loop(&[&places[..], &[rounds]].concat(), goes_on, round);
        left.into_iter().zip(terms).for_each(|(place, (_, limbs))| self.add_one(w, place, limbs));
    }

    /// The first place that the sub-group has, in the lanes of this one's column, and whether many lanes have theirs.
    fn first_place(&self, w: &Writer, places: &[Value]) -> At {
        let b = &w.b;
        let lanes = w.geometry.lanes;
        let is_due = |place| b.ge(place, w.int(0));
        let own = places.iter().copied().reduce(|first, later| b.select(is_due(first), first, later));
        let own = own.expect("there is a term");
        let in_column = Peers::all(w, is_due(own)).alike(w, w.sub_group_and_lane().1, self.period.ilog2());
        let place = b.shuffle(own, b.and(in_column.first(w), b.int(Type::I32, (lanes - 1).into())));
        let has_it = b.and(is_due(own), b.eq(own, place));
        (place, b.ge(Peers::all(w, has_it).count(w), b.int(Type::I32, LEAST_COMBINED)))
    }

    /// Has one lane add all of the sub-group's numbers for a place, which memory would take in turn. Gives the places that are left.
    fn add_together(&self, w: &Writer, place: Value, places: &[Value], terms: &[Term]) -> Vec<Value> {
        let b = &w.b;
        let zero = b.int(Type::I64, 0);
        let sum = |nth: usize| {
            let own = places.iter().zip(terms).map(|(&own, (_, limbs))| b.select(b.eq(own, place), limbs[nth], zero));
            let distances = (self.period.ilog2()..w.geometry.lanes.ilog2()).map(|bit| 1 << bit);
            distances.fold(own.fold(zero, |x, y| b.add(x, y)), |x, distance| b.add(x, b.shuffle_xor(x, distance)))
        };
        let sums: Vec<_> = (0..self.limbs as usize).map(sum).collect();
        self.add_one(w, b.select(b.lt(w.sub_group_and_lane().1, w.int(self.period)), place, w.int(-1)), &sums);
        places.iter().map(|&own| b.select(b.eq(own, place), w.int(-1), own)).collect()
    }

    /// Control must be uniform.
    fn add_one(&self, w: &Writer, place: Value, limbs: &[Value]) {
        let b = &w.b;
        let mask = b.ge(place, w.int(0));
        if let Some(own) = &self.own {
            return w.when(mask, || _ = own.add(w, place, limbs));
        }
        let element = w.at(b.and(w.group_id(), b.sub(self.copies, w.int(1))), self.len, place);
        let first = b.select(mask, b.mul(element, w.int(self.limbs)), w.int(-1));
        let add = |first: Value, nth: Value, limb: Value| {
            b.atomic(Atomic::Add, self.memory, b.add(first, nth), Some(b.ge(first, w.int(0))), limb);
        };
        let &[low, high] = limbs else {
            return limbs.iter().zip(0..).for_each(|(&limb, nth)| add(first, w.int(nth), limb));
        };
        // Two neighbours add one's number and then the other's, so that its limbs travel to memory together.
        let nth = b.and(w.local_id(), w.int(1));
        let is_even = b.eq(nth, w.int(0));
        let other_first = b.shuffle_xor(first, 1);
        let other_limb = b.shuffle_xor(b.select(is_even, high, low), 1);
        add(b.select(is_even, first, other_first), nth, b.select(is_even, low, other_limb));
        add(b.select(is_even, other_first, first), nth, b.select(is_even, other_limb, high));
    }

    /// Passes the work-group's own sums on, if it has any. A barrier must come before.
    pub fn finish(&self, w: &Writer) {
        let Some(own) = &self.own else { return };
        let b = &w.b;
        // Neighbours take a sum's limbs, which then travel to memory together.
        w.share(b.mul(self.len, w.int(self.limbs)), |index, mask| {
            let (place, nth) = w.divide(index, w.int(self.limbs));
            let total = own.total_limb(w, place, nth, mask);
            b.atomic(Atomic::Add, self.memory, index, Some(b.ne(total, b.int(Type::I64, 0))), total);
        });
    }
}
