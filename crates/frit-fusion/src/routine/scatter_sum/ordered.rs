//! Adds short rows of values whose keys [nearly ascend](super::order_check).
//!
//! A sub-group goes through its chunk and its neighbours' margins, and adds the rows that it owns to the target. The key that
//! is its bound may go on in later chunks, so that sum is *carried* to [a second launch](super::carries).

use frit_ir::{DType, MemoryId, Value, Values};

use super::chunks::{Chunks, own_rows};
use super::input::{At, Input, any, store_row};
use super::order_check::{Order, by_verdict};
use super::sums::{add_alone, nothing};
use super::{Pass, STEPS};
use crate::routine::fold::{any_lane, of_lane, of_lane_before, of_sub_group};
use crate::routine::ranks::Peers;
use crate::routine::{Array, Launches, Task, Writer};
use crate::size::Size;

/// The floats in a row, at most.
pub(super) const MOST_WIDTH: usize = 4;
/// A lane takes half as many rows at a time if they have more bytes than this, to fit its registers.
const MOST_BYTES_OF_ALL_STEPS: usize = 24;

#[derive(Clone, Copy, Debug, Hash)]
pub(in crate::routine) struct OrderedSum {
    dtype: DType,
    places: DType,
    /// The floats in a row.
    width: u32,
}

impl Launches<'_> {
    /// Adds to the old elements in the result. Nothing is done unless the keys nearly ascend, by the verdict.
    pub(super) fn sum_in_order(&mut self, [places, values]: [&Array; 2], result: &Array, row_len: Size, order: &Order) {
        let group = self.geometry.group as usize;
        let lanes = self.geometry.lanes as usize;
        let Order { verdict, bounds, margins, chunks, scalars } = order;
        let width = (row_len * values.dtype.parts()).count() as u32;
        let sum = OrderedSum { dtype: values.dtype, places: places.dtype, width };
        let carried = self.temporary(values.dtype.real(), *chunks * width);
        let written = result.touched_by(values);
        let reads = [places, values, verdict, bounds, margins];
        // Each sub-group is a work-group, so that its barriers wait for no other.
        self.launch(Task::ScatterSum(Pass::OrderedSum(sum)), (*chunks, lanes), &reads, &[&written, &carried], scalars);

        let task = Task::ScatterSum(Pass::CarriedSum { dtype: values.dtype, width });
        let grid = (chunks.div_ceil(group / lanes), group);
        // The last chunk's bound is no key, so it carries nothing.
        self.launch(task, grid, &[verdict, bounds, &carried], &[&written], &[*chunks - 1]);
    }
}

/// What a sub-group reads, and the keys that it owns.
struct Reach {
    /// Where its chunk starts and ends.
    chunk: [Value; 2],
    /// The same with the neighbours' margins.
    rows: [Value; 2],
    /// The bound before, and its own.
    bounds: [Value; 2],
}

impl Reach {
    /// Declares the buffers of the bounds and the margins.
    fn new(w: &Writer, chunks: Chunks) -> Self {
        let b = &w.b;
        let [bounds, margins] = [(); 2].map(|()| b.buffer(w.geometry.ty.dtype(), false));
        let [start, end] = chunks.range(w, w.group_id());
        let [before, after] = [-1, 1].map(|step| b.add(w.group_id(), w.int(step)));
        let has_earlier = Some(b.ge(before, w.int(0)));
        let earlier_rows = b.load(margins, w.at(before, w.int(2), w.int(1)), has_earlier);
        let later_rows = b.load(margins, w.at(after, w.int(2), w.int(0)), Some(b.lt(after, chunks.count)));
        let first = b.and(b.sub(start, earlier_rows), w.int(-i64::from(w.geometry.lanes)));
        Self {
            chunk: [start, end],
            rows: [first, b.add(end, later_rows)],
            bounds: [b.load(bounds, before, has_earlier), b.load(bounds, w.group_id(), None)],
        }
    }

    /// Whether a row counts, if its key is owned. A row with the bound between two chunks counts in its own.
    fn counts(&self, w: &Writer, row: Value, key: Value) -> Value {
        let b = &w.b;
        let is_earlier = b.and(b.lt(row, self.chunk[0]), b.eq(key, self.bounds[0]));
        let is_later = b.and(b.ge(row, self.chunk[1]), b.eq(key, self.bounds[1]));
        b.and(b.lt(row, self.rows[1]), b.not(b.or(is_earlier, is_later)))
    }
}

/// Gives whether a lane is the first of its run of equal keys, and then its floats' sums from here to the run's end.
fn sum_runs(w: &Writer, is_first: Value, floats: &[Value]) -> Vec<Value> {
    let b = &w.b;
    let word = w.ballot_type();
    let lanes = w.geometry.lanes;
    let lane = w.sub_group_and_lane().1;
    // A bit for each lane that ends a run, from this one on.
    let starts = b.convert(word, b.ballot(is_first));
    let ends = b.shr(b.or(b.shr(starts, b.int(word, 1)), b.constant(word, 1 << (lanes - 1))), b.convert(word, lane));
    let double = |sums: Vec<Value>, bit: u32| {
        let goes_on = b.eq(b.and(ends, b.constant(word, (1 << (1 << bit)) - 1)), b.int(word, 0));
        let later = of_lane(w, &sums, b.add(lane, w.int(1 << bit)));
        sums.into_iter().zip(later).map(|(sum, later)| b.select(goes_on, b.add(sum, later), sum)).collect()
    };
    [vec![is_first], (0..lanes.ilog2()).fold(floats.to_vec(), double)].concat()
}

/// The same for equal keys in any lanes.
fn sum_equals(w: &Writer, key: Value, floats: &[Value]) -> Vec<Value> {
    let peers = Peers::equal(w, key);
    [vec![peers.is_first(w)], peers.sum_onwards(w, floats)].concat()
}

impl OrderedSum {
    pub(super) fn write(self, w: &Writer) {
        let places = Input::new(w, 0, self.places, 1);
        let values = Input::new(w, 1, self.dtype, self.dtype.parts());
        w.when(by_verdict(w, true, true), || self.sum(w, places, values));
    }

    /// The rows that a lane takes in a turn.
    fn steps(self) -> u32 {
        let row_bytes = self.width as usize * self.dtype.real().size();
        if row_bytes <= MOST_BYTES_OF_ALL_STEPS { STEPS as u32 } else { STEPS as u32 / 2 }
    }

    fn sum(self, w: &Writer, places: Input, values: Input) {
        let b = &w.b;
        let lanes = w.geometry.lanes;
        let lane = w.sub_group_and_lane().1;
        let width = self.width as usize;
        let chunks = Chunks::new(w);
        let reach = Reach::new(w, chunks);
        let [result, carried] = [(); 2].map(|()| b.buffer(self.dtype.real(), true));
        let [lower, upper] = reach.bounds;
        let [start, end] = reach.rows;
        let nothing = nothing(w, self.dtype);

        let turns = [start, end, w.int(self.steps() * lanes)];
        let carries = b.for_loop(turns, &vec![nothing; width], |first, carries| {
            let rows = own_rows(w, [first, end], self.steps());
            let keys = chunks.keys(w, places, &rows);
            let columns = |&row| (0..self.width).map(move |column| w.at(row, w.int(self.width), w.int(column)));
            let sites: Vec<At> = rows.iter().flat_map(columns).map(|site| (site, b.bool(true))).collect();
            let or_nothing = |(nth, float): (u32, Value)| {
                let step = nth / self.width;
                let row = b.add(b.add(first, lane), w.int(step * lanes));
                b.select(reach.counts(w, row, keys[step as usize]), float, nothing)
            };
            let floats: Vec<_> = (0..).zip(values.floats(&sites)).map(or_nothing).collect();

            let mut carries = carries.to_vec();
            let mut added = Vec::new();
            for (&key, combined) in keys.iter().zip(self.combine(w, &keys, &floats).chunks(1 + width)) {
                let (&is_first, sums) = combined.split_first().expect("that comes before the sums");
                let is_carried = b.and(is_first, b.eq(key, upper));
                for (carry, &sum) in carries.iter_mut().zip(sums) {
                    *carry = b.select(is_carried, b.add(*carry, sum), *carry);
                }
                let is_added = b.and(is_first, b.and(b.ge(key, lower), b.lt(key, upper)));
                added.push(((b.mul(key, w.int(self.dtype.parts() as u32)), is_added), sums.to_vec()));
            }
            self.add(w, result, &added);
            carries
        });
        for (column, carry) in (0..).zip(carries) {
            let sum = of_sub_group(w, carry, |x, y| b.add(x, y));
            b.store(carried, w.at(w.group_id(), w.int(self.width), w.int(column)), Some(b.eq(lane, w.int(0))), sum);
        }
    }

    /// For each step, whether a lane is the first with its key, and then that key's sums.
    fn combine(self, w: &Writer, keys: &[Value], floats: &[Value]) -> Values {
        let b = &w.b;
        let lane = w.sub_group_and_lane().1;
        let before = of_lane_before(w, keys);
        let steps = || keys.iter().copied().zip(before.iter().copied()).zip(floats.chunks(self.width as usize));
        let descends = any_lane(w, any(b, steps().map(|((key, before), _)| b.lt(key, before))));
        let starts_run = |key, before| b.or(b.ne(key, before), b.eq(lane, w.int(0)));
        let of_equals = |((key, _), floats)| sum_equals(w, key, floats);
        let of_runs = |((key, before), floats)| sum_runs(w, starts_run(key, before), floats);
        b.if_else(descends, || steps().flat_map(of_equals), || steps().flat_map(of_runs))
    }

    /// Adds each step's rows at their places. Another lane may have the same one in the next step, so barriers part those.
    fn add(self, w: &Writer, result: MemoryId, steps: &[(At, Vec<Value>)]) {
        let b = &w.b;
        let lanes = w.geometry.lanes;
        let lane = w.sub_group_and_lane().1;
        if self.width == 1 {
            for ((place, is_added), sums) in steps {
                add_alone(w, result, *place, *is_added, sums[0]);
                b.barrier();
            }
            return;
        }
        // Neighbouring lanes take a row's floats, which then travel to memory together.
        let real = self.dtype.real();
        let places = b.local(w.geometry.ty.dtype(), self.steps() * lanes);
        let floats = b.local(real, self.steps() * lanes * self.width);
        for (step, ((place, is_added), sums)) in (0..).zip(steps) {
            let row = b.add(lane, w.int(step * lanes));
            b.store(places, row, None, b.select(*is_added, *place, w.int(-i64::from(self.width))));
            store_row(w, (floats, real), row, None, sums);
        }
        b.barrier();
        let load = |nth: u32| {
            let position = b.add(lane, w.int(nth * lanes));
            let (row, column) = w.divide(position, w.int(self.width));
            (b.add(b.load(places, row, None), column), b.load(floats, position, None))
        };
        for step in Vec::from_iter((0..self.steps() * self.width).map(load)).chunks(self.width as usize) {
            step.iter().for_each(|&(place, sum)| add_alone(w, result, place, b.ge(place, w.int(0)), sum));
            b.barrier();
        }
    }
}
