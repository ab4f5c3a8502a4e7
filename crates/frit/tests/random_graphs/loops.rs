//! Loops of one random turn give the same bits when they are tiled, lazily or in a capture, as one turn at a time.

use fastrand::Rng;
use frit::prelude::*;
use frit::{Padding, Random, Slice};
use frit_runtime::testing;

use crate::{devices, seeds};

type Fields = [Array<f32>; 2];

/// All but a margin at each end of each axis, moved along each.
fn inner(shape: &[usize], margin: isize, mut shift: impl FnMut() -> isize) -> Vec<Slice> {
    let slice = |&extent: &usize| {
        let shift = shift();
        Slice::Range { start: Some(margin + shift), end: Some(extent as isize - margin + shift), step: 1 }
    };
    shape.iter().map(slice).collect()
}

/// One turn, which is the same for the same seed but for the `amplitude`. `medium` never changes.
fn turn(mut fields: Fields, medium: &Array<f32>, amplitude: f32, seed: u64) -> Fields {
    let mut rng = Rng::with_seed(seed);
    let shape = medium.shape().unwrap();
    for nth in 0..rng.usize(1..=4) {
        let margin = rng.isize(1..=2);
        let [to, from] = [(); 2].map(|()| usize::from(rng.u8(..3) == 0));
        let region = inner(&shape, margin, || 0);
        let mut pair = |of: &Array<f32>, shape: &[usize]| {
            [(); 2].map(|()| of.slice(inner(shape, margin, || rng.isize(-margin..=margin))))
        };
        let [a, b] = pair(&fields[from], &shape);
        let wider: Vec<usize> = shape.iter().map(|extent| extent + 2 * margin as usize).collect();
        let widths = vec![(margin as usize, margin as usize); shape.len()];
        let how = [Padding::Edge, Padding::Reflect, Padding::Wrap][seed as usize % 3];
        let [c, d] = pair(&fields[from].pad_with(&widths, how), &wider);
        let other = fields[from].clone();
        let field = &mut fields[to];
        match rng.u8(if nth == 0 { 0..6 } else { 0..12 }) {
            0 => field.assign(&region, (a + b) * 0.5),
            1 => field.update(&region, |own| own * 0.5 + a * b * medium.slice(&region)),
            2 => *field = 0.5 * (field.roll(margin, 0) + field.roll(-1, -1)),
            3 => *field = (c + d) * 0.5,
            4 => field.update(s![1..], |own| own * 0.5 + (other.slice(s![1..]) - other.slice(s![..-1])) * 0.25),
            5 => fields = [0.5 * (fields[0].roll(1, -1) + &fields[0]) - &fields[1] * 0.25, fields[0].clone()],
            6 => field.update(shape.iter().map(|&extent| s![rng.usize(..extent)][0]).collect::<Vec<_>>(), |point| {
                point + amplitude
            }),
            7 => field.assign(s![0], field.slice(s![1])),
            8 => field.assign(s![-1], field.slice(s![-2])),
            9 => field.assign(s![..., -1], field.slice(s![..., -2])),
            10 => field.assign(s![0], field.slice(s![-2])),
            _ => field.assign(s![..., 0], amplitude),
        }
    }
    fields
}

fn shape(rng: &mut Rng, device: &Device) -> Vec<usize> {
    let is_real = !matches!(device.name(), "simulated-gpu" | "small-caches");
    let least: &[usize] = match is_real {
        true => rng.choice([&[4_000_000][..], &[2000, 2000], &[9000, 500], &[160, 160, 160]]).unwrap(),
        false => rng.choice([&[20_000][..], &[130, 260], &[300, 130], &[2000, 9], &[60, 9, 30]]).unwrap(),
    };
    least.iter().map(|&least| rng.usize(least..least + least / 4)).collect()
}

#[test]
fn tiled_they_give_the_same_bits() {
    let has_tiles =
        |device: &Device| device.capabilities().tiled_bytes.is_some() && !testing::compiles_slowly(device.name());
    for device in
        devices().into_iter().filter(|device| has_tiles(device) || device.capabilities().kind == frit::DeviceKind::Gpu)
    {
        let seeds = seeds(if device.name() == "small-caches" { 120 } else { 24 }, 10);
        let mut tiled = 0;
        for seed in seeds.clone() {
            let mut rng = Rng::with_seed(seed);
            let shape = shape(&mut rng, &device);
            let turns = rng.u64(5..if seed % 4 == 0 { 24 } else { 10 });
            let start = |device: &Device| {
                let mut random = Random::new(seed, device);
                let [medium, first, second] = [(); 3].map(|()| random.uniform::<f32>(&shape[..]));
                frit::eval([&medium, &first, &second]).unwrap();
                (medium, [first, second])
            };
            let amplitude = |nth: u64| if seed % 2 == 0 { 0.25 } else { nth as f32 / 32.0 };
            let bits = |fields: Fields| fields.map(|field| bytemuck::cast_vec::<f32, u32>(field.to_vec().unwrap()));

            let (medium, fields) = start(&Device::host().unwrap());
            let stepwise = |fields, nth| {
                Some(turn(fields, &medium, amplitude(nth), seed)).inspect(|fields| frit::eval(fields).unwrap()).unwrap()
            };
            let expected = bits((0..turns).fold(fields, stepwise));

            let (medium, fields) = start(&device);
            let fields = (0..turns).fold(fields, |fields, nth| turn(fields, &medium, amplitude(nth), seed));
            let explanation = frit::explain(&fields).unwrap().to_string();
            tiled += usize::from(explanation.contains("wavefront") || explanation.contains("overlapping tiles"));
            frit::eval(&fields).unwrap();
            assert!(bits(fields) == expected, "seed {seed}, {shape:?} on {device}:\n{explanation}");
            if seed % 2 == 0 {
                let step = frit::capture(|fields| turn(fields, &medium, amplitude(0), seed));
                assert!(
                    bits(step.repeat(turns, start(&device).1).unwrap()) == expected,
                    "captured, seed {seed}, {shape:?} on {device}"
                );
            }
        }
        assert!(3 * tiled >= seeds.count(), "only {tiled} loops were tiled on {device}");
    }
}
