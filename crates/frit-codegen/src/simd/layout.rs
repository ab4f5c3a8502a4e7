//! Puts an allocated function's blocks in order, with the fewest jumps on the usual path.

use super::{BlockId, Function, Op, Operand, Slot, Test};

/// A loop's test is repeated at its end, which saves a jump, if it takes no more instructions than this.
const REPEATED_TEST_INSTS: usize = 4;

/// A position in the code.
#[derive(Clone, Copy)]
pub(crate) struct Label(pub usize);

/// Encodes a target's instructions.
pub(crate) trait Encoder {
    type Native: Copy;
    /// A condition on the flags.
    type Flags: Copy + std::ops::Not<Output = Self::Flags>;

    fn label(&mut self) -> Label;
    fn bind(&mut self, label: Label);
    /// Pads the code up to where an innermost loop had best start.
    fn align_loop(&mut self);
    /// Any instruction but a block's exit.
    fn inst(&mut self, op: Op<Self::Native>, slots: &[Slot]);
    /// Makes a test, and gives the condition under which it holds.
    fn test(&mut self, test: Test, a: Operand, b: Operand) -> Self::Flags;
    /// Jumps, if there is no condition or if it holds.
    fn jump(&mut self, condition: Option<Self::Flags>, to: Label);
    /// Returns. `streams` says whether the function has streaming stores.
    fn epilogue(&mut self, streams: bool);
}

struct Layout<'a, N> {
    function: &'a Function<N>,
    labels: Vec<Label>,
}

pub(crate) fn lay_out<E: Encoder>(function: &Function<E::Native>, asm: &mut E) {
    let labels = function.blocks.iter().map(|_| asm.label()).collect();
    Layout { function, labels }.emit(asm);
}

impl<N: Copy> Layout<'_, N> {
    /// The first block from this one on that does more than jump.
    fn destination(&self, mut id: BlockId) -> BlockId {
        while let block = &self.function.blocks[id]
            && block.insts.is_empty()
            && matches!(block.exit.op, Op::Jump)
        {
            id = block.successors[0];
        }
        id
    }

    /// Whether this is a loop's header, and short enough to repeat.
    fn is_repeated(&self, id: BlockId) -> bool {
        let block = &self.function.blocks[id];
        block.loop_header == id && block.insts.len() <= REPEATED_TEST_INSTS && matches!(block.exit.op, Op::Branch(_))
    }

    fn emit(&self, asm: &mut impl Encoder<Native = N>) {
        let blocks = &self.function.blocks;
        let mut order: Vec<BlockId> = (0..blocks.len()).filter(|&id| self.destination(id) == id).collect();
        order.sort_by_key(|&id| blocks[id].rare);
        let mut is_outer = vec![false; blocks.len()];
        (1..blocks.len())
            .filter(|&id| blocks[id].loop_header == id)
            .for_each(|id| is_outer[blocks[id - 1].loop_header] = true);
        for (position, &id) in order.iter().enumerate() {
            let header = blocks[id].loop_header;
            if !is_outer[header] && id == header + usize::from(self.is_repeated(header)) {
                asm.align_loop();
            }
            asm.bind(self.labels[id]);
            self.block(asm, id, order.get(position + 1).copied());
        }
    }

    fn block(&self, asm: &mut impl Encoder<Native = N>, id: BlockId, next: Option<BlockId>) {
        let block = &self.function.blocks[id];
        block.insts.iter().for_each(|inst| asm.inst(inst.op, &self.function.slots[inst.slots.clone()]));
        let mut successors = block.successors.iter().map(|&to| self.destination(to));
        let mut to = match (block.exit.op, successors.next()) {
            (_, None) => {
                let streams = |op| matches!(op, Op::Store { streaming: true, .. });
                let insts = || self.function.blocks.iter().flat_map(|block| &block.insts);
                return asm.epilogue(insts().any(|inst| streams(inst.op)));
            }
            (Op::Jump, Some(to)) if to < id && self.is_repeated(to) => return self.block(asm, to, next),
            (_, Some(to)) => to,
        };
        if let (Op::Branch(test), Some(otherwise)) = (block.exit.op, successors.next()) {
            let slots = &self.function.slots[block.exit.slots.clone()];
            let flags = asm.test(test, slots[0].operand, slots[1].operand);
            if Some(to) == next {
                asm.jump(Some(!flags), self.labels[otherwise]);
            } else {
                asm.jump(Some(flags), self.labels[to]);
                to = otherwise;
            }
        }
        if Some(to) != next {
            asm.jump(None, self.labels[to]);
        }
    }
}
