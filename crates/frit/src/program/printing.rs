//! The buffer through which a launch [prints](frit_lang::Prints).

use std::sync::Arc;

use frit_lang::Lowered;
use frit_runtime::{Buffer, Device};

use crate::graph::Queue;
use crate::{Error, Result};

/// Zeros for a kernel that prints.
pub(super) fn buffer(lowered: &Lowered, device: &'static Device) -> Result<Option<Buffer>> {
    let Some(zeros) = lowered.prints.words().map(|words| vec![0u8; 4 * words]) else { return Ok(None) };
    let mut buffer = device.allocate(zeros.len()).map_err(Error::of_device)?;
    device.write(&mut buffer, 0, &zeros).map_err(Error::of_device)?;
    Ok(Some(buffer))
}

/// A kernel's last buffers, in its order.
pub(super) fn in_order<T>(lowered: &Lowered, status: Option<T>, printed: Option<T>) -> impl Iterator<Item = T> {
    if lowered.prints.is_before_status { [printed, status] } else { [status, printed] }.into_iter().flatten()
}

/// Waits for the launch, and prints. No lock may be held, since this runs the user's formats.
pub(super) fn show(name: &str, queue: &Queue, (lowered, buffer): (Arc<Lowered>, Buffer)) -> Result<()> {
    let mut words = vec![0u32; buffer.len() / 4];
    queue.wait_interruptibly()?;
    queue.device.read(&buffer, 0, bytemuck::cast_slice_mut(&mut words)).map_err(Error::of_device)?;
    if !lowered.prints.replay(&words) {
        frit_runtime::notice(format_args!(
            "kernel {name} printed more than a launch has room for, and the rest is left out"
        ));
    }
    Ok(())
}
