//! When each virtual register is needed. Instructions are numbered in order, and a register is live over one range of
//! them: from its definition to its last use, or to the end of a loop that uses it but doesn't define it.

use std::ops::RangeInclusive;

use crate::simd::{BlockId, Function, Reg, Role};

/// An instruction's number. A block's parameters are defined at a position of their own, before its instructions.
pub(super) type Position = u32;

#[derive(Clone, Copy, Default)]
pub(super) struct Life {
    pub start: Position,
    pub end: Position,
    /// The range in [`Liveness::uses`] of the uses that haven't been passed.
    next: u32,
    last: u32,
    /// A register that this one turns into, and whose machine register it had best share.
    pub heir: Option<Reg>,
}

pub(super) struct Liveness {
    lives: Vec<Life>,
    uses: Vec<Position>,
    /// Each block's first position, and the one after the last block.
    pub starts: Vec<Position>,
    /// For a loop's header, the loop's last block.
    pub loop_ends: Vec<BlockId>,
}

/// What a loop needs, leaving its rare paths aside.
pub(super) struct Demand {
    /// The most registers of each class that its own values take at once.
    pub pressure: [u32; 3],
    /// The values from outside that it uses, the most used first.
    pub invariants: Vec<Reg>,
}

impl std::ops::Index<Reg> for Liveness {
    type Output = Life;

    fn index(&self, reg: Reg) -> &Life {
        &self.lives[reg.index()]
    }
}

/// Calls `visit` on each mention of a register in a block, in order, with its distance from the block's start.
fn mentions<N>(function: &Function<N>, id: BlockId, mut visit: impl FnMut(Position, Reg, Role)) {
    let block = &function.blocks[id];
    block.parameters.iter().for_each(|&reg| visit(0, reg, Role::Def));
    for (offset, inst) in (1..).zip(block.insts.iter().chain([&block.exit])) {
        for slot in &function.slots[inst.slots.clone()] {
            slot.operand.reg().into_iter().for_each(|reg| visit(offset, reg, slot.role));
        }
    }
    block.arguments.iter().for_each(|&reg| visit(block.insts.len() as Position + 1, reg, Role::Any));
}

impl Liveness {
    pub fn new<N>(function: &Function<N>) -> Self {
        let blocks = &function.blocks;
        let mut starts = vec![0];
        let mut loop_ends = vec![0; blocks.len()];
        let mut lives = vec![Life::default(); function.regs.len()];
        for (id, block) in blocks.iter().enumerate() {
            starts.push(starts[id] + block.insts.len() as Position + 2);
            mentions(function, id, |_, reg, role| lives[reg.index()].last += u32::from(!role.is_def()));
            if let Some(&to) = block.successors.last() {
                let passed = block.arguments.iter().zip(&blocks[to].parameters);
                passed.for_each(|(argument, &parameter)| lives[argument.index()].heir = Some(parameter));
                if to <= id {
                    loop_ends[to] = id;
                }
            }
        }
        let mut count = 0;
        for life in &mut lives {
            (life.next, life.last, count) = (count, count, count + life.last);
        }
        let mut uses = vec![0; count as usize];
        for (id, block) in blocks.iter().enumerate() {
            let mut result = None;
            mentions(function, id, |offset, reg, role| {
                let life = &mut lives[reg.index()];
                let position = starts[id] + offset;
                if role.is_def() {
                    (life.start, life.end, result) = (position, position, Some(reg));
                    return;
                }
                uses[life.last as usize] = position;
                life.last += 1;
                life.end = life.end.max(position);
                life.heir = if role == Role::Destroyed { life.heir.or(result) } else { life.heir };
                // The block before a header belongs to the next loop out.
                let mut header = block.loop_header;
                while starts[header] > life.start {
                    life.end = life.end.max(starts[loop_ends[header] + 1] - 1);
                    header = blocks[header - 1].loop_header;
                }
            });
        }
        Self { lives, uses, starts, loop_ends }
    }

    /// Whether a register's value is needed from the start of a block on, not counting its parameters.
    pub fn enters(&self, reg: Reg, block: BlockId) -> bool {
        self[reg].start < self.starts[block] && self[reg].end > self.starts[block]
    }

    /// The first use from a position on, which must never go back. Past the last, that is the end of its loop.
    pub fn next_use(&mut self, reg: Reg, from: Position) -> Position {
        let life = &mut self.lives[reg.index()];
        while life.next < life.last && self.uses[life.next as usize] < from {
            life.next += 1;
        }
        if life.next < life.last { self.uses[life.next as usize] } else { life.end }
    }

    pub fn demand<N>(&self, function: &Function<N>, header: BlockId) -> Demand {
        let blocks: RangeInclusive<BlockId> = header..=self.loop_ends[header];
        let first = self.starts[header];
        let end = self.starts[blocks.end() + 1];
        let mut deaths = vec![[0; 3]; (end - first) as usize];
        let mut live = [0; 3];
        let mut pressure = [0; 3];
        let mut passed = 0;
        let mut used = Vec::new();
        for id in blocks {
            let is_usual = function.blocks[id].rare == function.blocks[header].rare;
            mentions(function, id, |offset, reg, role| {
                if !role.is_def() {
                    return used.extend((is_usual && self[reg].start < first).then_some(reg));
                }
                let class = function.definition(reg).class as usize;
                let now = (self.starts[id] + offset - first) as usize;
                while passed <= now {
                    (0..3).for_each(|class| live[class] -= deaths[passed][class]);
                    passed += 1;
                }
                if let Some(death) = deaths.get_mut(passed.max((self[reg].end - first) as usize)) {
                    death[class] += 1;
                }
                live[class] += 1;
                pressure[class] = pressure[class].max(if is_usual { live[class] } else { 0 });
            });
        }
        used.sort_unstable_by_key(|reg| reg.0);
        let mut counted: Vec<&[Reg]> = used.chunk_by(|a, b| a == b).collect();
        counted.sort_by_key(|uses| std::cmp::Reverse(uses.len()));
        Demand { pressure, invariants: counted.iter().map(|uses| uses[0]).collect() }
    }
}
