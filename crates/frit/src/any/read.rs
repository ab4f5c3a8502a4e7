//! Getting values out of arrays, and from one device to another. Each of these evaluates, and waits.

use frit_fusion::ElementOp;

use super::elementwise::apply;
use super::for_both;
use crate::error::{Call, refuse};
use crate::{AnyArray, Array, Device, Element, Error, Inexact, Operand, Result};

impl AnyArray {
    /// Copies elements, from the one at a row-major position on. `T` is the array's type.
    pub(crate) fn read_from<T: Element>(&self, position: usize, elements: &mut [T]) -> Result<()> {
        let node = self.node()?;
        let (buffer, first) = node.queue.evaluator().storage(node)?;
        node.queue.wait_interruptibly()?;
        let read = |bytes: &mut [u8]| {
            node.queue.device.read(&buffer, (first + position) * size_of::<T>(), bytes).map_err(Error::of_device)
        };
        crate::embedding::allow_threads(!node.queue.is_host, || T::fill(elements, read))
    }

    /// Whether both arrays have the same shape and equal elements. A NaN equals nothing.
    #[track_caller]
    pub fn array_equal(&self, other: &Self) -> Result<bool> {
        let call = Call::new("array_equal");
        let equal = || apply(ElementOp::Eq, [self, other].map(Operand::into_argument), call);
        Ok(self.shape()? == other.shape()? && equal().all(..).typed().item()?)
    }

    /// Whether all elements, broadcast, are equal or within `absolute + relative * |other|` of each other, as in NumPy.
    #[track_caller]
    pub fn allclose(&self, other: &Self, relative: f64, absolute: f64) -> Result<bool> {
        // These two meet every mistake that the rest could.
        let call = Call::new("allclose");
        let equal = apply(ElementOp::Eq, [self, other].map(Operand::into_argument), call);
        let finite = apply(ElementOp::IsFinite, [other.into_argument()], call);
        (equal | (finite & (self - other).abs().le(other.abs() * relative + absolute))).all(..).typed().item()
    }
}

for_both! { impl<T: Element> {
    /// The same values on another device or queue. This evaluates the array; a failure travels with the result.
    ///
    /// Queues of one device share their memory, so between them nothing is copied. A large copy to or from a GPU is queued
    /// there, and only what needs its result waits for it.
    fn to_device(node, call, device: &Device) -> T {
        if !std::ptr::eq(node.queue, device.0) {
            node.check_readable(call)?;
        }
        node.on(device.0)
    }
}}

impl<T: Element> Array<T> {
    /// The elements, in row-major order.
    #[track_caller]
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let node = self.as_any().node()?;
        node.check_readable(Call::new("to_vec"))?;
        // The device refuses an absurd size more gracefully than the allocator would.
        node.queue.evaluator().storage(node)?;
        let mut elements = bytemuck::allocation::try_zeroed_vec(node.size()).map_err(|()| {
            let requested = node.bytes();
            Error::OutOfMemory {
                requested,
                limit: 0,
                message: format!("out of memory: a Vec of {requested} bytes was refused"),
            }
        })?;
        self.as_any().read_from(0, &mut elements).map(|()| elements)
    }

    /// Copies the elements, in row-major order, to a slice of the same length.
    #[track_caller]
    pub fn copy_to(&self, elements: &mut [T]) -> Result<()> {
        let node = self.as_any().node()?;
        if node.size() != elements.len() {
            refuse!(
                Call::new("copy_to"),
                Shape,
                "the shape {:?} doesn't fit a slice of {}",
                node.shape,
                elements.len()
            );
        }
        node.check_readable(Call::new("copy_to"))?;
        self.as_any().read_from(0, elements)
    }

    /// The element of an array that has exactly one.
    #[track_caller]
    pub fn item(&self) -> Result<T> {
        let node = self.as_any().node()?;
        let mut element = [T::default()];
        if node.size() != 1 {
            refuse!(Call::new("item"), Shape, "the shape {:?} doesn't have exactly one element", node.shape);
        }
        node.check_readable(Call::new("item"))?;
        self.as_any().read_from(0, &mut element).map(|()| element[0])
    }

    /// Whether both arrays have the same shape and equal elements. A NaN equals nothing.
    #[track_caller]
    pub fn array_equal(&self, other: &Self) -> Result<bool> {
        self.as_any().array_equal(other.as_any())
    }
}

impl<T: Inexact> Array<T> {
    /// Whether all elements, broadcast, are equal or within `absolute + relative * |other|` of each other, as in NumPy.
    #[track_caller]
    pub fn allclose(&self, other: &Self, relative: f64, absolute: f64) -> Result<bool> {
        self.as_any().allclose(other.as_any(), relative, absolute)
    }
}
