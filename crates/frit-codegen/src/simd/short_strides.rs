//! Accesses a few elements apart, as to one field of an array of structures. Where every lane is active, whole vectors
//! and shuffles are several times quicker than a gather or a scatter.
//!
//! A load also reads what lies between its elements, which is part of the same memory. A store touches only its own.

use frit_ir::{Compare, Stmt, Type, Value, Values};

use super::control::Shape;
use super::integers::Affine;
use super::lowering::{Condition, Form, Lowering};
use super::memory::Address;
use super::patterns::Pattern;
use super::{Class, Op, Operand, Parts, Role, Target, Test};

impl<T: Target> Lowering<'_, T> {
    /// Runs `full` if every lane is in `bits`, and otherwise `partial`.
    pub fn if_full(
        &mut self,
        bits: Operand,
        shapes: &[Shape],
        full: impl FnOnce(&mut Self) -> Values,
        partial: impl FnOnce(&mut Self) -> Values,
    ) -> Values {
        let (ty, all) = (self.function().bits_type(), self.function().all_lanes());
        match bits {
            _ if bits == all => full(self),
            Operand::Integer(_) => partial(self),
            _ => self.choose(Condition(Test::Scalar(Compare::Ne, ty), [bits, all]), shapes, partial, full),
        }
    }

    fn steps(&mut self, stride: i64) -> Value {
        self.affine_value(Type::I32, Affine { base: None, constant: 0, stride })
    }

    /// The stride, if each vector in memory has at least two of the elements.
    fn short(&self, address: Address, stride: i64) -> Option<usize> {
        usize::try_from(stride).ok().filter(|stride| 2 * stride <= self.lanes_per_part(address.width()))
    }

    pub fn load_strided(&mut self, address: Address, stride: i64, bits: Operand) -> Value {
        let (ty, steps) = (Type::of(address.element.dtype), self.steps(stride));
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
        let (lanes, words) = (self.lanes_per_part(address.width()), address.width().pick(1, 2));
        // The last vector ends with the last element that is wanted.
        let start = |vector: usize| (vector * lanes).min(stride * (lanes - 1) + 1 - lanes);
        let load = |vector| {
            let (address, all) = (address.advance(start(vector) as i64), self.function().all_lanes());
            let result = Operand::Reg(self.function().new_reg(Class::Vector));
            self.transfer(address, all, &[result], Role::Def, |element, first_lane| Op::Load { element, first_lane });
            result
        };
        let vectors: Parts = (0..stride).map(load).collect();
        self.target.pick(&vectors, &|word| {
            let element = word / words * stride;
            (element / lanes, (element - start(element / lanes)) * words + word % words)
        })
    }

    pub fn store_strided(&mut self, address: Address, stride: i64, bits: Operand, value: Value) {
        let steps = self.steps(stride);
        let Some(stride) = self.short(address, stride).filter(|_| self.target.can_scatter()) else {
            return self.scatter(address, steps, bits, value);
        };
        let shuffled = |this: &mut Self| {
            let lanes = this.lanes_per_part(address.width());
            for (number, part) in this.lanes(value).into_iter().enumerate() {
                this.store_spread_part(address.advance((number * lanes * stride) as i64), stride, part);
            }
            Values::new()
        };
        self.if_full(bits, &[], shuffled, |this| {
            this.scatter(address, steps, bits, value);
            Values::new()
        });
    }

    /// If the statements start with stores to all the fields of neighbouring structures, in order, makes them as whole
    /// vectors and gives their number.
    pub fn store_fields(&mut self, stmts: &[Stmt]) -> Option<usize> {
        let [Stmt::Store { access, streaming, .. }, Stmt::Store { .. }, ..] = *stmts else { return None };
        let (first, origin) = (self.regular(access.index)?, self.origin(access, 0));
        let count = self.short(origin, first.stride).filter(|&count| count > 1)?;
        let field = |(nth, stmt): (usize, &Stmt)| {
            let Stmt::Store { access: own, values, .. } = stmt else { return None };
            let index = self.regular(own.index)?;
            let follows = (index.base, index.stride, index.constant.wrapping_sub(first.constant))
                == (first.base, first.stride, nth as i64);
            (follows && (own.memory, own.mask, values.len()) == (access.memory, access.mask, 1)).then(|| values[0])
        };
        let fields: Values = stmts.get(..count)?.iter().enumerate().map(field).collect::<Option<_>>()?;
        let fields: Values = fields.into_iter().map(|field| self.storable(field)).collect();
        let (address, bits) = (self.locate(origin, self.held(access.index).ty, first), self.active_bits(access.mask));
        let interleaved = |this: &mut Self| {
            this.store_interleaved(address, &fields, streaming);
            Values::new()
        };
        self.if_full(bits, &[], interleaved, |this| {
            let steps = this.steps(first.stride);
            (0..).zip(&fields).for_each(|(nth, &field)| this.scatter(address.advance(nth), steps, bits, field));
            Values::new()
        });
        Some(count)
    }

    fn store_interleaved(&mut self, address: Address, fields: &[Value], streaming: bool) {
        let (lanes, words) = (self.lanes_per_part(address.width()), address.width().pick(1, 2));
        let (count, part_count, all) = (fields.len(), self.part_count(address.width()), self.function().all_lanes());
        let fields: Vec<Parts> = fields.iter().map(|&field| self.lanes(field)).collect();
        for nth in 0..count {
            let vector = |number: usize| {
                let sources: Parts = fields.iter().map(|parts| parts[number / count]).collect();
                self.target.pick(&sources, &|word| {
                    let element = number % count * lanes + word / words;
                    (element % count, element / count * words + word % words)
                })
            };
            let vectors: Parts = (nth * part_count..(nth + 1) * part_count).map(vector).collect();
            self.store_consecutive(address.advance((nth * self.lane_count()) as i64), all, &vectors, streaming);
        }
    }

    fn store_spread_part(&mut self, address: Address, stride: usize, part: Operand) {
        let (lanes, words) = (self.lanes_per_part(address.width()), address.width().pick(1, 2));
        for start in (0..lanes * stride).step_by(lanes) {
            let spread = self.target.pick(&[part], &|word| (0, (start + word / words) / stride * words + word % words));
            let bits = (0..lanes).filter(|lane| (start + lane) % stride == 0).fold(0, |bits, lane| bits | 1 << lane);
            self.store_consecutive(address.advance(start as i64), Operand::Integer(bits), &[spread], false);
        }
    }
}
