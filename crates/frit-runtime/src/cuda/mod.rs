//! The back end for NVIDIA's GPUs, which needs only the driver.

mod context;
mod cubin;
mod cublas;
mod cusolver;
mod default_stream;
mod driver;
mod foreign;
mod graph;
mod module;
mod nvrtc;
mod stream;
#[cfg(test)]
mod tests;
mod toolkit;

use std::ffi::c_int;
use std::sync::atomic::Ordering::Release;
use std::sync::{Arc, OnceLock};

use frit_codegen::ptx;
use frit_ir::{Builder, Capabilities, DType, Verified};

use crate::backend::{Allocation, Allocator, Backend, Executable, Family, Graph, Missing, Multiplier, Queue};
use crate::{Error, Queued};
use context::Context;
use cublas::Cublas;
use cusolver::Cusolver;
use driver::{Driver, Handle, Status, call};
use module::Module;
use stream::Stream;

pub(crate) const FAMILY: Family = Family { name: "cuda", members, may_be_default: |_| true, chosen: || Ok(None), open };

/// The driver numbers the fastest GPU first, unless the user has asked it for another order.
fn members() -> Result<Vec<String>, Missing> {
    let driver = Driver::get()?;
    let mut count = 0;
    // SAFETY: the pointer is to a local.
    unsafe { call!(driver, FAMILY.name, cuDeviceGetCount(&mut count)) }?;
    match count {
        0 => Err(Missing::Absent(driver::NO_GPU.into())),
        _ => Ok((0..count).map(|ordinal| ordinal.to_string()).collect()),
    }
}

fn open(member: &str) -> Result<Box<dyn Backend>, Missing> {
    let members = members()?;
    let Some(ordinal) = members.iter().position(|known| known == member) else {
        return Err(Missing::Absent(format!("NVIDIA's GPUs are numbered from 0, and there are {}", members.len())));
    };
    Ok(Box::new(Gpu::open(Driver::get()?, ordinal as c_int)?))
}

struct Gpu {
    context: &'static Context,
    model: String,
    /// The compute capability, such as 90 for 9.0.
    sm: u32,
    cuda_version: c_int,
    multiprocessors: u32,
    f64_slowdown: u32,
    memory: usize,
    /// The most local memory that a kernel can ask for.
    most_local_bytes: usize,
    /// Set once it has been looked for.
    cublas: OnceLock<Option<Cublas>>,
    cusolver: OnceLock<Option<Cusolver>>,
}

impl Gpu {
    fn open(driver: &'static Driver, ordinal: c_int) -> Result<Self, Error> {
        let name = format!("{}:{ordinal}", FAMILY.name);
        let mut device = 0;
        let mut model = [0u8; 256];
        let mut memory = 0;
        let mut cuda_version = 0;
        // SAFETY: the pointers are to locals, and the buffer is as long as we say.
        unsafe {
            call!(driver, &name, cuDeviceGet(&mut device, ordinal))?;
            call!(driver, &name, cuDeviceGetName(model.as_mut_ptr().cast(), model.len() as c_int, device))?;
            call!(driver, &name, cuDeviceTotalMem_v2(&mut memory, device))?;
            call!(driver, &name, cuDriverGetVersion(&mut cuda_version))?;
        }
        let attribute = |attribute| {
            let mut value = 0;
            // SAFETY: the pointer is to a local.
            unsafe { call!(driver, &name, cuDeviceGetAttribute(&mut value, attribute, device)) }.map(|()| value as u32)
        };
        let sm = 10 * attribute(driver::COMPUTE_CAPABILITY_MAJOR)? + attribute(driver::COMPUTE_CAPABILITY_MINOR)?;
        let model = crate::library::text_in(&model);
        let multiprocessors = attribute(driver::MULTIPROCESSOR_COUNT)?;
        if sm < ptx::OLDEST_SM {
            return Err(driver::unusable(
                &name,
                format!("{model} is sm_{sm}, and frit needs sm_{} or later", ptx::OLDEST_SM),
            ));
        }
        let most_local_bytes = attribute(driver::MAX_SHARED_BYTES_PER_BLOCK_OPT_IN)? as usize;
        let context = Context::open(driver, name.clone(), device)?;
        let gpu = Self {
            context,
            model,
            sm,
            cuda_version,
            multiprocessors,
            f64_slowdown: attribute(driver::SINGLE_TO_DOUBLE_PRECISION_RATIO)?,
            memory,
            most_local_bytes,
            cublas: OnceLock::new(),
            cusolver: OnceLock::new(),
        };
        gpu.start_compiler()?;
        Ok(gpu)
    }

    /// The driver loads its compiler at the first use, which takes longer than any kernel's compilation. Doing that
    /// now also finds an installation that lacks the compiler.
    fn start_compiler(&self) -> Result<(), Error> {
        let size = self.capabilities().sub_group_sizes[0];
        let empty = Verified::new(Builder::new("empty", size, size).finish()).expect("an empty kernel is valid");
        let failure = |reason| driver::unusable(&self.context.name, format!("the driver can't compile PTX: {reason}"));
        let cubin = self.compile(&empty).map_err(failure)?;
        // SAFETY: the cubin was just compiled from this kernel.
        unsafe { self.load(&empty, &cubin) }.map(drop)
    }
}

struct DeviceAllocation {
    context: &'static Context,
    address: u64,
}

impl Drop for DeviceAllocation {
    fn drop(&mut self) {
        // SAFETY: no work on the memory is queued any more, and none can follow.
        self.context.retire(|driver| unsafe { (driver.cuMemFree_v2)(self.address) });
    }
}

/// The host's pages, pinned.
struct Registered {
    context: &'static Context,
    address: usize,
}

impl Drop for Registered {
    fn drop(&mut self) {
        if let Ok(_entered) = self.context.enter() {
            // SAFETY: the pages were registered, and a copy keeps them for as long as it takes.
            unsafe { (self.context.driver.cuMemHostUnregister)(self.address) };
        }
    }
}

impl Allocator for Gpu {
    fn allocate(&self, bytes: usize) -> Result<Option<Allocation>, Error> {
        let context = self.context;
        let mut address = 0;
        let _entered = context.enter()?;
        // SAFETY: the pointer is to a local.
        match unsafe { (context.driver.cuMemAlloc_v2)(&mut address, bytes) } {
            Status::OUT_OF_MEMORY => return Ok(None),
            status => context.driver.check(status, "cuMemAlloc_v2", &context.name)?,
        }
        Ok(Some(Allocation { handle: address, _owner: Box::new(DeviceAllocation { context, address }) }))
    }
}

impl Backend for Gpu {
    fn description(&self) -> String {
        let Self { model, sm, multiprocessors, memory, .. } = self;
        format!("{model}, sm_{sm}, {multiprocessors} multiprocessors, {:.1} GiB", *memory as f64 / f64::from(1 << 30))
    }

    fn identity(&self) -> Option<Vec<String>> {
        // Several releases of the driver report one version of CUDA. Linux tells them apart.
        let release = std::fs::read_to_string("/proc/driver/nvidia/version").unwrap_or_default();
        Some(vec![FAMILY.name.into(), self.sm.to_string(), self.cuda_version.to_string(), release])
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::gpu(self.multiprocessors);
        capabilities.local_memory_bytes = self.most_local_bytes.max(ptx::MOST_STATIC_LOCAL_BYTES);
        capabilities.f64_slowdown = self.f64_slowdown;
        capabilities
    }

    fn total_memory(&self) -> usize {
        self.memory
    }

    fn first_queue(&self) -> Arc<dyn Queue> {
        self.context.first_stream().clone()
    }

    fn new_queue(&self) -> Result<Arc<dyn Queue>, Error> {
        self.context.has_other_streams.store(true, Release);
        Ok(Arc::new(Stream::new(self.context)?))
    }

    unsafe fn on_stream(&self, stream: usize) -> Result<Arc<dyn Queue>, String> {
        // SAFETY: the caller's promise.
        let stream = unsafe { Stream::of_application(self.context, Handle(stream)) }?;
        self.context.has_other_streams.store(true, Release);
        Ok(Arc::new(stream))
    }

    fn needs_pinning(&self) -> bool {
        true
    }

    unsafe fn pin(&self, address: usize, bytes: usize) -> Result<Option<Box<dyn Send + Sync>>, Error> {
        let context = self.context;
        let _entered = context.enter()?;
        // SAFETY: the caller's promise.
        let status =
            unsafe { (context.driver.cuMemHostRegister_v2)(address, bytes, driver::REGISTER_FOR_ALL_CONTEXTS) };
        // The driver may keep pinned pages from a forked child, whose arrays they hold too.
        #[cfg(target_os = "linux")]
        // SAFETY: this is the advice that the pages had before.
        unsafe {
            libc::madvise(std::ptr::with_exposed_provenance_mut(address), bytes, libc::MADV_DOFORK)
        };
        Ok((status == Status::SUCCESS).then(|| Box::new(Registered { context, address }) as _))
    }

    fn compile(&self, kernel: &Verified) -> Result<Vec<u8>, String> {
        module::assemble(self.context, self.listing(kernel)?.into_bytes())
    }

    fn listing(&self, kernel: &Verified) -> Result<String, String> {
        ptx::print(kernel, self.sm).map_err(|error| error.to_string())
    }

    unsafe fn load(&self, kernel: &Verified, binary: &[u8]) -> Result<Box<dyn Executable>, Error> {
        // SAFETY: the caller's promise.
        Ok(Box::new(unsafe { Module::load(self.context, kernel, binary, self.sm) }?))
    }

    fn toolchain(&self) -> Option<&dyn crate::foreign::Toolchain> {
        Some(self)
    }

    fn multiplier(&self, dtype: DType) -> Result<Option<&dyn Multiplier>, Error> {
        if !dtype.is_float() || (dtype == DType::BF16 && self.sm < cublas::OLDEST_BF16_SM) {
            return Ok(None);
        }
        let major = toolkit::newest_major(self.cuda_version, self.sm);
        let cublas = match self.cublas.get() {
            Some(known) => known,
            None => Cublas::open(self.context, major).map(|found| self.cublas.get_or_init(|| found))?,
        };
        Ok(cublas.as_ref().map(|cublas| cublas as _))
    }

    fn solver(&self) -> Result<Option<&dyn crate::backend::Solver>, Error> {
        let major = toolkit::newest_major(self.cuda_version, self.sm);
        let cusolver = match self.cusolver.get() {
            Some(known) => known,
            None => Cusolver::open(self.context, major).map(|found| self.cusolver.get_or_init(|| found))?,
        };
        Ok(cusolver.as_ref().map(|cusolver| cusolver as _))
    }

    fn has_graphs(&self) -> bool {
        true
    }

    fn graph(&self, launches: &[Queued]) -> Result<Box<dyn Graph>, Error> {
        Ok(Box::new(graph::Graph::new(self.context, launches)?))
    }

    fn reaches(&self, address: u64) -> Option<bool> {
        let (Ok(_entered), mut on_device) = (self.context.enter(), 0) else { return Some(false) };
        // SAFETY: this attribute is one address, and the driver only looks the other up.
        let status =
            unsafe { (self.context.driver.cuPointerGetAttribute)(&mut on_device, driver::POINTER_ON_DEVICE, address) };
        Some(status == Status::SUCCESS && on_device == address)
    }

    fn synchronize_all(&self) -> Result<(), Error> {
        self.context.synchronize()
    }
}
