//! Register allocation in one pass over the code. When registers run out, the value whose next use is furthest goes.
//!
//! A live value that is in no register is in its place in scratch memory. Where paths meet, the later one sets the
//! registers and the earlier one adapts, so a rare path pays for its own spills. Before a loop, values from outside
//! leave the registers that the loop will need.

mod edges;
mod liveness;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use liveness::{Liveness, Position};
use smallvec::SmallVec;

use super::{Class, Function, Inst, Op, Operand, Reg, Role};

/// The machine's registers, by number. Each table has an entry for each [`Class`].
pub(crate) struct RegisterFile {
    /// A bit for each register that may be allocated.
    pub available: [u32; 3],
    /// A register that holds nothing between instructions.
    pub spare: [u8; 3],
    /// The bytes that a register takes in memory.
    pub bytes: [usize; 3],
}

/// What the registers of one class hold. The sets have a bit for each register.
#[derive(Clone, Copy)]
struct Bank {
    values: [Reg; 32],
    occupied: u32,
    /// Those whose values are in scratch memory as well.
    saved: u32,
    /// Those of the innermost loop's variables, which are best left free for their next values.
    carried: u32,
}

type Banks = [Bank; 3];

/// The numbers of the registers in a set.
fn members(mut set: u32) -> impl Iterator<Item = u8> {
    std::iter::from_fn(move || {
        let number = (set != 0).then(|| set.trailing_zeros() as u8)?;
        set &= set - 1;
        Some(number)
    })
}

impl Bank {
    fn put(&mut self, number: u8, reg: Reg, saved: bool) {
        self.values[usize::from(number)] = reg;
        self.occupied |= 1 << number;
        self.saved = self.saved & !(1 << number) | u32::from(saved) << number;
    }

    fn held(self) -> impl Iterator<Item = (u8, Reg)> {
        members(self.occupied).map(move |number| (number, self.values[usize::from(number)]))
    }

    fn holds(&self, number: u8, reg: Reg) -> bool {
        self.occupied >> number & 1 == 1 && self.values[usize::from(number)] == reg
    }

    fn find(&self, reg: Reg) -> Option<u8> {
        members(self.occupied).find(|&number| self.values[usize::from(number)] == reg)
    }
}

#[derive(Clone, Copy, Default)]
struct Home {
    /// The machine register that the value has, or last had, or should get.
    number: Option<u8>,
    spill: Option<u32>,
}

/// How far along its heirs a value looks for a register to share. Longer chains are rare, and cost one copy.
const HEIR_LIMIT: usize = 8;

/// The inputs of an instruction that is allocated the quick way.
const MOST_PLAIN_INPUTS: usize = 4;

struct Allocator<'a, N> {
    function: &'a mut Function<N>,
    file: &'a RegisterFile,
    liveness: Liveness,
    banks: Banks,
    homes: Vec<Home>,
    /// For each class, the places in scratch memory, by the position after which they are free.
    spills: [BinaryHeap<Reverse<(Position, u32)>>; 3],
    position: Position,
    /// The registers of each class that the current instruction can't give up.
    locked: [u32; 3],
    /// The instructions of the current block so far.
    output: Vec<Inst<N>>,
}

/// Replaces each virtual register by a machine register or a place in scratch memory, adding copies between them.
pub(crate) fn allocate<N: Copy>(function: &mut Function<N>, file: &RegisterFile) {
    let banks = [Bank { values: [Reg(0); 32], occupied: 0, saved: 0, carried: 0 }; 3];
    let liveness = Liveness::new(function);
    let homes = vec![Home::default(); function.regs.len()];
    let (spills, position, locked, output) = Default::default();
    Allocator { function, file, liveness, banks, homes, spills, position, locked, output }.all_blocks();
}

impl<N: Copy> Allocator<'_, N> {
    fn class(&self, reg: Reg) -> Class {
        self.function.definition(reg).class
    }

    /// The machine register that holds a value.
    fn number(&self, reg: Reg) -> Option<u8> {
        let bank = &self.banks[self.class(reg) as usize];
        self.homes[reg.index()].number.filter(|&number| bank.holds(number, reg))
    }

    fn location(&mut self, reg: Reg) -> Operand {
        self.number(reg).map(|number| Operand::Physical(self.class(reg), number)).unwrap_or_else(|| self.spill(reg))
    }

    /// A value's place in scratch memory, which no other value has at any time in its life. A constant stays where it is.
    fn spill(&mut self, reg: Reg) -> Operand {
        if let Some(&constant) = self.function.constants.get(&reg) {
            return constant;
        }
        let class = self.class(reg);
        let life = self.liveness[reg];
        let offset = *self.homes[reg.index()].spill.get_or_insert_with(|| {
            let spills = &mut self.spills[class as usize];
            let vacant =
                spills.peek().is_some_and(|&Reverse((end, _))| end < life.start).then(|| spills.pop()).flatten();
            let offset = vacant
                .map_or_else(|| self.function.scratch.reserve(self.file.bytes[class as usize]), |spill| spill.0.1);
            spills.push(Reverse((life.end, offset)));
            offset
        });
        Operand::Spilled(class, offset)
    }

    fn copy(&mut self, to: Operand, from: Operand) {
        let inst = self.function.inst(Op::Copy, [Role::Def.of(to), Role::Any.of(from)]);
        self.output.push(inst);
    }

    /// The register that a value had best get, because of where it has been or where it is going.
    fn preference(&self, mut reg: Reg) -> Option<u8> {
        for _ in 0..HEIR_LIMIT {
            if let Some(number) = self.homes[reg.index()].number {
                return Some(number);
            }
            reg = self.liveness[reg].heir?;
        }
        None
    }

    /// The best of the registers that are free in a bank. Those in `favoured` come before others.
    fn free_register(&self, bank: &Bank, reg: Reg, favoured: u32) -> Option<u8> {
        let free = self.file.available[self.class(reg) as usize] & !bank.occupied;
        let preferred = self.preference(reg).map_or(0, |number| 1 << number);
        [preferred, favoured & !bank.carried, !bank.carried, !0].into_iter().find_map(|set| members(set & free).next())
    }

    /// Gives a value a register, and locks that.
    fn assign(&mut self, reg: Reg, saved: bool, favoured: u32) -> Operand {
        let class = self.class(reg) as usize;
        let number = self.free_register(&self.banks[class], reg, favoured).unwrap_or_else(|| self.evict(class));
        self.occupy(reg, number, saved)
    }

    fn occupy(&mut self, reg: Reg, number: u8, saved: bool) -> Operand {
        let class = self.class(reg);
        self.banks[class as usize].put(number, reg, saved);
        self.homes[reg.index()].number = Some(number);
        self.locked[class as usize] |= 1 << number;
        Operand::Physical(class, number)
    }

    fn evict(&mut self, class: usize) -> u8 {
        let bank = &self.banks[class];
        let candidates = members(bank.occupied & !self.locked[class]);
        let victim =
            candidates.max_by_key(|&number| self.liveness.next_use(bank.values[usize::from(number)], self.position));
        let number = victim.expect("an instruction's operands fit the registers");
        if bank.saved >> number & 1 == 0 {
            let reg = bank.values[usize::from(number)];
            let spill = self.spill(reg);
            self.copy(spill, Operand::Physical(self.class(reg), number));
        }
        number
    }

    /// Frees a value's register if nothing later needs it. Gives the set of registers that this frees.
    fn release(&mut self, reg: Reg) -> u32 {
        let number = self.number(reg).filter(|_| self.liveness[reg].end <= self.position);
        let freed = number.map_or(0, |number| 1 << number);
        self.banks[self.class(reg) as usize].occupied &= !freed;
        freed
    }

    /// Rewrites the operands of an instruction that needs no copies, as most don't: it has a plain result and then inputs,
    /// which are in registers. Says whether it is one.
    #[inline]
    fn plain_operands(&mut self, inst: &Inst<N>) -> bool {
        let [first, inputs @ ..] = &self.function.slots[inst.slots.clone()] else { return true };
        let (Role::Def, Operand::Reg(result), ..=MOST_PLAIN_INPUTS) = (first.role, first.operand, inputs.len()) else {
            return false;
        };
        let mut places = [None; MOST_PLAIN_INPUTS];
        for (place, slot) in places.iter_mut().zip(inputs) {
            let Operand::Reg(reg) = slot.operand else { continue };
            let (Role::Use | Role::Any, Some(number)) = (slot.role, self.number(reg)) else { return false };
            *place = Some((self.class(reg), number, self.liveness[reg].end <= self.position));
        }
        let mut first_freed = 0;
        for (slot, place) in self.function.slots[inst.slots.start + 1..inst.slots.end].iter_mut().zip(places) {
            let Some((class, number, is_last_use)) = place else { continue };
            slot.operand = Operand::Physical(class, number);
            let freed = u32::from(is_last_use) << number;
            self.banks[class as usize].occupied &= !freed;
            first_freed = if first_freed == 0 { freed } else { first_freed };
        }
        self.locked = [0; 3];
        self.function.slots[inst.slots.start].operand = self.assign(result, false, first_freed);
        self.release(result);
        true
    }

    /// Rewrites any instruction's operands, after whatever copies it needs.
    fn operands(&mut self, inst: &Inst<N>) {
        let mut regs: SmallVec<[(usize, Role, Reg); 16]> = SmallVec::new();
        let mut roles = 0;
        for (index, slot) in inst.slots.clone().zip(&self.function.slots[inst.slots.clone()]) {
            if let Operand::Reg(reg) = slot.operand {
                regs.push((index, slot.role, reg));
                roles |= 1 << slot.role as u8;
            }
        }
        let regs = &mut regs[..];
        // With one result, an input may be read again from the very register that is overwritten.
        if regs.iter().filter(|&&(_, role, _)| role == Role::Reusing).count() == 1 {
            let destroyed = regs.iter().find(|&&(_, role, _)| role == Role::Destroyed).map(|&(_, _, reg)| reg);
            let again = regs.iter_mut().filter(|&&mut (_, role, reg)| role == Role::Any && Some(reg) == destroyed);
            again.for_each(|(_, role, _)| *role = Role::Use);
        }
        let regs = &*regs;
        let with = |wanted| {
            let may_occur = wanted == Role::Use || roles >> wanted as u8 & 1 == 1;
            let all = if may_occur { regs } else { &[] };
            all.iter().filter(move |&&(_, role, _)| role == wanted).map(|&(index, _, reg)| (index, reg))
        };

        self.locked = [0; 3];
        for &(_, role, reg) in regs {
            if let (Role::Use | Role::Destroyed, Some(number)) = (role, self.number(reg)) {
                self.locked[self.class(reg) as usize] |= 1 << number;
            }
        }
        for (index, reg) in with(Role::Use) {
            if self.number(reg).is_none() {
                let from = self.spill(reg);
                let to = self.assign(reg, true, 0);
                self.copy(to, from);
            }
            self.function.slots[index].operand = self.location(reg);
        }
        for ((index, input), (result_index, result)) in with(Role::Destroyed).zip(with(Role::Reusing)) {
            let is_last_use = self.liveness[input].end == self.position
                && regs.iter().filter(|&&(_, role, reg)| reg == input && role != Role::Use).count() == 1;
            let place = match self.number(input) {
                Some(number) if is_last_use => self.occupy(result, number, false),
                _ => {
                    let from = self.location(input);
                    let to = self.assign(result, false, 0);
                    self.copy(to, from);
                    to
                }
            };
            [index, result_index].into_iter().for_each(|index| self.function.slots[index].operand = place);
        }
        with(Role::EarlyDef).for_each(|(index, reg)| self.function.slots[index].operand = self.assign(reg, false, 0));
        with(Role::Any).for_each(|(index, reg)| self.function.slots[index].operand = self.location(reg));
        if matches!(inst.op, Op::Branch(_)) {
            return;
        }

        // Two-address instructions are shortest when the result takes the place of the first input.
        let mut first_freed = 0;
        for &(_, _, reg) in regs.iter().filter(|(_, role, _)| !role.is_def()) {
            let freed = self.release(reg);
            first_freed = if first_freed == 0 { freed } else { first_freed };
        }
        self.locked = [0; 3];
        for (index, reg) in with(Role::Def) {
            self.function.slots[index].operand = self.assign(reg, false, first_freed);
        }
        for &(_, _, reg) in regs.iter().filter(|(_, role, _)| role.is_def()) {
            self.release(reg);
        }
    }
}
