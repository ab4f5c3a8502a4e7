//! Black-Scholes in C, as fast as gcc makes it when it may break the rules of arithmetic.

use std::process::Command;

use tempfile::TempDir;

use crate::Result;

const FLAGS: [&str; 5] = ["-O3", "-ffast-math", "-fopenmp", "-march=native", "-mprefer-vector-width=512"];

pub struct Program(TempDir);

fn output(command: &mut Command) -> Result<String> {
    let output =
        command.output().map_err(|error| format!("the C baseline needs {:?}: {error}", command.get_program()))?;
    if !output.status.success() {
        return Err(format!("{command:?} failed: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

impl Program {
    pub fn build() -> Result<Self> {
        let folder = TempDir::new()?;
        std::fs::write(folder.path().join("baseline.c"), include_str!("baseline.c"))?;
        output(Command::new("gcc").args(FLAGS).args(["baseline.c", "-o", "baseline", "-lm"]).current_dir(&folder))?;
        Ok(Self(folder))
    }

    /// The time of one warm call on `len` options, with as many threads as frit has.
    pub fn seconds(&self, len: usize) -> Result<f64> {
        let mut command = Command::new(self.0.path().join("baseline"));
        Ok(output(command.arg(len.to_string()).env("OMP_NUM_THREADS", frit::threads()?.to_string()))?.trim().parse()?)
    }
}
