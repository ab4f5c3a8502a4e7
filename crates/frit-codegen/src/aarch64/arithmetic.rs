//! Selects arithmetic and comparisons on lanes of any size, composing what NEON lacks for 64-bit integers.

use frit_ir::Binary::{self, *};
use frit_ir::{Approximate, Compare, DType, Type, Unary};

use super::opcodes::*;
use super::selection::Selector;
use crate::simd::Role::Any;
use crate::simd::{Class, NarrowLanes, Op, Operand, Target, Test, Width, multiply_high_64};

const ZEROS: Operand = Operand::Splat(0);
const ONES: Operand = Operand::Splat(u64::MAX);

impl Selector {
    /// The estimates have 8 bits. Two steps of Newton's method make them about as good as a GPU's.
    pub fn approximation(&mut self, op: Approximate, a: Operand) -> Operand {
        match op {
            Approximate::Rsqrt => (0..2).fold(self.estimate_rsqrt(a), |estimate, _| {
                let root = self.plain(FMUL, [a, estimate]);
                let factor = self.plain(FRSQRTS, [root, estimate]);
                self.plain(FMUL, [estimate, factor])
            }),
            Approximate::Recip => (0..2).fold(self.plain(FRECPE, [a]), |estimate, _| {
                let factor = self.plain(FRECPS, [a, estimate]);
                self.plain(FMUL, [estimate, factor])
            }),
            Approximate::Sqrt => self.plain(FSQRT, [a]),
            _ => unreachable!("{op:?} has been expanded"),
        }
    }

    pub fn float_unary(&mut self, op: Unary, width: Width, a: Operand) -> Operand {
        let opcode = match op {
            Unary::Neg => FNEG,
            Unary::Abs => FABS,
            Unary::Sqrt => FSQRT,
            Unary::Round => FRINTN,
            Unary::Floor => FRINTM,
            Unary::Ceil => FRINTP,
            Unary::Trunc => FRINTZ,
            Unary::Not | Unary::CountOnes => unreachable!("{op:?} is not for floats"),
        };
        let result = self.plain(of_width(opcode, width), [a]);
        if op == Unary::Neg {
            self.negatives.insert((result, width), a);
        }
        result
    }

    /// Bitwise operations take floats too.
    pub fn arithmetic(&mut self, op: Binary, dtype: DType, a: Operand, b: Operand) -> Operand {
        let size = dtype.size();
        let by_sign = |signed, unsigned| of_size(if dtype.is_signed() { signed } else { unsigned }, size);
        let on_floats = |opcode| of_width(opcode, Width::of(Type::of(dtype)));
        let bits = match (op, dtype.is_float()) {
            (And, _) => return self.and(a, b),
            (Xor, _) if b == ONES => return self.complement(a),
            (Or, _) => ORR,
            (Xor, _) => EOR,
            (Add, true) => on_floats(FADD),
            (Sub, true) => on_floats(FSUB),
            (Mul, true) => on_floats(FMUL),
            (Div, true) => on_floats(FDIV),
            (Min, true) => on_floats(FMIN),
            (Max, true) => on_floats(FMAX),
            (Add, _) => of_size(ADD, size),
            (Sub, _) if a == ZEROS => return self.plain(of_size(NEG, size), [b]),
            (Sub, _) => of_size(SUB, size),
            (Mul, _) => return self.multiply(dtype, a, b),
            (MulHigh, _) if size == 8 => return multiply_high_64(self, a, b),
            (MulHigh, _) => {
                let products = [0, HIGH_HALF].map(|half| self.plain(of_size(UMULL, size) | half, [a, b]));
                return self.plain(of_size(UZP2, size), products);
            }
            (Min | Max, _) if size == 8 => {
                let less = self.comparison(Compare::Lt, dtype, a, b);
                let [then, otherwise] = if op == Min { [a, b] } else { [b, a] };
                return self.select(Width::W64, less, then, otherwise);
            }
            (Min, _) => by_sign(SMIN, UMIN),
            (Max, _) => by_sign(SMAX, UMAX),
            (Shl | Shr, _) => return self.shift(op, dtype, a, b),
            (Div, _) => unreachable!("the division of integers is lowered before selection"),
        };
        self.plain(bits, [a, b])
    }

    fn shift(&mut self, op: Binary, dtype: DType, a: Operand, counts: Operand) -> Operand {
        if let Operand::Splat(bits) = counts {
            return self.shift_by(op, dtype, a, bits as u8);
        }
        let counts = if op == Shr { self.plain(of_size(NEG, dtype.size()), [counts]) } else { counts };
        self.plain(of_size(if dtype.is_signed() { SSHL } else { USHL }, dtype.size()), [a, counts])
    }

    /// A count past the lanes' width shifts everything out.
    fn shift_by(&mut self, op: Binary, dtype: DType, a: Operand, count: u8) -> Operand {
        let size = dtype.size();
        let count = u32::from(count);
        let bits = 8 * size as u32;
        match op {
            _ if count == 0 => a,
            Shl if count >= bits => ZEROS,
            Shl => self.plain(shift_by(SHL, size, count), [a]),
            _ => self.plain(shift_by(if dtype.is_signed() { SSHR } else { USHR }, size, count.min(bits)), [a]),
        }
    }

    /// A vector that starts with the low 32 bits of each 64.
    pub fn low_words(&mut self, a: Operand) -> Operand {
        match a {
            Operand::Splat(bits) => Operand::splat(Width::W32, bits),
            _ => self.plain(of_size(XTN, 4), [a]),
        }
    }

    fn multiply(&mut self, dtype: DType, a: Operand, b: Operand) -> Operand {
        let size = dtype.size();
        if let Operand::Splat(bits) = b
            && let factor = bits & u64::MAX >> (64 - 8 * size)
            && factor.is_power_of_two()
        {
            return self.shift_by(Shl, dtype, a, factor.ilog2() as u8);
        } else if size < 8 {
            return self.plain(of_size(MUL, size), [a, b]);
        }
        // The two products of a low and a high word count only by their own low words.
        let swapped = match b {
            Operand::Splat(bits) => Operand::Splat(bits.rotate_left(32)),
            _ => self.plain(of_size(REV64, 4), [b]),
        };
        let crossed = self.plain(of_size(MUL, 4), [a, swapped]);
        let middle = self.plain(of_size(UADDLP, 4), [crossed]);
        let high = self.shift_by(Shl, dtype, middle, 32);
        let low = self.multiply_words(a, b);
        self.plain(of_size(ADD, size), [high, low])
    }

    pub fn comparison(&mut self, op: Compare, dtype: DType, a: Operand, b: Operand) -> Operand {
        let [on_floats, on_signed, on_unsigned] = match op {
            Compare::Ne => {
                let equal = self.comparison(Compare::Eq, dtype, a, b);
                return self.complement(equal);
            }
            Compare::Eq
                if let (DType::I32 | DType::U32, Some(words), Operand::Splat(bits)) =
                    (dtype, self.known.get(&a), b) =>
            {
                return self.known_mask(std::array::from_fn(|word| words[word] == (bits >> (32 * (word % 2))) as u32));
            }
            Compare::Eq => [FCMEQ, CMEQ, CMEQ],
            Compare::Lt => [FCMGT, CMGT, CMHI],
            Compare::Le => [FCMGE, CMGE, CMHS],
        };
        let bits = match dtype.is_float() {
            true => of_width(on_floats, Width::of(Type::of(dtype))),
            false => of_size(if dtype.is_signed() { on_signed } else { on_unsigned }, dtype.size()),
        };
        self.plain(bits, [b, a])
    }
}

impl NarrowLanes for Selector {
    fn narrow_binary(&mut self, op: Binary, dtype: DType, a: Operand, b: Operand) -> Operand {
        self.arithmetic(op, dtype, a, b)
    }

    fn narrow_shift(&mut self, op: Binary, dtype: DType, a: Operand, count: Operand) -> Operand {
        const MOST: u8 = 16;
        if let Operand::Integer(count) = count {
            return self.shift_by(op, dtype, a, count.cast_unsigned().min(MOST.into()) as u8);
        }
        // A shift reads only the low byte of its count.
        let most = Operand::Integer(MOST.into());
        let least = Op::Select(Test::Scalar(Compare::Lt, Type::U64));
        let count = self.function.define(Class::General, least, [count, most, count, most].map(|input| Any.of(input)));
        let words = self.splat(Width::W32, count);
        let counts = self.plain(of_lane(DUP_LANE, dtype.size(), 0), [words]);
        self.shift(op, dtype, a, counts)
    }

    fn narrow_equal(&mut self, size: usize, a: Operand, b: Operand) -> Operand {
        self.plain(of_size(CMEQ, size), [a, b])
    }

    fn low_bytes(&mut self, halves: [Operand; 2]) -> Operand {
        self.plain(UZP1, halves)
    }

    fn extend_narrow(&mut self, dtype: DType, vector: Operand, part: usize) -> Operand {
        let is_signed = dtype.is_signed();
        let halves = if dtype.size() == 1 { self.plain(extension(is_signed, 1, part >= 2), [vector]) } else { vector };
        self.plain(extension(is_signed, 2, part % 2 == 1), [halves])
    }
}
