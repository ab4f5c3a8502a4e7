//! The trace that `FRIT_PROFILE` asks for, in the JSON format of Chrome's tracing, which Perfetto opens.
//!
//! Each event is written at once and followed by the list's end, so the file is whole however the process ends.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::fork::PerProcess;
use crate::{Device, Error, settings};

const END: &str = "\n]\n";

static IS_ON: AtomicBool = AtomicBool::new(false);
/// Whether a call or the variable has decided.
static IS_DECIDED: AtomicBool = AtomicBool::new(false);
/// A forked child has none, and so leaves its parent's file alone.
static TRACE: PerProcess<Option<(File, Instant)>> = PerProcess::new();
static LINES: OnceLock<fn() -> Lines> = OnceLock::new();
static THREADS: AtomicU32 = AtomicU32::new(0);

thread_local! {
    static THREAD: u32 = THREADS.fetch_add(1, Relaxed) + 1;
    static IN_KERNEL: Cell<bool> = const { Cell::new(false) };
}

/// What takes time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// Cutting an evaluation into kernels.
    Plan,
    /// Compiling a kernel, or loading it from the disk cache.
    Compile,
    /// Copying to or from the device.
    Copy,
    /// A launch. One inside another is the same one, and is left out.
    Kernel,
    /// A call that the Python package leaves to NumPy.
    Fallback,
    /// An operation that can't wait, since others can reach its memory. Its work has events of its own.
    Shared,
    /// An automatic device has another side, or another reason for it.
    Placement,
}

/// The lines of the program that an event belongs to, each as `file:number`.
#[derive(Default)]
pub struct Lines {
    /// Where it happened.
    pub line: Option<String>,
    /// Those that made its work, with their shares of it.
    pub shares: BTreeMap<String, f64>,
}

/// Says what to ask for the lines of each event. Only the first call counts.
pub fn set_lines(of_event: fn() -> Lines) {
    LINES.get_or_init(|| of_event);
}

/// Starts a new trace in a file, or stops tracing.
pub fn set_profile(path: Option<&Path>) -> io::Result<()> {
    let start = |path| {
        let mut file = File::create(path)?;
        let name = json!({"name": "process_name", "ph": "M", "pid": std::process::id(), "args": {"name": "frit"}});
        write!(file, "[\n{name}{END}").map(|()| (file, Instant::now()))
    };
    *TRACE.lock() = path.map(start).transpose()?;
    IS_DECIDED.store(true, Relaxed);
    IS_ON.store(path.is_some(), Relaxed);
    Ok(())
}

/// Follows `FRIT_PROFILE`, unless that has been done or a call has decided otherwise.
pub(crate) fn start_if_asked() -> Result<(), Error> {
    if !IS_DECIDED.load(Relaxed) {
        settings::read("FRIT_PROFILE", |path| set_profile(Some(path.as_ref())).map_err(|error| error.to_string()))?;
    }
    Ok(())
}

/// Whether a trace is being written.
#[inline]
pub fn is_profiling() -> bool {
    IS_ON.load(Relaxed)
}

impl Device {
    /// Runs `work`, and notes it in the trace if there is one. `describe` gives its name, and the bytes that it moves.
    #[inline]
    pub fn traced<T>(
        &self,
        activity: Activity,
        describe: impl FnOnce() -> (String, usize),
        work: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        if !IS_ON.load(Relaxed) || IN_KERNEL.get() {
            return work();
        }
        let mut work = Some(work);
        let mut result = None;
        self.trace(activity, describe(), &mut || {
            work.take().map_or(Ok(()), |work| work().map(|value| result = Some(value)))
        })?;
        Ok(result.expect("the work has run"))
    }

    /// Waits for what `launch` queues, and gives the time that it takes on the device.
    fn timed(&self, launch: &mut dyn FnMut() -> Result<(), Error>) -> Result<Duration, Error> {
        let queue = self.open_queue().queue;
        let start = queue.mark(true)?;
        launch()?;
        let end = queue.mark(true)?;
        end.wait()?;
        end.elapsed_since(&*start)
    }

    #[cold]
    fn trace(
        &self,
        activity: Activity,
        (name, bytes): (String, usize),
        work: &mut dyn FnMut() -> Result<(), Error>,
    ) -> Result<(), Error> {
        let start = Instant::now();
        let duration = if activity == Activity::Kernel {
            IN_KERNEL.set(true);
            let timed = self.timed(work);
            IN_KERNEL.set(false);
            timed?
        } else {
            work().map(|()| start.elapsed())?
        };
        // This may wait for an interpreter's lock, which mustn't happen under the trace's.
        let Lines { line, shares } = LINES.get().map_or_else(Lines::default, |of_event| of_event());
        let mut details = json!({"device": self.name(), "bytes": bytes});
        line.into_iter().for_each(|line| details["line"] = line.into());
        if !shares.is_empty() {
            details["lines"] = json!(shares);
        }
        let mut trace = TRACE.lock();
        let Some((file, epoch)) = &mut *trace else { return Ok(()) };
        let [start, duration] =
            [start.saturating_duration_since(*epoch), duration].map(|time| time.as_nanos() as f64 / 1e3);
        let event = json!({
            "name": name, "cat": format!("{activity:?}").to_lowercase(), "ph": "X", "ts": start, "dur": duration,
            "pid": std::process::id(), "tid": THREAD.with(|thread| *thread), "args": details,
        });
        let written = file
            .seek(SeekFrom::End(-(END.len() as i64)))
            .and_then(|_| file.write_all(format!(",\n{event}{END}").as_bytes()));
        // The work is done, and may have overwritten its operands, so it must not seem to have failed.
        if let Err(error) = written {
            eprintln!("frit: the trace ends here, since its file can't be written: {error}");
            *trace = None;
        }
        Ok(())
    }
}
