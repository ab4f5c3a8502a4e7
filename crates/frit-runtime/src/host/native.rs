//! Runs our x86-64 machine code. Its pages are private, and never writable and executable at once.

use std::arch::x86_64::{__cpuid, __cpuid_count};
use std::cell::Cell;
use std::mem::MaybeUninit;
use std::sync::LazyLock;

use frit_codegen::x86::{self, Code, Cpu, Isa};
use frit_ir::{Capabilities, Verified};
use memmap2::{Mmap, MmapMut};

use super::{Target, workers};
use crate::backend::{Executable, Queue};
use crate::buffer::{Arguments, pack};
use crate::{Binding, Error};

/// Scratch memory up to this many cache lines, which is enough for most kernels, is on the stack.
const STACK_LINES: usize = 32;
/// A server's last-level cache is shared with other machines' cores, so no output counts on more of it than this.
const MAX_CACHED_OUTPUT: usize = 32 << 20;
/// Smaller arrays stay in the caches from one launch to the next anyway.
const LEAST_TILED_BYTES: usize = 4 << 20;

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

impl Target for Isa {
    fn name(&self) -> &'static str {
        match self {
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
        }
    }

    fn title(&self) -> &'static str {
        match self {
            Self::Avx2 => "AVX2",
            Self::Avx512 => "AVX-512",
        }
    }

    fn lacking_feature(&self) -> Option<&'static str> {
        macro_rules! first_lacking {
        ($($feature:tt),*) => {
            None$(.or((!is_x86_feature_detected!($feature)).then_some($feature)))*
        };
    }
        let avx2 = first_lacking!("avx2", "fma", "f16c", "bmi1", "bmi2");
        match self {
            Self::Avx2 => avx2,
            Self::Avx512 => avx2.or(first_lacking!("avx512f", "avx512dq", "avx512bw", "avx512vl")),
        }
    }

    fn warm_up(&self) {
        x86::warm_up();
    }

    fn identity(&self) -> Option<Vec<String>> {
        Some(vec![super::FAMILY.name.into(), self.name().into(), format!("{:?}", this_cpu(*self))])
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = match self {
            Self::Avx2 => Capabilities::cpu(8, 16),
            Self::Avx512 => Capabilities::cpu(16, 32),
        };
        // An output shares the cache with its inputs, which are usually no smaller.
        let caches: Vec<_> = caches().collect();
        let half_the_cache = caches.iter().map(|(_, bytes)| bytes / 2).max().unwrap_or(usize::MAX);
        capabilities.second_cache_bytes = caches.iter().find(|(level, _)| *level == 2).map_or(0, |&(_, bytes)| bytes);
        capabilities.streaming_bytes = Some(half_the_cache.min(MAX_CACHED_OUTPUT));
        capabilities.cores = std::thread::available_parallelism().map_or(1, usize::from);
        capabilities.has_sort_library = true;
        capabilities.has_quick_products = true;
        capabilities.tiled_bytes = Some(half_the_cache.min(LEAST_TILED_BYTES));
        capabilities
    }

    /// The code, and then two words: the entry's offset and the size of the scratch memory.
    fn compile(&self, kernel: &Verified) -> Result<Vec<u8>, String> {
        let Code { mut bytes, entry, scratch_bytes } =
            x86::compile(kernel, this_cpu(*self)).map_err(|error| error.to_string())?;
        bytes.extend([entry, scratch_bytes].map(usize::to_le_bytes).as_flattened());
        Ok(bytes)
    }

    fn listing(&self, kernel: &Verified) -> Result<String, String> {
        x86::compile(kernel, this_cpu(*self)).map(|code| code.disassemble()).map_err(|error| error.to_string())
    }

    unsafe fn load(&self, _: Verified, binary: &[u8]) -> Result<Box<dyn Executable>, Error> {
        let (code, [entry, scratch_bytes]) = split_binary(binary).expect("a binary ends with two words");
        let pages = MmapMut::map_anon(code.len()).and_then(|mut pages| {
            pages.copy_from_slice(code);
            pages.make_exec()
        });
        let pages = pages.map_err(|error| {
            let device = format!("{}:{}", super::FAMILY.name, self.name());
            if error.kind() == std::io::ErrorKind::OutOfMemory {
                return Error::NoRoomForCode { bytes: code.len(), device };
            }
            let reason = format!("{error}; where the system forbids it, set FRIT_HOST_ISA=portable");
            Error::Driver { call: "mapping executable memory", device, reason }
        })?;
        // SAFETY: the code generator put a function with this signature at this offset.
        let entry = unsafe { std::mem::transmute::<*const u8, Entry>(pages[entry..].as_ptr()) };
        Ok(Box::new(Native { entry, scratch_lines: scratch_bytes.div_ceil(size_of::<Line>()), _pages: pages }))
    }

    unsafe fn sort(&self, sort: &frit_ir::RowSort, addresses: &[u64]) -> Result<(), Error> {
        // SAFETY: the caller's promises, and a target is only opened on a CPU that has its instructions.
        unsafe { super::sort::sort(*self, sort, addresses) }
    }
}

fn split_binary(binary: &[u8]) -> Option<(&[u8], [usize; 2])> {
    let (rest, scratch_bytes) = binary.split_last_chunk()?;
    let (code, entry) = rest.split_last_chunk()?;
    Some((code, [*entry, *scratch_bytes].map(usize::from_le_bytes)))
}

type Entry = unsafe extern "sysv64" fn(arguments: *const u64, first_group: u64, end_group: u64, scratch: *mut u8);

#[repr(C, align(64))]
struct Line([u8; 64]);

/// Lends uninitialised memory that no other call has.
#[inline]
fn with_scratch(lines: usize, run: impl FnOnce(*mut u8)) {
    thread_local!(static KEPT: Cell<Vec<Line>> = const { Cell::new(Vec::new()) });
    if lines <= STACK_LINES {
        return run(MaybeUninit::<[Line; STACK_LINES]>::uninit().as_mut_ptr().cast());
    }
    // A thread that is ending has no thread-local any more, and allocates each time.
    let mut scratch = KEPT.try_with(Cell::take).unwrap_or_default();
    scratch.reserve(lines);
    run(scratch.as_mut_ptr().cast());
    let _ = KEPT.try_with(|kept| kept.set(scratch));
}

struct Native {
    entry: Entry,
    scratch_lines: usize,
    _pages: Mmap,
}

impl Executable for Native {
    #[inline]
    unsafe fn run(&self, groups: std::ops::Range<usize>, arguments: &[u64]) {
        // SAFETY: the CPU has the code's instructions, since the device opened, and the arguments are the caller's.
        with_scratch(self.scratch_lines, |scratch| unsafe {
            (self.entry)(arguments.as_ptr(), groups.start as u64, groups.end as u64, scratch);
        });
    }

    unsafe fn launch(
        &self,
        _: &dyn Queue,
        groups: u32,
        buffers: &[Binding<'_>],
        scalars: &[u64],
        work: u64,
    ) -> Result<(), Error> {
        let mut arguments = Arguments::new();
        pack(&mut arguments, buffers, scalars);
        workers::spread(groups as usize, work, &|groups| {
            // SAFETY: the caller's promises.
            unsafe { self.run(groups, &arguments) };
            Ok(())
        })
    }
}
