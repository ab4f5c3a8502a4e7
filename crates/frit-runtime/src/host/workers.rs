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
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::mailbox::Mailbox;
use crate::fork::PerProcess;
use crate::{Error, Interruption};

/// A few microseconds of work, which is what it costs to bring in another thread.
const WORK_PER_THREAD: u64 = 1 << 19;
/// A share is taken in about this many chunks: few enough to keep streams long, enough to even out the finish.
const CHUNKS_PER_SHARE: usize = 32;
/// The least work in a chunk, against which taking it costs nothing.
const WORK_PER_CHUNK: u64 = 1 << 16;
/// How long a thread polls before it lets others run in between. The gaps between a loop's launches are shorter.
const SPIN_TIME: Duration = Duration::from_micros(20);
/// How long a worker polls before it sleeps: several times what it would take to wake it.
const AWAKE_TIME: Duration = Duration::from_micros(200);
/// How long a worker polls once it is *summoned*: told of a job whose kernels are being compiled.
const SUMMONED_TIME: Duration = Duration::from_millis(1);
/// Fewer threads than these gain less by waking early than it costs: loading code interrupts each core that is awake.
const LEAST_WOKEN_THREADS: usize = 4;
/// A thread that has let others run and comes back later than this shares its core, as with a BLAS's idle threads.
const CROWDED_DELAY: Duration = Duration::from_micros(500);
/// For so long it then sleeps where it would yield. Once woken it gets its core at once, and after yielding only in its turn.
const CROWDED_TIME: Duration = Duration::from_millis(100);
/// The time between two looks for an interruption, while the caller waits.
const WATCH_PERIOD: Duration = Duration::from_millis(50);
/// The polls between two looks at the clock: a microsecond or two.
const POLLS: u32 = 32;

type Task<'a> = dyn Fn(Range<usize>) -> Result<(), Error> + Sync + 'a;

/// A counter with a pair of cache lines to itself, since they are fetched in pairs.
#[derive(Default)]
#[repr(align(128))]
struct Padded(AtomicUsize);

#[derive(Clone)]
struct Worker {
    mailbox: &'static Mailbox,
    /// Not 0 if a job is about to come. It is then this worker's share, or the last of the later ones whose workers it must summon.
    summons: &'static Padded,
    thread: Thread,
}

static WORKERS: PerProcess<Arc<[Worker]>> = PerProcess::new();

struct Job<'a> {
    task: &'a Task<'a>,
    items: usize,
    share: usize,
    /// The items in a chunk, at least and at most.
    chunk: [usize; 2],
    /// The next item of each share. The caller's is first.
    cursors: SmallVec<[Padded; 16]>,
    workers: &'a [Worker],
    /// The next worker to wake.
    woken: Padded,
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
        while let Some(worker) = self.workers.get(self.woken.0.fetch_add(1, Acquire)) {
            if worker.mailbox.offers(self.address()) {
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
        let Padded(cursor) = &self.cursors[share];
        let end = self.items.min((share + 1) * self.share);
        let [least, most] = self.chunk;
        // The last chunks shrink, so that no thread waits long for another's.
        let chunk_end = |start: usize| end.min(start + ((end - start) / 2).clamp(least, most));
        while let Ok(start) = cursor.fetch_update(Relaxed, Relaxed, |start| (start < end).then(|| chunk_end(start))) {
            (self.task)(start..chunk_end(start))?;
        }
        Ok(())
    }
}

/// Polls until `ready` holds or `patience` runs out, and says if it holds.
fn poll(patience: Duration, ready: impl Fn() -> bool) -> bool {
    let mut start = None;
    loop {
        for _ in 0..POLLS {
            if ready() {
                return true;
            }
            std::hint::spin_loop();
        }
        match start.get_or_insert_with(Instant::now).elapsed() {
            waited if waited >= patience => return false,
            waited if waited >= SPIN_TIME => thread::yield_now(),
            _ => {}
        }
    }
}

fn serve(mailbox: &Mailbox, Padded(summons): &Padded, share: usize) -> ! {
    let is_called = || mailbox.has_offer() || summons.load(Relaxed) > 0;
    let mut crowded_at: Option<Instant> = None;
    loop {
        // A worker that wakes too late for its offer polls afresh, since the next one is likely to come soon.
        let start = Instant::now();
        let is_crowded = crowded_at.is_some_and(|at| start - at < CROWDED_TIME);
        let was_called = poll(if is_crowded { SPIN_TIME } else { AWAKE_TIME }, is_called);
        if start.elapsed() > CROWDED_DELAY {
            crowded_at = Some(Instant::now());
        }
        if !was_called {
            thread::park();
        }
        if summons.load(Relaxed) > 0 {
            (share + 1..=summons.swap(0, Relaxed)).for_each(|other| summon(other, other));
            poll(if is_crowded { SPIN_TIME } else { SUMMONED_TIME }, is_called);
        }
        if let Some(address) = mailbox.take() {
            // SAFETY: the caller keeps the job alive until the mailbox no longer says that we have taken it.
            unsafe { &*std::ptr::with_exposed_provenance::<Job<'_>>(address) }.work(share);
            mailbox.finish();
        }
    }
}

/// At least `count` workers, which are started when they are first needed.
fn hire(count: usize) -> Result<Arc<[Worker]>, Error> {
    let mut workers = WORKERS.lock();
    while workers.len() < count {
        let mailbox = &*Box::leak(Box::<Mailbox>::default());
        let summons = &*Box::leak(Box::<Padded>::default());
        let share = workers.len() + 1;
        let spawned =
            thread::Builder::new().name(format!("frit-{share}")).spawn(move || serve(mailbox, summons, share));
        let handle = spawned.map_err(|error| Error::Driver {
            call: "starting a thread",
            device: super::FAMILY.name.into(),
            reason: format!("{error}; set FRIT_THREADS to {share} or less"),
        })?;
        let worker = Worker { mailbox, summons, thread: handle.thread().clone() };
        *workers = workers.iter().cloned().chain([worker]).collect();
    }
    Ok(workers.clone())
}

/// Starts or wakes the worker of a share, which does the same for those up to the `last`. A failure is left for the launch to report.
fn summon(share: usize, last: usize) {
    if let Ok(workers) = hire(share) {
        let worker = &workers[share - 1];
        worker.summons.0.store(last, Relaxed);
        worker.thread.unpark();
    }
}

/// Has the threads that a launch on the host will need start or wake now, so that they are up by then.
pub fn summon_workers(groups: usize, work: u64) {
    if let Ok(threads @ 2..) = useful_threads(groups, work)
        && (threads >= LEAST_WOKEN_THREADS || WORKERS.lock().len() < threads - 1)
    {
        summon(1, threads - 1);
    }
}

/// Has the host's threads that are still awake wait for a launch that is yet to be planned and compiled.
pub fn keep_workers_awake() {
    (1..).zip(WORKERS.lock().iter()).for_each(|(share, worker)| worker.summons.0.store(share, Relaxed));
}

/// Calls `task` on disjoint ranges that cover `0..items`, on as many threads as `work` can keep busy.
#[inline]
pub(crate) fn spread(items: usize, work: u64, task: &Task<'_>) -> Result<(), Error> {
    if Interruption::is_possible() {
        return spread_in_rounds(items, work, task);
    }
    match useful_threads(items, work)? {
        1 => task(0..items),
        threads => spread_over(threads, items, work, task, &|| {}),
    }
}

/// As [`spread`], for a task that watches for interruptions itself. While the caller waits for other threads, it calls
/// `watch` now and then.
pub(crate) fn spread_watching(items: usize, work: u64, task: &Task<'_>, watch: &dyn Fn()) -> Result<(), Error> {
    match useful_threads(items, work)? {
        1 => task(0..items),
        threads => spread_over(threads, items, work, task, watch),
    }
}

#[inline]
fn useful_threads(items: usize, work: u64) -> Result<usize, Error> {
    let useful = (work / WORK_PER_THREAD).min(items as u64) as usize;
    Ok(if useful > 1 { useful.min(crate::threads()?) } else { 1 })
}

#[cold]
fn spread_in_rounds(items: usize, work: u64, task: &Task<'_>) -> Result<(), Error> {
    Interruption::launch_in_rounds(items, work, useful_threads(items, work)?, |round| {
        let share = (work as f64 * round.len() as f64 / items as f64) as u64;
        spread(round.len(), share, &|range| task(round.start + range.start..round.start + range.end))
    })
}

fn spread_over(threads: usize, items: usize, work: u64, task: &Task<'_>, watch: &dyn Fn()) -> Result<(), Error> {
    let workers = &hire(threads - 1)?[..threads - 1];
    let share = items.div_ceil(threads);
    let least = items.div_ceil((work / WORK_PER_CHUNK).min(items as u64) as usize);
    let chunk = [least, least.max(share / CHUNKS_PER_SHARE)];
    let cursors = (0..threads).map(|index| Padded((index * share).into())).collect();
    let (woken, failure) = Default::default();
    let job = Job { task, items, share, chunk, cursors, workers, woken, failure };
    let address = job.address();

    // A worker that takes the job early may pass over one that has no offer yet, so waking starts after the last offer.
    job.woken.0.store(workers.len(), Relaxed);
    workers.iter().for_each(|worker| worker.mailbox.offer(address));
    job.woken.0.store(0, Release);
    job.work(0);
    for worker in workers {
        if !worker.mailbox.withdraw(address) {
            // It is on its last chunk.
            while !poll(WATCH_PERIOD, || worker.mailbox.has_left(address)) {
                watch();
            }
        }
    }
    match job.failure.into_inner().unwrap_or_else(PoisonError::into_inner) {
        None => Ok(()),
        Some(Ok(error)) => Err(error),
        Some(Err(panic)) => panic::resume_unwind(panic),
    }
}
