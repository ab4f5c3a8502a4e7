//! A sort's vector operations in AVX2 and AVX-512.

use std::arch::x86_64::*;

use super::{Key, Lanes, words};

/// For each mask of `LANES` lanes, the order that has the set lanes first. Each lane has `8 / LANES` entries.
const fn parting_orders<const MASKS: usize, const LANES: usize>() -> [[u8; 8]; MASKS] {
    let mut orders = [[0; 8]; MASKS];
    let mut mask = 0;
    while mask < MASKS {
        let mut next = [mask.count_ones() as usize * (8 / LANES), 0];
        let mut entry = 0;
        while entry < 8 {
            let side = mask >> (entry / (8 / LANES)) & 1;
            orders[mask][next[side]] = entry as u8;
            next[side] += 1;
            entry += 1;
        }
        mask += 1;
    }
    orders
}

static ORDERS_OF_FOUR: [[u8; 8]; 16] = parting_orders::<16, 4>();
static ORDERS_OF_EIGHT: [[u8; 8]; 256] = parting_orders::<256, 8>();

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(in crate::host::sort) struct Avx2<K>(__m256i, std::marker::PhantomData<K>);

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(in crate::host::sort) struct Avx512<K>(__m512i, std::marker::PhantomData<K>);

impl<K> Avx2<K> {
    #[inline(always)]
    fn of(bits: __m256i) -> Self {
        Self(bits, std::marker::PhantomData)
    }

    #[inline(always)]
    unsafe fn word_numbers() -> __m256i {
        // SAFETY: the caller has the instruction set.
        unsafe { _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7) }
    }

    #[inline(always)]
    unsafe fn first_lanes(count: usize) -> __m256i {
        // SAFETY: as above.
        unsafe { _mm256_cmpgt_epi32(_mm256_set1_epi32((count * words::<K>()) as i32), Self::word_numbers()) }
    }
}

#[allow(unsafe_op_in_unsafe_fn, reason = "the trait's one promise covers each intrinsic")]
impl<K: Key> Lanes for Avx2<K> {
    type Key = K;
    const LEN: usize = 8 / words::<K>();

    #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
    unsafe fn enter<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(always)]
    unsafe fn splat(key: K) -> Self {
        Self::of(if words::<K>() == 1 {
            _mm256_set1_epi32(key.widened() as i32)
        } else {
            _mm256_set1_epi64x(key.widened())
        })
    }

    #[inline(always)]
    unsafe fn ordered(self, other: Self) -> [Self; 2] {
        if words::<K>() == 1 {
            return [Self::of(_mm256_min_epi32(self.0, other.0)), Self::of(_mm256_max_epi32(self.0, other.0))];
        }
        let swap = _mm256_and_si256(_mm256_cmpgt_epi64(self.0, other.0), _mm256_xor_si256(self.0, other.0));
        [Self::of(_mm256_xor_si256(self.0, swap)), Self::of(_mm256_xor_si256(other.0, swap))]
    }

    #[inline(always)]
    unsafe fn exchanged(self, bits: usize) -> Self {
        let order = _mm256_xor_si256(Self::word_numbers(), _mm256_set1_epi32((bits * words::<K>()) as i32));
        Self::of(_mm256_permutevar8x32_epi32(self.0, order))
    }

    #[inline(always)]
    unsafe fn blended(self, other: Self, bit: usize) -> Self {
        let bits = _mm256_and_si256(Self::word_numbers(), _mm256_set1_epi32((bit * words::<K>()) as i32));
        Self::of(_mm256_blendv_epi8(self.0, other.0, _mm256_cmpgt_epi32(bits, _mm256_setzero_si256())))
    }

    #[inline(always)]
    unsafe fn parted(self, pivot: Self) -> (Self, usize) {
        let mask = match words::<K>() {
            1 => _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpgt_epi32(pivot.0, self.0))),
            _ => _mm256_movemask_pd(_mm256_castsi256_pd(_mm256_cmpgt_epi64(pivot.0, self.0))),
        };
        let orders = if words::<K>() == 1 { ORDERS_OF_EIGHT.as_ptr() } else { ORDERS_OF_FOUR.as_ptr() };
        let order = _mm256_cvtepu8_epi32(_mm_loadl_epi64(orders.add(mask as usize).cast()));
        (Self::of(_mm256_permutevar8x32_epi32(self.0, order)), mask.count_ones() as usize)
    }

    #[inline(always)]
    unsafe fn load_part(from: *const K, count: usize) -> Self {
        let mask = Self::first_lanes(count);
        Self::of(_mm256_or_si256(
            _mm256_maskload_epi32(from.cast(), mask),
            _mm256_andnot_si256(mask, Self::splat(K::MAX).0),
        ))
    }

    /// A masked store is very slow on AMD's CPUs.
    #[inline(always)]
    unsafe fn store_part(self, to: *mut K, count: usize) {
        let own = (&raw const self).cast::<K>();
        for lane in 0..Self::LEN {
            if lane < count {
                to.add(lane).write_volatile(own.add(lane).read());
            }
        }
    }
}

impl<K> Avx512<K> {
    #[inline(always)]
    fn of(bits: __m512i) -> Self {
        Self(bits, std::marker::PhantomData)
    }

    #[inline(always)]
    unsafe fn word_numbers() -> __m512i {
        // SAFETY: the caller has the instruction set.
        unsafe { _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15) }
    }

    #[inline(always)]
    fn first_lanes(count: usize) -> __mmask16 {
        ((1u32 << (count * words::<K>())) - 1) as u16
    }
}

#[allow(unsafe_op_in_unsafe_fn, reason = "the trait's one promise covers each intrinsic")]
impl<K: Key> Lanes for Avx512<K> {
    type Key = K;
    const LEN: usize = 16 / words::<K>();

    #[target_feature(enable = "avx512f,avx512dq,avx512bw,avx512vl,bmi1,bmi2,popcnt")]
    unsafe fn enter<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(always)]
    unsafe fn splat(key: K) -> Self {
        Self::of(if words::<K>() == 1 {
            _mm512_set1_epi32(key.widened() as i32)
        } else {
            _mm512_set1_epi64(key.widened())
        })
    }

    #[inline(always)]
    unsafe fn ordered(self, other: Self) -> [Self; 2] {
        match words::<K>() {
            1 => [Self::of(_mm512_min_epi32(self.0, other.0)), Self::of(_mm512_max_epi32(self.0, other.0))],
            _ => [Self::of(_mm512_min_epi64(self.0, other.0)), Self::of(_mm512_max_epi64(self.0, other.0))],
        }
    }

    #[inline(always)]
    unsafe fn exchanged(self, bits: usize) -> Self {
        let order = _mm512_xor_si512(Self::word_numbers(), _mm512_set1_epi32((bits * words::<K>()) as i32));
        Self::of(_mm512_permutexvar_epi32(order, self.0))
    }

    #[inline(always)]
    unsafe fn blended(self, other: Self, bit: usize) -> Self {
        let mask = _mm512_test_epi32_mask(Self::word_numbers(), _mm512_set1_epi32((bit * words::<K>()) as i32));
        Self::of(_mm512_mask_blend_epi32(mask, self.0, other.0))
    }

    #[inline(always)]
    unsafe fn parted(self, pivot: Self) -> (Self, usize) {
        if words::<K>() == 2 {
            let mask = _mm512_cmplt_epi64_mask(self.0, pivot.0);
            let order = _mm512_cvtepu8_epi64(_mm_loadl_epi64(ORDERS_OF_EIGHT[usize::from(mask)].as_ptr().cast()));
            return (Self::of(_mm512_permutexvar_epi64(order, self.0)), mask.count_ones() as usize);
        }
        let mask = _mm512_cmplt_epi32_mask(self.0, pivot.0);
        // On AMD's CPUs, the form that zeroes the other lanes waits for its register's old value.
        let rest = Self::of(_mm512_mask_compress_epi32(self.0, !mask, self.0)).exchanged(Self::LEN - 1);
        (Self::of(_mm512_mask_compress_epi32(rest.0, mask, self.0)), mask.count_ones() as usize)
    }

    #[inline(always)]
    unsafe fn load_part(from: *const K, count: usize) -> Self {
        Self::of(_mm512_mask_loadu_epi32(Self::splat(K::MAX).0, Self::first_lanes(count), from.cast()))
    }

    #[inline(always)]
    unsafe fn store_part(self, to: *mut K, count: usize) {
        _mm512_mask_storeu_epi32(to.cast(), Self::first_lanes(count), self.0);
    }
}
