//! A GPU's primary context and our stream in it. Every call leaves the thread's current context as it was.

use std::ffi::{c_int, c_uint};

use super::default_stream::DefaultStream;
use super::driver::{self, Driver, Handle, Status, call};
use crate::Error;

pub(super) struct Queue {
    pub driver: &'static Driver,
    /// The device's name, for errors.
    pub name: String,
    pub stream: Handle,
    context: Handle,
    /// `None` on the application's stream, whose order is the application's matter.
    pub default_stream: Option<DefaultStream>,
}

/// While this lives, the queue's context is the thread's current one.
pub(super) struct Entered<'a>(&'a Driver);

impl Drop for Entered<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: `enter` pushed the context that this pops.
        unsafe { (self.0.cuCtxPopCurrent_v2)(&mut Handle::default()) };
    }
}

/// A moment in a queue.
pub(super) struct Event<'a>(&'a Queue, pub Handle);

impl Drop for Event<'_> {
    fn drop(&mut self) {
        // SAFETY: the event is ours, and the driver keeps a destroyed one until it has happened.
        unsafe { (self.0.driver.cuEventDestroy_v2)(self.1) };
    }
}

impl Queue {
    /// The moment after all that is queued now.
    pub(super) fn mark(&self, _: &Entered, flags: c_uint) -> Result<Event<'_>, Error> {
        let mut handle = Handle::default();
        // SAFETY: the pointer is to a local, and the stream is valid.
        unsafe {
            call!(self.driver, &self.name, cuEventCreate(&mut handle, flags))?;
            let event = Event(self, handle);
            call!(self.driver, &self.name, cuEventRecord(handle, self.stream)).map(|()| event)
        }
    }

    /// Opens a queue that is never closed: that would have to happen at exit, when the driver may be gone.
    pub(super) fn open(driver: &'static Driver, name: String, device: c_int) -> Result<&'static Self, Error> {
        let (mut context, mut stream) = Default::default();
        // SAFETY: the pointer is to a local.
        unsafe { call!(driver, &name, cuDevicePrimaryCtxRetain(&mut context, device)) }?;
        let queue = Self { driver, name, stream, context, default_stream: None };
        let _entered = queue.enter()?;
        // SAFETY: the pointer is to a local.
        unsafe { call!(driver, &queue.name, cuStreamCreate(&mut stream, driver::STREAM_NON_BLOCKING)) }?;
        let default_stream = Some(DefaultStream::new(&queue)?);
        Ok(Box::leak(Box::new(Self { stream, default_stream, ..queue })))
    }

    /// A queue in the same context, on the caller's stream.
    ///
    /// # Safety
    ///
    /// The stream is valid whenever the queue is used.
    pub(super) unsafe fn on_stream(&self, stream: Handle, name: &str) -> Result<&'static Self, String> {
        if stream == driver::STREAM_PER_THREAD {
            return Err("the per-thread default stream is another one on each thread; create a stream instead".into());
        }
        let (_entered, mut context) = (self.enter().map_err(|error| error.to_string())?, Handle::default());
        // SAFETY: the caller vouches for the stream, and the pointer is to a local.
        unsafe { call!(self.driver, name, cuStreamGetCtx(stream, &mut context)) }.map_err(|error| error.to_string())?;
        if context != self.context {
            return Err("the stream doesn't belong to this GPU's primary context, which frit works in".into());
        }
        Ok(Box::leak(Box::new(Self { driver: self.driver, name: name.into(), stream, context, default_stream: None })))
    }

    #[inline]
    pub(super) fn enter(&self) -> Result<Entered<'static>, Error> {
        driver::OWNER.check(&self.name)?;
        // SAFETY: the context is retained for ever.
        unsafe { call!(self.driver, &self.name, cuCtxPushCurrent_v2(self.context)) }?;
        Ok(Entered(self.driver))
    }

    /// Has `work` queue something on the stream, in the context, and in order with those that share our memory.
    #[inline]
    pub(super) fn submit(&self, work: impl FnOnce() -> Result<(), Error>) -> Result<(), Error> {
        let _entered = self.enter()?;
        let Some(default_stream) = &self.default_stream else { return work() };
        default_stream.follow(self)?;
        work()?;
        default_stream.lead(self)
    }

    /// # Safety
    ///
    /// As for [`Backend::write`](crate::backend::Backend::write).
    pub(super) unsafe fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Error> {
        // SAFETY: the caller vouches for the destination, and we wait while the driver reads the source.
        let queued = self.submit(|| unsafe {
            call!(self.driver, &self.name, cuMemcpyHtoDAsync_v2(address, bytes.as_ptr(), bytes.len(), self.stream))
        });
        queued.and(self.synchronize())
    }

    fn follow_default_stream(&self, _: &Entered) -> Result<(), Error> {
        self.default_stream.as_ref().map_or(Ok(()), |default_stream| default_stream.follow(self))
    }

    /// See [`Backend::poll`](crate::backend::Backend::poll).
    pub(super) fn poll(&self, pause: &mut dyn FnMut() -> Result<(), Error>) -> Result<(), Error> {
        let entered = self.enter()?;
        self.follow_default_stream(&entered)?;
        let event = self.mark(&entered, driver::EVENT_UNTIMED)?;
        loop {
            // SAFETY: the event is alive.
            match unsafe { (self.driver.cuEventQuery)(event.1) } {
                Status::NOT_READY => pause()?,
                status => return self.driver.check(status, "cuEventQuery", &self.name),
            }
        }
    }

    pub(super) fn synchronize(&self) -> Result<(), Error> {
        let _entered = self.enter()?;
        // SAFETY: our own stream is never destroyed, and the caller vouched for any other.
        unsafe { call!(self.driver, &self.name, cuStreamSynchronize(self.stream)) }
    }

    /// Calls `free` in the context, once the queued work is done. Where that fails (after a fault, in a forked child
    /// or during exit) the resource is beyond freeing, and the next call that can report the failure will.
    pub(super) fn retire(&self, free: impl FnOnce(&Driver) -> Status) {
        if let Ok(entered) = self.enter()
            && self.follow_default_stream(&entered).and_then(|()| self.synchronize()).is_ok()
        {
            free(self.driver);
        }
    }
}
