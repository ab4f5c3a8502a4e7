//! Scatter-add of floats on a GPU, with the same bits in every run. Atomics on floats have no order, and flush subnormals.
//!
//! Sums of integers don't depend on their order, so each value is added in fixed point. The *common* values, which are
//! within a few powers of two of the greatest, share its scale and are added exactly. Each *rare* one takes its scale from
//! its element's *peak*: the exponent of the greatest rare value that comes there.
//!
//! Where the sums fit in local memory, or are few enough for several copies, the values are added as they come. So are those for a
//! sparse target, and for one that is too large for buckets:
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
//! | partition | finds the greatest exponent, and orders each tile of the values by bucket |
//! | bucket sum | adds a bucket's common values to its old elements, and then its rare ones |
//!
//! The parts of a complex number count as two values, and as two elements.

mod add;
mod bucket_sum;
mod buckets;
mod input;
mod partition;
mod peaks;
mod slots;
mod sums;
mod survey;

use buckets::Room;
use frit_ir::{Capabilities, DType, Type};

use super::fixed_point::limbs_and_width;
use super::{Array, Launches, Task, Writer};
use crate::describe::spec::WIDE_SIZE;
use crate::size::Size;

/// The values that a work-item loads together, to hide the latency. A power of two, and at most the bits of a byte.
const STEPS: usize = 4;
/// The work-groups that fill a compute unit, in a launch whose groups loop.
const GROUPS_PER_UNIT: usize = 8;
/// The tiles that a work-group adds to global memory, at most. More groups even out the compute units' work.
const MOST_TILES: usize = 4;
/// Up to this many elements are summed in local memory first. More would leave room for too few work-groups.
const LOCAL_ELEMENTS: usize = 2048;
/// A GPU adds to one address in turn, so few sums are each spread over several copies, up to so many in all.
const MOST_PARTIAL_SUMS: usize = 1 << 17;
/// The values that a copy of a sum must get on average, to pay for clearing and reading it.
const LEAST_VALUES_PER_SUM: usize = 32;
/// With this many values for each element, most leave its peak as it is, and a load that tells so saves an atomic.
const LEAST_VALUES_TO_PEEK: usize = 4;
/// With fewer copies, buckets serve crowded places as well.
const LEAST_COPIES: usize = 4;
/// Work for each element costs less than a hash table up to so many of the target's bytes for each value, through buckets.
const MOST_BYTES_PER_VALUE: usize = 256;
/// Without buckets, it does up to so many elements for each value.
const MOST_ELEMENTS_PER_VALUE: usize = 4;
/// Up to so many elements, it always does.
const MOST_ELEMENTS_OF_ANY_SUM: usize = 1 << 16;

/// Whether a GPU's sum of `count` floats into `len` elements takes a hash table of the places.
pub fn sums_sparsely(device: &Capabilities, dtype: DType, len: usize, count: usize) -> bool {
    let has_room = Room::of(device, dtype, count.into(), len.into()).is_some();
    let most_per_value = if has_room { MOST_BYTES_PER_VALUE / dtype.real().size() } else { MOST_ELEMENTS_PER_VALUE };
    len > MOST_ELEMENTS_OF_ANY_SUM.max(count.saturating_mul(most_per_value))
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
    CommonSum,
    RareSum,
    Rounding,
    Partition(Room),
    BucketSum(Room),
}

/// Where a value is added.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
enum Target {
    /// At its place in local memory, which the work-group adds to the sums in the end.
    Local,
    /// At its place, in the work-group's copy of the sums.
    Global,
    /// At its *slot*: the position of one of the values that have its place, on which a hash table lets them agree.
    Slots,
}

/// All that the kernels depend on.
#[derive(Clone, Copy, Debug, Hash)]
struct Class {
    /// That of the values.
    dtype: DType,
    places: DType,
    /// Those of a fixed-point number.
    limbs: u32,
    target: Target,
}

impl Array {
    /// The same `u64` words, as elements of another type.
    fn words_as(&self, dtype: DType) -> Self {
        let scale = self.dtype.size() / dtype.size();
        Self {
            dtype,
            offset: self.offset * scale,
            len: self.len * scale,
            capacity: self.capacity * scale,
            ..self.clone()
        }
    }
}

/// What the launches share. The survey zeroes it, as `words`.
struct Tables {
    words: Array,
    common: Array,
    rare: Array,
    peaks: Array,
    /// The hash table, which is empty unless the target is sparse.
    entries: Array,
    /// Where the common sum leaves the greatest exponent.
    greatest: Array,
}

impl Launches<'_> {
    pub(super) fn scatter_sum(&mut self, [old, places, values]: [&Array; 3], result: &Array, is_sparse: bool) {
        let group = self.geometry.group as usize;
        let count = values.len * values.dtype.parts();
        let len = result.len * result.dtype.parts();
        let (limbs, width) = limbs_and_width(values.dtype, values.len);
        let target = if is_sparse {
            Target::Slots
        } else if len <= LOCAL_ELEMENTS && LOCAL_ELEMENTS * element_bytes(limbs) <= self.device.usual_local_bytes() {
            Target::Local
        } else {
            Target::Global
        };
        let affordable_copies = (count / LEAST_VALUES_PER_SUM).at_most(MOST_PARTIAL_SUMS) / len;
        let copies = if target == Target::Global { affordable_copies.previous_power_of_two() } else { Size::ONE };
        if target == Target::Global
            && copies < LEAST_COPIES
            && let Some(room) = Room::of(self.device, values.dtype, values.len, result.len)
        {
            return self.sum_in_buckets([old, places, values], result, room);
        }
        let entry_count = if is_sparse { slots::entries(count) } else { Size::ZERO };
        let Tables { words, common, rare, peaks, entries, greatest } =
            self.tables(copies * len * limbs, len, entry_count, count);
        let index = self.geometry.ty.dtype();
        let class = Class { dtype: values.dtype, places: places.dtype, limbs: limbs as u32, target };
        let task = |stage, class| Task::ScatterSum(Pass { stage, class });
        let tile = group * STEPS;
        let most_groups = self.device.compute_units as usize * GROUPS_PER_UNIT;

        let surveyors = count.at_least(len).div_ceil(tile).at_most(most_groups.min(survey::most_groups(group)));
        let findings = self.temporary(DType::I32, surveyors);
        let reads = Vec::from_iter([values].into_iter().chain((!is_sparse).then_some(old)));
        let scalars = [count, len, words.len, surveyors * tile];
        self.launch(task(Stage::Survey, class), (surveyors, group), &reads, &[&words, &findings], &scalars);

        let tiles = count.div_ceil(tile);
        let even_share = tiles.div_ceil(most_groups);
        let share = if target == Target::Local { even_share } else { even_share.at_most(MOST_TILES) };
        let groups = tiles.div_ceil(share);
        let local_copies = (Size::from(LOCAL_ELEMENTS) / len).at_most(self.geometry.lanes);
        let own_copies = if target == Target::Local { local_copies.previous_power_of_two() } else { copies };
        let peeks = target != Target::Global || count >= len * LEAST_VALUES_TO_PEEK;
        let marks = self.temporary(DType::U8, groups * share * group);
        let slots = is_sparse.then(|| self.temporary(index, count));
        let mut writes = vec![&common, &peaks, &marks, &greatest];
        writes.extend(slots.iter().flat_map(|slots| [slots, &entries]));
        let shared = [count, len, width, own_copies, share * tile];
        let own = [u32::from(peeks).into(), surveyors, entry_count, (count + 1).log2_ceil()];
        let scalars = [&shared[..], &own].concat();
        self.launch(task(Stage::CommonSum, class), (groups, group), &[places, values, &findings], &writes, &scalars);

        let reads = [slots.as_ref().unwrap_or(places), values, &peaks, &marks];
        self.launch(task(Stage::RareSum, class), (groups, group), &reads, &[&rare], &shared);

        let mut reads = Vec::from_iter((!is_sparse).then_some(old));
        reads.extend([&greatest, &common, &rare, &peaks]);
        let class = Class { places: index, ..class };
        let shape = (len.div_ceil(group), group);
        self.launch(task(Stage::Rounding, class), shape, &reads, &[result], &[len, width, copies]);
    }

    /// Widens the indices if they must reach so far.
    fn reach(&mut self, len: Size) {
        if len >= WIDE_SIZE {
            self.geometry.ty = Type::I64;
        }
    }

    /// Puts the tables in one buffer, to be zeroed together. Widens the indices if they or `count` need that.
    fn tables(&mut self, sum_words: Size, peaks: Size, entries: Size, count: Size) -> Tables {
        let peak_words = peaks.div_ceil(2);
        let other_words = sum_words * 2 + peak_words + 1;
        self.reach(count.at_least(other_words + entries));
        let index = self.geometry.ty.dtype();
        let entry_words = (entries * index.size()).div_ceil(size_of::<u64>());
        let words = self.temporary(DType::U64, other_words + entry_words);
        let mut taken = Size::ZERO;
        let mut take = |len: Size, dtype: DType| {
            taken += len;
            words.part(taken - len, len).words_as(dtype)
        };
        // What is zeroed last is likeliest to stay in the cache, and the rare sums are needed least.
        Tables {
            rare: take(sum_words, DType::I64),
            common: take(sum_words, DType::I64),
            peaks: take(peak_words, DType::I32),
            entries: take(entry_words, index),
            greatest: take(Size::ONE, DType::I32),
            words,
        }
    }
}

impl Pass {
    pub fn kind(&self) -> &'static str {
        match self.stage {
            Stage::Survey => "exponent survey",
            Stage::CommonSum => "common sum",
            Stage::RareSum => "rare sum",
            Stage::Rounding => "rounding of sums",
            Stage::Partition(_) => "partition",
            Stage::BucketSum(_) => "bucket sum",
        }
    }

    pub fn write(&self, w: &Writer) {
        match self.stage {
            Stage::Survey => survey::write(w, self.class),
            Stage::CommonSum => add::common(w, self.class),
            Stage::RareSum => add::rare(w, self.class),
            Stage::Rounding => add::round(w, self.class),
            Stage::Partition(room) => partition::write(w, self.class, room),
            Stage::BucketSum(room) => bucket_sum::write(w, self.class, room),
        }
    }
}
