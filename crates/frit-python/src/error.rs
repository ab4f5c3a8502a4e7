//! frit's errors as Python's usual ones.

use frit::Error;
use pyo3::exceptions::{
    PyIndexError, PyKeyboardInterrupt, PyMemoryError, PyOSError, PyRuntimeError, PyTypeError, PyValueError,
};
use pyo3::prelude::*;

pyo3::import_exception!(numpy.exceptions, AxisError);

pyo3::import_exception!(numpy.linalg, LinAlgError);

pyo3::import_exception!(frit._dtypes, UnsupportedError);

/// The error for something that NumPy may have and frit lacks.
#[cold]
pub fn unsupported(what: &str) -> PyErr {
    UnsupportedError::new_err(format!("frit has no {what} for these operands"))
}

pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for frit::Result<T> {
    #[inline]
    fn or_raise(self) -> PyResult<T> {
        self.map_err(exception)
    }
}

#[cold]
fn exception(error: Error) -> PyErr {
    // The traceback tells the line, and the one in the message would be ours.
    let mut message = error.to_string();
    if let Some((what, place)) = message.rsplit_once(" (")
        && place.contains(".rs:")
    {
        message.truncate(what.len());
    }
    match error {
        Error::Shape(_) | Error::Size(_) | Error::MixedDevices(_) | Error::Setting(_) | Error::Format { .. } => {
            PyValueError::new_err(message)
        }
        Error::Singular(_) | Error::Indefinite(_) | Error::NoConvergence(_) => LinAlgError::new_err(message),
        Error::Axis(_) => AxisError::new_err(message),
        Error::Index(_) => PyIndexError::new_err(message),
        Error::Type(_) => PyTypeError::new_err(message),
        Error::OutOfMemory { .. } => PyMemoryError::new_err(message),
        Error::Io { .. } | Error::Cache(_) => PyOSError::new_err(message),
        Error::Interrupted => {
            Python::attach(|py| py.check_signals().err()).unwrap_or_else(|| PyKeyboardInterrupt::new_err(()))
        }
        _ => PyRuntimeError::new_err(message),
    }
}
