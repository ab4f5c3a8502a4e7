//! Runs generated code on memory that ends, or starts, at a page that can't be touched.

use frit_codegen::MachineCode;
use frit_ir::random::Case;

use crate::native::{Entry, Isa, compile, disassemble};

/// A multiple of any system's page size.
const PAGE: usize = 64 << 10;

/// Which end of a buffer meets a guard page.
#[derive(Clone, Copy, Debug)]
pub enum Edge {
    Start,
    End,
}

/// Bytes between two guard pages.
pub struct Guarded {
    mapping: *mut u8,
    pages: usize,
    pub start: *mut u8,
    len: usize,
}

impl Guarded {
    pub fn new(bytes: &[u8], edge: Edge) -> Self {
        let len = bytes.len();
        let pages = bytes.len().div_ceil(PAGE).max(1);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: this makes a new mapping, and touches nothing else.
        let mapping = unsafe { libc::mmap(std::ptr::null_mut(), (pages + 2) * PAGE, libc::PROT_NONE, flags, -1, 0) };
        assert_ne!(mapping, libc::MAP_FAILED);
        let slack = if let Edge::End = edge { pages * PAGE - len } else { 0 };
        let this = Self { mapping: mapping.cast(), pages, start: mapping.cast::<u8>().wrapping_add(PAGE + slack), len };
        this.protect(libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: `len` bytes from `start` are in the pages that have just become writable.
        unsafe { this.start.copy_from_nonoverlapping(bytes.as_ptr(), len) };
        this
    }

    pub fn executable(code: &MachineCode) -> (Self, Entry) {
        let this = Self::new(&code.bytes, Edge::Start);
        this.protect(libc::PROT_READ | libc::PROT_EXEC);
        #[cfg(target_arch = "aarch64")]
        crate::native::publish(this.bytes());
        // SAFETY: `MachineCode` says that a function of this type starts there.
        let entry = unsafe { std::mem::transmute::<*mut u8, Entry>(this.start.add(code.entry)) };
        (this, entry)
    }

    fn protect(&self, protection: i32) {
        // SAFETY: the pages are our own, and nothing borrows them.
        assert_eq!(unsafe { libc::mprotect(self.mapping.add(PAGE).cast(), self.pages * PAGE, protection) }, 0);
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: these are the bytes that `new` wrote.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        // SAFETY: the mapping is our own, and nothing borrows it.
        unsafe { libc::munmap(self.mapping.cast(), (self.pages + 2) * PAGE) };
    }
}

/// Launches a case through `call`, which gets the entry and its four arguments, and gives the buffers afterwards.
pub fn launch(case: &Case, code: &MachineCode, edge: Edge, call: impl FnOnce(Entry, [u64; 4])) -> Vec<Vec<u64>> {
    let sizes: Vec<usize> = case.kernel.buffers().map(|id| case.kernel.memory(id).dtype().size()).collect();
    let guard = |(elements, &size): (&Vec<u64>, &usize)| {
        let bytes = elements.iter().flat_map(|element| element.to_le_bytes().into_iter().take(size));
        Guarded::new(&bytes.collect::<Vec<u8>>(), edge)
    };
    let buffers: Vec<Guarded> = case.buffers.iter().zip(&sizes).map(guard).collect();
    let addresses = buffers.iter().map(|buffer| buffer.start as u64);
    let args: Vec<u8> = addresses.chain(case.scalars.iter().copied()).flat_map(u64::to_le_bytes).collect();
    let args = Guarded::new(&args, Edge::End);
    let scratch = Guarded::new(&vec![0xa5; code.scratch_bytes.next_multiple_of(64)], Edge::End);
    let (_mapping, entry) = Guarded::executable(code);
    call(entry, [args.start as u64, 0, case.groups.into(), scratch.start as u64]);
    let element = |bytes: &[u8]| bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
    buffers.iter().zip(sizes).map(|(buffer, size)| buffer.bytes().chunks(size).map(element).collect()).collect()
}

/// Asserts that a case's code does what the interpreter does.
pub fn check_code(case: &Case, code: &MachineCode, edge: Edge) {
    let found = launch(case, code, edge, |entry, [args, first, end, scratch]| {
        // SAFETY: the arguments are as `MachineCode` describes them, and the interpreter finds the kernel within bounds.
        unsafe { entry(args as *const u64, first, end, scratch as *mut u8) }
    });
    if let Err(difference) = case.check(&found) {
        panic!("{}\n{}\n{difference}, with scalars {:x?}", *case.kernel, disassemble(code), case.scalars);
    }
}

/// Compiles a case and [checks](check_code) it.
pub fn check(case: &Case, isa: Isa, edge: Edge) -> MachineCode {
    let code = compile(&case.kernel, isa).expect("the kernel is supported");
    check_code(case, &code, edge);
    code
}
