//! Indexing by arrays of integers. It fuses like a view, and so does the check of the indices.

use std::sync::Arc;

use frit_fusion::{Dims, Window, WindowAxis};

use super::create::position_type;
use super::elementwise::common_shape;
use super::for_both;
use super::view::reshaped;
use crate::axes::resolve;
use crate::error::{Call, refuse};
use crate::graph::{Check, Node, Op, Source};
use crate::{AnyArray, Array, Element, Index, Integer, Result, shape};

/// The elements that some arrays of indices pick from an array of some shape.
pub(super) struct Picks {
    window: Window,
    /// The axes that the indices choose along.
    axes: Dims,
    /// With the window's rank.
    indices: Vec<Arc<Node>>,
}

pub(super) fn check_integers(node: &Node, what: &str, call: Call) -> Result<()> {
    if !node.dtype.is_integer() {
        refuse!(call, Type, "the {what} must be integers, not {},", node.dtype);
    }
    Ok(())
}

/// Integers as positions along an axis.
fn index(integers: Arc<Node>, shape: &[usize], axis: usize, is_checked: bool, call: Call) -> Result<Arc<Node>> {
    check_integers(&integers, "indices", call)?;
    if shape[axis] == 0 && integers.size() > 0 {
        refuse!(call, Index, "every index is out of range for axis {axis} of the shape {shape:?}");
    }
    let check = is_checked
        .then(|| Box::new(Check::Index { call, axis, shape: shape.into(), is_signed: integers.dtype.is_signed() }));
    let queue = integers.queue;
    let dtype = position_type(shape[axis]);
    let extents = integers.shape.clone();
    Node::pending(queue, dtype, extents, Op::Index(shape[axis], check), Source::Node(integers).alone())
}

impl Picks {
    /// The shape that the indices broadcast to takes the place of as many axes, from `first` on.
    pub fn at(shape: &[usize], first: usize, indices: &[&Arc<Node>], is_checked: bool, call: Call) -> Result<Self> {
        let axes = first..first + indices.len();
        if axes.end > shape.len() {
            refuse!(call, Index, "{} indices are too many for the shape {shape:?}", indices.len());
        }
        let mut window = Window::whole(shape);
        let picked = common_shape(indices, call)?;
        window.axes.drain(axes.clone());
        window.axes.insert_many(first, picked.iter().map(|&extent| WindowAxis::repeat(extent)));
        let aligned = |(axis, integers): (usize, &&Arc<Node>)| {
            let mut extents = Dims::from_elem(1, window.axes.len());
            let end = first + picked.len();
            extents[end - integers.shape.len()..end].copy_from_slice(&integers.shape);
            index(reshaped(integers, extents)?, shape, axis, is_checked, call)
        };
        let indices = axes.clone().zip(indices).map(aligned).collect::<Result<_>>()?;
        Ok(Self { window, axes: axes.collect(), indices })
    }

    /// Each index picks from its own line along an axis. The other axes broadcast.
    pub fn along(shape: &[usize], axis: usize, indices: &Arc<Node>, is_checked: bool, call: Call) -> Result<Self> {
        let mut lines = Dims::from_slice(shape);
        lines[axis] = 1;
        let Some(picked) = shape::broadcast(&lines, &indices.shape).filter(|_| shape.len() == indices.shape.len())
        else {
            refuse!(
                call,
                Shape,
                "indices of the shape {:?} don't go along axis {axis} of the shape {shape:?}",
                indices.shape
            );
        };
        let indices = vec![index(indices.clone(), shape, axis, is_checked, call)?];
        Ok(Self { window: Window::whole(&lines).broadcast(&picked), axes: Dims::from_elem(axis, 1), indices })
    }

    pub fn of(&self, node: &Arc<Node>, call: Call) -> Result<Arc<Node>> {
        let shape = self.window.shape();
        let op = Op::Gather(Box::new((self.window.clone(), self.axes.clone())));
        shape::check_size(&shape, node.dtype, call)?;
        Node::pending(
            node.queue,
            node.dtype,
            shape,
            op,
            [node].into_iter().chain(&self.indices).cloned().map(Source::Node).collect(),
        )
    }
}

pub(crate) fn gather_unchecked(array: &AnyArray, first: usize, indices: &[AnyArray], call: Call) -> Result<Arc<Node>> {
    let node = array.node()?;
    let indices = indices.iter().map(|indices| indices.node_beside(node, call)).collect::<Result<Vec<_>>>()?;
    Picks::at(&node.shape, first.min(node.shape.len()), &indices, false, call)?.of(node, call)
}

impl AnyArray {
    /// [`take`](Self::take), with indices that are known to be in range.
    pub(crate) fn pick(&self, indices: &Self, axis: usize, call: Call) -> Self {
        Self::new(
            self.node().and_then(|node| Picks::at(&node.shape, axis, &[indices.node()?], false, call)?.of(node, call)),
        )
    }

    /// Likewise for [`take_along_axis`](Self::take_along_axis).
    pub(super) fn pick_along(&self, indices: &Self, axis: usize, call: Call) -> Self {
        Self::new(
            self.node().and_then(|node| Picks::along(&node.shape, axis, indices.node()?, false, call)?.of(node, call)),
        )
    }

    pub(super) fn picks_at(node: &Node, indices: &[&Self], call: Call) -> Result<Picks> {
        let indices = indices.iter().map(|indices| indices.node_beside(node, call)).collect::<Result<Vec<_>>>()?;
        Picks::at(&node.shape, 0, &indices, true, call)
    }

    /// See [`Array::take_at`].
    #[track_caller]
    pub fn take_at(&self, indices: &[&Self]) -> Self {
        let call = Call::new("take_at");
        Self::new(self.node().and_then(|node| Self::picks_at(node, indices, call)?.of(node, call)))
    }
}

impl<T: Element> Array<T> {
    /// NumPy's `a[rows, columns]`: an array of indices for each of the first axes. They are broadcast together, and
    /// their shape takes the place of those axes.
    #[track_caller]
    pub fn take_at<const N: usize>(&self, indices: [&Array<impl Integer>; N]) -> Self {
        Self::new(self.as_any().take_at(&indices.map(Array::as_any)))
    }
}

for_both! { impl<T: Element> {
    /// The elements at these positions along an axis, whose place the indices' shape takes. A negative index counts
    /// from the end. One that is out of range is an error, which every read of the result reports.
    fn take(node, call, [indices: impl Integer], axis: impl Index) -> T {
        Picks::at(&node.shape, resolve(axis.get(), node.shape.len(), &node.shape, call)?, &[indices], true, call)?.of(node, call)
    }

    /// From each line along an axis, the elements at that line's own indices, such as [`argsort`](Self::argsort) gives.
    /// The indices have as many axes as the array, and broadcast with it on the others.
    fn take_along_axis(node, call, [indices: impl Integer], axis: impl Index) -> T {
        Picks::along(&node.shape, resolve(axis.get(), node.shape.len(), &node.shape, call)?, indices, true, call)?.of(node, call)
    }
}}
