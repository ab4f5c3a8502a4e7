//! Square roots that bypass a slow divider are correctly rounded, whatever this CPU's estimates are.

use frit_codegen::x86::{Cpu, Isa, compile, disassemble};
use frit_ir::{Builder, DType, Type, Unary, Verified};

use crate::machine::{Edge, Guarded};
use crate::native::targets;

/// Each work-item takes the root of the number with the bits `first + step * index`, and gives its reciprocal too.
fn kernel(lanes: u32) -> Verified {
    let b = Builder::new("roots", lanes, lanes);
    let roots = b.buffer(DType::F32, true);
    let reciprocals = b.buffer(DType::F32, true);
    let [first, step, count] = [(); 3].map(|()| b.scalar(Type::I32));
    // Only a value's first vector bypasses the divider, so the others repeat it.
    let own = b.int(Type::I32, i64::from(lanes / 4));
    let lane = b.and(b.local_id(), b.int(Type::I32, i64::from(lanes / 4 - 1)));
    b.for_loop([b.int(Type::I32, 0), count, own], &[], |done, _| {
        let index = b.add(done, lane);
        let x = b.bitcast(Type::F32, b.add(first, b.mul(step, index)));
        let place = b.add(done, b.local_id());
        let mask = Some(b.lt(b.local_id(), own));
        b.store(roots, place, mask, b.unary(Unary::Sqrt, x));
        b.store(reciprocals, place, mask, b.div(b.float(Type::F32, 1.0), x));
        []
    });
    Verified::new(b.finish()).expect("the kernel is valid")
}

#[test]
fn every_fraction_and_every_kind_of_number_has_the_dividers_root() {
    const COUNT: u32 = 1 << 16;
    for (isa, lanes) in targets().into_iter().filter(|&(isa, lanes)| lanes == if isa == Isa::Avx2 { 32 } else { 64 }) {
        let code = compile(&kernel(lanes), Cpu { isa, has_slow_divider: true }).expect("the kernel is supported");
        assert!(disassemble(&code).contains("vrsqrt"));
        let (_mapping, entry) = Guarded::executable(&code);
        let [roots, reciprocals] = [(); 2].map(|()| Guarded::new(&vec![0; 4 * COUNT as usize], Edge::End));
        let scratch = Guarded::new(&vec![0; code.scratch_bytes.next_multiple_of(64)], Edge::End);
        // All of 1..4, and then steps through all bits, of which the first meet the zeros and the infinities.
        let dense = (1f32.to_bits()..4f32.to_bits()).step_by(COUNT as usize).map(|first| (first, 1));
        let sparse = (0..32).map(|nth| (nth * 2039, COUNT + nth));
        for (first, step) in dense.chain(sparse) {
            let args = [roots.start as u64, reciprocals.start as u64, first.into(), step.into(), COUNT.into()];
            // SAFETY: the arguments are as `Code` describes them, and each buffer has `COUNT` elements.
            unsafe { entry(args.as_ptr(), 0, 1, scratch.start) };
            for (found, nth) in roots.bytes().as_chunks().0.iter().zip(0..) {
                let found = f32::from_le_bytes(*found);
                let x = f32::from_bits(first.wrapping_add(step.wrapping_mul(nth)));
                assert!(
                    found.to_bits() == x.sqrt().to_bits() || (found.is_nan() && x.sqrt().is_nan()),
                    "{x:e}: {found:e}"
                );
            }
        }
    }
}
