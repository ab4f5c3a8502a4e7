//! Machine code for AArch64 CPUs, with NEON.

mod arithmetic;
mod assembler;
mod conversion;
mod emit;
mod emit_memory;
mod emit_scalar;
mod opcodes;
mod peephole;
mod selection;
mod shuffles;

use std::fmt::Write;

use frit_ir::Verified;
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::InstDecoder;

use crate::{Error, MachineCode, simd};

const VECTOR_BYTES: usize = 16;

/// An instruction set to generate code for, with sub-groups of 4, 8, 16 or 32.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Isa {
    /// ARMv8.0, whose atomics are loops of exclusive accesses.
    Neon,
    /// The same with the atomic instructions of ARMv8.1.
    NeonWithLse,
}

/// Compiles a kernel whose sub-groups have a size that the instruction set offers.
pub fn compile(kernel: &Verified, isa: Isa) -> Result<MachineCode, Error> {
    simd::check_lanes(kernel, 4..=32)?;
    let mut selector = selection::Selector::new(kernel.sub_group_size as usize);
    simd::lower(&*simd::prepare(kernel)?, &mut selector)?;
    let selection::Selector { mut function, pool, .. } = selector;
    peephole::improve(&mut function);
    simd::allocate(&mut function, &assembler::REGISTER_FILE);
    let refusal = || Error::Unsupported(format!("kernel {} has over 128 MiB of code", kernel.name));
    emit::encode(isa, &function, &pool).ok_or_else(refusal)
}

fn instruction_text(word: u32) -> String {
    let decoded = InstDecoder::default().decode(&mut U8Reader::new(&word.to_le_bytes()));
    decoded.map_or_else(|_| format!(".inst {word:#010x}"), |instruction| instruction.to_string())
}

/// The instructions, one on each line, after their offsets.
pub fn disassemble(code: &MachineCode) -> String {
    let mut text = String::new();
    for (offset, &word) in (code.entry..).step_by(4).zip(code.bytes[code.entry..].as_chunks().0) {
        writeln!(text, "{offset:#7x}  {}", instruction_text(u32::from_le_bytes(word)))
            .expect("a String takes any text");
    }
    text
}
