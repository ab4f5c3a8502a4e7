//! Finds a function's largest error, on all cores. The result doesn't depend on their number.

use std::ops::RangeInclusive;
use std::thread;

use fastrand::Rng;
use frit_runtime::{Device, Error};

use crate::float::narrow_error;
use crate::{BATCH, Float, Function, Runner, sample};

/// What a function is tried on.
#[derive(Clone)]
pub enum Inputs {
    /// The `f32` whose magnitudes have these bits, a step apart, with both signs. For functions of one operand.
    Sweep(RangeInclusive<u32>, u32),
    /// This many samples of `f32`.
    Narrow(usize),
    /// This many samples of `f64`.
    Wide(usize),
}

/// The largest error, and where it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Worst {
    /// In ULP: see [`Float::error`].
    pub error: f64,
    /// The operands, or the only one twice.
    pub operands: [f64; 2],
}

impl Worst {
    fn note(&mut self, error: f64, operands: [impl Float; 2]) {
        if error > self.error {
            *self = Self { error, operands: operands.map(Into::into) };
        }
    }

    fn max(self, other: Self) -> Self {
        if other > self { other } else { self }
    }
}

/// The largest error of a function on a device.
pub fn measure(device: &'static Device, function: &Function, inputs: &Inputs) -> Result<Worst, Error> {
    match *inputs {
        Inputs::Sweep(ref bits, step) => sweep(device, function, bits, step),
        Inputs::Narrow(count) => samples::<f32>(device, function, count),
        Inputs::Wide(count) => samples::<f64>(device, function, count),
    }
}

/// Calls `batch` with the start and length of each batch of `count` cases.
fn in_batches<T: Float>(
    device: &'static Device,
    function: &Function,
    (count, batch_size): (usize, usize),
    batch: impl Fn(&mut Runner<T>, usize, usize) -> Result<Worst, Error> + Sync,
) -> Result<Worst, Error> {
    let threads = frit_runtime::threads()?;
    let share = |thread: usize| {
        let mut runner = Runner::new(device, function)?;
        (thread * batch_size..count).step_by(threads * batch_size).try_fold(Worst::default(), |worst, start| {
            Ok(worst.max(batch(&mut runner, start, batch_size.min(count - start))?))
        })
    };
    thread::scope(|scope| {
        let shares: Vec<_> = (0..threads).map(|thread| scope.spawn(move || share(thread))).collect();
        shares.into_iter().try_fold(Worst::default(), |worst, share| {
            let found: Result<Worst, Error> = share.join().expect("measuring doesn't panic");
            Ok(worst.max(found?))
        })
    })
}

fn sweep(device: &'static Device, function: &Function, bits: &RangeInclusive<u32>, step: u32) -> Result<Worst, Error> {
    let count = ((bits.end() - bits.start()) / step) as usize + 1;
    in_batches(device, function, (count, BATCH / 2), |runner, start, len| {
        let magnitudes = (start..start + len).map(|i| f32::from_bits(bits.start() + i as u32 * step));
        let operands: Vec<f32> = magnitudes.clone().chain(magnitudes.map(|x| -x)).collect();
        let (positive, negative) = runner.run(&operands, &[])?.split_at(len);
        let mut worst = Worst::default();
        for ((&x, &positive), &negative) in operands.iter().zip(positive).zip(negative) {
            // The reference takes most of the time, so it serves both signs where it can.
            let truth = (function.double)(x.into(), 0.0);
            let mirrored = function.parity.map_or_else(|| (function.double)((-x).into(), 0.0), |sign| sign * truth);
            worst.note(narrow_error(positive, truth), [x; 2]);
            worst.note(narrow_error(negative, mirrored), [-x; 2]);
        }
        Ok(worst)
    })
}

fn samples<T: Float>(device: &'static Device, function: &Function, count: usize) -> Result<Worst, Error> {
    in_batches(device, function, (count, BATCH), |runner, start, len| {
        let mut rng = Rng::with_seed(start as u64);
        let (first, second): (Vec<T>, Vec<T>) = (0..len).map(|_| <(T, T)>::from(sample(function, &mut rng))).unzip();
        let mut worst = Worst::default();
        for ((&x, &y), &result) in first.iter().zip(&second).zip(runner.run(&first, &second)?) {
            worst.note(T::error(function, [x, y], result), [x, y]);
        }
        Ok(worst)
    })
}
