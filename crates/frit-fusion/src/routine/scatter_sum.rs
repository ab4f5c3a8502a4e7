//! Scatter-add of floats on a GPU, with the same bits in every run. Atomics on floats have no order, and flush subnormals.
//!
//! Sums of integers don't depend on their order, so each value is added in fixed point. The *common* values, which are
//! within a few powers of two of the greatest, share its scale and are added exactly. Each *rare* one takes its scale from
//! its element's *peak*: the exponent of the greatest rare value that comes there.
//!
//! | launch | its work |
//! |---|---|
//! | clearing | zeroes the sums, the peaks and the counters |
//! | survey | finds the greatest exponent, and whether an old element is -0 |
//! | partition | only if the sums outgrow the cache: orders the values by bucket, a range of places whose sums fit |
//! | common sum | adds the common values, and finds the peaks, infinities and NaNs, and marks the rare values |
//! | rare sum | adds the rare values |
//! | rounding | adds both sums to the old elements |
//!
//! The parts of a complex number count as two values, and as two elements.

use frit_ir::{Atomic, Builder, DType, MemoryId, Region, Type, Value};
use smallvec::smallvec;

use super::fixed_point::{FixedPoint, Float, limbs_and_width};
use super::fold::{Fold, of_lane};
use super::{Array, Launches, Task, Writer};
use crate::describe::spec::WIDE_SIZE;
use crate::operation::ElementOp;
use crate::size::Size;

/// The values that a work-item loads together, to hide the latency. A power of two, and at most the bits of a byte.
const STEPS: usize = 4;
/// The values that a work-item partitions. Longer tiles write longer runs, and take more local memory.
const PARTITION_STEPS: usize = 8;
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
/// The buckets whose sums fit in that cache together, since the running work-groups span several.
const CACHED_BUCKETS: usize = 8;
/// With fewer values for each compute unit, a partition doesn't pay for its launch.
const LEAST_PARTITIONED_PER_UNIT: usize = 1 << 14;
/// The hash table's entries for each value, which keep the probes short.
const ENTRIES_PER_VALUE: usize = 2;
/// 2^64 over the golden ratio, whose multiples are spread evenly.
const HASH_FACTOR: u64 = 0x9e37_79b9_7f4a_7c15;

/// A peak's flags for the infinities, above every exponent. A NaN sets both.
const POSITIVE_INFINITY: i64 = 1 << 16;
const NEGATIVE_INFINITY: i64 = 1 << 17;
/// The peak that only says that something other than -0 has come.
const LEAST_PEAK: i64 = 1;

/// The counters: the survey's two findings, then each bucket's values, then how many of those have been placed.
const GREATEST: u32 = 0;
const HAS_NEGATIVE_ZERO: u32 = 1;
const BUCKET_SIZES: u32 = 2;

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

/// What the launches share. All of it starts as zero.
struct Tables {
    common: Array,
    rare: Array,
    peaks: Array,
    counters: Array,
    /// The hash table, which is empty unless the target is sparse.
    entries: Array,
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
        let entry_count = if is_sparse { count * ENTRIES_PER_VALUE } else { Size::ZERO };
        let Tables { common, rare, peaks, counters, entries } =
            self.tables(copies * len * limbs, len, entry_count, count);
        let index = self.geometry.ty.dtype();

        let mut class = Class { dtype: values.dtype, places: places.dtype, limbs: limbs as u32, target };
        // That of the kernels which read places or slots that we have written, one for each part of a complex value.
        let real_class = Class { dtype: values.dtype.real(), places: index, ..class };
        let task = |stage, class| Task::ScatterSum(Pass { stage, class });
        let tile = group * STEPS;
        let most_groups = units * GROUPS_PER_UNIT;
        let cache_bytes = units * CACHE_BYTES_PER_UNIT;
        // Two more steps' worth leaves room for the partition's tables of buckets.
        let staged_bytes = group * (PARTITION_STEPS + 2) * (index.size() + real_class.dtype.size());
        let is_partitioned = target == Target::Global
            && len * element_bytes > cache_bytes
            && count >= units * LEAST_PARTITIONED_PER_UNIT
            && staged_bytes <= self.device.usual_local_bytes();
        let bucket_len = len.div_ceil(group).at_least(cache_bytes / CACHED_BUCKETS / element_bytes);
        let bucket_bits = bucket_len.log2_ceil();
        self.launch(
            task(Stage::Survey { counts_buckets: is_partitioned }, class),
            (count.at_least(len).div_ceil(tile).at_most(most_groups), group),
            &[places, values, old],
            &[&counters],
            &[count, len, (most_groups * tile).into(), bucket_bits],
        );

        let mut sent = [places.clone(), values.clone()];
        if is_partitioned {
            sent = [self.temporary(index, count), self.temporary(real_class.dtype, count)];
            let shape = (count.div_ceil(group * PARTITION_STEPS), group);
            let writes = [&sent[0], &sent[1], &counters];
            self.launch(task(Stage::Partition, class), shape, &[places, values], &writes, &[count, bucket_bits]);
            class = real_class;
        }
        let [places, values] = &sent;

        let tiles = count.div_ceil(tile);
        let even_share = tiles.div_ceil(most_groups);
        let share = if target == Target::Local { even_share } else { even_share.at_most(MOST_TILES) };
        let shape = (tiles.div_ceil(share), group);
        let local_copies = (Size::from(LOCAL_ELEMENTS) / len).at_most(self.geometry.lanes);
        let own_copies = if target == Target::Local { local_copies.previous_power_of_two() } else { copies };
        let peeks = target != Target::Global || count >= len * LEAST_VALUES_TO_PEEK;
        let marks = self.temporary(DType::U8, tiles * group);
        let slots = is_sparse.then(|| self.temporary(index, count));
        let mut writes = vec![&common, &peaks, &marks];
        writes.extend(slots.iter().flat_map(|slots| [slots, &entries]));
        let scalars = [count, len, width, own_copies, share * tile, u32::from(peeks).into()];
        self.launch(task(Stage::CommonSum, class), shape, &[places, values, &counters], &writes, &scalars);

        let rare_class = if is_sparse { real_class } else { class };
        let reads = [slots.as_ref().unwrap_or(places), values, &peaks, &marks];
        let scalars = [count, len, width, own_copies, share * tile];
        self.launch(task(Stage::RareSum, rare_class), shape, &reads, &[&rare], &scalars);

        let mut reads = vec![old, &counters, &common, &rare, &peaks];
        reads.extend(slots.iter().flat_map(|slots| [slots, places]));
        self.launch(
            task(Stage::Rounding, class),
            (len.div_ceil(group), group),
            &reads,
            &[result],
            &[len, width, copies],
        );
    }

    /// Puts the tables in one buffer, so that one launch clears them. Widens the indices if they or `count` need that.
    fn tables(&mut self, sum_words: Size, peaks: Size, entries: Size, count: Size) -> Tables {
        let group = self.geometry.group as usize;
        let peak_words = peaks.div_ceil(2);
        let counter_words = Size::from(BUCKET_SIZES as usize + 2 * group);
        let other_words = sum_words * 2 + peak_words + counter_words;
        if count.at_least(other_words + entries) >= WIDE_SIZE {
            self.geometry.ty = Type::I64;
        }
        let index = self.geometry.ty.dtype();
        let entry_words = (entries * index.size()).div_ceil(size_of::<u64>());
        let words = self.temporary(DType::U64, other_words + entry_words);
        self.launch(Task::Clear, (words.len.div_ceil(group), group), &[], &[&words], &[words.len]);
        let mut taken = Size::ZERO;
        let mut take = |len: Size, dtype: DType| {
            taken += len;
            words.part(taken - len, len).words_as(dtype)
        };
        // What is cleared last is likeliest to stay in the cache, and the rare sums are needed least.
        Tables {
            rare: take(sum_words, DType::I64),
            common: take(sum_words, DType::I64),
            peaks: take(peak_words, DType::I32),
            counters: take(counter_words, index),
            entries: take(entry_words, index),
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
            Stage::Survey { counts_buckets } => self.class.survey(w, counts_buckets),
            Stage::Partition => self.class.partition(w),
            Stage::CommonSum => self.class.sum_common(w),
            Stage::RareSum => self.class.sum_rare(w),
            Stage::Rounding => self.class.round(w),
        }
    }
}

/// What a value that isn't common makes of a peak.
fn peak_of(b: &Builder, x: &Float) -> Value {
    let int = |value| b.int(Type::I32, value);
    let infinity = b.select(x.is_negative, int(NEGATIVE_INFINITY), int(POSITIVE_INFINITY));
    let flags = b.select(x.fraction_is_zero, infinity, int(NEGATIVE_INFINITY | POSITIVE_INFINITY));
    b.select(x.is_finite, x.exponent, flags)
}

/// Raises a peak. A flag is above every exponent, so the two kinds of update can come in any order.
fn raise(b: &Builder, peaks: MemoryId, index: Value, mask: Value, peak: Value) {
    let is_flag = b.ge(peak, b.int(Type::I32, POSITIVE_INFINITY));
    b.atomic(Atomic::Max, peaks, index, Some(b.and(mask, b.not(is_flag))), peak);
    b.atomic(Atomic::Or, peaks, index, Some(b.and(mask, is_flag)), peak);
}

/// The common or the rare sums, as a work-group adds to them.
struct Sums {
    memory: MemoryId,
    /// The low and the high halves of the work-group's own limbs. GPUs emulate atomics of 64 bits on local memory.
    halves: Option<[MemoryId; 2]>,
    limbs: u32,
    len: Value,
    /// A power of two. Work-items take local copies in turn, and work-groups global ones.
    copies: Value,
}

impl Sums {
    /// Declares their buffer. A barrier must follow, if the target is local.
    fn new(w: &Writer, class: Class, len: Value, copies: Value) -> Self {
        let b = &w.b;
        let cleared = |()| {
            let half = b.local(DType::U32, LOCAL_ELEMENTS as u32 * class.limbs);
            let used = b.mul(b.mul(len, copies), w.int(class.limbs));
            w.share(used, |index, mask| b.store(half, index, mask, b.int(Type::U32, 0)));
            half
        };
        let halves = (class.target == Target::Local).then(|| [(); 2].map(cleared));
        Self { memory: b.buffer(DType::I64, true), halves, limbs: class.limbs, len, copies }
    }

    fn local_index(&self, w: &Writer, place: Value, copy: Value, nth: u32) -> Value {
        w.at(w.at(w.int(nth), self.len, place), self.copies, copy)
    }

    /// Adds a number, where the mask holds. Control must be uniform.
    fn add(&self, w: &Writer, place: Value, mask: Value, limbs: &[Value]) {
        let b = &w.b;
        let last_copy = b.sub(self.copies, w.int(1));
        if let Some([lows, highs]) = self.halves {
            return when(b, mask, || {
                for (&limb, nth) in limbs.iter().zip(0..) {
                    let index = self.local_index(w, place, b.and(w.local_id(), last_copy), nth);
                    let low = b.convert(Type::U32, limb);
                    let high = b.convert(Type::U32, b.shr(limb, b.int(Type::I64, 32)));
                    let before = b.atomic(Atomic::Add, lows, index, None, low);
                    let carry = b.select(b.lt(b.add(before, low), low), b.int(Type::U32, 1), b.int(Type::U32, 0));
                    b.atomic(Atomic::Add, highs, index, None, b.add(high, carry));
                }
            });
        }
        let element = w.at(b.and(w.group_id(), last_copy), self.len, place);
        let first = b.select(mask, b.mul(element, w.int(self.limbs)), w.int(-1));
        let add = |first: Value, nth: Value, limb: Value| {
            b.atomic(Atomic::Add, self.memory, b.add(first, nth), Some(b.ge(first, w.int(0))), limb);
        };
        let &[low, high] = limbs else {
            return limbs.iter().zip(0..).for_each(|(&limb, nth)| add(first, w.int(nth), limb));
        };
        // Two neighbours add one's number and then the other's, so that its limbs travel to memory together.
        let nth = b.and(w.local_id(), w.int(1));
        let is_even = b.eq(nth, w.int(0));
        let other_first = b.shuffle_xor(first, 1);
        let other_limb = b.shuffle_xor(b.select(is_even, high, low), 1);
        add(b.select(is_even, first, other_first), nth, b.select(is_even, low, other_limb));
        add(b.select(is_even, other_first, first), nth, b.select(is_even, other_limb, high));
    }

    /// Passes the work-group's own sums on, if it has any, after a barrier.
    fn finish(&self, w: &Writer) {
        let Some(halves) = self.halves else { return };
        let b = &w.b;
        let zero = b.int(Type::I64, 0);
        b.barrier();
        w.share(self.len, |place, mask| {
            for nth in 0..self.limbs {
                let total = b.for_loop([w.int(0), self.copies, w.int(1)], &[zero], |turn, total| {
                    // Neighbours start at different copies, which lie in different banks.
                    let copy = b.and(b.add(turn, place), b.sub(self.copies, w.int(1)));
                    let index = self.local_index(w, place, copy, nth);
                    let [low, high] = halves.map(|half| b.convert(Type::I64, b.load(half, index, mask)));
                    [b.add(total[0], b.or(b.shl(high, b.int(Type::I64, 32)), low))]
                })[0];
                let index = w.at(place, w.int(self.limbs), w.int(nth));
                b.atomic(Atomic::Add, self.memory, index, Some(b.ne(total, zero)), total);
            }
        });
    }
}

fn when(b: &Builder, condition: Value, code: impl FnOnce()) {
    b.join(condition, b.region(code).0, Region::default());
}

fn any(b: &Builder, conditions: impl IntoIterator<Item = Value>) -> Value {
    conditions.into_iter().fold(b.bool(false), |x, y| b.or(x, y))
}

/// Visits the work-group's `share` of the tiles. `visit` gets the work-item's positions, and the index of its marks.
fn for_tiles(w: &Writer, count: Value, share: Value, visit: impl FnOnce(&[(Value, Value)], Value)) {
    let b = &w.b;
    let start = b.mul(w.group_id(), share);
    let end = b.min(b.add(start, share), count);
    b.for_loop([start, end, w.int(w.geometry.group * STEPS as u32)], &[], |first, _| {
        visit(&positions(w, first, end, STEPS), b.add(b.shr(first, w.int(STEPS.ilog2())), w.local_id()));
        []
    });
}

/// A work-item's positions in a tile that starts at `first`, and whether each is below `end`.
fn positions(w: &Writer, first: Value, end: Value, steps: usize) -> Vec<(Value, Value)> {
    let position = |step| w.b.add(first, w.b.add(w.int(step * w.geometry.group), w.local_id()));
    (0..steps as u32).map(position).map(|position| (position, w.b.lt(position, end))).collect()
}

/// A place's bucket. The values that are dropped go with the first.
fn bucket(w: &Writer, place: Value, bucket_bits: Value) -> Value {
    w.b.shr(w.b.max(place, w.int(0)), bucket_bits)
}

/// The sum of the earlier work-items' numbers.
fn sum_before(w: &Writer, number: Value) -> Value {
    let fold = Fold { op: ElementOp::Add, dtype: w.geometry.ty.dtype() };
    let through = fold.scan_lanes(w, [number].into_iter().collect(), w.geometry.lanes);
    let (before, _) = fold.scan_sub_groups(w, &of_lane(w, &through, w.int(w.geometry.lanes - 1)));
    w.b.add(before[0], w.b.sub(through[0], number))
}

impl Class {
    /// The first two buffers of the kernels that read the values.
    fn places_and_values(self, b: &Builder) -> [MemoryId; 2] {
        [b.buffer(self.places, false), b.buffer(self.dtype.real(), false)]
    }

    /// The place of the value at a position, which is negative if the value is dropped.
    fn place(self, w: &Writer, places: MemoryId, position: Value, mask: Value) -> Value {
        let parts = w.int(self.dtype.parts() as u32);
        let (nth, part) = w.divide(position, parts);
        w.at(w.index(w.b.load(places, nth, Some(mask))), parts, part)
    }

    fn survey(self, w: &Writer, counts_buckets: bool) {
        let b = &w.b;
        let [count, len, stride, bucket_bits] = w.arguments();
        let [places, values] = self.places_and_values(b);
        let old = b.buffer(self.dtype.real(), false);
        let counters = b.buffer(w.geometry.ty.dtype(), true);
        let own_len = BUCKET_SIZES + if counts_buckets { w.geometry.group } else { 0 };
        let own = b.local(DType::I32, own_len);
        let zero = b.int(Type::I32, 0);
        let one = b.int(Type::I32, 1);
        w.share(w.int(own_len), |index, mask| b.store(own, index, mask, zero));
        b.barrier();

        let start = b.mul(w.group_id(), w.int(w.geometry.group * STEPS as u32));
        let greatest = b.for_loop([start, count, stride], &[zero], |first, greatest| {
            let tile = positions(w, first, count, STEPS);
            let exponents = tile.iter().map(|&(position, mask)| {
                let x = Float::new(b, b.load(values, position, Some(mask)));
                b.select(x.is_finite, x.exponent, zero)
            });
            let greatest = exponents.fold(greatest[0], |x, y| b.max(x, y));
            if counts_buckets {
                let places: Vec<_> = tile.iter().map(|&(at, mask)| (self.place(w, places, at, mask), mask)).collect();
                for (place, mask) in places {
                    b.atomic(
                        Atomic::Add,
                        own,
                        b.add(bucket(w, place, bucket_bits), w.int(BUCKET_SIZES)),
                        Some(mask),
                        one,
                    );
                }
            }
            [greatest]
        });
        b.atomic(Atomic::Max, own, w.int(GREATEST), None, greatest[0]);

        // A sparse target is too large to look through, so it is taken to have one.
        let has_negative_zero = match self.target {
            Target::Slots => b.bool(true),
            _ => b.for_loop([start, len, stride], &[b.bool(false)], |first, found| {
                let elements =
                    positions(w, first, len, STEPS).into_iter().map(|(at, mask)| b.load(old, at, Some(mask)));
                [elements.fold(found[0], |found, x| b.or(found, Float::new(b, x).is_negative_zero(b)))]
            })[0],
        };
        b.atomic(Atomic::Max, own, w.int(HAS_NEGATIVE_ZERO), Some(has_negative_zero), one);
        b.barrier();
        w.share(w.int(own_len), |index, mask| {
            let found = w.index(b.load(own, index, mask));
            let is_news = b.ne(found, w.int(0));
            let is_size = b.ge(index, w.int(BUCKET_SIZES));
            b.atomic(Atomic::Max, counters, index, Some(b.and(is_news, b.not(is_size))), found);
            b.atomic(Atomic::Add, counters, index, Some(b.and(is_news, is_size)), found);
        });
    }

    /// Orders a tile by bucket in local memory, and appends each run to its bucket. Each work-item looks after a bucket.
    fn partition(self, w: &Writer) {
        let b = &w.b;
        let index = w.geometry.ty.dtype();
        let group = w.geometry.group;
        let tile_len = group * PARTITION_STEPS as u32;
        let [count, bucket_bits] = w.arguments();
        let [places, values] = self.places_and_values(b);
        let [new_places, new_values, counters] = [index, self.dtype.real(), index].map(|dtype| b.buffer(dtype, true));
        let [staged_places, staged_values] = [index, self.dtype.real()].map(|dtype| b.local(dtype, tile_len));
        let runs = b.local(DType::I32, group);
        let distances = b.local(index, group);
        let own = w.local_id();
        b.store(runs, own, None, b.int(Type::I32, 0));
        b.barrier();

        let first = b.mul(w.group_id(), w.int(tile_len));
        let tile = positions(w, first, count, PARTITION_STEPS);
        let load =
            |&(at, mask): &(Value, Value)| [self.place(w, places, at, mask), b.load(values, at, Some(mask)), mask];
        let loaded: Vec<_> = tile.iter().map(load).collect();
        let rank = |&[place, _, mask]: &[Value; 3]| {
            b.atomic(Atomic::Add, runs, bucket(w, place, bucket_bits), Some(mask), b.int(Type::I32, 1))
        };
        let ranks: Vec<_> = loaded.iter().map(rank).collect();
        b.barrier();

        let run_len = w.index(b.load(runs, own, None));
        let has_run = Some(b.ne(run_len, w.int(0)));
        let placed = b.atomic(Atomic::Add, counters, b.add(own, w.int(BUCKET_SIZES + group)), has_run, run_len);
        let bucket_start = sum_before(w, b.load(counters, b.add(own, w.int(BUCKET_SIZES)), None));
        let run_start = sum_before(w, run_len);
        b.store(runs, own, None, b.convert(Type::I32, run_start));
        b.store(distances, own, None, b.sub(b.add(bucket_start, placed), run_start));
        b.barrier();

        for ([place, value, mask], rank) in loaded.into_iter().zip(ranks) {
            let staged = b.add(b.load(runs, bucket(w, place, bucket_bits), Some(mask)), rank);
            b.store(staged_places, staged, Some(mask), place);
            b.store(staged_values, staged, Some(mask), value);
        }
        b.barrier();
        for (staged, mask) in positions(w, w.int(0), b.sub(count, first), PARTITION_STEPS) {
            let mask = Some(mask);
            let place = b.load(staged_places, staged, mask);
            let position = b.add(staged, b.load(distances, bucket(w, place, bucket_bits), mask));
            b.store(new_places, position, mask, place);
            b.store(new_values, position, mask, b.load(staged_values, staged, mask));
        }
    }

    /// The slots of a work-item's values, or -1 for one that is dropped. An entry of the table is 0, or a slot plus 1.
    fn claim_slots(
        self,
        w: &Writer,
        [places, table]: [MemoryId; 2],
        count: Value,
        tile: &[(Value, Value)],
    ) -> Vec<Value> {
        let b = &w.b;
        let entries = b.mul(count, w.int(ENTRIES_PER_VALUE as u32));
        let wanted: Vec<_> = tile.iter().map(|&(position, mask)| self.place(w, places, position, mask)).collect();
        let home = |(&place, &(_, mask)): (&Value, &(Value, Value))| {
            let hash = b.mul(b.convert(Type::U64, place), b.constant(Type::U64, HASH_FACTOR));
            let entry = w.index(b.mul_high(hash, b.convert(Type::U64, entries)));
            b.select(b.and(mask, b.ge(place, w.int(0))), entry, w.int(-1))
        };
        // The state is each value's next entry, or -1 once it has a slot, and then the slots. All probe together.
        let initial: Vec<_> = wanted.iter().zip(tile).map(home).chain([w.int(-1); STEPS]).collect();
        let is_open = |entry: Value| b.ge(entry, w.int(0));
        let probe = |state: &[Value]| {
            let claim = |(&entry, &(position, _)): (&Value, &(Value, Value))| {
                b.compare_exchange(table, entry, Some(is_open(entry)), w.int(0), b.add(position, w.int(1)))
            };
            let owners: Vec<_> = state.iter().zip(tile).map(claim).collect();
            let mut next = state.to_vec();
            for (step, owner) in owners.into_iter().enumerate() {
                let is_taken = b.ne(owner, w.int(0));
                let slot = b.select(is_taken, b.sub(owner, w.int(1)), tile[step].0);
                let collides = b.and(is_taken, b.ne(self.place(w, places, slot, is_taken), wanted[step]));
                let following = b.add(state[step], w.int(1));
                next[step] = b.select(collides, b.select(b.eq(following, entries), w.int(0), following), w.int(-1));
                next[STEPS + step] = b.select(is_open(state[step]), slot, state[STEPS + step]);
            }
            next
        };
        b.while_loop(&initial, |state| any(b, state[..STEPS].iter().copied().map(is_open)), probe)[STEPS..].to_vec()
    }

    /// Adds the common values, raises the peaks, and marks the values that are left to add, with a bit for each.
    fn sum_common(self, w: &Writer) {
        let b = &w.b;
        let index = w.geometry.ty.dtype();
        let zero = b.int(Type::I32, 0);
        let [count, len, width, copies, share, peeks] = w.arguments();
        let [places, values] = self.places_and_values(b);
        let counters = b.buffer(index, false);
        let sums = Sums::new(w, self, len, copies);
        let peaks = b.buffer(DType::I32, true);
        let marks = b.buffer(DType::U8, true);
        let slots_and_table = (self.target == Target::Slots).then(|| [(); 2].map(|()| b.buffer(index, true)));
        let mut own_peaks = peaks;
        if self.target == Target::Local {
            own_peaks = b.local(DType::I32, LOCAL_ELEMENTS as u32);
            w.share(len, |place, mask| b.store(own_peaks, place, mask, zero));
            b.barrier();
        }
        let format = FixedPoint::new(b, self.dtype, self.limbs, width);
        let greatest = b.convert(Type::I32, b.load(counters, w.int(GREATEST), None));
        let has_negative_zero = b.ne(b.load(counters, w.int(HAS_NEGATIVE_ZERO), None), w.int(0));

        for_tiles(w, count, share, |tile, marks_index| {
            let floats: Vec<_> = tile.iter().map(|&(position, mask)| b.load(values, position, Some(mask))).collect();
            let places = match slots_and_table {
                Some([slots, table]) => {
                    let claimed = self.claim_slots(w, [places, table], count, tile);
                    tile.iter().zip(&claimed).for_each(|(&(at, mask), &slot)| b.store(slots, at, Some(mask), slot));
                    claimed
                }
                None => tile.iter().map(|&(position, mask)| self.place(w, places, position, mask)).collect(),
            };
            let mut notes = Vec::new();
            for ((float, place), &(_, mask)) in floats.into_iter().zip(places).zip(tile) {
                let x = Float::new(b, float);
                let is_kept = b.and(mask, b.ge(place, w.int(0)));
                let is_term = b.and(is_kept, b.not(x.is_zero(b)));
                let is_common = b.and(x.is_finite, format.is_exact(b, &x, greatest));
                sums.add(w, place, b.and(is_term, is_common), &format.limbs(b, &x, greatest, true));
                let is_rare = b.and(is_term, b.not(is_common));
                // To an element that is -0, it also matters whether anything else came.
                let changes_zero = b.and(b.and(is_kept, has_negative_zero), b.not(x.is_negative_zero(b)));
                notes.push(Note { x, place, is_rare, is_needed: b.or(is_rare, changes_zero) });
            }
            let marked = b.or_zeros(any(b, notes.iter().map(|note| note.is_needed)), || {
                smallvec![raise_peaks(b, &format, own_peaks, &notes, b.ne(peeks, w.int(0)))]
            });
            b.store(marks, marks_index, None, marked[0]);
        });
        sums.finish(w);
        if self.target == Target::Local {
            w.share(len, |place, mask| {
                let peak = b.load(own_peaks, place, mask);
                raise(b, peaks, place, b.ne(peak, zero), peak);
            });
        }
    }

    /// Adds the marked values. In a sparse target, the places that it reads are the slots.
    fn sum_rare(self, w: &Writer) {
        let b = &w.b;
        let [count, len, width, copies, share] = w.arguments();
        let [places, values] = self.places_and_values(b);
        let peaks = b.buffer(DType::I32, false);
        let marks = b.buffer(DType::U8, false);
        let sums = Sums::new(w, self, len, copies);
        if self.target == Target::Local {
            b.barrier();
        }
        let format = FixedPoint::new(b, self.dtype, self.limbs, width);
        let no_marks = b.int(Type::U32, 0);
        for_tiles(w, count, share, |tile, marks_index| {
            let marked = b.load(marks, marks_index, None);
            let masks: Vec<_> =
                (0..STEPS).map(|step| b.ne(b.and(marked, b.int(Type::U32, 1 << step)), no_marks)).collect();
            // Each value's place, and then its limbs.
            let terms = b.or_zeros(b.ne(marked, no_marks), || {
                let term = |(&(position, _), &mask): (&(Value, Value), &Value)| {
                    let x = Float::new(b, b.load(values, position, Some(mask)));
                    let place = self.place(w, places, position, mask);
                    let peak = b.load(peaks, place, Some(mask));
                    [place].into_iter().chain(format.limbs(b, &x, peak, false))
                };
                tile.iter().zip(&masks).flat_map(term).collect()
            });
            for term in terms.chunks(1 + self.limbs as usize) {
                let is_added = any(b, term[1..].iter().map(|&limb| b.ne(limb, b.int(Type::I64, 0))));
                sums.add(w, term[0], is_added, &term[1..]);
            }
        });
        sums.finish(w);
    }

    fn round(self, w: &Writer) {
        let b = &w.b;
        let index = w.geometry.ty.dtype();
        let real = self.dtype.real();
        let [len, width, copies] = w.arguments();
        let [old, counters, common, rare, peaks] =
            [real, index, DType::I64, DType::I64, DType::I32].map(|dtype| b.buffer(dtype, false));
        let position = w.global_id();
        let is_inside = b.lt(position, len);
        let mut slot = position;
        let mut place = position;
        if self.target == Target::Slots {
            slot = b.load(b.buffer(index, false), position, Some(is_inside));
            place = self.place(w, b.buffer(self.places, false), position, is_inside);
        }
        let result = b.buffer(real, true);
        let is_kept = b.and(is_inside, b.ge(slot, w.int(0)));
        let old = b.load(old, place, Some(is_kept));
        let peak = b.load(peaks, slot, Some(is_kept));
        let has_peak = b.ne(peak, b.int(Type::I32, 0));

        let format = FixedPoint::new(b, self.dtype, self.limbs, width);
        let total = |sums: MemoryId, mask: Value, scale: Value| {
            let zeros = vec![b.int(Type::I64, 0); self.limbs as usize];
            let limbs = b.for_loop([w.int(0), copies, w.int(1)], &zeros, |copy, limbs| {
                let limb = |nth| b.load(sums, w.at(w.at(copy, len, slot), w.int(self.limbs), w.int(nth)), Some(mask));
                limbs.iter().zip(0..self.limbs).map(|(&sum, nth)| b.add(sum, limb(nth))).collect::<Vec<_>>()
            });
            format.float(b, limbs.to_vec(), scale)
        };
        let greatest = b.convert(Type::I32, b.load(counters, w.int(GREATEST), None));
        let common = total(common, is_kept, greatest);
        let finite = b.add(common, b.or_zeros(has_peak, || smallvec![total(rare, has_peak, peak)])[0]);

        let float = |value| b.float(Type::of(real), value);
        let flagged = |flag, value| {
            let has_flag = b.ne(b.and(peak, b.int(Type::I32, flag)), b.int(Type::I32, 0));
            b.select(has_flag, float(value), float(0.0))
        };
        let infinite = b.add(flagged(POSITIVE_INFINITY, f64::INFINITY), flagged(NEGATIVE_INFINITY, f64::NEG_INFINITY));
        let sum = b.select(b.lt(peak, b.int(Type::I32, POSITIVE_INFINITY)), finite, infinite);
        let is_untouched = b.and(b.not(has_peak), b.eq(sum, float(0.0)));
        b.store(result, position, Some(is_inside), b.select(is_untouched, old, b.add(old, sum)));
    }
}

/// What the common sum has found out about a value.
struct Note {
    x: Float,
    /// Or the slot.
    place: Value,
    /// Whether it is rare or not finite, and goes anywhere.
    is_rare: Value,
    /// Whether its element's peak must show it.
    is_needed: Value,
}

/// Raises the peaks for a work-item's values, and gives its marks. A peak only grows, so a value that is negligible beside
/// the one that it sees needs no mark: the sums are the same whenever it looks.
fn raise_peaks(b: &Builder, format: &FixedPoint, peaks: MemoryId, notes: &[Note], peeks: Value) -> Value {
    let peek = |note: &Note| b.atomic_load(peaks, note.place, Some(b.and(note.is_needed, peeks)));
    let seen: Vec<_> = notes.iter().map(peek).collect();
    let mut marks = b.int(Type::U32, 0);
    for (step, (note, seen)) in notes.iter().zip(seen).enumerate() {
        let peak = b.select(note.is_rare, peak_of(b, &note.x), b.int(Type::I32, LEAST_PEAK));
        let is_news = b.select(note.x.is_finite, b.gt(peak, seen), b.ne(b.or(peak, seen), seen));
        raise(b, peaks, note.place, b.and(note.is_needed, is_news), peak);
        let is_left = b.and(b.and(note.is_rare, note.x.is_finite), b.not(format.is_negligible(b, &note.x, seen)));
        marks = b.select(is_left, b.or(marks, b.int(Type::U32, 1 << step)), marks);
    }
    marks
}
