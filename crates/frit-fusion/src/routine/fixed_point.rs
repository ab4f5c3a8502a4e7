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

/// A float, seen as its fields. Each is made where it is asked for, so that none holds a register before.
#[derive(Clone, Copy)]
pub(super) struct Float(pub Value);

/// The place of a float's exponent in its [head](Float::head).
fn exponent_place(ty: Type) -> i64 {
    i64::from(u32::BITS + precision(ty.dtype()) - ty.bits())
}

/// The least head with a biased exponent, which is an `I32`.
fn head_of(b: &Builder, ty: Type, exponent: Value) -> Value {
    b.shl(b.convert(Type::U32, exponent), b.int(Type::U32, exponent_place(ty)))
}

/// The biased exponent in a head, an `I32`.
fn field_of(b: &Builder, ty: Type, head: Value) -> Value {
    b.convert(Type::I32, b.shr(head, b.int(Type::U32, exponent_place(ty))))
}

/// The least head that isn't a finite float's.
fn infinite_head(b: &Builder, ty: Type) -> Value {
    head_of(b, ty, b.int(Type::I32, 2 * bias(ty) + 1))
}

impl Float {
    fn bits(self, b: &Builder) -> Value {
        b.bitcast(b.type_of(self.0).unsigned(), self.0)
    }

    /// A `U32` that starts with the exponent, and so grows with the magnitude.
    fn head(self, b: &Builder) -> Value {
        let word = b.type_of(self.0).unsigned();
        let top = b.convert(Type::U32, b.shr(self.bits(b), b.int(word, (word.bits() - u32::BITS).into())));
        b.add(top, top)
    }

    /// An `I32`, biased. That of a subnormal is 1, as its last place is that of the least normal float.
    pub fn exponent(self, b: &Builder) -> Value {
        b.max(field_of(b, b.type_of(self.0), self.head(b)), b.int(Type::I32, 1))
    }

    /// The greatest exponent of those of some floats that are finite, or 1.
    pub fn greatest_exponent(b: &Builder, floats: &[Value]) -> Value {
        let ty = b.type_of(floats[0]);
        let one = b.int(Type::I32, 1);
        // With one more, the exponent of an infinity or a NaN wraps to 0.
        let raised = floats.iter().map(|&x| b.add(Self(x).head(b), head_of(b, ty, one)));
        let greatest = raised.reduce(|x, y| b.max(x, y)).expect("there is a float");
        b.max(b.sub(field_of(b, ty, greatest), one), one)
    }

    pub fn is_finite(self, b: &Builder) -> Value {
        b.lt(self.head(b), infinite_head(b, b.type_of(self.0)))
    }

    /// Whether a subnormal may change a sum with this float, or come of one.
    pub fn feels_subnormals(self, b: &Builder) -> Value {
        let ty = b.type_of(self.0);
        b.lt(self.head(b), head_of(b, ty, b.int(Type::I32, i64::from(precision(ty.dtype())) + 3)))
    }

    pub fn is_zero(self, b: &Builder) -> Value {
        let word = b.type_of(self.0).unsigned();
        b.eq(b.and(self.bits(b), b.constant(word, word.ones() >> 1)), b.int(word, 0))
    }

    pub fn is_negative_zero(self, b: &Builder) -> Value {
        let word = b.type_of(self.0).unsigned();
        b.eq(self.bits(b), b.constant(word, 1 << (word.bits() - 1)))
    }
}

/// The floats that are exact on a scale: the finite ones whose last place is among the bits of a number.
#[derive(Clone, Copy)]
pub(super) struct Exact {
    /// The least of their heads, and how many there are.
    least: Value,
    count: Value,
    /// What takes them to the units of the last limb.
    factors: [Value; 2],
}

impl Exact {
    /// Whether a float is one of them. It mustn't be finite and beyond the scale. A zero needn't count as one.
    pub fn holds(self, b: &Builder, x: Float) -> Value {
        b.lt(b.sub(x.head(b), self.least), self.count)
    }

    /// Whether a float is neither one of them nor a zero.
    pub fn misses(self, b: &Builder, x: Float) -> Value {
        b.not(b.or(self.holds(b, x), x.is_zero(b)))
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

    pub fn exact(&self, b: &Builder, scale: Value) -> Exact {
        let exponent = b.sub(scale, self.extra);
        let has_subnormals = b.le(exponent, b.int(Type::I32, 1));
        let least = head_of(b, self.ty, b.select(has_subnormals, b.int(Type::I32, 0), exponent));
        Exact { least, count: b.sub(infinite_head(b, self.ty), least), factors: self.factors(b, scale) }
    }

    /// Whether a finite float is less than half a number's last place.
    pub fn is_negligible(&self, b: &Builder, x: Float, scale: Value) -> Value {
        let precision = b.int(Type::I32, precision(self.ty.dtype()).into());
        b.gt(b.sub(scale, x.exponent(b)), b.add(self.extra, precision))
    }

    /// What takes a float to the units of the last limb.
    fn factors(&self, b: &Builder, scale: Value) -> [Value; 2] {
        self.in_halves(b, b.add(b.sub(self.width, scale), b.int(Type::I32, bias(self.ty) - 1)))
    }

    /// The limbs of a float that is exact. They have its sign.
    pub fn exact_limbs(&self, b: &Builder, x: Float, exact: Exact) -> Values {
        self.limbs(b, x, exact.factors, |rest| rest)
    }

    /// The same for any finite float up to the scale, which is rounded to nearest.
    pub fn rounded_limbs(&self, b: &Builder, x: Float, scale: Value) -> Values {
        self.limbs(b, x, self.factors(b, scale), |rest| b.round(rest))
    }

    /// No step but `make_whole` rounds.
    fn limbs(&self, b: &Builder, x: Float, factors: [Value; 2], make_whole: impl Fn(Value) -> Value) -> Values {
        let mut rest = b.mul(b.mul(x.0, factors[0]), factors[1]);
        let mut limbs = Values::new();
        for _ in 1..self.limbs {
            let whole = b.trunc(rest);
            limbs.insert(0, b.convert(Type::I64, whole));
            rest = b.mul(b.sub(rest, whole), self.power_of_two(b, self.width));
        }
        limbs.insert(0, b.convert(Type::I64, make_whole(rest)));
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
        let factors = self.in_halves(b, b.sub(last_place, self.extra));
        b.mul(b.mul(units, factors[0]), factors[1])
    }

    /// A power of two as two factors, since it may be beyond any float.
    fn in_halves(&self, b: &Builder, exponent: Value) -> [Value; 2] {
        let half = b.shr(exponent, b.int(Type::I32, 1));
        [half, b.sub(exponent, half)].map(|half| self.power_of_two(b, half))
    }

    fn power_of_two(&self, b: &Builder, exponent: Value) -> Value {
        let word = self.ty.unsigned();
        let field = b.convert(word, b.add(exponent, b.int(Type::I32, bias(self.ty))));
        b.bitcast(self.ty, b.shl(field, b.int(word, i64::from(precision(self.ty.dtype())) - 1)))
    }
}
