//! Prices options from `.npy` files: `cargo run --release --example options -- [SPOT STRIKE YEARS]`.

use std::f64::consts::FRAC_1_SQRT_2;
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use frit::prelude::*;

/// The prices of European calls and puts, by Black and Scholes.
fn black_scholes<T: Float>([spot, strike, years]: &[Array<T>; 3], rate: f64, volatility: f64) -> [Array<T>; 2] {
    let discounted = strike * (years * -rate).exp();
    let spread = years.sqrt() * volatility;
    let d1 = (spot / &discounted).log() / &spread + &spread * 0.5;
    let d2 = &d1 - &spread;
    let call = spot * normal_cdf(&d1) - &discounted * normal_cdf(&d2);
    let put = &discounted * normal_cdf(&-d2) - spot * normal_cdf(&-d1);

    // At expiry, with no volatility or with no strike, the payoff is known and the formula may give 0 / 0.
    let is_certain = spread.eq(0.0) | strike.eq(0.0);
    let gain = spot - discounted;
    [is_certain.select(gain.maximum(0.0), call), is_certain.select((-gain).maximum(0.0), put)]
}

fn normal_cdf<T: Float>(x: &Array<T>) -> Array<T> {
    (x * -FRAC_1_SQRT_2).erfc() * 0.5
}

/// Prices European options by Black and Scholes, and writes call.npy and put.npy.
///
/// The inputs hold floats or integers, in shapes that broadcast together. The prices are float32 if all three inputs
/// are, and otherwise float64. Given no files, it writes sample ones to the output folder and prices those.
#[derive(Parser)]
#[command(name = "options", allow_negative_numbers = true)]
struct Arguments {
    /// A .npy file of today's prices of the underlying
    #[arg(requires = "years", requires = "strike")]
    spot: Option<PathBuf>,
    /// A .npy file of strike prices
    strike: Option<PathBuf>,
    /// A .npy file of times to expiry, in years
    years: Option<PathBuf>,
    /// The risk-free rate for a year, compounded continuously
    #[arg(long, default_value_t = 0.05)]
    rate: f64,
    /// The volatility for a year
    #[arg(long, default_value_t = 0.2)]
    volatility: f64,
    /// The folder to write to
    #[arg(long, value_name = "FOLDER", default_value = "prices")]
    output: PathBuf,
}

fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn run() -> Result<()> {
    let Arguments { spot, strike, years, rate, volatility, output } = Arguments::parse();
    ensure!(rate.is_finite(), "--rate must be a finite number, not {rate}");
    ensure!(volatility.is_finite() && volatility >= 0.0, "--volatility must be finite and 0 or more, not {volatility}");

    let device = Device::preferred()?;
    let files = match (spot, strike, years) {
        (Some(spot), Some(strike), Some(years)) => [spot, strike, years],
        _ => write_samples(&output, &device)?,
    };
    let [call_file, put_file] = ["call.npy", "put.npy"].map(|name| output.join(name));
    for file in &files {
        let is_output = [&call_file, &put_file].iter().any(|to| same_file::is_same_file(file, to).unwrap_or(false));
        ensure!(!is_output, "{} is an input; name another folder with --output", file.display());
    }

    let inputs = [load(&files[0], &device)?, load(&files[1], &device)?, load(&files[2], &device)?];
    let [call, put] = if inputs.iter().all(|input| matches!(input.dtype(), Ok(DType::F32))) {
        black_scholes::<f32>(&inputs.map(AnyArray::typed), rate, volatility).map(AnyArray::from)
    } else {
        black_scholes::<f64>(&inputs.map(|input| input.cast(DType::F64).typed()), rate, volatility).map(AnyArray::from)
    };
    let [spot, strike, years] = files.each_ref().map(|file| file.display());
    let shape = call.shape().with_context(|| format!("{spot}, {strike} and {years} don't fit together"))?;

    // Evaluated together, both prices come from one pass.
    let kernels = frit::explain((&call, &put))?;
    frit::eval((&call, &put))?;
    make_folder(&output)?;
    call.save(&call_file)?;
    put.save(&put_file)?;

    let mut out = stdout();
    writeln!(out, "device: {device}\n{kernels}\ncalls:\n{call:.2}\nputs:\n{put:.2}")?;
    writeln!(out, "wrote {} and {}, {} {shape:?}", call_file.display(), put_file.display(), call.dtype()?)?;
    Ok(())
}

fn load(file: &Path, device: &Device) -> Result<AnyArray> {
    let values = AnyArray::load(file, device)?;
    ensure!(values.dtype()? != DType::Bool, "{}: it holds bool, not numbers", file.display());
    ensure!(!values.dtype()?.is_complex(), "{}: it holds complex numbers, not real ones", file.display());
    let has_negative: bool = values.lt(0).any(..).typed().item()?;
    ensure!(!has_negative, "{}: it holds a negative number, which no price or time can be", file.display());
    Ok(values)
}

/// One spot price, a column of strikes and a row of times: they broadcast to a table.
fn write_samples(folder: &Path, device: &Device) -> Result<[PathBuf; 3]> {
    make_folder(folder)?;
    let files = ["sample-spot.npy", "sample-strike.npy", "sample-years.npy"].map(|name| folder.join(name));
    Array::full((), 100.0f64, device).save(&files[0])?;
    Array::<i32>::arange(80, 121, 10, device).slice(s![.., NewAxis]).save(&files[1])?;
    Array::<f64>::linspace(0.25, 2.0, 8, device).save(&files[2])?;
    Ok(files)
}

fn make_folder(folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder).with_context(|| format!("can't make the folder {}", folder.display()))
}
