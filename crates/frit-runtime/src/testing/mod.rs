//! What the tests of all crates share: the devices to run on, how to skip, and NVIDIA's assembler.
//!
//! `FRIT_TEST_DEVICES` narrows the devices, and `FRIT_TEST_REQUIRE` names what must not be skipped. Both are lists
//! with commas, in which `cuda` stands for `cuda:0` too.

mod child;
pub(crate) mod delayed;
pub(crate) mod failures;
pub(crate) mod simulated;

use std::collections::BTreeSet;
use std::io::{ErrorKind, Write};
use std::process::Command;
use std::sync::Mutex;

pub use child::{isolated, program, skips_when_emulated, this_program};
pub use failures::{INJECTED, Step, with_failures};
pub use simulated::take_simulated_kernels;

use crate::{Device, Error, Language};

const DEVICES: &[&str] = &[
    "host:portable",
    MACHINE_CODE,
    #[cfg(target_arch = "x86_64")]
    "host:avx512",
    simulated::GPU,
    "cuda:0",
    "opencl:0",
];

/// The host with the least of this architecture's instruction sets that has a code generator.
pub const MACHINE_CODE: &str = if cfg!(target_arch = "aarch64") { "host:neon" } else { "host:avx2" };

/// Whether a device's name is that of a host with a code generator.
pub fn is_machine_code(name: &str) -> bool {
    name.starts_with("host:") && name != "host:portable"
}

/// Whether the list in a variable has `what` or its family, if the variable is set.
fn is_listed(variable: &str, what: &str) -> Option<bool> {
    let list = std::env::var(variable).ok().filter(|list| !list.is_empty())?;
    Some(list.split(',').map(str::trim).any(|item| item == what || what.split(':').next() == Some(item)))
}

fn open_or_skip(name: &str) -> Option<&'static Device> {
    match Device::open(name) {
        Ok(device) => Some(device),
        Err(Error::NoDevice { reason, .. }) => {
            skip(name, &reason);
            None
        }
        Err(error) => panic!("{error}"),
    }
}

/// Every device that this machine has, of `host:portable`, `host:avx2`, `host:avx512`, `host:neon`, `simulated-gpu`, `cuda:0` and
/// `opencl:0`.
///
/// # Panics
///
/// If one is required and absent, if one exists and fails to open, or if none is left.
pub fn devices() -> Vec<&'static Device> {
    let wanted = DEVICES.iter().copied().filter(|name| is_listed("FRIT_TEST_DEVICES", name) != Some(false));
    let devices: Vec<_> = wanted.filter_map(open_or_skip).collect();
    assert!(!devices.is_empty(), "FRIT_TEST_DEVICES leaves none of {DEVICES:?}");
    devices
}

/// The host's machine code, with caches of a few hundred bytes, if the host has machine code and is tested.
pub fn small_caches() -> Option<&'static Device> {
    let is_tested = devices().iter().any(|device| is_machine_code(device.name()));
    is_tested.then(|| Device::open(simulated::SMALL_CACHES).expect("the device behind it has opened"))
}

/// A GPU whose queues delay and reorder all that they may, if the host has machine code and is tested.
pub fn delayed_gpu() -> Option<&'static Device> {
    small_caches().map(|_| Device::open(delayed::NAME).expect("the device behind it has opened"))
}

/// `opencl:0` with the least that OpenCL 1.2 allows, if that device is tested: no `f64`, no atomics of 64 bits, no
/// sub-groups of its own, 1,024 bytes of arguments, 32 KiB of local memory, and 128 MiB in one allocation. It allows
/// 512 work-items in a group, and its compiled kernels 256.
pub fn modest_opencl() -> Option<&'static Device> {
    let is_tested = devices().iter().any(|device| device.name() == "opencl:0");
    is_tested.then(|| Device::open(crate::opencl::modest::NAME).expect("the device behind it has opened"))
}

/// Intel's runtime for CPUs with the sub-groups of Intel's GPUs, if OpenCL is tested. It miscompiles intricate kernels.
pub fn opencl_with_intel_sub_groups() -> Option<&'static Device> {
    modest_opencl().and_then(|_| open_or_skip(crate::opencl::own_sub_groups::NAME))
}

/// The seeds of a longer run of the tests of random programs, from `FRIT_TEST_SEEDS=first..end`.
pub fn given_seeds() -> Option<std::ops::Range<u64>> {
    let text = std::env::var("FRIT_TEST_SEEDS").ok()?;
    let (first, end) = text.split_once("..").expect("FRIT_TEST_SEEDS is first..end");
    Some(first.parse().expect("a seed")..end.parse().expect("a seed"))
}

/// Whether `FRIT_TEST_SHRINK=1` asks for the smallest form of each kernel that fails, which takes hundreds of compiles.
pub fn shrinks() -> bool {
    std::env::var_os("FRIT_TEST_SHRINK").is_some_and(|value| value == "1")
}

/// Whether each kernel goes through a C compiler, which takes a tenth of a second or more. Tests of random programs
/// run fewer seeds there, unless they are given their seeds.
pub fn compiles_slowly(name: &str) -> bool {
    name.contains("opencl")
}

/// The dialect of C that a device can compile, if any. A CUDA device without NVRTC [skips](skip) `nvrtc`.
pub fn c_dialect(device: &Device) -> Option<Language> {
    let language = [Language::CudaCpp, Language::OpenClC].into_iter().find(|&language| device.takes(language))?;
    device
        .shared
        .backend
        .toolchain()?
        .version(language)
        .inspect_err(|reason| skip("nvrtc", reason))
        .ok()
        .map(|_| language)
}

/// Says, once in each process, that the tests of `what` can't run here. Plain `cargo test` shows it.
///
/// # Panics
///
/// If `FRIT_TEST_REQUIRE` names it.
pub fn skip(what: &str, reason: &str) {
    static REPORTED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    assert!(is_listed("FRIT_TEST_REQUIRE", what) != Some(true), "FRIT_TEST_REQUIRE names {what}, but {reason}");
    if REPORTED.lock().expect("nothing panics under this lock").insert(what.into()) {
        // Not `eprintln!`, which the test harness captures.
        std::io::stderr().write_all(format!("skipped {what}: {reason}\n").as_bytes()).expect("stderr is open");
    }
}

/// The bytes after a few random cuts, and insertions from `alphabet`.
pub fn damaged(rng: &mut fastrand::Rng, bytes: &[u8], alphabet: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..rng.usize(1..4) {
        let start = rng.usize(..=bytes.len());
        let end = bytes.len().min(start + [0, 1, 1, 8, 1000][rng.usize(..5)]);
        bytes.splice(start..end, (0..rng.usize(..3)).filter_map(|_| rng.choice(alphabet).copied()));
    }
    bytes
}

/// Assembles PTX for an architecture such as 90, with the `ptxas` that `PTXAS` names or the one on the path. Gives the
/// cubin, or [skips](skip) `ptxas` if there is none. One that lacks the architecture skips `sm_70`, say: CUDA 13
/// dropped that one.
///
/// # Panics
///
/// If the assembler refuses the PTX, or warns of anything.
pub fn assemble(ptx: &str, sm: u32) -> Option<Vec<u8>> {
    let folder = tempfile::tempdir().expect("a temporary folder can be made");
    let [source, cubin] = ["kernel.ptx", "kernel.cubin"].map(|name| folder.path().join(name));
    std::fs::write(&source, ptx).expect("the temporary folder is writable");
    let named = std::env::var_os("PTXAS").filter(|path| !path.is_empty());
    let mut command = Command::new(named.as_deref().unwrap_or("ptxas".as_ref()));
    command.args(["--warning-as-error", &format!("-arch=sm_{sm}"), "-o"]).args([&cubin, &source]);
    match command.output() {
        Ok(output) => {
            let log = String::from_utf8_lossy(&output.stderr);
            if log.contains("is not defined for option 'gpu-name'") {
                skip(&format!("sm_{sm}"), "this ptxas doesn't know it");
                return None;
            }
            assert!(output.status.success(), "ptxas refuses this for sm_{sm}:\n{ptx}\n{log}");
            Some(std::fs::read(cubin).expect("ptxas wrote its output"))
        }
        Err(error) if error.kind() == ErrorKind::NotFound && named.is_none() => {
            skip("ptxas", "it isn't on the path, and PTXAS isn't set");
            None
        }
        Err(error) => panic!("{command:?} doesn't start: {error}"),
    }
}
