//! The environment variables that the runtime reads. An empty one counts as unset.

use std::num::NonZeroUsize;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::Error;

/// The number of host threads, or 0 until it is first needed.
static THREADS: AtomicUsize = AtomicUsize::new(0);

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
    read("FRIT_MEMORY_LIMIT", |text| match parse_size::parse_size(text) {
        Ok(bytes) => Ok(usize::try_from(bytes).unwrap_or(usize::MAX)),
        Err(_) => Err("expected a size, such as 256MiB or 4GB".into()),
    })
}

/// Sets the number of threads that work on the host uses from now on, the calling thread included.
pub fn set_threads(n: NonZeroUsize) {
    THREADS.store(n.get(), Relaxed);
}

/// The number of threads that work on the host uses: what [`set_threads`] set, else `FRIT_THREADS`, else as many as
/// the process may use.
pub fn threads() -> Result<usize, Error> {
    if THREADS.load(Relaxed) == 0 {
        let chosen = read("FRIT_THREADS", |text| text.parse().map_err(|_| "expected a whole number from 1 up".into()))?;
        let first = chosen.or_else(|| std::thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN);
        // If this fails, `set_threads` came in between, and wins.
        let _ = THREADS.compare_exchange(0, first.get(), Relaxed, Relaxed);
    }
    Ok(THREADS.load(Relaxed))
}
