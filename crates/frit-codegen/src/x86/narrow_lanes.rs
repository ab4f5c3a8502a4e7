//! Selects arithmetic on lanes of 8 and 16 bits. x86 neither multiplies nor shifts bytes, so there the two bytes of each 16
//! bits are computed apart.

use frit_ir::Binary::{self, *};
use frit_ir::{DType, Type};
use iced_x86::Code::*;

use super::selection::{Plain, Selector};
use super::{Isa, opcodes};
use crate::simd::Role::{Any, Use};
use crate::simd::{Class, NarrowLanes, Operand, Target, Width};

const LOW_BYTES: Operand = Operand::Splat(0x00ff_00ff_00ff_00ff);
const HIGH_BYTES: Operand = Operand::Splat(0xff00_ff00_ff00_ff00);
const BYTE: Operand = Operand::Integer(8);

impl Selector {
    fn bitwise(&mut self, op: Binary, a: Operand, b: Operand) -> Operand {
        self.arithmetic(op, Type::U32, a, b)
    }

    fn multiply_bytes(&mut self, a: Operand, b: Operand) -> Operand {
        let low = self.narrow_binary(Mul, DType::U16, a, b);
        let low = self.bitwise(And, low, LOW_BYTES);
        let lowered = self.narrow_shift(Shr, DType::U16, a, BYTE);
        let raised = self.bitwise(And, b, HIGH_BYTES);
        let high = self.narrow_binary(Mul, DType::U16, lowered, raised);
        self.bitwise(Or, low, high)
    }

    fn shift_bytes(&mut self, op: Binary, is_signed: bool, a: Operand, count: Operand) -> Operand {
        let word = if is_signed { DType::I16 } else { DType::U16 };
        // One byte of each pair takes in no bits of the other, and only has to be cut out afterwards.
        let (unmixed, other) = if op == Shl { (LOW_BYTES, HIGH_BYTES) } else { (HIGH_BYTES, LOW_BYTES) };
        let both = self.narrow_shift(op, word, a, count);
        let first = self.bitwise(And, both, unmixed);
        let second = if op == Shr && is_signed {
            let raised = self.narrow_shift(Shl, word, a, BYTE);
            let shifted = self.narrow_shift(Shr, word, raised, count);
            self.narrow_shift(Shr, DType::U16, shifted, BYTE)
        } else {
            let alone = self.bitwise(And, a, other);
            self.narrow_shift(op, word, alone, count)
        };
        self.bitwise(Or, first, second)
    }
}

impl NarrowLanes for Selector {
    fn narrow_binary(&mut self, op: Binary, dtype: DType, a: Operand, b: Operand) -> Operand {
        let [a, b] = if op != Sub && a.reg().is_none() { [b, a] } else { [a, b] };
        match opcodes::narrow_binary(self.isa, op, dtype) {
            Some(code) => self.two(Plain::new(code), a, b),
            None => self.multiply_bytes(a, b),
        }
    }

    fn narrow_shift(&mut self, op: Binary, dtype: DType, a: Operand, count: Operand) -> Operand {
        if dtype.size() == 1 {
            return self.shift_bytes(op, dtype.is_signed(), a, count);
        }
        let [by_immediate, by_register] = opcodes::narrow_shift(self.isa, op, dtype.is_signed());
        let a = self.register(a);
        if let Operand::Integer(count) = count {
            return self.plain(Class::Vector, Plain::new(by_immediate).with(count.clamp(0, 16) as u8), [Use.of(a)]);
        }
        let count = self.splat(Width::W64, count);
        let count = self.register(count);
        self.plain(Class::Vector, Plain::new(by_register), [Use.of(a), Use.of(count).low(16)])
    }

    fn narrow_equal(&mut self, size: usize, a: Operand, b: Operand) -> Operand {
        let [a, b] = if a.reg().is_none() { [b, a] } else { [a, b] };
        if self.isa == Isa::Avx2 {
            return self.two(Plain::new([VEX_Vpcmpeqb_ymm_ymm_ymmm256, VEX_Vpcmpeqw_ymm_ymm_ymmm256][size - 1]), a, b);
        }
        // The mask is used at once, so it is never spilled, which would keep only 16 of its bits.
        let a = self.register(a);
        let compare = [EVEX_Vpcmpeqb_kr_k1_zmm_zmmm512, EVEX_Vpcmpeqw_kr_k1_zmm_zmmm512][size - 1];
        let mask = self.plain(Class::Mask, Plain::new(compare), [Use.of(a), Any.of(b)]);
        self.plain(Class::Vector, Plain::new([EVEX_Vpmovm2b_zmm_kr, EVEX_Vpmovm2w_zmm_kr][size - 1]), [Use.of(mask)])
    }

    fn low_bytes(&mut self, halves: [Operand; 2]) -> Operand {
        let [low, high] = halves.map(|half| self.bitwise(And, half, LOW_BYTES));
        let code = self.isa.pick(VEX_Vpackuswb_ymm_ymm_ymmm256, EVEX_Vpackuswb_zmm_k1z_zmm_zmmm512);
        let packed = self.two(Plain::new(code), low, high);
        // Each 16 bytes now have 8 of the one and 8 of the other.
        let half = self.isa.vector_bytes() / 8;
        self.permute(packed, |word| (word % half / 2 * 4 + word / half * 2 + word % 2) as u32)
    }

    fn extend_narrow(&mut self, dtype: DType, vector: Operand, part: usize) -> Operand {
        let bytes = self.isa.vector_bytes() / 4 * dtype.size();
        let vector = self.register(vector);
        let first = match part * bytes {
            0 => vector,
            start if start == self.half_bytes() => self.half(vector, true),
            start => self.permute(vector, |word| (start / 4 + word) as u32),
        };
        self.plain(Class::Vector, Plain::new(opcodes::load(self.isa, dtype)), [Use.of(first).low(bytes.max(16))])
    }
}
