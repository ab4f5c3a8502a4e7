//! The vector operations that a sort needs, on keys of 32 and of 64 bits.

#[cfg(target_arch = "aarch64")]
pub(super) mod neon;
#[cfg(target_arch = "x86_64")]
pub(super) mod x86;

use super::keys::Key;

/// A register of keys.
///
/// # Safety
///
/// All methods need the CPU to have the instruction set.
pub(super) trait Lanes: Copy {
    type Key: Key;
    /// A power of two.
    const LEN: usize;

    /// Runs code that is compiled for the instruction set, as far as it is inlined.
    unsafe fn enter<R>(work: impl FnOnce() -> R) -> R;

    unsafe fn splat(key: Self::Key) -> Self;

    /// The lesser and the greater key of each lane.
    unsafe fn ordered(self, other: Self) -> [Self; 2];

    /// Each lane takes the key of the lane whose number differs from its own in these bits.
    unsafe fn exchanged(self, bits: usize) -> Self;

    /// The lanes whose number has this bit take the other's keys.
    unsafe fn blended(self, other: Self, bit: usize) -> Self;

    /// The keys with those below a pivot first, and the number of those.
    unsafe fn parted(self, pivot: Self) -> (Self, usize);

    /// So many keys, at most all, and the greatest key in the other lanes.
    unsafe fn load_part(from: *const Self::Key, count: usize) -> Self;

    unsafe fn store_part(self, to: *mut Self::Key, count: usize);
}

/// The words of 32 bits in a key.
const fn words<K>() -> usize {
    size_of::<K>() / 4
}
