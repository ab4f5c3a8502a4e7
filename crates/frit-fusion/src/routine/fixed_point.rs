//! Floats as fixed-point numbers, whose sums don't depend on their order.
//!
//! A number is a few `i64` *limbs*, least first. Each has so few bits that all the values can be added without a carry.

use frit_ir::{Builder, DType, Type, Value, Values};

use crate::size::Size;

/// The bits that a fixed-point number has beyond a float's, at least.
const LEAST_EXTRA_BITS: usize = 8;
/// The bits of an `i64` that a sum may fill. The others are for its sign and a carry.
const SUM_BITS: usize = 62;

/// The limbs in a number and the bits in a limb, for a sum of up to `count` floats.
pub(super) fn limbs_and_width(dtype: DType, count: Size) -> (usize, Size) {
    let width = Size::from(SUM_BITS) - count.log2_ceil();
    (Size::from(precision(dtype) as usize + LEAST_EXTRA_BITS).div_ceil(width).count(), width)
}

fn precision(dtype: DType) -> u32 {
    if dtype.real() == DType::F64 { f64::MANTISSA_DIGITS } else { f32::MANTISSA_DIGITS }
}

/// A float's fields.
pub(super) struct Float {
    pub is_negative: Value,
    pub is_finite: Value,
    /// An `I32`, biased. That of a subnormal is 1, as its last place is that of the least normal float.
    pub exponent: Value,
    /// Without the sign.
    bits: Value,
    value: Value,
    pub fraction_is_zero: Value,
}

impl Float {
    pub fn new(b: &Builder, x: Value) -> Self {
        let ty = b.type_of(x);
        let word = ty.unsigned();
        let fraction_bits = i64::from(precision(ty.dtype())) - 1;
        let bits = b.and(b.bitcast(word, x), b.constant(word, word.ones() >> 1));
        let field = b.convert(Type::I32, b.shr(bits, b.int(word, fraction_bits)));
        let fraction = b.and(bits, b.int(word, (1 << fraction_bits) - 1));
        Self {
            is_negative: b.ne(bits, b.bitcast(word, x)),
            is_finite: b.le(field, b.int(Type::I32, 2 * bias(ty))),
            exponent: b.max(field, b.int(Type::I32, 1)),
            bits,
            value: x,
            fraction_is_zero: b.eq(fraction, b.int(word, 0)),
        }
    }

    /// The exponent, or 0 if it isn't finite.
    pub fn finite_exponent(&self, b: &Builder) -> Value {
        b.select(self.is_finite, self.exponent, b.int(Type::I32, 0))
    }

    /// Whether a subnormal may change a sum with this float, or come of one.
    pub fn feels_subnormals(&self, b: &Builder) -> Value {
        b.le(self.exponent, b.int(Type::I32, i64::from(precision(b.type_of(self.value).dtype())) + 2))
    }

    pub fn is_zero(&self, b: &Builder) -> Value {
        b.eq(self.bits, b.int(b.type_of(self.bits), 0))
    }

    pub fn is_negative_zero(&self, b: &Builder) -> Value {
        let word = b.type_of(self.bits);
        b.eq(b.bitcast(word, self.value), b.constant(word, 1 << (word.bits() - 1)))
    }
}

fn bias(ty: Type) -> i64 {
    i64::from(if ty == Type::F64 { f64::MAX_EXP } else { f32::MAX_EXP }) - 1
}

/// Fixed-point numbers. Their *scale* is the exponent of the greatest floats that they hold.
pub(super) struct FixedPoint {
    /// That of the floats.
    ty: Type,
    limbs: u32,
    /// The bits in a limb, an `I32`.
    width: Value,
    /// The bits beyond a float's, an `I32`.
    extra: Value,
}

impl FixedPoint {
    pub fn new(b: &Builder, dtype: DType, limbs: u32, width: Value) -> Self {
        let width = b.convert(Type::I32, width);
        let bits = b.mul(width, b.int(Type::I32, limbs.into()));
        let extra = b.sub(bits, b.int(Type::I32, precision(dtype).into()));
        Self { ty: Type::of(dtype.real()), limbs, width, extra }
    }

    /// Whether a finite float's last place is among the bits of a number.
    pub fn is_exact(&self, b: &Builder, x: &Float, scale: Value) -> Value {
        b.le(b.sub(scale, x.exponent), self.extra)
    }

    /// Whether a finite float is less than half a number's last place.
    pub fn is_negligible(&self, b: &Builder, x: &Float, scale: Value) -> Value {
        let precision = b.int(Type::I32, precision(self.ty.dtype()).into());
        b.gt(b.sub(scale, x.exponent), b.add(self.extra, precision))
    }

    /// The limbs of a finite float, which have its sign. Unless it `is_exact`, it is rounded to nearest.
    pub fn limbs(&self, b: &Builder, x: &Float, scale: Value, is_exact: bool) -> Values {
        // In units of the last limb. No step but the last rounds.
        let exponent = b.add(b.sub(self.width, scale), b.int(Type::I32, bias(self.ty) - 1));
        let mut rest = self.times_power_of_two(b, x.value, exponent);
        let mut limbs = Values::new();
        for _ in 1..self.limbs {
            let whole = b.trunc(rest);
            limbs.insert(0, b.convert(Type::I64, whole));
            rest = b.mul(b.sub(rest, whole), self.power_of_two(b, self.width));
        }
        limbs.insert(0, b.convert(Type::I64, if is_exact { rest } else { b.round(rest) }));
        limbs
    }

    /// The float that some sums of limbs stand for.
    pub fn float(&self, b: &Builder, mut limbs: Vec<Value>, scale: Value) -> Value {
        let one = b.int(Type::I64, 1);
        let width = b.convert(Type::I64, self.width);
        // Carrying to the nearest leaves no limb that could cancel the next.
        for nth in 1..limbs.len() {
            let carry = b.shr(b.add(limbs[nth - 1], b.shl(one, b.sub(width, one))), width);
            limbs[nth - 1] = b.sub(limbs[nth - 1], b.shl(carry, width));
            limbs[nth] = b.add(limbs[nth], carry);
        }
        let radix = self.power_of_two(b, self.width);
        let floats = limbs.iter().rev().map(|&limb| b.convert(self.ty, limb));
        let units = floats.reduce(|high, low| b.add(b.mul(high, radix), low)).expect("there is a limb");
        let last_place = b.sub(scale, b.int(Type::I32, bias(self.ty) + i64::from(precision(self.ty.dtype())) - 1));
        self.times_power_of_two(b, units, b.sub(last_place, self.extra))
    }

    /// The power may be beyond any float, so it is applied in halves.
    fn times_power_of_two(&self, b: &Builder, x: Value, exponent: Value) -> Value {
        let half = b.shr(exponent, b.int(Type::I32, 1));
        b.mul(b.mul(x, self.power_of_two(b, half)), self.power_of_two(b, b.sub(exponent, half)))
    }

    fn power_of_two(&self, b: &Builder, exponent: Value) -> Value {
        let word = self.ty.unsigned();
        let field = b.convert(word, b.add(exponent, b.int(Type::I32, bias(self.ty))));
        b.bitcast(self.ty, b.shl(field, b.int(word, i64::from(precision(self.ty.dtype())) - 1)))
    }
}
