//! Convolutions and filters, on values that are worked out by hand.

use frit::prelude::*;
use frit::{Mode, Padding, ndimage};

use crate::harness::{assert_close, assert_elements, explained, noise, on_each_device, sized, vector};

#[test]
fn a_border_is_stored_once_for_many_weights() {
    on_each_device(|device| {
        let x = Array::from_slice(&[1i32; 40 * 300], [40, 300], device);
        let sums = x.correlate(&Array::from_slice(&[1; 81], 81, device), Mode::Same);
        assert_eq!(explained(&sums).kernels, 2);
        assert_elements(&sums.slice(s![7, ..3]), [41, 42, 43]);
    });
}

#[test]
fn each_mode_has_its_results() {
    on_each_device(|device| {
        let x = vector(&[1, 2, 3, 4], device);
        let weights = vector(&[1, 10, 100], device);
        assert_elements(&x.convolve(&weights, Mode::Full), [1, 12, 123, 234, 340, 400]);
        assert_elements(&x.convolve(&weights, Mode::Same), [12, 123, 234, 340]);
        assert_elements(&x.correlate(&weights, Mode::Valid), [321, 432]);
        assert_elements(&x.correlate(&weights, Mode::Bordered(Padding::Wrap.into())), [214, 321, 432, 143]);
    });
}

#[test]
fn many_weights_give_what_sums_over_windows_do() {
    on_each_device(|device| {
        let x = noise(1, &[2, sized(device, 3000, 900)], device);
        let weights = noise(2, &[600], device);
        assert_close(&x.correlate(&weights, Mode::Valid), &(x.sliding_windows([600]) * &weights).sum(-1), 1e-13);
    });
}

#[test]
fn filters_see_the_border_that_is_asked_for() {
    on_each_device(|device| {
        let x = vector(&[3.0, 9.0, 0.0, 6.0], device);
        assert_elements(&ndimage::median(&x, [3], Padding::Edge), [3.0, 3.0, 6.0, 6.0]);
        assert_elements(&ndimage::minimum(&x, [3], -1.0), [-1.0, 0.0, 0.0, -1.0]);
        assert_elements(&ndimage::maximum(&x, [3], Padding::Wrap), [9.0, 9.0, 9.0, 6.0]);
        assert_elements(&ndimage::uniform(&x, [3], 0.0), [4.0, 4.0, 5.0, 2.0]);
        assert_elements(&ndimage::sobel(&x, 0, Padding::Reflect), [0.0, -3.0, -3.0, 0.0]);
        assert_close(&ndimage::gaussian(&x, &[1.5], Padding::Wrap).sum(..), &x.sum(..), 1e-14);
        let points = Array::from_slice(&[0.5, 2.25], [1, 2], device);
        assert_elements(&ndimage::map_coordinates(&x, &points, ndimage::Interpolation::Linear, 0.0), [6.0, 1.5]);
    });
}
