//! Keeps our stream in order with the legacy default stream while memory is shared with the application.
//!
//! PyTorch, CuPy and plain CUDA work on that stream unless they are told otherwise, and it is in order with every stream
//! that wasn't made non-blocking. Ours is non-blocking, so that it overlaps with them while nothing is shared.

use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::context::{Context, Entered};
use super::driver::{self, Handle, call};
use super::stream::{Event, Stream};
use crate::Error;

pub(super) struct DefaultStream {
    /// An event for each direction. If two threads record one at once, a wait is for the later moment, which does no harm.
    theirs: Event,
    ours: Event,
    /// The sharings that go on.
    open: AtomicUsize,
    /// The sharings that have ended, and how many had when we last waited for the default stream.
    ended: AtomicU64,
    followed: AtomicU64,
}

/// Has later work on `waiter` wait for what is queued on `stream`. The context is current.
fn order(context: &Context, stream: Handle, event: &Event, waiter: Handle) -> Result<(), Error> {
    let Context { driver, name, .. } = context;
    // SAFETY: both streams and the event are alive.
    unsafe {
        call!(driver, name, cuEventRecord(event.handle, stream))?;
        call!(driver, name, cuStreamWaitEvent(waiter, event.handle, 0))
    }
}

/// In all that takes a stream, its context is current.
impl DefaultStream {
    pub fn new(context: &'static Context, entered: &Entered) -> Result<Self, Error> {
        let event = || Event::new(context, entered, false);
        Ok(Self { theirs: event()?, ours: event()?, open: 0.into(), ended: 0.into(), followed: 0.into() })
    }

    pub fn begin_sharing(&self, stream: &Stream) -> Result<(), Error> {
        self.open.fetch_add(1, Release);
        self.lead(stream).inspect_err(|_| self.end_sharing())
    }

    /// It calls no driver, so it is allowed while another library captures a graph.
    pub fn end_sharing(&self) {
        self.ended.fetch_add(1, Release);
        self.open.fetch_sub(1, Release);
    }

    /// Has our later work wait for the default stream's, if that may touch our memory.
    #[inline]
    pub fn follow(&self, stream: &Stream) -> Result<(), Error> {
        let is_shared = self.open.load(Acquire) > 0;
        let ended = self.ended.load(Acquire);
        if is_shared || ended != self.followed.load(Acquire) {
            order(stream.context, driver::STREAM_LEGACY, &self.theirs, stream.handle)?;
            self.followed.store(ended, Release);
        }
        Ok(())
    }

    /// Has the default stream's later work wait for ours, if it may touch our memory.
    #[inline]
    pub fn lead(&self, stream: &Stream) -> Result<(), Error> {
        if self.open.load(Acquire) > 0 {
            order(stream.context, stream.handle, &self.ours, driver::STREAM_LEGACY)
        } else {
            Ok(())
        }
    }
}
