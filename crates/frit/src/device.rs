//! The handle on a device, and the settings that have a call.

use std::fmt;
use std::num::NonZeroUsize;
use std::path::Path;

use frit_runtime::MOST_THREADS;

use crate::graph::Queue;
use crate::{Capabilities, Error, Event, Result, Stats};

/// A handle on one in-order queue of a CPU or a GPU. Handles that are opened by the same name are equal.
///
/// ```
/// # use frit::prelude::*;
/// let host = Device::open("host")?;
/// assert_eq!(host, Device::host()?);
/// let x = Array::<f32>::ones(3, &Device::preferred()?).to_device(&host);
/// assert_eq!(x.device()?, host);
/// # Ok::<(), frit::Error>(())
/// ```
pub struct Device(pub(crate) &'static Queue);

impl Device {
    pub(crate) fn of(opened: Result<&'static frit_runtime::Device, frit_runtime::Error>) -> Result<Self> {
        opened.map(|device| Self::at(Queue::of(device, None))).map_err(Error::of_device)
    }

    /// Another handle on a queue that is open.
    #[inline(always)]
    pub(crate) fn at(queue: &'static Queue) -> Self {
        queue.hold();
        Self(queue)
    }

    /// The device that `FRIT_DEVICE` names, else the best GPU that is exact and has `f64`, else the host.
    pub fn preferred() -> Result<Self> {
        match std::env::var("FRIT_DEVICE") {
            Ok(name) if is_automatic(&name) => Self::open(&name),
            _ => Self::of(frit_runtime::Device::preferred()),
        }
    }

    /// The CPU, with the instruction set that `FRIT_HOST_ISA` names, else the best that it has.
    pub fn host() -> Result<Self> {
        Self::open("host")
    }

    /// A device by name: `host`, `host:avx512`, `host:avx2`, `host:neon`, `host:portable`, `cuda`, `cuda:1`, `opencl:0` and so on.
    ///
    /// `auto` keeps its arrays on the host, and moves work to the best GPU and back where that pays. `auto:cuda:1` names the GPU.
    pub fn open(name: &str) -> Result<Self> {
        if !is_automatic(name) {
            return Self::of(frit_runtime::Device::open(name));
        }
        if let Some((_, gpu)) = name.split_once(':')
            && Self::open(gpu)?.0.is_host
        {
            return Err(Error::Setting(format!("the device after `auto:` must be a GPU, and {gpu} isn't")));
        }
        Ok(Self::at(Queue::of(Self::host()?.0.device, Some(name))))
    }

    /// Another queue of the same device, with the same memory, kernels and counters. Its work may overlap that of the others, and
    /// threads with a queue each don't take turns. It closes once its handles and its arrays are dropped.
    ///
    /// An operation runs on the queue of its first array, and may take others from any of the device's. frit keeps their uses in
    /// order.
    ///
    /// ```
    /// # use frit::prelude::*;
    /// # let device = Device::preferred()?;
    /// let other = device.new_queue()?;
    /// let x = Array::<f32>::ones(4, &device) * 2.0;
    /// let y = Array::<f32>::ones(4, &other) + &x;
    /// assert_eq!((y.device()?, y.to_vec()?), (other, vec![3.0; 4]));
    /// # Ok::<(), frit::Error>(())
    /// ```
    pub fn new_queue(&self) -> Result<Self> {
        // SAFETY: no stream is given.
        unsafe { self.0.open(None) }.map(Self)
    }

    /// Marks the work that this queue has been given so far. Pending arrays aren't part of that: [`eval`](crate::eval) them first.
    pub fn event(&self) -> Result<Event> {
        if self.0.is_host {
            self.synchronize()?;
        }
        self.0.device.event().map(Event).map_err(Error::of_device)
    }

    /// The devices that have this one's work and memory.
    fn parts(&self) -> impl Iterator<Item = &'static frit_runtime::Device> {
        self.0.first().ended_loans.reclaim(self.0.first().device);
        crate::graph::free_spares();
        std::iter::once(self.0.device).chain(self.0.gpu_in_use())
    }

    /// The host, and every CUDA and OpenCL device that can be used. One GPU may be there in both ways.
    pub fn all() -> Result<Vec<Self>> {
        frit_runtime::Device::all().map_err(Error::of_device)?.into_iter().map(Ok).map(Self::of).collect()
    }

    /// Every device by name, opened or with the reason why not. A back end without devices is listed by its own name,
    /// such as `cuda`.
    pub fn survey() -> Vec<(String, Result<Self>)> {
        frit_runtime::Device::survey().into_iter().map(|(name, opened)| (name, Self::of(opened))).collect()
    }

    /// The name that opens this very device, such as `host:avx512` or `cuda:0`.
    pub fn name(&self) -> &str {
        self.0.name()
    }

    /// The device's limits and traits.
    pub fn capabilities(&self) -> &Capabilities {
        self.0.device.capabilities()
    }

    /// Waits for all work on this queue. Reading an array waits by itself.
    pub fn synchronize(&self) -> Result<()> {
        self.0.synchronize()
    }

    /// Counts of the device's work and memory so far.
    pub fn stats(&self) -> Stats {
        self.parts().fold(Stats::default(), |sum, part| sum + part.stats())
    }

    /// Starts [`Stats::peak_bytes`] anew, from the bytes in use now.
    pub fn reset_peak(&self) {
        self.parts().for_each(frit_runtime::Device::reset_peak);
    }

    /// Caps the memory that frit takes on this device, as `FRIT_MEMORY_LIMIT` does; `None` lifts the cap.
    pub fn set_memory_limit(&self, bytes: Option<usize>) {
        self.0.device.set_memory_limit(bytes);
    }

    /// Gives the memory that is kept for reuse back to the system.
    pub fn trim(&self) {
        self.0.first().tables.clear();
        for part in self.parts() {
            part.end_finished_copies();
            part.trim();
        }
    }
}

pub(crate) fn is_automatic(name: &str) -> bool {
    name.split(':').next() == Some("auto")
}

impl Clone for Device {
    #[inline(always)]
    fn clone(&self) -> Self {
        Self::at(self.0)
    }
}

impl Drop for Device {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.release();
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Device {}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.name()).finish()
    }
}

/// The name and what the device is.
impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name(), self.0.device.description())
    }
}

/// Sets the number of threads that host kernels run on, from 1 to 4,096, as `FRIT_THREADS` does. No result depends on it.
///
/// ```
/// frit::set_threads(3)?;
/// assert_eq!(frit::threads()?, 3);
/// assert!(frit::set_threads(0).is_err());
/// # Ok::<(), frit::Error>(())
/// ```
pub fn set_threads(threads: usize) -> Result<()> {
    let refusal = || Error::Setting(format!("set_threads takes a number from 1 to {MOST_THREADS}, not {threads}"));
    NonZeroUsize::new(threads).filter(|_| threads <= MOST_THREADS).map(frit_runtime::set_threads).ok_or_else(refusal)
}

/// Starts a trace of every plan, compilation, copy and kernel, as `FRIT_PROFILE` does; `None` ends it. Perfetto opens
/// the file. While it is written, each launch is waited for.
pub fn set_profile(file: Option<&Path>) -> Result<()> {
    frit_runtime::set_profile(file).map_err(|cause| Error::of_file(file.unwrap_or(Path::new("")), cause))
}

/// The number of threads that host kernels run on.
pub fn threads() -> Result<usize> {
    frit_runtime::threads().map_err(Error::of_device)
}
