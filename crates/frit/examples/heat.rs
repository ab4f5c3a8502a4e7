//! Heat spreading through a plate: `cargo run --release --example heat`.
//!
//! The step is written as in NumPy, and captured: its closure runs once, and the whole loop is compiled.

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use frit::prelude::*;
use image::codecs::png::PngEncoder;
use image::{ExtendedColorType, ImageEncoder};

/// Diffusivity times the time step, over the square of the cell's width. Above 0.25 the scheme is unstable.
const RATE: f32 = 0.2;

/// The temperatures, from 0 to 1, of a plate whose bottom edge is held hot and whose other edges are held cold.
fn simulate(size: usize, steps: u64, device: &Device) -> frit::Result<Array<f32>> {
    // It starts cold, but for a hot ring.
    let x = Array::<f32>::linspace(-1.0, 1.0, size, device);
    let radius = x.hypot(x.slice(s![.., NewAxis]));
    let mut u = (radius.gt(0.3) & radius.lt(0.6)).cast::<f32>();
    u.assign(s![-1, ..], 1.0);

    let step = frit::capture(|mut u: Array<f32>| {
        let vertical = u.slice(s![..-2, 1..-1]) + u.slice(s![2.., 1..-1]);
        let horizontal = u.slice(s![1..-1, ..-2]) + u.slice(s![1..-1, 2..]);
        u.update(s![1..-1, 1..-1], |centre| &centre + RATE * (vertical + horizontal - 4.0 * &centre));
        u
    });
    step.repeat(steps, u)
}

/// Black through red and yellow to white: each of red, green and blue rises over a third of the range.
fn colours(temperatures: &Array<f32>, device: &Device) -> Array<u8> {
    let thirds = Array::<f32>::arange(0.0, 3.0, 1.0, device);
    ((3.0 * temperatures.slice(s![..., NewAxis]) - thirds).clip(0.0, 1.0) * 255.0).round().cast()
}

/// Simulates heat spreading through a square plate, and writes the temperatures as a PNG.
#[derive(Parser)]
#[command(name = "heat")]
struct Arguments {
    /// The PNG file to write
    #[arg(default_value = "heat.png")]
    output: PathBuf,
    /// The cells along each side, the fixed edges included
    #[arg(long, default_value_t = 512, value_parser = clap::value_parser!(u32).range(3..))]
    size: u32,
    /// The time steps to take
    #[arg(long, default_value_t = 3000)]
    steps: u64,
}

fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn run() -> Result<()> {
    let Arguments { output, size, steps } = Arguments::parse();
    let is_png = output.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("png"));
    ensure!(is_png, "the output is a PNG, so its name must end in .png, and {} doesn't", output.display());
    let device = Device::preferred()?;

    let start = Instant::now();
    let pixels = colours(&simulate(size as usize, steps, &device)?, &device).to_vec()?;
    let time = start.elapsed();
    let stats = device.stats();

    let mut png = Vec::new();
    PngEncoder::new(&mut png).write_image(&pixels, size, size, ExtendedColorType::Rgb8)?;
    std::fs::write(&output, png).with_context(|| format!("can't write {}", output.display()))?;

    let mut out = stdout();
    let speed = steps as f64 / time.as_secs_f64();
    writeln!(out, "device: {device}")?;
    writeln!(out, "{steps} steps on {size} x {size} cells in {time:.2?}: {speed:.0} steps per second")?;
    writeln!(out, "kernels compiled: {}, in {:.2?}; launches: {}", stats.compiles, stats.compile_time, stats.launches)?;
    writeln!(out, "wrote {}", output.display())?;
    Ok(())
}
