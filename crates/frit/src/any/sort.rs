//! Stable sorts along any axis, and the greatest few elements.

use std::sync::Arc;

use frit_fusion::Routine;

use super::create::counting;
use super::reduce::check_ordered;
use super::view::moved;
use super::{array, for_both};
use crate::axes::resolve;
use crate::error::{Call, refuse};
use crate::graph::{Node, Op, Source};
use crate::{AnyArray, Array, DType, Device, Index, Ordered, Result, s, shape};

/// A line is searched by chunks only if they would be at least this long. Shorter ones save too little of a whole sort.
const SHORTEST_CHUNK: usize = 8;

fn sorted(node: &Arc<Node>, axis: isize, descending: bool, gives_positions: bool, call: Call) -> Result<Arc<Node>> {
    arranged(node, axis, Routine::Sort { descending, gives_positions }, None, call)
}

/// A sort, of which perhaps only some ranks matter.
fn arranged(node: &Arc<Node>, axis: isize, sort: Routine, ranks: Option<&[isize]>, call: Call) -> Result<Arc<Node>> {
    check_ordered(node, call)?;
    let axis = resolve(axis, node.shape.len(), &node.shape, call)?;
    let dtype = if matches!(sort, Routine::Sort { gives_positions: true, .. }) { DType::I64 } else { node.dtype };
    shape::check_size(&node.shape, dtype, call)?;
    let len = node.shape[axis] as isize;
    if let Some(rank) = ranks.into_iter().flatten().find(|rank| !(-len..len).contains(rank)) {
        refuse!(call, Index, "the rank {rank} is out of range for axis {axis} of the shape {:?}", node.shape);
    }
    let last = node.shape.len() - 1;
    let rows = moved(node, axis, last, call)?;
    let shape = rows.shape.clone();
    let mut operands = Source::Node(rows).alone();
    if let Some(ranks) = ranks.filter(|ranks| !ranks.is_empty() && node.queue.device.capabilities().has_sort_library) {
        let ranks: Vec<i64> = ranks.iter().map(|rank| rank.rem_euclid(len) as i64).collect();
        operands.push(Source::Node(
            Array::from_slice(&ranks, ranks.len(), &Device::at(node.queue)).as_any().node()?.clone(),
        ));
    }
    moved(&Node::pending(node.queue, dtype, shape, Op::Routine(sort), operands)?, last, axis, call)
}

/// The positions of the `k` greatest elements of each row, the greatest first, by a selection.
fn selected_positions(rows: &AnyArray, k: usize, call: Call) -> Result<AnyArray> {
    if k == 0 || k > rows.shape()?[1] / 2 || !rows.node()?.queue.device.capabilities().has_sort_library {
        return Ok(rows.argsort_descending(1).slice(s![.., ..k]));
    }
    let sort = Routine::Sort { descending: true, gives_positions: true };
    let chosen =
        AnyArray::of(arranged(rows.node()?, 1, sort, Some(&[k as isize - 1]), call)?).slice(s![.., ..k]).sort(1);
    Ok(chosen.pick_along(&rows.pick_along(&chosen, 1, call).argsort_descending(1), 1, call))
}

/// The positions of the `k` greatest elements of each row. They lie in the `k` chunks whose maxima are the greatest, so
/// one pass and two small selections find them.
fn greatest_positions(rows: &AnyArray, k: usize, call: Call) -> Result<AnyArray> {
    let [count, len] = rows.shape()?[..] else { unreachable!("the rows are a matrix") };
    let first = |keys: &AnyArray| selected_positions(keys, k, call);
    let chunk = (len / k.max(1)).isqrt().next_power_of_two();
    if chunk < SHORTEST_CHUNK || k == 0 {
        return first(rows);
    }
    let whole = len / chunk * chunk;
    let mut maxima = rows.slice(s![.., ..whole]).reshape((count, len / chunk, chunk)).max(2);
    if whole < len {
        maxima = AnyArray::concat([maxima, rows.slice(s![.., whole..]).max(crate::keep(1))], 1);
    }
    let starts = first(&maxima)?.sort(1).expand_dims(2) * chunk as u64;
    let candidates = (starts + counting(DType::I64, chunk, &rows.device()?, call)).reshape((count, k * chunk));
    // Past the end of the row is the least value, which loses every tie since it comes last.
    let least = Array::<f32>::full((), f32::NEG_INFINITY, &rows.device()?);
    let least = if rows.dtype()? == DType::Bool { least.zeros_like() } else { least }.as_any().cast(rows.dtype()?);
    let keys = candidates.lt(len as u64).select(rows.pick_along(&candidates.minimum(len as u64 - 1), 1, call), least);
    Ok(candidates.pick_along(&first(&keys)?, 1, call))
}

fn top_k(node: &Arc<Node>, k: usize, axis: isize, call: Call) -> Result<[AnyArray; 2]> {
    check_ordered(node, call)?;
    let axis = resolve(axis, node.shape.len(), &node.shape, call)?;
    if k > node.shape[axis] {
        refuse!(call, Shape, "axis {axis} of the shape {:?} has fewer than {k} elements", node.shape);
    }
    let mut shape = node.shape.clone();
    let len = shape.remove(axis);
    let rows = array(node).moveaxis(axis, -1).reshape((shape.iter().product::<usize>(), len));
    shape.push(k);
    let positions = greatest_positions(&rows, k, call)?.reshape(&shape[..]).moveaxis(-1, axis);
    Ok([array(node).pick_along(&positions, axis, call), positions])
}

for_both! { impl<T: Ordered> {
    /// The elements of each line along an axis in ascending order. NaNs come last, and equal elements keep their order,
    /// as the two zeros do.
    ///
    /// ```
    /// # use frit::prelude::*;
    /// # let device = Device::preferred()?;
    /// let x = Array::from_slice(&[3, 1, 0, 2], [2, 2], &device);
    /// assert_eq!(x.sort(-1).to_vec()?, [1, 3, 0, 2]);
    /// # Ok::<(), frit::Error>(())
    /// ```
    fn sort(node, call, axis: impl Index) -> T {
        sorted(node, axis.get(), false, false, call)
    }

    /// As [`sort`](Self::sort), with NaNs first and then the greatest. Equal elements still keep their order.
    fn sort_descending(node, call, axis: impl Index) -> T {
        sorted(node, axis.get(), true, false, call)
    }

    /// The positions that the elements of [`sort`](Self::sort) come from.
    fn argsort(node, call, axis: impl Index) -> i64 {
        sorted(node, axis.get(), false, true, call)
    }

    /// The positions that the elements of [`sort_descending`](Self::sort_descending) come from.
    fn argsort_descending(node, call, axis: impl Index) -> i64 {
        sorted(node, axis.get(), true, true, call)
    }

    /// As [`sort`](Self::sort) at these ranks, of which a negative one counts from the end. The elements between two of them are
    /// the right ones, in an order that may depend on the device.
    ///
    /// ```
    /// # use frit::prelude::*;
    /// # let device = Device::preferred()?;
    /// let x = Array::from_slice(&[9, 1, 7, 3, 5], 5, &device);
    /// assert_eq!(x.partition(&[2], 0).slice(s![2]).item()?, 5);
    /// # Ok::<(), frit::Error>(())
    /// ```
    fn partition(node, call, ranks: &[isize], axis: impl Index) -> T {
        arranged(node, axis.get(), Routine::Sort { descending: false, gives_positions: false }, Some(ranks), call)
    }

    /// The same for [`argsort`](Self::argsort).
    fn argpartition(node, call, ranks: &[isize], axis: impl Index) -> i64 {
        arranged(node, axis.get(), Routine::Sort { descending: false, gives_positions: true }, Some(ranks), call)
    }

    /// The positions in `order`, sorted by the elements there. Equal elements keep their order, so this sorts by several keys:
    /// `first.argsort_from(&second.argsort(0), 0)` goes by `first`, and among its equals by `second`.
    fn argsort_from(node, call, [order: i64], axis: impl Index) -> i64 {
        let axis = resolve(axis.get(), node.shape.len(), &node.shape, call)?;
        let keys = array(node).take_along_axis(&array(order), axis);
        array(order).pick_along(&keys.argsort(axis), axis, call).into_node()
    }
}}

impl AnyArray {
    /// See [`Array::top_k`].
    #[track_caller]
    pub fn top_k(&self, k: usize, axis: impl Index) -> (Self, Self) {
        let call = Call::new("top_k");
        Self::several(self.node().and_then(|node| top_k(node, k, axis.get(), call))).into()
    }
}

impl<T: Ordered> Array<T> {
    /// The first `k` elements of [`sort_descending`](Self::sort_descending), and their positions. Where `k` is small,
    /// this costs about one pass.
    ///
    /// ```
    /// # use frit::prelude::*;
    /// # let device = Device::preferred()?;
    /// let x = Array::from_slice(&[5, 9, 7], 3, &device);
    /// let (values, positions) = x.top_k(2, 0);
    /// assert_eq!((values.to_vec()?, positions.to_vec()?), (vec![9, 7], vec![1, 2]));
    /// # Ok::<(), frit::Error>(())
    /// ```
    #[track_caller]
    pub fn top_k(&self, k: usize, axis: impl Index) -> (Self, Array<i64>) {
        let (values, positions) = self.as_any().top_k(k, axis);
        (Self::new(values), Array::new(positions))
    }
}
