//! Running sums at the lengths where their kernels change, their error, and their independence of timing.

use frit::prelude::*;

use crate::harness::*;

#[test]
fn running_sums_are_right_on_each_axis_of_each_shape() {
    on_each_device(|device| {
        let long = sized(device, 5_000_011, 70_001);
        let shapes = [
            [1, 0, 2],
            [1, 1, 1],
            [5, 32, 1],
            [3, 33, 1],
            [3, 129, 1],
            [2, 4097, 1],
            [1, long, 1],
            [2, 1057, 3],
            [1, 65, 257],
        ];
        for shape @ [_, len, inner] in shapes {
            let mut expected: Vec<i64> =
                (0..shape.iter().product::<usize>() as i64).map(|i| i * i % 251 - 100).collect();
            let x = Array::from_slice(&expected, shape, device);
            (0..expected.len()).filter(|i| i / inner % len > 0).for_each(|i| expected[i] += expected[i - inner]);
            assert_elements(&x.cumulative_sum(1), expected.iter().copied());
            assert_elements(&x.cast::<i16>().transpose().cumulative_sum(1).transpose(), expected.iter().copied());
            assert_elements(&x.cast::<f64>().cumulative_sum(-2), expected.iter().map(|&sum| sum as f64));
        }
    });
}

#[test]
fn a_long_float_scan_is_accurate_and_the_same_each_time() {
    on_each_device(|device| {
        let len = sized(device, 1usize << 24, 1 << 17);
        let x = frit::Random::new(3, device).uniform::<f32>(len) + 0.1;
        let elements = x.to_vec().unwrap();
        let first = x.cumulative_sum(0).to_vec().unwrap();
        let mut exact = 0.0;
        let bound = f64::from((len.ilog2() + 32) as f32 * f32::EPSILON);
        for (&element, &sum) in elements.iter().zip(&first) {
            exact += f64::from(element);
            assert!((f64::from(sum) - exact).abs() <= bound * exact, "{sum} isn't {exact}");
        }
        assert_elements(&x.cumulative_sum(0), first);
    });
}

#[test]
fn a_scan_that_is_held_runs_once() {
    alone_on_each_device(|device| {
        let sums = positions(&[1000], device).cumulative_sum(0);
        assert_elements(&sums.slice(s![-1]), [499_500]);
        assert_eq!(launches(device, || assert_elements(&sums.slice(s![3]), [6])), 0);
        assert_says(&sums.cumulative_prod(1).check().unwrap_err(), &["no axis 1", "cumulative_prod"]);
    });
}
