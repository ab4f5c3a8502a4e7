//! Adds whole rows without moving their values. A row is cut into *pieces* of at most a sub-group's width.
//!
//! The first launch [orders](super::piece_order) each tile of the pieces by bucket. In the second a work-group takes one bucket's pieces in
//! *batches* of one for each work-item. It [sorts](super::piece_sum) those, or adds them to [a share](super::share_sum) of its own.
//! Nothing in that order depends on timing.

use super::Pass;
use super::buckets::OFFSET;
use super::claims::MOST_SUB_GROUPS;
use super::hot_rows::are_sought;
use super::piece_bucket::BucketClass;
use super::piece_order::PieceOrder;
use super::piece_sum::PieceSum;
use super::share_sum::ShareSum;
use super::table::ENTRY;
use crate::routine::{Array, Launches, Task};
use crate::size::Size;

/// A batch has so many times as many pieces as there are buckets. Two such work-groups share a compute unit, and one loads
/// while the other sorts. With more, a word wouldn't hold both a place's number in its bucket and a work-item's id.
const BATCH_PER_BUCKETS: usize = 2;

/// How some rows are cut into pieces, and what sums their buckets.
#[derive(Clone, Copy)]
pub(super) struct Pieces {
    /// The places in a row, and its pieces.
    len: Size,
    blocks: Size,
    across: usize,
    class: BucketClass,
    /// The work-items that sum a bucket.
    group: usize,
    /// The kernel for shares, and its argument.
    pub share: Option<(ShareSum, Size)>,
}

impl Launches<'_> {
    /// Those of rows of `len` places.
    pub(super) fn pieces(&self, values: &Array, result: &Array, len: Size) -> Pieces {
        let buckets = self.geometry.group;
        let parts = values.dtype.parts();
        let width = len * parts;
        let across = width.at_most(self.geometry.lanes).next_power_of_two();
        let blocks = width.div_ceil(across);
        let class = BucketClass { dtype: values.dtype, buckets, has_hot_rows: are_sought(values.len / len, blocks) };
        let group = (BATCH_PER_BUCKETS * buckets as usize).min(self.device.sure_group_size as usize);
        let can_claim = group as u32 / self.geometry.lanes <= MOST_SUB_GROUPS;
        let sizes = [values.len * parts, result.len * parts, width];
        let share = ShareSum::new(self.device, class, sizes, group).filter(|_| can_claim);
        Pieces { len, blocks, across, class, group, share }
    }

    /// Without the `old` elements, the target is written in place. With a verdict, no piece is added if the places nearly ascend.
    pub(super) fn sum_pieces(
        &mut self,
        old: Option<&Array>,
        [places, values]: [&Array; 2],
        result: &Array,
        pieces: Pieces,
        verdict: Option<&Array>,
    ) {
        let Pieces { len, blocks, across, class, group, share } = pieces;
        // The shares cover the whole target, and so can write it.
        let (to_read, to_copy) = if share.is_some() { (old, None) } else { (None, old) };
        let buckets = class.buckets as usize;
        let parts = values.dtype.parts();
        let width = len * parts;
        let count = values.len / len * blocks;

        let (orderers, steps) = PieceOrder::group_and_steps(self.device, self.geometry, group);
        // Few pieces take shorter tiles, so that all compute units are full.
        let fewest_tiles = self.device.compute_units as usize * (self.device.sure_group_size as usize / orderers);
        let tile = count.div_ceil(fewest_tiles).next_multiple_of(orderers).at_most(orderers * steps);
        let tiles = count.div_ceil(tile);
        let starts = self.temporary(self.geometry.ty.dtype(), count);
        let origins = self.temporary(OFFSET, count);
        let table = self.temporary(ENTRY, tiles * buckets);
        let hot = class.has_hot_rows.then(|| self.find_hot_rows(places, result, [len, blocks]));
        let copies = hot.as_ref().map_or(&[][..], |hot| &hot.scalars);
        let order = PieceOrder {
            class,
            places: places.dtype,
            steps: (tile / orderers).next_power_of_two().min(steps) as u32,
            are_whole_rows: blocks == 1,
            copies_old: to_copy.is_some(),
            has_verdict: verdict.is_some(),
        };
        let slots = hot.as_ref().map(|hot| &hot.slots);
        let reads = Vec::from_iter([places].into_iter().chain(to_copy).chain(slots).chain(verdict));
        let writes = Vec::from_iter(to_copy.and(Some(result)).into_iter().chain([&starts, &origins, &table]));
        let groups = tiles.at_least(to_copy.map_or(Size::ZERO, |old| old.len.div_ceil(tile).at_most(fewest_tiles)));
        let copied = [result.len * parts, groups];
        let scalars = [&[count, tile, blocks, len, across.into()][..], &copied, copies].concat();
        self.launch(Task::ScatterSum(Pass::PieceOrder(order)), (groups, orderers), &reads, &writes, &scalars);

        let (pass, own) = match share {
            Some((sum, turns)) => (Pass::ShareSum { sum, is_in_place: old.is_none() }, [turns, result.len * parts]),
            None => (Pass::PieceSum(PieceSum { class, across: across as u32 }), [blocks, width]),
        };
        let written = if to_read.is_some() { result.clone() } else { result.touched_by(values) };
        let writes = Vec::from_iter([&written].into_iter().chain(hot.as_ref().map(|hot| &hot.sums)));
        let scalars = [&own[..], &[tiles, tile], copies].concat();
        let reads = Vec::from_iter(to_read.into_iter().chain([values, &starts, &origins, &table]));
        self.launch(Task::ScatterSum(pass), (buckets.into(), group), &reads, &writes, &scalars);
        hot.inspect(|hot| self.add_hot_rows(hot, &written, width));
    }
}
