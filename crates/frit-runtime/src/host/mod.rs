//! The host back end. A launch has finished when it returns.

mod fourier;
mod interpreted;
mod machine;
mod mailbox;
mod memory;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod native;
mod product;
mod queue;
mod solver;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod sort;
mod workers;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use frit_ir::{Capabilities, DType, Fourier, RowSort, Verified};

use crate::backend::{Allocation, Allocator, Backend, Executable, Family, Missing, Multiplier, Queue, Solver};
use crate::{Error, headroom, settings};

pub(crate) use memory::{HALF_PAGE, LEAST_MAPPED_BYTES, allocate, copy, fault_in};
pub(crate) use queue::Calls;
pub use workers::{keep_workers_awake, summon_workers};
pub(crate) use workers::{spread, spread_watching};

cfg_select! {
    any(target_arch = "x86_64", target_arch = "aarch64") => {
        use native::{ISAS, with_default_rounding};
    }
    _ => {
        const ISAS: [interpreted::Portable; 0] = [];

        fn with_default_rounding<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
    }
}

pub(crate) const FAMILY: Family = Family { name: "host", members, may_be_default: |_| false, chosen, open };

/// A way to run kernels on the CPU. The methods that [`Backend`] has too mean the same.
trait Target: Sync {
    /// The name in `host:name` and in `FRIT_HOST_ISA`.
    fn name(&self) -> &'static str;

    /// The name for people.
    fn title(&self) -> &'static str;

    /// A feature that this target needs, and that the CPU lacks.
    fn lacking_feature(&self) -> Option<&'static str> {
        None
    }

    /// Does what the first compilation would otherwise wait for.
    fn warm_up(&self) {}

    /// All that its code depends on, if it has code.
    fn identity(&self) -> Option<Vec<String>>;

    fn capabilities(&self) -> Capabilities;

    fn compile(&self, kernel: &Verified) -> Result<Vec<u8>, String>;

    fn listing(&self, kernel: &Verified) -> Result<String, String> {
        Ok(kernel.to_string())
    }

    unsafe fn load(&self, kernel: &Verified, binary: &[u8]) -> Result<Box<dyn Executable>, Error>;

    unsafe fn sort(&self, _: &RowSort, _: &[u64]) -> Result<(), Error> {
        unreachable!("it has no library that sorts")
    }
}

/// Best first.
fn targets() -> impl Iterator<Item = &'static dyn Target> {
    ISAS.iter().map(|isa| isa as &dyn Target).chain([&interpreted::Portable as _])
}

/// The target with this name, or why it can't run here.
fn find(name: &str) -> Result<&'static dyn Target, String> {
    let Some(target) = targets().find(|target| target.name() == name) else {
        let names: Vec<&str> = targets().map(|target| target.name()).collect();
        return Err(format!("the instruction sets on {} are {}", std::env::consts::ARCH, names.join(", ")));
    };
    target.lacking_feature().map_or(Ok(target), |feature| Err(format!("this CPU lacks {feature}")))
}

fn members() -> Result<Vec<String>, Missing> {
    Ok(targets().filter(|target| target.lacking_feature().is_none()).map(|target| target.name().into()).collect())
}

fn chosen() -> Result<Option<String>, Error> {
    settings::read("FRIT_HOST_ISA", |name| find(name).map(|target| target.name().into()))
}

fn open(member: &str) -> Result<Box<dyn Backend>, Missing> {
    let target = find(member).map_err(Missing::Absent)?;
    crate::threads()?;
    target.warm_up();
    Ok(Box::new(Host(target)))
}

struct Host(&'static dyn Target);

impl Allocator for Host {
    fn allocate(&self, bytes: usize) -> Result<Option<Allocation>, Error> {
        Ok(memory::allocate(bytes).filter(|_| headroom::remains_after(bytes)))
    }
}

impl Backend for Host {
    fn description(&self) -> String {
        let threads = crate::threads().expect("the setting was read when the device opened");
        let processor = machine::processor_name().unwrap_or_else(|| std::env::consts::ARCH.into());
        format!("{processor}, {}, {threads} thread{}", self.0.title(), if threads == 1 { "" } else { "s" })
    }

    fn identity(&self) -> Option<Vec<String>> {
        self.0.identity()
    }

    fn capabilities(&self) -> Capabilities {
        self.0.capabilities()
    }

    fn total_memory(&self) -> usize {
        machine::memory().unwrap_or(isize::MAX as usize)
    }

    fn first_queue(&self) -> Arc<dyn Queue> {
        Arc::new(Calls)
    }

    fn new_queue(&self) -> Result<Arc<dyn Queue>, Error> {
        Ok(self.first_queue())
    }

    fn compile(&self, kernel: &Verified) -> Result<Vec<u8>, String> {
        self.0.compile(kernel)
    }

    unsafe fn load(&self, kernel: &Verified, binary: &[u8]) -> Result<Box<dyn Executable>, Error> {
        // SAFETY: the caller's promise.
        unsafe { self.0.load(kernel, binary) }
    }

    fn listing(&self, kernel: &Verified) -> Result<String, String> {
        self.0.listing(kernel)
    }

    fn multiplier(&self, dtype: DType) -> Result<Option<&dyn Multiplier>, Error> {
        Ok(matches!(dtype, DType::F32 | DType::F64).then_some(&product::Gemm))
    }

    unsafe fn sort(&self, sort: &RowSort, addresses: &[u64]) -> Result<(), Error> {
        // SAFETY: the caller's promises.
        unsafe { self.0.sort(sort, addresses) }
    }

    unsafe fn transform(&self, fourier: &Fourier, addresses: [u64; 2]) -> Result<(), Error> {
        // SAFETY: the caller's promises.
        unsafe { fourier::transform(fourier, addresses) }
    }

    fn solver(&self) -> Result<Option<&dyn Solver>, Error> {
        Ok(Some(&solver::Faer))
    }

    fn reaches(&self, _: u64) -> Option<bool> {
        Some(true)
    }
}
