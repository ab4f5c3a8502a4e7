//! Devices that report other capabilities than their hardware's, so that any machine can test any schedule.
//!
//! | name | runs on | reports |
//! |---|---|---|
//! | `simulated-gpu` | the interpreter | a GPU so small that small arrays take the schedules of large ones |
//! | `small-caches` | the host's machine code | caches so small that small arrays are streamed, prefetched and run in wavefronts |
//! | `model-cpu`, `model-gpu` | the interpreter | a typical CPU with AVX2, and an H100, the same on every machine |

use std::sync::{Arc, Mutex};

use frit_ir::{Capabilities, DType, Verified};

use crate::backend::{Allocation, Allocator, Backend, Executable, Missing, Multiplier, Queue};
use crate::{Buffer, Error, host};

pub(crate) const GPU: &str = "simulated-gpu";
pub(crate) const SMALL_CACHES: &str = "small-caches";
const MODEL_CPU: &str = "model-cpu";
const MODEL_GPU: &str = "model-gpu";
pub(crate) const NAMES: [&str; 4] = [GPU, SMALL_CACHES, MODEL_CPU, MODEL_GPU];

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

/// Opens the device with one of [`NAMES`].
pub(crate) fn open(name: &str) -> Result<Box<dyn Backend>, Missing> {
    let best = (host::FAMILY.members)()?.remove(0);
    if name == SMALL_CACHES && best == "portable" {
        return Err(Missing::Absent("this CPU has no code generator".into()));
    }
    let inner = (host::FAMILY.open)(if name == SMALL_CACHES { &best } else { "portable" })?;
    let capabilities = match name {
        GPU => with_tiles(Capabilities::gpu(4), 256),
        MODEL_GPU => with_local_memory(Capabilities::gpu(132), 227 << 10),
        MODEL_CPU => with_caches(with_quick_products(Capabilities::cpu(8, 16)), 16 << 20),
        _ => with_sections(with_caches(inner.capabilities(), 256), 4 << 10),
    };
    Ok(Box::new(Simulated { name: name.into(), inner, capabilities }))
}

fn with_quick_products(mut capabilities: Capabilities) -> Capabilities {
    capabilities.has_quick_products = true;
    capabilities
}

fn with_local_memory(mut capabilities: Capabilities, bytes: usize) -> Capabilities {
    capabilities.local_memory_bytes = bytes;
    capabilities
}

fn with_tiles(mut capabilities: Capabilities, tiled_bytes: usize) -> Capabilities {
    capabilities.tiled_bytes = Some(tiled_bytes);
    capabilities
}

fn with_sections(mut capabilities: Capabilities, section_bytes: usize) -> Capabilities {
    capabilities.section_bytes = section_bytes;
    capabilities.cores = 2;
    capabilities
}

fn with_caches(mut capabilities: Capabilities, streaming_bytes: usize) -> Capabilities {
    capabilities.streaming_bytes = Some(streaming_bytes);
    capabilities.second_cache_bytes = 512 << 10;
    with_tiles(capabilities, streaming_bytes.min(4 << 20))
}

struct Simulated {
    name: String,
    inner: Box<dyn Backend>,
    capabilities: Capabilities,
}

impl Allocator for Simulated {
    fn allocate(&self, bytes: usize) -> Result<Option<Allocation>, Error> {
        self.inner.allocate(bytes)
    }
}

impl Backend for Simulated {
    fn description(&self) -> String {
        format!("a simulation on {}", self.inner.description())
    }

    fn identity(&self) -> Option<Vec<String>> {
        None
    }

    fn capabilities(&self) -> Capabilities {
        self.capabilities.clone()
    }

    fn total_memory(&self) -> usize {
        self.inner.total_memory()
    }

    fn poisons(&self) -> bool {
        matches!(&*self.name, GPU | SMALL_CACHES)
    }

    fn first_queue(&self) -> Arc<dyn Queue> {
        Arc::new(host::Calls)
    }

    fn new_queue(&self) -> Result<Arc<dyn Queue>, Error> {
        Ok(self.first_queue())
    }

    fn compile(&self, kernel: &Verified) -> Result<Vec<u8>, String> {
        if self.name == GPU {
            COMPILED.lock().expect("nothing panics under this lock").push(kernel.clone());
        }
        self.inner.compile(kernel)
    }

    unsafe fn load(&self, kernel: &Verified, binary: &[u8]) -> Result<Box<dyn Executable>, Error> {
        // SAFETY: the caller's promises.
        unsafe { self.inner.load(kernel, binary) }
    }

    fn multiplier(&self, dtype: DType) -> Result<Option<&dyn Multiplier>, Error> {
        if self.capabilities.is_synchronous { self.inner.multiplier(dtype) } else { Ok(None) }
    }

    unsafe fn sort(&self, sort: &frit_ir::RowSort, addresses: &[u64]) -> Result<(), Error> {
        // SAFETY: the caller's promises, and it only says that it has this library if the inner one does.
        unsafe { self.inner.sort(sort, addresses) }
    }

    unsafe fn transform(&self, fourier: &frit_ir::Fourier, addresses: [u64; 2]) -> Result<(), Error> {
        // SAFETY: the caller's promises.
        unsafe { self.inner.transform(fourier, addresses) }
    }

    fn solver(&self) -> Result<Option<&dyn crate::backend::Solver>, Error> {
        if self.capabilities.is_synchronous { self.inner.solver() } else { Ok(None) }
    }

    fn reaches(&self, address: u64) -> Option<bool> {
        self.inner.reaches(address)
    }
}
