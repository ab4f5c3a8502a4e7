//! Allocation across blocks: what the registers hold on entering one, and the copies that bring that about.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{Allocator, Banks};
use crate::simd::{BlockId, Class, Op, Operand, Reg};

const CLASSES: [Class; 3] = [Class::General, Class::Mask, Class::Vector];
/// Up to so many copies, comparing each with each takes less time than tables do.
const MOST_COMPARED: usize = 32;

/// Each is `(to, from)`.
type Copies = SmallVec<[(Operand, Operand); MOST_COMPARED]>;

impl<N: Copy> Allocator<'_, N> {
    pub(super) fn all_blocks(&mut self) {
        // For a block that isn't entered only from the one before it: the other block, and the registers at its end.
        let mut waiting: Vec<Option<(BlockId, Box<Banks>)>> = vec![None; self.function.blocks.len()];
        // The registers at the headers of the open loops.
        let mut headers: Vec<Banks> = Vec::new();
        for id in 0..self.function.blocks.len() {
            let mut other = waiting[id].take();
            if let Some((from, banks)) = other.take_if(|(from, _)| self.function.blocks[*from].successors.len() == 2) {
                self.banks = *banks;
                self.enter(from, id, self.surviving(id));
            } else if let Some((from, banks)) = other {
                let joined = std::mem::replace(&mut self.banks, *banks);
                self.follow(from, id, &joined);
                self.function.blocks[from].insts.append(&mut self.output);
                self.set(joined);
            }
            self.position = self.liveness.starts[id];
            for class in 0..CLASSES.len() {
                self.banks[class].carried = headers.last().map_or(0, |header| header[class].carried);
                self.banks[class].held().for_each(|(_, reg)| _ = self.release(reg));
            }

            let mut insts = std::mem::take(&mut self.function.blocks[id].insts);
            // There will be a few copies too.
            self.output.reserve(insts.len() + insts.len() / 4);
            for inst in insts.drain(..) {
                self.position += 1;
                if !self.plain_operands(&inst) {
                    self.operands(&inst);
                }
                self.output.push(inst);
            }
            self.position += 1;
            let exit = self.function.blocks[id].exit.clone();
            self.operands(&exit);

            match (exit.op, self.function.blocks[id].successors.last().copied()) {
                (_, None) => {}
                (Op::Jump, Some(to)) if to <= id => self.follow(id, to, &headers.pop().expect("the loop is open")),
                (Op::Jump, Some(to)) if self.function.blocks[to].loop_header == to => {
                    let invariants = self.invariants(to);
                    self.enter(id, to, invariants);
                    headers.push(self.banks);
                }
                (Op::Jump, Some(to)) if to == id + 1 => self.enter(id, to, self.surviving(to)),
                (op, Some(to)) => {
                    if let Op::Jump = op {
                        self.suggest_registers(id, to);
                    }
                    waiting[to] = Some((id, Box::new(self.banks)));
                }
            }
            self.function.blocks[id].insts = std::mem::replace(&mut self.output, insts);
        }
    }

    fn set(&mut self, banks: Banks) {
        self.banks = banks;
        banks
            .iter()
            .flat_map(|bank| bank.held())
            .for_each(|(number, reg)| self.homes[reg.index()].number = Some(number));
    }

    /// Each parameter of `to` with the argument that `from` gives it, leaving out those that nothing reads.
    fn passed(&self, from: BlockId, to: BlockId) -> SmallVec<[(Reg, Reg); 16]> {
        let blocks = &self.function.blocks;
        let pairs = blocks[to].parameters.iter().copied().zip(blocks[from].arguments.iter().copied());
        pairs.filter(|&(parameter, _)| self.liveness[parameter].end > self.liveness[parameter].start).collect()
    }

    /// Steers the second path into a join towards the registers that the first one ends with.
    fn suggest_registers(&mut self, from: BlockId, to: BlockId) {
        for (parameter, argument) in self.passed(from, to) {
            self.homes[parameter.index()].number = self.number(argument);
        }
    }

    /// The registers, without the values that aren't needed in a block.
    fn surviving(&self, block: BlockId) -> Banks {
        self.banks.map(|mut bank| {
            let dead = bank.held().filter(|&(_, reg)| !self.liveness.enters(reg, block));
            dead.for_each(|(number, _)| bank.occupied &= !(1 << number));
            bank
        })
    }

    /// The values from outside a loop that stay in registers throughout it, in as many as its own values leave free.
    fn invariants(&mut self, header: BlockId) -> Banks {
        let demand = self.liveness.demand(self.function, header);
        let mut banks = self.surviving(header);
        for (class, bank) in CLASSES.into_iter().zip(&mut banks) {
            let used: Vec<Reg> = demand.invariants.iter().copied().filter(|&reg| self.class(reg) == class).collect();
            let room = self.file.available[class as usize].count_ones().saturating_sub(demand.pressure[class as usize]);
            // Those that stay in memory pass through a register now and then.
            let room = (room as usize).saturating_sub(usize::from(used.len() > room as usize));
            let idle = bank.held().map(|(_, reg)| reg).filter(|reg| !used.contains(reg));
            let kept: Vec<Reg> = used.iter().copied().chain(idle).take(room).collect();
            bank.held().filter(|(_, reg)| !kept.contains(reg)).for_each(|(number, _)| bank.occupied &= !(1 << number));
            for reg in kept.into_iter().filter(|&reg| self.number(reg).is_none()) {
                bank.put(self.free_register(bank, reg, 0).expect("there is room"), reg, true);
            }
        }
        banks
    }

    /// Finds registers for a block's parameters beside the values in `banks`, and goes there from `from`.
    fn enter(&mut self, from: BlockId, to: BlockId, mut banks: Banks) {
        let passed = self.passed(from, to);
        let mut displaced = Vec::new();
        let others = banks.map(|bank| bank.occupied);
        for (parameter, argument) in passed {
            let class = self.class(parameter) as usize;
            match self.banks[class].find(argument).filter(|number| banks[class].occupied >> number & 1 == 0) {
                Some(number) => banks[class].put(number, parameter, false),
                None => displaced.push(parameter),
            }
        }
        for parameter in displaced {
            let bank = &mut banks[self.class(parameter) as usize];
            self.free_register(bank, parameter, 0).into_iter().for_each(|number| bank.put(number, parameter, false));
        }
        banks.iter_mut().zip(others).for_each(|(bank, others)| bank.carried = bank.occupied & !others);
        self.follow(from, to, &banks);
        self.set(banks);
    }

    /// Copies values from where they are to where a block expects them.
    fn follow(&mut self, from: BlockId, to: BlockId, expected: &Banks) {
        let actual = self.banks;
        let mut copies = Copies::new();
        let place = |this: &mut Self, banks: &Banks, reg| {
            let class = this.class(reg);
            banks[class as usize].find(reg).map_or_else(|| this.spill(reg), |number| Operand::Physical(class, number))
        };
        for (parameter, argument) in self.passed(from, to) {
            copies.push((place(self, expected, parameter), place(self, &actual, argument)));
        }
        for (class, (now, then)) in CLASSES.into_iter().zip(actual.iter().zip(expected)) {
            for (number, reg) in now.held() {
                let later = || if then.holds(number, reg) { Some(number) } else { then.find(reg) };
                let needs_saving = || later().is_none_or(|number| then.saved >> number & 1 == 1);
                if now.saved >> number & 1 == 0 && self.liveness.enters(reg, to) && needs_saving() {
                    copies.push((self.spill(reg), Operand::Physical(class, number)));
                }
            }
            for (number, reg) in then.held() {
                if !now.holds(number, reg) && self.liveness.enters(reg, to) {
                    copies.push((Operand::Physical(class, number), place(self, &actual, reg)));
                }
            }
        }
        self.copy_at_once(copies);
    }

    /// Makes copies as if all were read before any is written.
    fn copy_at_once(&mut self, mut copies: Copies) {
        copies.retain(|(to, from)| to != from);
        let is_read = |place: &Operand| copies.iter().any(|(_, from)| from == place);
        if copies.len() <= MOST_COMPARED && !copies.iter().any(|(to, _)| is_read(to)) {
            return copies.into_iter().for_each(|(to, from)| self.copy_anywhere(to, from));
        }
        let mut readers = HashMap::<Operand, usize>::with_capacity_and_hasher(copies.len(), Default::default());
        copies.iter().for_each(|&(_, from)| *readers.entry(from).or_default() += 1);
        let mut sources: HashMap<Operand, Operand> = copies.iter().copied().collect();
        // Once a place has no reader left it can be written, which may free its source in turn.
        for &(mut to, _) in &copies {
            while readers.get(&to).is_none_or(|&count| count == 0)
                && let Some(from) = sources.remove(&to)
            {
                self.copy_anywhere(to, from);
                readers.entry(from).and_modify(|count| *count -= 1);
                to = from;
            }
        }
        // Only cycles are left.
        for &(first, _) in &copies {
            let (Operand::Physical(class, _) | Operand::Spilled(class, _)) = first else { continue };
            if sources.contains_key(&first) {
                let aside = Operand::Spilled(class, self.function.scratch.reserve(self.file.bytes[class as usize]));
                self.copy_anywhere(aside, first);
                let mut to = first;
                while let Some(from) = sources.remove(&to) {
                    self.copy_anywhere(to, if from == first { aside } else { from });
                    to = from;
                }
            }
        }
    }

    fn copy_anywhere(&mut self, to: Operand, mut from: Operand) {
        if let Operand::Spilled(class, _) = to
            && !matches!(from, Operand::Physical(..))
        {
            let spare = Operand::Physical(class, self.file.spare[class as usize]);
            self.copy(spare, std::mem::replace(&mut from, spare));
        }
        self.copy(to, from);
    }
}
