//! Elements on which arithmetic tends to go wrong, as raw bits extended with zeros.

use std::sync::LazyLock;

use fastrand::Rng;

use super::choose;
use crate::DType;
use crate::interpreter::ones;

/// The powers of two at which some type's range or precision ends.
const EDGES: [u32; 15] = [0, 1, 5, 6, 7, 8, 15, 16, 23, 24, 31, 32, 52, 53, 63];

fn float_bits(dtype: DType, x: f64) -> u64 {
    if dtype == DType::F32 { (x as f32).to_bits().into() } else { x.to_bits() }
}

fn awkward_floats(dtype: DType) -> Vec<u64> {
    let powers = EDGES.iter().chain(&[64]).map(|&edge| 2f64.powi(edge as i32));
    let around = powers.flat_map(|power| [power - 1.0, power - 0.5, power, power + 0.5]);
    let infinity = float_bits(dtype, f64::INFINITY);
    let nan = float_bits(dtype, f64::NAN);
    let least_normal = 1 << infinity.trailing_zeros();
    let f32_limits = [f32::MAX, f32::MIN_POSITIVE, f32::from_bits(1)].map(f64::from);
    let centres = around.chain(f32_limits).map(|x| float_bits(dtype, x)).chain([least_normal, infinity, nan]);
    let magnitudes = centres.flat_map(|bits| [bits.saturating_sub(1), bits, bits + 1]);
    magnitudes.flat_map(|bits| [bits, bits ^ float_bits(dtype, -0.0)]).collect()
}

fn awkward(dtype: DType) -> Vec<u64> {
    let mut elements = match dtype {
        DType::Bool => vec![0, 1],
        _ if dtype.is_float() => awkward_floats(dtype),
        _ => {
            let magnitudes = EDGES.iter().map(|edge| 1u64 << edge).flat_map(|power| [power - 1, power, power + 1]);
            magnitudes.flat_map(|x| [x, x.wrapping_neg()]).map(|x| x & ones(dtype)).collect()
        }
    };
    elements.sort_unstable();
    elements.dedup();
    elements
}

/// Zeros, the ends of every type's range and precision with their neighbours, subnormals, infinities and NaNs.
pub fn awkward_elements(dtype: DType) -> &'static [u64] {
    static ALL: LazyLock<Vec<(DType, Vec<u64>)>> =
        LazyLock::new(|| DType::NATIVE.iter().map(|&dtype| (dtype, awkward(dtype))).collect());
    &ALL.iter().find(|(of, _)| *of == dtype).expect("every type is listed").1
}

/// A random element: often an awkward one or a small one, sometimes any bits. A `Bool` is 0 or 1.
pub fn element(rng: &mut Rng, dtype: DType) -> u64 {
    let bits = match (rng.u32(..8), dtype.is_float()) {
        _ if dtype == DType::Bool => rng.bool().into(),
        (0..=1, _) => choose(rng, awkward_elements(dtype)),
        (2, _) => rng.u64(..),
        (3, true) => float_bits(dtype, choose(rng, &[0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, 1.0])),
        (4, true) => float_bits(dtype, f64::from(rng.i32(-9..=9)) / 2.0),
        (5, true) => float_bits(dtype, (rng.f64() - 0.5) * 2f64.powi(rng.i32(0..=66))),
        (_, true) => float_bits(dtype, (rng.f64() - 0.5) * 8.0),
        (3, false) => choose(rng, &[0, 1, u64::MAX, ones(dtype) / 2, ones(dtype) / 2 + 1]),
        (4..=5, false) => rng.i64(-9..=40).cast_unsigned(),
        (6, false) => (rng.i64(..) >> rng.u32(..64)).cast_unsigned(),
        // Halfway between two floats or just beside that, where rounding twice gives another answer.
        (_, false) => {
            let top = 1u64 << rng.u32(..8 * dtype.size() as u32);
            (top | top >> choose(rng, &[24, 53])).wrapping_add_signed(rng.i64(-1..=1))
        }
    };
    bits & ones(dtype)
}
