//! Finds the edges in a picture: `cargo run --release --example edges -- [INPUT [OUTPUT]]`.

mod drawing;
mod picture;

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use frit::prelude::*;

/// A Gaussian with a standard deviation of one pixel, cut off at two.
const GAUSSIAN: [f32; 5] = [0.054_488_685, 0.244_201_34, 0.402_619_95, 0.244_201_34, 0.054_488_685];

/// The strength of the edge at each pixel of a grey picture. The strongest is 255.
fn edges(grey: &Array<f32>) -> frit::Result<Array<u8>> {
    let blurred = filter(&pad(grey, 2)?, &GAUSSIAN, &GAUSSIAN)?;

    let padded = pad(&blurred, 1)?;
    let across = filter(&padded, &[1.0, 2.0, 1.0], &[-1.0, 0.0, 1.0])?;
    let down = filter(&padded, &[-1.0, 0.0, 1.0], &[1.0, 2.0, 1.0])?;
    let strength = (across.pow(2.0) + down.pow(2.0)).sqrt();

    // A flat picture gives 0 / 0, and NaN casts to 0.
    Ok((&strength / strength.max(..) * 255.0).round().cast())
}

/// The weighted sum of each window that fits in the picture: first down the columns, then along the rows.
fn filter(picture: &Array<f32>, down: &[f32], across: &[f32]) -> frit::Result<Array<f32>> {
    let shape = picture.shape()?;
    let height = shape[0] + 1 - down.len();
    let width = shape[1] + 1 - across.len();

    let mut columns = picture.slice(s![..height, ..]) * down[0];
    for (y, &weight) in down.iter().enumerate().skip(1) {
        columns += picture.slice(s![y..y + height, ..]) * weight;
    }
    let mut sums = columns.slice(s![.., ..width]) * across[0];
    for (x, &weight) in across.iter().enumerate().skip(1) {
        sums += columns.slice(s![.., x..x + width]) * weight;
    }
    Ok(sums)
}

/// The picture with its outermost pixels repeated `n` times on each side, as SciPy's `mode="nearest"` has it.
fn pad(picture: &Array<f32>, n: isize) -> frit::Result<Array<f32>> {
    let shape: Vec<isize> = picture.shape()?.iter().map(|&extent| extent as isize + 2 * n).collect();
    let mut padded = Array::zeros(shape, &picture.device()?);
    padded.assign(s![n..-n, n..-n], picture);
    padded.assign(s![..n, ..], padded.slice(s![n, ..]));
    padded.assign(s![-n.., ..], padded.slice(s![-n - 1, ..]));
    padded.assign(s![.., ..n], padded.slice(s![.., n, NewAxis]));
    padded.assign(s![.., -n..], padded.slice(s![.., -n - 1, NewAxis]));
    Ok(padded)
}

/// Finds the edges in a picture, and writes them as a grey PNG of the same size.
#[derive(Parser)]
#[command(name = "edges")]
struct Arguments {
    /// A PNG or JPEG file; without one, frit draws a Julia set
    input: Option<PathBuf>,
    /// The PNG file to write
    #[arg(default_value = "edges.png")]
    output: PathBuf,
}

fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn run() -> Result<()> {
    let Arguments { input, output } = Arguments::parse();
    let is_png = output.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("png"));
    ensure!(is_png, "the output is a PNG, so its name must end in .png, and {} doesn't", output.display());
    let is_input = input.as_ref().is_some_and(|input| same_file::is_same_file(input, &output).unwrap_or(false));
    ensure!(!is_input, "{} is the input; name another file as the output", output.display());

    let device = Device::preferred()?;
    let picture = match &input {
        Some(path) => picture::read(path, &device).with_context(|| format!("can't read {}", path.display()))?,
        None => drawing::julia_set(&device)?,
    };

    // The first run compiles the kernels, and the second finds them in the cache.
    let before = device.stats();
    let kernels = frit::explain(edges(&picture.grey()?)?)?;
    frit::eval(edges(&picture.grey()?)?)?;
    device.synchronize()?;
    let compile_time = device.stats().compile_time - before.compile_time;

    let start = Instant::now();
    let result = edges(&picture.grey()?)?;
    frit::eval(&result)?;
    device.synchronize()?;
    let run_time = start.elapsed();

    picture::write(&result, &output).with_context(|| format!("can't write {}", output.display()))?;

    let mut out = stdout();
    let shape = result.shape()?;
    writeln!(out, "device: {device}\n{kernels}")?;
    writeln!(out, "compile time: {compile_time:.2?}\nwarm run time: {run_time:.2?}")?;
    writeln!(out, "wrote {}, {} x {} pixels", output.display(), shape[1], shape[0])?;
    Ok(())
}
