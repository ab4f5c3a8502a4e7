//! The environment variables that the runtime reads. An empty one counts as unset.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use etcetera::BaseStrategy;

use crate::Error;

/// The number of host threads, or 0 until it is first needed.
static THREADS: AtomicUsize = AtomicUsize::new(0);

/// The most host threads: more than any machine has cores, and few enough to start.
pub const MOST_THREADS: usize = 4096;

const DEFAULT_CACHE_SIZE: u64 = 1 << 30;
static CACHE_SIZE: Override<u64> = Override::new();
static CACHE_FOLDER: Override<PathBuf> = Override::new();

/// What a call has set in place of a variable. It has no lock, so a forked child can read it, and leaks old values.
struct Override<T>(AtomicPtr<T>);

impl<T: Sync> Override<T> {
    const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    fn set(&self, value: T) {
        self.0.store(Box::into_raw(Box::new(value)), Release);
    }

    fn get(&self) -> Option<&T> {
        // SAFETY: the pointer is null, or comes from a box that is never freed.
        unsafe { self.0.load(Acquire).as_ref() }
    }
}

/// Reads a variable through `parse`, which fails with a reason.
pub(crate) fn read<T>(
    variable: &'static str,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Result<Option<T>, Error> {
    let Some(value) = std::env::var_os(variable).filter(|value| !value.is_empty()) else { return Ok(None) };
    let value = value.to_string_lossy();
    parse(value.trim()).map(Some).map_err(|reason| Error::Setting { variable, value: value.into_owned(), reason })
}

/// The memory limit with which each device starts.
pub(crate) fn memory_limit() -> Result<Option<usize>, Error> {
    Ok(read_size("FRIT_MEMORY_LIMIT")?.map(|bytes| usize::try_from(bytes).unwrap_or(usize::MAX)))
}

fn read_size(variable: &'static str) -> Result<Option<u64>, Error> {
    read(variable, |text| parse_size::parse_size(text).map_err(|_| "expected a size, such as 256MiB or 4GB".into()))
}

/// Caps the disk cache from now on; 0 turns it off.
pub fn set_cache_size(bytes: u64) {
    CACHE_SIZE.set(bytes);
}

pub(crate) fn cache_size() -> Result<u64, Error> {
    if let Some(&bytes) = CACHE_SIZE.get() {
        return Ok(bytes);
    }
    // Tests neither depend on the user's cache nor fill it. The cache's own set this, and a folder.
    if cfg!(feature = "testing") && std::env::var_os("FRIT_TEST_CACHE").is_none() {
        return Ok(0);
    }
    Ok(read_size("FRIT_CACHE_SIZE")?.unwrap_or(DEFAULT_CACHE_SIZE))
}

/// Keeps the disk cache in this folder from now on.
pub fn set_cache_folder(folder: PathBuf) {
    CACHE_FOLDER.set(folder);
}

pub(crate) fn cache_folder() -> Result<PathBuf, Error> {
    let chosen = CACHE_FOLDER.get().cloned().or_else(|| std::env::var_os("FRIT_CACHE_DIR").map(PathBuf::from));
    let usual = || etcetera::choose_base_strategy().ok().map(|folders| folders.cache_dir().join("frit"));
    let folder = chosen.filter(|folder| !folder.as_os_str().is_empty()).or_else(usual);
    folder.ok_or_else(|| Error::Cache { reason: "a home folder, since this user has none".into() })
}

/// Sets the number of threads that work on the host uses from now on, the calling thread included.
pub fn set_threads(n: NonZeroUsize) {
    THREADS.store(n.get(), Relaxed);
}

/// The number of threads that work on the host uses: what [`set_threads`] set, else `FRIT_THREADS`, else as many as
/// the process may use.
pub fn threads() -> Result<usize, Error> {
    if THREADS.load(Relaxed) == 0 {
        let parse = |text: &str| text.parse().ok().filter(|count: &NonZeroUsize| count.get() <= MOST_THREADS);
        let refusal = || format!("expected a whole number from 1 to {MOST_THREADS}");
        let chosen = read("FRIT_THREADS", |text| parse(text).ok_or_else(refusal))?;
        let first = chosen.or_else(|| std::thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN);
        // If this fails, `set_threads` came in between, and wins.
        let _ = THREADS.compare_exchange(0, first.get(), Relaxed, Relaxed);
    }
    Ok(THREADS.load(Relaxed))
}
