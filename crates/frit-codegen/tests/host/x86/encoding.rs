//! Code holds only the instructions that its instruction set has, whether or not this CPU can run it.

use frit_codegen::{Error, MachineCode};
use frit_ir::{Builder, DType, Verified, number, random};
use iced_x86::CpuidFeature::*;
use iced_x86::{Decoder, DecoderOptions};

use super::{Isa, compile, disassemble};
use crate::narrow::{KERNELS, random_kernel};

fn assert_within(isa: Isa, code: &MachineCode) {
    let everywhere =
        [INTEL8086, INTEL186, INTEL386, INTEL486, X64, CMOV, MULTIBYTENOP, SSE, AVX, AVX2, FMA, BMI1, BMI2];
    let extra: &[_] = if isa == Isa::Avx512 { &[AVX512F, AVX512DQ, AVX512BW, AVX512VL] } else { &[] };
    for instruction in Decoder::new(64, &code.bytes[code.entry..], DecoderOptions::NONE) {
        let features = instruction.cpuid_features();
        let allowed = features.iter().all(|feature| everywhere.contains(feature) || extra.contains(feature));
        assert!(allowed && !instruction.is_invalid(), "{:?} needs {features:?}", instruction.code());
    }
}

/// The encoder checks its operands too.
#[test]
fn random_kernels_keep_to_their_instruction_set() {
    for (seed, (isa, least)) in (0..150).flat_map(|seed| [(seed, (Isa::Avx2, 8)), (seed, (Isa::Avx512, 16))]) {
        let lanes = least << (seed % 3);
        let case = random::case(seed, lanes << (seed % 2), lanes);
        assert_within(isa, &compile(&case.kernel, isa).expect("the kernel is supported"));
    }
}

#[test]
fn every_random_expression_can_be_encoded_for_avx512() {
    let uses_bytes = |&seed: &u64| {
        let code = compile(&random_kernel(seed, 64), Isa::Avx512).expect("the kernel is supported");
        disassemble(&code).contains("vmovdqu8")
    };
    assert!((0..KERNELS).filter(uses_bytes).count() as u64 > KERNELS / 4);
}

#[test]
fn a_sum_of_bytes_is_one_addition() {
    for (isa, lanes) in [(Isa::Avx2, 32), (Isa::Avx512, 64)] {
        let b = Builder::new("bytes", lanes, lanes);
        let [x, y] = [(); 2].map(|()| b.load(b.buffer(DType::U8, false), b.local_id(), None));
        b.store(b.buffer(DType::U8, true), b.local_id(), None, number::wrap(&b, DType::U8, b.add(x, y)));
        let kernel = Verified::new(b.finish()).expect("the kernel is valid");
        let text = disassemble(&compile(&kernel, isa).expect("the kernel is supported"));
        let arithmetic: Vec<&str> = text.split_whitespace().filter(|word| word.starts_with("vp")).collect();
        assert_eq!(arithmetic, ["vpaddb"]);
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
