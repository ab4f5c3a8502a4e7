//! Errors, and the call that a mistake is blamed on.

use std::panic::Location;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

/// A result whose error is frit's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A mistake in a program, or a failure of a device or a file.
///
/// The message of a mistake names the operation and the caller's file and line. `Debug` shows the message too, so
/// that it is what `main` prints when it returns an error.
///
/// ```
/// # use frit::prelude::*;
/// # let device = Device::preferred()?;
/// let sum = Array::<f32>::ones(3, &device) + Array::<f32>::ones(4, &device);
/// assert!(matches!(sum.exp().to_vec(), Err(frit::Error::Shape(_))));
/// # Ok::<(), frit::Error>(())
/// ```
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Shapes that don't fit each other or the operation, or an empty axis where a value is needed.
    #[error("{0}")]
    Shape(String),
    /// An axis that doesn't exist, or is given twice.
    #[error("{0}")]
    Axis(String),
    /// An index out of range, or a slice that makes no sense.
    #[error("{0}")]
    Index(String),
    /// Element types that don't fit each other or the operation.
    #[error("{0}")]
    Type(String),
    /// An array with too many elements or axes.
    #[error("{0}")]
    Size(String),
    /// Operands on different devices.
    #[error("{0}")]
    MixedDevices(String),
    /// A matrix that has no inverse: elimination has met a pivot of exactly zero.
    #[error("{0}")]
    Singular(String),
    /// A matrix that isn't positive definite.
    #[error("{0}")]
    Indefinite(String),
    /// Eigenvalues or singular values that weren't found, as for a matrix with a NaN or an infinity.
    #[error("{0}")]
    NoConvergence(String),
    /// A kernel that can't be built, or can't run on this device or in this grid.
    #[error("{0}")]
    Kernel(String),
    /// Races that [`Function::check`](crate::Function::check) has found.
    #[error("{0}")]
    Race(String),
    /// Something that a [captured](crate::capture) closure can't do, such as reading a value.
    #[error("{0}")]
    Capture(String),
    /// An allocation was refused. Existing arrays and the device are unharmed.
    #[error("{message}")]
    #[non_exhaustive]
    OutOfMemory {
        /// The bytes asked for.
        requested: usize,
        /// The device's limit, in bytes.
        limit: usize,
        /// Both, in words.
        message: String,
    },
    /// A setting, or an environment variable, whose value can't be used.
    #[error("{0}")]
    Setting(String),
    /// A device that is missing or has failed.
    #[error("{0}")]
    Device(String),
    /// A folder that the disk cache can't use, or a bundle that can't be packed. Only the calls in [`cache`](crate::cache) give this.
    #[error("{0}")]
    Cache(String),
    /// An evaluation that Python's Ctrl-C has stopped. Every array still has its value.
    #[error("the evaluation was interrupted")]
    #[doc(hidden)]
    Interrupted,

    /// A file that can't be read or written.
    #[error("{}: {cause}", .path.display())]
    #[non_exhaustive]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: Arc<io::Error>,
    },
    /// A file that doesn't hold what it should.
    #[error("{}: {reason}", .path.display())]
    #[non_exhaustive]
    Format {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Error {
    pub(crate) fn of_device(error: frit_runtime::Error) -> Self {
        let message = error.to_string();
        match error {
            frit_runtime::Error::OutOfMemory { requested, limit, .. } => {
                Self::OutOfMemory { requested, limit, message }
            }
            frit_runtime::Error::NoRoomForCode { bytes, .. } | frit_runtime::Error::NoWorkspace { bytes, .. } => {
                Self::OutOfMemory { requested: bytes, limit: 0, message }
            }
            frit_runtime::Error::Interrupted => Self::Interrupted,
            frit_runtime::Error::Setting { .. } => Self::Setting(message),
            frit_runtime::Error::Cache { .. } | frit_runtime::Error::Bundle { .. } => Self::Cache(message),
            frit_runtime::Error::Compile { .. } | frit_runtime::Error::Refused { .. } => Self::Kernel(message),
            _ => Self::Device(message),
        }
    }

    pub(crate) fn of_file(path: &Path, cause: io::Error) -> Self {
        Self::Io { path: path.into(), cause: Arc::new(cause) }
    }
}

/// An operation, and where the user's program calls it.
#[derive(Clone, Copy)]
pub struct Call {
    name: &'static str,
    location: &'static Location<'static>,
}

impl Call {
    #[track_caller]
    #[inline]
    pub(crate) fn new(name: &'static str) -> Self {
        let location = Location::caller();
        if frit_runtime::is_profiling() {
            crate::lines::note_call(location);
        }
        Self { name, location }
    }

    /// An error of some `kind` that blames this call.
    #[cold]
    pub(crate) fn error(self, kind: fn(String) -> Error, what: fmt::Arguments<'_>) -> Error {
        kind(format!("{what} in {} ({}:{})", self.name, self.location.file(), self.location.line()))
    }
}

/// Returns an error of the given kind, blamed on a call.
macro_rules! refuse {
    ($call:expr, $kind:ident, $($what:tt)*) => {
        return Err($call.error($crate::Error::$kind, format_args!($($what)*)))
    };
}
pub(crate) use refuse;
