//! Reductions over any axes, and running sums and products along one.

use std::sync::Arc;

use frit_fusion::{Dims, ReduceOp};

use super::create::filled;
use super::elementwise::cast;
use super::fold::scan;
use super::view::reshaped;
use super::{array, for_both};
use crate::axes::{Choice, resolve};
use crate::error::{Call, refuse};
use crate::graph::{Node, Op, Source, also_made_from};
use crate::operand::Scalar;
use crate::{Axes, DType, Index, Result, shape};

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
    if !matches!(op, ReduceOp::Sum | ReduceOp::Prod) {
        check_ordered(node, call)?;
    }
    let mask = axes.mask(&node.shape, call)?;
    let extents = |keep: bool| -> Dims {
        let extent =
            |(axis, &extent): (usize, &usize)| if mask >> axis & 1 == 0 { Some(extent) } else { keep.then_some(1) };
        node.shape.iter().enumerate().filter_map(extent).collect()
    };
    let dtype = if op.gives_position() { DType::I64 } else { node.dtype };
    shape::check_size(&extents(false), dtype, call)?;
    let constant = |one| also_made_from(filled(node.queue, extents(false), Scalar::zero_or_one(dtype, one))?, [node]);
    let reduced = match (count(node, axes, call)?, of_nothing) {
        (0, None) => {
            refuse!(call, Shape, "there is no element to choose along an empty axis of the shape {:?}", node.shape)
        }
        (0, Some(one)) => constant(one),
        (1, _) if op.gives_position() => constant(false),
        (1, _) => Ok(node.clone()),
        _ => Node::pending(node.queue, dtype, extents(false), Op::Reduce(op, mask), Source::Node(node.clone()).alone()),
    };
    reshaped(&reduced?, extents(axes.keep))
}

pub(crate) fn check_ordered(node: &Node, call: Call) -> Result<()> {
    if node.dtype.is_complex() {
        refuse!(call, Type, "complex numbers have no order (take abs or real first)");
    }
    Ok(())
}

pub(super) fn check_floats(node: &Node, call: Call) -> Result<()> {
    if !node.dtype.is_float() {
        refuse!(call, Type, "the array must hold floats, not {} (cast it first)", node.dtype);
    }
    Ok(())
}

/// The type in which a long computation on elements of `dtype` is made: `f32` for the 16-bit floats.
pub(crate) fn working_type(dtype: DType) -> DType {
    if dtype.is_half() { DType::F32 } else { dtype }
}

/// The result of such a computation, in the type that it started from.
pub(super) fn narrowed(result: Arc<Node>, dtype: DType, call: Call) -> Result<Arc<Node>> {
    if dtype.is_half() && result.dtype == DType::F32 { cast(&result, dtype, call) } else { Ok(result) }
}

/// The array in the type in which it is summed.
fn widened(node: &Arc<Node>, call: Call) -> Result<Arc<Node>> {
    let dtype = match node.dtype {
        dtype if dtype.real().is_float() => working_type(dtype),
        dtype if dtype.is_signed() || dtype == DType::Bool => DType::I64,
        _ => DType::U64,
    };
    cast(node, dtype, call)
}

/// A sum or a product.
fn total(node: &Arc<Node>, op: ReduceOp, axes: &Choice, call: Call) -> Result<Arc<Node>> {
    narrowed(reduce(&widened(node, call)?, op, axes, Some(op == ReduceOp::Prod), call)?, node.dtype, call)
}

fn running(node: &Arc<Node>, op: ReduceOp, axis: isize, call: Call) -> Result<Arc<Node>> {
    let axis = resolve(axis, node.shape.len(), &node.shape, call)?;
    narrowed(scan(widened(node, call)?, op.combining(), axis)?, node.dtype, call)
}

/// The sum in its working type, divided by the number of its elements less `correction`.
fn average(node: &Arc<Node>, axes: &Choice, correction: f64, call: Call) -> Result<Arc<Node>> {
    if !node.dtype.is_complex() {
        check_floats(node, call)?;
    }
    let divisor = (count(node, axes, call)? as f64 - correction).max(0.0);
    let sum = array(&reduce(&widened(node, call)?, ReduceOp::Sum, axes, Some(false), call)?);
    if node.dtype.is_complex() { (sum.real() / divisor).complex(sum.imag() / divisor) } else { sum / divisor }
        .into_node()
}

/// The variance or its root, in two passes, which one kernel makes where it can: the mean first, so that nothing cancels.
fn spread(node: &Arc<Node>, axes: &Choice, correction: f64, takes_root: bool, call: Call) -> Result<Arc<Node>> {
    check_floats(node, call)?;
    let wide = widened(node, call)?;
    let mean = average(&wide, &Choice { keep: true, ..axes.clone() }, 0.0, call)?;
    let variance = array(&average(&(array(&wide) - array(&mean)).square().into_node()?, axes, correction, call)?);
    narrowed(if takes_root { variance.sqrt() } else { variance }.into_node()?, node.dtype, call)
}

for_both! { impl<T: Element> {
    /// The running sums along an axis, in the types and within the error of [`sum`](Self::sum).
    fn cumulative_sum(node, call, axis: impl Index) -> T::Sum {
        running(node, ReduceOp::Sum, axis.get(), call)
    }

    /// The running products along an axis, in the types of [`prod`](Self::prod).
    fn cumulative_prod(node, call, axis: impl Index) -> T::Sum {
        running(node, ReduceOp::Prod, axis.get(), call)
    }

    /// The number of elements over some [`Axes`] that are true, or not zero.
    fn count_nonzero(node, call, axes: impl Axes) -> i64 {
        total(&cast(node, DType::Bool, call)?, ReduceOp::Sum, &axes.choice(), call)
    }

    /// The sums over some [`Axes`]. Integers and `bool` are summed in 64 bits, wrapping, and 16-bit floats in `f32`.
    /// The error of a float sum is at most (log2 n + 32) ε Σ|x|, along any axis.
    ///
    /// ```
    /// # use frit::prelude::*;
    /// # let device = Device::preferred()?;
    /// let x = Array::from_slice(&[1, 2, 3, 4], [2, 2], &device);
    /// assert_eq!((x.sum(0).to_vec()?, x.sum(..).item()?), (vec![4i64, 6], 10i64));
    /// # Ok::<(), frit::Error>(())
    /// ```
    fn sum(node, call, axes: impl Axes) -> T::Sum {
        total(node, ReduceOp::Sum, &axes.choice(), call)
    }

    /// The products over some [`Axes`]. Integers and `bool` are multiplied in 64 bits, wrapping.
    fn prod(node, call, axes: impl Axes) -> T::Sum {
        total(node, ReduceOp::Prod, &axes.choice(), call)
    }
}}

for_both! { impl<T: Ordered> {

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
}}

for_both! { impl<T: Element> {
    /// Whether any element over some [`Axes`] is true, or not zero.
    fn any(node, call, axes: impl Axes) -> bool {
        reduce(&cast(node, DType::Bool, call)?, ReduceOp::Max, &axes.choice(), Some(false), call)
    }

    /// Whether all elements over some [`Axes`] are true, or not zero.
    fn all(node, call, axes: impl Axes) -> bool {
        reduce(&cast(node, DType::Bool, call)?, ReduceOp::Min, &axes.choice(), Some(true), call)
    }
}}

for_both! { impl<T: Inexact> {
    /// The means over some [`Axes`]; NaN where there are no elements.
    fn mean(node, call, axes: impl Axes) -> T {
        narrowed(average(node, &axes.choice(), 0.0, call)?, node.dtype, call)
    }
}}

for_both! { impl<T: Float> {

    /// The variances over some [`Axes`], of the elements as a whole population.
    fn var(node, call, axes: impl Axes) -> T {
        spread(node, &axes.choice(), 0.0, false, call)
    }

    /// The standard deviations over some [`Axes`], of the elements as a whole population.
    fn std(node, call, axes: impl Axes) -> T {
        spread(node, &axes.choice(), 0.0, true, call)
    }

    /// The variances with `n - correction` as the divisor: NumPy's `ddof`. A sample's takes a correction of 1.
    fn var_corrected(node, call, axes: impl Axes, correction: f64) -> T {
        spread(node, &axes.choice(), correction, false, call)
    }

    /// The square roots of [`var_corrected`](Self::var_corrected).
    fn std_corrected(node, call, axes: impl Axes, correction: f64) -> T {
        spread(node, &axes.choice(), correction, true, call)
    }
}}
