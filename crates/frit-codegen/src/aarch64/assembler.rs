//! Encodes instructions, and says which registers have fixed roles.
//!
//! `x18` is never touched, since Apple's systems and Windows keep it for themselves. `x29` has the frame.

use super::opcodes::*;
use super::{Isa, VECTOR_BYTES};
use crate::MachineCode;
use crate::simd::{Label, Operand, Pool, RegisterFile, Scratch, Width};

/// A register's number. Its class follows from the instruction.
pub(super) type Register = u8;

pub(super) const ARGUMENTS: Register = 0;
pub(super) const SCRATCH: Register = 3;
/// It points [`POOL_REACH`] bytes before the code, so that offsets into the pool are positive.
pub(super) const POOL: Register = 12;
/// The bits of all lanes, which few instructions could take as an immediate.
pub(super) const ALL_LANES: Register = 13;
/// These hold nothing between the function's instructions.
pub(super) const TEMPORARIES: [Register; 4] = [16, 17, 14, 15];
pub(super) const SPARE_VECTORS: [Register; 2] = [31, 30];
/// It holds what doesn't fit an immediate, for the next instruction alone. The frame has the return address.
const FAR: Register = 30;
/// One number names both, as the instruction has it.
pub(super) const ZERO: Register = 31;
pub(super) const STACK: Register = 31;

pub(super) const POOL_REACH: i64 = 1 << 16;

pub(super) const REGISTER_FILE: RegisterFile = RegisterFile {
    // x1, x2, x4 to x11, and x19 to x28.
    available: [0b1111_1111_0110 | 0x3ff << 19, 0, (1 << 30) - 1],
    spare: [TEMPORARIES[0], 0, SPARE_VECTORS[0]],
    bytes: [8, 0, VECTOR_BYTES],
};

#[derive(Clone, Copy)]
pub(super) struct Address {
    pub base: Register,
    pub offset: i64,
}

impl Address {
    pub fn at(base: Register, offset: impl Into<i64>) -> Self {
        Self { base, offset: offset.into() }
    }

    /// The place of an operand that is in memory, or that is the base of an address.
    pub fn of(operand: Operand) -> Self {
        match operand {
            Operand::Spilled(_, offset) | Operand::Scratch(offset) => Self::at(SCRATCH, offset),
            Operand::Argument(index) | Operand::SplatArgument(index, _) => Self::at(ARGUMENTS, 8 * index),
            Operand::Constant(distance) => Self::at(POOL, POOL_REACH - i64::from(distance)),
            _ => unreachable!("{operand:?} isn't in memory"),
        }
    }

    pub fn plus(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes as i64, ..self }
    }
}

/// A condition on the flags, numbered as in instructions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Flags(pub u32);

impl Flags {
    pub const EQUAL: Self = Self(0);
    pub const BELOW: Self = Self(3);
    pub const BELOW_OR_EQUAL: Self = Self(9);
    pub const LESS: Self = Self(11);
    pub const LESS_OR_EQUAL: Self = Self(13);
}

impl std::ops::Not for Flags {
    type Output = Self;

    fn not(self) -> Self {
        Self(self.0 ^ 1)
    }
}

/// The number of an allocated register.
pub(super) fn number(operand: Operand) -> Register {
    let Operand::Physical(_, number) = operand else { unreachable!("{operand:?} must be in a register") };
    number
}

/// The bits of a sum's immediate, if it can have this one.
pub(super) fn sum_immediate(value: u64) -> Option<u32> {
    let value = u32::try_from(value).ok()?;
    match value {
        ..0x1000 => Some(value << 10),
        _ => (value % 0x1000 == 0 && value < 1 << 24).then_some(1 << 22 | value >> 2),
    }
}

type OutOfLine = Box<dyn FnOnce(&mut Assembler)>;

pub(super) struct Assembler {
    pub isa: Isa,
    /// The lanes of a sub-group, and the scalar that has all their bits.
    pub lanes: usize,
    pub all_lanes: Operand,
    pub pool: Pool,
    pub scratch: Scratch,
    /// For each class, a bit for each register that the function names.
    pub used: [u32; 3],
    /// The code that exits and calls share, once each is needed.
    pub exit: Option<Label>,
    pub trampoline: Option<Label>,
    /// Where inactive lanes store, once that is needed.
    pub sink: Option<u32>,
    /// Whether a conditional jump may have to go further than its own 1 MiB.
    is_long: bool,
    words: Vec<u32>,
    labels: Vec<Option<usize>>,
    /// The jumps, whose distances are yet to be filled in.
    jumps: Vec<(usize, Label)>,
    out_of_line: Vec<OutOfLine>,
}

impl Assembler {
    pub fn new(isa: Isa, (lanes, all_lanes): (usize, Operand), pool: Pool, scratch: Scratch, is_long: bool) -> Self {
        let (used, exit, trampoline, sink, words, labels, jumps, out_of_line) = Default::default();
        Self {
            isa,
            lanes,
            all_lanes,
            pool,
            scratch,
            used,
            exit,
            trampoline,
            sink,
            is_long,
            words,
            labels,
            jumps,
            out_of_line,
        }
    }

    /// The bytes of code so far.
    pub fn len(&self) -> usize {
        4 * self.words.len()
    }

    /// An instruction with up to three registers, the result's first.
    pub fn emit(&mut self, bits: u32, registers: impl IntoIterator<Item = Register>) {
        let fields = registers.into_iter().zip([0, 5, 16]).map(|(register, place)| u32::from(register) << place);
        self.words.push(fields.fold(bits, |word, field| word | field));
    }

    /// Leaves the flags alone, as do all the methods below.
    pub fn move_integer(&mut self, to: Register, value: i64) {
        let width = if u32::try_from(value).is_ok() { Width::W32 } else { Width::W64 };
        let (opcode, blank) = if value < 0 { (MOVN, 0xffff) } else { (MOVZ, 0) };
        let digit = |place: u32| (value >> (16 * place)) as u32 & 0xffff;
        let first = (0..4).find(|&place| digit(place) != blank).unwrap_or(0);
        self.emit(of_scalars(opcode, width) | first << 21 | (digit(first) ^ blank) << 5, [to]);
        for place in (first + 1..4).filter(|&place| digit(place) != blank) {
            self.emit(of_scalars(MOVK, width) | place << 21 | digit(place) << 5, [to]);
        }
    }

    pub fn add_integer(&mut self, width: Width, to: Register, from: Register, value: i64) {
        match sum_immediate(value.unsigned_abs()) {
            Some(immediate) => {
                let opcode = if value < 0 { SUB_IMMEDIATE } else { ADD_IMMEDIATE };
                self.emit(of_scalars(opcode, width) | immediate, [to, from]);
            }
            None => {
                self.move_integer(FAR, value);
                self.emit(of_scalars(SCALAR_ADD, width), [to, from, FAR]);
            }
        }
    }

    /// A register with an address, for the next instruction.
    pub fn pointer(&mut self, Address { base, offset }: Address) -> Register {
        if offset == 0 {
            return base;
        }
        self.add_integer(Width::W64, FAR, base, offset);
        FAR
    }

    pub fn access(&mut self, Access { bits, bytes }: Access, register: Register, Address { base, offset }: Address) {
        let bytes = bytes as i64;
        if offset % bytes == 0 && (0..4096).contains(&(offset / bytes)) {
            self.emit(AT_SCALED | bits | ((offset / bytes) as u32) << 10, [register, base]);
        } else if (-256..256).contains(&offset) {
            self.emit(AT_UNSCALED | bits | (offset as u32 & 0x1ff) << 12, [register, base]);
        } else {
            self.move_integer(FAR, offset);
            self.emit(AT_INDEX | bits, [register, base, FAR]);
        }
    }

    /// Whether one instruction can access two registers of a size there.
    pub fn reaches_pair(bytes: usize, address: Address) -> bool {
        address.offset % bytes as i64 == 0 && (-64..64).contains(&(address.offset / bytes as i64))
    }

    pub fn access_pair(&mut self, opcode: u32, loads: bool, [first, second]: [Register; 2], address: Address) {
        let bytes = if opcode == PAIR_OF_VECTORS { VECTOR_BYTES } else { 8 };
        assert!(Self::reaches_pair(bytes, address));
        let offset = (address.offset / bytes as i64) as u32 & 0x7f;
        let bits = opcode | offset << 15 | u32::from(second) << 10 | if loads { LOADS } else { 0 };
        self.emit(bits, [first, address.base]);
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(None);
        Label(self.labels.len() - 1)
    }

    pub fn bind(&mut self, label: Label) {
        self.labels[label.0] = Some(self.words.len());
    }

    /// A `B`, a `BL` or a `B_IF`.
    pub fn branch(&mut self, bits: u32, to: Label) {
        self.jumps.push((self.words.len(), to));
        self.words.push(bits);
    }

    /// Jumps, if there is no condition or if it holds.
    pub fn jump(&mut self, condition: Option<Flags>, to: Label) {
        match condition {
            None => self.branch(B, to),
            Some(flags) if self.is_long => {
                self.emit(B_IF | 2 << 5 | (!flags).0, []);
                self.branch(B, to);
            }
            Some(flags) => self.branch(B_IF | flags.0, to),
        }
    }

    /// `if condition { rare } else { usual }`, with the rare code away from the main path.
    pub fn usually(&mut self, condition: Flags, rare: impl FnOnce(&mut Self) + 'static, usual: impl FnOnce(&mut Self)) {
        let [start, resume] = [(); 2].map(|()| self.label());
        self.jump(Some(condition), start);
        self.out_of_line.push(Box::new(move |this| {
            this.bind(start);
            rare(this);
            this.jump(None, resume);
        }));
        usual(self);
        self.bind(resume);
    }

    pub fn emit_out_of_line(&mut self) {
        std::mem::take(&mut self.out_of_line).into_iter().for_each(|code| code(self));
    }

    /// `None` if a jump doesn't reach.
    pub fn finish(mut self) -> Option<MachineCode> {
        for (at, Label(label)) in self.jumps {
            let distance = self.labels[label].expect("every label is bound") as i64 - at as i64;
            let (bits, place) = if self.words[at] >> 24 == B_IF >> 24 { (19, 5) } else { (26, 0) };
            (-1 << (bits - 1)..1 << (bits - 1)).contains(&distance).then_some(())?;
            self.words[at] |= (distance as u32 & ((1 << bits) - 1)) << place;
        }
        let mut bytes = self.pool.finish();
        let entry = bytes.len();
        bytes.extend(self.words.into_iter().flat_map(u32::to_le_bytes));
        Some(MachineCode { bytes, entry, scratch_bytes: self.scratch.bytes })
    }
}
