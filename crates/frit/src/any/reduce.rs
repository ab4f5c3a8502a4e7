//! Reductions over any axes.

use std::sync::Arc;

use frit_fusion::{Dims, ElementOp, ReduceOp};

use super::create::filled;
use super::elementwise::{apply, cast};
use super::for_both;
use super::view::reshaped;
use crate::axes::Choice;
use crate::error::{Call, refuse};
use crate::graph::{Node, Op, Source};
use crate::operand::{Argument, Scalar};
use crate::{Axes, DType, Result, shape};

/// The number of elements that go into each result.
fn count(node: &Node, axes: &Choice, call: Call) -> Result<usize> {
    let mask = axes.mask(&node.shape, call)?;
    Ok((0..node.shape.len()).filter(|axis| mask >> axis & 1 != 0).map(|axis| node.shape[axis]).product())
}

/// A reduction. `of_nothing` says whether that of no elements is 1 or 0, if it has a value.
pub(super) fn reduce(
    node: &Arc<Node>,
    op: ReduceOp,
    axes: &Choice,
    of_nothing: Option<bool>,
    call: Call,
) -> Result<Arc<Node>> {
    let mask = axes.mask(&node.shape, call)?;
    let extents = |keep: bool| -> Dims {
        let extent =
            |(axis, &extent): (usize, &usize)| if mask >> axis & 1 == 0 { Some(extent) } else { keep.then_some(1) };
        node.shape.iter().enumerate().filter_map(extent).collect()
    };
    let dtype = if op.gives_position() { DType::I64 } else { node.dtype };
    shape::check_size(&extents(false), dtype, call)?;
    let reduced = match (count(node, axes, call)?, of_nothing) {
        (0, None) => {
            refuse!(call, Shape, "there is no element to choose along an empty axis of the shape {:?}", node.shape)
        }
        (0, Some(one)) => filled(node.queue, extents(false), Scalar::zero_or_one(dtype, one)),
        (1, _) if op.gives_position() => filled(node.queue, extents(false), Scalar::zero_or_one(dtype, false)),
        (1, _) => Ok(node.clone()),
        _ => Node::pending(node.queue, dtype, extents(false), Op::Reduce(op, mask), Source::Node(node.clone()).alone()),
    };
    reshaped(&reduced?, extents(axes.keep))
}

/// The array in the type of its sums.
fn widened(node: &Arc<Node>, call: Call) -> Result<Arc<Node>> {
    let is_signed = node.dtype.is_signed() || node.dtype == DType::Bool;
    cast(
        node,
        if node.dtype.is_float() {
            node.dtype
        } else if is_signed {
            DType::I64
        } else {
            DType::U64
        },
        call,
    )
}

/// The sum, divided by the number of its elements less `correction`.
fn average(node: &Arc<Node>, axes: &Choice, correction: f64, call: Call) -> Result<Arc<Node>> {
    if !node.dtype.is_float() {
        refuse!(call, Type, "the array must hold floats, not {} (cast it first)", node.dtype);
    }
    let divisor = Scalar::float(node.dtype, (count(node, axes, call)? as f64 - correction).max(0.0));
    let sum = reduce(node, ReduceOp::Sum, axes, Some(false), call)?;
    apply(ElementOp::Div, [Argument::node(&sum), Argument::Scalar(divisor)], call).into_node()
}

/// In two passes, which one kernel makes where it can: the mean first, so that nothing cancels.
fn variance(node: &Arc<Node>, axes: &Choice, correction: f64, call: Call) -> Result<Arc<Node>> {
    let mean = average(node, &Choice { keep: true, ..axes.clone() }, 0.0, call)?;
    let deviation = apply(ElementOp::Sub, [Argument::node(node), Argument::node(&mean)], call).into_node()?;
    let squares = apply(ElementOp::Mul, [Argument::node(&deviation), Argument::node(&deviation)], call).into_node()?;
    average(&squares, axes, correction, call)
}

fn deviation(node: &Arc<Node>, axes: &Choice, correction: f64, call: Call) -> Result<Arc<Node>> {
    apply(ElementOp::Sqrt, [Argument::node(&variance(node, axes, correction, call)?)], call).into_node()
}

for_both! { impl<T: Element> {
    /// The sums over some [`Axes`]. Integers and `bool` are summed in 64 bits, wrapping. The error of a float sum is
    /// at most (log2 n + 32) ε Σ|x|, along any axis.
    fn sum(node, call, axes: impl Axes) -> T::Sum {
        reduce(&widened(node, call)?, ReduceOp::Sum, &axes.choice(), Some(false), call)
    }

    /// The products over some [`Axes`]. Integers and `bool` are multiplied in 64 bits, wrapping.
    fn prod(node, call, axes: impl Axes) -> T::Sum {
        reduce(&widened(node, call)?, ReduceOp::Prod, &axes.choice(), Some(true), call)
    }

    /// The least elements over some [`Axes`], which must not be empty. A NaN wins, and -0 is below +0.
    fn min(node, call, axes: impl Axes) -> T {
        reduce(node, ReduceOp::Min, &axes.choice(), None, call)
    }

    /// The greatest elements over some [`Axes`], which must not be empty. A NaN wins, and -0 is below +0.
    fn max(node, call, axes: impl Axes) -> T {
        reduce(node, ReduceOp::Max, &axes.choice(), None, call)
    }

    /// The position of the first NaN, or else of the first least element. Over several [`Axes`] it counts through
    /// them in row-major order.
    fn argmin(node, call, axes: impl Axes) -> i64 {
        reduce(node, ReduceOp::ArgMin, &axes.choice(), None, call)
    }

    /// The position of the first NaN, or else of the first greatest element. Over several [`Axes`] it counts through
    /// them in row-major order.
    fn argmax(node, call, axes: impl Axes) -> i64 {
        reduce(node, ReduceOp::ArgMax, &axes.choice(), None, call)
    }

    /// Whether any element over some [`Axes`] is true, or not zero.
    fn any(node, call, axes: impl Axes) -> bool {
        reduce(&cast(node, DType::Bool, call)?, ReduceOp::Max, &axes.choice(), Some(false), call)
    }

    /// Whether all elements over some [`Axes`] are true, or not zero.
    fn all(node, call, axes: impl Axes) -> bool {
        reduce(&cast(node, DType::Bool, call)?, ReduceOp::Min, &axes.choice(), Some(true), call)
    }
}}

for_both! { impl<T: Float> {
    /// The means over some [`Axes`]; NaN where there are no elements.
    fn mean(node, call, axes: impl Axes) -> T {
        average(node, &axes.choice(), 0.0, call)
    }

    /// The variances over some [`Axes`], of the elements as a whole population.
    fn var(node, call, axes: impl Axes) -> T {
        variance(node, &axes.choice(), 0.0, call)
    }

    /// The standard deviations over some [`Axes`], of the elements as a whole population.
    fn std(node, call, axes: impl Axes) -> T {
        deviation(node, &axes.choice(), 0.0, call)
    }

    /// The variances with `n - correction` as the divisor: NumPy's `ddof`. A sample's takes a correction of 1.
    fn var_corrected(node, call, axes: impl Axes, correction: f64) -> T {
        variance(node, &axes.choice(), correction, call)
    }

    /// The square roots of [`var_corrected`](Self::var_corrected).
    fn std_corrected(node, call, axes: impl Axes, correction: f64) -> T {
        deviation(node, &axes.choice(), correction, call)
    }
}}
