//! The part of OpenCL 1.2 that we use, from the loader, which is found at run time and never unloaded.

use std::ffi::{c_char, c_void};
use std::ptr::null_mut;

use libloading::Library;

use crate::Error;

const LIBRARY: &str = cfg_select! {
    windows => "OpenCL.dll",
    target_vendor = "apple" => "/System/Library/Frameworks/OpenCL.framework/OpenCL",
    _ => "libOpenCL.so.1",
};

/// A `cl_int` that says how a call went.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Status(i32);

impl Status {
    pub const SUCCESS: Self = Self(0);

    /// Drivers disagree on which of these stands for a full device.
    pub(super) fn is_out_of_memory(self) -> bool {
        matches!(self.0, -6..=-4 | -61)
    }

    #[inline]
    pub(super) fn check(self, call: &'static str, device: &str) -> Result<(), Error> {
        match self {
            Self::SUCCESS => Ok(()),
            _ => Err(Error::Driver { call, device: device.into(), reason: self.explain() }),
        }
    }

    #[cold]
    fn explain(self) -> String {
        let meaning = match self.0 {
            -1 | -1001 => "there is no device",
            -2 => "the device isn't available",
            -4 => "the device is out of memory",
            -5 => "the device is out of resources, or a kernel has faulted",
            -6 => "the host is out of memory",
            -11 => "the program doesn't build",
            -42 => "the binary is invalid",
            -54 => "the work-group is too large",
            _ => "the driver refuses the call",
        };
        format!("{meaning} (OpenCL error {})", self.0)
    }
}

/// A platform, device, context, queue, memory, program or kernel. Any thread may use them, but only one at a time may
/// set a kernel's arguments.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub(super) struct Handle(pub usize);

pub(super) const PLATFORM_NAME: u32 = 0x902;
pub(super) const PLATFORM_VERSION: u32 = 0x901;
pub(super) const DEVICE_TYPE: u32 = 0x1000;
pub(super) const DEVICE_MAX_COMPUTE_UNITS: u32 = 0x1002;
pub(super) const DEVICE_MAX_WORK_GROUP_SIZE: u32 = 0x1004;
pub(super) const DEVICE_MAX_WORK_ITEM_SIZES: u32 = 0x1005;
pub(super) const DEVICE_MAX_MEM_ALLOC_SIZE: u32 = 0x1010;
pub(super) const DEVICE_MAX_PARAMETER_SIZE: u32 = 0x1017;
pub(super) const DEVICE_SINGLE_FP_CONFIG: u32 = 0x101b;
pub(super) const DEVICE_GLOBAL_MEM_SIZE: u32 = 0x101f;
pub(super) const DEVICE_LOCAL_MEM_SIZE: u32 = 0x1023;
pub(super) const DEVICE_ENDIAN_LITTLE: u32 = 0x1026;
pub(super) const DEVICE_AVAILABLE: u32 = 0x1027;
pub(super) const DEVICE_COMPILER_AVAILABLE: u32 = 0x1028;
pub(super) const DEVICE_NAME: u32 = 0x102b;
pub(super) const DRIVER_VERSION: u32 = 0x102d;
pub(super) const DEVICE_VERSION: u32 = 0x102f;
pub(super) const DEVICE_EXTENSIONS: u32 = 0x1030;
pub(super) const DEVICE_HOST_UNIFIED_MEMORY: u32 = 0x1035;
pub(super) const DEVICE_COMPUTE_CAPABILITY_MAJOR_NV: u32 = 0x4000;
pub(super) const DEVICE_SUB_GROUP_SIZES_INTEL: u32 = 0x4108;
pub(super) const CONTEXT_PLATFORM: usize = 0x1084;
pub(super) const PROGRAM_BINARY_SIZES: u32 = 0x1165;
pub(super) const PROGRAM_BINARIES: u32 = 0x1166;
pub(super) const PROGRAM_BUILD_LOG: u32 = 0x1183;
pub(super) const KERNEL_WORK_GROUP_SIZE: u32 = 0x11b0;
pub(super) const KERNEL_LOCAL_MEM_SIZE: u32 = 0x11b2;
pub(super) const EVENT_STATUS: u32 = 0x11d3;
pub(super) const PROFILING_END: u32 = 0x1283;

pub(super) const TYPE_CPU: u64 = 1 << 1;
pub(super) const TYPE_GPU: u64 = 1 << 2;
pub(super) const TYPE_ALL: u64 = 0xffff_ffff;
/// Subnormals, infinities and NaN, and rounding to nearest.
pub(super) const FP_IEEE: u64 = 0b111;
pub(super) const FP_CORRECTLY_ROUNDED_DIVIDE_SQRT: u64 = 1 << 7;
pub(super) const MEM_READ_WRITE: u64 = 1;
pub(super) const QUEUE_PROFILING: u64 = 2;
/// For a copy that doesn't block.
pub(super) const QUEUED: u32 = 0;

/// A callback, its argument, a list of events or the place for one. We never pass any.
type Unused = usize;

crate::library::functions! {
    clGetPlatformIDs(u32, *mut Handle, *mut u32) -> Status;
    clGetPlatformInfo(Handle, u32, usize, *mut u8, *mut usize) -> Status;
    clGetDeviceIDs(Handle, u64, u32, *mut Handle, *mut u32) -> Status;
    clGetDeviceInfo(Handle, u32, usize, *mut u8, *mut usize) -> Status;
    clCreateContext(*const usize, u32, *const Handle, Unused, Unused, *mut Status) -> Handle;
    clCreateCommandQueue(Handle, Handle, u64, *mut Status) -> Handle;
    clEnqueueMarkerWithWaitList(Handle, u32, Unused, *mut Handle) -> Status;
    clGetEventInfo(Handle, u32, usize, *mut u8, *mut usize) -> Status;
    clGetEventProfilingInfo(Handle, u32, usize, *mut u8, *mut usize) -> Status;
    clEnqueueBarrierWithWaitList(Handle, u32, *const Handle, Unused) -> Status;
    clWaitForEvents(u32, *const Handle) -> Status;
    clReleaseCommandQueue(Handle) -> Status;
    clReleaseEvent(Handle) -> Status;
    clFlush(Handle) -> Status;
    clFinish(Handle) -> Status;
    clCreateBuffer(Handle, u64, usize, *mut c_void, *mut Status) -> Handle;
    clReleaseMemObject(Handle) -> Status;
    clEnqueueFillBuffer(Handle, Handle, *const u8, usize, usize, usize, u32, Unused, Unused) -> Status;
    clEnqueueWriteBuffer(Handle, Handle, u32, usize, usize, *const u8, u32, Unused, Unused) -> Status;
    clEnqueueReadBuffer(Handle, Handle, u32, usize, usize, *mut u8, u32, Unused, Unused) -> Status;
    clCreateProgramWithSource(Handle, u32, *const *const u8, *const usize, *mut Status) -> Handle;
    clCreateProgramWithBinary(
        Handle, u32, *const Handle, *const usize, *const *const u8, *mut Status, *mut Status
    ) -> Handle;
    clBuildProgram(Handle, u32, *const Handle, *const c_char, Unused, Unused) -> Status;
    clGetProgramInfo(Handle, u32, usize, *mut u8, *mut usize) -> Status;
    clGetProgramBuildInfo(Handle, Handle, u32, usize, *mut u8, *mut usize) -> Status;
    clReleaseProgram(Handle) -> Status;
    clCreateKernel(Handle, *const c_char, *mut Status) -> Handle;
    clGetKernelInfo(Handle, u32, usize, *mut u8, *mut usize) -> Status;
    clGetKernelArgInfo(Handle, u32, u32, usize, *mut u8, *mut usize) -> Status;
    clGetKernelWorkGroupInfo(Handle, Handle, u32, usize, *mut u8, *mut usize) -> Status;
    clSetKernelArg(Handle, u32, usize, *const c_void) -> Status;
    clReleaseKernel(Handle) -> Status;
    clEnqueueNDRangeKernel(
        Handle, Handle, u32, *const usize, *const usize, *const usize, u32, Unused, Unused
    ) -> Status;
}

/// Calls a function for the device with this name. A failure becomes an error that names both.
macro_rules! call {
    ($driver:expr, $device:expr, $function:ident($($argument:expr),*)) => {
        ($driver.$function)($($argument),*).check(stringify!($function), $device)
    };
}

/// As [`call`], for a function that gives a handle, and whose last parameter, which is left out, takes the status.
macro_rules! create {
    ($driver:expr, $device:expr, $function:ident($($argument:expr),*)) => {{
        let mut status = super::driver::Status::default();
        let handle = ($driver.$function)($($argument,)* &mut status);
        status.check(stringify!($function), $device).map(|()| handle)
    }};
}

/// As [`call`], for a function that answers a question. The last three parameters are left out.
macro_rules! query {
    ($driver:expr, $device:expr, $function:ident($($argument:expr),*)) => {
        super::driver::Answer::to(|len, into, size| {
            ($driver.$function)($($argument,)* len, into, size).check(stringify!($function), $device)
        })
    };
}

pub(super) use {call, create, query};

/// The bytes with which a driver answers a question.
pub(super) struct Answer(Vec<u8>);

impl Answer {
    pub(super) fn to(ask: impl Fn(usize, *mut u8, *mut usize) -> Result<(), Error>) -> Result<Self, Error> {
        let mut size = 0;
        ask(0, null_mut(), &mut size)?;
        let mut bytes = vec![0; size];
        ask(size, bytes.as_mut_ptr(), null_mut())?;
        Ok(Self(bytes))
    }

    pub(super) fn text(&self) -> String {
        crate::library::text_in(&self.0)
    }

    /// A `cl_bool`, a `cl_uint`, a `cl_ulong` or a `size_t`.
    pub(super) fn number(&self) -> u64 {
        match self.0[..].try_into() {
            Ok(narrow) => u32::from_ne_bytes(narrow).into(),
            Err(_) => self.0[..].try_into().map_or(0, u64::from_ne_bytes),
        }
    }

    pub(super) fn size(&self) -> usize {
        self.number().try_into().unwrap_or(usize::MAX)
    }

    /// An array of `size_t`.
    pub(super) fn sizes(&self) -> Vec<usize> {
        self.0.as_chunks().0.iter().copied().map(usize::from_ne_bytes).collect()
    }
}

impl Driver {
    /// The loader, or why there is none and what to do about it.
    pub(super) fn load() -> Result<Self, String> {
        let cure = "install a driver for OpenCL 1.2 or later and its loader, which is ocl-icd-libopencl1 on Debian";
        // SAFETY: loading the loader runs only its initialisers.
        let library = unsafe { Library::new(LIBRARY) }.map_err(|error| {
            let cause = std::error::Error::source(&error).unwrap_or(&error);
            format!("the OpenCL loader isn't installed ({cause}); {cure}")
        })?;
        Self::bind(library).map_err(|function| format!("{LIBRARY} has no {function}; {cure}"))
    }
}
