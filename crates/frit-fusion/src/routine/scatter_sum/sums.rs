//! The atomics that add numbers in fixed point, in global memory or first in a work-group's own.

use frit_ir::{Atomic, DType, MemoryId, Region, Type, Value};

use super::{Class, LOCAL_ELEMENTS, Target};
use crate::routine::Writer;

/// The common or the rare sums, as a work-group adds to them.
pub(super) struct Sums {
    memory: MemoryId,
    /// The low and the high halves of the work-group's own limbs. GPUs emulate atomics of 64 bits on local memory.
    halves: Option<[MemoryId; 2]>,
    limbs: u32,
    len: Value,
    /// A power of two. Work-items take local copies in turn, and work-groups global ones.
    copies: Value,
}

impl Sums {
    /// Declares their buffer. A barrier must follow, if the target is local.
    pub fn new(w: &Writer, class: Class, len: Value, copies: Value) -> Self {
        let b = &w.b;
        let cleared = |()| {
            let half = b.local(DType::U32, LOCAL_ELEMENTS as u32 * class.limbs);
            let used = b.mul(b.mul(len, copies), w.int(class.limbs));
            w.share(used, |index, mask| b.store(half, index, mask, b.int(Type::U32, 0)));
            half
        };
        let halves = (class.target == Target::Local).then(|| [(); 2].map(cleared));
        Self { memory: b.buffer(DType::I64, true), halves, limbs: class.limbs, len, copies }
    }

    fn local_index(&self, w: &Writer, place: Value, copy: Value, nth: u32) -> Value {
        w.at(w.at(w.int(nth), self.len, place), self.copies, copy)
    }

    /// Adds a number, where the mask holds. Control must be uniform.
    pub fn add(&self, w: &Writer, place: Value, mask: Value, limbs: &[Value]) {
        let b = &w.b;
        let last_copy = b.sub(self.copies, w.int(1));
        if let Some([lows, highs]) = self.halves {
            let add = || {
                for (&limb, nth) in limbs.iter().zip(0..) {
                    let index = self.local_index(w, place, b.and(w.local_id(), last_copy), nth);
                    let low = b.convert(Type::U32, limb);
                    let high = b.convert(Type::U32, b.shr(limb, b.int(Type::I64, 32)));
                    let before = b.atomic(Atomic::Add, lows, index, None, low);
                    let carry = b.select(b.lt(b.add(before, low), low), b.int(Type::U32, 1), b.int(Type::U32, 0));
                    b.atomic(Atomic::Add, highs, index, None, b.add(high, carry));
                }
            };
            b.join(mask, b.region(add).0, Region::default());
            return;
        }
        let element = w.at(b.and(w.group_id(), last_copy), self.len, place);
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

    /// Passes the work-group's own sums on, if it has any, after a barrier.
    pub fn finish(&self, w: &Writer) {
        let Some(halves) = self.halves else { return };
        let b = &w.b;
        let zero = b.int(Type::I64, 0);
        b.barrier();
        w.share(self.len, |place, mask| {
            for nth in 0..self.limbs {
                let total = b.for_loop([w.int(0), self.copies, w.int(1)], &[zero], |turn, total| {
                    // Neighbours start at different copies, which lie in different banks.
                    let copy = b.and(b.add(turn, place), b.sub(self.copies, w.int(1)));
                    let index = self.local_index(w, place, copy, nth);
                    let [low, high] = halves.map(|half| b.convert(Type::I64, b.load(half, index, mask)));
                    [b.add(total[0], b.or(b.shl(high, b.int(Type::I64, 32)), low))]
                })[0];
                let index = w.at(place, w.int(self.limbs), w.int(nth));
                b.atomic(Atomic::Add, self.memory, index, Some(b.ne(total, zero)), total);
            }
        });
    }
}
