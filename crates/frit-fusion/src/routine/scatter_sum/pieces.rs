//! Adds whole rows without moving their values. A row is cut into *pieces* of at most a sub-group's width.
//!
//! The first launch orders each tile of the pieces by bucket. In the second a work-group takes one bucket's pieces in
//! *batches* of one for each work-item, sorts a batch by place, and adds each place's pieces to the target. Nothing in
//! that order depends on timing.

use frit_ir::{Atomic, DType, MemoryId, Type, Value};

use super::buckets::{GRANULE, HASH_FACTOR, OFFSET};
use super::hot_rows::Copies;
use super::input::{At, Input, positions};
use super::sums::add_alone;
use super::table::{ENTRY, Table, bounds, owner};
use super::{Pass, STEPS};
use crate::operation::ElementOp;
use crate::routine::fixed_point::Float;
use crate::routine::fold::{Fold, of_group, of_lane};
use crate::routine::ranks::{Entry, RANK_BYTES, counter_bytes, order_tile, sort_in_group};
use crate::routine::{Array, Launches, Task, Writer};
use crate::size::Size;

/// The pieces that a work-item orders, at most.
const MOST_STEPS: usize = 12;
/// Few pieces take shorter tiles, so that each compute unit gets so many.
const LEAST_TILES_PER_UNIT: usize = 4;
/// A batch has so many times as many pieces as there are buckets. Two such work-groups share a compute unit, and one loads
/// while the other sorts. With more, a word wouldn't hold both a place's number in its bucket and a work-item's id.
const BATCH_PER_BUCKETS: usize = 2;
/// What a work-item loads together, to hide the latency.
const LOADED_BYTES: u32 = 32;

/// What the first kernel depends on.
#[derive(Clone, Copy, Debug, Hash)]
pub(in crate::routine) struct PieceOrder {
    places: DType,
    /// The most pieces in a tile.
    size: u32,
    has_hot_rows: bool,
}

/// What the second depends on.
#[derive(Clone, Copy, Debug, Hash)]
pub(in crate::routine) struct PieceSum {
    dtype: DType,
    /// The lanes that lie side by side in a piece, a power of two.
    across: u32,
    buckets: u32,
    has_hot_rows: bool,
}

impl Launches<'_> {
    /// Without the `old` elements, the target is written in place.
    pub(super) fn sum_pieces(&mut self, old: Option<&Array>, [places, values]: [&Array; 2], result: &Array, len: Size) {
        old.inspect(|old| self.copy_old(old, result, None));
        let buckets = self.geometry.group as usize;
        let lanes = self.geometry.lanes as usize;
        let parts = values.dtype.parts();
        let width = len * parts;
        let across = width.at_most(lanes).next_power_of_two();
        let blocks = width.div_ceil(across);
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
        let hot = self.find_hot_rows(places, result, [len, blocks]);
        let has_hot_rows = hot.is_some();
        let copies = hot.as_ref().map_or(&[][..], |hot| &hot.scalars);
        let order = PieceOrder { places: places.dtype, size: size as u32, has_hot_rows };
        let reads = Vec::from_iter([places].into_iter().chain(hot.as_ref().map(|hot| &hot.slots)));
        let scalars = [&[count, tile, blocks, len, parts.into(), across.into()], copies].concat();
        let task = Task::ScatterSum(Pass::PieceOrder(order));
        self.launch(task, (tiles, buckets), &reads, &[&starts, &origins, &table], &scalars);

        let sum = PieceSum { dtype: values.dtype, across: across as u32, buckets: buckets as u32, has_hot_rows };
        let grid = (buckets.into(), (BATCH_PER_BUCKETS * buckets).min(self.device.sure_group_size as usize));
        let written = result.touched_by(values);
        let writes = Vec::from_iter([&written].into_iter().chain(hot.as_ref().map(|hot| &hot.sums)));
        let scalars = [&[tiles, tile, blocks, width], copies].concat();
        let task = Task::ScatterSum(Pass::PieceSum(sum));
        self.launch(task, grid, &[values, &starts, &origins, &table], &writes, &scalars);
        hot.inspect(|hot| self.add_hot_rows(hot, &written, width));
    }
}

/// The buckets take the granules in turn, and each turn starts at another. Gives a place's bucket, and its number there.
fn split(w: &Writer, place: Value, buckets: u32) -> [Value; 2] {
    let b = &w.b;
    let granule_bits = w.int(GRANULE.ilog2());
    let granule = b.shr(place, granule_bits);
    let turn = b.shr(granule, w.int(buckets.ilog2()));
    let hash = b.mul(b.convert(Type::U32, turn), b.constant(Type::U32, HASH_FACTOR));
    let first = w.index(b.shr(hash, b.int(Type::U32, (u32::BITS - buckets.ilog2()).into())));
    let number = b.or(b.shl(turn, granule_bits), b.and(place, w.int(GRANULE as u32 - 1)));
    [b.and(b.add(granule, first), w.int(buckets - 1)), number]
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
        let [new_starts, new_origins, entries] = [index, OFFSET, ENTRY].map(|dtype| b.buffer(dtype, true));
        let [starts, origins] = [index, OFFSET].map(|dtype| b.local(dtype, self.size));
        let first = b.mul(w.group_id(), tile);
        let count = b.min(tile, b.sub(count, first));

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
            Entry { element: start, digit: split(w, start, buckets)[0], exists: b.and(exists, b.ge(start, w.int(0))) }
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

/// The pieces of a batch, as they came, in local memory.
#[derive(Clone, Copy)]
struct Batch {
    /// Where each starts in the target.
    starts: MemoryId,
    /// Which of all pieces it is.
    numbers: MemoryId,
    /// The pieces that are left from its first on. It has them all, or one for each work-item.
    count: Value,
}

/// A sum of values for an element, whose place is -1 if there is none.
#[derive(Clone, Copy)]
struct Partial {
    place: Value,
    sum: Value,
}

/// Where the sums go.
#[derive(Clone, Copy)]
struct Target {
    result: MemoryId,
    /// The first place of the hot rows' copies, and those.
    hot: Option<(Value, MemoryId)>,
}

impl Target {
    fn add(self, w: &Writer, place: Value, mask: Value, sum: Value) {
        let b = &w.b;
        let Some((first, copies)) = self.hot else { return add_alone(w, self.result, place, mask, sum) };
        let is_hot = b.ge(place, first);
        // One branch serves both kinds of exception.
        let is_usual = b.not(b.or(is_hot, Float::new(b, sum).feels_subnormals(b)));
        b.atomic(Atomic::Add, self.result, place, Some(b.and(mask, is_usual)), sum);
        w.when(b.and(mask, b.not(is_usual)), || {
            add_alone(w, self.result, place, b.not(is_hot), sum);
            add_alone(w, copies, b.sub(place, first), is_hot, sum);
        });
    }
}

impl PieceSum {
    pub(super) fn write(self, w: &Writer) {
        let b = &w.b;
        let index = w.geometry.ty.dtype();
        let group = w.geometry.group;
        let [tiles, tile_len, blocks, width] = w.arguments();
        let values = Input::new(w, 0, self.dtype, self.dtype.parts());
        let [starts, origins, entries] = [index, OFFSET, ENTRY].map(|dtype| b.buffer(dtype, false));
        let table = Table { entries, buckets: w.int(self.buckets) };
        let sums = || b.buffer(self.dtype.real(), true);
        let result = Target { result: sums(), hot: self.has_hot_rows.then(|| (Copies::new(w).first, sums())) };
        let [ends, distances, batch_starts, numbers] = [(); 4].map(|()| b.local(index, group));

        // Each work-item has a tile's run, and the work-group goes through those as if they were one.
        b.for_loop([w.int(0), tiles, w.int(group)], &[], |first_tile, _| {
            let [start, end] = bounds(w, table.load(w, b.add(first_tile, w.local_id()), tiles));
            let fold = Fold { op: ElementOp::Add, dtype: index };
            let in_lanes = fold.scan_lanes(w, [b.sub(end, start)][..].into(), w.geometry.lanes);
            let (before, total) = fold.scan_sub_groups(w, &in_lanes);
            let through = b.add(before[0], in_lanes[0]);
            let total = b.assume_uniform(total[0]);
            b.store(ends, w.local_id(), None, through);
            b.store(distances, w.local_id(), None, b.sub(end, through));
            b.barrier();

            // A work-item's piece in a batch: its start, its tile's first piece, and its origin there.
            let read = |done| {
                let wanted = b.min(b.add(done, w.local_id()), b.sub(total, w.int(1)));
                let owner = owner(w, group, wanted, |run| b.load(ends, run, None));
                let first = b.mul(b.add(first_tile, owner), tile_len);
                let position = b.add(first, b.add(wanted, b.load(distances, owner, None)));
                [b.load(starts, position, None), first, b.load(origins, position, None)]
            };
            let add_batch = |done, own: &[Value]| {
                let count = b.sub(total, done);
                let start = own[0];
                b.store(batch_starts, w.local_id(), None, start);
                b.store(numbers, w.local_id(), None, b.add(own[1], w.index(own[2])));
                b.barrier();
                // These arrive while it sorts the batch.
                let next = read(b.add(done, w.int(group)));

                let nth = self.sorted(w, start, count);
                let batch = Batch { starts: batch_starts, numbers, count };
                let last = self.add(w, batch, nth, [blocks, width], values, result);
                self.add_last(w, last, result);
                next
            };
            w.when(b.lt(w.int(0), total), || {
                _ = b.for_loop([w.int(0), total, w.int(group)], &read(w.int(0)), add_batch)
            });
            []
        });
    }

    /// The work-item whose piece comes here, in the order of their starts and then of the work-items.
    fn sorted(self, w: &Writer, start: Value, count: Value) -> Value {
        let b = &w.b;
        let group = w.geometry.group;
        let exists = b.lt(w.local_id(), count);
        let ty = w.geometry.ty.unsigned();
        let number = b.convert(ty, b.select(exists, split(w, start, self.buckets)[1], w.int(-1)));
        let word = b.or(b.shl(number, b.int(ty, group.ilog2().into())), b.convert(ty, w.local_id()));
        w.index(b.and(sort_in_group(w, word, count), b.int(ty, (group - 1).into())))
    }

    /// Each *team* of `across` lanes adds its own lanes' pieces in turn, but for those at its last place, whose sum it gives.
    /// A work-item's piece is the batch's `nth`.
    fn add(
        self,
        w: &Writer,
        batch: Batch,
        nth: Value,
        [blocks, width]: [Value; 2],
        values: Input,
        result: Target,
    ) -> Partial {
        let b = &w.b;
        let lanes = w.geometry.lanes;
        let (sub_group, lane) = w.sub_group_and_lane();
        let column = b.and(lane, w.int(self.across - 1));
        let start = b.load(batch.starts, nth, None);
        let number = b.load(batch.numbers, nth, None);
        let (row, block) = if self.across < lanes { (number, w.int(0)) } else { w.divide(number, blocks) };
        let first_column = b.mul(block, w.int(self.across));
        let source = w.at(row, width, first_column);
        let len = b.sub(width, first_column);

        let loads = (LOADED_BYTES / self.dtype.real().size() as u32).min(self.across);
        let steps = b.min(b.sub(batch.count, b.mul(sub_group, w.int(lanes))), w.int(self.across));
        let nothing = [w.int(-1), b.float(Type::of(self.dtype.real()), -0.0)];
        let last = b.for_loop([w.int(0), steps, w.int(loads)], &nothing, |first, last| {
            let own = |id, step: u32| b.add(b.sub(id, column), b.add(first, w.int(step)));
            let from = |step, x| of_lane(w, &[x], own(lane, step))[0];
            let exists = |step| {
                let len = if self.across < lanes { width } else { from(step, len) };
                b.and(b.lt(column, len), b.lt(own(w.local_id(), step), batch.count))
            };
            // With masks, NVIDIA's compiler has each load wait for the one before.
            let site = |step| (b.add(from(step, source), b.select(exists(step), column, w.int(0))), b.bool(true));
            let floats = values.floats(&(0..loads).map(site).collect::<Vec<_>>());
            let mut last = Partial { place: last[0], sum: last[1] };
            for (step, float) in (0..).zip(floats) {
                let place = b.select(exists(step), b.add(from(step, start), column), w.int(-1));
                let is_new = b.ne(place, last.place);
                result.add(w, last.place, b.and(is_new, b.ge(last.place, w.int(0))), last.sum);
                last = Partial { place, sum: b.select(is_new, float, b.add(last.sum, float)) };
            }
            [last.place, last.sum]
        });
        Partial { place: last[0], sum: last[1] }
    }

    /// Adds the teams' last sums. Of those that have the same place, the last adds all. It has a barrier.
    fn add_last(self, w: &Writer, Partial { place, sum }: Partial, result: Target) {
        let b = &w.b;
        let group = w.geometry.group;
        let [places, sums] = [w.geometry.ty.dtype(), self.dtype.real()].map(|dtype| b.local(dtype, group));
        let across = w.int(self.across);
        b.store(places, w.local_id(), None, place);
        b.store(sums, w.local_id(), None, sum);
        b.barrier();

        let is_same = |other, exists| b.and(exists, b.eq(b.load(places, other, Some(exists)), place));
        let later = b.add(w.local_id(), across);
        let adds = b.and(b.ge(place, w.int(0)), b.not(is_same(later, b.lt(later, w.int(group)))));
        let goes_on = |state: &[Value]| is_same(state[0], b.and(adds, b.ge(state[0], w.int(0))));
        let add_earlier = |state: &[Value]| [b.sub(state[0], across), b.add(b.load(sums, state[0], None), state[1])];
        result.add(w, place, adds, b.while_loop(&[b.sub(w.local_id(), across), sum], goes_on, add_earlier)[1]);
    }
}
