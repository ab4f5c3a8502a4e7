//! Accesses a few elements apart, as to one field of an array of structures. Where every lane is active, whole vectors
//! and shuffles are several times quicker than a gather or a scatter.
//!
//! A load also reads what lies between its elements, which is part of the same memory. A store touches only its own.

use frit_ir::{Compare, Type, Value, Values};

use super::control::Shape;
use super::integers::Affine;
use super::lane_loop::Turns;
use super::lowering::{Condition, Form, Lowering};
use super::memory::Address;
use super::patterns::Pattern;
use super::{Operand, Parts, Target, Test};

impl<T: Target> Lowering<'_, T> {
    /// Runs `full` if every lane is in `bits`, and otherwise `partial`.
    pub fn if_full(
        &mut self,
        bits: Operand,
        shapes: &[Shape],
        full: impl FnOnce(&mut Self) -> Values,
        partial: impl FnOnce(&mut Self) -> Values,
    ) -> Values {
        let ty = self.function().bits_type();
        let all = self.function().all_lanes();
        match bits {
            _ if bits == all => full(self),
            Operand::Integer(_) => partial(self),
            _ => self.choose(Condition(Test::Scalar(Compare::Ne, ty), [bits, all]), shapes, partial, full),
        }
    }

    pub fn steps(&mut self, stride: i64) -> Value {
        self.affine_value(Type::I32, Affine { base: None, constant: 0, stride })
    }

    /// The stride, if each vector in memory has some of the elements, and at least two unless it has only four lanes.
    fn short(&self, address: Address, stride: i64) -> Option<usize> {
        let lanes = self.lanes_per_part(address.width());
        usize::try_from(stride).ok().filter(|&stride| stride <= (lanes / 2).max(lanes.min(4)))
    }

    pub fn load_strided(&mut self, address: Address, stride: i64, bits: Operand) -> Value {
        let ty = Type::of(address.element.dtype);
        let steps = self.steps(stride);
        let Some(stride) = self.short(address, stride) else { return self.gather(address, steps, bits) };
        let shuffled = |this: &mut Self| {
            let lanes = this.lanes_per_part(address.width());
            let firsts = (0..this.lane_count()).step_by(lanes).map(|lane| address.advance((lane * stride) as i64));
            let parts = firsts.map(|first| this.load_spread_part(first, stride)).collect();
            Values::from_elem(this.value(ty, false, Form::Lanes(parts)), 1)
        };
        let gathered = |this: &mut Self| Values::from_elem(this.gather(address, steps, bits), 1);
        self.if_full(bits, &[Shape { ty, pattern: Pattern::Varying }], shuffled, gathered)[0]
    }

    fn load_spread_part(&mut self, address: Address, stride: usize) -> Operand {
        let lanes = self.lanes_per_part(address.width());
        let words = address.width().pick(1, 2);
        // The last vector ends with the last element that is wanted.
        let start = |vector: usize| (vector * lanes).min(stride * (lanes - 1) + 1 - lanes);
        let vectors: Parts =
            (0..stride).map(|vector| self.load_vector(address.advance(start(vector) as i64))).collect();
        self.target.pick(&vectors, &|word| {
            let element = word / words * stride;
            (element / lanes, (element - start(element / lanes)) * words + word % words)
        })
    }

    pub fn store_strided(&mut self, address: Address, stride: i64, bits: Operand, value: Value) {
        let steps = self.steps(stride);
        let Some(stride) = self.short(address, stride).filter(|_| self.target.can_scatter()) else {
            return self.scatter(address, steps, Turns::unrolled(bits), value);
        };
        let shuffled = |this: &mut Self| {
            let lanes = this.lanes_per_part(address.width());
            for (number, part) in this.lanes(value).into_iter().enumerate() {
                this.store_spread_part(address.advance((number * lanes * stride) as i64), stride, part);
            }
            Values::new()
        };
        self.if_full(bits, &[], shuffled, |this| {
            this.scatter(address, steps, Turns::in_loop(bits), value);
            Values::new()
        });
    }

    fn store_spread_part(&mut self, address: Address, stride: usize, part: Operand) {
        let lanes = self.lanes_per_part(address.width());
        let words = address.width().pick(1, 2);
        for start in (0..lanes * stride).step_by(lanes) {
            let spread = self.target.pick(&[part], &|word| (0, (start + word / words) / stride * words + word % words));
            let bits = (0..lanes).filter(|lane| (start + lane) % stride == 0).fold(0, |bits, lane| bits | 1 << lane);
            self.store_consecutive(address.advance(start as i64), Operand::Integer(bits), &[spread], false);
        }
    }
}
