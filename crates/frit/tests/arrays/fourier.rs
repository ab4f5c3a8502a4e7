//! Fourier transforms, against the sums that define them.

use std::f64::consts::TAU;

use frit::prelude::*;
use frit::{Complex, Fft, Norm};

use crate::harness::{assert_close, assert_says, noise, on_each_device, sized, thinned};

fn by_definition(line: &[Complex<f64>]) -> Vec<Complex<f64>> {
    let len = line.len();
    let root = |power: usize| Complex::from_polar(1.0, -TAU * (power % len) as f64 / len as f64);
    (0..len).map(|frequency| line.iter().enumerate().map(|(place, x)| x * root(place * frequency)).sum()).collect()
}

fn complex_noise(shape: &[usize], device: &Device) -> Array<Complex<f64>> {
    noise(1, shape, device).cast::<Complex<f64>>() + noise(2, shape, device).cast::<Complex<f64>>() * Complex::I
}

#[test]
fn a_transform_of_any_length_is_the_sum_that_defines_it() {
    on_each_device(|device| {
        for &len in thinned(device, sized(device, &[1, 2, 7, 12, 37, 64, 210, 1009][..], &[1, 12, 37])) {
            let x = complex_noise(&[3, len], device);
            let expected: Vec<_> = x.to_vec().unwrap().chunks(len).flat_map(by_definition).collect();
            let expected = Array::from_vec(expected, [3, len], device);
            assert_close(&x.fft(1), &expected, 1e-13);
            assert_close(&x.matrix_transpose().fft(0), &expected.matrix_transpose(), 1e-13);
            assert_close(&expected.ifft(1), &x, 1e-13);
        }
    });
}

#[test]
fn a_real_transform_is_half_of_a_complex_one() {
    on_each_device(|device| {
        let x = noise(3, &[6, 15], device);
        let half = x.rfft(..);
        assert_close(&half, &x.fftn().slice(s![.., ..8]), 1e-14);
        assert_close(&half.irfft(Fft::over([0, 1]).lengths([6, 15])), &x, 1e-14);
        let padded = x.fft(Fft::over(1).lengths(16).norm(Norm::Ortho));
        assert_close(&padded.abs().square().sum(1), &x.square().sum(1), 1e-14);
    });
}

#[test]
fn a_captured_loop_of_transforms_is_the_plain_one() {
    on_each_device(|device| {
        let step = |x: Array<f64>| (x.rfft(..) * Complex::new(0.5, 0.0)).irfft(..).sin();
        let x = noise(4, &[6, 74], device);
        assert_close(&frit::capture(step).repeat(3, x.clone()).unwrap(), &step(step(step(x))), 1e-14);
    });
}

#[test]
fn bad_options_are_named() {
    on_each_device(|device| {
        let x = noise(5, &[2, 3], device);
        assert_says(&x.fft(2).check().unwrap_err(), &["fft", "axis"]);
        assert_says(&x.rfft(Fft::over(0).lengths(0)).check().unwrap_err(), &["rfft", "length"]);
    });
}
