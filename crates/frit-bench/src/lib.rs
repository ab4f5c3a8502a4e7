//! The fifteen workloads by which frit's speed is judged, written as a user would write them.

use frit::prelude::*;

type A = Array<f32>;
/// The shape of an input, and the range of its uniform values.
type Input = (Vec<usize>, f64, f64);

/// How large the workloads are.
#[derive(Clone, Copy)]
pub struct Sizes {
    /// The elements of a long vector.
    pub len: usize,
    /// The side of a square matrix.
    pub side: usize,
    /// The bodies in `nbody`.
    pub bodies: usize,
}

impl Sizes {
    /// For a CPU.
    pub const HOST: Self = Self { len: 1 << 24, side: 4096, bodies: 4096 };
    /// For a GPU.
    pub const GPU: Self = Self { len: 1 << 27, side: 8192, bodies: 16384 };
}

/// The steps in one call of `heat`.
pub const HEAT_STEPS: usize = 32;

/// A program, and its inputs.
pub struct Workload {
    /// Its name.
    pub name: &'static str,
    /// The most kernels that one call may take.
    pub kernels: u64,
    /// How often a call must take its inputs and outputs through memory; 0 where arithmetic or latency is the limit.
    pub passes: usize,
    inputs: fn(Sizes) -> Vec<Input>,
    dtype: DType,
    /// Builds the outputs. `heat` also writes to its input.
    pub call: fn(&mut [AnyArray]) -> Vec<AnyArray>,
}

impl Workload {
    /// Seeded random inputs.
    pub fn inputs(&self, sizes: Sizes, device: &Device) -> Vec<AnyArray> {
        let mut rng = fastrand::Rng::with_seed(0);
        let input = |(shape, low, high): Input| {
            let values = std::iter::repeat_with(|| low + (high - low) * rng.f64()).take(shape.iter().product());
            match self.dtype {
                DType::F64 => Array::from_vec(values.collect(), shape.clone(), device).into(),
                _ => Array::from_vec(values.map(|x| x as f32).collect(), shape.clone(), device).into(),
            }
        };
        (self.inputs)(sizes).into_iter().map(input).collect()
    }
}

fn black_scholes(s: A, k: A, t: A) -> [A; 2] {
    let r = 0.02;
    let v = 0.3;
    let vt = v * t.sqrt();
    let d1 = ((&s / &k).log() + (r + 0.5 * v * v) * &t) / &vt;
    let cdf = |d: &A| 0.5 + 0.5 * (d * std::f32::consts::FRAC_1_SQRT_2).erf();
    let n1 = cdf(&d1);
    let n2 = cdf(&(&d1 - vt));
    let discounted = k * (-r * t).exp();
    [&s * &n1 - &discounted * &n2, discounted * (1.0 - n2) - s * (1.0 - n1)]
}

fn haversine(lat1: Array<f64>, lon1: Array<f64>, lat2: Array<f64>, lon2: Array<f64>) -> [Array<f64>; 1] {
    let h = ((&lat2 - &lat1) / 2.0).sin().pow(2.0) + lat1.cos() * lat2.cos() * ((lon2 - lon1) / 2.0).sin().pow(2.0);
    [12742.0 * h.sqrt().asin()]
}

fn bias_gelu(x: A, b: A) -> [A; 1] {
    let y = x + b;
    [0.5 * &y * (1.0 + (0.797_884_6 * (&y + 0.044715 * &y * &y * &y)).tanh())]
}

fn distance(a: A, b: A) -> [A; 1] {
    let d = a - b;
    [(&d * &d).sum(..)]
}

fn softmax(x: A) -> [A; 1] {
    let e = (&x - x.max(keep(1))).exp();
    [&e / e.sum(keep(1))]
}

fn layer_norm(x: A, g: A, b: A) -> [A; 1] {
    let d = &x - x.mean(keep(1));
    [&d / ((&d * &d).mean(keep(1)) + 1e-5).sqrt() * g + b]
}

fn stencil(u: &A) -> A {
    let around = u.slice(s![1..-1, 1..-1]) + u.slice(s![..-2, 1..-1]) + u.slice(s![2.., 1..-1]);
    0.2 * (around + u.slice(s![1..-1, ..-2]) + u.slice(s![1..-1, 2..]))
}

fn heat(inputs: &mut [AnyArray]) -> Vec<AnyArray> {
    let empty = inputs[0].slice(s![..0]);
    let mut u: A = std::mem::replace(&mut inputs[0], empty).typed();
    for _ in 0..HEAT_STEPS {
        u.assign(s![1..-1, 1..-1], stencil(&u));
    }
    inputs[0] = u.into();
    inputs.to_vec()
}

fn mandelbrot(cr: A, ci: A) -> [A; 1] {
    let mut zr = cr.clone();
    let mut zi = ci.clone();
    let mut n = cr.zeros_like();
    for _ in 0..32 {
        let rr = &zr * &zr;
        let ii = &zi * &zi;
        let live = (&rr + &ii).lt(4.0);
        (zr, zi) = (live.select(rr - ii + &cr, &zr), live.select(2.0 * &zr * &zi + &ci, &zi));
        n = live.select(&n + 1.0, &n);
    }
    [n]
}

fn nearest(x: A, c: A) -> [Array<i64>; 1] {
    let d = x.slice(s![.., NewAxis]) - c.slice(s![NewAxis]);
    [(&d * &d).sum(2).argmin(1)]
}

fn nbody(x: A, y: A, z: A, m: A) -> [A; 3] {
    let [dx, dy, dz] = [x, y, z].map(|p| p.slice(s![NewAxis]) - p.slice(s![.., NewAxis]));
    let r2 = &dx * &dx + &dy * &dy + &dz * &dz + 1e-4;
    let s = m.slice(s![NewAxis]) / (&r2 * r2.sqrt());
    [dx, dy, dz].map(|d| (d * &s).sum(1))
}

fn small(mut a: A, b: A) -> [A; 1] {
    for _ in 0..5 {
        a = (&a * &a + &b).sqrt() * 0.5;
    }
    [a]
}

macro_rules! workloads {
    ($sizes:ident; $($name:ident $kernels:expr, $passes:expr, $dtype:ident $([$($extent:expr),*] $low:literal $high:literal),+ => $call:expr;)*) => {
        /// All of them.
        pub const WORKLOADS: &[Workload] = &[$(Workload {
            name: stringify!($name),
            kernels: $kernels,
            passes: $passes,
            inputs: |#[allow(unused_variables)] $sizes| vec![$((vec![$($extent),*], $low, $high)),+],
            dtype: DType::$dtype,
            call: $call,
        }),*];
    };
}

/// A function of typed arrays, as one of a list of inputs.
macro_rules! call {
    ($function:expr; $($nth:literal)+) => {
        |inputs| $function($(inputs[$nth].clone().typed()),+).map(AnyArray::from).into()
    };
}

workloads! {
    n;
    triad 1, 1, F32 [n.len] 0.0 1.0, [n.len] 0.0 1.0, [n.len] 0.0 1.0 => call!(|a: A, b: A, c: A| [a * b + c]; 0 1 2);
    black_scholes 1, 1, F32 [n.len] 5.0 30.0, [n.len] 1.0 100.0, [n.len] 0.25 10.0 => call!(black_scholes; 0 1 2);
    haversine 1, 1, F64 [n.len / 4] -1.5 1.5, [n.len / 4] -1.5 1.5, [n.len / 4] -1.5 1.5, [n.len / 4] -1.5 1.5
        => call!(haversine; 0 1 2 3);
    bias_gelu 1, 1, F32 [n.side, n.side] -3.0 3.0, [n.side] 0.0 1.0 => call!(bias_gelu; 0 1);
    transpose_add 1, 1, F32 [n.side, n.side] 0.0 1.0, [n.side, n.side] 0.0 1.0 => call!(|a: A, b: A| [a + b.transpose()]; 0 1);
    distance 2, 1, F32 [n.len] 0.0 1.0, [n.len] 0.0 1.0 => call!(distance; 0 1);
    column_sums 2, 1, F32 [n.side, n.side] 0.0 1.0 => call!(|a: A| [(&a * &a).sum(0)]; 0);
    softmax 1, 1, F32 [n.side, n.side] -5.0 5.0 => call!(softmax; 0);
    layer_norm 1, 1, F32 [n.side, n.side] 0.0 1.0, [n.side] 0.0 1.0, [n.side] 0.0 1.0 => call!(layer_norm; 0 1 2);
    stencil 1, 1, F32 [n.side, n.side] 0.0 1.0 => call!(|u: A| [stencil(&u)]; 0);
    heat HEAT_STEPS as u64, HEAT_STEPS, F32 [n.side, n.side] 0.0 1.0 => heat;
    mandelbrot 1, 0, F32 [n.len / 8] -2.0 1.0, [n.len / 8] -1.5 1.5 => call!(mandelbrot; 0 1);
    nearest 1, 0, F32 [n.len / 128, 16] 0.0 1.0, [64, 16] 0.0 1.0 => call!(nearest; 0 1);
    nbody 1, 0, F32 [n.bodies] 0.0 1.0, [n.bodies] 0.0 1.0, [n.bodies] 0.0 1.0, [n.bodies] 0.0 1.0 => call!(nbody; 0 1 2 3);
    small 1, 0, F32 [1000] 0.0 1.0, [1000] 0.0 1.0 => call!(small; 0 1);
}

/// The bytes of these arrays.
pub fn bytes(arrays: &[AnyArray]) -> frit::Result<usize> {
    arrays.iter().map(|array| Ok(array.size()? * array.dtype()?.size())).sum()
}
