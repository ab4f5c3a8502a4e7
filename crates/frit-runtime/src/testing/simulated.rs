//! A GPU's capabilities on the host's interpreter, so that a GPU's schedules can be tested where there is none.

use std::sync::Mutex;

use frit_ir::{Capabilities, Verified};

use crate::backend::{Allocation, Allocator, Backend, Executable, Missing};
use crate::{Buffer, Error, host};

pub(crate) const NAME: &str = "simulated-gpu";

/// Few enough that small arrays already take the schedules that a real GPU uses for large ones.
const COMPUTE_UNITS: u32 = 4;

static COMPILED: Mutex<Vec<Verified>> = Mutex::new(Vec::new());

/// The kernels that `simulated-gpu` has compiled since the last call.
pub fn take_simulated_kernels() -> Vec<Verified> {
    std::mem::take(&mut COMPILED.lock().expect("nothing panics under this lock"))
}

/// Fills a buffer with ones, which are a NaN in both float types and so spread to whatever reads them.
pub(crate) fn poison(mut buffer: Buffer) -> Result<Buffer, Error> {
    static ONES: [u8; 4096] = [0xff; _];
    for start in (0..buffer.len()).step_by(ONES.len()) {
        buffer.write(start, &ONES[..ONES.len().min(buffer.len() - start)])?;
    }
    Ok(buffer)
}

pub(crate) fn open() -> Result<Box<dyn Backend>, Missing> {
    Ok(Box::new(Simulated((host::FAMILY.open)("portable")?)))
}

struct Simulated(Box<dyn Backend>);

impl Allocator for Simulated {
    fn allocate(&self, bytes: usize) -> Result<Option<Allocation>, Error> {
        self.0.allocate(bytes)
    }
}

impl Backend for Simulated {
    fn description(&self) -> String {
        format!("a simulated GPU on {}", self.0.description())
    }

    fn identity(&self) -> Option<Vec<String>> {
        None
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::gpu(COMPUTE_UNITS)
    }

    fn total_memory(&self) -> usize {
        self.0.total_memory()
    }

    fn poisons(&self) -> bool {
        true
    }

    unsafe fn write(&self, handle: u64, offset: usize, bytes: &[u8]) -> Result<(), Error> {
        // SAFETY: the caller's promises.
        unsafe { self.0.write(handle, offset, bytes) }
    }

    unsafe fn read(&self, handle: u64, offset: usize, into: &mut [u8]) -> Result<(), Error> {
        // SAFETY: the caller's promises.
        unsafe { self.0.read(handle, offset, into) }
    }

    fn compile(&self, kernel: &Verified) -> Result<Vec<u8>, String> {
        COMPILED.lock().expect("nothing panics under this lock").push(kernel.clone());
        self.0.compile(kernel)
    }

    unsafe fn load(&self, kernel: Verified, binary: &[u8]) -> Result<Box<dyn Executable>, Error> {
        // SAFETY: the caller's promises.
        unsafe { self.0.load(kernel, binary) }
    }

    fn reaches(&self, address: u64) -> Option<bool> {
        self.0.reaches(address)
    }

    fn synchronize(&self) -> Result<(), Error> {
        self.0.synchronize()
    }
}
