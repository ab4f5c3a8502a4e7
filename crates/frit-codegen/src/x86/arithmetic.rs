//! Selects arithmetic and comparisons on vectors, composing what an instruction set lacks.

use frit_ir::Binary::{self, *};
use frit_ir::{Approximate, Compare, Type, Unary};
use iced_x86::Code::*;

use super::selection::{Native, Plain, Selector};
use super::{Isa, opcodes};
use crate::simd::Role::{self, Any, Use};
use crate::simd::{Class, Op, Operand, Target, Width, high_word, multiply_high_64};

/// The predicate of `vcmpps` that holds where either operand is NaN.
const UNORDERED: u8 = 3;

pub(super) fn sign_bit(width: Width) -> Operand {
    Operand::splat(width, width.pick(1 << 31, 1 << 63))
}

impl Selector {
    /// The estimates have 14 bits at most. A step of Newton's method makes them about as good as a GPU's.
    pub fn approximation(&mut self, op: Approximate, a: Operand) -> Operand {
        let constant = |number: f32| Operand::splat(Width::W32, number.to_bits().into());
        let estimate = match op {
            Approximate::Rsqrt => self.estimate_rsqrt(a),
            Approximate::Recip => {
                let code = self.isa.pick(VEX_Vrcpps_ymm_ymmm256, EVEX_Vrcp14ps_zmm_k1z_zmmm512b32);
                self.one(Plain::lanewise(code, Width::W32), a)
            }
            Approximate::Sqrt => {
                // Zero then has a finite estimate.
                let positive = self.first_if_extreme(Max, Width::W32, a, constant(f32::MIN_POSITIVE));
                let inverse = self.approximation(Approximate::Rsqrt, positive);
                return self.arithmetic(Mul, Type::F32, a, inverse);
            }
            _ => unreachable!("{op:?} has been expanded"),
        };
        let product = self.arithmetic(Mul, Type::F32, a, estimate);
        let factor = if op == Approximate::Recip {
            self.arithmetic(Sub, Type::F32, constant(2.0), product)
        } else {
            let half = self.arithmetic(Mul, Type::F32, estimate, constant(-0.5));
            self.mul_add(Width::W32, [product, half, constant(1.5)])
        };
        self.arithmetic(Mul, Type::F32, estimate, factor)
    }

    pub fn float_unary(&mut self, op: Unary, ty: Type, a: Operand) -> Operand {
        let width = Width::of(ty);
        let rounding = match op {
            Unary::Neg => return self.arithmetic(Xor, ty, a, sign_bit(width)),
            Unary::Abs => return self.arithmetic(And, ty, a, Operand::splat(width, ty.ones() >> 1)),
            Unary::Sqrt => return self.one(Plain::lanewise(opcodes::SQRT.code(self.isa, width), width), a),
            Unary::Not | Unary::CountOnes => unreachable!("{op:?} is not for floats"),
            Unary::Round => 0,
            Unary::Floor => 1,
            Unary::Ceil => 2,
            Unary::Trunc => 3,
        };
        self.one(Plain::lanewise(opcodes::ROUND.code(self.isa, width), width).with(rounding), a)
    }

    /// A binary operation other than `Min` and `Max` on floats. Bitwise ones take floats too.
    pub fn arithmetic(&mut self, op: Binary, ty: Type, a: Operand, b: Operand) -> Operand {
        let width = Width::of(ty);
        if !matches!(op, Sub | Div | Shl | Shr) && a.reg().is_none() && b.reg().is_some() {
            return self.arithmetic(op, ty, b, a);
        }
        if let Operand::Splat(bits) = b {
            let constant = bits & ty.ones();
            if let Some(code) = opcodes::shift(self.isa, op, ty) {
                let a = self.register(a);
                return self.plain(Class::Vector, Plain::lanewise(code, width).with(constant as u8), [Use.of(a)]);
            }
            if op == Mul && ty.is_integer() && constant.is_power_of_two() {
                return self.shift(Shl, ty, a, constant.ilog2());
            }
        }
        if let Some(code) = opcodes::binary(self.isa, op, ty) {
            return self.two(Plain::lanewise(code, width), a, b);
        }
        match op {
            Mul => self.multiply_64(a, b),
            MulHigh if width == Width::W32 => self.multiply_high_32(a, b),
            MulHigh => multiply_high_64(self, a, b),
            Min | Max => {
                let less = self.comparison(Compare::Lt, ty, a, b);
                let [then, otherwise] = if op == Min { [a, b] } else { [b, a] };
                self.select(width, less, then, otherwise)
            }
            Shr => {
                let [shifted, sign] = [a, sign_bit(width)].map(|x| self.arithmetic(Shr, Type::U64, x, b));
                let flipped = self.arithmetic(Xor, ty, shifted, sign);
                self.arithmetic(Sub, ty, flipped, sign)
            }
            _ => unreachable!("{op:?} on {ty} is lowered before selection"),
        }
    }

    pub fn shift(&mut self, op: Binary, ty: Type, a: Operand, count: u32) -> Operand {
        self.arithmetic(op, ty, a, Operand::splat(Width::of(ty), count.into()))
    }

    fn multiply_64(&mut self, a: Operand, b: Operand) -> Operand {
        let [a_high, b_high] = [a, b].map(|x| high_word(self, x));
        let [low, left, right] = [(a, b), (a_high, b), (a, b_high)].map(|(x, y)| self.multiply_words(x, y));
        let middle = self.arithmetic(Add, Type::U64, left, right);
        let high = self.shift(Shl, Type::U64, middle, 32);
        self.arithmetic(Add, Type::U64, low, high)
    }

    fn multiply_high_32(&mut self, a: Operand, b: Operand) -> Operand {
        let [a_odd, b_odd] = [a, b].map(|x| high_word(self, x));
        let [even, odd] = [(a, b), (a_odd, b_odd)].map(|(x, y)| self.multiply_words(x, y));
        let even = high_word(self, even);
        let odd = self.arithmetic(And, Type::U64, odd, Operand::Splat(u64::MAX << 32));
        self.arithmetic(Or, Type::U64, even, odd)
    }

    /// IEEE's minimum or maximum. The machine's gives its second operand for a NaN or for two zeros, so the two orders
    /// differ only there: or-ing them keeps a NaN, and a zero's sign is the or (minimum) or the and (maximum) of both.
    pub fn float_extreme(&mut self, op: Binary, ty: Type, a: Operand, b: Operand) -> Operand {
        let width = Width::of(ty);
        let extreme = Plain::lanewise(opcodes::binary(self.isa, op, ty).expect("the table has these"), width);
        let winning_zero = if op == Min { sign_bit(width) } else { Operand::Splat(0) };
        for (constant, other) in [(a, b), (b, a)] {
            if let Operand::Splat(bits) = constant
                && constant != winning_zero
                && !width.pick(f32::from_bits(bits as u32).is_nan(), f64::from_bits(bits).is_nan())
            {
                return self.two(extreme, constant, other);
            }
        }
        let [first, second] = [(a, b), (b, a)].map(|(x, y)| self.two(extreme, x, y));
        match (op, self.isa) {
            (Min, _) => self.arithmetic(Or, ty, first, second),
            (_, Isa::Avx512) => {
                const AND_WHERE_THIRD_ELSE_OR: u8 = 0b1101_0100;
                let code = width
                    .pick(EVEX_Vpternlogd_zmm_k1z_zmm_zmmm512b32_imm8, EVEX_Vpternlogq_zmm_k1z_zmm_zmmm512b64_imm8);
                let plain = Plain::lanewise(code, width).with(AND_WHERE_THIRD_ELSE_OR);
                let result = Operand::Reg(self.function.new_reg(Class::Vector));
                let slots =
                    [Role::Reusing.of(result), Role::Destroyed.of(first), Use.of(second), Any.of(sign_bit(width))];
                self.function.push(Op::Native(Native::Plain(plain)), slots);
                result
            }
            (_, Isa::Avx2) => {
                let both = self.arithmetic(And, ty, first, second);
                let nan = self.two(Plain::new(opcodes::COMPARE.code(self.isa, width)).with(UNORDERED), a, b);
                self.arithmetic(Or, ty, both, nan)
            }
        }
    }

    pub fn comparison(&mut self, op: Compare, ty: Type, a: Operand, b: Operand) -> Operand {
        let width = Width::of(ty);
        let code = match (ty.is_float(), ty.is_signed()) {
            (true, _) => opcodes::COMPARE.code(self.isa, width),
            _ if self.isa == Isa::Avx2 => return self.compare_integers_on_avx2(op, ty, a, b),
            (_, true) => width.pick(EVEX_Vpcmpd_kr_k1_zmm_zmmm512b32_imm8, EVEX_Vpcmpq_kr_k1_zmm_zmmm512b64_imm8),
            (_, false) => width.pick(EVEX_Vpcmpud_kr_k1_zmm_zmmm512b32_imm8, EVEX_Vpcmpuq_kr_k1_zmm_zmmm512b64_imm8),
        };
        // Floats' "greater" is 8 above integers', which for floats would hold with a NaN.
        let ordered = if ty.is_float() { 8 } else { 0 };
        let [predicate, mirrored] = match op {
            Compare::Eq => [0, 0],
            Compare::Ne => [4, 4],
            Compare::Lt => [1, 6 + ordered],
            Compare::Le => [2, 5 + ordered],
        };
        let (predicate, a, b) = if a.reg().is_some() { (predicate, a, b) } else { (mirrored, b, a) };
        let class = self.isa.pick(Class::Vector, Class::Mask);
        let a = self.register(a);
        self.plain(class, Plain::lanewise(code, width).with(predicate), [Use.of(a), Any.of(b)])
    }

    /// AVX2 has only "equal" and the signed "greater".
    fn compare_integers_on_avx2(&mut self, op: Compare, ty: Type, a: Operand, b: Operand) -> Operand {
        let width = Width::of(ty);
        let opposite = match op {
            Compare::Eq => {
                let [a, b] = if a.reg().is_some() { [a, b] } else { [b, a] };
                return self.two(
                    Plain::new(width.pick(VEX_Vpcmpeqd_ymm_ymm_ymmm256, VEX_Vpcmpeqq_ymm_ymm_ymmm256)),
                    a,
                    b,
                );
            }
            Compare::Lt => {
                let [a, b] = [a, b].map(|x| match (x, sign_bit(width)) {
                    _ if ty.is_signed() => x,
                    (Operand::Splat(bits), Operand::Splat(sign)) => Operand::Splat(bits ^ sign),
                    (_, sign) => self.arithmetic(Xor, ty, x, sign),
                });
                return self.two(
                    Plain::new(width.pick(VEX_Vpcmpgtd_ymm_ymm_ymmm256, VEX_Vpcmpgtq_ymm_ymm_ymmm256)),
                    b,
                    a,
                );
            }
            Compare::Le if ty == Type::U32 => {
                let (op, kept) = if a.reg().is_some() { (Min, a) } else { (Max, b) };
                let extreme = self.arithmetic(op, ty, a, b);
                return self.comparison(Compare::Eq, ty, extreme, kept);
            }
            Compare::Ne => self.comparison(Compare::Eq, ty, a, b),
            Compare::Le => self.comparison(Compare::Lt, ty, b, a),
        };
        self.mask_not(opposite)
    }
}
