//! Random atomics. Where work-items contend, what they leave doesn't depend on the order of their turns.

use super::Generator;
use super::memory::Cell;
use crate::{Atomic, MemoryId, Type, Uniformity, Value};

const TYPES: [Type; 6] = [Type::I32, Type::I64, Type::U32, Type::U64, Type::F32, Type::F64];
/// Float operands are whole and below this, so that every sum is exact.
const FLOAT_OPERANDS: u32 = 4;

impl Generator<'_> {
    pub(super) fn atomic(&mut self) {
        let ty = self.choose(&TYPES);
        match self.rng.u32(..3) {
            0 => self.own_atomics(ty),
            1 if self.scope.control <= Uniformity::Group => self.local_atomics(ty),
            _ => {
                let len = self.choose(&[1, 5, self.items() + 3]);
                let (memory, start) = self.stretch(ty.dtype(), len, 1);
                if ty.is_float() {
                    let buffer = self.buffers.iter_mut().find(|buffer| buffer.memory == memory).expect("it has grown");
                    buffer.elements[start as usize..].fill(0);
                }
                self.contend(ty, memory, start, len);
            }
        }
    }

    /// Any effects, on an element that no other work-item touches.
    fn own_atomics(&mut self, ty: Type) {
        let b = self.b;
        let level = Uniformity::Varying;
        let Cell { memory, index, .. } = self.own_cell(ty.dtype(), 1);
        for _ in 0..self.rng.u32(1..=3) {
            let mask = self.any_mask(level);
            let value = self.exact_operand(ty, level);
            let index = self.wild_where_masked(index, mask);
            let old = match self.rng.u32(..6) {
                0 => b.atomic_load(memory, index, mask),
                1 => {
                    b.atomic_store(memory, index, mask, value);
                    continue;
                }
                _ if ty.is_float() => b.atomic(Atomic::Exchange, memory, index, mask, value),
                2..=3 => {
                    let right = b.load(memory, index, mask);
                    let wrong = self.exact_operand(ty, level);
                    b.compare_exchange(memory, index, mask, b.select(self.condition(level), right, wrong), value)
                }
                _ => b.atomic(self.choose(Atomic::ALL), memory, index, mask, value),
            };
            self.offer(old, level, false);
        }
    }

    fn local_atomics(&mut self, ty: Type) {
        let b = self.b;
        let size = self.group_size;
        let Some(memory) = self.local(ty.dtype(), size) else { return };
        let first = if ty.is_float() { b.float(ty, 0.0) } else { self.exact_operand(ty, Uniformity::Varying) };
        b.store(memory, b.local_id(), None, first);
        b.barrier();
        if ty.is_integer() && self.one_in(3) {
            // Whoever wins, an element changes once.
            let expected = b.load(memory, b.int(Type::I32, 0), None);
            b.barrier();
            let index = b.and(b.local_id(), b.int(Type::I32, self.choose(&[0, 3, -1])));
            b.compare_exchange(memory, index, self.any_mask(Uniformity::Varying), expected, b.not(expected));
        } else {
            self.contend(ty, memory, 0, size);
        }
        b.barrier();
        self.offer(b.load(memory, b.local_id(), None), Uniformity::Varying, false);
    }

    /// Updates `len` elements by an operation that commutes. The old values are checked by a sum that telescopes: that
    /// of the differences between the squares of an element after and before each turn.
    fn contend(&mut self, ty: Type, memory: MemoryId, start: u32, len: u32) {
        let b = self.b;
        let level = self.any_level();
        let op = self.choose_where(Atomic::ALL, |op| op == Atomic::Add || (ty.is_integer() && op != Atomic::Exchange));
        let index = self.any_index(level, len);
        let mask = self.any_mask(Uniformity::Varying);
        let value_level = self.any_level();
        let index = self.wild_where_masked(b.add(index, b.int(b.type_of(index), start.into())), mask);
        let value = match ty.is_float() {
            true => b.convert(ty, self.below(Type::I32, value_level, FLOAT_OPERANDS)),
            false => self.operand(ty, value_level).value,
        };
        let old = b.atomic(op, memory, index, mask, value);
        if self.rng.bool() {
            let square = |x: Value| {
                let x = b.convert(ty.signed(), x);
                b.mul(x, x)
            };
            let new = b.binary(op.as_binary().expect("it is no exchange"), old, value);
            let (sums, at) = self.stretch(ty.signed().dtype(), 1, 1);
            b.atomic(Atomic::Add, sums, b.int(Type::I32, at.into()), mask, b.sub(square(new), square(old)));
        }
    }
}
