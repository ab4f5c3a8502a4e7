//! Machine code in SSA form: blocks of instructions over virtual registers.
//!
//! A block comes after all that dominate it, and a loop's blocks are adjacent. A branch's first successor is the
//! next block, and neither has another predecessor. No block has more than two.

use std::ops::Range;

use foldhash::HashMap;
use frit_ir::{Binary, Type};
use smallvec::SmallVec;

use super::Op;

/// The size of a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Width {
    W32,
    W64,
}

impl Width {
    pub fn of(ty: Type) -> Self {
        if ty.bits() == 64 { Self::W64 } else { Self::W32 }
    }

    pub fn bytes(self) -> usize {
        self.pick(4, 8)
    }

    pub fn pick<T>(self, narrow: T, wide: T) -> T {
        if self == Self::W32 { narrow } else { wide }
    }

    /// Sign-extends a value of this width.
    pub fn wrap(self, value: i64) -> i64 {
        self.pick(i64::from(value as i32), value)
    }
}

/// A kind of register. Above a 32-bit value, a general register holds anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Class {
    General,
    Mask,
    Vector,
}

/// A virtual register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Reg(pub u32);

impl Reg {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

pub(crate) type BlockId = usize;

/// What an instruction reads or writes. Constants and arguments are read from memory, and so hold no register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operand {
    Reg(Reg),
    /// A scalar constant, sign-extended from its width.
    Integer(i64),
    /// The word with this index in the argument block.
    Argument(u32),
    /// A vector that repeats these 64 bits.
    Splat(u64),
    /// A vector with an argument in every lane.
    SplatArgument(u32, Width),
    /// Bytes in the target's constant pool: a vector, or the base of an address.
    Constant(u32),
    /// An offset in scratch memory, as the base of an address.
    Scratch(u32),
    /// After allocation, the machine register with this number.
    Physical(Class, u8),
    /// After allocation, a value at this offset in scratch memory.
    Spilled(Class, u32),
}

/// The vectors or masks that make up one value, lowest lanes first.
pub(crate) type Parts = SmallVec<[Operand; 4]>;

impl Operand {
    /// The vector with these bits in every lane.
    pub fn splat(width: Width, bits: u64) -> Self {
        Self::Splat(width.pick(u64::from(bits as u32) * 0x1_0000_0001, bits))
    }

    pub fn reg(self) -> Option<Reg> {
        if let Self::Reg(reg) = self { Some(reg) } else { None }
    }
}

/// What an instruction needs of an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Read from a register.
    Use,
    /// Read from wherever it is.
    Any,
    /// Read from a register that the instruction overwrites.
    Destroyed,
    /// Written after all inputs have been read.
    Def,
    /// Written while inputs are still needed.
    EarlyDef,
    /// Written to the register of a `Destroyed` operand: the first to the first, and so on.
    Reusing,
}

/// An operand in its instruction.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slot {
    pub operand: Operand,
    pub role: Role,
    /// How many of the register's bytes the instruction names, where the target has a choice; otherwise 0.
    pub bytes: u8,
}

/// The vectors that one access takes.
pub(crate) type Slots = SmallVec<[Slot; 4]>;

impl Role {
    pub fn of(self, operand: Operand) -> Slot {
        Slot { operand, role: self, bytes: 0 }
    }

    pub fn is_def(self) -> bool {
        matches!(self, Self::Def | Self::EarlyDef | Self::Reusing)
    }
}

impl Slot {
    pub fn low(self, bytes: usize) -> Self {
        Self { bytes: bytes as u8, ..self }
    }
}

/// An operation, and where its operands are in [`Function::slots`]. One that defines a register has no other effect,
/// unless it is atomic.
#[derive(Clone, Debug)]
pub(crate) struct Inst<N> {
    pub op: Op<N>,
    pub slots: Range<usize>,
}

#[derive(Debug)]
pub(crate) struct Block<N> {
    pub parameters: SmallVec<[Reg; 4]>,
    pub insts: Vec<Inst<N>>,
    /// The last instruction. It is kept apart so that `insts` can still grow once the block has ended.
    pub exit: Inst<N>,
    pub successors: SmallVec<[BlockId; 2]>,
    /// What the exit passes to the parameters of the last successor.
    pub arguments: SmallVec<[Reg; 4]>,
    /// How deep in the kernel's regions the block is.
    pub depth: usize,
    /// The first block of the innermost loop around this one; 0 if there is none.
    pub loop_header: BlockId,
    /// Whether the block is skipped unless some lane needs it.
    pub rare: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Definition {
    pub class: Class,
    pub block: BlockId,
}

/// A kernel's code. `N` is the target's own instructions.
#[derive(Debug)]
pub(crate) struct Function<N> {
    pub blocks: Vec<Block<N>>,
    pub slots: Vec<Slot>,
    pub regs: Vec<Definition>,
    /// The block to which instructions are added.
    pub current: BlockId,
    /// The work-items in a sub-group.
    pub lanes: usize,
    pub scratch: Scratch,
    /// Whether the target's instructions take nothing from memory, so that constants are best [shared](Self::shared).
    pub shares_constants: bool,
    /// What each shared register holds.
    pub constants: HashMap<Reg, Operand>,
    shared: HashMap<Operand, Reg>,
}

/// Room for so many is taken at the start, since growing would be a tenth of a short kernel's compile.
const USUAL_BLOCKS: usize = 32;
const USUAL_REGS: usize = 512;
const USUAL_BLOCK_INSTS: usize = 16;

/// The alignment of scratch memory: a cache line.
const SCRATCH_ALIGNMENT: usize = 64;

/// The memory that is private to a call.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Scratch {
    pub bytes: usize,
}

impl Scratch {
    /// Sets bytes aside, aligned to their size up to a cache line, and gives their offset.
    pub fn reserve(&mut self, bytes: usize) -> u32 {
        let offset = self.bytes.next_multiple_of(bytes.next_power_of_two().min(SCRATCH_ALIGNMENT));
        self.bytes = offset + bytes;
        offset as u32
    }
}

impl<N> Function<N> {
    pub fn new(lanes: usize) -> Self {
        let (scratch, constants, shared) = Default::default();
        let blocks = Vec::with_capacity(USUAL_BLOCKS);
        let slots = Vec::with_capacity(3 * USUAL_REGS);
        let regs = Vec::with_capacity(USUAL_REGS);
        Self { blocks, slots, regs, current: 0, lanes, scratch, shares_constants: false, constants, shared }
    }

    /// Starts a block that returns until it is given another exit.
    pub fn start_block(&mut self, depth: usize, loop_header: BlockId, rare: bool) -> BlockId {
        let (parameters, successors, arguments) = Default::default();
        let insts = Vec::with_capacity(USUAL_BLOCK_INSTS);
        let exit = Inst { op: Op::Return, slots: 0..0 };
        self.current = self.blocks.len();
        self.blocks.push(Block { parameters, insts, exit, successors, arguments, depth, loop_header, rare });
        self.current
    }

    pub fn definition(&self, reg: Reg) -> Definition {
        self.regs[reg.index()]
    }

    /// A register for the current block to define.
    pub fn new_reg(&mut self, class: Class) -> Reg {
        self.regs.push(Definition { class, block: self.current });
        Reg(self.regs.len() as u32 - 1)
    }

    pub fn inst(&mut self, op: Op<N>, slots: impl IntoIterator<Item = Slot>) -> Inst<N> {
        let start = self.slots.len();
        self.slots.extend(slots);
        Inst { op, slots: start..self.slots.len() }
    }

    pub fn push(&mut self, op: Op<N>, slots: impl IntoIterator<Item = Slot>) {
        let inst = self.inst(op, slots);
        self.blocks[self.current].insts.push(inst);
    }

    /// Adds an instruction whose first operand is a new register, and gives that.
    pub fn define(&mut self, class: Class, op: Op<N>, inputs: impl IntoIterator<Item = Slot>) -> Operand {
        let result = Operand::Reg(self.new_reg(class));
        self.push(op, std::iter::once(Role::Def.of(result)).chain(inputs));
        result
    }

    /// Adds an operation on two scalars.
    pub fn scalar(&mut self, op: Binary, ty: Type, a: Operand, b: Operand) -> Operand {
        self.define(Class::General, Op::Scalar(op, ty), [Role::Any.of(a), Role::Any.of(b)])
    }

    /// The one register that stands for a constant or an argument. No instruction defines it: the allocator loads it where it is
    /// needed, and before loops that have room for it, and never spills it.
    pub fn shared(&mut self, class: Class, constant: Operand) -> Reg {
        *self.shared.entry(constant).or_insert_with(|| {
            let reg = Reg(self.regs.len() as u32);
            self.regs.push(Definition { class, block: 0 });
            self.constants.insert(reg, constant);
            reg
        })
    }

    /// The register that an operand is, or one that holds it.
    pub fn in_register(&mut self, class: Class, operand: Operand) -> Reg {
        operand.reg().unwrap_or_else(|| {
            if self.shares_constants && class == Class::Vector {
                return self.shared(class, operand);
            }
            let reg = self.new_reg(class);
            self.push(Op::Copy, [Role::Def.of(Operand::Reg(reg)), Role::Any.of(operand)]);
            reg
        })
    }

    /// The type of a scalar that has a bit for each lane.
    pub fn bits_type(&self) -> Type {
        if self.lanes > 32 { Type::U64 } else { Type::U32 }
    }

    /// The scalar in which every lane's bit is set.
    pub fn all_lanes(&self) -> Operand {
        Operand::Integer(Width::of(self.bits_type()).wrap((u64::MAX >> (64 - self.lanes)) as i64))
    }

    /// Drops the instructions whose results nothing reads, and gives the number of reads of each register.
    pub fn remove_dead_code(&mut self) -> Vec<u32> {
        let mut reads = vec![0; self.regs.len()];
        for block in self.blocks.iter_mut().rev() {
            block.arguments.iter().for_each(|reg| reads[reg.index()] += 1);
            let mut is_live = |inst: &Inst<N>| {
                let slots = &self.slots[inst.slots.clone()];
                let mut has_result = false;
                let mut is_read = matches!(inst.op, Op::FetchAdd(_) | Op::CompareExchange(_));
                for reg in slots.iter().filter(|slot| slot.role.is_def()).filter_map(|slot| slot.operand.reg()) {
                    has_result = true;
                    is_read |= reads[reg.index()] > 0;
                }
                if has_result && !is_read {
                    return false;
                }
                for reg in slots.iter().filter(|slot| !slot.role.is_def()).filter_map(|slot| slot.operand.reg()) {
                    reads[reg.index()] += 1;
                }
                true
            };
            is_live(&block.exit);
            let mut kept = block.insts.len();
            for nth in (0..block.insts.len()).rev() {
                if is_live(&block.insts[nth]) {
                    kept -= 1;
                    if kept > nth {
                        block.insts.swap(kept, nth);
                    }
                }
            }
            block.insts.drain(..kept);
        }
        reads
    }
}
