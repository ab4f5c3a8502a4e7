//! The disk cache's folder: who may write to it, which files in it are ours, and which of those go first.

use std::fs::{self, DirBuilder, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tempfile::NamedTempFile;

use super::Key;
use crate::{Error, settings};

/// An entry is `KEY.frit`, and `KEY.RANDOM.frit-partial` while it is written.
const ENTRY: &str = "frit";
const PARTIAL: &str = "frit-partial";
pub(super) const TALLY: &str = "frit-tally";

/// What a small file takes on most file systems.
pub(super) const BLOCK_BYTES: u64 = 4096;

/// Where the disk cache is, and what it holds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheUsage {
    /// The folder, which may not exist yet.
    pub folder: PathBuf,
    /// The kernels in it.
    pub entries: usize,
    /// The bytes that they take, in whole blocks of 4 KiB.
    pub bytes: u64,
    /// The most that `bytes` may come to; 0 if the cache is off.
    pub cap: u64,
}

/// What the disk cache holds now. A folder that the cache would refuse is an error.
pub fn cache_usage() -> Result<CacheUsage, Error> {
    let folder = settings::cache_folder()?;
    let cap = settings::cache_size()?;
    let files = unless_missing(check(&folder).and_then(|()| list(&folder))).map_err(|e| failure(&folder, &e))?;
    let entries = files.iter().filter(|file| file.path.extension() == Some(ENTRY.as_ref())).count();
    Ok(CacheUsage { folder, entries, bytes: files.iter().map(|file| file.bytes).sum(), cap })
}

/// Removes the disk cache's own files, and nothing else.
pub fn clear_cache() -> Result<(), Error> {
    let folder = settings::cache_folder()?;
    let cleared = check(&folder).and_then(|()| shrink(&folder, 0)).and_then(|()| fs::remove_file(folder.join(TALLY)));
    unless_missing(cleared).map_err(|error| failure(&folder, &error))
}

pub(super) fn failure(folder: &Path, error: &io::Error) -> Error {
    Error::Cache { reason: format!("{}: {error}", folder.display()) }
}

fn unless_missing<T: Default>(outcome: io::Result<T>) -> io::Result<T> {
    outcome.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(T::default()) } else { Err(error) })
}

/// Makes the folder if it is missing, and checks that it is private.
pub(super) fn prepare(folder: &Path) -> io::Result<()> {
    check(folder).or_else(|_| {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(folder)?;
        check(folder)
    })
}

fn check(folder: &Path) -> io::Result<()> {
    let metadata = fs::metadata(folder)?;
    if metadata.is_dir() { check_private(&metadata) } else { Err(ErrorKind::NotADirectory.into()) }
}

/// Fails if another user could have written to a file or folder.
pub(super) fn check_private(metadata: &Metadata) -> io::Result<()> {
    check_writers(metadata, false)
}

/// The same, but for the system's administrator, who installs programs too.
pub(super) fn check_trusted(metadata: &Metadata) -> io::Result<()> {
    check_writers(metadata, true)
}

#[cfg(unix)]
fn check_writers(metadata: &Metadata, trusts_root: bool) -> io::Result<()> {
    use std::os::unix::fs::MetadataExt;
    // SAFETY: the call has no precondition.
    if metadata.uid() != unsafe { libc::geteuid() } && !(trusts_root && metadata.uid() == 0) {
        return Err(io::Error::other("it belongs to another user"));
    }
    match metadata.mode() & 0o022 {
        0 => Ok(()),
        _ => Err(io::Error::other("other users can write to it (`chmod go-w` stops that)")),
    }
}

/// Windows keeps a user's own folders private by access lists, which we don't read.
#[cfg(not(unix))]
fn check_writers(_: &Metadata, _: bool) -> io::Result<()> {
    Ok(())
}

pub(super) fn entry_path(folder: &Path, key: Key) -> PathBuf {
    folder.join(format!("{}.{ENTRY}", key.to_hex()))
}

/// A new private file, which is removed unless it is renamed.
pub(super) fn create_partial(folder: &Path, key: Key) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().prefix(&format!("{}.", key.to_hex())).suffix(&format!(".{PARTIAL}")).tempfile_in(folder)
}

pub(super) fn footprint(len: u64) -> u64 {
    len.div_ceil(BLOCK_BYTES).max(1).saturating_mul(BLOCK_BYTES)
}

struct Stored {
    path: PathBuf,
    bytes: u64,
    used: SystemTime,
}

fn is_ours(name: &str) -> bool {
    matches!(name.split('.').collect::<Vec<_>>()[..], [key, ENTRY] | [key, _, PARTIAL] if Key::is_hex(key))
}

/// The entries, with the partial ones that killed processes left, which age out like the rest.
fn list(folder: &Path) -> io::Result<Vec<Stored>> {
    let mut files = Vec::new();
    for item in fs::read_dir(folder)? {
        let item = item?;
        if item.file_name().to_str().is_some_and(is_ours)
            && let Some(metadata) = unless_missing(item.metadata().map(Some))?.filter(Metadata::is_file)
        {
            files.push(Stored { path: item.path(), bytes: footprint(metadata.len()), used: metadata.modified()? });
        }
    }
    Ok(files)
}

/// The files of the entries, in a folder that can be trusted.
pub(super) fn entry_paths(folder: &Path) -> io::Result<Vec<PathBuf>> {
    check_trusted(&fs::metadata(folder)?)?;
    Ok(list(folder)?
        .into_iter()
        .map(|file| file.path)
        .filter(|path| path.extension() == Some(ENTRY.as_ref()))
        .collect())
}

/// Keeps the most recently used files that fit in `room` bytes, and removes the others.
pub(super) fn shrink(folder: &Path, mut room: u64) -> io::Result<()> {
    let mut files = list(folder)?;
    files.sort_by_key(|file| std::cmp::Reverse(file.used));
    for file in files {
        match room.checked_sub(file.bytes) {
            Some(left) => room = left,
            None => unless_missing(fs::remove_file(file.path))?,
        }
    }
    Ok(())
}
