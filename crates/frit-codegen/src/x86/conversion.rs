//! Selects conversions between types. Those that AVX2 lacks are composed of exact steps and one rounding.
//!
//! Most rest on this: an `f64` from 2^52 up to 2^53 has a unit of 1, so its low bits are an integer.

use frit_ir::Binary::*;
use frit_ir::Type::{self, *};
use frit_ir::Unary;
use iced_x86::Code::*;

use super::selection::{Native, Plain, Selector};
use super::{Isa, opcodes};
use crate::simd::Role::{self, Any};
use crate::simd::{Class, Op, Operand, Target, Width, rounds_like_f32};

const TWO_32: f64 = (1u64 << 32) as f64;
const TWO_52: f64 = (1u64 << 52) as f64;
const TWO_63: f64 = (1u64 << 63) as f64;

fn double(value: f64) -> Operand {
    Operand::Splat(value.to_bits())
}

fn single(value: f32) -> Operand {
    Operand::splat(Width::W32, value.to_bits().into())
}

impl Selector {
    /// Converts between an integer and a float of one width.
    pub fn convert_alike(&mut self, from: Type, to: Type, a: Operand) -> Operand {
        if let Some(code) = opcodes::conversion(self.isa, from, to) {
            return self.one(Plain::lanewise(code, Width::of(from)), a);
        }
        match from {
            U32 => {
                let high = self.shift(Shr, U32, a, 16);
                let low = self.arithmetic(And, U32, a, Operand::splat(Width::W32, 0xffff));
                let [high, low] = [high, low].map(|digit| self.convert_alike(I32, F32, digit));
                self.mul_add(Width::W32, [high, single(65536.0), low])
            }
            F32 => {
                // From 2^31 on, the signed conversion gives just the top bit, and the rest is `excess`.
                let excess = self.arithmetic(Sub, F32, a, single(2_147_483_648.0));
                let [signed, excess] = [a, excess].map(|x| self.convert_alike(F32, I32, x));
                let overflowed = self.shift(Shr, I32, signed, 31);
                let excess = self.arithmetic(And, U32, excess, overflowed);
                self.arithmetic(Or, U32, signed, excess)
            }
            F64 => {
                let whole = self.float_unary(Unary::Trunc, F64, a);
                let scaled = self.arithmetic(Mul, F64, whole, double(1.0 / TWO_32));
                let high = self.float_unary(Unary::Floor, F64, scaled);
                let low = self.mul_add(Width::W64, [high, double(-TWO_32), whole]);
                let [high, low] = [high, low].map(|digit| self.low_bits(digit));
                let high = self.shift(Shl, U64, high, 32);
                self.blend_words(low, high)
            }
            _ => {
                // Each digit goes under an exponent that gives it its weight. A signed high digit is made positive.
                let bias = TWO_52 * TWO_32 + if from == I64 { TWO_63 } else { 0.0 };
                let high = self.shift(Shr, U64, a, 32);
                let high = self.arithmetic(Xor, U64, high, double(bias));
                let high = self.arithmetic(Sub, F64, high, double(bias + TWO_52));
                let low = self.blend_words(a, double(TWO_52));
                self.arithmetic(Add, F64, high, low)
            }
        }
    }

    /// A vector whose low 32 bits of each 64 are those of a small whole `f64`, in two's complement.
    fn low_bits(&mut self, whole: Operand) -> Operand {
        self.arithmetic(Add, F64, whole, double(1.5 * TWO_52))
    }

    /// Of each 64 bits, the low 32 from one vector and the high 32 from another.
    fn blend_words(&mut self, low: Operand, high: Operand) -> Operand {
        self.two(Plain::new(VEX_Vpblendd_ymm_ymm_ymmm256_imm8).with(0b1010_1010), low, high)
    }

    pub fn widen_low_half(&mut self, from: Type, to: Type, half: Operand) -> Operand {
        if let Some(code) = opcodes::conversion(self.isa, from, to) {
            return self.plain(Class::Vector, Plain::new(code), [Any.of(half).low(self.half_bytes())]);
        }
        if from == F32 {
            let wide = self.widen_low_half(F32, F64, half);
            return self.convert_alike(F64, to, wide);
        }
        let wide = self.widen_low_half(U32, U64, half);
        let biased = self.arithmetic(Or, U64, wide, double(TWO_52));
        self.arithmetic(Sub, F64, biased, double(TWO_52))
    }

    pub fn narrow_pair(&mut self, from: Type, to: Type, halves: [Operand; 2]) -> Operand {
        if let Some(code) = opcodes::conversion(self.isa, from, to) {
            let halves = halves.map(|half| self.partial(self.half_bytes(), Plain::new(code), Any.of(half)));
            return self.join(halves);
        }
        if to == F32 {
            let halves = halves.map(|half| rounds_like_f32(self, from, half));
            return self.narrow_pair(F64, F32, halves);
        }
        let [low, high] = halves.map(|half| match from {
            F64 => {
                let whole = self.float_unary(Unary::Trunc, F64, half);
                self.low_bits(whole)
            }
            _ => half,
        });
        if self.isa == Isa::Avx2 {
            let even_words = self.two(Plain::new(VEX_Vshufps_ymm_ymm_ymmm256_imm8).with(0b10_00_10_00), low, high);
            return self.one(Plain::new(VEX_Vpermq_ymm_ymmm256_imm8).with(0b11_01_10_00), even_words);
        }
        let even_words = self.lanes(|index| 2 * index as u32);
        let low = self.register(low);
        let even_words = self.register(even_words);
        let result = Operand::Reg(self.function.new_reg(Class::Vector));
        let slots = [Role::Reusing.of(result), Role::Destroyed.of(low), Role::Use.of(even_words), Any.of(high)];
        self.function.push(Op::Native(Native::Plain(Plain::new(EVEX_Vpermt2d_zmm_k1z_zmm_zmmm512b32))), slots);
        result
    }
}
