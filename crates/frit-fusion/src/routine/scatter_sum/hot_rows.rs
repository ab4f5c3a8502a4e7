//! *Hot* rows: those of the target that get so many values that their buckets would be the last to end, as common words'
//! do in an embedding. A sample finds them. Their values go to a few *copies* in turn, which are then added to the target.
//!
//! A hash of a row's place gives its *slot*, which has one hot row at most. The copies count as places beyond the target.

use frit_ir::{Atomic, DType, MemoryId, Type, Value};

use super::Pass;
use super::buckets::GRANULE;
use super::input::{At, Input, positions};
use super::sums::{add_alone, clear, nothing};
use crate::routine::ranks::{HASH_FACTOR, Peers};
use crate::routine::{Array, Launches, Task, Writer};
use crate::size::Size;

pub(super) const SLOTS: u32 = 1024;
/// A row is hot if it comes so often among so many samples, which is about half of a bucket's share.
const SAMPLES: u32 = 2048;
const LEAST_COUNT: i64 = 5;
/// The samples are counted by two hashes, in so many counters each. The lesser count is seldom too high.
const COUNTERS: u32 = 1024;
/// The buckets over which a hot row is spread, at least. An H100 takes a piece in a bucket as fast as four atomics at one place.
const SPREAD: usize = 16;
/// With fewer pieces, even a hot row takes less time than the two launches.
const LEAST_PIECES: usize = 1 << 15;
const _: () = assert!(LEAST_PIECES / SPREAD >= SAMPLES as usize, "there is a row for each sample");

/// The places that the copies take, if a row fits a granule.
pub(super) const PLACES_FOR_SHORT_ROWS: usize = SLOTS as usize * SPREAD * GRANULE;

/// Whether it is worth looking for them among so many rows, of so many pieces each.
pub(super) fn are_sought(rows: Size, blocks: Size) -> bool {
    blocks < SPREAD && rows * blocks >= LEAST_PIECES
}

/// What the launches share.
pub(super) struct HotRows {
    /// The first place of each slot's row, or -1.
    pub slots: Array,
    pub sums: Array,
    /// The arguments of a [`Copies`].
    pub scalars: [Size; 3],
}

impl Launches<'_> {
    /// Finds them and clears their copies, for rows of `len` places and of `blocks` pieces.
    pub(super) fn find_hot_rows(&mut self, places: &Array, result: &Array, [len, blocks]: [Size; 2]) -> HotRows {
        let rows = places.len / len;
        let parts = result.dtype.parts();
        let real = result.dtype.real();
        let count = (Size::from(2 * SPREAD - 1) / blocks).previous_power_of_two();
        let pitch = (len * parts).next_multiple_of(GRANULE);
        let slots = self.temporary(self.geometry.ty.dtype(), SLOTS.into());
        let sums = self.temporary(real, count * pitch * SLOTS);
        let first = (result.len * parts).next_multiple_of(GRANULE);
        let task = Task::ScatterSum(Pass::HotRowSearch { places: places.dtype, real });
        let scalars = [first, count, pitch, rows / (SAMPLES / 2), len, parts.into()];
        self.launch(task, (Size::ONE, self.device.sure_group_size as usize), &[places], &[&slots, &sums], &scalars);
        HotRows { slots, sums, scalars: [first, count, pitch] }
    }

    pub(super) fn add_hot_rows(&mut self, hot: &HotRows, written: &Array, width: Size) {
        let group = self.geometry.group;
        let grid = (SLOTS.div_ceil(group / self.geometry.lanes).into(), group as usize);
        let task = Task::ScatterSum(Pass::HotRowSum(hot.sums.dtype));
        self.launch(task, grid, &[&hot.slots, &hot.sums], &[written], &[&hot.scalars[..], &[width]].concat());
    }
}

/// Where the copies are.
#[derive(Clone, Copy)]
pub(super) struct Copies {
    /// The place of the first.
    pub first: Value,
    /// Those of a slot, a power of two.
    count: Value,
    /// The places that one takes.
    pitch: Value,
}

/// Three parts of a place's hash, each below its bound, which is a power of two.
fn hashes(w: &Writer, place: Value) -> [Value; 3] {
    let b = &w.b;
    let mix = |x| b.mul(b.xor(x, b.shr(x, b.int(Type::U32, 15))), b.constant(Type::U32, HASH_FACTOR));
    let first = mix(b.convert(Type::U32, place));
    let second = mix(first);
    let top = |hash, bound: u32| w.index(b.shr(hash, b.int(Type::U32, (u32::BITS - bound.ilog2()).into())));
    [top(second, SLOTS), top(first, COUNTERS), b.add(top(mix(second), COUNTERS), w.int(COUNTERS))]
}

impl Copies {
    pub fn new(w: &Writer) -> Self {
        let [first, count, pitch] = w.arguments();
        Self { first, count, pitch }
    }

    fn offset(self, w: &Writer, slot: Value, copy: Value) -> Value {
        w.b.mul(w.at(slot, self.count, copy), self.pitch)
    }
}

/// Sends the hot rows' values to their copies.
#[derive(Clone, Copy)]
pub(super) struct Diversion {
    copies: Copies,
    stored: MemoryId,
    /// The slots in local memory.
    slots: MemoryId,
}

impl Diversion {
    /// Declares its arguments and its buffer.
    pub fn new(w: &Writer) -> Self {
        let index = w.geometry.ty.dtype();
        Self { copies: Copies::new(w), stored: w.b.buffer(index, false), slots: w.b.local(index, SLOTS) }
    }

    /// Reads the slots. It ends with a barrier.
    pub fn fetch(self, w: &Writer) {
        let b = &w.b;
        let own = positions(w, w.int(0), w.int(SLOTS), SLOTS.div_ceil(w.geometry.group) as usize);
        let places: Vec<_> = own.iter().map(|&(slot, _)| b.load(self.stored, slot, None)).collect();
        own.into_iter().zip(places).for_each(|((slot, _), place)| b.store(self.slots, slot, None, place));
        b.barrier();
    }

    /// Where the `nth` row of the values goes, given its own place. A negative one gives no place.
    pub fn divert(self, w: &Writer, nth: Value, place: Value) -> Value {
        let b = &w.b;
        let copies = self.copies;
        let slot = hashes(w, place)[0];
        let copy = b.add(copies.first, copies.offset(w, slot, b.and(nth, b.sub(copies.count, w.int(1)))));
        b.select(b.eq(b.load(self.slots, slot, None), place), copy, place)
    }
}

/// Has each sub-group's lanes go through `0..len`.
fn along_lanes(w: &Writer, len: Value, visit: impl FnOnce(Value)) {
    w.b.for_loop([w.sub_group_and_lane().1, len, w.int(w.geometry.lanes)], &[], |nth, _| {
        visit(nth);
        []
    });
}

/// Of a slot's hot rows, the one that comes most often gets it. Nothing here depends on the order of the atomics.
pub(super) fn write_search(w: &Writer, dtype: DType, real: DType) {
    let b = &w.b;
    let index = w.geometry.ty.dtype();
    let int = |value| b.int(Type::I32, value);
    let copies = Copies::new(w);
    let [spacing, len, parts] = w.arguments();
    let places = Input::new(w, 0, dtype, 1);
    let [slots, sums] = [index, real].map(|dtype| b.buffer(dtype, true));
    let [counters, best] = [2 * COUNTERS, SLOTS].map(|len| b.local(DType::I32, len));
    let winners = b.local(index, SLOTS);
    clear(w, &[counters], w.int(2 * COUNTERS), Type::I32);
    clear(w, &[best], w.int(SLOTS), Type::I32);

    // Each two samples lie somewhere in their stretch of the rows, so that no period in those hides a row. They are
    // neighbours, since one compute unit takes a while for each access.
    let own = positions(w, w.int(0), w.int(SAMPLES), SAMPLES.div_ceil(w.geometry.group) as usize);
    let site = |&(nth, _): &At| {
        let pair = b.shr(nth, w.int(1));
        let hash = b.mul(b.convert(Type::U32, pair), b.constant(Type::U32, HASH_FACTOR));
        let within = w.index(b.mul_high(hash, b.convert(Type::U32, b.sub(spacing, w.int(1)))));
        (b.mul(b.add(w.at(pair, spacing, within), b.and(nth, w.int(1))), len), b.bool(true))
    };
    let sampled = places.places(&own.iter().map(site).collect::<Vec<_>>());
    let sampled: Vec<At> = (sampled.into_iter().zip(&own))
        .map(|(place, &(_, exists))| (b.mul(place, parts), b.and(exists, b.ge(place, w.int(0)))))
        .collect();
    b.barrier();
    for &(place, exists) in &sampled {
        let [_, first, second] = hashes(w, place);
        [first, second]
            .into_iter()
            .for_each(|counter| _ = b.atomic(Atomic::Add, counters, counter, Some(exists), int(1)));
    }
    b.barrier();
    let bid = |(&(place, exists), &(nth, _)): (&At, &At)| {
        let [slot, first, second] = hashes(w, place);
        let count = b.min(b.load(counters, first, None), b.load(counters, second, None));
        let is_hot = b.and(exists, b.ge(count, int(LEAST_COUNT + i64::from(SAMPLES / COUNTERS))));
        let bid = b.add(b.mul(count, int(SAMPLES.into())), b.convert(Type::I32, nth));
        b.atomic(Atomic::Max, best, slot, Some(is_hot), bid);
        (place, slot, bid, is_hot)
    };
    let bids: Vec<_> = sampled.iter().zip(&own).map(bid).collect();
    w.share(w.int(SLOTS), |slot, mask| b.store(winners, slot, mask, w.int(-1)));
    b.barrier();
    for (place, slot, bid, is_hot) in bids {
        b.store(winners, slot, Some(b.and(is_hot, b.eq(b.load(best, slot, None), bid))), place);
    }
    b.barrier();

    let (sub_group, lane) = w.sub_group_and_lane();
    let lanes = w.int(w.geometry.lanes);
    b.for_loop([b.mul(sub_group, lanes), w.int(SLOTS), w.int(w.geometry.group)], &[], |first, _| {
        let winner = b.load(winners, b.add(first, lane), None);
        b.store(slots, b.add(first, lane), None, winner);
        Peers::all(w, b.ge(winner, w.int(0))).for_each(w, |nth| {
            let start = copies.offset(w, b.add(first, w.index(nth)), w.int(0));
            let zero = nothing(w, real);
            along_lanes(w, b.mul(copies.count, copies.pitch), |nth| b.store(sums, b.add(start, nth), None, zero));
        });
        []
    });
}

/// A sub-group adds a slot's copies to its row.
pub(super) fn write_sum(w: &Writer, real: DType) {
    let b = &w.b;
    let copies = Copies::new(w);
    let [width] = w.arguments();
    let [slots, sums] = [w.geometry.ty.dtype(), real].map(|dtype| b.buffer(dtype, false));
    let result = b.buffer(real, true);
    let slot = w.at(w.group_id(), w.int(w.geometry.group / w.geometry.lanes), w.sub_group_and_lane().0);
    let place = b.load(slots, slot, None);
    along_lanes(w, b.select(b.lt(place, w.int(0)), w.int(0), width), |column| {
        let load = |copy: u32| {
            let exists = b.lt(w.int(copy), copies.count);
            let offset = copies.offset(w, slot, b.select(exists, w.int(copy), w.int(0)));
            b.select(exists, b.load(sums, b.add(offset, column), None), nothing(w, real))
        };
        let sum = (0..SPREAD as u32).map(load).collect::<Vec<_>>().into_iter().reduce(|x, y| b.add(x, y));
        add_alone(w, result, b.add(place, column), b.bool(true), sum.expect("there is a copy"));
    });
}
