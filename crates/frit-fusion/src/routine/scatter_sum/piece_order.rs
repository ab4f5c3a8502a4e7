//! The kernel that orders each tile of the [pieces](super::pieces) by bucket. Those of one bucket keep their order.

use frit_ir::{Capabilities, DType, MemoryId, Type, Value};
use smallvec::smallvec;

use super::buckets::OFFSET;
use super::hot_rows::{self, Diversion};
use super::input::{At, Input, positions};
use super::old::copy;
use super::order_check::by_verdict;
use super::piece_bucket::{BucketClass, split};
use super::table::{ENTRY, Table};
use crate::routine::ranks::{Counters, counter_bytes, run_len};
use crate::routine::{Geometry, Writer};

/// The pieces that a work-item orders. More wouldn't fit in its registers.
const MOST_STEPS: usize = 8;

#[derive(Clone, Copy, Debug, Hash)]
pub(in crate::routine) struct PieceOrder {
    pub(super) class: BucketClass,
    pub places: DType,
    /// The most pieces that a work-item takes.
    pub steps: u32,
    /// Whether each row is one piece.
    pub are_whole_rows: bool,
    /// Whether it also gives the result its old elements, which spares a launch.
    pub copies_old: bool,
    pub has_verdict: bool,
}

/// Which pieces there are.
struct Cut {
    /// The pieces in a row.
    blocks: Value,
    /// The places in a row.
    len: Value,
    /// The floats in a piece.
    across: Value,
}

impl PieceOrder {
    /// Its work-items and their steps. It takes the `wanted` work-group if the counters leave most of the local memory.
    pub(super) fn group_and_steps(device: &Capabilities, usual: Geometry, wanted: usize) -> (usize, usize) {
        let buckets = usual.group as usize;
        let index_bytes = usual.ty.dtype().size();
        let taken =
            |group| counter_bytes(buckets, group, usual.lanes as usize) + hot_rows::SLOTS as usize * index_bytes;
        let group = if 2 * taken(wanted) <= device.usual_local_bytes() { wanted } else { buckets };
        let room = device.usual_local_bytes().saturating_sub(taken(group));
        (group, (room / (index_bytes + OFFSET.size()) / group).clamp(1, MOST_STEPS))
    }

    /// Stores, in the new order, where each piece starts in the target and which of its tile it is.
    pub(super) fn write(self, w: &Writer) {
        let b = &w.b;
        let dtype = self.class.dtype;
        let index = w.geometry.ty.dtype();
        let [count, tile, blocks, len, across, old_len, groups] = w.arguments();
        let cut = Cut { blocks: if self.are_whole_rows { w.int(1) } else { blocks }, len, across };
        let places = Input::new(w, 0, self.places, 1);
        let old = self.copies_old.then(|| Input::new(w, 1, dtype, dtype.parts()));
        let diversion = self.class.has_hot_rows.then(|| Diversion::new(w));
        let is_due = by_verdict(w, self.has_verdict, false);
        old.inspect(|&old| copy(w, old, b.buffer(dtype.real(), true), old_len, groups));
        let [starts, origins, entries] = [index, OFFSET, ENTRY].map(|dtype| b.buffer(dtype, true));
        let table = Table { entries, buckets: w.int(self.class.buckets) };
        let is_bucket = b.lt(w.local_id(), table.buckets);

        let first = b.mul(w.group_id(), tile);
        let own_count = b.min(tile, b.sub(count, first));
        // There may be more work-groups than tiles, for the old elements.
        w.when(b.lt(first, count), || {
            let order = || {
                let slots = self.slots(w, own_count);
                let pieces = self.read(w, places, diversion, &cut, [first, own_count], &slots);
                self.order(w, [first, own_count], &slots, &pieces, [starts, origins])[..].into()
            };
            // A tile that isn't due has empty runs.
            let run = b.or_zeros(is_due, order);
            table.store(w, w.local_id(), Some(is_bucket), [run[0], run[1]]);
        });
    }

    /// A work-item's slots in a tile of `count` pieces, and whether its sub-group's run reaches each.
    fn slots(self, w: &Writer, count: Value) -> Vec<At> {
        let b = &w.b;
        let (nth, lane) = w.sub_group_and_lane();
        let run = run_len(w, count);
        let slot = |done| (b.add(w.at(nth, run, lane), done), b.lt(done, run));
        (0..self.steps).map(|step| slot(w.int(step * w.geometry.lanes))).collect()
    }

    /// Where the pieces in those slots start in the target, or a negative number for those that go nowhere.
    fn read(
        self,
        w: &Writer,
        places: Input,
        diversion: Option<Diversion>,
        cut: &Cut,
        [first, count]: [Value; 2],
        slots: &[At],
    ) -> Vec<Value> {
        let b = &w.b;
        // Beyond the end, the last piece is read again.
        let piece = |&(slot, _): &At| w.divide(b.add(first, b.min(slot, b.sub(count, w.int(1)))), cut.blocks);
        let pieces: Vec<_> = slots.iter().map(piece).collect();
        let rows: Vec<At> = pieces.iter().map(|&(row, _)| (b.mul(row, cut.len), b.bool(true))).collect();
        let places = places.places(&rows);
        diversion.inspect(|diversion| diversion.fetch(w));
        let start = |((&(slot, _), (row, block)), place): ((&At, At), Value)| {
            let own = b.mul(place, w.int(self.class.dtype.parts() as u32));
            let row_start = diversion.map_or(own, |diversion| diversion.divert(w, row, own));
            let is_kept = b.and(b.lt(slot, count), b.ge(place, w.int(0)));
            b.select(is_kept, w.at(block, cut.across, row_start), w.int(-1))
        };
        slots.iter().zip(pieces).zip(places).map(start).collect()
    }

    /// Stores the tile, and gives the run of the bucket that has the work-item's id.
    fn order(
        self,
        w: &Writer,
        [first, count]: [Value; 2],
        slots: &[At],
        starts: &[Value],
        stored: [MemoryId; 2],
    ) -> [Value; 2] {
        let b = &w.b;
        let group = w.geometry.group;
        let staged = [w.geometry.ty.dtype(), OFFSET].map(|dtype| b.local(dtype, self.steps * group));
        let counters = Counters::new(w, self.class.buckets);
        let buckets: Vec<_> = starts.iter().map(|&start| split(w, start, self.class.buckets).bucket).collect();
        let is_kept = |nth: usize| b.ge(starts[nth], w.int(0));
        b.barrier();
        let rank = |nth: usize| b.or_zeros(slots[nth].1, || smallvec![counters.rank(w, buckets[nth], is_kept(nth))])[0];
        let ranks: Vec<_> = (0..slots.len()).map(rank).collect();
        let run = counters.scan(w);
        // A store would hold the next load back, so here and below all loads go first.
        let places: Vec<_> = buckets.iter().zip(ranks).map(|(&bucket, rank)| counters.place(w, bucket, rank)).collect();
        for (nth, &(slot, is_reached)) in slots.iter().enumerate() {
            let mask = Some(b.and(is_reached, is_kept(nth)));
            b.store(staged[0], places[nth], mask, starts[nth]);
            b.store(staged[1], places[nth], mask, b.convert(Type::of(OFFSET), slot));
        }
        b.barrier();
        // What lies beyond the last run is never read.
        let own = positions(w, w.int(0), count, self.steps as usize);
        let loaded: Vec<_> = own.iter().map(|&(place, _)| staged.map(|from| b.load(from, place, None))).collect();
        for ((place, exists), piece) in own.into_iter().zip(loaded) {
            stored.into_iter().zip(piece).for_each(|(to, x)| b.store(to, b.add(first, place), Some(exists), x));
        }
        run
    }
}
