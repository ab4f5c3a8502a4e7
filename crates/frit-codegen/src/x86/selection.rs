//! Instruction selection: x86's own instructions, and those for moving lanes about and for masks.
//!
//! On AVX-512 a mask is the low 16 or 8 bits of a mask register. On AVX2 it is a vector whose lanes are all ones or all
//! zeros.

use foldhash::HashMap;
use frit_ir::{Approximate, Binary, Compare, DType, Type, Unary};
use iced_x86::Code::{self, *};

use super::narrow::Narrow;
use super::{Cpu, Isa, opcodes};
use crate::simd::Role::{Any, Use};
use crate::simd::{
    BlockId, Byte, Class, Element, Function, Op, Operand, Parts, Pool, Role, Scattered, Slot, Slots, Target, Width,
};

/// One machine instruction, whose operands are the slots in order. `Destroyed` ones aren't named again.
#[derive(Clone, Copy, Debug)]
pub(super) struct Plain {
    pub code: Code,
    /// The width of the lanes that AVX-512 can repeat from memory for this instruction, if it can.
    pub broadcast: Option<Width>,
    pub immediate: Option<u8>,
    pub masking: Masking,
}

/// What becomes of the lanes outside the mask that is an instruction's last operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Masking {
    /// There is no such operand.
    None,
    Merge,
    Zero,
}

/// Lanes with indices of their own, from `first_lane` on, as many as fit a register at the wider of the two widths.
#[derive(Clone, Copy, Debug)]
pub(super) struct Indexed {
    pub element: Element,
    pub index_width: Width,
    pub first_lane: u8,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Native {
    Plain(Plain),
    /// `result, a, b, c`. One of the inputs is `Destroyed`, and at most one is in memory.
    MulAdd(Width),
    /// `result, base, index, bits, indices`
    Gather(Indexed),
    /// `value, base, index, bits, indices`
    Scatter(Indexed),
}

impl Plain {
    pub fn new(code: Code) -> Self {
        Self { code, broadcast: None, immediate: None, masking: Masking::None }
    }

    /// An instruction that AVX-512 can mask by lanes of this width, and whose last operand it can repeat from memory.
    pub fn lanewise(code: Code, width: Width) -> Self {
        Self { broadcast: Some(width), ..Self::new(code) }
    }

    pub fn with(self, immediate: u8) -> Self {
        Self { immediate: Some(immediate), ..self }
    }
}

/// For how many instructions a constant that had to be loaded is shared: enough for the parts of one operation.
const SHARED_LOAD_SPAN: usize = 8;

pub(super) struct Selector {
    pub isa: Isa,
    has_slow_divider: bool,
    pub function: Function<Native>,
    pub pool: Pool,
    /// The latest constant that was loaded, its register, and the block and position of the load.
    loaded: Option<(Operand, Operand, BlockId, usize)>,
    pub narrow: HashMap<Operand, Narrow>,
}

impl Selector {
    pub fn new(Cpu { isa, has_slow_divider }: Cpu, lanes: usize) -> Self {
        Self {
            isa,
            has_slow_divider,
            function: Function::new(lanes),
            pool: Pool::default(),
            loaded: None,
            narrow: HashMap::default(),
        }
    }

    pub fn half_bytes(&self) -> usize {
        self.isa.vector_bytes() / 2
    }

    /// A vector in a register.
    pub fn register(&mut self, vector: Operand) -> Operand {
        let block = self.function.current;
        let position = self.function.blocks[self.function.current].insts.len();
        match self.loaded {
            _ if vector.reg().is_some() => vector,
            Some((source, reg, at, when)) if (source, at) == (vector, block) && position <= when + SHARED_LOAD_SPAN => {
                reg
            }
            _ => {
                let reg = Operand::Reg(self.function.in_register(Class::Vector, vector));
                self.loaded = Some((vector, reg, block, position));
                reg
            }
        }
    }

    pub fn plain<const N: usize>(&mut self, class: Class, plain: Plain, inputs: [Slot; N]) -> Operand {
        self.function.define(class, Op::Native(Native::Plain(plain)), inputs)
    }

    /// An instruction on one vector, which may be in memory.
    pub fn one(&mut self, plain: Plain, a: Operand) -> Operand {
        self.plain(Class::Vector, plain, [Any.of(a)])
    }

    /// An instruction on two vectors, of which the second may be in memory.
    pub fn two(&mut self, plain: Plain, a: Operand, b: Operand) -> Operand {
        let a = self.register(a);
        self.plain(Class::Vector, plain, [Use.of(a), Any.of(b)])
    }

    /// An instruction whose result is the low `bytes` of a vector.
    pub fn partial(&mut self, bytes: usize, plain: Plain, input: Slot) -> Operand {
        let result = Operand::Reg(self.function.new_reg(Class::Vector));
        self.function.push(Op::Native(Native::Plain(plain)), [Role::Def.of(result).low(bytes), input]);
        result
    }

    /// A constant vector, given the 32 bits at each index.
    pub fn lanes(&mut self, lane: impl Fn(usize) -> u32) -> Operand {
        Operand::Constant(self.pool.place_lanes(self.isa.vector_bytes(), lane))
    }

    /// A vector whose low half is the low or the high half of another.
    pub fn half(&mut self, vector: Operand, high: bool) -> Operand {
        match vector {
            Operand::Constant(distance) if high => Operand::Constant(distance - self.half_bytes() as u32),
            Operand::Reg(_) if high => {
                let code = self.isa.pick(VEX_Vextracti128_xmmm128_ymm_imm8, EVEX_Vextracti64x4_ymmm256_k1z_zmm_imm8);
                self.partial(self.half_bytes(), Plain::new(code).with(1), Use.of(vector))
            }
            _ => vector,
        }
    }

    /// Joins the low halves of two registers.
    pub fn join(&mut self, [low, high]: [Operand; 2]) -> Operand {
        let code = self.isa.pick(VEX_Vinserti128_ymm_ymm_xmmm128_imm8, EVEX_Vinserti64x4_zmm_k1z_zmm_ymmm256_imm8);
        self.plain(Class::Vector, Plain::new(code).with(1), [Use.of(low), Any.of(high).low(self.half_bytes())])
    }

    fn mask_op<const N: usize>(&mut self, plain: Plain, masks: [Operand; N]) -> Operand {
        self.plain(Class::Mask, plain, masks.map(|mask| Use.of(mask)))
    }

    /// For each instruction of a gather or scatter: its description, and its operands after the first.
    fn indexed(&mut self, access: &Scattered) -> Vec<(Indexed, [Slot; 4])> {
        let &Scattered { element, address: [base, index], index_width, bits, .. } = access;
        let lanes = self.isa.vector_bytes() / element.dtype.size().max(index_width.bytes());
        let first_lanes = (0..self.function.lanes).step_by(lanes);
        let piece = |first_lane: usize| {
            let indices = self.piece(&access.indices, index_width.bytes(), first_lane, lanes);
            let indexed = Indexed { element, index_width, first_lane: first_lane as u8 };
            (indexed, [Any.of(base), Any.of(index), Any.of(bits), indices])
        };
        first_lanes.map(piece).collect()
    }

    /// A register that starts with `count` lanes of `size` bytes from `first_lane` on: a whole part, or half of one.
    fn piece(&mut self, parts: &[Operand], size: usize, first_lane: usize, count: usize) -> Slot {
        let offset = first_lane * size;
        let bytes = self.isa.vector_bytes();
        let part = self.register(parts[offset / bytes]);
        Use.of(self.half(part, !offset.is_multiple_of(bytes))).low(count * size)
    }
}

impl Target for Selector {
    type Native = Native;

    fn function(&mut self) -> &mut Function<Native> {
        &mut self.function
    }

    fn vector_bytes(&self) -> usize {
        self.isa.vector_bytes()
    }

    fn mask_class(&self) -> Class {
        self.isa.pick(Class::Vector, Class::Mask)
    }

    fn has_slow_divider(&self) -> bool {
        self.has_slow_divider
    }

    fn constant(&mut self, bytes: &[u8]) -> Operand {
        Operand::Constant(self.pool.place(bytes))
    }

    fn splat(&mut self, width: Width, scalar: Operand) -> Operand {
        let source = Use.of(scalar).low(width.bytes());
        match (scalar, self.isa) {
            (Operand::Integer(bits), _) => Operand::splat(width, bits as u64),
            (Operand::Argument(index), _) => Operand::SplatArgument(index, width),
            (_, Isa::Avx512) => {
                let code = width.pick(EVEX_Vpbroadcastd_zmm_k1z_r32, EVEX_Vpbroadcastq_zmm_k1z_r64);
                self.plain(Class::Vector, Plain::new(code), [source])
            }
            (_, Isa::Avx2) => {
                let first = self.partial(16, Plain::new(width.pick(VEX_Vmovd_xmm_rm32, VEX_Vmovq_xmm_rm64)), source);
                self.broadcast_first(width, first)
            }
        }
    }

    fn first_lane(&mut self, width: Width, vector: Operand) -> Operand {
        match vector {
            Operand::Splat(bits) => Operand::Integer(width.wrap(bits as i64)),
            Operand::SplatArgument(index, _) => Operand::Argument(index),
            _ => {
                let codes =
                    self.isa.pick([VEX_Vmovd_rm32_xmm, VEX_Vmovq_rm64_xmm], [EVEX_Vmovd_rm32_xmm, EVEX_Vmovq_rm64_xmm]);
                let vector = self.register(vector);
                let result = Operand::Reg(self.function.new_reg(Class::General));
                let slots = [Role::Def.of(result).low(width.bytes()), Use.of(vector).low(16)];
                self.function.push(Op::Native(Native::Plain(Plain::new(codes[width as usize]))), slots);
                result
            }
        }
    }

    fn shuffle_xor(&mut self, width: Width, vector: Operand, lanes: usize) -> Operand {
        let distance = lanes * width.bytes() / 4;
        if (self.isa, width) == (Isa::Avx512, Width::W64) {
            let sources = self.lanes(|index| if index % 2 == 0 { ((index / 2) ^ lanes) as u32 } else { 0 });
            return self.two(Plain::lanewise(EVEX_Vpermq_zmm_k1z_zmm_zmmm512b64, width), sources, vector);
        } else if (self.isa, distance) == (Isa::Avx2, 4) {
            return self.two(Plain::new(VEX_Vperm2f128_ymm_ymm_ymmm256_imm8).with(1), vector, vector);
        } else if distance >= 4 {
            return self.permute(vector, |index| (index ^ distance) as u32);
        }
        let order = (0..4).map(|index| (index ^ distance as u8) << (2 * index)).sum();
        let code = self.isa.pick(VEX_Vpshufd_ymm_ymmm256_imm8, EVEX_Vpshufd_zmm_k1z_zmmm512b32_imm8);
        self.one(Plain::lanewise(code, Width::W32).with(order), vector)
    }

    fn shuffle(&mut self, vector: Operand, sources: Operand) -> Operand {
        let code = self.isa.pick(VEX_Vpermd_ymm_ymm_ymmm256, EVEX_Vpermd_zmm_k1z_zmm_zmmm512b32);
        self.two(Plain::lanewise(code, Width::W32), sources, vector)
    }

    fn pick(&mut self, vectors: &[Operand], source: &dyn Fn(usize) -> (usize, usize)) -> Operand {
        self.pick_words(vectors, source)
    }

    fn segment_bytes(&self) -> Option<usize> {
        self.isa.pick(Some(16), None)
    }

    fn pick_bytes(&mut self, bytes: &[Byte]) -> Operand {
        self.pick_bytes_on_avx2(bytes)
    }

    fn broadcast_first(&mut self, width: Width, vector: Operand) -> Operand {
        self.plain(Class::Vector, Plain::new(opcodes::BROADCAST.code(self.isa, width)), [Any.of(vector).low(16)])
    }

    fn unary(&mut self, op: Unary, ty: Type, a: Operand) -> Operand {
        self.float_unary(op, ty, a)
    }

    fn approximate(&mut self, op: Approximate, a: Operand) -> Operand {
        self.approximation(op, a)
    }

    fn estimate_rsqrt(&mut self, a: Operand) -> Operand {
        let code = self.isa.pick(VEX_Vrsqrtps_ymm_ymmm256, EVEX_Vrsqrt14ps_zmm_k1z_zmmm512b32);
        self.one(Plain::lanewise(code, Width::W32), a)
    }

    fn estimate_error(&self) -> f32 {
        self.isa.pick(1.5 / 4096.0, 1.0 / 16384.0)
    }

    fn binary(&mut self, op: Binary, ty: Type, a: Operand, b: Operand) -> Operand {
        match op {
            Binary::Min | Binary::Max if ty.is_float() => self.float_extreme(op, ty, a, b),
            Binary::And => self.and(ty, a, b),
            _ => self.arithmetic(op, ty, a, b),
        }
    }

    fn multiply_words(&mut self, a: Operand, b: Operand) -> Operand {
        let code = self.isa.pick(VEX_Vpmuludq_ymm_ymm_ymmm256, EVEX_Vpmuludq_zmm_k1z_zmm_zmmm512b64);
        self.two(Plain::lanewise(code, Width::W64), a, b)
    }

    fn mul_add(&mut self, width: Width, mut operands: [Operand; 3]) -> Operand {
        let in_memory = operands.iter().rposition(|operand| operand.reg().is_none());
        for operand in &mut operands[..in_memory.unwrap_or(0)] {
            *operand = Operand::Reg(self.function.in_register(Class::Vector, *operand));
        }
        self.function.define(Class::Vector, Op::Native(Native::MulAdd(width)), operands.map(|operand| Use.of(operand)))
    }

    fn first_if_extreme(&mut self, op: Binary, width: Width, a: Operand, b: Operand) -> Operand {
        let code = opcodes::binary(self.isa, op, width.pick(Type::F32, Type::F64)).expect("the table has these");
        self.two(Plain::lanewise(code, width), a, b)
    }

    fn convert(&mut self, from: Type, to: Type, a: Operand) -> Operand {
        self.convert_alike(from, to, a)
    }

    fn widen(&mut self, from: Type, to: Type, a: Operand, high: bool) -> Operand {
        let half = self.half(a, high);
        self.widen_low_half(from, to, half)
    }

    fn narrow(&mut self, from: Type, to: Type, halves: [Operand; 2]) -> Operand {
        self.narrow_pair(from, to, halves)
    }

    fn widen_halves(&mut self, bits: Operand) -> Operand {
        self.halves_to_floats(bits)
    }

    fn round_to_halves(&mut self, a: Operand) -> Operand {
        self.floats_to_halves(a)
    }

    fn compare(&mut self, op: Compare, ty: Type, a: Operand, b: Operand) -> Operand {
        self.comparison(op, ty, a, b)
    }

    fn select(&mut self, width: Width, mask: Operand, then: Operand, otherwise: Operand) -> Operand {
        const ZERO: Operand = Operand::Splat(0);
        match (self.isa, then, otherwise) {
            (Isa::Avx2, _, ZERO) => self.two(Plain::new(VEX_Vpand_ymm_ymm_ymmm256), mask, then),
            (Isa::Avx2, ZERO, _) => self.two(Plain::new(VEX_Vpandn_ymm_ymm_ymmm256), mask, otherwise),
            (Isa::Avx512, Operand::Reg(_), ZERO) => {
                let code = width.pick(EVEX_Vmovaps_zmm_k1z_zmmm512, EVEX_Vmovapd_zmm_k1z_zmmm512);
                let plain = Plain { masking: Masking::Zero, ..Plain::new(code) };
                self.plain(Class::Vector, plain, [Any.of(then), Use.of(mask)])
            }
            _ => {
                let blend = Plain::lanewise(opcodes::BLEND.code(self.isa, width), width);
                let plain = Plain { masking: self.isa.pick(Masking::None, Masking::Merge), ..blend };
                let otherwise = self.register(otherwise);
                self.plain(Class::Vector, plain, [Use.of(otherwise), Any.of(then), Use.of(mask)])
            }
        }
    }

    fn mask_binary(&mut self, op: Binary, a: Operand, b: Operand) -> Operand {
        match (self.isa, op) {
            (Isa::Avx2, _) => self.arithmetic(op, Type::U32, a, b),
            (_, Binary::And) => self.mask_op(Plain::new(VEX_Kandw_kr_kr_kr), [a, b]),
            (_, Binary::Or) => self.mask_op(Plain::new(VEX_Korw_kr_kr_kr), [a, b]),
            _ => self.mask_op(Plain::new(VEX_Kxorw_kr_kr_kr), [a, b]),
        }
    }

    fn mask_not(&mut self, mask: Operand) -> Operand {
        match self.isa {
            Isa::Avx2 => self.arithmetic(Binary::Xor, Type::U32, mask, Operand::Splat(u64::MAX)),
            Isa::Avx512 => self.mask_op(Plain::new(VEX_Knotw_kr_kr), [mask]),
        }
    }

    fn widen_mask(&mut self, mask: Operand, high: bool) -> Operand {
        match self.isa {
            Isa::Avx2 => self.widen(Type::I32, Type::I64, mask, high),
            Isa::Avx512 if high => self.mask_op(Plain::new(VEX_Kshiftrw_kr_kr_imm8).with(8), [mask]),
            Isa::Avx512 => mask,
        }
    }

    fn narrow_masks(&mut self, [low, high]: [Operand; 2]) -> Operand {
        match self.isa {
            Isa::Avx2 => self.narrow(Type::I64, Type::I32, [low, high]),
            Isa::Avx512 => self.mask_op(Plain::new(VEX_Kunpckbw_kr_kr_kr), [high, low]),
        }
    }

    fn masks_to_bits(&mut self, width: Width, masks: &[Operand]) -> Operand {
        let codes = self.isa.pick([VEX_Vmovmskps_r32_ymm, VEX_Vmovmskpd_r32_ymm], [VEX_Kmovw_r32_kr, VEX_Kmovb_r32_kr]);
        let to_bits = Plain::new(codes[width as usize]);
        let mut bits = self.plain(Class::General, to_bits, [Use.of(masks[0])]);
        for (part, &mask) in masks.iter().enumerate().skip(1) {
            let own = self.plain(Class::General, to_bits, [Use.of(mask)]);
            let first_lane = Operand::Integer((part * self.isa.vector_bytes() / width.bytes()) as i64);
            let placed = self.function.scalar(Binary::Shl, Type::U64, own, first_lane);
            bits = self.function.scalar(Binary::Or, Type::U64, bits, placed);
        }
        bits
    }

    fn bits_to_masks(&mut self, width: Width, bits: Operand, count: usize) -> Parts {
        let first_lanes = (0..).step_by(self.isa.vector_bytes() / width.bytes()).take(count);
        if self.isa == Isa::Avx512 {
            let mask = |first_lane: usize| {
                let own = match first_lane {
                    0 => Operand::Reg(self.function.in_register(Class::General, bits)),
                    _ => self.function.scalar(Binary::Shr, Type::U64, bits, Operand::Integer(first_lane as i64)),
                };
                self.mask_op(Plain::new(VEX_Kmovw_kr_r32), [own])
            };
            return first_lanes.map(mask).collect();
        }
        let bits = self.splat(Width::W32, bits);
        let mask = |first_lane: usize| {
            let own = self.lanes(|index| 1 << (first_lane + index * 4 / width.bytes()));
            let kept = self.arithmetic(Binary::And, Type::U32, bits, own);
            self.comparison(Compare::Eq, Type::U32, kept, own)
        };
        first_lanes.map(mask).collect()
    }

    fn pack(&mut self, dtype: DType, parts: &[Operand]) -> Slots {
        match self.isa {
            Isa::Avx2 if dtype.size() < 4 => self.pack_on_avx2(dtype.size(), parts),
            _ => parts.iter().map(|&part| Use.of(self.register(part))).collect(),
        }
    }

    fn has_packed_loads(&self) -> bool {
        self.isa == Isa::Avx2
    }

    fn note_narrow(&mut self, vector: Operand, size: usize, packed: Option<Operand>) {
        self.narrow.insert(vector, Narrow { size, source: vector, packed });
    }

    fn gather(&mut self, access: Scattered) -> Parts {
        let size = access.element.dtype.size();
        let bytes = self.isa.vector_bytes() * size / size.max(access.index_width.bytes());
        let mut results = Parts::new();
        for (indexed, inputs) in self.indexed(&access) {
            let result = Operand::Reg(self.function.new_reg(Class::Vector));
            let slots = std::iter::once(Role::EarlyDef.of(result).low(bytes)).chain(inputs);
            self.function.push(Op::Native(Native::Gather(indexed)), slots);
            results.push(result);
        }
        if bytes == self.isa.vector_bytes() {
            return results;
        }
        results.chunks(2).map(|halves| self.join([halves[0], halves[1]])).collect()
    }

    fn can_scatter(&self) -> bool {
        self.isa == Isa::Avx512
    }

    fn scatter(&mut self, access: Scattered, values: &[Operand]) {
        let pieces = self.indexed(&access);
        let lanes = self.function.lanes / pieces.len();
        for (indexed, inputs) in pieces {
            let value = self.piece(values, access.element.dtype.size(), indexed.first_lane.into(), lanes);
            self.function.push(Op::Native(Native::Scatter(indexed)), std::iter::once(value).chain(inputs));
        }
    }
}
