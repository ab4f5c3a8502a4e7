//! Values that are made at their first use, in a way that a `fork` can't catch half done.
//!
//! PyO3's own cells, and its `intern!`, let other threads run while they hold their lock. A child that one of those forks
//! then waits for that lock for ever. Here threads may race to make the value, and the first to finish keeps it.

use std::sync::OnceLock;

use pyo3::prelude::*;
use pyo3::type_object::PyTypeCheck;

pub struct Once<T>(OnceLock<T>);

impl<T> Once<T> {
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    #[inline]
    pub fn get_or_try_init<E>(&self, make: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
        match self.0.get() {
            Some(value) => Ok(value),
            None => self.initialize(make),
        }
    }

    #[cold]
    #[inline(never)]
    fn initialize<E>(&self, make: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
        let value = make()?;
        Ok(self.0.get_or_init(|| value))
    }

    #[inline]
    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        let Ok(value) = self.get_or_try_init(|| Ok::<_, std::convert::Infallible>(make()));
        value
    }
}

impl Once<Py<PyModule>> {
    pub fn module<'py>(&self, py: Python<'py>, name: &str) -> PyResult<&Bound<'py, PyModule>> {
        Ok(self.get_or_try_init(|| py.import(name).map(Bound::unbind))?.bind(py))
    }
}

impl<T: PyTypeCheck> Once<Py<T>> {
    /// A module's attribute.
    pub fn import<'py>(&self, py: Python<'py>, module: &str, name: &str) -> PyResult<&Bound<'py, T>> {
        let look_up = || PyResult::Ok(py.import(module)?.getattr(name)?.cast_into::<T>()?.unbind());
        Ok(self.get_or_try_init(look_up)?.bind(py))
    }
}

/// Python's interned string for a literal.
macro_rules! intern {
    ($py:expr, $text:expr) => {{
        static STRING: $crate::once::Once<pyo3::Py<pyo3::types::PyString>> = $crate::once::Once::new();
        let py = $py;
        STRING.get_or_init(|| pyo3::types::PyString::intern(py, $text).unbind()).bind(py)
    }};
}
pub(crate) use intern;
