//! What is sorted in place of a row: its elements' keys, or those packed with their positions.

#![allow(unsafe_op_in_unsafe_fn, reason = "the one promise of `Lanes` covers each call")]

use super::keys::{Key, Order, Packing};
use super::lanes::Lanes;
use super::quick::arrange;

/// With more ranks, checking each for a tie would take as long as a sort.
const MOST_CHECKED_RANKS: usize = 8;

pub(super) type KeyOf<C> = <<C as Contents>::Lanes as Lanes>::Key;

/// One row. The methods need the CPU to have the instruction set.
pub(super) trait Contents: Sized {
    type Element: Key;
    type Lanes: Lanes;
    type Result: Key;

    /// A sample of the row's keys, ascending, saves a pass through it.
    unsafe fn new(order: Order<Self::Element>, row: &[Self::Element], sample: Option<&[Self::Element]>) -> Self;

    /// A bucket that starts with the elements that have this key starts here.
    fn splitter(&self, key: Self::Element) -> KeyOf<Self>;

    /// Writes the keys of the elements from `start` on, and says whether those must be restored.
    unsafe fn encode(&self, row: &[Self::Element], start: usize, keys: &mut [KeyOf<Self>]) -> bool;

    /// Arranges the keys of a row or of a bucket, and writes their part of the result, which may be where the spare is.
    unsafe fn finish(&self, row: &[Self::Element], work: Work<KeyOf<Self>>, result: *mut Self::Result);
}

pub(super) struct Work<'a, K> {
    pub keys: &'a mut [K],
    pub spare: &'a mut [K],
    pub ranks: Option<&'a [usize]>,
    pub must_restore: bool,
}

pub(super) struct Elements<E, L>(Order<E>, std::marker::PhantomData<L>);

impl<E: Key, L: Lanes> Contents for Elements<E, L> {
    type Element = E;
    type Lanes = L;
    type Result = E;

    #[inline(always)]
    unsafe fn new(order: Order<E>, _: &[E], _: Option<&[E]>) -> Self {
        Self(order, std::marker::PhantomData)
    }

    fn splitter(&self, key: E) -> L::Key {
        L::Key::of(key.widened())
    }

    #[inline(always)]
    unsafe fn encode(&self, row: &[E], start: usize, keys: &mut [L::Key]) -> bool {
        self.0.encode(&row[start..], keys)
    }

    #[inline(always)]
    unsafe fn finish(&self, row: &[E], Work { keys, spare, ranks, must_restore }: Work<L::Key>, result: *mut E) {
        // Only a whole sort tells which zero or NaN belongs at a rank.
        arrange::<L>(keys, spare, ranks.filter(|ranks| !must_restore || ranks.is_empty()));
        let order = self.0;
        let result = std::slice::from_raw_parts_mut(result, keys.len());
        for (element, key) in result.iter_mut().zip(keys) {
            *element = order.element(E::of(key.widened()));
        }
        if must_restore {
            order.restore(row, result);
        }
    }
}

pub(super) struct Positions<E, L>(Order<E>, Packing, std::marker::PhantomData<L>);

#[inline(always)]
fn range(keys: impl Iterator<Item = i64>) -> [i64; 2] {
    keys.fold([i64::MAX, i64::MIN], |[low, high], key| [low.min(key), high.max(key)])
}

impl<E: Key, L: Lanes<Key = i64>> Positions<E, L> {
    /// Sorts each run of ties by the bits that the packing has dropped. It leaves the keys' positions right, and no more.
    unsafe fn settle_ties(&self, row: &[E], keys: &mut [i64], spare: &mut [i64]) {
        let &Self(order, packing, _) = self;
        for run in keys.chunk_by_mut(|&a, &b| packing.are_tied(a, b)) {
            if run.len() == 1 || packing.is_exact_at(run[0]) {
                continue;
            }
            let whole = &mut spare[..run.len()];
            whole
                .iter_mut()
                .zip(&*run)
                .for_each(|(key, &packed)| *key = order.key(row[packing.position(packed)]).widened());
            let [low, high] = range(whole.iter().copied());
            if low < high {
                let finer = Packing::new([low, high], false, row.len());
                run.iter_mut()
                    .zip(&*whole)
                    .for_each(|(packed, &key)| *packed = finer.pack(key, packing.position(*packed)));
                arrange::<L>(run, spare, None);
                Self(order, finer, self.2).settle_ties(row, run, spare);
            }
        }
    }
}

impl<E: Key, L: Lanes<Key = i64>> Contents for Positions<E, L> {
    type Element = E;
    type Lanes = L;
    type Result = i64;

    #[inline(always)]
    unsafe fn new(order: Order<E>, row: &[E], sample: Option<&[E]>) -> Self {
        let packing = match sample {
            _ if size_of::<E>() < size_of::<i64>() => Packing::new([E::MIN, E::MAX].map(E::widened), false, row.len()),
            Some(keys) => Packing::new([keys[0], keys[keys.len() - 1]].map(E::widened), true, row.len()),
            None => Packing::new(range(row.iter().map(|&element| order.key(element).widened())), false, row.len()),
        };
        Self(order, packing, std::marker::PhantomData)
    }

    /// Ties must stay together.
    fn splitter(&self, key: E) -> i64 {
        self.1.pack(key.widened(), 0)
    }

    #[inline(always)]
    unsafe fn encode(&self, row: &[E], start: usize, keys: &mut [i64]) -> bool {
        let &Self(order, packing, _) = self;
        for (nth, (key, &element)) in keys.iter_mut().zip(&row[start..]).enumerate() {
            *key = packing.pack(order.key(element).widened(), start + nth);
        }
        false
    }

    #[inline(always)]
    unsafe fn finish(&self, row: &[E], Work { keys, spare, ranks, .. }: Work<i64>, result: *mut i64) {
        let packing = self.1;
        let mut is_done = false;
        if let Some(ranks) = ranks.filter(|ranks| packing.is_exact() || ranks.len() <= MOST_CHECKED_RANKS) {
            arrange::<L>(keys, spare, Some(ranks));
            is_done = true;
            for key in ranks.iter().map(|&rank| keys[rank]).filter(|&key| !packing.is_exact_at(key)) {
                is_done &= keys.iter().map(|&other| usize::from(packing.are_tied(key, other))).sum::<usize>() == 1;
            }
        }
        if !is_done {
            arrange::<L>(keys, spare, None);
            let neighbours = keys.iter().zip(keys.iter().skip(1));
            if !packing.is_exact() && neighbours.map(|(&a, &b)| usize::from(packing.are_tied(a, b))).sum::<usize>() > 0
            {
                self.settle_ties(row, keys, spare);
            }
        }
        for (position, &key) in std::slice::from_raw_parts_mut(result, keys.len()).iter_mut().zip(&*keys) {
            *position = packing.position(key) as i64;
        }
    }
}
