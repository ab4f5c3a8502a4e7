//! `frit-bench --start`: how soon a new process has its first result, without the disk cache, filling it, using it, and
//! with a bundle instead.
//!
//! The arrays are tiny, so the time is that of planning, of getting the kernels, and of one launch of each.

use std::path::Path;
use std::process::{Command, Stdio};

use frit::Device;
use frit_bench::{Sizes, Workload};

use crate::{Result, median, seconds};

/// The argument with which this program starts itself for each sample.
pub const CHILD: &str = "--first-call";

/// The samples for each figure. A process takes about a third of a second to open a GPU.
const PROCESSES: usize = 11;

const TINY: Sizes = Sizes { len: 4096, side: 64, bodies: 64 };

pub fn compare<'a>(workloads: impl Iterator<Item = &'a Workload>) -> Result<()> {
    println!("{}\n\nThe median of {PROCESSES} processes, and the least in brackets.\n", Device::preferred()?);
    println!(
        "| workload | no cache, ms | first process, ms | second process, ms | bundle, ms |\n|---|--:|--:|--:|--:|"
    );
    for workload in workloads {
        let mut samples = [const { Vec::new() }; 4];
        for _ in 0..PROCESSES {
            let root = tempfile::tempdir()?;
            let folder = root.path().join("cache");
            for (samples, (size, hits)) in samples.iter_mut().zip([("0", false), ("1GiB", false), ("1GiB", true)]) {
                samples.push(sample(workload, &folder, size, Path::new(""), hits)?);
            }
            let bundle = root.path().join("bundle");
            frit::cache::pack(&bundle, std::slice::from_ref(&folder))?;
            samples[3].push(sample(workload, &folder, "0", &bundle, true)?);
        }
        let [off, first, second, bundled] = samples.map(|samples| {
            let least = samples.iter().copied().fold(f64::INFINITY, f64::min);
            format!("{:.2} ({:.2})", median(samples) * 1e3, least * 1e3)
        });
        println!("| {} | {off} | {first} | {second} | {bundled} |", workload.name);
    }
    Ok(())
}

fn sample(workload: &Workload, folder: &Path, size: &str, bundle: &Path, must_hit: bool) -> Result<f64> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args([CHILD, workload.name]).env("FRIT_CACHE_DIR", folder).env("FRIT_CACHE_SIZE", size);
    command.env("FRIT_BUNDLE", bundle);
    // The drivers' own caches would hide their compilers.
    command.env("CUDA_CACHE_DISABLE", "1").env("POCL_KERNEL_CACHE", "0");
    let output = String::from_utf8(command.stderr(Stdio::inherit()).output()?.stdout)?;
    let (seconds, compiles) = output.trim().split_once(' ').ok_or("a sample's process failed")?;
    if must_hit && compiles != "0" {
        return Err(format!("a second process compiled {compiles} of {}'s kernels", workload.name).into());
    }
    Ok(seconds.parse()?)
}

/// Prints the seconds that the first call takes once the device is open, and the kernels compiled.
pub fn first_call(workload: &Workload) -> Result<()> {
    let device = Device::preferred()?;
    let mut inputs = workload.inputs(TINY, &device);
    let time = seconds(|| {
        frit::eval((workload.call)(&mut inputs))?;
        Ok(device.synchronize()?)
    })?;
    println!("{time} {}", device.stats().compiles);
    Ok(())
}
