//! Maps that go through tiles, since they read large arrays transposed or again for each row.

use frit::prelude::*;
use frit::{bf16, f16};

use crate::harness::*;

/// Few rows, rows that end inside a square or just with one, and several tiles each way.
const SHAPES: [[usize; 2]; 5] = [[16, 259], [33, 130], [64, 64], [131, 33], [197, 151]];

/// All the bits of a byte, in an order that no shift of rows or columns repeats.
fn scrambled(position: usize) -> i8 {
    (position.wrapping_mul(0x9e37_79b9) >> 13) as i8
}

#[test]
fn elements_of_every_size_keep_their_values_in_either_direction() {
    fn check<T: Element>(device: &Device, value: fn(i8) -> T) {
        for [rows, columns] in SHAPES {
            let stored = tabulated(&[columns, rows], device, |position| value(scrambled(position)));
            let at = |row: usize, column: usize| value(scrambled(column * rows + row));
            let turned = stored.transpose();
            assert_tabulates(&turned, &[rows, columns], |i| at(i / columns, i % columns));
            assert_tabulates(&turned.flip(0), &[rows, columns], |i| at(rows - 1 - i / columns, i % columns));
        }
    }
    on_each_device(|device| {
        check(device, |x| x < 0);
        check(device, |x| x);
        check(device, |x| x as u8);
        check(device, |x| i16::from(x) * 255);
        check(device, |x| (i16::from(x) * 255) as u16);
        check(device, |x| f16::from_f32(x.into()));
        check(device, |x| bf16::from_f32(x.into()));
        check(device, f32::from);
        check(device, |x| i64::from(x) * 0x0101_0101_0101);
    });
}

#[test]
fn a_tile_holds_arrays_of_different_sizes() {
    on_each_device(|device| {
        for [rows, columns] in SHAPES {
            let bytes = tabulated(&[columns, rows], device, scrambled).transpose().cast::<i64>();
            let wide = |by| tabulated(&[columns, rows], device, |position| (position as i64) << by).transpose();
            assert_tabulates(&(bytes + wide(8) + wide(24) + wide(40)), &[rows, columns], |i| {
                let position = i % columns * rows + i / columns;
                i64::from(scrambled(position)) + position as i64 * 0x100_0100_0100
            });
        }
    });
}

#[test]
fn a_transposed_array_may_be_padded_rolled_or_indexed() {
    on_each_device(|device| {
        for [rows, columns] in SHAPES {
            let turned = tabulated(&[columns, rows], device, scrambled).transpose();
            let at = |row: usize, column: usize| scrambled(column * rows + row);
            assert_tabulates(&turned.pad([(3, 1), (0, 0)], 7), &[rows + 4, columns], |i| match i / columns {
                row if (3..rows + 3).contains(&row) => at(row - 3, i % columns),
                _ => 7,
            });
            assert_tabulates(&turned.roll(5, 0), &[rows, columns], |i| {
                at((i / columns + rows - 5) % rows, i % columns)
            });
            let table = tabulated(&[256], device, |byte| 1000 - byte as i32);
            assert_tabulates(&table.take(&turned.cast::<u8>(), 0), &[rows, columns], |i| {
                1000 - i32::from(at(i / columns, i % columns) as u8)
            });
        }
    });
}

/// On a CPU, the rows of a result that is too large for the caches start their tiles where a cache line does.
#[test]
fn tiles_cover_rows_of_odd_lengths() {
    fn check<T: Number>(device: &Device, [rows, columns]: [usize; 2], value: fn(usize) -> T) {
        let bytes = device.capabilities().streaming_bytes.unwrap_or(0);
        let batch = bytes / (rows * columns * size_of::<T>()) + 1;
        let made = |shape: [usize; 3]| tabulated(&shape, device, |position| value(position % 127));
        let sum = made([batch, columns, rows]).matrix_transpose() + made([batch, rows, columns]);
        assert_tabulates(&sum, &[batch, rows, columns], |position| {
            let first = position - position % (rows * columns);
            let within = position % (rows * columns);
            value((first + within % columns * rows + within / columns) % 127 + position % 127)
        });
    }
    on_each_device(|device| {
        check(device, [17, 255], |x| x as f32);
        check(device, [sized(device, 1003, 67), 1009], |x| x as f32);
        check(device, [257, 273], |x| x as f64);
        check(device, [129, sized(device, 4099, 77)], |x| x as u8);
    });
}

#[test]
fn rows_that_share_one_too_long_for_the_caches_are_taken_strip_by_strip() {
    let Some(device) = frit_runtime::testing::small_caches() else { return };
    let device = &Device::open(device.name()).unwrap();
    for len in [3 << 16, 150_001] {
        let row = tabulated(&[len], device, |i| (i % 1009) as f32);
        let rows = tabulated(&[3, len], device, |i| (i * 7 % 4099) as f32);
        assert_tabulates(&(&rows + &row), &[3, len], |i| (i * 7 % 4099 + i % len % 1009) as f32);
    }
}
