//! Values with operators, so that formulas read as formulas. A number is a constant of the other operand's type.

use std::ops;

use super::format::{Floats, Format};
use crate::{Builder, Type, Value, number};

/// A longer polynomial is evaluated as two interleaved halves, or its latency would leave a CPU's units idle.
const LONGEST_CHAIN: usize = 14;

/// A value, and the builder that it belongs to.
#[derive(Clone, Copy)]
pub(super) struct Term<'a> {
    pub b: &'a Builder,
    pub value: Value,
}

/// A term or a constant.
pub(super) trait Operand: Copy {
    fn like(self, other: Term) -> Value;
}

impl Operand for Term<'_> {
    fn like(self, _: Term) -> Value {
        self.value
    }
}

impl Operand for f64 {
    fn like(self, other: Term) -> Value {
        other.b.float(other.ty(), self)
    }
}

impl Operand for i64 {
    fn like(self, other: Term) -> Value {
        other.b.int(other.ty(), self)
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $primitive:ident),*) => {$(
        impl<T: Operand> ops::$operator<T> for Term<'_> {
            type Output = Self;
            fn $method(self, other: T) -> Self {
                self.with(self.b.$primitive(self.value, other.like(self)))
            }
        }
    )*};
}
operators!(Add add add, Sub sub sub, Mul mul mul, Div div div);
operators!(BitAnd bitand and, BitOr bitor or, BitXor bitxor xor, Shl shl shl, Shr shr shr);

macro_rules! methods {
    (unary: $($unary:ident),*; comparisons: $($comparison:ident),*) => {
        $(pub fn $unary(self) -> Self {
            self.with(self.b.$unary(self.value))
        })*
        $(pub fn $comparison(self, other: impl Operand) -> Self {
            self.with(self.b.$comparison(self.value, other.like(self)))
        })*
    };
}

impl ops::Neg for Term<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.with(self.b.neg(self.value))
    }
}

impl<'a> ops::Sub<Term<'a>> for f64 {
    type Output = Term<'a>;
    fn sub(self, other: Term<'a>) -> Term<'a> {
        other.constant(self) - other
    }
}

impl<'a> Term<'a> {
    methods!(unary: abs, not, sqrt, trunc; comparisons: eq, ne, lt, le, gt, ge);

    pub fn with(self, value: Value) -> Self {
        Self { b: self.b, value }
    }

    pub fn ty(self) -> Type {
        self.b.type_of(self.value)
    }

    pub fn format(self) -> Format {
        Format::of(self.ty())
    }

    /// A constant of this term's type.
    pub fn constant(self, value: impl Operand) -> Self {
        self.with(value.like(self))
    }

    pub fn bitcast(self, ty: Type) -> Self {
        self.with(self.b.bitcast(ty, self.value))
    }

    /// The bits, as an unsigned integer.
    pub fn bits(self) -> Self {
        self.bitcast(self.ty().unsigned())
    }

    /// The float that has these bits.
    pub fn float(self) -> Self {
        self.bitcast(if self.ty().bits() == 32 { Type::F32 } else { Type::F64 })
    }

    pub fn mul_add(self, factor: impl Operand, addend: impl Operand) -> Self {
        self.with(self.b.mul_add(self.value, factor.like(self), addend.like(self)))
    }

    /// `other` where the condition holds, and this term elsewhere.
    pub fn unless(self, condition: Self, other: impl Operand) -> Self {
        self.with(self.b.select(condition.value, other.like(self), self.value))
    }

    /// Keeps a NaN in `self`, and is one instruction on x86.
    pub fn at_most(self, limit: impl Operand) -> Self {
        self.unless(self.gt(limit), limit)
    }

    /// Keeps a NaN in `self`, and is one instruction on x86.
    pub fn at_least(self, limit: impl Operand) -> Self {
        self.unless(self.lt(limit), limit)
    }

    /// Brings a float within `±limit`, and keeps a NaN.
    pub fn clamp(self, limit: f64) -> Self {
        self.at_most(limit).at_least(-limit)
    }

    pub fn is_sign_negative(self) -> Self {
        self.with(number::sign_bit(self.b, self.value))
    }

    /// The bits of a float, with all but the sign cleared.
    pub fn sign(self) -> Self {
        self.bits() & self.format().bits(-0.0)
    }

    /// Flips the sign where `sign`, an integer with no other bit set, has its top bit.
    pub fn flip(self, sign: Self) -> Self {
        (self.bits() ^ sign).float()
    }

    /// Whether a float is zero or infinite.
    pub fn is_extreme(self) -> Self {
        (self + self).eq(self)
    }

    /// The rounded product and its error.
    pub fn exact_product(self, other: impl Operand) -> (Self, Self) {
        let product = self * other;
        (product, self.mul_add(other, -product))
    }

    /// The rounded sum and its error, provided that `self` is zero or has an exponent no less than `smaller`'s.
    pub fn exact_sum(self, smaller: Self) -> (Self, Self) {
        let sum = self + smaller;
        (sum, (self - sum) + smaller)
    }

    /// The polynomial with these coefficients, which ascend by power.
    pub fn horner(self, coefficients: impl DoubleEndedIterator<Item = f64>) -> Self {
        coefficients.rev().map(|c| self.constant(c)).reduce(|sum, c| sum.mul_add(self, c)).expect("a coefficient")
    }

    pub fn polynomial(self, coefficients: &Floats) -> Self {
        let coefficients = self.format().floats(coefficients);
        if coefficients.len() <= LONGEST_CHAIN {
            return self.horner(coefficients.into_iter());
        }
        // The first terms, whose rounding errors matter most, stay in one chain.
        let (first, rest) = coefficients.split_at(4);
        let [even, odd] = [rest, &rest[1..]].map(|half| (self * self).horner(half.iter().copied().step_by(2)));
        first.iter().rev().fold(odd.mul_add(self, even), |sum, &c| sum.mul_add(self, c))
    }

    /// `1 + self * polynomial`
    pub fn polynomial_after_one(self, coefficients: &Floats) -> Self {
        self.polynomial(coefficients).mul_add(self, 1.0)
    }

    /// `x + x² polynomial(x)`
    pub fn near_identity(self, coefficients: &Floats) -> Self {
        (self * self).mul_add(self.polynomial(coefficients), self)
    }

    /// A quotient of polynomials, of which the second starts with 1 and may end there.
    pub fn rational(self, numerator: &Floats, denominator: &Floats) -> Self {
        let above = self.polynomial(numerator);
        if self.format().floats(denominator).is_empty() {
            above
        } else {
            above / self.polynomial_after_one(denominator)
        }
    }

    /// `x + x³ factor`. Adding +0 to the cube costs nothing, and keeps the sign of zero if the factor is negative.
    pub fn add_cube(self, factor: Self) -> Self {
        (self * self).mul_add(self, 0.0).mul_add(factor, self)
    }

    /// `x + x³ polynomial(x²)`
    pub fn odd_polynomial(self, coefficients: &Floats) -> Self {
        self.add_cube((self * self).polynomial(coefficients))
    }

    /// `usual`, except where this condition holds: there, what `rare` gives. Its code is skipped if no lane needs it.
    pub fn rarely<const N: usize>(self, usual: [Self; N], rare: impl FnOnce() -> [Self; N]) -> [Self; N] {
        let results = self.b.if_else(self.value, || rare().map(|term| term.value), || usual.map(|term| term.value));
        std::array::from_fn(|i| self.with(results[i]))
    }

    /// Applies `step` while `condition` holds.
    pub fn repeat(self, condition: impl FnOnce(Self) -> Self, step: impl FnOnce(Self) -> Self) -> Self {
        let results =
            self.b.while_loop(&[self.value], |v| condition(self.with(v[0])).value, |v| [step(self.with(v[0])).value]);
        self.with(results[0])
    }
}

/// An integer, rounded by adding a constant so large that no fraction is left. That needs no conversion.
#[derive(Clone, Copy)]
pub(super) struct Rounded<'a> {
    /// The integer, as a float.
    pub whole: Term<'a>,
    /// Bits, of which the low ones are the integer plus an offset.
    pub low_bits: Term<'a>,
}

impl<'a> Rounded<'a> {
    /// The integer nearest to `x * factor`, which must be below a quarter of [`Format::integers`].
    pub fn product(x: Term<'a>, factor: f64, offset: i64) -> Self {
        let shifter = 1.5 * x.format().integers() + offset as f64;
        let sum = x.mul_add(factor, shifter);
        Self { whole: sum - shifter, low_bits: sum.bits() }
    }

    /// The float whose exponent field holds the integer plus the offset.
    pub fn as_exponent(self) -> Term<'a> {
        (self.low_bits << self.whole.format().fraction).float()
    }
}
