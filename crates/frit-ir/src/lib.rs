//! frit's kernel IR. This crate is internal to frit and has no stable interface.
//!
//! [`kernel`] is the specification. Kernels are made with a [`Builder`]; [`number`] and [`math`] compose the
//! operations that users see from its few primitives, so that every device computes the same bits.

#![forbid(unsafe_code)]

mod builder;
mod capabilities;
mod dead_code;
mod facts;
pub mod fast;
mod half;
mod interpreter;
pub mod kernel;
mod library;
pub mod math;
pub mod number;
mod optimize;
mod primitive;
#[cfg(feature = "testing")]
pub mod random;
mod range;
mod text;
mod types;
mod uniformity;
mod verify;
mod walk;

pub use builder::Builder;
pub use capabilities::{Capabilities, DeviceKind};
pub use facts::{Facts, Moment, low_half};
pub use interpreter::{BufferBytes, Buffers, Fault, Race, RaceKind, WorkItem, find_races, interpret};
pub use kernel::{
    Access, Approximate, Atomic, Binary, Compare, Effect, Escape, Expr, Kernel, Memory, MemoryId, Region, Stmt, Unary,
    Value, Values,
};
pub use library::{
    Basis, Domain, Factorisation, Factors, Fourier, LibraryCall, MatrixProduct, RowSort, Scale, SortPhase, Transform,
    quick_length, root_of_unity,
};
pub use optimize::optimize;
pub use range::Range;
pub use text::ParseError;
pub use types::{DType, Type};
pub use uniformity::Uniformity;
pub use verify::{MAX_GROUP_SIZE, Verified, VerifyError};

/// A hash of this build of the crate, for the keys of the disk cache.
pub const FINGERPRINT: &str = env!("FRIT_FINGERPRINT");
