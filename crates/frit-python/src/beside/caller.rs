//! Whose code is calling, which decides whether it gets frit's arrays or NumPy's. `frit._callers` has the rule for packages.

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use crate::attached::Attached;
use crate::once::{Once, intern};

#[pyclass(module = "frit._frit", frozen, eq, from_py_object)]
#[derive(Clone, Copy, PartialEq)]
pub enum Caller {
    /// The package itself. Its scalars stay lazy, and its errors go up to the call that came from outside.
    Own,
    /// A program, or a library in plain Python.
    User,
    /// A library with compiled code, which may need real NumPy arrays.
    Library,
    /// Such a library that follows the array API standard, in which a scalar is an array of the same namespace.
    Standard,
}

/// The addresses of some modules' globals, each in the slot that it hashes to. They are never dereferenced, and hold no
/// reference: that would keep a program's variables alive at exit.
static KNOWN: [Attached<(usize, Caller)>; 64] = [const { Attached::new((0, Caller::User)) }; 64];

impl Caller {
    /// The owner of the innermost Python frame.
    #[inline]
    pub fn now(py: Python<'_>) -> PyResult<Self> {
        // SAFETY: the thread is attached. The result is borrowed from the frame, or null if there is none.
        let globals = unsafe { ffi::PyEval_GetGlobals() };
        let slot = &KNOWN[(globals.addr() >> 6) % KNOWN.len()];
        match slot.get(py) {
            (address, caller) if address == globals.addr() => Ok(caller),
            // SAFETY: as above.
            _ => unsafe { Bound::from_borrowed_ptr_or_opt(py, globals) }
                .map_or(Ok(Self::User), |globals| Self::of(&globals, slot)),
        }
    }

    #[inline(never)]
    fn of(globals: &Bound<'_, PyAny>, slot: &Attached<(usize, Self)>) -> PyResult<Self> {
        static CALLERS: Once<Py<PyModule>> = Once::new();
        let py = globals.py();
        // Code that `exec` runs has globals that may die at any time, and belongs to no package.
        let names = globals.cast::<PyDict>()?;
        if !names.contains(intern!(py, "__spec__"))? {
            return Ok(Self::User);
        }
        let (caller, lasts) = match caller_by_name(names)? {
            Some(caller) => (caller, true),
            None => {
                let callers = CALLERS.module(py, "frit._callers")?;
                callers.call_method1(intern!(py, "lasting_caller_of"), (names,))?.extract()?
            }
        };
        if lasts {
            slot.set(py, (globals.as_ptr().addr(), caller));
        }
        Ok(caller)
    }

    /// Whether a scalar on the host should be one of NumPy's.
    #[inline]
    pub fn wants_numpys_scalars(self) -> bool {
        matches!(self, Self::User | Self::Library)
    }
}

/// The kind of the module that has these globals, unless it is a part of someone else's package.
#[pyfunction]
pub fn caller_by_name(names: &Bound<'_, PyDict>) -> PyResult<Option<Caller>> {
    let py = names.py();
    let Some(name) = names.get_item(intern!(py, "__name__"))? else { return Ok(None) };
    let Ok(name) = name.cast::<PyString>() else { return Ok(None) };
    let name = name.to_string_lossy();
    Ok(match name.split_once('.').map_or(&*name, |(package, _)| package) {
        "frit" => Some(Caller::Own),
        // It asks for an array's class on behalf of compiled code.
        "abc" => Some(Caller::Library),
        package if package == name && !names.contains(intern!(py, "__path__"))? => Some(Caller::User),
        _ => None,
    })
}

/// Has every caller looked up again.
#[pyfunction]
pub fn forget_callers(py: Python<'_>) {
    KNOWN.iter().for_each(|slot| slot.set(py, (0, Caller::User)));
}
