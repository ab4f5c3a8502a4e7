//! `f16` and `bf16`: every value of each through the conversions, and rounding at every node.

use frit::prelude::*;
use frit::{Random, bf16, f16};

use crate::harness::*;

fn every_value<T: Float + bytemuck::Pod>(device: &Device) {
    let all: Vec<T> = (0..=u16::MAX).map(bytemuck::cast).collect();
    let x = vector(&all, device);
    assert_elements(&x.cast::<f32>(), all.iter().map(|x| x.cast()));
    assert_elements(&x.flip(0).flip(0).cast::<f64>().cast::<T>(), all.iter().copied());
    assert_elements(&(&x * x.roll(12345, 0)), (0..all.len()).map(|i| all[i] * all[(i + 65536 - 12345) % 65536]));

    // Each midpoint between neighbours, and the nearest `f64` on each side, which an `f32` can't tell from it.
    let finite = all.windows(2).filter(|pair| pair[0].is_finite() && pair[1].is_finite());
    let mut wide = Vec::new();
    let mut expected = Vec::new();
    for pair in finite {
        let middle = (pair[0].cast::<f64>() + pair[1].cast::<f64>()) / 2.0;
        wide.extend([middle * (1.0 - f64::EPSILON), middle, middle * (1.0 + f64::EPSILON)]);
        expected.extend([pair[0], pair[usize::from(bytemuck::cast::<T, u16>(pair[0]) % 2)], pair[1]]);
    }
    assert_elements(&vector(&wide, device).cast::<T>(), expected.iter().copied());
    assert!(wide.iter().zip(expected).all(|(wide, expected)| wide.cast::<T>() == expected));
}

#[test]
fn every_value_converts_and_rounds_to_even() {
    on_each_device(|device| {
        every_value::<f16>(device);
        every_value::<bf16>(device);
    });
}

#[test]
fn each_node_is_rounded_inside_a_kernel() {
    on_each_device(|device| {
        let [x, y] = [1.0, 2f32.powi(-9)].map(|value| vector(&[bf16::from_f32(value)], device));
        assert_elements(&(&y - ((&x + &y) - &x)), [bf16::from_f32(2f32.powi(-9))]);
        assert_elements(&(vector(&[f16::MAX], device) * 2.0 / 2.0), [f16::INFINITY]);
    });
}

#[test]
fn long_sums_are_made_in_f32() {
    on_each_device(|device| {
        let ones = tabulated(&[8192], device, |_| bf16::ONE);
        let total = bf16::from_f32(8192.0);
        assert_elements(&ones.sum(..), [total]);
        assert_elements(&ones.nansum(..), [total]);
        assert_elements(&ones.vecdot(&ones, 0), [total]);
        assert_elements(&ones.cumulative_sum(0), (1..=8192).map(|i| bf16::from_f32(i as f32)));
        assert_elements(&Array::<i32>::zeros(8192, device).bincount_weighted(&ones, 0), [total]);
        assert_elements(&Array::full(70_000, f16::MAX, device).mean(..), [f16::MAX]);
        assert_elements(
            &(tabulated(&[2], device, |i| f16::from_f32(i as f32)) * 1024.0).std(..),
            [f16::from_f32(512.0)],
        );
        let steps = Array::linspace(bf16::ZERO, bf16::ONE, 1025, device);
        assert_elements(&steps, (0..=1024).map(|i| bf16::from_f32(i as f32 / 1024.0)));
    });
}

#[test]
fn random_halves_stay_below_one() {
    on_each_device(|device| {
        let mut random = Random::new(1, device);
        assert_elements(&random.uniform::<bf16>(50_000).max(..).cast::<f32>(), [1.0 - 2f32.powi(-8)]);
        assert_elements(&random.uniform::<f16>(50_000).max(..).cast::<f32>(), [1.0 - 2f32.powi(-11)]);
        assert!((random.normal::<f16>(50_000).std(..).item().unwrap().to_f32() - 1.0).abs() < 0.02);
    });
}

#[frit::kernel]
fn kahan_step<T: Float>(x: &[T], y: &mut [T]) {
    let i = global_id(0);
    if i < y.len() {
        y[i] = y[i] - ((x[i] + y[i]) - x[i]);
    }
}

#[test]
fn a_kernel_rounds_as_an_expression_does() {
    on_each_device(|device| {
        let mut random = Random::new(2, device);
        let x = random.normal::<f16>(1001) * 100.0;
        let mut y = random.normal::<f16>(1001);
        let expected = (&y - ((&x + &y) - &x)).to_vec().unwrap();
        kahan_step::launch(Grid::items(1001), &x, &mut y).unwrap();
        assert_elements(&y, expected);
    });
}

#[test]
fn neighbours_and_sums_of_exponentials() {
    on_each_device(|device| {
        let x = vector(&[0.0f32, -0.0, 1.0, -1.0, f32::MAX, f32::NEG_INFINITY, f32::NAN], device);
        assert_elements(&x.nextafter(f32::INFINITY), x.to_vec().unwrap().into_iter().map(f32::next_up));
        assert_elements(&vector(&[f16::ONE, f16::ZERO], device).nextafter(-1.0), [0x3bff, 0x8001].map(f16::from_bits));
        let y = vector(&[1000.0, f64::NEG_INFINITY, f64::INFINITY], device);
        assert_elements(&y.logaddexp(&y), [1000.0 + 2f64.ln(), f64::NEG_INFINITY, f64::INFINITY]);
    });
}
