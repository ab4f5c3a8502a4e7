//! Hand-written kernels, built as one program for every device, run on each, and checked against plain Rust.

mod histogram;
mod mandelbrot;
mod matmul;
mod nbody;
mod scan;

use std::time::Instant;

use frit::prelude::*;

type Demonstration = fn(&Device, usize) -> anyhow::Result<()>;

fn main() -> anyhow::Result<()> {
    let program = Program::builder()
        .add(nbody::accelerations::def())
        .add(matmul::matmul::def::<f32, 16>())
        .add(histogram::histogram::def())
        .add(scan::scan_groups::def::<u32>())
        .build(&Device::all())?;
    for function in program.functions() {
        println!("{function}");
        for device in program.devices() {
            match function.on(device) {
                Ok(limits) => println!("  {}: {limits:?}", device.name()),
                Err(reason) => println!("  {reason}"),
            }
        }
    }

    let demonstrations: [(&str, Demonstration, usize); 5] = [
        ("n-body", nbody::demonstrate, 2000),
        ("matrix product", matmul::demonstrate, 300),
        ("histogram", histogram::demonstrate, 5_000_000),
        ("scan", scan::demonstrate, 5_000_000),
        ("Mandelbrot", mandelbrot::demonstrate, 500),
    ];
    for device in program.devices() {
        println!("\n{device}");
        for (name, demonstrate, size) in demonstrations {
            let start = Instant::now();
            demonstrate(device, size)?;
            println!("  {name} agrees with plain Rust ({:.0?} for both)", start.elapsed());
        }
    }
    Ok(())
}
