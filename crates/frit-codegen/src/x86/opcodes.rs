//! The instructions that do an operation by themselves, on each instruction set.

use frit_ir::{Binary, DType, Type};
use iced_x86::Code::{self, *};

use super::Isa;
use crate::simd::Width;

/// Stands for the lack of an AVX2 instruction in a table.
const NONE: Code = INVALID;

fn on(isa: Isa, [avx2, avx512]: [Code; 2]) -> Option<Code> {
    Some(isa.pick(avx2, avx512)).filter(|&code| code != NONE)
}

/// `result, a, b`. `Min` and `Max` on floats give `b` where the two are equal or unordered.
pub(super) fn binary(isa: Isa, op: Binary, ty: Type) -> Option<Code> {
    use {Binary::*, Type::*};
    let codes = match (op, ty) {
        (Add, F32) => [VEX_Vaddps_ymm_ymm_ymmm256, EVEX_Vaddps_zmm_k1z_zmm_zmmm512b32_er],
        (Add, F64) => [VEX_Vaddpd_ymm_ymm_ymmm256, EVEX_Vaddpd_zmm_k1z_zmm_zmmm512b64_er],
        (Sub, F32) => [VEX_Vsubps_ymm_ymm_ymmm256, EVEX_Vsubps_zmm_k1z_zmm_zmmm512b32_er],
        (Sub, F64) => [VEX_Vsubpd_ymm_ymm_ymmm256, EVEX_Vsubpd_zmm_k1z_zmm_zmmm512b64_er],
        (Mul, F32) => [VEX_Vmulps_ymm_ymm_ymmm256, EVEX_Vmulps_zmm_k1z_zmm_zmmm512b32_er],
        (Mul, F64) => [VEX_Vmulpd_ymm_ymm_ymmm256, EVEX_Vmulpd_zmm_k1z_zmm_zmmm512b64_er],
        (Div, F32) => [VEX_Vdivps_ymm_ymm_ymmm256, EVEX_Vdivps_zmm_k1z_zmm_zmmm512b32_er],
        (Div, F64) => [VEX_Vdivpd_ymm_ymm_ymmm256, EVEX_Vdivpd_zmm_k1z_zmm_zmmm512b64_er],
        (Min, F32) => [VEX_Vminps_ymm_ymm_ymmm256, EVEX_Vminps_zmm_k1z_zmm_zmmm512b32_sae],
        (Min, F64) => [VEX_Vminpd_ymm_ymm_ymmm256, EVEX_Vminpd_zmm_k1z_zmm_zmmm512b64_sae],
        (Max, F32) => [VEX_Vmaxps_ymm_ymm_ymmm256, EVEX_Vmaxps_zmm_k1z_zmm_zmmm512b32_sae],
        (Max, F64) => [VEX_Vmaxpd_ymm_ymm_ymmm256, EVEX_Vmaxpd_zmm_k1z_zmm_zmmm512b64_sae],
        (Add, I32 | U32) => [VEX_Vpaddd_ymm_ymm_ymmm256, EVEX_Vpaddd_zmm_k1z_zmm_zmmm512b32],
        (Add, I64 | U64) => [VEX_Vpaddq_ymm_ymm_ymmm256, EVEX_Vpaddq_zmm_k1z_zmm_zmmm512b64],
        (Sub, I32 | U32) => [VEX_Vpsubd_ymm_ymm_ymmm256, EVEX_Vpsubd_zmm_k1z_zmm_zmmm512b32],
        (Sub, I64 | U64) => [VEX_Vpsubq_ymm_ymm_ymmm256, EVEX_Vpsubq_zmm_k1z_zmm_zmmm512b64],
        (Mul, I32 | U32) => [VEX_Vpmulld_ymm_ymm_ymmm256, EVEX_Vpmulld_zmm_k1z_zmm_zmmm512b32],
        (Mul, I64 | U64) => [NONE, EVEX_Vpmullq_zmm_k1z_zmm_zmmm512b64],
        (Min, I32) => [VEX_Vpminsd_ymm_ymm_ymmm256, EVEX_Vpminsd_zmm_k1z_zmm_zmmm512b32],
        (Min, U32) => [VEX_Vpminud_ymm_ymm_ymmm256, EVEX_Vpminud_zmm_k1z_zmm_zmmm512b32],
        (Min, I64) => [NONE, EVEX_Vpminsq_zmm_k1z_zmm_zmmm512b64],
        (Min, U64) => [NONE, EVEX_Vpminuq_zmm_k1z_zmm_zmmm512b64],
        (Max, I32) => [VEX_Vpmaxsd_ymm_ymm_ymmm256, EVEX_Vpmaxsd_zmm_k1z_zmm_zmmm512b32],
        (Max, U32) => [VEX_Vpmaxud_ymm_ymm_ymmm256, EVEX_Vpmaxud_zmm_k1z_zmm_zmmm512b32],
        (Max, I64) => [NONE, EVEX_Vpmaxsq_zmm_k1z_zmm_zmmm512b64],
        (Max, U64) => [NONE, EVEX_Vpmaxuq_zmm_k1z_zmm_zmmm512b64],
        (And, I32 | U32 | F32) => [VEX_Vpand_ymm_ymm_ymmm256, EVEX_Vpandd_zmm_k1z_zmm_zmmm512b32],
        (And, I64 | U64 | F64) => [VEX_Vpand_ymm_ymm_ymmm256, EVEX_Vpandq_zmm_k1z_zmm_zmmm512b64],
        (Or, I32 | U32 | F32) => [VEX_Vpor_ymm_ymm_ymmm256, EVEX_Vpord_zmm_k1z_zmm_zmmm512b32],
        (Or, I64 | U64 | F64) => [VEX_Vpor_ymm_ymm_ymmm256, EVEX_Vporq_zmm_k1z_zmm_zmmm512b64],
        (Xor, I32 | U32 | F32) => [VEX_Vpxor_ymm_ymm_ymmm256, EVEX_Vpxord_zmm_k1z_zmm_zmmm512b32],
        (Xor, I64 | U64 | F64) => [VEX_Vpxor_ymm_ymm_ymmm256, EVEX_Vpxorq_zmm_k1z_zmm_zmmm512b64],
        (Shl, I32 | U32) => [VEX_Vpsllvd_ymm_ymm_ymmm256, EVEX_Vpsllvd_zmm_k1z_zmm_zmmm512b32],
        (Shl, I64 | U64) => [VEX_Vpsllvq_ymm_ymm_ymmm256, EVEX_Vpsllvq_zmm_k1z_zmm_zmmm512b64],
        (Shr, I32) => [VEX_Vpsravd_ymm_ymm_ymmm256, EVEX_Vpsravd_zmm_k1z_zmm_zmmm512b32],
        (Shr, U32) => [VEX_Vpsrlvd_ymm_ymm_ymmm256, EVEX_Vpsrlvd_zmm_k1z_zmm_zmmm512b32],
        (Shr, I64) => [NONE, EVEX_Vpsravq_zmm_k1z_zmm_zmmm512b64],
        (Shr, U64) => [VEX_Vpsrlvq_ymm_ymm_ymmm256, EVEX_Vpsrlvq_zmm_k1z_zmm_zmmm512b64],
        _ => return None,
    };
    on(isa, codes)
}

/// `result, a, immediate`
pub(super) fn shift(isa: Isa, op: Binary, ty: Type) -> Option<Code> {
    use {Binary::*, Type::*};
    let codes = match (op, ty) {
        (Shl, I32 | U32) => [VEX_Vpslld_ymm_ymm_imm8, EVEX_Vpslld_zmm_k1z_zmmm512b32_imm8],
        (Shl, I64 | U64) => [VEX_Vpsllq_ymm_ymm_imm8, EVEX_Vpsllq_zmm_k1z_zmmm512b64_imm8],
        (Shr, I32) => [VEX_Vpsrad_ymm_ymm_imm8, EVEX_Vpsrad_zmm_k1z_zmmm512b32_imm8],
        (Shr, U32) => [VEX_Vpsrld_ymm_ymm_imm8, EVEX_Vpsrld_zmm_k1z_zmmm512b32_imm8],
        (Shr, I64) => [NONE, EVEX_Vpsraq_zmm_k1z_zmmm512b64_imm8],
        (Shr, U64) => [VEX_Vpsrlq_ymm_ymm_imm8, EVEX_Vpsrlq_zmm_k1z_zmmm512b64_imm8],
        _ => return None,
    };
    on(isa, codes)
}

/// `result, a, b`, on lanes of 8 or 16 bits.
pub(super) fn narrow_binary(isa: Isa, op: Binary, dtype: DType) -> Option<Code> {
    use {Binary::*, DType::*};
    let codes = match (op, dtype) {
        (Add, U8 | I8) => [VEX_Vpaddb_ymm_ymm_ymmm256, EVEX_Vpaddb_zmm_k1z_zmm_zmmm512],
        (Add, U16 | I16) => [VEX_Vpaddw_ymm_ymm_ymmm256, EVEX_Vpaddw_zmm_k1z_zmm_zmmm512],
        (Sub, U8 | I8) => [VEX_Vpsubb_ymm_ymm_ymmm256, EVEX_Vpsubb_zmm_k1z_zmm_zmmm512],
        (Sub, U16 | I16) => [VEX_Vpsubw_ymm_ymm_ymmm256, EVEX_Vpsubw_zmm_k1z_zmm_zmmm512],
        (Mul, U16 | I16) => [VEX_Vpmullw_ymm_ymm_ymmm256, EVEX_Vpmullw_zmm_k1z_zmm_zmmm512],
        (Min, U8) => [VEX_Vpminub_ymm_ymm_ymmm256, EVEX_Vpminub_zmm_k1z_zmm_zmmm512],
        (Min, I8) => [VEX_Vpminsb_ymm_ymm_ymmm256, EVEX_Vpminsb_zmm_k1z_zmm_zmmm512],
        (Min, U16) => [VEX_Vpminuw_ymm_ymm_ymmm256, EVEX_Vpminuw_zmm_k1z_zmm_zmmm512],
        (Min, I16) => [VEX_Vpminsw_ymm_ymm_ymmm256, EVEX_Vpminsw_zmm_k1z_zmm_zmmm512],
        (Max, U8) => [VEX_Vpmaxub_ymm_ymm_ymmm256, EVEX_Vpmaxub_zmm_k1z_zmm_zmmm512],
        (Max, I8) => [VEX_Vpmaxsb_ymm_ymm_ymmm256, EVEX_Vpmaxsb_zmm_k1z_zmm_zmmm512],
        (Max, U16) => [VEX_Vpmaxuw_ymm_ymm_ymmm256, EVEX_Vpmaxuw_zmm_k1z_zmm_zmmm512],
        (Max, I16) => [VEX_Vpmaxsw_ymm_ymm_ymmm256, EVEX_Vpmaxsw_zmm_k1z_zmm_zmmm512],
        _ => return None,
    };
    on(isa, codes)
}

/// `result, a, immediate` and `result, a, count`, on lanes of 16 bits. The count is the first 64 bits of a vector.
pub(super) fn narrow_shift(isa: Isa, op: Binary, is_signed: bool) -> [Code; 2] {
    let codes = match (op, is_signed) {
        (Binary::Shl, _) => [
            [VEX_Vpsllw_ymm_ymm_imm8, VEX_Vpsllw_ymm_ymm_xmmm128],
            [EVEX_Vpsllw_zmm_k1z_zmmm512_imm8, EVEX_Vpsllw_zmm_k1z_zmm_xmmm128],
        ],
        (_, true) => [
            [VEX_Vpsraw_ymm_ymm_imm8, VEX_Vpsraw_ymm_ymm_xmmm128],
            [EVEX_Vpsraw_zmm_k1z_zmmm512_imm8, EVEX_Vpsraw_zmm_k1z_zmm_xmmm128],
        ],
        (_, false) => [
            [VEX_Vpsrlw_ymm_ymm_imm8, VEX_Vpsrlw_ymm_ymm_xmmm128],
            [EVEX_Vpsrlw_zmm_k1z_zmmm512_imm8, EVEX_Vpsrlw_zmm_k1z_zmm_xmmm128],
        ],
    };
    codes[isa as usize]
}

/// `result, a`, of which the one with narrower lanes is half a register.
pub(super) fn conversion(isa: Isa, from: Type, to: Type) -> Option<Code> {
    use Type::*;
    let codes = match (from, to) {
        (I32, I64 | U64) => [VEX_Vpmovsxdq_ymm_xmmm128, EVEX_Vpmovsxdq_zmm_k1z_ymmm256],
        (U32, I64 | U64) => [VEX_Vpmovzxdq_ymm_xmmm128, EVEX_Vpmovzxdq_zmm_k1z_ymmm256],
        (I32, F32) => [VEX_Vcvtdq2ps_ymm_ymmm256, EVEX_Vcvtdq2ps_zmm_k1z_zmmm512b32_er],
        (I32, F64) => [VEX_Vcvtdq2pd_ymm_xmmm128, EVEX_Vcvtdq2pd_zmm_k1z_ymmm256b32_er],
        (U32, F32) => [NONE, EVEX_Vcvtudq2ps_zmm_k1z_zmmm512b32_er],
        (U32, F64) => [NONE, EVEX_Vcvtudq2pd_zmm_k1z_ymmm256b32_er],
        (I64, F32) => [NONE, EVEX_Vcvtqq2ps_ymm_k1z_zmmm512b64_er],
        (I64, F64) => [NONE, EVEX_Vcvtqq2pd_zmm_k1z_zmmm512b64_er],
        (U64, F32) => [NONE, EVEX_Vcvtuqq2ps_ymm_k1z_zmmm512b64_er],
        (U64, F64) => [NONE, EVEX_Vcvtuqq2pd_zmm_k1z_zmmm512b64_er],
        (F32, I32) => [VEX_Vcvttps2dq_ymm_ymmm256, EVEX_Vcvttps2dq_zmm_k1z_zmmm512b32_sae],
        (F32, U32) => [NONE, EVEX_Vcvttps2udq_zmm_k1z_zmmm512b32_sae],
        (F32, I64) => [NONE, EVEX_Vcvttps2qq_zmm_k1z_ymmm256b32_sae],
        (F32, U64) => [NONE, EVEX_Vcvttps2uqq_zmm_k1z_ymmm256b32_sae],
        (F32, F64) => [VEX_Vcvtps2pd_ymm_xmmm128, EVEX_Vcvtps2pd_zmm_k1z_ymmm256b32_sae],
        (F64, I32) => [VEX_Vcvttpd2dq_xmm_ymmm256, EVEX_Vcvttpd2dq_ymm_k1z_zmmm512b64_sae],
        (F64, U32) => [NONE, EVEX_Vcvttpd2udq_ymm_k1z_zmmm512b64_sae],
        (F64, I64) => [NONE, EVEX_Vcvttpd2qq_zmm_k1z_zmmm512b64_sae],
        (F64, U64) => [NONE, EVEX_Vcvttpd2uqq_zmm_k1z_zmmm512b64_sae],
        (F64, F32) => [VEX_Vcvtpd2ps_xmm_ymmm256, EVEX_Vcvtpd2ps_ymm_k1z_zmmm512b64_er],
        _ => return None,
    };
    on(isa, codes)
}

/// An instruction on floats that every instruction set has: for 32 and for 64 bits, on AVX2 and on AVX-512.
pub(super) struct Family([[Code; 2]; 2]);

impl Family {
    pub fn code(&self, isa: Isa, width: Width) -> Code {
        self.0[width as usize][isa as usize]
    }
}

pub(super) const SQRT: Family = Family([
    [VEX_Vsqrtps_ymm_ymmm256, EVEX_Vsqrtps_zmm_k1z_zmmm512b32_er],
    [VEX_Vsqrtpd_ymm_ymmm256, EVEX_Vsqrtpd_zmm_k1z_zmmm512b64_er],
]);
pub(super) const ROUND: Family = Family([
    [VEX_Vroundps_ymm_ymmm256_imm8, EVEX_Vrndscaleps_zmm_k1z_zmmm512b32_imm8_sae],
    [VEX_Vroundpd_ymm_ymmm256_imm8, EVEX_Vrndscalepd_zmm_k1z_zmmm512b64_imm8_sae],
]);
pub(super) const COMPARE: Family = Family([
    [VEX_Vcmpps_ymm_ymm_ymmm256_imm8, EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae],
    [VEX_Vcmppd_ymm_ymm_ymmm256_imm8, EVEX_Vcmppd_kr_k1_zmm_zmmm512b64_imm8_sae],
]);
pub(super) const BLEND: Family = Family([
    [VEX_Vblendvps_ymm_ymm_ymmm256_ymm, EVEX_Vblendmps_zmm_k1z_zmm_zmmm512b32],
    [VEX_Vblendvpd_ymm_ymm_ymmm256_ymm, EVEX_Vblendmpd_zmm_k1z_zmm_zmmm512b64],
]);
pub(super) const BROADCAST: Family = Family([
    [VEX_Vpbroadcastd_ymm_xmmm32, EVEX_Vpbroadcastd_zmm_k1z_xmmm32],
    [VEX_Vpbroadcastq_ymm_xmmm64, EVEX_Vpbroadcastq_zmm_k1z_xmmm64],
]);
/// `a = a * c + b`
pub(super) const FMA_132: Family = Family([
    [VEX_Vfmadd132ps_ymm_ymm_ymmm256, EVEX_Vfmadd132ps_zmm_k1z_zmm_zmmm512b32_er],
    [VEX_Vfmadd132pd_ymm_ymm_ymmm256, EVEX_Vfmadd132pd_zmm_k1z_zmm_zmmm512b64_er],
]);
/// `a = b * a + c`
pub(super) const FMA_213: Family = Family([
    [VEX_Vfmadd213ps_ymm_ymm_ymmm256, EVEX_Vfmadd213ps_zmm_k1z_zmm_zmmm512b32_er],
    [VEX_Vfmadd213pd_ymm_ymm_ymmm256, EVEX_Vfmadd213pd_zmm_k1z_zmm_zmmm512b64_er],
]);
/// `a = b * c + a`
pub(super) const FMA_231: Family = Family([
    [VEX_Vfmadd231ps_ymm_ymm_ymmm256, EVEX_Vfmadd231ps_zmm_k1z_zmm_zmmm512b32_er],
    [VEX_Vfmadd231pd_ymm_ymm_ymmm256, EVEX_Vfmadd231pd_zmm_k1z_zmm_zmmm512b64_er],
]);

/// Loads a vector, extending narrow integers.
pub(super) fn load(isa: Isa, dtype: DType) -> Code {
    let [avx2, avx512] = match (dtype.size(), dtype.is_signed()) {
        (1, true) => [VEX_Vpmovsxbd_ymm_xmmm64, EVEX_Vpmovsxbd_zmm_k1z_xmmm128],
        (1, false) => [VEX_Vpmovzxbd_ymm_xmmm64, EVEX_Vpmovzxbd_zmm_k1z_xmmm128],
        (2, true) => [VEX_Vpmovsxwd_ymm_xmmm128, EVEX_Vpmovsxwd_zmm_k1z_ymmm256],
        (2, false) => [VEX_Vpmovzxwd_ymm_xmmm128, EVEX_Vpmovzxwd_zmm_k1z_ymmm256],
        (4, _) => [VEX_Vmovups_ymm_ymmm256, EVEX_Vmovups_zmm_k1z_zmmm512],
        _ => [VEX_Vmovupd_ymm_ymmm256, EVEX_Vmovupd_zmm_k1z_zmmm512],
    };
    isa.pick(avx2, avx512)
}

/// Stores a vector. Only AVX-512 truncates its lanes to narrow integers.
pub(super) fn store(isa: Isa, dtype: DType) -> Code {
    let [avx2, avx512] = match dtype.size() {
        1 => [INVALID, EVEX_Vpmovdb_xmmm128_k1z_zmm],
        2 => [INVALID, EVEX_Vpmovdw_ymmm256_k1z_zmm],
        4 => [VEX_Vmovups_ymmm256_ymm, EVEX_Vmovups_zmmm512_k1z_zmm],
        _ => [VEX_Vmovupd_ymmm256_ymm, EVEX_Vmovupd_zmmm512_k1z_zmm],
    };
    isa.pick(avx2, avx512)
}

/// Loads or stores a vector of narrow lanes. A load may extend bytes to 16 bits.
pub(super) fn move_narrow(isa: Isa, dtype: DType, lane_size: usize, stores: bool) -> Code {
    let [avx2, avx512] = match (dtype.size(), lane_size, stores) {
        (1, 1, true) => [VEX_Vmovdqu_ymmm256_ymm, EVEX_Vmovdqu8_zmmm512_k1z_zmm],
        (1, 1, false) => [VEX_Vmovdqu_ymm_ymmm256, EVEX_Vmovdqu8_zmm_k1z_zmmm512],
        (1, ..) if dtype.is_signed() => [VEX_Vpmovsxbw_ymm_xmmm128, EVEX_Vpmovsxbw_zmm_k1z_ymmm256],
        (1, ..) => [VEX_Vpmovzxbw_ymm_xmmm128, EVEX_Vpmovzxbw_zmm_k1z_ymmm256],
        (.., true) => [VEX_Vmovdqu_ymmm256_ymm, EVEX_Vmovdqu16_zmmm512_k1z_zmm],
        (.., false) => [VEX_Vmovdqu_ymm_ymmm256, EVEX_Vmovdqu16_zmm_k1z_zmmm512],
    };
    isa.pick(avx2, avx512)
}

/// Stores the first 8, 16 or 32 bytes of one of AVX2's registers.
pub(super) fn store_packed(bytes: usize) -> Code {
    [VEX_Vmovq_xmmm64_xmm, VEX_Vmovups_xmmm128_xmm, VEX_Vmovups_ymmm256_ymm][bytes / 16]
}

pub(super) fn gather(isa: Isa, element: Width, index: Width) -> Code {
    let [avx2, avx512] = match (element, index) {
        (Width::W32, Width::W32) => [VEX_Vpgatherdd_ymm_vm32y_ymm, EVEX_Vpgatherdd_zmm_k1_vm32z],
        (Width::W32, Width::W64) => [VEX_Vpgatherqd_xmm_vm64y_xmm, EVEX_Vpgatherqd_ymm_k1_vm64z],
        (Width::W64, Width::W32) => [VEX_Vpgatherdq_ymm_vm32x_ymm, EVEX_Vpgatherdq_zmm_k1_vm32y],
        (Width::W64, Width::W64) => [VEX_Vpgatherqq_ymm_vm64y_ymm, EVEX_Vpgatherqq_zmm_k1_vm64z],
    };
    isa.pick(avx2, avx512)
}

/// Only AVX-512 has these.
pub(super) fn scatter(element: Width, index: Width) -> Code {
    element.pick(
        index.pick(EVEX_Vpscatterdd_vm32z_k1_zmm, EVEX_Vpscatterqd_vm64z_k1_ymm),
        index.pick(EVEX_Vpscatterdq_vm32y_k1_zmm, EVEX_Vpscatterqq_vm64z_k1_zmm),
    )
}
