//! How launches are spread, ordered, bound and checked.

use std::num::NonZeroUsize;

use frit_ir::{DType, Type};
use frit_runtime::{Binding, Device, Error, testing};

use crate::samples::{MUCH_WORK, check_steps, download, group_size, kernel, launch_step, step, upload};
use frit_runtime::testing::isolated;

#[test]
fn every_group_runs_once_on_any_number_of_threads() {
    isolated(&[], || {
        for device in testing::devices() {
            for threads in [3, 1, 2, 17, 5] {
                frit_runtime::set_threads(NonZeroUsize::new(threads).unwrap());
                [1, 2, 3, 16, 17, 18, 100, 1031].into_iter().for_each(|groups| check_steps(device, groups));
            }
        }
    });
}

#[test]
fn threads_may_launch_at_once() {
    isolated(&[("FRIT_THREADS", "4")], || {
        for device in testing::devices() {
            std::thread::scope(|scope| {
                for thread in 0..8 {
                    scope.spawn(move || (1..100).for_each(|groups| check_steps(device, groups + thread)));
                }
            });
        }
    });
}

#[test]
fn zero_groups_do_nothing() {
    isolated(&[], || {
        for device in testing::devices() {
            launch_step(device, &step(device, 0), &device.allocate(0).unwrap(), 0);
            assert_eq!(device.stats().launches, 0);
            check_steps(device, 1);
            assert_eq!(device.stats().launches, 2);
        }
    });
}

#[test]
fn a_binding_may_point_outside_its_buffer() {
    for device in testing::devices() {
        let copy = || {
            kernel(device, |b, i| {
                let from = b.buffer(DType::I16, false);
                let to = b.buffer(DType::I16, true);
                let shift = b.scalar(Type::I64);
                let i = b.convert(Type::I64, i);
                b.store(to, b.sub(i, shift), None, b.load(from, b.add(i, shift), None));
            })
        };
        let function = device.function(b"shifted copy", copy).unwrap();
        let elements: Vec<u64> = (0..group_size(device).into()).map(|i| 0xff00 + i).collect();
        for shift in [5, -3000, isize::MAX / 1024] {
            let [from, to] = [&elements, &vec![0; elements.len()]].map(|x| upload(device, DType::I16, x));
            let bindings = [Binding { buffer: &from, offset: -2 * shift }, Binding { buffer: &to, offset: 2 * shift }];
            // SAFETY: the kernel's shift undoes the offsets.
            unsafe { device.launch(&function, 1, &bindings, &[shift as u64], 0) }.unwrap();
            assert_eq!(download(&to, DType::I16), elements, "{device:?}");
        }
    }
}

#[test]
fn buffers_of_different_types_may_overlap() {
    for device in testing::devices() {
        let reread = || {
            kernel(device, |b, i| {
                let words = b.buffer(DType::U32, true);
                let floats = b.buffer(DType::F32, true);
                let before = b.load(words, i, None);
                b.store(floats, i, None, b.float(Type::F32, 2.0));
                b.store(words, i, None, b.add(before, b.load(words, i, None)));
            })
        };
        let function = device.function(b"overlap", reread).unwrap();
        let len = group_size(device) as usize;
        let buffer = upload(device, DType::U32, &vec![5; len]);
        // SAFETY: there is an element for each work-item.
        unsafe { device.launch(&function, 1, &[Binding { buffer: &buffer, offset: 0 }; 2], &[], 0) }.unwrap();
        assert_eq!(download(&buffer, DType::U32), vec![0x4000_0005; len], "{device:?}");
    }
}

#[test]
fn the_interpreting_devices_report_bad_accesses() {
    for device in ["host:portable", "simulated-gpu"].map(|name| Device::open(name).unwrap()) {
        let pairs = || {
            kernel(device, |b, i| {
                b.store_run(b.buffer(DType::I32, true), b.add(i, i), None, &[i, i], false);
            })
        };
        let function = device.function(b"pairs", pairs).unwrap();
        let buffer = device.allocate(8 * 50 * group_size(device) as usize).unwrap();
        for (groups, offset, fault) in [(51, 0, "out of bounds"), (1, -8, "out of bounds"), (1, 4, "aligned")] {
            // SAFETY: these devices check every access.
            let outcome =
                unsafe { device.launch(&function, groups, &[Binding { buffer: &buffer, offset }], &[], MUCH_WORK) };
            assert!(matches!(&outcome, Err(error @ Error::Fault { .. }) if error.to_string().contains(fault)));
        }
        check_steps(device, 50);
    }
}

#[test]
#[should_panic(expected = "a buffer is another device's")]
fn another_device_s_buffer_is_refused() {
    let [device, other] = ["host:portable", "simulated-gpu"].map(|name| Device::open(name).unwrap());
    launch_step(device, &step(device, 0), &other.allocate(1024).unwrap(), 0);
}
