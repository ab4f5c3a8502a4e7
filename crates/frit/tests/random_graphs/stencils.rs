//! Random stencils on wide grids give the same bits when the host stacks their rows in a wavefront as one step at a time.

use fastrand::Rng;
use frit::prelude::*;
use frit::{DType, Padding, Random, Slice};
use frit_runtime::testing::{self, isolated};

use crate::seeds;

/// The grid without a margin, moved by some rows and columns.
fn moved(shape: [usize; 2], margin: isize, shift: [isize; 2]) -> Vec<Slice> {
    let slice = |(extent, shift): (usize, isize)| Slice::Range {
        start: Some(margin + shift),
        end: Some(extent as isize - margin + shift),
        step: 1,
    };
    shape.into_iter().zip(shift).map(slice).collect()
}

/// A few steps of one random stencil, which are evaluated one by one if it `is_stepwise`.
fn record(seed: u64, is_stepwise: bool, device: &Device) -> [AnyArray; 2] {
    let mut rng = Rng::with_seed(seed);
    let columns = if rng.bool() { 32 * rng.usize(9..20) } else { rng.usize(280..600) };
    let shape = if rng.u8(..16) == 0 { [rng.usize(40..60), 33_000 + columns] } else { [rng.usize(40..300), columns] };
    let dtype = rng.choice([DType::F32, DType::F32, DType::F64, DType::I32]).unwrap();
    let mut random = Random::new(seed, device);
    let mut grid = |shape: &[usize]| AnyArray::from(random.uniform::<f32>(shape) * 100.0).cast(dtype);
    let [mut u, mut v] = [(); 2].map(|()| grid(&shape));
    let [per_row, per_column] = [[shape[0], 1], [1, shape[1]]].map(|shape| grid(&shape));
    frit::eval([&u, &v, &per_row, &per_column]).unwrap();

    let reach = rng.choice([1, 1, 1, 2, 3, 9]).unwrap();
    let mut shifts = vec![[-1, 0], [1, 0]];
    shifts.extend((0..rng.usize(..6)).map(|_| [rng.isize(-reach.min(2)..=reach.min(2)), rng.isize(-reach..=reach)]));
    let padding = rng.choice([Padding::Edge, Padding::Reflect, Padding::Wrap, Padding::Symmetric]).unwrap();
    let [form, extra] = [rng.u8(..6), rng.u8(..6)];
    let inner = moved(shape, reach, [0, 0]);
    let widths = [(reach as usize, reach as usize); 2];
    let padded_shape = shape.map(|extent| extent + 2 * reach as usize);
    for _ in 0..rng.usize(3..9) {
        let neighbour = |&[down, across]: &[isize; 2]| match form {
            0 => u.roll(down, 0).roll(across, 1),
            1 => u.pad_with(widths, padding).slice(moved(padded_shape, reach, [down, across])),
            2 => u.pad(widths, 1).slice(moved(padded_shape, reach, [down, across])),
            _ => u.slice(moved(shape, reach, [down, across])),
        };
        let sum = shifts.iter().map(neighbour).reduce(|sum, next| next - sum).unwrap();
        let region = if form < 3 { moved(shape, 0, [0, 0]) } else { inner.clone() };
        let value = match extra {
            0 => sum + v.slice(region.clone()),
            1 => sum + per_row.broadcast_to(shape).slice(region.clone()),
            2 => sum - per_column.broadcast_to(shape).slice(region.clone()),
            3 => sum + v.flip(rng.usize(..2) as isize).slice(region.clone()),
            _ => sum,
        };
        match form {
            0..3 => u = value,
            3 => u.assign(region, value),
            _ => {
                v.assign(region, value);
                std::mem::swap(&mut u, &mut v);
            }
        }
        if rng.u8(..4) == 0 {
            u.assign(s![0], u.slice(s![1]));
        }
        if is_stepwise {
            frit::eval([&u, &v]).unwrap();
        }
    }
    [u, v]
}

fn bits(fields: [AnyArray; 2]) -> [Vec<u64>; 2] {
    frit::eval(&fields).unwrap();
    fields.map(|field| bytemuck::cast_vec(field.cast(DType::F64).typed::<f64>().to_vec().unwrap()))
}

#[test]
fn stacked_rows_give_the_same_bits_on_any_number_of_threads() {
    isolated(&[], || {
        let Some(small_caches) = testing::small_caches() else { return };
        let device = Device::open(small_caches.name()).unwrap();
        let seeds = seeds(100, 10);
        let mut stacked = 0;
        for seed in seeds.clone() {
            frit::set_threads([1, 2, 7][seed as usize % 3]).unwrap();
            let fields = record(seed, false, &device);
            stacked += usize::from(frit::explain(&fields).unwrap().to_string().contains("stencil"));
            assert!(bits(fields) == bits(record(seed, true, &Device::host().unwrap())), "seed {seed}");
        }
        if small_caches.capabilities().register_lanes == 16 {
            assert!(3 * stacked >= seeds.count(), "only {stacked} plans had stacks");
        } else {
            testing::skip("stacked rows", "only AVX-512 has the registers for them");
        }
    });
}
