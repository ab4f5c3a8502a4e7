//! The code for AArch64 has only real instructions, and none that names `x18`. None of it runs, so any machine can check that.

use frit_codegen::aarch64::{Isa, compile, disassemble};
use frit_ir::random;

#[test]
fn a_disassembler_knows_every_instruction() {
    for seed in 0..100 {
        for (isa, lanes) in [(Isa::NeonWithLse, 4), (Isa::Neon, 8), (Isa::NeonWithLse, 16), (Isa::Neon, 32)] {
            let kernel = random::case(seed, lanes << (seed % 2), lanes).kernel;
            let text = disassemble(&compile(&kernel, isa).expect("the kernel is supported"));
            let is_wrong = |word: &&str| [".inst", "udf", "x18", "w18"].contains(word);
            assert_eq!(text.split([' ', ',', '[', ']', '\n']).find(is_wrong), None, "{text}");
            assert!(isa == Isa::NeonWithLse || !(text.contains("ldadd") || text.contains("cas ")), "{text}");
        }
    }
}
