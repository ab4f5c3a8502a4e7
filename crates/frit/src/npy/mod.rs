//! NumPy's `.npy` files. Any byte order and either axis order is read; what is written is row-major and native.

mod archive;
mod replace;

use std::fs::File;
use std::io::{self, BufReader, Read, Take, Write};
use std::path::Path;

use ndarray_npy::npy::header::{Header, Layout, ReadHeaderError};

pub use archive::{load_npz, save_npz};

use crate::error::Call;
use crate::graph::Node;
use crate::{AnyArray, Array, DType, Device, Element, Error, Result, shape};

const NATIVE_ORDER: char = if cfg!(target_endian = "big") { '>' } else { '<' };
/// The bytes that are moved at a time, so that a file needs no second copy in memory.
const PIECE_BYTES: usize = 1 << 22;

/// A file, or a member of an archive, that errors are blamed on.
struct Origin<'a> {
    path: &'a Path,
    member: Option<&'a str>,
}

impl Origin<'_> {
    fn damaged(&self, reason: String) -> Error {
        let place = self.member.map(|name| format!("in {name:?}: ")).unwrap_or_default();
        Error::Format { path: self.path.into(), reason: place + &reason }
    }

    /// What doesn't come from the system comes from a decoder.
    fn failed(&self, cause: io::Error) -> Error {
        match cause.raw_os_error() {
            Some(_) => Error::of_file(self.path, cause),
            None => self.damaged(format!("it is damaged: {cause}")),
        }
    }
}

/// NumPy's code for a type, without the byte order.
fn type_code(dtype: DType) -> Option<String> {
    let kind = match dtype {
        DType::BF16 => return None,
        _ if dtype.is_complex() => 'c',
        DType::Bool => 'b',
        _ if dtype.is_float() => 'f',
        _ if dtype.is_signed() => 'i',
        _ => 'u',
    };
    Some(format!("{kind}{}", dtype.size()))
}

/// The type that a header describes, and whether its bytes must be swapped; or why frit can't read it.
fn element_type(header: &Header) -> Result<(DType, bool), String> {
    let Some(descriptor) = header.type_descriptor.as_string() else {
        return Err(format!("it holds records, {}; save each field as an array of its own", header.type_descriptor));
    };
    let code = descriptor.trim_start_matches(['<', '>', '|', '=']);
    if let Some(&dtype) = DType::ALL.iter().find(|&&dtype| type_code(dtype).as_deref() == Some(code)) {
        return Ok((dtype, descriptor.starts_with(['<', '>']) && !descriptor.starts_with(NATIVE_ORDER)));
    }
    let held = match code.chars().next() {
        Some('O') => "Python objects",
        Some('S' | 'U') => "strings",
        Some('M' | 'm') => "dates or durations",

        _ => "elements",
    };
    Err(format!(
        "it holds {held} of NumPy's type {descriptor:?}; frit reads bool, integers, float16 to float64, complex64 and complex128"
    ))
}

/// Reads an array from a source whose limit is its true length.
fn read(mut source: Take<impl Read>, origin: &Origin, device: &Device, call: Call) -> Result<AnyArray> {
    // From version 2 on a header may claim 4 GiB for itself, which its reader would allocate.
    let mut start = Vec::new();
    source.by_ref().take(12).read_to_end(&mut start).map_err(|cause| origin.failed(cause))?;
    let claim =
        start.strip_prefix(b"\x93NUMPY").filter(|rest| matches!(rest, [2 | 3, ..])).and_then(|rest| rest.last_chunk());
    let header = match claim.map(|&bytes| u32::from_le_bytes(bytes)) {
        Some(len) if u64::from(len) > source.limit() => Err(ReadHeaderError::Io(io::ErrorKind::UnexpectedEof.into())),
        _ => Header::from_reader(&mut start.as_slice().chain(&mut source)),
    };
    let header = header.map_err(|error| match error {
        ReadHeaderError::Io(cause) if cause.kind() != io::ErrorKind::UnexpectedEof => origin.failed(cause),
        ReadHeaderError::Io(_) => origin.damaged("it isn't a whole .npy file: it ends before its header does".into()),
        ReadHeaderError::Parse(cause) => origin.damaged(format!("it isn't a .npy file, or is damaged: {cause}")),
    })?;
    let (dtype, swapped) = element_type(&header).map_err(|reason| origin.damaged(reason))?;
    shape::check_size(&header.shape, dtype, call).map_err(|error| origin.damaged(error.to_string()))?;
    let shape = &header.shape;
    let held = source.limit();
    let bytes = shape.iter().product::<usize>() * dtype.size();
    if held < bytes as u64 {
        return Err(
            origin.damaged(format!("it is cut short: {dtype} {shape:?} takes {bytes} bytes, and it holds {held}"))
        );
    }

    let mut buffer = device.0.device.allocate(bytes).map_err(Error::of_device)?;
    let mut piece = vec![0; bytes.min(PIECE_BYTES)];
    for offset in (0..bytes).step_by(PIECE_BYTES) {
        let piece = &mut piece[..PIECE_BYTES.min(bytes - offset)];
        source.read_exact(piece).map_err(|cause| origin.failed(cause))?;
        if dtype == DType::Bool {
            piece.iter_mut().for_each(|byte| *byte = (*byte != 0).into());
        } else if swapped {
            piece.chunks_exact_mut(dtype.real().size()).for_each(<[u8]>::reverse);
        }
        buffer.write(offset, piece).map_err(Error::of_device)?;
    }
    let stored = |shape| AnyArray::new(Ok(Node::of_buffer(device.0, dtype, shape, buffer)));
    Ok(match header.layout {
        Layout::Standard => stored(header.shape.into()),
        Layout::Fortran => stored(header.shape.into_iter().rev().collect()).transpose(),
    })
}

fn write(array: &AnyArray, sink: &mut impl Write, origin: &Origin) -> Result<()> {
    let node = array.node()?;
    let failed = |cause| Error::of_file(origin.path, cause);
    let Some(code) = type_code(node.dtype) else {
        return Err(
            origin.damaged(format!("NumPy's format has no {}; cast the array to f32, which loses nothing", node.dtype))
        );
    };
    let (buffer, first) = node.queue.evaluator().storage(node)?;
    node.queue.wait_interruptibly()?;
    let order = if node.dtype.size() == 1 { '|' } else { NATIVE_ORDER };
    let type_descriptor = format!("'{order}{code}'").parse().expect("a string literal");
    let header = Header { type_descriptor, layout: Layout::Standard, shape: node.shape.to_vec() };
    sink.write_all(&header.to_bytes().expect("a header of at most 32 axes")).map_err(failed)?;
    let mut piece = vec![0; node.bytes().min(PIECE_BYTES)];
    for offset in (0..node.bytes()).step_by(PIECE_BYTES) {
        let piece = &mut piece[..PIECE_BYTES.min(node.bytes() - offset)];
        buffer.read(first * node.dtype.size() + offset, piece).map_err(Error::of_device)?;
        sink.write_all(piece).map_err(failed)?;
    }
    Ok(())
}

impl AnyArray {
    /// Reads a `.npy` file, of any type that frit has.
    #[track_caller]
    pub fn load(path: impl AsRef<Path>, device: &Device) -> Result<Self> {
        let origin = Origin { path: path.as_ref(), member: None };
        let opened = File::open(origin.path).and_then(|file| Ok((file.metadata()?.len(), file)));
        let (len, file) = opened.map_err(|cause| Error::of_file(origin.path, cause))?;
        read(BufReader::new(file).take(len), &origin, device, Call::new("load"))
    }

    /// Writes a `.npy` file. If that fails, a file that was there stays whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        replace::replace(path.as_ref(), |file| write(self, file, &Origin { path: path.as_ref(), member: None }))
    }
}

impl<T: Element> Array<T> {
    /// Reads a `.npy` file that holds `T`. For a file of any type, use [`AnyArray::load`] and then `cast`.
    #[track_caller]
    pub fn load(path: impl AsRef<Path>, device: &Device) -> Result<Self> {
        let array = AnyArray::load(&path, device)?;
        let held = array.dtype()?;
        let wanted = T::DTYPE;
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
