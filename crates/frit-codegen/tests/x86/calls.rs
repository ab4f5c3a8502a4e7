//! The code keeps its side of the calling convention, and kernels that it can't run are refused.

use std::arch::asm;

use frit_codegen::Error;
use frit_codegen::x86::{Isa, compile};
use frit_ir::{Builder, DType, Verified, random};

use crate::machine::{Edge, Entry, launch, targets};

/// Rounding upwards, subnormals read and written as zero, and every exception unmasked.
const HOSTILE_MXCSR: u32 = 0xc040;

/// Calls the code under a hostile MXCSR, and asserts that this and the callee-saved registers survive.
fn call_watchfully(entry: Entry, [args, first, end, scratch]: [u64; 4]) {
    const MARKS: [u64; 6] = [0x1111 << 40, 0x2222 << 40, 0x3333 << 40, 0x4444 << 40, 0x5555 << 40, 0x6666 << 40];
    let (mut found, mut mxcsr) = (MARKS, HOSTILE_MXCSR);
    // SAFETY: the arguments are as `Code` describes them. `rbx`, `rbp`, the stack and MXCSR are put back.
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

#[test]
fn the_callers_state_neither_matters_nor_changes() {
    for (isa, lanes) in targets() {
        for seed in 0..20 {
            let case = random::case(seed, lanes, lanes);
            let code = compile(&case.kernel, isa).expect("the kernel is supported");
            assert_eq!(case.check(&launch(&case, &code, Edge::End, call_watchfully)), Ok(()));
        }
    }
}

#[test]
fn a_call_runs_just_its_range_of_groups() {
    for (isa, lanes) in targets() {
        let b = Builder::new("mark", lanes, lanes);
        b.store(b.buffer(DType::Bool, true), b.group_id(), None, b.bool(true));
        let kernel = Verified::new(b.finish()).expect("the kernel is valid");
        let code = compile(&kernel, isa).expect("the kernel is supported");
        let case = random::Case { kernel, groups: 5, scalars: Vec::new(), buffers: vec![vec![0; 5]] };
        for (first, end, expected) in [(1, 4, [0, 1, 1, 1, 0]), (3, 3, [0; 5])] {
            let call = |entry, [args, _, _, scratch]: [u64; 4]| call_watchfully(entry, [args, first, end, scratch]);
            assert_eq!(launch(&case, &code, Edge::End, call), [expected]);
        }
    }
}

#[test]
fn sizes_that_are_not_offered_are_refused() {
    for (isa, group_size, sub_group_size, message) in [
        (Isa::Avx2, 64, 64, "kernel empty has sub-groups of 64; use a size from 8 to 32"),
        (Isa::Avx512, 4, 4, "kernel empty has sub-groups of 4; use a size from 8 to 64"),
    ] {
        let kernel = Verified::new(Builder::new("empty", group_size, sub_group_size).finish()).expect("it is valid");
        assert_eq!(compile(&kernel, isa), Err(Error::Unsupported(message.into())));
    }
}
