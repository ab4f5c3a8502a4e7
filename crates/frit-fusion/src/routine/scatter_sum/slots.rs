//! The hash table in which a bucket of a very sparse target gives a *slot* to each place that occurs. An entry is 0, or a place plus 1.
//!
//! If crowded hashes keep the places from fitting, the bucket takes several *rounds*, each for a range of their hashes. A place's sum is the same
//! in whichever round and slot it is made.

use frit_ir::{Builder, MemoryId, Type, Value};

use super::buckets::{BucketRoom, GRANULE};
use super::input::{At, any};
use crate::routine::Writer;
use crate::routine::fold::any_lane;
use crate::routine::ranks::HASH_FACTOR;
use crate::size::Size;

/// The part of the slots that the values fill, in percent, if all have different places.
const LOAD: usize = 50;
/// The same where there can be no more buckets.
const MOST_LOAD: usize = 70;
/// A bucket gets so many more slots if there is room, since few values are shared out unevenly.
const SPARE_SLOTS: usize = 1024;
/// At that load, so many probes fail less than once in a hundred thousand.
const MOST_PROBES: i64 = 32;
/// 2^64 over the golden ratio. It is odd, so that no two granules have the same hash.
const WIDE_HASH_FACTOR: u64 = 0x9e37_79b9_7f4a_7c15;

/// The slots for so many values, in all buckets.
pub(super) fn wanted(count: Size) -> Size {
    (count * 100).div_ceil(LOAD)
}

/// The fewest that will do.
pub(super) fn least(count: Size) -> Size {
    (count * 100).div_ceil(MOST_LOAD)
}

/// The slots of a bucket that wants so many.
pub(super) fn len(wanted: Size, room: BucketRoom) -> Size {
    (wanted + SPARE_SLOTS).at_most(room.sums)
}

fn hash_of_granule(b: &Builder, place: Value) -> Value {
    let granule = b.shr(place, b.int(b.type_of(place), GRANULE.ilog2().into()));
    b.mul(b.convert(Type::U64, granule), b.constant(Type::U64, WIDE_HASH_FACTOR))
}

/// A place's bucket, an `I32`.
pub(super) fn bucket_of(b: &Builder, place: Value, buckets: Value) -> Value {
    b.convert(Type::I32, b.mul_high(hash_of_granule(b, place), b.convert(Type::U64, buckets)))
}

/// The table in one round.
pub(super) struct Slots {
    entries: MemoryId,
    len: Value,
    buckets: Value,
    /// The round's hashes are `first`, and so many more. Both are `U64`.
    first: Value,
    more: Value,
}

impl Slots {
    /// Runs `round` on an empty table until each hash has had its turn. It needs a barrier before it uses the table, and
    /// says whether all its places fitted. If not, it must have had no effect, and is tried again with half the range. That
    /// ends, since a single granule fits.
    pub fn in_rounds(w: &Writer, room: BucketRoom, [len, buckets]: [Value; 2], round: impl FnOnce(&Self) -> Value) {
        let b = &w.b;
        let one = b.int(Type::U64, 1);
        let zero = b.int(Type::U64, 0);
        let entries = b.local(room.key, room.sums);
        let take_round = |state: &[Value]| {
            let &[first, more, _] = state else { unreachable!("the state has three values") };
            w.share(len, |slot, mask| b.store(entries, slot, mask, b.int(Type::of(room.key), 0)));
            let fitted = round(&Self { entries, len, buckets, first, more });
            b.barrier();
            let next = b.add(first, b.add(more, one));
            let aligned = b.and(b.sub(next, one), b.not(next));
            let goes_on = b.or(b.not(fitted), b.ne(next, zero));
            [b.select(fitted, next, first), b.select(fitted, aligned, b.shr(more, one)), goes_on]
        };
        b.while_loop(&[zero, b.constant(Type::U64, u64::MAX), b.bool(true)], |state| state[2], take_round);
    }

    /// Each place's slot if it has one in this round, and whether any that should have one found none. Unless it `takes` free
    /// slots, all must have one already. Control must be uniform.
    ///
    /// Neighbours get neighbouring slots where they can, and so reach the target together.
    pub fn find(&self, w: &Writer, places: &[At], takes: bool) -> (Vec<At>, Value) {
        let b = &w.b;
        let ty = b.type_of(places[0].0);
        let steps = places.len();
        let starts = b.convert(Type::U32, b.sub(self.len, w.int(GRANULE as u32)));
        let slot_of = |seed, place| {
            b.add(w.index(b.mul_high(seed, starts)), w.index(b.and(place, b.int(ty, GRANULE as i64 - 1))))
        };
        let seed_and_due = |&(place, exists): &At| {
            // What is left of the hash once it has chosen the bucket.
            let hash = b.mul(hash_of_granule(b, place), b.convert(Type::U64, self.buckets));
            let seed = b.convert(Type::U32, b.xor(hash, b.shr(hash, b.int(Type::U64, 32))));
            (seed, b.and(exists, b.le(b.sub(hash, self.first), self.more)))
        };
        let (seeds, due): (Vec<_>, Vec<_>) = places.iter().map(seed_and_due).unzip();
        // The state is the seed of each place's last probe, whether each still searches, and the probes so far.
        let probe = |state: &[Value]| {
            let mut next = state.to_vec();
            for (nth, &(place, _)) in places.iter().enumerate() {
                let is_open = state[steps + nth];
                let seed = b.add(b.mul(state[nth], b.constant(Type::U32, HASH_FACTOR)), b.int(Type::U32, 1));
                let own = b.add(place, b.int(ty, 1));
                let slot = slot_of(seed, place);
                let found = match takes {
                    true => b.compare_exchange(self.entries, slot, Some(is_open), b.int(ty, 0), own),
                    false => b.load(self.entries, slot, Some(is_open)),
                };
                next[nth] = b.select(is_open, seed, state[nth]);
                next[steps + nth] = b.and(b.ne(found, b.int(ty, 0)), b.ne(found, own));
            }
            next[2 * steps] = b.add(state[2 * steps], w.int(1));
            next
        };
        let is_any_open = |state: &[Value]| any(b, state[steps..2 * steps].iter().copied());
        let goes_on =
            |state: &[Value]| b.and(any_lane(w, is_any_open(state)), b.lt(state[2 * steps], w.int(MOST_PROBES)));
        let last = b.while_loop(&[&seeds[..], &due, &[w.int(0)]].concat(), goes_on, probe);
        let slot = |nth: usize| (slot_of(last[nth], places[nth].0), b.and(due[nth], b.not(last[steps + nth])));
        ((0..steps).map(slot).collect(), is_any_open(&last))
    }

    /// The place that has a slot.
    pub fn place(&self, w: &Writer, slot: Value) -> Value {
        w.b.sub(w.index(w.b.load(self.entries, slot, None)), w.int(1))
    }
}
