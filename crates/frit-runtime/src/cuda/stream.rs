//! A queue on a GPU: a stream of ours or of the application's, and its events.

use std::any::Any;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use std::sync::Arc;
use std::time::Duration;

use super::context::{Context, Entered};
use super::default_stream::DefaultStream;
use super::driver::{self, Handle, Status, call};
use crate::Error;
use crate::backend::{Marker, Place, Queue};

pub(super) struct Stream {
    pub context: &'static Context,
    pub handle: Handle,
    /// `None` on the application's stream, whose order is the application's matter.
    default_stream: Option<DefaultStream>,
    /// What belongs to this stream refers to it weakly.
    pub life: Arc<()>,
}

pub(super) struct Event {
    context: &'static Context,
    pub handle: Handle,
}

impl Event {
    pub(super) fn new(context: &'static Context, _: &Entered, is_timed: bool) -> Result<Self, Error> {
        let flags = if is_timed { driver::EVENT_TIMED } else { driver::EVENT_UNTIMED };
        let mut handle = Handle::default();
        // SAFETY: the pointer is to a local.
        unsafe { call!(context.driver, &context.name, cuEventCreate(&mut handle, flags)) }?;
        Ok(Self { context, handle })
    }

    fn of(marker: &dyn Marker) -> &Self {
        (marker as &dyn Any).downcast_ref().expect("the marker is CUDA's")
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        if let Ok(_entered) = self.context.enter() {
            // SAFETY: the event is ours, and the driver keeps a destroyed one until it has happened.
            unsafe { (self.context.driver.cuEventDestroy_v2)(self.handle) };
        }
    }
}

impl Marker for Event {
    fn is_done(&self) -> Result<bool, Error> {
        let _entered = self.context.enter()?;
        // SAFETY: the event is alive.
        match unsafe { (self.context.driver.cuEventQuery)(self.handle) } {
            Status::NOT_READY => Ok(false),
            status => self.context.driver.check(status, "cuEventQuery", &self.context.name).map(|()| true),
        }
    }

    fn wait(&self) -> Result<(), Error> {
        let _entered = self.context.enter()?;
        // SAFETY: the event is alive.
        unsafe { call!(self.context.driver, &self.context.name, cuEventSynchronize(self.handle)) }
    }

    fn elapsed_since(&self, earlier: &dyn Marker) -> Result<Duration, Error> {
        let Context { driver, name, .. } = self.context;
        let _entered = self.context.enter()?;
        let mut milliseconds = 0.0;
        // SAFETY: the pointer is to a local, and both events are alive.
        unsafe { call!(driver, name, cuEventElapsedTime(&mut milliseconds, Self::of(earlier).handle, self.handle)) }?;
        Ok(Duration::from_secs_f32(milliseconds.max(0.0) / 1e3))
    }
}

impl Stream {
    pub(super) fn new(context: &'static Context) -> Result<Self, Error> {
        let entered = context.enter()?;
        let default_stream = Some(DefaultStream::new(context, &entered)?);
        let mut handle = Handle::default();
        // SAFETY: the pointer is to a local.
        unsafe { call!(context.driver, &context.name, cuStreamCreate(&mut handle, driver::STREAM_NON_BLOCKING)) }?;
        Ok(Self { context, handle, default_stream, life: Arc::default() })
    }

    /// # Safety
    ///
    /// The stream is valid whenever the queue is used.
    pub(super) unsafe fn of_application(context: &'static Context, handle: Handle) -> Result<Self, String> {
        if handle == driver::STREAM_PER_THREAD {
            return Err("the per-thread default stream is another one on each thread; create a stream instead".into());
        }
        let _entered = context.enter().map_err(|error| error.to_string())?;
        let mut its_context = Handle::default();
        // SAFETY: the caller vouches for the stream, and the pointer is to a local.
        unsafe { call!(context.driver, &context.name, cuStreamGetCtx(handle, &mut its_context)) }
            .map_err(|error| error.to_string())?;
        if its_context != context.handle {
            return Err("the stream doesn't belong to this GPU's primary context, which frit works in".into());
        }
        Ok(Self { context, handle, default_stream: None, life: Arc::default() })
    }

    #[inline]
    pub(super) fn of(queue: &dyn Queue) -> &Self {
        (queue as &dyn Any).downcast_ref().expect("the queue is CUDA's")
    }

    /// Has `work` queue something on the stream, in the context, and in order with those that share our memory.
    #[inline]
    pub(super) fn submit(&self, work: impl FnOnce() -> Result<(), Error>) -> Result<(), Error> {
        let _entered = self.context.enter()?;
        let Some(default_stream) = &self.default_stream else { return work() };
        default_stream.follow(self)?;
        work()?;
        default_stream.lead(self)
    }

    pub(super) fn follow_default_stream(&self, _: &Entered) -> Result<(), Error> {
        self.default_stream.as_ref().map_or(Ok(()), |default_stream| default_stream.follow(self))
    }

    fn record(&self, entered: &Entered, is_timed: bool) -> Result<Event, Error> {
        let event = Event::new(self.context, entered, is_timed)?;
        // SAFETY: the event and the stream are valid.
        unsafe { call!(self.context.driver, &self.context.name, cuEventRecord(event.handle, self.handle)) }
            .map(|()| event)
    }

    /// Lets this GPU reach another's memory by itself, where the two are joined so. Otherwise the driver's copy passes
    /// through the host.
    fn connect(&self, _: &Entered, peer: &Context) {
        let driver = self.context.driver;
        let mut is_joined = 0;
        // SAFETY: the pointer is to a local, and the contexts are retained. A second request is refused, and does no harm.
        unsafe {
            (driver.cuDeviceCanAccessPeer)(&mut is_joined, self.context.device, peer.device);
            if is_joined != 0 {
                (driver.cuCtxEnablePeerAccess)(peer.handle, 0);
            }
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if self.default_stream.is_some()
            && let Ok(_entered) = self.context.enter()
        {
            // SAFETY: the stream is ours, and the driver keeps a destroyed one until its work is done.
            unsafe { (self.context.driver.cuStreamDestroy_v2)(self.handle) };
        }
    }
}

impl Queue for Stream {
    unsafe fn upload(&self, from: usize, to: Place, bytes: usize) -> Result<(), Error> {
        let Context { driver, name, .. } = self.context;
        let from = with_exposed_provenance(from);
        // SAFETY: the caller's promises.
        self.submit(|| unsafe { call!(driver, name, cuMemcpyHtoDAsync_v2(to.address(), from, bytes, self.handle)) })
    }

    unsafe fn download(&self, from: Place, to: usize, bytes: usize) -> Result<(), Error> {
        let Context { driver, name, .. } = self.context;
        let to = with_exposed_provenance_mut(to);
        // SAFETY: the caller's promises.
        self.submit(|| unsafe { call!(driver, name, cuMemcpyDtoHAsync_v2(to, from.address(), bytes, self.handle)) })
    }

    fn is_peer(&self, other: &dyn Queue) -> bool {
        (other as &dyn Any).is::<Self>()
    }

    unsafe fn copy_from_peer(&self, peer: &dyn Queue, from: Place, to: Place, bytes: usize) -> Result<(), Error> {
        let Context { driver, name, handle, .. } = self.context;
        let theirs = Self::of(peer).context;
        self.connect(&self.context.enter()?, theirs);
        // SAFETY: the caller's promises.
        self.submit(|| unsafe {
            call!(
                driver,
                name,
                cuMemcpyPeerAsync(to.address(), *handle, from.address(), theirs.handle, bytes, self.handle)
            )
        })
    }

    fn mark(&self, is_timed: bool) -> Result<Arc<dyn Marker>, Error> {
        let entered = self.context.enter()?;
        self.follow_default_stream(&entered)?;
        Ok(Arc::new(self.record(&entered, is_timed)?))
    }

    fn follow(&self, marker: &dyn Marker) -> Result<(), Error> {
        let _entered = self.context.enter()?;
        // SAFETY: the event and the stream are valid.
        unsafe {
            call!(self.context.driver, &self.context.name, cuStreamWaitEvent(self.handle, Event::of(marker).handle, 0))
        }
    }

    fn synchronize(&self) -> Result<(), Error> {
        let _entered = self.context.enter()?;
        // SAFETY: our own stream lives as long as this, and the caller vouched for any other.
        unsafe { call!(self.context.driver, &self.context.name, cuStreamSynchronize(self.handle)) }
    }

    fn stream(&self) -> Option<usize> {
        Some(self.handle.0)
    }

    unsafe fn precede(&self, other: usize) -> Result<(), Error> {
        let entered = self.context.enter()?;
        let event = self.record(&entered, false)?;
        // SAFETY: the caller vouches for the stream.
        unsafe { call!(self.context.driver, &self.context.name, cuStreamWaitEvent(Handle(other), event.handle, 0)) }
    }

    fn begin_sharing(&self) -> Result<(), Error> {
        let Some(default_stream) = &self.default_stream else { return Ok(()) };
        let _entered = self.context.enter()?;
        default_stream.begin_sharing(self)
    }

    fn end_sharing(&self) {
        self.default_stream.iter().for_each(DefaultStream::end_sharing);
    }
}
