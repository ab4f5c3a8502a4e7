//! How the [buckets](super::buckets) take the target's granules in turn. Each turn through them starts at another, so that
//! strides spread too.

use frit_ir::{Builder, DType, MemoryId, Type, Value};

use super::buckets::{BucketRoom, GRANULE};
use crate::routine::Writer;
use crate::routine::ranks::HASH_FACTOR;
use crate::size::Size;

/// A short target has smaller granules, so that a bucket gets at least so many. Where the places are in order, the buckets and
/// their sub-groups then have about as much work.
const LEAST_GRANULES: usize = 128;

/// The rows in a granule, if so many are shared among the buckets.
pub(super) fn granule(rows: Size, buckets: Size) -> Size {
    (rows / (buckets * LEAST_GRANULES)).between(1, GRANULE).previous_power_of_two()
}

/// Finds a row's bucket, and the other way. All numbers are `I32`, but for the reciprocal.
pub(super) struct Interleaving {
    buckets: Value,
    granule_bits: Value,
    /// Twice a number, times this and shifted by 32 and by so many more bits, is its quotient by the buckets.
    reciprocal: Value,
    shift: Value,
}

impl Interleaving {
    /// Its arguments. Each fits an `I32`, so the reciprocal lacks its top bit, which is always set.
    pub fn arguments(granule: Size, buckets: Size) -> [Size; 3] {
        let shift = buckets.log2_ceil();
        [granule.log2_ceil(), buckets.reciprocal(shift + 31) - (1u32 << 31), shift]
    }

    /// Declares them.
    pub fn new(w: &Writer, buckets: Value) -> Self {
        let b = &w.b;
        let [granule_bits, reciprocal, shift] = w.arguments();
        let [buckets, granule_bits, shift] = [buckets, granule_bits, shift].map(|x| b.convert(Type::I32, x));
        let reciprocal = b.or(b.convert(Type::U32, reciprocal), b.constant(Type::U32, 1 << 31));
        Self { buckets, granule_bits, reciprocal, shift }
    }

    fn first_of(&self, b: &Builder, turn: Value) -> Value {
        let hash = b.mul(b.convert(Type::U32, turn), b.constant(Type::U32, HASH_FACTOR));
        b.convert(Type::I32, b.mul_high(hash, b.convert(Type::U32, self.buckets)))
    }

    /// A number that may be too low by the count of the buckets, as one of them.
    fn wrapped(&self, b: &Builder, number: Value) -> Value {
        let [low, high] = [number, b.add(number, self.buckets)].map(|x| b.convert(Type::U32, x));
        b.convert(Type::I32, b.min(low, high))
    }

    /// A row's bucket, and its offset there.
    pub fn split(&self, b: &Builder, row: Value) -> [Value; 2] {
        let granule = b.shr(row, self.granule_bits);
        let scaled = b.mul_high(b.convert(Type::U32, b.add(granule, granule)), self.reciprocal);
        let turn = b.shr(b.convert(Type::I32, scaled), self.shift);
        let nth = b.sub(granule, b.mul(turn, self.buckets));
        let offset = b.add(row, b.shl(b.sub(turn, granule), self.granule_bits));
        [self.wrapped(b, b.sub(nth, self.first_of(b, turn))), offset]
    }

    /// How far the rows that a bucket has in a turn are from their offsets.
    fn distance(&self, b: &Builder, bucket: Value, turn: Value) -> Value {
        let nth = self.wrapped(b, b.sub(b.add(bucket, self.first_of(b, turn)), self.buckets));
        b.shl(b.sub(b.add(b.mul(turn, self.buckets), nth), turn), self.granule_bits)
    }
}

/// Where a work-group's granules are in the target, in local memory.
pub(super) struct Granules {
    distances: MemoryId,
    granule_bits: Value,
    /// The floats in a row.
    width: u32,
}

impl Granules {
    /// The local memory that each takes, and that a short target's take at most.
    pub const BYTES: usize = size_of::<i32>();
    pub const LEAST_BYTES: usize = 2 * LEAST_GRANULES * Self::BYTES;

    /// Those of a bucket of `len` floats. A barrier must follow.
    pub fn new(w: &Writer, room: BucketRoom, interleaving: Interleaving, len: Value) -> Self {
        let b = &w.b;
        let most = (room.sums / room.width / GRANULE as u32).max(2 * LEAST_GRANULES as u32);
        let granules =
            Self { distances: b.local(DType::I32, most), granule_bits: interleaving.granule_bits, width: room.width };
        w.share(w.index(granules.turn(b, len)), |turn, mask| {
            let [bucket, own] = [w.group_id(), turn].map(|x| b.convert(Type::I32, x));
            b.store(granules.distances, turn, mask, interleaving.distance(b, bucket, own));
        });
        granules
    }

    fn turn(&self, b: &Builder, offset: Value) -> Value {
        let row = b.div(b.convert(Type::U32, offset), b.int(Type::U32, self.width.into()));
        b.shr(b.convert(Type::I32, row), self.granule_bits)
    }

    /// The place of the float at an offset.
    pub fn place(&self, w: &Writer, offset: Value) -> Value {
        let distance = w.index(w.b.load(self.distances, self.turn(&w.b, offset), None));
        w.at(distance, w.int(self.width), offset)
    }
}
