//! Interval arithmetic on the IR's integers, for the [range analysis](crate::Facts).

use crate::{Binary, Compare, DType, Type};

/// The integers from `low` to `high`, both included.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Range {
    /// The least.
    pub low: i128,
    /// The greatest.
    pub high: i128,
}

impl Range {
    /// The range between two integers.
    pub fn new(low: impl Into<i128>, high: impl Into<i128>) -> Self {
        Self { low: low.into(), high: high.into() }
    }

    fn of_bits(bits: u32, signed: bool) -> Self {
        let low = if signed { -1i128 << (bits - 1) } else { 0 };
        Self::new(low, low + (1 << bits) - 1)
    }

    /// Every value of a type. A float counts as its bits.
    pub fn of(ty: Type) -> Self {
        Self::of_bits(ty.bits(), ty.is_signed())
    }

    /// Every value of an integer element.
    pub fn of_element(dtype: DType) -> Self {
        Self::of_bits(8 * dtype.size() as u32, dtype.is_signed())
    }

    /// The one value that has these bits.
    pub fn of_constant(ty: Type, bits: u64) -> Self {
        let all = Self::of(ty);
        let number = i128::from(bits) + if i128::from(bits) > all.high { 2 * all.low } else { 0 };
        Self::new(number, number)
    }

    /// What is known of a value that is in both. They are disjoint only in code that never runs, and it then gives this one.
    pub fn intersection(self, other: Self) -> Self {
        let both = Self::new(self.low.max(other.low), self.high.min(other.high));
        if both.low <= both.high { both } else { self }
    }

    /// What is known of a value that is in either.
    pub fn hull(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    /// Whether all of it lies in another.
    pub fn is_within(self, other: Self) -> bool {
        other.low <= self.low && self.high <= other.high
    }

    /// Whether all of it is `i32` and not negative.
    pub fn is_narrow(self) -> bool {
        self.is_within(Self::new(0, i32::MAX))
    }

    /// Its value, if it has just one.
    pub fn point(self) -> Option<i128> {
        (self.low == self.high).then_some(self.low)
    }

    /// The results of an operation that is monotonic in each operand.
    fn corners(self, other: Self, op: impl Fn(i128, i128) -> Option<i128>) -> Option<Self> {
        let all = [
            op(self.low, other.low)?,
            op(self.low, other.high)?,
            op(self.high, other.low)?,
            op(self.high, other.high)?,
        ];
        Some(Self::new(all.into_iter().min()?, all.into_iter().max()?))
    }

    /// The results before they wrap, if anything is known of them.
    pub fn binary(op: Binary, ty: Type, x: Self, y: Self) -> Option<Self> {
        let is_count = y.is_within(Self::new(0, ty.bits() - 1));
        let ones_up_to = |high: i128| (high.cast_unsigned() + 1).next_power_of_two().cast_signed() - 1;
        match op {
            Binary::Add => x.corners(y, i128::checked_add),
            Binary::Sub => x.corners(y, i128::checked_sub),
            Binary::Mul => x.corners(y, i128::checked_mul),
            Binary::Div if y.low > 0 => x.corners(y, i128::checked_div),
            Binary::Min => x.corners(y, |x, y| Some(x.min(y))),
            Binary::Max => x.corners(y, |x, y| Some(x.max(y))),
            Binary::Shl if is_count => x.corners(y, |x, count| x.checked_mul(1 << count)),
            Binary::Shr if is_count => x.corners(y, |x, count| Some(x >> count)),
            Binary::And => {
                [x, y].into_iter().filter(|x| x.low >= 0).map(|x| x.high).min().map(|high| Self::new(0, high))
            }
            Binary::Or | Binary::Xor if x.low >= 0 && y.low >= 0 => {
                Some(Self::new(if op == Binary::Or { x.low.max(y.low) } else { 0 }, ones_up_to(x.high.max(y.high))))
            }
            _ => None,
        }
    }

    /// The outcomes of a comparison, as 0 and 1.
    pub fn compare(op: Compare, x: Self, y: Self) -> Self {
        let same = x == y && x.low == x.high;
        let overlap = x.low <= y.high && y.low <= x.high;
        match op {
            Compare::Eq => Self::new(same, overlap),
            Compare::Ne => Self::new(!overlap, !same),
            Compare::Lt => Self::new(x.high < y.low, x.low < y.high),
            Compare::Le => Self::new(x.high <= y.low, x.low <= y.high),
        }
    }
}
