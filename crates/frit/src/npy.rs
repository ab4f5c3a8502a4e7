//! NumPy's `.npy` files. Any byte order and either axis order is read; what is written is row-major and native.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::Path;

use ndarray_npy::npy::header::{Header, Layout, ReadHeaderError};

use crate::error::Call;
use crate::graph::Node;
use crate::{AnyArray, Array, DType, Device, Element, Error, Result, shape};

const NATIVE_ORDER: char = if cfg!(target_endian = "big") { '>' } else { '<' };
/// The bytes that are moved at a time, so that a file needs no second copy in memory.
const PIECE_BYTES: usize = 1 << 22;

/// NumPy's code for a type, without the byte order.
fn type_code(dtype: DType) -> String {
    let kind = match dtype {
        DType::Bool => 'b',
        _ if dtype.is_float() => 'f',
        _ if dtype.is_signed() => 'i',
        _ => 'u',
    };
    format!("{kind}{}", dtype.size())
}

/// The type that a header describes, and whether its bytes must be swapped; or why frit can't read it.
fn element_type(header: &Header) -> Result<(DType, bool), String> {
    let Some(descriptor) = header.type_descriptor.as_string() else {
        return Err(format!("it holds records, {}; save each field as an array of its own", header.type_descriptor));
    };
    let code = descriptor.trim_start_matches(['<', '>', '|', '=']);
    if let Some(&dtype) = DType::ALL.iter().find(|&&dtype| type_code(dtype) == code) {
        return Ok((dtype, descriptor.starts_with(['<', '>']) && !descriptor.starts_with(NATIVE_ORDER)));
    }
    let held = match code.chars().next() {
        Some('O') => "Python objects",
        Some('S' | 'U') => "strings",
        Some('M' | 'm') => "dates or durations",
        Some('c') => "complex numbers",
        _ => "elements",
    };
    Err(format!("it holds {held} of NumPy's type {descriptor:?}; frit reads bool, integers, float32 and float64"))
}

impl AnyArray {
    /// Reads a `.npy` file, of any type that frit has.
    #[track_caller]
    pub fn load(path: impl AsRef<Path>, device: &Device) -> Result<Self> {
        let (path, call) = (path.as_ref(), Call::new("load"));
        let failed = |cause| Error::of_file(path, cause);
        let damaged = |reason| Error::Format { path: path.into(), reason };

        let mut file = BufReader::new(File::open(path).map_err(failed)?);
        let header = Header::from_reader(&mut file).map_err(|error| match error {
            ReadHeaderError::Io(cause) if cause.kind() != io::ErrorKind::UnexpectedEof => failed(cause),
            ReadHeaderError::Io(_) => damaged("it isn't a whole .npy file: it ends before its header does".into()),
            ReadHeaderError::Parse(cause) => damaged(format!("it isn't a .npy file, or is damaged: {cause}")),
        })?;
        let (dtype, swapped) = element_type(&header).map_err(damaged)?;
        shape::check_size(&header.shape, dtype, call).map_err(|error| damaged(error.to_string()))?;
        let bytes = header.shape.iter().product::<usize>() * dtype.size();
        let held =
            file.get_ref().metadata().map_err(failed)?.len().saturating_sub(file.stream_position().map_err(failed)?);
        if held < bytes as u64 {
            let shape = &header.shape;
            return Err(damaged(format!(
                "it is cut short: {dtype} {shape:?} takes {bytes} bytes, and it holds {held}"
            )));
        }

        let mut buffer = device.0.device.allocate(bytes).map_err(Error::of_device)?;
        let mut piece = vec![0; bytes.min(PIECE_BYTES)];
        for offset in (0..bytes).step_by(PIECE_BYTES) {
            let piece = &mut piece[..PIECE_BYTES.min(bytes - offset)];
            file.read_exact(piece).map_err(failed)?;
            if dtype == DType::Bool {
                piece.iter_mut().for_each(|byte| *byte = (*byte != 0).into());
            } else if swapped {
                piece.chunks_exact_mut(dtype.size()).for_each(<[u8]>::reverse);
            }
            buffer.write(offset, piece).map_err(Error::of_device)?;
        }
        let stored = |shape| Self::new(Ok(Node::of_buffer(device.0, dtype, shape, buffer)));
        Ok(match header.layout {
            Layout::Standard => stored(header.shape.into()),
            Layout::Fortran => stored(header.shape.into_iter().rev().collect()).transpose(),
        })
    }

    /// Writes a `.npy` file. If that fails, a file that was there stays whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, node) = (path.as_ref(), self.node()?);
        let failed = |cause| Error::of_file(path, cause);
        let (buffer, first) = node.queue.evaluator().storage(node)?;
        let order = if node.dtype.size() == 1 { '|' } else { NATIVE_ORDER };
        let type_descriptor = format!("'{order}{}'", type_code(node.dtype)).parse().expect("a string literal");
        let header = Header { type_descriptor, layout: Layout::Standard, shape: node.shape.to_vec() };

        // Saving to a link changes the file that it points to.
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path)).map_err(failed)?;
        if let Ok(old) = fs::metadata(&target) {
            file.as_file().set_permissions(old.permissions()).map_err(failed)?;
        }
        file.write_all(&header.to_bytes().expect("a header of at most 32 axes")).map_err(failed)?;
        let mut piece = vec![0; node.bytes().min(PIECE_BYTES)];
        for offset in (0..node.bytes()).step_by(PIECE_BYTES) {
            let piece = &mut piece[..PIECE_BYTES.min(node.bytes() - offset)];
            buffer.read(first * node.dtype.size() + offset, piece).map_err(Error::of_device)?;
            file.write_all(piece).map_err(failed)?;
        }
        file.persist(target).map(drop).map_err(|error| failed(error.error))
    }
}

impl<T: Element> Array<T> {
    /// Reads a `.npy` file that holds `T`. For a file of any type, use [`AnyArray::load`] and then `cast`.
    #[track_caller]
    pub fn load(path: impl AsRef<Path>, device: &Device) -> Result<Self> {
        let array = AnyArray::load(&path, device)?;
        let (held, wanted) = (array.dtype()?, T::DTYPE);
        if held != wanted {
            let reason = format!("it holds {held}, not {wanted}; to convert it, use AnyArray::load and then cast");
            return Err(Error::Format { path: path.as_ref().into(), reason });
        }
        Ok(array.typed())
    }

    /// Writes a `.npy` file. If that fails, a file that was there stays whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.as_any().save(path)
    }
}
