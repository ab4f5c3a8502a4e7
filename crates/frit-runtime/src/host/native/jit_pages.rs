//! Pages of code on Apple's Arm CPUs. They are mapped with `MAP_JIT`, as a hardened application's must be, and each thread sees them as
//! either writable or executable.

use std::ffi::c_void;
use std::{io, ptr};

unsafe extern "C" {
    fn sys_icache_invalidate(start: *mut c_void, bytes: usize);
}

pub(super) struct Pages {
    address: usize,
    bytes: usize,
}

impl Pages {
    pub fn new(code: &[u8]) -> io::Result<Self> {
        let protection = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_JIT;
        // SAFETY: this makes a new mapping, and touches nothing else.
        let start = unsafe { libc::mmap(ptr::null_mut(), code.len(), protection, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the mapping is ours and large enough, and this thread runs no generated code while it can write.
        unsafe {
            libc::pthread_jit_write_protect_np(0);
            start.cast::<u8>().copy_from_nonoverlapping(code.as_ptr(), code.len());
            libc::pthread_jit_write_protect_np(1);
            sys_icache_invalidate(start, code.len());
        }
        Ok(Self { address: start.expose_provenance(), bytes: code.len() })
    }

    pub fn start(&self) -> *const u8 {
        ptr::with_exposed_provenance(self.address)
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing runs in it.
        unsafe { libc::munmap(ptr::with_exposed_provenance_mut(self.address), self.bytes) };
    }
}
