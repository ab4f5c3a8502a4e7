//! Adds whole rows without moving their values. A row is cut into *pieces* of at most a sub-group's width.
//!
//! The first launch orders each tile of the pieces by bucket. In the second a work-group takes one bucket's pieces in
//! *batches* of one for each work-item. It [sorts](super::piece_sum) those, or adds them to [a share](super::share_sum) of its own.
//! Nothing in that order depends on timing.

use frit_ir::{DType, Type};

use super::buckets::OFFSET;
use super::claims::MOST_SUB_GROUPS;
use super::hot_rows::{Copies, are_sought};
use super::input::{At, Input, positions};
use super::order_check::by_verdict;
use super::piece_bucket::{BucketClass, split};
use super::piece_sum::PieceSum;
use super::share_sum::ShareSum;
use super::table::{ENTRY, Table};
use super::{Pass, STEPS};
use crate::routine::fold::of_group;
use crate::routine::ranks::{Entry, RANK_BYTES, counter_bytes, order_tile};
use crate::routine::{Array, Launches, Task, Writer};
use crate::size::Size;

/// The pieces that a work-item orders, at most.
const MOST_STEPS: usize = 12;
/// Few pieces take shorter tiles, so that each compute unit gets so many.
const LEAST_TILES_PER_UNIT: usize = 4;
/// A batch has so many times as many pieces as there are buckets. Two such work-groups share a compute unit, and one loads
/// while the other sorts. With more, a word wouldn't hold both a place's number in its bucket and a work-item's id.
const BATCH_PER_BUCKETS: usize = 2;

/// What the first kernel depends on.
#[derive(Clone, Copy, Debug, Hash)]
pub(in crate::routine) struct PieceOrder {
    places: DType,
    /// The most pieces in a tile.
    size: u32,
    has_hot_rows: bool,
    has_verdict: bool,
}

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

    /// Without the `old` elements, the target is written in place. With a verdict, no piece is added if the places ascend.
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
        to_copy.inspect(|old| self.copy_old(old, result, None));
        let buckets = class.buckets as usize;
        let lanes = self.geometry.lanes as usize;
        let parts = values.dtype.parts();
        let width = len * parts;
        let count = values.len / len * blocks;

        let index = self.geometry.ty.dtype();
        let room = self.device.usual_local_bytes() - counter_bytes(buckets, lanes);
        let size = buckets * (room / (index.size() + OFFSET.size() + RANK_BYTES) / buckets).clamp(1, MOST_STEPS);
        let fewest_tiles = self.device.compute_units as usize * LEAST_TILES_PER_UNIT;
        let tile = count.div_ceil(fewest_tiles).next_multiple_of(buckets).at_most(size);
        let tiles = count.div_ceil(tile);
        let starts = self.temporary(index, count);
        let origins = self.temporary(OFFSET, count);
        let table = self.temporary(ENTRY, tiles * buckets);
        let has_hot_rows = class.has_hot_rows;
        let hot = has_hot_rows.then(|| self.find_hot_rows(places, result, [len, blocks]));
        let copies = hot.as_ref().map_or(&[][..], |hot| &hot.scalars);
        let order =
            PieceOrder { places: places.dtype, size: size as u32, has_hot_rows, has_verdict: verdict.is_some() };
        let reads = Vec::from_iter([places].into_iter().chain(hot.as_ref().map(|hot| &hot.slots)).chain(verdict));
        let scalars = [&[count, tile, blocks, len, parts.into(), across.into()], copies].concat();
        let task = Task::ScatterSum(Pass::PieceOrder(order));
        self.launch(task, (tiles, buckets), &reads, &[&starts, &origins, &table], &scalars);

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

impl PieceOrder {
    /// Stores, in the new order, where each piece starts in the target and which of its tile it is.
    pub(super) fn write(self, w: &Writer) {
        let b = &w.b;
        let index = w.geometry.ty.dtype();
        let buckets = w.geometry.group;
        let [count, tile, blocks, len, parts, across] = w.arguments();
        let places = Input::new(w, 0, self.places, 1);
        let hot = self.has_hot_rows.then(|| (Copies::new(w), b.buffer(index, false)));
        let is_due = by_verdict(w, self.has_verdict, false);
        let [new_starts, new_origins, entries] = [index, OFFSET, ENTRY].map(|dtype| b.buffer(dtype, true));
        let [starts, origins] = [index, OFFSET].map(|dtype| b.local(dtype, self.size));
        let first = b.mul(w.group_id(), tile);
        // A tile that isn't due is empty, and so are its runs.
        let count = b.select(is_due, b.min(tile, b.sub(count, first)), w.int(0));

        b.for_loop([w.int(0), count, w.int(buckets * STEPS as u32)], &[], |done, _| {
            let slots = positions(w, done, count, STEPS);
            // Beyond the end, the last piece is read again.
            let piece = |&(slot, _): &At| w.divide(b.add(first, b.min(slot, b.sub(count, w.int(1)))), blocks);
            let pieces: Vec<_> = slots.iter().map(piece).collect();
            let rows: Vec<At> = pieces.iter().map(|&(row, _)| (b.mul(row, len), b.bool(true))).collect();
            for (((slot, exists), (row, block)), place) in slots.into_iter().zip(pieces).zip(places.places(&rows)) {
                let own = b.mul(place, parts);
                let row_start = hot.map_or(own, |(copies, slots)| copies.divert(w, slots, row, own));
                let start = w.at(block, across, row_start);
                b.store(starts, slot, Some(exists), b.select(b.lt(place, w.int(0)), place, start));
            }
            []
        });
        let read = |slot, exists| {
            let start = b.load(starts, slot, Some(exists));
            Entry {
                element: start,
                digit: split(w, start, buckets).bucket,
                exists: b.and(exists, b.ge(start, w.int(0))),
            }
        };
        let put =
            |slot, entry: &Entry, place| b.store(origins, place, Some(entry.exists), b.convert(Type::of(OFFSET), slot));
        let run = order_tile(w, self.size, count, read, put);

        Table { entries, buckets: w.int(buckets) }.store(w, w.local_id(), None, run);
        // Its barrier also ends the puts.
        let kept = of_group(w, run[1], |x, y| b.max(x, y));
        w.share(w.index(b.assume_uniform(kept)), |place, mask| {
            let origin = b.load(origins, place, mask);
            b.store(new_origins, b.add(first, place), mask, origin);
            b.store(new_starts, b.add(first, place), mask, b.load(starts, w.index(origin), mask));
        });
    }
}
