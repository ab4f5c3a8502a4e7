//! The line of the program that is running, for traces.

use pyo3::ffi;
use pyo3::prelude::*;

use crate::once::intern;

/// It is asked under frit's locks, where no finaliser may run, so the collector rests meanwhile.
pub fn current() -> Option<String> {
    Python::try_attach(|py| {
        // SAFETY: the thread is attached.
        let was_collecting = unsafe { ffi::PyGC_Disable() } != 0;
        let line = innermost(py).ok().flatten();
        if was_collecting {
            // SAFETY: as above.
            unsafe { ffi::PyGC_Enable() };
        }
        line
    })?
}

/// The innermost line outside installed packages, or else the innermost outside ours.
fn innermost(py: Python<'_>) -> PyResult<Option<String>> {
    // SAFETY: the thread is attached. The frame is borrowed, or null if there is none.
    let mut next = unsafe { Bound::from_borrowed_ptr_or_opt(py, ffi::PyEval_GetFrame().cast()) };
    let mut installed = None;
    while let Some(frame) = next.filter(|frame| !frame.is_none()) {
        let package =
            frame.getattr(intern!(py, "f_globals"))?.call_method1(intern!(py, "get"), (intern!(py, "__package__"),))?;
        let package = package.extract::<String>().unwrap_or_default();
        if !["frit", "numpy"].contains(&package.split('.').next().unwrap_or_default()) {
            let file = frame.getattr(intern!(py, "f_code"))?.getattr(intern!(py, "co_filename"))?.to_string();
            let line = format!("{file}:{}", frame.getattr(intern!(py, "f_lineno"))?);
            if !(file.contains("site-packages") || file.contains("dist-packages") || file.starts_with("<frozen")) {
                return Ok(Some(line));
            }
            installed.get_or_insert(line);
        }
        next = Some(frame.getattr(intern!(py, "f_back"))?);
    }
    Ok(installed)
}
