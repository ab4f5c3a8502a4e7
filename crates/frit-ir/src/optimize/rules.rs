//! Cheaper ways to compute integers and `Bool`s. Each rule holds for a work-item by itself.
//!
//! Most keep the lane's index as a term of its own, through conversions, divisions and masks, since a back end can then
//! describe all of a sub-group's values by one scalar.

use super::Rewriter;
use crate::interpreter::MAX_I32_INDEX;
use crate::{Binary, Expr, Memory, MemoryId, Range, Type, Unary, Value};

/// How far a rule looks into an operand's definition. That covers the index of an array with a few axes.
const DEPTH: u32 = 8;

impl Rewriter<'_> {
    /// The value of an expression that depends on nothing but its operands.
    pub(super) fn emit(&self, ty: Type, expr: Expr) -> Value {
        let range = self.facts.borrow().range_of(self.b, ty, expr);
        let value = self.cheaper(ty, expr).unwrap_or_else(|| self.b.expr(ty, expr));
        self.know(value, range);
        self.settled(value)
    }

    fn binary(&self, op: Binary, a: Value, b: Value) -> Value {
        self.emit(self.b.type_of(a), Expr::Binary(op, a, b))
    }

    fn with_constant(&self, op: Binary, a: Value, constant: i128) -> Value {
        self.binary(op, a, self.b.constant(self.b.type_of(a), constant as u64))
    }

    fn convert(&self, ty: Type, a: Value) -> Value {
        match self.b.type_of(a) {
            from if from == ty => a,
            from if from.bits() == ty.bits() => self.emit(ty, Expr::Bitcast(a)),
            _ => self.emit(ty, Expr::Convert(a)),
        }
    }

    /// `base + stride * lane`
    fn along_lanes(&self, base: Value, stride: i64) -> Value {
        let lane = self.convert(self.b.type_of(base), self.emit(Type::I32, Expr::LaneId));
        self.binary(Binary::Add, base, self.with_constant(Binary::Mul, lane, stride.into()))
    }

    /// Few CPUs count bits in wide lanes, so they are summed in pairs, then in fours, and then by a product.
    fn count_ones(&self, bits: Value) -> Value {
        let b = self.b;
        let ty = b.type_of(bits);
        let bytes = |byte| b.constant(ty, u64::from_ne_bytes([byte; 8]));
        let down = |x, by| b.shr(x, b.int(ty, by));
        let pairs = b.sub(bits, b.and(down(bits, 1), bytes(0x55)));
        let fours = b.add(b.and(pairs, bytes(0x33)), b.and(down(pairs, 2), bytes(0x33)));
        let eights = b.and(b.add(fours, down(fours, 4)), bytes(0x0f));
        down(b.mul(eights, bytes(1)), i64::from(ty.bits()) - 8)
    }

    fn width(&self) -> i128 {
        self.old.sub_group_size.into()
    }

    fn cheaper(&self, ty: Type, expr: Expr) -> Option<Value> {
        let is_integer = |value| self.b.type_of(value).is_integer();
        match expr {
            Expr::LocalId => {
                let first = self.with_constant(Binary::Mul, self.emit(ty, Expr::SubGroupId), self.width());
                Some(self.along_lanes(first, 1))
            }
            Expr::Unary(Unary::Not, a) => match self.b.definition(a)? {
                Expr::Unary(Unary::Not, original) => Some(original),
                _ => None,
            },
            Expr::Unary(Unary::CountOnes, a) => Some(self.count_ones(a)),
            Expr::Select(condition, a, b) if ty == Type::Bool => {
                let opposite = || self.emit(ty, Expr::Unary(Unary::Not, condition));
                Some(match (self.b.as_constant(a), self.b.as_constant(b)) {
                    (Some(1), _) => self.binary(Binary::Or, condition, b),
                    (_, Some(0)) => self.binary(Binary::And, condition, a),
                    (Some(_), _) => self.binary(Binary::And, opposite(), b),
                    (_, Some(_)) => self.binary(Binary::Or, opposite(), a),
                    _ => return None,
                })
            }
            Expr::Compare(op, a, b) if is_integer(a) => {
                let short = self.b.type_of(self.before_widening(a).or(self.before_widening(b))?);
                let [a, b] = [a, b].map(|value| {
                    let is_at_hand = self.before_widening(value).is_some() || self.b.as_constant(value).is_some();
                    (is_at_hand && self.range(value).is_within(Range::of(short))).then(|| self.convert(short, value))
                });
                Some(self.emit(ty, Expr::Compare(op, a?, b?)))
            }
            Expr::Convert(a) if ty.is_integer() && is_integer(a) => match ty.bits() {
                64 if self.b.type_of(a).bits() == 32 => self.widen_terms(ty, a),
                32 => Some(self.convert(ty, self.before_widening(a)?)),
                _ => None,
            },
            Expr::Binary(Binary::Div, a, b) if ty.is_integer() => self.quotient(ty, a, b),
            Expr::Binary(Binary::Shr, a, count) => {
                self.range(count)
                    .point()
                    .filter(|count| (self.width().ilog2().into()..ty.bits().into()).contains(count))?;
                Some(self.binary(Binary::Shr, self.aligned_base(a)?, count))
            }
            Expr::Binary(Binary::And, a, mask) if ty.is_integer() => {
                self.range(mask).point().filter(|mask| !mask & (self.width() - 1) == 0)?;
                Some(self.along_lanes(self.binary(Binary::And, self.aligned_base(a)?, mask), 1))
            }
            _ => None,
        }
    }

    /// The 32-bit integer that a 64-bit one was converted from.
    fn before_widening(&self, value: Value) -> Option<Value> {
        match self.b.definition(value)? {
            Expr::Bitcast(a) if self.b.type_of(a).is_integer() => self.before_widening(a),
            Expr::Convert(a) if self.b.type_of(value).bits() == 64 => {
                matches!(self.b.type_of(a), Type::I32 | Type::U32).then_some(a)
            }
            _ => None,
        }
    }

    /// An index as an `I32` if it was widened without need, since a register holds twice as many of those.
    pub(super) fn short_index(&self, memory: MemoryId, index: Value) -> Value {
        let limit = i128::from(MAX_I32_INDEX);
        let fits = match *self.old.memory(memory) {
            Memory::Local { len, .. } => i128::from(len) <= limit,
            _ => self.range(index).is_within(Range::new(-limit, limit)),
        };
        self.before_widening(index).filter(|_| fits).map_or(index, |short| self.convert(Type::I32, short))
    }

    /// `base` and a `stride` other than 0 such that the value is `base + stride * lane`, wrapping.
    fn terms(&self, value: Value, depth: u32) -> Option<(Value, i64)> {
        let ty = self.b.type_of(value);
        let depth = depth.checked_sub(1)?;
        let (base, stride) = match self.b.definition(value)? {
            Expr::LaneId => (self.b.int(ty, 0), 1),
            Expr::Binary(op @ (Binary::Add | Binary::Sub), a, b) if ty.is_integer() => {
                let [(x, s), (y, t)] = [a, b].map(|operand| self.terms(operand, depth).unwrap_or((operand, 0)));
                let stride = if op == Binary::Add { s.checked_add(t)? } else { s.checked_sub(t)? };
                ((stride != 0).then(|| self.binary(op, x, y))?, stride)
            }
            Expr::Binary(op @ (Binary::Mul | Binary::Shl), a, b) if ty.is_integer() => {
                let constant = i64::try_from(self.range(b).point()?).ok()?;
                let factor = if op == Binary::Mul { constant } else { 2i64.checked_pow(constant.try_into().ok()?)? };
                let (base, stride) = self.terms(a, depth).filter(|_| factor.unsigned_abs() <= ty.ones())?;
                (self.binary(op, base, b), stride.checked_mul(factor)?)
            }
            Expr::Convert(a) | Expr::Bitcast(a) if ty.is_integer() => {
                let (base, stride) = self.terms(a, depth)?;
                let keeps_terms = ty.bits() <= self.b.type_of(a).bits() || self.never_wraps(base, stride);
                (keeps_terms.then(|| self.convert(ty, base))?, stride)
            }
            _ => return None,
        };
        (stride != 0).then_some((base, stride))
    }

    /// How many of the value's low bits are sure to be zero.
    fn low_zeros(&self, value: Value, depth: u32) -> u32 {
        let zeros = |operand| self.low_zeros(operand, depth - 1);
        let ty = self.b.type_of(value);
        let count = match self.b.definition(value).filter(|_| depth > 0 && ty.is_integer()) {
            Some(Expr::Const(bits)) => bits.trailing_zeros(),
            Some(Expr::Binary(Binary::Add | Binary::Sub, a, b)) => zeros(a).min(zeros(b)),
            Some(Expr::Binary(Binary::Mul, a, b)) => zeros(a) + zeros(b),
            Some(Expr::Binary(Binary::And, a, b)) => zeros(a).max(zeros(b)),
            Some(Expr::Binary(Binary::Shl, a, count)) => self
                .b
                .as_constant(count)
                .filter(|&count| count < ty.bits().into())
                .map_or(0, |count| zeros(a) + count as u32),
            Some(Expr::Convert(a) | Expr::Bitcast(a)) => zeros(a),
            _ => 0,
        };
        count.min(ty.bits())
    }

    fn is_aligned(&self, base: Value) -> bool {
        self.low_zeros(base, DEPTH) >= self.width().ilog2()
    }

    /// The value without its low bits, if those are the lane's index.
    fn aligned_base(&self, value: Value) -> Option<Value> {
        self.terms(value, DEPTH).filter(|&(base, stride)| stride == 1 && self.is_aligned(base)).map(|(base, _)| base)
    }

    fn never_wraps(&self, base: Value, stride: i64) -> bool {
        let Range { low, high } = self.range(base);
        let span = i128::from(stride) * (self.width() - 1);
        Range::new(low + span.min(0), high + span.max(0)).is_within(Range::of(self.b.type_of(base)))
            || (stride == 1 && self.is_aligned(base))
    }

    fn widen_terms(&self, ty: Type, a: Value) -> Option<Value> {
        let is_lane = self.b.definition(a) == Some(Expr::LaneId);
        let (base, stride) =
            self.terms(a, DEPTH).filter(|&(base, stride)| !is_lane && self.never_wraps(base, stride))?;
        Some(self.along_lanes(self.convert(ty, base), stride))
    }

    fn quotient(&self, ty: Type, a: Value, b: Value) -> Option<Value> {
        let x = self.range(a);
        let y = self.range(b);
        if x.low < 0 || y.low < 1 {
            return None;
        }
        let Some(divisor) = y.point() else {
            let is_short = ty.bits() == 64 && [x, y].iter().all(|range| range.is_within(Range::of(Type::U32)));
            let short = |value| self.convert(Type::U32, value);
            return is_short.then(|| self.convert(ty, self.binary(Binary::Div, short(a), short(b))));
        };
        if divisor.count_ones() == 1 {
            return Some(self.with_constant(Binary::Shr, a, divisor.ilog2().into()));
        }
        // Granlund and Montgomery's division by multiplication, whose factor has one bit more than the type.
        let a = self.aligned_base(a).filter(|_| divisor % self.width() == 0).unwrap_or(a);
        let a = self.convert(ty.unsigned(), a);
        let log = divisor.ilog2();
        let factor = (((2 << log) - divisor) << ty.bits()) / divisor + 1;
        let high = self.with_constant(Binary::MulHigh, a, factor);
        let half = self.with_constant(Binary::Shr, self.binary(Binary::Sub, a, high), 1);
        Some(self.convert(ty, self.with_constant(Binary::Shr, self.binary(Binary::Add, half, high), log.into())))
    }

    /// The value of an old `x - x / y * y`, whose range is more than those of its terms tell.
    pub(super) fn remainder(&self, old: Expr) -> Option<Value> {
        let Expr::Binary(Binary::Sub, x, product) = old else { return None };
        let &Expr::Binary(Binary::Mul, quotient, y) = self.definitions.get(&product)? else { return None };
        let is_remainder = self.definitions.get(&quotient) == Some(&Expr::Binary(Binary::Div, x, y));
        let x = self.get(x);
        let divisors = self.range(self.get(y));
        if !is_remainder || self.b.type_of(x).is_float() || self.range(x).low < 0 || divisors.low < 1 {
            return None;
        }
        let remainder = match divisors.point() {
            Some(divisor) if divisor.count_ones() == 1 => self.with_constant(Binary::And, x, divisor - 1),
            _ => self.binary(Binary::Sub, x, self.get(product)),
        };
        self.know(remainder, Range::new(0, divisors.high - 1));
        Some(remainder)
    }
}
