//! The range analysis: what is known of integers and conditions at the point of a kernel that is being written.
//!
//! An unspecified result may be anything, so bounds checks that are proved from these facts hold on every device.

use foldhash::HashMap;

use crate::{Binary, Builder, Compare, Expr, Range, Type, Unary, Value};

/// How far a question is followed through the operands. Indices are shallow, and each level may double the work.
const MOST_DEPTH: u32 = 10;

/// What is known of one builder's values. What is learnt in a region must be [forgotten](Self::forget) at its end, since
/// values may outlive it.
pub struct Facts {
    /// The levels of definitions that a question is followed through.
    depth: u32,
    /// The ranges that hold wherever a value is used.
    bounds: HashMap<Value, Range>,
    /// Those that hold here.
    ranges: HashMap<Value, Range>,
    /// Each change to those, with what it replaced.
    history: Vec<(Value, Option<Range>)>,
    /// Integers of which the first is at most the second here, and whether it is less.
    orderings: Vec<(Value, Value, bool)>,
}

/// A moment in the learning of [`Facts`].
#[derive(Clone, Copy)]
pub struct Moment([usize; 2]);

impl Default for Facts {
    fn default() -> Self {
        Self { depth: MOST_DEPTH, ..Self::shallow() }
    }
}

impl Facts {
    /// For a writer that makes each value's range [known](Self::know) itself, so that no question need go further.
    pub(crate) fn shallow() -> Self {
        let (bounds, ranges, history, orderings) = Default::default();
        Self { depth: 0, bounds, ranges, history, orderings }
    }

    /// Notes a range that holds wherever the value is used, and that its definition doesn't show.
    pub fn bound(&mut self, value: Value, range: Range) {
        self.bounds.entry(value).and_modify(|known| *known = known.intersection(range)).or_insert(range);
    }

    /// Learns that a value is in a range here.
    pub(crate) fn know(&mut self, b: &Builder, value: Value, range: Range) {
        let old = self.noted(b, value);
        let new = old.intersection(range);
        if new != old {
            self.history.push((value, self.ranges.insert(value, new)));
        }
    }

    /// The present moment.
    pub fn now(&self) -> Moment {
        Moment([self.history.len(), self.orderings.len()])
    }

    /// Forgets what has been learnt since a moment.
    pub fn forget(&mut self, Moment([changes, orderings]): Moment) {
        self.orderings.truncate(orderings);
        for (value, before) in self.history.drain(changes..).rev() {
            match before {
                Some(range) => self.ranges.insert(value, range),
                None => self.ranges.remove(&value),
            };
        }
    }

    /// Learns what follows from a condition's outcome.
    pub fn assume(&mut self, b: &Builder, condition: Value, holds: bool) {
        let mut pending = vec![(condition, holds)];
        while let Some((condition, holds)) = pending.pop() {
            if self.truth(b, condition).is_some() {
                continue;
            }
            self.know(b, condition, Range::new(holds, holds));
            match (b.definition(condition), holds) {
                (Some(Expr::Unary(Unary::Not, x)), _) => pending.push((x, !holds)),
                (Some(Expr::Binary(Binary::And, x, y)), true) | (Some(Expr::Binary(Binary::Or, x, y)), false) => {
                    pending.extend([(x, holds), (y, holds)]);
                }
                (Some(Expr::Compare(op, x, y)), _) if b.type_of(x).is_integer() => match (op, holds) {
                    (Compare::Lt | Compare::Le, true) => self.assume_order(b, x, y, op == Compare::Lt),
                    (Compare::Lt | Compare::Le, false) => self.assume_order(b, y, x, op == Compare::Le),
                    (Compare::Eq, true) | (Compare::Ne, false) => {
                        self.assume_order(b, x, y, false);
                        self.assume_order(b, y, x, false);
                    }
                    _ => {}
                },
                _ => {}
            }
        }
    }

    fn assume_order(&mut self, b: &Builder, x: Value, y: Value, is_less: bool) {
        let gap = i128::from(is_less);
        self.know(b, x, Range::new(i128::MIN, self.range(b, y).high - gap));
        self.know(b, y, Range::new(self.range(b, x).low + gap, i128::MAX));
        self.orderings.push((x, y, is_less));
    }

    /// Whether a condition holds here, if that has been learnt.
    pub fn truth(&self, b: &Builder, condition: Value) -> Option<bool> {
        self.noted(b, condition).point().map(|number| number == 1)
    }

    /// Whether one integer is less than another, if that is known.
    pub fn is_less(&self, b: &Builder, x: Value, y: Value) -> Option<bool> {
        let [x_range, y_range] = [x, y].map(|value| self.range(b, value));
        let by_ranges = Range::compare(Compare::Lt, x_range, y_range).point().map(|number| number == 1);
        by_ranges.or_else(|| {
            let x = self.twins(b, x, x_range);
            let y = self.twins(b, y, y_range);
            if self.are_in_order(x, y, true) { Some(true) } else { self.are_in_order(y, x, false).then_some(false) }
        })
    }

    fn are_in_order(&self, x: [Value; 2], y: [Value; 2], strictly: bool) -> bool {
        self.orderings
            .iter()
            .any(|(first, second, is_less)| x.contains(first) && y.contains(second) && (*is_less || !strictly))
    }

    /// The least and the greatest that an integer or a `Bool` can be here.
    pub fn range(&self, b: &Builder, value: Value) -> Range {
        self.range_within(b, value, self.depth)
    }

    /// The same, without a look at its definition.
    fn noted(&self, b: &Builder, value: Value) -> Range {
        let ty = b.type_of(value);
        let notes = [&self.bounds, &self.ranges].into_iter().filter_map(|notes| notes.get(&value).copied());
        b.as_constant(value)
            .map_or_else(|| notes.fold(Range::of(ty), Range::intersection), |bits| Range::of_constant(ty, bits))
    }

    fn range_within(&self, b: &Builder, value: Value, depth: u32) -> Range {
        let noted = self.noted(b, value);
        if depth == 0 || noted.point().is_some() {
            return noted;
        }
        let defined = b.definition(value).map(|expr| self.range_of_within(b, b.type_of(value), expr, depth - 1));
        let range = defined.map_or(noted, |defined| noted.intersection(defined));
        range.intersection(self.noted(b, self.twins(b, value, range)[1]))
    }

    /// A value, and the equal one of 32 bits by which facts may know it.
    fn twins(&self, b: &Builder, value: Value, range: Range) -> [Value; 2] {
        let has_twin =
            self.depth > 0 && b.type_of(value).bits() == 64 && range.is_narrow() && !self.orderings.is_empty();
        [value, if has_twin { low_half(b, value) } else { value }]
    }

    /// The range of an expression that is yet to be written.
    pub(crate) fn range_of(&self, b: &Builder, ty: Type, expr: Expr) -> Range {
        self.range_of_within(b, ty, expr, self.depth)
    }

    fn range_of_within(&self, b: &Builder, ty: Type, expr: Expr, depth: u32) -> Range {
        let [size, width] = b.group_and_sub_group_sizes();
        let range = |value| self.range_within(b, value, depth);
        let is_integer = |value| b.type_of(value).is_integer();
        // What it would be if integers didn't wrap.
        let exact = match expr {
            _ if ty.is_float() => None,
            Expr::SubGroupId => Some(Range::new(0, size / width - 1)),
            Expr::LaneId => Some(Range::new(0, width - 1)),
            Expr::GroupId => Some(Range::new(0, i32::MAX)),
            Expr::Binary(Binary::Sub, x, y) => self.difference(b, [x, y], range),
            Expr::Binary(op, x, y) => Range::binary(op, ty, range(x), range(y)),
            Expr::Compare(op, x, y) if is_integer(x) => Some(Range::compare(op, range(x), range(y))),
            Expr::Select(_, x, y) => Some(range(x).hull(range(y))),
            Expr::Convert(x) | Expr::Bitcast(x) if is_integer(x) => Some(range(x)),
            _ => None,
        };
        exact.filter(|range| range.is_within(Range::of(ty))).unwrap_or(Range::of(ty))
    }

    /// More is known of a remainder, and of a difference whose operands are in order.
    fn difference(&self, b: &Builder, [x, y]: [Value; 2], range: impl Fn(Value) -> Range) -> Option<Range> {
        let [from, taken] = [x, y].map(&range);
        if let Some(divisor) = modulus(b, x, y).map(range).filter(|divisor| from.low >= 0 && divisor.low > 0) {
            Some(Range::new(0, divisor.high - 1))
        } else if self.are_in_order(self.twins(b, y, taken), self.twins(b, x, from), false) {
            Some(Range::new((from.low - taken.high).max(0), (from.high - taken.low).max(0)))
        } else {
            Range::binary(Binary::Sub, b.type_of(x), from, taken)
        }
    }
}

/// `d`, if `multiple` is `x / d * d`.
fn modulus(b: &Builder, x: Value, multiple: Value) -> Option<Value> {
    let Expr::Binary(Binary::Mul, quotient, divisor) = b.definition(multiple)? else { return None };
    (b.definition(quotient)? == Expr::Binary(Binary::Div, x, divisor)).then_some(divisor)
}

/// An integer wrapped to `I32`, and computed in 32 bits as far as that gives the same.
pub fn low_half(b: &Builder, value: Value) -> Value {
    low_half_within(b, value, MOST_DEPTH)
}

fn low_half_within(b: &Builder, value: Value, depth: u32) -> Value {
    use Binary::{Add, And, Mul, Or, Sub, Xor};
    match b.definition(value).filter(|_| depth > 0 && b.type_of(value).bits() == 64) {
        Some(Expr::Convert(x) | Expr::Bitcast(x)) if b.type_of(x).is_integer() => low_half_within(b, x, depth),
        Some(Expr::Binary(op @ (Add | Sub | Mul | And | Or | Xor), x, y)) => {
            b.binary(op, low_half_within(b, x, depth - 1), low_half_within(b, y, depth - 1))
        }
        _ => b.convert(Type::I32, value),
    }
}
