//! Finds out whether the rows' keys *nearly ascend*: each row lies in the [chunk](super::chunks) that owns its key, or not far
//! from that. Both ways to add the values are launched, and the *verdict* lets one of them work.

use frit_ir::{DType, Type, Value};

use super::chunks::{Chunks, own_chunk, own_rows};
use super::input::{Input, any};
use super::{Pass, RESIDENT_ITEMS, STEPS};
use crate::computation::ACCESS_BYTES;
use crate::routine::fold::{any_lane, of_group, of_lane, of_lane_before, of_sub_group};
use crate::routine::{Array, Launches, Task, Writer};
use crate::size::Size;

/// The fewest rows in a chunk.
const LEAST_CHUNK: usize = 512;
/// A row may be so far from the chunk that owns it, and half a chunk at most. Otherwise all the sub-groups together would add
/// to more of the target at a time than the cache holds.
const MOST_MARGIN: usize = 2048;
/// A work-item compares so many keys at a time.
const CHECKED_STEPS: u32 = 2 * STEPS as u32;
/// The verdict has a byte for each work-group of the check, which is 0 if its chunks pass. A sub-group reads all in one access.
const VERDICT_WORDS_PER_LANE: usize = ACCESS_BYTES / size_of::<u64>();

/// What the check leaves.
pub(super) struct Order {
    pub verdict: Array,
    pub bounds: Array,
    /// Each chunk's two *margins*: how many of its first rows the chunk before must read, and how many of its last the next.
    pub margins: Array,
    pub chunks: Size,
    /// The arguments of a [`Chunks`].
    pub scalars: [Size; 4],
}

impl Launches<'_> {
    pub(super) fn check_order(&mut self, places: &Array, row_len: Size) -> Order {
        let group = self.geometry.group as usize;
        let lanes = self.geometry.lanes as usize;
        let rows = places.len / row_len;
        let resident = self.device.compute_units as usize * RESIDENT_ITEMS as usize / lanes;
        let most_chunks = resident.min(ACCESS_BYTES * group);
        let chunk = rows.div_ceil(most_chunks).at_least(LEAST_CHUNK).next_multiple_of(lanes * STEPS);
        let chunks = rows.div_ceil(chunk);
        let groups = chunks.div_ceil(group / lanes);
        let index = self.geometry.ty.dtype();
        let order = Order {
            verdict: self.temporary(DType::U64, (lanes * VERDICT_WORDS_PER_LANE).into()),
            bounds: self.temporary(index, chunks),
            margins: self.temporary(index, chunks * 2),
            chunks,
            scalars: [rows, row_len, chunk, chunks],
        };
        let most_margin = (chunk / 2).at_most(MOST_MARGIN);
        let task = Task::ScatterSum(Pass::OrderCheck(places.dtype));
        let writes = [&order.verdict.words_as(DType::U8), &order.bounds, &order.margins];
        self.launch(task, (groups, group), &[places], &writes, &[&order.scalars[..], &[most_margin, groups]].concat());
        order
    }
}

/// Whether a kernel has work to do, which is for keys that nearly `ascend` or for others. If it has a verdict, that is the
/// next buffer.
pub(super) fn by_verdict(w: &Writer, has_verdict: bool, ascend: bool) -> Value {
    let b = &w.b;
    if !has_verdict {
        return b.bool(true);
    }
    let first = b.mul(w.sub_group_and_lane().1, w.int(VERDICT_WORDS_PER_LANE as u32));
    let words = b.load_run(b.buffer(DType::U64, false), first, None, VERDICT_WORDS_PER_LANE);
    let has_failed = any_lane(w, any(b, words.into_iter().map(|word| b.ne(word, b.int(Type::U64, 0)))));
    b.assume_uniform(if ascend { b.not(has_failed) } else { has_failed })
}

/// A sub-group checks a chunk, and stops at the first row that is too far from its owner.
pub(super) fn write(w: &Writer, dtype: DType) {
    let b = &w.b;
    let lanes = w.geometry.lanes;
    let chunks = Chunks::new(w);
    let [most_margin, groups] = w.arguments();
    let places = Input::new(w, 0, dtype, 1);
    let index = w.geometry.ty.dtype();
    let [verdict, bounds, margins] = [DType::U8, index, index].map(|dtype| b.buffer(dtype, true));
    let lane = w.sub_group_and_lane().1;
    let chunk = own_chunk(w);
    let [start, end] = chunks.range(w, chunk);

    // All sub-groups first compare the same few rows from all over, so that they seldom read much in vain. Each lane has
    // a chunk's last row, and one that lies half a margin before.
    let sampled = chunks.last_row(w, b.shr(b.mul(lane, chunks.count), w.int(lanes.ilog2())));
    let neighbour = b.add(chunk, b.sub(b.and(lane, w.int(3)), w.int(2)));
    let rows = [b.sub(sampled, b.shr(most_margin, w.int(1))), sampled, chunks.last_row(w, neighbour)];
    let &[earlier, sampled, last_key] = &chunks.keys(w, places, &rows)[..] else { unreachable!("there are three") };
    let descends = b.lt(sampled, b.max(earlier, of_lane_before(w, &[sampled])[0]));
    let bound = chunks.bound(w, neighbour, last_key);
    let [least, lower, upper, greatest] = [0, 1, 2, 3].map(|lane| of_lane(w, &[bound], w.int(lane))[0]);

    // The state is the next row, the two margins, and whether a row has failed.
    let goes_on = |state: &[Value]| b.and(b.lt(state[0], end), b.not(state[3]));
    let check = |state: &[Value]| {
        let &[first, mut head, mut tail, _] = state else { unreachable!("the state has four values") };
        let rows = own_rows(w, [first, end], CHECKED_STEPS);
        let keys = chunks.keys(w, places, &rows);
        for (&row, &key) in rows.iter().zip(&keys) {
            head = b.select(b.lt(key, lower), b.sub(b.add(row, w.int(1)), start), head);
            tail = b.max(tail, b.select(b.gt(key, upper), b.sub(end, row), w.int(0)));
        }
        let is_astray = any(b, keys.into_iter().map(|key| b.or(b.lt(key, least), b.gt(key, greatest))));
        let fails = any_lane(w, b.or(is_astray, b.gt(b.max(head, tail), most_margin)));
        [b.add(first, w.int(CHECKED_STEPS * lanes)), head, tail, fails]
    };
    let last = b.while_loop(&[start, w.int(0), w.int(0), any_lane(w, descends)], goes_on, check);

    let is_leader = Some(b.and(b.eq(lane, w.int(0)), b.lt(start, end)));
    b.store(bounds, chunk, is_leader, upper);
    for (nth, &margin) in (0..).zip(&last[1..3]) {
        b.store(margins, w.at(chunk, w.int(2), w.int(nth)), is_leader, of_sub_group(w, margin, |x, y| b.max(x, y)));
    }
    let [passed, failed] = [0, 1].map(|value| b.int(Type::I32, value));
    let finding = of_group(w, b.select(last[3], failed, passed), |x, y| b.or(x, y));
    b.store(verdict, w.group_id(), Some(b.eq(w.local_id(), w.int(0))), b.convert(Type::U32, finding));
    // The first work-group also writes the bytes of those that the launch doesn't have.
    let unused = b.select(b.eq(w.group_id(), w.int(0)), b.sub(w.int(lanes * ACCESS_BYTES as u32), groups), w.int(0));
    w.share(unused, |nth, mask| b.store(verdict, b.add(groups, nth), mask, b.int(Type::U32, 0)));
}
