//! NumPy's element types and scalars, from and to ours.

use frit::embedding::Scalar;
use frit::{Complex, DType, f16};
use numpy::npyffi::{self, NpyTypes, PY_ARRAY_API};
use numpy::{PyArrayDescr, PyArrayDescrMethods};
use pyo3::ffi;
use pyo3::prelude::*;

use crate::once::{Once, intern};
use crate::promotion::numpy_name;

/// NumPy's type for one of ours. bfloat16 gets float32, which loses nothing.
pub fn descriptor<'py>(py: Python<'py>, dtype: DType) -> &'py Bound<'py, PyArrayDescr> {
    static DESCRIPTORS: Once<Vec<Py<PyArrayDescr>>> = Once::new();
    let named =
        |&dtype: &DType| PyArrayDescr::new(py, numpy_name(widened(dtype))).expect("NumPy has this type").unbind();
    DESCRIPTORS.get_or_init(|| DType::ALL.iter().map(named).collect())[dtype as usize].bind(py)
}

/// The type in which NumPy gets elements of this one.
pub fn widened(dtype: DType) -> DType {
    if dtype == DType::BF16 { DType::F32 } else { dtype }
}

fn shared_types() -> impl Iterator<Item = DType> {
    DType::ALL.iter().rev().copied().filter(|&dtype| dtype != DType::BF16)
}

/// Our type for one of NumPy's, unless kernels lack it: another byte order, or one with metadata, counts as lacking.
pub fn dtype_of(theirs: &Bound<'_, PyArrayDescr>) -> Option<DType> {
    let py = theirs.py();
    shared_types().find(|&dtype| descriptor(py, dtype).is(theirs)).or_else(|| {
        let is_plain = !theirs.has_fields() && theirs.getattr(intern!(py, "metadata")).is_ok_and(|data| data.is_none());
        let is_same = |ours: &Bound<'_, PyArrayDescr>| ours.kind() == theirs.kind() && ours.is_equiv_to(theirs);
        shared_types().find(|&dtype| is_plain && is_same(descriptor(py, dtype)))
    })
}

#[inline]
pub fn is_numpy_scalar(object: &Bound<'_, PyAny>) -> bool {
    // SAFETY: both are live objects.
    unsafe {
        ffi::PyObject_TypeCheck(object.as_ptr(), npyffi::get_type_object(object.py(), NpyTypes::PyGenericArrType_Type))
            != 0
    }
}

/// Room for any element, aligned for it.
type Bytes = u128;

/// The value of one of NumPy's scalars, if it has a type of ours.
pub fn from_scalar(object: &Bound<'_, PyAny>) -> Option<Scalar> {
    if is_int64(object) {
        // SAFETY: it is a `PyLongScalarObject` or the like, which NumPy's interface defines as a header and then the value.
        return Some(Scalar::of(unsafe { object.as_ptr().add(1).cast::<i64>().read() }));
    } else if !is_numpy_scalar(object) {
        return None;
    }
    let (py, mut bytes): (_, Bytes) = (object.py(), 0);
    let at = (&raw mut bytes).cast::<std::ffi::c_void>();
    // SAFETY: the object is a scalar, and its element is copied and read only once it is known to have this type.
    unsafe {
        let theirs =
            Bound::from_owned_ptr_or_err(py, PY_ARRAY_API.PyArray_DescrFromScalar(py, object.as_ptr()).cast()).ok()?;
        let dtype = dtype_of(theirs.cast_unchecked())?;
        PY_ARRAY_API.PyArray_ScalarAsCtype(py, object.as_ptr(), at);
        macro_rules! read {
            ($($dtype:ident $ty:ty),*) => {
                match dtype {
                    $(DType::$dtype => Scalar::of(at.cast::<$ty>().read()),)*
                    _ => Scalar::of(bytes != 0),
                }
            };
        }
        Some(read!(I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64, F16 f16, F32 f32, F64 f64,
            ComplexF32 Complex<f32>, ComplexF64 Complex<f64>))
    }
}

/// Whether an object is NumPy's `float64` itself, and so a `float` too.
#[inline(always)]
pub fn is_float64(object: &Bound<'_, PyAny>) -> bool {
    static CLASS: Once<usize> = Once::new();
    object.get_type_ptr().addr() == *CLASS.get_or_init(|| class_of(object.py(), DType::F64))
}

/// The same for `int64`, which is what an index from an array is.
#[inline(always)]
fn is_int64(object: &Bound<'_, PyAny>) -> bool {
    static CLASS: Once<usize> = Once::new();
    object.get_type_ptr().addr() == *CLASS.get_or_init(|| class_of(object.py(), DType::I64))
}

fn class_of(py: Python<'_>, dtype: DType) -> usize {
    descriptor(py, dtype).typeobj().as_ptr().addr()
}

/// NumPy's scalar for an element in memory.
///
/// # Safety
///
/// There is an element of this type at the address, and NumPy has that type.
#[inline(always)]
pub unsafe fn scalar_at(py: Python<'_>, address: usize, dtype: DType) -> PyResult<Bound<'_, PyAny>> {
    let element = std::ptr::with_exposed_provenance_mut(address);
    // SAFETY: the caller's promise. NumPy copies the element.
    unsafe {
        let scalar =
            PY_ARRAY_API.PyArray_Scalar(py, element, descriptor(py, dtype).as_dtype_ptr(), std::ptr::null_mut());
        Bound::from_owned_ptr_or_err(py, scalar)
    }
}

pub fn to_scalar(py: Python<'_>, value: Scalar) -> PyResult<Bound<'_, PyAny>> {
    let value = value.cast(widened(value.dtype));
    let bits = value.to_bits();
    // SAFETY: on a little-endian machine the bits start with an element of the type.
    unsafe { scalar_at(py, (&raw const bits).expose_provenance(), value.dtype) }
}
