//! Pages of code on Linux for x86-64. They are private, and never writable and executable at once.
//!
//! A new mapping takes a tenth as long as compiling a small kernel, so a *stock* is mapped for many kernels at once.

use std::ops::Range;
use std::{io, ptr};

use crate::fork::PerProcess;

/// The bytes that are mapped at a time, unless a kernel needs more.
const STOCK_BYTES: usize = 256 << 10;

/// Writable pages that no kernel has yet.
static STOCK: PerProcess<Pages> = PerProcess::new();

/// It owns the pages at these exposed addresses.
#[derive(Default)]
pub(super) struct Pages(Range<usize>);

impl Pages {
    pub fn new(code: &[u8]) -> io::Result<Self> {
        // SAFETY: this only asks for a number.
        let page_bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let bytes = code.len().next_multiple_of(page_bytes);
        let pages = Self::from_stock(bytes)?;
        let start = pages.start().cast_mut();
        // SAFETY: the pages are ours, writable and large enough.
        let status = unsafe {
            start.copy_from_nonoverlapping(code.as_ptr(), code.len());
            libc::mprotect(start.cast(), bytes, libc::PROT_READ | libc::PROT_EXEC)
        };
        if status == 0 { Ok(pages) } else { Err(io::Error::last_os_error()) }
    }

    fn from_stock(bytes: usize) -> io::Result<Self> {
        let mut stock = STOCK.lock();
        if stock.0.len() < bytes {
            *stock = Self::map(bytes.max(STOCK_BYTES))?;
        }
        let start = stock.0.start;
        stock.0.start += bytes;
        Ok(Self(start..stock.0.start))
    }

    fn map(bytes: usize) -> io::Result<Self> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON;
        // SAFETY: this makes a new mapping, and touches nothing else.
        let start = unsafe { libc::mmap(ptr::null_mut(), bytes, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let start = start.expose_provenance();
        Ok(Self(start..start + bytes))
    }

    pub fn start(&self) -> *const u8 {
        ptr::with_exposed_provenance(self.0.start)
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        if !self.0.is_empty() {
            // SAFETY: the pages are ours, and nothing runs in them.
            unsafe { libc::munmap(self.start().cast_mut().cast(), self.0.len()) };
        }
    }
}
