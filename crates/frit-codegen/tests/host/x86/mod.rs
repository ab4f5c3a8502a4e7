//! What is particular to x86-64.

mod encoding;
mod quality;
mod roots;

use std::arch::asm;

pub use frit_codegen::x86::{Isa, compile, disassemble};

pub type Entry = unsafe extern "sysv64" fn(*const u64, u64, u64, *mut u8);

/// Each instruction set that this CPU has, with each of its sub-group sizes.
pub fn targets() -> Vec<(Isa, u32)> {
    use std::arch::is_x86_feature_detected as has;
    let avx2 = has!("avx2") && has!("fma") && has!("f16c") && has!("bmi1") && has!("bmi2");
    let avx512 = avx2 && has!("avx512f") && has!("avx512dq") && has!("avx512bw") && has!("avx512vl");
    let mut targets = Vec::new();
    for (isa, name, lanes, present) in [(Isa::Avx2, "host:avx2", 8, avx2), (Isa::Avx512, "host:avx512", 16, avx512)] {
        if present {
            targets.extend([1, 2, 4].map(|registers| (isa, registers * lanes)));
        } else {
            frit_runtime::testing::skip(name, "this CPU lacks its instructions");
        }
    }
    targets
}

/// Rounding upwards, subnormals read and written as zero, and every exception unmasked.
const HOSTILE_MXCSR: u32 = 0xc040;

/// Calls the code under a hostile MXCSR, and asserts that this and the callee-saved registers survive.
pub fn call_watchfully(entry: Entry, [args, first, end, scratch]: [u64; 4]) {
    const MARKS: [u64; 6] = [0x1111 << 40, 0x2222 << 40, 0x3333 << 40, 0x4444 << 40, 0x5555 << 40, 0x6666 << 40];
    let mut found = MARKS;
    let mut mxcsr = HOSTILE_MXCSR;
    // SAFETY: the arguments are as `MachineCode` describes them. `rbx`, `rbp`, the stack and MXCSR are put back.
    unsafe {
        asm!(
            "push rbx", "push rbp", "sub rsp, 16",
            "stmxcsr [rsp]", "mov [rsp + 4], r10d", "ldmxcsr [rsp + 4]",
            "mov rbx, r8", "mov rbp, r9",
            "call rax",
            "mov r8, rbx", "mov r9, rbp",
            "stmxcsr [rsp + 4]", "mov r10d, [rsp + 4]", "ldmxcsr [rsp]",
            "add rsp, 16", "pop rbp", "pop rbx",
            in("rax") entry, in("rdi") args, in("rsi") first, in("rdx") end, in("rcx") scratch,
            inout("r8") found[0], inout("r9") found[1], inout("r12") found[2], inout("r13") found[3],
            inout("r14") found[4], inout("r15") found[5], inout("r10") mxcsr,
            clobber_abi("sysv64"),
        );
    }
    assert_eq!((found, mxcsr), (MARKS, HOSTILE_MXCSR));
}
