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
