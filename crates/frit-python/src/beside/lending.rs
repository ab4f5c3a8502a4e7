//! Our memory as NumPy's arrays, and through the buffer protocol.

use std::ffi::{c_int, c_void};

use frit::{DType, embedding};
use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API};
use numpy::{PyArrayDescrMethods, PyUntypedArray};
use pyo3::exceptions::{PyBufferError, PyKeyboardInterrupt};
use pyo3::ffi;
use pyo3::prelude::*;

use super::copies;
use super::elements::{descriptor, to_scalar};
use crate::array::Array;
use crate::error::OrRaise;
use crate::small;
use crate::view::View;

pub type Theirs<'py> = Bound<'py, PyUntypedArray>;

/// The `base` of a NumPy array that shows a whole cell's elements, or some of them. It keeps their memory, and lets
/// such an array become a view of the cell again.
#[pyclass(module = "frit._frit", frozen)]
pub struct Lent {
    pub owner: Py<Array>,
    /// The address of the cell's first element.
    pub start: usize,
    _memory: Box<dyn Send + Sync>,
}

impl Lent {
    pub fn new<'py>(
        owner: &Bound<'py, Array>,
        start: usize,
        memory: impl Send + Sync + 'static,
    ) -> PyResult<Bound<'py, Self>> {
        Bound::new(owner.py(), Self { owner: owner.clone().unbind(), start, _memory: Box::new(memory) })
    }

    fn of_loan<'py>(owner: &Bound<'py, Array>, loan: frit::Loan) -> PyResult<Bound<'py, Self>> {
        Self::new(owner, loan.as_ptr().expose_provenance(), loan)
    }

    /// The NumPy array for a view of the cell.
    pub fn show<'py>(this: &Bound<'py, Self>, view: &View, dtype: DType, is_writable: bool) -> PyResult<Theirs<'py>> {
        let py = this.py();
        let first = this.get().start + if view.is_empty() { 0 } else { view.start(dtype) };
        // SAFETY: every view lies within its cell, whose memory the base keeps. NumPy takes over the reference to it.
        unsafe {
            let array = new_array(py, view, dtype, std::ptr::with_exposed_provenance_mut(first), is_writable)?;
            match PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), this.clone().into_ptr()) {
                0 => Ok(array),
                _ => Err(PyErr::fetch(py)),
            }
        }
    }
}

/// A NumPy array with a view's shape and strides.
///
/// # Safety
///
/// The elements are at `first` for as long as the array lives. Or that is null and the view has no gaps, and NumPy
/// allocates them.
pub unsafe fn new_array<'py>(
    py: Python<'py>,
    view: &View,
    dtype: DType,
    first: *mut c_void,
    is_writable: bool,
) -> PyResult<Theirs<'py>> {
    let shape = &view.layout.shape;
    let strides = view.strides(dtype);
    let flags = if is_writable && !first.is_null() { NPY_ARRAY_WRITEABLE } else { 0 };
    // SAFETY: the caller's promise. NumPy copies both lists, and takes over the reference to the descriptor.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            descriptor(py, dtype).clone().into_dtype_ptr(),
            shape.len() as c_int,
            shape.as_ptr().cast_mut().cast(),
            strides.as_ptr().cast_mut(),
            first,
            flags,
            std::ptr::null_mut(),
        );
        Ok(Bound::from_owned_ptr_or_err(py, array)?.cast_into_unchecked())
    }
}

/// An array's owner, whose cell has been evaluated. That may take long and run a signal's handler, so no lock is held.
fn evaluated_owner<'py>(x: &Bound<'py, Array>) -> PyResult<Bound<'py, Array>> {
    frit::embedding::make_ready(&x.get().whole_value(x.py())).or_raise().map(|()| Array::owner(x))
}

/// NumPy's array in the memory of one of ours that [can lend](Array::can_lend) it. The cell is shared while that lives.
pub fn lend<'py>(x: &Bound<'py, Array>) -> PyResult<Theirs<'py>> {
    let py = x.py();
    let owner = evaluated_owner(x)?;
    // SAFETY: as with two of NumPy's own arrays, keeping threads' accesses apart is the program's part.
    let loan = unsafe { owner.get().own_cell(py).value.lend() }.or_raise()?;
    Lent::show(&Lent::of_loan(&owner, loan)?, &x.get().view(py), x.get().dtype(py), x.get().is_writable.get(py))
}

/// A read-only array for one call, if [`lend`] would have to copy the memory because a pending expression needs it, or if
/// the array is so small that sharing it would take a good part of the call.
pub fn lend_to_read<'py>(x: &Bound<'py, Array>) -> PyResult<Option<Theirs<'py>>> {
    let is_small = x.get().size(x.py()) <= small::MOST_ELEMENTS.get(x.py());
    let at_hand =
        |cell: &frit::AnyArray, _: Option<&_>| Some((embedding::small::address(cell)?, embedding::alias(cell)));
    if let Some((start, value)) =
        is_small.then(|| x.get().peek(x.py(), at_hand)).flatten().filter(|(_, value)| !embedding::is_shared(value))
    {
        let lent = Lent::new(&Array::owner(x), start, value)?;
        return Lent::show(&lent, &x.get().view(x.py()), x.get().dtype(x.py()), false).map(Some);
    }
    let py = x.py();
    let owner = evaluated_owner(x)?;
    let loan = embedding::lend_to_read(&owner.get().own_cell(py).value).or_raise()?;
    loan.map(|loan| Lent::show(&Lent::of_loan(&owner, loan)?, &x.get().view(py), x.get().dtype(py), false)).transpose()
}

/// What NumPy has in this array's place: a scalar, an array in the same memory, or else a read-only copy.
#[pyfunction]
pub fn as_numpy<'py>(x: &Bound<'py, Array>) -> PyResult<Bound<'py, PyAny>> {
    match x.get() {
        own if own.is_scalar => to_scalar(x.py(), own.only_element(x.py())?),
        own if own.can_lend(x.py()) => lend(x).map(Bound::into_any),
        _ => copies::watched(x).map(Bound::into_any),
    }
}

#[pymethods]
impl Array {
    /// The buffer belongs to NumPy's array for this one, which it keeps alive.
    unsafe fn __getbuffer__(this: Bound<'_, Self>, buffer: *mut ffi::Py_buffer, flags: c_int) -> PyResult<()> {
        let py = this.py();
        let own = this.get();
        if own.dtype(py) == DType::BF16 {
            return Err(PyBufferError::new_err("a buffer can't hold bfloat16; use astype(float32)"));
        } else if flags & ffi::PyBUF_WRITABLE != 0 && !own.can_lend(py) {
            let device = own.device.name();
            return Err(PyBufferError::new_err(format!(
                "an array on {device} can't be written to from the host; use to_device(\"host\")"
            )));
        }
        let theirs = as_numpy(&this).inspect_err(|error| {
            // NumPy drops a buffer's error and tries its next protocol, which must not start the work again.
            if error.is_instance_of::<PyKeyboardInterrupt>(py) {
                // SAFETY: it only marks the signal as pending.
                unsafe { ffi::PyErr_SetInterrupt() };
            }
        })?;
        // SAFETY: Python gives us a buffer to fill.
        match unsafe { ffi::PyObject_GetBuffer(theirs.as_ptr(), buffer, flags) } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(py)),
        }
    }

    /// This tells consumers that the memory lasts only as long as the buffer. It is NumPy's array that is released.
    unsafe fn __releasebuffer__(&self, _buffer: *mut ffi::Py_buffer) {}

    /// The first element's address, which stays valid: the cell is shared from now on, since nobody will say when
    /// they are done with it.
    fn _pin(&self, py: Python<'_>) -> PyResult<usize> {
        let start = self.with_cell(py, |cell, _| {
            // SAFETY: as for `lend`.
            let loan = unsafe { cell.value.lend() }?;
            Ok(cell.ties_mut().pin.insert(loan).as_ptr().expose_provenance())
        });
        Ok(start.or_raise()? + self.view(py).start(self.dtype(py)))
    }
}
