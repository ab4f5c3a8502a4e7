//! The code keeps its side of the calling convention, as a callee and as a caller.

use frit_ir::{Builder, DType, Verified, random};

use crate::machine::{Edge, launch};
use crate::native::{call_watchfully, compile, targets};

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
