//! Whether `numpy.errstate` asks for more than a warning. Kernels don't report floating-point errors, so NumPy then runs.

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyNone;

use crate::attached::Attached;
use crate::once::Once;

/// Reads the context variable in which NumPy keeps its error state.
struct Getter {
    method: Py<PyAny>,
    variable: Py<PyAny>,
    /// The method's own C function. Every operation calls it, so the interpreter's way there would show.
    direct: Option<ffi::PyCFunctionFast>,
}

static GETTER: Once<Getter> = Once::new();
/// The last state that was seen, which NumPy never changes and which we hold a reference to, and whether it traps.
static LAST: Attached<(*mut ffi::PyObject, bool)> = Attached::new((std::ptr::null_mut(), false));

#[cold]
fn getter(py: Python<'_>) -> PyResult<Getter> {
    let variable = py.import("numpy._core.umath")?.getattr("_extobj_contextvar")?;
    let method = variable.getattr("get")?;
    let object = method.as_ptr();
    // SAFETY: the flags of a built-in function say which signature its pointer really has.
    let direct = unsafe {
        let is_fast = ffi::PyCFunction_Check(object) != 0 && ffi::PyCFunction_GetFlags(object) == ffi::METH_FASTCALL;
        let function = is_fast.then(|| ffi::PyCFunction_GetFunction(object)).flatten();
        function.map(|function| std::mem::transmute::<ffi::PyCFunction, ffi::PyCFunctionFast>(function))
    };
    Ok(Getter { method: method.unbind(), variable: variable.unbind(), direct })
}

#[inline(always)]
pub fn are_set(py: Python<'_>) -> PyResult<bool> {
    let Getter { method, variable, direct } = GETTER.get_or_try_init(|| getter(py))?;
    // Where the program has set no state, this is the answer, and NumPy's default only warns.
    let unset = PyNone::get(py);
    let state = match direct {
        // SAFETY: this is the call that the interpreter would make, with one argument.
        Some(get) => unsafe { Bound::from_owned_ptr_or_err(py, get(variable.as_ptr(), &mut unset.as_ptr(), 1))? },
        None => method.bind(py).call1((unset,))?,
    };
    match LAST.get(py) {
        _ if state.is_none() => Ok(false),
        (last, traps) if last == state.as_ptr() => Ok(traps),
        _ => remember(state),
    }
}

#[cold]
fn remember(state: Bound<'_, PyAny>) -> PyResult<bool> {
    let py = state.py();
    let modes = py.import("numpy")?.call_method0("geterr")?.call_method0("values")?;
    let traps = modes
        .try_iter()?
        .try_fold(false, |traps, mode| PyResult::Ok(traps || !matches!(mode?.extract::<&str>()?, "ignore" | "warn")))?;
    let (old, _) = LAST.get(py);
    LAST.set(py, (state.into_ptr(), traps));
    // SAFETY: the reference was ours, or is null.
    drop(unsafe { Bound::from_owned_ptr_or_opt(py, old) });
    Ok(traps)
}
