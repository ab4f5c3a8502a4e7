//! The kernel that adds a bucket's short rows to its *share* of the target, in local memory, and that to the target.
//!
//! A work-item has a whole row. Each sub-group combines its rows that have the same place, and sub-groups that share a place
//! [take turns](super::claims) there. So no batch is sorted, and no row takes an atomic in global memory.

use frit_ir::{Capabilities, DType, MemoryId, Value};

use super::buckets::GRANULE;
use super::claims::{self, Claim, Claims};
use super::input::{At, Input, load_row, positions, store_row};
use super::piece_bucket::{Bucket, BucketClass, Split, Target, number_of, own_granule, split};
use super::sums::nothing;
use super::{SPARE_BYTES, STEPS, hot_rows};
use crate::routine::Writer;
use crate::routine::fixed_point::Float;
use crate::routine::fold::of_lane;
use crate::routine::ranks::Peers;
use crate::size::Size;

/// A row has so many floats, or one less. A longer one has enough values to pay for its sorting.
const MOST_WIDTH: u32 = 4;
/// With fewer values for each element, clearing and reading the shares takes longer than they save.
const LEAST_VALUES_PER_ELEMENT: usize = 2;
/// The sevenths of the local memory that the work-groups may take. The rest is left to the first cache, without which the loads
/// take half as long again.
const SEVENTHS: usize = 6;
/// Shorter rows are as quick through buckets, unless two work-groups fit a large compute unit.
const MOST_BYTES_OF_SHORTER_ROWS: usize = 96 << 10;
/// The room for a share is a multiple of so many rows.
const ROOM_STEP: usize = 1 << 9;

#[derive(Clone, Copy, Debug, Hash)]
pub(in crate::routine) struct ShareSum {
    class: BucketClass,
    /// The floats in a row.
    width: u32,
    /// The rows that the share has room for.
    room: u32,
}

/// The most rows that start in one granule.
fn rows_per_turn(width: u32) -> u32 {
    (GRANULE as u32).div_ceil(width)
}

/// Rows in local memory.
#[derive(Clone, Copy)]
struct Rows {
    floats: MemoryId,
    real: DType,
    width: u32,
}

impl Rows {
    fn new(w: &Writer, real: DType, rows: u32, width: u32) -> Self {
        Self { floats: w.b.local(real, rows * width), real, width }
    }

    fn load(self, w: &Writer, row: Value) -> Vec<Value> {
        load_row(w, (self.floats, self.real), row, self.width)
    }

    fn store(self, w: &Writer, row: Value, mask: Option<Value>, floats: &[Value]) {
        store_row(w, (self.floats, self.real), row, mask, floats);
    }
}

impl ShareSum {
    /// The kernel and its turns through the buckets, if `count` floats in short rows crowd `len` places, and the shares fit.
    pub(super) fn new(
        device: &Capabilities,
        class: BucketClass,
        [count, len, width]: [Size; 3],
        group: usize,
    ) -> Option<(Self, Size)> {
        if width.between(MOST_WIDTH - 1, MOST_WIDTH) != width || count < len * LEAST_VALUES_PER_ELEMENT {
            return None;
        }
        let size = class.dtype.real().size();
        let width = width.count() as u32;
        let other_bytes = group * (MOST_WIDTH as usize * size + 2 * size_of::<i64>()) + claims::BYTES + SPARE_BYTES;
        let most_bytes = if width < MOST_WIDTH { MOST_BYTES_OF_SHORTER_ROWS } else { usize::MAX };
        let bytes = most_bytes.min(device.local_memory_bytes / 7 * SEVENTHS).saturating_sub(other_bytes);
        let places = len + if class.has_hot_rows { hot_rows::PLACES_FOR_SHORT_ROWS } else { 0 };
        let turns = places.div_ceil(GRANULE * class.buckets as usize);
        let room = (turns * rows_per_turn(width)).next_multiple_of(ROOM_STEP);
        (room * (width as usize * size) <= bytes).then(|| (Self { class, width, room: room.count() as u32 }, turns))
    }

    pub(super) fn write(self, w: &Writer, is_in_place: bool) {
        let b = &w.b;
        let real = self.class.dtype.real();
        let group = w.geometry.group;
        let [turns, len] = w.arguments();
        let dtype = self.class.dtype;
        let old = (!is_in_place).then(|| (Input::new(w, 0, dtype, dtype.parts()), len));
        let bucket = Bucket::new(w, self.class, usize::from(!is_in_place));
        let share = Rows::new(w, real, self.room, self.width);
        let staged = Rows::new(w, real, group, MOST_WIDTH);
        let rows = b.mul(turns, w.int(rows_per_turn(self.width)));
        let zeros = vec![nothing(w, real); self.width as usize];
        w.share(rows, |row, mask| share.store(w, row, mask, &zeros));
        let claims = Claims::new(w);

        bucket.each_stretch(w, |total, read| {
            // The next batch's values and the pieces after those arrive while it adds a batch.
            let advance =
                |piece: &[Value], later| [&read(later), &piece[..1], &self.gather(w, &bucket, piece)].concat();
            b.for_loop([w.int(0), total, w.int(group)], &advance(&read(w.int(0)), w.int(group)), |done, state| {
                let (next, [start, floats @ ..]) = state.split_at(3) else { unreachable!("the state has a start") };
                let (sub_group, lane) = w.sub_group_and_lane();
                let first = w.at(sub_group, w.int(w.geometry.lanes * MOST_WIDTH), lane);
                for (step, &float) in (0..).zip(floats) {
                    b.store(staged.floats, b.add(first, w.int(step * w.geometry.lanes)), None, float);
                }
                let row = (self.row_of(w, *start), b.lt(w.local_id(), b.sub(total, done)));
                let claim = claims.claim(w, row);
                let state = advance(next, b.add(done, w.int(2 * group)));
                b.barrier();
                self.add_batch(w, share, claim, row, &staged.load(w, w.local_id()));
                state
            });
        });
        b.barrier();
        self.add_share(w, share, b.mul(rows, w.int(self.width)), bucket.target, old);
    }

    /// Loads a sub-group's rows, with neighbouring lanes along each.
    fn gather(self, w: &Writer, bucket: &Bucket, piece: &[Value]) -> Vec<Value> {
        let b = &w.b;
        let source = b.mul(number_of(w, piece), w.int(self.width));
        let site = |step| {
            let (row, column) =
                w.divide(b.add(w.int(step * w.geometry.lanes), w.sub_group_and_lane().1), w.int(MOST_WIDTH));
            (b.add(of_lane(w, &[source], row)[0], b.min(column, w.int(self.width - 1))), b.bool(true))
        };
        bucket.values.floats(&(0..MOST_WIDTH).map(site).collect::<Vec<_>>())
    }

    /// The row of the share for a piece that starts at a place.
    fn row_of(self, w: &Writer, start: Value) -> Value {
        let Split { turn, rest, .. } = split(w, start, self.class.buckets);
        w.at(turn, w.int(rows_per_turn(self.width)), w.b.div(rest, w.int(self.width)))
    }

    /// Adds each work-item's floats to its row, if that exists. It ends with a barrier.
    fn add_batch(self, w: &Writer, share: Rows, claim: Claim, (row, exists): At, floats: &[Value]) {
        let b = &w.b;
        let floats = &floats[..self.width as usize];
        let combine = || {
            let peers = Peers::all(w, exists).alike(w, row, self.room.next_power_of_two().ilog2());
            [&[b.and(exists, peers.is_first(w))], &peers.sum_onwards(w, floats)[..]].concat()
        };
        let combined = b.if_else(claim.has_repeats, combine, || [&[exists], floats].concat());
        claim.in_rounds(w, combined[0], || {
            let mut new = share.load(w, row);
            new.iter_mut().zip(&combined[1..]).for_each(|(new, &sum)| *new = b.add(*new, sum));
            share.store(w, row, None, &new);
        });
    }

    /// The place of one of the share's floats, if it has one.
    fn place_of(self, w: &Writer, target: Target, (index, exists): At) -> At {
        let b = &w.b;
        let width = w.int(self.width);
        let (turn, offset) = w.divide(index, w.int(rows_per_turn(self.width) * self.width));
        let granule = own_granule(w, turn, self.class.buckets);
        // The target's rows start at multiples of their width, and a hot row's copies at granules.
        let row_at = |place| b.mul(b.div(b.add(place, w.int(self.width - 1)), width), width);
        let place = b.add(b.select(target.is_copy(w, granule), granule, row_at(granule)), offset);
        (place, b.and(exists, b.lt(place, row_at(b.add(granule, w.int(GRANULE as u32))))))
    }

    /// Adds the share's first `count` floats to the target. With so many `old` elements, it writes each of those instead.
    fn add_share(self, w: &Writer, share: Rows, count: Value, target: Target, old: Option<(Input, Value)>) {
        let b = &w.b;
        b.for_loop([w.int(0), count, w.int(w.geometry.group * STEPS as u32)], &[], |first, _| {
            let indices = positions(w, first, count, STEPS);
            let places: Vec<At> = indices.iter().map(|&index| self.place_of(w, target, index)).collect();
            let is_old = |(place, exists): At| old.map_or(b.bool(false), |(_, len)| b.and(exists, b.lt(place, len)));
            let inside: Vec<At> = places.iter().map(|&place| (place.0, is_old(place))).collect();
            let olds = old.map(|(old, _)| old.floats(&inside));
            for (nth, (place, exists)) in places.into_iter().enumerate() {
                let sum = b.load(share.floats, indices[nth].0, Some(exists));
                let counts = b.and(exists, b.not(Float(sum).is_negative_zero(b)));
                let is_old = inside[nth].1;
                if let Some(old) = olds.as_ref().map(|olds| olds[nth]) {
                    b.store(target.result, place, Some(is_old), b.select(counts, b.add(old, sum), old));
                }
                let is_added = b.and(counts, b.not(is_old));
                w.when(is_added, || target.add(w, place, is_added, sum));
            }
            []
        });
    }
}
