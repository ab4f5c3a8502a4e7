//! When each virtual register is needed. Instructions are numbered in order, and a register is live over one range of
//! them: from its definition to its last use, or to the end of a loop that uses it but doesn't define it.

use crate::simd::{BlockId, Class, Function, Reg, Role};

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

/// A place where a register is named.
#[derive(Clone, Copy)]
struct Mention {
    position: Position,
    reg: Reg,
    role: Role,
    class: Class,
}

pub(super) struct Liveness {
    lives: Vec<Life>,
    /// All of them in order, since each loop around one goes through it again, and where each block's start there.
    mentions: Vec<Mention>,
    first_mentions: Vec<usize>,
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

/// Lists a block's mentions, given its first position.
fn add_mentions<N>(function: &Function<N>, id: BlockId, start: Position, mentions: &mut Vec<Mention>) {
    let block = &function.blocks[id];
    let mut add = |position, reg, role| {
        mentions.push(Mention { position, reg, role, class: function.definition(reg).class });
    };
    block.parameters.iter().for_each(|&reg| add(start, reg, Role::Def));
    let mut position = start;
    for insts in [&block.insts[..], std::slice::from_ref(&block.exit)] {
        for inst in insts {
            position += 1;
            for slot in &function.slots[inst.slots.clone()] {
                slot.operand.reg().inspect(|&reg| add(position, reg, slot.role));
            }
        }
    }
    block.arguments.iter().for_each(|&reg| add(position, reg, Role::Any));
}

impl Liveness {
    pub fn new<N>(function: &Function<N>) -> Self {
        let blocks = &function.blocks;
        let mut starts = vec![0; blocks.len() + 1];
        let mut first_mentions = vec![0; blocks.len() + 1];
        let mut mentions = Vec::with_capacity(function.slots.len());
        let mut loop_ends = vec![0; blocks.len()];
        let mut lives = vec![Life::default(); function.regs.len()];
        for (id, block) in blocks.iter().enumerate() {
            add_mentions(function, id, starts[id], &mut mentions);
            starts[id + 1] = starts[id] + block.insts.len() as Position + 2;
            first_mentions[id + 1] = mentions.len();
            if let Some(&to) = block.successors.last() {
                let passed = block.arguments.iter().zip(&blocks[to].parameters);
                passed.for_each(|(argument, &parameter)| lives[argument.index()].heir = Some(parameter));
                if to <= id {
                    loop_ends[to] = id;
                }
            }
        }
        mentions.iter().for_each(|mention| lives[mention.reg.index()].last += u32::from(!mention.role.is_def()));
        let mut count = 0;
        for life in &mut lives {
            (life.next, life.last, count) = (count, count, count + life.last);
        }
        let mut uses = vec![0; count as usize];
        for (id, block) in blocks.iter().enumerate() {
            let mut result = None;
            for &Mention { position, reg, role, .. } in &mentions[first_mentions[id]..first_mentions[id + 1]] {
                let life = &mut lives[reg.index()];
                if role.is_def() {
                    (life.start, life.end, result) = (position, position, Some(reg));
                    continue;
                }
                uses[life.last as usize] = position;
                life.last += 1;
                life.end = life.end.max(position);
                if role == Role::Destroyed {
                    life.heir = life.heir.or(result);
                }
                // The block before a header belongs to the next loop out.
                let mut header = block.loop_header;
                while starts[header] > life.start {
                    life.end = life.end.max(starts[loop_ends[header] + 1] - 1);
                    header = blocks[header - 1].loop_header;
                }
            }
        }
        Self { lives, mentions, first_mentions, uses, starts, loop_ends }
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
        let last = self.loop_ends[header];
        let first = self.starts[header];
        let mut deaths = vec![[0; 3]; (self.starts[last + 1] - first) as usize];
        let mut live = [0; 3];
        let mut pressure = [0; 3];
        let mut passed = 0;
        let mut used = Vec::new();
        for id in header..=last {
            let is_usual = function.blocks[id].rare == function.blocks[header].rare;
            for mention in &self.mentions[self.first_mentions[id]..self.first_mentions[id + 1]] {
                let life = &self[mention.reg];
                if !mention.role.is_def() {
                    if is_usual && life.start < first {
                        used.push(mention.reg);
                    }
                    continue;
                }
                let class = mention.class as usize;
                while passed <= (mention.position - first) as usize {
                    live.iter_mut().zip(deaths[passed]).for_each(|(live, dead)| *live -= dead);
                    passed += 1;
                }
                if let Some(death) = deaths.get_mut(passed.max((life.end - first) as usize)) {
                    death[class] += 1;
                }
                live[class] += 1;
                if is_usual {
                    pressure[class] = pressure[class].max(live[class]);
                }
            }
        }
        used.sort_unstable_by_key(|reg| reg.0);
        let mut counted: Vec<&[Reg]> = used.chunk_by(|a, b| a == b).collect();
        counted.sort_by_key(|uses| std::cmp::Reverse(uses.len()));
        Demand { pressure, invariants: counted.iter().map(|uses| uses[0]).collect() }
    }
}
