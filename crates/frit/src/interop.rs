//! Living inside another application: its memory as arrays, arrays' memory as pointers, and its CUDA stream.

use std::ffi::c_void;
use std::fmt;
use std::sync::Arc;

use frit_runtime::{Buffer, Sharing};

use crate::error::{Call, refuse};
use crate::graph::{self, Node, Queue};
use crate::{AnyArray, Array, DType, Device, Element, Error, Result, Shape, shape};

/// An array's memory, lent by [`Array::lend`]. While this lives, the memory stays where it is and is used for nothing
/// else, even if the array is dropped.
#[must_use = "the memory is lent only until this is dropped"]
pub struct Loan {
    address: usize,
    /// It ends before the buffer can serve anything else.
    _sharing: Sharing,
    buffer: Arc<Buffer>,
    device: Device,
}

impl Drop for Loan {
    fn drop(&mut self) {
        // The borrower's work is in this queue's order, and other queues must mind it. That fails only where no work goes on.
        _ = self.device.0.device.touch(&self.buffer);
    }
}

impl Loan {
    /// A loan of the elements that start so many bytes into a buffer.
    pub(crate) fn new(queue: &'static Queue, buffer: Arc<Buffer>, start: usize) -> Result<Self> {
        let address = buffer.address().map_err(Error::of_device)? as usize + start;
        let sharing = queue.device.touch(&buffer).and_then(|()| queue.device.share()).map_err(Error::of_device)?;
        Ok(Self { address, _sharing: sharing, buffer, device: Device::at(queue) })
    }

    /// The first of the elements, which are row-major with no gaps. On a CUDA device it is a `CUdeviceptr`.
    pub fn as_ptr(&self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.address)
    }
}

impl fmt::Debug for Loan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Loan").field(&self.as_ptr()).finish()
    }
}

impl AnyArray {
    /// See [`Array::from_raw`].
    ///
    /// # Safety
    ///
    /// As for [`Array::from_raw`], with elements of `dtype`.
    #[track_caller]
    pub unsafe fn from_raw(
        first: *mut c_void,
        shape: impl Shape,
        dtype: DType,
        device: &Device,
        owner: impl Send + 'static,
    ) -> Self {
        let call = Call::new("from_raw");
        let queue = device.0;
        let address = first.expose_provenance();
        Self::owning(shape::checked(&shape.extents(), dtype, call).and_then(|shape| {
            let bytes = shape.iter().product::<usize>() * dtype.size();
            if bytes == 0 {
                return Node::ready(queue, dtype, shape, &[]);
            } else if !address.is_multiple_of(dtype.size()) {
                refuse!(call, Device, "the address {address:#x} isn't aligned for {dtype}");
            }
            // SAFETY: the caller's promises.
            match unsafe { queue.device.wrap(address as u64, bytes, owner) } {
                Ok(buffer) => Ok(Node::shared(queue, dtype, shape, Arc::new(buffer))),
                Err(error) => refuse!(call, Device, "{error},"),
            }
        }))
    }

    /// See [`Array::lend`].
    ///
    /// # Safety
    ///
    /// As for [`Array::lend`].
    pub unsafe fn lend(&mut self) -> Result<Loan> {
        let node = self.node_mut()?;
        Loan::new(node.queue, graph::share(node)?, 0)
    }
}

impl<T: Element> Array<T> {
    /// An array in the application's own memory, row-major with no gaps, on the host or a CUDA device. Nothing is
    /// copied. `owner` is dropped once the array is gone and its work is done; it may be `()`.
    ///
    /// The array is *shared*. Writes to it (`assign`, `update`, `+=`, a launch) go into that memory at once. Operations
    /// on it run at once too, and they and its clones give ordinary arrays, which later changes don't show through.
    ///
    /// ```
    /// # use frit::prelude::*;
    /// let mut theirs = [1.0f32, 2.0, 3.0];
    /// // SAFETY: the elements outlive the array, and nothing else touches them meanwhile.
    /// let mut x = unsafe { Array::from_raw(theirs.as_mut_ptr(), [3], &Device::host()?, ()) };
    /// x *= 2.0;
    /// x.check()?;
    /// drop(x);
    /// assert_eq!(theirs, [2.0, 4.0, 6.0]);
    /// # Ok::<(), frit::Error>(())
    /// ```
    ///
    /// # Safety
    ///
    /// - The memory holds valid elements (0 or 1 for `bool`) until `owner` is dropped. It needs no alignment but theirs,
    ///   and needn't be writable unless the array is written to.
    /// - No other access, through another array either, races with frit's. On the host, frit's are over when its call
    ///   returns. On CUDA they are queued on [the device's stream](Device::cuda_stream), and frit's own stream is
    ///   in order with the legacy default stream while the array lives.
    #[track_caller]
    pub unsafe fn from_raw(first: *mut T, shape: impl Shape, device: &Device, owner: impl Send + 'static) -> Self {
        // SAFETY: the caller's promises.
        Self::new(unsafe { AnyArray::from_raw(first.cast(), shape, T::DTYPE, device, owner) })
    }

    /// Evaluates the array, and lends its memory, on the host or a CUDA device. It is copied only if another array
    /// still needs the same values. The array is [shared](Self::from_raw) until every loan is dropped.
    ///
    /// # Safety
    ///
    /// What the borrower writes are valid elements, and none of its accesses races with frit's. On CUDA, the values are
    /// there in the order of [the device's stream](Device::cuda_stream), and the borrower's work must be finished or
    /// ahead in that order when the loan is dropped. While the loan lives, frit's own stream is in order with the
    /// legacy default stream.
    pub unsafe fn lend(&mut self) -> Result<Loan> {
        // SAFETY: the caller's promises.
        unsafe { self.as_any_mut().lend() }
    }
}

impl Device {
    /// The `CUstream` on which this device queues its work, if it is a CUDA device.
    pub fn cuda_stream(&self) -> Option<*mut c_void> {
        self.0.device.cuda_stream().map(std::ptr::with_exposed_provenance_mut)
    }

    /// A [queue](Self::new_queue) of the same GPU on the application's stream, whose work is in order with the application's own.
    /// The stream belongs to the GPU's primary context, or is null for the legacy default stream. It has one queue at a time.
    ///
    /// # Safety
    ///
    /// `stream` is a `CUstream`. Before it is destroyed it is waited for, and the queue's arrays and loans are dropped;
    /// afterwards the queue isn't used.
    pub unsafe fn on_cuda_stream(&self, stream: *mut c_void) -> Result<Self> {
        // SAFETY: the caller's promises.
        unsafe { self.0.open(Some(stream.expose_provenance())) }.map(Self)
    }
}
