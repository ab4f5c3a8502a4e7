//! Seeded random graphs give the reference's bits on every device, wherever `eval` is placed and whatever is held.
//!
//! `FRIT_TEST_SEEDS=first..end` runs other seeds than the usual few.

mod computations;
mod failures;
mod generate;
mod indexed;
mod loops;
mod naive;
mod program;
mod propose;
mod stencils;
mod steps;

use std::ops::Range;

use fastrand::Rng;
use frit::{AnyArray, Device};
use frit_runtime::testing;

use generate::Program;

/// A device that compiles slowly takes one in this many of the usual seeds.
const SLOW_SEED_STEP: u64 = 20;

fn seeds(usual: u64, rarity: u64) -> Range<u64> {
    testing::given_seeds().map_or(0..usual, |seeds| seeds.start / rarity..seeds.end.div_ceil(rarity))
}

fn devices() -> Vec<Device> {
    let all = testing::devices().into_iter().chain(testing::small_caches());
    all.map(|device| Device::open(device.name()).unwrap()).collect()
}

/// Tries again after each injected failure.
fn insist<T>(attempt: impl Fn() -> frit::Result<T>) -> frit::Result<T> {
    let is_injected =
        |outcome: &frit::Result<T>| outcome.as_ref().is_err_and(|error| error.to_string().contains(testing::INJECTED));
    std::iter::repeat_with(&attempt).take(100).find(|outcome| !is_injected(outcome)).unwrap_or_else(&attempt)
}

/// Runs a program. An array is let go after its last use, unless it is one of those that are read in the end.
fn run(program: &Program, device: &Device, mut rng: Rng) -> Result<(), String> {
    let Program { steps, expected, .. } = program;
    let one_in_evaluated = rng.choice([2, 8, u32::MAX, u32::MAX]).unwrap();
    let one_in_held = rng.choice([3, 10, u32::MAX]).unwrap();
    let last_use = |array| steps.iter().rposition(|step| step.operands().contains(&array));
    let last_uses: Vec<_> =
        (0..steps.len()).map(|array| last_use(array).filter(|_| rng.u32(..one_in_held) > 0)).collect();

    let mut arrays: Vec<Option<AnyArray>> = Vec::new();
    for (number, step) in steps.iter().enumerate() {
        let operands = step.operands().iter().map(|&operand| arrays[operand].clone().unwrap()).collect();
        step.operands()
            .into_iter()
            .filter(|&operand| last_uses[operand] == Some(number))
            .for_each(|operand| arrays[operand] = None);
        let array = step.build(operands, device);
        array.dtype().map_err(|error| format!("building {number}: {error}"))?;
        if rng.u32(..one_in_evaluated) == 0 {
            insist(|| frit::eval(&array)).map_err(|error| format!("evaluating {number}: {error}"))?;
        }
        arrays.push(Some(array));
    }

    let mut held: Vec<(usize, AnyArray)> =
        arrays.into_iter().enumerate().filter_map(|(number, array)| Some((number, array?))).collect();
    rng.shuffle(&mut held);
    let together = rng.choice([0, held.len() / 2, held.len()]).unwrap();
    insist(|| frit::eval(held[..together].iter().map(|(_, array)| array).collect::<Vec<_>>()))
        .map_err(|error| error.to_string())?;
    for (number, array) in held {
        let cells = insist(|| program::download(&array)).map_err(|error| format!("reading {number}: {error}"))?;
        let wanted = &expected[number];
        if (array.dtype().unwrap(), &array.shape().unwrap()) != (wanted.dtype, &wanted.shape) {
            return Err(format!("array {number} is {array:?}, not {wanted:?}"));
        } else if let Some(at) = (0..cells.len()).find(|&at| !cells[at].is_same(wanted.cells[at])) {
            return Err(format!("array {number} has {:?} at {at}, not {:?}", cells[at], wanted.cells[at]));
        }
    }
    Ok(())
}

fn check(seeds: Range<u64>, most_operations: usize, sizes: &[usize]) {
    let devices = devices();
    for seed in seeds {
        let is_for_all = seed % SLOW_SEED_STEP == 0 || testing::given_seeds().is_some();
        let mut rng = Rng::with_seed(seed);
        let program = Program::random(rng.u64(..), rng.usize(1..=most_operations), *rng.choice(sizes).unwrap());
        for device in devices.iter().filter(|device| is_for_all || !testing::compiles_slowly(device.name())) {
            for placement in 0..2 {
                let attempt = || run(&program, device, Rng::with_seed(2 * seed + placement));
                let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(attempt));
                if let Err(fault) = outcome.unwrap_or_else(|_| Err("a panic".into())) {
                    let lines = program.steps.iter().zip(&program.expected).enumerate();
                    let lines: Vec<_> = lines
                        .map(|(number, (step, array))| format!("{number}: {:?} = {step:?}", array.shape))
                        .collect();
                    panic!("{}\nseed {seed}, placement {placement}, on {}: {fault}", lines.join("\n"), device.name());
                }
            }
        }
    }
}

#[test]
fn small_arrays() {
    check(seeds(300, 1), 14, &[6, 40, 300, 2000]);
}

#[test]
fn long_programs() {
    check(seeds(8, 40), 400, &[30, 500]);
}

/// Large enough for tiles, teams, runs and two stages.
#[test]
fn large_arrays() {
    check(seeds(60, 5), 6, &[6000, 20_000, 20_000, 70_000, 70_000, 600_000]);
}

#[test]
fn the_planners_gpu_kernels_assemble() {
    let device = Device::open("simulated-gpu").unwrap();
    for seed in 0..24 {
        run(&Program::random(seed, 5, 20_000), &device, Rng::with_seed(seed)).unwrap();
    }
    let kernels = testing::take_simulated_kernels();
    assert!(kernels.len() >= 24);
    for (kernel, sm) in
        kernels.iter().step_by(kernels.len().div_ceil(100)).flat_map(|kernel| [(kernel, 70), (kernel, 90)])
    {
        if testing::assemble(&frit_codegen::ptx::print(kernel, sm).unwrap(), sm).is_none() {
            return;
        }
    }
}
