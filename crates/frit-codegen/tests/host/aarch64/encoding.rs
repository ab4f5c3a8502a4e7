//! What the code holds: narrow lanes, and jumps that reach.

use frit_ir::random::Case;
use frit_ir::{Builder, DType, Type, Verified, number};

use super::{Isa, compile, disassemble};
use crate::machine::{Edge, check};

#[test]
fn a_sum_of_bytes_is_one_addition() {
    let b = Builder::new("bytes", 16, 16);
    let [x, y] = [(); 2].map(|()| b.load(b.buffer(DType::U8, false), b.local_id(), None));
    b.store(b.buffer(DType::U8, true), b.local_id(), None, number::wrap(&b, DType::U8, b.add(x, y)));
    let kernel = Verified::new(b.finish()).expect("the kernel is valid");
    let text = disassemble(&compile(&kernel, Isa::Neon).expect("the kernel is supported"));
    let on_vectors = text.lines().filter(|line| line.contains(" v")).map(|line| line.split_whitespace().nth(1));
    assert_eq!(on_vectors.collect::<Vec<_>>(), [Some("add")]);
}

#[test]
fn jumps_constants_and_elements_are_reached_from_afar() {
    const ROWS: i64 = 5000;
    let b = Builder::new("long", 16, 16);
    let memory = b.buffer(DType::I32, true);
    let int = |value| b.int(Type::I32, value);
    let mask = Some(b.lt(b.local_id(), b.scalar(Type::I32)));
    for row in 0..ROWS {
        let index = b.add(b.local_id(), int(16 * row + 1));
        b.store(memory, index, mask, b.add(b.load(memory, index, mask), int(row)));
    }
    let kernel = Verified::new(b.finish()).expect("the kernel is valid");
    let mut case = Case { kernel, groups: 1, scalars: vec![0], buffers: vec![vec![7; 16 * ROWS as usize + 1]] };
    for active in [11, 16] {
        case.scalars[0] = active;
        let code = check(&case, Isa::Neon, Edge::End);
        assert!(code.entry > 1 << 16 && code.bytes.len() > 2 << 20);
    }
}
