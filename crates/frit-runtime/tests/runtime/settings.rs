//! Names of devices, and the environment variables.

use frit_ir::DeviceKind;
use frit_runtime::{Device, Error, testing};

use frit_runtime::testing::isolated;

#[test]
fn a_device_is_opened_once() {
    for device in testing::devices() {
        assert!(std::ptr::eq(Device::open(device.name()).unwrap(), device));
    }
}

#[test]
fn a_gpu_is_preferred_to_the_host() {
    isolated(&[("FRIT_DEVICE", "")], || {
        let all = Device::all().unwrap();
        assert!(std::ptr::eq(all[0], Device::open("host").unwrap()));
        let gpu = all.iter().find(|device| device.capabilities().kind == DeviceKind::Gpu);
        assert!(std::ptr::eq(Device::preferred().unwrap(), *gpu.unwrap_or(&all[0])));
    });
}

#[test]
fn an_unknown_name_lists_the_devices() {
    for name in ["", "gpu", "host:", "host:sse2", "cuda:4096", "cuda:-1", "cuda:00", "opencl:4096", "HOST"] {
        let error = Device::open(name).unwrap_err();
        assert!(matches!(error, Error::NoDevice { .. }) && error.to_string().contains("host:portable"), "{error}");
    }
}

#[test]
fn settings_take_effect() {
    let settings = [
        ("FRIT_DEVICE", "host"),
        ("FRIT_HOST_ISA", "portable"),
        ("FRIT_THREADS", "3"),
        ("FRIT_MEMORY_LIMIT", "1.5 MB"),
    ];
    isolated(&settings, || {
        let device = Device::preferred().unwrap();
        assert_eq!(
            (device.name(), device.memory_limit(), frit_runtime::threads()),
            ("host:portable", 1_500_000, Ok(3))
        );
        assert!(device.description().ends_with("3 threads"));
    });
}

#[test]
fn a_bad_setting_names_its_variable() {
    for (variable, value) in [
        ("FRIT_DEVICE", "abacus"),
        ("FRIT_DEVICE", "cuda:4096"),
        ("FRIT_HOST_ISA", "mmx"),
        ("FRIT_THREADS", "0"),
        ("FRIT_THREADS", "many"),
        ("FRIT_THREADS", "4097"),
        ("FRIT_MEMORY_LIMIT", "-1"),
        ("FRIT_MEMORY_LIMIT", "2 buckets"),
    ] {
        isolated(&[("FRIT_DEVICE", "host"), (variable, value)], || {
            let message = Device::preferred().unwrap_err().to_string();
            assert!(message.starts_with(&format!("{variable}={value:?}")), "{message}");
        });
    }
}

#[test]
fn a_damaged_setting_works_or_names_its_variable() {
    let mut rng = fastrand::Rng::with_seed(1);
    let settings = [
        ("FRIT_DEVICE", "host:portable"),
        ("FRIT_HOST_ISA", "portable"),
        ("FRIT_THREADS", "18446744073709551615"),
        ("FRIT_MEMORY_LIMIT", "1.5e3 MiB"),
        ("FRIT_CACHE_SIZE", "18446744073709551615"),
    ];
    for (variable, value) in settings.repeat(20) {
        let value = testing::damaged(&mut rng, value.as_bytes(), b"09.e-+_:, \t\n\"kBi\xff");
        let value = String::from_utf8_lossy(&value);
        isolated(
            &[("FRIT_DEVICE", "host"), ("FRIT_TEST_CACHE", "1"), (variable, &value)],
            || match Device::preferred() {
                Ok(device) => assert_eq!(device.allocate(0).unwrap().len(), 0),
                Err(error) => assert!(error.to_string().starts_with(&format!("{variable}={value:?}")), "{error}"),
            },
        );
    }
}
