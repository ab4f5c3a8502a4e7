//! The kernel cache, and what is refused on the way into it.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Barrier};
use std::time::Duration;

use frit_ir::{Builder, DType, Kernel, Type};
use frit_runtime::{Device, Error, testing};

use crate::samples::{download, group_size, kernel, launch_step, step, step_kernel, upload};
use frit_runtime::testing::isolated;

#[test]
fn threads_that_miss_together_compile_once() {
    isolated(&[], || {
        for device in testing::devices() {
            let start = Barrier::new(16);
            let builds = AtomicU32::new(0);
            let build = || {
                builds.fetch_add(1, Ordering::Relaxed);
                // Gives the others time to miss too.
                std::thread::sleep(Duration::from_millis(20));
                step_kernel(device, 0)
            };
            let get = || {
                start.wait();
                device.function(b"shared", build).unwrap()
            };
            let functions = std::thread::scope(|scope| [(); 16].map(|()| scope.spawn(get)).map(|t| t.join().unwrap()));
            assert!(functions.iter().all(|function| Arc::ptr_eq(function, &functions[0])));
            assert_eq!((builds.into_inner(), device.stats().compiles), (1, 1));
            assert!(device.stats().compile_time >= Duration::from_millis(20), "building counts as compiling");
        }
    });
}

#[test]
fn the_least_recently_used_go_first() {
    isolated(&[], || {
        let device = Device::open("host").unwrap();
        let [busy, idle] = [0, 1].map(|addend| Arc::downgrade(&step(device, addend)));
        let held = step(device, 2);
        for addend in 3..3000 {
            step(device, addend);
            step(device, 0);
        }
        assert_eq!((busy.strong_count(), idle.strong_count(), device.stats().compiles), (1, 0, 3000));

        assert_eq!(Arc::strong_count(&held), 1, "it was evicted, and must still run");
        let buffer = upload(device, DType::U32, &vec![0; group_size(device) as usize]);
        launch_step(device, &held, &buffer, 0);
        assert_eq!(download(&buffer, DType::U32)[..2], [2, 3]);
    });
}

#[test]
fn a_failure_isn_t_kept() {
    for device in testing::devices() {
        let invalid = || Kernel { name: "no name".into(), ..step_kernel(device, 0) };
        assert!(matches!(device.function(b"retried", invalid), Err(Error::Compile { .. })));
        let panicking = std::panic::AssertUnwindSafe(|| device.function(b"retried", || panic!("while building")));
        assert!(std::panic::catch_unwind(panicking).is_err());
        device.function(b"retried", || step_kernel(device, 0)).unwrap();
    }
}

#[test]
fn a_kernel_beyond_the_device_s_limits_is_refused_with_both_numbers() {
    for device in testing::devices() {
        let refusal = |kernel| device.function(b"too much", || kernel).unwrap_err().to_string();
        let local = device.capabilities().local_memory_bytes;
        let arguments = device.capabilities().argument_bytes;
        let message = refusal(kernel(device, |b, i| b.store(b.local(DType::I8, local as u32 + 16), i, None, i)));
        assert!(message.contains(&format!("{} bytes of local memory, and the device allows {local}", local + 16)));
        let message = refusal(Kernel { scalars: vec![Type::I32; arguments / 8], ..step_kernel(device, 0) });
        let needed = arguments + device.capabilities().buffer_argument_bytes;
        assert!(message.contains(&format!("{needed} bytes of arguments, and the device allows {arguments}")));
        assert!(refusal(Builder::new("narrow", 2, 2).finish()).contains("sub-groups of 2"));
    }
}

#[test]
fn a_compiled_kernel_tells_its_limits() {
    for device in testing::devices() {
        let through_local = kernel(device, |b, i| {
            let local = b.local(DType::I32, 1000);
            b.store(local, i, None, i);
            b.barrier();
            b.store(b.buffer(DType::I32, true), i, None, b.load(local, b.int(Type::I32, 1), None));
        });
        let limits = device.function(b"limits", || through_local).unwrap().limits();
        assert!((group_size(device)..=device.capabilities().max_group_size).contains(&limits.max_group_size));
        assert!((4000..8000).contains(&limits.local_memory_bytes), "{device:?}: {limits:?}");
        assert_eq!(limits.registers.is_some_and(|count| count > 0), device.name().starts_with("cuda"));
    }
}
