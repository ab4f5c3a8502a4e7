//! Each allocation, compilation and launch of a random program fails in turn. The error comes back, every array keeps its
//! value, and no memory leaks.

use fastrand::Rng;
use frit::Device;
use frit_runtime::testing::{self, INJECTED, Step, isolated, with_failures};

use crate::generate::Program;
use crate::{devices, run, seeds};

/// Runs a program, which tries again whatever fails. Only an operation that evaluates at its call can't, and ends it.
fn survive(
    program: &Program,
    device: &Device,
    seed: u64,
    step: Step,
    fails: impl Fn(usize) -> bool + 'static,
) -> usize {
    let steps = with_failures(step, fails, || {
        if let Err(fault) = run(program, device, Rng::with_seed(seed)) {
            assert!(
                fault.starts_with("building") && fault.contains(INJECTED),
                "seed {seed}, {step:?}, {device}: {fault}"
            );
        }
    });
    assert_eq!(device.stats().live_bytes, 0, "seed {seed}, {step:?}, {device}");
    steps
}

#[test]
fn every_step_may_fail() {
    isolated(&[], || {
        for device in devices() {
            let mut counts = [0; 3];
            for seed in seeds(if testing::compiles_slowly(device.name()) { 3 } else { 24 }, 50) {
                let program = Program::random(seed, 12, if seed % 8 == 2 { 20_000 } else { 300 });
                // A kernel is compiled only once, so each one's first attempt fails.
                counts[0] += survive(&program, &device, seed, Step::Compilation, |nth| nth % 2 == 0);
                for (count, step) in counts[1..].iter_mut().zip([Step::Allocation, Step::Launch]) {
                    let steps = survive(&program, &device, seed, step, |_| false);
                    for failing in 0..steps {
                        survive(&program, &device, seed, step, move |nth| nth == failing);
                    }
                    *count += steps;
                }
            }
            assert!(counts.iter().all(|&count| count > 0), "{counts:?} on {device}");
        }
    });
}
