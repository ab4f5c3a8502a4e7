//! frit inside an application that uses CUDA through cudarc: one stream, one memory, and no copy or wait in between.
//!
//! `cargo run --release --example inside_cudarc`

use anyhow::{Result, ensure};
use cudarc::driver::{CudaContext, DevicePtr, result};
use frit::prelude::*;

const ROWS: usize = 1000;
const COLUMNS: usize = 300;

fn main() -> Result<()> {
    // cudarc panics where there is no driver, so frit looks first.
    let gpu = match Device::open("cuda:0") {
        Ok(gpu) => gpu,
        Err(reason) => {
            println!("This example needs an NVIDIA GPU, and {reason}.");
            return Ok(());
        }
    };

    // The application has a stream, and data on the GPU.
    let stream = CudaContext::new(0)?.new_stream()?;
    let samples: Vec<f32> = (0..ROWS * COLUMNS).map(|i| (i % 977) as f32).collect();
    let theirs = stream.clone_htod(&samples)?;

    // SAFETY: the stream outlives the arrays and the loan, and is waited for below.
    let device = unsafe { gpu.on_cuda_stream(stream.cu_stream().cast()) }?;
    let address = theirs.device_ptr(&stream).0;
    // SAFETY: the memory outlives the array, and all work on it goes through the one stream.
    let mut x = unsafe { Array::from_raw(address as *mut f32, [ROWS, COLUMNS], &device, ()) };

    // frit scales each row to a peak of 1, in the application's memory.
    let mut peaks = x.max(keep(1));
    x /= &peaks;
    x.check()?;

    // The application reads its own memory, and borrows frit's.
    let scaled = stream.clone_dtoh(&theirs)?;
    let mut their_peaks = vec![0f32; ROWS];
    // SAFETY: the copy is on the same stream, has the array's size, and is waited for while the loan lives.
    unsafe {
        let loan = peaks.lend()?;
        result::memcpy_dtoh_async(&mut their_peaks, loan.as_ptr() as u64, stream.cu_stream())?;
        stream.synchronize()?;
    }

    for ((row, scaled), peak) in samples.chunks(COLUMNS).zip(scaled.chunks(COLUMNS)).zip(their_peaks) {
        ensure!(peak == row.iter().copied().fold(0.0, f32::max), "a peak is wrong");
        ensure!(row.iter().zip(scaled).all(|(sample, &scaled)| sample / peak == scaled), "a scaled sample is wrong");
    }
    println!("Scaled {ROWS} rows in the application's memory, with {} launches on {device}.", device.stats().launches);
    Ok(())
}
