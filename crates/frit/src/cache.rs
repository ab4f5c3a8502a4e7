//! The cache of compiled kernels on disk, which all devices and all of a user's processes share.
//!
//! It needs no setting up, and no result depends on it.

use std::path::PathBuf;

pub use frit_runtime::CacheUsage as Usage;

use crate::{Error, Result};

/// Keeps the cache in this folder from now on, as `FRIT_CACHE_DIR` does.
pub fn set_folder(folder: impl Into<PathBuf>) {
    frit_runtime::set_cache_folder(folder.into());
}

/// Caps the cache at this many bytes from now on, as `FRIT_CACHE_SIZE` does; 0 turns it off.
pub fn set_size(bytes: u64) {
    frit_runtime::set_cache_size(bytes);
}

/// Where the cache is, and what it holds. A folder that it would refuse is an error.
pub fn usage() -> Result<Usage> {
    frit_runtime::cache_usage().map_err(Error::of_device)
}

/// Removes the cache's own files, and nothing else. Programs that are running are unharmed.
pub fn clear() -> Result<()> {
    frit_runtime::clear_cache().map_err(Error::of_device)
}
