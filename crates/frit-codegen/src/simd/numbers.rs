//! Operations on numbers. Each is applied to all parts of a value before the next, so that their chains interleave.

use frit_ir::{Approximate, Binary, Compare, Type, Unary, Value};

use super::integers::Affine;
use super::lane_loop::Turns;
use super::lowering::{Form, Held, Key, Lowering};
use super::{Class, Op, Operand, Parts, Role, Slot, Target, Width};

/// The most vectors that one instruction takes, so that it always fits the registers.
pub(super) const PARTS_PER_INST: usize = 4;
/// With fewer vectors in a value, an instruction that loads a constant for them costs more than their own loads do.
const MANY_PARTS: usize = 4;

impl<T: Target> Lowering<'_, T> {
    /// The vectors of a number.
    pub fn lanes(&mut self, value: Value) -> Parts {
        match *self.held(value) {
            Held { form: Form::Lanes(ref parts), .. } => Parts::from_slice(parts),
            Held { form: Form::Affine(affine), ty, .. } => {
                let depth = self.depth_of(affine.base.as_slice()).min(self.held(value).depth);
                self.derive(Key::Lanes(value), depth, |this| this.affine_lanes(ty, affine))
            }
            _ => unreachable!("a Bool is not a number"),
        }
    }

    /// A uniform number, given one vector of it.
    pub fn splat_value(&mut self, ty: Type, vector: Operand) -> Value {
        self.value(ty, true, Form::Lanes(Parts::from_elem(vector, self.part_count(Width::of(ty)))))
    }

    /// The number that an operation on the vectors of `inputs` gives.
    pub fn map_lanes<const N: usize>(
        &mut self,
        ty: Type,
        inputs: [Value; N],
        commutes: bool,
        apply: impl FnMut(&mut T, [Operand; N]) -> Operand,
    ) -> Value {
        let parts = inputs.map(|input| self.lanes(input));
        let results = self.map_parts(parts.each_ref().map(|parts| &parts[..]), commutes, apply);
        self.value(ty, self.all_uniform(&inputs), Form::Lanes(results))
    }

    pub fn unary(&mut self, op: Unary, a: Value) -> Value {
        let ty = self.held(a).ty;
        match op {
            Unary::Neg if ty.is_integer() => {
                let zero = self.constant(ty, 0);
                self.binary(Binary::Sub, zero, a)
            }
            Unary::Not => {
                let ones = self.constant(ty, ty.ones());
                self.binary(Binary::Xor, a, ones)
            }
            _ => self.map_lanes(ty, [a], false, |target, [a]| target.unary(op, ty, a)),
        }
    }

    pub fn approximate(&mut self, op: Approximate, a: Value) -> Value {
        self.map_lanes(Type::F32, [a], false, |target, [a]| target.approximate(op, a))
    }

    pub fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        let ty = self.held(a).ty;
        if let Some(result) = self.affine_binary(op, a, b) {
            return result;
        }
        if op == Binary::Div && ty.is_integer() {
            return self.divide(ty, a, b);
        }
        let commutes = !matches!(op, Binary::Sub | Binary::Div | Binary::Shl | Binary::Shr);
        let is_arithmetic = ty.is_float() && matches!(op, Binary::Add | Binary::Sub | Binary::Mul | Binary::Div);
        let inputs = if is_arithmetic { self.loaded_once([a, b]) } else { [a, b] };
        self.map_lanes(ty, inputs, commutes, |target, [a, b]| target.binary(op, ty, a, b))
    }

    /// Puts an operation's constants and arguments in registers, where each of many vectors would load them again.
    fn loaded_once<const N: usize>(&mut self, inputs: [Value; N]) -> [Value; N] {
        let is_varying = !self.all_uniform(&inputs);
        inputs.map(|input| match *self.held(input) {
            Held { ty, uniform: true, form: Form::Lanes(ref parts), .. } if is_varying && parts.len() >= MANY_PARTS => {
                let splat = parts[0];
                let vector = Operand::Reg(self.function().in_register(Class::Vector, splat));
                self.splat_value(ty, vector)
            }
            _ => input,
        })
    }

    fn divide(&mut self, ty: Type, a: Value, b: Value) -> Value {
        if self.all_uniform(&[a, b]) {
            let [a, b] = [a, b].map(|value| self.scalar(value));
            let quotient = self.scalar_binary(Binary::Div, ty, a, b);
            self.affine_value(ty, Affine::uniform(quotient))
        } else if self.held(b).uniform {
            self.divide_by_uniform(ty, a, b)
        } else if ty.bits() == 32 {
            // With 53 bits, a quotient of 32-bit integers never rounds up to the next integer.
            let [a, b] = [a, b].map(|value| self.convert(Type::F64, value));
            let quotient = self.binary(Binary::Div, a, b);
            self.convert(ty, quotient)
        } else {
            let all = Turns::in_loop(self.function().all_lanes());
            self.map_each_lane(ty, all, [a, b], |this, [a, b]| this.scalar_binary(Binary::Div, ty, a, b))
        }
    }

    /// Multiplies by the divisor's reciprocal, rounded down, which scalar code finds outside the loops. That gives the
    /// quotient of the magnitudes, or one less.
    fn divide_by_uniform(&mut self, ty: Type, a: Value, b: Value) -> Value {
        let unsigned = ty.unsigned();
        let divisor = self.scalar(b);
        let divisor = self.scalar_value(ty, divisor);
        let last_bit = self.constant(ty, u64::from(ty.bits()) - 1);
        let signs = ty.is_signed().then(|| [a, divisor].map(|value| self.binary(Binary::Shr, value, last_bit)));
        let [x, y] = [(0, a), (1, divisor)].map(|(nth, value)| {
            let magnitude = signs.map_or(value, |signs| self.negated_where(signs[nth], value));
            self.bitcast(unsigned, magnitude)
        });
        let [ones, one, zero] = [unsigned.ones(), 1, 0].map(|bits| self.constant(unsigned, bits));
        let reciprocal = self.binary(Binary::Div, ones, y);
        let estimate = self.binary(Binary::MulHigh, x, reciprocal);
        let product = self.binary(Binary::Mul, estimate, y);
        let remainder = self.binary(Binary::Sub, x, product);
        let is_right = self.compare(Compare::Lt, remainder, y);
        let correction = self.select(is_right, zero, one);
        let quotient = self.binary(Binary::Add, estimate, correction);
        let quotient = self.bitcast(ty, quotient);
        signs.map_or(quotient, |[first, second]| {
            let sign = self.binary(Binary::Xor, first, second);
            self.negated_where(sign, quotient)
        })
    }

    /// `sign` is 0 or -1.
    fn negated_where(&mut self, sign: Value, a: Value) -> Value {
        let flipped = self.binary(Binary::Xor, a, sign);
        self.binary(Binary::Sub, flipped, sign)
    }

    pub fn mul_add(&mut self, inputs: [Value; 3]) -> Value {
        let ty = self.held(inputs[0]).ty;
        let inputs = self.loaded_once(inputs);
        self.map_lanes(ty, inputs, false, |target, operands| target.mul_add(Width::of(ty), operands))
    }

    pub fn convert(&mut self, to: Type, a: Value) -> Value {
        let Held { ty: from, uniform, .. } = *self.held(a);
        if to.is_integer()
            && let Some(result) = self.affine_convert(to, a)
        {
            return result;
        }
        let parts = self.lanes(a);
        let results = match (from.bits(), to.bits()) {
            (32, 64) => self.widen_parts(&parts, uniform, |target, a, high| target.widen(from, to, a, high)),
            (64, 32) => self.narrow_parts(&parts, |target, halves| target.narrow(from, to, halves)),
            _ if from.is_integer() && to.is_integer() => parts,
            _ => self.map_parts([&parts], false, |target, [a]| target.convert(from, to, a)),
        };
        self.value(to, uniform, Form::Lanes(results))
    }

    pub fn bitcast(&mut self, to: Type, a: Value) -> Value {
        let form = if to.is_float() { Form::Lanes(self.lanes(a)) } else { self.held(a).form.clone() };
        self.value(to, self.held(a).uniform, form)
    }

    pub fn shuffle_xor(&mut self, a: Value, lanes: usize) -> Value {
        let Held { ty, uniform, .. } = *self.held(a);
        if uniform {
            return a;
        }
        let width = Width::of(ty);
        let parts = self.lanes(a);
        let across = lanes / self.lanes_per_part(width);
        let within = lanes % self.lanes_per_part(width);
        let mut parts: Parts = (0..parts.len()).map(|part| parts[part ^ across]).collect();
        if within != 0 {
            parts = self.map_parts([&parts], false, |target, [part]| target.shuffle_xor(width, part, within));
        }
        self.value(ty, false, Form::Lanes(parts))
    }

    pub fn shuffle(&mut self, a: Value, lane: Value) -> Value {
        let Held { ty, uniform, .. } = *self.held(a);
        if uniform {
            return a;
        }
        if ty.bits() == 64 {
            let bits = self.bitcast(Type::U64, a);
            let half = self.constant(Type::U64, 32);
            let [low, high] = [bits, self.binary(Binary::Shr, bits, half)].map(|word| {
                let word = self.convert(Type::U32, word);
                let word = self.shuffle(word, lane);
                self.convert(Type::U64, word)
            });
            let high = self.binary(Binary::Shl, high, half);
            let bits = self.binary(Binary::Or, high, low);
            return self.bitcast(ty, bits);
        }
        // Each part is shuffled by itself, and the high bits of the lane's index then choose among them.
        let parts = self.lanes(a);
        let from = |part| self.map_lanes(ty, [lane], false, |target, [sources]| target.shuffle(part, sources));
        let mut candidates: Vec<Value> = parts.into_iter().map(from).collect();
        let mut bit = self.lanes_per_part(Width::W32) as u64;
        while candidates.len() > 1 {
            let mask = self.constant(Type::I32, bit);
            let high = self.binary(Binary::And, lane, mask);
            let is_high = self.is_nonzero(high);
            candidates = candidates.chunks(2).map(|pair| self.select(is_high, pair[1], pair[0])).collect();
            bit *= 2;
        }
        candidates[0]
    }

    pub fn broadcast_first(&mut self, a: Value) -> Value {
        match *self.held(a) {
            Held { uniform: true, .. } => a,
            Held { ty, form: Form::Affine(affine), .. } => self.affine_value(ty, Affine { stride: 0, ..affine }),
            Held { ty, .. } => {
                let first = self.lanes(a)[0];
                let vector = self.target.broadcast_first(Width::of(ty), first);
                self.splat_value(ty, vector)
            }
        }
    }

    pub fn select(&mut self, condition: Value, then: Value, otherwise: Value) -> Value {
        let ty = self.held(then).ty;
        let uniform = self.all_uniform(&[condition, then, otherwise]);
        let width = Width::of(ty);
        if ty == Type::Bool {
            let difference = self.logic(Binary::Xor, then, otherwise);
            let flips = self.logic(Binary::And, condition, difference);
            return self.logic(Binary::Xor, otherwise, flips);
        }
        if let (true, Some(x), Some(y)) = (self.held(condition).uniform, self.affine(then), self.affine(otherwise))
            && x.stride == y.stride
        {
            let condition = self.any(condition);
            let then = self.scalar(then);
            let otherwise = self.scalar(otherwise);
            let first = Affine::uniform(self.scalar_select(condition, then, otherwise));
            return self.affine_value(ty, Affine { stride: x.stride, ..first });
        }
        match self.held(condition).form {
            Form::Compare(Compare::Lt, a, b) if ty.is_float() && [[a, b], [b, a]].contains(&[then, otherwise]) => {
                let op = if then == a { Binary::Min } else { Binary::Max };
                self.map_lanes(ty, [then, otherwise], false, |target, [a, b]| target.first_if_extreme(op, width, a, b))
            }
            Form::Bits { bits, mostly_full: true } => self.patch(bits, then, otherwise),
            _ => {
                let inputs = [&self.masks(condition, width)[..], &self.lanes(then), &self.lanes(otherwise)];
                let parts = self.map_parts(inputs, false, |target, [mask, a, b]| target.select(width, mask, a, b));
                self.value(ty, uniform, Form::Lanes(parts))
            }
        }
    }

    /// A select that nearly always takes `then` in every lane.
    fn patch(&mut self, bits: Operand, then: Value, otherwise: Value) -> Value {
        let ty = self.held(then).ty;
        let width = Width::of(ty);
        let then = self.lanes(then);
        let otherwise = self.lanes(otherwise);
        let mut results = Parts::new();
        for (then, otherwise) in then.chunks(PARTS_PER_INST).zip(otherwise.chunks(PARTS_PER_INST)) {
            let first_lane = (results.len() * self.lanes_per_part(width)) as u8;
            let function = self.function();
            let mut slots: Vec<Slot> = vec![Role::Any.of(bits)];
            for (&then, &otherwise) in then.iter().zip(otherwise) {
                let then = Operand::Reg(function.in_register(Class::Vector, then));
                let result = Operand::Reg(function.new_reg(Class::Vector));
                slots.extend([Role::Reusing.of(result), Role::Destroyed.of(then), Role::Any.of(otherwise)]);
                results.push(result);
            }
            function.push(Op::Patch { width, first_lane }, slots);
        }
        self.value(ty, false, Form::Lanes(results))
    }
}
