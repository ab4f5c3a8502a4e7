//! What the Python package needs beyond the public API. None of this is a stable interface.
//!
//! The safe functions trust no argument: a layout, a position or an operand that makes no sense is an error.
#![allow(missing_docs, reason = "the fields and methods that are passed on here are the crate's own")]

mod bytes;
pub mod compiled;
mod computation;
mod direct;
mod interpreter;
pub mod library;
mod scalar;
mod sharing;
pub mod small;
mod strided;

pub use bytes::{element, from_bytes, read_bytes};
pub use computation::run;
pub use frit_fusion::{Computation, Dims, ElementOp, Layout};
pub use frit_ir::with_math_functions;
pub use frit_runtime::headroom::ReservingAllocator;
pub use interpreter::{Interpreter, drain_devices, set_interpreter, stand_still};
pub(crate) use interpreter::{allow_threads, goes_on_after_signal, interpreters_line, interruption};
pub use sharing::{adopt, is_shared, lend_to_read};
pub use strided::{sliced, strided, write_strided};

use crate::error::{Call, refuse};
use crate::graph::Queue;
pub use crate::operand::{Argument, Scalar};
use crate::{AnyArray, DType, Device, Error, Loan, Result, Scatter, any, shape};

/// An element-wise operation on operands of one type, of which at least one is an array.
#[inline]
pub fn apply<const N: usize>(op: ElementOp, name: &'static str, arguments: [Argument; N]) -> AnyArray {
    let call = Call::new(name);
    if N != op.operand_count() || !arguments.iter().any(|argument| matches!(argument, Argument::Array(_))) {
        let count = op.operand_count();
        return AnyArray::new(Err(call.error(Error::Type, format_args!("it takes {count} operands, one an array,"))));
    }
    any::elementwise::apply(op, arguments, call)
}

/// The same array, not copied even if it is shared. It serves as an operand at once, and isn't kept.
#[inline]
pub fn alias(array: &AnyArray) -> AnyArray {
    AnyArray(array.0.clone())
}

#[inline]
pub fn shape_of(array: &AnyArray) -> Result<&[usize]> {
    Ok(&array.node()?.shape)
}

pub fn full(extents: &[isize], value: Scalar, device: &Device) -> AnyArray {
    let shape = shape::checked(extents, value.dtype, Call::new("full"));
    AnyArray::new(shape.and_then(|shape| any::filled(device.0, shape, value)))
}

/// 0, 1, 2 and so on.
pub fn counting(len: usize, dtype: DType, device: &Device) -> AnyArray {
    any::counting(dtype, len, device, Call::new("arange"))
}

/// Sends values to row-major places, which are `i32` or `i64` and should be in range. A mistake leaves the array as it was.
pub fn scatter(array: &mut AnyArray, places: &AnyArray, values: Argument, how: Scatter) -> Result<()> {
    let call = Call::new("scatter");
    let dtype = places.dtype()?;
    if !matches!(dtype, DType::I32 | DType::I64) {
        refuse!(call, Type, "the places must be i32 or i64, not {dtype},");
    }
    any::elementwise::check_devices(array.node()?, places.node()?, call)?;
    array.scatter_flat(places.clone(), values, how, call)
}

/// [`AnyArray::take_at`] from the axis `first` on, with no check. An index that is out of range gives an unspecified element.
pub fn gather_unchecked(array: &AnyArray, first: usize, indices: &[AnyArray]) -> AnyArray {
    AnyArray::new(any::gather_unchecked(array, first, indices, Call::new("take")))
}

/// How far a source's draws have come. With its seed, that is all of its state.
pub fn random_position(source: &crate::Random) -> (u64, usize) {
    source.position()
}

pub fn set_random_position(source: &mut crate::Random, position: (u64, usize)) {
    source.set_position(position);
}

#[inline]
pub fn is_host(device: &Device) -> bool {
    device.0.is_host
}

/// The name of the automatic device, if `FRIT_DEVICE` has one, or names none and there seems to be a GPU.
pub fn automatic_default() -> Option<String> {
    match std::env::var_os("FRIT_DEVICE").filter(|name| !name.is_empty()) {
        Some(name) => name.into_string().ok().filter(|name| crate::device::is_automatic(name)),
        None => frit_runtime::Device::may_have_gpu().then(|| "auto".into()),
    }
}

#[inline]
pub fn is_automatic(device: &Device) -> bool {
    device.0.automatic.is_some()
}

/// The GPU of an automatic device, if it has one. This waits for its driver.
pub fn gpu_of(device: &Device) -> Option<Device> {
    device.0.gpu().map(|gpu| Device::at(Queue::of(gpu, None)))
}

/// For tests: has an automatic device move all work that can be moved, whatever it costs.
pub fn set_eager(device: &Device, is_eager: bool) {
    device.0.evaluator().set_eager(is_eager);
}

/// Whether two handles are on one device, whatever their queues.
#[inline]
pub fn is_same_device(a: &Device, b: &Device) -> bool {
    std::ptr::eq(a.0.first(), b.0.first())
}

/// [`eval`](crate::eval), for an array that is about to be reached by its address.
pub fn make_ready(array: &AnyArray) -> Result<()> {
    let node = array.node()?;
    node.check_readable(Call::new("eval"))?;
    node.queue.evaluator().evaluate(&[node])
}

/// A number that no other device has.
#[inline]
pub fn identity(device: &Device) -> u64 {
    std::ptr::from_ref(device.0).addr() as u64
}

/// Runs a call that is left to another library, and notes it in the trace if there is one.
#[inline]
pub fn traced_fallback<T>(device: &Device, name: impl FnOnce() -> String, work: impl FnOnce() -> T) -> Result<T> {
    device.0.device.traced(frit_runtime::Activity::Fallback, || (name(), 0), || Ok(work())).map_err(Error::of_device)
}

/// Has the work that is queued on another stream from now on wait for what the device has queued.
///
/// # Safety
///
/// `stream` is a `CUstream`, or one of the numbers that stand for a default stream.
pub unsafe fn precede(device: &Device, stream: usize) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { device.0.device.precede(stream) }.map_err(Error::of_device)
}

/// Ends a loan that another library had for use on `stream`, if that is known. On a GPU it calls no driver, since that
/// library may be capturing a graph: the memory is taken back at the device's next use.
pub fn end_loan(device: &Device, loan: Loan, stream: Option<usize>) {
    if !device.0.is_host {
        device.0.first().ended_loans.push(loan, stream.is_some_and(|stream| device.0.device.is_in_order_with(stream)));
    }
}

/// Waits for the application's work on the device too, whatever its stream.
pub fn synchronize_all(device: &Device) -> Result<()> {
    device.0.device.synchronize_all().map_err(Error::of_device)
}
