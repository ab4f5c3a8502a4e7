//! Machine code for x86-64 CPUs with AVX2 or AVX-512.

mod arithmetic;
mod assembler;
mod conversion;
mod emit;
mod emit_escapes;
mod emit_memory;
mod emit_narrow;
mod emit_scalar;
mod narrow;
mod narrow_lanes;
mod opcodes;
mod peephole;
mod selection;
mod shuffles;

use std::fmt::Write;

use frit_ir::Verified;
use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter};

use crate::{Error, MachineCode, simd};

/// An instruction set to generate code for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Isa {
    /// AVX2 with FMA, F16C, BMI1 and BMI2, for sub-groups of 8, 16 or 32.
    Avx2,
    /// All of the former with AVX-512 F, DQ, BW and VL, for sub-groups of 64 too.
    Avx512,
}

impl Isa {
    fn pick<T>(self, avx2: T, avx512: T) -> T {
        if self == Self::Avx2 { avx2 } else { avx512 }
    }

    fn vector_bytes(self) -> usize {
        self.pick(32, 64)
    }
}

/// What code is made for. Only the instruction set decides where it runs, and nothing here decides its results.
#[derive(Clone, Copy, Debug)]
pub struct Cpu {
    /// Its instructions.
    pub isa: Isa,
    /// Whether a vector's roots or quotients take as long as twenty other instructions.
    pub has_slow_divider: bool,
}

impl From<Isa> for Cpu {
    fn from(isa: Isa) -> Self {
        Self { isa, has_slow_divider: false }
    }
}

/// The instructions in Intel's syntax, one on each line, after their offsets.
pub fn disassemble(code: &MachineCode) -> String {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_space_after_operand_separator(true);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_uppercase_hex(false);
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    let mut text = String::new();
    for instruction in Decoder::with_ip(64, &code.bytes[code.entry..], code.entry as u64, DecoderOptions::NONE) {
        write!(text, "{:#7x}  ", instruction.ip()).expect("a String takes any text");
        formatter.format(&instruction, &mut text);
        text.push('\n');
    }
    text
}

/// Compiles a kernel whose sub-groups have a size that the instruction set offers.
pub fn compile(kernel: &Verified, cpu: impl Into<Cpu>) -> Result<MachineCode, Error> {
    let cpu: Cpu = cpu.into();
    let lanes = kernel.sub_group_size;
    simd::check_lanes(kernel, 8..=cpu.isa.pick(32, 64))?;
    // Half a register of AVX-512 is a whole one of AVX2.
    let isa = if lanes == 8 { Isa::Avx2 } else { cpu.isa };
    let mut selector = selection::Selector::new(Cpu { isa, ..cpu }, lanes as usize);
    simd::lower(&*simd::prepare(kernel)?, &mut selector)?;
    let selection::Selector { mut function, pool, .. } = selector;
    peephole::improve(isa, &mut function);
    simd::allocate(&mut function, &assembler::register_file(isa));
    Ok(emit::encode(isa, function, pool))
}

/// Builds the encoder's tables, which the first [`compile`] would otherwise wait for.
pub fn warm_up() {
    drop(iced_x86::Encoder::new(64));
}
