//! A count that a thread of its own raises twenty times a second while compiled code runs. That code's loops compare it with
//! the last that they saw, which costs less than counting their turns, and then look for Ctrl-C.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::Duration;

use pyo3::prelude::*;

use crate::interpreter::at_fork;

const PERIOD: Duration = Duration::from_millis(50);
/// The thread ends after this many ticks at which nothing was running.
const IDLE_TICKS: u32 = 100;

pub static TICKS: AtomicU64 = AtomicU64::new(0);
static RUNNING: AtomicUsize = AtomicUsize::new(0);
static HAS_THREAD: AtomicBool = AtomicBool::new(false);

/// The count goes on while this lives.
pub struct Ticking(());

impl Ticking {
    #[inline]
    pub fn start() -> PyResult<Self> {
        RUNNING.fetch_add(1, SeqCst);
        let ticking = Self(());
        if !HAS_THREAD.load(SeqCst) && !HAS_THREAD.swap(true, SeqCst) {
            let thread = std::thread::Builder::new().name("frit-ticks".into()).spawn(tick);
            thread.inspect_err(|_| HAS_THREAD.store(false, SeqCst))?;
        }
        Ok(ticking)
    }
}

impl Drop for Ticking {
    #[inline]
    fn drop(&mut self) {
        RUNNING.fetch_sub(1, SeqCst);
    }
}

fn tick() {
    let mut idle = 0;
    loop {
        std::thread::sleep(PERIOD);
        TICKS.fetch_add(1, Relaxed);
        idle = if RUNNING.load(SeqCst) == 0 { idle + 1 } else { 0 };
        if idle >= IDLE_TICKS {
            HAS_THREAD.store(false, SeqCst);
            // A run that has just started either is seen here, or sees that there is no thread.
            if RUNNING.load(SeqCst) == 0 || HAS_THREAD.swap(true, SeqCst) {
                return;
            }
        }
    }
}

#[pyfunction]
fn nothing() {}

#[pyfunction]
fn in_child() {
    HAS_THREAD.store(false, SeqCst);
}

pub fn register(py: Python<'_>) -> PyResult<()> {
    at_fork(wrap_pyfunction!(nothing, py)?, wrap_pyfunction!(nothing, py)?, wrap_pyfunction!(in_child, py)?)
}
