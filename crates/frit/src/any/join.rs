//! Operations that put arrays side by side: each element comes from one of the parts, so they fuse like a selection.

use std::borrow::Borrow;
use std::sync::Arc;

use frit_fusion::{Dims, Window, WindowAxis};

use super::assign::fitted;
use super::create::filled;
use super::elementwise::{check_devices, conformed};
use super::for_both;
use super::view::{along, edited};
use crate::axes::resolve;
use crate::error::{Call, refuse};
use crate::graph::{Node, Op, Source, also_made_from};
use crate::operand::{Argument, Scalar};
use crate::{AnyArray, Array, Element, Index, Operand, Result, shape};

/// A fused join tries every part at each element. More parts than this are each written to their place instead.
const MOST_FUSED_PARTS: usize = 16;
/// With more parts than this, the time that frit itself takes for each counts, if they are small.
const MANY_PARTS: usize = 256;
const SMALL_PART_BYTES: usize = 4 << 10;

/// How [`pad_with`](Array::pad_with) continues an axis, shown for `1 2 3` with two more on each side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Padding {
    /// `1 1 | 1 2 3 | 3 3`
    Edge,
    /// `3 2 | 1 2 3 | 2 1`
    Reflect,
    /// `2 3 | 1 2 3 | 1 2`
    Wrap,
    /// `2 1 | 1 2 3 | 3 2`
    Symmetric,
}

/// `base`, with `part` from the index `start` on.
fn overlaid(base: Arc<Node>, part: &Arc<Node>, start: Dims, is_fused: bool) -> Result<Arc<Node>> {
    if part.size() == 0 {
        return also_made_from(base, [part]);
    } else if part.shape == base.shape {
        return also_made_from(part.clone(), [&base]);
    }
    let region = Box::new(Window { start, ..Window::whole(&part.shape) });
    let op = if is_fused { Op::Overlay(region) } else { Op::Update(region) };
    let queue = base.queue;
    let dtype = base.dtype;
    let shape = base.shape.clone();
    Node::pending(queue, dtype, shape, op, [base, part.clone()].into_iter().map(Source::Node).collect())
}

/// The same array, which is stored before it is read. Its rows don't lie a large power of two apart, where many of them would
/// compete for the same sets of a cache.
pub(crate) fn in_memory(x: &AnyArray) -> Result<AnyArray> {
    const LINE_BYTES: usize = 64;
    let node = x.node()?;
    let mut shape = node.shape.clone();
    let Some(len) = shape.pop().filter(|_| node.size() > 0) else { return Ok(x.clone()) };
    let is_crowded = !shape.is_empty() && (len * node.dtype.size()).is_multiple_of(8 * LINE_BYTES);
    let mut widths = vec![(0, 0); shape.len()];
    widths.push((0, if is_crowded { LINE_BYTES / node.dtype.size() } else { 0 }));
    let wide = x.pad(widths, Argument::Scalar(Scalar::zero_or_one(node.dtype, false))).into_node()?;
    let blank = filled(node.queue, wide.shape.clone(), Scalar::zero_or_one(node.dtype, false))?;
    let op = Op::Update(Box::new(Window::whole(&wide.shape)));
    let stored = Node::pending(
        node.queue,
        node.dtype,
        wide.shape.clone(),
        op,
        [blank, wide].into_iter().map(Source::Node).collect(),
    );
    Ok(AnyArray::new(stored).part(shape.len(), 0, len))
}

/// Stores the small parts that have long graphs. Those often overlap, as the states of a loop do, and are then far
/// quicker to compute together than one write at a time. A failure is left to the read of the join.
fn compute_small_parts(parts: &[Arc<Node>]) {
    let is_worth_it = |part: &&Arc<Node>| part.bytes() <= SMALL_PART_BYTES && part.has_long_graph();
    let chosen: Vec<&Arc<Node>> = parts.iter().filter(is_worth_it).collect();
    if !chosen.is_empty() {
        let _ = parts[0].queue.evaluator().evaluate(&chosen);
    }
}

fn concat(parts: &[Arc<Node>], axis: isize, call: Call) -> Result<Arc<Node>> {
    let Some(first) = parts.first() else { refuse!(call, Shape, "there must be at least one array") };
    let axis = resolve(axis, first.shape.len(), &first.shape, call)?;
    let mut shape = first.shape.clone();
    for part in &parts[1..] {
        check_devices(first, part, call)?;
        conformed(Argument::node(part), first.queue, first.dtype, call)?;
        let differs = |other| other != axis && part.shape[other] != shape[other];
        if part.shape.len() != shape.len() || (0..shape.len()).any(differs) {
            refuse!(call, Shape, "shapes {:?} and {:?} don't join along axis {axis}", first.shape, part.shape);
        }
        shape[axis] = shape[axis].saturating_add(part.shape[axis]);
    }
    shape::check_size(&shape, first.dtype, call)?;

    let is_fused = parts.len() <= MOST_FUSED_PARTS;
    if parts.len() > MANY_PARTS {
        compute_small_parts(parts);
    }
    let mut start = Dims::from_elem(0, shape.len());
    parts.iter().try_fold(filled(first.queue, shape, Scalar::zero_or_one(first.dtype, false))?, |joined, part| {
        // A write must not wait on memory that the application may change.
        let part = if is_fused { part.clone() } else { AnyArray::of(part.clone()).into_node()? };
        let here = start.clone();
        start[axis] += part.shape[axis];
        overlaid(joined, &part, here, is_fused)
    })
}

fn stack(parts: &[Arc<Node>], axis: isize, call: Call) -> Result<Arc<Node>> {
    let expanded = |part: &Arc<Node>| {
        if part.shape != parts[0].shape {
            refuse!(call, Shape, "shapes {:?} and {:?} differ", parts[0].shape, part.shape);
        }
        let axis = resolve(axis, part.shape.len() + 1, &part.shape, call)?;
        edited(part, call, |window| window.axes.insert(axis, WindowAxis::repeat(1)))
    };
    concat(&parts.iter().map(expanded).collect::<Result<Vec<_>>>()?, axis, call)
}

/// The shape of a node with so many more elements before and after it on each axis.
fn padded_shape(node: &Node, widths: &[(usize, usize)], call: Call) -> Result<Dims> {
    if widths.len() != node.shape.len() {
        refuse!(call, Shape, "the shape {:?} needs a pair of widths for each axis, not {widths:?},", node.shape);
    }
    let grown =
        node.shape.iter().zip(widths).map(|(extent, width)| extent.saturating_add(width.0).saturating_add(width.1));
    let shape: Dims = grown.collect();
    shape::check_size(&shape, node.dtype, call).map(|()| shape)
}

fn pad(node: &Arc<Node>, widths: &[(usize, usize)], value: Argument, call: Call) -> Result<Arc<Node>> {
    let surround = fitted(node, &padded_shape(node, widths, call)?, value, call)?;
    overlaid(surround, node, widths.iter().map(|width| width.0).collect(), true)
}

fn pad_axis(mut node: Arc<Node>, axis: usize, mut left: (usize, usize), how: Padding, call: Call) -> Result<Arc<Node>> {
    let extent = node.shape[axis];
    let how = if extent == 1 { Padding::Edge } else { how };
    // Each round adds whole periods, but for the last, and so can at least double the length.
    while left != (0, 0) {
        let len = node.shape[axis];
        let most = match how {
            _ if extent == 0 => refuse!(call, Shape, "the empty axis {axis} of {:?} can't be continued", node.shape),
            Padding::Edge => usize::MAX,
            Padding::Reflect => (len - 1) / (extent - 1) * (extent - 1),
            Padding::Wrap | Padding::Symmetric => len / extent * extent,
        };
        let before = left.0.min(most);
        let after = left.1.min(most);
        let (starts, step) = match how {
            Padding::Edge => ([0, len - 1], 0),
            Padding::Reflect => ([before, len - 2], -1),
            Padding::Symmetric => ([before.saturating_sub(1), len - 1], -1),
            Padding::Wrap => ([most - before, len - most], 1),
        };
        // A copy of an array's own edge only changes an index, however many of them a stencil reads through.
        let mut widths = vec![(0, 0); node.shape.len()];
        widths[axis] = (before, after);
        node = pad(&node, &widths, Argument::Scalar(Scalar::zero_or_one(node.dtype, false)), call)?;
        for (source, place, count) in [(starts[0], 0, before), (starts[1], before + len, after)] {
            if count > 0 && node.size() > 0 {
                let edge = along(&node, axis, before + source, count, step, call)?;
                let start = (0..widths.len()).map(|other| if other == axis { place } else { 0 }).collect();
                node = overlaid(node, &edge, start, true)?;
            }
        }
        left = (left.0 - before, left.1 - after);
    }
    Ok(node)
}

for_both! { impl<T: Element> {
    /// The array continued by `(before, after)` elements on each axis, which are taken from its own.
    fn pad_with(node, call, widths: impl AsRef<[(usize, usize)]>, how: Padding) -> T {
        padded_shape(node, widths.as_ref(), call)?;
        widths.as_ref().iter().enumerate().try_fold(node.clone(), |node, (axis, &width)| pad_axis(node, axis, width, how, call))
    }
}}

macro_rules! joins {
    ([$($generics:tt)*] $array:ty, $element:ty, $as_any:expr, $wrap:expr) => {
        impl<$($generics)*> $array {
            /// The arrays one after the other along an axis. Their other extents must agree.
            ///
            /// ```
            /// # use frit::prelude::*;
            /// # let device = Device::preferred()?;
            /// let x = Array::from_slice(&[1, 2], 2, &device);
            /// assert_eq!(Array::concat([&x, &(&x * 10)], 0).to_vec()?, [1, 2, 10, 20]);
            /// # Ok::<(), frit::Error>(())
            /// ```
            #[track_caller]
            pub fn concat(parts: impl IntoIterator<Item = impl Borrow<Self>>, axis: impl Index) -> Self {
                let call = Call::new("concat");
                $wrap(AnyArray::new(Self::nodes(parts).and_then(|parts| concat(&parts, axis.get(), call))))
            }

            /// Arrays of one shape, one after the other along a new axis.
            #[track_caller]
            pub fn stack(parts: impl IntoIterator<Item = impl Borrow<Self>>, axis: impl Index) -> Self {
                let call = Call::new("stack");
                $wrap(AnyArray::new(Self::nodes(parts).and_then(|parts| stack(&parts, axis.get(), call))))
            }

            /// The array with `(before, after)` more elements on each axis, which have this value.
            ///
            /// ```
            /// # use frit::prelude::*;
            /// # let device = Device::preferred()?;
            /// let x = Array::from_slice(&[1, 2], 2, &device);
            /// assert_eq!(x.pad([(1, 2)], 0).to_vec()?, [0, 1, 2, 0, 0]);
            /// # Ok::<(), frit::Error>(())
            /// ```
            #[track_caller]
            pub fn pad(&self, widths: impl AsRef<[(usize, usize)]>, value: impl Operand<$element>) -> Self {
                let call = Call::new("pad");
                let value = value.into_argument();
                $wrap(AnyArray::new($as_any(self).node().and_then(|node| pad(node, widths.as_ref(), value, call))))
            }

            fn nodes(parts: impl IntoIterator<Item = impl Borrow<Self>>) -> Result<Vec<Arc<Node>>> {
                parts.into_iter().map(|part| $as_any(part.borrow()).node().cloned()).collect()
            }
        }
    };
}

joins!([] AnyArray, AnyArray, std::convert::identity::<&Self>, std::convert::identity);
joins!([T: Element] Array<T>, T, Self::as_any, Self::new);
