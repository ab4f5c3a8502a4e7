//! Adds what the chunks of an [ordered sum](super::ordered) carry. Of those that have the same bound, the first one's
//! sub-group does that for all.

use frit_ir::{DType, Value};

use super::chunks::own_chunk;
use super::order_check::by_verdict;
use super::sums::{add_alone, nothing};
use crate::routine::Writer;
use crate::routine::fold::{any_lane, of_sub_group};

/// A row has `width` floats.
pub(super) fn write(w: &Writer, dtype: DType, width: u32) {
    let b = &w.b;
    let [count] = w.arguments();
    let is_due = by_verdict(w, true, true);
    let bounds = b.buffer(w.geometry.ty.dtype(), false);
    let carried = b.buffer(dtype.real(), false);
    let result = b.buffer(dtype.real(), true);
    let lane = w.sub_group_and_lane().1;
    let chunk = own_chunk(w);
    let bound_of = |chunk| {
        let exists = b.and(b.ge(chunk, w.int(0)), b.lt(chunk, count));
        b.select(exists, b.load(bounds, chunk, Some(exists)), w.int(-1))
    };
    let key = bound_of(chunk);
    let is_first = b.lt(bound_of(b.sub(chunk, w.int(1))), key);
    w.when(b.and(is_due, is_first), || {
        let nothing = nothing(w, dtype);
        // The state is whether the key may go on, each lane's next chunk, and its sums.
        let add = |state: &[Value]| {
            let exists = b.lt(state[1], count);
            let has_key = b.eq(bound_of(state[1]), key);
            let load = |column| b.load(carried, w.at(state[1], w.int(width), w.int(column)), Some(exists));
            let sums = (0..).zip(&state[2..]).map(|(column, &sum)| b.select(has_key, b.add(sum, load(column)), sum));
            let next = [b.not(any_lane(w, b.not(has_key))), b.add(state[1], w.int(w.geometry.lanes))];
            Vec::from_iter(next.into_iter().chain(sums))
        };
        let initial = [&[b.bool(true), b.add(chunk, lane)], &vec![nothing; width as usize][..]].concat();
        for (column, &own) in (0..).zip(&b.while_loop(&initial, |state| state[0], add)[2..]) {
            let place = w.at(key, w.int(dtype.parts() as u32), w.int(column));
            add_alone(w, result, place, b.eq(lane, w.int(0)), of_sub_group(w, own, |x, y| b.add(x, y)));
        }
    });
}
