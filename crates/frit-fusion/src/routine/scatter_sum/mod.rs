//! Scatter-add of floats on a GPU, with the same bits in every run. Atomics on floats have no order, and flush subnormals.
//!
//! Sums of integers don't depend on their order, so each value is added in fixed point. The *common* values, which are
//! within a few powers of two of the greatest, share its scale and are added exactly. Each *rare* one takes its scale from
//! its element's *peak*: the exponent of the greatest rare value that comes there.
//!
//! | launch | its work |
//! |---|---|
//! | survey | finds the greatest exponent, and whether an old element is -0; zeroes the sums and the peaks |
//! | partition | only if the sums are far larger than the cache: orders the values by bucket, a range of places whose sums fit |
//! | common sum | adds the common values, and finds the peaks, infinities and NaNs, and marks the rare values |
//! | rare sum | adds the rare values |
//! | rounding | adds both sums to the old elements |
//!
//! Sums of up to twice the cache take a *sweep* through all values for each range of places that fits. Reading
//! the values again hides behind the atomics. The parts of a complex number count as two values, and as two elements.

mod add;
mod input;
mod partition;
mod slots;
mod sums;
mod survey;

use frit_ir::{DType, Type};

use super::fixed_point::limbs_and_width;
use super::{Array, Launches, Task, Writer};
use crate::describe::spec::WIDE_SIZE;
use crate::size::Size;

/// The values that a work-item loads together, to hide the latency. A power of two, and at most the bits of a byte.
const STEPS: usize = 4;
/// The work-groups that fill a compute unit, in a launch whose groups loop.
const GROUPS_PER_UNIT: usize = 8;
/// The tiles that a work-group adds to global memory, at most. With more, the running groups would span too many buckets.
const MOST_TILES: usize = 4;
/// Up to this many elements are summed in local memory first. More would leave room for too few work-groups.
const LOCAL_ELEMENTS: usize = 2048;
/// A GPU adds to one address in turn, so few sums are each spread over several copies, up to so many in all.
const MOST_PARTIAL_SUMS: usize = 1 << 17;
/// The values that a copy of a sum must get on average, to pay for clearing and reading it.
const LEAST_VALUES_PER_SUM: usize = 32;
/// With this many values for each element, most leave its peak as it is, and a load that tells so saves an atomic.
const LEAST_VALUES_TO_PEEK: usize = 4;
/// The part of the shared cache that sums can count on, for each compute unit. An H100 has about twice as much.
const CACHE_BYTES_PER_UNIT: usize = 192 << 10;
/// Beyond so many sweeps, a partition costs less. With more than [`STEPS`], the marks would outnumber the values.
const MOST_SWEEPS: usize = 2;
/// The buckets whose sums fit in that cache together, since the running work-groups span several.
const CACHED_BUCKETS: usize = 8;
/// With fewer values for each compute unit, neither sweeps nor a partition pay.
const LEAST_BLOCKED_PER_UNIT: usize = 1 << 14;

/// One of the kernels.
#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct Pass {
    stage: Stage,
    class: Class,
}

#[derive(Clone, Copy, Debug, Hash)]
enum Stage {
    Survey { counts_buckets: bool },
    Partition,
    CommonSum,
    RareSum,
    Rounding,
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
        let units = self.device.compute_units as usize;
        let count = values.len * values.dtype.parts();
        let len = result.len * result.dtype.parts();
        let (limbs, width) = limbs_and_width(values.dtype, values.len);
        let element_bytes = limbs * size_of::<i64>() + size_of::<i32>();
        let target = if is_sparse {
            Target::Slots
        } else if len <= LOCAL_ELEMENTS && LOCAL_ELEMENTS * element_bytes <= self.device.usual_local_bytes() {
            Target::Local
        } else {
            Target::Global
        };
        let affordable_copies = (count / LEAST_VALUES_PER_SUM).at_most(MOST_PARTIAL_SUMS) / len;
        let copies = if target == Target::Global { affordable_copies.previous_power_of_two() } else { Size::ONE };
        let entry_count = if is_sparse { slots::entries(count) } else { Size::ZERO };
        let Tables { words, common, rare, peaks, entries, greatest } =
            self.tables(copies * len * limbs, len, entry_count, count);
        let index = self.geometry.ty.dtype();

        let mut class = Class { dtype: values.dtype, places: places.dtype, limbs: limbs as u32, target };
        // That of the kernels which read places that we have written, one for each part of a complex value.
        let real_class = Class { dtype: values.dtype.real(), places: index, ..class };
        let task = |stage, class| Task::ScatterSum(Pass { stage, class });
        let tile = group * STEPS;
        let most_groups = units * GROUPS_PER_UNIT;
        let cache_bytes = units * CACHE_BYTES_PER_UNIT;
        let is_blocked = target == Target::Global && count >= units * LEAST_BLOCKED_PER_UNIT;
        let ranges = if is_blocked { (len * element_bytes).div_ceil(cache_bytes) } else { Size::ONE };
        let is_partitioned = ranges > MOST_SWEEPS
            && partition::local_bytes(group, index, real_class.dtype) <= self.device.usual_local_bytes();
        let sweeps = if ranges > MOST_SWEEPS { Size::ONE } else { ranges };
        let bucket_len = len.div_ceil(group).at_least(cache_bytes / CACHED_BUCKETS / element_bytes);
        let bucket_bits = bucket_len.log2_ceil();
        let bucket_words = (2 * group * index.size()).div_ceil(size_of::<u64>());
        let buckets = is_partitioned.then(|| self.zeroed_words(bucket_words.into(), group).words_as(index));

        let surveyors = count.at_least(len).div_ceil(tile).at_most(most_groups.min(survey::most_groups(group)));
        let findings = self.temporary(DType::I32, surveyors);
        let mut reads = vec![values];
        reads.extend((!is_sparse).then_some(old).into_iter().chain(is_partitioned.then_some(places)));
        let mut writes = vec![&words, &findings];
        writes.extend(&buckets);
        let scalars = [count, len, words.len, surveyors * tile, bucket_bits];
        let stage = Stage::Survey { counts_buckets: is_partitioned };
        self.launch(task(stage, class), (surveyors, group), &reads, &writes, &scalars);

        let mut sent = [places.clone(), values.clone()];
        if let Some(buckets) = &buckets {
            sent = [self.temporary(index, count), self.temporary(real_class.dtype, count)];
            let shape = (count.div_ceil(group * partition::STEPS), group);
            let writes = [&sent[0], &sent[1], buckets];
            self.launch(task(Stage::Partition, class), shape, &[places, values], &writes, &[count, bucket_bits]);
            class = real_class;
        }
        let [places, values] = &sent;

        let tiles = count.div_ceil(tile);
        let even_share = tiles.div_ceil(most_groups);
        let share = if target == Target::Local { even_share } else { even_share.at_most(MOST_TILES) };
        let sweep_groups = tiles.div_ceil(share);
        let shape = (sweep_groups * sweeps, group);
        let local_copies = (Size::from(LOCAL_ELEMENTS) / len).at_most(self.geometry.lanes);
        let own_copies = if target == Target::Local { local_copies.previous_power_of_two() } else { copies };
        let peeks = target != Target::Global || count >= len * LEAST_VALUES_TO_PEEK;
        let marks = self.temporary(DType::U8, sweep_groups * sweeps * share * group);
        let slots = is_sparse.then(|| self.temporary(index, count));
        let mut writes = vec![&common, &peaks, &marks, &greatest];
        writes.extend(slots.iter().flat_map(|slots| [slots, &entries]));
        let shared = [count, len, width, own_copies, share * tile, sweep_groups];
        let own = [len.div_ceil(sweeps), u32::from(peeks).into(), surveyors, entry_count, (count + 1).log2_ceil()];
        let scalars = [&shared[..], &own].concat();
        self.launch(task(Stage::CommonSum, class), shape, &[places, values, &findings], &writes, &scalars);

        let reads = [slots.as_ref().unwrap_or(places), values, &peaks, &marks];
        self.launch(task(Stage::RareSum, class), shape, &reads, &[&rare], &shared);

        let mut reads = Vec::from_iter((!is_sparse).then_some(old));
        reads.extend([&greatest, &common, &rare, &peaks]);
        let class = Class { dtype: result.dtype, ..real_class };
        let shape = (len.div_ceil(group), group);
        self.launch(task(Stage::Rounding, class), shape, &reads, &[result], &[len, width, copies]);
    }

    /// Puts the tables in one buffer, to be zeroed together. Widens the indices if they or `count` need that.
    fn tables(&mut self, sum_words: Size, peaks: Size, entries: Size, count: Size) -> Tables {
        let peak_words = peaks.div_ceil(2);
        let other_words = sum_words * 2 + peak_words + 1;
        if count.at_least(other_words + entries) >= WIDE_SIZE {
            self.geometry.ty = Type::I64;
        }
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
            Stage::Survey { .. } => "exponent survey",
            Stage::Partition => "partition",
            Stage::CommonSum => "common sum",
            Stage::RareSum => "rare sum",
            Stage::Rounding => "rounding of sums",
        }
    }

    pub fn write(&self, w: &Writer) {
        match self.stage {
            Stage::Survey { counts_buckets } => survey::write(w, self.class, counts_buckets),
            Stage::Partition => partition::write(w, self.class),
            Stage::CommonSum => add::common(w, self.class),
            Stage::RareSum => add::rare(w, self.class),
            Stage::Rounding => add::round(w, self.class),
        }
    }
}
