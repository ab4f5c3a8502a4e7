//! A device's queues, and the order among them.
//!
//! While a device has only its first queue, that is all the order there is. From the second on, each submission leaves a
//! marker in the buffers that it uses. A later one on another queue first waits for the last write, and if it writes, for the
//! reads since then. The markers stay with the memory in the pool, so a reuse is ordered like any other write.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};
use std::time::Duration;

use smallvec::SmallVec;

use crate::backend::{Marker, Queue};
use crate::fork::PerProcess;
use crate::{Buffer, Device, Error};

/// What a submission does to a buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
}

impl Access {
    pub(crate) fn of(is_written: bool) -> Self {
        if is_written { Self::Write } else { Self::Read }
    }
}

/// A moment in the queue with this number.
#[derive(Clone)]
pub(crate) struct Moment {
    pub queue: u64,
    pub marker: Arc<dyn Marker>,
}

/// The submissions that may still be using some memory.
#[derive(Default)]
pub(crate) struct Uses {
    write: Option<Moment>,
    /// The last of each queue.
    reads: Vec<Moment>,
}

impl Uses {
    fn conflicts(&self, queue: u64, access: Access) -> impl Iterator<Item = &Arc<dyn Marker>> {
        let reads = self.reads.iter().filter(move |_| access == Access::Write);
        self.write.iter().chain(reads).filter(move |other| other.queue != queue).map(|other| &other.marker)
    }

    fn add(&mut self, moment: Moment, access: Access) {
        if access == Access::Write {
            self.reads.clear();
            self.write = Some(moment);
        } else {
            self.reads.retain(|read| read.queue != moment.queue && read.marker.is_done() != Ok(true));
            self.reads.push(moment);
        }
    }

    /// Whether a write on this queue would wait for no other.
    pub(crate) fn are_over_for(&self, queue: u64) -> bool {
        self.conflicts(queue, Access::Write).all(|marker| marker.is_done() != Ok(false))
    }
}

/// What all queues of a device know of each other.
#[derive(Default)]
pub(crate) struct Queues {
    /// Set for good by the second queue, unless launches are done when they return.
    are_ordered: AtomicBool,
    /// The end of the first queue's work before that.
    beginning: Mutex<Option<Arc<dyn Marker>>>,
    opened: AtomicU64,
    /// The handles whose queues have been closed, to serve again.
    closed: PerProcess<Vec<&'static Device>>,
}

/// The queue behind a handle.
#[derive(Clone)]
pub(crate) struct Open {
    /// 0 for the device's first queue, and never the same for two.
    pub number: u64,
    pub queue: Arc<dyn Queue>,
    pub is_applications: bool,
}

/// A moment in a queue's work.
#[derive(Clone)]
pub struct Event {
    pub(crate) marker: Arc<dyn Marker>,
    pub(crate) device: &'static Device,
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Event {
    /// Whether all the work before it is done.
    pub fn is_done(&self) -> Result<bool, Error> {
        self.marker.is_done()
    }

    /// Waits for that work.
    pub fn wait(&self) -> Result<(), Error> {
        self.marker.wait()
    }

    /// The device's first queue.
    pub fn device(&self) -> &'static Device {
        self.device
    }

    /// Waits for both, and gives the time between them, or zero if `earlier` came later.
    ///
    /// # Panics
    ///
    /// If they are of two devices.
    pub fn elapsed_since(&self, earlier: &Self) -> Result<Duration, Error> {
        assert!(self.device.is_same_device(earlier.device), "the events are of two devices");
        earlier.wait()?;
        self.wait()?;
        self.marker.elapsed_since(&*earlier.marker)
    }
}

impl Device {
    pub(crate) fn open_queue(&self) -> Open {
        self.queue.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// The handle on the device's first queue, which is never closed.
    #[inline]
    pub fn first(&'static self) -> &'static Self {
        self.first.unwrap_or(self)
    }

    /// Whether two handles have the same memory and kernels.
    #[inline]
    pub fn is_same_device(&self, other: &Self) -> bool {
        std::ptr::eq(self.shared, other.shared)
    }

    /// Another queue of the same device. The handle may be one that has been [closed](Self::close).
    pub fn new_queue(&'static self) -> Result<&'static Self, Error> {
        self.add_queue(self.shared.backend.new_queue()?, false)
    }

    pub(crate) fn add_queue(
        &'static self,
        queue: Arc<dyn Queue>,
        is_applications: bool,
    ) -> Result<&'static Self, Error> {
        let first = self.first();
        let queues = &self.shared.queues;
        if !self.capabilities().is_synchronous {
            let mut beginning = lock(&queues.beginning);
            // A submission that doesn't see this has been queued before the marker.
            queues.are_ordered.store(true, SeqCst);
            let marker = beginning.clone().map_or_else(|| first.open_queue().queue.mark(false), Ok)?;
            queue.follow(&**beginning.insert(marker))?;
        }
        let open = Open { number: queues.opened.fetch_add(1, Relaxed) + 1, queue, is_applications };
        let Some(handle) = queues.closed.lock().pop() else {
            let handle =
                Self { shared: self.shared, first: Some(first), queue: RwLock::new(open), copies: PerProcess::new() };
            return Ok(Box::leak(Box::new(handle)));
        };
        handle.replace_queue(open);
        Ok(handle)
    }

    fn replace_queue(&self, open: Open) {
        let old = std::mem::replace(&mut *self.queue.write().unwrap_or_else(PoisonError::into_inner), open);
        drop(old);
    }

    /// Closes a queue that isn't the first, whose work goes on. The handle then stands for the first, until it is given out
    /// again. An application's stream isn't touched, and may be gone.
    pub fn close(&'static self) {
        let Some(first) = self.first else { return };
        self.end_copies();
        self.replace_queue(first.open_queue());
        self.shared.queues.closed.lock().push(self);
    }

    /// The moment after all that is queued now.
    pub fn event(&'static self) -> Result<Event, Error> {
        Ok(Event { marker: self.open_queue().queue.mark(true)?, device: self.first() })
    }

    /// The number of this queue, if uses on others must be minded.
    #[inline]
    pub(crate) fn ordered_number(&self) -> Option<u64> {
        self.shared.queues.are_ordered.load(SeqCst).then(|| self.open_queue().number)
    }

    /// Has `work` queue something that uses these buffers, after their conflicting uses on other queues.
    #[inline]
    pub(crate) fn submit<'a>(
        &self,
        uses: impl Iterator<Item = (&'a Buffer, Access)> + Clone,
        work: impl FnOnce(&dyn Queue) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if self.capabilities().is_synchronous {
            return work(&crate::host::Calls);
        }
        let open = self.open_queue();
        if self.shared.queues.are_ordered.load(SeqCst) {
            open.wait_for(uses.clone())?;
        }
        // Some of the work may be queued even if it fails.
        let outcome = work(&*open.queue);
        if self.shared.queues.are_ordered.load(SeqCst) { outcome.and(open.note(uses)) } else { outcome }
    }

    /// Counts as a write to the buffer at this moment of the queue. It stands for work that goes by the bare address.
    pub fn touch(&self, buffer: &Buffer) -> Result<(), Error> {
        self.submit([(buffer, Access::Write)].into_iter(), |_| Ok(()))
    }

    /// Waits for the work that is queued.
    pub fn synchronize(&self) -> Result<(), Error> {
        self.open_queue().queue.synchronize()?;
        self.end_finished_copies();
        Ok(())
    }
}

impl Open {
    fn wait_for<'a>(&self, uses: impl Iterator<Item = (&'a Buffer, Access)>) -> Result<(), Error> {
        let mut markers = SmallVec::<[Arc<dyn Marker>; 4]>::new();
        for (buffer, access) in uses {
            for marker in lock(buffer.uses()).conflicts(self.number, access) {
                if !markers.iter().any(|known| Arc::ptr_eq(known, marker)) {
                    markers.push(marker.clone());
                }
            }
        }
        markers.iter().try_for_each(|marker| self.queue.follow(&**marker))
    }

    fn note<'a>(&self, uses: impl Iterator<Item = (&'a Buffer, Access)>) -> Result<(), Error> {
        // Without a marker, only a wait keeps other queues behind this work.
        let marker = self.queue.mark(false).inspect_err(|_| drop(self.queue.synchronize()))?;
        let moment = Moment { queue: self.number, marker };
        uses.for_each(|(buffer, access)| lock(buffer.uses()).add(moment.clone(), access));
        Ok(())
    }
}
