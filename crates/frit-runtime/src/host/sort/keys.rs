//! Turns elements into signed integers that ascend in the order of a sort, and back.

use std::ops::{BitAnd, BitOr, BitXor};

use frit_ir::{DType, RowSort};

/// A key, or the bits of an element.
pub(super) trait Key:
    Copy + Ord + Sync + BitAnd<Output = Self> + BitOr<Output = Self> + BitXor<Output = Self>
{
    const MIN: Self;
    const MAX: Self;

    /// The low bits.
    fn of(wide: i64) -> Self;

    fn widened(self) -> i64;

    fn negated(self) -> Self;
}

macro_rules! keys {
    ($($ty:ty)*) => {$(
        impl Key for $ty {
            const MIN: Self = Self::MIN;
            const MAX: Self = Self::MAX;

            #[inline(always)]
            fn of(wide: i64) -> Self {
                wide as Self
            }

            #[inline(always)]
            fn widened(self) -> i64 {
                self.into()
            }

            #[inline(always)]
            fn negated(self) -> Self {
                self.wrapping_neg()
            }
        }
    )*};
}
keys!(i8 i16 i32 i64);

/// The order of elements whose bits are an `E`. All NaNs have one key, and so have the two zeros.
#[derive(Clone, Copy)]
pub(super) struct Order<E> {
    /// The bits of infinity, for floats.
    infinity: Option<E>,
    flipped: E,
}

impl<E: Key> Order<E> {
    pub fn new(&RowSort { dtype, descending, .. }: &RowSort) -> Self {
        let infinity = match dtype {
            DType::F16 => Some(0x7c00),
            DType::BF16 => Some(0x7f80),
            DType::F32 => Some(f32::INFINITY.to_bits().into()),
            DType::F64 => Some(f64::INFINITY.to_bits().cast_signed()),
            _ => None,
        };
        let sign = if infinity.is_some() || dtype.is_signed() { E::of(0) } else { E::MIN };
        Self { infinity: infinity.map(E::of), flipped: sign ^ E::of(-i64::from(descending)) }
    }

    #[inline(always)]
    pub fn key(self, element: E) -> E {
        let Some(infinity) = self.infinity else { return element ^ self.flipped };
        let magnitude = element & E::MAX;
        let signed = if element < E::of(0) { magnitude.negated() } else { magnitude };
        (if magnitude > infinity { E::MAX } else { signed }) ^ self.flipped
    }

    #[inline(always)]
    pub fn element(self, key: E) -> E {
        let signed = key ^ self.flipped;
        if self.infinity.is_some() && signed < E::of(0) { signed.negated() | E::MIN } else { signed }
    }

    /// Writes the keys, and says whether some element can't be told from its key.
    #[inline(always)]
    pub fn encode<K: Key>(self, elements: &[E], keys: &mut [K]) -> bool {
        let Some(infinity) = self.infinity else {
            keys.iter_mut().zip(elements).for_each(|(key, &element)| *key = K::of((element ^ self.flipped).widened()));
            return false;
        };
        // The compiler vectorises these two reductions, and not one of flags.
        let mut least = E::of(0);
        let mut greatest_magnitude = E::of(0);
        for (key, &element) in keys.iter_mut().zip(elements) {
            *key = K::of(self.key(element).widened());
            least = least.min(element);
            greatest_magnitude = greatest_magnitude.max(element & E::MAX);
        }
        least == E::MIN || greatest_magnitude > infinity
    }

    /// Gives the zeros and the NaNs of a result their own bits back, in their old order. It has all of each, or none.
    pub fn restore(self, source: &[E], result: &mut [E]) {
        for key in [self.key(E::of(0)), self.key(E::MAX)] {
            let places = result.iter_mut().filter(|element| self.key(**element) == key);
            let originals = source.iter().filter(|&&element| self.key(element) == key);
            places.zip(originals).for_each(|(place, &original)| *place = original);
        }
    }
}

/// Puts a position below the leading bits of its element's key, so that a sort of those is stable and carries the positions along.
#[derive(Clone, Copy)]
pub(super) struct Packing {
    /// Keys outside this range count as its ends.
    range: [i64; 2],
    may_be_outside: bool,
    /// The bits that are dropped from a key.
    shift: u32,
    position_bits: u32,
}

impl Packing {
    pub fn new(range: [i64; 2], may_be_outside: bool, len: usize) -> Self {
        let position_bits = len.next_power_of_two().ilog2();
        let key_bits = u64::BITS - range[1].abs_diff(range[0]).leading_zeros();
        Self { range, may_be_outside, shift: (key_bits + position_bits).saturating_sub(63), position_bits }
    }

    #[inline(always)]
    pub fn pack(self, key: i64, position: usize) -> i64 {
        let [low, high] = self.range;
        let leading = key.max(low).min(high).wrapping_sub(low).cast_unsigned() >> self.shift;
        (leading << self.position_bits | position as u64).cast_signed()
    }

    #[inline(always)]
    pub fn position(self, packed: i64) -> usize {
        packed as usize & ((1 << self.position_bits) - 1)
    }

    #[inline(always)]
    pub fn are_tied(self, packed: i64, other: i64) -> bool {
        (packed ^ other) >> self.position_bits == 0
    }

    /// Whether no key has lost anything.
    pub fn is_exact(self) -> bool {
        self.shift == 0 && !self.may_be_outside
    }

    /// Whether a tie with this one means equal keys.
    #[inline(always)]
    pub fn is_exact_at(self, packed: i64) -> bool {
        let is_end = || self.range.iter().any(|&end| self.are_tied(packed, self.pack(end, 0)));
        self.shift == 0 && !(self.may_be_outside && is_end())
    }
}
