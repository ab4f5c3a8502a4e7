//! From source to a program's binary, and from a program to a kernel that can be launched.

use std::ffi::{CString, c_void};
use std::ptr::{from_ref, null, null_mut};
use std::sync::{Mutex, PoisonError};

use frit_codegen::opencl;
use frit_ir::Kernel;

use super::context::Context;
use super::driver::{self, Handle, call, create, query};
use super::queue::Commands;
use crate::backend::{Executable, Queue};
use crate::{Binding, Error, Limits};

/// A program that is built for one device.
pub(super) struct Program {
    context: &'static Context,
    pub handle: Handle,
}

impl Program {
    pub(super) fn from_source(context: &'static Context, source: &[u8], options: &str) -> Result<Self, Error> {
        let Context { driver, name, handle: its_context, .. } = context.enter()?;
        let text = source.as_ptr();
        let len = source.len();
        // SAFETY: there is one string, of this length, which the driver copies.
        let handle = unsafe { create!(driver, name, clCreateProgramWithSource(*its_context, 1, &text, &len)) }?;
        Self { context, handle }.build(options)
    }

    /// # Safety
    ///
    /// The binary is what [`binary`](Self::binary) gave, though perhaps for another driver.
    pub(super) unsafe fn from_binary(context: &'static Context, binary: &[u8], options: &str) -> Result<Self, Error> {
        let Context { driver, name, handle: its_context, hardware, .. } = context.enter()?;
        let device = &hardware.device;
        let bytes = binary.as_ptr();
        let len = binary.len();
        // SAFETY: there is one device and one binary, of this length, which the driver copies.
        let handle = unsafe {
            create!(driver, name, clCreateProgramWithBinary(*its_context, 1, device, &len, &bytes, null_mut()))
        }?;
        Self { context, handle }.build(options)
    }

    /// A failure comes with the compiler's log.
    fn build(self, options: &str) -> Result<Self, Error> {
        let Self { context: Context { driver, name, hardware, .. }, handle } = self;
        let options = CString::new(options).expect("options have no zero bytes");
        // SAFETY: there is one device, and the options are a C string.
        let mut outcome =
            unsafe { call!(driver, name, clBuildProgram(handle, 1, &hardware.device, options.as_ptr(), 0, 0)) };
        if let Err(Error::Driver { reason, .. }) = &mut outcome {
            // SAFETY: `query` passes a buffer of the length that it says.
            let log = unsafe {
                query!(driver, name, clGetProgramBuildInfo(handle, hardware.device, driver::PROGRAM_BUILD_LOG))
            };
            reason.extend(log.map(|log| format!("\n{}", log.text())));
        }
        outcome.map(|()| self)
    }

    pub(super) fn binary(&self) -> Result<Vec<u8>, Error> {
        let &Self { context: Context { driver, name, .. }, handle } = self;
        // SAFETY: the program has one device, so the second call fills one buffer, as long as the first says.
        unsafe {
            let mut binary =
                vec![0; query!(driver, name, clGetProgramInfo(handle, driver::PROGRAM_BINARY_SIZES))?.size()];
            let mut buffers: [*mut u8; 1] = [binary.as_mut_ptr()];
            let len = size_of_val(&buffers);
            let buffers = buffers.as_mut_ptr().cast();
            call!(driver, name, clGetProgramInfo(handle, driver::PROGRAM_BINARIES, len, buffers, null_mut()))?;
            Ok(binary)
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        if let Ok(context) = self.context.enter() {
            // SAFETY: we own this reference, and a kernel has one of its own.
            unsafe { (context.driver.clReleaseProgram)(self.handle) };
        }
    }
}

pub(super) struct Module {
    program: Program,
    kernel: Handle,
    /// Held from when a launch sets its first argument until it is queued, since the arguments are the kernel's state.
    launching: Mutex<()>,
    group_size: usize,
}

impl Module {
    pub(super) fn new(program: Program, kernel: &Kernel) -> Result<Self, Error> {
        let Context { driver, name, .. } = program.context.enter()?;
        let entry = CString::new(opencl::entry_name(kernel)).expect("a kernel's name is an identifier");
        // SAFETY: the program is built, and the name is a C string.
        let handle = unsafe { create!(driver, name, clCreateKernel(program.handle, entry.as_ptr())) }?;
        Ok(Self { program, kernel: handle, launching: Mutex::new(()), group_size: kernel.group_size as usize })
    }

    /// # Safety
    ///
    /// The parameter has this type, and `launching` is held.
    unsafe fn set<T>(&self, index: usize, value: T) -> Result<(), Error> {
        let Context { driver, name, .. } = self.program.context;
        let value = from_ref(&value).cast::<c_void>();
        // SAFETY: the caller's promises. The driver copies the value.
        unsafe { call!(driver, name, clSetKernelArg(self.kernel, index as u32, size_of::<T>(), value)) }
    }
}

impl Executable for Module {
    fn limits(&self, foreseen: Limits) -> Result<Limits, Error> {
        let Context { driver, name, hardware, .. } = self.program.context.enter()?;
        // SAFETY: `query` passes a buffer of the length that it says.
        let ask = |what| unsafe { query!(driver, name, clGetKernelWorkGroupInfo(self.kernel, hardware.device, what)) };
        let mut allowed = ask(driver::KERNEL_WORK_GROUP_SIZE)?.size();
        // NVIDIA's driver answers 256 for every kernel, and fits its registers to the size that it requires.
        if hardware.target.is_ptx() {
            allowed = allowed.max(self.group_size);
        }
        Ok(Limits {
            max_group_size: allowed.min(foreseen.max_group_size as usize) as u32,
            // Some drivers leave out the arrays that a kernel declares.
            local_memory_bytes: ask(driver::KERNEL_LOCAL_MEM_SIZE)?.size().max(foreseen.local_memory_bytes),
            ..foreseen
        })
    }

    unsafe fn launch(
        &self,
        queue: &dyn Queue,
        groups: u32,
        buffers: &[Binding<'_>],
        scalars: &[u64],
        _work: u64,
    ) -> Result<(), Error> {
        let Context { driver, name, .. } = self.program.context.enter()?;
        let commands = Commands::of(queue);
        let items = self.group_size.saturating_mul(groups as usize);
        let group = self.group_size;
        let launching = self.launching.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: these are the parameters that the printer gives an entry, and the caller vouches for the accesses.
        unsafe {
            for (nth, binding) in buffers.iter().enumerate() {
                self.set(2 * nth, Handle(binding.buffer.handle() as usize))?;
                self.set(2 * nth + 1, binding.offset as i64)?;
            }
            (2 * buffers.len()..).zip(scalars).try_for_each(|(index, &scalar)| self.set(index, scalar))?;
            call!(
                driver,
                name,
                clEnqueueNDRangeKernel(commands.handle, self.kernel, 1, null(), &items, &group, 0, 0, 0)
            )?;
        }
        drop(launching);
        commands.start()
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: no launch of the kernel is queued any more, and none can follow.
        self.program.context.retire(|driver| unsafe { (driver.clReleaseKernel)(self.kernel) });
    }
}
