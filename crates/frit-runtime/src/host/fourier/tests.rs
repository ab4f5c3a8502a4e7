//! Every instruction set of this CPU against the sums that define a transform. A device only ever takes the best.

use frit_ir::{Domain, Scale, Transform, root_of_unity};

use super::vector::Real;
use super::{Planner, planners};

/// Each radix first, last and alone; rows that are folded, with lanes to spare; and primes past the largest radix.
const LENGTHS: [usize; 24] =
    [2, 3, 4, 5, 6, 7, 8, 9, 13, 16, 49, 64, 75, 127, 131, 143, 262, 729, 1000, 1024, 1331, 2401, 2 * 1009, 1 << 14];
/// The results that are checked in each transform.
const SAMPLES: usize = 40;
const GUARD: usize = 32;

fn check<T: Real + Into<f64>>(planner: Planner, transform: Transform, [outer, len, inner]: [usize; 3], epsilon: f64) {
    let mut random = fastrand::Rng::with_seed(len as u64);
    let half = len / 2 + 1;
    // Each side's length, and the floats of an element.
    let [from, to] = match transform.domain {
        Domain::Complex => [(len, 2), (len, 2)],
        Domain::FromReal => [(len, 1), (half, 2)],
        Domain::ToReal => [(half, 2), (len, 1)],
    };
    let source = Vec::from_iter((0..outer * from.0 * inner * from.1).map(|_| T::rounded(random.f64() - 0.5)));
    let floats = outer * to.0 * inner * to.1;
    let mut target = vec![T::rounded(f64::NAN); floats + GUARD];
    let addresses = [source.as_ptr().expose_provenance() as u64, target.as_mut_ptr().expose_provenance() as u64];
    // SAFETY: the CPU has the instruction set, and the arrays have these extents.
    unsafe { planner(transform, len).unwrap().run(addresses, outer, inner).unwrap() };
    assert!(target.iter().enumerate().all(|(nth, &x)| x.into().is_nan() == (nth >= floats)), "{transform:?} of {len}");

    let circle = Vec::from_iter((0..len).map(|k| root_of_unity(if transform.is_inverse { len - k } else { k }, len)));
    for sample in 0..SAMPLES {
        let matrix = random.usize(..outer);
        let column = random.usize(..inner);
        let frequency = [0, to.0 - 1].get(sample).copied().unwrap_or_else(|| random.usize(..to.0));
        let mut expected = [0.0; 2];
        for place in 0..len {
            let (stored, sign) = if place < from.0 { (place, 1.0) } else { (len - place, -1.0) };
            let at = ((matrix * from.0 + stored) * inner + column) * from.1;
            let re: f64 = source[at].into();
            let im = if from.1 == 2 { sign * source[at + 1].into() } else { 0.0 };
            let [cosine, sine] = circle[place * frequency % len];
            expected = [expected[0] + re * cosine - im * sine, expected[1] + re * sine + im * cosine];
        }
        let at = ((matrix * to.0 + frequency) * inner + column) * to.1;
        for (&found, expected) in target[at..at + to.1].iter().zip(expected) {
            let error = (found.into() - expected * transform.scale.factor(len)).abs();
            // The sum here adds an error of its own.
            let bound = 8.0 * epsilon + (len as f64).sqrt() * f64::EPSILON;
            assert!(error < bound, "{transform:?} of {outer} x {len} x {inner} is off by {error} at {frequency}");
        }
    }
}

#[test]
fn every_instruction_set_gives_the_defining_sums() {
    let kinds = [(Domain::Complex, false), (Domain::Complex, true), (Domain::FromReal, false), (Domain::ToReal, true)];
    for [single, double] in planners() {
        for (domain, is_inverse) in kinds {
            let transform = Transform { domain, is_inverse, scale: Scale::RootOfLength };
            for len in LENGTHS {
                for [outer, inner] in [[1, 1], [19, 1], [2, 3], [1, 37]] {
                    check::<f32>(single, transform, [outer, len, inner], f32::EPSILON.into());
                    check::<f64>(double, transform, [outer, len, inner], f64::EPSILON);
                }
            }
        }
    }
}
