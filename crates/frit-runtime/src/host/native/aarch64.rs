//! What is particular to AArch64.

use std::arch::{asm, is_aarch64_feature_detected};

pub(in crate::host) use frit_codegen::aarch64::{Isa, disassemble};
use frit_codegen::{Error, MachineCode, aarch64};
use frit_ir::{Capabilities, Verified};

use super::{LEAST_TILED_BYTES, MAX_CACHED_OUTPUT};

pub(super) type Entry = unsafe extern "C" fn(*const u64, u64, u64, *mut u8);

/// There is one device, which takes the newer atomics where the CPU has them.
pub(in crate::host) const ISAS: [Isa; 1] = [Isa::Neon];

/// A program can't ask these CPUs for the sizes of their caches. A core of a server has this much at least, as has each of Apple's in theirs.
const SECOND_CACHE_BYTES: usize = 1 << 20;

fn this_cpu() -> Isa {
    if is_aarch64_feature_detected!("lse") { Isa::NeonWithLse } else { Isa::Neon }
}

/// Its name in `host:name`, and its name for people.
pub(super) fn names(_: Isa) -> [&'static str; 2] {
    ["neon", "NEON"]
}

pub(super) fn lacking_feature(_: Isa) -> Option<&'static str> {
    (!is_aarch64_feature_detected!("neon")).then_some("neon")
}

/// The encoder has no tables to build.
pub(super) fn warm_up() {}

/// All that the code depends on.
pub(super) fn variant(_: Isa) -> String {
    format!("{:?}", this_cpu())
}

pub(super) fn compile(kernel: &Verified, _: Isa) -> Result<MachineCode, Error> {
    aarch64::compile(kernel, this_cpu())
}

pub(super) fn capabilities(_: Isa) -> Capabilities {
    let mut capabilities = Capabilities::cpu(4, 32);
    capabilities.second_cache_bytes = SECOND_CACHE_BYTES;
    capabilities.streaming_bytes = Some(MAX_CACHED_OUTPUT);
    capabilities.tiled_bytes = Some(LEAST_TILED_BYTES);
    capabilities
}

/// Comes before a call. This core may have fetched what lay at the code's address before another wrote it.
#[inline(always)]
pub(super) fn see_new_code() {
    // SAFETY: it only empties the pipeline.
    unsafe { asm!("isb", options(nostack, preserves_flags)) };
}

/// Runs a library's `work` with IEEE's rounding and subnormals, whatever the application has set.
pub(in crate::host) fn with_default_rounding<T>(work: impl FnOnce() -> T) -> T {
    let theirs: u64;
    // SAFETY: this sets the mode that Rust assumes anyway.
    unsafe { asm!("mrs {}, fpcr", "msr fpcr, xzr", out(reg) theirs) };
    let result = work();
    // SAFETY: it puts back what was there.
    unsafe { asm!("msr fpcr, {}", in(reg) theirs) };
    result
}
