//! DLPack 1: memory that is shared with other libraries, in both directions. Python's side reads the options.

use std::ffi::{CStr, c_void};

use frit::embedding::{self, Dims, Layout};
use frit::{AnyArray, DType, Loan};
use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;

use crate::array::Array;
use crate::device::Device;
use crate::error::OrRaise;
use crate::promotion::of_code;
use crate::view::may_repeat;

const READ_ONLY: u64 = 1;
const IS_COPY: u64 = 2;

#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device: [i32; 2],
    ndim: i32,
    dtype: DataType,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

#[derive(PartialEq)]
#[repr(C)]
struct DataType {
    code: u8,
    bits: u8,
    lanes: u16,
}

#[repr(C)]
struct Legacy {
    tensor: Tensor,
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
}

#[repr(C)]
struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
    flags: u64,
    tensor: Tensor,
}

/// The two structures that a capsule may hold.
trait Managed: Sized + 'static {
    /// The capsule's name, before and after a consumer has taken it.
    const NAMES: [&CStr; 2];

    fn new(tensor: Tensor, flags: u64) -> Self;
    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)>;
    /// The tensor and its flags, unless the version is one that we don't know.
    fn contents(&self) -> Option<(&Tensor, u64)>;
}

impl Managed for Legacy {
    const NAMES: [&CStr; 2] = [c"dltensor", c"used_dltensor"];

    fn new(tensor: Tensor, _: u64) -> Self {
        Self { tensor, context: std::ptr::null_mut(), deleter: Some(release::<Self>) }
    }

    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)> {
        self.deleter
    }

    fn contents(&self) -> Option<(&Tensor, u64)> {
        // It can't say whether it may be written to, and JAX's may not.
        Some((&self.tensor, READ_ONLY))
    }
}

impl Managed for Versioned {
    const NAMES: [&CStr; 2] = [c"dltensor_versioned", c"used_dltensor_versioned"];

    fn new(tensor: Tensor, flags: u64) -> Self {
        Self { version: [1, 0], context: std::ptr::null_mut(), deleter: Some(release::<Self>), flags, tensor }
    }

    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)> {
        self.deleter
    }

    fn contents(&self) -> Option<(&Tensor, u64)> {
        (self.version[0] == 1).then_some((&self.tensor, self.flags))
    }
}

fn data_type(dtype: DType) -> DataType {
    let code = match dtype {
        DType::Bool => 6,
        DType::BF16 => 4,
        _ if dtype.is_complex() => 5,
        _ if dtype.is_float() => 2,
        _ => u8::from(!dtype.is_signed()),
    };
    DataType { code, bits: (8 * dtype.size()) as u8, lanes: 1 }
}

/// What we hand out. The consumer sees only the first field.
#[repr(C)]
struct Export<M> {
    managed: M,
    _numbers: Vec<i64>,
    device: frit::Device,
    loan: Loan,
    /// The stream on which the consumer may have queued work, if it has named one.
    stream: Option<usize>,
}

unsafe extern "C" fn release<M>(managed: *mut M) {
    // SAFETY: only `export` names this deleter, for a box of this type, and a consumer calls it once.
    let export = unsafe { Box::from_raw(managed.cast::<Export<M>>()) };
    embedding::end_loan(&export.device, export.loan, export.stream);
}

/// A structure that is ours to delete.
struct Owned<M: Managed>(*mut M);

// SAFETY: DLPack's deleters may be called on any thread.
unsafe impl<M: Managed> Send for Owned<M> {}

impl<M: Managed> Drop for Owned<M> {
    fn drop(&mut self) {
        // SAFETY: the structure is valid until this one call of its deleter.
        unsafe { (*self.0).deleter().inspect(|deleter| deleter(self.0)) };
    }
}

unsafe extern "C" fn destroy_capsule<M: Managed>(capsule: *mut ffi::PyObject) {
    // SAFETY: a capsule that still has its first name has found no consumer, and so owns its structure.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, M::NAMES[0].as_ptr()) == 1 {
            drop(Owned(ffi::PyCapsule_GetPointer(capsule, M::NAMES[0].as_ptr()).cast::<M>()));
        }
    }
}

fn export<'py, M: Managed>(
    x: &Bound<'py, Array>,
    device: &frit::Device,
    place: [i32; 2],
    flags: u64,
    stream: Option<usize>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = x.py();
    let own = x.get();
    let view = own.view(py);
    let dtype = own.dtype(py);
    // This may take long and run a signal's handler, so no lock is held.
    frit::eval(own.whole_value(py)).or_raise()?;
    // SAFETY: keeping the two libraries' accesses apart is the program's part of the protocol.
    let lend = |value: &mut AnyArray| unsafe { value.lend() };
    let loan = own.with_cell(py, |cell, _| cell.move_to(device).and_then(|()| lend(&mut cell.value))).or_raise()?;

    // Some consumers tell a row-major array by all its strides, even those of the axes that don't move.
    let shape = &view.layout.shape;
    let bytes = view.strides(dtype);
    let usual = |axis: usize| shape[axis + 1..].iter().map(|&extent| extent.max(1) as i64).product();
    let strides = (0..shape.len())
        .map(|axis| if view.is_empty() { usual(axis) } else { bytes[axis] as i64 / dtype.size() as i64 });
    let numbers: Vec<i64> = shape.iter().map(|&extent| extent as i64).chain(strides).collect();
    let tensor = Tensor {
        data: loan.as_ptr().wrapping_byte_add(if view.is_empty() { 0 } else { view.start(dtype) }),
        device: place,
        ndim: shape.len() as i32,
        dtype: data_type(dtype),
        shape: numbers.as_ptr(),
        strides: numbers[shape.len()..].as_ptr(),
        byte_offset: 0,
    };
    let export = Export { managed: M::new(tensor, flags), _numbers: numbers, device: device.clone(), loan, stream };
    let owned = Owned(Box::into_raw(Box::new(export)).cast::<M>());
    // SAFETY: the name is static, and the capsule owns the structure once it exists.
    let capsule = unsafe {
        Bound::from_owned_ptr_or_err(
            py,
            ffi::PyCapsule_New(owned.0.cast(), M::NAMES[0].as_ptr(), Some(destroy_capsule::<M>)),
        )
    }?;
    std::mem::forget(owned);
    Ok(capsule)
}

/// A capsule for an array's memory, whose values `stream` waits for. The device is the array's, or an automatic one's GPU.
#[pyfunction]
fn to_capsule<'py>(
    x: &Bound<'py, Array>,
    device: &Device,
    place: [i32; 2],
    is_versioned: bool,
    is_copy: bool,
    stream: Option<usize>,
) -> PyResult<Bound<'py, PyAny>> {
    let flags = if x.get().is_writable.get(x.py()) { 0 } else { READ_ONLY } | if is_copy { IS_COPY } else { 0 };
    let export = if is_versioned { export::<Versioned> } else { export::<Legacy> };
    let capsule = export(x, &device.0, place, flags, stream)?;
    // SAFETY: the protocol has the consumer name a stream of its own.
    stream.map_or(Ok(()), |stream| unsafe { embedding::precede(&device.0, stream) }).or_raise()?;
    Ok(capsule)
}

fn import<M: Managed>(capsule: &Bound<'_, PyAny>, device: &frit::Device) -> PyResult<Option<Array>> {
    let object = capsule.as_ptr();
    let [name, used] = M::NAMES.map(CStr::as_ptr);
    // SAFETY: a capsule of this name holds such a structure, which renaming it makes ours.
    let owned = unsafe {
        if ffi::PyCapsule_IsValid(object, name) != 1 {
            return Ok(None);
        }
        let owned = Owned(ffi::PyCapsule_GetPointer(object, name).cast::<M>());
        ffi::PyCapsule_SetName(object, used);
        owned
    };
    // SAFETY: it lives as long as `owned`.
    let (tensor, flags) =
        unsafe { &*owned.0 }.contents().ok_or_else(|| PyBufferError::new_err("frit knows only version 1 of DLPack"))?;
    let Some(&dtype) = DType::ALL.iter().find(|&&dtype| data_type(dtype) == tensor.dtype) else {
        let DataType { code, bits, lanes } = tensor.dtype;
        return Err(PyBufferError::new_err(format!(
            "frit has no type with DLPack's code {code}, {bits} bits and {lanes} lanes"
        )));
    };
    // SAFETY: each list has a number for every axis.
    let numbers = |list: *const i64| (0..tensor.ndim as usize).map(move |axis| unsafe { *list.add(axis) } as isize);
    let shape: Dims = numbers(tensor.shape).map(|extent| extent as usize).collect();
    let strides = (!tensor.strides.is_null()).then(|| numbers(tensor.strides).collect());
    let first = tensor.data.wrapping_byte_add(tensor.byte_offset as usize);
    let memory = Foreign { first, shape, strides, dtype, is_read_only: flags & READ_ONLY != 0 };
    // SAFETY: the producer keeps the memory until its deleter is called.
    unsafe { memory.wrap(capsule.py(), device, owned) }.map(Some)
}

/// An array of another library's, as a protocol describes it.
struct Foreign {
    first: *mut c_void,
    shape: Dims,
    /// In elements. Without them it is row-major.
    strides: Option<Dims<isize>>,
    dtype: DType,
    is_read_only: bool,
}

impl Foreign {
    /// # Safety
    ///
    /// The elements, and the gaps between them, are there until `owner` is dropped.
    unsafe fn wrap(self, py: Python<'_>, device: &frit::Device, owner: impl Send + 'static) -> PyResult<Array> {
        let Self { first, shape, strides, dtype, is_read_only } = self;
        if shape.contains(&0) {
            return Array::new(AnyArray::zeros(&shape[..], dtype, device));
        }
        let mut layout = Layout::contiguous(&shape);
        if let Some(strides) = strides {
            layout.strides =
                strides.into_iter().zip(&shape).map(|(stride, &extent)| if extent > 1 { stride } else { 0 }).collect();
        }
        let is_read_only = is_read_only || may_repeat(&layout);
        // SAFETY: the caller's promise.
        let array = unsafe { Array::in_memory(first, layout, dtype, device, owner) };
        let array = array.map_err(|error| PyBufferError::new_err(error.value(py).to_string()))?;
        array.is_writable.set(py, !is_read_only);
        array.own_cell(py).ties_mut().is_read_only = is_read_only;
        Ok(array)
    }
}

/// An array in the memory that `owner` describes by `__cuda_array_interface__`, once the work queued on it is done.
#[pyfunction]
fn from_address(
    owner: Bound<'_, PyAny>,
    address: usize,
    is_read_only: bool,
    shape: Vec<usize>,
    strides: Option<Vec<isize>>,
    code: usize,
    device: &Device,
) -> PyResult<Array> {
    if strides.as_ref().is_some_and(|strides| strides.len() != shape.len()) {
        return Err(PyBufferError::new_err("the strides don't fit the shape"));
    }
    embedding::synchronize_all(&device.0).or_raise()?;
    let first = std::ptr::with_exposed_provenance_mut(address);
    let memory =
        Foreign { first, shape: shape.into(), strides: strides.map(Dims::from), dtype: of_code(code)?, is_read_only };
    // SAFETY: the protocol has the memory live as long as the object that describes it.
    unsafe { memory.wrap(owner.py(), &device.0, owner.clone().unbind()) }
}

/// An array in the memory of a capsule, which is on this device.
#[pyfunction]
fn from_capsule(capsule: &Bound<'_, PyAny>, device: &Device) -> PyResult<Array> {
    let array = import::<Versioned>(capsule, &device.0)?
        .map_or_else(|| import::<Legacy>(capsule, &device.0), |array| Ok(Some(array)))?;
    array.ok_or_else(|| PyBufferError::new_err("__dlpack__ gave no capsule, or one that has been used"))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(to_capsule, module)?)?;
    module.add_function(wrap_pyfunction!(from_address, module)?)?;
    module.add_function(wrap_pyfunction!(from_capsule, module)?)
}
