//! Several queues of a device. `delayed-gpu` does each queue's work as late and as far out of turn as it may, so a missing wait
//! shows as a wrong value.

use std::time::Duration;

use frit::prelude::*;

use crate::harness::{
    MIB, alone_on_each_device, assert_elements, assert_says, delayed_gpu, positions, sized, with_devices,
};

fn on_each_device_and_the_delayed(test: impl Fn(&Device)) {
    with_devices(|devices| devices.iter().chain(&delayed_gpu("delayed-gpu")).for_each(test));
}

#[frit::kernel]
fn add_to(x: &[i32], y: &mut [i32]) {
    let i = global_id(0);
    if i < y.len() {
        y[i] += x[i];
    }
}

/// Arrays of one length, so that they reuse each other's memory, each beside the values that it should have.
fn random_program(seed: u64, queues: &[Device], len: usize) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let host = Device::host().unwrap();
    let mut arrays: Vec<(Array<i32>, Vec<i32>)> =
        (0..4).map(|_| (positions(&[len], &queues[0]), (0..len as i32).collect())).collect();
    let mut results = Vec::new();
    for step in 0..60 {
        let queue = &queues[rng.usize(..queues.len())];
        let [a, b, target] = [0; 3].map(|_| rng.usize(..arrays.len()));
        let sum = || arrays[a].1.iter().zip(&arrays[b].1).map(|(a, b)| a.wrapping_add(*b)).collect();
        match rng.u8(..8) {
            0 => {
                let values: Vec<i32> = (0..len as i32).map(|place| place ^ step).collect();
                arrays[target] = (Array::from_slice(&values, len, &host).to_device(queue), values);
            }
            1 | 2 => arrays[target] = (arrays[a].0.to_device(queue) + &arrays[b].0, sum()),
            3 => {
                let reversed = arrays[a].1.iter().rev().copied().collect();
                let places = (len as i32 - 1) - positions(&[len], queue);
                arrays[target] = (arrays[a].0.take(&places, 0), reversed);
            }
            4 => {
                let x = arrays[a].0.to_device(queue);
                let values = sum();
                add_to::launch(Grid::items(len), &x, &mut arrays[b].0).unwrap();
                arrays[b].1 = values;
            }
            5 => {
                let (array, values) = &mut arrays[target];
                *array = array.to_device(queue);
                array.assign(s![..len / 2], step);
                values[..len / 2].fill(step);
            }
            6 => results.push((arrays[a].0.to_device(queue).to_device(&host), arrays[a].1.clone())),
            _ => arrays[target] = (arrays[a].0.to_device(&queue.new_queue().unwrap()) + &arrays[b].0, sum()),
        }
        if rng.bool() {
            frit::eval(&arrays[target].0).unwrap();
        }
    }
    for (array, values) in results.into_iter().chain(arrays) {
        assert!(array.to_vec().unwrap() == values, "seed {seed} on {}", queues[0]);
    }
}

#[test]
fn arrays_pass_among_queues_in_any_order() {
    on_each_device_and_the_delayed(|device| {
        let queues = [device.clone(), device.new_queue().unwrap(), device.new_queue().unwrap()];
        let is_delayed = device.name() == "delayed-gpu";
        for seed in frit_runtime::testing::given_seeds().unwrap_or(0..if is_delayed { 60 } else { 3 }) {
            // Large copies are queued, and small ones are staged.
            random_program(seed, &queues, if seed % 10 == 1 { sized(device, 600_000, 70) } else { 70 });
        }
    });
}

#[test]
fn copies_between_gpus_keep_the_order_of_both() {
    with_devices(|_| {
        let Some(gpus) = ["delayed-gpu", "delayed-gpu:1"].map(delayed_gpu).into_iter().collect::<Option<Vec<_>>>()
        else {
            return;
        };
        let mut x = positions(&[100], &gpus[0]);
        for turn in 0..100 {
            x = (x + 1).to_device(&gpus[turn % 2].new_queue().unwrap());
        }
        assert_elements(&x, 100..200);
    });
}

#[test]
fn a_copy_has_the_values_from_before_a_later_write() {
    on_each_device_and_the_delayed(|device| {
        let host = Device::host().unwrap();
        let len = 5 * MIB;
        let mut ours = Array::from_vec(vec![1u32; len], len, &host);
        let theirs = ours.to_device(device);
        ours.assign(s![..len / 2], 2);
        frit::eval(&ours).unwrap();
        drop(ours);
        let _reused = Array::from_vec(vec![3u32; len], len, &host);
        assert!(theirs.to_vec().unwrap() == vec![1; len]);

        // More than the staging chunks hold.
        let values: Vec<u32> = (0..len as u32).collect();
        let mut back = Array::from_slice(&values, len, device).to_device(&host);
        back.assign(s![0], 7);
        assert!(back.to_vec().unwrap()[1..] == values[1..] && back.slice(s![0]).item().unwrap() == 7);
    });
}

#[test]
fn threads_with_a_queue_each_share_arrays() {
    on_each_device_and_the_delayed(|device| {
        let common = positions(&[500], device) * 2;
        let work = |factor: i32| {
            let mut x = Array::<i32>::zeros(500, &device.new_queue().unwrap());
            for _ in 0..20 {
                x += factor * &common;
                frit::eval(&x).unwrap();
            }
            x
        };
        let sums = std::thread::scope(|scope| {
            [1, 2, 3].map(|factor| scope.spawn(move || work(factor))).map(|thread| thread.join().unwrap())
        });
        assert_elements(&(&sums[0] + &sums[1] + &sums[2]), (0..500).map(|place| 240 * place));
    });
}

#[test]
fn a_bad_index_follows_its_array_to_other_queues_and_devices() {
    on_each_device_and_the_delayed(|device| {
        let queue = device.new_queue().unwrap();
        let bad = positions(&[3], &queue).take(&positions(&[4], &queue), 0);
        let good = positions(&[4], device).take(&positions(&[4], device), 0);
        assert_says(&(good + &bad).to_vec().unwrap_err(), &["index 3"]);
        assert_says(&bad.to_device(&Device::host().unwrap()).to_vec().unwrap_err(), &["index 3"]);
    });
}

#[test]
fn an_event_marks_the_work_before_it() {
    on_each_device_and_the_delayed(|device| {
        let queue = device.new_queue().unwrap();
        let start = queue.event().unwrap();
        frit::eval(positions(&[5000], &queue).cast::<f32>().sin()).unwrap();
        let end = queue.event().unwrap();
        drop(queue);
        end.wait().unwrap();
        assert!(start.is_done().unwrap() && end.is_done().unwrap());
        assert!(end.elapsed_since(&start).unwrap() > Duration::ZERO);
        assert_eq!(start.elapsed_since(&end).unwrap(), Duration::ZERO);
        let host = Device::host().unwrap();
        if *device != host {
            assert_says(&end.elapsed_since(&host.event().unwrap()).unwrap_err(), &[device.name(), "two clocks"]);
        }
    });
}

#[test]
fn queues_share_kernels_and_memory_and_a_closed_one_serves_again() {
    alone_on_each_device(|device| {
        let work = |queue: &Device| (positions(&[300], queue) * 7 - 5).to_vec().unwrap();
        let expected = work(device);
        let before = device.stats();
        let mut identities = std::collections::BTreeSet::new();
        for _ in 0..50 {
            let queue = device.new_queue().unwrap();
            assert!(queue != *device && queue.name() == device.name());
            identities.insert(frit::embedding::identity(&queue));
            assert_eq!(work(&queue), expected);
        }
        assert_eq!((identities.len(), device.stats().compiles), (1, before.compiles));
        assert_eq!(device.stats().launches, before.launches + 50);

        let kept = positions(&[3], &device.new_queue().unwrap());
        assert!(kept.device().unwrap() != device.new_queue().unwrap(), "an array keeps its queue open");
    });
}
