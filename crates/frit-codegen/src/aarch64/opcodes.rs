//! The instructions' bits, with all registers 0. A test has a disassembler confirm the text beside each.
//!
//! The result's register goes to bit 0, and the inputs' to bits 5 and 16.

use crate::simd::Width;

macro_rules! opcodes {
    ($($name:ident $bits:literal $(| $sample:literal)? $text:literal;)*) => {
        $(pub(super) const $name: u32 = $bits;)*

        #[cfg(test)]
        const TEXTS: &[(u32, &str)] = &[$(($bits $(| $sample)?, $text)),*];
    };
}

// Where an immediate can't be 0, the text is that with the sample after the bits.
opcodes! {
    // On integers, whose size goes in by `of_size`.
    ADD 0x4e20_8400 "add v0.16b, v0.16b, v0.16b";
    SUB 0x6e20_8400 "sub v0.16b, v0.16b, v0.16b";
    MUL 0x4e20_9c00 "mul v0.16b, v0.16b, v0.16b";
    SMAX 0x4e20_6400 "smax v0.16b, v0.16b, v0.16b";
    SMIN 0x4e20_6c00 "smin v0.16b, v0.16b, v0.16b";
    UMAX 0x6e20_6400 "umax v0.16b, v0.16b, v0.16b";
    UMIN 0x6e20_6c00 "umin v0.16b, v0.16b, v0.16b";
    UMAXP 0x6e20_a400 "umaxp v0.16b, v0.16b, v0.16b";
    CMEQ 0x6e20_8c00 "cmeq v0.16b, v0.16b, v0.16b";
    CMGT 0x4e20_3400 "cmgt v0.16b, v0.16b, v0.16b";
    CMGE 0x4e20_3c00 "cmge v0.16b, v0.16b, v0.16b";
    CMHI 0x6e20_3400 "cmhi v0.16b, v0.16b, v0.16b";
    CMHS 0x6e20_3c00 "cmhs v0.16b, v0.16b, v0.16b";
    CMTST 0x4e20_8c00 "cmtst v0.16b, v0.16b, v0.16b";
    SSHL 0x4e20_4400 "sshl v0.16b, v0.16b, v0.16b";
    USHL 0x6e20_4400 "ushl v0.16b, v0.16b, v0.16b";
    NEG 0x6e20_b800 "neg v0.16b, v0.16b";
    ADDV 0x4e31_b800 "addv b0, v0.16b";
    REV64 0x4e20_0800 "rev64 v0.16b, v0.16b";
    UZP1 0x4e00_1800 "uzp1 v0.16b, v0.16b, v0.16b";
    UZP2 0x4e00_5800 "uzp2 v0.16b, v0.16b, v0.16b";
    TRN1 0x4e00_2800 "trn1 v0.16b, v0.16b, v0.16b";
    TRN2 0x4e00_6800 "trn2 v0.16b, v0.16b, v0.16b";
    ZIP1 0x4e00_3800 "zip1 v0.16b, v0.16b, v0.16b";
    ZIP2 0x4e00_7800 "zip2 v0.16b, v0.16b, v0.16b";
    // Between two sizes, of which `of_size` takes the lesser.
    XTN 0x0e21_2800 "xtn v0.8b, v0.8h";
    UADDLP 0x6e20_2800 "uaddlp v0.8h, v0.16b";
    UMULL 0x2e20_c000 "umull v0.8h, v0.8b, v0.8b";
    // On bits and bytes.
    AND 0x4e20_1c00 "and v0.16b, v0.16b, v0.16b";
    BIC 0x4e60_1c00 "bic v0.16b, v0.16b, v0.16b";
    ORR 0x4ea0_1c00 | 0x20 "orr v0.16b, v1.16b, v0.16b";
    EOR 0x6e20_1c00 "eor v0.16b, v0.16b, v0.16b";
    NOT 0x6e20_5800 "mvn v0.16b, v0.16b";
    BSL 0x6e60_1c00 "bsl v0.16b, v0.16b, v0.16b";
    BIT 0x6ea0_1c00 "bit v0.16b, v0.16b, v0.16b";
    BIF 0x6ee0_1c00 "bif v0.16b, v0.16b, v0.16b";
    TBL 0x4e00_0000 "tbl v0.16b, {v0.16b}, v0.16b";
    TBX 0x4e00_1000 "tbx v0.16b, {v0.16b}, v0.16b";
    EXT 0x6e00_0000 "ext v0.16b, v0.16b, v0.16b, #0x0";
    MOVI_ZEROS 0x6f00_e400 "movi v0.2d, #0x0";
    MOVI_ONES 0x6f07_e7e0 "movi v0.2d, #0xffffffffffffffff";
    // With an immediate at bit 16 that has the size too.
    SHL 0x4f00_5400 | 0x9_0000 "shl v0.16b, v0.16b, #0x1";
    SSHR 0x4f00_0400 | 0xf_0000 "sshr v0.16b, v0.16b, #0x1";
    USHR 0x6f00_0400 | 0xf_0000 "ushr v0.16b, v0.16b, #0x1";
    SSHLL 0x0f00_a400 | 0x9_0000 "sshll v0.8h, v0.8b, #0x1";
    USHLL 0x2f00_a400 | 0x9_0000 "ushll v0.8h, v0.8b, #0x1";
    DUP_LANE 0x4e00_0400 | 0x1_0000 "mov v0.16b, v0.b[0]";
    DUP 0x4e00_0c00 | 0x1_0000 "dup v0.16b, w0";
    UMOV 0x0e00_3c00 | 0x1_0000 "umov w0, v0.b[0]";
    SMOV 0x4e00_2c00 | 0x1_0000 "smov x0, v0.b[0]";
    // On floats, whose width goes in by `of_width`.
    FADD 0x4e20_d400 "fadd v0.4s, v0.4s, v0.4s";
    FSUB 0x4ea0_d400 "fsub v0.4s, v0.4s, v0.4s";
    FMUL 0x6e20_dc00 "fmul v0.4s, v0.4s, v0.4s";
    FDIV 0x6e20_fc00 "fdiv v0.4s, v0.4s, v0.4s";
    FMAX 0x4e20_f400 "fmax v0.4s, v0.4s, v0.4s";
    FMIN 0x4ea0_f400 "fmin v0.4s, v0.4s, v0.4s";
    FMLA 0x4e20_cc00 "fmla v0.4s, v0.4s, v0.4s";
    FMLS 0x4ea0_cc00 "fmls v0.4s, v0.4s, v0.4s";
    FMUL_FIRST 0x4f80_9000 "fmul v0.4s, v0.4s, v0.s[0]";
    FMLA_FIRST 0x4f80_1000 "fmla v0.4s, v0.4s, v0.s[0]";
    FMLS_FIRST 0x4f80_5000 "fmls v0.4s, v0.4s, v0.s[0]";
    FCMEQ 0x4e20_e400 "fcmeq v0.4s, v0.4s, v0.4s";
    FCMGE 0x6e20_e400 "fcmge v0.4s, v0.4s, v0.4s";
    FCMGT 0x6ea0_e400 "fcmgt v0.4s, v0.4s, v0.4s";
    FNEG 0x6ea0_f800 "fneg v0.4s, v0.4s";
    FABS 0x4ea0_f800 "fabs v0.4s, v0.4s";
    FSQRT 0x6ea1_f800 "fsqrt v0.4s, v0.4s";
    FRINTN 0x4e21_8800 "frintn v0.4s, v0.4s";
    FRINTM 0x4e21_9800 "frintm v0.4s, v0.4s";
    FRINTP 0x4ea1_8800 "frintp v0.4s, v0.4s";
    FRINTZ 0x4ea1_9800 "frintz v0.4s, v0.4s";
    FRECPE 0x4ea1_d800 "frecpe v0.4s, v0.4s";
    FRECPS 0x4e20_fc00 "frecps v0.4s, v0.4s, v0.4s";
    FRSQRTE 0x6ea1_d800 "frsqrte v0.4s, v0.4s";
    FRSQRTS 0x4ea0_fc00 "frsqrts v0.4s, v0.4s, v0.4s";
    SCVTF 0x4e21_d800 "scvtf v0.4s, v0.4s";
    UCVTF 0x6e21_d800 "ucvtf v0.4s, v0.4s";
    FCVTZS 0x4ea1_b800 "fcvtzs v0.4s, v0.4s";
    FCVTZU 0x6ea1_b800 "fcvtzu v0.4s, v0.4s";
    FCVTL 0x0e21_7800 "fcvtl v0.4s, v0.4h";
    FCVTN 0x0e21_6800 "fcvtn v0.4h, v0.4s";

    // On general registers, whose width goes in by `of_scalars`.
    SCALAR_ADD 0x0b00_0000 "add w0, w0, w0";
    SCALAR_ADD_SIGNED_WORD 0x8b20_c000 "add x0, x0, w0, sxtw";
    SCALAR_SUB 0x4b00_0000 "sub w0, w0, w0";
    SCALAR_SUBS 0x6b00_0000 "subs w0, w0, w0";
    SCALAR_AND 0x0a00_0000 "and w0, w0, w0";
    SCALAR_ORR 0x2a00_0000 "orr w0, w0, w0";
    SCALAR_EOR 0x4a00_0000 "eor w0, w0, w0";
    SCALAR_MUL 0x1b00_7c00 "mul w0, w0, w0";
    SCALAR_UMULL 0x9ba0_7c00 "umull x0, w0, w0";
    UMULH 0x9bc0_7c00 "umulh x0, x0, x0";
    UDIV 0x1ac0_0800 "udiv w0, w0, w0";
    SDIV 0x1ac0_0c00 "sdiv w0, w0, w0";
    LSLV 0x1ac0_2000 "lsl w0, w0, w0";
    LSRV 0x1ac0_2400 "lsr w0, w0, w0";
    ASRV 0x1ac0_2800 "asr w0, w0, w0";
    RBIT 0x5ac0_0000 "rbit w0, w0";
    CLZ 0x5ac0_1000 "clz w0, w0";
    CSEL 0x1a80_0000 "csel w0, w0, w0, eq";
    ADD_IMMEDIATE 0x1100_0000 "add w0, w0, #0x0";
    SUB_IMMEDIATE 0x5100_0000 "sub w0, w0, #0x0";
    ADDS_IMMEDIATE 0x3100_0000 "adds w0, w0, #0x0";
    SUBS_IMMEDIATE 0x7100_0000 "subs w0, w0, #0x0";
    AND_IMMEDIATE 0x1200_0000 "and w0, w0, #0x1";
    ORR_IMMEDIATE 0x3200_0000 "orr w0, w0, #0x1";
    EOR_IMMEDIATE 0x5200_0000 "eor w0, w0, #0x1";
    ANDS_IMMEDIATE 0x7200_0000 "ands w0, w0, #0x1";
    UBFM 0x5300_0000 "ubfx w0, w0, #0x0, #0x1";
    SBFM 0x1300_0000 "sbfx w0, w0, #0x0, #0x1";
    MOVZ 0x5280_0000 "mov w0, #0x0";
    MOVN 0x1280_0000 "mov w0, #0xffffffff";
    MOVK 0x7280_0000 "movk w0, #0x0";
    ADR 0x1000_0000 "adr x0, $+0x0";

    // Accesses of one register, with the bits of an `Access`.
    AT_SCALED 0x3900_0000 "strb w0, [x0]";
    AT_UNSCALED 0x3800_0000 "sturb w0, [x0]";
    AT_INDEX 0x3820_6800 "strb w0, [x0, x0]";
    // These store, and load with `LOADS`.
    PAIR_OF_VECTORS 0xad00_0000 "stp q0, q0, [x0]";
    PAIR_OF_DOUBLES 0x6d00_0000 "stp d0, d0, [x0]";
    PAIR_OF_SCALARS 0xa900_0000 "stp x0, x0, [x0]";
    ONE_LANE 0x0d00_0000 "st1 {v0.b}[0], [x0]";
    LD1R 0x4d40_c000 "ld1r {v0.16b}, [x0]";
    PRFM 0xf980_0000 "prfm pldl1keep, [x0]";
    // They take 64 bits with `ATOMIC_64`.
    LDXR 0x885f_7c00 "ldxr w0, [x0]";
    STXR 0x8800_7c00 "stxr w0, w0, [x0]";
    LDADD 0xb820_0000 "ldadd w0, w0, [x0]";
    CAS 0x88a0_7c00 "cas w0, w0, [x0]";

    B 0x1400_0000 "b $+0x0";
    B_IF 0x5400_0000 "b.eq $+0x0";
    BL 0x9400_0000 "bl $+0x0";
    BLR 0xd63f_0000 "blr x0";
    RET 0xd65f_03c0 "ret";
    NOP 0xd503_201f "nop";
    READ_FPCR 0xd53b_4400 "mrs x0, s3_3_c4_c4_0";
    WRITE_FPCR 0xd51b_4400 "msr s3_3_c4_c4_0, x0";
}

/// Makes an instruction between two sizes take, or fill, the high half of its narrow vector.
pub(super) const HIGH_HALF: u32 = 1 << 30;
pub(super) const LOADS: u32 = 1 << 22;
pub(super) const ATOMIC_64: u32 = 1 << 30;

pub(super) fn of_size(opcode: u32, bytes: usize) -> u32 {
    opcode | bytes.ilog2() << 22
}

pub(super) fn of_width(opcode: u32, width: Width) -> u32 {
    opcode | width.pick(0, 1 << 22)
}

pub(super) fn of_scalars(opcode: u32, width: Width) -> u32 {
    opcode | width.pick(0, 1 << 31)
}

/// `DUP_LANE`, `DUP`, `UMOV` or `SMOV`, for one of the lanes of a size.
pub(super) fn of_lane(opcode: u32, bytes: usize, lane: usize) -> u32 {
    let is_wide_move = opcode == UMOV && bytes == 8;
    opcode | (((2 * lane + 1) * bytes) as u32) << 16 | u32::from(is_wide_move) << 30
}

/// A shift of lanes of a size, by less than their bits to the left, or by 1 to all of them to the right.
pub(super) fn shift_by(opcode: u32, bytes: usize, count: u32) -> u32 {
    let bits = 8 * bytes as u32;
    opcode | if matches!(opcode, SSHR | USHR) { 2 * bits - count } else { bits + count } << 16
}

/// Extends the low or the high half of the lanes of a size to twice that.
pub(super) fn extension(is_signed: bool, bytes: usize, high: bool) -> u32 {
    shift_by(if is_signed { SSHLL } else { USHLL }, bytes, 0) | if high { HIGH_HALF } else { 0 }
}

/// Loads or stores one of the lanes of a size.
pub(super) fn one_lane(loads: bool, bytes: usize, lane: usize) -> u32 {
    let offset = (lane * bytes) as u32;
    let size = [0, 0b010 << 13, 0b100 << 13, 0b100 << 13 | 1 << 10][bytes.ilog2() as usize];
    ONE_LANE | size | (offset % 8) << 10 | (offset / 8) << 30 | if loads { LOADS } else { 0 }
}

/// What an access of one register does.
#[derive(Clone, Copy)]
pub(super) struct Access {
    pub bits: u32,
    pub bytes: usize,
}

impl Access {
    /// A load clears the rest of the vector.
    pub fn vector(loads: bool, bytes: usize) -> Self {
        let size = if bytes == 16 { 1 << 23 } else { bytes.ilog2() << 30 };
        Self { bits: 1 << 26 | size | if loads { LOADS } else { 0 }, bytes }
    }

    pub fn scalar(loads: bool, bytes: usize) -> Self {
        Self { bits: bytes.ilog2() << 30 | if loads { LOADS } else { 0 }, bytes }
    }

    /// A load that extends the sign to 32 bits.
    pub fn signed(bytes: usize) -> Self {
        Self { bits: bytes.ilog2() << 30 | 0b11 << 22, bytes }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::aarch64::instruction_text;

    #[test]
    fn a_disassembler_agrees() {
        let variants = [
            (of_size(ADD, 8), "add v0.2d, v0.2d, v0.2d"),
            (of_size(UMULL, 4) | HIGH_HALF, "umull2 v0.2d, v0.4s, v0.4s"),
            (of_width(FMLA_FIRST, Width::W64) | 31 << 16, "fmla v0.2d, v0.2d, v31.d[0]"),
            (of_width(FCVTN, Width::W64) | HIGH_HALF, "fcvtn2 v0.4s, v0.2d"),
            (of_scalars(SDIV, Width::W64), "sdiv x0, x0, x0"),
            (of_lane(SMOV, 4, 3), "smov x0, v0.s[3]"),
            (of_lane(UMOV, 8, 1), "mov x0, v0.d[1]"),
            (shift_by(SSHR, 8, 64), "sshr v0.2d, v0.2d, #0x40"),
            (shift_by(SHL, 2, 15), "shl v0.8h, v0.8h, #0xf"),
            (extension(true, 2, true), "sshll2 v0.4s, v0.8h, #0x0"),
            (one_lane(true, 1, 13), "ld1 {v0.b}[13], [x0]"),
            (one_lane(true, 2, 7), "ld1 {v0.h}[7], [x0]"),
            (one_lane(false, 4, 3), "st1 {v0.s}[3], [x0]"),
            (one_lane(false, 8, 1), "st1 {v0.d}[1], [x0]"),
            (AT_SCALED | Access::vector(true, 16).bits, "ldr q0, [x0]"),
            (AT_SCALED | Access::vector(false, 4).bits, "str s0, [x0]"),
            (AT_UNSCALED | Access::scalar(true, 8).bits, "ldur x0, [x0]"),
            (AT_INDEX | Access::signed(2).bits, "ldrsh w0, [x0, x0]"),
            (PAIR_OF_VECTORS | LOADS | 1 << 10, "ldp q0, q1, [x0]"),
            (CAS | ATOMIC_64, "cas x0, x0, [x0]"),
        ];
        let texts = TEXTS.iter().chain(&variants).map(|&(bits, text)| (instruction_text(bits), text));
        let different: Vec<_> = texts.filter(|(found, text)| found != text).collect();
        assert!(different.is_empty(), "{different:#?}");
    }
}
