//! Splits a transform's length into passes through memory, and each pass into stages through local memory. The table of roots
//! of unity follows from that.

use frit_ir::{Capabilities, DType, root_of_unity as root};

/// A work-item holds a butterfly in its registers. Up to this radix, those leave room for enough work-items.
const MOST_RADIX: usize = 16;
/// A prime's butterfly takes its square in instructions. Beyond this, a convolution is quicker.
const LARGEST_PRIME: usize = 31;
/// A larger group would have too few registers for each work-item.
const MOST_ITEMS: usize = 512;
const LEAST_ITEMS: usize = 128;
/// The bytes that memory delivers at once, and those of a cache line.
const SECTOR_BYTES: usize = 32;
const LINE_BYTES: usize = 128;
/// With more elements in a group, too few groups are at work at once.
const USUAL_ELEMENTS: usize = 4096;

/// One launch. It transforms *lines* of `len` elements, which lie evenly spaced in the whole transform.
#[derive(Clone, Debug, Hash)]
pub(super) struct Pass {
    pub len: usize,
    /// The product of the earlier passes' lengths.
    pub done: usize,
    pub radices: Vec<usize>,
    /// The work-items of a line, and the lines of a work-group.
    pub items: usize,
    pub lines: usize,
    /// Whether neighbouring lines are neighbours in memory, and not a line's own elements: as it loads, and as it stores.
    pub goes_across: [bool; 2],
    /// Where its stages' roots start in the table.
    pub first_root: usize,
}

/// The prime factors from the largest down, if none is too large.
fn primes(mut len: usize) -> Option<Vec<usize>> {
    let mut found = Vec::new();
    for prime in 2..=LARGEST_PRIME {
        while len.is_multiple_of(prime) {
            found.insert(0, prime);
            len /= prime;
        }
    }
    (len == 1).then_some(found)
}

/// As few factors as can be, about equal and from the largest down, of which only a prime may be over `most`.
fn factors(primes: &[usize], most: usize) -> Vec<usize> {
    let with = |count: usize| {
        let mut factors = vec![1; count];
        for &prime in primes {
            let least = factors.iter_mut().min()?;
            *least = Some(*least * prime).filter(|&product| product <= most.max(prime))?;
        }
        factors.sort_unstable_by(|a, b| b.cmp(a));
        Some(factors)
    };
    (1..).find_map(with).expect("each prime can be a factor of its own")
}

/// The passes, unless the length has a large prime factor. `is_column` says that its elements aren't neighbours.
pub(super) fn passes(len: usize, is_column: bool, real: DType, device: &Capabilities) -> Option<Vec<Pass>> {
    let most_items = MOST_ITEMS.min(device.sure_group_size as usize);
    // A quarter more is left for padding. The real and the imaginary parts may pass through local memory in turn.
    let room: usize = 1 << (device.usual_local_bytes() / real.size() * 3 / 4).ilog2();
    let most_elements = room.min(most_items * MOST_RADIX);
    let [in_sector, in_line] = [SECTOR_BYTES, LINE_BYTES].map(|bytes| bytes / (2 * real.size()));
    let all = primes(len)?;
    let is_one_pass = len * if is_column { in_sector } else { 1 } <= most_elements;
    let lengths = if is_one_pass { vec![len] } else { factors(&all, most_elements / (2 * in_sector)) };

    let mut done = 1;
    let mut first_root = 0;
    let pass = |own: usize| {
        let goes_across = [is_column || own < len, is_column || done > 1];
        // Along a line, several work-items must share each access.
        let most_radix = if goes_across == [true; 2] { MOST_RADIX } else { MOST_RADIX.min(own / 4).max(4) };
        let radices = factors(&primes(own).expect("it divides the length"), most_radix);
        let butterflies = own / radices[0];
        let mut lines = (LEAST_ITEMS / butterflies).max(1);
        if goes_across[0] {
            let wanted = (USUAL_ELEMENTS / own).clamp(2 * in_sector, in_line).max(lines).min(most_elements / own);
            lines = 1 << wanted.clamp(1, most_items).ilog2();
        }
        let lines = lines.min(most_items);
        let items = butterflies.div_ceil(butterflies.div_ceil(most_items / lines));
        let pass = Pass { len: own, done, radices, items, lines, goes_across, first_root };
        done *= own;
        first_root += own;
        pass
    };
    Some(lengths.into_iter().map(pass).collect())
}

/// With several passes, the root for `k` is a coarse one for `k >> shift` times a fine one for the rest. This is that shift.
pub(super) fn shift(len: usize) -> u32 {
    len.ilog2().div_ceil(2)
}

/// What [`Routine::Fourier`](crate::operation::Routine::Fourier) needs as its table on a device, if that can transform this length.
///
/// Each pass has as many roots as its length: a one, and for each stage those of its second input, its third, and so on. After
/// several passes come the fine roots less one, and then the coarse ones.
pub fn fourier_roots(len: usize, is_column: bool, real: DType, device: &Capabilities) -> Option<Vec<[f64; 2]>> {
    let passes = passes(len, is_column, real, device)?;
    let mut table = Vec::new();
    for pass in &passes {
        table.push([1.0, 0.0]);
        pass.radices.iter().fold(1, |done, &radix| {
            table.extend((1..radix).flat_map(|input| (0..done).map(move |k| root(input * k, done * radix))));
            done * radix
        });
    }
    if passes.len() > 1 {
        let step = 1 << shift(len);
        table.extend((0..step).map(|k| [-2.0 * root(k, 2 * len)[1].powi(2), root(k, len)[1]]));
        table.extend((0..len).step_by(step).map(|k| root(k, len)));
    }
    Some(table)
}
