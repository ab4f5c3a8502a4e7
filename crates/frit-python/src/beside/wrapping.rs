//! NumPy's arrays as ours, in the same memory.

use frit::embedding::{self, Dims, Layout};
use frit::{AnyArray, DType};
use numpy::npyffi::{NPY_ARRAY_OWNDATA, NPY_ARRAY_WRITEABLE, PyArrayObject, PyArrayObject_fields};
use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyMemoryView};

use super::copies::bytes_of;
use super::elements::dtype_of;
use super::lending::{Lent, Theirs};
use crate::array::Array;
use crate::device::{Device, host};
use crate::error::OrRaise;
use crate::once::intern;
use crate::view::{Part, View, may_repeat};

/// As many axes as frit's arrays may have.
const MOST_AXES: usize = 32;
/// Copying this much takes no longer than wrapping it, and the copy is aligned as the pool's buffers are.
const MOST_COPIED_BYTES: usize = 16 << 10;
/// A view, a buffer, and the object through which `as_strided` makes its result may all stand before our memory.
const MOST_BASES: usize = 6;

/// The NumPy array that a cell's buffer holds. It lives as long as the cell is shared with it.
pub struct Source(*mut PyArrayObject);

// SAFETY: it is only looked at under the interpreter's lock.
unsafe impl Send for Source {}

impl Source {
    /// Whether NumPy allocated the memory, and ours is the only reference that leads to it.
    pub fn is_alone(&self, py: Python<'_>) -> bool {
        let mut object = self.0.cast::<ffi::PyObject>();
        let array_type = py.get_type::<PyUntypedArray>();
        // SAFETY: each object is held by the one before, and its fields are read only if it is an array.
        unsafe {
            while !object.is_null() && ffi::Py_TYPE(object) == array_type.as_type_ptr() && ffi::Py_REFCNT(object) == 1 {
                let fields = &(*object.cast::<PyArrayObject>()).fields;
                if !fields.weakreflist.is_null() || fields.base.is_null() {
                    return fields.weakreflist.is_null() && fields.flags & NPY_ARRAY_OWNDATA != 0;
                }
                object = fields.base;
            }
        }
        false
    }

    pub fn base<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyAny>> {
        // SAFETY: the array lives, and holds its base.
        unsafe { Bound::from_borrowed_ptr_or_opt(py, (*self.0).fields.base) }
    }
}

pub fn fields<'a>(array: &'a Theirs<'_>) -> &'a PyArrayObject_fields {
    // SAFETY: it is a live array, and no Python code runs while the reference is in use.
    unsafe { &(*array.as_array_ptr()).fields }
}

/// The array's layout in units of so many bytes, if its strides are whole ones.
pub fn layout_of(array: &Theirs<'_>, pitch: usize) -> Option<Layout> {
    let pitch = pitch as isize;
    let stride = |(&extent, &bytes): (&usize, &isize)| match extent {
        0 | 1 => Some(0),
        _ => (bytes % pitch == 0).then(|| bytes / pitch),
    };
    let strides = array.shape().iter().zip(array.strides()).map(stride).collect::<Option<_>>()?;
    Some(Layout { shape: Dims::from_slice(array.shape()), strides, offset: 0 })
}

/// The objects through which an array has its memory, the nearest first.
fn bases<'py>(array: &Theirs<'py>) -> impl Iterator<Item = Bound<'py, PyAny>> {
    let py = array.py();
    let base = move |object: &Bound<'py, PyAny>| match object.cast::<PyUntypedArray>() {
        // SAFETY: the array holds its base.
        Ok(array) => unsafe { Bound::from_borrowed_ptr_or_opt(py, fields(array).base) },
        Err(_) if object.is_exact_instance_of::<PyMemoryView>() => object.getattr(intern!(py, "obj")).ok(),
        Err(_) => object.getattr_opt(intern!(py, "base")).ok().flatten(),
    };
    std::iter::successors(base(array), base).take(MOST_BASES)
}

/// Our memory behind one of NumPy's arrays, if it has any.
pub fn lender<'py>(array: &Theirs<'py>) -> Option<Bound<'py, Lent>> {
    bases(array).find_map(|object| object.cast_into_exact().ok())
}

/// The array as a view of the cell that lent its memory, if it shows whole elements of that, or the same half of each.
fn returned(array: &Theirs<'_>, dtype: DType, is_writable: bool) -> Option<Array> {
    let py = array.py();
    let lent = lender(array)?;
    let owner = lent.get().owner.bind(py);
    let (stored, size) = {
        let cell = owner.get().own_cell(py);
        (cell.value.dtype().ok()?, cell.value.size().ok()?)
    };
    let start = fields(array).data.addr().checked_sub(lent.get().start)?;
    let (dtype, pitch) =
        if (stored, dtype) == (DType::BF16, DType::F32) { (stored, dtype.size()) } else { (dtype, stored.size()) };
    let part = match start % pitch {
        0 if dtype == stored => None,
        0 if dtype == stored.real() => Some(Part::Real),
        rest if dtype == stored.real() && stored.is_complex() && rest == dtype.size() => Some(Part::Imaginary),
        _ => return None,
    };
    let layout = Layout { offset: start / pitch, ..layout_of(array, pitch)? };
    layout.lies_within(size).then(|| Array::of_owner(owner, View { layout, part }, dtype, is_writable))
}

/// Our array on a device, with the elements of NumPy's and the same future: each sees the other's writes. The array
/// comes back if kernels can't work in its memory.
pub fn wrap<'py>(array: Theirs<'py>, device: &frit::Device) -> PyResult<Result<Array, Theirs<'py>>> {
    let py = array.py();
    let is_writable = fields(&array).flags & NPY_ARRAY_WRITEABLE != 0;
    let first = fields(&array).data.cast::<std::ffi::c_void>();
    let dtype =
        dtype_of(&array.dtype()).filter(|dtype| array.ndim() <= MOST_AXES && first.addr().is_multiple_of(dtype.size()));
    let Some((dtype, layout)) = dtype.and_then(|dtype| Some((dtype, layout_of(&array, dtype.size())?))) else {
        return Ok(Err(array));
    };
    let with_flag = |ours: Array| {
        ours.is_writable.set(py, is_writable);
        Ok(Ok(ours))
    };
    if array.is_empty() {
        return with_flag(Array::new(AnyArray::zeros(array.shape(), dtype, device))?);
    } else if is_writable && may_repeat(&layout) {
        return Ok(Err(array));
    } else if let Some(view) = returned(&array, dtype, is_writable) {
        return Ok(Ok(view));
    }
    let source = Source(array.as_array_ptr());
    if is_small(&array, dtype) && source.is_alone(py) {
        return with_flag(Array::new(snapshot(&array, dtype, device)?)?);
    }
    // The bytes of a `bytes` never change, so a GPU needs them only once.
    let is_constant = || array.is_c_contiguous() && bases(&array).any(|base| base.is_exact_instance_of::<PyBytes>());
    if !embedding::is_host(device) && !is_writable && is_constant() {
        return with_flag(Array::new(snapshot(&array, dtype, device)?)?);
    }
    let is_read_only = !is_writable && fields(&array).flags & NPY_ARRAY_OWNDATA == 0;
    let home = if embedding::is_host(device) { device.clone() } else { host()? };
    // SAFETY: the array keeps its memory, and the gaps lie in the same allocation. As with two of NumPy's own arrays,
    // keeping threads' accesses apart is the program's part.
    let mut ours = unsafe { Array::in_memory(first, layout, dtype, &home, array.unbind()) }?;
    {
        let mut cell = ours.own_cell(py);
        let ties = cell.ties_mut();
        ties.source = Some(source);
        ties.bound_for = (home != *device).then(|| device.clone());
        ties.is_read_only = is_read_only;
    }
    ours.device = device.clone();
    with_flag(ours)
}

fn is_small(array: &Theirs<'_>, dtype: DType) -> bool {
    array.len() * dtype.size() <= MOST_COPIED_BYTES && array.is_c_contiguous() && !array.is_empty()
}

/// A copy of a row-major array that isn't empty.
fn snapshot(array: &Theirs<'_>, dtype: DType, device: &frit::Device) -> PyResult<AnyArray> {
    if embedding::is_host(device) && dtype != DType::Bool {
        // SAFETY: the array keeps its bytes, which have no gaps and fill the new one.
        return unsafe {
            let (value, address) = embedding::small::fresh(dtype, array.shape(), device).or_raise()?;
            let bytes = &*bytes_of(array);
            std::ptr::with_exposed_provenance_mut::<u8>(address).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            Ok(value)
        };
    }
    let extents: Dims<isize> = array.shape().iter().map(|&extent| extent as isize).collect();
    // SAFETY: the array keeps its bytes, which have no gaps.
    embedding::from_bytes(unsafe { &*bytes_of(array) }, &extents, dtype, device).or_raise()
}

/// The array's present value on a device, as an operand to use at once.
pub fn operand(array: &Theirs<'_>, device: &frit::Device) -> PyResult<Option<AnyArray>> {
    if let Some(dtype) = dtype_of(&array.dtype()).filter(|&dtype| is_small(array, dtype) && array.ndim() <= MOST_AXES) {
        return snapshot(array, dtype, device).map(Some);
    }
    let Ok(ours) = wrap(array.clone(), device)? else { return Ok(None) };
    let value = ours.stored_value(array.py());
    Ok(Some(if value.device().or_raise()? == *device { value } else { value.to_device(device) }))
}

/// Our array in the memory of NumPy's, or `None` if kernels can't work there.
#[pyfunction]
pub fn from_numpy(array: Theirs<'_>, device: &Device) -> PyResult<Option<Array>> {
    wrap(array, &device.0).map(Result::ok)
}
