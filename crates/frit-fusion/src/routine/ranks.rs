//! Ranks on a GPU: where each element comes when a tile is put in order by a digit, which lanes have equal numbers, and a
//! work-group's own sort.

use frit_ir::{Atomic, DType, MemoryId, Type, Value, number};

use super::Writer;
use super::fold::{any_lane, sum_before};

/// 2^32 over the golden ratio, whose multiples are spread evenly.
pub(super) const HASH_FACTOR: u64 = 0x9e37_79b9;
/// So many bits of a hash tell most of a sub-group's numbers apart.
const HASH_BITS: u32 = 8;

/// Some of a sub-group's lanes, as one of them sees those.
#[derive(Clone, Copy)]
pub(super) struct Peers {
    /// A bit for each.
    lanes: Value,
}

fn own_bit(w: &Writer) -> Value {
    let word = w.ballot_type();
    w.b.shl(w.b.int(word, 1), w.b.convert(word, w.sub_group_and_lane().1))
}

impl Peers {
    /// Those for which a condition holds.
    pub fn all(w: &Writer, condition: Value) -> Self {
        Self { lanes: w.b.convert(w.ballot_type(), w.b.ballot(condition)) }
    }

    /// Those of them whose number has the same lowest bits as this lane's.
    pub fn alike(self, w: &Writer, number: Value, bits: u32) -> Self {
        let b = &w.b;
        let ty = b.type_of(number);
        let word = w.ballot_type();
        let narrow = |lanes, bit: u32| {
            let is_set = b.ne(b.and(number, b.int(ty, 1 << bit)), b.int(ty, 0));
            b.and(lanes, b.xor(Self::all(w, is_set).lanes, b.select(is_set, b.int(word, 0), b.int(word, -1))))
        };
        Self { lanes: (0..bits).fold(self.lanes, narrow) }
    }

    /// The lanes that have the same number as this one. Each round parts one more number from the others with its hash.
    pub fn equal(w: &Writer, number: Value) -> Self {
        let b = &w.b;
        let hash = b.mul(b.convert(Type::U32, number), b.constant(Type::U32, HASH_FACTOR));
        let hash = b.shr(hash, b.int(Type::U32, (u32::BITS - HASH_BITS).into()));
        // The state is the lanes, and whether this one differs from the first of them.
        let compared = |lanes| [lanes, b.ne(number, b.shuffle(number, Self { lanes }.first(w)))];
        let part = |state: &[Value]| {
            let others = Self::all(w, state[1]).lanes;
            compared(b.and(state[0], b.select(state[1], others, b.not(others))))
        };
        let alike = Self::all(w, b.bool(true)).alike(w, hash, HASH_BITS);
        Self { lanes: b.while_loop(&compared(alike.lanes), |state| any_lane(w, state[1]), part)[0] }
    }

    /// Those of them for which a condition holds. A lane for which it doesn't is alone.
    pub fn only(self, w: &Writer, condition: Value) -> Self {
        let b = &w.b;
        Self { lanes: b.select(condition, b.and(self.lanes, Self::all(w, condition).lanes), own_bit(w)) }
    }

    /// Their number, an `I32`.
    pub fn count(self, w: &Writer) -> Value {
        w.b.bitcast(Type::I32, number::count_ones(&w.b, self.lanes))
    }

    /// The lane of the first, an `I32`. If there is none, it is beyond all lanes.
    pub fn first(self, w: &Writer) -> Value {
        let b = &w.b;
        Self { lanes: b.and(b.sub(self.lanes, b.int(w.ballot_type(), 1)), b.not(self.lanes)) }.count(w)
    }

    /// Whether none of them comes before this lane.
    pub fn is_first(self, w: &Writer) -> Value {
        w.b.eq(self.earlier(w).lanes, w.b.int(w.ballot_type(), 0))
    }

    fn earlier(self, w: &Writer) -> Self {
        Self { lanes: w.b.and(self.lanes, w.b.sub(own_bit(w), w.b.int(w.ballot_type(), 1))) }
    }

    /// Adds to each of this lane's numbers those of all later ones of them. Each round doubles the reach of a lane's sum.
    pub fn sum_onwards(self, w: &Writer, numbers: &[Value]) -> Vec<Value> {
        let b = &w.b;
        let end = b.int(Type::I32, w.geometry.lanes.into());
        let later = Self { lanes: b.and(self.lanes, b.not(b.or(self.earlier(w).lanes, own_bit(w)))) };
        let goes_on = |state: &[Value]| any_lane(w, b.lt(state[0], end));
        let double = |state: &[Value]| -> Vec<Value> {
            let has_next = b.lt(state[0], end);
            let next = b.select(has_next, state[0], b.int(Type::I32, 0));
            let sums = state[1..].iter().map(|&sum| b.select(has_next, b.add(sum, b.shuffle(sum, next)), sum));
            std::iter::once(b.select(has_next, b.shuffle(state[0], next), end)).chain(sums).collect()
        };
        b.while_loop(&[&[later.first(w)], numbers].concat(), goes_on, double)[1..].to_vec()
    }

    /// Visits the lane of each in turn, an `I32`.
    pub fn for_each(self, w: &Writer, visit: impl FnOnce(Value)) {
        let b = &w.b;
        let word = w.ballot_type();
        b.while_loop(
            &[self.lanes],
            |left| b.ne(left[0], b.int(word, 0)),
            |left| {
                visit(Self { lanes: left[0] }.first(w));
                [b.and(left[0], b.sub(left[0], b.int(word, 1)))]
            },
        );
    }

    /// Counts them all at once at a counter that they share, and gives each what it would have found there in its turn.
    pub fn count_up(self, w: &Writer, counts: MemoryId, counter: Value, is_member: Value) -> Value {
        let b = &w.b;
        let is_first = b.and(is_member, self.is_first(w));
        let before = b.atomic(Atomic::Add, counts, counter, Some(is_first), self.count(w));
        b.add(b.shuffle(before, self.first(w)), self.earlier(w).count(w))
    }
}

/// An element of a tile.
pub(super) struct Entry {
    pub element: Value,
    /// It is below the work-group's size.
    pub digit: Value,
    pub exists: Value,
}

/// The local memory that [`order_tile`] takes for each element.
pub(super) const RANK_BYTES: usize = 2;

/// The local memory that [`Counters`] take.
pub(super) fn counter_bytes(radix: usize, group: usize, lanes: usize) -> usize {
    (group / lanes * radix + group) * size_of::<i32>()
}

/// A counter for each digit and each sub-group. If each sub-group ranks a run of a tile, they order that by its digits, and
/// elements with the same digit keep their order.
#[derive(Clone, Copy)]
pub(super) struct Counters {
    counts: MemoryId,
    /// A power of two, from the lanes of a sub-group up to the work-group's size.
    radix: u32,
}

impl Counters {
    /// A barrier must follow.
    pub fn new(w: &Writer, radix: u32) -> Self {
        let b = &w.b;
        let group = w.geometry.group;
        let len = group / w.geometry.lanes * radix;
        let counts = b.local(DType::I32, len);
        for first in (0..len).step_by(group as usize) {
            b.store(counts, b.add(w.int(first), w.local_id()), None, b.int(Type::I32, 0));
        }
        Self { counts, radix }
    }

    fn own(self, w: &Writer, digit: Value) -> Value {
        w.at(w.sub_group_and_lane().0, w.int(self.radix), digit)
    }

    /// Counts an element in each lane where it exists. Gives how many of the sub-group's with its digit came before it.
    pub fn rank(self, w: &Writer, digit: Value, exists: Value) -> Value {
        let counter = self.own(w, digit);
        Peers::all(w, exists).alike(w, counter, self.radix.ilog2()).count_up(w, self.counts, counter, exists)
    }

    /// Ends the counting. Gives the range of the places whose digit is the work-item's id, in `I32`. It starts and ends with a barrier.
    pub fn scan(self, w: &Writer) -> [Value; 2] {
        let b = &w.b;
        let group = w.geometry.group;
        let is_digit = (self.radix < group).then(|| b.lt(w.local_id(), w.int(self.radix)));
        let of_sub_group = |nth| b.add(w.int(nth * self.radix), w.local_id());
        let column: Vec<Value> = (0..group / w.geometry.lanes).map(of_sub_group).collect();
        b.barrier();
        let own: Vec<Value> = column.iter().map(|&place| b.load(self.counts, place, is_digit)).collect();
        let total = own.iter().copied().reduce(|sum, count| b.add(sum, count)).expect("there is a sub-group");
        let start = sum_before(w, total);
        let mut next = start;
        for (&place, count) in column.iter().zip(own) {
            b.store(self.counts, place, is_digit, next);
            next = b.add(next, count);
        }
        b.barrier();
        [start, next]
    }

    /// The new place of an element that this sub-group has ranked.
    pub fn place(self, w: &Writer, digit: Value, rank: Value) -> Value {
        w.b.add(w.b.load(self.counts, self.own(w, digit), None), rank)
    }
}

/// The length of each sub-group's run in a tile of `count` elements.
pub(super) fn run_len(w: &Writer, count: Value) -> Value {
    let b = &w.b;
    let group = w.geometry.group;
    b.mul(b.div(b.add(count, w.int(group - 1)), w.int(group)), w.int(w.geometry.lanes))
}

/// Orders a tile of `count` elements, at most `size`, by their digits. Those with the same digit keep their order.
///
/// `read` gives the entry at a slot, if that is in the tile, and `put` gets each slot with its entry and its new place.
/// The result is that of [`Counters::scan`]. It reads only after a barrier, and has none after its puts.
pub(super) fn order_tile(
    w: &Writer,
    size: u32,
    count: Value,
    read: impl Fn(Value, Value) -> Entry,
    put: impl Fn(Value, &Entry, Value),
) -> [Value; 2] {
    let b = &w.b;
    let counters = Counters::new(w, w.geometry.group);
    let ranks = b.local(DType::I16, size);
    let (nth, lane) = w.sub_group_and_lane();
    let run = run_len(w, count);
    let along_run = |visit: &dyn Fn(Value, &Entry)| {
        b.for_loop([w.int(0), run, w.int(w.geometry.lanes)], &[], |done, _| {
            let slot = b.add(w.at(nth, run, done), lane);
            visit(slot, &read(slot, b.lt(slot, count)));
            []
        });
    };

    b.barrier();
    along_run(&|slot, entry| b.store(ranks, slot, Some(entry.exists), counters.rank(w, entry.digit, entry.exists)));
    let range = counters.scan(w);
    along_run(&|slot, entry| put(slot, entry, counters.place(w, entry.digit, b.load(ranks, slot, Some(entry.exists)))));
    range
}

/// Sorts one unsigned word of each work-item over the work-group, by a bitonic network. The words from `count` on must be
/// in their places already. It has barriers if that is more than a sub-group.
pub(super) fn sort_in_group(w: &Writer, word: Value, count: Value) -> Value {
    let b = &w.b;
    let group = w.geometry.group;
    let lanes = w.geometry.lanes;
    // Exchanges take turns at two halves, so that one barrier serves each.
    let exchange = b.local(b.type_of(word).dtype(), 2 * group);
    let mut half = 0;
    let mut word = word;
    for bits in 1..=group.ilog2() {
        let mut merge = || {
            let compare = |word, bit: u32| {
                // The first comparison mirrors the two sorted runs, so all go upwards.
                let distance = if bit + 1 == bits { (1 << bits) - 1 } else { 1 << bit };
                let other = if distance < lanes {
                    b.shuffle_xor(word, distance)
                } else {
                    half ^= group;
                    b.store(exchange, b.add(w.local_id(), w.int(half)), None, word);
                    b.barrier();
                    b.load(exchange, b.add(b.xor(w.local_id(), w.int(distance)), w.int(half)), None)
                };
                let is_upper = b.ne(b.and(w.local_id(), w.int(1 << bit)), w.int(0));
                b.select(is_upper, b.max(word, other), b.min(word, other))
            };
            [(0..bits).rev().fold(word, compare)]
        };
        let is_long = 1 << bits > lanes;
        word = if is_long { b.if_else(b.lt(w.int(1 << (bits - 1)), count), merge, || [word])[0] } else { merge()[0] };
    }
    word
}
