//! Joins, paddings, repetitions, windows and diagonals.

use frit::prelude::*;
use frit::{Error, Padding};

use crate::harness::*;

/// Empty, one-element, small and large odd matrices. Each is a strided view, with `at(row, column)` for its elements.
fn on_matrices(mut test: impl FnMut(&Array<i32>, usize, usize)) {
    on_each_device(|device| {
        for [rows, columns] in [[0, 3], [1, 1], [3, 4], sized(device, [701, 403], [67, 45])] {
            let stored = tabulated(&[columns, 2 * rows], device, |i| at(i % (2 * rows) / 2, i / (2 * rows)));
            test(&stored.transpose().slice(s![..;2]), rows, columns);
        }
    });
}

fn at(row: usize, column: usize) -> i32 {
    (1 + row * 1000 + column * column) as i32
}

#[track_caller]
fn assert_matrix(array: &Array<i32>, rows: usize, columns: usize, element: impl Fn(usize, usize) -> i32) {
    assert_tabulates(array, &[rows, columns], |i| element(i / columns, i % columns));
}

#[test]
fn joins() {
    on_matrices(|x, rows, columns| {
        let joined = Array::concat([x, &x.slice(s![.., ..0]), &-x], -1);
        assert_matrix(&joined, rows, 2 * columns, |r, c| at(r, c % columns) * if c < columns { 1 } else { -1 });
        let stacked = Array::stack([x + 5, x.clone(), x * 2], 1);
        let element = |i| [(1, 5), (1, 0), (2, 0)].map(|(k, plus)| k * at(i / 3 / columns, i % columns) + plus);
        assert_tabulates(&stacked, &[rows, 3, columns], |i| element(i)[i / columns % 3]);
    });
}

#[test]
fn many_parts_cost_their_own_size() {
    alone_on_each_device(|device| {
        let parts: Vec<_> = (0..300).map(|k| tabulated(&[70], device, |i| (70 * k + i) as i32)).collect();
        let joined = Array::concat(&parts, 0);
        assert!(explained(&joined).bytes <= 4 * 4 * 21_000);
        assert_elements(&joined, 0..21_000);
    });
}

#[test]
fn paddings() {
    on_matrices(|x, rows, columns| {
        let is_inside = |r, c| (1..rows + 1).contains(&r) && c < columns;
        assert_matrix(&x.pad([(1, 2), (0, 3)], -7), rows + 3, columns + 3, |r, c| {
            if is_inside(r, c) { at(r - 1, c) } else { -7 }
        });
        for how in [Padding::Edge, Padding::Reflect, Padding::Wrap] {
            let padded = x.pad_with([(2, 1), (13, 9)], how);
            if rows == 0 {
                assert_says(&padded.check().unwrap_err(), &["empty axis 0", "pad_with"]);
                continue;
            }
            let source = |i: isize, len: isize| match how {
                Padding::Wrap => i.rem_euclid(len),
                Padding::Reflect if len > 1 => len - 1 - (i.rem_euclid(2 * len - 2) - (len - 1)).abs(),
                _ => i.clamp(0, len - 1),
            };
            let source = |i, before, len| source(i as isize - before, len as isize) as usize;
            assert_matrix(&padded, rows + 3, columns + 22, |r, c| at(source(r, 2, rows), source(c, 13, columns)));
        }
    });
}

/// A CPU loads the ends of such rows case by case.
fn check_borders<T: Element>(columns: usize, of: fn(u8) -> T, device: &Device) {
    let element = |r: usize, c: usize| of((r * 31 + c * 7) as u8);
    let x = tabulated(&[3, columns], device, |i| element(i / columns, i % columns));
    for shift in [1, columns - 1, columns / 2] {
        let rolled = |i: usize| element(i / columns, (i % columns + columns - shift) % columns);
        assert_tabulates(&x.roll(shift as isize, 1), &[3, columns], rolled);
    }
    let width = columns + 5;
    let padded = |i: usize| element((i / width).clamp(1, 3) - 1, (i % width).clamp(2, columns + 1) - 2);
    assert_tabulates(&x.pad_with([(1, 1), (2, 3)], Padding::Edge), &[5, width], padded);
}

#[test]
fn contiguous_rows_are_rolled_and_padded_to_their_ends() {
    on_each_device(|device| {
        for columns in thinned(device, [20, 64, 65, 301]) {
            check_borders(columns, |x| x, device);
            check_borders(columns, |x| x % 3 == 0, device);
            check_borders(columns, f32::from, device);
            check_borders(columns, f64::from, device);
        }
    });
}

#[test]
fn repetitions() {
    on_matrices(|x, rows, columns| {
        assert_matrix(&x.tile(3), rows, 3 * columns, |r, c| at(r, c % columns));
        assert_matrix(&x.tile([2, 0]), 2 * rows, 0, at);
        assert_tabulates(&x.tile([2, 2, 1]), &[2, 2 * rows, columns], |i| at(i / columns % rows, i % columns));
        assert_matrix(&x.repeat(3, 0).repeat(2, -1), 3 * rows, 2 * columns, |r, c| at(r / 3, c / 2));
    });
}

#[test]
fn diagonals_and_triangles() {
    on_matrices(|x, rows, columns| {
        for offset in [isize::MIN, -2, 0, 1, 3, isize::MAX] {
            let side = |r: usize, c: usize| (c as isize - r as isize).cmp(&offset);
            let all = (0..rows).flat_map(|r| (0..columns).map(move |c| (r, c)));
            let diagonal: Vec<_> = all.filter(|&(r, c)| side(r, c).is_eq()).map(|(r, c)| at(r, c)).collect();
            let batch = x.broadcast_to([2, rows, columns]).diagonal(offset);
            assert_matrix(&batch, 2, diagonal.len(), |_, nth| diagonal[nth]);
            assert_matrix(&x.tril(offset), rows, columns, |r, c| at(r, c) * i32::from(side(r, c).is_le()));
            assert_matrix(&x.triu(offset), rows, columns, |r, c| at(r, c) * i32::from(side(r, c).is_ge()));
            let eye = Array::eye([rows, columns], offset, &x.device().unwrap());
            assert_matrix(&eye, rows, columns, |r, c| side(r, c).is_eq().into());
        }
    });
}

#[test]
fn differences() {
    on_matrices(|x, rows, columns| {
        assert_matrix(&x.diff(0, 0), rows, columns, at);
        assert_matrix(&x.diff(1, 1), rows, columns - 1, |r, c| at(r, c + 1) - at(r, c));
        assert_matrix(&x.diff(2, -1), rows, columns.saturating_sub(2), |_, _| 2);
        assert_matrix(&x.diff(usize::MAX, 0), 0, columns, at);
    });
    on_each_device(|device| {
        assert_elements(&vector(&[true, true, false, true], device).diff(1, 0), [false, true, true])
    });
}

#[test]
fn grids() {
    on_each_device(|device| {
        let [x, y, z] = [4, 3, 2].map(|len| positions(&[len], device));
        let [x, y, z] = Array::meshgrid([&x, &y, &z]);
        assert_tabulates(&(100 * y + 10 * x + z), &[3, 4, 2], |i| (100 * (i / 8) + 10 * (i / 2 % 4) + i % 2) as i32);
    });
}

#[test]
fn a_padded_convolution_and_its_pooling_store_nothing_between() {
    alone_on_each_device(|device| {
        let (rows, columns) = sized(device, (402, 606), (22, 46));
        let x = tabulated(&[rows, columns], device, |i| at(i / columns, i % columns));
        let weights = positions(&[3, 3], device);
        let filtered = (x.pad([(1, 1); 2], 0).sliding_windows([3, 3]) * weights).sum([2, 3]).cast::<i32>();
        let pooled = filtered.sliding_windows([2, 2]).slice(s![..;2, ..;2]).max([2, 3]);
        drop(filtered);
        assert_eq!(explained(&pooled).kernels, 1);
        let padded = |r, c| if (1..=rows).contains(&r) && (1..=columns).contains(&c) { at(r - 1, c - 1) } else { 0 };
        let filter = |r, c| (0..9).map(|k| k as i32 * padded(r + k / 3, c + k % 3)).sum::<i32>();
        assert_matrix(&pooled, rows / 2, columns / 2, |r, c| {
            (0..4).map(|k| filter(2 * r + k / 2, 2 * c + k % 2)).max().unwrap()
        });
    });
}

#[test]
fn all_of_them_fuse() {
    alone_on_each_device(|device| {
        let x = positions(&[300, 200], device);
        let joined =
            Array::concat([x.tril(0), x.slice(s![.., ..50]).repeat(2, 1)], 1).diff(1, 0).pad([(1, 0), (0, 0)], 9);
        let all = Array::stack([joined, x.slice(s![.., ..100]).tile(3) + Array::eye([300, 300], 0, device)], 0);
        assert_eq!((explained(&all).kernels, explained(all.diagonal(1)).kernels), (1, 1));
    });
}

#[test]
fn assignment_under_a_mask() {
    on_matrices(|x, rows, columns| {
        let mut y = x.clone();
        y.assign_where((x & 1).eq(0), -x.flip(1));
        y.assign_where(positions(&[columns], &x.device().unwrap()).eq(2), 0);
        let first = |r, c| if at(r, c) % 2 == 0 { -at(r, columns - 1 - c) } else { at(r, c) };
        assert_matrix(&y, rows, columns, |r, c| if c == 2 { 0 } else { first(r, c) });
        assert_matrix(x, rows, columns, at);
    });
}

#[test]
fn mistakes() {
    let host = Device::host().unwrap();
    let x = Array::<i32>::ones([2, 3], &host);
    let v = Array::<i32>::ones([3], &host);
    let mut grown = v.clone();
    grown.assign_where(x.gt(0), 1);
    for (wrong, words) in [
        (Array::concat([&x, &x.transpose()], 0), &["[2, 3] and [3, 2]", "axis 0", "concat"][..]),
        (Array::concat([&x, &v], 1), &["[2, 3] and [3]"]),
        (Array::concat([&x], 2), &["no axis 2"]),
        (Array::concat(Vec::<Array<i32>>::new(), 0), &["at least one"]),
        (Array::stack([&x, &v], 0), &["differ", "stack"]),
        (x.pad([(1, 1)], 0), &["a pair of widths for each axis"]),
        (v.pad([(usize::MAX, 1)], 0), &["too large"]),
        (v.pad_with([(1, usize::MAX)], Padding::Wrap), &["too large"]),
        (x.tile([-1]), &["negative"]),
        (x.repeat(usize::MAX, 1), &["too large"]),
        (x.sliding_windows([3, 1]), &["[3, 1] don't fit", "[2, 3]"]),
        (v.sliding_windows([1, 1]), &["don't fit"]),
        (v.diagonal(0), &["fewer than two axes", "diagonal"]),
        (v.tril(0), &["fewer than two axes", "tril"]),
        (Array::eye([1 << 40, 1 << 40], 0, &host), &["too large", "eye"]),
        (Array::meshgrid([&v, &x])[0].clone(), &["[2, 3] isn't a vector's"]),
        (grown, &["[2, 3] doesn't broadcast to [3]", "assign_where"]),
    ] {
        assert_says(&wrong.check().unwrap_err(), &[words, &[file!()]].concat());
    }
    assert!(matches!(AnyArray::concat([v.as_any(), v.cast::<u8>().as_any()], 0).check(), Err(Error::Type(_))));
}
