//! Encodes the instructions on general registers. Their inputs may be anywhere, and any may share the result's
//! register. Where the high half of a register can't affect the low one, 32-bit values take the 64-bit instruction.

use frit_ir::{Binary, Compare, Type};
use iced_x86::Code::{self, *};
use iced_x86::OpKind;

use super::Isa;
use super::assembler::{Address, Arg, Assembler, Flags, RAX, RDX};
use crate::simd::{Operand, Test, Width};

/// An instruction's forms with a register or memory, and with an immediate of 8 and of 32 bits.
struct Forms([Code; 3], Width);

const ADD: Forms = Forms([Add_r64_rm64, Add_rm64_imm8, Add_rm64_imm32], Width::W64);
const SUB: Forms = Forms([Sub_r64_rm64, Sub_rm64_imm8, Sub_rm64_imm32], Width::W64);
const AND: Forms = Forms([And_r64_rm64, And_rm64_imm8, And_rm64_imm32], Width::W64);
const OR: Forms = Forms([Or_r64_rm64, Or_rm64_imm8, Or_rm64_imm32], Width::W64);
const XOR: Forms = Forms([Xor_r64_rm64, Xor_rm64_imm8, Xor_rm64_imm32], Width::W64);
const COMPARE: [Forms; 2] = [
    Forms([Cmp_r32_rm32, Cmp_rm32_imm8, Cmp_rm32_imm32], Width::W32),
    Forms([Cmp_r64_rm64, Cmp_rm64_imm8, Cmp_rm64_imm32], Width::W64),
];

fn immediate(operand: Operand) -> Option<i32> {
    if let Operand::Integer(value) = operand { value.try_into().ok() } else { None }
}

fn less(ty: Type) -> Flags {
    if ty.is_signed() { Flags::LESS } else { Flags::BELOW }
}

impl Assembler {
    /// An instruction on operands of one width.
    pub fn sized<const N: usize>(&mut self, code: Code, width: Width, operands: [Operand; N]) {
        let args = operands.map(|operand| self.place(operand, width.bytes(), None));
        self.emit(code, &args);
    }

    fn wide<const N: usize>(&mut self, code: Code, operands: [Operand; N]) {
        self.sized(code, Width::W64, operands);
    }

    /// Leaves the flags alone.
    pub fn copy_scalar(&mut self, to: Operand, from: Operand) {
        match (to, from) {
            _ if to == from => {}
            (Operand::Spilled(..), _) => self.wide(Mov_rm64_r64, [to, from]),
            (_, Operand::Integer(value)) => {
                let (code, bytes, kind) = match (u32::try_from(value), i32::try_from(value)) {
                    (Ok(_), _) => (Mov_r32_imm32, 4, OpKind::Immediate32),
                    (_, Ok(_)) => (Mov_rm64_imm32, 8, OpKind::Immediate32to64),
                    _ => (Mov_r64_imm64, 8, OpKind::Immediate64),
                };
                self.emit(code, &[Arg::Reg(self.register(to, bytes)), Arg::Imm(kind, value)]);
            }
            _ => self.wide(Mov_r64_rm64, [to, from]),
        }
    }

    /// The register that an operand is in, or else `temporary`, loaded with it.
    pub fn in_register(&mut self, operand: Operand, temporary: Operand) -> Operand {
        let register = if let Operand::Physical(..) = operand { operand } else { temporary };
        self.copy_scalar(register, operand);
        register
    }

    /// `a op= b`. Unless `b` is an immediate, `a` must be a register.
    fn update(&mut self, Forms([plain, short, long], width): &Forms, a: Operand, b: Operand) {
        let Some(value) = immediate(b) else { return self.sized(*plain, *width, [a, b]) };
        let (code, kind) = match i8::try_from(value) {
            Ok(_) => (short, width.pick(OpKind::Immediate8to32, OpKind::Immediate8to64)),
            Err(_) => (long, width.pick(OpKind::Immediate32, OpKind::Immediate32to64)),
        };
        let a = self.place(a, width.bytes(), None);
        self.emit(*code, &[a, Arg::Imm(kind, value.into())]);
    }

    pub fn compare(&mut self, width: Width, a: Operand, b: Operand) {
        let a = if immediate(b).is_some() { a } else { self.in_register(a, RAX) };
        self.update(&COMPARE[width as usize], a, b);
    }

    /// Makes a test, and gives the condition under which it holds.
    pub fn test(&mut self, test: Test, a: Operand, b: Operand) -> Flags {
        match test {
            Test::Scalar(op, ty) => {
                self.compare(Width::of(ty), a, b);
                match op {
                    Compare::Eq => Flags::EQUAL,
                    Compare::Ne => !Flags::EQUAL,
                    Compare::Lt => less(ty),
                    Compare::Le if ty.is_signed() => Flags::LESS_OR_EQUAL,
                    Compare::Le => Flags::BELOW_OR_EQUAL,
                }
            }
            Test::AnyLane(width) => {
                let on_masks = width.pick(VEX_Kortestw_kr_kr, VEX_Kortestb_kr_kr);
                self.wide(if self.isa == Isa::Avx2 { VEX_Vtestps_ymm_ymmm256 } else { on_masks }, [a, b]);
                !Flags::EQUAL
            }
        }
    }

    /// Gives the condition under which some lane's bit is clear.
    pub fn test_partial(&mut self, bits: Operand) -> Flags {
        self.compare(self.all_lanes.1, bits, self.all_lanes.0);
        !Flags::EQUAL
    }

    pub fn select(&mut self, flags: Flags, result: Operand, then: Operand, otherwise: Operand) {
        let (flags, moved, kept) = if result == then { (!flags, otherwise, then) } else { (flags, then, otherwise) };
        self.copy_scalar(result, kept);
        self.wide(flags.conditional_move(), [result, moved]);
    }

    pub fn scalar(&mut self, op: Binary, ty: Type, result: Operand, a: Operand, b: Operand) {
        let width = Width::of(ty);
        match op {
            Binary::Shl | Binary::Shr => return self.shift(op, ty, result, a, b),
            Binary::Div => return self.divide(ty, result, a, b),
            Binary::MulHigh => {
                self.copy_scalar(RAX, a);
                self.sized(width.pick(Mul_rm32, Mul_rm64), width, [b]);
                return self.copy_scalar(result, RDX);
            }
            _ => {}
        }
        let (a, b) = if result == b && op != Binary::Sub { (b, a) } else { (a, b) };
        if op == Binary::Add && result != a && matches!(a, Operand::Physical(..)) {
            let base = self.register(a, 8);
            match (immediate(b), b) {
                (Some(value), _) => return self.load_address(result, Address::at(base, value.into())),
                (_, Operand::Physical(..)) => {
                    return self.load_address(result, Address::at(base, 0).indexed(self.register(b, 8), 1));
                }
                _ => {}
            }
        }
        let work = if result == b && result != a { RAX } else { result };
        self.copy_scalar(work, a);
        match op {
            Binary::Add => self.update(&ADD, work, b),
            Binary::Sub => self.update(&SUB, work, b),
            Binary::And => self.update(&AND, work, b),
            Binary::Or => self.update(&OR, work, b),
            Binary::Xor => self.update(&XOR, work, b),
            Binary::Mul => self.wide(Imul_r64_rm64, [work, b]),
            _ => unreachable!("{op:?} is lowered to a select"),
        }
        self.copy_scalar(result, work);
    }

    pub fn load_address(&mut self, result: Operand, memory: Address) {
        self.emit(Lea_r64_m, &[Arg::Reg(self.register(result, 8)), Arg::Mem(memory)]);
    }

    fn shift(&mut self, op: Binary, ty: Type, result: Operand, a: Operand, count: Operand) {
        let (width, [constant, variable]) = match ty {
            _ if op == Binary::Shl => (Width::W64, [Shl_rm64_imm8, VEX_Shlx_r64_rm64_r64]),
            Type::I32 => (Width::W32, [Sar_rm32_imm8, VEX_Sarx_r32_rm32_r32]),
            Type::I64 => (Width::W64, [Sar_rm64_imm8, VEX_Sarx_r64_rm64_r64]),
            Type::U32 => (Width::W32, [Shr_rm32_imm8, VEX_Shrx_r32_rm32_r32]),
            _ => (Width::W64, [Shr_rm64_imm8, VEX_Shrx_r64_rm64_r64]),
        };
        if let Operand::Integer(count) = count {
            self.copy_scalar(result, a);
            return self.emit(constant, &[Arg::Reg(self.register(result, width.bytes())), Arg::byte(count as u8)]);
        }
        let count = self.in_register(count, RAX);
        self.sized(variable, width, [result, a, count]);
    }

    /// Division by 0, and signed division by -1, could trap. They negate instead, which is right for the latter.
    fn divide(&mut self, ty: Type, result: Operand, a: Operand, b: Operand) {
        let width = Width::of(ty);
        let signed = Operand::Integer(ty.is_signed().into());
        self.copy_scalar(RAX, a);
        self.scalar(Binary::Add, ty, RDX, b, signed);
        self.compare(width, RDX, signed);
        let negate = |this: &mut Self| this.wide(Neg_rm64, [RAX]);
        self.usually(Flags::BELOW_OR_EQUAL, negate, |this| {
            if ty.is_signed() {
                this.emit(width.pick(Cdq, Cqo), &[]);
                this.sized(width.pick(Idiv_rm32, Idiv_rm64), width, [b]);
            } else {
                this.copy_scalar(RDX, Operand::Integer(0));
                this.sized(width.pick(Div_rm32, Div_rm64), width, [b]);
            }
        });
        self.copy_scalar(result, RAX);
    }

    pub fn extend(&mut self, ty: Type, result: Operand, a: Operand) {
        let (code, bytes) = if ty.is_signed() { (Movsxd_r64_rm32, 8) } else { (Mov_r32_rm32, 4) };
        let args = [self.place(result, bytes, None), self.place(a, 4, None)];
        self.emit(code, &args);
    }

    pub fn lane_range(&mut self, ty: Type, offset: i64, inverted: bool, result: Operand, limit: Operand) {
        let width = Width::of(ty);
        let last = self.lanes as i64 - 1;
        let all = self.all_lanes.0;
        let partial = move |this: &mut Self| {
            let done = this.label();
            this.copy_scalar(RDX, Operand::Integer(0));
            this.compare(width, limit, Operand::Integer(offset));
            this.jump(Some(less(ty)), done);
            this.scalar(Binary::Sub, ty, RAX, limit, Operand::Integer(offset));
            this.compare(width, RAX, Operand::Integer(last));
            this.select(Flags::BELOW, RAX, RAX, Operand::Integer(last));
            this.shift(Binary::Shl, ty, RDX, Operand::Integer(2), RAX);
            this.update(&SUB, RDX, Operand::Integer(1));
            this.bind(done);
            if inverted {
                this.update(&XOR, RDX, all);
            }
            this.copy_scalar(result, RDX);
        };
        self.compare(width, limit, Operand::Integer(if inverted { offset } else { offset + last }));
        self.usually(if inverted { !less(ty) } else { less(ty) }, partial, |this| this.copy_scalar(result, all));
    }

    /// The interval starts at lane `-position` and ends at lane `length - position`, and may wrap around.
    pub fn lane_interval(&mut self, zero_is_all: bool, result: Operand, [position, length, room]: [Operand; 3]) {
        let all = self.all_lanes.0;
        let zero = Operand::Integer(0);
        let most = Operand::Integer(64);
        let partial = move |this: &mut Self| {
            this.scalar(Binary::Sub, Type::U64, RAX, length, position);
            this.scalar(Binary::Sub, Type::U64, RDX, zero, position);
            this.compare(Width::W64, RAX, RDX);
            this.select(if zero_is_all { Flags::BELOW_OR_EQUAL } else { Flags::BELOW }, result, all, zero);
            for bound in [RAX, RDX] {
                this.compare(Width::W64, bound, most);
                this.select(Flags::BELOW, bound, bound, most);
                this.wide(VEX_Bzhi_r64_rm64_r64, [bound, all, bound]);
                this.update(&XOR, result, bound);
            }
        };
        self.compare(Width::W64, position, room);
        self.usually(!Flags::BELOW, partial, |this| this.copy_scalar(result, all));
    }

    pub fn reverse_lanes(&mut self, result: Operand, bits: Operand) {
        let reverse = move |this: &mut Self| {
            this.copy_scalar(RAX, bits);
            this.wide(Bswap_r64, [RAX]);
            for (distance, low) in [(4, 0x0f), (2, 0x33), (1, 0x55)] {
                let [distance, low] = [distance, low * 0x0101_0101_0101_0101].map(Operand::Integer);
                this.shift(Binary::Shr, Type::U64, RDX, RAX, distance);
                [RAX, RDX].into_iter().for_each(|half| this.update(&AND, half, low));
                this.shift(Binary::Shl, Type::U64, RAX, RAX, distance);
                this.update(&OR, RAX, RDX);
            }
            this.shift(Binary::Shr, Type::U64, result, RAX, Operand::Integer(64 - this.lanes as i64));
        };
        let partial = self.test_partial(bits);
        self.usually(partial, reverse, |this| this.copy_scalar(result, bits));
    }
}
