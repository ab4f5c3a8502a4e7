//! From PTX to a cubin, and from an image, which may be either, to a kernel that can be launched.

use std::ffi::{CString, c_void};
use std::ops::Range;
use std::ptr::null_mut;

use frit_codegen::ptx;
use frit_ir::Kernel;

use super::context::Context;
use super::driver::{self, Handle, LaunchAttribute, LaunchConfig, call};
use super::stream::Stream;
use crate::backend::{Executable, Queue};
use crate::buffer::{Arguments, pack};
use crate::{Binding, Error, Limits};

/// Room for the compiler's first hundred or so errors.
const LOG_BYTES: usize = 16 << 10;

/// Has the driver compile PTX for the context's GPU. A failure comes with the compiler's log.
pub(super) fn assemble(context: &Context, ptx: Vec<u8>) -> Result<Vec<u8>, String> {
    let mut log = vec![0; LOG_BYTES];
    link(context, ptx, &mut log)
        .map_err(|error| format!("{error}\n{}", crate::library::text_in(&log)).trim_end().into())
}

fn link(context: &Context, ptx: Vec<u8>, log: &mut [u8]) -> Result<Vec<u8>, Error> {
    let Context { driver, name, .. } = context;
    let mut ptx = CString::new(ptx).expect("PTX has no zero bytes").into_bytes_with_nul();
    let mut options = [driver::JIT_ERROR_LOG_BUFFER, driver::JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values: [*mut c_void; 2] = [log.as_mut_ptr().cast(), std::ptr::without_provenance_mut(log.len())];
    let mut linker = Handle::default();
    let mut cubin = std::ptr::null();
    let mut size = 0;
    let _entered = context.enter()?;
    // SAFETY: the options and the log outlive the linker, and the cubin, which is the linker's, is copied in time.
    unsafe {
        call!(driver, name, cuLinkCreate_v2(2, options.as_mut_ptr(), values.as_mut_ptr(), &mut linker))?;
        let kind = driver::JIT_INPUT_PTX;
        let text = ptx.as_mut_ptr();
        let len = ptx.len();
        let outcome =
            call!(driver, name, cuLinkAddData_v2(linker, kind, text, len, c"frit".as_ptr(), 0, null_mut(), null_mut()))
                .and_then(|()| call!(driver, name, cuLinkComplete(linker, &mut cubin, &mut size)))
                .map(|()| std::slice::from_raw_parts(cubin, size).to_vec());
        (driver.cuLinkDestroy)(linker);
        outcome
    }
}

/// A loaded image.
pub(super) struct Image {
    pub context: &'static Context,
    module: Handle,
}

impl Image {
    /// # Safety
    ///
    /// The image is whole: the driver finds a cubin's end by its headers, and that of PTX by a zero.
    pub(super) unsafe fn load(context: &'static Context, image: &[u8]) -> Result<Self, Error> {
        let _entered = context.enter()?;
        let mut module = Handle::default();
        // SAFETY: the caller's promise. The driver copies the image.
        unsafe { call!(context.driver, &context.name, cuModuleLoadData(&mut module, image.as_ptr())) }?;
        Ok(Self { context, module })
    }

    /// A kernel, which lives as long as the image.
    pub(super) fn function(&self, symbol: &str) -> Result<Handle, Error> {
        let Context { driver, name, .. } = self.context;
        let symbol = CString::new(symbol).expect("a symbol has no zero bytes");
        let _entered = self.context.enter()?;
        let mut function = Handle::default();
        // SAFETY: the module is loaded, and the name is a C string.
        unsafe { call!(driver, name, cuModuleGetFunction(&mut function, self.module, symbol.as_ptr())) }?;
        Ok(function)
    }

    /// The limits of one of its kernels.
    pub(super) fn limits(&self, function: Handle) -> Result<Limits, Error> {
        let Context { driver, name, .. } = self.context;
        let _entered = self.context.enter()?;
        let attribute = |attribute| {
            let mut value = 0;
            // SAFETY: the pointer is to a local.
            unsafe { call!(driver, name, cuFuncGetAttribute(&mut value, attribute, function)) }.map(|()| value as u32)
        };
        Ok(Limits {
            max_group_size: attribute(driver::FUNCTION_MAX_THREADS_PER_BLOCK)?,
            local_memory_bytes: attribute(driver::FUNCTION_SHARED_BYTES)? as usize,
            registers: Some(attribute(driver::FUNCTION_REGISTERS)?),
        })
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        // SAFETY: no launch of the module is queued any more, and none can follow.
        self.context.retire(|driver| unsafe { (driver.cuModuleUnload)(self.module) });
    }
}

/// A kernel of ours.
pub(super) struct Module {
    image: Image,
    pub function: Handle,
    pub group_size: u32,
    /// The local memory that a launch adds.
    pub local_bytes: u32,
    scalar_places: Vec<Range<usize>>,
    /// Whether it may start before the last kernel has ended, which hides most of the gap between the two.
    starts_early: bool,
}

impl Module {
    /// # Safety
    ///
    /// `image` was made from this kernel, for the architecture `sm`.
    pub(super) unsafe fn load(
        context: &'static Context,
        kernel: &Kernel,
        image: &[u8],
        sm: u32,
    ) -> Result<Self, Error> {
        // SAFETY: the caller's promise.
        let image = unsafe { Image::load(context, image) }?;
        let function = image.function(&ptx::entry_name(kernel))?;
        let local_bytes = ptx::dynamic_local_bytes(kernel) as u32;
        if local_bytes > 0 {
            let _entered = context.enter()?;
            let attribute = driver::FUNCTION_MAX_DYNAMIC_SHARED_BYTES;
            // SAFETY: the function is loaded.
            unsafe { call!(context.driver, &context.name, cuFuncSetAttribute(function, attribute, local_bytes as _)) }?;
        }
        Ok(Self {
            image,
            function,
            local_bytes,
            group_size: kernel.group_size,
            scalar_places: ptx::scalar_places(kernel),
            starts_early: sm >= ptx::EARLY_LAUNCH_SM,
        })
    }

    /// The entry's one parameter.
    #[inline]
    pub(super) fn arguments(&self, buffers: &[Binding<'_>], scalars: &[u64]) -> Arguments {
        let mut arguments = Arguments::new();
        pack(&mut arguments, buffers, scalars);
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut arguments);
        for (place, scalar) in self.scalar_places.iter().zip(scalars) {
            bytes[place.clone()].copy_from_slice(&scalar.to_le_bytes()[..place.len()]);
        }
        arguments
    }
}

impl Executable for Module {
    fn limits(&self, _: Limits) -> Result<Limits, Error> {
        let limits = self.image.limits(self.function)?;
        Ok(Limits { local_memory_bytes: limits.local_memory_bytes + self.local_bytes as usize, ..limits })
    }

    unsafe fn launch(
        &self,
        queue: &dyn Queue,
        groups: u32,
        buffers: &[Binding<'_>],
        scalars: &[u64],
        _work: u64,
    ) -> Result<(), Error> {
        let &Self { image: Image { context: Context { driver, name, .. }, .. }, function, group_size, .. } = self;
        let stream = Stream::of(queue);
        let mut arguments = self.arguments(buffers, scalars);
        let parameters = &mut arguments.as_mut_ptr().cast::<c_void>();
        if let Some(launch) = driver.cuLaunchKernelEx.filter(|_| self.starts_early) {
            let config = LaunchConfig {
                grid: [groups, 1, 1],
                block: [group_size, 1, 1],
                shared_bytes: self.local_bytes,
                stream: stream.handle,
                attributes: &LaunchAttribute::EARLY,
                attribute_count: 1,
            };
            // SAFETY: as below, and the kernel touches no memory before it has waited.
            return stream.submit(|| unsafe {
                driver.check(launch(&config, function, parameters, null_mut()), "cuLaunchKernelEx", name)
            });
        }
        // SAFETY: the entry's one parameter is an array of these bytes, which the driver copies before it returns.
        stream.submit(|| unsafe {
            call!(
                driver,
                name,
                cuLaunchKernel(
                    function,
                    groups,
                    1,
                    1,
                    group_size,
                    1,
                    1,
                    self.local_bytes,
                    stream.handle,
                    parameters,
                    null_mut()
                )
            )
        })
    }
}
