//! Symbolic extents. A [`Size`] is a number that compiled code may be reused for other values of.
//!
//! The compiler computes with sizes as with integers. Arithmetic on a symbol is recorded, and so is the answer to every
//! comparison, as a *guard*. Nothing else gives a size's value away, so no guard can be forgotten: wherever the guards
//! hold, compiling again would take the same branches and give the same result.

mod cache;
mod trace;

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::iter::{Product, Sum};
use std::ops::{Add, AddAssign, Div, Mul, MulAssign, Neg, Rem, Sub};

pub(crate) use cache::Cache;
pub use trace::Binding;
use trace::{Arithmetic, Relation, Symbol};
pub(crate) use trace::{Instance, without_guards};

/// An extent, a stride, an offset or a cost. The operators wrap.
#[derive(Clone, Copy, Default)]
pub struct Size {
    /// What it is in the compilation at hand.
    value: i64,
    symbol: Option<Symbol>,
}

impl Size {
    /// The constant 0.
    pub const ZERO: Self = Self::constant(0);
    /// The constant 1.
    pub const ONE: Self = Self::constant(1);

    /// A size that is always the same.
    pub const fn constant(value: i64) -> Self {
        Self { value, symbol: None }
    }

    /// The value, which a guard then holds fixed.
    pub fn fixed(self) -> i64 {
        self.is(Relation::Equal, Self::constant(self.value));
        self.value
    }

    /// As [`fixed`](Self::fixed), for a size that isn't negative.
    pub fn count(self) -> usize {
        self.fixed() as usize
    }

    #[inline]
    fn combine(self, op: Arithmetic, other: Self) -> Self {
        match (self.symbol, other.symbol) {
            (None, None) => Self::constant(op.apply(self.value, other.value)),
            _ => trace::compute(op, self, other),
        }
    }

    #[inline]
    fn is(self, relation: Relation, other: Self) -> bool {
        let holds = relation.holds(self.value, other.value);
        if self.symbol != other.symbol {
            trace::guard(relation, self, other, holds);
        }
        holds
    }
}

macro_rules! methods {
    ($($name:ident $op:ident;)*) => {
        impl Size {$(
            #[inline]
            pub(crate) fn $name(self, other: impl Into<Self>) -> Self {
                self.combine(Arithmetic::$op, other.into())
            }
        )*}
    };
}

// `at_most` and `at_least` are the minimum and the maximum. Unlike those of `Ord`, they leave no guard.
methods! {
    at_most Min;
    at_least Max;
    saturating_add SaturatingAdd;
    saturating_mul SaturatingMul;
    div_euclid DivEuclid;
    div_ceil DivCeil;
    reciprocal Reciprocal;
}

impl Size {
    pub(crate) fn abs(self) -> Self {
        self.at_least(-self)
    }

    pub(crate) fn between(self, least: impl Into<Self>, most: impl Into<Self>) -> Self {
        self.at_least(least).at_most(most)
    }

    pub(crate) fn next_multiple_of(self, factor: impl Into<Self> + Copy) -> Self {
        self.div_ceil(factor) * factor
    }

    pub(crate) fn is_multiple_of(self, factor: impl Into<Self>) -> bool {
        self % factor == 0
    }

    /// The exponent of the least power of two that isn't below it.
    pub(crate) fn log2_ceil(self) -> Self {
        self.combine(Arithmetic::Log2Ceil, Self::ZERO)
    }

    /// The greatest power of two that isn't above it, or 1.
    pub(crate) fn previous_power_of_two(self) -> Self {
        Self::ONE.reciprocal((self + 1).log2_ceil() - 1)
    }

    /// The least power of two that isn't below it, which a guard then holds fixed.
    pub(crate) fn next_power_of_two(self) -> usize {
        1 << self.log2_ceil().fixed()
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident;)*) => {$(
        impl<T: Into<Size>> $operator<T> for Size {
            type Output = Self;

            #[inline]
            fn $method(self, other: T) -> Self {
                self.combine(Arithmetic::$operator, other.into())
            }
        }
    )*};
}

operators! { Add add; Sub sub; Mul mul; Div div; Rem rem; }

macro_rules! conversions {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Size {
            #[inline]
            fn from(value: $integer) -> Self {
                Self::constant(i64::try_from(value).unwrap_or(i64::MAX))
            }
        }
    )*};
}

conversions!(i32, u32, i64, u64, isize, usize);

impl Neg for Size {
    type Output = Self;

    fn neg(self) -> Self {
        Self::ZERO - self
    }
}

impl<T: Into<Self>> AddAssign<T> for Size {
    fn add_assign(&mut self, other: T) {
        *self = *self + other;
    }
}

impl<T: Into<Self>> MulAssign<T> for Size {
    fn mul_assign(&mut self, other: T) {
        *self = *self * other;
    }
}

impl Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::ZERO, Self::saturating_add)
    }
}

impl Product for Size {
    fn product<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::ONE, Self::saturating_mul)
    }
}

impl<'a> Product<&'a Self> for Size {
    fn product<I: Iterator<Item = &'a Self>>(sizes: I) -> Self {
        sizes.copied().product()
    }
}

impl<T: Into<Self> + Copy> PartialEq<T> for Size {
    #[inline]
    fn eq(&self, other: &T) -> bool {
        self.is(Relation::Equal, (*other).into())
    }
}

impl Eq for Size {}

/// Each operator guards only what it asks.
impl<T: Into<Self> + Copy> PartialOrd<T> for Size {
    fn partial_cmp(&self, other: &T) -> Option<Ordering> {
        Some(self.cmp(&(*other).into()))
    }

    #[inline]
    fn lt(&self, other: &T) -> bool {
        self.is(Relation::Less, (*other).into())
    }

    #[inline]
    fn gt(&self, other: &T) -> bool {
        (*other).into().is(Relation::Less, *self)
    }

    #[inline]
    fn le(&self, other: &T) -> bool {
        !self.gt(other)
    }

    #[inline]
    fn ge(&self, other: &T) -> bool {
        !self.lt(other)
    }
}

impl Ord for Size {
    fn cmp(&self, other: &Self) -> Ordering {
        match () {
            () if self < other => Ordering::Less,
            () if self > other => Ordering::Greater,
            () => Ordering::Equal,
        }
    }
}

/// Where there are symbols, a hash table must compare sizes to tell them apart, and so leave a guard.
impl Hash for Size {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        if !trace::has_symbols() {
            self.value.hash(state);
        }
    }
}

/// A symbol shows its value in the compilation that made it, after a `~`.
impl fmt::Debug for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.symbol.is_some() { "~" } else { "" }, self.value)
    }
}
