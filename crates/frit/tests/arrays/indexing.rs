//! Indexing by arrays: it fuses, and an index out of range comes out of every read that it concerns, and of no other.

use frit::Error;
use frit::prelude::*;

use crate::harness::*;

#[track_caller]
fn assert_bad<T: Element>(array: &Array<T>, index: &str) {
    for error in [array.to_vec().unwrap_err(), array.check().unwrap_err(), array.to_vec().unwrap_err()] {
        assert!(matches!(error, Error::Index(_)), "{error}");
        assert_says(&error, &[&format!("index {index} is out of range"), "indexing.rs"]);
    }
}

#[test]
fn a_gather_fuses_with_what_is_before_and_after_it() {
    alone_on_each_device(|device| {
        let len = large(device);
        let x = positions(&[len], device);
        let indices = tabulated(&[len], device, |i| (i * 7919 % len) as i64);
        let y = (&x * 2).take(&(&indices - len as i64), 0) + x.take(&indices.take(&indices, 0), 0);
        assert_eq!(launches(device, || frit::eval(&y).unwrap()), 1);
        assert_tabulates(&y, &[len], |i| (2 * (i * 7919 % len) + i * 7919 % len * 7919 % len) as i32);
    });
}

#[test]
fn a_result_may_take_the_place_of_its_own_indices() {
    on_each_device(|device| {
        let x = vector(&[1e9f32, 2e9, 3e9], device);
        let taken = x.take_at([&Array::from_slice(&[2u32], [0usize; 0], device)]);
        assert_elements(&taken, [3e9]);

        let centred = {
            let taken = x.take(&vector(&[0u32, 2], device), 0);
            &taken - taken.max(keep(0))
        };
        assert_elements(&centred, [-2e9, 0.0]);
    });
}

#[test]
fn a_bad_index_is_an_error_even_where_its_element_is_dropped() {
    on_each_device(|device| {
        let x = positions(&[3], device);
        let indices = vector(&[0, 99], device);
        let taken = || x.take(&indices, 0);
        assert_bad(&taken().slice(s![..1]), "99");
        assert_bad(&taken().slice(s![0]), "99");
        assert_bad(&taken().slice(s![..0]), "99");
        assert_bad(&taken().slice(s![..0]).sum(..), "99");
        assert_bad(&taken().pow(0), "99");
        assert_bad(&taken().slice(s![..1]).argmax(0), "99");
        assert_bad(&taken().take(&vector(&[0], device), 0), "99");
        assert_bad(&taken().cumulative_sum(0).sort(0), "99");
        assert_bad(&Array::concat([&x, &taken().slice(s![..0])], 0), "99");
        assert_bad(&Array::concat([&x, &taken()], 0).slice(s![..3]), "99");
        assert_bad(&taken().take_where(&Array::zeros(2, device)), "99");
        assert_bad(&x.expand_dims(1).slice(s![.., ..0]).take(&indices, 0), "99");
        let mut written = x.clone();
        written.assign(s![..2], taken());
        assert_bad(&written.slice(s![2]), "99");
        assert_elements(&x, [0, 1, 2]);
    });
}

#[test]
fn a_bad_index_is_an_error_even_where_every_index_gives_the_same_element() {
    on_each_device(|device| {
        let one = vector(&[5], device);
        for source in [one.clone(), &one + 1, one.broadcast_to(3), Array::full(3, 5, device)] {
            for len in [1, 3, 1000] {
                let bad = || tabulated(&[len], device, |i| if i == len - 1 { 7 } else { 0 });
                assert_bad(&source.take(&bad(), 0), "7");
                assert_says(&source.take(&bad(), 0).sum(..).item().unwrap_err(), &["index 7"]);
            }
        }
    });
}

#[test]
fn a_bad_index_reaches_what_is_made_before_and_after_the_evaluation() {
    on_each_device(|device| {
        let x = positions(&[5], device);
        let len = large(device);
        let taken = x.take(&tabulated(&[len], device, |i| if i == len - 2 { -6 } else { -5 }), 0);
        let earlier = &taken + 1;
        let fine = x.take(&Array::<u8>::full(len, 4, device), 0);
        frit::eval((&taken, &fine)).unwrap();
        assert_bad(&(&taken * &fine).sum(..), "-6");
        assert_bad(&earlier, "-6");
        assert_bad(&taken.slice(s![..4]), "-6");
        assert_elements(&fine.sum(..), [4 * len as i64]);
    });
}

#[test]
fn an_index_is_judged_in_its_own_width() {
    on_each_device(|device| {
        let x = positions(&[3], device);
        assert_bad(&x.take(&vector(&[1i64 << 32], device), 0), "4294967296");
        assert_bad(&x.take(&vector(&[u64::MAX], device), 0), "18446744073709551615");
        assert_bad(&x.take(&vector(&[u32::MAX], device), 0), "4294967295");
        assert_bad(&x.take(&vector(&[i32::MIN], device), 0), "-2147483648");
        assert_bad(&positions(&[2, 3], device).take_at([&vector(&[0], device), &vector(&[3], device)]), "3");
        assert_elements(&positions(&[300], device).take(&vector(&[-1i8, 127], device), 0), [299, 127]);
    });
}

#[frit::kernel]
fn copy(from: &[i32], to: &mut [i32]) {
    to[global_id(0)] = from[global_id(0)];
}

#[test]
fn a_bad_index_passes_through_scatters_kernels_and_long_loops() {
    on_each_device(|device| {
        let x = positions(&[3], device);
        let bad = vector(&[1, 3], device);
        let mut scattered = x.clone();
        let mut copied = x.clone();
        scattered.scatter(&bad, 0, 7, Scatter::Overwrite);
        assert_bad(&scattered, "3");
        copy::launch(Grid::groups(1).local_size(1), x.take(&bad, 0), &mut copied).unwrap();
        assert_bad(&copied, "3");

        let turn = vector(&[1, 2, 0], device);
        let turned = |start: Array<i32>| (0..601).fold(start, |x, _| x.take(&turn, 0));
        assert_elements(&turned(x.clone()), [1, 2, 0]);
        assert_bad(&turned(scattered), "3");
    });
}

#[test]
fn more_checks_than_a_status_block_holds_keep_their_own_verdicts() {
    with_devices(|devices| {
        let device = &devices[0];
        let x = positions(&[299], &devices[0]);
        let taken: Vec<_> = (0..300).map(|index| x.take(&vector(&[index], device), 0)).collect();
        frit::eval(&taken).unwrap();
        assert_bad(&taken[299], "299");
        (0..299).for_each(|index| assert_elements(&taken[index], [index as i32]));
    });
}

#[test]
fn shapes_axes_and_types_that_do_not_fit_are_named() {
    on_each_device(|device| {
        let x = positions(&[2, 3], device);
        let i = vector(&[0, 1], device);
        let says = |array: Array<i32>, words: &[&str]| assert_says(&array.check().unwrap_err(), words);
        says(x.take(&i, 2), &["no axis 2", "in take (", "indexing.rs"]);
        says(x.take_along_axis(&i, 0), &["[2]", "[2, 3]", "take_along_axis"]);
        says(x.take_at([&i, &i, &i]), &["3 indices", "[2, 3]"]);
        says(x.take_at([&i, &positions(&[3], device)]), &["[2] and [3]"]);
        says(x.slice(s![..0]).take(&i, 0), &["every index is out of range"]);
        says(x.take_where(&Array::ones(3, device)), &["mask", "[3]", "[2, 3]"]);
        says(x.repeat_each(&vector(&[1, -1], device), 0), &["negative", "-1"]);
        says(x.moveaxis([0, 1], 0), &["2 axes", "1 places"]);
        says(x.as_any().take(x.cast::<f32>().as_any(), 0).typed(), &["must be integers, not f32"]);
    });
}

#[test]
fn a_pending_array_of_one_element_is_stored_beside_a_gather_from_it() {
    on_each_device(|device| {
        let one = Array::<i64>::arange(7, 8, 1, device);
        let indices = vector(&[0i64, -1, -1, -1, 0], device);
        let shifted = &indices + one.take(&indices, 0).sum(..);
        frit::eval((&one, &shifted)).unwrap();
        assert_elements(&one, [7]);
        assert_elements(&shifted, [35, 34, 34, 34, 35]);
    });
}

#[test]
fn one_field_of_many_short_rows_is_read_and_written() {
    fn check<T: Numeric>(fields: usize, device: &Device) {
        let rows = sized(device, 5003, 101);
        let table = |value: &dyn Fn(usize) -> usize| tabulated(&[rows, fields], device, |i| (value(i) % 101) as i32);
        let mut x = table(&|i| i).cast::<T>();
        frit::eval(&x).unwrap();
        let last = x.slice(s![.., -1]).cast::<i32>();
        assert_tabulates(&last, &[rows], |row| ((row * fields + fields - 1) % 101) as i32);
        x.assign(s![.., 0], last.cast::<T>());
        let expected = table(&|i| if i % fields == 0 { i + fields - 1 } else { i });
        assert_elements(&x.cast::<i32>(), expected.to_vec().unwrap());
    }
    on_each_device(|device| {
        for fields in 2..=5 {
            check::<u8>(fields, device);
            check::<f32>(fields, device);
            check::<f64>(fields, device);
        }
    });
}

#[test]
fn masks_counts_and_axes_rearrange_elements() {
    on_each_device(|device| {
        let len = large(device);
        let x = positions(&[len], device);
        assert_elements(&x.take_where(&(&x % 3).eq(1)), (1..len as i32).step_by(3));
        assert_elements(
            &x.repeat_each(&(&x % 3), 0),
            (0..len as i32).flat_map(|i| std::iter::repeat_n(i, i as usize % 3)),
        );

        let cube = positions(&[2, 3, 4], device);
        assert_tabulates(&cube.moveaxis(0, -1), &[3, 4, 2], |i| (i / 2 + i % 2 * 12) as i32);
        assert_eq!(cube.matrix_transpose().shape().unwrap(), [2, 4, 3]);
        assert_elements(&Array::stack(cube.unstack(1).unwrap(), 1), 0..24);
        let [row, column] = Array::broadcast_arrays([&positions(&[2], device), &positions(&[2, 1], device)]);
        assert_elements(&Array::concat([row, column], 0), [0, 1, 0, 1, 0, 0, 1, 1]);
    });
}
