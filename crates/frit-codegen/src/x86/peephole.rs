//! Improvements that need to know how each register is used.

use iced_x86::Code::*;
use smallvec::SmallVec;

use super::Isa;
use super::selection::{Masking, Native, Plain};
use crate::simd::{Function, Inst, Op, Operand, Role, Slot, Width, choose_destroyed};

pub(super) fn improve(isa: Isa, function: &mut Function<Native>) {
    let reads = function.remove_dead_code();
    if isa == Isa::Avx512 && fold_masks(function, &reads) {
        function.remove_dead_code();
    }
    choose_destroyed_operands(function);
}

/// Where a select or an `and` of masks is all that reads an instruction's result, makes that instruction in its place,
/// under the mask. Says whether it did so anywhere, which leaves dead code.
fn fold_masks(function: &mut Function<Native>, reads: &[u32]) -> bool {
    let mut positions = vec![0; function.regs.len()];
    let mut folded = false;
    for id in 0..function.blocks.len() {
        for position in 0..function.blocks[id].insts.len() {
            let insts = &function.blocks[id].insts;
            let Inst { op: Op::Native(Native::Plain(consumer)), slots } = &insts[position] else { continue };
            let slots = &function.slots[slots.clone()];
            positions[slots[0].operand.reg().expect("the result comes first").index()] = position + 1;
            let producer = |operand: Operand, width: Option<Width>| {
                let reg =
                    operand.reg().filter(|&reg| reads[reg.index()] == 1 && function.definition(reg).block == id)?;
                let inst = &insts[positions[reg.index()].checked_sub(1)?];
                let Op::Native(Native::Plain(plain)) = inst.op else { return None };
                let (result, inputs) = function.slots[inst.slots.clone()].split_first()?;
                let is_lanewise = plain.broadcast.is_some_and(|own| width.is_none_or(|width| width == own));
                (is_lanewise && plain.masking == Masking::None && result.role == Role::Def).then_some((plain, inputs))
            };
            let found = match (consumer.code, slots) {
                (
                    EVEX_Vblendmps_zmm_k1z_zmm_zmmm512b32 | EVEX_Vblendmpd_zmm_k1z_zmm_zmmm512b64,
                    &[_, kept, then, mask],
                ) => producer(then.operand, consumer.broadcast).map(|found| (found, Masking::Merge, Some(kept), mask)),
                (EVEX_Vmovaps_zmm_k1z_zmmm512 | EVEX_Vmovapd_zmm_k1z_zmmm512, &[_, then, mask]) => {
                    let width = if consumer.code == EVEX_Vmovaps_zmm_k1z_zmmm512 { Width::W32 } else { Width::W64 };
                    producer(then.operand, Some(width)).map(|found| (found, Masking::Zero, None, mask))
                }
                // A comparison under a mask clears the other lanes without being asked to.
                (VEX_Kandw_kr_kr_kr, &[_, a, b]) => [(b, a), (a, b)]
                    .into_iter()
                    .find_map(|(compared, mask)| Some((producer(compared.operand, None)?, Masking::Merge, None, mask))),
                _ => None,
            };
            let Some(((plain, inputs), masking, kept, mask)) = found else { continue };
            let result = if kept.is_some() { Role::Reusing } else { Role::Def }.of(slots[0].operand);
            let mut slots: SmallVec<[Slot; 5]> = SmallVec::from_elem(result, 1);
            slots.extend(kept.map(|kept| Role::Destroyed.of(kept.operand)));
            slots.extend(inputs.iter().copied().chain([mask]));
            function.blocks[id].insts[position] =
                function.inst(Op::Native(Native::Plain(Plain { masking, ..plain })), slots);
            folded = true;
        }
    }
    folded
}

/// A multiply-add can overwrite any of its operands, and take another from memory.
fn choose_destroyed_operands(function: &mut Function<Native>) {
    choose_destroyed(
        function,
        |native| matches!(native, Native::MulAdd(_)),
        |_, slots, [destroyed, in_memory]| {
            slots[0].role = Role::Reusing;
            slots[destroyed].role = Role::Destroyed;
            slots[in_memory].role = Role::Any;
        },
    );
}
