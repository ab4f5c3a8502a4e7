//! Encodes instructions, and says which registers have fixed roles.
//!
//! `rdi` points at the arguments and `rcx` at scratch memory. `rax`, `rdx`, the last vector register and `k7` are
//! temporaries, which hold nothing between the function's instructions.

use iced_x86::Code::{self, *};
use iced_x86::{Encoder, Instruction, OpKind, Register};

use super::Isa;
use super::selection::Masking;
use crate::MachineCode;
use crate::simd::{Class, Label, Operand, Pool, RegisterFile, Scratch, Slot, Width};

pub(super) const ARGUMENTS: Register = Register::RDI;
pub(super) const SCRATCH: Register = Register::RCX;
pub(super) const RAX: Operand = Operand::Physical(Class::General, 0);
pub(super) const RDX: Operand = Operand::Physical(Class::General, 2);
pub(super) const SPARE_MASK: Register = Register::K7;

/// The address for which code is encoded. Any would do that leaves room for the pool below it.
const ORIGIN: u64 = 1 << 31;

/// Room for so much code, and so many labels and jumps, is taken at the start.
const USUAL_BYTES: usize = 4 << 10;
const USUAL_JUMPS: usize = 64;

fn spare_vector(isa: Isa) -> u8 {
    isa.pick(15, 31)
}

pub(super) fn register_file(isa: Isa) -> RegisterFile {
    let fixed = [Register::RAX, Register::RDX, Register::RSP, ARGUMENTS, SCRATCH];
    let general = fixed.iter().fold(0xffff, |set, &fixed| set & !(1 << (fixed as u32 - Register::RAX as u32)));
    // `k0` can't mask an instruction.
    let available = [general, 0b0111_1110, (1 << spare_vector(isa)) - 1];
    RegisterFile { available, spare: [0, 7, spare_vector(isa)], bytes: [8, 2, isa.vector_bytes()] }
}

#[derive(Clone, Copy)]
pub(super) struct Address {
    pub base: Register,
    pub index: Register,
    pub scale: usize,
    pub displacement: i64,
    pub broadcast: bool,
}

impl Address {
    pub fn at(base: Register, displacement: i64) -> Self {
        Self { base, index: Register::None, scale: 1, displacement, broadcast: false }
    }

    pub fn indexed(self, index: Register, scale: usize) -> Self {
        Self { index, scale, ..self }
    }

    pub fn plus(self, bytes: usize) -> Self {
        Self { displacement: self.displacement + bytes as i64, ..self }
    }

    /// The place of a constant, given its distance in the pool.
    pub fn constant(distance: u32) -> Self {
        Self::at(Register::RIP, ORIGIN as i64 - i64::from(distance))
    }

    pub fn argument(index: u32) -> Self {
        Self::at(ARGUMENTS, 8 * i64::from(index))
    }

    pub fn scratch(offset: u32) -> Self {
        Self::at(SCRATCH, offset.into())
    }
}

/// An operand of a machine instruction.
#[derive(Clone, Copy)]
pub(super) enum Arg {
    Reg(Register),
    Mem(Address),
    Imm(OpKind, i64),
}

impl Arg {
    pub fn byte(value: u8) -> Self {
        Self::Imm(OpKind::Immediate8, value.into())
    }
}

/// A condition on the flags, numbered as in a jump's opcode.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Flags(u8);

impl Flags {
    pub const BELOW: Self = Self(0x2);
    pub const EQUAL: Self = Self(0x4);
    pub const BELOW_OR_EQUAL: Self = Self(0x6);
    pub const LESS: Self = Self(0xc);
    pub const LESS_OR_EQUAL: Self = Self(0xe);

    /// The instruction that moves 64 bits if this holds.
    pub fn conditional_move(self) -> Code {
        let codes = match Self(self.0 & !1) {
            Self::BELOW => [Cmovb_r64_rm64, Cmovae_r64_rm64],
            Self::EQUAL => [Cmove_r64_rm64, Cmovne_r64_rm64],
            Self::BELOW_OR_EQUAL => [Cmovbe_r64_rm64, Cmova_r64_rm64],
            Self::LESS => [Cmovl_r64_rm64, Cmovge_r64_rm64],
            _ => [Cmovle_r64_rm64, Cmovg_r64_rm64],
        };
        codes[usize::from(self.0 & 1)]
    }
}

impl std::ops::Not for Flags {
    type Output = Self;

    fn not(self) -> Self {
        Self(self.0 ^ 1)
    }
}

type OutOfLine = Box<dyn FnOnce(&mut Assembler)>;

pub(super) struct Assembler {
    pub isa: Isa,
    /// The lanes of a sub-group, and the scalar that has all their bits, with its width.
    pub lanes: usize,
    pub all_lanes: (Operand, Width),
    pub pool: Pool,
    pub scratch: Scratch,
    /// The arguments that must be in scratch memory as whole vectors, and their offsets.
    pub splat_arguments: foldhash::HashMap<(u32, Width), u32>,
    /// Where AVX2 lays out narrow elements for a masked access, once that is needed.
    pub staging: Option<u32>,
    /// The code that exits and calls share, once each is needed.
    pub exit: Option<Label>,
    pub trampoline: Option<Label>,
    encoder: Encoder,
    length: usize,
    labels: Vec<Option<usize>>,
    /// The end of each jump whose distance is yet to be filled in.
    jumps: Vec<(usize, Label)>,
    out_of_line: Vec<OutOfLine>,
}

impl Assembler {
    pub fn new(isa: Isa, lanes: usize, all_lanes: (Operand, Width), pool: Pool, scratch: Scratch) -> Self {
        let (splat_arguments, staging, length, out_of_line) = Default::default();
        let labels = Vec::with_capacity(USUAL_JUMPS);
        let jumps = Vec::with_capacity(USUAL_JUMPS);
        let encoder = Encoder::try_with_capacity(64, USUAL_BYTES).expect("it takes 64-bit code");
        Self {
            isa,
            lanes,
            all_lanes,
            pool,
            scratch,
            splat_arguments,
            staging,
            exit: None,
            trampoline: None,
            encoder,
            length,
            labels,
            jumps,
            out_of_line,
        }
    }

    pub fn emit(&mut self, code: Code, args: &[Arg]) {
        self.emit_masked(code, args, Masking::None, Register::None);
    }

    pub fn emit_masked(&mut self, code: Code, args: &[Arg], masking: Masking, mask: Register) {
        let mut instruction = Instruction::new();
        instruction.set_code(code);
        for (position, &arg) in (0..).zip(args) {
            match arg {
                Arg::Reg(register) => instruction.set_op_register(position, register),
                Arg::Mem(Address { base, index, scale, displacement, broadcast }) => {
                    instruction.set_op_kind(position, OpKind::Memory);
                    instruction.set_memory_base(base);
                    instruction.set_memory_index(index);
                    instruction.set_memory_index_scale(scale as u32);
                    instruction.set_memory_displacement64(displacement as u64);
                    // The encoder widens a displacement that doesn't fit this size.
                    instruction.set_memory_displ_size(u32::from(displacement != 0));
                    instruction.set_is_broadcast(broadcast);
                }
                Arg::Imm(kind, value) => {
                    instruction.set_op_kind(position, kind);
                    instruction.set_immediate_i64(position, value);
                }
            }
        }
        if masking != Masking::None {
            instruction.set_op_mask(mask);
            instruction.set_zeroing_masking(masking == Masking::Zero);
        }
        match self.encoder.encode(&instruction, ORIGIN + self.length as u64) {
            Ok(length) => self.length += length,
            Err(error) => panic!("{code:?} was given operands that it can't take: {error}"),
        }
    }

    pub fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.encoder.write_u8(byte));
        self.length += bytes.len();
    }

    /// The low `bytes` of an allocated register. With 0, all of a vector or 32 bits of a general register.
    #[inline]
    pub fn register(&self, operand: Operand, bytes: usize) -> Register {
        let Operand::Physical(class, number) = operand else { unreachable!("{operand:?} must be in a register") };
        let first = match (class, bytes) {
            // The encoder's list has `ah` to `bh` after the first four.
            (Class::General, 1) if number >= 4 => Register::AH,
            (Class::General, 1) => Register::AL,
            (Class::General, 2) => Register::AX,
            (Class::General, 8) => Register::RAX,
            (Class::General, _) => Register::EAX,
            (Class::Mask, _) => Register::K0,
            (Class::Vector, 16) => Register::XMM0,
            (Class::Vector, 32) => Register::YMM0,
            (Class::Vector, _) => self.isa.pick(Register::YMM0, Register::ZMM0),
        };
        first + u32::from(number)
    }

    pub fn spare_vector(&self) -> Operand {
        Operand::Physical(Class::Vector, spare_vector(self.isa))
    }

    /// An operand as a register or as memory. A vector in memory is one element, if AVX-512 can `broadcast` it.
    #[inline]
    pub fn place(&mut self, operand: Operand, bytes: usize, broadcast: Option<Width>) -> Arg {
        match operand {
            Operand::Physical(..) => Arg::Reg(self.register(operand, bytes)),
            _ => Arg::Mem(self.memory_of(operand, broadcast)),
        }
    }

    fn memory_of(&mut self, operand: Operand, broadcast: Option<Width>) -> Address {
        let broadcast = broadcast.filter(|_| self.isa == Isa::Avx512);
        let vector_bytes = self.isa.vector_bytes();
        let repeated = |memory| Address { broadcast: true, ..memory };
        match operand {
            Operand::Spilled(_, offset) => Address::scratch(offset),
            Operand::Constant(distance) => Address::constant(distance),
            Operand::Argument(index) => Address::argument(index),
            Operand::Integer(value) => Address::constant(self.pool.place(&value.to_le_bytes())),
            Operand::Splat(bits) if broadcast.is_some_and(|width| Operand::splat(width, bits) == operand) => {
                repeated(Address::constant(self.pool.place(&bits.to_le_bytes())))
            }
            Operand::Splat(bits) => {
                Address::constant(self.pool.place_lanes(vector_bytes, |index| (bits >> (index % 2 * 32)) as u32))
            }
            Operand::SplatArgument(index, width) if broadcast == Some(width) => repeated(Address::argument(index)),
            Operand::SplatArgument(index, width) => {
                let known = self.splat_arguments.get(&(index, width)).copied();
                let offset = known.unwrap_or_else(|| self.scratch.reserve(vector_bytes));
                self.splat_arguments.insert((index, width), offset);
                Address::scratch(offset)
            }
            _ => unreachable!("{operand:?} is not in memory"),
        }
    }

    /// An operand, whole, as a register or as memory.
    pub fn whole(&mut self, operand: Operand) -> Arg {
        self.place(operand, 8, None)
    }

    pub fn slot(&mut self, slot: Slot) -> Arg {
        self.place(slot.operand, slot.bytes.into(), None)
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(None);
        Label(self.labels.len() - 1)
    }

    pub fn bind(&mut self, label: Label) {
        self.labels[label.0] = Some(self.length);
    }

    /// Jumps, if there is no condition or if it holds.
    pub fn jump(&mut self, condition: Option<Flags>, to: Label) {
        const SHORT_BYTES: usize = 2;
        let short = self.labels[to.0].and_then(|at| i8::try_from(at as i64 - (self.length + SHORT_BYTES) as i64).ok());
        match (short, condition) {
            (Some(distance), _) => {
                return self.write(&[condition.map_or(0xeb, |flags| 0x70 | flags.0), distance as u8]);
            }
            (None, None) => self.write(&[0xe9, 0, 0, 0, 0]),
            (None, Some(flags)) => self.write(&[0x0f, 0x80 | flags.0, 0, 0, 0, 0]),
        }
        self.jumps.push((self.length, to));
    }

    pub fn call_label(&mut self, to: Label) {
        self.write(&[0xe8, 0, 0, 0, 0]);
        self.jumps.push((self.length, to));
    }

    /// Pads with instructions that do nothing, up to a multiple of `bytes`.
    pub fn align(&mut self, bytes: usize) {
        const NOPS: [&[u8]; 8] = [
            &[0x90],
            &[0x66, 0x90],
            &[0x0f, 0x1f, 0x00],
            &[0x0f, 0x1f, 0x40, 0],
            &[0x0f, 0x1f, 0x44, 0, 0],
            &[0x66, 0x0f, 0x1f, 0x44, 0, 0],
            &[0x0f, 0x1f, 0x80, 0, 0, 0, 0],
            &[0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
        ];
        while !self.length.is_multiple_of(bytes) {
            self.write(NOPS[(bytes - self.length % bytes).min(NOPS.len()) - 1]);
        }
    }

    /// If the condition holds, runs `code`, which is kept away from the main path, and goes on at `resume`.
    pub fn rarely(&mut self, condition: Flags, resume: Label, code: impl FnOnce(&mut Self) + 'static) {
        let start = self.label();
        self.jump(Some(condition), start);
        self.out_of_line.push(Box::new(move |this| {
            this.bind(start);
            code(this);
            this.jump(None, resume);
        }));
    }

    /// `if condition { rare } else { usual }`
    pub fn usually(&mut self, condition: Flags, rare: impl FnOnce(&mut Self) + 'static, usual: impl FnOnce(&mut Self)) {
        let resume = self.label();
        self.rarely(condition, resume, rare);
        usual(self);
        self.bind(resume);
    }

    pub fn emit_out_of_line(&mut self) {
        std::mem::take(&mut self.out_of_line).into_iter().for_each(|code| code(self));
    }

    pub fn finish(mut self) -> MachineCode {
        let mut code = self.encoder.take_buffer();
        for (end, Label(label)) in self.jumps {
            let distance = self.labels[label].expect("every label is bound") as i32 - end as i32;
            code[end - 4..end].copy_from_slice(&distance.to_le_bytes());
        }
        let mut bytes = self.pool.finish();
        let entry = bytes.len();
        bytes.append(&mut code);
        MachineCode { bytes, entry, scratch_bytes: self.scratch.bytes }
    }
}
