//! The graphs. Together they take every kind of kernel, and every reason for a cut.
//!
//! Math functions are few, since their IR is long and is the same wherever it stands.

use frit::prelude::*;
use frit::{Padding, Random, Scatter, Side};

pub type Graph = fn(&Device) -> Vec<AnyArray>;

/// The side of a square of `f32` that outgrows the model CPU's caches, and that square's elements.
const SIDE: usize = 2048;
const LEN: usize = SIDE * SIDE;
const STEPS: usize = 3;

fn stored<T: Element>(shape: &[usize], device: &Device) -> Array<T> {
    Array::from_vec(bytemuck::zeroed_vec(shape.iter().product()), shape, device)
}

fn floats<const N: usize>(shape: &[usize], device: &Device) -> [Array<f32>; N] {
    std::array::from_fn(|_| stored(shape, device))
}

fn around(u: &Array<f32>) -> Array<f32> {
    u.slice(s![..-2, 1..-1]) + u.slice(s![2.., 1..-1]) + u.slice(s![1..-1, ..-2]) + u.slice(s![1..-1, 2..])
}

/// A picture with a border that repeats its edges, made by assignments.
fn edges_assigned(picture: &Array<f32>) -> Array<f32> {
    let shape: Vec<usize> = picture.shape().unwrap().iter().map(|extent| extent + 2).collect();
    let mut padded = Array::zeros(shape, &picture.device().unwrap());
    padded.assign(s![1..-1, 1..-1], picture);
    padded.assign(s![0], padded.slice(s![1]));
    padded.assign(s![-1], padded.slice(s![-2]));
    padded.assign(s![.., 0], padded.slice(s![.., 1]));
    padded.assign(s![.., -1], padded.slice(s![.., -2]));
    padded
}

fn relax(u: &mut Array<f32>) {
    u.assign(s![1..-1, 1..-1], 0.25 * around(u));
}

/// A grid after a few time steps.
fn stepped(device: &Device, step: impl Fn(&mut Array<f32>)) -> Array<f32> {
    let mut u = stored(&[SIDE, SIDE], device);
    (0..STEPS).for_each(|_| step(&mut u));
    u
}

macro_rules! graphs {
    ($($name:ident($device:ident) $body:block)*) => {
        pub const GRAPHS: &[(&str, Graph)] = &[$((stringify!($name), |$device| $body.map(AnyArray::from).into())),*];
    };
}

graphs! {
    // Maps.
    triad(device) {
        let [a, b, c] = floats(&[LEN], device);
        [a * b + c]
    }
    small_chain(device) {
        let [a, b] = floats(&[1000], device);
        [(0..5).fold(a, |a, _| (&a * &a + &b) * 0.5)]
    }
    two_outputs(device) {
        let [a, b] = floats(&[100_000], device);
        let sum = &a + &b;
        [&sum * a, sum * b]
    }
    bias_relu(device) {
        let [x] = floats(&[SIDE, SIDE], device);
        let [bias] = floats(&[SIDE], device);
        [(x + bias).maximum(0.0)]
    }
    outer_product(device) {
        let [a, b] = floats(&[1000], device);
        [a.slice(s![.., NewAxis]) * b]
    }
    every_other(device) {
        let [x] = floats(&[200_000], device);
        [x.slice(s![..;2]) - x.slice(s![1..;2])]
    }
    stencil(device) {
        let [u] = floats(&[SIDE + 2, SIDE + 2], device);
        [0.25 * around(&u)]
    }
    transpose_add(device) {
        let [a, b] = floats(&[SIDE, SIDE], device);
        [a + b.transpose()]
    }
    reshaped_transpose(device) {
        let [x] = floats(&[300, 70], device);
        [x.transpose().reshape([100, 210]) + 1.0]
    }
    pixels_to_planes(device) {
        let pixels = stored::<u8>(&[100_000, 3], device);
        [pixels.transpose().cast::<f32>() / 255.0]
    }
    short_rows_plus_row(device) {
        let [points] = floats(&[100_000, 3], device);
        let [shift] = floats(&[3], device);
        [points + shift]
    }
    joined(device) {
        let [a, b] = floats(&[500, 300], device);
        [Array::concat([&a, &b], 1) * 2.0]
    }
    complex_product(device) {
        let [a, b] = [(); 2].map(|()| stored::<frit::Complex<f32>>(&[100_000], device));
        [a * b.conj()]
    }
    halves(device) {
        let [a, b] = [(); 2].map(|()| stored::<frit::f16>(&[100_000], device));
        [&a * b + a]
    }

    // Reductions.
    distance(device) {
        let [a, b] = floats(&[LEN], device);
        let d = a - b;
        [(&d * &d).sum(..)]
    }
    row_sums(device) {
        [stored::<f32>(&[1000, 1000], device).sum(1)]
    }
    column_sums(device) {
        [stored::<f32>(&[SIDE, SIDE], device).sum(0)]
    }
    short_row_sums(device) {
        [stored::<f64>(&[100_000, 3], device).sum(1)]
    }
    position_of_most(device) {
        [stored::<i32>(&[1_000_000], device).argmax(..)]
    }
    softmax(device) {
        let [x] = floats(&[SIDE, SIDE], device);
        let e = (&x - x.max(keep(1))).exp();
        [&e / e.sum(keep(1))]
    }
    centred_both_ways(device) {
        let [x] = floats(&[600, 500], device);
        [&x - x.min(keep(0)) - x.min(keep(1))]
    }
    nearest(device) {
        let [points] = floats(&[30_000, 3], device);
        let [centres] = floats(&[64, 3], device);
        let d = points.slice(s![.., NewAxis]) - centres;
        [(&d * &d).sum(2).argmin(1)]
    }
    window_filter(device) {
        let [picture] = floats(&[600, 800], device);
        let [weights] = floats(&[3, 3], device);
        [(picture.pad([(1, 1); 2], 0.0).sliding_windows([3, 3]) * weights).sum([2, 3])]
    }
    filters_in_a_pipeline(device) {
        let [picture] = floats(&[600, 800], device);
        let padded = edges_assigned(&around(&edges_assigned(&picture)).sqrt());
        let [sums, differences] = [1.0, -1.0].map(|sign| padded.slice(s![2..]) * 0.5 + padded.slice(s![..-2]) * sign);
        [(sums.slice(s![.., 2..]) - sums.slice(s![.., ..-2])) * differences.slice(s![.., 2..]) * differences.slice(s![.., ..-2])]
    }
    monte_carlo(device) {
        [Random::new(1, device).uniform::<f32>(1_000_000).lt(0.5).count_nonzero(..)]
    }

    // Cuts.
    costly_row_reused(device) {
        let [x] = floats(&[1000, 1000], device);
        let [row] = floats(&[1000], device);
        [x * row.exp()]
    }
    rows_then_columns(device) {
        let [x] = floats(&[600, 500], device);
        [x.max(1).sum(..) + x.slice(s![..500, ..]).min(0) * x.slice(s![..500, ..]).min(1)]
    }
    many_inputs(device) {
        [floats::<300>(&[100], device).into_iter().reduce(|sum, x| sum + x).unwrap()]
    }

    // Indexing, and routines with their neighbours.
    gather(device) {
        let [table] = floats(&[1000], device);
        let indices = stored::<i32>(&[100_000], device);
        [table.take(&indices, 0) * 2.0]
    }
    search(device) {
        let [edges] = floats(&[100], device);
        let [values] = floats(&[100_000], device);
        [edges.searchsorted(&values, Side::Left)]
    }
    count_by_scatter(device) {
        let mut counts = Array::<u32>::zeros(256, device);
        counts.scatter(&stored::<u8>(&[1_000_000], device), 0, 1, Scatter::Add);
        [counts]
    }
    sum_by_scatter(device) {
        let [mut sums] = floats(&[1000], device);
        let [values] = floats(&[1_000_000], device);
        sums.scatter(&stored::<i32>(&[1_000_000], device), 0, &values, Scatter::Add);
        [sums]
    }
    sum_by_scatter_in_buckets(device) {
        let [mut sums] = floats(&[1_000_000], device);
        let [values] = floats(&[1_000_000], device);
        sums.scatter(&stored::<i32>(&[1_000_000], device), 0, &values, Scatter::Add);
        [sums]
    }
    sum_by_sparse_scatter(device) {
        let [mut sums] = floats(&[1_000_000], device);
        let [values] = floats(&[1000], device);
        sums.scatter(&stored::<i32>(&[1000], device), 0, &values, Scatter::Add);
        [sums]
    }
    sum_by_scatter_of_rows(device) {
        let [mut sums] = floats(&[50_000, 4], device);
        let [values] = floats(&[40_000, 4], device);
        sums.scatter(&stored::<i32>(&[40_000], device), 0, &values, Scatter::Add);
        [sums]
    }
    sum_by_scatter_of_crowded_rows(device) {
        let [mut sums] = floats(&[20_000, 4], device);
        let [values] = floats(&[100_000, 4], device);
        sums.scatter(&stored::<i32>(&[100_000], device), 0, &values, Scatter::Add);
        [sums]
    }
    rows_plus_a_long_row(device) {
        let [x] = floats(&[3, 5_000_000], device);
        let [row] = floats(&[5_000_000], device);
        [x + row]
    }
    running_sum(device) {
        let [x] = floats(&[1_000_000], device);
        [(&x * &x).cumulative_sum(0) * 0.5]
    }
    running_sums_of_columns(device) {
        [stored::<i64>(&[1000, 1000], device).cumulative_sum(0)]
    }
    long_sort(device) {
        [stored::<u16>(&[1_000_000], device).argsort(0)]
    }
    sorted_rows(device) {
        [(stored::<i32>(&[10_000, 24], device) * 3).sort(1) + 1]
    }
    matrix_by_vector(device) {
        let [matrix] = floats(&[1000, 1000], device);
        let [x, b] = floats(&[1000], device);
        [matrix.matmul(&x) + b]
    }
    dense_layer(device) {
        let [x, weights] = floats(&[512, 512], device);
        let [bias] = floats(&[512], device);
        [((x * 0.5).matmul(&weights) + bias).maximum(0.0)]
    }

    // Writes.
    write_in_place(device) {
        let [mut a] = floats(&[1000, 1000], device);
        a.update(s![100..200, ..], |rows| rows * 2.0);
        [a]
    }
    write_overlapping(device) {
        let [mut a] = floats(&[100_000], device);
        a.assign(s![1..1001], a.slice(s![..1000]));
        [a]
    }
    write_with_steps_to_a_held_array(device) {
        let [old] = floats(&[100_000], device);
        let mut new = old.clone();
        new.assign(s![..;3], 0.0);
        [new, old]
    }

    // Time steps.
    steps_plain(device) {
        [stepped(device, relax)]
    }
    steps_point_source(device) {
        [stepped(device, |u| {
            relax(u);
            u.update(s![700, 900], |point| point + 1.0);
        })]
    }
    steps_copied_edges(device) {
        [stepped(device, |u| {
            relax(u);
            u.assign(s![0], u.slice(s![1]));
            u.assign(s![.., 0], u.slice(s![.., 1]));
        })]
    }
    steps_periodic(device) {
        [stepped(device, |u| *u = 0.25 * (u.roll(1, 0) + u.roll(-1, 0) + u.roll(1, 1) + u.roll(-1, 1)))]
    }
    steps_padded(device) {
        [stepped(device, |u| *u = 0.25 * around(&u.pad_with([(1, 1); 2], Padding::Edge)))]
    }
    steps_staggered(device) {
        let [mut p, mut v] = floats(&[SIDE, SIDE], device);
        for _ in 0..STEPS {
            v.update(s![..-1], |v| v + 0.5 * p.diff(1, 0));
            p.update(s![1..], |p| p + 0.5 * v.diff(1, 0));
        }
        [p, v]
    }
}
