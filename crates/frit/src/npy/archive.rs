//! NumPy's `.npz` files: a zip archive with a `.npy` file for each name.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::replace::replace;
use super::{Origin, read, write};
use crate::error::Call;
use crate::{AnyArray, Device, Error, Result};

/// Reads the arrays of a `.npz` file, compressed or not, by their names.
#[track_caller]
pub fn load_npz(path: impl AsRef<Path>, device: &Device) -> Result<BTreeMap<String, AnyArray>> {
    let path = path.as_ref();
    let call = Call::new("load_npz");
    let whole = Origin { path, member: None };
    let file = File::open(path).map_err(|cause| whole.failed(cause))?;
    let refused = |origin: &Origin, error| match error {
        ZipError::Io(cause) => origin.failed(cause),
        other => origin.damaged(format!("it isn't a .npz file that frit can read, or is damaged: {other}")),
    };
    let mut archive = ZipArchive::new(BufReader::new(file)).map_err(|error| refused(&whole, error))?;

    let mut arrays = BTreeMap::new();
    for nth in 0..archive.len() {
        let mut member = archive.by_index(nth).map_err(|error| refused(&whole, error))?;
        let name = member.name().map_err(|error| refused(&whole, error))?.into_owned();
        if member.is_dir() {
            continue;
        }
        let origin = Origin { path, member: Some(&name) };
        // The archive's own word on a size may be as false as a header's. Only reading tells, and tests the checksum.
        let len = io::copy(&mut member, &mut io::sink()).map_err(|cause| origin.failed(cause))?;
        drop(member);
        let member = archive.by_index(nth).map_err(|error| refused(&origin, error))?;
        let array = read(member.take(len), &origin, device, call)?;
        if arrays.insert(name.strip_suffix(".npy").unwrap_or(&name).into(), array).is_some() {
            return Err(origin.damaged("another array has the same name".into()));
        }
    }
    Ok(arrays)
}

/// Writes named arrays to a `.npz` file, without compression. If that fails, a file that was there stays whole.
///
/// ```
/// # use frit::prelude::*;
/// # let (device, folder) = (Device::preferred()?, tempfile::tempdir().unwrap());
/// # let path = folder.path().join("model.npz");
/// let (weights, steps) = (Array::<f32>::ones([2, 3], &device), Array::full((), 7u32, &device));
/// frit::save_npz(&path, [("weights", weights.as_any()), ("steps", steps.as_any())])?;
/// assert_eq!(frit::load_npz(&path, &device)?["weights"].shape()?, [2, 3]);
/// # Ok::<(), frit::Error>(())
/// ```
pub fn save_npz<'a>(
    path: impl AsRef<Path>,
    arrays: impl IntoIterator<Item = (impl AsRef<str>, &'a AnyArray)>,
) -> Result<()> {
    let path = path.as_ref();
    replace(path, |file| {
        if file.metadata().is_ok_and(|metadata| metadata.is_file()) {
            write_members(ZipWriter::new(BufWriter::new(file)), arrays, path)
        } else {
            // A pipe can't go back, so each member's size follows its bytes.
            write_members(ZipWriter::new_stream(BufWriter::new(file)), arrays, path)
        }
    })
}

fn write_members<'a>(
    mut archive: ZipWriter<impl Write + Seek>,
    arrays: impl IntoIterator<Item = (impl AsRef<str>, &'a AnyArray)>,
    path: &Path,
) -> Result<()> {
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    let failed = |error: ZipError| Error::of_file(path, error.into());
    let mut names = BTreeSet::new();
    for (name, array) in arrays {
        let name = format!("{}.npy", name.as_ref());
        let origin = Origin { path, member: Some(&name) };
        if !names.insert(name.clone()) {
            return Err(origin.damaged("another array has the same name".into()));
        }
        archive.start_file(&name, options).map_err(failed)?;
        write(array, &mut archive, &origin)?;
    }
    archive.finish().map_err(failed)?.flush().map_err(|cause| Error::of_file(path, cause))
}
