//! The hash table on which the values for a sparse target agree on slots. An entry is 0, or a slot plus 1 below a *tag*:
//! bits of its place's hash, which tell most other places from it without a load.

use frit_ir::{MemoryId, Type, Value};

use super::input::{At, Input, any};
use crate::routine::Writer;
use crate::size::Size;

/// The entries for each value, which keep the probes short. A launch waits for its longest run of them, so a table that is
/// quickly zeroed has more.
const ENTRIES_PER_VALUE: [usize; 2] = [2, 16];
const QUICKLY_ZEROED_ENTRIES: usize = 1 << 21;
/// 2^64 over the golden ratio, whose multiples are spread evenly.
const HASH_FACTOR: u64 = 0x9e37_79b9_7f4a_7c15;
/// A tag of 32 bits is the middle of a hash, whose top chooses the entry and whose bottom is mixed least.
const TAG_SHIFT: i64 = 8;

/// The length of the table for so many values.
pub(super) fn entries(count: Size) -> Size {
    let [least, most] = ENTRIES_PER_VALUE.map(|factor| count * factor);
    Size::from(QUICKLY_ZEROED_ENTRIES).between(least, most)
}

pub(super) struct Table {
    pub memory: MemoryId,
    pub entries: Value,
    /// The bits below a tag.
    pub slot_bits: Value,
}

impl Table {
    /// The slots of a work-item's values, or -1 for one that is dropped.
    pub fn claim(&self, w: &Writer, places: Input, tile: &[At]) -> Vec<Value> {
        let b = &w.b;
        let steps = tile.len();
        let entries = self.entries;
        let tag_mask = b.shl(w.int(-1), self.slot_bits);
        let wanted = places.places(tile);
        let tag_and_home = |(&place, &(_, mask)): (&Value, &At)| {
            let hash = b.mul(b.convert(Type::U64, place), b.constant(Type::U64, HASH_FACTOR));
            let tag = b.and(w.index(b.shr(hash, b.int(Type::U64, TAG_SHIFT))), tag_mask);
            let entry = w.index(b.mul_high(hash, b.convert(Type::U64, entries)));
            (tag, b.select(b.and(mask, b.ge(place, w.int(0))), entry, w.int(-1)))
        };
        let (tags, mut initial): (Vec<_>, Vec<_>) = wanted.iter().zip(tile).map(tag_and_home).unzip();
        // The state is each value's next entry, or -1 once it has a slot, and then the slots. All probe together.
        initial.resize(2 * steps, w.int(-1));
        let is_open = |entry: Value| b.ge(entry, w.int(0));
        let probe = |state: &[Value]| {
            let claim = |step: usize| {
                let own = b.or(tags[step], b.add(tile[step].0, w.int(1)));
                b.compare_exchange(self.memory, state[step], Some(is_open(state[step])), w.int(0), own)
            };
            let found: Vec<_> = (0..steps).map(claim).collect();
            let is_taken = |step: usize| b.ne(found[step], w.int(0));
            let owner = |step: usize| {
                let slot = b.sub(b.and(found[step], b.not(tag_mask)), w.int(1));
                (slot, b.and(is_taken(step), b.eq(b.and(found[step], tag_mask), tags[step])))
            };
            let owners: Vec<At> = (0..steps).map(owner).collect();
            let mut next = state.to_vec();
            for (step, owned) in places.places(&owners).into_iter().enumerate() {
                let (slot, has_tag) = owners[step];
                let is_same = b.and(has_tag, b.eq(owned, wanted[step]));
                let collides = b.and(is_taken(step), b.not(is_same));
                let following = b.add(state[step], w.int(1));
                next[step] = b.select(collides, b.select(b.eq(following, entries), w.int(0), following), w.int(-1));
                let slot = b.select(is_same, slot, tile[step].0);
                next[steps + step] = b.select(is_open(state[step]), slot, state[steps + step]);
            }
            next
        };
        b.while_loop(&initial, |state| any(b, state[..steps].iter().copied().map(is_open)), probe)[steps..].to_vec()
    }
}
