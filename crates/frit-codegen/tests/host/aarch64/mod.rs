//! What is particular to AArch64.

mod encoding;

use std::arch::asm;

pub use frit_codegen::aarch64::{Isa, compile, disassemble};

pub type Entry = unsafe extern "C" fn(*const u64, u64, u64, *mut u8);

/// Each sub-group size, with the two kinds of atomics in turn if this CPU has both.
pub fn targets() -> Vec<(Isa, u32)> {
    let best = if std::arch::is_aarch64_feature_detected!("lse") { Isa::NeonWithLse } else { Isa::Neon };
    vec![(best, 4), (Isa::Neon, 8), (best, 16), (Isa::Neon, 32)]
}

/// Makes new instructions visible to this core.
pub fn publish(code: &[u8]) {
    unsafe extern "C" {
        fn __clear_cache(start: *const u8, end: *const u8);
    }
    // SAFETY: the range can be read.
    unsafe { __clear_cache(code.as_ptr(), code.as_ptr_range().end) }
}

/// Rounding upwards, subnormals flushed, default NaNs, and the other format of halves.
const HOSTILE_FPCR: u64 = 0x0740_0000;

/// Calls the code under a hostile FPCR, and asserts that this, the callee-saved registers and `x18` survive.
pub fn call_watchfully(entry: Entry, [args, first, end, scratch]: [u64; 4]) {
    let marks: [u64; 20] = std::array::from_fn(|nth| (nth as u64 + 1) << 40);
    let mut found = marks;
    let mut fpcr = HOSTILE_FPCR;
    // SAFETY: the arguments are as `MachineCode` describes them. `x18`, `x19`, `x29`, the stack and FPCR are put back.
    unsafe {
        asm!(
            "stp x19, x29, [sp, #-32]!", "mrs x19, fpcr", "stp x19, x18, [sp, #16]",
            "msr fpcr, x4", "mov x19, x5", "mov x29, x6",
            "blr x9",
            "mov x5, x19", "mov x6, x29", "mrs x4, fpcr",
            "ldp x19, x7, [sp, #16]", "sub x7, x7, x18", "msr fpcr, x19", "ldp x19, x29, [sp], #32",
            in("x9") entry, in("x0") args, in("x1") first, in("x2") end, in("x3") scratch, inout("x4") fpcr,
            inout("x5") found[0], inout("x6") found[1], inout("x20") found[2], inout("x21") found[3],
            inout("x22") found[4], inout("x23") found[5], inout("x24") found[6], inout("x25") found[7],
            inout("x26") found[8], inout("x27") found[9], inout("x28") found[10], inout("d8") found[11],
            inout("d9") found[12], inout("d10") found[13], inout("d11") found[14], inout("d12") found[15],
            inout("d13") found[16], inout("d14") found[17], inout("d15") found[18], out("x7") found[19],
            clobber_abi("C"),
        );
    }
    assert_eq!((&found[..19], found[19], fpcr), (&marks[..19], 0, HOSTILE_FPCR));
}
