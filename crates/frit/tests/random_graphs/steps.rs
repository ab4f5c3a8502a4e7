//! Random time steps give the same bits when the host runs them together as one at a time, and when any step of that fails.
//!
//! They run on `small-caches`, where grids of a few kilobytes already form wavefronts.

use fastrand::Rng;
use frit::prelude::*;
use frit::{Random, Slice};
use frit_runtime::testing::{self, Step, isolated, with_failures};

use crate::{insist, seeds};

const STEPS: usize = 20;
const MOST_MARGIN: isize = 3;

fn shape(rng: &mut Rng) -> Vec<usize> {
    let least = 2 * MOST_MARGIN as usize + 1;
    // The last has the rows, and about the width, for wavefronts of several sections.
    let limits = [&[50_000][..], &[400, 90], &[90, 400], &[3000, 12], &[40, 30, 30], &[3000, 40]];
    let most = rng.choice(limits).unwrap();
    most.iter().map(|&most| rng.usize(least..most)).collect()
}

/// All but a margin at each end of each axis, moved by `shift` along each.
fn inner(shape: &[usize], margin: isize, mut shift: impl FnMut() -> isize) -> Vec<Slice> {
    let slice = |&extent: &usize| {
        let shift = shift();
        Slice::Range { start: Some(margin + shift), end: Some(extent as isize - margin + shift), step: 1 }
    };
    shape.iter().map(slice).collect()
}

/// Mostly a stencil on one field or between two, and now and then what else such loops have.
fn advance(fields: &mut [Array<f32>; 2], shape: &[usize], rng: &mut Rng) {
    let margin = rng.isize(1..=MOST_MARGIN);
    let [to, from] = [(); 2].map(|()| rng.usize(..2));
    let [a, b] = [(); 2].map(|()| fields[from].slice(inner(shape, margin, || rng.isize(-margin..=margin))));
    let region = inner(shape, margin, || 0);
    let field = &mut fields[to];
    match rng.u8(..24) {
        0 => field.update(region, |own| own * 0.5 + a.flip(0) * b),
        1 => field.update(region, |own| own * 0.5 + a * b.max(keep(-1))),
        2 => field.update(s![rng.usize(..shape[0])], |row| row * 0.5 + 0.25),
        3 => field.assign(s![0], field.slice(s![1])),
        4 => field.assign(s![..., -1], field.slice(s![..., -2])),
        5 => *field = 0.5 * (field.roll(margin, 0) + field.roll(-1, -1)),
        _ => field.update(region, |own| own * 0.5 + a * b * 0.5),
    }
}

/// Two fields, and a copy that was taken on the way.
fn record(seed: u64, is_stepwise: bool, device: &Device) -> ([Array<f32>; 2], Array<f32>) {
    let mut rng = Rng::with_seed(seed);
    let mut random = Random::new(seed, device);
    let shape = shape(&mut rng);
    let mut fields = [(); 2].map(|()| random.uniform::<f32>(&shape[..]));
    let mut copy = fields[0].clone();
    for _ in 0..STEPS {
        advance(&mut fields, &shape, &mut rng);
        if rng.u8(..12) == 0 {
            copy = fields[0].clone();
        }
        if is_stepwise {
            frit::eval(&fields).unwrap();
        }
    }
    (fields, copy)
}

/// The bits of those.
fn simulate(seed: u64, is_stepwise: bool, device: &Device) -> [Vec<u32>; 3] {
    let (fields, copy) = record(seed, is_stepwise, device);
    insist(|| frit::eval(&fields)).unwrap();
    let bits = |array: &Array<f32>| bytemuck::cast_vec(insist(|| array.to_vec()).unwrap());
    [&fields[0], &fields[1], &copy].map(bits)
}

fn device() -> Option<Device> {
    testing::small_caches().map(|device| Device::open(device.name()).unwrap())
}

#[test]
fn together_they_give_the_same_bits_on_any_number_of_threads() {
    isolated(&[], || {
        let Some(device) = device() else { return };
        let folder = tempfile::tempdir().unwrap();
        let trace = folder.path().join("trace.json");
        let seeds = seeds(120, 10);
        frit::set_profile(Some(&trace)).unwrap();
        for seed in seeds.clone() {
            frit::set_threads([1, 2, 7][seed as usize % 3]).unwrap();
            assert!(simulate(seed, false, &device) == simulate(seed, true, &Device::host().unwrap()), "seed {seed}");
        }
        frit::set_profile(None).unwrap();

        let trace = std::fs::read_to_string(trace).unwrap();
        let of_several = trace.matches(" launches in a wavefront").count() - trace.matches("\"1 launches").count();
        assert!(of_several >= seeds.clone().count(), "only {of_several} wavefronts had several launches");
        let plan = |seed| frit::explain(&record(seed, false, &device).0).unwrap().to_string();
        let with_sections = seeds.clone().filter(|&seed| plan(seed).contains("next section")).count();
        assert!(20 * with_sections >= seeds.count(), "only {with_sections} plans had sections");
    });
}

#[test]
fn every_step_may_fail() {
    isolated(&[], || {
        let Some(device) = device() else { return };
        let mut counts = [0; 3];
        for seed in seeds(12, 50) {
            let expected = simulate(seed, true, &Device::host().unwrap());
            let survive = |step: Step, fails: Box<dyn Fn(usize) -> bool>| {
                let check = || assert!(simulate(seed, false, &device) == expected, "seed {seed}, {step:?}");
                let steps = with_failures(step, fails, check);
                assert_eq!(device.stats().live_bytes, 0, "seed {seed}, {step:?}");
                steps
            };
            // A kernel is compiled only once, so each one's first attempt fails.
            counts[0] += survive(Step::Compilation, Box::new(|nth| nth % 2 == 0));
            for (count, step) in counts[1..].iter_mut().zip([Step::Allocation, Step::Launch]) {
                let steps = survive(step, Box::new(|_| false));
                for failing in 0..steps {
                    survive(step, Box::new(move |nth| nth == failing));
                }
                *count += steps;
            }
        }
        assert!(counts.iter().all(|&count| count > 0), "{counts:?}");
    });
}
