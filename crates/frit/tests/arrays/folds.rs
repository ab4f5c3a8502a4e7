//! Folds by any operation, against plain loops. Masks are here too, since their positions are found by a routine.

use frit::prelude::*;

use crate::harness::*;

type Step<T> = fn(T, T) -> T;

fn check<T: Element>(shape: [usize; 3], element: impl FnMut(usize) -> T, folds: &[(Binary, Step<T>)], device: &Device) {
    let [outer, len, inner] = shape;
    let x = tabulated(&shape, device, element);
    let elements = x.to_vec().unwrap();
    let mut rng = fastrand::Rng::with_seed(len as u64);
    let mut starts: Vec<i32> = (0..21).map(|_| rng.i32(0..len as i32) / rng.i32(1..9)).collect();
    starts[..17].sort_unstable();
    for &(how, step) in folds {
        let at = |outer: usize, row: usize, column: usize| elements[(outer * len + row) * inner + column];
        let folded =
            |outer, rows: std::ops::Range<usize>, column| rows.map(|row| at(outer, row, column)).reduce(step).unwrap();
        assert_tabulates(&x.fold(how, 1), &[outer, inner], |i| folded(i / inner, 0..len, i % inner));

        let mut steps = elements.clone();
        for place in (0..steps.len()).filter(|place| place / inner % len > 0) {
            steps[place] = step(steps[place - inner], steps[place]);
        }
        assert_elements(&x.accumulate(how, -2), steps);

        for starts in [&starts[..], &[0]] {
            let count = starts.len();
            assert_tabulates(&x.fold_segments(&vector(starts, device), how, 1), &[outer, count, inner], |i| {
                let start = starts[i / inner % count] as usize;
                let end = starts.get(i / inner % count + 1).map_or(len, |&next| next as usize);
                folded(i / inner / count, start..end.max(start + 1), i % inner)
            });
        }
    }
}

#[test]
fn lines_their_steps_and_their_segments_are_folded_from_the_left() {
    on_each_device(|device| {
        for shape in thinned(device, [[1, 1, 1], [3, 40, 1], [1, sized(device, 9001, 700), 1], [2, 90, 19]]) {
            let integers: [(Binary, Step<i64>); 4] = [
                (Binary::Sub, i64::wrapping_sub),
                (Binary::Xor, |a, b| a ^ b),
                (Binary::Minimum, i64::min),
                (Binary::Mul, i64::wrapping_mul),
            ];
            check(shape, |i| (i * 7919 % 1013) as i64 * 2 - 999, &integers, device);
            let bytes: [(Binary, Step<u8>); 3] =
                [(Binary::Add, u8::wrapping_add), (Binary::And, |a, b| a & b), (Binary::Sub, u8::wrapping_sub)];
            check(shape, |i| !(u8::from(i % 13 == 5) << (i % 7)), &bytes, device);
            let floats: [(Binary, Step<f32>); 3] =
                [(Binary::Add, |a, b| a + b), (Binary::Maximum, f32::max), (Binary::Div, |a, b| a / b)];
            check(shape, |i| [1.5, -0.75, 1.0, 0.875][i * i % 7 % 4], &floats, device);
            let truths: [(Binary, Step<bool>); 2] = [(Binary::Xor, |a, b| a ^ b), (Binary::Le, |a, b| a <= b)];
            check(shape, |i| i * i % 11 > 3, &truths, device);
        }
    });
}

#[test]
fn a_long_segment_of_floats_keeps_its_digits() {
    on_each_device(|device| {
        let len = sized(device, 1 << 22, 1 << 12);
        let sums = Array::full(len, 0.1f32, device).fold_segments(&vector(&[0], device), Binary::Add, 0);
        assert_elements(&sums, [0.1 * len as f32]);
    });
}

#[test]
fn a_scatter_folds_each_element_with_its_values_in_order() {
    on_each_device(|device| {
        let places: Vec<i32> = (0..500).map(|i| i * i % 13 - 5).collect();
        let mut expected = [1i32; 20];
        for (value, &place) in (0..).zip(&places) {
            let old = &mut expected[place.rem_euclid(20) as usize];
            *old -= value;
        }
        let mut x = Array::full(20, 1, device);
        x.scatter(&vector(&places, device), 0, positions(&[500], device), Scatter::Fold(Binary::Sub));
        assert_elements(&x, expected);
        x.scatter(&vector(&[20], device), 0, 1, Scatter::Fold(Binary::Mul));
        assert_says(&x.check().unwrap_err(), &["20"]);
    });
}

#[test]
fn a_fold_says_what_it_cannot_do() {
    on_each_device(|device| {
        let x = positions(&[4], device);
        assert_says(&x.fold(Binary::Hypot, 0).check().unwrap_err(), &["hypot", "floats"]);
        assert_says(&x.accumulate(Binary::Lt, 0).check().unwrap_err(), &["lt", "bool"]);
        assert_says(&x.slice(s![..0]).fold(Binary::Sub, 0).check().unwrap_err(), &["no element"]);
        for start in [-1, 4] {
            assert!(x.fold_segments(&vector(&[0, start], device), Binary::Add, 0).to_vec().is_err());
        }
        assert_elements(&x.fold_segments(&vector::<i32>(&[], device), Binary::Add, 0), []);
    });
}

#[test]
fn a_mask_picks_its_elements_however_few_they_are() {
    on_each_device(|device| {
        for len in [0, 1, 1023, 1024, 1025, sized(device, 1 << 17, 4096), sized(device, 200_003, 5003)] {
            for period in [1, 2, 37, 4000, 1_000_000] {
                let is_chosen = |i: usize| (i * 7 + 5) % period == period - 1;
                let chosen = positions(&[len], device).take_where(&tabulated(&[len], device, is_chosen));
                assert_elements(&chosen, (0..len).filter(|&i| is_chosen(i)).map(|i| i as i32));
            }
        }
    });
}
