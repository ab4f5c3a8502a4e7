//! Random arrays from Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), which is a function of a counter and a key.
//!
//! The key is the seed, and the counter is an element's row-major position and then the number of a block. A block has
//! four words for each position, and successive draws share them out, so that a kernel computes them once for all.

use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use frit_fusion::{Callee, Dims, Effort, ScalarFunction};
use frit_ir::{Builder, Type, Value, Values};

use crate::any::{counting, reshaped};
use crate::error::Call;
use crate::graph::{Node, Op, Source};
use crate::{AnyArray, Array, DType, Device, Element, Error, Float, Integer, Result, Shape, bf16, f16, shape};

const WORDS: usize = 4;
const MULTIPLIERS: [u32; 2] = [0xd251_1f53, 0xcd9e_8d57];
const KEY_STEPS: [u32; 2] = [0x9e37_79b9, 0xbb67_ae85];

/// A seeded source of random arrays. They are computed inside the kernels that use them, take no memory until they are
/// stored, and have the same bits on every device. It isn't for cryptography.
///
/// ```
/// # use frit::prelude::*;
/// let mut random = frit::Random::new(42, &Device::preferred()?);
/// let (x, y) = (random.uniform::<f32>(1_000_000), random.uniform::<f32>(1_000_000));
/// let pi = 4.0 * (&x * &x + &y * &y).lt(1.0).cast::<f32>().mean(..).item()?;
/// assert!((pi - std::f32::consts::PI).abs() < 0.01);
/// # Ok::<(), frit::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Random {
    device: Device,
    block: u64,
    /// The words of the block that have been drawn.
    used: usize,
    /// The block's number and the seed. Scalars merge only where they are one node, so the draws share these.
    arguments: [Array<u64>; 2],
}

/// From a position, a block and a key to the four words. Functions are told apart by their addresses, so it has a size.
struct Philox {
    rounds: u32,
}

static PHILOX: Philox = Philox { rounds: 10 };

impl ScalarFunction for Philox {
    fn name(&self) -> &str {
        "philox"
    }

    fn parameters(&self) -> &[DType] {
        &[DType::U64; 3]
    }

    fn effort(&self) -> Effort {
        Effort { size: 8 * u64::from(self.rounds), work: 8 * u64::from(self.rounds), has_loop: false }
    }

    fn lower(&self, b: &Builder, arguments: &[Value]) -> Values {
        let halves = |x| [x, b.shr(x, b.int(Type::U64, 32))].map(|half| b.convert(Type::U32, half));
        let word = |bits: u32| b.constant(Type::U32, bits.into());
        let [[x0, x1], [x2, x3], key] = [0, 1, 2].map(|nth| halves(arguments[nth]));
        let round = |[x0, x1, x2, x3]: [Value; WORDS], round: u32| {
            let [k0, k1] = [0, 1].map(|nth| b.add(key[nth], word(KEY_STEPS[nth].wrapping_mul(round))));
            let [m0, m1] = MULTIPLIERS.map(word);
            [
                b.xor(b.mul_high(x2, m1), b.xor(x1, k0)),
                b.mul(x2, m1),
                b.xor(b.mul_high(x0, m0), b.xor(x3, k1)),
                b.mul(x0, m0),
            ]
        };
        (0..self.rounds).fold([x0, x1, x2, x3], round).into_iter().collect()
    }
}

/// A float from 0 to below 1, with all the bits that `T` has near 1.
fn fraction<T: Float>(words: &[Array<u32>]) -> Array<T> {
    match words {
        [word] => {
            let digits = match T::DTYPE {
                DType::BF16 => bf16::MANTISSA_DIGITS,
                DType::F16 => f16::MANTISSA_DIGITS,
                _ => f32::MANTISSA_DIGITS,
            };
            (word >> (32 - digits)).cast::<i32>().cast::<T>() * 2f64.powi(-digits.cast_signed())
        }
        _ => (words[0].cast::<i64>() << 21 | (&words[1] >> 11).cast::<i64>()).cast::<T>() * 2f64.powi(-53),
    }
}

impl Random {
    /// A source of arrays on this device. The same seed and the same draws give the same arrays.
    pub fn new(seed: u64, device: &Device) -> Self {
        Self { device: device.clone(), block: 0, used: 0, arguments: [0, seed].map(|x| Array::full((), x, device)) }
    }

    /// How far the draws have come: a block, and the words of it that are used.
    pub(crate) fn position(&self) -> (u64, usize) {
        (self.block, self.used)
    }

    pub(crate) fn set_position(&mut self, (block, used): (u64, usize)) {
        (self.block, self.used) = (block, used.min(WORDS));
        self.arguments[0] = Array::full((), block, &self.device);
    }

    /// Floats from 0 up to but not including 1.
    #[track_caller]
    pub fn uniform<T: Float>(&mut self, shape: impl Shape) -> Array<T> {
        self.draw(size_of::<T>().div_ceil(4), shape, Call::new("uniform"), fraction)
    }

    /// Floats from the normal distribution with mean 0 and variance 1. An `f32` is within ±5.8, and an `f64` ±8.6.
    #[track_caller]
    pub fn normal<T: Float>(&mut self, shape: impl Shape) -> Array<T> {
        if T::DTYPE.is_half() {
            return self.normal::<f32>(shape).cast();
        }
        self.draw(size_of::<T>() / 2, shape, Call::new("normal"), |words| {
            // Box and Muller's transform.
            let (radius, angle) = words.split_at(words.len() / 2);
            ((-fraction::<T>(radius) + 1.0).log() * -2.0).sqrt() * (fraction::<T>(angle) * std::f64::consts::TAU).cos()
        })
    }

    /// Integers in a range, such as `1..=6` or `..`. Their chances differ by less than one part in 2^32.
    #[track_caller]
    pub fn integers<T: Integer>(&mut self, range: impl RangeBounds<T>, shape: impl Shape) -> Array<T> {
        let call = Call::new("integers");
        let count = 1i128 << (8 * size_of::<T>());
        let least = if T::DTYPE.is_signed() { -count / 2 } else { 0 };
        let limit = |bound: Bound<&T>, inwards, otherwise| match bound.map(|x| x.scalar().as_integer()) {
            Bound::Included(x) => x,
            Bound::Excluded(x) => x + inwards,
            Bound::Unbounded => otherwise,
        };
        let first = limit(range.start_bound(), 1, least);
        let last = limit(range.end_bound(), -1, least + count - 1);
        let span = last - first + 1;
        if span < 1 {
            let empty = call.error(Error::Shape, format_args!("there is no integer from {first} to {last}"));
            return Array::new(AnyArray::new(Err(empty)));
        }
        // The words are the digits of a fraction, which is multiplied by the span from the last digit up.
        let high = (span >> 32) as u64;
        let low = u64::from(span as u32);
        self.draw(if size_of::<T>() == 8 { 4 } else { 2 }, shape, call, |words| {
            let digits = words.iter().rev().map(Array::cast::<u64>);
            let product = digits.fold(words[0].cast::<u64>().zeros_like(), |carry, digit| {
                &digit * high + ((&digit * low + (&carry & u64::from(u32::MAX))) >> 32) + (carry >> 32)
            });
            (product + first as u64).cast()
        })
    }

    /// What `make` makes of the next words, each an array of this shape.
    fn draw<T: Element>(
        &mut self,
        count: usize,
        shape: impl Shape,
        call: Call,
        make: impl FnOnce(&[Array<u32>]) -> Array<T>,
    ) -> Array<T> {
        if self.used + count > WORDS {
            (self.block, self.used) = (self.block + 1, 0);
            self.arguments[0] = Array::full((), self.block, &self.device);
        }
        self.used += count;
        let shape = shape::checked(&shape.extents(), DType::U64, call);
        let word = |result| Array::new(AnyArray::new(shape.clone().and_then(|shape| self.word(result, shape, call))));
        make(&(self.used - count..self.used).map(word).collect::<Vec<_>>())
    }

    fn word(&self, result: usize, shape: Dims, call: Call) -> Result<Arc<Node>> {
        let positions = counting(DType::U64, shape.iter().product(), &self.device, call);
        let [block, key] = self.arguments.each_ref().map(|argument| argument.as_any().node().cloned());
        let operands =
            [reshaped(positions.node()?, shape.clone())?, block?, key?].into_iter().map(Source::Node).collect();
        Node::pending(
            self.device.0,
            DType::U32,
            shape,
            Op::Call(Box::new(Callee { function: &PHILOX, result })),
            operands,
        )
    }
}
