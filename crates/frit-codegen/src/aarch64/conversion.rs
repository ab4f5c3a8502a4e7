//! Selects conversions between types, and the packing of lanes into elements of 8 and 16 bits.

use frit_ir::Type::{self, *};

use super::VECTOR_BYTES;
use super::opcodes::*;
use super::selection::Selector;
use crate::simd::{Operand, Parts, Slots, Width, rounds_like_f32};

impl Selector {
    /// Converts between an integer and a float of one width.
    pub fn convert_alike(&mut self, from: Type, to: Type, a: Operand) -> Operand {
        let opcode = match (from, to) {
            (I32 | I64, _) => SCVTF,
            (U32 | U64, _) => UCVTF,
            (_, I32 | I64) => FCVTZS,
            _ => FCVTZU,
        };
        self.plain(of_width(opcode, Width::of(from)), [a])
    }

    pub fn widen_half(&mut self, from: Type, to: Type, a: Operand, high: bool) -> Operand {
        let (bits, wide) = match from {
            F32 => (of_width(FCVTL, Width::W64) | if high { HIGH_HALF } else { 0 }, F64),
            _ => (extension(from.is_signed(), 4, high), I64),
        };
        let widened = self.plain(bits, [a]);
        if wide.is_float() == to.is_float() { widened } else { self.convert_alike(wide, to, widened) }
    }

    pub fn narrow_pair(&mut self, from: Type, to: Type, halves: [Operand; 2]) -> Operand {
        if to == F32 {
            let [low, high] = halves.map(|half| if from == F64 { half } else { rounds_like_f32(self, from, half) });
            let low = self.plain(of_width(FCVTN, Width::W64), [low]);
            return self.updating(of_width(FCVTN, Width::W64) | HIGH_HALF, low, [high]);
        }
        let integers = halves.map(|half| if from == F64 { self.convert_alike(F64, I64, half) } else { half });
        self.plain(of_size(UZP1, 4), integers)
    }

    /// The registers that hold a value's vectors as elements of `size` bytes.
    pub fn packed_as(&mut self, size: usize, parts: &[Operand]) -> Slots {
        if size >= 4 {
            return parts.iter().map(|&part| self.input(part)).collect();
        }
        let at_hand: Option<Parts> = parts.iter().map(|part| self.packed.get(part).copied()).collect();
        let mut packed = Parts::from(parts);
        let mut bytes = (4 * size * parts.len()).min(VECTOR_BYTES);
        if let Some(halves) = at_hand.filter(|_| size == 2) {
            (packed, bytes) = (halves, VECTOR_BYTES / 2);
        } else {
            for narrower in [2, 1].into_iter().filter(|&narrower| narrower >= size) {
                let joined = |pair: &[Operand]| self.plain(of_size(UZP1, narrower), [pair[0], pair[pair.len() - 1]]);
                packed = packed.chunks(2).map(joined).collect();
            }
        }
        packed.into_iter().map(|vector| self.input(vector).low(bytes)).collect()
    }
}
