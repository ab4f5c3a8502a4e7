//! What a trace may take for granted. An implementation that only reads a value to rule out a rare case, such as a warning, can
//! be traced as if that case never came. The kernels check it, and where it does come the call takes the usual way.

use std::cell::RefCell;

use frit::AnyArray;
use frit::embedding::small;
use pyo3::prelude::*;

use crate::array::Array;

thread_local! {
    /// There is a list only while a shortcut that runs at once is being traced.
    static ASSUMED: RefCell<Option<Vec<AnyArray>>> = const { RefCell::new(None) };
}

/// A trace's result, and the conditions under which it is right.
pub(super) fn gathering<T>(trace: impl FnOnce() -> T) -> (T, Vec<AnyArray>) {
    let before = ASSUMED.replace(Some(Vec::new()));
    let result = trace();
    (result, ASSUMED.replace(before).unwrap_or_default())
}

/// Whether a trace takes it for granted that all of an array is true. If not, the caller has to read it.
#[pyfunction]
pub(super) fn assumes(py: Python<'_>, condition: &Array) -> PyResult<bool> {
    if ASSUMED.with_borrow(Option::is_none) {
        return Ok(false);
    }
    let condition = condition.value(py)?;
    let is_traced = small::is_traced(&condition);
    ASSUMED.with_borrow_mut(|assumed| assumed.as_mut().filter(|_| is_traced).map(|assumed| assumed.push(condition)));
    Ok(is_traced)
}
