//! The host's threads, which share a range of items with the thread that brings it.
//!
//! The caller offers its job to each idle worker through that worker's mailbox, and starts at once. When no items are
//! left it takes back the offers that nobody took, so it never waits for a thread to wake up, and any number of callers
//! can be at work together. Each thread starts on its own share of the range, which its cache may still hold from the
//! last launch, and then helps with the other shares.

use std::any::Any;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use crate::Error;
use crate::fork::PerProcess;

/// About five microseconds of work, which is what it costs the caller to wake a sleeping thread.
const WORK_PER_THREAD: u64 = 1 << 18;
/// A share is taken in about this many chunks: few enough to keep streams long, enough to even out the finish.
const CHUNKS_PER_SHARE: usize = 32;
/// The least work in a chunk, against which taking it costs nothing.
const WORK_PER_CHUNK: u64 = 1 << 16;
/// How long a thread polls before it sleeps. The gaps between the launches of a loop are shorter.
const PATIENCE: Duration = Duration::from_micros(200);
/// The polls between two chances for other threads to run: a microsecond or two.
const POLLS: u32 = 32;

const IDLE: usize = 0;
/// Added to a job's address in a mailbox while the worker is on it.
const TAKEN: usize = 1;

type Task<'a> = dyn Fn(Range<usize>) -> Result<(), Error> + Sync + 'a;

/// A counter with a pair of cache lines to itself, since they are fetched in pairs.
#[derive(Default)]
#[repr(align(128))]
struct Padded(AtomicUsize);

#[derive(Clone)]
struct Worker {
    /// [`IDLE`], or the exposed address of a job that is offered or [`TAKEN`].
    mailbox: &'static AtomicUsize,
    thread: Thread,
}

static WORKERS: PerProcess<Arc<[Worker]>> = PerProcess::new();

struct Job<'a> {
    task: &'a Task<'a>,
    items: usize,
    share: usize,
    chunk: usize,
    /// The next item of each share. The caller's is first.
    cursors: SmallVec<[Padded; 16]>,
    workers: &'a [Worker],
    /// The next worker to wake.
    woken: AtomicUsize,
    caller: Thread,
    /// The first error or panic.
    failure: Mutex<Option<Result<Error, Box<dyn Any + Send>>>>,
}

impl Job<'_> {
    fn address(&self) -> usize {
        std::ptr::from_ref(self).expose_provenance()
    }

    /// Runs chunks until none are left. It never unwinds, since other threads rely on the job's stack frame.
    fn work(&self, first_share: usize) {
        // Those who are awake share the system calls that wake the rest.
        while let Some(worker) = self.workers.get(self.woken.fetch_add(1, Acquire)) {
            if worker.mailbox.load(Relaxed) == self.address() {
                worker.thread.unpark();
            }
        }
        let mut shares = (0..self.cursors.len()).map(|step| (first_share + step) % self.cursors.len());
        let failure = match panic::catch_unwind(AssertUnwindSafe(|| shares.try_for_each(|share| self.drain(share)))) {
            Ok(Ok(())) => return,
            Ok(Err(error)) => Ok(error),
            Err(panic) => Err(panic),
        };
        self.failure.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(failure);
    }

    fn drain(&self, share: usize) -> Result<(), Error> {
        let (Padded(cursor), end) = (&self.cursors[share], self.items.min((share + 1) * self.share));
        let chunk_end = |start: usize| end.min(start + self.chunk);
        while let Ok(start) = cursor.fetch_update(Relaxed, Relaxed, |start| (start < end).then(|| chunk_end(start))) {
            (self.task)(start..chunk_end(start))?;
        }
        Ok(())
    }
}

/// Polls for a while, and then sleeps until the thread is unparked.
fn wait_until(ready: impl Fn() -> bool) {
    let mut start = None;
    loop {
        for _ in 0..POLLS {
            if ready() {
                return;
            }
            std::hint::spin_loop();
        }
        if start.get_or_insert_with(Instant::now).elapsed() < PATIENCE {
            thread::yield_now();
        } else {
            // Whoever wakes us may have taken the offer back by then, and is likely to come again soon.
            thread::park();
            start = None;
        }
    }
}

fn serve(mailbox: &AtomicUsize, share: usize) -> ! {
    loop {
        wait_until(|| mailbox.load(Relaxed) != IDLE);
        let offer = mailbox.fetch_update(Acquire, Relaxed, |offer| (offer != IDLE).then_some(offer + TAKEN));
        let Ok(address) = offer else { continue };
        // SAFETY: the caller keeps the job alive until the mailbox no longer says that we have taken it.
        let job = unsafe { &*std::ptr::with_exposed_provenance::<Job<'_>>(address) };
        job.work(share);
        let caller = job.caller.clone();
        mailbox.store(IDLE, Release);
        caller.unpark();
    }
}

/// At least `count` workers, which are started when they are first needed.
fn hire(count: usize) -> Result<Arc<[Worker]>, Error> {
    let mut workers = WORKERS.lock();
    while workers.len() < count {
        let (Padded(mailbox), share) = (&*Box::leak(Box::default()), workers.len() + 1);
        let spawned = thread::Builder::new().name(format!("frit-{share}")).spawn(move || serve(mailbox, share));
        let handle = spawned.map_err(|error| Error::Driver {
            call: "starting a thread",
            device: super::FAMILY.name.into(),
            reason: format!("{error}; set FRIT_THREADS to {share} or less"),
        })?;
        *workers = workers.iter().cloned().chain([Worker { mailbox, thread: handle.thread().clone() }]).collect();
    }
    Ok(workers.clone())
}

/// Calls `task` on disjoint ranges that cover `0..items`, on as many threads as `work` can keep busy.
#[inline]
pub(super) fn spread(items: usize, work: u64, task: &Task<'_>) -> Result<(), Error> {
    let useful = (work / WORK_PER_THREAD).min(items as u64) as usize;
    match if useful > 1 { useful.min(crate::threads()?) } else { 1 } {
        1 => task(0..items),
        threads => spread_over(threads, items, work, task),
    }
}

fn spread_over(threads: usize, items: usize, work: u64, task: &Task<'_>) -> Result<(), Error> {
    let workers = &hire(threads - 1)?[..threads - 1];
    let share = items.div_ceil(threads);
    let chunk = (share / CHUNKS_PER_SHARE).max(items.div_ceil((work / WORK_PER_CHUNK).min(items as u64) as usize));
    let cursors = (0..threads).map(|index| Padded((index * share).into())).collect();
    let (woken, failure) = Default::default();
    let job = Job { task, items, share, chunk, cursors, workers, woken, caller: thread::current(), failure };
    let address = job.address();

    // A worker that takes the job early may pass over one that has no offer yet, so waking starts after the last offer.
    job.woken.store(workers.len(), Relaxed);
    for worker in workers {
        // If this fails, the worker is busy with another caller's job.
        let _ = worker.mailbox.compare_exchange(IDLE, address, AcqRel, Relaxed);
    }
    job.woken.store(0, Release);
    job.work(0);
    for worker in workers {
        if worker.mailbox.compare_exchange(address, IDLE, AcqRel, Acquire) == Err(address + TAKEN) {
            wait_until(|| worker.mailbox.load(Acquire) != address + TAKEN);
        }
    }
    match job.failure.into_inner().unwrap_or_else(PoisonError::into_inner) {
        None => Ok(()),
        Some(Ok(error)) => Err(error),
        Some(Err(panic)) => panic::resume_unwind(panic),
    }
}
