//! Where an instruction may overwrite any of three inputs, finds one that isn't needed again, so that it takes no copy.

use super::{Function, Op, Slot};

/// Calls `settle` on each instruction that `has_choice`, with its slots, and the positions there of the best input to overwrite and
/// of the worst other.
pub(crate) fn choose_destroyed<N>(
    function: &mut Function<N>,
    has_choice: impl Fn(&N) -> bool,
    settle: impl Fn(&mut N, &mut [Slot], [usize; 2]),
) {
    let mut read_later = vec![false; function.regs.len()];
    let mut is_parameter = read_later.clone();
    function.blocks.iter().flat_map(|block| &block.parameters).for_each(|reg| is_parameter[reg.index()] = true);
    for block in function.blocks.iter_mut().rev() {
        block.arguments.iter().for_each(|reg| read_later[reg.index()] = true);
        for inst in block.insts.iter_mut().rev() {
            let slots = &mut function.slots[inst.slots.clone()];
            if let Op::Native(native) = &mut inst.op
                && has_choice(native)
            {
                // Overwriting a loop's variable keeps it in its register from one iteration to the next.
                let merit = |&input: &usize| {
                    let reg = slots[input].operand.reg()?.index();
                    let dies = !read_later[reg] && function.regs[reg].block >= block.loop_header;
                    Some((dies, is_parameter[reg]))
                };
                let best = (1..4).max_by_key(merit).expect("there are inputs");
                let worst = (1..4).filter(|&input| input != best).min_by_key(merit).expect("there are inputs");
                settle(native, slots, [best, worst]);
            }
            slots.iter().filter_map(|slot| slot.operand.reg()).for_each(|reg| read_later[reg.index()] = true);
        }
    }
}
