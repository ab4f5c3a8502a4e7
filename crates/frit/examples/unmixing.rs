//! Two liquids that unmix, by the Cahn-Hilliard equation: `cargo run --release --example unmixing`.
//!
//! The equation, `du/dt = ∇²(u³ - u - ∇²u)`, has a fourth derivative, so a stencil would need tiny time steps. In Fourier space
//! that term is a product, and an implicit step for it is a division.

use std::f32::consts::TAU;
use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use frit::prelude::*;
use frit::{Complex, Fft, Random};
use image::codecs::png::PngEncoder;
use image::{ExtendedColorType, ImageEncoder};

const TIME_STEP: f32 = 0.5;

/// Which liquid each cell of a periodic square holds, from -1 to 1.
fn simulate(start: &Array<f32>, size: usize, steps: u64, device: &Device) -> frit::Result<Array<f32>> {
    let down = TAU * Array::<f32>::fftfreq(size, 1.0, device);
    let across = down.slice(s![..size / 2 + 1]);
    let laplacian = -(down.slice(s![.., NewAxis]).square() + across.square());
    let damping = 1.0 / (1.0 + TIME_STEP * laplacian.square());
    let forcing = (TIME_STEP * &laplacian * &damping).cast::<Complex<f32>>();
    let damping = damping.cast::<Complex<f32>>();
    let whole = Fft::over([0, 1]).lengths([size, size]);

    let step = frit::capture(|spectrum: Array<Complex<f32>>| {
        let u = spectrum.irfft(whole.clone());
        let potential = &u * &u * &u - &u;
        &damping * spectrum + &forcing * potential.rfft(..)
    });
    Ok(step.repeat(steps, start.rfft(..))?.irfft(whole.clone()))
}

/// Deep blue for one liquid, and amber for the other.
fn colours(u: &Array<f32>, device: &Device) -> Array<u8> {
    let blue = Array::from_slice(&[20.0f32, 40.0, 90.0], 3, device);
    let amber = Array::from_slice(&[250.0f32, 190.0, 70.0], 3, device);
    let share = (0.5 * u.slice(s![..., NewAxis]) + 0.5).clip(0.0, 1.0);
    (&blue + share * (amber - &blue)).round().cast()
}

/// Simulates a mixture of two liquids that separates, and writes it as a PNG.
#[derive(Parser)]
#[command(name = "unmixing")]
struct Arguments {
    /// The PNG file to write
    #[arg(default_value = "unmixing.png")]
    output: PathBuf,
    /// The cells along each side
    #[arg(long, default_value_t = 512, value_parser = clap::value_parser!(u32).range(2..))]
    size: u32,
    /// The time steps to take
    #[arg(long, default_value_t = 2000)]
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
    let side = size as usize;

    let start = Instant::now();
    let mixed = 0.2 * (Random::new(1, &device).uniform::<f32>([side, side]) - 0.5);
    let pixels = colours(&simulate(&mixed, side, steps, &device)?, &device).to_vec()?;
    let time = start.elapsed();

    let mut png = Vec::new();
    PngEncoder::new(&mut png).write_image(&pixels, size, size, ExtendedColorType::Rgb8)?;
    std::fs::write(&output, png).with_context(|| format!("can't write {}", output.display()))?;

    let mut out = stdout();
    writeln!(out, "device: {device}")?;
    writeln!(out, "{steps} steps on {size} x {size} cells in {time:.2?}")?;
    writeln!(out, "wrote {}", output.display())?;
    Ok(())
}
