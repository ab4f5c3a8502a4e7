//! What is particular to OpenCL: installations that are lacking, devices that are alike, and kernels that are refused.

use std::sync::Arc;

use frit_ir::{Atomic, Builder, DType, Type};
use frit_runtime::{Device, Error, testing};

use crate::samples::{check_steps, kernel, step};
use frit_runtime::testing::isolated;

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn without_a_loader_or_a_driver_the_host_works_and_the_cure_is_named() {
    let [unloadable, lacking, empty] = [(); 3].map(|()| tempfile::tempdir().unwrap());
    std::fs::write(unloadable.path().join("libOpenCL.so.1"), "").unwrap();
    std::os::unix::fs::symlink(crate::process::c_library(), lacking.path().join("libOpenCL.so.1")).unwrap();
    for (variable, folder, reason) in [
        ("LD_LIBRARY_PATH", unloadable, "loader isn't installed"),
        ("LD_LIBRARY_PATH", lacking, "has no clGetPlatformIDs"),
        ("OCL_ICD_VENDORS", empty, "OpenCL loader"),
    ] {
        isolated(&[(variable, folder.path().to_str().unwrap()), ("OCL_ICD_FILENAMES", "")], || {
            let error = Device::open("opencl").unwrap_err();
            let message = error.to_string();
            assert!(matches!(error, Error::NoDevice { .. }), "{message}");
            assert!(message.contains(reason) && message.contains("; install "), "{message}");
            assert!(Device::all().unwrap().iter().all(|device| !device.name().starts_with("opencl")));
            check_steps(Device::preferred().unwrap(), 3);
        });
    }
}

/// PoCL can be told to offer one CPU twice. Its driver is `pthread` before version 4, and `cpu` since.
#[test]
fn devices_with_the_same_name_each_run_their_own_module() {
    let twins = || {
        let all = Device::all().unwrap();
        let are_twins =
            |pair: &&[&Device]| pair[1].name().starts_with("opencl") && pair[0].description() == pair[1].description();
        all.windows(2).find(are_twins).map(|pair| [pair[0], pair[1]])
    };
    isolated(&[("POCL_DEVICES", "pthread pthread cpu cpu")], || {
        let Some(twins) = twins() else { return testing::skip("opencl-twins", "no two OpenCL devices are alike") };
        assert!(!Arc::ptr_eq(&step(twins[0], 1), &step(twins[1], 1)));
        for device in [twins, twins].concat() {
            check_steps(device, 5);
        }
        assert_eq!(twins.map(|device| device.stats().launches), [4, 4]);
    });
}

#[test]
fn what_a_device_lacks_shows_in_its_capabilities_and_is_refused_by_name() {
    let Some(device) = testing::modest_opencl() else { return };
    let capabilities = device.capabilities();
    assert!(!capabilities.has_f64 && !capabilities.atomics_64);
    assert_eq!((capabilities.max_group_shape, capabilities.argument_bytes), ([512, 512, 16], 1024));

    let build = |name: &str, kernel| device.function(name.as_bytes(), || kernel).map_err(|error| error.to_string());
    let root = |ty| {
        kernel(device, |b, i| {
            let x = b.buffer(DType::F32, true);
            b.store(x, i, None, b.convert(Type::F32, b.sqrt(b.convert(ty, b.load(x, i, None)))));
        })
    };
    assert!(build("wide root", root(Type::F64)).unwrap_err().contains("it uses f64, which the device lacks"));
    build("root", root(Type::F32)).unwrap();

    let count =
        |ty: Type| kernel(device, |b, i| _ = b.atomic(Atomic::Add, b.buffer(ty.dtype(), true), i, None, b.int(ty, 1)));
    assert!(build("wide count", count(Type::U64)).unwrap_err().contains("atomics of 64 bits, which the device lacks"));
    build("count", count(Type::U32)).unwrap();

    let group = |size| build(&format!("{size} items"), Builder::new("group", size, 16).finish());
    assert!(group(1024).unwrap_err().contains("1024 work-items in a group, and the device allows 512"));
    assert!(group(512).unwrap_err().contains("512 work-items in a group, and the compiled kernel allows 256"));
    assert_eq!(group(256).unwrap().limits().max_group_size, 256);
}

#[test]
fn a_buffer_beyond_the_largest_allocation_is_refused_with_that_size() {
    let Some(device) = testing::modest_opencl() else { return };
    let error = device.allocate((128 << 20) + 1).unwrap_err();
    assert!(matches!(error, Error::OutOfMemory { .. }) && error.to_string().contains("at most 134217728"), "{error}");
    device.allocate((128 << 20) - 1).unwrap();
    check_steps(device, 3);
}
