//! Improvements that need to know how each register is used.

use frit_ir::Type;

use super::opcodes::*;
use super::selection::Native;
use crate::simd::{Class, Function, Op, Operand, Role, Slot, Test, Width, choose_destroyed};

/// An extension stands just before its first access. Remembering only the last few keeps the search short.
const KEPT_EXTENSIONS: usize = 8;

pub(super) fn improve(function: &mut Function<Native>) {
    extend_in_addresses(function);
    let reads = function.remove_dead_code();
    multiply_by_first_lanes(function, reads);
    share_scalars(function);
    choose_destroyed(
        function,
        |native| matches!(native, Native::Select),
        |native, slots, [destroyed, _]| {
            let [result, mask, then, otherwise] = [0, 1, 2, 3].map(|position| slots[position]);
            let (opcode, [old, a, b]) = match destroyed {
                1 => (BSL, [mask, then, otherwise]),
                2 => (BIF, [then, otherwise, mask]),
                _ => (BIT, [otherwise, then, mask]),
            };
            *native = Native::Plain(opcode);
            slots.copy_from_slice(&[Role::Reusing.of(result.operand), Role::Destroyed.of(old.operand), a, b]);
        },
    );
}

/// An addition to a pointer can widen an `i32` itself, so a vector's load or store takes the index from before its extension.
fn extend_in_addresses(function: &mut Function<Native>) {
    // Extensions so far in the block, each as its result and its source, of which neither has changed since.
    let mut extensions: Vec<[Operand; 2]> = Vec::new();
    for block in &function.blocks {
        extensions.clear();
        for inst in &block.insts {
            let slots = &mut function.slots[inst.slots.clone()];
            if let Op::Load { .. } | Op::Store { .. } = inst.op
                && let Some(&[_, source]) = extensions.iter().rfind(|&&[result, _]| result == slots[1].operand)
            {
                slots[1] = Slot { operand: source, bytes: 4, ..slots[1] };
            }
            for defined in slots.iter().filter(|slot| slot.role.is_def()) {
                extensions.retain(|pair| !pair.contains(&defined.operand));
            }
            if let (Op::Extend(Type::I32), [result, Slot { operand: source @ Operand::Reg(_), .. }]) = (inst.op, slots)
            {
                extensions.drain(..extensions.len().saturating_sub(KEPT_EXTENSIONS));
                extensions.push([result.operand, *source]);
            }
        }
    }
}

/// The form of a multiplication of floats that takes only the first lane of its last input, and the lanes' width.
fn by_first_lane(op: Op<Native>) -> Option<(u32, Width)> {
    let Op::Native(Native::Plain(bits)) = op else { return None };
    let forms = [(FMUL, FMUL_FIRST), (FMLA, FMLA_FIRST), (FMLS, FMLS_FIRST)];
    let mut forms = forms.into_iter().flat_map(|form| [Width::W32, Width::W64].map(|width| (form, width)));
    forms
        .find(|&((whole, _), width)| bits == of_width(whole, width))
        .map(|((_, first), width)| (of_width(first, width), width))
}

/// An element that is only ever a factor needn't be repeated in every lane, which would take the place of a multiplication.
fn multiply_by_first_lanes(function: &mut Function<Native>, mut other_reads: Vec<u32>) {
    let mut loaded = vec![None; function.regs.len()];
    for inst in function.blocks.iter_mut().flat_map(|block| &mut block.insts) {
        let slots = &mut function.slots[inst.slots.clone()];
        if let (Op::LoadSplat(element), Some(reg)) = (inst.op, slots.first().and_then(|slot| slot.operand.reg())) {
            loaded[reg.index()] = Some(element.dtype.size());
        } else if let Some((bits, width)) = by_first_lane(inst.op) {
            let last = slots.len() - 1;
            let reg_at = |position: usize| slots[position].operand.reg().expect("inputs are registers").index();
            if let Some(factor) = [last, last - 1].into_iter().find(|&at| loaded[reg_at(at)] == Some(width.bytes())) {
                other_reads[reg_at(factor)] -= 1;
                slots.swap(factor, last);
                inst.op = Op::Native(Native::Plain(bits));
            }
        }
    }
    for inst in function.blocks.iter_mut().flat_map(|block| &mut block.insts) {
        if let Op::LoadSplat(element) = inst.op
            && function.slots[inst.slots.start].operand.reg().is_some_and(|reg| other_reads[reg.index()] == 0)
        {
            inst.op = Op::Native(Native::LoadFirst(element));
        }
    }
}

/// Lets loops keep arguments, and integers that take several instructions to make, in registers.
fn share_scalars(function: &mut Function<Native>) {
    let insts = function.blocks.iter().flat_map(|block| block.insts.iter().chain([&block.exit]));
    let positions: Vec<(usize, bool)> = insts
        .filter(|inst| !matches!(inst.op, Op::Copy))
        .flat_map(|inst| {
            let computes = matches!(inst.op, Op::Scalar(..) | Op::Branch(Test::Scalar(..)));
            inst.slots.clone().map(move |position| (position, computes))
        })
        .collect();
    for (position, computes) in positions {
        let operand = function.slots[position].operand;
        let is_long = computes && matches!(operand, Operand::Integer(value) if value.unsigned_abs() > u16::MAX.into());
        if is_long || matches!(operand, Operand::Argument(_)) {
            function.slots[position].operand = Operand::Reg(function.shared(Class::General, operand));
        }
    }
}
