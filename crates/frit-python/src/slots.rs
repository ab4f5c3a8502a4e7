//! The array type's slots that PyO3 has no attribute for: C's sequence protocol, and the reuse of objects' memory.
//!
//! They join the type's specification in the way that a `#[pymethods]` block does. That is in PyO3's unstable `impl_`,
//! where a change shows as a compile error.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use pyo3::ffi::{self, Py_ssize_t, PyObject, PyType_Slot};
use pyo3::impl_::pyclass::{PyClassImpl, PyClassItems};
use pyo3::prelude::*;

use crate::array::Array;
use crate::attached::Attached;

pyo3::inventory::submit! {
    <Array as PyClassImpl>::Inventory::new(PyClassItems {
        methods: &[],
        slots: &[
            PyType_Slot { slot: ffi::Py_sq_length, pfunc: ffi::PyMapping_Size as ffi::lenfunc as _ },
            PyType_Slot { slot: ffi::Py_sq_item, pfunc: get_item as ffi::ssizeargfunc as _ },
            PyType_Slot { slot: ffi::Py_sq_ass_item, pfunc: set_item as ffi::ssizeobjargproc as _ },
            PyType_Slot { slot: ffi::Py_tp_alloc, pfunc: allocate as ffi::allocfunc as _ },
            PyType_Slot { slot: ffi::Py_tp_free, pfunc: free as ffi::freefunc as _ },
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

/// An expression's temporaries die as fast as they are made, so a few spare objects serve nearly all of them.
const MOST_SPARES: usize = 32;

/// Dead array objects, of which the first `SPARE_COUNT` are kept for reuse, as CPython keeps its lists and tuples.
static SPARES: [Attached<*mut PyObject>; MOST_SPARES] = [const { Attached::new(null_mut()) }; MOST_SPARES];
static SPARE_COUNT: Attached<usize> = Attached::new(0);

/// Gives what `PyType_GenericAlloc` does: a zeroed object that the collector tracks.
unsafe extern "C" fn allocate(class: *mut ffi::PyTypeObject, item_count: Py_ssize_t) -> *mut PyObject {
    // SAFETY: Python calls a slot attached.
    let py = unsafe { Python::assume_attached() };
    let Some(last) = SPARE_COUNT.get(py).checked_sub(1) else {
        // SAFETY: these are the slot's own arguments.
        return unsafe { ffi::PyType_GenericAlloc(class, item_count) };
    };
    SPARE_COUNT.set(py, last);
    let object = SPARES[last].get(py);
    // SAFETY: the type has no subclasses, so the spare was allocated for this one. Nothing else refers to it, and the
    // collector stopped tracking it when it died.
    unsafe {
        object.cast::<<Array as PyClassImpl>::Layout>().write_bytes(0, 1);
        ffi::PyObject_Init(object, class);
        ffi::PyObject_GC_Track(object.cast());
    }
    object
}

unsafe extern "C" fn free(object: *mut c_void) {
    // SAFETY: Python calls a slot attached.
    let py = unsafe { Python::assume_attached() };
    let count = SPARE_COUNT.get(py);
    match SPARES.get(count) {
        Some(spare) => {
            spare.set(py, object.cast());
            SPARE_COUNT.set(py, count + 1);
        }
        // SAFETY: the object is dead, and came from `PyType_GenericAlloc` for a type that the collector knows.
        None => unsafe { ffi::PyObject_GC_Del(object) },
    }
}

/// Checks that PyO3 has made the type as [`allocate`] and [`free`] need it.
pub fn check(py: Python<'_>) {
    let class = py.get_type::<Array>();
    // SAFETY: it is a live type.
    let flags = unsafe { ffi::PyType_GetFlags(class.as_type_ptr()) };
    assert!(flags & ffi::Py_TPFLAGS_HAVE_GC != 0, "the collector must know the array type");
    assert!(flags & ffi::Py_TPFLAGS_BASETYPE == 0, "the array type must have no subclasses");
}
