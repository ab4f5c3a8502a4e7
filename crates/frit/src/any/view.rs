//! Operations that only move indices. None costs a pass of its own: each fuses into the kernels that read it.

use std::sync::Arc;

use frit_fusion::{Dims, Window, WindowAxis};

use super::elementwise::common_shape;
use super::{for_both, views};
use crate::axes::{listed, resolve};
use crate::error::{Call, refuse};
use crate::graph::{Node, Op, Source};
use crate::{AnyArray, Array, Axes, Element, Index, Result, Shape, Slice, shape, slice};

fn derived(node: &Arc<Node>, shape: Dims, op: Op) -> Result<Arc<Node>> {
    Node::pending(node.queue, node.dtype, shape, op, Source::Node(node.clone()).alone())
}

pub(crate) fn view(node: &Arc<Node>, window: Window, call: Call) -> Result<Arc<Node>> {
    let shape = window.shape();
    if shape == node.shape && window == Window::whole(&shape) {
        return Ok(node.clone());
    }
    shape::check_size(&shape, node.dtype, call)?;
    derived(node, shape, Op::View(Box::new(window)))
}

/// The node with a shape of the same size.
pub(crate) fn reshaped(node: &Arc<Node>, shape: Dims) -> Result<Arc<Node>> {
    if shape == node.shape { Ok(node.clone()) } else { derived(node, shape, Op::Reshape) }
}

pub(super) fn broadcast(node: &Arc<Node>, shape: &[usize], call: Call) -> Result<Arc<Node>> {
    if node.shape[..] == *shape {
        return Ok(node.clone());
    } else if shape::broadcast(&node.shape, shape).as_deref() != Some(shape) {
        refuse!(call, Shape, "the shape {:?} doesn't broadcast to {shape:?}", node.shape);
    }
    view(node, Window::whole(&node.shape).broadcast(shape), call)
}

/// A view that starts as the whole node, and that `change` edits.
pub(super) fn edited(node: &Arc<Node>, call: Call, change: impl FnOnce(&mut Window)) -> Result<Arc<Node>> {
    let mut window = Window::whole(&node.shape);
    change(&mut window);
    view(node, window, call)
}

/// So many elements along an axis, from `start` on, which must all exist.
pub(super) fn along(
    node: &Arc<Node>,
    axis: usize,
    start: usize,
    count: usize,
    step: isize,
    call: Call,
) -> Result<Arc<Node>> {
    edited(node, call, |window| (window.start[axis], window.axes[axis]) = (start, WindowAxis::new(count, axis, step)))
}

/// The node with one axis in another place, and the others in their order.
pub(super) fn moved(node: &Arc<Node>, from: usize, to: usize, call: Call) -> Result<Arc<Node>> {
    edited(node, call, |window| {
        let axis = window.axes.remove(from);
        window.axes.insert(to, axis);
    })
}

impl AnyArray {
    /// See [`Array::broadcast_arrays`].
    #[track_caller]
    pub fn broadcast_arrays(arrays: &[&Self]) -> Vec<Self> {
        let call = Call::new("broadcast_arrays");
        let nodes = arrays.iter().map(|array| array.node());
        let shape = nodes.collect::<Result<Vec<_>>>().and_then(|nodes| common_shape(&nodes, call));
        arrays
            .iter()
            .map(|array| Self::new(shape.clone().and_then(|shape| broadcast(array.node()?, &shape, call))))
            .collect()
    }

    /// See [`Array::unstack`].
    #[track_caller]
    pub fn unstack(&self, axis: impl Index) -> Result<Vec<Self>> {
        let call = Call::new("unstack");
        let node = self.node()?;
        let axis = resolve(axis.get(), node.shape.len(), &node.shape, call)?;
        let part = |nth| edited(node, call, |window| (window.start[axis], _) = (nth, window.axes.remove(axis)));
        Ok((0..node.shape[axis]).map(part).map(Self::new).collect())
    }
}

impl<T: Element> Array<T> {
    /// The arrays with the shape that they all broadcast to.
    #[track_caller]
    pub fn broadcast_arrays<const N: usize>(arrays: [&Self; N]) -> [Self; N] {
        let mut results = AnyArray::broadcast_arrays(&arrays.map(Self::as_any)).into_iter();
        arrays.map(|_| Self::new(results.next().expect("there is a result for each array")))
    }

    /// The part at each position of an axis: what [`stack`](Self::stack) would join again.
    #[track_caller]
    pub fn unstack(&self, axis: impl Index) -> Result<Vec<Self>> {
        Ok(self.as_any().unstack(axis)?.into_iter().map(Self::new).collect())
    }
}

views! {
    /// The array with these axes in those places, and the others in their order.
    fn moveaxis(node, call, source: impl Shape, destination: impl Shape) -> T {
        let [from, to] = [source.extents(), destination.extents()].map(|axes| listed(&axes, &node.shape, call));
        let from = from?;
        let to = to?;
        if from.len() != to.len() {
            refuse!(call, Axis, "{} axes can't move to {} places", from.len(), to.len());
        }
        let mut others = (0..node.shape.len()).filter(|axis| !from.contains(axis));
        let order = (0..node.shape.len()).filter_map(|place| to.iter().position(|&to| to == place).map(|nth| from[nth]).or_else(|| others.next()));
        edited(node, call, |window| window.axes = order.map(|axis| window.axes[axis]).collect())
    }

    /// A part of the array, chosen with [`s!`](crate::s). Like every array it is a value: to write to a part, use
    /// [`assign`](Self::assign) on the whole.
    fn slice(node, call, slices: impl AsRef<[Slice]>) -> T {
        view(node, slice::window(slices.as_ref(), &node.shape, call)?, call)
    }

    /// The array with its axes in reverse order.
    fn transpose(node, call) -> T {
        edited(node, call, |window| window.axes.reverse())
    }

    /// The array whose axis `i` is this one's `axes[i]`.
    fn permute_dims(node, call, axes: impl Shape) -> T {
        let given = axes.extents();
        let rank = node.shape.len();
        let axes = listed(&given, &node.shape, call)?;
        if axes.len() != rank {
            refuse!(call, Axis, "{given:?} doesn't list every axis of the shape {:?}", node.shape);
        }
        edited(node, call, |window| window.axes = axes.iter().map(|&axis| window.axes[axis]).collect())
    }

    /// The same elements, in row-major order, with another shape. One extent may be -1, and is then worked out.
    fn reshape(node, call, shape: impl Shape) -> T {
        let given = shape.extents();
        let size = node.size();
        let known: Dims = given.iter().filter_map(|&extent| usize::try_from(extent).ok()).collect();
        let open = given.iter().position(|&extent| extent == -1);
        if known.len() + usize::from(open.is_some()) < given.len() {
            refuse!(call, Shape, "the shape {given:?} has a negative extent besides the one -1 that it may have");
        }
        let rest = known.iter().fold(1, |rest: usize, &extent| rest.saturating_mul(extent));
        let mut shape = known;
        if let Some(open) = open {
            let Some(extent) = size.checked_div(rest) else {
                refuse!(call, Shape, "the -1 in the empty shape {given:?} could be any extent");
            };
            shape.insert(open, extent);
        }
        shape::check_size(&shape, node.dtype, call)?;
        if shape.iter().product::<usize>() != size {
            refuse!(call, Shape, "the shape {:?} can't become {given:?}", node.shape);
        }
        reshaped(node, shape)
    }

    /// The elements in row-major order, on one axis.
    fn flatten(node, _call) -> T {
        reshaped(node, Dims::from_elem(node.size(), 1))
    }

    /// The array repeated along new leading axes and along its axes of extent 1, until it has `shape`.
    fn broadcast_to(node, call, shape: impl Shape) -> T {
        broadcast(node, &shape::checked(&shape.extents(), node.dtype, call)?, call)
    }

    /// The array with a new axis of extent 1, which is the result's `axis`.
    fn expand_dims(node, call, axis: impl Index) -> T {
        let axis = resolve(axis.get(), node.shape.len() + 1, &node.shape, call)?;
        edited(node, call, |window| window.axes.insert(axis, WindowAxis::repeat(1)))
    }

    /// The array without these axes, which must have extent 1. With `..`, without all that have.
    fn squeeze(node, call, axes: impl Axes) -> T {
        let choice = axes.choice();
        let mask = choice.mask(&node.shape, call)?;
        let is_chosen = |axis: usize| mask >> axis & 1 != 0;
        if let Some(axis) = (0..node.shape.len()).find(|&axis| choice.axes.is_some() && is_chosen(axis) && node.shape[axis] != 1) {
            refuse!(call, Shape, "axis {axis} of the shape {:?} doesn't have extent 1", node.shape);
        }
        edited(node, call, |window| {
            let kept = window.axes.iter().enumerate().filter(|(axis, kept)| !is_chosen(*axis) || kept.extent != 1);
            window.axes = kept.map(|(_, kept)| *kept).collect();
        })
    }

    /// The array with its elements in reverse order along these axes.
    fn flip(node, call, axes: impl Axes) -> T {
        let mask = axes.choice().mask(&node.shape, call)?;
        edited(node, call, |window| {
            for axis in (0..node.shape.len()).filter(|axis| mask >> axis & 1 != 0) {
                window.axes[axis].step *= -1;
                window.start[axis] = node.shape[axis].saturating_sub(1);
            }
        })
    }
}

for_both! { impl<T: Element> {
    /// The array with each element moved up by `shift` along an axis. Those that leave one end enter at the other.
    fn roll(node, call, shift: impl Index, axis: impl Index) -> T {
        let axis = resolve(axis.get(), node.shape.len(), &node.shape, call)?;
        match shift.exact().checked_rem_euclid(node.shape[axis] as i128) {
            None | Some(0) => Ok(node.clone()),
            Some(shift) => derived(node, node.shape.clone(), Op::Roll { axis: axis as u8, shift: shift as usize }),
        }
    }
}}
