//! What can go wrong on a device. These messages reach users.

use std::fmt;

/// A failure to open or use a device.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An allocation was refused. The device is still usable.
    #[error(
        "out of memory on {device}: asked for {} with {} in use, and the limit is {}; {}",
        Size(*.requested), Size(*.live), Size(*.limit), memory_advice(*.requested, *.live, *.limit, *.largest)
    )]
    #[non_exhaustive]
    OutOfMemory {
        /// The bytes asked for.
        requested: usize,
        /// The device's memory limit.
        limit: usize,
        /// The bytes in use at the time.
        live: usize,
        /// The most bytes that the device allows in one allocation.
        largest: usize,
        /// The device's name.
        device: String,
    },
    /// The process couldn't get the pages for a kernel's code. The device is still usable.
    #[error("out of memory on {device}: this process can't get {} for a kernel's code; drop arrays", Size(*.bytes))]
    #[non_exhaustive]
    NoRoomForCode {
        /// The size of the code.
        bytes: usize,
        /// The device's name.
        device: String,
    },
    /// The process couldn't get the memory that one of the host's libraries works in. The device is still usable.
    #[error("out of memory on the host: this process can't get {} for a library to work in; drop arrays", Size(*.bytes))]
    #[non_exhaustive]
    NoWorkspace {
        /// The size of the workspace.
        bytes: usize,
    },
    /// An environment variable has a value that can't be used.
    #[error("{variable}={value:?} can't be used: {reason}")]
    #[non_exhaustive]
    Setting {
        /// The variable's name.
        variable: &'static str,
        /// Its value.
        value: String,
        /// What is wrong with it.
        reason: String,
    },
    /// A bundle can't be written.
    #[error("the bundle can't be packed: {reason}")]
    #[non_exhaustive]
    Bundle {
        /// The file, and what is wrong with it.
        reason: String,
    },
    /// The disk cache has no folder that it can use. Kernels run all the same.
    #[error("the kernel cache can't use {reason}; set FRIT_CACHE_DIR to another folder, or FRIT_CACHE_SIZE=0 for none")]
    #[non_exhaustive]
    Cache {
        /// The folder, and what is wrong with it.
        reason: String,
    },
    /// A name stands for no device of this machine.
    #[error("there is no device {name:?}: {reason}; this machine has {}", .available.join(", "))]
    #[non_exhaustive]
    NoDevice {
        /// The name asked for.
        name: String,
        /// Why there is none.
        reason: String,
        /// The names of the devices that exist.
        available: Vec<String>,
    },
    /// A device exists, but frit can't work with it.
    #[error("{device} can't be used: {reason}; choose another device, for example with FRIT_DEVICE=host")]
    #[non_exhaustive]
    Unusable {
        /// The device's name.
        device: String,
        /// What stands in the way.
        reason: String,
    },
    /// A kernel was refused by the verifier, the code generator or the driver's compiler.
    #[error("kernel {kernel} doesn't compile for {device}: {reason}")]
    #[non_exhaustive]
    Compile {
        /// The kernel's name.
        kernel: String,
        /// The device's name.
        device: String,
        /// The compiler's message.
        reason: String,
    },
    /// A compiled function can't run as it is declared or launched.
    #[error("kernel {kernel} can't run on {device}: {reason}")]
    #[non_exhaustive]
    Refused {
        /// The kernel's name.
        kernel: String,
        /// The device's name.
        device: String,
        /// What it needs, and what there is.
        reason: String,
    },
    /// The application's memory or stream can't be used, or ours can't be lent.
    #[error("{device} can't share: {reason}")]
    #[non_exhaustive]
    Sharing {
        /// The device's name.
        device: String,
        /// What stands in the way.
        reason: String,
    },
    /// A kernel did something undefined on a device that checks for it.
    #[error("{reason}")]
    #[non_exhaustive]
    Fault {
        /// Which kernel, and what it did.
        reason: String,
    },
    /// An [`Interruption`](crate::Interruption) has stopped a launch part of the way, or a wait.
    #[error("the evaluation was interrupted")]
    Interrupted,

    /// A call to a driver or to the operating system failed.
    #[error("{call} failed on {device}: {reason}")]
    #[non_exhaustive]
    Driver {
        /// The function that was called.
        call: &'static str,
        /// The device's name.
        device: String,
        /// The driver's message.
        reason: String,
    },
}

fn memory_advice(requested: usize, live: usize, limit: usize, largest: usize) -> String {
    if requested > limit.saturating_sub(live) {
        "drop arrays, work in smaller pieces, or raise FRIT_MEMORY_LIMIT if it is set".into()
    } else if requested > largest {
        format!("the device allows at most {} in one array: work in smaller pieces", Size(largest))
    } else {
        "the rest is taken by other programs, or lies beyond this process's limits: free some, or work in smaller pieces".into()
    }
}

/// A number of bytes, shown exactly and in a unit that people read.
struct Size(usize);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.0)?;
        let power = self.0.max(1).ilog2() as usize / 10;
        if power > 0 {
            let amount = self.0 as f64 / (1usize << (10 * power)) as f64;
            let unit = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power - 1];
            write!(f, " ({} {unit})", (amount * 10.0).round() / 10.0)?;
        }
        Ok(())
    }
}
