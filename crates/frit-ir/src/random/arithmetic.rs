//! Random expressions: every primitive on every type that has it, kept clear of unspecified results.

use super::{Generator, TYPES};
use crate::{Approximate, Binary, Compare, DType, Expr, Type, Unary, Uniformity, Value, fast, number};

impl Generator<'_> {
    /// Offers the result of an operation on operands of type `ty`.
    pub(super) fn operation(&mut self, ty: Type, level: Uniformity) {
        let b = self.b;
        let a = self.operand(ty, level);
        let (value, tainted) = match self.rng.u32(..16) {
            0..=2 => {
                let op = self.choose_where(Unary::ALL, |op| op.exists_on(ty));
                (b.unary(op, a.value), a.tainted || !matches!(op, Unary::Neg | Unary::Abs))
            }
            3..=4 if ty != Type::Bool => (self.comparison(a.value, level), false),
            5 if ty.is_float() => {
                (b.mul_add(a.value, self.operand(ty, level).value, self.operand(ty, level).value), true)
            }
            6..=7 => {
                let condition = self.condition(level);
                let other = self.operand(ty, level);
                (b.select(condition, a.value, other.value), a.tainted || other.tainted)
            }
            8..=9 => {
                let to = self.choose(&TYPES);
                let to = if self.one_in(4) { self.dtype_of(to) } else { to.dtype() };
                (self.conversion(a.value, to), true)
            }
            10 if ty != Type::Bool => {
                let to = self.choose_where(&TYPES, |to| to != ty && to.bits() == ty.bits());
                (b.bitcast(to, self.untainted(a)), false)
            }
            _ => (self.combine(a.value, level), true),
        };
        self.offer(value, level, tainted);
    }

    fn conversion(&mut self, a: Value, to: DType) -> Value {
        let b = self.b;
        let from = self.b.type_of(a);
        let ty = Type::of(to);
        if from.is_integer() && ty.is_integer() && from != ty && ty.dtype() == to {
            // Between types of one width, `convert` would write a bitcast.
            return b.expr(ty, Expr::Convert(a));
        }
        number::cast(b, from.dtype(), to, a)
    }

    pub(super) fn comparison(&mut self, a: Value, level: Uniformity) -> Value {
        let other = self.operand(self.b.type_of(a), level).value;
        self.compare_either_way(a, other)
    }

    pub(super) fn compare_either_way(&mut self, a: Value, other: Value) -> Value {
        let op = self.choose(Compare::ALL);
        if self.rng.bool() { self.b.compare(op, a, other) } else { self.b.compare(op, other, a) }
    }

    /// A `Bool`: often a comparison made on the spot, which a back end may fuse with its use.
    pub(super) fn condition(&mut self, level: Uniformity) -> Value {
        let ty = self.any_type();
        if ty == Type::Bool || self.rng.bool() {
            return self.operand(Type::Bool, level).value;
        }
        let a = self.operand(ty, level).value;
        self.comparison(a, level)
    }

    /// A binary operation on `a` and another operand.
    pub(super) fn combine(&mut self, a: Value, level: Uniformity) -> Value {
        use Binary::*;
        let b = self.b;
        let ty = self.b.type_of(a);
        let op = self.choose_where(Binary::ALL, |op| op.exists_on(ty));
        let other = self.operand(ty, level).value;
        let (x, y) = if self.rng.bool() { (a, other) } else { (other, a) };
        match op {
            Div => number::div(b, ty.dtype(), x, y),
            Shl if self.one_in(4) => number::shl(b, ty.dtype(), x, y),
            Shr if self.one_in(4) => number::shr(b, ty.dtype(), x, y),
            Shl | Shr if self.one_in(3) => b.binary(op, a, b.constant(ty, self.rng.u32(..ty.bits()).into())),
            Shl | Shr => b.binary(op, x, b.and(y, b.constant(ty, (ty.bits() - 1).into()))),
            _ => b.binary(op, x, y),
        }
    }

    /// An approximation's bits are the device's own, so only whether it is close enough is stored.
    pub(super) fn approximation(&mut self, level: Uniformity) {
        let b = self.b;
        let op = self.choose(Approximate::ALL);
        let sixteenths = self.below(Type::I32, level, 1024);
        let float = |number| b.float(Type::F32, number);
        let x = b.mul_add(b.convert(Type::F32, sixteenths), float(1.0 / 16.0), float(0.01));
        let exact = fast::precisely(b, op, x);
        let is_relative = !matches!(op, Approximate::Log2 | Approximate::Sin | Approximate::Cos);
        let scale = if is_relative { exact } else { b.max(b.abs(exact), float(1.0)) };
        let error = b.abs(b.sub(b.approximate(op, x), exact));
        self.offer(b.le(error, b.mul(scale, float(fast::ERROR))), level, false);
    }

    pub(super) fn collective(&mut self, ty: Type, level: Uniformity) {
        if self.scope.control > Uniformity::SubGroup {
            return self.operation(ty, level);
        }
        let a = self.operand(ty, level);
        if ty == Type::Bool {
            self.offer(self.b.ballot(a.value), level.min(Uniformity::SubGroup), false);
        } else if self.one_in(3) {
            let lane = self.operand(Type::I32, Uniformity::Varying);
            let level = level.min(lane.level.max(Uniformity::SubGroup));
            self.offer(self.b.shuffle(a.value, lane.value), level, a.tainted);
        } else if self.one_in(3) {
            self.offer(self.b.broadcast_first(a.value), level.min(Uniformity::SubGroup), a.tainted);
        } else {
            let lanes = self.rng.u32(..self.sub_group_size);
            let lanes = if self.rng.bool() { lanes.next_power_of_two() % self.sub_group_size } else { lanes };
            self.offer(self.b.shuffle_xor(a.value, lanes), level, a.tainted);
        }
    }

    /// Makes more values than a CPU has registers. Most stay live until the block ends.
    pub(super) fn crowd_registers(&mut self, level: Uniformity) {
        let ty = self.any_type();
        for _ in 0..self.rng.u32(10..=40) {
            let value = self.load(ty, level);
            self.offer(value, level, false);
        }
    }
}
