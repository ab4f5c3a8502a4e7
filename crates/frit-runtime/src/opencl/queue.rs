//! An in-order command queue, and its markers.

use std::any::Any;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use std::sync::Arc;
use std::time::Duration;

use frit_ir::DeviceKind;

use super::context::Context;
use super::driver::{self, Handle, call, create, query};
use crate::Error;
use crate::backend::{Marker, Place, Queue};

pub(super) struct Commands {
    context: &'static Context,
    pub handle: Handle,
}

struct Event {
    context: &'static Context,
    handle: Handle,
}

impl Event {
    fn of(marker: &dyn Marker) -> &Self {
        (marker as &dyn Any).downcast_ref().expect("the marker is OpenCL's")
    }

    fn nanoseconds(&self) -> Result<u64, Error> {
        let Context { driver, name, .. } = self.context.enter()?;
        let mut time = 0u64;
        let len = size_of_val(&time);
        let into = (&raw mut time).cast();
        // SAFETY: the event is alive, and the answer has this length.
        unsafe {
            call!(
                driver,
                name,
                clGetEventProfilingInfo(self.handle, driver::PROFILING_END, len, into, std::ptr::null_mut())
            )
        }?;
        Ok(time)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        if let Ok(context) = self.context.enter() {
            // SAFETY: the event isn't used again, and the driver keeps it until it has happened.
            unsafe { (context.driver.clReleaseEvent)(self.handle) };
        }
    }
}

impl Marker for Event {
    fn is_done(&self) -> Result<bool, Error> {
        let Context { driver, name, .. } = self.context.enter()?;
        // SAFETY: the event is alive, and `query` passes a buffer of the length that it says.
        let status = unsafe { query!(driver, name, clGetEventInfo(self.handle, driver::EVENT_STATUS)) }?;
        // It falls to 0 once the work is done, and below after a failure, which the next call reports.
        Ok(status.number() as i32 <= 0)
    }

    fn wait(&self) -> Result<(), Error> {
        let Context { driver, name, .. } = self.context.enter()?;
        // SAFETY: the list has the one event that we say.
        unsafe { call!(driver, name, clWaitForEvents(1, &self.handle)) }
    }

    fn elapsed_since(&self, earlier: &dyn Marker) -> Result<Duration, Error> {
        Ok(Duration::from_nanos(self.nanoseconds()?.saturating_sub(Self::of(earlier).nanoseconds()?)))
    }
}

impl Commands {
    pub(super) fn new(context: &'static Context) -> Result<Self, Error> {
        let Context { driver, name, hardware, .. } = context.enter()?;
        // SAFETY: the device is the context's.
        let handle = unsafe {
            create!(driver, name, clCreateCommandQueue(context.handle, hardware.device, driver::QUEUE_PROFILING))
        }?;
        Ok(Self { context, handle })
    }

    #[inline]
    pub(super) fn of(queue: &dyn Queue) -> &Self {
        (queue as &dyn Any).downcast_ref().expect("the queue is OpenCL's")
    }

    /// Starts what was queued. On a CPU it waits too, as the host does: a driver's threads that are still compiling
    /// or working when the process exits would crash it.
    pub(super) fn start(&self) -> Result<(), Error> {
        match self.context.hardware.capabilities.kind {
            DeviceKind::Cpu => self.synchronize(),
            // SAFETY: the queue is alive.
            _ => unsafe { call!(self.context.driver, &self.context.name, clFlush(self.handle)) },
        }
    }
}

impl Drop for Commands {
    fn drop(&mut self) {
        if let Ok(context) = self.context.enter() {
            // SAFETY: the queue isn't used again, and the driver keeps it until its work is done.
            unsafe { (context.driver.clReleaseCommandQueue)(self.handle) };
        }
    }
}

impl Queue for Commands {
    unsafe fn upload(&self, from: usize, to: Place, bytes: usize) -> Result<(), Error> {
        let Context { driver, name, .. } = self.context.enter()?;
        let memory = Handle(to.handle as usize);
        let from = with_exposed_provenance(from);
        // SAFETY: the caller's promises.
        unsafe {
            call!(
                driver,
                name,
                clEnqueueWriteBuffer(self.handle, memory, driver::QUEUED, to.offset, bytes, from, 0, 0, 0)
            )
        }?;
        self.start()
    }

    unsafe fn download(&self, from: Place, to: usize, bytes: usize) -> Result<(), Error> {
        let Context { driver, name, .. } = self.context.enter()?;
        let memory = Handle(from.handle as usize);
        let to = with_exposed_provenance_mut(to);
        // SAFETY: the caller's promises.
        unsafe {
            call!(
                driver,
                name,
                clEnqueueReadBuffer(self.handle, memory, driver::QUEUED, from.offset, bytes, to, 0, 0, 0)
            )
        }?;
        self.start()
    }

    fn mark(&self, _is_timed: bool) -> Result<Arc<dyn Marker>, Error> {
        let Context { driver, name, .. } = self.context.enter()?;
        let mut handle = Handle::default();
        // SAFETY: the queue is alive, and the pointer is to a local.
        unsafe { call!(driver, name, clEnqueueMarkerWithWaitList(self.handle, 0, 0, &mut handle)) }?;
        let event = Event { context: self.context, handle };
        // Another queue may wait for it only once it has been flushed.
        self.start().map(|()| Arc::new(event) as _)
    }

    fn follow(&self, marker: &dyn Marker) -> Result<(), Error> {
        let Context { driver, name, .. } = self.context.enter()?;
        // SAFETY: the list has the one event that we say.
        unsafe { call!(driver, name, clEnqueueBarrierWithWaitList(self.handle, 1, &Event::of(marker).handle, 0)) }
    }

    fn synchronize(&self) -> Result<(), Error> {
        let Context { driver, name, .. } = self.context.enter()?;
        // SAFETY: the queue is alive.
        unsafe { call!(driver, name, clFinish(self.handle)) }
    }
}
