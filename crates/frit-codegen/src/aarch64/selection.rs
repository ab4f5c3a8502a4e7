//! Instruction selection: NEON's own instructions, and those for masks. A mask is a vector whose lanes are all ones or all zeros.

use foldhash::HashMap;
use frit_ir::{Approximate, Binary, Compare, DType, Type, Unary};

use super::VECTOR_BYTES;
use super::opcodes::*;
use super::shuffles::Words;
use crate::simd::Role::{Any, Destroyed, EarlyDef, Reusing, Use};
use crate::simd::{Byte, Class, Element, Function, Op, Operand, Parts, Pool, Scattered, Slot, Slots, Target, Width};

const ZERO: Operand = Operand::Splat(0);

/// One vector's elements, each with an index of its own.
#[derive(Clone, Copy, Debug)]
pub(super) struct Indexed {
    pub element: Element,
    pub index_width: Width,
    /// If the indices are this times the lanes' numbers, no vectors hold them.
    pub stride: Option<i64>,
    pub first_lane: u8,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Native {
    /// An instruction with these bits, whose registers are the slots in order. A `Destroyed` one isn't named again.
    Plain(u32),
    /// `result, mask, then, otherwise`. It becomes one of three plain ones, once it is known which input it may overwrite.
    Select,
    /// `result, base, index`: an element in the first lane, and zeros in the others.
    LoadFirst(Element),
    /// `result, base, index, bits, indices...`, with the vectors that hold its lanes' indices.
    Gather(Indexed),
    /// The same, with the values in place of the result.
    Scatter(Indexed),
}

pub(super) struct Selector {
    pub function: Function<Native>,
    pub pool: Pool,
    /// For vectors whose bits, or whose signs, are another's flipped: that other. Most uses can take it instead.
    complements: HashMap<Operand, Operand>,
    pub negatives: HashMap<(Operand, Width), Operand>,
    /// For a vector that is picked from others, where each 32 bits come from; and for one that is known, their values.
    pub picks: HashMap<Operand, Words>,
    pub known: HashMap<Operand, [u32; 4]>,
    /// For a vector of 16-bit numbers, a register that starts with them side by side.
    pub packed: HashMap<Operand, Operand>,
}

impl Selector {
    pub fn new(lanes: usize) -> Self {
        let mut function = Function::new(lanes);
        function.shares_constants = true;
        let (pool, complements, negatives, picks, known, packed) = Default::default();
        Self { function, pool, complements, negatives, picks, known, packed }
    }

    /// A vector as an input.
    pub fn input(&mut self, vector: Operand) -> Slot {
        Use.of(Operand::Reg(self.function.in_register(Class::Vector, vector)))
    }

    pub fn plain<const N: usize>(&mut self, bits: u32, inputs: [Operand; N]) -> Operand {
        let inputs = inputs.map(|input| self.input(input));
        self.function.define(Class::Vector, Op::Native(Native::Plain(bits)), inputs)
    }

    /// An instruction that reads its result's register too, which has `old`.
    pub fn updating<const N: usize>(&mut self, bits: u32, old: Operand, inputs: [Operand; N]) -> Operand {
        let old = Destroyed.of(self.input(old).operand);
        let inputs = inputs.map(|input| self.input(input));
        let result = Operand::Reg(self.function.new_reg(Class::Vector));
        self.function.push(Op::Native(Native::Plain(bits)), [Reusing.of(result), old].into_iter().chain(inputs));
        result
    }

    pub fn complement(&mut self, a: Operand) -> Operand {
        self.complements.get(&a).copied().unwrap_or_else(|| {
            let result = self.plain(NOT, [a]);
            self.complements.insert(result, a);
            result
        })
    }

    pub fn and(&mut self, a: Operand, b: Operand) -> Operand {
        if let (Some(&words), Operand::Splat(bits)) = (self.known.get(&a), b) {
            return self.known_vector(std::array::from_fn(|word| words[word] & (bits >> (32 * (word % 2))) as u32));
        }
        match [a, b].map(|x| self.complements.get(&x).copied()) {
            [_, Some(cleared)] => self.plain(BIC, [a, cleared]),
            [Some(cleared), _] => self.plain(BIC, [b, cleared]),
            [None, None] => self.plain(AND, [a, b]),
        }
    }

    /// In each lane of the vector that starts at `first_lane`, that lane's bit.
    fn weights(&mut self, width: Width, first_lane: usize) -> Operand {
        Operand::Constant(place_weights(&mut self.pool, width, first_lane))
    }

    /// For each vector of a gather or a scatter: its description, and its operands after the first.
    fn indexed(&mut self, access: &Scattered) -> Vec<(Indexed, Vec<Slot>)> {
        let &Scattered { element, address: [base, index], index_width, stride, bits, .. } = access;
        let lanes = VECTOR_BYTES / element.dtype.size();
        let indices_per_part = VECTOR_BYTES / index_width.bytes();
        let first_lanes = (0..self.function.lanes).step_by(lanes);
        let piece = |first_lane: usize| {
            let own = &access.indices[first_lane / indices_per_part..(first_lane + lanes).div_ceil(indices_per_part)];
            let slots = [base, index, bits].map(|scalar| Any.of(scalar)).into_iter();
            let slots = slots.chain(own.iter().filter(|_| stride.is_none()).map(|&indices| self.input(indices)));
            (Indexed { element, index_width, stride, first_lane: first_lane as u8 }, slots.collect())
        };
        first_lanes.map(piece).collect()
    }
}

/// Places a vector that has a lane's bit in each 32 bits of that lane.
pub(super) fn place_weights(pool: &mut Pool, width: Width, first_lane: usize) -> u32 {
    pool.place_lanes(VECTOR_BYTES, |word| 1 << (first_lane + 4 * word / width.bytes()))
}

impl Target for Selector {
    type Native = Native;

    fn function(&mut self) -> &mut Function<Native> {
        &mut self.function
    }

    fn vector_bytes(&self) -> usize {
        VECTOR_BYTES
    }

    fn mask_class(&self) -> Class {
        Class::Vector
    }

    fn has_slow_divider(&self) -> bool {
        false
    }

    fn constant(&mut self, bytes: &[u8]) -> Operand {
        let constant = Operand::Constant(self.pool.place(bytes));
        if let Ok(words) = <[[u8; 4]; 4]>::try_from(bytes.as_chunks().0) {
            self.known.insert(constant, words.map(u32::from_le_bytes));
        }
        constant
    }

    fn splat(&mut self, width: Width, scalar: Operand) -> Operand {
        match scalar {
            Operand::Integer(bits) => Operand::splat(width, bits as u64),
            Operand::Argument(index) => Operand::SplatArgument(index, width),
            _ => {
                let dup = Native::Plain(of_lane(DUP, width.bytes(), 0));
                self.function.define(Class::Vector, Op::Native(dup), [Use.of(scalar)])
            }
        }
    }

    fn first_lane(&mut self, width: Width, vector: Operand) -> Operand {
        match vector {
            Operand::Splat(bits) => Operand::Integer(width.wrap(bits as i64)),
            Operand::SplatArgument(index, _) => Operand::Argument(index),
            _ => {
                let vector = self.input(vector);
                self.function.define(
                    Class::General,
                    Op::Native(Native::Plain(of_lane(UMOV, width.bytes(), 0))),
                    [vector],
                )
            }
        }
    }

    fn shuffle_xor(&mut self, width: Width, vector: Operand, lanes: usize) -> Operand {
        self.pick(&[vector], &|word| (0, word ^ (lanes * width.bytes() / 4)))
    }

    fn shuffle(&mut self, vector: Operand, sources: Operand) -> Operand {
        let words = self.and(sources, Operand::splat(Width::W32, 3));
        let starts = self.binary(Binary::Mul, Type::U32, words, Operand::splat(Width::W32, 0x0404_0404));
        let bytes = self.binary(Binary::Or, Type::U32, starts, Operand::splat(Width::W32, 0x0302_0100));
        self.plain(TBL, [vector, bytes])
    }

    fn pick(&mut self, vectors: &[Operand], source: &dyn Fn(usize) -> (usize, usize)) -> Operand {
        self.pick_words(std::array::from_fn(|word| (vectors[source(word).0], source(word).1)))
    }

    fn segment_bytes(&self) -> Option<usize> {
        None
    }

    fn pick_bytes(&mut self, bytes: &[Byte]) -> Operand {
        self.look_up(bytes)
    }

    fn broadcast_first(&mut self, width: Width, vector: Operand) -> Operand {
        self.plain(of_lane(DUP_LANE, width.bytes(), 0), [vector])
    }

    fn unary(&mut self, op: Unary, ty: Type, a: Operand) -> Operand {
        self.float_unary(op, Width::of(ty), a)
    }

    fn approximate(&mut self, op: Approximate, a: Operand) -> Operand {
        self.approximation(op, a)
    }

    fn estimate_rsqrt(&mut self, a: Operand) -> Operand {
        self.plain(FRSQRTE, [a])
    }

    fn estimate_error(&self) -> f32 {
        1.0 / 256.0
    }

    fn binary(&mut self, op: Binary, ty: Type, a: Operand, b: Operand) -> Operand {
        self.arithmetic(op, ty.dtype(), a, b)
    }

    fn multiply_words(&mut self, a: Operand, b: Operand) -> Operand {
        let words = [a, b].map(|x| self.low_words(x));
        self.plain(of_size(UMULL, 4), words)
    }

    fn mul_add(&mut self, width: Width, [a, b, addend]: [Operand; 3]) -> Operand {
        let [negated_a, negated_b] = [a, b].map(|factor| self.negatives.get(&(factor, width)).copied());
        let opcode = if negated_a.is_some() == negated_b.is_some() { FMLA } else { FMLS };
        self.updating(of_width(opcode, width), addend, [negated_a.unwrap_or(a), negated_b.unwrap_or(b)])
    }

    fn first_if_extreme(&mut self, op: Binary, width: Width, a: Operand, b: Operand) -> Operand {
        let wins = self.plain(of_width(FCMGT, width), if op == Binary::Min { [b, a] } else { [a, b] });
        self.select(width, wins, a, b)
    }

    fn convert(&mut self, from: Type, to: Type, a: Operand) -> Operand {
        self.convert_alike(from, to, a)
    }

    fn widen(&mut self, from: Type, to: Type, a: Operand, high: bool) -> Operand {
        self.widen_half(from, to, a, high)
    }

    fn narrow(&mut self, from: Type, to: Type, halves: [Operand; 2]) -> Operand {
        self.narrow_pair(from, to, halves)
    }

    fn widen_halves(&mut self, bits: Operand) -> Operand {
        let packed = self.packed.get(&bits).copied().unwrap_or_else(|| self.plain(of_size(XTN, 2), [bits]));
        self.plain(FCVTL, [packed])
    }

    fn round_to_halves(&mut self, a: Operand) -> Operand {
        let packed = self.plain(FCVTN, [a]);
        let bits = self.plain(extension(false, 2, false), [packed]);
        self.note_narrow(bits, 2, Some(packed));
        bits
    }

    fn compare(&mut self, op: Compare, ty: Type, a: Operand, b: Operand) -> Operand {
        self.comparison(op, ty.dtype(), a, b)
    }

    fn select(&mut self, _: Width, mask: Operand, then: Operand, otherwise: Operand) -> Operand {
        let opposite = self.complements.get(&mask);
        let (mask, then, otherwise) = opposite.map_or((mask, then, otherwise), |&opposite| (opposite, otherwise, then));
        if let Some(picked) = self.select_by_pattern(mask, then, otherwise) {
            return picked;
        }
        match (then, otherwise) {
            (_, ZERO) => self.plain(AND, [then, mask]),
            (ZERO, _) => self.plain(BIC, [otherwise, mask]),
            _ => {
                let inputs = [mask, then, otherwise].map(|input| self.input(input));
                self.function.define(Class::Vector, Op::Native(Native::Select), inputs)
            }
        }
    }

    fn mask_binary(&mut self, op: Binary, a: Operand, b: Operand) -> Operand {
        self.arithmetic(op, DType::U32, a, b)
    }

    fn mask_not(&mut self, mask: Operand) -> Operand {
        self.complement(mask)
    }

    fn widen_mask(&mut self, mask: Operand, high: bool) -> Operand {
        if let Some(&words) = self.known.get(&mask) {
            return self.known_vector(std::array::from_fn(|word| words[word / 2 + 2 * usize::from(high)]));
        }
        self.plain(of_size(if high { ZIP2 } else { ZIP1 }, 4), [mask, mask])
    }

    fn narrow_masks(&mut self, halves: [Operand; 2]) -> Operand {
        self.plain(of_size(UZP1, 4), halves)
    }

    /// Each lane keeps its own bit, and one sum across the lanes joins them.
    fn masks_to_bits(&mut self, width: Width, masks: &[Operand]) -> Operand {
        let masks: Parts = match width {
            Width::W32 => masks.into(),
            Width::W64 => masks.as_chunks().0.iter().map(|&halves| self.narrow_masks(halves)).collect(),
        };
        let mut kept = ZERO;
        for (part, mask) in masks.into_iter().enumerate() {
            let weights = self.weights(Width::W32, 4 * part);
            kept = self.select(Width::W32, weights, mask, kept);
        }
        let sum = self.plain(of_size(ADDV, 4), [kept]);
        self.first_lane(Width::W32, sum)
    }

    fn bits_to_masks(&mut self, width: Width, bits: Operand, count: usize) -> Parts {
        if let Operand::Integer(bits) = bits {
            let words =
                |part: usize| std::array::from_fn(|word| bits >> (4 * (4 * part + word) / width.bytes()) & 1 == 1);
            return (0..count).map(|part| self.known_mask(words(part))).collect();
        }
        let bits = self.splat(Width::W32, bits);
        let mask = |part: usize| {
            let weights = self.weights(width, part * VECTOR_BYTES / width.bytes());
            self.plain(of_size(CMTST, 4), [bits, weights])
        };
        (0..count).map(mask).collect()
    }

    fn pack(&mut self, dtype: DType, parts: &[Operand]) -> Slots {
        self.packed_as(dtype.size(), parts)
    }

    fn has_packed_loads(&self) -> bool {
        true
    }

    fn note_narrow(&mut self, vector: Operand, _: usize, packed: Option<Operand>) {
        self.packed.extend(packed.map(|packed| (vector, packed)));
    }

    fn gather(&mut self, access: Scattered) -> Parts {
        let pieces = self.indexed(&access);
        let gathered = |(indexed, inputs): (Indexed, Vec<Slot>)| {
            let result = Operand::Reg(self.function.new_reg(Class::Vector));
            self.function.push(Op::Native(Native::Gather(indexed)), std::iter::once(EarlyDef.of(result)).chain(inputs));
            result
        };
        pieces.into_iter().map(gathered).collect()
    }

    fn can_scatter(&self) -> bool {
        true
    }

    fn scatter(&mut self, access: Scattered, values: &[Operand]) {
        for ((indexed, inputs), &value) in self.indexed(&access).into_iter().zip(values) {
            let value = self.input(value);
            self.function.push(Op::Native(Native::Scatter(indexed)), std::iter::once(value).chain(inputs));
        }
    }
}
