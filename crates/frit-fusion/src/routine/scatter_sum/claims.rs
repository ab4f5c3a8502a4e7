//! Lets a work-group's sub-groups update some places in a fixed order, in as few rounds as their places allow.
//!
//! Each place has a word in a table, which it may share with others. A sub-group *claims* the place by setting its own bit there,
//! and its round is the number of lower bits that are set.

use frit_ir::{Atomic, DType, MemoryId, Type, Value};

use super::input::At;
use super::sums::clear;
use crate::routine::Writer;
use crate::routine::fold::any_lane;

/// With four words for each work-item, few places that differ share one.
const WORDS: u32 = 2048;
pub(super) const BYTES: usize = WORDS as usize * size_of::<u32>();
pub(super) const MOST_SUB_GROUPS: u32 = u32::BITS;

#[derive(Clone, Copy)]
pub(super) struct Claims {
    words: MemoryId,
    /// The last round that any work-item has.
    last: MemoryId,
}

/// A work-item's claim.
#[derive(Clone, Copy)]
pub(super) struct Claim {
    claims: Claims,
    word: At,
    /// Whether the sub-group may have claimed a place twice.
    pub has_repeats: Value,
}

fn own_bit(w: &Writer) -> Value {
    w.b.shl(w.b.int(Type::U32, 1), w.b.convert(Type::U32, w.sub_group_and_lane().0))
}

impl Claims {
    /// A barrier must follow.
    pub fn new(w: &Writer) -> Self {
        assert!(w.geometry.group / w.geometry.lanes <= MOST_SUB_GROUPS, "each sub-group has a bit");
        let words = w.b.local(DType::U32, WORDS);
        clear(w, &[words], w.int(WORDS), Type::U32);
        Self { words, last: w.b.local(DType::I32, 1) }
    }

    /// Claims a place, if it exists. A barrier must follow.
    pub fn claim(self, w: &Writer, (place, exists): At) -> Claim {
        let b = &w.b;
        let word = b.and(place, w.int(WORDS - 1));
        let before = b.atomic(Atomic::Or, self.words, word, Some(exists), own_bit(w));
        let repeats = b.and(exists, b.ne(b.and(before, own_bit(w)), b.int(Type::U32, 0)));
        b.store(self.last, w.int(0), Some(b.eq(w.local_id(), w.int(0))), b.int(Type::I32, 1));
        Claim { claims: self, word: (word, exists), has_repeats: any_lane(w, repeats) }
    }
}

impl Claim {
    /// Runs `update` in this work-item's round if it `is_due`, and gives up the claims. It ends with a barrier.
    pub fn in_rounds(self, w: &Writer, is_due: Value, update: impl Fn()) {
        let b = &w.b;
        let int = |value| b.int(Type::I32, value);
        let Claims { words, last } = self.claims;
        let (word, exists) = self.word;
        let earlier = b.and(b.load(words, word, None), b.sub(own_bit(w), b.int(Type::U32, 1)));
        let own_round = b.select(is_due, b.bitcast(Type::I32, frit_ir::number::count_ones(b, earlier)), int(-1));
        let take_round = |round| {
            w.when(b.eq(own_round, round), &update);
            b.barrier();
            []
        };
        b.atomic(Atomic::Max, last, w.int(0), Some(b.lt(int(1), own_round)), own_round);
        take_round(int(0));
        b.atomic_store(words, word, Some(exists), b.int(Type::U32, 0));
        let end = b.add(b.assume_uniform(b.load(last, w.int(0), None)), int(1));
        b.for_loop([int(1), end, int(1)], &[], |round, _| take_round(round));
    }
}
