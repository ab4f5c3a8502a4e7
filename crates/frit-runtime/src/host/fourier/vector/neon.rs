//! A transform's vector operations in NEON.

use std::arch::aarch64::*;

use super::{Vector, register};

register!(NeonSingle(float32x4_t): vaddq_f32, vsubq_f32, vmulq_f32, |x, a, b| vfmaq_f32(x, a, b), vfmsq_f32(x, a, b));
register!(NeonDouble(float64x2_t): vaddq_f64, vsubq_f64, vmulq_f64, |x, a, b| vfmaq_f64(x, a, b), vfmsq_f64(x, a, b));

impl Vector for NeonSingle {
    type Real = f32;

    unsafe fn enter<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(always)]
    unsafe fn splat(x: f32) -> Self {
        Self(vdupq_n_f32(x))
    }

    #[inline(always)]
    unsafe fn load_part(from: *const f32, count: usize) -> Self {
        match count {
            0 => Self::splat(0.0),
            2 => Self(vcombine_f32(vld1_f32(from), vdup_n_f32(0.0))),
            _ => Self::load(from),
        }
    }

    #[inline(always)]
    unsafe fn store_part(self, to: *mut f32, count: usize) {
        match count {
            0 => {}
            2 => vst1_f32(to, vget_low_f32(self.0)),
            _ => self.store(to),
        }
    }

    #[inline(always)]
    fn zip(self, other: Self) -> [Self; 2] {
        // SAFETY: every CPU of this architecture has NEON.
        unsafe { [Self(vzip1q_f32(self.0, other.0)), Self(vzip2q_f32(self.0, other.0))] }
    }

    #[inline(always)]
    fn unzip(self, other: Self) -> [Self; 2] {
        // SAFETY: as above.
        unsafe { [Self(vuzp1q_f32(self.0, other.0)), Self(vuzp2q_f32(self.0, other.0))] }
    }

    #[inline(always)]
    fn reversed(self) -> Self {
        // SAFETY: as above.
        Self(unsafe { vrev64q_f32(vextq_f32::<2>(self.0, self.0)) })
    }
}

impl Vector for NeonDouble {
    type Real = f64;

    unsafe fn enter<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(always)]
    unsafe fn splat(x: f64) -> Self {
        Self(vdupq_n_f64(x))
    }

    #[inline(always)]
    unsafe fn load_part(from: *const f64, count: usize) -> Self {
        if count > 0 { Self::load(from) } else { Self::splat(0.0) }
    }

    #[inline(always)]
    unsafe fn store_part(self, to: *mut f64, count: usize) {
        if count > 0 {
            self.store(to);
        }
    }

    #[inline(always)]
    fn zip(self, other: Self) -> [Self; 2] {
        // SAFETY: every CPU of this architecture has NEON.
        unsafe { [Self(vzip1q_f64(self.0, other.0)), Self(vzip2q_f64(self.0, other.0))] }
    }

    #[inline(always)]
    fn unzip(self, other: Self) -> [Self; 2] {
        self.zip(other)
    }

    #[inline(always)]
    fn reversed(self) -> Self {
        // SAFETY: as above.
        Self(unsafe { vextq_f64::<1>(self.0, self.0) })
    }
}
