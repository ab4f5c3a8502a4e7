//! Transforms of lines that lie one after the other.

use std::sync::Arc;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use frit_ir::{DType, Domain, Transform};
use num_complex::Complex;
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use rustfft::{Fft, FftDirection, FftNum, FftPlanner};

/// A transform of one kind and length.
pub trait Lines: Send + Sync {
    /// The bytes of scratch that it needs.
    fn scratch_bytes(&self) -> usize;

    /// Transforms whole lines. Each slice is aligned for its elements.
    fn transform(&self, source: &[u8], target: &mut [u8], scratch: &mut [u8]);
}

enum Algorithm<T> {
    Complex(Arc<dyn Fft<T>>),
    FromReal(Arc<dyn RealToComplex<T>>),
    ToReal(Arc<dyn ComplexToReal<T>>),
}

struct Plan<T> {
    algorithm: Algorithm<T>,
    len: usize,
    factor: T,
}

impl<T: FftNum + Pod> Plan<T> {
    fn new(Transform { domain, is_inverse, scale }: Transform, len: usize) -> Self {
        let direction = if is_inverse { FftDirection::Inverse } else { FftDirection::Forward };
        let algorithm = match domain {
            Domain::Complex => Algorithm::Complex(FftPlanner::new().plan_fft(len, direction)),
            Domain::FromReal => Algorithm::FromReal(RealFftPlanner::new().plan_fft_forward(len)),
            Domain::ToReal => Algorithm::ToReal(RealFftPlanner::new().plan_fft_inverse(len)),
        };
        Self { algorithm, len, factor: T::from_f64(scale.factor(len)).expect("it is a float") }
    }
}

impl<T: FftNum + Pod> Lines for Plan<T> {
    fn scratch_bytes(&self) -> usize {
        // The real transforms use their source up, and so get a copy.
        let elements = match &self.algorithm {
            Algorithm::Complex(fft) => fft.get_immutable_scratch_len(),
            Algorithm::FromReal(fft) => self.len / 2 + 1 + fft.get_scratch_len(),
            Algorithm::ToReal(fft) => self.len / 2 + 1 + fft.get_scratch_len(),
        };
        elements * size_of::<Complex<T>>()
    }

    fn transform(&self, source: &[u8], target: &mut [u8], scratch: &mut [u8]) {
        let (len, half) = (self.len, self.len / 2 + 1);
        let scratch: &mut [Complex<T>] = cast_slice_mut(&mut scratch[..self.scratch_bytes()]);
        match &self.algorithm {
            Algorithm::Complex(fft) => {
                fft.process_immutable_with_scratch(cast_slice(source), cast_slice_mut(target), scratch)
            }
            Algorithm::FromReal(fft) => {
                let (copy, scratch) = scratch.split_at_mut(half);
                let copy: &mut [T] = &mut cast_slice_mut(copy)[..len];
                for (line, spectrum) in
                    cast_slice(source).chunks_exact(len).zip(cast_slice_mut(target).chunks_exact_mut(half))
                {
                    copy.copy_from_slice(line);
                    fft.process_with_scratch(copy, spectrum, scratch).expect("the lengths are the plan's");
                }
            }
            Algorithm::ToReal(fft) => {
                let (copy, scratch) = scratch.split_at_mut(half);
                for (spectrum, line) in
                    cast_slice(source).chunks_exact(half).zip(cast_slice_mut(target).chunks_exact_mut(len))
                {
                    copy.copy_from_slice(spectrum);
                    copy[0].im = T::zero();
                    copy[if len % 2 == 0 { len / 2 } else { 0 }].im = T::zero();
                    fft.process_with_scratch(copy, line, scratch).expect("the lengths are the plan's");
                }
            }
        }
        if self.factor != T::one() {
            cast_slice_mut::<u8, T>(target).iter_mut().for_each(|x| *x = *x * self.factor);
        }
    }
}

/// Plans a transform of `f32` or `f64`, which takes a few times as long as running it.
pub fn plan(transform: Transform, real: DType, len: usize) -> Arc<dyn Lines> {
    if real == DType::F32 {
        Arc::new(Plan::<f32>::new(transform, len))
    } else {
        Arc::new(Plan::<f64>::new(transform, len))
    }
}
