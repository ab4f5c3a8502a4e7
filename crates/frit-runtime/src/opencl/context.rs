//! A device's own context.

use std::sync::{Arc, OnceLock};

use super::OWNER;
use super::driver::{self, Driver, Handle, Status, create};
use super::hardware::Hardware;
use super::queue::Commands;
use crate::Error;
use crate::backend::Queue;

pub(super) struct Context {
    pub driver: &'static Driver,
    pub hardware: &'static Hardware,
    /// The device's name, for errors.
    pub name: String,
    pub handle: Handle,
    first_queue: OnceLock<Arc<Commands>>,
}

impl Context {
    /// Opens a context and a queue that are never closed: that would have to happen at exit, when the driver may be gone.
    pub(super) fn open(
        driver: &'static Driver,
        hardware: &'static Hardware,
        name: String,
    ) -> Result<&'static Self, Error> {
        OWNER.check(&name)?;
        let properties = [driver::CONTEXT_PLATFORM, hardware.platform.0, 0];
        // SAFETY: the properties end with a zero, and the list has the one device that we say.
        let handle =
            unsafe { create!(driver, &name, clCreateContext(properties.as_ptr(), 1, &hardware.device, 0, 0)) }?;
        let context = &*Box::leak(Box::new(Self { driver, hardware, name, handle, first_queue: OnceLock::new() }));
        let queue = Arc::new(Commands::new(context)?);
        context.first_queue.get_or_init(|| queue);
        Ok(context)
    }

    pub(super) fn first_queue(&self) -> &Arc<Commands> {
        self.first_queue.get().expect("it was made when the context opened")
    }

    /// The context, in a process that may use it. Every use of the driver starts here.
    #[inline]
    pub(super) fn enter(&self) -> Result<&Self, Error> {
        OWNER.check(&self.name).map(|()| self)
    }

    /// Calls `release` once the first queue's work is done, so that memory is free when this returns. What other queues still
    /// use, the driver keeps for them. Where the wait fails (after a fault, or in a forked child) the resource is beyond freeing,
    /// and the next call that can report the failure will.
    pub(super) fn retire(&self, release: impl FnOnce(&Driver) -> Status) {
        if self.first_queue().synchronize().is_ok() {
            release(self.driver);
        }
    }
}
