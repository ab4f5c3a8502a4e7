//! Arrays that are huge, empty, thin, or have many axes.

use frit::Error;
use frit::prelude::*;

use crate::harness::*;

#[test]
fn a_slice_that_grows_needs_few_plans() {
    alone_on_each_device(|device| {
        let [a, b] = [3, 5].map(|period| tabulated(&[1000], device, |i| (i % period) as f32));
        let before = device.stats().plans;
        let mut expected = 0.0;
        for k in 1..=1000 {
            expected += ((k - 1) % 3 * ((k - 1) % 5)) as f32;
            assert_eq!(a.slice(s![..k]).matmul(&b.slice(s![..k])).item().unwrap(), expected);
        }
        let plans = device.stats().plans - before;
        assert!((1..=10).contains(&plans), "{plans} plans");
    });
}

/// More elements than an `i32` counts.
const HUGE: usize = (1 << 31) + 5;

#[test]
fn more_than_two_billion_elements_are_stored_and_summed() {
    alone_on_each_device(|device| {
        let n = sized(device, HUGE, large(device));
        let period = tabulated(&[251], device, |i| i as u8);
        let x = period.broadcast_to([n.div_ceil(251), 251]).flatten().slice(s![..n]);
        frit::eval(&x).unwrap();
        assert!(device.stats().live_bytes >= n);
        assert_eq!(x.slice(s![-1]).item().unwrap(), sized(device, 191, ((n - 1) % 251) as u8));
        let sum_below = |end: usize| end * (end - 1) / 2;
        assert_eq!(x.sum(..).item().unwrap() as usize, n / 251 * sum_below(251) + sum_below(n % 251));
        let step = n / 1000;
        assert_tabulates(&x.slice(s![..;-(step as i64)]), &[1001], |i| ((n - 1 - i * step) % 251) as u8);
    });
}

#[test]
fn positions_past_32_bits_are_exact() {
    on_each_device(|device| {
        let x = (Array::<i64>::arange(0, HUGE as i64, 1, device) % 251).cast::<u8>();
        assert_elements(&x.slice(s![-3..]), [189, 190, 191]);

        let side = (1usize << 20) + 1;
        let square = Array::<u64>::arange(0, (side * side) as u64, 1, device).reshape([side, side]);
        let end = square.transpose().flatten().roll(5, 0).slice(s![-1001..]);
        assert_tabulates(&end, &[1001], |i| {
            let position = side * side - 1001 + i - 5;
            (position % side * side + position / side) as u64
        });
    });
}

#[test]
fn an_impossible_shape_is_refused_at_once() {
    on_each_device(|device| {
        let side = 1usize << 40;
        let line = Array::<u8>::ones([side], device);
        let impossible = [
            Array::zeros([side, side], device),
            Array::zeros([side, side, 0], device),
            Array::zeros([usize::MAX], device),
            Array::from_slice(&[], [side, side], device),
            line.broadcast_to([side, side]),
            line.reshape([side, side]),
            &line + line.expand_dims(1),
        ];
        for array in impossible {
            assert!(matches!(array.check(), Err(Error::Size(_))), "{array:?}");
        }
        assert!(matches!(Array::<u8>::ones([1usize << 55], device).to_vec(), Err(Error::OutOfMemory { .. })));
    });
}

#[test]
fn the_long_axis_may_be_anywhere() {
    on_each_device(|device| {
        let n = sized(device, 524_281, 40_009);
        assert_tabulates(&Array::<f32>::ones([1, n], device).sum(0), &[n], |_| 1.0);
        for place in 0..4 {
            for short in [1, 2] {
                let mut shape = [1; 4];
                (shape[place], shape[(place + 2) % 4]) = (n, short);
                let x = positions(&shape, device);
                for axis in 0..4 {
                    let len = shape[axis];
                    let stride = shape[axis + 1..].iter().product::<usize>();
                    let sum = |i| (0..len).map(|k| ((i / stride * len + k) * stride + i % stride) as i64).sum();
                    assert_elements(&x.sum(axis), (0..n * short / len).map(sum));
                }
            }
        }
    });
}

#[test]
fn empty_axes_reduce_to_the_identity_or_to_an_error() {
    on_each_device(|device| {
        for n in [10, large(device)] {
            let empty = Array::<f32>::from_slice(&[], [0, n], device);
            assert_tabulates(&empty.sum(1), &[0], |_| 0.0);
            assert_tabulates(&empty.max(1), &[0], |_| 0.0);
            assert_tabulates(&empty.sum(0), &[n], |_| 0.0);
            assert_tabulates(&empty.prod(keep(0)), &[1, n], |_| 1.0);
            assert_tabulates(&empty.mean(0), &[n], |_| f32::NAN);
            assert_tabulates(&empty.var(..), &[], |_| f32::NAN);
            assert_tabulates(&empty.any(0), &[n], |_| false);
            assert_tabulates(&empty.all(0), &[n], |_| true);
            for error in
                [empty.max(..).check(), empty.min(0).check(), empty.argmax(..).check(), empty.argmin(0).check()]
            {
                assert_says(&error.unwrap_err(), &["empty", &format!("[0, {n}]")]);
            }
        }
    });
}

#[test]
fn empty_work_launches_nothing_and_the_next_launch_works() {
    alone_on_each_device(|device| {
        let mut x = positions(&[3, 5], device);
        let launched = launches(device, || {
            let empty = x.slice(s![2..2]);
            assert_tabulates(&(&empty * 2 + x.slice(s![0])).flip(..).roll(1, 0).transpose(), &[5, 0], |_| 0);
            x.assign(s![1..1], empty);
            frit::eval(&x).unwrap();
        });
        assert_eq!(launched, 0);
        assert_tabulates(&(x + 1), &[3, 5], |i| i as i32 + 1);
    });
}

#[test]
fn every_length_around_a_vector_and_a_group_is_right() {
    on_each_device(|device| {
        for n in (1..=130).chain([255, 256, 257, 1023, 1024, 1025, 4095, 4096, 4097]) {
            let x = tabulated(&[n], device, |i| i as u8);
            assert_tabulates(&(x.flip(0).cast::<f64>() + 0.5), &[n], |i| f64::from((n - 1 - i) as u8) + 0.5);
            assert_eq!((x + 1).sum(..).item().unwrap(), (1..=n as u64).map(|i| i % 256).sum::<u64>());
        }
    });
}

#[test]
fn thirty_two_axes_work() {
    on_each_device(|device| {
        let shape: Vec<usize> = (0..32).map(|axis| 1 + axis % 2).collect();
        let x = positions(&shape, device);
        assert_elements(&(x.transpose() + 1), (0..=u16::MAX).map(|i| i32::from(i.reverse_bits()) + 1));
        assert_elements(&x.flip(..), (0..1 << 16).rev());
        assert_elements(&x.sum(31), (0..1 << 15).map(|i| 4 * i + 1));
        assert_elements(&x.transpose().argmax(..), [65_535]);
    });
}
