//! Medians, quantiles and covariances, and linear interpolation between points.

use std::sync::Arc;

use super::elementwise::conformed;
use super::reduce::{check_floats, check_ordered};
use super::search::check_vector;
use super::{array, for_both};
use crate::axes::Choice;
use crate::error::{Call, refuse};
use crate::graph::Node;
use crate::operand::Argument;
use crate::{AnyArray, Array, Axes, DType, Result, Side, keep};

/// The array with some axes as its last one, and the shape of a result over those.
fn lines(node: &Arc<Node>, axes: &Choice, call: Call) -> Result<(AnyArray, Vec<usize>)> {
    check_ordered(node, call)?;
    let mask = axes.mask(&node.shape, call)?;
    let is_chosen = |axis: &usize| mask >> axis & 1 != 0;
    let (chosen, others): (Vec<usize>, Vec<usize>) = (0..node.shape.len()).partition(is_chosen);
    let len: usize = chosen.iter().map(|&axis| node.shape[axis]).product();
    if len == 0 {
        refuse!(call, Shape, "the axes {chosen:?} of the shape {:?} have no element", node.shape);
    }
    let extents = others.iter().map(|&axis| node.shape[axis]).chain([len]).collect::<Vec<_>>();
    let kept = (0..node.shape.len()).filter(|axis| axes.keep || !is_chosen(axis));
    let shape = kept.map(|axis| if is_chosen(&axis) { 1 } else { node.shape[axis] }).collect();
    Ok((array(node).permute_dims([others, chosen].concat()).reshape(extents), shape))
}

/// A result for each line, or NaN where that has one. They have been partitioned at their last element.
fn unless_nan(lines: &AnyArray, result: AnyArray) -> Result<AnyArray> {
    let shape = lines.shape()?;
    let last = lines.part(shape.len() - 1, shape[shape.len() - 1] - 1, 1);
    Ok(if last.dtype()?.is_float() { last.is_nan().select(f64::NAN, result) } else { result })
}

/// The medians of any real elements, in a type of floats.
pub(crate) fn median(node: &Arc<Node>, axes: &Choice, dtype: DType, call: Call) -> Result<AnyArray> {
    let (lines, shape) = lines(node, axes, call)?;
    let axis = lines.ndim()? - 1;
    let len = lines.shape()?[axis];
    let lines = lines.partition(&[(len as isize - 1) / 2, len as isize / 2, -1], axis);
    let middle = lines.part(axis, (len - 1) / 2, 2 - len % 2).cast(dtype).mean(keep(axis));
    Ok(unless_nan(&lines, middle)?.reshape(shape))
}

/// Likewise the quantiles, along a new first axis.
pub(crate) fn quantile(
    node: &Arc<Node>,
    fractions: &[f64],
    axes: &Choice,
    dtype: DType,
    call: Call,
) -> Result<AnyArray> {
    if let Some(bad) = fractions.iter().find(|fraction| !(0.0..=1.0).contains(*fraction)) {
        refuse!(call, Index, "a quantile must be from 0 to 1, not {bad},");
    }
    let (lines, shape) = lines(node, axes, call)?;
    let axis = lines.ndim()? - 1;
    let last = lines.shape()?[axis] as i64 - 1;
    let below: Vec<i64> = fractions.iter().map(|fraction| (fraction * last as f64) as i64).collect();
    let above: Vec<i64> = below.iter().map(|rank| last.min(rank + 1)).collect();
    let ranks: Vec<isize> = below.iter().chain(&above).chain([&last]).map(|&rank| rank as isize).collect();
    let lines = lines.partition(&ranks, axis);
    let device = lines.device()?;
    let [low, high] =
        [below, above].map(|ranks| lines.pick(Array::from_slice(&ranks, ranks.len(), &device).as_any(), axis, call));
    // Each is reached from the nearer of its two elements, so that it never passes either.
    let shares = fractions.iter().map(|fraction| (fraction * last as f64).fract());
    let (is_low, ways): (Vec<bool>, Vec<f64>) =
        shares.map(|share| if share < 0.5 { (true, share) } else { (false, share - 1.0) }).unzip();
    let ways = Array::from_slice(&ways, ways.len(), &crate::Device::host()?).as_any().cast(dtype).to_device(&device);
    let nearer = Array::from_slice(&is_low, is_low.len(), &device).as_any().select(&low, &high);
    let between = nearer.cast(dtype) + (high - low).cast(dtype) * ways;
    Ok(unless_nan(&lines, between)?.moveaxis(-1, 0).reshape([&[fractions.len()], &shape[..]].concat()))
}

fn interp(node: &Arc<Node>, knots: &Arc<Node>, values: &Arc<Node>, call: Call) -> Result<AnyArray> {
    check_floats(node, call)?;
    [knots, values]
        .into_iter()
        .try_for_each(|other| conformed(Argument::node(other), node.queue, node.dtype, call).map(drop))?;
    let len = check_vector(knots, "knots", call)?;
    if values.shape != knots.shape || len == 0 {
        refuse!(
            call,
            Shape,
            "{len} knots, of which there must be some, don't go with values of the shape {:?}",
            values.shape
        );
    }
    let [x, knots, values] = [node, knots, values].map(|node| array(node).clone());
    let element = |vector: &AnyArray, nth| vector.part(0, nth, 1).reshape(());
    if len == 1 {
        return Ok(element(&values, 0).broadcast_to(x.shape()?));
    }
    let before = (knots.searchsorted(&x, Side::Right) - 1).clip(0, len as u64 - 2);
    let at = |vector: &AnyArray, offset| vector.part(0, offset, len - 1).pick(&before, 0, call);
    let slope = at(&(values.diff(1, 0) / knots.diff(1, 0)), 0);
    let [start, first, second] = [at(&knots, 0), at(&values, 0), at(&values, 1)];
    let from_start = &slope * (&x - &start) + &first;
    // Beside an infinity, one of the two ends may still give a number.
    let from_end = &slope * (&x - at(&knots, 1)) + &second;
    let repaired = (from_end.is_nan() & first.eq(second)).select(&first, from_end);
    let inside = x.eq(start).select(first, x.is_nan().select(&x, from_start.is_nan().select(repaired, from_start)));
    let within = x.ge(element(&knots, len - 1)).select(element(&values, len - 1), inside);
    Ok(x.lt(element(&knots, 0)).select(element(&values, 0), within))
}

for_both! { impl<T: Float> {
    /// The medians over some axes, by selection. A NaN wins.
    fn median(node, call, axes: impl Axes) -> T {
        check_floats(node, call)?;
        median(node, &axes.choice(), node.dtype, call)?.into_node()
    }

    /// The quantiles at some fractions from 0 to 1, interpolated linearly, along a new first axis. A NaN wins.
    ///
    /// ```
    /// # use frit::prelude::*;
    /// let x = Array::from_slice(&[4.0f32, 0.0, 2.0], 3, &Device::preferred()?);
    /// assert_eq!(x.quantile(&[0.25, 1.0], ..).to_vec()?, [1.0, 4.0]);
    /// # Ok::<(), frit::Error>(())
    /// ```
    fn quantile(node, call, fractions: &[f64], axes: impl Axes) -> T {
        check_floats(node, call)?;
        quantile(node, fractions, &axes.choice(), node.dtype, call)?.into_node()
    }

    /// At each element, the value of the polygon through some points, whose knots ascend. It is level beyond its ends.
    fn interp(node, call, [knots: T, values: T]) -> T {
        interp(node, knots, values, call)?.into_node()
    }
}}

for_both! { impl<T: Inexact> {
    /// The covariances of the rows of each matrix. The sums are divided by the columns less `correction`, which is 1 for a sample.
    fn cov(node, call, correction: f64) -> T {
        if node.shape.len() < 2 || !node.dtype.real().is_float() {
            refuse!(call, Shape, "{} of the shape {:?} isn't a matrix of floats or complex numbers", node.dtype, node.shape);
        }
        let x = array(node).clone();
        let centred = &x - x.mean(keep(-1));
        let freedom = (node.shape[node.shape.len() - 1] as f64 - correction).max(0.0);
        (centred.matmul(&centred.matrix_transpose().conj()) / freedom).into_node()
    }
}}
