//! Prints the largest errors of frit's math functions as a Markdown table, and fails if one passes its bound.

use std::error::Error;
use std::num::NonZeroU32;
use std::ops::RangeInclusive;
use std::process::ExitCode;

use frit_accuracy::{FUNCTIONS, Float, Function, Inputs, Worst, measure};
use frit_runtime::Device;
use lexopt::prelude::*;

const USAGE: &str = "\
Usage: frit-accuracy [OPTIONS] [FUNCTION...]

Measures the functions that are named, or all of them.

  --device NAME         host (the default), host:avx2, cuda, ...
  --step N              try every Nth f32, and an Nth of the samples
  --quick               the same as --step 1021
  --magnitudes FROM TO  sweep only the f32 of these magnitudes";

/// A prime, so that a sweep meets all patterns of low bits.
const QUICK_STEP: u32 = 1021;
/// The samples of a full run, for which the references take about as long as for a sweep.
const NARROW_SAMPLES: usize = 200_000_000;
const WIDE_SAMPLES: usize = 10_000_000;

struct Options {
    device: String,
    step: u32,
    magnitudes: RangeInclusive<u32>,
    functions: Vec<&'static Function>,
}

fn find(name: &str) -> Result<&'static Function, String> {
    let names = || FUNCTIONS.each_ref().map(|function| function.name).join(", ");
    FUNCTIONS.iter().find(|function| function.name == name).ok_or_else(|| format!("{name} isn't one of {}", names()))
}

/// The options, or `None` if help was asked for.
fn parse() -> Result<Option<Options>, lexopt::Error> {
    let mut options = Options { device: "host".into(), step: 1, magnitudes: 0..=u32::MAX >> 1, functions: Vec::new() };
    let mut parser = lexopt::Parser::from_env();
    while let Some(argument) = parser.next()? {
        match argument {
            Long("device") => options.device = parser.value()?.string()?,
            Long("step") => options.step = parser.value()?.parse::<NonZeroU32>()?.get(),
            Long("quick") => options.step = QUICK_STEP,
            Long("magnitudes") => {
                let mut bits = || parser.value()?.parse().map(|magnitude: f32| magnitude.abs().to_bits());
                let from = bits()?;
                let to = bits()?;
                options.magnitudes = from.min(to)..=from.max(to);
            }
            Short('h') | Long("help") => return Ok(None),
            Value(name) => options.functions.push(find(&name.string()?)?),
            _ => return Err(argument.unexpected()),
        }
    }
    if options.functions.is_empty() {
        options.functions.extend(&FUNCTIONS);
    }
    Ok(Some(options))
}

/// The error, rounded up, and its operands.
fn cells<T: Float>(function: &Function, worst: Worst) -> String {
    let operands = worst.operands.map(|x| format!("{:e}", T::round(x)));
    let shown = if worst.error == 0.0 { 0 } else { 2 - usize::from(function.is_unary()) };
    format!("{:.2} | {}", (worst.error * 100.0).ceil() / 100.0, operands[..shown].join(", "))
}

fn run() -> Result<(), Box<dyn Error>> {
    let Some(options) = parse().map_err(|error| format!("{error}\n\n{USAGE}"))? else {
        println!("{USAGE}");
        return Ok(());
    };
    let device = Device::open(&options.device)?;
    let share = |samples: usize| samples.div_ceil(options.step as usize);
    let sweep = Inputs::Sweep(options.magnitudes, options.step);
    let pairs = Inputs::Narrow(share(NARROW_SAMPLES));
    let wide = Inputs::Wide(share(WIDE_SAMPLES));

    println!("{} ({}), step {}\n", device.name(), device.description(), options.step);
    println!("| function | bound | f32 | worst input | f64 | worst input |\n|---|--:|--:|---|--:|---|");
    let mut failed = Vec::new();
    for function in options.functions {
        let narrow = measure(device, function, if function.is_unary() { &sweep } else { &pairs })?;
        let wide = measure(device, function, &wide)?;
        let Function { name, bound, .. } = *function;
        println!("| {name} | {bound} | {} | {} |", cells::<f32>(function, narrow), cells::<f64>(function, wide));
        if narrow.error.max(wide.error) > bound {
            failed.push(name);
        }
    }
    if failed.is_empty() { Ok(()) } else { Err(format!("past their bounds: {}", failed.join(", ")).into()) }
}

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
