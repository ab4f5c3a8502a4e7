//! The global interpreter lock, Ctrl-C, running out of memory, `fork` and exit.

use std::any::Any;
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use frit::embedding::{self, Interpreter, ReservingAllocator};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyCFunction};

use crate::once::Once;

unsafe extern "C" {
    fn PyOS_InterruptOccurred() -> c_int;
}

/// The same number on every system.
const SIGINT: c_int = 2;

/// Python and NumPy take memory until it is gone, and then expect a `MemoryError` from us too.
#[global_allocator]
static ALLOCATOR: ReservingAllocator = ReservingAllocator;

thread_local! {
    static IS_SIGNALLED: Cell<bool> = const { Cell::new(false) };
    /// What a handler has raised and the program hasn't got yet, and that handler.
    static RAISED: Cell<Option<(PyErr, Py<PyAny>)>> = const { Cell::new(None) };
}
thread_local!(static STANDSTILL: Cell<Option<Box<dyn Any>>> = const { Cell::new(None) });

/// The threads that work without the interpreter, and so may be inside a driver.
static WORKING: AtomicUsize = AtomicUsize::new(0);

/// How long exit waits for them. One that waits for a lock of a thread that Python has stopped never ends.
const PATIENCE: Duration = Duration::from_secs(2);

pub fn allow_threads(work: &mut dyn FnMut()) {
    struct Work<'a>(&'a mut dyn FnMut());
    // SAFETY: `detach` runs it on this thread, and asks for `Send` only to keep Python's objects out. frit knows none.
    unsafe impl Send for Work<'_> {}
    impl Work<'_> {
        fn run(self) {
            struct Done;
            impl Drop for Done {
                fn drop(&mut self) {
                    WORKING.fetch_sub(1, SeqCst);
                }
            }
            WORKING.fetch_add(1, SeqCst);
            let _done = Done;
            (self.0)();
        }
    }
    let work = Work(work);
    Python::attach(|py| py.detach(|| work.run()));
}

/// Whether Ctrl-C waits for its handler. Python tells only the main thread, and only once, so from then on it is we who
/// call the handler: when frit has let go of its locks, or else between the next two instructions.
fn is_signalled() -> bool {
    extern "C" fn handle_later(_: *mut c_void) -> c_int {
        Python::attach(|py| run_handler(py).map_or_else(|error| (error.restore(py), -1).1, |()| 0))
    }
    Python::try_attach(|_| {
        // SAFETY: the thread is attached, and the function uses no argument. If Python has no room for the call, the
        // signal is marked as pending again.
        unsafe {
            if PyOS_InterruptOccurred() != 0 {
                if ffi::Py_AddPendingCall(Some(handle_later), std::ptr::null_mut()) == 0 {
                    IS_SIGNALLED.set(true);
                } else {
                    ffi::PyErr_SetInterrupt();
                }
            }
        }
    });
    IS_SIGNALLED.get()
}

fn run_handler(py: Python<'_>) -> PyResult<()> {
    if !IS_SIGNALLED.replace(false) {
        return Ok(());
    }
    let handler = py.import("_signal")?.call_method1("getsignal", (SIGINT,))?;
    if handler.is_callable() {
        let frame = py.import("sys")?.call_method0("_getframe").ok();
        handler.call1((SIGINT, frame))?;
    }
    Ok(())
}

/// Runs the handler, and says whether it has raised.
fn handle_signal() -> bool {
    Python::attach(|py| {
        let Err(error) = run_handler(py) else { return false };
        raise_at_next_check(py, error).unwrap_or_else(|failure| failure.write_unraisable(py, None));
        true
    })
}

/// Has Python's next check for signals raise `error`. That reaches the program whether frit's call fails or, having only
/// put off some work, succeeds.
fn raise_at_next_check(py: Python<'_>, error: PyErr) -> PyResult<()> {
    // Python doesn't keep a handler alive while it runs, and this one removes itself.
    static RAISE_ONCE: Once<Py<PyCFunction>> = Once::new();
    let raise_once = RAISE_ONCE.get_or_try_init(|| wrap_pyfunction!(raise_once, py).map(Bound::unbind))?;
    let usual = py.import("_signal")?.call_method1("signal", (SIGINT, raise_once))?;
    RAISED.set(Some((error, usual.unbind())));
    // SAFETY: it only marks the signal as pending.
    unsafe { ffi::PyErr_SetInterrupt() };
    Ok(())
}

#[pyfunction]
fn raise_once(py: Python<'_>, _number: c_int, _frame: Py<PyAny>) -> PyResult<()> {
    let Some((error, usual)) = RAISED.take() else { return Ok(()) };
    py.import("_signal")?.call_method1("signal", (SIGINT, usual))?;
    Err(error)
}

/// Runs between Python's end and the drivers', which crash if they are still in use. A daemon thread stops for good
/// when it next wants the interpreter.
extern "C" fn at_exit() {
    let start = Instant::now();
    while WORKING.load(SeqCst) > 0 && start.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(1));
    }
    embedding::drain_devices();
}

#[pyfunction]
fn before_fork() {
    STANDSTILL.set(Some(embedding::stand_still()));
}

#[pyfunction]
fn after_fork() {
    STANDSTILL.set(None);
}

#[pyfunction]
fn in_child() {
    WORKING.store(0, SeqCst);
    after_fork();
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    embedding::set_interpreter(Interpreter { allow_threads, is_signalled, handle_signal, line: crate::lines::current });
    ReservingAllocator::refill();
    // SAFETY: the function uses nothing of Python's, and an extension module is never unloaded.
    if unsafe { ffi::Py_AtExit(Some(at_exit)) } != 0 {
        return Err(pyo3::exceptions::PyImportError::new_err("Python has no room for frit's exit function"));
    }
    let py = module.py();
    at_fork(wrap_pyfunction!(before_fork, py)?, wrap_pyfunction!(after_fork, py)?, wrap_pyfunction!(in_child, py)?)
}

type Hook<'py> = Bound<'py, PyCFunction>;

/// Has Python call these around each `fork`, where the system has one.
pub fn at_fork<'py>(before: Hook<'py>, in_parent: Hook<'py>, in_child: Hook<'py>) -> PyResult<()> {
    if cfg!(unix) {
        let py = before.py();
        let hooks = [("before", before), ("after_in_parent", in_parent), ("after_in_child", in_child)];
        py.import("os")?.call_method("register_at_fork", (), Some(&hooks.into_py_dict(py)?))?;
    }
    Ok(())
}
