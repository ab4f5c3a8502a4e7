//! The way through buckets: parts of the target whose sums fit in one work-group's local memory.
//!
//! A bucket is made of *granules* from all over the target, so that crowded places are shared out as a GPU's cache shares them.
//! The buckets take the granules in turn, and each element has a sum. In a very sparse target they go by a hash, and only
//! the places that occur have one.

use frit_ir::{Builder, Capabilities, DType, Type, Value};

use super::partition::MOST_RUN;
use super::{Class, Pass, SPARE_BYTES, Stage, element_bytes, slots};
use crate::routine::fixed_point::limbs_and_width;
use crate::routine::{Array, Launches, Task};
use crate::size::Size;

/// The neighbouring elements that share a bucket, at most: a cache line or more.
pub(super) const GRANULE: usize = 32;
/// A short target has smaller granules, so that the buckets get at least so many each, and so about as much work.
const LEAST_GRANULES: usize = 16;
/// The values that a work-item partitions. More wouldn't fit in its registers, and fewer would gain nothing.
const MOST_STEPS: usize = 16;
const LEAST_STEPS: usize = 2;
/// An element's offset in its bucket, and a value's in its tile.
pub(super) const OFFSET: DType = DType::U16;
pub(super) const OFFSET_BITS: i64 = 16;
/// 2^32 over the golden ratio, whose multiples are spread evenly.
pub(super) const HASH_FACTOR: u64 = 0x9e37_79b9;

/// What a work-group has room for. It takes all the local memory, since longer runs gain more than a second group would.
#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct Room {
    /// The values in a tile.
    pub tile: u32,
    /// The most buckets: no more than those values, so that a run has one on average, and at least half as many.
    pub buckets: u32,
    /// The sums in a bucket, at most.
    pub bucket: u32,
    /// The type of a value's *key*, which tells its element in the bucket: an offset, or its place if that is hashed.
    pub key: DType,
}

impl Room {
    /// That of a device, for `count` values with such keys.
    pub fn of(device: &Capabilities, dtype: DType, count: Size, key: DType) -> Option<Self> {
        let group = device.sure_group_size as usize;
        let bytes = device.local_memory_bytes.saturating_sub(SPARE_BYTES);
        let value_bytes = dtype.real().size() + key.size();
        let sum_bytes = element_bytes(limbs_and_width(dtype, count).0) + if key == OFFSET { 0 } else { key.size() };
        let tile = group << (bytes / (value_bytes + size_of::<i32>() / 2) / group).min(MOST_STEPS).checked_ilog2()?;
        let buckets = tile.min((bytes - tile * value_bytes) / size_of::<i32>()) / MOST_RUN * MOST_RUN;
        let bucket = (bytes / sum_bytes).min(1 << OFFSET_BITS) / GRANULE * GRANULE;
        (bucket > 2 * GRANULE).then_some(Self {
            tile: tile as u32,
            buckets: buckets as u32,
            bucket: bucket as u32,
            key,
        })
    }

    /// That for a sum for each of `len` elements, if it is enough.
    pub fn for_offsets(device: &Capabilities, dtype: DType, count: Size, len: Size) -> Option<Self> {
        Self::of(device, dtype, count, OFFSET)
            .filter(|room| len * dtype.parts() <= room.buckets as usize * room.bucket as usize)
    }

    pub fn is_hashed(self) -> bool {
        self.key != OFFSET
    }
}

/// Finds a place's bucket, and the other way. Each turn through the buckets starts at another, so that
/// strides spread too. All numbers are `I32`.
pub(super) struct Turns {
    buckets: Value,
    granule_bits: Value,
}

impl Turns {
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
    /// Without the `old` elements, the target is sparse and is written in place.
    pub(super) fn sum_in_buckets(
        &mut self,
        old: Option<&Array>,
        [places, values]: [&Array; 2],
        result: &Array,
        mut room: Room,
    ) {
        let group = self.device.sure_group_size as usize;
        let units = self.device.compute_units as usize;
        let count = values.len * values.dtype.parts();
        let len = result.len * result.dtype.parts();
        let (limbs, width) = limbs_and_width(values.dtype, values.len);
        // A compute unit holds one work-group, so each takes as many buckets.
        let sums = if room.is_hashed() { slots::wanted(count) } else { len };
        let buckets = sums.div_ceil(room.bucket as usize).next_multiple_of(units).at_most(room.buckets);
        let mut tile = room.tile as usize;
        // Few values take shorter tiles, so that all compute units get one.
        while tile > LEAST_STEPS * group && count <= units * tile / 2 && buckets <= tile / 2 {
            tile /= 2;
        }
        room.tile = tile as u32;
        let tiles = count.div_ceil(tile);
        let table_len = tiles * (buckets + 1);
        self.reach((tiles * tile).at_least(table_len));
        // The last number is the bits of a granule's length, or those of the rounds that a hash table takes.
        let [bucket_len, bits] = if room.is_hashed() {
            slots::len_and_round_bits(sums.div_ceil(buckets), room)
        } else {
            let granule = (len / (buckets * LEAST_GRANULES)).between(1, GRANULE).previous_power_of_two();
            [len.div_ceil(buckets * granule) * granule, granule.log2_ceil()]
        };

        let keys = self.temporary(room.key, count.next_multiple_of(MOST_RUN));
        let floats = self.temporary(values.dtype.real(), count.next_multiple_of(MOST_RUN));
        let table = self.temporary(OFFSET, table_len);
        let exponents = self.temporary(DType::I32, tiles);
        let class = Class { dtype: values.dtype, places: places.dtype, limbs: limbs as u32 };
        let partition = Task::ScatterSum(Pass { stage: Stage::Partition(room), class });
        let sorted = [&keys, &floats, &table, &exponents];
        self.launch(partition, (tiles, group), &[places, values], &sorted, &[count, buckets, bits]);

        let stage = Stage::BucketSum { room: Room { tile: 0, buckets: 0, ..room }, is_in_place: old.is_none() };
        let sum = Task::ScatterSum(Pass { stage, class: Class { places: room.key, ..class } });
        let reads = Vec::from_iter(old.into_iter().chain(sorted));
        let written = if old.is_none() { result.part(Size::ZERO, values.len) } else { result.clone() };
        let scalars = [width, tiles, tile.into(), buckets, bucket_len, len, bits];
        self.launch(sum, (buckets, group), &reads, &[&written], &scalars);
    }
}
