//! The workloads take the kernels and the memory that they should, and give the same results on every device.

use frit::{AnyArray, DType, Device};
use frit_bench::{Sizes, WORKLOADS, bytes};
use frit_runtime::testing;

const SMALL: Sizes = Sizes { len: 1 << 15, side: 192, bodies: 300 };

fn values(array: &AnyArray) -> Vec<f64> {
    array.cast(DType::F64).typed().to_vec().unwrap()
}

/// One test, since both parts use the host and the first counts its memory.
#[test]
fn workloads() {
    kernels_memory_and_results();
    kernels_at_the_benchmarks_sizes();
}

fn kernels_memory_and_results() {
    let devices: Vec<Device> = testing::devices().iter().map(|device| Device::open(device.name()).unwrap()).collect();
    for workload in WORKLOADS {
        let mut first: Option<Vec<f64>> = None;
        for device in &devices {
            let label = format!("{} on {}", workload.name, device.name());
            let mut inputs = workload.inputs(SMALL, device);
            device.reset_peak();
            let launches = device.stats().launches;
            let outputs = (workload.call)(&mut inputs);
            frit::eval(&outputs).unwrap();
            let stats = device.stats();
            assert!((1..=workload.kernels).contains(&(stats.launches - launches)), "{label}: {stats:?}");
            let needed = bytes(&inputs).unwrap() + bytes(&outputs).unwrap();
            assert!(stats.peak_bytes <= needed + needed / 10, "{label}: {stats:?}");

            let results: Vec<f64> = outputs.iter().flat_map(values).collect();
            let expected = first.get_or_insert_with(|| results.clone());
            if matches!(workload.name, "distance" | "column_sums" | "softmax" | "layer_norm" | "nbody") {
                let largest = expected.iter().fold(0.0, |most, x| x.abs().max(most));
                assert!(results.iter().zip(expected).all(|(a, b)| (a - *b).abs() <= 1e-5 * largest), "{label}");
            } else {
                assert!(results == *expected, "{label}");
            }
        }
    }
}

fn kernels_at_the_benchmarks_sizes() {
    let device = Device::host().unwrap();
    for workload in WORKLOADS {
        let outputs = (workload.call)(&mut workload.inputs(Sizes::HOST, &device));
        let explanation = frit::explain(&outputs).unwrap();
        assert!(explanation.kernels() as u64 <= workload.kernels, "{}: {explanation}", workload.name);
    }
}
