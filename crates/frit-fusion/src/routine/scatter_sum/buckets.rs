//! The way through buckets: parts of the target whose sums fit in one work-group's local memory.
//!
//! A bucket is made of *granules* from all over the target, so that crowded places are shared out as a GPU's cache shares them.
//! The buckets take the granules in turn, and each element has a sum. In a very sparse target they go by a hash, and only
//! the places that occur have one. A *row* of up to three floats travels as one, but a hashed float travels alone.

use frit_ir::{Capabilities, DType};

use super::interleaving::{self, Granules, Interleaving};
use super::rare_list::crowding_lanes;
use super::runs::key_word;
use super::sums::RUN;
use super::table::ENTRY;
use super::{Class, Pass, SPARE_BYTES, STEPS, element_bytes, slots};
use crate::routine::fixed_point::limbs_and_width;
use crate::routine::{Array, Launches, Task};
use crate::size::Size;

/// The neighbouring rows that share a bucket, at most: a cache line or more.
pub(super) const GRANULE: usize = 32;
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
        let granules =
            (bytes - list_bytes).saturating_sub(Granules::LEAST_BYTES) / (granule * sum_bytes + Granules::BYTES);
        let sums = granules.min((1 << OFFSET_BITS) / granule) * granule;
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
        let mut steps = self.rows / group;
        // Several small groups in a compute unit take turns at memory, but cut the runs short.
        let most_buckets = |group: u32| steps * group * self.width / LEAST_RUN;
        while group > usual_group && buckets <= most_buckets(group / 2) {
            group /= 2;
            self.buckets = self.buckets.min(most_buckets(group)).next_multiple_of(RUN);
        }
        // Shorter tiles share the rows out more evenly, if they take no more turns at the compute units.
        let work_items = device.compute_units as usize * device.sure_group_size as usize;
        let turns = count.div_ceil(work_items * steps as usize);
        let shorter = |steps: u32| if steps > 2 * STEPS as u32 { steps - STEPS as u32 } else { steps / 2 };
        while steps > LEAST_STEPS.div_ceil(self.width)
            && count <= turns * (work_items * shorter(steps) as usize)
            && buckets <= shorter(steps) * group
        {
            steps = shorter(steps);
        }
        self.rows = steps * group;
        (self, group)
    }
}

impl Launches<'_> {
    /// Without the `old` elements, the target is written in place. With a verdict, nothing is done if the places nearly ascend.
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
        let rows = len.div_ceil(row_width);
        let granule = if is_hashed(key) { GRANULE.into() } else { interleaving::granule(rows, buckets) };
        let interleaving = Interleaving::arguments(granule, buckets);
        let bucket_len = match is_hashed(key) {
            true => slots::len(sums.div_ceil(buckets), room.bucket),
            false => rows.div_ceil(buckets * granule) * granule * row_width,
        };

        let key_words =
            self.temporary(DType::U64, count.div_ceil(RUN) * (RUN as usize * key.size() / size_of::<u64>()));
        let keys = key_words.words_as(key);
        let floats = self.temporary(values.dtype.real(), (count * row_width).next_multiple_of(RUN));
        let table = self.temporary(ENTRY, table_len);
        let exponents = self.temporary(DType::I32, tiles);
        let class = Class { dtype: values.dtype, places: places.dtype, limbs: limbs as u32 };
        let has_verdict = verdict.is_some();
        let partition = Task::ScatterSum(Pass::Partition { class, room: tile, has_verdict });
        let sorted = [&keys, &floats, &table, &exponents];
        let reads = Vec::from_iter([places, values].into_iter().chain(verdict));
        let scalars = [&[count, buckets][..], &interleaving].concat();
        self.launch(partition, (tiles, group as usize), &reads, &sorted, &scalars);

        let class = Class { places: key, ..class };
        let are_brief = buckets * MOST_BRIEF_RUN > tile.rows;
        let sum = Pass::BucketSum { class, room: room.bucket, are_brief, is_in_place: old.is_none(), has_verdict };
        let keys = key_words.words_as(key_word(room.bucket, are_brief));
        let reads = Vec::from_iter(old.into_iter().chain([&keys, &floats, &table, &exponents]).chain(verdict));
        let crowding = crowding_lanes(room.bucket.rare, (count * row_width).div_ceil(buckets), self.geometry.lanes);
        let written = if old.is_none() { result.touched_by(values) } else { result.clone() };
        let scalars =
            [&[width, tiles, tile.rows.into(), buckets, bucket_len, len, crowding][..], &interleaving].concat();
        self.launch(
            Task::ScatterSum(sum),
            (buckets, self.device.sure_group_size as usize),
            &reads,
            &[&written],
            &scalars,
        );
    }
}
