//! Random kernels agree with the interpreter.

use frit_ir::random;

use crate::machine::{Edge, check};
use crate::native::targets;

/// The runtime's tests have a longer run.
const SEEDS: u64 = 150;

#[test]
fn random_kernels_agree_with_the_interpreter() {
    for seed in 0..SEEDS {
        for (isa, lanes) in targets() {
            let size = if seed % 16 == 15 { 1024 } else { lanes * [1, 2, 1, 3, 8][seed as usize % 5] };
            let case = random::case(seed * 128 + u64::from(lanes) + isa as u64, size, lanes);
            check(&case, isa, if seed % 2 == 0 { Edge::End } else { Edge::Start });
        }
    }
}
