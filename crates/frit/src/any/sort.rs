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
use crate::{AnyArray, Array, DType, Index, Ordered, Result, s, shape};

/// A line is searched by chunks only if they would be at least this long. Shorter ones save too little of a whole sort.
const SHORTEST_CHUNK: usize = 8;

fn sorted(node: &Arc<Node>, axis: isize, descending: bool, gives_positions: bool, call: Call) -> Result<Arc<Node>> {
    check_ordered(node, call)?;
    let axis = resolve(axis, node.shape.len(), &node.shape, call)?;
    let dtype = if gives_positions { DType::I64 } else { node.dtype };
    shape::check_size(&node.shape, dtype, call)?;
    let last = node.shape.len() - 1;
    let op = Op::Routine(Routine::Sort { descending, gives_positions });
    let rows = moved(node, axis, last, call)?;
    moved(&Node::pending(node.queue, dtype, rows.shape.clone(), op, Source::Node(rows).alone())?, last, axis, call)
}

/// The positions of the `k` greatest elements of each row. They lie in the `k` chunks whose maxima are the greatest, so
/// one pass and two small sorts find them.
fn greatest_positions(rows: &AnyArray, k: usize, call: Call) -> Result<AnyArray> {
    let [count, len] = rows.shape()?[..] else { unreachable!("the rows are a matrix") };
    let first = |keys: &AnyArray| keys.argsort_descending(1).slice(s![.., ..k]);
    let chunk = (len / k.max(1)).isqrt().next_power_of_two();
    if chunk < SHORTEST_CHUNK || k == 0 {
        return Ok(first(rows));
    }
    let whole = len / chunk * chunk;
    let mut maxima = rows.slice(s![.., ..whole]).reshape((count, len / chunk, chunk)).max(2);
    if whole < len {
        maxima = AnyArray::concat([maxima, rows.slice(s![.., whole..]).max(crate::keep(1))], 1);
    }
    let starts = first(&maxima).sort(1).expand_dims(2) * chunk as u64;
    let candidates = (starts + counting(DType::I64, chunk, &rows.device()?, call)).reshape((count, k * chunk));
    // Past the end of the row is the least value, which loses every tie since it comes last.
    let least = Array::<f32>::full((), f32::NEG_INFINITY, &rows.device()?);
    let least = if rows.dtype()? == DType::Bool { least.zeros_like() } else { least }.as_any().cast(rows.dtype()?);
    let keys = candidates.lt(len as u64).select(rows.pick_along(&candidates.minimum(len as u64 - 1), 1, call), least);
    Ok(candidates.pick_along(&first(&keys), 1, call))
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
