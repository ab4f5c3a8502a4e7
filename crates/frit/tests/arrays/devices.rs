//! Opening devices, and moving arrays between them.

use frit::prelude::*;
use frit::{DeviceKind, Error};

use crate::harness::*;

#[test]
fn a_device_is_opened_by_its_name() {
    let (host, all) = (Device::host().unwrap(), Device::all().unwrap());
    assert_eq!((&all[0], host.capabilities().kind), (&host, DeviceKind::Cpu));
    for device in all.into_iter().chain([Device::preferred().unwrap()]) {
        assert_eq!(Device::open(device.name()).unwrap(), device);
        assert!(device.to_string().starts_with(device.name()));
    }
    for name in ["", "abacus", "host:abacus", "cuda:999", "cuda:-1"] {
        let error = Device::open(name).unwrap_err();
        assert!(matches!(error, Error::Device(_)), "{error}");
        assert_says(&error, &[&format!("{name:?}"), "host:portable"]);
    }
}

#[test]
fn arrays_move_between_any_two_devices() {
    with_devices(|devices| {
        for from in devices {
            // Over 16 MiB, so it is moved in more than one piece.
            let x = positions(&[2053, 2053], from);
            let corner = x.slice(s![..5, ..7]);
            for to in devices {
                for array in [x.slice(s![1..]), x.slice(s![2, 3]), x.slice(s![..0]), corner.transpose() + 1] {
                    let moved = array.to_device(to);
                    assert_eq!((&moved.device().unwrap(), moved.shape().unwrap()), (to, array.shape().unwrap()));
                    assert!(moved.to_vec().unwrap() == array.to_vec().unwrap(), "{array:?} changes on {to}");
                }
                let flags = corner.gt(3).as_any().to_device(to);
                assert_tabulates(&(!flags).typed(), &[5, 7], |i| i <= 3);
            }
        }
    });
}

#[test]
fn one_eval_serves_several_devices() {
    with_devices(|devices| {
        let arrays: Vec<_> = devices.iter().chain(devices).map(|device| positions(&[3], device) * 2).collect();
        assert_eq!(frit::explain(&arrays).unwrap().kernels(), devices.len());
        frit::eval(&arrays).unwrap();
        assert_eq!(frit::explain(&arrays).unwrap().kernels(), 0);
        devices.iter().for_each(|device| device.synchronize().unwrap());
        arrays.iter().for_each(|array| assert_elements(array, [0, 2, 4]));
    });
}

#[test]
fn freed_memory_is_pooled_until_it_is_trimmed() {
    alone_on_each_device(|device| {
        device.trim();
        drop(vector(&vec![0u8; MIB], device));
        let stats = device.stats();
        assert_eq!((stats.live_bytes, stats.peak_bytes, stats.pooled_bytes), (0, MIB, MIB));
        device.trim();
        assert_eq!(device.stats().pooled_bytes, 0);
    });
}
