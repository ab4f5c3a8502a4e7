//! The global interpreter lock, Ctrl-C, `fork` and exit.

use std::any::Any;
use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use frit::embedding::{self, Interpreter};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;

unsafe extern "C" {
    fn PyOS_InterruptOccurred() -> std::ffi::c_int;
}

thread_local!(static STANDSTILL: Cell<Option<Box<dyn Any>>> = const { Cell::new(None) });

/// The threads that work without the interpreter, and so may be inside a driver.
static WORKING: AtomicUsize = AtomicUsize::new(0);

/// How long exit waits for them. One that waits for a lock of a thread that Python has stopped never ends.
const PATIENCE: Duration = Duration::from_secs(2);

fn unattended(work: &mut dyn FnMut()) {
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

/// Whether Ctrl-C has been pressed, and will raise `KeyboardInterrupt`. No handler runs here, under frit's locks.
fn should_stop() -> bool {
    Python::try_attach(|py| {
        // SAFETY: the thread is attached.
        if unsafe { PyOS_InterruptOccurred() } == 0 {
            return false;
        }
        let raises = py.import("_signal").and_then(|signal| {
            Ok(signal
                .call_method1("getsignal", (signal.getattr("SIGINT")?,))?
                .is(signal.getattr("default_int_handler")?))
        });
        // SAFETY: it only marks the signal as pending again.
        unsafe { ffi::PyErr_SetInterrupt() };
        raises.unwrap_or(false)
    })
    .unwrap_or(false)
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
    embedding::set_interpreter(Interpreter { unattended, should_stop });
    // SAFETY: the function uses nothing of Python's, and an extension module is never unloaded.
    if unsafe { ffi::Py_AtExit(Some(at_exit)) } != 0 {
        return Err(pyo3::exceptions::PyImportError::new_err("Python has no room for frit's exit function"));
    }
    let py = module.py();
    if cfg!(unix) {
        let hooks = [
            ("before", wrap_pyfunction!(before_fork, module)?),
            ("after_in_parent", wrap_pyfunction!(after_fork, module)?),
            ("after_in_child", wrap_pyfunction!(in_child, module)?),
        ];
        py.import("os")?.call_method("register_at_fork", (), Some(&hooks.into_py_dict(py)?))?;
    }
    Ok(())
}
