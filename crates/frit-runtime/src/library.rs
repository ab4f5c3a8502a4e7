//! Drivers that are C libraries: their functions, their strings, and the process that may call them.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::{Error, fork};

/// Drivers run a C compiler on the thread that calls them, whose own stack may be small.
const COMPILER_STACK_BYTES: usize = 64 << 20;

/// Defines `Driver`, which has these functions as fields. Their signatures must be those of the library's header.
macro_rules! functions {
    (
        $($name:ident($($argument:ty),*) -> $result:ty;)*
        $(#[optional] $newer:ident($($its_argument:ty),*) -> $its_result:ty;)*
    ) => {
        #[expect(non_snake_case, reason = "the names are the driver's")]
        pub(super) struct Driver {
            $(pub $name: unsafe extern "system" fn($($argument),*) -> $result,)*
            $(pub $newer: Option<unsafe extern "system" fn($($its_argument),*) -> $its_result>,)*
            _library: libloading::Library,
        }

        impl Driver {
            /// Fails with the name of a function that the library lacks.
            fn bind(library: libloading::Library) -> Result<Self, &'static str> {
                Ok(Self {
                    // SAFETY: the signatures are the header's, and the library stays loaded beside them.
                    $($name: *unsafe { library.get(stringify!($name)) }.map_err(|_| stringify!($name))?,)*
                    // SAFETY: likewise.
                    $($newer: unsafe { library.get(stringify!($newer)) }.ok().map(|function| *function),)*
                    _library: library,
                })
            }
        }
    };
}
pub(crate) use functions;

/// The text that a driver left in a buffer.
pub(crate) fn text_in(buffer: &[u8]) -> String {
    String::from_utf8_lossy(buffer.split(|&byte| byte == 0).next().unwrap_or_default()).trim().into()
}

/// Calls a driver's compiler for a device, on a stack that is large enough.
pub(crate) fn on_compiler_thread<T: Send>(
    device: &str,
    work: impl FnOnce() -> Result<T, Error> + Send,
) -> Result<T, Error> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(COMPILER_STACK_BYTES).spawn_scoped(scope, work);
        let failure = |error| Error::Driver { call: "spawn", device: device.into(), reason: format!("{error}") };
        thread.map_err(failure)?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// The process that started a driver. In its forked children, calls may hang on its locks.
pub(crate) struct Owner {
    driver: &'static str,
    /// One more than the process's [generation](fork::generation), or 0.
    started_in: AtomicU32,
}

impl Owner {
    pub(crate) const fn new(driver: &'static str) -> Self {
        Self { driver, started_in: AtomicU32::new(0) }
    }

    /// Makes this process the owner, unless an ancestor is.
    pub(crate) fn claim(&self, device: &str) -> Result<(), Error> {
        self.check(device)?;
        fork::start_counting();
        self.started_in.store(fork::generation() + 1, Relaxed);
        Ok(())
    }

    /// Fails if an ancestor is the owner.
    #[inline]
    pub(crate) fn check(&self, device: &str) -> Result<(), Error> {
        let started_in = self.started_in.load(Relaxed);
        if started_in == 0 || started_in == fork::generation() + 1 {
            return Ok(());
        }
        let reason = format!(
            "this process was forked from one that had started {}, which doesn't survive a fork \
             (spawn the process instead, or fork earlier)",
            self.driver
        );
        Err(Error::Unusable { device: device.into(), reason })
    }
}
