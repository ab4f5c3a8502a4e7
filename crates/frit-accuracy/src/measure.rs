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
        if error >= self.error {
            *self = self.max(Self { error, operands: operands.map(Into::into) });
        }
    }

    /// Most results are correctly rounded, which takes less time to see than to measure.
    #[inline(always)]
    fn note_narrow(&mut self, x: f32, result: f32, truth: f64) {
        let is_nearest = result.to_bits() == (truth as f32).to_bits() || (result.is_nan() && truth.is_nan());
        if !is_nearest || self.error <= 0.5 {
            self.note(narrow_error(result, truth), [x; 2]);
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
    batch: impl Fn(&mut Runner<T>, &mut Worst, usize, usize) -> Result<(), Error> + Sync,
) -> Result<Worst, Error> {
    let threads = frit_runtime::threads()?;
    let share = |thread: usize| {
        let mut runner = Runner::new(device, function)?;
        let mut worst = Worst::default();
        for start in (thread * batch_size..count).step_by(threads * batch_size) {
            batch(&mut runner, &mut worst, start, batch_size.min(count - start))?;
        }
        Ok(worst)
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
    in_batches(device, function, (count, BATCH / 2), |runner, worst, start, len| {
        let magnitudes = (start..start + len).map(|i| f32::from_bits(bits.start() + i as u32 * step));
        let operands: Vec<f32> = magnitudes.clone().chain(magnitudes.map(|x| -x)).collect();
        let (positive, negative) = runner.run(&operands, &[])?.split_at(len);
        for ((&x, &positive), &negative) in operands.iter().zip(positive).zip(negative) {
            // The reference takes most of the time, so it serves both signs where it can.
            let truth = (function.double)(x.into(), 0.0);
            let mirrored = function.parity.map_or_else(|| (function.double)((-x).into(), 0.0), |sign| sign * truth);
            worst.note_narrow(x, positive, truth);
            worst.note_narrow(-x, negative, mirrored);
        }
        Ok(())
    })
}

fn samples<T: Float>(device: &'static Device, function: &Function, count: usize) -> Result<Worst, Error> {
    in_batches(device, function, (count, BATCH), |runner, worst, start, len| {
        let mut rng = Rng::with_seed(start as u64);
        let (first, second): (Vec<T>, Vec<T>) = (0..len).map(|_| <(T, T)>::from(sample(function, &mut rng))).unzip();
        for ((&x, &y), &result) in first.iter().zip(&second).zip(runner.run(&first, &second)?) {
            worst.note(T::error(function, [x, y], result), [x, y]);
        }
        Ok(())
    })
}
