//! The host's queues, whose work is done when a call returns.

use std::any::Any;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::memory;
use crate::Error;
use crate::backend::{Marker, Place, Queue};

pub(crate) struct Calls;

impl Marker for Instant {
    fn is_done(&self) -> Result<bool, Error> {
        Ok(true)
    }

    fn wait(&self) -> Result<(), Error> {
        Ok(())
    }

    fn elapsed_since(&self, earlier: &dyn Marker) -> Result<Duration, Error> {
        Ok(self.saturating_duration_since(*(earlier as &dyn Any).downcast_ref().expect("the marker is the host's")))
    }
}

impl Queue for Calls {
    unsafe fn upload(&self, from: usize, to: Place, bytes: usize) -> Result<(), Error> {
        // SAFETY: the caller's promises.
        unsafe { memory::copy(from, to.address() as usize, bytes) }
    }

    unsafe fn download(&self, from: Place, to: usize, bytes: usize) -> Result<(), Error> {
        // SAFETY: the caller's promises.
        unsafe { memory::copy(from.address() as usize, to, bytes) }
    }

    fn mark(&self, _is_timed: bool) -> Result<Arc<dyn Marker>, Error> {
        Ok(Arc::new(Instant::now()))
    }

    fn follow(&self, _: &dyn Marker) -> Result<(), Error> {
        Ok(())
    }

    fn synchronize(&self) -> Result<(), Error> {
        Ok(())
    }
}
