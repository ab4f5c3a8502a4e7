//! The least and the greatest that each integer or `Bool` can be, in a work-item at the point being written.
//!
//! An unspecified result may be anything, so bounds checks that are proved from these ranges hold on every device.

use foldhash::HashMap;

use super::Rewriter;
use crate::{Binary, Compare, DType, Expr, Type, Unary, Value};

/// The integers from `low` to `high`, both included.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Range {
    pub low: i128,
    pub high: i128,
}

impl Range {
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

    pub fn is_within(self, other: Self) -> bool {
        other.low <= self.low && self.high <= other.high
    }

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
    fn binary(op: Binary, ty: Type, x: Self, y: Self) -> Option<Self> {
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

    fn compare(op: Compare, x: Self, y: Self) -> Self {
        let (same, overlap) = (x == y && x.low == x.high, x.low <= y.high && y.low <= x.high);
        match op {
            Compare::Eq => Self::new(same, overlap),
            Compare::Ne => Self::new(!overlap, !same),
            Compare::Lt => Self::new(x.high < y.low, x.low < y.high),
            Compare::Le => Self::new(x.high <= y.low, x.low <= y.high),
        }
    }
}

/// The ranges of new values. What is learnt in a region is forgotten at its end, since values may outlive it.
#[derive(Default)]
pub(super) struct Facts {
    ranges: HashMap<Value, Range>,
    /// Each change, with the range that it replaced.
    history: Vec<(Value, Range)>,
}

impl Rewriter<'_> {
    pub(super) fn range(&self, value: Value) -> Range {
        let all = Range::of(self.b.type_of(value));
        let Some(bits) = self.b.as_constant(value).map(i128::from) else {
            return self.facts.borrow().ranges.get(&value).copied().unwrap_or(all);
        };
        let number = if bits > all.high { bits + 2 * all.low } else { bits };
        Range::new(number, number)
    }

    /// Learns that a value is in a range. That can contradict what is known only in code that never runs.
    pub(super) fn know(&self, value: Value, range: Range) {
        let old = self.range(value);
        let new = Range::new(old.low.max(range.low), old.high.min(range.high));
        if new != old && new.low <= new.high {
            let facts = &mut *self.facts.borrow_mut();
            facts.history.push((value, old));
            facts.ranges.insert(value, new);
        }
    }

    pub(super) fn know_element(&self, value: Value, dtype: DType) {
        self.know(value, Range::of_bits(8 * dtype.size() as u32, dtype.is_signed()));
    }

    /// The value, as a constant if only one is possible.
    pub(super) fn settled(&self, value: Value) -> Value {
        self.range(value).point().map_or(value, |number| self.b.constant(self.b.type_of(value), number as u64))
    }

    /// Writes a region, and then forgets what was learnt in it.
    pub(super) fn within<T>(&self, write: impl FnOnce() -> T) -> T {
        let known = self.facts.borrow().history.len();
        let result = write();
        let Facts { ranges, history } = &mut *self.facts.borrow_mut();
        ranges.extend(history.drain(known..).rev());
        result
    }

    /// Learns what follows from a condition's outcome.
    pub(super) fn assume(&self, condition: Value, holds: bool) {
        let mut pending = vec![(condition, holds)];
        while let Some((condition, holds)) = pending.pop() {
            if self.range(condition).point().is_some() {
                continue;
            }
            self.know(condition, Range::new(holds, holds));
            match (self.b.definition(condition), holds) {
                (Some(Expr::Unary(Unary::Not, a)), _) => pending.push((a, !holds)),
                (Some(Expr::Binary(Binary::And, a, b)), true) | (Some(Expr::Binary(Binary::Or, a, b)), false) => {
                    pending.extend([(a, holds), (b, holds)]);
                }
                (Some(Expr::Compare(op, a, b)), _) if self.b.type_of(a).is_integer() => match (op, holds) {
                    (Compare::Lt, true) => self.assume_order(a, b, 1),
                    (Compare::Le, true) => self.assume_order(a, b, 0),
                    (Compare::Lt, false) => self.assume_order(b, a, 0),
                    (Compare::Le, false) => self.assume_order(b, a, 1),
                    (Compare::Eq, true) | (Compare::Ne, false) => {
                        [(a, b), (b, a)].into_iter().for_each(|(x, y)| self.assume_order(x, y, 0));
                    }
                    _ => {}
                },
                _ => {}
            }
        }
    }

    /// Learns that `a + gap <= b`.
    fn assume_order(&self, a: Value, b: Value, gap: i128) {
        self.know(a, Range::new(i128::MIN, self.range(b).high - gap));
        self.know(b, Range::new(self.range(a).low + gap, i128::MAX));
    }

    /// The range of an expression on new values.
    pub(super) fn range_of(&self, ty: Type, expr: Expr) -> Range {
        let (size, width) = (self.old.group_size, self.old.sub_group_size);
        let is_integer = |value| self.b.type_of(value).is_integer();
        let exact = match expr {
            _ if ty.is_float() => None,
            Expr::SubGroupId => Some(Range::new(0, size / width - 1)),
            Expr::LaneId => Some(Range::new(0, width - 1)),
            Expr::GroupId => Some(Range::new(0, i32::MAX)),
            Expr::Binary(op, a, b) => Range::binary(op, ty, self.range(a), self.range(b)),
            Expr::Compare(op, a, b) if is_integer(a) => Some(Range::compare(op, self.range(a), self.range(b))),
            Expr::Select(_, a, b) => {
                let (x, y) = (self.range(a), self.range(b));
                Some(Range::new(x.low.min(y.low), x.high.max(y.high)))
            }
            Expr::Convert(a) | Expr::Bitcast(a) if is_integer(a) => Some(self.range(a)),
            _ => None,
        };
        exact.filter(|range| range.is_within(Range::of(ty))).unwrap_or(Range::of(ty))
    }
}
