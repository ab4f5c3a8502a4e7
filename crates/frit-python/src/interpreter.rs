//! The global interpreter lock, Ctrl-C and `fork`.

use std::any::Any;
use std::cell::Cell;

use frit::embedding::{self, Interpreter};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;

unsafe extern "C" {
    fn PyOS_InterruptOccurred() -> std::ffi::c_int;
}

thread_local!(static STANDSTILL: Cell<Option<Box<dyn Any>>> = const { Cell::new(None) });

fn unattended(work: &mut dyn FnMut()) {
    struct Work<'a>(&'a mut dyn FnMut());
    // SAFETY: `detach` runs it on this thread, and asks for `Send` only to keep Python's objects out. frit knows none.
    unsafe impl Send for Work<'_> {}
    impl Work<'_> {
        fn run(self) {
            (self.0)();
        }
    }
    let work = Work(work);
    Python::attach(|py| py.detach(|| work.run()));
}

/// Whether Ctrl-C has been pressed, and will raise `KeyboardInterrupt`. No handler runs here, under frit's locks.
fn should_stop() -> bool {
    Python::attach(|py| {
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
}

#[pyfunction]
fn before_fork() {
    STANDSTILL.set(Some(embedding::stand_still()));
}

#[pyfunction]
fn after_fork() {
    STANDSTILL.set(None);
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    embedding::set_interpreter(Interpreter { unattended, should_stop });
    let (py, after) = (module.py(), wrap_pyfunction!(after_fork, module)?);
    if cfg!(unix) {
        let hooks = [
            ("before", wrap_pyfunction!(before_fork, module)?),
            ("after_in_parent", after.clone()),
            ("after_in_child", after),
        ];
        py.import("os")?.call_method("register_at_fork", (), Some(&hooks.into_py_dict(py)?))?;
    }
    Ok(())
}
