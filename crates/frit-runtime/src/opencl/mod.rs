//! The back end for OpenCL 1.2 and later, which needs only the loader and a driver.

mod context;
mod driver;
mod foreign;
mod hardware;
#[cfg(feature = "testing")]
pub(crate) mod modest;
mod module;
#[cfg(feature = "testing")]
pub(crate) mod own_sub_groups;
mod queue;

use std::ptr::null_mut;
use std::sync::{Arc, OnceLock};

use frit_codegen::opencl;
use frit_ir::{Capabilities, DeviceKind, Verified};

use crate::Error;
use crate::backend::{Allocation, Allocator, Backend, Executable, Family, Missing, Queue};
use crate::fork::PerProcess;
use crate::library::Owner;
use context::Context;
use driver::{Driver, Handle, Status};
use hardware::Hardware;
use module::{Module, Program};
use queue::Commands;

pub(crate) const FAMILY: Family = Family { name: "opencl", members, may_be_default, chosen: || Ok(None), open };

/// Some of NVIDIA's drivers hang or fault on a fill of 2 GiB or more.
const MOST_FILL_BYTES: usize = 1 << 30;

static OWNER: Owner = Owner::new("OpenCL");

/// The loader and its devices. They are looked for once, so a forked child can list them without calling a driver.
fn installation() -> Result<(&'static Driver, &'static [Hardware]), Missing> {
    static FOUND: OnceLock<Result<(&Driver, Vec<Hardware>), String>> = OnceLock::new();
    if FOUND.get().is_none() {
        OWNER.claim(FAMILY.name)?;
    }
    let found = FOUND.get_or_init(|| {
        let driver = &*Box::leak(Box::new(Driver::load()?));
        Ok((driver, hardware::find(driver)?))
    });
    found.as_ref().map(|(driver, devices)| (*driver, &devices[..])).map_err(|reason| Missing::Absent(reason.clone()))
}

fn members() -> Result<Vec<String>, Missing> {
    Ok((0..installation()?.1.len()).map(|number| number.to_string()).collect())
}

fn may_be_default(member: &str) -> bool {
    let hardware = installation().ok().and_then(|(_, devices)| devices.get(member.parse::<usize>().ok()?));
    hardware.is_some_and(|Hardware { capabilities, .. }| {
        capabilities.kind == DeviceKind::Gpu && capabilities.exact && capabilities.has_f64
    })
}

fn open(member: &str) -> Result<Box<dyn Backend>, Missing> {
    let (driver, devices) = installation()?;
    let Some(number) = members()?.iter().position(|known| known == member) else {
        return Err(Missing::Absent(format!("OpenCL devices are numbered from 0, and there are {}", devices.len())));
    };
    OpenDevice::open(driver, &devices[number], format!("{}:{number}", FAMILY.name))
}

struct OpenDevice {
    context: &'static Context,
    /// Once there are several queues, new buffers are filled on this one, and waited for.
    filling: OnceLock<Commands>,
    /// The programs that are compiled and about to be loaded, with their binaries, so that none is built twice.
    just_built: PerProcess<Vec<(Vec<u8>, Program)>>,
}

impl OpenDevice {
    fn open(driver: &'static Driver, hardware: &'static Hardware, name: String) -> Result<Box<dyn Backend>, Missing> {
        Ok(Box::new(Self {
            context: Context::open(driver, hardware, name)?,
            filling: OnceLock::new(),
            just_built: PerProcess::new(),
        }))
    }

    fn on_compiler_thread<T: Send>(&self, work: impl FnOnce() -> Result<T, Error> + Send) -> Result<T, Error> {
        crate::library::on_compiler_thread(&self.context.enter()?.name, work)
    }
}

struct BufferObject {
    context: &'static Context,
    handle: Handle,
}

impl Drop for BufferObject {
    fn drop(&mut self) {
        // SAFETY: no work on the memory is queued any more, and none can follow.
        self.context.retire(|driver| unsafe { (driver.clReleaseMemObject)(self.handle) });
    }
}

impl Allocator for OpenDevice {
    fn largest(&self) -> usize {
        self.context.hardware.largest_allocation
    }

    fn allocate(&self, bytes: usize) -> Result<Option<Allocation>, Error> {
        const ZEROS: [u8; 4] = [0; _];
        let Context { driver, name, handle: context, .. } = self.context.enter()?;
        let filling = self.filling.get();
        let commands = filling.unwrap_or(self.context.first_queue());
        let Some(bytes) = bytes.checked_next_multiple_of(ZEROS.len()).filter(|&bytes| bytes <= self.largest()) else {
            return Ok(None);
        };
        let succeeded = |status: Status, call| match status.is_out_of_memory() {
            true => Ok(false),
            false => status.check(call, name).map(|()| true),
        };
        let mut status = Status::SUCCESS;
        // SAFETY: the flags ask for no host pointer.
        let handle =
            unsafe { (driver.clCreateBuffer)(*context, driver::MEM_READ_WRITE, bytes, null_mut(), &mut status) };
        if !succeeded(status, "clCreateBuffer")? {
            return Ok(None);
        }
        let memory = BufferObject { context: self.context, handle };
        // Many drivers allocate at the first use, so this also finds out now whether there is room.
        for start in (0..bytes).step_by(MOST_FILL_BYTES) {
            let zeros = ZEROS.as_ptr();
            let len = MOST_FILL_BYTES.min(bytes - start);
            // SAFETY: the range is in the buffer, and the driver copies the pattern.
            status = unsafe {
                (driver.clEnqueueFillBuffer)(commands.handle, handle, zeros, ZEROS.len(), start, len, 0, 0, 0)
            };
            if !succeeded(status, "clEnqueueFillBuffer")? {
                return Ok(None);
            }
        }
        // Another thread may have opened a queue meanwhile.
        if self.filling.get().is_some() { commands.synchronize() } else { commands.start() }?;
        Ok(Some(Allocation { handle: handle.0 as u64, _owner: Box::new(memory) }))
    }
}

impl Backend for OpenDevice {
    fn description(&self) -> String {
        let Hardware { model, software: [platform, version], capabilities, memory, .. } = self.context.hardware;
        let units = capabilities.compute_units;
        let size = *memory as f64 / f64::from(1 << 30);
        format!("{model}, {platform} {version}, {units} compute units, {size:.1} GiB")
    }

    fn identity(&self) -> Option<Vec<String>> {
        let Hardware { model, software, traits, target, .. } = self.context.hardware;
        let device = [FAMILY.name.into(), model.clone(), format!("{target:?}"), target.options()];
        Some([&device[..], software, traits].concat())
    }

    fn capabilities(&self) -> Capabilities {
        self.context.hardware.capabilities.clone()
    }

    fn total_memory(&self) -> usize {
        self.context.hardware.memory
    }

    fn first_queue(&self) -> Arc<dyn Queue> {
        self.context.first_queue().clone()
    }

    fn new_queue(&self) -> Result<Arc<dyn Queue>, Error> {
        if self.filling.get().is_none() {
            drop(self.filling.set(Commands::new(self.context)?));
        }
        Ok(Arc::new(Commands::new(self.context)?))
    }

    fn listing(&self, kernel: &Verified) -> Result<String, String> {
        opencl::print(kernel, self.context.hardware.target).map_err(|error| error.to_string())
    }

    fn compile(&self, kernel: &Verified) -> Result<Vec<u8>, String> {
        let source = self.listing(kernel)?;
        let built = self.on_compiler_thread(|| {
            let program =
                Program::from_source(self.context, source.as_bytes(), &self.context.hardware.target.options())?;
            Ok((program.binary()?, program))
        });
        let (binary, program) = built.map_err(|error| error.to_string())?;
        self.just_built.lock().push((binary.clone(), program));
        Ok(binary)
    }

    unsafe fn load(&self, kernel: &Verified, binary: &[u8]) -> Result<Box<dyn Executable>, Error> {
        let built = self.just_built.lock().extract_if(.., |(built, _)| built == binary).next();
        let program = match built {
            Some((_, program)) => program,
            // SAFETY: the caller's promise.
            None => self.on_compiler_thread(|| unsafe {
                Program::from_binary(self.context, binary, &self.context.hardware.target.options())
            })?,
        };
        Ok(Box::new(Module::new(program, kernel)?))
    }

    fn toolchain(&self) -> Option<&dyn crate::foreign::Toolchain> {
        Some(self)
    }
}

#[cfg(test)]
mod tests;
