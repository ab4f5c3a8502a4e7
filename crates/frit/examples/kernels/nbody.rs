//! Gravity among all pairs of bodies. A work-group loads a tile of them into local memory, and all its items use it.

use frit::prelude::*;

const TILE: usize = 256;
/// Added to each squared distance, so that a body's pull on itself is zero and not NaN.
const SOFTENING: f32 = 0.01;

/// A body's x, y, z and mass. Past the end, one without mass.
#[frit::func]
fn body(bodies: &View<f32, 2>, i: usize) -> [f32; 4] {
    if i < bodies.shape()[0] { [bodies[[i, 0]], bodies[[i, 1]], bodies[[i, 2]], bodies[[i, 3]]] } else { [0.0; 4] }
}

/// Adds the pull of one body on another to `sum`.
#[frit::func]
fn pull(own: [f32; 4], [x, y, z, mass]: [f32; 4], sum: &mut [f32; 3]) {
    let d = [x - own[0], y - own[1], z - own[2]];
    let inverse = fast::rsqrt(d[0].mul_add(d[0], d[1].mul_add(d[1], d[2].mul_add(d[2], SOFTENING))));
    let strength = mass * inverse * inverse * inverse;
    for axis in 0..3 {
        sum[axis] = d[axis].mul_add(strength, sum[axis]);
    }
}

/// From `[n, 4]` bodies to their `[n, 3]` accelerations.
#[frit::kernel(local_size = TILE)]
pub fn accelerations(bodies: &View<f32, 2>, out: &mut View<f32, 2>) {
    let tile = local::<[[f32; 4]; TILE]>();
    let i = global_id(0);
    let own = body(bodies, i);
    let mut sum = [0.0; 3];
    for first in (0..bodies.shape()[0]).step_by(TILE) {
        tile[local_id(0)] = body(bodies, first + local_id(0));
        barrier();
        for j in 0..TILE {
            pull(own, tile[j], &mut sum);
        }
        barrier();
    }
    if i < out.shape()[0] {
        for axis in 0..3 {
            out[[i, axis]] = sum[axis];
        }
    }
}

pub fn demonstrate(device: &Device, n: usize) -> anyhow::Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let bodies: Vec<[f32; 4]> = (0..n).map(|_| [(); 4].map(|()| random.f32())).collect();
    let mut out = Array::<f32>::zeros([n, 3], device);
    accelerations::launch(Grid::items(n), Array::from_slice(bodies.as_flattened(), [n, 4], device), &mut out)?;

    for (own, found) in bodies.iter().zip(out.to_vec()?.chunks(3)) {
        for axis in 0..3 {
            let terms = bodies.iter().map(|other| {
                let d = [0, 1, 2].map(|axis| f64::from(other[axis] - own[axis]));
                let squared = d.iter().map(|d| d * d).sum::<f64>() + f64::from(SOFTENING);
                d[axis] * f64::from(other[3]) / (squared * squared.sqrt())
            });
            let (sum, scale) = terms.fold((0.0, 0.0), |(sum, scale), term| (sum + term, scale + term.abs()));
            anyhow::ensure!((f64::from(found[axis]) - sum).abs() <= 1e-5 * scale, "{} isn't {sum}", found[axis]);
        }
    }
    Ok(())
}
