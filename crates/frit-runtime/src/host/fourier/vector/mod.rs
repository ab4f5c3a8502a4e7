//! The arithmetic and the shuffles that a transform needs, on registers of `f32` and of `f64`.

#[cfg(target_arch = "aarch64")]
pub(super) mod neon;
#[cfg(not(target_arch = "aarch64"))]
pub(super) mod portable;
#[cfg(target_arch = "x86_64")]
pub(super) mod x86;

use std::ops::{Add, Mul, Neg, Sub};

/// The lanes of the widest register.
pub(super) const MOST_LANES: usize = 16;
pub(super) const LINE_BYTES: usize = 64;

/// Asks for the cache line at any address.
#[inline(always)]
pub(super) fn prefetch(_address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) _address, options(readonly, nostack, preserves_flags));
    }
}

pub(super) trait Arithmetic: Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {
    /// `self + a * b`, fused where the instruction set has that.
    #[inline(always)]
    fn plus_product(self, a: Self, b: Self) -> Self {
        self + a * b
    }

    /// `self - a * b`, likewise.
    #[inline(always)]
    fn minus_product(self, a: Self, b: Self) -> Self {
        self - a * b
    }
}

pub(super) trait Real: Arithmetic + Neg<Output = Self> + Default + Send + Sync + 'static {
    fn rounded(x: f64) -> Self;
}

impl Arithmetic for f32 {}
impl Arithmetic for f64 {}

impl Real for f32 {
    fn rounded(x: f64) -> Self {
        x as f32
    }
}

impl Real for f64 {
    fn rounded(x: f64) -> Self {
        x
    }
}

/// A register of floats.
///
/// # Safety
///
/// The methods that make one need the CPU to have the instruction set, so that the others may count on it.
pub(super) trait Vector: Arithmetic + Send + Sync + 'static {
    type Real: Real;
    /// A power of two, and at least 2.
    const LANES: usize = size_of::<Self>() / size_of::<Self::Real>();

    /// Runs code that is compiled for the instruction set, as far as it is inlined.
    unsafe fn enter<R>(work: impl FnOnce() -> R) -> R;

    unsafe fn splat(x: Self::Real) -> Self;

    #[inline(always)]
    unsafe fn load(from: *const Self::Real) -> Self {
        from.cast::<Self>().read_unaligned()
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut Self::Real) {
        to.cast::<Self>().write_unaligned(self);
    }

    /// An even number of floats, at most all, and zeros in the other lanes.
    unsafe fn load_part(from: *const Self::Real, count: usize) -> Self;

    unsafe fn store_part(self, to: *mut Self::Real, count: usize);

    /// The lanes of both, by turns.
    fn zip(self, other: Self) -> [Self; 2];

    /// The inverse of [`zip`](Self::zip).
    fn unzip(self, other: Self) -> [Self; 2];

    fn reversed(self) -> Self;

    /// Transposes the square of the first rows.
    #[inline(always)]
    fn transpose(rows: &mut [Self; MOST_LANES]) {
        for _ in 0..Self::LANES.ilog2() {
            let old = *rows;
            for nth in 0..Self::LANES / 2 {
                [rows[2 * nth], rows[2 * nth + 1]] = old[nth].zip(old[nth + Self::LANES / 2]);
            }
        }
    }
}

/// Defines a register's type and its arithmetic, from the intrinsics for a sum, a difference and a product, and the
/// expressions for a product that is added and one that is subtracted.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! register {
    ($name:ident($bits:ty): $add:ident, $sub:ident, $mul:ident, |$x:ident, $a:ident, $b:ident| $plus:expr, $minus:expr) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub(in crate::host::fourier) struct $name($bits);

        register!($name: Add::add = $add, Sub::sub = $sub, Mul::mul = $mul);

        impl super::Arithmetic for $name {
            #[inline(always)]
            fn plus_product(self, Self($a): Self, Self($b): Self) -> Self {
                let $x = self.0;
                // SAFETY: a register exists only where the CPU has its instructions.
                Self(unsafe { $plus })
            }

            #[inline(always)]
            fn minus_product(self, Self($a): Self, Self($b): Self) -> Self {
                let $x = self.0;
                // SAFETY: as above.
                Self(unsafe { $minus })
            }
        }
    };
    ($name:ident: $($operator:ident::$method:ident = $intrinsic:ident),*) => {$(
        impl std::ops::$operator for $name {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                // SAFETY: a register exists only where the CPU has its instructions.
                Self(unsafe { $intrinsic(self.0, other.0) })
            }
        }
    )*};
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use register;
