//! Internal to frit: from kernel IR to x86-64 machine code, PTX and OpenCL C.

#![forbid(unsafe_code)]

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
