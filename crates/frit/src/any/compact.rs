//! Operations whose results are as long as the data says. Each evaluates at the call, to learn that length.

use std::sync::Arc;

use frit_fusion::{Dims, ReduceOp, ScatterOp};

use super::create::{counting, position_type, positions};
use super::histogram::greatest_count;
use super::reduce::scan;
use super::scatter::sent;
use super::search::insertion_points;
use super::view::{along, broadcast};
use super::{array, for_both};
use crate::axes::resolve;
use crate::error::{Call, refuse};
use crate::graph::Node;
use crate::{AnyArray, Array, DType, Device, Element, Index, Integer, Result, Side, s, shape};

/// The true elements of a mask, counted in row-major order.
pub(super) struct Selection {
    mask: AnyArray,
    /// The true elements up to each one.
    pub ranks: AnyArray,
    pub count: usize,
}

fn last_of(vector: &AnyArray, call: Call) -> Result<usize> {
    vector.node()?.check_readable(call)?;
    match vector.size()? {
        0 => vector.check().map(|()| 0),
        _ => Ok(vector.slice(s![-1]).cast(DType::U64).typed::<u64>().item()? as usize),
    }
}

impl Selection {
    pub fn new(mask: &AnyArray, call: Call) -> Result<Self> {
        let mask = mask.flatten();
        let ranks = array(&scan(mask.cast(position_type(mask.size()?)).into_node()?, ReduceOp::Sum, 0)?);
        Ok(Self { count: last_of(&ranks, call)?, mask, ranks })
    }

    /// The chosen elements of an array of the mask's size.
    pub fn of(&self, values: &AnyArray) -> AnyArray {
        let places = self.mask.select(&self.ranks - 1, -1);
        let values = values.flatten();
        let blank = values.node().and_then(|node| Node::blank(node.queue, node.dtype, self.count));
        AnyArray::new(blank.and_then(|blank| sent(blank, ScatterOp::Any, &places, &values)))
    }

    /// Their row-major positions, as `i64`.
    pub fn positions(&self, call: Call) -> Result<AnyArray> {
        Ok(self.of(&positions(self.mask.node()?, call).cast(DType::I64)))
    }
}

fn nonzero(node: &Arc<Node>, call: Call) -> Result<Vec<AnyArray>> {
    if node.shape.is_empty() {
        refuse!(call, Shape, "an array without axes has no indices");
    }
    let mut rest = Selection::new(&array(node).cast(DType::Bool), call)?.positions(call)?;
    let mut indices = Vec::new();
    for &extent in node.shape[1..].iter().rev() {
        let outer = &rest / extent as u64;
        indices.push(rest - &outer * extent as u64);
        rest = outer;
    }
    Ok([rest].into_iter().chain(indices.into_iter().rev()).collect())
}

for_both! { impl<T: Element> {
    /// NumPy's `a[mask]`: what lies where the mask is true, along one new first axis. The mask has the shape of the
    /// array, or of its first axes. This evaluates the mask.
    fn take_where(node, call, [mask: bool]) -> T {
        if mask.dtype != DType::Bool {
            refuse!(call, Type, "the mask must be bool, not {},", mask.dtype);
        }
        let Some(rest) = node.shape.strip_prefix(&mask.shape[..]) else {
            refuse!(call, Index, "a mask of the shape {:?} doesn't fit the shape {:?}", mask.shape, node.shape);
        };
        let selection = Selection::new(&array(mask), call)?;
        let rows = [&[mask.size()], rest].concat();
        if rest.is_empty() { selection.of(&array(node)) } else { array(node).reshape(rows).pick(&selection.positions(call)?, 0, call) }.into_node()
    }

    /// As [`repeat`](Self::repeat), with a count for each position along the axis. This evaluates the counts.
    fn repeat_each(node, call, [counts: impl Integer], axis: impl Index) -> T {
        let axis = resolve(axis.get(), node.shape.len(), &node.shape, call)?;
        let counts = broadcast(counts, &node.shape[axis..=axis], call)?;
        let greatest = greatest_count(&counts, "counts", call)?.unwrap_or(0);
        shape::check_size(&[greatest, counts.size()], DType::Bool, call)?;
        let ends = array(&counts).cast(DType::I64).cumulative_sum(0);
        let mut shape = Dims::from_slice(&node.shape);
        shape[axis] = last_of(&ends, call)?;
        shape::check_size(&shape, node.dtype, call)?;
        if shape[axis] == 0 {
            return along(node, axis, 0, 0, 1, call);
        }
        let places = counting(DType::I64, shape[axis], &Device(node.queue), call);
        array(node).pick(&insertion_points(ends.node()?, &places, Side::Right, call), axis, call).into_node()
    }
}}

impl AnyArray {
    /// See [`Array::nonzero`].
    #[track_caller]
    pub fn nonzero(&self) -> Result<Vec<Self>> {
        nonzero(self.node()?, Call::new("nonzero"))
    }
}

impl<T: Element> Array<T> {
    /// For each axis, the indices of the elements that are true or not zero, in row-major order. This evaluates the array.
    #[track_caller]
    pub fn nonzero(&self) -> Result<Vec<Array<i64>>> {
        Ok(self.as_any().nonzero()?.into_iter().map(Array::new).collect())
    }
}
