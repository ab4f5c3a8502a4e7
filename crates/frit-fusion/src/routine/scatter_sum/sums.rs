//! The atomics that add numbers in fixed point, in global memory or in a work-group's own.

use frit_ir::{Atomic, DType, MemoryId, Type, Value, Values};

use super::Class;
use super::direct::Own;
use super::input::At;
use crate::routine::Writer;
use crate::routine::fixed_point::Float;
use crate::routine::fold::of_sub_group;
use crate::routine::ranks::Peers;

/// The words in one access.
pub(super) const RUN: u32 = 4;
/// Fewer numbers for one place are added as quickly one by one.
const LEAST_COMBINED: i64 = 8;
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

/// Adds a float to an element that only this work-item touches. An atomic doesn't wait for memory, but it may flush
/// subnormals, so it only takes a sum far above those.
pub(super) fn add_alone(w: &Writer, memory: MemoryId, place: Value, mask: Value, sum: Value) {
    let b = &w.b;
    let is_tiny = Float::new(b, sum).feels_subnormals(b);
    b.atomic(Atomic::Add, memory, place, Some(b.and(mask, b.not(is_tiny))), sum);
    w.when(b.and(mask, is_tiny), || b.store(memory, place, None, b.add(b.load(memory, place, None), sum)));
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
        for index in (0..self.limbs).map(|nth| self.index(w, place, w.int(0), nth)) {
            self.halves.iter().for_each(|&half| w.b.atomic_store(half, index, None, w.b.int(Type::U32, 0)));
        }
    }

    fn index(&self, w: &Writer, place: Value, copy: Value, nth: u32) -> Value {
        let copy = w.b.and(copy, w.b.sub(self.copies, w.int(1)));
        w.at(w.at(w.int(nth), self.len, place), self.copies, copy)
    }

    /// Adds a number. Gives true to the first work-item that adds to a sum, and perhaps to others.
    pub fn add(&self, w: &Writer, place: Value, limbs: &[Value]) -> Value {
        let b = &w.b;
        let [lows, highs] = self.halves;
        let index = |nth| self.index(w, place, w.local_id(), nth as u32);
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
    pub fn total(&self, w: &Writer, place: Value, mask: Option<Value>) -> Vec<Value> {
        let b = &w.b;
        let limb = |turn, nth| {
            // Neighbours start at different copies, which lie in different banks.
            let index = self.index(w, place, b.add(turn, place), nth);
            let [low, high] = self.halves.map(|half| b.convert(Type::I64, b.load(half, index, mask)));
            b.or(b.shl(high, b.int(Type::I64, 32)), low)
        };
        let first: Vec<_> = (0..self.limbs).map(|nth| limb(w.int(0), nth)).collect();
        if b.as_constant(self.copies) == Some(1) {
            return first;
        }
        let add_copy = |turn, totals: &[Value]| -> Vec<_> {
            totals.iter().zip(0..).map(|(&total, nth)| b.add(total, limb(turn, nth))).collect()
        };
        b.for_loop([w.int(1), self.copies, w.int(1)], &first, add_copy).to_vec()
    }
}

/// If all of a sub-group's numbers go to one place, as when the places are sorted, leaves their sum to one lane. Memory
/// would take them in turn. Gives the new mask, and then the limbs.
fn combined(w: &Writer, (place, mask): At, limbs: &[Value]) -> Values {
    let b = &w.b;
    let lanes = w.geometry.lanes;
    let members = Peers::all(w, mask);
    let first = b.and(members.first(w), b.int(Type::I32, (lanes - 1).into()));
    let others = b.ballot(b.and(mask, b.ne(place, b.shuffle(place, first))));
    let are_many = b.ge(members.count(w), b.int(Type::I32, LEAST_COMBINED));
    let combine = || {
        let of_lanes = |x| of_sub_group(w, x, |x, y| b.add(x, y));
        let sums = limbs.iter().map(|&limb| of_lanes(b.select(mask, limb, b.int(Type::I64, 0))));
        Vec::from_iter([b.and(mask, members.is_first(w))].into_iter().chain(sums))
    };
    b.if_else(b.and(are_many, b.eq(others, b.int(Type::U64, 0))), combine, || [&[mask], limbs].concat())
}

/// The common or the rare sums in global memory, as a work-group adds to them.
pub(super) struct Sums {
    memory: MemoryId,
    own: Option<LocalSums>,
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
        Self { memory: w.b.buffer(DType::I64, true), own, limbs, len, copies }
    }

    /// Adds a number, where the mask holds. Control must be uniform, as must the guess that the sub-group's places `may_be_one`.
    pub fn add(&self, w: &Writer, (place, mask): At, limbs: &[Value], may_be_one: Value) {
        let b = &w.b;
        let has_few_copies =
            self.own.as_ref().map_or(b.bool(true), |own| b.le(own.copies, w.int(MOST_COMBINED_COPIES)));
        let as_they_are = || [&[mask], limbs].concat();
        let new = b.if_else(b.and(may_be_one, has_few_copies), || combined(w, (place, mask), limbs), as_they_are);
        let (&mask, limbs) = new.split_first().expect("the mask comes first");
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
        w.share(self.len, |place, mask| {
            for (total, nth) in own.total(w, place, mask).into_iter().zip(0..) {
                let index = w.at(place, w.int(self.limbs), w.int(nth));
                b.atomic(Atomic::Add, self.memory, index, Some(b.ne(total, b.int(Type::I64, 0))), total);
            }
        });
    }
}
