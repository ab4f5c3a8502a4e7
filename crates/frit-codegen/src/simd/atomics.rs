//! Atomic accesses. One thread runs a work-group, so those to local memory are plain ones, a lane at a time.

use frit_ir::{Access, Atomic, Binary, Compare, Effect, Memory, Type, Value, Values};

use super::control::Shape;
use super::lane_loop::{STAGED_VALUES, Turns};
use super::lowering::{Condition, Form, Lowering};
use super::memory::Address;
use super::patterns::Pattern;
use super::{Class, Op, Operand, Role, Target, Test, Width};

/// An element that one lane updates.
#[derive(Clone, Copy)]
struct Place {
    address: Address,
    /// Whether other threads can reach it.
    is_shared: bool,
}

/// The bits that leave any value as it is under an update.
fn identity(op: Binary, ty: Type) -> u64 {
    let sign = ty.ones() / 2 + 1;
    let least = if ty.is_signed() { sign } else { 0 };
    match op {
        Binary::Add if ty.is_float() => sign,
        Binary::And => ty.ones(),
        Binary::Min => ty.ones() ^ least,
        Binary::Max => least,
        _ => 0,
    }
}

impl<T: Target> Lowering<'_, T> {
    /// Gives the elements' old values, if they are wanted.
    pub fn atomic(&mut self, access: Access, effect: Effect, wants_old: bool) -> Option<Value> {
        let is_shared = matches!(self.kernel.memory(access.memory), Memory::Buffer { .. }) && !self.kernel.in_order;
        let origin = self.origin(access, 0);
        let index_type = self.held(access.index).ty;
        let regular = self.regular(access.index);
        let (expected, value) = match (effect, regular.map(|index| (index, index.stride))) {
            // An aligned element is read or written whole, even as part of a vector.
            (Effect::Load, _) => return Some(self.load(access, 0)),
            (Effect::Store(value), _) => {
                self.store(access, 0, value, false);
                return None;
            }
            (Effect::Update(op, value), Some((_, 1))) if !is_shared => {
                let old = self.load(access, 0);
                let new = op.as_binary().map_or(value, |op| self.binary(op, old, value));
                self.store(access, 0, new, false);
                return Some(old);
            }
            // Floats' old values must come from the very sums that reach memory.
            (Effect::Update(op, value), Some((index, 0)))
                if op != Atomic::Exchange && !(wants_old && self.held(value).ty.is_float()) =>
            {
                let address = self.locate(origin, index_type, index);
                return self.update_together(Place { address, is_shared }, access.mask, op, value, wants_old);
            }
            (Effect::Update(_, value), _) => (self.constant(self.held(value).ty, 0), value),
            (Effect::CompareExchange { expected, value }, _) => (expected, value),
        };
        let ty = self.held(value).ty;
        let bits = self.active_bits(access.mask);
        let inputs = [access.index, expected, value];
        let apply = |this: &mut Self, [index, expected, value]: [Operand; 3]| {
            let place = Place { address: this.offset_by(origin, index_type, index), is_shared };
            match effect {
                Effect::Update(op, _) => this.update(place, op, value),
                _ => this.compare_exchange(place, expected, value),
            }
        };
        let turns = Turns { bits, is_unrolled: !is_shared };
        if wants_old {
            return Some(self.map_each_lane(ty, turns, inputs, apply));
        }
        self.for_each_lane(turns, inputs, |this, _, scalars| _ = apply(this, scalars));
        None
    }

    /// Updates one element for all the lanes at once, with what their values combine to.
    fn update_together(
        &mut self,
        place: Place,
        mask: Option<Value>,
        op: Atomic,
        value: Value,
        wants_old: bool,
    ) -> Option<Value> {
        let ty = self.held(value).ty;
        let binary = op.as_binary().expect("an exchange doesn't combine");
        let shapes = [Shape { ty, pattern: Pattern::Varying }];
        let olds = self.if_any(mask, &shapes[..usize::from(wants_old)], |this| {
            let bits = this.active_bits(mask);
            let neutral = this.constant(ty, identity(binary, ty));
            let active = this.value(Type::Bool, false, Form::Bits { bits, mostly_full: true });
            let mut total = this.select(active, value, neutral);
            for level in (0..this.lane_count().ilog2()).rev() {
                let other = this.shuffle_xor(total, 1 << level);
                total = this.binary(binary, total, other);
            }
            let total = this.scalar(total);
            let old = this.update(place, op, total);
            let replay = wants_old.then(|| {
                // The lanes' turns are played again on a copy of the element.
                let copy = Place { address: this.staged(STAGED_VALUES - 1, ty, Operand::Integer(0)), is_shared: false };
                this.store_scalar(copy.address, old);
                this.map_each_lane(ty, Turns::in_loop(bits), [value], |this, [value]| this.update(copy, op, value))
            });
            replay.into_iter().collect()
        });
        olds.first().copied()
    }

    /// What an element becomes.
    fn updated(&mut self, op: Atomic, ty: Type, old: Operand, value: Operand) -> Operand {
        match op.as_binary() {
            None => value,
            Some(op) if ty.is_integer() => self.scalar_binary(op, ty, old, value),
            Some(op) => {
                let [old, value] = [old, value].map(|scalar| self.target.splat(Width::of(ty), scalar));
                let new = self.target.binary(op, ty, old, value);
                self.target.first_lane(Width::of(ty), new)
            }
        }
    }

    /// Gives the old value.
    fn update(&mut self, place: Place, op: Atomic, value: Operand) -> Operand {
        let address = place.address;
        let ty = Type::of(place.address.element.dtype);
        if place.is_shared && op == Atomic::Add && ty.is_integer() {
            return self.locked(Op::FetchAdd(address.element), address, value, None);
        }
        let old = self.load_scalar(address);
        if !place.is_shared {
            if op == Atomic::Add && ty.is_float() {
                self.change_scalar(Op::AddFloat, address, value);
            } else {
                let new = self.updated(op, ty, old, value);
                self.store_scalar(address, new);
            }
            return old;
        }
        // An update that changes nothing is only a load, which leaves the cache line shared.
        let word = Shape { ty: ty.unsigned(), pattern: Pattern::Uniform };
        let differ = |a, b| Condition(Test::Scalar(Compare::Ne, word.ty), [a, b]);
        let attempt = |this: &mut Self, state: &[Value]| {
            let old = this.scalar(state[0]);
            let new = this.updated(op, ty, old, value);
            let exchange = |this: &mut Self| {
                let seen = this.compare_exchange(place, old, new);
                Values::from_elem(this.scalar_value(word.ty, seen), 1)
            };
            let seen = this.choose(differ(old, new), &[word], exchange, |_| Values::from_elem(state[0], 1))[0];
            (differ(this.scalar(seen), old), seen)
        };
        let old = self.scalar_value(word.ty, old);
        let seen = std::cell::Cell::new(None);
        let head = |this: &mut Self, state: &[Value]| {
            let (failed, now) = attempt(this, state);
            seen.set(Some(now));
            failed
        };
        let last = self.repeat(&[word], &[old], head, |_, _| seen.get().into_iter().collect());
        self.scalar(last[0])
    }

    /// Gives the old value.
    fn compare_exchange(&mut self, Place { address, is_shared }: Place, expected: Operand, value: Operand) -> Operand {
        if is_shared {
            return self.locked(Op::CompareExchange(address.element), address, value, Some(expected));
        }
        let old = self.load_scalar(address);
        let ty = Type::of(address.element.dtype);
        let new = self.scalar_select(Condition(Test::Scalar(Compare::Eq, ty), [old, expected]), value, old);
        self.store_scalar(address, new);
        old
    }

    fn locked(&mut self, op: Op<T::Native>, address: Address, value: Operand, expected: Option<Operand>) -> Operand {
        let result = Operand::Reg(self.function().new_reg(Class::General));
        let inputs = address.operands.into_iter().chain([value]).chain(expected).map(|input| Role::Any.of(input));
        self.function().push(op, std::iter::once(Role::EarlyDef.of(result)).chain(inputs));
        result
    }
}
