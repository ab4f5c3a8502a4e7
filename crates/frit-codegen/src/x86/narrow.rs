//! Selects the packing of lanes into elements of 8 and 16 bits, and the conversions of `f16`, which work on packed ones.
//!
//! AVX-512's stores truncate by themselves. AVX2 packs with saturation, so it first clears the high bits, unless they
//! are known to be clear.

use frit_ir::{Binary, DType, Type};
use iced_x86::Code::*;
use smallvec::smallvec;

use super::selection::{Plain, Selector};
use super::{Isa, opcodes};
use crate::simd::Role::{Any, Use};
use crate::simd::{Class, Operand, Slots, Target, Width};

/// What is known of a vector whose lanes are zero above their low `size` bytes.
#[derive(Clone, Copy)]
pub(super) struct Narrow {
    pub size: usize,
    /// A vector with the same low bytes, which may be at hand sooner.
    pub source: Operand,
    /// A register that starts with those bytes, side by side.
    pub packed: Option<Operand>,
}

/// Ones in the low `size` bytes of each lane.
fn low_bytes(size: usize) -> Operand {
    Operand::splat(Width::W32, (1 << (8 * size)) - 1)
}

impl Selector {
    /// `a & b`, noting where that truncates `a`.
    pub fn and(&mut self, ty: Type, a: Operand, b: Operand) -> Operand {
        let truncates = |&size: &usize| ty.bits() == 32 && b == low_bytes(size);
        match [1, 2].into_iter().find(truncates).filter(|_| self.isa == Isa::Avx2) {
            Some(size) => self.truncated(a, size),
            None => self.arithmetic(Binary::And, ty, a, b),
        }
    }

    fn truncated(&mut self, source: Operand, size: usize) -> Operand {
        if self.narrow.get(&source).is_some_and(|known| known.size <= size) {
            return source;
        }
        let result = self.arithmetic(Binary::And, Type::U32, source, low_bytes(size));
        self.narrow.insert(result, Narrow { size, source, packed: None });
        result
    }

    fn packed_halves(&self, bits: Operand) -> Option<Operand> {
        self.narrow.get(&bits).filter(|known| known.size == 2)?.packed
    }

    /// One, two or four of AVX2's vectors, as elements of `size` bytes.
    pub fn pack_on_avx2(&mut self, size: usize, parts: &[Operand]) -> Slots {
        let at_hand = |&part: &Operand| Some(Use.of(self.packed_halves(part)?).low(16));
        if size == 2
            && let Some(slots) = parts.iter().map(at_hand).collect()
        {
            return slots;
        }
        let mut clear: Vec<Operand> = parts.iter().map(|&part| self.truncated(part, size)).collect();
        if let [only] = clear[..] {
            clear.push(self.half(only, true));
        }
        // These instructions stay within each half of a register, so a permutation follows them.
        let words = |pair: &[Operand]| self.two(Plain::new(VEX_Vpackusdw_ymm_ymm_ymmm256), pair[0], pair[1]);
        let mut packed: Vec<Operand> = clear.chunks(2).map(words).collect();
        if size == 1 {
            packed = vec![self.two(Plain::new(VEX_Vpackuswb_ymm_ymm_ymmm256), packed[0], packed[packed.len() - 1])];
        }
        if parts.len() == 1 {
            return smallvec![Use.of(packed[0]).low(8 * size)];
        }
        let in_order =
            |vector| self.permute(vector, |word| (word / size % 2 * 4 + word / (2 * size) * size + word % size) as u32);
        packed.into_iter().map(in_order).map(|vector| Use.of(vector).low((8 * size * parts.len()).min(32))).collect()
    }

    pub fn halves_to_floats(&mut self, bits: Operand) -> Operand {
        let packed = self.packed_halves(bits).unwrap_or_else(|| match self.isa {
            Isa::Avx2 => self.pack_on_avx2(2, &[bits])[0].operand,
            Isa::Avx512 => {
                let bits = self.register(bits);
                self.partial(32, Plain::new(EVEX_Vpmovdw_ymmm256_k1z_zmm), Use.of(bits))
            }
        });
        let code = self.isa.pick(VEX_Vcvtph2ps_ymm_xmmm128, EVEX_Vcvtph2ps_zmm_k1z_ymmm256_sae);
        self.plain(Class::Vector, Plain::new(code), [Any.of(packed).low(self.half_bytes())])
    }

    pub fn floats_to_halves(&mut self, a: Operand) -> Operand {
        const TO_NEAREST: u8 = 0;
        let code = self.isa.pick(VEX_Vcvtps2ph_xmmm128_ymm_imm8, EVEX_Vcvtps2ph_ymmm256_k1z_zmm_imm8_sae);
        let a = self.register(a);
        let packed = self.partial(self.half_bytes(), Plain::new(code).with(TO_NEAREST), Use.of(a));
        let spread = Plain::new(opcodes::load(self.isa, DType::U16));
        let bits = self.plain(Class::Vector, spread, [Any.of(packed).low(self.half_bytes())]);
        self.note_narrow(bits, 2, Some(packed));
        bits
    }
}
