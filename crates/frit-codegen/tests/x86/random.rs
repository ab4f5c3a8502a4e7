//! Random kernels agree with the interpreter, and hold only the instructions that their instruction set has.

use frit_codegen::x86::{Code, Isa, compile};
use frit_ir::random;
use iced_x86::CpuidFeature::*;
use iced_x86::{Decoder, DecoderOptions};

use crate::machine::{Edge, check, targets};

/// The runtime's tests have a longer run.
const SEEDS: u64 = 150;

fn assert_within(isa: Isa, code: &Code) {
    let everywhere =
        [INTEL8086, INTEL186, INTEL386, INTEL486, X64, CMOV, MULTIBYTENOP, SSE, AVX, AVX2, FMA, BMI1, BMI2];
    let extra: &[_] = if isa == Isa::Avx512 { &[AVX512F, AVX512DQ, AVX512BW, AVX512VL] } else { &[] };
    for instruction in Decoder::new(64, &code.bytes[code.entry..], DecoderOptions::NONE) {
        let features = instruction.cpuid_features();
        let allowed = features.iter().all(|feature| everywhere.contains(feature) || extra.contains(feature));
        assert!(allowed && !instruction.is_invalid(), "{:?} needs {features:?}", instruction.code());
    }
}

#[test]
fn random_kernels_agree_with_the_interpreter() {
    for seed in 0..SEEDS {
        for (isa, lanes) in targets() {
            let size = if seed % 16 == 15 { 1024 } else { lanes * [1, 2, 1, 3, 8][seed as usize % 5] };
            let case = random::case(seed * 128 + u64::from(lanes) + isa as u64, size, lanes);
            assert_within(isa, &check(&case, isa, if seed % 2 == 0 { Edge::End } else { Edge::Start }));
        }
    }
}

/// The encoder checks its operands, also where this CPU can't run the code.
#[test]
fn random_kernels_are_encoded_for_avx_512_on_any_cpu() {
    for seed in 0..SEEDS {
        let lanes = 16 << (seed % 3);
        let case = random::case(seed, lanes << (seed % 2), lanes);
        assert_within(Isa::Avx512, &compile(&case.kernel, Isa::Avx512).expect("the kernel is supported"));
    }
}
