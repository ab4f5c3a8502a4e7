//! Scatter-add of floats on a GPU, with the same bits in every run. Atomics on floats have no order, and flush subnormals.
//!
//! Sums of integers don't depend on their order, so each value is added in fixed point. The *common* values, which are
//! within a few powers of two of the greatest, share its scale and are added exactly. Each *rare* one takes its scale from
//! its element's *peak*: the exponent of the greatest rare value that comes there.
//!
//! Where the sums fit in local memory, or are few enough for several copies, the values are added [directly](direct). So are
//! those for a dense target that is too long for buckets:
//!
//! | launch | its work |
//! |---|---|
//! | survey | finds the greatest exponent, and whether an old element is -0; zeroes the sums and the peaks |
//! | common sum | adds the common values, and finds the peaks, infinities and NaNs, and marks the rare values |
//! | rare sum | adds the rare values |
//! | rounding | adds both sums to the old elements |
//!
//! Other sums would crowd the cache, so they go through [buckets] and are never in global memory:
//!
//! | launch | its work |
//! |---|---|
//! | partition | finds the greatest exponents, and orders each tile of the values by bucket |
//! | bucket sum | adds a bucket's common values to its old elements, and then its rare ones |
//!
//! A *sparse* target has more elements than values. It goes through buckets too, and is written in place.
//!
//! The parts of a complex number count as two values, and as two elements.

mod add;
mod bucket_sum;
mod buckets;
mod direct;
mod input;
mod partition;
mod peaks;
mod runs;
mod slots;
mod sums;
mod survey;

use buckets::Room;
use direct::Own;
use frit_ir::{Capabilities, DType, Type};

use super::{Array, Launches, Writer};
use crate::describe::spec::WIDE_SIZE;
use crate::size::Size;

/// The values that a work-item loads together, to hide the latency. A power of two, and at most the bits of a byte.
const STEPS: usize = 4;
/// The local memory that is left for combining the sub-groups' numbers.
const SPARE_BYTES: usize = 1024;
/// A GPU adds to one address in turn, so few sums are each spread over several copies, up to so many in all.
/// Those still lie in its cache.
const MOST_PARTIAL_SUMS: usize = 1 << 17;
/// The values that a copy of a sum must get on average, to pay for clearing and reading it.
const LEAST_VALUES_PER_SUM: usize = 32;
/// Fewer copies gain nothing.
const LEAST_COPIES: usize = 4;
/// From so many elements for each value, most stay as they are, so the target is written in place. Without room for a sum
/// for each in the buckets, the global sums do well up to the second number.
const LEAST_ELEMENTS_PER_VALUE: [usize; 2] = [2, 4];
/// A target of up to so many elements is never written in place.
const MOST_ELEMENTS_OF_ANY_SUM: usize = 1 << 16;
/// A sum for each element costs less than a hash table up to so many of the target's bytes for each value.
const MOST_BYTES_PER_VALUE: usize = 48;

/// Whether a GPU's sum of `count` floats into `len` elements is best made in place.
pub fn sums_sparsely(device: &Capabilities, dtype: DType, len: usize, count: usize) -> bool {
    let has_room = Room::for_offsets(device, dtype, count.into(), len.into()).is_some();
    let least_per_value = LEAST_ELEMENTS_PER_VALUE[usize::from(!has_room)];
    len > MOST_ELEMENTS_OF_ANY_SUM.max(count.saturating_mul(least_per_value))
        && Room::of(device, dtype, count.into(), DType::I64).is_some()
}

/// The copies, a power of two, over which a GPU should spread `count` atomic updates of `len` elements.
pub fn scatter_copies(count: usize, len: usize) -> usize {
    copies(count.into(), len.max(1).into()).count()
}

fn copies(count: Size, len: Size) -> Size {
    let affordable = (count / LEAST_VALUES_PER_SUM).at_most(MOST_PARTIAL_SUMS) / len;
    if affordable < LEAST_COPIES { Size::ONE } else { affordable.previous_power_of_two() }
}

/// The bytes of a sum and its peak.
fn element_bytes(limbs: usize) -> usize {
    limbs * size_of::<i64>() + size_of::<i32>()
}

/// One of the kernels.
#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct Pass {
    stage: Stage,
    class: Class,
}

#[derive(Clone, Copy, Debug, Hash)]
enum Stage {
    Survey,
    CommonSum(Own),
    RareSum(Own),
    Rounding,
    Partition(Room),
    BucketSum { room: Room, is_in_place: bool },
}

/// All that the kernels depend on.
#[derive(Clone, Copy, Debug, Hash)]
struct Class {
    /// That of the values.
    dtype: DType,
    places: DType,
    /// Those of a fixed-point number.
    limbs: u32,
}

impl Launches<'_> {
    /// A sparse target's `result` is in the buffer of its old elements.
    pub(super) fn scatter_sum(&mut self, [old, places, values]: [&Array; 3], result: &Array, is_sparse: bool) {
        let device = self.device;
        let dtype = values.dtype;
        let room = Room::for_offsets(device, dtype, values.len, result.len);
        if is_sparse {
            let room = room.filter(|_| result.bytes() <= values.len * MOST_BYTES_PER_VALUE);
            let room = room.or_else(|| Room::of(device, dtype, values.len, self.geometry.ty.dtype()));
            return self.sum_in_buckets(None, [places, values], result, room.expect("a sparse sum has room"));
        }
        let own = self.own_room(values, result);
        let copies =
            if own.sums.is_some() { Size::ONE } else { copies(values.len * dtype.parts(), result.len * dtype.parts()) };
        match room.filter(|_| own.sums.is_none() && copies == 1) {
            Some(room) => self.sum_in_buckets(Some(old), [places, values], result, room),
            None => self.sum_directly([old, places, values], result, own, copies),
        }
    }

    /// Widens the indices if they must reach so far.
    fn reach(&mut self, len: Size) {
        if len >= WIDE_SIZE {
            self.geometry.ty = Type::I64;
        }
    }
}

impl Pass {
    pub fn kind(&self) -> &'static str {
        match self.stage {
            Stage::Survey => "exponent survey",
            Stage::CommonSum(_) => "common sum",
            Stage::RareSum(_) => "rare sum",
            Stage::Rounding => "rounding of sums",
            Stage::Partition(_) => "partition",
            Stage::BucketSum { .. } => "bucket sum",
        }
    }

    pub fn write(&self, w: &Writer) {
        match self.stage {
            Stage::Survey => survey::write(w, self.class),
            Stage::CommonSum(own) => add::common(w, self.class, own),
            Stage::RareSum(own) => add::rare(w, self.class, own),
            Stage::Rounding => add::round(w, self.class),
            Stage::Partition(room) => partition::write(w, self.class, room),
            Stage::BucketSum { room, is_in_place } => bucket_sum::write(w, self.class, room, is_in_place),
        }
    }
}
