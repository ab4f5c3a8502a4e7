//! A transform's vector operations in AVX2 and AVX-512.

#![allow(clippy::undocumented_unsafe_blocks, reason = "a register exists only where the CPU has its instructions")]

use std::arch::x86_64::*;

use super::{MOST_LANES, Vector, register};

register!(Avx2Single(__m256): _mm256_add_ps, _mm256_sub_ps, _mm256_mul_ps,
    |x, a, b| _mm256_fmadd_ps(a, b, x), _mm256_fnmadd_ps(a, b, x));
register!(Avx2Double(__m256d): _mm256_add_pd, _mm256_sub_pd, _mm256_mul_pd,
    |x, a, b| _mm256_fmadd_pd(a, b, x), _mm256_fnmadd_pd(a, b, x));
register!(Avx512Single(__m512): _mm512_add_ps, _mm512_sub_ps, _mm512_mul_ps,
    |x, a, b| _mm512_fmadd_ps(a, b, x), _mm512_fnmadd_ps(a, b, x));
register!(Avx512Double(__m512d): _mm512_add_pd, _mm512_sub_pd, _mm512_mul_pd,
    |x, a, b| _mm512_fmadd_pd(a, b, x), _mm512_fnmadd_pd(a, b, x));

/// Without a local that needs it, LLVM spills registers to unaligned slots, which then straddle cache lines and pages.
#[inline(always)]
fn align_stack() {
    std::hint::black_box(&mut std::mem::MaybeUninit::<__m512i>::uninit());
}

/// The mask of so many words of 32 bits.
#[inline(always)]
unsafe fn first_words(count: usize) -> __m256i {
    _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
}

/// The low halves of both registers, and their high halves.
#[inline(always)]
unsafe fn halves(a: __m256d, b: __m256d) -> [__m256d; 2] {
    [_mm256_permute2f128_pd::<0x20>(a, b), _mm256_permute2f128_pd::<0x31>(a, b)]
}

#[inline(always)]
unsafe fn single_halves(a: __m256, b: __m256) -> [Avx2Single; 2] {
    [Avx2Single(_mm256_permute2f128_ps::<0x20>(a, b)), Avx2Single(_mm256_permute2f128_ps::<0x31>(a, b))]
}

impl Vector for Avx2Single {
    type Real = f32;

    #[target_feature(enable = "avx2,fma")]
    unsafe fn enter<R>(work: impl FnOnce() -> R) -> R {
        align_stack();
        work()
    }

    #[inline(always)]
    unsafe fn splat(x: f32) -> Self {
        Self(_mm256_set1_ps(x))
    }

    #[inline(always)]
    unsafe fn load_part(from: *const f32, count: usize) -> Self {
        Self(_mm256_maskload_ps(from, first_words(count)))
    }

    #[inline(always)]
    unsafe fn store_part(self, to: *mut f32, count: usize) {
        // A masked store takes some of AMD's CPUs tens of cycles.
        let mut half = _mm256_castps256_ps128(self.0);
        if count >= 4 {
            _mm_storeu_ps(to, half);
            half = _mm256_extractf128_ps::<1>(self.0);
        }
        match count {
            8 => _mm_storeu_ps(to.add(4), half),
            2 | 6 => to.add(count - 2).cast::<f64>().write_unaligned(_mm_cvtsd_f64(_mm_castps_pd(half))),
            _ => {}
        }
    }

    #[inline(always)]
    fn zip(self, other: Self) -> [Self; 2] {
        unsafe { single_halves(_mm256_unpacklo_ps(self.0, other.0), _mm256_unpackhi_ps(self.0, other.0)) }
    }

    #[inline(always)]
    fn unzip(self, other: Self) -> [Self; 2] {
        unsafe {
            let [Self(low), Self(high)] = single_halves(self.0, other.0);
            [Self(_mm256_shuffle_ps::<0x88>(low, high)), Self(_mm256_shuffle_ps::<0xdd>(low, high))]
        }
    }

    #[inline(always)]
    fn reversed(self) -> Self {
        Self(unsafe { _mm256_permutevar8x32_ps(self.0, _mm256_setr_epi32(7, 6, 5, 4, 3, 2, 1, 0)) })
    }

    #[inline(always)]
    fn transpose(rows: &mut [Self; MOST_LANES]) {
        // Each half is transposed by itself, so that only the last round crosses them.
        for _ in 0..2 {
            let old = *rows;
            for (to, from) in [(0, 0), (2, 1), (4, 4), (6, 5)] {
                rows[to] = Self(unsafe { _mm256_unpacklo_ps(old[from].0, old[from + 2].0) });
                rows[to + 1] = Self(unsafe { _mm256_unpackhi_ps(old[from].0, old[from + 2].0) });
            }
        }
        for nth in 0..4 {
            [rows[nth], rows[nth + 4]] = unsafe { single_halves(rows[nth].0, rows[nth + 4].0) };
        }
    }
}

impl Vector for Avx2Double {
    type Real = f64;

    #[target_feature(enable = "avx2,fma")]
    unsafe fn enter<R>(work: impl FnOnce() -> R) -> R {
        align_stack();
        work()
    }

    #[inline(always)]
    unsafe fn splat(x: f64) -> Self {
        Self(_mm256_set1_pd(x))
    }

    #[inline(always)]
    unsafe fn load_part(from: *const f64, count: usize) -> Self {
        Self(_mm256_maskload_pd(from, first_words(2 * count)))
    }

    #[inline(always)]
    unsafe fn store_part(self, to: *mut f64, count: usize) {
        match count {
            0 => {}
            2 => _mm_storeu_pd(to, _mm256_castpd256_pd128(self.0)),
            _ => self.store(to),
        }
    }

    #[inline(always)]
    fn zip(self, other: Self) -> [Self; 2] {
        let [low, high] = unsafe { halves(_mm256_unpacklo_pd(self.0, other.0), _mm256_unpackhi_pd(self.0, other.0)) };
        [Self(low), Self(high)]
    }

    #[inline(always)]
    fn unzip(self, other: Self) -> [Self; 2] {
        unsafe {
            let [low, high] = halves(self.0, other.0);
            [Self(_mm256_unpacklo_pd(low, high)), Self(_mm256_unpackhi_pd(low, high))]
        }
    }

    #[inline(always)]
    fn reversed(self) -> Self {
        Self(unsafe { _mm256_permute4x64_pd::<0x1b>(self.0) })
    }

    #[inline(always)]
    fn transpose(rows: &mut [Self; MOST_LANES]) {
        unsafe {
            let even = halves(rows[0].0, rows[2].0);
            let odd = halves(rows[1].0, rows[3].0);
            for nth in 0..2 {
                rows[2 * nth] = Self(_mm256_unpacklo_pd(even[nth], odd[nth]));
                rows[2 * nth + 1] = Self(_mm256_unpackhi_pd(even[nth], odd[nth]));
            }
        }
    }
}

/// A register whose lanes are the numbers that an expression gives for each.
macro_rules! lane_numbers {
    ($integer:ty, |$lane:ident| $number:expr) => {
        const {
            let mut numbers = [0; 64 / size_of::<$integer>()];
            let mut $lane = 0;
            while $lane < numbers.len() {
                numbers[$lane] = $number as $integer;
                $lane += 1;
            }
            std::mem::transmute::<[$integer; 64 / size_of::<$integer>()], __m512i>(numbers)
        }
    };
}

macro_rules! avx512 {
    ($name:ident, $real:ty, $integer:ty, $splat:ident, $load:ident, $store:ident, $permute:ident) => {
        impl Vector for $name {
            type Real = $real;

            #[target_feature(enable = "avx512f")]
            unsafe fn enter<R>(work: impl FnOnce() -> R) -> R {
                align_stack();
                work()
            }

            #[inline(always)]
            unsafe fn splat(x: $real) -> Self {
                Self($splat(x))
            }

            #[inline(always)]
            unsafe fn load_part(from: *const $real, count: usize) -> Self {
                Self($load(((1u32 << count) - 1) as _, from))
            }

            #[inline(always)]
            unsafe fn store_part(self, to: *mut $real, count: usize) {
                $store(to, ((1u32 << count) - 1) as _, self.0);
            }

            #[inline(always)]
            fn zip(self, other: Self) -> [Self; 2] {
                unsafe {
                    let low = lane_numbers!($integer, |lane| lane / 2 + lane % 2 * $name::LANES);
                    let high = lane_numbers!($integer, |lane| (lane + $name::LANES) / 2 + lane % 2 * $name::LANES);
                    [Self($permute(self.0, low, other.0)), Self($permute(self.0, high, other.0))]
                }
            }

            #[inline(always)]
            fn unzip(self, other: Self) -> [Self; 2] {
                unsafe {
                    let even = lane_numbers!($integer, |lane| 2 * lane);
                    let odd = lane_numbers!($integer, |lane| 2 * lane + 1);
                    [Self($permute(self.0, even, other.0)), Self($permute(self.0, odd, other.0))]
                }
            }

            #[inline(always)]
            fn reversed(self) -> Self {
                Self(unsafe { $permute(self.0, lane_numbers!($integer, |lane| $name::LANES - 1 - lane), self.0) })
            }
        }
    };
}

avx512!(Avx512Single, f32, i32, _mm512_set1_ps, _mm512_maskz_loadu_ps, _mm512_mask_storeu_ps, _mm512_permutex2var_ps);
avx512!(Avx512Double, f64, i64, _mm512_set1_pd, _mm512_maskz_loadu_pd, _mm512_mask_storeu_pd, _mm512_permutex2var_pd);
