//! Memory and streams that belong to the application around frit.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use crate::backend::{Allocation, Queue};
use crate::pool::Block;
use crate::{Buffer, Device, Error};

/// While this lives, the application may use a device's memory. On CUDA, the device's work and that on the legacy default
/// stream then run in the order in which they are queued. Dropping it calls no driver.
pub struct Sharing(Arc<dyn Queue>);

impl Drop for Sharing {
    fn drop(&mut self) {
        self.0.end_sharing();
    }
}

/// Someone else's memory, which is let go once the queued work is done.
struct Borrowed<T> {
    sharing: Sharing,
    /// The mutex is only there so that the owner needn't be `Sync`.
    _owner: Mutex<T>,
}

impl<T> Drop for Borrowed<T> {
    fn drop(&mut self) {
        // This fails after a fault, in a forked child or during exit, where no work goes on.
        let _ = self.sharing.0.synchronize();
    }
}

impl Device {
    fn can_t_share(&self, reason: String) -> Error {
        Error::Sharing { device: self.name().into(), reason }
    }

    /// Tells the device that the application is about to use its memory, in the order of this queue.
    pub fn share(&self) -> Result<Sharing, Error> {
        let queue = self.open_queue().queue;
        queue.begin_sharing().map(|()| Sharing(queue))
    }

    fn reaches(&self, address: u64) -> Result<bool, Error> {
        let reason = || self.can_t_share("its memory has no addresses; use the host or a CUDA device".into());
        self.shared.backend.reaches(address).ok_or_else(reason)
    }

    /// A buffer in memory that isn't the pool's, and counts in no statistic. Dropping it waits for the queued work,
    /// and then drops `owner`.
    ///
    /// # Safety
    ///
    /// The bytes are initialised, and stay valid until `owner` is dropped. Whenever the buffer is read or written,
    /// nothing else writes to them or, during a write, reads them.
    pub unsafe fn wrap(&'static self, address: u64, bytes: usize, owner: impl Send + 'static) -> Result<Buffer, Error> {
        let last = address.checked_add(bytes.saturating_sub(1) as u64).filter(|_| address != 0);
        if !self.reaches(address)? || !last.map_or(Ok(false), |last| self.reaches(last))? {
            return Err(self.can_t_share(format!("the {bytes} bytes at {address:#x} aren't memory that it can reach")));
        }
        let _owner = Box::new(Borrowed { sharing: self.share()?, _owner: Mutex::new(owner) });
        Ok(Buffer::new(self, Block::new(Allocation { handle: address, _owner }, 0), bytes))
    }

    /// The `CUstream` on which the work is queued, if this is a CUDA device.
    pub fn cuda_stream(&self) -> Option<usize> {
        self.open_queue().queue.stream()
    }

    /// Whether the queue is a stream of the application's.
    pub fn is_applications(&self) -> bool {
        self.open_queue().is_applications
    }

    /// Whether a `CUstream` is this device's, or a default stream that [`Sharing`] keeps in order with it.
    pub fn is_in_order_with(&self, stream: usize) -> bool {
        let is_default_stream = stream <= 2;
        self.cuda_stream() == Some(stream) || (is_default_stream && !self.is_applications())
    }

    /// Has the work that is queued on another stream from now on wait for what is queued here.
    ///
    /// # Safety
    ///
    /// `stream` is a `CUstream`, or one of the numbers that stand for a default stream.
    pub unsafe fn precede(&self, stream: usize) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe { self.open_queue().queue.precede(stream) }
    }

    /// Waits for the application's work on this device too, whatever its stream.
    pub fn synchronize_all(&self) -> Result<(), Error> {
        self.shared.backend.synchronize_all()
    }

    /// A [new queue](Self::new_queue) on the caller's stream.
    ///
    /// # Safety
    ///
    /// `stream` is a `CUstream`, which stays valid for as long as the queue is used, and is waited for before it is destroyed.
    pub unsafe fn on_cuda_stream(&'static self, stream: usize) -> Result<&'static Device, Error> {
        // SAFETY: the caller's promise.
        let queue = unsafe { self.shared.backend.on_stream(stream) }.map_err(|reason| self.can_t_share(reason))?;
        self.add_queue(queue, true)
    }
}

impl Buffer {
    /// Whether the application may still reach the memory by other means.
    #[inline]
    pub fn is_borrowed(&self) -> bool {
        self.is_wrapped() && !self.is_adopted.load(Relaxed)
    }

    /// Takes wrapped memory over. From now on it counts as the device's live bytes.
    ///
    /// # Safety
    ///
    /// The memory is writable, and nothing but this buffer reaches it any more.
    pub unsafe fn adopt(&self) {
        if self.is_wrapped() && !self.is_adopted.swap(true, Relaxed) {
            self.device.shared.pool.count_adopted(self.len());
        }
    }

    /// The address of the first byte, on a device that has addresses.
    pub fn address(&self) -> Result<u64, Error> {
        self.device.reaches(self.handle()).map(|_| self.handle())
    }

    /// How far the first byte is past an address that every access of ours may count on: 0 unless it is wrapped.
    #[inline]
    pub fn misalignment(&self) -> usize {
        if self.is_wrapped() { self.handle() as usize % 64 } else { 0 }
    }

    /// Whether two buffers of one device have a byte in common: they are the same one, or one of them is wrapped.
    pub fn overlaps(&self, other: &Self) -> bool {
        let starts_before_end = |a: &Self, b: &Self| a.handle() < b.handle() + b.len() as u64;
        let has_addresses = self.is_wrapped() || other.is_wrapped();
        std::ptr::eq(self, other) || (has_addresses && starts_before_end(self, other) && starts_before_end(other, self))
    }
}
