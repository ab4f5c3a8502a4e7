//! The way through buckets: parts of the target whose sums fit in one work-group's local memory.
//!
//! The buckets take the target's *granules* in turn, so that crowded places are shared out as a GPU's cache shares them.

use frit_ir::{Builder, Capabilities, DType, Type, Value};

use super::{Class, Pass, Stage, Target, element_bytes};
use crate::routine::fixed_point::limbs_and_width;
use crate::routine::{Array, Launches, Task};
use crate::size::Size;

/// The neighbouring elements that share a bucket: at least a cache line.
const GRANULE: usize = 32;
/// The values that a work-item partitions, at most. More wouldn't fit in its registers.
const MOST_STEPS: usize = 16;
/// The local memory that is left for combining the sub-groups' numbers.
const SPARE_BYTES: usize = 1024;
/// An element's offset in its bucket, and a value's in its tile.
pub(super) const OFFSET: DType = DType::U16;
pub(super) const OFFSET_BITS: i64 = 16;
/// 2^32 over the golden ratio, whose multiples are spread evenly.
const HASH_FACTOR: u64 = 0x9e37_79b9;

/// What a work-group has room for. It takes all the local memory, since longer runs gain more than a second group would.
#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct Room {
    /// The values in a tile. There are at most as many buckets, so that a run has a value on average.
    pub tile: u32,
    /// The elements in a bucket, at most.
    pub bucket: u32,
}

impl Room {
    /// That of a device, if it is enough for `count` values and a target of `len` elements.
    pub fn of(device: &Capabilities, dtype: DType, count: Size, len: Size) -> Option<Self> {
        let group = device.sure_group_size as usize;
        let bytes = device.local_memory_bytes.saturating_sub(SPARE_BYTES);
        let value_bytes = dtype.real().size() + OFFSET.size() + size_of::<i32>();
        let sum_bytes = element_bytes(limbs_and_width(dtype, count).0);
        let tile = group << (bytes / value_bytes / group).min(MOST_STEPS).checked_ilog2()?;
        let bucket = (bytes / sum_bytes).min(1 << OFFSET_BITS) / GRANULE * GRANULE;
        (len * dtype.parts() <= tile * bucket).then_some(Self { tile: tile as u32, bucket: bucket as u32 })
    }
}

/// Finds a place's bucket, and the other way. Each turn through the buckets starts at another, so that strides spread too.
pub(super) struct Buckets {
    /// An `I32`, a power of two.
    pub count: Value,
    bits: Value,
}

impl Buckets {
    pub fn new(b: &Builder, bits: Value) -> Self {
        let bits = b.convert(Type::I32, bits);
        Self { count: b.shl(b.int(Type::I32, 1), bits), bits }
    }

    fn first_of(&self, b: &Builder, turn: Value) -> Value {
        let hash = b.mul(b.convert(Type::U32, turn), b.constant(Type::U32, HASH_FACTOR));
        let dropped = b.convert(Type::U32, b.sub(b.int(Type::I32, 32), self.bits));
        b.convert(Type::I32, b.shr(hash, dropped))
    }

    fn wrapped(&self, b: &Builder, number: Value) -> Value {
        b.and(number, b.sub(self.count, b.int(Type::I32, 1)))
    }

    /// A place's bucket, and its offset there. All are `I32`.
    pub fn split(&self, b: &Builder, place: Value) -> [Value; 2] {
        let (granule, rest) = granule_and_rest(b, place);
        let turn = b.shr(granule, self.bits);
        [self.wrapped(b, b.add(granule, self.first_of(b, turn))), in_granule(b, turn, rest)]
    }

    /// The place at an offset in a bucket.
    pub fn join(&self, b: &Builder, [bucket, offset]: [Value; 2]) -> Value {
        let (turn, rest) = granule_and_rest(b, offset);
        let nth = self.wrapped(b, b.sub(bucket, self.first_of(b, turn)));
        in_granule(b, b.or(b.shl(turn, self.bits), nth), rest)
    }
}

fn granule_and_rest(b: &Builder, index: Value) -> (Value, Value) {
    (b.shr(index, b.int(Type::I32, GRANULE.ilog2().into())), b.and(index, b.int(Type::I32, GRANULE as i64 - 1)))
}

fn in_granule(b: &Builder, granule: Value, rest: Value) -> Value {
    b.or(b.shl(granule, b.int(Type::I32, GRANULE.ilog2().into())), rest)
}

impl Launches<'_> {
    pub(super) fn sum_in_buckets(&mut self, [old, places, values]: [&Array; 3], result: &Array, room: Room) {
        let group = self.device.sure_group_size as usize;
        let tile = room.tile as usize;
        let count = values.len * values.dtype.parts();
        let len = result.len * result.dtype.parts();
        let (limbs, width) = limbs_and_width(values.dtype, values.len);
        let least_buckets = (self.device.compute_units as usize + 1).min(tile);
        let needed_buckets = len.div_ceil(room.bucket as usize).at_least(least_buckets);
        let buckets = (needed_buckets * 2 - 1).previous_power_of_two();
        let bucket_len = len.div_ceil(buckets * GRANULE) * GRANULE;
        let tiles = count.div_ceil(tile);
        let table_len = tiles * (buckets + 1);
        self.reach((tiles * tile).at_least(table_len));

        let greatest = self.zeroed_words(Size::ONE, self.geometry.group as usize).words_as(DType::I32);
        let offsets = self.temporary(OFFSET, count);
        let floats = self.temporary(values.dtype.real(), count);
        let table = self.temporary(OFFSET, table_len);
        let class = Class { dtype: values.dtype, places: places.dtype, limbs: limbs as u32, target: Target::Local };
        let partition = Task::ScatterSum(Pass { stage: Stage::Partition(room), class });
        let sorted = [&offsets, &floats, &table, &greatest];
        self.launch(partition, (tiles, group), &[places, values], &sorted, &[count, buckets.log2_ceil()]);

        let sum = Task::ScatterSum(Pass { stage: Stage::BucketSum(room), class: Class { places: OFFSET, ..class } });
        let reads = [&[old], &sorted[..]].concat();
        self.launch(sum, (buckets, group), &reads, &[result], &[len, width, tiles, buckets.log2_ceil(), bucket_len]);
    }
}
