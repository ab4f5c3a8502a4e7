//! Stands in for NVIDIA's driver, cuBLAS and the OpenCL loader, whichever name it is given. It runs no kernel.
//!
//! `MOCK_CUDA` lists the GPUs by compute capability, and `MOCK_OPENCL` by what each lacks. The calls that queue work or
//! wait for it are appended to the file `MOCK_LOG`. While the file `MOCK_BUSY` exists, no event has happened.
#![allow(non_snake_case)]

use std::io::Write;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const OUR_STREAM: usize = 7;

fn listed(variable: &str) -> Vec<String> {
    std::env::var(variable).iter().flat_map(|list| list.split(',')).map(String::from).collect()
}

fn log(line: String) {
    if let Ok(path) = std::env::var("MOCK_LOG") {
        writeln!(std::fs::File::options().append(true).create(true).open(path).unwrap(), "{line}").unwrap();
    }
}

fn stream(handle: usize) -> &'static str {
    if handle == OUR_STREAM { "ours" } else { "default" }
}

/// Defines functions that give 0, for success, unless they return something else. They name only their first parameters.
macro_rules! functions {
    ($($($name:ident)|+ ($($parameters:tt)*) $body:block)*) => {$(
        functions!(@each [$($name)+] ($($parameters)*) $body);
    )*};
    (@each [$($name:ident)+] $parameters:tt $body:block) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe, unreachable_code)]
        unsafe extern "system" fn $name $parameters -> isize {
            let () = unsafe { $body };
            0
        }
    )+};
}

functions! {
    cuInit() { if listed("MOCK_CUDA").is_empty() { return 100; } }
    cuDriverGetVersion(version: *mut i32) { *version = 13_000 }
    cuDeviceGetCount(count: *mut i32) { *count = listed("MOCK_CUDA").len() as i32 }
    cuDeviceGet(device: *mut i32, ordinal: i32) { *device = ordinal }
    cuDeviceGetName(name: *mut [u8; 5]) { *name = *b"Mock\0" }
    cuDeviceTotalMem_v2(bytes: *mut usize) { *bytes = 1 << 34 }
    cuDeviceGetAttribute(value: *mut i32, attribute: u32, device: i32) {
        let sm: i32 = listed("MOCK_CUDA")[device as usize].parse().unwrap();
        *value = match attribute { 75 => sm / 10, 76 => sm % 10, _ => 64 };
    }
    cuStreamCreate(stream: *mut usize) { *stream = OUR_STREAM }
    cuMemAlloc_v2(address: *mut u64, bytes: u64) {
        static NEXT: AtomicU64 = AtomicU64::new(1 << 40);
        *address = NEXT.fetch_add(bytes.next_multiple_of(256), Relaxed);
    }
    cuPointerGetAttribute(value: *mut u64, _attribute: u32, address: u64) { *value = address }
    cuLinkComplete(_linker: usize, cubin: *mut *const u8, size: *mut usize) { (*cubin, *size) = (b"cubin".as_ptr(), 5) }
    cuFuncGetAttribute(value: *mut i32) { *value = 1024 }
    cuEventRecord(_event: usize, handle: usize) { log(format!("record {}", stream(handle))) }
    cuStreamWaitEvent(handle: usize) { log(format!("{} waits", stream(handle))) }
    cuEventQuery() { if std::env::var("MOCK_BUSY").is_ok_and(|path| std::fs::exists(path).unwrap()) { return 600; } }
    cuLaunchKernel | cuMemcpyDtoDAsync_v2 | cuMemcpyHtoDAsync_v2 | cuMemcpyDtoHAsync_v2() { log("work".into()) }
    cuCtxSynchronize() { log("stall".into()) }
    cuGetErrorName | cuGetErrorString() { return 1; }
    cuDevicePrimaryCtxRetain | cuCtxPushCurrent_v2 | cuCtxPopCurrent_v2 | cuStreamGetCtx | cuStreamSynchronize
    | cuEventCreate | cuEventDestroy_v2 | cuEventElapsedTime | cuMemFree_v2 | cuLinkCreate_v2 | cuLinkAddData_v2
    | cuLinkDestroy | cuModuleLoadData | cuModuleGetFunction | cuModuleUnload | cuFuncSetAttribute
    | cuGraphCreate | cuGraphAddKernelNode | cuGraphInstantiate_v2 | cuGraphExecKernelNodeSetParams | cuGraphLaunch
    | cuGraphExecDestroy | cuGraphDestroy | cuStreamDestroy_v2 | cuEventSynchronize | cuMemHostRegister_v2
    | cuMemHostUnregister() {}
    cuDeviceCanAccessPeer(can: *mut i32) { *can = 1 }
    cuCtxEnablePeerAccess() { log("connect".into()) }
    cuMemcpyPeerAsync() { log("peer copy".into()) }
}

functions! {
    cublasCreate_v2 | cublasSetStream_v2 | cublasSetMathMode() {}
    cublasGemmStridedBatchedEx(
        _handle: usize, _: u32, _: u32, _: i32, _: i32, _: i32, _one: usize,
        a: u64, _: u32, _: i32, _: i64, b: u64, _: u32, _: i32, _: i64, _zero: usize,
        c: u64, _: u32, _: i32, _: i64, batch: i32
    ) {
        if batch > 65_535 { return 15; }
        log(format!("product {batch} {b} {a} {c}"));
    }
}

unsafe fn answer(bytes: &[u8], into: *mut u8, size: *mut usize) {
    // SAFETY: the caller passes room for the size that it was told, or null.
    unsafe {
        if into.is_null() { *size = bytes.len() } else { into.copy_from(bytes.as_ptr(), bytes.len()) }
    }
}

unsafe fn number_from_1(len: usize, into: *mut usize, count: *mut u32) {
    // SAFETY: as above.
    unsafe {
        if into.is_null() { *count = len as u32 } else { (0..len).for_each(|nth| *into.add(nth) = nth + 1) }
    }
}

functions! {
    clGetPlatformIDs(_len: u32, into: *mut usize, count: *mut u32) { number_from_1(1, into, count) }
    clGetDeviceIDs(_platform: usize, _kind: u64, _len: u32, into: *mut usize, count: *mut u32) {
        number_from_1(listed("MOCK_OPENCL").len(), into, count);
    }
    clGetPlatformInfo(_platform: usize, _what: u32, _len: usize, into: *mut u8, size: *mut usize) {
        answer(b"Mock", into, size);
    }
    clGetDeviceInfo(device: usize, what: u32, _len: usize, into: *mut u8, size: *mut usize) {
        let lacks = &listed("MOCK_OPENCL")[device - 1];
        let bytes = match what {
            0x1000 => 4u64.to_ne_bytes().to_vec(),
            0x101b => if lacks == "subnormals" { 0x86u64 } else { 0x87 }.to_ne_bytes().to_vec(),
            0x102b | 0x102d | 0x102f => b"Mock".to_vec(),
            0x1030 => if lacks == "f64" { &b"none"[..] } else { b"cl_khr_fp64" }.to_vec(),
            _ => 1024u64.to_ne_bytes().to_vec(),
        };
        answer(&bytes, into, size);
    }
    clCreateContext | clCreateCommandQueue | clFlush | clFinish | clCreateBuffer | clReleaseMemObject
    | clEnqueueFillBuffer | clEnqueueWriteBuffer | clEnqueueReadBuffer | clCreateProgramWithSource
    | clCreateProgramWithBinary | clBuildProgram | clGetProgramInfo | clGetProgramBuildInfo | clReleaseProgram
    | clCreateKernel | clGetKernelInfo | clGetKernelArgInfo | clGetKernelWorkGroupInfo | clSetKernelArg
    | clReleaseKernel | clEnqueueNDRangeKernel | clEnqueueMarkerWithWaitList | clGetEventInfo | clReleaseEvent
    | clGetEventProfilingInfo | clEnqueueBarrierWithWaitList | clWaitForEvents | clReleaseCommandQueue() {}
}
