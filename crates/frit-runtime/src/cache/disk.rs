//! Reads and writes entries. No lock is taken, any fault is a miss, and a process warns at most once.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use super::{Key, entry, folder};
use crate::{Error, settings};

/// The folder is swept each time that one part in this many of the cap has been written, so a write pays for
/// looking at about this many files, whatever the cap.
const SWEEPS_PER_CAP: u64 = 16;

/// The disk cache, as the settings now have it.
pub(crate) struct Disk {
    folder: PathBuf,
    cap: u64,
}

impl Disk {
    /// `None` if the cache is off, or its folder can't be used.
    pub(crate) fn open() -> Result<Option<Self>, Error> {
        let cap = settings::cache_size()?;
        if cap == 0 {
            return Ok(None);
        }
        let opened = settings::cache_folder().and_then(|folder| match folder::prepare(&folder) {
            Ok(()) => Ok(Self { folder, cap }),
            Err(error) => Err(folder::failure(&folder, &error)),
        });
        Ok(opened.inspect_err(warn).ok())
    }

    /// The binary with this key, which becomes the most recently used.
    pub(crate) fn read(&self, key: Key) -> Option<Vec<u8>> {
        let file = open_plain(OpenOptions::new().read(true), &folder::entry_path(&self.folder, key)).ok()?;
        // The open file is checked too, since the folder may have been swapped after its own check.
        let metadata = file.metadata().ok().filter(|metadata| folder::check_private(metadata).is_ok())?;
        let binary = entry::decode(key, &file, metadata.len())?;
        // This fails on a read-only file system, where nothing is evicted either.
        let _ = file.set_modified(SystemTime::now());
        Some(binary)
    }

    /// Adds or replaces an entry.
    pub(crate) fn write(&self, key: Key, binary: &[u8]) {
        let entry = entry::encode(key, binary);
        let bytes = folder::footprint(entry.len() as u64);
        if bytes > self.cap.min(entry::LARGEST_BYTES) {
            return;
        }
        match self.make_room(bytes).and_then(|()| self.publish(key, &entry)) {
            // Another process has cleared the cache meanwhile.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => warn(&folder::failure(&self.folder, &error)),
            Ok(()) => {}
        }
    }

    /// Nothing is synced: an entry that a power cut tears fails its checksum.
    fn publish(&self, key: Key, entry: &[u8]) -> io::Result<()> {
        check_file_size(entry.len() as u64)?;
        let mut file = folder::create_partial(&self.folder, key)?;
        file.write_all(entry)?;
        file.persist(folder::entry_path(&self.folder, key))?;
        Ok(())
    }

    /// Adds to the tally, which has a byte for each block that any process has written since the last sweep.
    fn make_room(&self, bytes: u64) -> io::Result<()> {
        let path = self.folder.join(folder::TALLY);
        let slack = self.cap / SWEEPS_PER_CAP;
        let mut tally = open_plain(OpenOptions::new().append(true).create(true), &path)?;
        let blocks = bytes / folder::BLOCK_BYTES;
        let total = tally.seek(io::SeekFrom::End(0))?.saturating_add(blocks);
        if total <= slack / folder::BLOCK_BYTES {
            check_file_size(total)?;
            return tally.write_all(&vec![0; blocks as usize]);
        }
        fs::remove_file(path)?;
        folder::shrink(&self.folder, self.cap.saturating_sub(slack + bytes))
    }
}

/// Opens a file without following a link or waiting for a pipe.
fn open_plain(options: &mut OpenOptions, path: &Path) -> io::Result<File> {
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(options, libc::O_NOFOLLOW | libc::O_NONBLOCK);
    options.open(path)
}

/// A write past the process's limit on file sizes wouldn't fail, but kill it.
#[cfg(unix)]
fn check_file_size(bytes: u64) -> io::Result<()> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the pointer is to a local.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    if bytes as libc::rlim_t > limit.rlim_cur { Err(ErrorKind::FileTooLarge.into()) } else { Ok(()) }
}

#[cfg(not(unix))]
fn check_file_size(_: u64) -> io::Result<()> {
    Ok(())
}

fn warn(error: &Error) {
    static WARNED: AtomicBool = AtomicBool::new(false);
    if !WARNED.swap(true, Relaxed) {
        crate::notice(format_args!("{error}"));
    }
}
