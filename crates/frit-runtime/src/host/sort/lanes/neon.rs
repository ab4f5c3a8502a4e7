//! A sort's vector operations in NEON.

use std::arch::aarch64::*;
use std::marker::PhantomData;

use super::{Key, Lanes, words};

/// For each mask of four words, the order of the bytes that has the set words first.
static PARTING_ORDERS: [[u8; 16]; 16] = {
    let mut orders = [[0; 16]; 16];
    let mut mask = 0;
    while mask < 16 {
        let mut next = [4 * (mask as u32).count_ones() as usize, 0];
        let mut byte = 0;
        while byte < 16 {
            let side = mask >> (byte / 4) & 1;
            orders[mask][next[side]] = byte as u8;
            next[side] += 1;
            byte += 1;
        }
        mask += 1;
    }
    orders
};

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(in crate::host::sort) struct Neon<K>(int32x4_t, PhantomData<K>);

#[allow(unsafe_op_in_unsafe_fn, reason = "the one promise of `Lanes` covers each intrinsic")]
impl<K> Neon<K> {
    #[inline(always)]
    fn of(bits: int32x4_t) -> Self {
        Self(bits, PhantomData)
    }

    /// Ones in the words of the keys that are below the other's.
    #[inline(always)]
    unsafe fn below(self, other: Self) -> uint32x4_t {
        match words::<K>() {
            1 => vcltq_s32(self.0, other.0),
            _ => vreinterpretq_u32_u64(vcltq_s64(vreinterpretq_s64_s32(self.0), vreinterpretq_s64_s32(other.0))),
        }
    }
}

#[allow(unsafe_op_in_unsafe_fn, reason = "the trait's one promise covers each intrinsic")]
impl<K: Key> Lanes for Neon<K> {
    type Key = K;
    const LEN: usize = 4 / words::<K>();

    #[inline(never)]
    unsafe fn enter<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(always)]
    unsafe fn splat(key: K) -> Self {
        Self::of(match words::<K>() {
            1 => vdupq_n_s32(key.widened() as i32),
            _ => vreinterpretq_s32_s64(vdupq_n_s64(key.widened())),
        })
    }

    #[inline(always)]
    unsafe fn ordered(self, other: Self) -> [Self; 2] {
        if words::<K>() == 1 {
            return [Self::of(vminq_s32(self.0, other.0)), Self::of(vmaxq_s32(self.0, other.0))];
        }
        let stays = self.below(other);
        [Self::of(vbslq_s32(stays, self.0, other.0)), Self::of(vbslq_s32(stays, other.0, self.0))]
    }

    #[inline(always)]
    unsafe fn exchanged(self, bits: usize) -> Self {
        let distance = bits * words::<K>();
        let in_pairs = if distance & 1 == 0 { self.0 } else { vrev64q_s32(self.0) };
        Self::of(if distance & 2 == 0 { in_pairs } else { vextq_s32::<2>(in_pairs, in_pairs) })
    }

    #[inline(always)]
    unsafe fn blended(self, other: Self, bit: usize) -> Self {
        let taken = vtstq_u32(vld1q_u32([0, 1, 2, 3].as_ptr()), vdupq_n_u32((bit * words::<K>()) as u32));
        Self::of(vbslq_s32(taken, other.0, self.0))
    }

    #[inline(always)]
    unsafe fn parted(self, pivot: Self) -> (Self, usize) {
        // One sum gives the mask, and above it the number of its words.
        let sum = vaddvq_u32(vandq_u32(self.below(pivot), vld1q_u32([0x11, 0x12, 0x14, 0x18].as_ptr()))) as usize;
        let parted = vqtbl1q_s8(vreinterpretq_s8_s32(self.0), vld1q_u8(PARTING_ORDERS[sum % 16].as_ptr()));
        (Self::of(vreinterpretq_s32_s8(parted)), sum / 16 / words::<K>())
    }

    #[inline(always)]
    unsafe fn load_part(from: *const K, count: usize) -> Self {
        let mut keys = Self::splat(K::MAX);
        (0..Self::LEN).filter(|&lane| lane < count).for_each(|lane| {
            (&raw mut keys).cast::<K>().add(lane).write(from.add(lane).read());
        });
        keys
    }

    #[inline(always)]
    unsafe fn store_part(self, to: *mut K, count: usize) {
        (0..Self::LEN).filter(|&lane| lane < count).for_each(|lane| {
            to.add(lane).write((&raw const self).cast::<K>().add(lane).read());
        });
    }
}
