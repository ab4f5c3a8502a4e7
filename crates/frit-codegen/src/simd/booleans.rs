//! `Bool` values: as a scalar's bits where scalar code can compute them, and otherwise as masks.

use frit_ir::{Binary, Compare, Type, Value};

use super::integers::Affine;
use super::lowering::{Condition, Form, Held, Key, Lowering};
use super::{Class, Op, Operand, Parts, Role, Target, Test, Width};

/// A bound on the constant in `lane + constant`, under which the sum doesn't wrap in any type and fits an immediate.
const LANE_OFFSET_LIMIT: i64 = 1 << 30;

impl<T: Target> Lowering<'_, T> {
    pub fn uniform_bool(&mut self, bits: Operand) -> Value {
        self.value(Type::Bool, true, Form::Bits { bits, mostly_full: false })
    }

    pub fn is_nonzero(&mut self, integer: Value) -> Value {
        let zero = self.constant(self.held(integer).ty, 0);
        self.compare(Compare::Ne, integer, zero)
    }

    pub fn compare(&mut self, op: Compare, a: Value, b: Value) -> Value {
        let uniform = self.all_uniform(&[a, b]);
        let form = self.compare_as_bits(op, a, b).unwrap_or(Form::Compare(op, a, b));
        self.value(Type::Bool, uniform, form)
    }

    /// Compares constants that differ by lane, or the lane's index with a uniform limit.
    fn compare_as_bits(&mut self, op: Compare, a: Value, b: Value) -> Option<Form> {
        let ty = self.held(a).ty;
        let x = self.affine(a)?;
        let y = self.affine(b)?;
        if x.base.is_none() && y.base.is_none() {
            let holds = |&lane: &usize| {
                let order = x.lane(ty, lane).cmp(&y.lane(ty, lane));
                match op {
                    Compare::Eq => order.is_eq(),
                    Compare::Ne => order.is_ne(),
                    Compare::Lt => order.is_lt(),
                    Compare::Le => order.is_le(),
                }
            };
            let bits = (0..self.lane_count()).filter(holds).fold(0, |bits, lane| bits | 1 << lane);
            let bits = Operand::Integer(Width::of(self.function().bits_type()).wrap(bits));
            return Some(Form::Bits { bits, mostly_full: false });
        }
        let offsets = if ty.is_signed() { -LANE_OFFSET_LIMIT } else { 0 }..LANE_OFFSET_LIMIT;
        let is_lane = |x: Affine| x.base.is_none() && x.stride == 1 && offsets.contains(&x.constant);
        let (limit, offset, inverted) = match op {
            Compare::Eq | Compare::Ne => return self.compare_as_interval(op, ty, x, y),
            _ if is_lane(x) && y.stride == 0 => (y, x.constant + i64::from(op == Compare::Lt), false),
            _ if is_lane(y) && x.stride == 0 => (x, y.constant + i64::from(op == Compare::Le), true),
            _ => return self.compare_as_interval(op, ty, x, y),
        };
        let limit = self.first_of(ty, limit);
        let bits = self.scalar_op(Op::LaneRange { ty, offset: offset as i32, inverted }, &[limit]);
        Some(Form::Bits { bits, mostly_full: true })
    }

    /// Compares consecutive 64-bit integers, which would take many vectors, with a uniform limit. The values for which
    /// that holds are an interval, which may wrap around.
    fn compare_as_interval(&mut self, op: Compare, ty: Type, x: Affine, y: Affine) -> Option<Form> {
        let (run, limit, limit_is_first) = match (x.stride, y.stride) {
            _ if ty.bits() != 64 => return None,
            (1, 0) => (x, y, false),
            (0, 1) => (y, x, true),
            _ => return None,
        };
        let least = Affine::uniform(Operand::Integer(if ty.is_signed() { i64::MIN } else { 0 }));
        let above = Affine { constant: limit.constant.wrapping_add(1), ..limit };
        let (start, end) = match (op, limit_is_first) {
            (Compare::Eq, _) => (limit, above),
            (Compare::Ne, _) => (above, limit),
            (Compare::Lt, false) => (least, limit),
            (Compare::Le, false) => (least, above),
            (Compare::Lt, true) => (above, least),
            (Compare::Le, true) => (limit, least),
        };
        let [first, start, end] =
            [Affine { stride: 0, ..run }, start, end].map(|affine| self.affine_value(Type::U64, affine));
        let [position, length] = [first, end].map(|value| self.binary(Binary::Sub, value, start));
        let last = self.constant(Type::U64, self.lane_count() as u64 - 1);
        let at_least_last = self.binary(Binary::Max, length, last);
        let room = self.binary(Binary::Sub, at_least_last, last);

        let inputs = [position, length, room].map(|value| Role::Any.of(self.scalar(value)));
        let bits = Operand::Reg(self.function().new_reg(Class::General));
        let slots = std::iter::once(Role::EarlyDef.of(bits)).chain(inputs);
        self.function().push(Op::LaneInterval { zero_is_all: op == Compare::Le }, slots);
        Some(Form::Bits { bits, mostly_full: op != Compare::Eq })
    }

    /// Whether a `Bool` nearly always holds in every lane.
    pub fn is_mostly_full(&self, value: Value) -> bool {
        matches!(self.held(value).form, Form::Bits { mostly_full: true, .. })
    }

    /// A `Bool`'s bits, as a uniform `U64`.
    pub fn ballot(&mut self, value: Value) -> Value {
        let ty = self.function().bits_type();
        let bits = self.bits(value);
        let bits = self.extend(ty, bits);
        self.scalar_value(Type::U64, bits)
    }

    /// A value that is the same in every lane, held as such.
    pub fn assume_uniform(&mut self, value: Value) -> Value {
        if self.held(value).ty != Type::Bool {
            return self.broadcast_first(value);
        }
        let bits = self.bits(value);
        self.uniform_bool(bits)
    }

    /// The width of the masks that a `Bool` is computed as, unless scalar code computes it.
    fn mask_width(&self, value: Value) -> Option<Width> {
        match self.held(value).form {
            Form::Masks(width, _) => Some(width),
            Form::Compare(_, a, b) if !(self.is_scalar(a) && self.is_scalar(b)) => Some(Width::of(self.held(a).ty)),
            _ => None,
        }
    }

    pub fn masks(&mut self, value: Value, width: Width) -> Parts {
        let Held { form, uniform, depth, .. } = self.held(value).clone();
        let own_width = self.mask_width(value);
        if let Form::Masks(own, parts) = &form
            && *own == width
        {
            return parts.clone();
        }
        self.derive(Key::Masks(value, width), depth, |this| match (form, own_width) {
            (Form::Compare(op, a, b), Some(own)) if own == width => {
                let ty = this.held(a).ty;
                let a = this.lanes(a);
                let b = this.lanes(b);
                this.map_parts([&a, &b], false, |target, [a, b]| target.compare(op, ty, a, b))
            }
            (_, Some(own)) => {
                let parts = this.masks(value, own);
                match width {
                    Width::W32 => this.narrow_parts(&parts, T::narrow_masks),
                    Width::W64 => this.widen_parts(&parts, uniform, T::widen_mask),
                }
            }
            (_, None) => {
                let bits = this.bits(value);
                let count = this.part_count(width);
                let distinct = this.target.bits_to_masks(width, bits, if uniform { 1 } else { count });
                distinct.iter().copied().cycle().take(count).collect()
            }
        })
    }

    /// A scalar with a bit for each lane.
    pub fn bits(&mut self, value: Value) -> Operand {
        let Held { ref form, uniform, depth, .. } = *self.held(value);
        if let Form::Bits { bits, .. } = *form {
            return bits;
        }
        self.derive_scalar(Key::Bits(value), depth, |this| match this.mask_width(value) {
            Some(width) if !uniform => {
                let masks = this.masks(value, width);
                this.target.masks_to_bits(width, &masks)
            }
            _ => {
                let condition = this.any(value);
                let all = this.function().all_lanes();
                this.scalar_select(condition, all, Operand::Integer(0))
            }
        })
    }

    /// The test of whether a `Bool` holds in any lane, active or not.
    pub fn any(&mut self, value: Value) -> Condition {
        match (self.mask_width(value), &self.held(value).form) {
            (None, &Form::Compare(op, a, b)) => {
                Condition(Test::Scalar(op, self.held(a).ty), [self.scalar(a), self.scalar(b)])
            }
            (None, _) => {
                let bits = self.bits(value);
                self.any_bit(bits)
            }
            (Some(width), _) => {
                let mut masks = self.masks(value, width);
                masks.dedup();
                let either = masks.into_iter().reduce(|a, b| self.target.mask_binary(Binary::Or, a, b));
                Condition(Test::AnyLane(width), [either.expect("a value has parts"); 2])
            }
        }
    }

    pub fn any_bit(&mut self, bits: Operand) -> Condition {
        Condition(Test::Scalar(Compare::Ne, self.function().bits_type()), [bits, Operand::Integer(0)])
    }

    pub fn not(&mut self, a: Value) -> Value {
        if let (None, &Form::Compare(op, x, y)) = (self.mask_width(a), &self.held(a).form) {
            return match op {
                Compare::Eq => self.compare(Compare::Ne, x, y),
                Compare::Ne => self.compare(Compare::Eq, x, y),
                Compare::Lt => self.compare(Compare::Le, y, x),
                Compare::Le => self.compare(Compare::Lt, y, x),
            };
        }
        let Some(width) = self.mask_width(a) else {
            let ones = self.constant(Type::Bool, 1);
            return self.logic(Binary::Xor, a, ones);
        };
        let masks = self.masks(a, width);
        let parts = self.map_parts([&masks], false, |target, [mask]| target.mask_not(mask));
        self.value(Type::Bool, self.held(a).uniform, Form::Masks(width, parts))
    }

    /// `And`, `Or` or `Xor`.
    pub fn logic(&mut self, op: Binary, a: Value, b: Value) -> Value {
        let uniform = self.all_uniform(&[a, b]);
        let form = match [a, b].map(|value| self.mask_width(value)) {
            [None, None] => {
                let keeps_full = |value| self.is_mostly_full(value) || self.held(value).uniform;
                let mostly_full = op == Binary::And && !uniform && keeps_full(a) && keeps_full(b);
                let ty = self.function().bits_type();
                let a = self.bits(a);
                let b = self.bits(b);
                Form::Bits { bits: self.scalar_binary(op, ty, a, b), mostly_full }
            }
            widths => {
                let width = if widths.contains(&Some(Width::W32)) { Width::W32 } else { Width::W64 };
                let inputs = [&self.masks(a, width)[..], &self.masks(b, width)];
                Form::Masks(width, self.map_parts(inputs, true, |target, [a, b]| target.mask_binary(op, a, b)))
            }
        };
        self.value(Type::Bool, uniform, form)
    }

    /// Where a `Bool` holds in an active lane.
    pub fn among_active(&mut self, value: Value) -> Value {
        self.scope().active.map_or(value, |active| self.logic(Binary::And, active, value))
    }
}
