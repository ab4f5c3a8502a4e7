//! Arrays from bytes and back, and single elements on the host, which are reached without a kernel.

use super::direct::MOST_DIRECT_ELEMENTS;
use super::{Scalar, allow_threads};
use crate::element::sealed::Element as _;
use crate::element::with_element;
use crate::error::{Call, refuse};
use crate::graph::Node;
use crate::{AnyArray, DType, Device, Error, Result, shape};

/// Copying so many bytes takes long enough for an interpreter to do something else.
const LONG_COPY_BYTES: usize = 1 << 20;
/// A smaller array comes back from a GPU about as soon as one of its elements does.
const LEAST_LEFT_ABROAD_BYTES: usize = 128 << 10;

/// An array with a copy of these row-major elements. A `bool` is true unless its byte is 0.
pub fn from_bytes(bytes: &[u8], extents: &[isize], dtype: DType, device: &Device) -> Result<AnyArray> {
    let call = Call::new("asarray");
    let shape = shape::checked(extents, dtype, call)?;
    if shape.iter().product::<usize>() * dtype.size() != bytes.len() {
        refuse!(call, Shape, "{} bytes don't fill {dtype} {shape:?}", bytes.len());
    }
    if dtype == DType::Bool && bytes.iter().fold(0, |all, byte| all | byte) > 1 {
        return Ok(from_bytes(bytes, extents, DType::U8, device)?.ne(0));
    }
    if device.0.device.write_may_wait(bytes.len()) {
        device.0.wait_interruptibly()?;
    }
    let is_long = bytes.len() >= LONG_COPY_BYTES || !device.0.is_host;
    allow_threads(is_long, || Node::ready(device.0, dtype, shape, bytes)).map(|node| AnyArray::new(Ok(node)))
}

/// Copies the row-major elements to as many bytes.
pub fn read_bytes(array: &AnyArray, bytes: &mut [u8]) -> Result<()> {
    let node = array.node()?;
    if bytes.len() != node.bytes() {
        refuse!(Call::new("asarray"), Shape, "{} {:?} doesn't fill {} bytes", node.dtype, node.shape, bytes.len());
    }
    let (buffer, first) = node.queue.evaluator().storage(node)?;
    node.queue.wait_interruptibly()?;
    let is_long = bytes.len() >= LONG_COPY_BYTES || !node.queue.is_host;
    allow_threads(is_long, || node.queue.device.read(&buffer, first * node.dtype.size(), bytes))
        .map_err(Error::of_device)
}

/// Whether a node is in the host's memory, or is to be evaluated when one element is asked for, since others tend to
/// follow. What may be a time step that can be tiled stays pending.
pub(super) fn is_at_hand(node: &Node) -> bool {
    let is_small = || node.queue.device.capabilities().tiled_bytes.is_none_or(|least| node.bytes() < least);
    let is_no_step = || {
        let evaluator = node.queue.evaluator();
        evaluator.already_placed(node, true).is_some() || !evaluator.may_be_time_step(node, MOST_DIRECT_ELEMENTS)
    };
    let is_abroad = node.is_abroad() && node.bytes() >= LEAST_LEFT_ABROAD_BYTES;
    node.queue.is_host && !is_abroad && (is_small() || is_no_step())
}

/// The element at a row-major position, if that is `wanted` whatever it costs, or else if it is at hand.
pub fn element(array: &AnyArray, position: usize, wanted: bool) -> Result<Option<Scalar>> {
    let node = array.node()?;
    if position >= node.size() {
        refuse!(Call::new("indexing"), Index, "position {position} is out of range for the shape {:?}", node.shape);
    }
    let read = || {
        with_element!(node.dtype, T => {
            let mut element = [T::default()];
            array.read_from::<T>(position, &mut element).map(|()| element[0].scalar())
        })
    };
    (wanted || is_at_hand(node)).then(read).transpose()
}
