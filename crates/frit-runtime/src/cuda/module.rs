//! From PTX to a cubin, and from a cubin to a kernel that can be launched.

use std::ffi::{CString, c_void};
use std::ptr::null_mut;

use frit_codegen::ptx;
use frit_ir::Kernel;

use super::driver::{self, Handle, call};
use super::queue::Queue;
use crate::backend::Executable;
use crate::buffer::{Arguments, pack};
use crate::{Binding, Error};

/// Room for the compiler's first hundred or so errors.
const LOG_BYTES: usize = 16 << 10;

/// Has the driver compile PTX for the queue's GPU. A failure comes with the compiler's log.
pub(super) fn assemble(queue: &Queue, ptx: String) -> Result<Vec<u8>, String> {
    let mut log = vec![0; LOG_BYTES];
    link(queue, ptx, &mut log).map_err(|error| format!("{error}\n{}", crate::library::text_in(&log)).trim_end().into())
}

fn link(queue: &Queue, ptx: String, log: &mut [u8]) -> Result<Vec<u8>, Error> {
    let Queue { driver, name, .. } = queue;
    let mut ptx = CString::new(ptx).expect("PTX has no zero bytes").into_bytes_with_nul();
    let mut options = [driver::JIT_ERROR_LOG_BUFFER, driver::JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values: [*mut c_void; 2] = [log.as_mut_ptr().cast(), std::ptr::without_provenance_mut(log.len())];
    let (mut linker, mut cubin, mut size) = (Handle::default(), std::ptr::null(), 0);
    let _entered = queue.enter()?;
    // SAFETY: the options and the log outlive the linker, and the cubin, which is the linker's, is copied in time.
    unsafe {
        call!(driver, name, cuLinkCreate_v2(2, options.as_mut_ptr(), values.as_mut_ptr(), &mut linker))?;
        let (kind, text, len) = (driver::JIT_INPUT_PTX, ptx.as_mut_ptr(), ptx.len());
        let outcome =
            call!(driver, name, cuLinkAddData_v2(linker, kind, text, len, c"frit".as_ptr(), 0, null_mut(), null_mut()))
                .and_then(|()| call!(driver, name, cuLinkComplete(linker, &mut cubin, &mut size)))
                .map(|()| std::slice::from_raw_parts(cubin, size).to_vec());
        (driver.cuLinkDestroy)(linker);
        outcome
    }
}

pub(super) struct Module {
    queue: &'static Queue,
    module: Handle,
    function: Handle,
    group_size: u32,
}

impl Module {
    /// # Safety
    ///
    /// `cubin` was assembled from this kernel.
    pub(super) unsafe fn load(queue: &'static Queue, kernel: &Kernel, cubin: &[u8]) -> Result<Self, Error> {
        let Queue { driver, name, .. } = queue;
        let entry = CString::new(ptx::entry_name(kernel)).expect("a kernel's name is an identifier");
        let (mut module, function) = Default::default();
        let _entered = queue.enter()?;
        // SAFETY: the image is a whole cubin, which the driver copies.
        unsafe { call!(driver, name, cuModuleLoadData(&mut module, cubin.as_ptr())) }?;
        let mut loaded = Self { queue, module, function, group_size: kernel.group_size };
        // SAFETY: the module is loaded, and the name is a C string.
        unsafe { call!(driver, name, cuModuleGetFunction(&mut loaded.function, module, entry.as_ptr())) }?;
        Ok(loaded)
    }
}

impl Executable for Module {
    unsafe fn launch(&self, groups: u32, buffers: &[Binding<'_>], scalars: &[u64], _work: u64) -> Result<(), Error> {
        let &Self { queue: Queue { driver, name, stream, .. }, function, group_size, .. } = self;
        let mut arguments = Arguments::new();
        pack(&mut arguments, buffers, scalars);
        let parameters = &mut arguments.as_mut_ptr().cast::<c_void>();
        let _entered = self.queue.enter()?;
        // SAFETY: the entry's one parameter is an array of these words, which the driver copies before it returns.
        unsafe {
            call!(
                driver,
                name,
                cuLaunchKernel(function, groups, 1, 1, group_size, 1, 1, 0, *stream, parameters, null_mut())
            )
        }
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: no launch of the module is queued any more, and none can follow.
        self.queue.retire(|driver| unsafe { (driver.cuModuleUnload)(self.module) });
    }
}
