//! `cargo run --release -p frit-bench -- [--start | --kernels | --replays | --once] [WORKLOAD...]`: times the workloads on the preferred device.
//!
//! A warm call builds the expression, allocates the result and waits for it; its time is the median of several.

mod bandwidth;
mod baseline;
mod kernels;
mod replays;
mod start;

use std::time::Instant;

use frit::{Device, DeviceKind};
use frit_bench::{Sizes, WORKLOADS, Workload, bytes};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const SAMPLES: usize = 7;

/// The seconds that `work` takes.
fn seconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work().map(|()| start.elapsed().as_secs_f64())
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// One call at sizes whose every instruction an emulator can list.
fn once(workload: &Workload) -> Result<()> {
    // With fewer points, `nearest` would have another schedule than in the benchmark.
    let len = if workload.name == "nearest" { 1 << 20 } else { 1 << 16 };
    // In short rows, the time of a cheap step would go to their ends.
    let side = if workload.name == "heat" { 2048 } else { 512 };
    let mut inputs = workload.inputs(Sizes { len, side, bodies: 512 }, &Device::preferred()?);
    Ok(frit::eval((workload.call)(&mut inputs))?)
}

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1).peekable();
    let mode = arguments.next_if(|argument| argument.starts_with("--"));
    let chosen: Vec<String> = arguments.collect();
    if let Some(unknown) = chosen.iter().find(|name| WORKLOADS.iter().all(|workload| workload.name != *name)) {
        let names: Vec<_> = WORKLOADS.iter().map(|workload| workload.name).collect();
        return Err(format!("there is no workload {unknown}; there are {}", names.join(", ")).into());
    }
    let mut workloads =
        WORKLOADS.iter().filter(|workload| chosen.is_empty() || chosen.iter().any(|name| name == workload.name));
    match mode.as_deref() {
        None => frit::cache::set_size(0),
        Some("--start") => return start::compare(workloads),
        Some("--kernels") => {
            frit::cache::set_size(0);
            return kernels::compare();
        }
        Some("--replays") => return replays::compare(),
        Some("--once") => return workloads.try_for_each(once),
        Some(start::CHILD) => return workloads.try_for_each(start::first_call),
        Some(unknown) => {
            return Err(
                format!("there is no option {unknown}; there are --start, --kernels, --replays and --once").into()
            );
        }
    }
    let device = Device::preferred()?;
    let mut copier = bandwidth::Copier::new(&device)?;
    println!("{device}\n");
    println!(
        "| workload | kernels | first call, ms | compile, ms | warm, ms | GB/s | copy, GB/s | share of copy | peak memory |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|");
    let mut notes = Vec::new();
    for workload in workloads {
        notes.extend(measure(workload, &device, &mut copier)?);
    }
    notes.iter().for_each(|note| println!("\n{note}"));
    Ok(())
}

/// Prints a workload's row. Each sample is followed by one of the copy, so that both see the same machine.
fn measure(workload: &Workload, device: &Device, copier: &mut bandwidth::Copier) -> Result<Option<String>> {
    let is_gpu = device.capabilities().kind == DeviceKind::Gpu;
    let sizes = if is_gpu { Sizes::GPU } else { Sizes::HOST };
    let mut inputs = workload.inputs(sizes, device);
    let moved = bytes(&inputs)? + bytes(&(workload.call)(&mut inputs.clone()))?;
    let mut time = |calls: usize| {
        let all = seconds(|| {
            (0..calls).try_for_each(|_| frit::eval((workload.call)(&mut inputs)))?;
            Ok(device.synchronize()?)
        });
        all.map(|all| all / calls as f64)
    };

    device.reset_peak();
    let before = device.stats();
    let first = time(1)?;
    let after = device.stats();
    let calls = if workload.name == "small" {
        300
    } else if is_gpu {
        10
    } else {
        1
    };
    let c = (workload.name == "black_scholes" && !is_gpu).then(baseline::Program::build).transpose()?;
    let mut warm = Vec::new();
    let mut copy = Vec::new();
    let mut in_c = Vec::new();
    for _ in 0..SAMPLES {
        // Something else ran in between, so the caches and the threads are warmed again.
        time(calls)?;
        warm.push(time(calls)?);
        copy.push(copier.bytes_per_second()?);
        in_c.extend(c.as_ref().map(|c| c.seconds(sizes.len)).transpose()?);
    }

    let warm = median(warm);
    let copy = median(copy);
    let speed = (workload.passes * moved) as f64 / warm;
    let traffic = match workload.passes {
        0 => "| |".into(),
        _ => format!("{:.1} | {:.1} | {:.0}%", speed / 1e9, copy / 1e9, 100.0 * speed / copy),
    };
    println!(
        "| {} | {} | {:.2} | {:.2} | {:.4} | {traffic} | {:.3} |",
        workload.name,
        after.launches - before.launches,
        first * 1e3,
        (after.compile_time - before.compile_time).as_secs_f64() * 1e3,
        warm * 1e3,
        device.stats().peak_bytes as f64 / moved as f64,
    );
    Ok(c.map(|_| median(in_c))
        .map(|c| format!("black_scholes in C takes {:.2} ms; frit takes {:.2} of that.", c * 1e3, warm / c)))
}
