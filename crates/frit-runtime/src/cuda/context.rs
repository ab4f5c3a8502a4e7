//! A GPU's primary context. Every call leaves the thread's current context as it was.

use std::ffi::c_int;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Acquire;
use std::sync::{Arc, OnceLock};

use super::driver::{self, Driver, Handle, Status, call};
use super::stream::Stream;
use crate::Error;
use crate::backend::Queue;

pub(super) struct Context {
    pub driver: &'static Driver,
    /// The device's name, for errors.
    pub name: String,
    pub device: c_int,
    pub handle: Handle,
    first_stream: OnceLock<Arc<Stream>>,
    /// Whether any other stream has had our work.
    pub has_other_streams: AtomicBool,
}

/// While this lives, the context is the thread's current one.
pub(super) struct Entered<'a>(&'a Driver);

impl Drop for Entered<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: `enter` pushed the context that this pops.
        unsafe { (self.0.cuCtxPopCurrent_v2)(&mut Handle::default()) };
    }
}

impl Context {
    /// Opens a context and a stream that are never closed: that would have to happen at exit, when the driver may be gone.
    pub(super) fn open(driver: &'static Driver, name: String, device: c_int) -> Result<&'static Self, Error> {
        let mut handle = Handle::default();
        // SAFETY: the pointer is to a local.
        unsafe { call!(driver, &name, cuDevicePrimaryCtxRetain(&mut handle, device)) }?;
        let context =
            Self { driver, name, device, handle, first_stream: OnceLock::new(), has_other_streams: false.into() };
        let context = &*Box::leak(Box::new(context));
        let stream = Arc::new(Stream::new(context)?);
        context.first_stream.get_or_init(|| stream);
        Ok(context)
    }

    pub(super) fn first_stream(&self) -> &Arc<Stream> {
        self.first_stream.get().expect("it was made when the context opened")
    }

    #[inline]
    pub(super) fn enter(&self) -> Result<Entered<'static>, Error> {
        driver::OWNER.check(&self.name)?;
        // SAFETY: the context is retained for ever.
        unsafe { call!(self.driver, &self.name, cuCtxPushCurrent_v2(self.handle)) }?;
        Ok(Entered(self.driver))
    }

    /// Waits for the work of the whole process on this GPU.
    pub(super) fn synchronize(&self) -> Result<(), Error> {
        let _entered = self.enter()?;
        // SAFETY: it has no precondition.
        unsafe { call!(self.driver, &self.name, cuCtxSynchronize()) }
    }

    /// Calls `free` in the context, once the queued work is done. Where that fails (after a fault, in a forked child
    /// or during exit) the resource is beyond freeing, and the next call that can report the failure will.
    pub(super) fn retire(&self, free: impl FnOnce(&Driver) -> Status) {
        let Ok(entered) = self.enter() else { return };
        let first = self.first_stream();
        let waited = match self.has_other_streams.load(Acquire) {
            true => self.synchronize(),
            false => first.follow_default_stream(&entered).and_then(|()| first.synchronize()),
        };
        if waited.is_ok() {
            free(self.driver);
        }
    }
}
