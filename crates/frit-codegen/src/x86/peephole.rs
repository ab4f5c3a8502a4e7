//! Improvements that need to know how each register is used.

use super::selection::Native;
use crate::simd::{Function, Op, Role};

pub(super) fn improve(function: &mut Function<Native>) {
    function.remove_dead_code();
    choose_destroyed_operands(function);
}

/// Lets each multiply-add overwrite an operand that isn't needed again, so that it takes no copy.
fn choose_destroyed_operands(function: &mut Function<Native>) {
    let mut read_later = vec![false; function.regs.len()];
    let mut is_parameter = read_later.clone();
    function.blocks.iter().flat_map(|block| &block.parameters).for_each(|reg| is_parameter[reg.index()] = true);
    for block in function.blocks.iter().rev() {
        block.arguments.iter().for_each(|reg| read_later[reg.index()] = true);
        for inst in block.insts.iter().rev() {
            let slots = &mut function.slots[inst.slots.clone()];
            if let Op::Native(Native::MulAdd(_)) = inst.op {
                // Overwriting a loop's variable keeps it in its register from one iteration to the next.
                let merit = |&input: &usize| {
                    let reg = slots[input].operand.reg()?.index();
                    let dies = !read_later[reg] && function.regs[reg].block >= block.loop_header;
                    Some((dies, is_parameter[reg]))
                };
                let destroyed = (1..4).max_by_key(merit).expect("there are inputs");
                let in_memory = (1..4).filter(|&input| input != destroyed).min_by_key(merit).expect("there are inputs");
                slots[0].role = Role::Reusing;
                slots[destroyed].role = Role::Destroyed;
                slots[in_memory].role = Role::Any;
            }
            slots.iter().filter_map(|slot| slot.operand.reg()).for_each(|reg| read_later[reg.index()] = true);
        }
    }
}
