//! Internal to frit: from kernel IR to machine code for x86-64 and AArch64, PTX and OpenCL C.

#![forbid(unsafe_code)]

pub mod aarch64;
mod definitions;
mod nan_bits;
pub mod opencl;
pub mod ptx;
mod simd;
pub mod x86;

/// Why a kernel can't be compiled.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The kernel is valid, but asks for something that the target doesn't offer.
    #[error("{0}")]
    Unsupported(String),
}

/// A kernel that is compiled for a CPU.
///
/// Its entry is a `fn(args: *const u64, first_group: u64, end_group: u64, scratch: *mut u8)`, which runs the work-groups
/// `first_group..end_group`. It is `extern "sysv64"` on x86-64, under Windows too, and `extern "C"` on AArch64. `args` holds the
/// address of each buffer and then the bits of each scalar. The code doesn't depend on the caller's modes for floats, and leaves them
/// as they were. It takes less than a page of the stack, and so needs no probes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MachineCode {
    /// Constants, then instructions. They run at any address that is a multiple of 64.
    pub bytes: Vec<u8>,
    /// The offset of the entry, which is the first instruction.
    pub entry: usize,
    /// The size of `scratch`, which must be aligned to 64 bytes and private to the call.
    pub scratch_bytes: usize,
}

/// A hash of this build of the crate, for the keys of the disk cache.
pub const FINGERPRINT: &str = env!("FRIT_FINGERPRINT");

/// A driver's code can't call back into the process.
fn refuse_calls(kernel: &frit_ir::Kernel) -> Result<(), Error> {
    let mut is_call = |stmt: &frit_ir::Stmt| *stmt == frit_ir::Stmt::Escape(frit_ir::Escape::Call);
    if kernel.body.iter().any(|stmt| stmt.contains(&mut is_call)) {
        return Err(Error::Unsupported(format!("kernel {} calls a function of the host", kernel.name)));
    }
    Ok(())
}
