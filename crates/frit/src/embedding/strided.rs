//! NumPy's views: a layout, in elements, over the row-major order of an array. They are read and written as windows.

use std::sync::Arc;

use frit_fusion::{Dims, Layout, Window, WindowAxis};

use super::Argument;
use super::direct::write_directly;
use crate::any::{filled, fitted, reshaped, view};
use crate::error::{Call, refuse};
use crate::graph::{Node, write_through};
use crate::operand::Scalar;
use crate::{AnyArray, DType, Result, Slice, shape, slice};

/// How far a layout's offset and axes may reach together, in elements. It is far more than any array has.
const MOST_REACH: usize = isize::MAX as usize / 2;

/// Refuses a layout that no array of this type could have, so that arithmetic on it can't overflow.
fn check_layout(layout: &Layout, dtype: DType, call: Call) -> Result<()> {
    shape::check_size(&layout.shape, dtype, call)?;
    // The offset of an empty view means nothing, but its other axes may still be sliced.
    let offset = if layout.shape.contains(&0) { 0 } else { layout.offset };
    let reaches = layout
        .shape
        .iter()
        .zip(&layout.strides)
        .map(|(&extent, stride)| extent.max(1).saturating_mul(stride.unsigned_abs()));
    if layout.shape.len() != layout.strides.len() || reaches.fold(offset, usize::saturating_add) > MOST_REACH {
        refuse!(call, Index, "the view {layout:?} fits no array");
    }
    Ok(())
}

/// The layout of a part.
pub fn sliced(layout: &Layout, slices: &[Slice]) -> Result<Layout> {
    let call = Call::new("indexing");
    check_layout(layout, DType::Bool, call)?;
    let part = layout.view(&slice::window(slices, &layout.shape, call)?);
    shape::check_size(&part.shape, DType::Bool, call).map(|()| part)
}

/// The layout as a window in which no two axes move along the same one of this shape, if it is one.
fn window_on(layout: &Layout, shape: &[usize]) -> Option<Window> {
    let strides = Layout::contiguous(shape).strides;
    let digit = |(&stride, &extent): (&isize, &usize)| layout.offset.checked_div(stride as usize).unwrap_or(0) % extent;
    let (start, mut taken): (Dims, _) = (strides.iter().zip(shape).map(digit).collect(), 0u32);
    let axis = |(&extent, &stride): (&usize, &isize)| {
        if extent == 1 || stride == 0 {
            return Some(WindowAxis::repeat(extent));
        }
        let source = strides.iter().position(|pitch| (1..=stride.abs()).contains(pitch))?;
        let step = stride / strides[source];
        let last = start[source].checked_add_signed(step * (extent as isize - 1))?;
        let is_new = taken >> source & 1 == 0;
        taken |= 1 << source;
        (is_new && step * strides[source] == stride && last < shape[source])
            .then(|| WindowAxis::new(extent, source, step))
    };
    Some(Window { axes: layout.shape.iter().zip(&layout.strides).map(axis).collect::<Option<_>>()?, start })
}

/// The shape that the strides suggest for an array of this size, as after a reshape.
fn suggested_shape(layout: &Layout, mut size: usize) -> Option<Dims> {
    let mut pitches: Dims =
        layout.strides.iter().map(|stride| stride.unsigned_abs()).filter(|&pitch| pitch > 0).collect();
    pitches.sort_unstable_by(|a, b| b.cmp(a));
    *pitches.last_mut()? = 1;
    pitches
        .iter()
        .map(|&pitch| size.is_multiple_of(pitch).then(|| std::mem::replace(&mut size, pitch) / pitch))
        .collect()
}

/// A shape for the node, and the layout as a window on that. The planner sees most where it is the node's own.
fn located(node: &Node, layout: &Layout, call: Call) -> Result<(Dims, Window)> {
    if !layout.lies_within(node.size()) {
        refuse!(call, Index, "the view {layout:?} passes the {} elements of its array", node.size());
    }
    let on = |shape: Dims| window_on(layout, &shape).map(|window| (shape, window));
    Ok(on(node.shape.clone()).or_else(|| on(suggested_shape(layout, node.size())?)).unwrap_or_else(|| {
        let axes =
            layout.shape.iter().zip(&layout.strides).map(|(&extent, &stride)| WindowAxis::new(extent, 0, stride));
        (Dims::from_elem(node.size(), 1), Window { axes: axes.collect(), start: Dims::from_elem(layout.offset, 1) })
    }))
}

/// What a view shows. Like an [`alias`](super::alias), it serves as an operand at once.
pub fn strided(array: &AnyArray, layout: &Layout) -> AnyArray {
    let call = Call::new("indexing");
    AnyArray::owning(array.node().and_then(|node| {
        check_layout(layout, node.dtype, call)?;
        let size = layout.shape.iter().product::<usize>();
        if size == 0 {
            return filled(node.queue, layout.shape.clone(), Scalar::zero_or_one(node.dtype, false));
        } else if size == node.size() && layout.offset == 0 && layout.is_contiguous() {
            return reshaped(node, layout.shape.clone());
        }
        let (shape, window) = located(node, layout, call)?;
        view(&reshaped(node, shape)?, window, call)
    }))
}

/// Writes to a view. An element that is in it twice gets one of its values. A mistake leaves the array as it was.
pub fn write_strided(array: &mut AnyArray, layout: &Layout, value: Argument) -> Result<()> {
    let call = Call::new("assignment");
    let node = array.node()?;
    check_layout(layout, node.dtype, call)?;
    if layout.shape.contains(&0) {
        return fitted(node, &layout.shape, value, call).map(drop);
    } else if !layout.lies_within(node.size()) {
        return located(node, layout, call).map(drop);
    }
    let Some(value) = write_directly(node, layout, value, call)? else { return Ok(()) };
    let (shape, region) = located(node, layout, call)?;
    if shape == node.shape {
        return array.write_region(region, value, call);
    } else if node.is_shared() {
        let (buffer, _) = node.queue.evaluator().placed(node, true)?;
        let twin: Arc<Node> = Node::shared(node.queue, node.dtype, shape, buffer);
        return write_through(&twin, &region, fitted(node, &layout.shape, value, call)?);
    }
    let mut twin = AnyArray::new(reshaped(node, shape));
    twin.write_region(region, value, call)?;
    *array = AnyArray::new(Ok(reshaped(twin.node()?, node.shape.clone())?));
    Ok(())
}
