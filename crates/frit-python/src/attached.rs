//! State that the interpreter's lock guards. The module declares that it needs that lock.

use std::cell::UnsafeCell;

use pyo3::Python;

/// A value that only a thread with the interpreter's lock reads or replaces. No reference to it is handed out, so
/// releasing the lock later does no harm.
pub struct Attached<T>(UnsafeCell<T>);

// SAFETY: each access takes a `Python`, so one thread at a time makes them. A `T` is dropped under the lock too: in a
// static never, and in a Python object when that dies.
unsafe impl<T> Sync for Attached<T> {}
// SAFETY: as above.
unsafe impl<T> Send for Attached<T> {}

impl<T> Attached<T> {
    pub const fn new(value: T) -> Self {
        Self(UnsafeCell::new(value))
    }

    /// `work` must not run Python code, release the lock or reach this value again.
    #[inline(always)]
    pub fn with<R>(&self, _py: Python<'_>, work: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: no other thread runs, and the reference ends here.
        work(unsafe { &mut *self.0.get() })
    }
}

impl<T: Clone> Attached<T> {
    /// `T::clone` must not run Python code.
    #[inline(always)]
    pub fn get(&self, _py: Python<'_>) -> T {
        // SAFETY: no other thread runs, and the reference ends here.
        unsafe { (*self.0.get()).clone() }
    }

    #[inline(always)]
    pub fn set(&self, _py: Python<'_>, value: T) {
        // SAFETY: as above. The old value is dropped only after the exchange.
        drop(unsafe { self.0.get().replace(value) });
    }
}
