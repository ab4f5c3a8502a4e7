//! NumPy's copies of arrays whose memory it can't reach: those on a GPU, and those of bfloat16.
//!
//! A copy that stands where NumPy would share memory is read-only, so that no write is lost. It is also *watched*:
//! each write to its cell fills it again, so that it never shows old values.

use frit::embedding::{self, Dims};
use frit::{AnyArray, DType};
use numpy::PyUntypedArrayMethods;
use numpy::npyffi::NPY_ARRAY_WRITEABLE;
use pyo3::prelude::*;
use pyo3::types::PyWeakrefReference;

use super::elements::widened;
use super::fallback;
use super::lending::{Theirs, new_array};
use crate::array::Array;
use crate::error::OrRaise;
use crate::order;
use crate::view::View;

pub struct WatchedCopy {
    /// It owns its memory, so NumPy's views of it keep it alive.
    array: Py<PyWeakrefReference>,
    view: View,
}

/// The memory of an array that has no gaps and no negative strides.
pub fn bytes_of(array: &Theirs<'_>) -> *mut [u8] {
    let len = array.len() * numpy::PyArrayDescrMethods::itemsize(&array.dtype());
    // SAFETY: it is a live array.
    std::ptr::slice_from_raw_parts_mut(unsafe { (*array.as_array_ptr()).fields.data }.cast(), len)
}

pub fn make_read_only(array: &Theirs<'_>) {
    // SAFETY: it is a live array, and this is all that `PyArray_CLEARFLAGS` does.
    unsafe { (*array.as_array_ptr()).fields.flags &= !NPY_ARRAY_WRITEABLE };
}

/// Fills an array that was made by [`copy_of`] for the same view.
fn fill(array: &Theirs<'_>, value: &AnyArray, view: &View) -> PyResult<()> {
    let stored = value.cast(widened(value.dtype().or_raise()?)).permute_dims(&order::of_copy(&view.layout)[..]);
    let len = stored.size().or_raise()? * stored.dtype().or_raise()?.size();
    let bytes = bytes_of(array);
    // Its holder may have resized it.
    if len != bytes.len() {
        return Ok(());
    }
    // SAFETY: the array owns these bytes, and the caller holds it.
    embedding::read_bytes(&stored, unsafe { &mut *bytes }).or_raise()
}

/// A new array with what a view shows, and its axes in the same order.
pub fn copy_of<'py>(py: Python<'py>, value: &AnyArray, view: &View) -> PyResult<Theirs<'py>> {
    let dtype: DType = widened(value.dtype().or_raise()?);
    let order: Dims = order::of_copy(&view.layout);
    let dense = View { layout: order::layout(&view.layout.shape, &order), part: None };
    // SAFETY: the layout has no gaps.
    let array = unsafe { new_array(py, &dense, dtype, std::ptr::null_mut(), true) }?;
    fill(&array, value, view).map(|()| array)
}

/// A NumPy array with a copy of the elements, from any device. bfloat16 becomes float32, which loses nothing.
#[pyfunction]
pub fn to_numpy<'py>(x: &Bound<'py, Array>) -> PyResult<Theirs<'py>> {
    copy_of(x.py(), &x.get().stored_value(x.py()), &x.get().view(x.py()))
}

/// The watched copies of an array's cell that are still alive.
fn alive<'py>(py: Python<'py>, x: &Array) -> Vec<(Theirs<'py>, View)> {
    x.with_cell(py, |cell, _| {
        let mut found = Vec::new();
        cell.ties_mut().copies.retain(|copy| {
            let array = copy.array.bind(py).upgrade().and_then(|array| array.cast_into().ok());
            array.map(|array| found.push((array, copy.view.clone()))).is_some()
        });
        found
    })
}

/// Makes a copy of a view of the array's cell read-only, and keeps it up to date.
pub fn watch(x: &Array, array: &Theirs<'_>, view: View) -> PyResult<()> {
    make_read_only(array);
    if !embedding::is_host(&x.device) {
        fallback::tell(array.py(), "note_copy", (array,))?;
    }
    let copy = WatchedCopy { array: PyWeakrefReference::new(array)?.unbind(), view };
    x.with_cell(array.py(), |cell, _| cell.ties_mut().copies.push(copy));
    Ok(())
}

/// A read-only copy that follows the array. One serves all who ask for the same view, so their number costs nothing.
pub fn watched<'py>(x: &Bound<'py, Array>) -> PyResult<Theirs<'py>> {
    let py = x.py();
    let own = x.get();
    if !embedding::is_host(&own.device) {
        fallback::tell(py, "warn_of_download", (own.device.name(),))?;
    }
    let view = own.view(py);
    let array = match alive(py, own).into_iter().find(|(_, shown)| *shown == view) {
        // Another library may have written to the GPU's memory.
        Some((array, _)) => fill(&array, &own.stored_value(py), &view).map(|()| array)?,
        None => to_numpy(x).and_then(|array| watch(own, &array, view).map(|()| array))?,
    };
    Ok(array.call_method0("view")?.cast_into()?)
}

/// Fills the copies of an array's cell again, after a write.
#[cold]
pub fn refresh(py: Python<'_>, x: &Array) -> PyResult<()> {
    alive(py, x)
        .iter()
        .try_for_each(|(array, view)| fill(array, &x.with_cell(py, |cell, _| view.read(&cell.value)), view))
}
