//! The array type's slots that PyO3 has no attribute for: C's sequence protocol.
//!
//! They join the type's specification in the way that a `#[pymethods]` block does. That is in PyO3's unstable `impl_`,
//! where a change shows as a compile error.

use std::ffi::c_int;
use std::ptr::null_mut;

use pyo3::ffi::{self, Py_ssize_t, PyObject, PyType_Slot};
use pyo3::impl_::pyclass::{PyClassImpl, PyClassItems};

use crate::array::Array;

pyo3::inventory::submit! {
    <Array as PyClassImpl>::Inventory::new(PyClassItems {
        methods: &[],
        slots: &[
            PyType_Slot { slot: ffi::Py_sq_length, pfunc: ffi::PyMapping_Size as ffi::lenfunc as _ },
            PyType_Slot { slot: ffi::Py_sq_item, pfunc: get_item as ffi::ssizeargfunc as _ },
            PyType_Slot { slot: ffi::Py_sq_ass_item, pfunc: set_item as ffi::ssizeobjargproc as _ },
        ],
    })
}

/// The index that the caller of a sequence function gave, or null after an error.
///
/// Python has added the length to a negative one. If it is still negative it is out of range, and `__getitem__` would
/// count it from the end a second time.
///
/// # Safety
///
/// The thread is attached, and `array` is a live object.
unsafe fn given_index(array: *mut PyObject, index: Py_ssize_t) -> *mut PyObject {
    // SAFETY: the caller's promises.
    unsafe {
        let added = if index < 0 { ffi::PyMapping_Size(array) } else { 0 };
        if added < 0 { null_mut() } else { ffi::PyLong_FromSsize_t(index.saturating_sub(added)) }
    }
}

unsafe extern "C" fn get_item(array: *mut PyObject, index: Py_ssize_t) -> *mut PyObject {
    // SAFETY: Python calls a slot attached and with live objects, and the key's reference is ours.
    unsafe {
        let key = given_index(array, index);
        if key.is_null() {
            return null_mut();
        }
        let item = ffi::PyObject_GetItem(array, key);
        ffi::Py_DECREF(key);
        item
    }
}

/// A null value asks for the item to be deleted.
unsafe extern "C" fn set_item(array: *mut PyObject, index: Py_ssize_t, value: *mut PyObject) -> c_int {
    // SAFETY: as for `get_item`.
    unsafe {
        let key = given_index(array, index);
        if key.is_null() {
            return -1;
        }
        let status =
            if value.is_null() { ffi::PyObject_DelItem(array, key) } else { ffi::PyObject_SetItem(array, key, value) };
        ffi::Py_DECREF(key);
        status
    }
}
