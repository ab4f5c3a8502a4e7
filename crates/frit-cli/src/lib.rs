//! The `frit` command, for its binary and for `python -m frit`. This library has no stable interface.

mod check;
mod devices;

use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use clap::{Parser, Subcommand};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const SETTINGS: &str = "\
Settings, from the environment:
  FRIT_DEVICE        The device that programs prefer, such as host, cuda:0 or auto
  FRIT_HOST_ISA      The host's instruction set: avx512, avx2, neon or portable
  FRIT_THREADS       The number of host threads
  FRIT_MEMORY_LIMIT  A cap on each device's memory, such as 256MiB
  FRIT_CACHE_DIR     The kernel cache's folder
  FRIT_CACHE_SIZE    The kernel cache's cap, 1GiB by default; 0 turns it off
  FRIT_BUNDLE        Bundles to take kernels from, listed as in PATH
  FRIT_PROFILE       A file for a trace of every plan, compilation, copy and kernel
  FRIT_CUBLAS        The file of cuBLAS, or off
  FRIT_CUSOLVER      The file of cuSOLVER, or off";

/// Lists frit's devices, tests them, and manages the kernel cache
#[derive(Parser)]
#[command(name = "frit", version, after_help = SETTINGS)]
enum Command {
    /// List each device with its capabilities, and each missing back end with the reason and the cure
    Devices {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show the kernel cache's place, size and entries
    Cache {
        #[command(subcommand)]
        action: Option<CacheAction>,
    },
    /// Run a short self-test on every device, for bug reports; exits with 1 if any fails
    Check,
}

#[derive(Subcommand)]
enum CacheAction {
    /// Remove frit's entries, and nothing else in the folder
    Clear,
    /// Gather kernels into a bundle: one read-only file for FRIT_BUNDLE, for any number of devices
    Pack {
        /// The file to write
        bundle: PathBuf,
        /// Caches' folders and other bundles to take them from; by default, this cache
        sources: Vec<PathBuf>,
    },
}

/// Runs a command line. The exit code is 0 if all is well, 1 after a failure, and 2 if the arguments can't be read.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let out = &mut io::stdout();
    let command = match Command::try_parse_from(arguments) {
        Ok(command) => command,
        Err(message) => {
            _ = message.print();
            return message.exit_code() as u8;
        }
    };
    let outcome = match command {
        Command::Devices { json } => devices::list(out, json),
        Command::Cache { action: None } => show_cache(out),
        Command::Cache { action: Some(CacheAction::Clear) } => clear_cache(out),
        Command::Cache { action: Some(CacheAction::Pack { bundle, sources }) } => pack(out, &bundle, &sources),
        Command::Check => check::run(out),
    };
    let Err(error) = outcome else { return 0 };
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
        return 0;
    }
    // If stderr is closed too, the exit code is all that can be said.
    let _ = writeln!(io::stderr(), "frit: {error}");
    1
}

fn show_cache(out: &mut impl Write) -> Result<()> {
    let frit::cache::Usage { folder, entries, bytes, cap, .. } = frit::cache::usage()?;
    let cap = if cap == 0 { "0 (the cache is off)".into() } else { size(cap) };
    Ok(writeln!(out, "folder:  {}\nentries: {entries}\nsize:    {}\ncap:     {cap}", folder.display(), size(bytes))?)
}

fn clear_cache(out: &mut impl Write) -> Result<()> {
    let frit::cache::Usage { folder, entries, bytes, .. } = frit::cache::usage()?;
    frit::cache::clear()?;
    let noun = if entries == 1 { "entry" } else { "entries" };
    Ok(writeln!(out, "removed {entries} {noun} ({}) from {}", size(bytes), folder.display())?)
}

fn pack(out: &mut impl Write, bundle: &Path, sources: &[PathBuf]) -> Result<()> {
    let frit::cache::Packed { entries, devices, bytes, .. } = frit::cache::pack(bundle, sources)?;
    Ok(writeln!(
        out,
        "bundle:  {}\nentries: {entries}\ndevices: {devices}\nsize:    {}",
        bundle.display(),
        size(bytes)
    )?)
}

/// A number of bytes, in a unit that people read.
fn size(bytes: u64) -> String {
    let power = bytes.max(1).ilog2() / 10;
    let amount = bytes as f64 / (1u64 << (10 * power)) as f64;
    format!("{} {}", (amount * 10.0).round() / 10.0, ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize])
}
