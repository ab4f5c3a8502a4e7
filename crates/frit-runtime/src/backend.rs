//! What a back end provides. It only finds and drives its devices: pooling, caching and counting are done for it.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use frit_ir::{Capabilities, DType, Factorisation, Fourier, MatrixProduct, RowSort, Verified};

use crate::foreign::Toolchain;
use crate::{Binding, Device, Error, Limits, Queued};

/// The devices of one back end, whose names are `family:member`.
pub(crate) struct Family {
    pub name: &'static str,
    /// The members that this machine has, best first: at least one.
    pub members: fn() -> Result<Vec<String>, Missing>,
    /// Whether a member may serve a program that names no device: a GPU whose results are the host's.
    pub may_be_default: fn(member: &str) -> bool,
    /// The member that the family's name stands for when it is used alone, if the user chose one.
    pub chosen: fn() -> Result<Option<String>, Error>,
    /// Opens a member, or says why this machine doesn't have it.
    pub open: fn(member: &str) -> Result<Box<dyn Backend>, Missing>,
}

/// Why there is no device to work with.
#[derive(Clone, Debug)]
pub(crate) enum Missing {
    /// The machine has none, for this reason.
    Absent(String),
    /// It has one, which fails.
    Broken(Error),
}

impl From<Error> for Missing {
    fn from(error: Error) -> Self {
        Self::Broken(error)
    }
}

/// Where a pool gets its memory.
pub(crate) trait Allocator {
    /// The most bytes in one allocation, however much is free.
    fn largest(&self) -> usize {
        usize::MAX
    }

    /// Memory aligned to 64 bytes, which is initialised if the host can address it, or `None` if the device is full.
    /// `bytes` isn't zero.
    fn allocate(&self, bytes: usize) -> Result<Option<Allocation>, Error>;
}

/// An open device, which any thread may use.
pub(crate) trait Backend: Allocator + Send + Sync {
    fn description(&self) -> String;

    /// All that decides a binary besides the kernel and our own code: the back end, the target with its features,
    /// each option, and the driver's version. `None` where there is no binary to keep on disk.
    fn identity(&self) -> Option<Vec<String>>;

    fn capabilities(&self) -> Capabilities;

    fn total_memory(&self) -> usize;

    /// Whether new buffers are to be filled with a pattern that shows when an element is read before it is written.
    #[cfg(feature = "testing")]
    fn poisons(&self) -> bool {
        false
    }

    /// The queue that it was opened with.
    fn first_queue(&self) -> Arc<dyn Queue>;

    fn new_queue(&self) -> Result<Arc<dyn Queue>, Error>;

    /// A queue on the application's `CUstream`.
    ///
    /// # Safety
    ///
    /// As for [`Device::on_cuda_stream`].
    unsafe fn on_stream(&self, _stream: usize) -> Result<Arc<dyn Queue>, String> {
        Err("only a CUDA device works on a CUDA stream".into())
    }

    /// Whether its copies are queued, and quick, only with host memory that is [pinned](Self::pin).
    fn needs_pinning(&self) -> bool {
        false
    }

    /// Pins whole pages of the host's for all devices of this back end, until the answer is dropped. `None` if that is refused.
    ///
    /// # Safety
    ///
    /// The pages outlive the answer.
    unsafe fn pin(&self, _address: usize, _bytes: usize) -> Result<Option<Box<dyn Send + Sync>>, Error> {
        Ok(None)
    }

    /// Generates a binary, which doesn't depend on the process that made it, or gives the compiler's message.
    fn compile(&self, kernel: &Verified) -> Result<Vec<u8>, String>;

    /// The code that [`compile`](Self::compile) starts from or gives, for people to read.
    fn listing(&self, kernel: &Verified) -> Result<String, String> {
        Ok(kernel.to_string())
    }

    /// Makes a binary ready to run.
    ///
    /// # Safety
    ///
    /// The binary is what [`compile`](Self::compile) gives for this kernel, here or on a device with the same
    /// [`identity`](Self::identity).
    unsafe fn load(&self, kernel: &Verified, binary: &[u8]) -> Result<Box<dyn Executable>, Error>;

    /// What compiles and loads other people's kernels, if anything does.
    fn toolchain(&self) -> Option<&dyn Toolchain> {
        None
    }

    /// The library that multiplies matrices of this type, if there is one. The first call may load it.
    fn multiplier(&self, _dtype: DType) -> Result<Option<&dyn Multiplier>, Error> {
        Ok(None)
    }

    /// # Safety
    ///
    /// As for [`Device::call_library`].
    unsafe fn sort(&self, _: &RowSort, _: &[u64]) -> Result<(), Error> {
        unreachable!("it has no library that sorts")
    }

    /// # Safety
    ///
    /// As for [`Device::call_library`].
    unsafe fn transform(&self, _: &Fourier, _: [u64; 2]) -> Result<(), Error> {
        unreachable!("it has no library for Fourier transforms")
    }

    /// The library that factorises matrices, if there is one. The first call may load it.
    fn solver(&self) -> Result<Option<&dyn Solver>, Error> {
        Ok(None)
    }

    /// Whether it takes a list of launches as one [graph](Self::graph).
    fn has_graphs(&self) -> bool {
        false
    }

    /// A graph that runs these launches in order.
    fn graph(&self, _launches: &[Queued]) -> Result<Box<dyn Graph>, Error> {
        unreachable!("it has no graphs")
    }

    /// Whether an address can be the device's memory, as far as it can tell. `None` where handles aren't addresses.
    fn reaches(&self, _address: u64) -> Option<bool> {
        None
    }

    /// Waits for the work of the whole process on this device.
    fn synchronize_all(&self) -> Result<(), Error> {
        self.first_queue().synchronize()
    }
}

/// A byte of an allocation.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub handle: u64,
    pub offset: usize,
}

impl Place {
    pub(crate) fn after(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }

    /// On a device whose handles are addresses.
    pub(crate) fn address(self) -> u64 {
        self.handle + self.offset as u64
    }
}

/// An in-order queue, which any thread may use. Its work goes on after it is dropped. What it is given is its back end's.
pub(crate) trait Queue: Any + Send + Sync {
    /// Queues a copy of at least one byte from an exposed address of the host's.
    ///
    /// # Safety
    ///
    /// The destination lies in an allocation of this device. The source stays as it is until the copy is done.
    unsafe fn upload(&self, from: usize, to: Place, bytes: usize) -> Result<(), Error>;

    /// Queues a copy of at least one byte to an exposed address of the host's.
    ///
    /// # Safety
    ///
    /// The source lies in an allocation of this device. Nothing uses or frees the destination until the copy is done.
    unsafe fn download(&self, from: Place, to: usize, bytes: usize) -> Result<(), Error>;

    /// Whether it can copy from the memory of another device's queue, and both can follow each other's markers.
    fn is_peer(&self, _other: &dyn Queue) -> bool {
        false
    }

    /// # Safety
    ///
    /// The ranges lie in allocations of the peer's device, and of this one.
    unsafe fn copy_from_peer(&self, _peer: &dyn Queue, _from: Place, _to: Place, _bytes: usize) -> Result<(), Error> {
        unreachable!("it has no peers")
    }

    /// The moment after all that is queued now.
    fn mark(&self, is_timed: bool) -> Result<Arc<dyn Marker>, Error>;

    /// Has later work wait for a moment of another queue.
    fn follow(&self, marker: &dyn Marker) -> Result<(), Error>;

    /// Waits for all queued work.
    fn synchronize(&self) -> Result<(), Error>;

    /// Its `CUstream`, if it is one.
    fn stream(&self) -> Option<usize> {
        None
    }

    /// Has later work on another `CUstream` wait for what is queued here.
    ///
    /// # Safety
    ///
    /// As for [`Device::precede`].
    unsafe fn precede(&self, _stream: usize) -> Result<(), Error> {
        self.synchronize()
    }

    /// From now until as many calls of [`end_sharing`](Self::end_sharing), the application may use the device's memory.
    fn begin_sharing(&self) -> Result<(), Error> {
        Ok(())
    }

    fn end_sharing(&self) {}
}

/// A moment in a queue.
pub(crate) trait Marker: Any + Send + Sync {
    fn is_done(&self) -> Result<bool, Error>;

    fn wait(&self) -> Result<(), Error>;

    /// The time since another of the same device, or zero if that came later. Both are timed, and done.
    fn elapsed_since(&self, earlier: &dyn Marker) -> Result<Duration, Error>;
}

/// Launches that the driver has been given once, to run any number of times.
pub(crate) trait Graph: Send {
    /// Gives one of them other arguments.
    fn rewrite(&mut self, nth: usize, launch: &Queued) -> Result<(), Error>;

    /// Queues them.
    ///
    /// # Safety
    ///
    /// As for [`Device::launch`], for each. Their kernels are still loaded.
    unsafe fn launch(&self, queue: &dyn Queue) -> Result<(), Error>;
}

/// A library for matrix products.
pub(crate) trait Multiplier {
    fn name(&self) -> &'static str;

    /// Queues a product of the factors at the first two addresses, into the third.
    ///
    /// # Safety
    ///
    /// As for [`Device::call_library`].
    unsafe fn multiply(&self, queue: &dyn Queue, product: &MatrixProduct, addresses: [u64; 3]) -> Result<(), Error>;
}

/// A library for factorisations.
pub(crate) trait Solver {
    fn name(&self) -> &'static str;

    /// Does a job for so many matrices, with workspace from the device's pool.
    ///
    /// # Safety
    ///
    /// As for [`Device::call_library`].
    unsafe fn factorise(
        &self,
        job: &Factorisation,
        batch: usize,
        addresses: &[u64],
        device: &'static Device,
    ) -> Result<(), Error>;
}

/// Device memory.
pub(crate) struct Allocation {
    /// What the back end knows it by: an address, where the device has addresses.
    pub handle: u64,
    /// Frees the memory when it is dropped, but not before the queued work is done.
    pub _owner: Box<dyn Send + Sync>,
}

/// A loaded kernel. It is unloaded when it is dropped, but not before the queued work is done.
pub(crate) trait Executable: Any + Send + Sync {
    /// The limits that were foreseen from the IR, corrected by what the driver says of the compiled kernel.
    fn limits(&self, foreseen: Limits) -> Result<Limits, Error> {
        Ok(foreseen)
    }

    /// Runs some work-groups of the host's machine code on this thread, with packed arguments.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch).
    unsafe fn run(&self, _groups: std::ops::Range<usize>, _arguments: &[u64]) {
        unreachable!("only machine code for the host runs in parts")
    }

    /// Queues a launch of at least one group.
    ///
    /// # Safety
    ///
    /// As for [`Device::launch`], which has checked the arguments' number and device.
    unsafe fn launch(
        &self,
        queue: &dyn Queue,
        groups: u32,
        buffers: &[Binding<'_>],
        scalars: &[u64],
        work: u64,
    ) -> Result<(), Error>;
}
