//! Lets long launches on the host, and waits for a GPU, be stopped, as by Ctrl-C under Python.
//!
//! A launch then runs in rounds of about a tenth of a second. Their length comes from the clock, since the estimate of a
//! kernel's work may be far too low. No result depends on it.

use std::cell::Cell;
use std::ops::Range;
use std::time::{Duration, Instant};

use crate::backend::Marker;
use crate::{Device, Error, Event};

/// The time between two questions. Each may wait some milliseconds for an interpreter's lock.
const QUESTION_PERIOD: Duration = Duration::from_millis(50);
/// A round is long enough that the threads lose little at its end.
const ROUND_TIME: Duration = Duration::from_millis(100);
/// The most by which a round may be longer than the one before, whose time may have been too short to tell.
const MOST_GROWTH: f64 = 16.0;
/// A wait keeps its core for this long, as the drivers' own do. It then sleeps for a small part of its time so far.
const BUSY_TIME: Duration = Duration::from_millis(20);
const SLEEP_FRACTION: u32 = 256;

thread_local!(static CURRENT: Cell<Option<Interruption>> = const { Cell::new(None) });

/// Asks now and then whether work should stop, which then gives [`Error::Interrupted`].
#[derive(Clone, Copy)]
pub struct Interruption {
    should_stop: fn() -> bool,
    asked: Instant,
    /// The items of the launch in progress that are done.
    done: usize,
}

impl Interruption {
    /// One thread's work in the first round: about ten milliseconds. A launch with less gains nothing from rounds.
    pub const FIRST_ROUND_WORK: u64 = 1 << 28;

    /// The first question comes a little after this call.
    pub fn new(should_stop: fn() -> bool) -> Self {
        Self { should_stop, asked: Instant::now(), done: 0 }
    }

    /// Asks, if it is time to.
    pub fn check(&mut self) -> Result<(), Error> {
        if self.asked.elapsed() < QUESTION_PERIOD {
            return Ok(());
        }
        let should_stop = (self.should_stop)();
        self.asked = Instant::now();
        if should_stop { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Runs one launch or product on the host. If it is interrupted, what it writes is unfinished, and the next call
    /// must be for the same launch, which then goes on where it stopped.
    pub fn during<T>(&mut self, launch: impl FnOnce() -> T) -> T {
        struct Leave<'a>(&'a mut Interruption);
        impl Drop for Leave<'_> {
            fn drop(&mut self) {
                *self.0 = CURRENT.take().unwrap_or(*self.0);
            }
        }
        CURRENT.set(Some(*self));
        let _leave = Leave(self);
        launch()
    }

    /// Waits for the work that is queued on a device. If this is interrupted, that work goes on.
    pub fn wait_for(&mut self, device: &Device) -> Result<(), Error> {
        self.wait_until(&*device.open_queue().queue.mark(false)?)
    }

    /// The same for the work before an event.
    pub fn wait_for_event(&mut self, event: &Event) -> Result<(), Error> {
        self.wait_until(&*event.marker)
    }

    fn wait_until(&mut self, marker: &dyn Marker) -> Result<(), Error> {
        let start = Instant::now();
        while !marker.is_done()? {
            match start.elapsed() {
                waited if waited < BUSY_TIME => std::hint::spin_loop(),
                waited => std::thread::sleep(QUESTION_PERIOD.min(waited / SLEEP_FRACTION)),
            }
            self.check()?;
        }
        Ok(())
    }

    /// Whether this thread is [in a launch](Self::during) that can be interrupted.
    #[inline]
    pub(crate) fn is_possible() -> bool {
        CURRENT.get().is_some()
    }

    /// [`in_rounds`](Self::in_rounds) of the interruption that this thread's launch has.
    #[cold]
    pub(crate) fn launch_in_rounds(
        items: usize,
        work: u64,
        threads: usize,
        round: impl Fn(Range<usize>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut this = CURRENT.take().expect("the launch can be interrupted");
        let outcome = this.in_rounds(items, work, threads, round, |error| error);
        CURRENT.set(Some(this));
        outcome
    }

    /// Has `round` do all that is left of `items`, in order, a multiple of `threads` at a time. Their `work` is 0 if it
    /// isn't known. After an interruption, the next call must be for the same items.
    pub fn in_rounds<E>(
        &mut self,
        items: usize,
        work: u64,
        threads: usize,
        round: impl Fn(Range<usize>) -> Result<(), E>,
        interrupted: fn(Error) -> E,
    ) -> Result<(), E> {
        let mut each = if work == 0 { 1.0 } else { Self::FIRST_ROUND_WORK as f64 * items as f64 / work as f64 };
        loop {
            let count = threads.saturating_mul((each as usize).max(1)).min(items - self.done);
            let start = Instant::now();
            let outcome = round(self.done..self.done + count);
            each = each.max(1.0) * ROUND_TIME.div_duration_f64(start.elapsed()).min(MOST_GROWTH);
            self.done += count;
            if outcome.is_err() || self.done == items {
                self.done = 0;
                return outcome;
            }
            self.check().map_err(interrupted)?;
        }
    }
}
