//! What is known of values at this point of the code: which conditions hold, and the range of each integer.
//!
//! That removes most bounds checks, and lets `usize` arithmetic be done in 32 bits, which a GPU does twice as fast.

use foldhash::HashMap;
use frit_ir::{Binary, Compare, Expr, Range, Type, Unary, Value};

use crate::expression::Lowering;

/// How far a question is followed through the operands. Indices are shallow, and each level may double the work.
const MOST_DEPTH: u32 = 10;

#[derive(Default)]
pub(crate) struct Ranges {
    /// Conditions, and whether they hold here.
    facts: Vec<(Value, bool)>,
    /// The ranges that hold wherever a value is used, and that its definition doesn't show.
    bounds: HashMap<Value, Range>,
}

fn fits_i32(range: Range) -> bool {
    range.is_within(Range::new(0, i32::MAX))
}

impl Lowering<'_> {
    /// Notes a range that holds wherever the value is used.
    pub fn bound(&mut self, value: Value, range: Range) {
        self.ranges.bounds.entry(value).and_modify(|known| *known = known.intersection(range)).or_insert(range);
    }

    /// Lowers `code`, which only matters where a condition holds.
    pub fn assuming<T>(&mut self, condition: Value, code: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.ranges.facts.len();
        self.assume(condition, true);
        let outcome = code(self);
        self.ranges.facts.truncate(before);
        outcome
    }

    fn assume(&mut self, condition: Value, holds: bool) {
        self.ranges.facts.push((condition, holds));
        match (self.b.definition(condition), holds) {
            (Some(Expr::Unary(Unary::Not, a)), _) => self.assume(a, !holds),
            (Some(Expr::Binary(Binary::And, a, b)), true) | (Some(Expr::Binary(Binary::Or, a, b)), false) => {
                self.assume(a, holds);
                self.assume(b, holds);
            }
            _ => {}
        }
    }

    /// Whether a condition holds here, if that is known.
    pub fn truth(&self, condition: Value) -> Option<bool> {
        let fact = || self.ranges.facts.iter().find(|fact| fact.0 == condition).map(|fact| fact.1);
        self.b.as_constant(condition).map(|bits| bits != 0).or_else(fact)
    }

    pub fn not(&self, condition: Value) -> Value {
        match self.b.definition(condition) {
            Some(Expr::Unary(Unary::Not, opposite)) => opposite,
            _ => self.b.not(condition),
        }
    }

    pub fn or(&self, a: Value, b: Value) -> Value {
        [a, b].into_iter().find(|&either| self.b.as_constant(either) == Some(1)).unwrap_or_else(|| self.b.or(a, b))
    }

    /// `a < b` for integers. All their orderings are written with this one, so that a fact is found again.
    pub fn less(&self, a: Value, b: Value) -> Value {
        if let Some(holds) = Range::compare(Compare::Lt, self.range(a), self.range(b)).point() {
            return self.b.bool(holds == 1);
        } else if let Some(holds) = self.known_less(a, b) {
            return self.b.bool(holds);
        }
        let [a, b] = self.narrowed([a, b]);
        self.b.lt(a, b)
    }

    /// The operands of each ordering that is known, and whether the first is less.
    fn orderings(&self) -> impl Iterator<Item = (Value, Value, bool)> {
        self.ranges.facts.iter().filter_map(|&(condition, holds)| match self.b.definition(condition)? {
            Expr::Compare(Compare::Lt, a, b) if self.b.type_of(a).is_integer() => Some((a, b, holds)),
            _ => None,
        })
    }

    fn known_less(&self, a: Value, b: Value) -> Option<bool> {
        let known = |[a, b]: [Value; 2]| self.orderings().find(|fact| (fact.0, fact.1) == (a, b)).map(|fact| fact.2);
        known([a, b]).or_else(|| known(self.narrowed([a, b])))
    }

    pub fn range(&self, value: Value) -> Range {
        self.range_at(value, 0)
    }

    fn range_at(&self, value: Value, depth: u32) -> Range {
        let ty = self.b.type_of(value);
        let definition = self.b.definition(value);
        let any = Range::of_element(ty.dtype());
        if let Some(Expr::Const(bits)) = definition {
            return Range::of_constant(ty, bits);
        }
        let mut range = self.ranges.bounds.get(&value).map_or(any, |&bounds| any.intersection(bounds));
        if depth >= MOST_DEPTH {
            return range;
        }
        let exact = definition.and_then(|expr| self.unwrapped(expr, depth + 1));
        range = exact.filter(|exact| exact.is_within(any)).map_or(range, |exact| range.intersection(exact));
        let twin = self.twin(value, range);
        for (a, b, is_less) in self.orderings().filter(|fact| [fact.0, fact.1].iter().any(|side| twin.contains(side))) {
            // Facts refer to each other, so they are followed less far.
            let other = self.range_at(if twin.contains(&a) { b } else { a }, depth + MOST_DEPTH / 2);
            let limits = match (twin.contains(&a), is_less) {
                (true, true) => Range::new(any.low, other.high - 1),
                (true, false) => Range::new(other.low, any.high),
                (false, true) => Range::new(other.low + 1, any.high),
                (false, false) => Range::new(any.low, other.high),
            };
            range = range.intersection(limits);
        }
        range
    }

    /// A value, and the equal one of 32 bits by which facts may know it.
    fn twin(&self, value: Value, range: Range) -> [Value; 2] {
        let is_compared_narrow = self.b.type_of(value).bits() == 64 && fits_i32(range) && !self.ranges.facts.is_empty();
        [value, if is_compared_narrow { self.low_half(value) } else { value }]
    }

    /// Whether it is known that `a >= b`, for integers with these ranges.
    fn is_at_least(&self, (a, x): (Value, Range), (b, y): (Value, Range)) -> bool {
        let a = self.twin(a, x);
        let b = self.twin(b, y);
        self.orderings().any(|(left, right, is_less)| match is_less {
            true => b.contains(&left) && a.contains(&right),
            false => a.contains(&left) && b.contains(&right),
        })
    }

    /// The range that an expression would have if integers didn't wrap.
    fn unwrapped(&self, expr: Expr, depth: u32) -> Option<Range> {
        let range = |value| self.b.type_of(value).is_integer().then(|| self.range_at(value, depth));
        let (op, a, b) = match expr {
            Expr::Convert(a) | Expr::Bitcast(a) => return range(a),
            Expr::Select(_, a, b) => return Some(range(a)?.hull(range(b)?)),
            Expr::Binary(op, a, b) => (op, a, b),
            _ => return None,
        };
        let x = range(a)?;
        let y = range(b)?;
        match op {
            Binary::Sub
                if let Some(divisor) = self.modulus(a, b).and_then(range).filter(|d| x.low >= 0 && d.low > 0) =>
            {
                Some(Range::new(0, divisor.high - 1))
            }
            Binary::Sub if self.is_at_least((a, x), (b, y)) => {
                Some(Range::new((x.low - y.high).max(0), (x.high - y.low).max(0)))
            }
            _ => Range::binary(op, self.b.type_of(a), x, y),
        }
    }

    /// `d`, if `multiple` is `x / d * d`.
    fn modulus(&self, x: Value, multiple: Value) -> Option<Value> {
        let Expr::Binary(Binary::Mul, quotient, divisor) = self.b.definition(multiple)? else { return None };
        (self.b.definition(quotient)? == Expr::Binary(Binary::Div, x, divisor)).then_some(divisor)
    }

    /// Whether an integer is sure to be an `i32` that isn't negative.
    pub fn is_narrow(&self, value: Value) -> bool {
        fits_i32(self.range(value))
    }

    /// Integers of one type as `I32`, if they are wider than that and fit.
    pub fn narrowed<const N: usize>(&self, values: [Value; N]) -> [Value; N] {
        let fit = self.b.type_of(values[0]).bits() == 64 && values.iter().all(|&value| self.is_narrow(value));
        if fit { values.map(|value| self.low_half(value)) } else { values }
    }

    /// An integer wrapped to `I32`, and computed in 32 bits as far as that gives the same.
    pub fn low_half(&self, value: Value) -> Value {
        self.low_half_at(value, 0)
    }

    fn low_half_at(&self, value: Value, depth: u32) -> Value {
        use Binary::{Add, And, Mul, Or, Sub, Xor};
        let b = self.b;
        match b.definition(value).filter(|_| depth < MOST_DEPTH && b.type_of(value).bits() == 64) {
            Some(Expr::Convert(a) | Expr::Bitcast(a)) if b.type_of(a).is_integer() => self.low_half_at(a, depth),
            Some(Expr::Binary(op @ (Add | Sub | Mul | And | Or | Xor), x, y)) => {
                b.binary(op, self.low_half_at(x, depth + 1), self.low_half_at(y, depth + 1))
            }
            _ => b.convert(Type::I32, value),
        }
    }
}
