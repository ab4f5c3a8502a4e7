//! How an array answers `isinstance`.

use frit::DType;
use numpy::PyUntypedArray;
use pyo3::exceptions::PyTypeError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyTuple, PyType};

use super::caller::Caller;
use crate::array::Array;
use crate::once::{Once, intern};

#[pymethods]
impl Array {
    /// The class of NumPy's that this stands for, so that other libraries take it for one of theirs.
    #[getter(__class__)]
    fn apparent_class<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        static SCALARS: Once<Py<PyTuple>> = Once::new();
        let py = this.py();
        let caller = Caller::now(py)?;
        let dtype = this.get().dtype(py);
        let passes = match caller {
            _ if dtype == DType::BF16 => false,
            Caller::Own => false,
            Caller::User => true,
            Caller::Library | Caller::Standard => {
                believers(py)?.call_method1(intern!(py, "on_class_asked"), (this, caller))?.extract()?
            }
        };
        match (passes, this.get().is_scalar) {
            (false, _) => Ok(this.get_type().into_any()),
            (true, true) => SCALARS.import(py, "frit._identity", "SCALAR_CLASSES")?.get_item(dtype as usize),
            (true, false) => Ok(py.get_type::<PyUntypedArray>().into_any()),
        }
    }

    fn _set_shuffled(&self, py: Python<'_>, is_shuffled: bool) {
        self.is_shuffled.set(py, is_shuffled);
    }
}

/// Runs when the shape or the type is asked for. A library that is content with those may pass the array on as it is.
#[inline]
pub fn note_look(x: &Bound<'_, Array>) -> PyResult<()> {
    let py = x.py();
    if Caller::now(py)? == Caller::Library && !x.get().is_scalar && x.get().can_lend(py) {
        believers(py)?.call_method1(intern!(py, "on_looked_at"), (x,))?;
    }
    Ok(())
}

pub fn believers(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: Once<Py<PyModule>> = Once::new();
    MODULE.module(py, "frit._believers")
}

/// Makes the two changes to the array type that Python code can't. The type gets a metaclass. And it says that it has no
/// hash, as NumPy's does, while the slot that hashes scalars stays.
#[pyfunction]
pub fn finish_type(metaclass: &Bound<'_, PyType>) -> PyResult<()> {
    let py = metaclass.py();
    let class = py.get_type::<Array>();
    let size = |class: &Bound<'_, PyType>| class.getattr(intern!(py, "__basicsize__"))?.extract::<usize>();
    if !metaclass.is_subclass_of::<PyType>()? || size(metaclass)? != size(&py.get_type::<PyType>())? {
        return Err(PyTypeError::new_err("the metaclass must be laid out as `type` is"));
    }
    // SAFETY: both metaclasses have one layout, the new one is kept for good, and the type's caches are then cleared.
    unsafe {
        let members =
            Bound::from_owned_ptr_or_err(py, ffi::PyObject_GenericGetDict(class.as_ptr(), std::ptr::null_mut()))?;
        members.set_item("__hash__", py.None())?;
        (*class.as_ptr()).ob_type = metaclass.clone().into_ptr().cast();
        ffi::PyType_Modified(class.as_type_ptr());
    }
    Ok(())
}
