//! Opening devices, and moving arrays between them.

use frit::prelude::*;
use frit::{DeviceKind, Error};

use crate::harness::*;

#[test]
fn a_device_is_opened_by_its_name() {
    let host = Device::host().unwrap();
    let all = Device::all().unwrap();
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

#[test]
fn plans_fit_a_device_that_offers_the_least_that_opencl_allows() {
    let Some(device) = frit_runtime::testing::modest_opencl() else { return };
    let device = &Device::open(device.name()).unwrap();

    let sum = (1..=200).map(|k| vector(&[k, -k], device)).reduce(|sum, x| sum + x).unwrap();
    assert_elements(&sum, [20100, -20100]);

    let shuffled = (0..40).fold(positions(&[6, 35], device), |x, _| x.transpose().flatten().flip(0).reshape([6, 35]));
    assert_tabulates(&shuffled, &[6, 35], |i| (0..40).fold(i, |i, _| (209 - i) % 6 * 35 + (209 - i) / 6) as i32);

    // Four tiles of this type would take more than its local memory.
    let squares = [1, 2, 3, 4].map(|k| tabulated(&[100, 100], device, |i| k * i as i64).transpose());
    let sum = squares.into_iter().fold(tabulated(&[100, 100], device, |i| i as i64), |sum, x| sum + x);
    assert_tabulates(&sum, &[100, 100], |i| (i + 10 * (i % 100 * 100 + i / 100)) as i64);

    let rows = positions(&[3, 20_000], device);
    assert_tabulates(&(&rows - rows.max(keep(1))), &[3, 20_000], |i| (i % 20_000) as i32 - 19_999);

    // Nothing on `f32` needs `f64`.
    let program = |device: &Device| {
        let x = Array::<f32>::linspace(1.0, 2.0, 100, device);
        ((&x * 1e9).floor().min(..).sin() + x.pow(&x).log() / x.sqrt().erf()).mean(..).item().unwrap()
    };
    assert!((program(device) - program(&Device::host().unwrap())).abs() < 1e-5);
    assert_says(&(vector(&[1.0f64], device) + 1.0).to_vec().unwrap_err(), &["f64, which the device lacks"]);
}
