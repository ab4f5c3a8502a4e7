//! The kernel that sorts each batch of a bucket's [pieces](super::pieces) by place, and adds each place's pieces to the target.

use frit_ir::{MemoryId, Type, Value};

use super::buckets::GRANULE;
use super::input::Input;
use super::piece_bucket::{Bucket, BucketClass, Split, Target, number_of, split};
use super::sums::nothing;
use crate::routine::Writer;
use crate::routine::fold::{any_lane, of_group, of_lane};
use crate::routine::ranks::sort_in_group;

/// What a work-item loads together, to hide the latency.
const LOADED_BYTES: u32 = 64;
/// Up to this width the sort is most of the work, and worth skipping. Wider pieces lose more by looking for that.
const MOST_CHECKED_ACROSS: u32 = 4;

#[derive(Clone, Copy, Debug, Hash)]
pub(in crate::routine) struct PieceSum {
    pub(super) class: BucketClass,
    /// The lanes that lie side by side in a piece, a power of two.
    pub across: u32,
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

/// A sum of values for an element, whose place is negative if there is none.
#[derive(Clone, Copy)]
struct Partial {
    place: Value,
    sum: Value,
}

/// Whether a batch's starts are in order already. Its first few settle most cases without a barrier.
fn ascend(w: &Writer, starts: MemoryId) -> Value {
    let b = &w.b;
    let descends = |nth| {
        let next = b.min(b.add(nth, w.int(1)), w.int(w.geometry.group - 1));
        b.lt(b.load(starts, next, None), b.load(starts, nth, None))
    };
    let first_ascend = b.not(any_lane(w, descends(w.sub_group_and_lane().1)));
    let all_ascend = || {
        let found =
            of_group(w, b.select(descends(w.local_id()), b.int(Type::I32, 1), b.int(Type::I32, 0)), |x, y| b.or(x, y));
        [b.eq(found, b.int(Type::I32, 0))]
    };
    b.assume_uniform(b.if_else(b.assume_uniform(first_ascend), all_ascend, || [b.bool(false)])[0])
}

impl PieceSum {
    pub(super) fn write(self, w: &Writer) {
        let b = &w.b;
        let group = w.geometry.group;
        let [blocks, width] = w.arguments();
        let bucket = Bucket::new(w, self.class, 0);
        let [starts, numbers] = [(); 2].map(|()| b.local(w.geometry.ty.dtype(), group));
        bucket.each_stretch(w, |total, read| {
            b.for_loop([w.int(0), total, w.int(group)], &read(w.int(0)), |done, piece| {
                let count = b.sub(total, done);
                let start = piece[0];
                b.store(starts, w.local_id(), None, start);
                b.store(numbers, w.local_id(), None, number_of(w, piece));
                b.barrier();
                // These arrive while it sorts the batch.
                let next = read(b.add(done, w.int(group)));

                let is_sorted = if self.across <= MOST_CHECKED_ACROSS { ascend(w, starts) } else { b.bool(false) };
                let nth = b.if_else(is_sorted, || [w.local_id()], || [self.sorted(w, start, count)])[0];
                let batch = Batch { starts, numbers, count };
                let last = self.add(w, batch, nth, [blocks, width], bucket.values, bucket.target);
                self.add_last(w, last, bucket.target);
                next
            });
        });
    }

    /// The work-item whose piece comes here, in the order of their starts and then of the work-items.
    fn sorted(self, w: &Writer, start: Value, count: Value) -> Value {
        let b = &w.b;
        let group = w.geometry.group;
        let exists = b.lt(w.local_id(), count);
        let ty = w.geometry.ty.unsigned();
        let Split { turn, rest, .. } = split(w, start, self.class.buckets);
        let number = b.convert(ty, b.select(exists, w.at(turn, w.int(GRANULE as u32), rest), w.int(-1)));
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
        // A work-item without a piece reads the last again, and all its places are negative.
        let start =
            b.select(b.lt(w.local_id(), batch.count), b.load(batch.starts, nth, None), w.int(-i64::from(lanes)));
        let number = b.load(batch.numbers, nth, None);
        let (row, block) = if self.across < lanes { (number, w.int(0)) } else { w.divide(number, blocks) };
        let first_column = b.mul(block, w.int(self.across));
        let source = w.at(row, width, first_column);
        let len = b.sub(width, first_column);

        let loads = (LOADED_BYTES / self.class.dtype.real().size() as u32).min(self.across);
        let steps = b.min(b.sub(batch.count, b.mul(sub_group, w.int(lanes))), w.int(self.across));
        let none = [w.int(-1), nothing(w, self.class.dtype)];
        let last = b.for_loop([w.int(0), steps, w.int(loads)], &none, |first, last| {
            let from = |step: u32, x| of_lane(w, &[x], b.add(b.sub(lane, column), b.add(first, w.int(step))))[0];
            let exists = |step| b.lt(column, if self.across < lanes { width } else { from(step, len) });
            // With masks, NVIDIA's compiler has each load wait for the one before.
            let site = |step| (b.add(from(step, source), b.select(exists(step), column, w.int(0))), b.bool(true));
            let floats = values.floats(&(0..loads).map(site).collect::<Vec<_>>());
            let place = |step| b.select(exists(step), b.add(from(step, start), column), w.int(-1));
            let places: Vec<_> = (0..loads).map(place).collect();
            let mut last = Partial { place: last[0], sum: last[1] };
            for (place, float) in places.into_iter().zip(floats) {
                let is_new = b.ne(place, last.place);
                result.add(w, last.place, is_new, last.sum);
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
        let [places, sums] = [w.geometry.ty.dtype(), self.class.dtype.real()].map(|dtype| b.local(dtype, group));
        let across = w.int(self.across);
        let lanes = w.geometry.lanes;
        let lane = w.sub_group_and_lane().1;
        // Each team first takes the earlier sums for its place in its own sub-group.
        let sum = (self.across.ilog2()..lanes.ilog2()).map(|bit| w.int(1 << bit)).fold(sum, |sum, distance| {
            let earlier = of_lane(w, &[place, sum], b.sub(lane, distance));
            b.select(b.and(b.ge(lane, distance), b.eq(earlier[0], place)), b.add(earlier[1], sum), sum)
        });
        b.store(places, w.local_id(), None, place);
        b.store(sums, w.local_id(), None, sum);
        b.barrier();

        let is_same = |other, exists| b.and(exists, b.eq(b.load(places, other, Some(exists)), place));
        let later = b.add(w.local_id(), across);
        let adds = b.and(b.ge(place, w.int(0)), b.not(is_same(later, b.lt(later, w.int(group)))));
        let goes_on = |state: &[Value]| is_same(state[0], b.and(adds, b.ge(state[0], w.int(0))));
        let add_earlier =
            |state: &[Value]| [b.sub(state[0], w.int(lanes)), b.add(b.load(sums, state[0], None), state[1])];
        let in_last_team_before = b.sub(b.sub(w.local_id(), b.and(lane, w.int(lanes - self.across))), across);
        result.add(w, place, adds, b.while_loop(&[in_last_team_before, sum], goes_on, add_earlier)[1]);
    }
}
