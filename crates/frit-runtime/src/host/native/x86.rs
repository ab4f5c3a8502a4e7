//! What is particular to x86-64: its instruction sets, and what the CPU says of itself.

use std::arch::x86_64::{__cpuid, __cpuid_count};
use std::sync::LazyLock;

use frit_codegen::x86::{self, Cpu};
pub(in crate::host) use frit_codegen::x86::{Isa, disassemble, warm_up};
use frit_codegen::{Error, MachineCode};
use frit_ir::{Capabilities, Verified};

use super::{LEAST_TILED_BYTES, MAX_CACHED_OUTPUT};

pub(super) type Entry = unsafe extern "sysv64" fn(*const u64, u64, u64, *mut u8);

/// Best first.
pub(in crate::host) const ISAS: [Isa; 2] = [Isa::Avx512, Isa::Avx2];

/// The level and the size of each cache that one core sees. Intel and AMD describe them alike, under different leaves.
fn caches() -> impl Iterator<Item = (u32, usize)> {
    let leaves = [4, 0x8000_001d].into_iter().filter(|&leaf| __cpuid(leaf & 0x8000_0000).eax >= leaf);
    let caches = leaves
        .flat_map(|leaf| (0..8).map(move |index| __cpuid_count(leaf, index)).take_while(|cache| cache.eax & 0x1f != 0));
    caches.map(|cache| {
        // The ways, the partitions, the bytes in a line and the sets, each less one.
        let factors = [cache.ebx >> 22, cache.ebx >> 12 & 0x3ff, cache.ebx & 0xfff, cache.ecx];
        (cache.eax >> 5 & 7, factors.into_iter().map(|factor| factor as usize + 1).product())
    })
}

/// Intel's divider is half as wide as the registers of AVX-512. The answer is kept, since `cpuid` is slow in a virtual machine.
fn this_cpu(isa: Isa) -> Cpu {
    static IS_INTEL: LazyLock<bool> = LazyLock::new(|| __cpuid(0).ebx == u32::from_le_bytes(*b"Genu"));
    Cpu { isa, has_slow_divider: isa == Isa::Avx512 && *IS_INTEL }
}

/// Its name in `host:name`, and its name for people.
pub(super) fn names(isa: Isa) -> [&'static str; 2] {
    match isa {
        Isa::Avx2 => ["avx2", "AVX2"],
        Isa::Avx512 => ["avx512", "AVX-512"],
    }
}

pub(super) fn lacking_feature(isa: Isa) -> Option<&'static str> {
    macro_rules! first_lacking {
        ($($feature:tt),*) => {
            None$(.or((!is_x86_feature_detected!($feature)).then_some($feature)))*
        };
    }
    let avx2 = first_lacking!("avx2", "fma", "f16c", "bmi1", "bmi2");
    match isa {
        Isa::Avx2 => avx2,
        Isa::Avx512 => avx2.or(first_lacking!("avx512f", "avx512dq", "avx512bw", "avx512vl")),
    }
}

/// All that the code depends on.
pub(super) fn variant(isa: Isa) -> String {
    format!("{:?}", this_cpu(isa))
}

pub(super) fn compile(kernel: &Verified, isa: Isa) -> Result<MachineCode, Error> {
    x86::compile(kernel, this_cpu(isa))
}

pub(super) fn capabilities(isa: Isa) -> Capabilities {
    let mut capabilities = match isa {
        Isa::Avx2 => Capabilities::cpu(8, 16),
        Isa::Avx512 => Capabilities::cpu(16, 32),
    };
    // An output shares the cache with its inputs, which are usually no smaller.
    let caches: Vec<_> = caches().collect();
    let half_the_cache = caches.iter().map(|(_, bytes)| bytes / 2).max().unwrap_or(usize::MAX);
    capabilities.second_cache_bytes = caches.iter().find(|(level, _)| *level == 2).map_or(0, |&(_, bytes)| bytes);
    capabilities.streaming_bytes = Some(half_the_cache.min(MAX_CACHED_OUTPUT));
    capabilities.tiled_bytes = Some(half_the_cache.min(LEAST_TILED_BYTES));
    capabilities
}

/// A core always sees the instructions that another has written.
#[inline(always)]
pub(super) fn see_new_code() {}

/// Runs a library's `work` with IEEE's rounding and subnormals, whatever the application has set.
pub(in crate::host) fn with_default_rounding<T>(work: impl FnOnce() -> T) -> T {
    let mut theirs = 0u32;
    let ours = 0x1f80u32;
    // SAFETY: this sets the mode that Rust assumes anyway, through pointers to locals.
    unsafe { std::arch::asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &mut theirs, in(reg) &ours) };
    let result = work();
    // SAFETY: it puts back what was there.
    unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &theirs) };
    result
}
