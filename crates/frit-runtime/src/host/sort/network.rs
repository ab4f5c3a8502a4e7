//! Sorts a few registers of keys by a bitonic network.
//!
//! With at least as many registers as lanes, the low bits of a key's rank choose its register. Most steps then compare whole
//! registers, and only a transposition at the end moves keys between lanes.

#![allow(unsafe_op_in_unsafe_fn, reason = "the one promise of `Lanes` covers each call")]

use super::keys::Key;
use super::lanes::Lanes;

/// More would spill for most of the time.
pub(super) const MOST_REGISTERS: usize = 16;

/// Compares each key with the one whose rank differs in these bits.
#[inline(always)]
unsafe fn step<L: Lanes, const N: usize>(registers: &mut [L; N], bits: usize) {
    let split = |bits: usize| if N >= L::LEN { (bits / N, bits % N) } else { (bits % L::LEN, bits / L::LEN) };
    let (lane_bits, register_bits) = split(bits);
    let (top_lane_bit, _) = split(1 << bits.ilog2());
    for own in 0..N {
        let other = own ^ register_bits;
        if own <= other {
            let [low, high] = registers[own].ordered(registers[other].exchanged(lane_bits));
            registers[other] = high.blended(low, top_lane_bit).exchanged(lane_bits);
            registers[own] = low.blended(high, top_lane_bit);
        }
    }
}

/// Swaps a bit of the lanes' numbers with the same bit of the registers'.
#[inline(always)]
unsafe fn transpose<L: Lanes, const N: usize>(registers: &mut [L; N], bit: usize) {
    for own in 0..N {
        if own & bit == 0 {
            let [first, second] = [registers[own], registers[own | bit]];
            registers[own] = first.blended(second.exchanged(bit), bit);
            registers[own | bit] = first.exchanged(bit).blended(second, bit);
        }
    }
}

/// Sorts at most `N` registers of keys. The two places may be the same.
#[inline(always)]
pub(super) unsafe fn sort_in<L: Lanes, const N: usize>(from: *const L::Key, to: *mut L::Key, len: usize) {
    let mut registers = [L::splat(L::Key::MAX); N];
    for (nth, register) in registers.iter_mut().enumerate() {
        // Fewer registers would serve unless the first half is full.
        let start = nth * L::LEN;
        *register = match nth < N / 2 {
            true => from.add(start).cast::<L>().read_unaligned(),
            false => L::load_part(from.add(start.min(len)), len.saturating_sub(start).min(L::LEN)),
        };
    }
    // The compiler wouldn't unroll so much by itself.
    macro_rules! merges {
        ($($size:literal: $($distance:literal)*;)*) => {$(
            if $size <= N * L::LEN {
                step(&mut registers, $size - 1);
                $(step(&mut registers, $distance);)*
            }
        )*};
    }
    merges!(2:; 4: 1; 8: 2 1; 16: 4 2 1; 32: 8 4 2 1; 64: 16 8 4 2 1; 128: 32 16 8 4 2 1; 256: 64 32 16 8 4 2 1;);
    macro_rules! transposes {
        ($($bit:literal)*) => {$(
            if N >= L::LEN && $bit < L::LEN {
                transpose(&mut registers, $bit);
            }
        )*};
    }
    transposes!(1 2 4 8);
    let mut in_order = registers;
    if N >= L::LEN {
        for (nth, &register) in registers.iter().enumerate() {
            in_order[nth % L::LEN * (N / L::LEN) + nth / L::LEN] = register;
        }
    }
    let whole = len / L::LEN;
    for (nth, &register) in in_order.iter().enumerate() {
        if nth < N / 2 || nth < whole {
            to.add(nth * L::LEN).cast::<L>().write_unaligned(register);
        } else {
            return register.store_part(to.add(nth * L::LEN), len % L::LEN);
        }
    }
}

/// Sorts at most [`MOST_REGISTERS`] of keys.
#[inline(always)]
pub(super) unsafe fn sort<L: Lanes>(from: *const L::Key, to: *mut L::Key, len: usize) {
    match len.div_ceil(L::LEN) {
        0..=1 => sort_in::<L, 1>(from, to, len),
        2 => sort_in::<L, 2>(from, to, len),
        3..=4 => sort_in::<L, 4>(from, to, len),
        5..=8 => sort_in::<L, 8>(from, to, len),
        _ => sort_in::<L, MOST_REGISTERS>(from, to, len),
    }
}
