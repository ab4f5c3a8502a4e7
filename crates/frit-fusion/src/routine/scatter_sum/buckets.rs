//! The way through buckets: parts of the target whose sums fit in one work-group's local memory.
//!
//! A bucket is made of *granules* from all over the target, so that crowded places are shared out as a GPU's cache shares them.
//! The buckets take the granules in turn, and each element has a sum. In a very sparse target they go by a hash, and only
//! the places that occur have one. A *row* of up to three floats travels as one, but a hashed float travels alone.

use frit_ir::{Builder, Capabilities, DType, Type, Value};

use super::sums::RUN;
use super::table::ENTRY;
use super::{Class, Pass, SPARE_BYTES, STEPS, element_bytes, slots};
use crate::routine::fixed_point::limbs_and_width;
use crate::routine::{Array, Launches, Task};
use crate::size::Size;

/// The neighbouring rows that share a bucket, at most: a cache line or more.
pub(super) const GRANULE: usize = 32;
/// A short target has smaller granules, so that the buckets get at least so many each, and so about as much work.
const LEAST_GRANULES: usize = 16;
/// The floats that a work-item partitions. More wouldn't fit in its registers, and fewer would gain nothing.
const MOST_STEPS: usize = 16;
const LEAST_STEPS: u32 = 2;
/// A tile is made smaller if a bucket's run in it then still has so many values on average.
const LEAST_RUN: u32 = 24;
/// Runs that have fewer rows than this on average are read in shorter turns.
const MOST_BRIEF_RUN: usize = 4;
/// The list of a bucket's rare values takes this part of its local memory. Of 10^8 normal `f32`, a compute unit gets 1,200.
const ROOM_PER_LIST: usize = 12;
/// A row's offset in its bucket, or in its tile.
pub(super) const OFFSET: DType = DType::U16;
pub(super) const OFFSET_BITS: i64 = 16;
/// 2^32 over the golden ratio, whose multiples are spread evenly.
pub(super) const HASH_FACTOR: u64 = 0x9e37_79b9;

/// What the work-groups have room for, if each takes all of a compute unit's local memory.
#[derive(Clone, Copy)]
pub(super) struct Room {
    tile: TileRoom,
    bucket: BucketRoom,
}

#[derive(Clone, Copy, Debug, Hash)]
pub(in crate::routine) struct TileRoom {
    pub rows: u32,
    /// The floats in a row.
    pub width: u32,
    /// The most buckets: no more than the rows, so that a run has one on average.
    pub buckets: u32,
    /// The type of a row's *key*, which tells where it goes in the bucket: an offset, or its place if that is hashed.
    pub key: DType,
}

#[derive(Clone, Copy, Debug, Hash)]
pub(in crate::routine) struct BucketRoom {
    pub sums: u32,
    /// The rare values in its list.
    pub rare: u32,
    /// The floats in a row.
    pub width: u32,
    pub key: DType,
}

impl Room {
    /// That of a device, for `count` values in rows of `width` floats with such keys.
    pub fn of(device: &Capabilities, dtype: DType, count: Size, width: u32, key: DType) -> Option<Self> {
        let group = device.sure_group_size as usize;
        let bytes = device.local_memory_bytes.saturating_sub(SPARE_BYTES);
        let row_bytes = width as usize * dtype.real().size() + key.size();
        let sum_bytes = element_bytes(limbs_and_width(dtype, count).0) + if is_hashed(key) { key.size() } else { 0 };
        // There is room for at least half as many buckets as rows.
        let steps = (bytes / (row_bytes + size_of::<i32>() / 2) / group).min(MOST_STEPS / width as usize);
        let rows = group << steps.checked_ilog2()?;
        let buckets = rows.min((bytes - rows * row_bytes) / size_of::<i32>()) as u32 / RUN * RUN;
        let list_bytes = bytes / ROOM_PER_LIST;
        let granule = GRANULE * width as usize;
        let sums = ((bytes - list_bytes) / sum_bytes).min(1 << OFFSET_BITS) / granule * granule;
        let rare = (list_bytes / (dtype.real().size() + OFFSET.size())) as u32;
        let tile = TileRoom { rows: rows as u32, width, buckets, key };
        (sums > 2 * granule).then_some(Self { tile, bucket: BucketRoom { sums: sums as u32, rare, width, key } })
    }

    /// That for a sum for each of `len` elements, if it is enough.
    pub fn for_offsets(device: &Capabilities, dtype: DType, count: Size, width: u32, len: Size) -> Option<Self> {
        Self::of(device, dtype, count, width, OFFSET).filter(|room| len * dtype.parts() <= room.sums())
    }

    /// That for a slot for each of `count` single floats, if it is enough.
    pub fn for_slots(device: &Capabilities, dtype: DType, count: Size, key: DType) -> Option<Self> {
        Self::of(device, dtype, count, 1, key).filter(|room| slots::least(count) <= room.sums())
    }

    /// The sums of all buckets.
    pub fn sums(self) -> usize {
        self.tile.buckets as usize * self.bucket.sums as usize
    }
}

pub(super) fn is_hashed(key: DType) -> bool {
    key != OFFSET
}

impl TileRoom {
    /// Fits the tile to so many rows and buckets. Gives the work-group's size too.
    fn fitted(mut self, device: &Capabilities, usual_group: u32, count: Size, buckets: Size) -> (Self, u32) {
        let mut group = device.sure_group_size;
        // Several small groups in a compute unit take turns at memory, but cut the runs short.
        let small = self.rows / group * usual_group;
        let most_buckets = small * self.width / LEAST_RUN;
        if buckets <= most_buckets && small < self.rows {
            self = Self { rows: small, buckets: self.buckets.min(most_buckets).next_multiple_of(RUN), ..self };
            group = usual_group;
        }
        // Few rows take shorter tiles, so that all compute units get some.
        let groups = device.compute_units as usize * (device.sure_group_size / group) as usize;
        while self.rows > LEAST_STEPS.div_ceil(self.width) * group
            && count <= groups * self.rows as usize / 2
            && buckets <= self.rows / 2
        {
            self.rows /= 2;
        }
        (self, group)
    }
}

/// Finds a row's bucket, and the other way. Each turn through the buckets starts at another, so that
/// strides spread too. All numbers are `I32`.
pub(super) struct Interleaving {
    buckets: Value,
    granule_bits: Value,
}

impl Interleaving {
    pub fn new(b: &Builder, buckets: Value, granule_bits: Value) -> Self {
        Self { buckets: b.convert(Type::I32, buckets), granule_bits: b.convert(Type::I32, granule_bits) }
    }

    fn first_of(&self, b: &Builder, turn: Value) -> Value {
        let hash = b.mul(b.convert(Type::U32, turn), b.constant(Type::U32, HASH_FACTOR));
        b.convert(Type::I32, b.mul_high(hash, b.convert(Type::U32, self.buckets)))
    }

    /// A number that may be too low by the count of the buckets, as one of them.
    fn wrapped(&self, b: &Builder, number: Value) -> Value {
        b.select(b.lt(number, b.int(Type::I32, 0)), b.add(number, self.buckets), number)
    }

    /// An index's granule, and its place there.
    fn granule_and_rest(&self, b: &Builder, index: Value) -> (Value, Value) {
        let granule = b.shr(index, self.granule_bits);
        (granule, b.xor(index, b.shl(granule, self.granule_bits)))
    }

    /// A place's bucket, and its offset there.
    pub fn split(&self, b: &Builder, place: Value) -> [Value; 2] {
        let (granule, rest) = self.granule_and_rest(b, place);
        let turn = b.convert(Type::I32, b.div(b.convert(Type::U32, granule), b.convert(Type::U32, self.buckets)));
        let nth = b.sub(granule, b.mul(turn, self.buckets));
        [self.wrapped(b, b.sub(nth, self.first_of(b, turn))), b.or(b.shl(turn, self.granule_bits), rest)]
    }

    /// The place at an offset in a bucket.
    pub fn join(&self, b: &Builder, [bucket, offset]: [Value; 2]) -> Value {
        let (turn, rest) = self.granule_and_rest(b, offset);
        let nth = self.wrapped(b, b.sub(b.add(bucket, self.first_of(b, turn)), self.buckets));
        b.or(b.shl(b.add(b.mul(turn, self.buckets), nth), self.granule_bits), rest)
    }
}

impl Launches<'_> {
    /// Without the `old` elements, the target is written in place. With a verdict, nothing is done if the places ascend.
    pub(super) fn sum_in_buckets(
        &mut self,
        old: Option<&Array>,
        [places, values]: [&Array; 2],
        result: &Array,
        room: Room,
        verdict: Option<&Array>,
    ) {
        let key = room.tile.key;
        let row_width = room.tile.width;
        let count = values.len * values.dtype.parts() / row_width;
        let len = result.len * result.dtype.parts();
        let (limbs, width) = limbs_and_width(values.dtype, values.len);
        // A compute unit holds one bucket's work-group, so each takes as many buckets.
        let sums = if is_hashed(key) { slots::wanted(count) } else { len };
        let buckets = sums.div_ceil(room.bucket.sums).next_multiple_of(self.device.compute_units);
        let buckets = buckets.at_most(room.tile.buckets);
        let (tile, group) = room.tile.fitted(self.device, self.geometry.group, count, buckets);
        let tiles = count.div_ceil(tile.rows);
        let table_len = tiles * buckets;
        self.reach((tiles * tile.rows * row_width).at_least(table_len));
        let [bucket_len, granule_bits] = if is_hashed(key) {
            [slots::len(sums.div_ceil(buckets), room.bucket), GRANULE.ilog2().into()]
        } else {
            let rows = len.div_ceil(row_width);
            let granule = (rows / (buckets * LEAST_GRANULES)).between(1, GRANULE).previous_power_of_two();
            [rows.div_ceil(buckets * granule) * granule * row_width, granule.log2_ceil()]
        };

        let keys = self.temporary(key, count.next_multiple_of(RUN));
        let floats = self.temporary(values.dtype.real(), (count * row_width).next_multiple_of(RUN));
        let table = self.temporary(ENTRY, table_len);
        let exponents = self.temporary(DType::I32, tiles);
        let class = Class { dtype: values.dtype, places: places.dtype, limbs: limbs as u32 };
        let has_verdict = verdict.is_some();
        let partition = Task::ScatterSum(Pass::Partition { class, room: tile, has_verdict });
        let sorted = [&keys, &floats, &table, &exponents];
        let reads = Vec::from_iter([places, values].into_iter().chain(verdict));
        self.launch(partition, (tiles, group as usize), &reads, &sorted, &[count, buckets, granule_bits]);

        let class = Class { places: key, ..class };
        // A sub-group reads a run for each lane at a time, and more loads than those have rows would be wasted.
        let floats = if buckets * MOST_BRIEF_RUN > tile.rows { STEPS / 2 } else { STEPS } as u32;
        let steps = floats.div_ceil(row_width);
        let sum = Pass::BucketSum { class, room: room.bucket, steps, is_in_place: old.is_none(), has_verdict };
        let reads = Vec::from_iter(old.into_iter().chain(sorted).chain(verdict));
        let written = if old.is_none() { result.touched_by(values) } else { result.clone() };
        let scalars = [width, tiles, tile.rows.into(), buckets, bucket_len, len, granule_bits];
        self.launch(
            Task::ScatterSum(sum),
            (buckets, self.device.sure_group_size as usize),
            &reads,
            &[&written],
            &scalars,
        );
    }
}
