//! Pages of code. They are private, and never writable and executable at once.

use memmap2::{Mmap, MmapMut};

pub(super) struct Pages(Mmap);

impl Pages {
    pub fn new(code: &[u8]) -> std::io::Result<Self> {
        let mut pages = MmapMut::map_anon(code.len())?;
        pages.copy_from_slice(code);
        let pages = pages.make_exec()?;
        flush_instruction_caches(&pages);
        Ok(Self(pages))
    }

    pub fn start(&self) -> *const u8 {
        self.0.as_ptr()
    }
}

cfg_select! {
    windows => {
        fn flush_instruction_caches(code: &[u8]) {
            #[link(name = "kernel32")]
            unsafe extern "system" {
                fn GetCurrentProcess() -> isize;
                fn FlushInstructionCache(process: isize, start: *const u8, bytes: usize) -> i32;
            }
            // SAFETY: the range is mapped.
            unsafe { FlushInstructionCache(GetCurrentProcess(), code.as_ptr(), code.len()) };
        }
    }
    target_arch = "aarch64" => {
        fn flush_instruction_caches(code: &[u8]) {
            unsafe extern "C" {
                fn __clear_cache(start: *const u8, end: *const u8);
            }
            // SAFETY: the range is mapped.
            unsafe { __clear_cache(code.as_ptr(), code.as_ptr_range().end) };
        }
    }
    _ => {
        /// Those of x86 follow memory by themselves.
        fn flush_instruction_caches(_: &[u8]) {}
    }
}
