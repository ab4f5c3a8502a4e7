//! Arrays from bytes and back, and single elements on the host, which are reached without a kernel.

use std::sync::Arc;

use frit_fusion::Layout;

use super::{Argument, Scalar, unattended};
use crate::any::fitted;
use crate::element::sealed::Element as _;
use crate::element::with_element;
use crate::error::{Call, refuse};
use crate::graph::Node;
use crate::{AnyArray, DType, Device, Error, Result, shape};

/// Copying so many bytes takes long enough for an interpreter to do something else.
const LONG_COPY_BYTES: usize = 1 << 20;
/// A pending array of at most this size is evaluated when one element is asked for, since others tend to follow.
const MOST_EAGER_BYTES: usize = 64 << 20;
/// The elements that a plain loop writes in about the time that it takes to launch a kernel.
const MOST_DIRECT_ELEMENTS: usize = 2048;

/// An array with a copy of these row-major elements. A `bool` is 0 or 1.
pub fn from_bytes(bytes: &[u8], extents: &[isize], dtype: DType, device: &Device) -> Result<AnyArray> {
    let call = Call::new("asarray");
    let shape = shape::checked(extents, dtype, call)?;
    if shape.iter().product::<usize>() * dtype.size() != bytes.len() {
        refuse!(call, Shape, "{} bytes don't fill {dtype} {shape:?}", bytes.len());
    }
    let is_long = bytes.len() >= LONG_COPY_BYTES || !device.0.is_host;
    unattended(is_long, || Node::ready(device.0, dtype, shape, bytes)).map(|node| AnyArray::new(Ok(node)))
}

/// Copies the row-major elements to as many bytes.
pub fn read_bytes(array: &AnyArray, bytes: &mut [u8]) -> Result<()> {
    let node = array.node()?;
    assert_eq!(bytes.len(), node.bytes());
    let (buffer, first) = node.queue.evaluator().storage(node)?;
    let is_long = bytes.len() >= LONG_COPY_BYTES || !node.queue.is_host;
    unattended(is_long, || buffer.read(first * node.dtype.size(), bytes)).map_err(Error::of_device)
}

fn is_at_hand(node: &Node) -> bool {
    node.queue.is_host
        && (node.bytes() <= MOST_EAGER_BYTES || node.queue.evaluator().already_placed(node, true).is_some())
}

/// The element at a row-major position, if that is `wanted` whatever it costs, or else if it is at hand.
pub fn element(array: &AnyArray, position: usize, wanted: bool) -> Result<Option<Scalar>> {
    let node = array.node()?;
    let read = || {
        with_element!(node.dtype, T => {
            let mut element = [T::default()];
            array.read_from::<T>(position, &mut element).map(|()| element[0].scalar())
        })
    };
    (wanted || is_at_hand(node)).then(read).transpose()
}

/// Calls `visit` with the first element and the stride of each line along the last axis.
fn each_line(shape: &[usize], strides: &[isize], first: isize, visit: &mut impl FnMut(isize, isize)) {
    match (shape, strides) {
        ([extent, shape @ ..], [stride, strides @ ..]) if !shape.is_empty() => {
            (0..*extent as isize).for_each(|nth| each_line(shape, strides, first + nth * stride, visit));
        }
        _ => visit(first, strides.first().copied().unwrap_or(0)),
    }
}

/// Calls `visit` with the address of each element, in row-major order.
fn each_address<T>(buffer: u64, layout: &Layout, mut visit: impl FnMut(*mut T)) {
    let (start, len) =
        (std::ptr::with_exposed_provenance_mut::<T>(buffer as usize), layout.shape.last().map_or(1, |&len| len));
    each_line(&layout.shape, &layout.strides, layout.offset as isize, &mut |first, stride| {
        (0..len as isize).for_each(|nth| visit(start.wrapping_offset(first + nth * stride)));
    });
}

/// Makes a small write on the host by a plain loop, or gives the value back if that can't be done.
pub(super) fn write_directly(
    node: &Arc<Node>,
    region: &Layout,
    value: Argument,
    call: Call,
) -> Result<Option<Argument>> {
    let count = region.shape.iter().product::<usize>();
    let replaces_pending = || count == node.size() && node.queue.evaluator().already_placed(node, true).is_none();
    if count > MOST_DIRECT_ELEMENTS || !is_at_hand(node) || replaces_pending() {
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
    let mut elements = smallvec::SmallVec::<[T; 1]>::new();
    match value {
        Argument::Scalar(scalar) => elements.push(scalar.to(node.dtype, call)?.element()),
        array => {
            let source = fitted(node, &region.shape, array, call)?;
            let Some((buffer, layout)) = node.queue.evaluator().already_placed(&source, false) else {
                return Ok(Some(Argument::node(&source)));
            };
            source.verdict()?;
            elements.reserve(source.size());
            // SAFETY: the layout lies in the buffer, which we hold, and so nothing overwrites.
            let read = |from: *mut T| elements.push(unsafe { *from });
            each_address(buffer.address().map_err(Error::of_device)?, &layout, read);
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
    // Other threads' reads of the buffer come before the writes.
    std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
    let address = address.map_err(Error::of_device)?;
    match elements[..] {
        // SAFETY: the region lies in the buffer, and nothing of ours can read its old values any more.
        [only] => each_address(address, region, |to: *mut T| unsafe { *to = only }),
        _ => {
            let mut next = elements.iter();
            // SAFETY: likewise.
            let write = |to: *mut T| next.next().into_iter().for_each(|&element| unsafe { *to = element });
            each_address(address, region, write);
        }
    }
    Ok(None)
}
