//! Encodes the instructions on general registers. Their inputs may be anywhere, and any may share the result's register.

use frit_ir::{Binary, Compare, Type};

use super::assembler::*;
use super::opcodes::*;
use crate::simd::{Class, Operand, Width};

/// In a bit field or a bitwise immediate, it makes the operation one on 64 bits.
const WIDE_FIELD: u32 = 1 << 22;

fn general(register: Register) -> Operand {
    Operand::Physical(Class::General, register)
}

fn less(ty: Type) -> Flags {
    if ty.is_signed() { Flags::LESS } else { Flags::BELOW }
}

/// The bits of a bitwise instruction's immediate, if its ones are one run, which may wrap around.
pub(super) fn run_immediate(width: Width, value: i64) -> Option<u32> {
    let len = 8 * width.bytes() as u32;
    let pattern = width.pick((value as u64 & 0xffff_ffff) * 0x1_0000_0001, value as u64);
    let starts = pattern & !pattern.rotate_left(1);
    let fields = || ((len - starts.trailing_zeros()) % len) << 16 | (pattern.count_ones() * len / 64 - 1) << 10;
    (starts.count_ones() == 64 / len).then(|| fields() | width.pick(0, WIDE_FIELD))
}

impl Assembler {
    pub fn move_scalar(&mut self, to: Register, from: Register) {
        if to != from {
            self.emit(of_scalars(SCALAR_ORR, Width::W64), [to, ZERO, from]);
        }
    }

    /// Leaves the flags alone.
    pub fn copy_scalar(&mut self, to: Register, from: Operand) {
        match from {
            Operand::Physical(_, from) => self.move_scalar(to, from),
            Operand::Integer(value) => self.move_integer(to, value),
            _ => self.access(Access::scalar(true, 8), to, Address::of(from)),
        }
    }

    /// The register that an operand is in, or else `temporary`, loaded with it.
    pub fn in_register(&mut self, operand: Operand, temporary: Register) -> Register {
        let register = if let Operand::Physical(_, own) = operand { own } else { temporary };
        self.copy_scalar(register, operand);
        register
    }

    /// The same, with the temporaries in order.
    pub fn in_registers<const N: usize>(&mut self, operands: [Operand; N]) -> [Register; N] {
        std::array::from_fn(|nth| self.in_register(operands[nth], TEMPORARIES[nth]))
    }

    /// Gives the condition under which the comparison holds.
    pub fn compare(&mut self, op: Compare, ty: Type, a: Operand, b: Operand) -> Flags {
        let width = Width::of(ty);
        let a = self.in_register(a, TEMPORARIES[0]);
        let constant = if let Operand::Integer(value) = b { Some(width.wrap(value)) } else { None };
        match constant.and_then(|value| Some((value, sum_immediate(value.unsigned_abs())?))) {
            Some((value, immediate)) => {
                let opcode = if value < 0 { ADDS_IMMEDIATE } else { SUBS_IMMEDIATE };
                self.emit(of_scalars(opcode, width) | immediate, [ZERO, a]);
            }
            None => {
                let is_all = b == self.all_lanes && width == Width::W32;
                let b = if is_all { ALL_LANES } else { self.in_register(b, TEMPORARIES[1]) };
                self.emit(of_scalars(SCALAR_SUBS, width), [ZERO, a, b]);
            }
        }
        match op {
            Compare::Eq => Flags::EQUAL,
            Compare::Ne => !Flags::EQUAL,
            Compare::Lt => less(ty),
            Compare::Le if ty.is_signed() => Flags::LESS_OR_EQUAL,
            Compare::Le => Flags::BELOW_OR_EQUAL,
        }
    }

    pub fn test_nonzero(&mut self, register: Register) -> Flags {
        self.compare(Compare::Ne, Type::U64, general(register), Operand::Integer(0))
    }

    /// Gives the condition under which some lane's bit is clear. It may overwrite the second temporary, and no other.
    pub fn test_partial(&mut self, bits: Operand) -> Flags {
        let bits = self.in_register(bits, TEMPORARIES[1]);
        self.emit(SCALAR_SUBS, [ZERO, bits, ALL_LANES]);
        !Flags::EQUAL
    }

    pub fn select(&mut self, flags: Flags, result: Register, [then, otherwise]: [Register; 2]) {
        self.emit(of_scalars(CSEL, Width::W64) | flags.0 << 12, [result, then, otherwise]);
    }

    pub fn scalar(&mut self, op: Binary, ty: Type, result: Register, a: Operand, b: Operand) {
        let commutes = !matches!(op, Binary::Sub | Binary::Div | Binary::Shl | Binary::Shr);
        let (a, b) = if commutes && matches!(a, Operand::Integer(_)) { (b, a) } else { (a, b) };
        let width = Width::of(ty);
        let a = self.in_register(a, TEMPORARIES[0]);
        if let Operand::Integer(value) = b
            && self.with_immediate(op, ty, result, a, width.wrap(value)).is_some()
        {
            return;
        }
        let registers = [result, a, self.in_register(b, TEMPORARIES[1])];
        let opcode = match op {
            Binary::Add => SCALAR_ADD,
            Binary::Sub => SCALAR_SUB,
            Binary::Mul => SCALAR_MUL,
            Binary::And => SCALAR_AND,
            Binary::Or => SCALAR_ORR,
            Binary::Xor => SCALAR_EOR,
            Binary::Shl => LSLV,
            Binary::Shr if ty.is_signed() => ASRV,
            Binary::Shr => LSRV,
            Binary::Div if ty.is_signed() => SDIV,
            Binary::Div => UDIV,
            Binary::MulHigh if width == Width::W64 => UMULH,
            Binary::MulHigh => {
                self.emit(SCALAR_UMULL, registers);
                return self.shift(Binary::Shr, Type::U64, result, result, 32);
            }
            Binary::Min | Binary::Max => unreachable!("{op:?} is lowered to a select"),
        };
        self.emit(of_scalars(opcode, width), registers);
    }

    /// Encodes an operation with a constant, if that has a form of its own.
    fn with_immediate(&mut self, op: Binary, ty: Type, result: Register, a: Register, value: i64) -> Option<()> {
        let width = Width::of(ty);
        let bitwise = |opcode| Some(of_scalars(opcode, width) | run_immediate(width, value)?);
        match op {
            Binary::Add => self.add_integer(width, result, a, value),
            Binary::Sub => self.add_integer(width, result, a, value.wrapping_neg()),
            Binary::Shl | Binary::Shr => self.shift(op, ty, result, a, value as u32 % ty.bits()),
            Binary::And => self.emit(bitwise(AND_IMMEDIATE)?, [result, a]),
            Binary::Or => self.emit(bitwise(ORR_IMMEDIATE)?, [result, a]),
            Binary::Xor => self.emit(bitwise(EOR_IMMEDIATE)?, [result, a]),
            _ => return None,
        }
        Some(())
    }

    /// Rotates right, and keeps the bits up to what was bit `last`, extended as the type's sign says.
    fn bit_field(&mut self, ty: Type, registers: [Register; 2], rotation: u32, last: u32) {
        let width = Width::of(ty);
        let opcode = of_scalars(if ty.is_signed() { SBFM } else { UBFM }, width) | width.pick(0, WIDE_FIELD);
        self.emit(opcode | rotation << 16 | last << 10, registers);
    }

    fn shift(&mut self, op: Binary, ty: Type, result: Register, a: Register, count: u32) {
        let bits = ty.bits();
        match op {
            Binary::Shl => self.bit_field(ty.unsigned(), [result, a], (bits - count) % bits, bits - 1 - count),
            _ => self.bit_field(ty, [result, a], count, bits - 1),
        }
    }

    pub fn extend(&mut self, ty: Type, result: Register, a: Operand) {
        let [a] = self.in_registers([a]);
        if ty.is_signed() {
            self.bit_field(Type::I64, [result, a], 0, 31)
        } else {
            self.emit(SCALAR_ORR, [result, ZERO, a])
        }
    }

    pub fn first_lane(&mut self, result: Register, bits: Operand) {
        let [bits] = self.in_registers([bits]);
        self.emit(RBIT, [result, bits]);
        self.emit(CLZ, [result, result]);
    }

    pub fn reverse_lanes(&mut self, result: Register, bits: Operand) {
        let [bits] = self.in_registers([bits]);
        self.emit(RBIT, [result, bits]);
        self.shift(Binary::Shr, Type::U32, result, result, 32 - self.lanes as u32);
    }

    /// Replaces a number of lanes, which may be too many, by their bits. It overwrites the first two temporaries.
    fn first_lanes(&mut self, count: Register) {
        let one = TEMPORARIES[0];
        let is_fewer = self.compare(Compare::Lt, Type::U64, general(count), Operand::Integer(self.lanes as i64));
        self.move_integer(one, 1);
        self.emit(of_scalars(LSLV, Width::W64), [count, one, count]);
        self.add_integer(Width::W64, count, count, -1);
        self.select(is_fewer, count, [count, ALL_LANES]);
    }

    pub fn lane_range(&mut self, ty: Type, offset: i64, inverted: bool, result: Register, limit: Operand) {
        let partial = move |this: &mut Self| {
            // Lane 0 is in the range unless the limit is below the offset, and then so many more are.
            let [_, _, bits, _] = TEMPORARIES;
            this.scalar(Binary::Sub, ty, bits, limit, Operand::Integer(offset));
            this.first_lanes(bits);
            this.emit(SCALAR_ADD, [bits, bits, bits]);
            this.add_integer(Width::W32, bits, bits, 1);
            this.emit(SCALAR_AND, [bits, bits, ALL_LANES]);
            let is_empty = this.compare(Compare::Lt, ty, limit, Operand::Integer(offset));
            this.select(is_empty, result, [ZERO, bits]);
            if inverted {
                this.emit(SCALAR_EOR, [result, result, ALL_LANES]);
            }
        };
        let bound = if inverted { offset } else { offset + self.lanes as i64 - 1 };
        let is_below = self.compare(Compare::Lt, ty, limit, Operand::Integer(bound));
        self.usually(if inverted { !is_below } else { is_below }, partial, |this| this.move_scalar(result, ALL_LANES));
    }

    /// The interval starts at lane `-position` and ends at lane `length - position`, and may wrap around.
    pub fn lane_interval(&mut self, zero_is_all: bool, result: Register, [position, length, room]: [Operand; 3]) {
        let partial = move |this: &mut Self| {
            let [_, _, end, start] = TEMPORARIES;
            this.scalar(Binary::Sub, Type::U64, end, length, position);
            this.scalar(Binary::Sub, Type::U64, start, Operand::Integer(0), position);
            let op = if zero_is_all { Compare::Le } else { Compare::Lt };
            let wraps = this.compare(op, Type::U64, general(end), general(start));
            this.select(wraps, result, [ALL_LANES, ZERO]);
            for bound in [end, start] {
                this.first_lanes(bound);
                this.emit(SCALAR_EOR, [result, result, bound]);
            }
        };
        let has_room = self.compare(Compare::Lt, Type::U64, position, room);
        self.usually(!has_room, partial, |this| this.move_scalar(result, ALL_LANES));
    }
}
