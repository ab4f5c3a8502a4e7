//! The cache of compiled kernels on disk, which all devices and all of a user's processes share.
//!
//! It needs no setting up, and no result depends on it.

use std::path::{Path, PathBuf};

pub use frit_runtime::{CacheUsage as Usage, Packed};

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

/// Writes a *bundle*: one file with the kernels of some caches' folders and of other bundles, or with none named, of this cache.
/// It replaces no file but another bundle.
pub fn pack(bundle: impl AsRef<Path>, sources: &[PathBuf]) -> Result<Packed> {
    let own = if sources.is_empty() { vec![usage()?.folder] } else { Vec::new() };
    frit_runtime::pack(&[sources, &own].concat(), bundle.as_ref()).map_err(Error::of_device)
}

/// Looks for kernels in this bundle too from now on, as `FRIT_BUNDLE` does. If it is missing, damaged or of no use here, frit says
/// so once and compiles them.
pub fn add_bundle(file: impl AsRef<Path>) {
    frit_runtime::add_bundle(file.as_ref());
}

/// The same for a bundle in the program, as from [`include_bytes`].
///
/// # Safety
///
/// The bytes are those of a bundle that [`pack`] wrote, though perhaps damaged. They are code that will run.
pub unsafe fn add_embedded_bundle(bytes: &'static [u8]) {
    // SAFETY: the caller's promise.
    unsafe { frit_runtime::add_embedded_bundle(bytes) }
}
