//! Folds by any operation on two elements: whole lines, every step of them, and their segments.

use std::sync::Arc;

use frit_fusion::{ElementOp, ReduceOp, Routine, ScatterOp};

use super::compact::starts_of_runs;
use super::elementwise::cast;
use super::gather::check_integers;
use super::reduce::reduce;
use super::scatter::sent;
use super::search::check_vector;
use super::view::along;
use super::{array, for_both};
use crate::axes::resolve;
use crate::axes::sealed::Axes as _;
use crate::error::{Call, refuse};
use crate::graph::{Node, Op, Source, also_made_from};
use crate::{AnyArray, DType, Device, Index, Integer, Result, s, shape};

macro_rules! binary {
    ($($name:ident)*) => {
        /// An operation on two elements that gives one of their type, as the element-wise method or operator of its name does.
        ///
        /// A fold goes from left to right. But `Add`, `Mul`, `Hypot` and `LogAddExp` may take floats in another order, so that their
        /// last bits depend on the device, as those of a [`sum`](crate::Array::sum) do.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Binary {
            $(#[doc = concat!("`", stringify!($name), "`")] $name,)*
        }

        impl Binary {
            #[doc(hidden)]
            pub const ALL: &[Self] = &[$(Self::$name),*];

            #[doc(hidden)]
            pub fn op(self) -> ElementOp {
                match self {
                    $(Self::$name => ElementOp::$name,)*
                }
            }
        }
    };
}
binary!(Add Sub Mul Div Rem FloorDiv FloorRem Pow Minimum Maximum And Or Xor Shl Shr CopySign NextAfter Atan2 Hypot LogAddExp Eq Ne Lt Le Gt Ge);

/// The type in which a node is folded: for an operation that may take any order, one that sub-groups can exchange.
fn working_type(node: &Node, how: Binary, call: Call) -> Result<DType> {
    let op = how.op();
    match op.result_type(node.dtype) {
        Ok(dtype) if dtype == node.dtype => {}
        Ok(_) => refuse!(call, Type, "a fold by {} needs bool, not {},", op.name(), node.dtype),
        Err(wanted) => refuse!(call, Type, "a fold by {} needs {wanted}, not {},", op.name(), node.dtype),
    }
    Ok(match node.dtype {
        dtype if dtype.size() >= 4 || !op.folds_in_any_order() => dtype,
        dtype if dtype.is_float() => DType::F32,
        _ => DType::I32,
    })
}

fn routine(routine: Routine, operands: &[&Arc<Node>]) -> Result<Arc<Node>> {
    let model = operands[0];
    let sources = operands.iter().map(|&operand| Source::Node(operand.clone())).collect();
    Node::pending(model.queue, model.dtype, model.shape.clone(), Op::Routine(routine), sources)
}

/// The running folds of a node in its [`working_type`].
pub(super) fn scan(node: Arc<Node>, op: ElementOp, axis: usize) -> Result<Arc<Node>> {
    if node.shape[axis] == 1 { Ok(node) } else { routine(Routine::Scan { op, axis: axis as u8 }, &[&node]) }
}

/// Each of `firsts`, folded with the elements from a start up to an end.
fn segments(
    firsts: &AnyArray,
    node: &Arc<Node>,
    how: Binary,
    bounds: [AnyArray; 2],
    axis: usize,
    call: Call,
) -> Result<Arc<Node>> {
    let dtype = working_type(node, how, call)?;
    if node.size() == 0 {
        return also_made_from(firsts.clone().into_node()?, [node]);
    }
    let operands =
        [firsts.cast(dtype), array(node).cast(dtype), bounds[0].cast(DType::I64), bounds[1].cast(DType::I64)];
    let operands = operands.iter().map(AnyArray::node).collect::<Result<Vec<_>>>()?;
    cast(&routine(Routine::Segments { op: how.op(), axis: axis as u8 }, &operands)?, node.dtype, call)
}

/// `base`, in which each element is folded with the values that come to its row-major place, in their order.
pub(super) fn folded_at(
    base: Arc<Node>,
    how: Binary,
    places: &AnyArray,
    values: &AnyArray,
    call: Call,
) -> Result<Arc<Node>> {
    working_type(&base, how, call)?;
    if places.size()? == 0 || base.size() == 0 {
        return sent(base, ScatterOp::Any, places, values);
    }
    let order = places.flatten().argsort(0);
    let sorted = places.flatten().pick(&order, 0, call);
    let starts = starts_of_runs(&sorted, call)?.positions;
    let targets = sorted.pick(&starts, 0, call);
    let firsts = array(&base).flatten().pick(&targets.maximum(0), 0, call);
    let ends = starts.slice(s![1..]).pad([(0, 1)], places.size()? as u64);
    let totals = segments(&firsts, values.flatten().pick(&order, 0, call).node()?, how, [starts, ends], 0, call)?;
    sent(base, ScatterOp::Any, &targets, &AnyArray::of(totals))
}

fn fold(node: &Arc<Node>, how: Binary, axis: usize, call: Call) -> Result<Arc<Node>> {
    let dtype = working_type(node, how, call)?;
    let len = node.shape[axis];
    if len == 0 {
        refuse!(call, Shape, "axis {axis} of the shape {:?} has no element to start a fold from", node.shape);
    }
    let reduction =
        [ReduceOp::Sum, ReduceOp::Prod, ReduceOp::Min, ReduceOp::Max].into_iter().find(|op| op.combining() == how.op());
    if let Some(op) = reduction {
        return cast(&reduce(&cast(node, dtype, call)?, op, &axis.choice(), None, call)?, node.dtype, call);
    }
    let bound = |value: usize| crate::Array::full(1, value as i64, &Device::at(node.queue)).as_any().clone();
    let totals =
        segments(&AnyArray::of(along(node, axis, 0, 1, 1, call)?), node, how, [bound(1), bound(len)], axis, call)?;
    let mut shape = node.shape.clone();
    shape.remove(axis);
    array(&totals).reshape(&shape[..]).into_node()
}

for_both! { impl<T: Element> {
    /// Folds each line along an axis, which mustn't be empty: `op(op(a[0], a[1]), a[2])` and so on.
    ///
    /// ```
    /// # use frit::prelude::*;
    /// # let device = Device::preferred()?;
    /// let x = Array::from_slice(&[9, 4, 6, 1], 4, &device);
    /// assert_eq!(x.fold(Binary::Sub, 0).item()?, -2);
    /// assert_eq!(x.accumulate(Binary::Minimum, 0).to_vec()?, [9, 4, 4, 1]);
    /// assert_eq!(x.fold_segments(&Array::from_slice(&[0, 3], 2, &device), Binary::Add, 0).to_vec()?, [19, 1]);
    /// # Ok::<(), frit::Error>(())
    /// ```
    fn fold(node, call, how: Binary, axis: impl Index) -> T {
        fold(node, how, resolve(axis.get(), node.shape.len(), &node.shape, call)?, call)
    }

    /// Each step of a [`fold`](Self::fold).
    fn accumulate(node, call, how: Binary, axis: impl Index) -> T {
        let axis = resolve(axis.get(), node.shape.len(), &node.shape, call)?;
        cast(&scan(cast(node, working_type(node, how, call)?, call)?, how.op(), axis)?, node.dtype, call)
    }

    /// NumPy's `reduceat`: the [`fold`](Self::fold) from each start up to the next, and from the last to the axis's end. Where the
    /// next start isn't greater, it is the element at the start. A start that is negative or past the axis is out of range.
    fn fold_segments(node, call, [starts: impl Integer], how: Binary, axis: impl Index) -> T {
        let axis = resolve(axis.get(), node.shape.len(), &node.shape, call)?;
        check_integers(starts, "starts", call)?;
        let count = check_vector(starts, "starts", call)?;
        shape::check_size(&[count], DType::I64, call)?;
        let len = node.shape[axis] as u64;
        let starts = array(starts).cast(DType::I64);
        // `take` would count a small negative one from the end.
        let firsts = array(node).take(&starts.lt(0).select(len, &starts), axis);
        let ends = if count == 0 { starts.clone() } else { starts.slice(s![1..]).pad([(0, 1)], len) };
        segments(&firsts, node, how, [starts + 1, ends], axis, call)
    }
}}
