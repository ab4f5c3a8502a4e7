//! Adds rows of values whose *keys* ascend, so that those for one place follow each other. A row has one value or a few.
//!
//! A sub-group goes through a *chunk* of the rows, and adds the sum for each key to the target when the next key comes.
//! The last key may go on in the next chunk, so its sum is *carried*: those of all chunks are the next launch's rows.

use frit_ir::{DType, Type, Value};

use super::input::{At, Input};
use super::order_check::by_verdict;
use super::sums::add_alone;
use super::{Pass, STEPS};
use crate::routine::fold::of_lane;
use crate::routine::{Array, Launches, Task, Writer};
use crate::size::Size;

/// The sub-groups that each compute unit gets at most: a few times what it holds, to even out their work.
const SUB_GROUPS_PER_UNIT: usize = 256;
/// The fewest turns in a chunk, in each of which a sub-group loads a few rows in each lane. Fewer would take more launches,
/// and more would each wait for memory in turn.
const LEAST_TURNS: usize = 2;

#[derive(Clone, Copy, Debug, Hash)]
pub(in crate::routine) struct Chunks {
    dtype: DType,
    keys: DType,
    /// The lanes that lie side by side in a row, a power of two. The others take the next rows.
    across: u32,
}

impl Launches<'_> {
    /// Adds to the old elements in the result. Nothing is done unless the places ascend, by the verdict.
    pub(super) fn sum_in_order(
        &mut self,
        [places, values]: [&Array; 2],
        result: &Array,
        row_len: Size,
        verdict: &Array,
    ) {
        let group = self.geometry.group as usize;
        let lanes = self.geometry.lanes as usize;
        let units = self.device.compute_units as usize;
        let parts = values.dtype.parts();

        // A row's key is its first place, so at first the keys lie a row apart.
        let mut keys = places.clone();
        let mut spacing = row_len;
        let width = row_len * parts;
        let across = width.next_power_of_two();
        let turn = lanes / across * STEPS;
        let mut count = values.len / row_len;
        let mut values = values.clone();
        loop {
            let share = count.div_ceil(units * SUB_GROUPS_PER_UNIT);
            let chunk = share.at_least(LEAST_TURNS * turn).next_multiple_of(turn);
            let chunks = count.div_ceil(chunk);
            let carried_keys = self.temporary(self.geometry.ty.dtype(), chunks);
            let carried_sums =
                self.temporary(values.dtype.real(), if chunks == 1 { Size::ONE } else { chunks * width });
            let kernel = Chunks { dtype: values.dtype, keys: keys.dtype, across: across as u32 };
            let task = Task::ScatterSum(Pass::OrderedSum(kernel));
            let written = result.touched_by(&values);
            let grid = (chunks.div_ceil(group / lanes), group);
            let scalars = [count, chunk, width, spacing, parts.into()];
            self.launch(task, grid, &[&keys, &values, verdict], &[&written, &carried_keys, &carried_sums], &scalars);
            if chunks == 1 {
                return;
            }
            count = chunks;
            keys = carried_keys;
            values = carried_sums;
            spacing = Size::ONE;
        }
    }
}

/// A key, and a sum of values that have it.
#[derive(Clone, Copy)]
struct Partial {
    key: Value,
    sum: Value,
}

impl Partial {
    /// Takes a row in each `across` lanes. This counts in the first of them, and is for the row before theirs. Gives what has
    /// ended before each lane's row, whether anything has, and this one's successor.
    fn step(self, w: &Writer, across: u32, Self { key, sum }: Self) -> (Self, Value, Self) {
        let b = &w.b;
        let lanes = w.geometry.lanes;
        let lane = w.sub_group_and_lane().1;
        let earlier = |x, distance: u32| of_lane(w, &[x], b.and(b.sub(lane, w.int(distance)), w.int(lanes - 1)))[0];
        let is_first = b.lt(lane, w.int(across));
        let next_key = earlier(key, across);
        let key_before = b.select(is_first, self.key, next_key);
        let is_new = b.ne(key, key_before);

        // A bit for each row that starts a sum, from the top down as they lie before this lane.
        let word = w.ballot_type();
        let is_start = b.and(b.or(is_new, is_first), b.eq(b.and(lane, w.int(across - 1)), w.int(0)));
        let starts = b.shl(b.convert(word, b.ballot(is_start)), b.convert(word, b.sub(w.int(word.bits() - 1), lane)));
        let mut sum = b.select(b.and(is_first, b.not(is_new)), b.add(self.sum, sum), sum);
        for distance in (across.ilog2()..lanes.ilog2()).map(|bit| 1 << bit) {
            let reaches = b.lt(starts, b.constant(word, 1 << (word.bits() - distance)));
            sum = b.select(reaches, b.add(earlier(sum, distance), sum), sum);
        }
        let next_sum = earlier(sum, across);
        let ended = Self { key: key_before, sum: b.select(is_first, self.sum, next_sum) };
        (ended, is_new, Self { key: next_key, sum: next_sum })
    }
}

impl Chunks {
    pub(super) fn write(self, w: &Writer) {
        let keys = Input::new(w, 0, self.keys, 1);
        let values = Input::new(w, 1, self.dtype, self.dtype.parts());
        w.when(by_verdict(w, true, true), || self.add(w, keys, values));
    }

    fn add(self, w: &Writer, keys: Input, values: Input) {
        let b = &w.b;
        let real = self.dtype.real();
        let index = w.geometry.ty.dtype();
        let lanes = w.geometry.lanes;
        let [count, chunk_len, width, spacing, parts] = w.arguments();
        let [result, carried_keys, carried_sums] = [real, index, real].map(|dtype| b.buffer(dtype, true));

        let (nth, lane) = w.sub_group_and_lane();
        let chunk = w.at(w.group_id(), w.int(w.geometry.group / lanes), nth);
        let down = b.shr(lane, w.int(self.across.ilog2()));
        let own_column = b.and(lane, w.int(self.across - 1));
        let has_column = b.lt(own_column, width);
        let column = b.min(own_column, b.sub(width, w.int(1)));
        let start = b.mul(chunk, chunk_len);
        let end = b.min(b.add(start, chunk_len), count);
        let rows_per_step = lanes / self.across;
        let nothing = b.float(Type::of(real), -0.0);
        let add = |Partial { key, sum }, mask| {
            add_alone(w, result, w.at(key, parts, column), b.and(b.and(mask, has_column), b.ge(key, w.int(0))), sum);
        };

        let turns = [start, end, w.int(rows_per_step * STEPS as u32)];
        let last = b.for_loop(turns, &[w.int(-1), nothing], |first, last| {
            let wanted: Vec<_> =
                (0..STEPS as u32).map(|step| b.add(first, b.add(w.int(step * rows_per_step), down))).collect();
            // Beyond the end, the last row is read again and adds nothing.
            let rows: Vec<_> = wanted.iter().map(|&row| b.min(row, b.sub(end, w.int(1)))).collect();
            let at = |position: &dyn Fn(Value) -> Value| -> Vec<At> {
                rows.iter().map(|&row| (position(row), b.bool(true))).collect()
            };
            let keys = keys.places(&at(&|row| b.mul(row, spacing)));
            let floats = values.floats(&at(&|row| w.at(row, width, column)));
            let mut last = Partial { key: last[0], sum: last[1] };
            for ((row, key), float) in wanted.into_iter().zip(keys).zip(floats) {
                let (ended, has_ended, next) =
                    last.step(w, self.across, Partial { key, sum: b.select(b.lt(row, end), float, nothing) });
                add(ended, has_ended);
                last = next;
            }
            [last.key, last.sum]
        });
        let last = Partial { key: last[0], sum: last[1] };
        let has_last = b.and(b.lt(start, end), b.eq(down, w.int(0)));
        let is_whole = b.le(count, chunk_len);
        let carries = b.and(has_last, b.not(is_whole));
        b.store(carried_keys, chunk, Some(b.and(carries, b.eq(own_column, w.int(0)))), last.key);
        b.store(carried_sums, w.at(chunk, width, column), Some(b.and(carries, has_column)), last.sum);
        add(last, b.and(has_last, is_whole));
    }
}
