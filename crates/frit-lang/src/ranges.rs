//! Conditions and comparisons, written with the [facts](frit_ir::Facts) that hold at this point of the code.
//!
//! That removes most bounds checks, and lets `usize` arithmetic be done in 32 bits, which a GPU does twice as fast.

use frit_ir::{Expr, Range, Unary, Value};

use crate::expression::Lowering;

impl Lowering<'_> {
    /// Notes a range that holds wherever the value is used.
    pub fn bound(&mut self, value: Value, range: Range) {
        self.facts.bound(value, range);
    }

    /// Lowers `code`, which only matters where a condition holds.
    pub fn assuming<T>(&mut self, condition: Value, code: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.facts.now();
        self.facts.assume(self.b, condition, true);
        let outcome = code(self);
        self.facts.forget(before);
        outcome
    }

    /// Whether a condition holds here, if that is known.
    pub fn truth(&self, condition: Value) -> Option<bool> {
        self.facts.truth(self.b, condition)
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

    /// `a < b` for integers.
    pub fn less(&self, a: Value, b: Value) -> Value {
        if let Some(holds) = self.facts.is_less(self.b, a, b) {
            return self.b.bool(holds);
        }
        let [a, b] = self.narrowed([a, b]);
        self.b.lt(a, b)
    }

    pub fn range(&self, value: Value) -> Range {
        self.facts.range(self.b, value)
    }

    /// Whether an integer is sure to be an `i32` that isn't negative.
    pub fn is_narrow(&self, value: Value) -> bool {
        self.range(value).is_narrow()
    }

    /// Integers of one type as `I32`, if they are wider than that and fit.
    pub fn narrowed<const N: usize>(&self, values: [Value; N]) -> [Value; N] {
        let fit = self.b.type_of(values[0]).bits() == 64 && values.iter().all(|&value| self.is_narrow(value));
        if fit { values.map(|value| self.low_half(value)) } else { values }
    }

    pub fn low_half(&self, value: Value) -> Value {
        frit_ir::low_half(self.b, value)
    }
}
