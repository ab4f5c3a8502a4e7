//! Small writes on the host, which a plain loop makes sooner than a kernel starts.

use std::sync::Arc;

use frit_fusion::Layout;

use super::Argument;
use super::bytes::is_at_hand;
use crate::any::fitted;
use crate::element::with_element;
use crate::error::Call;
use crate::graph::Node;
use crate::shape::MOST_AXES;
use crate::{Error, Result};

/// The elements that a plain loop writes in about the time that it takes to launch a kernel.
pub(super) const MOST_DIRECT_ELEMENTS: usize = 2048;

/// All that a write reads, before it overwrites any. The edge of a small grid needs no allocation.
type Elements<T> = smallvec::SmallVec<[T; 128]>;

/// Calls `visit` with the first element and the stride of each line along the last axis.
fn each_line(shape: &[usize], strides: &[isize], first: isize, visit: &mut impl FnMut(isize, isize)) {
    match (shape, strides) {
        ([extent, shape @ ..], [stride, strides @ ..]) if !shape.is_empty() => {
            (0..*extent as isize).for_each(|nth| each_line(shape, strides, first + nth * stride, visit));
        }
        _ => visit(first, strides.first().copied().unwrap_or(0)),
    }
}

fn is_small(layout: &Layout) -> bool {
    let size = layout.shape.iter().fold(1usize, |size, &extent| size.saturating_mul(extent));
    size <= MOST_DIRECT_ELEMENTS && layout.shape.len() <= MOST_AXES
}

fn line_len(layout: &Layout) -> usize {
    layout.shape.last().map_or(1, |&len| len)
}

/// Appends a view's elements.
///
/// # Safety
///
/// The layout lies in a buffer of `T` at this address, which nothing overwrites meanwhile.
unsafe fn gather<T: Copy>(buffer: u64, layout: &Layout, elements: &mut Elements<T>) {
    let start = std::ptr::with_exposed_provenance::<T>(buffer as usize);
    let len = line_len(layout);
    each_line(&layout.shape, &layout.strides, layout.offset as isize, &mut |first, stride| {
        // SAFETY: the caller's promise.
        elements.extend((0..len as isize).map(|nth| unsafe { *start.offset(first + nth * stride) }));
    });
}

/// Writes a view's elements, or one to all of its places.
///
/// # Safety
///
/// The layout lies in a buffer of `T` at this address, whose old values nothing can read any more.
unsafe fn spread<T: Copy>(buffer: u64, layout: &Layout, mut elements: &[T]) {
    // Other threads' reads of the buffer come before the writes.
    std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
    let start = std::ptr::with_exposed_provenance_mut::<T>(buffer as usize);
    let len = line_len(layout);
    let only = if let [only] = *elements { Some(only) } else { None };
    each_line(&layout.shape, &layout.strides, layout.offset as isize, &mut |first, stride| {
        // SAFETY: the caller's promise.
        let write = |(nth, element): (usize, T)| unsafe { *start.offset(first + nth as isize * stride) = element };
        match only {
            Some(only) => std::iter::repeat_n(only, len).enumerate().for_each(write),
            None => elements.split_off(..len).into_iter().flatten().copied().enumerate().for_each(write),
        }
    });
}

/// Makes a small write on the host by a plain loop, or gives the value back if that can't be done. The region lies in
/// the node.
pub(super) fn write_directly(
    node: &Arc<Node>,
    region: &Layout,
    value: Argument,
    call: Call,
) -> Result<Option<Argument>> {
    let is_whole = || region.shape.iter().product::<usize>() == node.size();
    let replaces_pending = || is_whole() && node.queue.evaluator().already_placed(node, true).is_none();
    if !is_small(region) || !is_at_hand(node) || replaces_pending() {
        return Ok(Some(value));
    }
    with_element!(node.dtype, T => write::<T>(node, region, value, call))
}

fn write<T: crate::Element>(
    node: &Arc<Node>,
    region: &Layout,
    value: Argument,
    call: Call,
) -> Result<Option<Argument>> {
    let is_shared = node.is_shared();
    let mut elements = Elements::<T>::new();
    match value {
        Argument::Scalar(scalar) => elements.push(scalar.to(node.dtype, call)?.element()),
        array => {
            let source = fitted(node, &region.shape, array, call)?;
            let source = source.on(node.queue)?;
            let Some((buffer, layout)) = node.queue.evaluator().already_placed(&source, false) else {
                return Ok(Some(Argument::node(&source)));
            };
            source.verdict()?;
            // SAFETY: the layout lies in the buffer, which we hold, and so nothing overwrites.
            unsafe { gather(buffer.address().map_err(Error::of_device)?, &layout, &mut elements) };
        }
    }
    let mut evaluator = node.queue.evaluator();
    if evaluator.own_buffer(node).is_none() {
        evaluator.evaluate(&[node])?;
    }
    let address = match evaluator.own_buffer(node) {
        Some(buffer) => buffer.address(),
        None if is_shared => evaluator.placed(node, true)?.0.address(),
        None => {
            drop(evaluator);
            return Ok(Some(match elements[..] {
                [only] => Argument::Scalar(only.scalar()),
                _ => Argument::node(&Node::ready(
                    node.queue,
                    node.dtype,
                    region.shape.clone(),
                    bytemuck::cast_slice(&elements),
                )?),
            }));
        }
    };
    node.drop_twin();
    // SAFETY: the region lies in the buffer, and nothing of ours can read its old values any more.
    unsafe { spread(address.map_err(Error::of_device)?, region, &elements) };
    Ok(None)
}
