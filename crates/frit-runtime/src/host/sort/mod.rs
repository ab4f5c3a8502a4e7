//! The host's sorts and selections: a quicksort of integer keys in vector registers.
//!
//! One thread takes a whole row, unless the planner has cut it into parts. The first launch then distributes each part's keys into
//! as many buckets, by splitters from a sample of the row. The second gathers each bucket from all parts, and sorts it.

mod contents;
mod keys;
mod lanes;
mod network;
mod quick;

use std::ptr::with_exposed_provenance_mut;

use frit_ir::{RowSort, SortPhase};

use super::native::Isa;
use super::workers;
use crate::Error;
use contents::{Contents, Elements, KeyOf, Positions, Work};
use keys::{Key, Order};
use lanes::Lanes;

/// The elements that are sampled for each bucket. Its size is then within about a quarter of the mean.
const SAMPLES_PER_BUCKET: usize = 16;
/// A thread keeps up to so many keys in memory of its own, which stays in its cache. More go to the launch's temporary.
const MOST_OWN_KEYS: usize = 1 << 17;
/// Roughly the instructions on one element that its sort amounts to.
const WORK_PER_ELEMENT: u64 = 256;

/// # Safety
///
/// The CPU has the instruction set, and the addresses are as [`RowSort`] says.
pub(super) unsafe fn sort(isa: Isa, sort: &RowSort, addresses: &[u64]) -> Result<(), Error> {
    macro_rules! by_type {
        ($lanes:ident) => {
            match (sort.dtype.size(), sort.gives_positions) {
                (1, false) => Launch::run::<Elements<i8, $lanes<i32>>>,
                (2, false) => Launch::run::<Elements<i16, $lanes<i32>>>,
                (4, false) => Launch::run::<Elements<i32, $lanes<i32>>>,
                (_, false) => Launch::run::<Elements<i64, $lanes<i64>>>,
                (1, true) => Launch::run::<Positions<i8, $lanes<i64>>>,
                (2, true) => Launch::run::<Positions<i16, $lanes<i64>>>,
                (4, true) => Launch::run::<Positions<i32, $lanes<i64>>>,
                (_, true) => Launch::run::<Positions<i64, $lanes<i64>>>,
            }
        };
    }
    #[cfg(target_arch = "x86_64")]
    let run = {
        use lanes::x86::{Avx2, Avx512};
        if isa == Isa::Avx512 { by_type!(Avx512) } else { by_type!(Avx2) }
    };
    #[cfg(target_arch = "aarch64")]
    let run = {
        use lanes::neon::Neon;
        match isa {
            Isa::Neon | Isa::NeonWithLse => by_type!(Neon),
        }
    };
    let (ranks, addresses) = addresses.split_at(usize::from(sort.ranks > 0));
    // SAFETY: the caller's promises.
    unsafe {
        let ranks = ranks.first().map(|&buffer| {
            let mut ranks = slice::<usize>(buffer, 0, sort.ranks).to_vec();
            ranks.sort_unstable();
            ranks
        });
        run(&Launch { sort, addresses, ranks })
    }
}

fn address<T>(buffer: u64, index: usize) -> *mut T {
    with_exposed_provenance_mut::<T>(buffer as usize).wrapping_add(index)
}

/// # Safety
///
/// These elements are in memory, and no other thread writes to them.
unsafe fn slice<'a, T>(buffer: u64, start: usize, len: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(address(buffer, start), len) }
}

/// # Safety
///
/// These elements are in memory, and nothing else uses them.
unsafe fn slice_mut<'a, T>(buffer: u64, start: usize, len: usize) -> &'a mut [T] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts_mut(address(buffer, start), len) }
}

/// Room for so many keys, in memory that a thread keeps for all its items.
fn room<K: Key>(own: &mut Vec<K>, len: usize) -> &mut [K] {
    own.resize(own.len().max(len), K::MAX);
    &mut own[..len]
}

struct Launch<'a> {
    sort: &'a RowSort,
    /// Those after the ranks'.
    addresses: &'a [u64],
    ranks: Option<Vec<usize>>,
}

#[allow(
    unsafe_op_in_unsafe_fn,
    reason = "the promises made to `sort` cover all, and each item writes only its own part"
)]
impl Launch<'_> {
    unsafe fn run<C: Contents>(&self) -> Result<(), Error> {
        let &RowSort { rows, len, parts, phase, .. } = self.sort;
        workers::spread(rows * parts, (rows * len) as u64 * WORK_PER_ELEMENT, &|items| {
            let mut own = Vec::new();
            C::Lanes::enter(
                #[inline(always)]
                || {
                    for item in items {
                        match phase {
                            SortPhase::Whole => self.whole::<C>(item, &mut own),
                            SortPhase::Distribute => self.distribute::<C>(item / parts, item % parts, &mut own),
                            SortPhase::Gather => self.gather::<C>(item / parts, item % parts, &mut own),
                        }
                    }
                },
            );
            Ok(())
        })
    }

    #[inline(always)]
    unsafe fn row<C: Contents>(&self, nth: usize) -> &[C::Element] {
        slice(self.addresses[0], nth * self.sort.len, self.sort.len)
    }

    #[inline(always)]
    unsafe fn whole<C: Contents>(&self, nth: usize, own: &mut Vec<KeyOf<C>>) {
        let len = self.sort.len;
        let row = self.row::<C>(nth);
        let (keys, spare) = room(own, 2 * len).split_at_mut(len);
        let contents = C::new(Order::new(self.sort), row, None);
        let must_restore = contents.encode(row, 0, keys);
        let ranks = self.ranks.as_deref().map(|ranks| quick::within(ranks, 0..len));
        contents.finish(row, Work { keys, spare, ranks, must_restore }, address(self.addresses[1], nth * len));
    }

    /// A row's contents, and a sample of its keys in order. Both are the same for all its parts.
    unsafe fn sampled<C: Contents>(&self, row: &[C::Element]) -> (C, Vec<C::Element>) {
        let order = Order::new(self.sort);
        // Multiples of the golden ratio fall in with no period of the data.
        let place = |nth: usize| {
            ((u128::from((nth as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)) * row.len() as u128) >> 64) as usize
        };
        let mut sample: Vec<_> =
            (0..self.sort.parts * SAMPLES_PER_BUCKET).map(|nth| order.key(row[place(nth)])).collect();
        sample.sort_unstable();
        (C::new(order, row, Some(&sample)), sample)
    }

    /// Where a part's record starts: the ends of its buckets in the row, and whether its elements must be restored.
    fn record(&self, row: usize, part: usize) -> usize {
        (row * self.sort.parts + part) * (self.sort.parts + 1)
    }

    #[inline(always)]
    unsafe fn distribute<C: Contents>(&self, nth: usize, part: usize, own: &mut Vec<KeyOf<C>>) {
        let &RowSort { len, parts, .. } = self.sort;
        let &[_, distributed, records, temporary] = self.addresses else { unreachable!("the launch has four buffers") };
        let row = self.row::<C>(nth);
        let (contents, sample) = self.sampled::<C>(row);
        let splitters: Vec<_> =
            (1..parts).map(|bucket| contents.splitter(sample[bucket * SAMPLES_PER_BUCKET])).collect();
        let start = part * len / parts;
        let count = (part + 1) * len / parts - start;
        let home = slice_mut(distributed, nth * len + start, count);
        let spare =
            if count <= MOST_OWN_KEYS { room(own, count) } else { slice_mut(temporary, nth * len + start, count) };
        let (keys, spare) = if parts.ilog2().is_multiple_of(2) { (home, spare) } else { (spare, home) };
        let record = slice_mut::<u64>(records, self.record(nth, part), parts + 1);
        record[parts] = contents.encode(row, start, keys).into();
        record[parts - 1] = (start + count) as u64;
        quick::distribute::<C::Lanes>(keys, spare, &splitters, &mut record[..parts]);
    }

    #[inline(always)]
    unsafe fn gather<C: Contents>(&self, nth: usize, bucket: usize, own: &mut Vec<KeyOf<C>>) {
        let &RowSort { len, parts, .. } = self.sort;
        let &[_, distributed, records, result, temporary] = self.addresses else {
            unreachable!("the launch has five buffers")
        };
        let record = |part| slice::<u64>(records, self.record(nth, part), parts + 1);
        let piece = |part: usize| {
            let start = if bucket == 0 { part * len / parts } else { record(part)[bucket - 1] as usize };
            start..record(part)[bucket] as usize
        };
        let start: usize = (0..parts).map(|part| piece(part).start - part * len / parts).sum();
        let count: usize = (0..parts).map(|part| piece(part).len()).sum();
        assert_eq!(size_of::<KeyOf<C>>(), size_of::<C::Result>());
        let (keys, spare) = match count <= MOST_OWN_KEYS {
            true => room(own, 2 * count).split_at_mut(count),
            false => [temporary, result].map(|buffer| slice_mut(buffer, nth * len + start, count)).into(),
        };
        let mut filled = 0;
        for piece in (0..parts).map(piece) {
            keys[filled..][..piece.len()].copy_from_slice(slice(distributed, nth * len + piece.start, piece.len()));
            filled += piece.len();
        }
        let own_ranks =
            |ranks| quick::within(ranks, start..start + count).iter().map(|rank| rank - start).collect::<Vec<_>>();
        let ranks = self.ranks.as_deref().map(own_ranks);
        let must_restore = (0..parts).any(|part| record(part)[parts] != 0);
        let row = self.row::<C>(nth);
        let work = Work { keys, spare, ranks: ranks.as_deref(), must_restore };
        self.sampled::<C>(row).0.finish(row, work, address(result, nth * len + start));
    }
}
