//! A map that is a part of a routine's kernel: an operand that it computes as it reads, or its epilogue.

use super::spec::Body;

/// The routine gives the points, by three coordinates. The last scalar argument, after the body's own, is added to the first
/// of those.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Inlined {
    pub body: Body,
    /// The most neighbours along the second coordinate that can be one access.
    pub widest_run: usize,
    pub is_simd: bool,
}
