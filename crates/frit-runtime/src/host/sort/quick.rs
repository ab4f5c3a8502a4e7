//! Quicksort and quickselect of keys, a register at a time. Each partition goes from the keys to a spare of their size, or back.

#![allow(
    unsafe_op_in_unsafe_fn,
    reason = "the one promise of `Lanes` covers each call, and ranges stay within the slices"
)]

use smallvec::SmallVec;

use super::keys::Key;
use super::lanes::Lanes;
use super::network::{self, MOST_REGISTERS};

/// The keys from which a pivot is chosen. Their network takes less time than uneven parts would.
const SAMPLE: usize = 16;

/// Copies keys with those below the pivot first, and gives the number of those.
#[inline(always)]
unsafe fn partition<L: Lanes>(from: *const L::Key, to: *mut L::Key, len: usize, pivot: L::Key) -> usize {
    let mut left = 0;
    let mut right = len;
    // The odd keys go first. The gap is then whole registers, so that the rest of one never lands on a key.
    let odd = len % L::LEN;
    for nth in 0..odd {
        let key = *from.add(nth);
        *to.add(left) = key;
        *to.add(right - 1) = key;
        left += usize::from(key < pivot);
        right -= usize::from(key >= pivot);
    }
    let pivot = L::splat(pivot);
    for nth in 0..len / L::LEN {
        let (parted, count) = from.add(odd + nth * L::LEN).cast::<L>().read_unaligned().parted(pivot);
        to.add(left).cast::<L>().write_unaligned(parted);
        to.add(right - L::LEN).cast::<L>().write_unaligned(parted);
        left += count;
        right -= L::LEN - count;
    }
    left
}

/// Evenly spread keys, in order.
#[inline(always)]
unsafe fn sample<L: Lanes>(from: *const L::Key, len: usize) -> [L::Key; SAMPLE] {
    let mut sample = [L::Key::MAX; SAMPLE];
    let step = len / SAMPLE;
    for (nth, key) in sample.iter_mut().enumerate() {
        *key = *from.add(nth * step + step / 2);
    }
    let keys = sample.as_mut_ptr();
    match SAMPLE / L::LEN {
        1 => network::sort_in::<L, 1>(keys, keys, SAMPLE),
        2 => network::sort_in::<L, 2>(keys, keys, SAMPLE),
        4 => network::sort_in::<L, 4>(keys, keys, SAMPLE),
        _ => network::sort_in::<L, 8>(keys, keys, SAMPLE),
    }
    sample
}

struct Part {
    start: usize,
    end: usize,
    /// 1 if it is in the spare.
    side: usize,
    /// Bad pivots may have been planted, so after this many partitions another sort takes over.
    patience: u32,
}

/// Sorts keys. Given ascending ranks, it only puts those in their places, with no greater key before and no lesser one after.
///
/// # Safety
///
/// The CPU has the instruction set.
#[inline(never)]
pub(super) unsafe fn arrange<L: Lanes>(keys: &mut [L::Key], spare: &mut [L::Key], ranks: Option<&[usize]>) {
    let sides = [keys.as_mut_ptr(), spare[..keys.len()].as_mut_ptr()];
    let mut parts = SmallVec::<[Part; 32]>::new();
    parts.push(Part { start: 0, end: keys.len(), side: 0, patience: 2 * (usize::BITS - keys.len().leading_zeros()) });
    L::enter(
        #[inline(always)]
        || {
            while let Some(Part { start, end, side, patience }) = parts.pop() {
                let len = end - start;
                let from = sides[side].add(start);
                let home = sides[0].add(start);
                let inside = |ranks| within(ranks, start..end);
                let wanted = ranks.map(inside);
                let is_wanted = wanted.is_none_or(|ranks| !ranks.is_empty());
                if is_wanted && len <= MOST_REGISTERS * L::LEN {
                    network::sort::<L>(from, home, len);
                    continue;
                } else if !is_wanted || patience == 0 {
                    if side == 1 {
                        home.copy_from_nonoverlapping(from, len);
                    }
                    if is_wanted {
                        std::slice::from_raw_parts_mut(home, len).sort_unstable();
                    }
                    continue;
                }
                let to = sides[1 - side].add(start);
                let pivot =
                    sample::<L>(from, len)[wanted.map_or(SAMPLE / 2, |ranks| place_of_pivot(ranks, start, len))];
                let mut below = partition::<L>(from, to, len, pivot);
                let part = |start, end| Part { start, end, side: 1 - side, patience: patience - 1 };
                if below > 0 {
                    parts.push(part(start + below, end));
                    parts.push(part(start, start + below));
                    continue;
                }
                // The pivot is the least key, so its equals are done.
                below = if pivot == L::Key::MAX {
                    len
                } else {
                    partition::<L>(from, to, len, L::Key::of(pivot.widened() + 1))
                };
                std::slice::from_raw_parts_mut(home, below).fill(pivot);
                parts.push(part(start + below, end));
            }
        },
    );
}

/// Those of some ascending ranks that lie in a range.
#[inline]
pub(super) fn within(ranks: &[usize], range: std::ops::Range<usize>) -> &[usize] {
    &ranks[ranks.partition_point(|&rank| rank < range.start)..ranks.partition_point(|&rank| rank < range.end)]
}

/// Where in the sample a pivot cuts off the most keys, and likely none of the ranks.
#[inline(always)]
fn place_of_pivot(ranks: &[usize], start: usize, len: usize) -> usize {
    let [first, last] = [ranks[0], ranks[ranks.len() - 1]].map(|rank| (rank - start) * SAMPLE / len);
    (SAMPLE / 2).min(last + 2).max(first.saturating_sub(2))
}

/// Puts keys into buckets, which ascending splitters divide, and gives each one's end. The buckets are a power of two. The keys
/// end up in `keys` if that power is even, and otherwise in `spare`.
///
/// # Safety
///
/// The CPU has the instruction set.
pub(super) unsafe fn distribute<L: Lanes>(
    keys: &mut [L::Key],
    spare: &mut [L::Key],
    splitters: &[L::Key],
    ends: &mut [u64],
) {
    if splitters.is_empty() {
        return;
    }
    let half = splitters.len() / 2;
    let len = keys.len();
    let to = spare[..len].as_mut_ptr();
    let below = L::enter(
        #[inline(always)]
        || partition::<L>(keys.as_ptr(), to, len, splitters[half]),
    );
    ends[half] = ends[splitters.len()] - (len - below) as u64;
    let (low_ends, high_ends) = ends.split_at_mut(half + 1);
    distribute::<L>(&mut spare[..below], &mut keys[..below], &splitters[..half], low_ends);
    distribute::<L>(&mut spare[below..len], &mut keys[below..], &splitters[half + 1..], high_ends);
}
