//! For functions that another language compiles itself, and that work on the devices' buffers directly.

use std::sync::Arc;

use frit_runtime::Buffer;

use super::Scalar;
use crate::error::{Call, refuse};
use crate::graph::{self, Node};
pub use crate::kernel::map::Func;
pub use crate::program::arguments::Passed;
pub use crate::program::def::Kernel;
use crate::{AnyArray, DType, Device, Error, Function, Grid, Result, shape};

#[inline]
pub fn runtime(device: &Device) -> &'static frit_runtime::Device {
    device.0.device
}

pub fn of_runtime(error: frit_runtime::Error) -> Error {
    Error::of_device(error)
}

/// Evaluates an array that isn't empty, and gives its buffer. The array is shared while that lives.
pub fn share(array: &mut AnyArray) -> Result<Arc<Buffer>> {
    array.check()?;
    graph::share(array.node_mut()?)
}

/// An array that fills a buffer, and is shared while anything else refers to that.
///
/// # Safety
///
/// The buffer is this device's. Nothing writes to it while the array is being read.
pub unsafe fn of_buffer(buffer: Arc<Buffer>, extents: &[usize], dtype: DType, device: &Device) -> Result<AnyArray> {
    let call = Call::new("of_buffer");
    shape::check_size(extents, dtype, call)?;
    if buffer.is_empty() || extents.iter().product::<usize>() * dtype.size() != buffer.len() {
        refuse!(call, Shape, "{extents:?} elements of {dtype} don't fill {} bytes,", buffer.len());
    }
    Ok(AnyArray(Ok(Node::shared(device.0, dtype, extents.into(), buffer))))
}

impl Kernel {
    pub fn def(&'static self) -> crate::kernel::Def {
        crate::kernel::Def(self)
    }
}

/// [`Function::launch_unchecked`] for a list of arguments.
///
/// # Safety
///
/// As for that.
pub unsafe fn launch_unchecked(function: &Function, grid: Grid, arguments: &mut [Passed<'_>]) -> Result<()> {
    // SAFETY: the caller's promises.
    unsafe { function.launch_passed(grid, arguments, Call::new("launch")) }
}

impl Scalar {
    /// The bits of the real and the imaginary part, as the IR holds them.
    #[inline]
    pub fn words(self) -> [u64; 2] {
        [self.bits, self.imaginary]
    }

    /// The inverse of [`words`](Self::words). For bits that no element has, the number is unspecified.
    #[inline]
    pub fn of_words(dtype: DType, [bits, imaginary]: [u64; 2]) -> Self {
        Self { dtype, bits, imaginary }
    }
}
