//! Bundles: the entries of a cache in one read-only file, for any number of devices.
//!
//! A bundle is [`MAGIC`], the number of entries, and the entries as the folder has them. Any fault is a miss, and a process says
//! so at most once.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, RwLock};

use super::entry::{self, Origin};
use super::{Key, folder};
use crate::Error;

const MAGIC: [u8; 8] = *b"frit\0kb1";
/// A bundle is held in memory.
const LARGEST_BYTES: u64 = 1 << 30;

struct Bundle {
    /// For messages.
    name: String,
    bytes: Cow<'static, [u8]>,
    entries: HashMap<Key, Range<usize>>,
    origins: HashSet<Origin>,
}

/// It is written to only for a moment, and seldom, so a forked child can read it.
static BUNDLES: RwLock<Vec<Arc<Bundle>>> = RwLock::new(Vec::new());

fn warn(name: &str, reason: impl std::fmt::Display) {
    static WARNED: AtomicBool = AtomicBool::new(false);
    if !WARNED.swap(true, Relaxed) {
        crate::notice(format_args!("kernels are compiled instead of being taken from the bundle {name}: {reason}"));
    }
}

fn damaged() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "it is damaged")
}

/// Where each entry is. Their checksums are left to whoever reads them.
fn index(bytes: &[u8]) -> io::Result<Vec<(Key, Range<usize>)>> {
    let rest =
        bytes.strip_prefix(&MAGIC).ok_or_else(|| io::Error::other("it isn't a bundle of this version of frit"))?;
    let (count, mut rest) = rest.split_first_chunk().ok_or_else(damaged)?;
    let mut entries = Vec::new();
    while !rest.is_empty() {
        let (key, len) = entry::peek(rest).ok_or_else(damaged)?;
        let start = bytes.len() - rest.len();
        entries.push((key, start..start + len));
        rest = &rest[len..];
    }
    if u64::from_le_bytes(*count) == entries.len() as u64 { Ok(entries) } else { Err(damaged()) }
}

/// A file that only this user or the system's administrator can have written.
fn read_trusted(path: &Path) -> io::Result<Vec<u8>> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NONBLOCK);
    let file = options.read(true).open(path)?;
    let metadata = file.metadata()?;
    folder::check_trusted(&metadata)?;
    if !metadata.is_file() || metadata.len() > LARGEST_BYTES {
        return Err(io::Error::other("it isn't a file of at most 1 GiB"));
    }
    let mut bytes = Vec::new();
    file.take(LARGEST_BYTES).read_to_end(&mut bytes).map(|_| bytes)
}

fn add(name: String, bytes: io::Result<Cow<'static, [u8]>>) {
    match bytes.and_then(|bytes| Ok((index(&bytes)?, bytes))) {
        Ok((entries, bytes)) => {
            let origins = entries.iter().map(|(key, _)| key.origin).collect();
            let bundle = Bundle { name, bytes, entries: entries.into_iter().collect(), origins };
            BUNDLES.write().expect("nothing panics under this lock").push(Arc::new(bundle));
        }
        Err(error) => warn(&name, error),
    }
}

/// Takes kernels from the bundle in this file too.
pub fn add_bundle(path: &Path) {
    add(path.display().to_string(), read_trusted(path).map(Cow::Owned));
}

/// The same for one in the program.
///
/// # Safety
///
/// Whatever in it is a whole entry was made by frit. Its code is run.
pub unsafe fn add_embedded_bundle(bytes: &'static [u8]) {
    add("in the program".into(), Ok(bytes.into()));
}

/// Adds those of `FRIT_BUNDLE`. It is called under a lock, when a device opens.
pub(crate) fn add_if_asked() {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    if !IS_DONE.swap(true, Relaxed) {
        let paths = std::env::var_os("FRIT_BUNDLE").unwrap_or_default();
        std::env::split_paths(&paths).filter(|path| !path.as_os_str().is_empty()).for_each(|path| add_bundle(&path));
    }
}

pub(crate) fn are_any() -> bool {
    !BUNDLES.read().expect("nothing panics under this lock").is_empty()
}

/// What `load` makes of the binary with this key, for the device with this name.
pub(crate) fn load<T>(key: Key, device: &str, load: impl Fn(&[u8]) -> Result<T, Error>) -> Option<T> {
    let bundles = BUNDLES.read().expect("nothing panics under this lock").clone();
    for bundle in &bundles {
        let Some(bytes) = bundle.entries.get(&key).map(|place| &bundle.bytes[place.clone()]) else { continue };
        match entry::decode(key, bytes, bytes.len() as u64).map(|binary| load(&binary)) {
            Some(Ok(loaded)) => return Some(loaded),
            Some(Err(error)) => warn(&bundle.name, error),
            None => warn(&bundle.name, damaged()),
        }
    }
    let mut origins = bundles.iter().flat_map(|bundle| &bundle.origins);
    if !origins.clone().any(|origin| origin.build == key.origin.build) {
        warn(&bundles.first()?.name, "it is for another build of frit");
    } else if !origins.any(|origin| *origin == key.origin) {
        warn(&bundles.first()?.name, format_args!("it has none for {device} with this hardware and driver"));
    }
    None
}

/// What a bundle holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Packed {
    /// Its kernels.
    pub entries: usize,
    /// The devices that they are for. Each driver and each build of frit counts as another.
    pub devices: usize,
    /// The size of its file.
    pub bytes: u64,
}

/// The whole entries of a cache's folder or of a bundle. Damage is an error only in a bundle: a folder's is normal.
fn gather(source: &Path, entries: &mut BTreeMap<Key, Vec<u8>>) -> io::Result<()> {
    let is_whole = |key, bytes: &[u8]| entry::decode(key, bytes, bytes.len() as u64).is_some();
    if !fs::metadata(source)?.is_dir() {
        let bytes = read_trusted(source)?;
        for (key, place) in index(&bytes)? {
            let whole = Some(&bytes[place]).filter(|bytes| is_whole(key, bytes)).ok_or_else(damaged)?;
            entries.insert(key, whole.into());
        }
        return Ok(());
    }
    for bytes in folder::entry_paths(source)?.iter().filter_map(|path| read_trusted(path).ok()) {
        if let Some((key, _)) = entry::peek(&bytes).filter(|&(key, _)| is_whole(key, &bytes)) {
            entries.insert(key, bytes);
        }
    }
    Ok(())
}

/// Writes the kernels of some caches' folders and bundles to a bundle. It replaces no file but another bundle.
pub fn pack(sources: &[PathBuf], bundle: &Path) -> Result<Packed, Error> {
    let failure =
        |path: &Path, reason: &dyn std::fmt::Display| Error::Bundle { reason: format!("{}: {reason}", path.display()) };
    let mut start = Vec::new();
    let is_read = fs::metadata(bundle).is_ok_and(|found| found.is_file())
        && File::open(bundle).and_then(|file| file.take(5).read_to_end(&mut start)).is_ok();
    if bundle.exists() && !(is_read && MAGIC.starts_with(&start)) {
        return Err(failure(bundle, &"it exists, and isn't a bundle"));
    }
    let mut entries = BTreeMap::new();
    sources.iter().try_for_each(|source| gather(source, &mut entries).map_err(|error| failure(source, &error)))?;
    let head = [MAGIC, (entries.len() as u64).to_le_bytes()].concat();
    let bytes = (head.len() + entries.values().map(Vec::len).sum::<usize>()) as u64;
    if entries.is_empty() {
        return Err(failure(bundle, &"there are no kernels to pack; run the program first, with the cache on"));
    } else if bytes > LARGEST_BYTES {
        return Err(failure(bundle, &"it would have over 1 GiB; pack the cache of one program"));
    }
    let write = || {
        let mut file =
            tempfile::NamedTempFile::new_in(std::path::absolute(bundle)?.parent().ok_or(ErrorKind::IsADirectory)?)?;
        std::iter::once(&head).chain(entries.values()).try_for_each(|part| file.write_all(part))?;
        #[cfg(unix)]
        file.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
        file.as_file().sync_all()?;
        file.persist(bundle).map(drop).map_err(io::Error::from)
    };
    write().map_err(|error| failure(bundle, &error))?;
    Ok(Packed {
        entries: entries.len(),
        devices: entries.keys().map(|key| key.origin).collect::<HashSet<_>>().len(),
        bytes,
    })
}
