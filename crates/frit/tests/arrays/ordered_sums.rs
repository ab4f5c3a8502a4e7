//! Float scatter-adds that a GPU makes in the order of their places: those that ascend, and those of whole rows.

use std::ops::AddAssign;

use frit::Complex;
use frit::prelude::*;

use crate::harness::*;

/// So many values that a GPU checks their order.
fn many(device: &Device) -> usize {
    let units = device.capabilities().compute_units as usize;
    units.max(2) * 60_000 + 1
}

#[test]
fn a_gpu_checks_the_order_of_many_places_and_sorts_long_rows() {
    // Other tests' arrays could use up the budget of pending work, and leave nothing to explain.
    alone_on_each_device(|device| {
        for (width, kernel) in
            [(1, "ordered sum"), (2, "ordered sum"), (4, "ordered sum"), (12, "sum of rows"), (130, "sum of rows")]
        {
            let count = many(device).div_ceil(if width <= 4 { 2 } else { width });
            let indices = positions(&[count], device);
            let mut x = Array::<f32>::zeros([5 * count, width], device);
            x.scatter(&indices, 0, 1.0, Scatter::Add);
            let plan = frit::explain(&x).unwrap().to_string();
            assert_eq!(plan.contains(kernel), !device.name().starts_with("host"), "{plan}");
        }
    });
}

#[test]
fn long_rows_go_in_pieces_where_single_values_would_take_copies_of_the_sums() {
    alone_on_each_device(|device| {
        for (width, is_in_pieces) in [(1, false), (32, true)] {
            let mut x = Array::<f64>::zeros([(1 << 14) / width, width], device);
            x.scatter(&Array::<u32>::zeros((1 << 22) / width, device), 0, 1.0, Scatter::Add);
            let plan = frit::explain(&x).unwrap().to_string();
            assert_eq!(plan.contains("sum of rows"), is_in_pieces && !device.name().starts_with("host"), "{plan}");
        }
    });
}

/// Adds a row of `width` values at each index, to ones that are stored and to ones that aren't.
fn check_sums<T: Element + AddAssign>(indices: &[u32], [len, width]: [usize; 2], of: fn(f32) -> T, device: &Device) {
    let mut rng = fastrand::Rng::with_seed(width as u64);
    let values: Vec<T> = (0..indices.len() * width).map(|_| of(rng.i8(-3..=3).into())).collect();
    let mut expected = vec![of(1.0); len * width];
    for (&index, row) in indices.iter().zip(values.chunks(width)) {
        expected[index as usize * width..].iter_mut().zip(row).for_each(|(sum, &value)| *sum += value);
    }
    let values = Array::from_vec(values, [indices.len(), width], device);
    let fresh = Array::full([len, width], of(1.0), device);
    for mut x in [fresh, tabulated(&[len, width], device, |_| of(1.0))] {
        x.scatter(&vector(indices, device), 0, &values, Scatter::Add);
        assert_elements(&x, expected.clone());
    }
}

/// Short runs of equal indices with gaps between them, and one that is a third of them all.
fn ascending(count: usize) -> Vec<u32> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut index = 2;
    let next = |nth: usize| {
        index += if nth * 3 / count == 1 { 0 } else { [0, 0, 1, 1, 4][rng.usize(..5)] };
        index
    };
    (0..count).map(next).collect()
}

#[test]
fn places_that_ascend_are_summed_across_every_boundary() {
    on_each_device(|device| {
        let count = many(device);
        check_sums(&ascending(count), [count, 1], |x| x, device);
        check_sums(&ascending(count), [5 * count, 1], f64::from, device);
        check_sums(&ascending(count), [count, 1], |x| Complex::new(x, -2.0 * x), device);
        check_sums(&ascending(count / 2), [count / 2, 3], |x| x, device);
        // A sparse target's rows would otherwise go in pieces.
        check_sums(&ascending(count / 2), [7 * count, 2], |x| x, device);
    });
}

/// The same indices, each up to so many rows from where it was.
fn jumbled(indices: &[u32], reach: usize) -> Vec<u32> {
    let mut rng = fastrand::Rng::with_seed(2);
    let mut moved: Vec<_> =
        indices.iter().enumerate().map(|(nth, &index)| (nth + rng.usize(..=reach), index)).collect();
    moved.sort_by_key(|&(nth, _)| nth);
    moved.into_iter().map(|(_, index)| index).collect()
}

#[test]
fn places_that_nearly_ascend_are_summed_across_every_boundary() {
    on_each_device(|device| {
        let count = many(device);
        let nearly = |count, reach| jumbled(&ascending(count), reach);
        check_sums(&nearly(count, 100), [count, 1], |x| x, device);
        check_sums(&nearly(count, 3), [count, 1], |x| Complex::new(f64::from(x), 0.5), device);
        check_sums(&nearly(count / 2, 200), [count / 2, 3], |x| x, device);
        check_sums(&nearly(count / 2, 20), [count / 2, 4], f64::from, device);
        // Keys that lie so far apart often have the same hash.
        let spread = Vec::from_iter(nearly(count / 2, 100).into_iter().map(|index| 13 * index));
        check_sums(&spread, [7 * count, 1], |x| x, device);
    });
}

#[test]
fn a_few_places_may_be_out_of_order_by_any_distance() {
    on_each_device(|device| {
        let count = many(device);
        let mut rng = fastrand::Rng::with_seed(7);
        for distance in [1, 800, 1500, 5000] {
            let mut indices = ascending(count);
            for first in std::iter::repeat_with(|| rng.usize(..count - distance)).take(count / 2000) {
                indices.swap(first, first + distance);
            }
            check_sums(&indices, [count, 1], |x| x, device);
        }
    });
}

/// Whether values at these indices are added as floats, and not in fixed point. Only that keeps every 1 beside 2^30.
fn are_added_as_floats(indices: &[u32], device: &Device) -> bool {
    let count = indices.len();
    let crowded = indices[count / 2];
    let ones = count / 10;
    let mut turns = [2f32.powi(30), 1.0, -2f32.powi(30)].into_iter().cycle().take(3 * ones);
    let value = |&index: &u32| if index == crowded { turns.next().unwrap_or(0.0) } else { 0.0 };
    let values = Array::from_vec(indices.iter().map(value).collect(), count, device);
    vector(indices, device).bincount_weighted(&values, count).to_vec().unwrap()[crowded as usize] != ones as f32
}

#[test]
fn one_place_far_out_of_order_is_noticed_anywhere() {
    on_each_device(|device| {
        let count = many(device);
        assert!(are_added_as_floats(&ascending(count), device));
        assert!(are_added_as_floats(&jumbled(&ascending(count), 100), device));
        for (nth, index) in [(1, count - 1), (1023, count - 1), (count / 7, 0), (count - 1, 0)] {
            let mut indices = ascending(count);
            indices[nth] = index as u32;
            assert_eq!(are_added_as_floats(&indices, device), device.name().starts_with("host"));
            check_sums(&indices, [count, 1], |x| x, device);
        }
    });
}

#[test]
fn rows_of_any_width_are_summed_and_one_may_get_half_of_them() {
    on_each_device(|device| {
        let mut rng = fastrand::Rng::with_seed(3);
        let mut indices = |width: usize, len: usize| -> Vec<u32> {
            (0..many(device).div_ceil(width)).map(|_| if rng.bool() { 1 } else { rng.u32(..len as u32) }).collect()
        };
        for width in thinned(device, [many(device), 130, 12, 40]) {
            let len = 3 * many(device) / width;
            check_sums(&indices(width, len), [len, width], |x| x, device);
        }
        let len = many(device) / 16;
        check_sums(&indices(16, len), [len, 16], f64::from, device);
        check_sums(&indices(7, len), [3 * len, 7], |x| Complex::new(f64::from(x), 0.5), device);
    });
}

#[test]
fn a_few_rows_leave_the_rest_of_a_longer_target_as_it_was() {
    on_each_device(|device| {
        let mut rng = fastrand::Rng::with_seed(6);
        let indices: Vec<u32> = (0..700).map(|_| rng.u32(..7001)).collect();
        check_sums(&indices, [7001, 5], |x| x, device);
        check_sums(&indices, [7001, 3], f64::from, device);
    });
}

#[test]
fn short_rows_that_are_in_order_but_for_a_few_are_summed() {
    on_each_device(|device| {
        let count = many(device);
        let len = count / 2;
        // A batch whose first rows ascend may still have a later one that belongs to an earlier place.
        let index = |nth: usize| if nth % 1009 == 1008 { nth / 4 } else { nth / 2 % len };
        check_sums(&Vec::from_iter((0..count).map(|nth| (nth / 2 % len) as u32)), [len, 4], |x| x, device);
        check_sums(&Vec::from_iter((0..count).map(|nth| index(nth) as u32)), [len, 4], |x| x, device);
    });
}

#[test]
fn short_rows_that_crowd_their_target_are_summed_in_shares() {
    alone_on_each_device(|device| {
        let count = many(device) / 2;
        let mut rng = fastrand::Rng::with_seed(5);
        let mut random = |count: usize, len: usize| -> Vec<u32> { (0..count).map(|_| rng.u32(..len as u32)).collect() };
        // The last has so few values for each element that a stored target is written in place.
        for (count, shape) in [(count, [9001, 4]), (count, [12_007, 3]), (60_000, [17_001, 4])] {
            let mut x = Array::<f32>::zeros(shape, device);
            x.scatter(&vector(&random(count, shape[0]), device), 0, 1.0, Scatter::Add);
            let plan = frit::explain(&x).unwrap().to_string();
            assert_eq!(plan.contains("sum of short rows"), !device.name().starts_with("host"), "{plan}");
            check_sums(&random(count, shape[0]), shape, |x| x, device);
        }
        check_sums(&like_words(count, 23_003), [23_003, 3], |x| x, device);
        check_sums(&Vec::from_iter((0..count).map(|nth| (nth * 12_007 / count) as u32)), [12_007, 3], |x| x, device);
        check_sums(&random(count, 12_007), [12_007, 3], f64::from, device);
        check_sums(&like_words(count, 9001), [9001, 2], |x| Complex::new(f64::from(x), 0.5), device);
    });
}

/// Each power of two of the rows comes as often as the next, as words do in a text.
fn like_words(count: usize, len: usize) -> Vec<u32> {
    let mut rng = fastrand::Rng::with_seed(4);
    (0..count).map(|_| ((len as f64).powf(rng.f64()) as usize * 7919 % len) as u32).collect()
}

#[test]
fn hot_rows_are_summed_through_their_copies() {
    alone_on_each_device(|device| {
        let count = many(device) / 3;
        check_sums(&like_words(count, 9001), [9001, 5], |x| x, device);
        check_sums(&like_words(count / 3, 1009), [1009, 70], f64::from, device);
        check_sums(&like_words(count, 40_009), [40_009, 2], |x| Complex::new(x, 1.0), device);

        let indices = vector(&like_words(count, 40_009), device);
        let sums = |values: Array<f32>| {
            let mut x = Array::full([40_009, 4], -0.0, device);
            x.scatter(&indices, 0, values, Scatter::Add);
            let plan = frit::explain(&x).unwrap().to_string();
            assert_eq!(plan.contains("sum of hot rows"), !device.name().starts_with("host"), "{plan}");
            x
        };
        let inexact = || tabulated(&[count, 4], device, |i| (i as f32).sin() * 1e3);
        assert_elements(&sums(inexact()), sums(inexact()).to_vec().unwrap());

        let row = [-0.0, 0.0, f32::from_bits(1), f32::INFINITY];
        let mut expected = vec![-0.0; 40_009 * 4];
        for index in like_words(count, 40_009) {
            expected[index as usize * 4..].iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
        }
        assert_elements(&sums(vector(&row, device)), expected);
    });
}

#[test]
fn rows_along_a_middle_axis_count_from_the_end_and_check_their_indices() {
    on_each_device(|device| {
        let count = many(device) / 60;
        let len = 2 * count;
        let index = |nth: usize| (nth * nth % len) as i64 - len as i64;
        let indices = tabulated(&[count], device, index);
        let mut x = Array::<f32>::zeros([3, len, 4, 5], device);
        x.scatter(&indices, 1, positions(&[3, 1, 4, 5], device).cast::<f32>(), Scatter::Add);
        let mut counts = vec![0; len];
        (0..count).for_each(|nth| counts[nth * nth % len] += 1);
        assert_tabulates(&x, &[3, len, 4, 5], |i| (counts[i / 20 % len] * (i / 20 / len * 20 + i % 20)) as f32);

        x.scatter(&(&indices - 1), 1, 1.0, Scatter::Add);
        assert!(x.check().is_err());
    });
}

#[test]
fn values_and_places_that_read_the_target_see_its_old_elements() {
    on_each_device(|device| {
        for width in [1, 64] {
            let len = many(device) / width + 1;
            let old = |i: usize| (i % 1009) as f32;
            let mut x = tabulated(&[len, width], device, old);
            x.scatter(&positions(&[len], device), 0, x.flip(0), Scatter::Add);
            assert_tabulates(&x, &[len, width], |i| old(i) + old((len - 1 - i / width) * width + i % width));
        }
        let len = many(device);
        let mut x = tabulated(&[len], device, |i| (i / 2) as f32);
        x.scatter(&x.cast::<i32>(), 0, 1.0, Scatter::Add);
        assert_tabulates(&x, &[len], |i| (i / 2 + len.saturating_sub(2 * i).min(2)) as f32);
    });
}

#[test]
fn ordered_sums_keep_subnormals_and_follow_ieee() {
    const TINY: f32 = f32::from_bits(3);
    let pairs = [[-0.0, -0.0], [0.0, -0.0], [TINY, TINY], [f32::INFINITY, 1.0], [f32::INFINITY, f32::NEG_INFINITY]];
    on_each_device(|device| {
        let len = many(device);
        let old = |i: usize| if i.is_multiple_of(2) { -0.0 } else { TINY };
        let mut x = tabulated(&[len], device, old);
        let values = tabulated(&[2 * len], device, |i| pairs[i / 2 % pairs.len()][i % 2]);
        x.scatter(&tabulated(&[2 * len], device, |i| i as u32 / 2), 0, values, Scatter::Add);
        assert_tabulates(&x, &[len], |i| pairs[i % pairs.len()].iter().fold(old(i), |sum, value| sum + value));
    });
}
