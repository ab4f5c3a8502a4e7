//! Memory on a device, borrowed from its pool.

use std::fmt;
use std::mem::ManuallyDrop;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use smallvec::SmallVec;

use crate::host::{HALF_PAGE, LEAST_MAPPED_BYTES};
use crate::pool::Block;
use crate::queue::Uses;
use crate::{Device, Error};

/// Bytes on a device. They go back to the pool on drop, which is safe under queued work: a later use comes after it.
pub struct Buffer {
    pub(crate) device: &'static Device,
    block: ManuallyDrop<Block>,
    len: usize,
    /// The bytes by which it starts into its block.
    lead: u16,
    /// Whether wrapped memory has been [adopted](Self::adopt).
    pub(crate) is_adopted: AtomicBool,
}

/// A buffer argument of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Binding<'a> {
    /// What the kernel accesses.
    pub buffer: &'a Buffer,
    /// Where index 0 is, in bytes. It may lie outside the buffer: only active accesses must be inside.
    pub offset: isize,
}

impl Buffer {
    #[inline]
    pub(crate) fn new(device: &'static Device, block: Block, len: usize) -> Self {
        Self { device, block: ManuallyDrop::new(block), len, lead: 0, is_adopted: false.into() }
    }

    /// The size in bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether the size is zero.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether the memory was [wrapped](Device::wrap), and so isn't the pool's.
    #[inline]
    pub fn is_wrapped(&self) -> bool {
        self.block.capacity == 0
    }

    /// Has a large buffer of the host's, which holds nothing yet, start in the other half of a page than another. What lies
    /// at one index of the two then goes to different sets of the first cache.
    pub fn start_apart_from(&mut self, other: &Self) {
        let is_mapped = self.device.capabilities().is_synchronous && self.block.capacity >= LEAST_MAPPED_BYTES;
        let is_near_start = (other.handle() as usize).wrapping_add(HALF_PAGE / 2) & HALF_PAGE == 0;
        self.lead = if is_mapped && is_near_start { HALF_PAGE as u16 } else { 0 };
    }

    pub(crate) fn handle(&self) -> u64 {
        self.block.allocation.handle + u64::from(self.lead)
    }

    pub(crate) fn block(&self) -> &Block {
        &self.block
    }

    pub(crate) fn uses(&self) -> &Mutex<Uses> {
        &self.block.uses
    }

    /// Whether it is memory of this queue's device.
    #[inline]
    pub fn is_on(&self, device: &Device) -> bool {
        self.device.is_same_device(device)
    }

    /// The queue that it was allocated for, unless that is the application's, which may be gone.
    fn queue(&self) -> &'static Device {
        if self.device.first.is_some() && self.device.open_queue().is_applications {
            self.device.first()
        } else {
            self.device
        }
    }

    /// [`Device::write`], on any queue that serves.
    pub fn write(&mut self, offset: usize, bytes: &[u8]) -> Result<(), Error> {
        self.queue().write(self, offset, bytes)
    }

    /// [`Device::read`], on any queue that serves.
    pub fn read(&self, offset: usize, into: &mut [u8]) -> Result<(), Error> {
        self.queue().read(self, offset, into)
    }
}

impl Binding<'_> {
    /// Where index 0 is, on a device whose handles are addresses.
    #[inline]
    pub(crate) fn address(&self) -> u64 {
        self.buffer.handle().wrapping_add_signed(self.offset as i64)
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        let is_pooled = !self.is_wrapped();
        // SAFETY: the block isn't used again.
        let block = unsafe { ManuallyDrop::take(&mut self.block) };
        if is_pooled {
            self.device.shared.pool.put(block, self.len);
        } else if *self.is_adopted.get_mut() {
            self.device.shared.pool.forget_adopted(self.len);
        }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes on {})", self.len, self.device.name())
    }
}

/// A launch's arguments as our generated code takes them. Those of nearly all kernels fit on the stack.
pub(crate) type Arguments = SmallVec<[u64; 64]>;

/// Appends the buffers' addresses and then the scalars, for a device whose handles are addresses.
#[inline]
pub(crate) fn pack(arguments: &mut Arguments, buffers: &[Binding<'_>], scalars: &[u64]) {
    arguments.extend(buffers.iter().map(|binding| binding.address()));
    arguments.extend_from_slice(scalars);
}
