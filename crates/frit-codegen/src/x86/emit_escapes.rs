//! Encodes exits and calls of the host's functions. A call keeps every register, so the allocator needn't know of it.

use iced_x86::Code::*;
use iced_x86::Register;

use super::Isa;
use super::assembler::{ARGUMENTS, Address, Arg, Assembler, Flags, RAX, register_file};
use crate::simd::{Class, Encoder, Operand};

/// The general registers that hold something and that a callee may change. With the return address they keep the stack
/// aligned to 16 bytes.
const CALLER_SAVED: [Register; 7] =
    [Register::RCX, Register::RSI, Register::RDI, Register::R8, Register::R9, Register::R10, Register::R11];

/// What a callee on Windows may use of its caller's stack.
const SHADOW_BYTES: i64 = 32;

impl Assembler {
    pub fn exit(&mut self) {
        self.exit_if(None);
    }

    fn exit_if(&mut self, condition: Option<Flags>) {
        let exit = self.exit.unwrap_or_else(|| self.label());
        self.exit = Some(exit);
        self.jump(condition, exit);
    }

    pub fn call(&mut self, function: Operand) {
        let trampoline = self.trampoline.unwrap_or_else(|| self.label());
        self.trampoline = Some(trampoline);
        self.copy_scalar(RAX, function);
        self.call_label(trampoline);
        self.emit(Test_rm64_r64, &[Arg::Reg(Register::RAX); 2]);
        self.exit_if(Some(!Flags::EQUAL));
    }

    pub fn emit_escapes(&mut self) {
        if let Some(exit) = self.exit {
            self.bind(exit);
            self.epilogue(true);
        }
        if let Some(trampoline) = self.trampoline {
            self.bind(trampoline);
            self.trampoline();
        }
    }

    /// Calls the function in `rax`, and leaves its result there. The call suits the conventions of System V and of Windows alike.
    fn trampoline(&mut self) {
        let file = register_file(self.isa);
        let classes = if self.isa == Isa::Avx2 { &[Class::Vector][..] } else { &[Class::Vector, Class::Mask] };
        let mut places = Vec::new();
        for &class in classes {
            for number in (0..32).filter(|number| file.available[class as usize] >> number & 1 == 1) {
                let offset = self.scratch.reserve(file.bytes[class as usize]);
                places.push((Operand::Physical(class, number), Operand::Spilled(class, offset)));
            }
        }
        places.iter().for_each(|&(register, place)| self.copy(place, register));
        CALLER_SAVED.iter().for_each(|&register| self.emit(Push_r64, &[Arg::Reg(register)]));
        self.emit(VEX_Vzeroupper, &[]);
        self.emit(Mov_r64_rm64, &[Arg::Reg(Register::RCX), Arg::Reg(ARGUMENTS)]);
        self.emit(Lea_r64_m, &[Arg::Reg(Register::RSP), Arg::Mem(Address::at(Register::RSP, -SHADOW_BYTES))]);
        self.emit(Call_rm64, &[Arg::Reg(Register::RAX)]);
        self.emit(Lea_r64_m, &[Arg::Reg(Register::RSP), Arg::Mem(Address::at(Register::RSP, SHADOW_BYTES))]);
        CALLER_SAVED.iter().rev().for_each(|&register| self.emit(Pop_r64, &[Arg::Reg(register)]));
        places.iter().for_each(|&(register, place)| self.copy(register, place));
        self.emit(Retnq, &[]);
    }
}
