//! The part of NVIDIA's driver API that we use, loaded at run time and never unloaded.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;

use libloading::Library;

use crate::Error;
use crate::backend::Missing;
use crate::library::Owner;

const LIBRARY: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
/// CUDA 11.0, the first that takes the PTX that we print.
const OLDEST_VERSION: c_int = 11_000;

pub(super) const NO_GPU: &str = "NVIDIA's driver finds no GPU";

/// A `CUresult`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Status(c_uint);

impl Status {
    pub const SUCCESS: Self = Self(0);
    pub const OUT_OF_MEMORY: Self = Self(2);
    const STUB_LIBRARY: Self = Self(34);
    const NO_DEVICE: Self = Self(100);
    pub const NOT_READY: Self = Self(600);
    const CONTEXT_IS_DESTROYED: Self = Self(709);

    /// Whether every later call fails likewise: after a bad access, instruction or assertion in any kernel of the
    /// context, a timeout, or a fault of the memory.
    fn is_sticky(self) -> bool {
        matches!(self.0, 214 | 700 | 702 | 710 | 714..=719) || self == Self::CONTEXT_IS_DESTROYED
    }
}

/// A context, stream, module, function, graph or linker. The driver lets any thread use them.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Handle(pub usize);

/// A `CUDA_KERNEL_NODE_PARAMS_v1`.
#[repr(C)]
pub(super) struct KernelNode {
    pub function: Handle,
    pub grid: [c_uint; 3],
    pub block: [c_uint; 3],
    pub shared_bytes: c_uint,
    pub parameters: *mut *mut c_void,
    pub extra: *mut *mut c_void,
}

/// A `CUlaunchConfig`.
#[repr(C)]
pub(super) struct LaunchConfig {
    pub grid: [c_uint; 3],
    pub block: [c_uint; 3],
    pub shared_bytes: c_uint,
    pub stream: Handle,
    pub attributes: *const LaunchAttribute,
    pub attribute_count: c_uint,
}

/// A `CUlaunchAttribute` whose value is a number.
#[repr(C, align(8))]
pub(super) struct LaunchAttribute {
    id: c_uint,
    padding: c_uint,
    value: [c_int; 16],
}

impl LaunchAttribute {
    /// `CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION`: the kernel itself waits for the one before it.
    pub const EARLY: Self = Self { id: 6, padding: 0, value: [1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0] };
}

pub(super) const MULTIPROCESSOR_COUNT: c_uint = 16;
pub(super) const COMPUTE_CAPABILITY_MAJOR: c_uint = 75;
pub(super) const COMPUTE_CAPABILITY_MINOR: c_uint = 76;
pub(super) const SINGLE_TO_DOUBLE_PRECISION_RATIO: c_uint = 87;
pub(super) const MAX_SHARED_BYTES_PER_BLOCK_OPT_IN: c_uint = 97;
pub(super) const FUNCTION_MAX_THREADS_PER_BLOCK: c_uint = 0;
pub(super) const FUNCTION_SHARED_BYTES: c_uint = 1;
pub(super) const FUNCTION_REGISTERS: c_uint = 4;
pub(super) const FUNCTION_MAX_DYNAMIC_SHARED_BYTES: c_uint = 8;
pub(super) const POINTER_ON_DEVICE: c_uint = 3;
pub(super) const STREAM_LEGACY: Handle = Handle(1);
pub(super) const STREAM_PER_THREAD: Handle = Handle(2);
pub(super) const STREAM_NON_BLOCKING: c_uint = 1;
pub(super) const REGISTER_FOR_ALL_CONTEXTS: c_uint = 1;
pub(super) const EVENT_TIMED: c_uint = 0;
pub(super) const EVENT_UNTIMED: c_uint = 2;

pub(super) const JIT_INPUT_PTX: c_uint = 1;
pub(super) const JIT_ERROR_LOG_BUFFER: c_uint = 5;
pub(super) const JIT_ERROR_LOG_BUFFER_SIZE_BYTES: c_uint = 6;

crate::library::functions! {
    cuInit(c_uint) -> Status;
    cuDriverGetVersion(*mut c_int) -> Status;
    cuGetErrorName(Status, *mut *const c_char) -> Status;
    cuGetErrorString(Status, *mut *const c_char) -> Status;
    cuDeviceGetCount(*mut c_int) -> Status;
    cuDeviceGet(*mut c_int, c_int) -> Status;
    cuDeviceGetName(*mut c_char, c_int, c_int) -> Status;
    cuDeviceGetAttribute(*mut c_int, c_uint, c_int) -> Status;
    cuDeviceTotalMem_v2(*mut usize, c_int) -> Status;
    cuDevicePrimaryCtxRetain(*mut Handle, c_int) -> Status;
    cuCtxPushCurrent_v2(Handle) -> Status;
    cuCtxPopCurrent_v2(*mut Handle) -> Status;
    cuStreamCreate(*mut Handle, c_uint) -> Status;
    cuStreamDestroy_v2(Handle) -> Status;
    cuStreamGetCtx(Handle, *mut Handle) -> Status;
    cuStreamSynchronize(Handle) -> Status;
    cuStreamWaitEvent(Handle, Handle, c_uint) -> Status;
    cuCtxSynchronize() -> Status;
    cuEventCreate(*mut Handle, c_uint) -> Status;
    cuEventRecord(Handle, Handle) -> Status;
    cuEventQuery(Handle) -> Status;
    cuEventSynchronize(Handle) -> Status;
    cuEventDestroy_v2(Handle) -> Status;
    cuEventElapsedTime(*mut f32, Handle, Handle) -> Status;
    cuMemAlloc_v2(*mut u64, usize) -> Status;
    cuMemFree_v2(u64) -> Status;
    cuPointerGetAttribute(*mut u64, c_uint, u64) -> Status;
    cuMemcpyHtoDAsync_v2(u64, *const u8, usize, Handle) -> Status;
    cuMemcpyDtoDAsync_v2(u64, u64, usize, Handle) -> Status;
    cuMemcpyDtoHAsync_v2(*mut u8, u64, usize, Handle) -> Status;
    cuMemcpyPeerAsync(u64, Handle, u64, Handle, usize, Handle) -> Status;
    cuDeviceCanAccessPeer(*mut c_int, c_int, c_int) -> Status;
    cuCtxEnablePeerAccess(Handle, c_uint) -> Status;
    cuMemHostRegister_v2(usize, usize, c_uint) -> Status;
    cuMemHostUnregister(usize) -> Status;
    cuLinkCreate_v2(c_uint, *mut c_uint, *mut *mut c_void, *mut Handle) -> Status;
    cuLinkAddData_v2(Handle, c_uint, *mut u8, usize, *const c_char, c_uint, *mut c_uint, *mut *mut c_void) -> Status;
    cuLinkComplete(Handle, *mut *const u8, *mut usize) -> Status;
    cuLinkDestroy(Handle) -> Status;
    cuModuleLoadData(*mut Handle, *const u8) -> Status;
    cuModuleGetFunction(*mut Handle, Handle, *const c_char) -> Status;
    cuModuleUnload(Handle) -> Status;
    cuFuncGetAttribute(*mut c_int, c_uint, Handle) -> Status;
    cuFuncSetAttribute(Handle, c_uint, c_int) -> Status;
    cuGraphCreate(*mut Handle, c_uint) -> Status;
    cuGraphAddKernelNode(*mut Handle, Handle, *const Handle, usize, *const KernelNode) -> Status;
    cuGraphInstantiate_v2(*mut Handle, Handle, *mut Handle, *mut c_char, usize) -> Status;
    cuGraphExecKernelNodeSetParams(Handle, Handle, *const KernelNode) -> Status;
    cuGraphLaunch(Handle, Handle) -> Status;
    cuGraphExecDestroy(Handle) -> Status;
    cuGraphDestroy(Handle) -> Status;
    cuLaunchKernel(
        Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, *mut *mut c_void, *mut *mut c_void
    ) -> Status;
    #[optional]
    cuLaunchKernelEx(*const LaunchConfig, Handle, *mut *mut c_void, *mut *mut c_void) -> Status;
}

/// Calls a driver function for the device with this name. A failure becomes an error that names both.
macro_rules! call {
    ($driver:expr, $device:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $driver.check(($driver.$function)($($argument),*), stringify!($function), $device)
    };
}
pub(super) use call;

pub(super) static OWNER: Owner = Owner::new("CUDA");

pub(super) fn unusable(device: &str, reason: String) -> Error {
    Error::Unusable { device: device.into(), reason }
}

impl Driver {
    /// The driver, initialised, on a machine that has a GPU for it.
    pub(super) fn get() -> Result<&'static Self, Missing> {
        static DRIVER: OnceLock<Result<Driver, Missing>> = OnceLock::new();
        if !matches!(DRIVER.get(), Some(Err(_))) {
            OWNER.claim(super::FAMILY.name)?;
        }
        DRIVER.get_or_init(Self::start).as_ref().map_err(Missing::clone)
    }

    fn start() -> Result<Self, Missing> {
        let name = super::FAMILY.name;
        let too_old = |fact| unusable(name, format!("NVIDIA's driver {fact} (update it to one for CUDA 11 or later)"));
        // SAFETY: loading the driver runs only NVIDIA's initialisers.
        let library = unsafe { Library::new(LIBRARY) };
        let library = library.map_err(|error| {
            let cause = std::error::Error::source(&error).unwrap_or(&error);
            Missing::Absent(format!("NVIDIA's driver isn't installed ({cause})"))
        })?;
        let driver = Self::bind(library).map_err(|function| too_old(format!("has no {function}")))?;
        let mut version = 0;
        // SAFETY: neither call has a precondition, and the pointer is to a local.
        let (started, queried) = unsafe { ((driver.cuInit)(0), call!(driver, name, cuDriverGetVersion(&mut version))) };
        let failure = match started {
            Status::NO_DEVICE => Missing::Absent(NO_GPU.into()),
            Status::STUB_LIBRARY => Missing::Absent(format!("{LIBRARY} is the toolkit's stub, and not a driver")),
            Status::SUCCESS => match queried {
                Ok(()) if version >= OLDEST_VERSION => return Ok(driver),
                Ok(()) => too_old(format!("is for CUDA {}.{}", version / 1000, version % 1000 / 10)).into(),
                Err(error) => error.into(),
            },
            status => unusable(name, format!("NVIDIA's driver doesn't start: {}", driver.explain(status))).into(),
        };
        // It may have started threads, which need its code.
        std::mem::forget(driver);
        Err(failure)
    }

    #[inline]
    pub(super) fn check(&self, status: Status, call: &'static str, device: &str) -> Result<(), Error> {
        match status {
            Status::SUCCESS => Ok(()),
            _ => Err(Error::Driver { call, device: device.into(), reason: self.explain(status) }),
        }
    }

    #[cold]
    fn explain(&self, status: Status) -> String {
        let [text, name] = [self.cuGetErrorString, self.cuGetErrorName].map(|query| {
            let mut text = std::ptr::null();
            // SAFETY: on success the driver points `text` to a static C string.
            unsafe { (query(status, &mut text) == Status::SUCCESS).then(|| CStr::from_ptr(text).to_string_lossy()) }
        });
        let explained =
            text.zip(name).map_or_else(|| format!("error {}", status.0), |(text, name)| format!("{text} ({name})"));
        match status.is_sticky() {
            true => {
                explained + "; earlier work may be the cause, and this GPU can't be used until the process restarts"
            }
            false => explained,
        }
    }
}
