//! `frit-bench --kernels`: the example kernels beside the same algorithms by hand in CUDA C++ or OpenCL C.
//!
//! The host is held against every OpenCL device that is a CPU, and any other device against itself.

#[path = "examples/histogram.rs"]
mod histogram;
#[path = "examples/matmul.rs"]
mod matmul;
#[path = "examples/nbody.rs"]
mod nbody;
#[path = "examples/scan.rs"]
mod scan;

use frit::prelude::*;
use frit::{DeviceKind, Function, Source};

use crate::{Result, SAMPLES, median, seconds};

/// A kernel, and how large its problem is.
struct Case {
    name: &'static str,
    def: frit::kernel::Def,
    /// Compares the kernel with plain Rust.
    demonstrate: fn(&Device, usize) -> anyhow::Result<()>,
    /// Its `n` on a CPU and on a GPU.
    sizes: [usize; 2],
    /// The type and the shape of each array. The last is the result.
    arrays: fn(usize) -> Vec<(DType, Vec<usize>)>,
    grid: fn(usize) -> Grid,
    /// The parameters of the one by hand, without `n`.
    by_hand: &'static str,
}

fn cases() -> [Case; 4] {
    use DType::{F32, U8, U32};
    [
        Case {
            name: "nbody",
            def: nbody::accelerations::def(),
            demonstrate: nbody::demonstrate,
            sizes: [1 << 13, 1 << 17],
            arrays: |n| vec![(F32, vec![n, 4]), (F32, vec![n, 3])],
            grid: |n| Grid::items(n).local_size(256),
            by_hand: "bodies: &[f32], out: &mut [f32]",
        },
        Case {
            name: "matmul",
            def: matmul::matmul::def::<f32, 16>(),
            demonstrate: matmul::demonstrate,
            sizes: [1 << 10, 1 << 12],
            arrays: |n| vec![(F32, vec![n, n]); 3],
            grid: |n| Grid::items([n, n]).local_size([16, 16]),
            by_hand: "a: &[f32], b: &[f32], product: &mut [f32]",
        },
        Case {
            name: "histogram",
            def: histogram::histogram::def(),
            demonstrate: histogram::demonstrate,
            sizes: [1 << 25, 1 << 29],
            arrays: |n| vec![(U8, vec![n]), (U32, vec![256])],
            grid: |n| Grid::groups(n.div_ceil(histogram::SHARE)).local_size(256),
            by_hand: "bytes: &[u8], bins: &mut [u32]",
        },
        Case {
            name: "scan",
            def: scan::scan_groups::def::<u32>(),
            demonstrate: scan::demonstrate,
            sizes: [1 << 24, 1 << 27],
            arrays: |n| vec![(U32, vec![n]), (U32, vec![n.div_ceil(scan::GROUP)])],
            grid: |n| Grid::items(n).local_size(scan::GROUP),
            by_hand: "x: &mut [u32], totals: &mut [u32]",
        },
    ]
}

#[derive(Clone, Copy)]
enum Way {
    Checked,
    Unchecked,
    ByHand,
}

/// One way to run a case, with arrays of its own.
struct Runner<'a> {
    way: Way,
    function: &'a Function,
    device: &'a Device,
    arrays: Vec<AnyArray>,
    samples: Vec<f64>,
}

/// Numbers that look random and are the same on every device: floats are from 0 to 1.
fn noise(dtype: DType, shape: &[usize], device: &Device) -> AnyArray {
    let mixed = Array::<u32>::arange(0, shape.iter().product::<usize>() as u32, 1, device) * 0x9e37_79b1;
    let mixed = ((&mixed ^ (&mixed >> 15)) * 0x2c1b_3c6d) >> 8;
    let numbers: AnyArray =
        if dtype.is_float() { (mixed.cast::<f32>() / 16_777_216.0).into() } else { (mixed >> 16).into() };
    numbers.cast(dtype).reshape(shape)
}

impl Runner<'_> {
    fn launch(&mut self, grid: Grid, n: u32) -> frit::Result<()> {
        macro_rules! with {
            ($($array:expr),*) => {
                match self.way {
                    Way::Checked => self.function.launch(grid, ($($array),*)),
                    // SAFETY: the arrays have the shapes that the kernel expects for this `n`.
                    Way::Unchecked => unsafe { self.function.launch_unchecked(grid, ($($array),*)) },
                    // SAFETY: likewise.
                    Way::ByHand => unsafe { self.function.launch_unchecked(grid, ($($array,)* n)) },
                }
            };
        }
        match &mut self.arrays[..] {
            [x, out] if self.function.parameters()[0].writable => with!(x, out),
            [x, out] => with!(&*x, out),
            [a, b, out] => with!(&*a, &*b, out),
            _ => unreachable!("a case has two arrays or three"),
        }
    }

    /// The seconds of one launch, in a row of several.
    fn time(&mut self, grid: Grid, n: usize, launches: usize) -> Result<f64> {
        let all = seconds(|| {
            (0..launches).try_for_each(|_| self.launch(grid, n as u32))?;
            Ok(self.device.synchronize()?)
        });
        Ok(all? / launches as f64)
    }

    fn result(&self) -> frit::Result<Vec<f64>> {
        self.arrays[self.arrays.len() - 1].cast(DType::F64).typed::<f64>().to_vec()
    }
}

pub fn compare() -> Result<()> {
    let device = Device::preferred()?;
    let is_gpu = device.capabilities().kind == DeviceKind::Gpu;
    let mut peers = vec![device.clone()];
    if device.name().starts_with("host") {
        peers = Device::all()?;
        peers.retain(|peer| peer.name().starts_with("opencl") && peer.capabilities().kind == DeviceKind::Cpu);
    }
    if peers.is_empty() {
        return Err("the host is held against OpenCL on the CPU, and there is no such device".into());
    }
    let sources =
        [Source::cuda(include_str!("by_hand.cu")), Source::opencl(include_str!("by_hand.cl")).option("-cl-std=CL3.0")];
    let declare = |source: Source, case: Case| source.function(case.name, &format!("{}, n: u32", case.by_hand));
    let sources = sources.map(|source| cases().into_iter().fold(source.define("SHARE", histogram::SHARE), declare));
    let theirs =
        sources.into_iter().fold(Program::builder(), |builder, source| builder.add_source(source)).build(&peers)?;
    let ours = cases().iter().fold(Program::builder(), |builder, case| builder.add(case.def)).build(&device)?;

    println!("{device}");
    peers.iter().for_each(|peer| println!("by hand: {peer}"));
    let names: String = peers.iter().map(|peer| format!(" by hand on {}, ms |", peer.name())).collect();
    println!("\n| kernel | n | checked, ms | unchecked, ms |{names} speed, checked | speed, unchecked |");
    println!("|---|{}", "--:|".repeat(5 + peers.len()));
    let mut products = [1.0; 2];
    for (case, function) in cases().iter().zip(ours.functions()) {
        (case.demonstrate)(&device, 300)?;
        let n = case.sizes[usize::from(is_gpu)];
        let by_hand = theirs.function(case.name)?;
        let ways = [(Way::Checked, function, &device), (Way::Unchecked, function, &device)];
        let ways = ways.into_iter().chain(peers.iter().map(|peer| (Way::ByHand, by_hand, peer)));
        let runners = ways.map(|(way, function, device)| {
            let arrays = (case.arrays)(n).iter().map(|(dtype, shape)| noise(*dtype, shape, device)).collect();
            Runner { way, function, device, arrays, samples: Vec::new() }
        });
        let times = measure(case, n, runners.collect(), if is_gpu { 5 } else { 1 })?;
        let speeds = [0, 1].map(|way| times[2..].iter().copied().fold(f64::INFINITY, f64::min) / times[way]);
        let times: String = times.iter().map(|time| format!(" {:.3} |", time * 1e3)).collect();
        println!("| {} | {n} |{times} {:.2} | {:.2} |", case.name, speeds[0], speeds[1]);
        products = [0, 1].map(|way| products[way] * speeds[way]);
    }
    let [checked, unchecked] = products.map(|product| product.powf(1.0 / cases().len() as f64));
    println!("\nSpeed is the fastest time by hand over frit's. Geometric means: {checked:.2} and {unchecked:.2}.");
    Ok(())
}

/// Checks that the runners agree, and gives the median time of each. They take turns, to see the same machine.
fn measure(case: &Case, n: usize, mut runners: Vec<Runner>, launches: usize) -> Result<Vec<f64>> {
    let grid = (case.grid)(n);
    runners.iter_mut().try_for_each(|runner| runner.launch(grid, n as u32))?;
    let ours = runners[0].result()?;
    // Only the approximate roots differ between devices.
    let largest = ours.iter().fold(0.0, |largest: f64, x| largest.max(x.abs()));
    let tolerance = if case.name == "nbody" { largest * 1e-5 } else { 0.0 };
    for runner in &runners[1..] {
        if !runner.result()?.iter().zip(&ours).all(|(theirs, ours)| (theirs - ours).abs() <= tolerance) {
            return Err(format!("the results of {} differ on {}", case.name, runner.device).into());
        }
    }
    for _ in 0..SAMPLES {
        for runner in &mut runners {
            runner.time(grid, n, 1)?;
            let time = runner.time(grid, n, launches)?;
            runner.samples.push(time);
        }
    }
    Ok(runners.into_iter().map(|runner| median(runner.samples)).collect())
}
