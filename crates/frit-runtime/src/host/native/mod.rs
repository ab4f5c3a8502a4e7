//! Runs our machine code.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86.rs")]
mod cpu;
#[cfg_attr(all(target_os = "macos", target_arch = "aarch64"), path = "jit_pages.rs")]
#[cfg_attr(all(target_os = "linux", target_arch = "x86_64"), path = "linux_pages.rs")]
mod pages;

use std::cell::Cell;
use std::mem::MaybeUninit;

use cpu::Entry;
pub(super) use cpu::{ISAS, Isa, with_default_rounding};
use frit_codegen::MachineCode;
use frit_ir::{Capabilities, Verified};
use pages::Pages;

use super::{Target, workers};
use crate::backend::{Executable, Queue};
use crate::buffer::{Arguments, pack};
use crate::{Binding, Error};

/// Scratch memory up to this many cache lines, which is enough for most kernels, is on the stack.
const STACK_LINES: usize = 32;
/// A CPU with so large a second cache has a slow last one. Time steps may then take so many eighths of the second.
const LARGE_CACHE_BYTES: usize = 1 << 20;
const SECTION_EIGHTHS: usize = 5;
/// A server's last-level cache is shared with other machines' cores, so no output counts on more of it than this.
const MAX_CACHED_OUTPUT: usize = 32 << 20;
/// Smaller arrays stay in the caches from one launch to the next anyway.
const LEAST_TILED_BYTES: usize = 4 << 20;

impl Target for Isa {
    fn name(&self) -> &'static str {
        cpu::names(*self)[0]
    }

    fn title(&self) -> &'static str {
        cpu::names(*self)[1]
    }

    fn lacking_feature(&self) -> Option<&'static str> {
        cpu::lacking_feature(*self)
    }

    fn warm_up(&self) {
        cpu::warm_up();
    }

    fn identity(&self) -> Option<Vec<String>> {
        Some(vec![super::FAMILY.name.into(), self.name().into(), cpu::variant(*self)])
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = cpu::capabilities(*self);
        if capabilities.second_cache_bytes >= LARGE_CACHE_BYTES {
            capabilities.section_bytes = capabilities.second_cache_bytes / 8 * SECTION_EIGHTHS;
        }
        capabilities.cores = std::thread::available_parallelism().map_or(1, usize::from);
        capabilities.has_sort_library = true;
        capabilities.has_quick_products = true;
        capabilities
    }

    /// The code, and then two words: the entry's offset and the size of the scratch memory.
    fn compile(&self, kernel: &Verified) -> Result<Vec<u8>, String> {
        let MachineCode { mut bytes, entry, scratch_bytes } =
            cpu::compile(kernel, *self).map_err(|error| error.to_string())?;
        bytes.extend([entry, scratch_bytes].map(usize::to_le_bytes).as_flattened());
        Ok(bytes)
    }

    fn listing(&self, kernel: &Verified) -> Result<String, String> {
        cpu::compile(kernel, *self).map(|code| cpu::disassemble(&code)).map_err(|error| error.to_string())
    }

    unsafe fn load(&self, _: &Verified, binary: &[u8]) -> Result<Box<dyn Executable>, Error> {
        let (code, [entry, scratch_bytes]) = split_binary(binary).expect("a binary ends with two words");
        let pages = Pages::new(code).map_err(|error| {
            let device = format!("{}:{}", super::FAMILY.name, self.name());
            if error.kind() == std::io::ErrorKind::OutOfMemory {
                return Error::NoRoomForCode { bytes: code.len(), device };
            }
            let reason = format!("{error}; where the system forbids it, set FRIT_HOST_ISA=portable");
            Error::Driver { call: "mapping executable memory", device, reason }
        })?;
        // SAFETY: the code generator put a function with this signature at this offset.
        let entry = unsafe { std::mem::transmute::<*const u8, Entry>(pages.start().add(entry)) };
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
    _pages: Pages,
}

impl Executable for Native {
    #[inline]
    unsafe fn run(&self, groups: std::ops::Range<usize>, arguments: &[u64]) {
        cpu::see_new_code();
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
