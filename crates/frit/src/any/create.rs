//! Making arrays.

use std::sync::Arc;

use frit_fusion::{Dims, ElementOp};

use super::elementwise::apply;
use super::for_both;
use crate::element::sealed::Element as _;
use crate::error::{Call, refuse};
use crate::graph::{Node, Op, Operands, Queue, Source};
use crate::operand::{Argument, Scalar};
use crate::{AnyArray, Array, DType, Device, Element, Float, Number, Result, Shape, shape};

pub(crate) fn filled(queue: &'static Queue, shape: Dims, value: Scalar) -> Result<Arc<Node>> {
    if value.imaginary != 0 {
        let parts = value.parts().into_iter().map(|part| filled(queue, shape.clone(), part).map(Source::Node));
        let op = Op::Element(ElementOp::Complex, value.dtype.real());
        let parts = parts.collect::<Result<_>>()?;
        return Node::pending(queue, value.dtype, shape, op, parts);
    }
    Node::pending(queue, value.dtype, shape, Op::Fill, Source::Scalar(value.bits).alone())
}

/// The type of positions up to `limit`. The narrower one takes half the registers and half the memory.
pub(crate) fn position_type(limit: usize) -> DType {
    if i32::try_from(limit).is_ok() { DType::I32 } else { DType::I64 }
}

/// The row-major position of each element of a node.
pub(super) fn positions(node: &Node, call: Call) -> AnyArray {
    counting(position_type(node.size()), node.size(), &Device::at(node.queue), call).reshape(&node.shape[..])
}

fn full(shape: impl Shape, value: Scalar, device: &Device, call: Call) -> AnyArray {
    AnyArray::new(shape::checked(&shape.extents(), value.dtype, call).and_then(|shape| filled(device.0, shape, value)))
}

pub(crate) fn counting(dtype: DType, len: usize, device: &Device, call: Call) -> AnyArray {
    let node = |()| Node::pending(device.0, dtype, Dims::from_elem(len, 1), Op::Iota, Operands::new());
    AnyArray::new(shape::check_size(&[len], dtype, call).and_then(node))
}

/// `start + i * step` for each `i` below `len`. 16-bit floats can't count far, so they are computed in `f32`.
fn progression(start: Scalar, step: Scalar, len: usize, device: &Device, call: Call) -> AnyArray {
    let counts = counting(super::reduce::working_type(start.dtype), len, device, call);
    let steps = apply(ElementOp::Mul, [Argument::Array(counts), Argument::Scalar(step)], call);
    apply(ElementOp::Add, [Argument::Array(steps), Argument::Scalar(start)], call).cast(start.dtype)
}

impl AnyArray {
    /// An array of zeros, or of `false`. It takes no memory until it is stored.
    #[track_caller]
    pub fn zeros(shape: impl Shape, dtype: DType, device: &Device) -> Self {
        full(shape, Scalar::zero_or_one(dtype, false), device, Call::new("zeros"))
    }

    /// An array of ones, or of `true`. It takes no memory until it is stored.
    #[track_caller]
    pub fn ones(shape: impl Shape, dtype: DType, device: &Device) -> Self {
        full(shape, Scalar::zero_or_one(dtype, true), device, Call::new("ones"))
    }

    /// See [`Array::full_like`].
    #[track_caller]
    pub fn full_like(&self, value: impl Element) -> Self {
        let call = Call::new("full_like");
        let value = value.scalar();
        Self::new(self.node().and_then(|node| filled(node.queue, node.shape.clone(), value.to(node.dtype, call)?)))
    }
}

impl<T: Element> Array<T> {
    /// An array of zeros, or of `false`. It takes no memory until it is stored.
    #[track_caller]
    pub fn zeros(shape: impl Shape, device: &Device) -> Self {
        Self::new(AnyArray::zeros(shape, T::DTYPE, device))
    }

    /// An array of ones, or of `true`. It takes no memory until it is stored.
    #[track_caller]
    pub fn ones(shape: impl Shape, device: &Device) -> Self {
        Self::new(AnyArray::ones(shape, T::DTYPE, device))
    }

    /// An array with one value everywhere. It takes no memory until it is stored.
    #[track_caller]
    pub fn full(shape: impl Shape, value: T, device: &Device) -> Self {
        Self::new(full(shape, value.scalar(), device, Call::new("full")))
    }

    /// One value everywhere, with this array's shape and device.
    pub fn full_like(&self, value: T) -> Self {
        Self::new(self.as_any().full_like(value))
    }

    /// An array with a copy of these elements, in row-major order.
    #[track_caller]
    pub fn from_slice(elements: &[T], shape: impl Shape, device: &Device) -> Self {
        Self::copied(elements, shape, device, Call::new("from_slice"))
    }

    /// An array with these elements, in row-major order.
    #[track_caller]
    pub fn from_vec(elements: Vec<T>, shape: impl Shape, device: &Device) -> Self {
        Self::copied(&elements, shape, device, Call::new("from_vec"))
    }

    fn copied(elements: &[T], shape: impl Shape, device: &Device, call: Call) -> Self {
        Self::new(AnyArray::new(shape::checked(&shape.extents(), T::DTYPE, call).and_then(|shape| {
            if shape.iter().product::<usize>() != elements.len() {
                refuse!(call, Shape, "{} elements don't fill the shape {shape:?}", elements.len());
            }
            Node::ready(device.0, T::DTYPE, shape, bytemuck::cast_slice(elements))
        })))
    }
}

impl<T: Number> Array<T> {
    /// `start`, `start + step` and so on, up to but not including `stop`. It takes no memory until it is stored.
    #[track_caller]
    pub fn arange(start: T, stop: T, step: T, device: &Device) -> Self {
        let call = Call::new("arange");
        let [first, end, stride] = [start, stop, step].map(T::scalar);
        let len = if T::DTYPE.is_float() {
            let len = ((end.as_float() - first.as_float()) / stride.as_float()).ceil();
            (!len.is_nan() && step != T::default()).then_some(len as usize)
        } else {
            let distance = end.as_integer() - first.as_integer();
            let stride = stride.as_integer();
            let len = (distance + stride - stride.signum()).checked_div(stride);
            len.map(|len| usize::try_from(len.max(0)).unwrap_or(usize::MAX))
        };
        let mistake =
            || call.error(crate::Error::Shape, format_args!("steps of {step} don't lead from {start} to {stop}"));
        Self::new(
            len.map_or_else(|| AnyArray::new(Err(mistake())), |len| progression(first, stride, len, device, call)),
        )
    }
}

impl<T: Float> Array<T> {
    /// `len` evenly spaced values from `start` to `stop`, both included. It takes no memory until it is stored.
    #[track_caller]
    pub fn linspace(start: T, stop: T, len: usize, device: &Device) -> Self {
        let call = Call::new("linspace");
        let [first, last] = [start, stop].map(T::scalar);
        let steps = len.max(2) - 1;
        let step = ((last.as_float() - first.as_float()) / steps as f64).scalar();
        let is_last = Array::<i64>::new(counting(DType::I64, len, device, call)).eq(steps as i64);
        is_last.select(stop, Self::new(progression(first, step, len, device, call)))
    }
}

for_both! { impl<T: Element> {
    /// Zeros with this array's type, shape and device.
    fn zeros_like(node, _call) -> T {
        filled(node.queue, node.shape.clone(), Scalar::zero_or_one(node.dtype, false))
    }

    /// Ones with this array's type, shape and device.
    fn ones_like(node, _call) -> T {
        filled(node.queue, node.shape.clone(), Scalar::zero_or_one(node.dtype, true))
    }
}}
