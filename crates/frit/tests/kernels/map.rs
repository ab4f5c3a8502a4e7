//! Scalar functions as array operations.

use frit::prelude::*;

use crate::harness::{assert_elements, assert_says, explained, large, on_each_device, tabulated, vector};

/// It never ends for 0, which is what a masked lane loads.
#[frit::func]
fn collatz(mut n: u32) -> (u32, u32) {
    let (mut steps, mut peak) = (0, n);
    while n != 1 {
        n = if n & 1 == 0 { n / 2 } else { 3 * n + 1 };
        (steps, peak) = (steps + 1, peak.max(n));
    }
    (steps, peak)
}

#[frit::func]
fn blend<T: Float>(a: T, b: T, weight: T, is_flipped: bool, shift: usize) -> T {
    (if is_flipped { b + (a - b) * weight } else { a + (b - a) * weight }) + shift.cast::<T>()
}

fn start(i: usize) -> u32 {
    (i % 27) as u32 + 1
}

#[test]
fn arguments_broadcast_and_may_be_scalars() {
    on_each_device(|device| {
        let (column, row) = (vector(&[0.0f32, 8.0], device).reshape([2, 1]), vector(&[4.0f32, 16.0, 32.0], device));
        let blended = blend::map(&column, &row, 0.25, row.gt(20.0), 100);
        assert_eq!(blended.shape().unwrap(), [2, 3]);
        assert_elements(&blended, [101.0, 104.0, 124.0, 107.0, 110.0, 126.0]);
        assert_elements(&blend::map(row.slice(s![..0]), 1.0, row.max(..), true, 0), []);
    });
}

#[test]
fn it_fuses_with_what_is_around_it() {
    on_each_device(|device| {
        let x = tabulated(&[37, 301], device, start);
        let (steps, peak) = collatz::map(&x + 1);
        let (total, centred) = (steps.sum(1), &peak - peak.min(keep(1)));
        assert_eq!((explained((&steps, &peak)).kernels, explained(&total).kernels), (1, 1));
        assert!(frit::explain(&total).unwrap().to_string().contains("add, collatz"));

        let row = |row: usize| (0..301).map(move |column| collatz(start(row * 301 + column) + 1));
        assert_elements(&total, (0..37).map(|i| row(i).map(|(steps, _)| u64::from(steps)).sum()));
        let least = |i| row(i).map(|(_, peak)| peak).min().unwrap();
        assert_elements(&centred, (0..37).flat_map(|i| row(i).map(move |(_, peak)| peak - least(i))));
    });
}

#[test]
fn it_runs_only_on_elements_that_exist() {
    on_each_device(|device| {
        let len = large(device) / 10;
        let (x, steps) = (tabulated(&[len], device, start), |i| collatz(start(i)).0);
        assert_elements(&collatz::map(&x).0, (0..len).map(steps));
        assert_elements(&collatz::map(&x).0.sum(..), [(0..len).map(|i| u64::from(steps(i))).sum()]);

        let square = x.slice(s![..67 * 71]).reshape([67, 71]);
        assert_elements(&collatz::map(square.transpose()).0, (0..67 * 71).map(|i| steps(i % 67 * 71 + i / 67)));
        let columns = (0..71).map(|column| (0..67).map(|row| steps(row * 71 + column)).max().unwrap());
        assert_elements(&collatz::map(&square).0.max(0), columns);

        // The result takes its argument's place, where the work-items that have no element would find a 0.
        let lone = collatz::map(vector(&[1], device)).0;
        assert_elements(&lone, [0]);

        // The clone makes this write a selection over the whole array.
        let mut y = x.clone();
        y.assign(s![50..], collatz::map(x.slice(s![..-50])).0);
        assert_elements(&y, (0..len).map(|i| if i < 50 { start(i) } else { steps(i - 50) }));
    });
}

#[frit::func]
fn with_id(x: u32) -> u32 {
    x + global_id(0) as u32
}

#[frit::func]
fn look_up(i: u32) -> u32 {
    [3, 1, 4][i as usize]
}

#[test]
fn mistakes_travel_with_the_results() {
    on_each_device(|device| {
        let (x, y) = (vector(&[1.0f32, 2.0], device), vector(&[1u32, 2, 3], device));
        assert_says(&blend::map(&x, y.cast(), 0.5, true, 0).check().unwrap_err(), &["[2] and [3]", "map", "map.rs"]);
        assert_says(&collatz::map(y.reshape([2])).1.check().unwrap_err(), &["reshape"]);
        assert_says(&collatz::map(7).0.check().unwrap_err(), &["must be an array"]);
        assert_says(&with_id::map(&y).check().unwrap_err(), &["with_id", "`global_id` needs work-groups"]);
        assert_says(&look_up::map(&y).check().unwrap_err(), &["look_up", "plainly in range"]);
    });
}
