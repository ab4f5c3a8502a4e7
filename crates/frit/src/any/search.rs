//! Looking values up in a sorted array. A binary search is a chain of gathers, and so fuses with its neighbours.

use std::sync::Arc;

use super::create::position_type;
use super::elementwise::conformed;
use super::reduce::check_ordered;
use super::{array, for_both};
use crate::error::{Call, refuse};
use crate::graph::{Node, also_made_from};
use crate::operand::Argument;
use crate::{AnyArray, DType, Result, s};

/// A search takes a multiple of so many steps, so that arrays of similar lengths share a kernel.
const STEP_MULTIPLE: u32 = 4;
/// Up to so many candidates are each compared with every element, which needs no sort.
const MOST_COMPARED: usize = 16;

/// Where [`searchsorted`](crate::Array::searchsorted) puts a value among its equals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// Before them.
    Left,
    /// After them.
    Right,
}

/// The length of a node that must have one axis.
pub(super) fn check_vector(node: &Node, what: &str, call: Call) -> Result<usize> {
    let [len] = node.shape[..] else {
        refuse!(call, Shape, "the {what} must have one axis, not the shape {:?},", node.shape)
    };
    Ok(len)
}

/// For each value, the number of a vector's elements that it comes after in a sort. The vector isn't empty.
pub(super) fn insertion_points(sorted: &Arc<Node>, values: &AnyArray, side: Side, call: Call) -> AnyArray {
    let mut len = sorted.size();
    let is_float = sorted.dtype.is_float();
    let sorted = array(sorted);
    let is_nan = is_float.then(|| values.is_nan());
    let is_passed = |position: &AnyArray| match (sorted.pick(position, 0, call), side, &is_nan) {
        (element, Side::Left, None) => element.lt(values),
        (element, Side::Right, None) => element.le(values),
        (element, Side::Left, Some(_)) => !(element.ge(values) | element.is_nan()),
        (element, Side::Right, Some(is_nan)) => element.le(values) | is_nan,
    };
    let mut first = values.zeros_like().cast(position_type(len));
    for _ in 0..len.next_power_of_two().ilog2().next_multiple_of(STEP_MULTIPLE) {
        let middle = &first + (len / 2) as u64;
        (first, len) = (is_passed(&middle).select(middle, first), len - len / 2);
    }
    is_passed(&first).select(&first + 1, first)
}

fn contains(candidates: &AnyArray, elements: &AnyArray, call: Call) -> Result<AnyArray> {
    let count = candidates.size()?;
    Ok(if count <= MOST_COMPARED {
        elements.flatten().expand_dims(1).eq(candidates).any(1).reshape(elements.shape()?)
    } else if elements.dtype()?.is_complex() {
        let labels = AnyArray::concat([candidates, &elements.flatten()], 0).unique_inverse().1;
        contains(&labels.slice(s![..count]), &labels.slice(s![count..]).reshape(elements.shape()?), call)?
    } else {
        let sorted = candidates.sort(0);
        let nearest = insertion_points(sorted.node()?, elements, Side::Left, call).minimum(count as u64 - 1);
        sorted.pick(&nearest, 0, call).eq(elements)
    })
}

for_both! { impl<T: Ordered> {
    /// Where each of the values would have to be inserted in this vector, which is [sorted](Self::sort), to keep it so.
    fn searchsorted(node, call, [values: T], side: Side) -> i64 {
        check_ordered(node, call)?;
        conformed(Argument::node(values), node.queue, node.dtype, call)?;
        match check_vector(node, "sorted array", call)? {
            0 => also_made_from(array(values).zeros_like().cast(DType::I64).into_node()?, [node, values]),
            _ => insertion_points(node, &array(values), side, call).cast(DType::I64).into_node(),
        }
    }
}}

for_both! { impl<T: Element> {
    /// Where the elements equal one of the candidates, which may have any shape. A NaN equals nothing.
    fn isin(node, call, [candidates: T]) -> bool {
        conformed(Argument::node(candidates), node.queue, node.dtype, call)?;
        contains(&array(candidates).flatten(), &array(node), call)?.into_node()
    }
}}
