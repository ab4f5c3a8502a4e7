//! Loops and branches that carry more values than there are registers, and exchange them.

use fastrand::Rng;
use frit_ir::random::{Case, element};
use frit_ir::{Builder, DType, Type, Value, Verified};

use crate::machine::{Edge, check};
use crate::native::targets;

fn shuffled(rng: &mut Rng, values: &[Value]) -> Vec<Value> {
    let mut values = values.to_vec();
    rng.shuffle(&mut values);
    values
}

#[test]
fn variables_trade_places_in_registers_and_in_memory() {
    let mut rng = Rng::with_seed(4);
    for (isa, lanes) in targets() {
        for dtype in [DType::Bool, DType::I32, DType::F64] {
            for (count, uniform) in [(3, false), (40, false), (3, true), (40, true)] {
                let b = Builder::new("exchange", lanes, lanes);
                let memory = b.buffer(dtype, true);
                let int = |value| b.int(Type::I32, value);
                let row = |row: u32, lane| b.add(lane, int((row * lanes).into()));
                let source = if uniform { int(0) } else { b.local_id() };
                let initial: Vec<Value> = (0..count).map(|at| b.load(memory, row(at, source), None)).collect();
                let last = b.for_loop([0, 5, 1].map(int), &initial, |step, values| {
                    let [then, otherwise] = [(); 2].map(|()| shuffled(&mut rng, values));
                    shuffled(&mut rng, &b.if_else(b.lt(step, int(2)), || then, || otherwise))
                });
                (0..).zip(last).for_each(|(at, value)| b.store(memory, row(at, b.local_id()), None, value));
                let kernel = Verified::new(b.finish()).expect("the kernel is valid");
                let buffers = vec![(0..count * lanes).map(|_| element(&mut rng, dtype)).collect()];
                check(&Case { kernel, groups: 1, scalars: Vec::new(), buffers }, isa, Edge::End);
            }
        }
    }
}
