//! Integers that need no vector: those that are uniform, or that step evenly from lane to lane.

use frit_ir::{Binary, Type, Value};

use super::lowering::{Condition, Form, Key, Lowering};
use super::{Class, Op, Operand, Parts, Role, Target, Test, Width};

/// `base + constant + lane * stride`, wrapping. The constant stays apart so that it can end up in an address.
#[derive(Clone, Copy, Debug)]
pub(super) struct Affine {
    pub base: Option<Operand>,
    pub constant: i64,
    pub stride: i64,
}

impl Affine {
    pub fn uniform(scalar: Operand) -> Self {
        match scalar {
            Operand::Integer(constant) => Self { base: None, constant, stride: 0 },
            _ => Self { base: Some(scalar), constant: 0, stride: 0 },
        }
    }

    pub fn as_constant(self) -> Option<i64> {
        (self.base.is_none() && self.stride == 0).then_some(self.constant)
    }

    /// The number that a lane holds if there is no base.
    pub fn lane(self, ty: Type, lane: usize) -> i128 {
        let bits = self.constant.wrapping_add(self.stride.wrapping_mul(lane as i64));
        if ty.is_signed() { Width::of(ty).wrap(bits).into() } else { (bits as u64 & ty.ones()).into() }
    }
}

impl Condition {
    /// The two operands of an instruction that makes this test.
    pub fn slots(self) -> [super::Slot; 2] {
        self.1.map(|operand| if matches!(self.0, Test::AnyLane(_)) { Role::Use } else { Role::Any }.of(operand))
    }
}

impl<T: Target> Lowering<'_, T> {
    pub fn affine(&self, value: Value) -> Option<Affine> {
        if let Form::Affine(affine) = self.held(value).form { Some(affine) } else { None }
    }

    pub fn affine_value(&mut self, ty: Type, affine: Affine) -> Value {
        let [constant, stride] = [affine.constant, affine.stride].map(|term| Width::of(ty).wrap(term));
        self.value(ty, stride == 0, Form::Affine(Affine { constant, stride, ..affine }))
    }

    /// A uniform integer.
    pub fn scalar_value(&mut self, ty: Type, scalar: Operand) -> Value {
        self.affine_value(ty, Affine::uniform(scalar))
    }

    /// An integer as scalars, if it is uniform or held as such.
    pub fn as_affine(&mut self, value: Value) -> Option<Affine> {
        self.affine(value).or_else(|| self.held(value).uniform.then(|| Affine::uniform(self.scalar(value))))
    }

    /// Whether a value steps from lane to lane.
    pub fn has_stride(&self, value: Value) -> bool {
        self.affine(value).is_some_and(|affine| affine.stride != 0)
    }

    /// Whether a value is uniform and at hand as a scalar.
    pub fn is_scalar(&self, value: Value) -> bool {
        self.affine(value).is_some_and(|affine| affine.stride == 0)
    }

    /// The first lane of a number.
    pub fn scalar(&mut self, value: Value) -> Operand {
        let ty = self.held(value).ty;
        match self.affine(value) {
            Some(affine) => self.first_of(ty, affine),
            None => {
                let first = self.lanes(value)[0];
                self.target.first_lane(Width::of(ty), first)
            }
        }
    }

    pub fn first_of(&mut self, ty: Type, affine: Affine) -> Operand {
        match affine.base {
            None => Operand::Integer(affine.constant),
            Some(base) if affine.constant == 0 => base,
            Some(base) => self.scalar_binary(Binary::Add, ty, base, Operand::Integer(affine.constant)),
        }
    }

    pub fn scalar_binary(&mut self, op: Binary, ty: Type, a: Operand, b: Operand) -> Operand {
        if let (Binary::Max, Type::U64, Operand::Integer(a), Operand::Integer(b)) = (op, ty, a, b) {
            return Operand::Integer((a as u64).max(b as u64) as i64);
        }
        let depth = self.depth_of(&[a, b]);
        self.derive_scalar(Key::Scalar(op, ty, a, b), depth, |this| {
            let less = Test::Scalar(frit_ir::Compare::Lt, ty);
            match op {
                Binary::Min => this.scalar_select(Condition(less, [a, b]), a, b),
                Binary::Max => this.scalar_select(Condition(less, [a, b]), b, a),
                Binary::Add if ty == Type::I64 => {
                    let sum = this.scalar_op(Op::Scalar(op, ty), &[a, b]);
                    this.sums.insert(sum, [a, b]);
                    sum
                }
                _ => this.scalar_op(Op::Scalar(op, ty), &[a, b]),
            }
        })
    }

    pub fn scalar_op(&mut self, op: Op<T::Native>, inputs: &[Operand]) -> Operand {
        self.function().define(Class::General, op, inputs.iter().map(|&input| Role::Any.of(input)))
    }

    pub fn scalar_select(&mut self, condition: Condition, then: Operand, otherwise: Operand) -> Operand {
        let inputs = condition.slots().into_iter().chain([Role::Any.of(then), Role::Any.of(otherwise)]);
        self.function().define(Class::General, Op::Select(condition.0), inputs)
    }

    /// A scalar of this type as 64 bits.
    pub fn extend(&mut self, ty: Type, scalar: Operand) -> Operand {
        match scalar {
            _ if ty.bits() == 64 => scalar,
            Operand::Integer(constant) => {
                Operand::Integer(Affine { base: None, constant, stride: 0 }.lane(ty, 0) as i64)
            }
            _ => {
                let depth = self.depth_of(&[scalar]);
                self.derive_scalar(Key::Extend(ty, scalar), depth, |this| this.scalar_op(Op::Extend(ty), &[scalar]))
            }
        }
    }

    /// The result of an operation on integers, if it needs no vector.
    pub fn affine_binary(&mut self, op: Binary, a: Value, b: Value) -> Option<Value> {
        let is_sum = matches!(op, Binary::Add | Binary::Sub) && (self.has_stride(a) || self.has_stride(b));
        let [x, y] = [a, b].map(|value| if is_sum { self.as_affine(value) } else { self.affine(value) });
        let ty = self.held(a).ty;
        let x = x?;
        let y = y?;
        let affine = match (op, x.as_constant(), y.as_constant()) {
            (Binary::Add | Binary::Sub, ..) => {
                let base = match (x.base, y.base) {
                    (base, None) => base,
                    (None, base) if op == Binary::Add => base,
                    (a, Some(b)) => Some(self.scalar_binary(op, ty, a.unwrap_or(Operand::Integer(0)), b)),
                };
                let combine = if op == Binary::Add { i64::wrapping_add } else { i64::wrapping_sub };
                Affine { base, constant: combine(x.constant, y.constant), stride: combine(x.stride, y.stride) }
            }
            (Binary::Mul, _, Some(factor)) => self.scale(ty, x, factor),
            (Binary::Mul, Some(factor), _) => self.scale(ty, y, factor),
            (Binary::Shl, _, Some(count)) => self.scale(ty, x, 1i64.wrapping_shl(count as u32)),
            _ if x.stride == 0 && y.stride == 0 => {
                let a = self.first_of(ty, x);
                let b = self.first_of(ty, y);
                Affine::uniform(self.scalar_binary(op, ty, a, b))
            }
            _ => return None,
        };
        Some(self.affine_value(ty, affine))
    }

    fn scale(&mut self, ty: Type, affine: Affine, factor: i64) -> Affine {
        let (op, operand) = match factor.count_ones() {
            1 => (Binary::Shl, factor.trailing_zeros().into()),
            _ => (Binary::Mul, factor),
        };
        let base = affine.base.map(|base| self.scalar_binary(op, ty, base, Operand::Integer(operand)));
        Affine { base, constant: affine.constant.wrapping_mul(factor), stride: affine.stride.wrapping_mul(factor) }
    }

    /// An integer as another integer type, if that needs no vector.
    pub fn affine_convert(&mut self, to: Type, a: Value) -> Option<Value> {
        let from = self.held(a).ty;
        let affine = self.affine(a)?;
        let last = self.lane_count() - 1;
        let converted = if to.bits() <= from.bits() {
            affine
        } else if affine.stride == 0 {
            let scalar = self.first_of(from, affine);
            Affine::uniform(self.extend(from, scalar))
        } else {
            let first = affine.lane(from, 0);
            let never_wraps = affine.lane(from, last) == first + i128::from(affine.stride) * last as i128;
            (affine.base.is_none() && never_wraps).then_some(Affine { constant: first as i64, ..affine })?
        };
        Some(self.affine_value(to, converted))
    }

    /// The vectors of an affine integer.
    pub fn affine_lanes(&mut self, ty: Type, affine: Affine) -> Parts {
        let width = Width::of(ty);
        if affine.stride == 0 {
            let scalar = self.first_of(ty, affine);
            return Parts::from_elem(self.target.splat(width, scalar), self.part_count(width));
        }
        let bytes_of = |lane| affine.lane(ty, lane).to_le_bytes().into_iter().take(width.bytes());
        let bytes: Vec<u8> = (0..self.lane_count()).flat_map(bytes_of).collect();
        let steps: Parts = bytes.chunks(self.target.vector_bytes()).map(|part| self.target.constant(part)).collect();
        let Some(base) = affine.base else { return steps };
        let base = self.target.splat(width, base);
        self.map_parts([&steps], false, |target, [steps]| target.binary(Binary::Add, ty, base, steps))
    }
}
