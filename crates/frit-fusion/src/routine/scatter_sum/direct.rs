//! The launches that add the values as they come: to sums in global memory, or first to a work-group's own.

use frit_ir::DType;

use super::sums::RUN;
use super::{Class, GROUPS_PER_UNIT, Pass, SPARE_BYTES, STEPS, element_bytes, survey};
use crate::routine::fixed_point::limbs_and_width;
use crate::routine::{Array, Launches, Task};
use crate::size::Size;

/// The work-groups that a compute unit gets in a short launch, if each must pass its own sums on.
const FEWEST_GROUPS_PER_UNIT: usize = 2;
/// The tiles that a work-group takes, unless it has many sums to pass on. More groups even out the compute units' work.
const MOST_TILES: usize = 4;
/// The usual work-group has room for so many sums. More would leave room for too few groups.
const LOCAL_ELEMENTS: usize = 2048;
/// A wide group takes all the local memory, which pays if it gets so many values for each element. Peaks alone gain less.
const LEAST_VALUES_PER_OWN_SUM: usize = 1;
const LEAST_VALUES_PER_OWN_PEAK: usize = 4;
/// With this many values for each element, most leave its peak as it is, and a load that tells so saves an atomic.
const LEAST_VALUES_TO_PEEK: usize = 4;

/// The sums and the peaks for which a work-group has room in local memory. It passes them on in the end.
#[derive(Clone, Copy, Debug, Hash)]
pub(in crate::routine) struct Own {
    pub sums: Option<u32>,
    pub peaks: Option<u32>,
    /// Whether the group is as large as may be, and has a compute unit to itself.
    is_wide: bool,
    /// The distance between the lanes that have the same place, where the places come in runs.
    pub period: u32,
}

/// What the launches share. The survey zeroes it, as `words`.
struct Tables {
    words: Array,
    common: Array,
    rare: Array,
    peaks: Array,
    /// Where the common sum leaves the greatest exponent.
    greatest: Array,
}

impl Launches<'_> {
    pub(super) fn own_room(&self, values: &Array, result: &Array, row_len: Size) -> Own {
        let period = if row_len * values.dtype.parts() == 2 { 2 } else { 1 };
        let device = self.device;
        let len = result.len * result.dtype.parts();
        let sum_bytes = element_bytes(limbs_and_width(values.dtype, values.len).0);
        if len <= LOCAL_ELEMENTS && LOCAL_ELEMENTS * sum_bytes <= device.usual_local_bytes() {
            let room = Some(LOCAL_ELEMENTS as u32);
            return Own { sums: room, peaks: room, is_wide: false, period };
        }
        let room_for = |bytes: usize, least_values: usize| {
            let pays = values.len >= result.len * (device.compute_units as usize * least_values);
            let most = (device.local_memory_bytes.saturating_sub(SPARE_BYTES) / bytes) as u32 / RUN * RUN;
            (pays && len <= most).then_some(most)
        };
        let sums = room_for(sum_bytes, LEAST_VALUES_PER_OWN_SUM);
        let peaks = sums.or_else(|| room_for(size_of::<i32>(), LEAST_VALUES_PER_OWN_PEAK));
        Own { sums, peaks, is_wide: peaks.is_some(), period }
    }

    /// The work-groups share so many `copies` of the global sums.
    pub(super) fn sum_directly(&mut self, [old, places, values]: [&Array; 3], result: &Array, own: Own, copies: Size) {
        let usual_group = self.geometry.group as usize;
        let units = self.device.compute_units as usize;
        let count = values.len * values.dtype.parts();
        let len = result.len * result.dtype.parts();
        let (limbs, width) = limbs_and_width(values.dtype, values.len);
        let Tables { words, common, rare, peaks, greatest } = self.tables(copies * len * limbs, len, count);
        let class = Class { dtype: values.dtype, places: places.dtype, limbs: limbs as u32 };

        let tile = usual_group * STEPS;
        let most_surveyors = survey::most_groups(usual_group).min(units * GROUPS_PER_UNIT);
        let surveyors = count.at_least(len).div_ceil(tile).at_most(most_surveyors);
        let findings = self.temporary(DType::I32, surveyors);
        let shape = (surveyors, usual_group);
        let scalars = [count, len, words.len, surveyors * tile];
        self.launch(Task::ScatterSum(Pass::Survey(class)), shape, &[values, old], &[&words, &findings], &scalars);

        let group = if own.is_wide { self.device.sure_group_size as usize } else { usual_group };
        let tile = group * STEPS;
        let tiles = count.div_ceil(tile);
        let even_share = |groups_per_unit: usize| tiles.div_ceil(units * groups_per_unit);
        let share = match own.sums {
            _ if own.is_wide => even_share(1),
            Some(_) => even_share(FEWEST_GROUPS_PER_UNIT).at_most(MOST_TILES).at_least(even_share(GROUPS_PER_UNIT)),
            None => even_share(GROUPS_PER_UNIT).at_most(MOST_TILES),
        };
        let groups = tiles.div_ceil(share);
        let shape = (groups, group);
        let local_copies = |room: u32| (Size::from(room) / len).at_most(self.geometry.lanes).previous_power_of_two();
        let shared = [count, len, width, own.sums.map_or(copies, local_copies), share * tile];
        let peeks = own.peaks.is_some() || count >= len * LEAST_VALUES_TO_PEEK;
        let marks = self.temporary(DType::U8, groups * share * group);
        let scalars = [&shared[..], &[u32::from(peeks).into(), surveyors]].concat();
        let writes = [&common, &peaks, &marks, &greatest];
        let pass = Pass::CommonSum(class, own);
        self.launch(Task::ScatterSum(pass), shape, &[places, values, &findings], &writes, &scalars);

        let pass = Pass::RareSum(class, Own { peaks: None, ..own });
        self.launch(Task::ScatterSum(pass), shape, &[places, values, &peaks, &marks], &[&rare], &shared);

        let class = Class { places: self.geometry.ty.dtype(), ..class };
        let reads = [old, &greatest, &common, &rare, &peaks];
        let shape = (len.div_ceil(usual_group), usual_group);
        self.launch(Task::ScatterSum(Pass::Rounding(class)), shape, &reads, &[result], &[len, width, copies]);
    }

    /// Puts the tables in one buffer, to be zeroed together. Widens the indices if they or `count` need that.
    fn tables(&mut self, sum_words: Size, peaks: Size, count: Size) -> Tables {
        let peak_words = peaks.div_ceil(2);
        let word_count = sum_words * 2 + peak_words + 1;
        self.reach(count.at_least(word_count));
        let words = self.temporary(DType::U64, word_count);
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
            greatest: take(Size::ONE, DType::I32),
            words,
        }
    }
}
