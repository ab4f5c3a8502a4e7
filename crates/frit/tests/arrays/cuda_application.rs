//! frit inside an application that has CUDA contexts, streams and memory of its own.

use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaStream, DevicePtr, result, sys};
use frit::prelude::*;

use crate::harness::*;

fn on_cuda(test: impl Fn(&Device, &Arc<CudaContext>)) {
    on_each_device(|device| {
        if device.name() == "cuda:0" {
            test(device, &CudaContext::new(0).unwrap())
        }
    });
}

fn on_stream(device: &Device, stream: &Arc<CudaStream>) -> Device {
    std::mem::forget(stream.clone());
    // SAFETY: the stream is never destroyed.
    unsafe { device.on_cuda_stream(stream.cu_stream().cast()) }.unwrap()
}

/// Has the application, on `stream`, and frit take turns at writing to one array, with no synchronising.
fn take_turns(device: &Device, stream: &Arc<CudaStream>) {
    // Long enough on the GPU that the host runs ahead of it.
    const LEN: usize = 1 << 28;
    let memory = stream.alloc_zeros::<u8>(LEN).unwrap();
    let address = memory.device_ptr(stream).0;
    // SAFETY: the array owns the memory, and the stream is in order with the device's.
    let mut x = unsafe { Array::from_raw(address as *mut u8, LEN, device, memory) };
    let mut sums = Vec::new();
    for turn in 0..50 {
        // SAFETY: as above. The loan is dropped behind the copy, so the next turn reuses its memory.
        unsafe {
            result::memset_d8_async(address, turn, LEN, stream.cu_stream()).unwrap();
            let mut doubled = &x + &x;
            let loan = doubled.lend().unwrap();
            result::memcpy_dtod_async(address, loan.as_ptr() as u64, LEN, stream.cu_stream()).unwrap();
        }
        x += 1;
        sums.push(x.sum(..));
    }
    let sums = sums.iter().map(|sum| sum.item().unwrap());
    assert!(sums.eq((0..50).map(|turn| (2 * turn + 1) * LEN as u64)));
}

#[test]
fn work_is_in_order_with_the_application_s() {
    on_cuda(|gpu, context| {
        for stream in [context.new_stream().unwrap(), context.default_stream()] {
            let device = on_stream(gpu, &stream);
            assert!(device != *gpu && device == on_stream(&device, &stream));
            assert_eq!(device.cuda_stream(), Some(stream.cu_stream().cast()));
            take_turns(&device, &stream);
            let mixed = Array::<u8>::ones(1, &device) + Array::<u8>::ones(1, gpu);
            assert_eq!((mixed.device().unwrap(), mixed.item().unwrap()), (device, 2));
        }
        // SAFETY: frit's own stream is never destroyed.
        assert_eq!(unsafe { gpu.on_cuda_stream(gpu.cuda_stream().unwrap()) }.unwrap(), *gpu);
    });
}

#[test]
fn shared_memory_is_in_order_with_the_default_stream() {
    on_cuda(|gpu, context| take_turns(gpu, &context.default_stream()));
}

#[test]
fn a_batch_may_be_longer_than_one_call_of_cublas() {
    on_cuda(|device, _| {
        let matrices = (positions(&[140_000, 17, 17], device) % 5).cast::<f32>();
        let expected = (matrices.expand_dims(3) * matrices.expand_dims(1)).sum(2);
        assert!(matrices.matmul(&matrices).array_equal(&expected).unwrap());
    });
}

#[test]
fn the_current_context_stays_as_it_was() {
    on_cuda(|gpu, context| {
        let device = on_stream(gpu, &context.new_stream().unwrap());
        let other = CudaContext::new_non_primary(0, 0).unwrap();
        let foreign_stream = other.new_stream().unwrap();
        for current in [other.cu_ctx(), std::ptr::null_mut()] {
            // Null only takes the top context off the thread's stack.
            while result::ctx::get_current().unwrap().unwrap_or_default() != current {
                // SAFETY: the context is alive, or null.
                unsafe { sys::cuCtxSetCurrent(current) }.result().unwrap();
            }
            for device in [gpu, &device] {
                let mut x = positions(&[77], device) * 5;
                // SAFETY: the loan isn't used.
                drop(unsafe { x.lend() }.unwrap());
                assert_elements(&x, (0..77).map(|i| 5 * i));
                device.trim();
            }
            // SAFETY: the stream is alive, and is refused.
            let refusal = unsafe { gpu.on_cuda_stream(foreign_stream.cu_stream().cast()) }.unwrap_err();
            assert_says(&refusal, &["primary context"]);
            assert_eq!(result::ctx::get_current().unwrap().unwrap_or_default(), current);
        }
    });
}
