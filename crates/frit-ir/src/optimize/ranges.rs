//! The least and the greatest that each integer or `Bool` can be, in a work-item at the point being written.
//!
//! An unspecified result may be anything, so bounds checks that are proved from these ranges hold on every device.

use foldhash::HashMap;

use super::Rewriter;
use crate::{Binary, Compare, DType, Expr, Range, Type, Unary, Value};

/// The ranges of new values. What is learnt in a region is forgotten at its end, since values may outlive it.
#[derive(Default)]
pub(super) struct Facts {
    ranges: HashMap<Value, Range>,
    /// Each change, with the range that it replaced.
    history: Vec<(Value, Range)>,
}

impl Rewriter<'_> {
    pub(super) fn range(&self, value: Value) -> Range {
        let ty = self.b.type_of(value);
        let known = || self.facts.borrow().ranges.get(&value).copied().unwrap_or(Range::of(ty));
        self.b.as_constant(value).map_or_else(known, |bits| Range::of_constant(ty, bits))
    }

    /// Learns that a value is in a range.
    pub(super) fn know(&self, value: Value, range: Range) {
        let old = self.range(value);
        let new = old.intersection(range);
        if new != old {
            let facts = &mut *self.facts.borrow_mut();
            facts.history.push((value, old));
            facts.ranges.insert(value, new);
        }
    }

    pub(super) fn know_element(&self, value: Value, dtype: DType) {
        self.know(value, Range::of_element(dtype));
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
        let size = self.old.group_size;
        let width = self.old.sub_group_size;
        let is_integer = |value| self.b.type_of(value).is_integer();
        let exact = match expr {
            _ if ty.is_float() => None,
            Expr::SubGroupId => Some(Range::new(0, size / width - 1)),
            Expr::LaneId => Some(Range::new(0, width - 1)),
            Expr::GroupId => Some(Range::new(0, i32::MAX)),
            Expr::Binary(op, a, b) => Range::binary(op, ty, self.range(a), self.range(b)),
            Expr::Compare(op, a, b) if is_integer(a) => Some(Range::compare(op, self.range(a), self.range(b))),
            Expr::Select(_, a, b) => Some(self.range(a).hull(self.range(b))),
            Expr::Convert(a) | Expr::Bitcast(a) if is_integer(a) => Some(self.range(a)),
            _ => None,
        };
        exact.filter(|range| range.is_within(Range::of(ty))).unwrap_or(Range::of(ty))
    }
}
