//! `--replays`: what a captured step costs when it is tiny, against a plain Rust loop, and when it is many small kernels.

use std::hint::black_box;

use frit::prelude::*;

use crate::{Result, SAMPLES, median, seconds};

const TINY: usize = 16;
const TINY_TURNS: u64 = 2_000_000;
const KERNELS: usize = 20;
const CHAIN_TURNS: u64 = 2000;

type Plain = [f32; TINY];

/// The median time of one of so many turns, in seconds.
fn time_of_turn(turns: u64, mut all: impl FnMut() -> Result<()>) -> Result<f64> {
    all()?;
    Ok(median((0..SAMPLES).map(|_| seconds(&mut all)).collect::<Result<_>>()?) / turns as f64)
}

/// Prints a row for one step, written for arrays and in plain Rust.
fn tiny(
    name: &str,
    step: impl Fn(Array<f32>) -> Array<f32> + Send + Sync,
    plain: impl Fn(Plain) -> Plain,
) -> Result<()> {
    let host = Device::host()?;
    let start: Plain = std::array::from_fn(|nth| 0.1 + 0.05 * nth as f32);
    let step = frit::capture(step);
    let mut ours = Vec::new();
    let mut theirs = start;
    let captured = time_of_turn(TINY_TURNS, || {
        ours = step.repeat(TINY_TURNS, Array::from_slice(&start, TINY, &host))?.to_vec()?;
        Ok(())
    })?;
    let in_rust = time_of_turn(TINY_TURNS, || {
        theirs = black_box((0..black_box(TINY_TURNS)).fold(black_box(start), |state, _| plain(state)));
        Ok(())
    })?;
    assert_eq!(ours, theirs, "{name}");
    println!("| {name} | {:.1} | {:.1} | {:.2} |", captured * 1e9, in_rust * 1e9, captured / in_rust);
    Ok(())
}

fn tiny_steps() -> Result<()> {
    println!("| a step on {TINY} elements, on the host | `repeat`, ns | plain Rust, ns | ratio |\n|---|--:|--:|--:|");
    tiny("logistic map", |x| 3.7 * &x * (1.0 - &x), |x| x.map(|x| 3.7 * x * (1.0 - x)))?;
    tiny(
        "diffusion on a ring",
        |u| &u + 0.1 * (u.roll(1, 0) + u.roll(-1, 0) - 2.0 * &u),
        |u| std::array::from_fn(|i| u[i] + 0.1 * (u[(i + TINY - 1) % TINY] + u[(i + 1) % TINY] - 2.0 * u[i])),
    )?;
    tiny(
        "diffusion with fixed ends",
        |mut u| {
            u.assign(s![1..-1], 0.5 * (u.slice(s![..-2]) + u.slice(s![2..])));
            u
        },
        |u| std::array::from_fn(|i| if i == 0 || i == TINY - 1 { u[i] } else { 0.5 * (u[i - 1] + u[i + 1]) }),
    )?;
    tiny(
        "normalising",
        |x| (&x + 0.25) / x.sum(..),
        |x| {
            let sum: f32 = x.iter().sum();
            x.map(|x| (x + 0.25) / sum)
        },
    )
}

/// Each link needs all of the one before, and so is a kernel of its own.
fn chain(mut x: Array<f32>) -> Array<f32> {
    for _ in 0..KERNELS {
        x.update(s![1..], |rest| (rest * 0.5 + 1.0).sqrt());
    }
    x
}

fn small_kernels() -> Result<()> {
    let device = Device::preferred()?;
    let step = frit::capture(chain);
    let start = || Array::<f32>::linspace(0.0, 1.0, 4096, &device);
    assert_eq!(step.explain(start())?.kernels(), KERNELS);
    let finish = |x: Array<f32>| Ok(x.slice(s![0]).item().map(drop)?);
    let evaluated = |x, _| Some(chain(x)).map(|x| frit::eval(&x).map(|()| x)).expect("it is there");
    let launches = CHAIN_TURNS * KERNELS as u64;
    let plain = time_of_turn(launches, || finish((0..CHAIN_TURNS).try_fold(start(), evaluated)?))?;
    let called = time_of_turn(launches, || finish((0..CHAIN_TURNS).try_fold(start(), |x, _| step.call(x))?))?;
    let repeated = time_of_turn(launches, || finish(step.repeat(CHAIN_TURNS, start())?))?;
    println!("\n| {KERNELS} small kernels on {} | µs a kernel |\n|---|--:|", device.name());
    for (name, time) in [("not captured", plain), ("`call`", called), ("`repeat`", repeated)] {
        println!("| {name} | {:.2} |", time * 1e6);
    }
    Ok(())
}

pub fn compare() -> Result<()> {
    tiny_steps().and_then(|()| small_kernels())
}
