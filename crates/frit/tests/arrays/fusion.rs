//! Graphs that look alike and aren't, and views that a fused kernel could index wrongly.

use frit::prelude::*;

use crate::harness::*;

#[test]
fn graphs_that_differ_in_one_edge_get_their_own_plans() {
    on_each_device(|device| {
        for n in [1, large(device)] {
            let element = |first: i64, i: usize| first + first * first * i as i64;
            let read = |last: usize| {
                let [a, b, c] = [3, 5, 2].map(|first| tabulated(&[n], device, |i| element(first, i)));
                let sums = [&a + b, a + c];
                &sums[0] * &sums[1] - &sums[last]
            };
            for (last, first) in [(1, 35), (0, 32)] {
                assert_eq!(read(last).to_vec().unwrap()[0], first);
                assert_tabulates(&read(last), &[n], |i| {
                    let sums = [5, 2].map(|other| element(3, i) + element(other, i));
                    sums[0] * sums[1] - sums[last]
                });
            }
        }
    });
}

#[test]
fn operands_that_were_equal_once_are_not_merged_for_good() {
    on_each_device(|device| {
        for n in [4, large(device)] {
            let whole = positions(&[n + 1], device);
            let other = tabulated(&[n], device, |i| 7 * i as i32);
            for start in [0, 1] {
                let x = whole.slice(s![start..start + n]);
                let at = |i| (start + i) as i32;
                assert_tabulates(&(&x * 2 + &x * 2), &[n], |i| 4 * at(i));
                assert_tabulates(&(&x * 2 + &x * 3), &[n], |i| 5 * at(i));
                assert_tabulates(&(&x + &x), &[n], |i| 2 * at(i));
                assert_tabulates(&(&x + &other), &[n], |i| at(i) + 7 * i as i32);
                assert_tabulates(&(&x + whole.slice(s![..n])), &[n], |i| at(i) + i as i32);
            }
        }
    });
}

#[test]
fn a_narrowing_cast_and_back_stays() {
    on_each_device(|device| {
        let x = vector(&[300.7f32], device);
        assert_elements(&x.cast::<i32>().cast::<f32>(), [300.0]);
        assert_elements(&x.cast::<u8>().cast::<f32>(), [255.0]);

        let n = large(device);
        let element = |i| i as f32 * 0.37 - 300.7;
        let x = tabulated(&[n], device, element);
        assert_tabulates(&x.cast::<i32>().cast(), &[n], |i| element(i) as i32 as f32);
        assert_tabulates(&x.cast::<u8>().cast(), &[n], |i| f32::from(element(i) as u8));
        assert_tabulates(&positions(&[n], device).cast::<i8>().cast(), &[n], |i| i32::from(i as i8));
    });
}

#[test]
fn one_vector_serves_as_a_row_and_as_a_column() {
    let squares = |v: Array<i32>| {
        let row = v.slice(s![NewAxis, ..]);
        let column = v.slice(s![.., NewAxis]);
        &row * &row + &column * &column
    };
    on_each_device(|device| {
        assert_elements(&squares(vector(&[-1, 0, 1], device)), [2, 1, 2, 1, 0, 1, 2, 1, 2]);
        let n = sized(device, 1001, 301);
        for v in [positions(&[n], device), positions(&[n], device) + 1 - 1] {
            assert_tabulates(&squares(v), &[n, n], |i| ((i / n).pow(2) + (i % n).pow(2)) as i32);
        }
    });
}

#[test]
fn a_roll_is_the_same_in_two_evaluations() {
    on_each_device(|device| {
        for n in [4, large(device)] {
            let rolled = positions(&[1, n], device).roll(1, 1);
            let element = |i| ((i + n - 1) % n) as i32;
            assert_tabulates(&(&rolled + 0), &[1, n], element);
            assert_tabulates(&(&rolled * 1), &[1, n], element);
            assert_tabulates(&rolled, &[1, n], element);
        }
    });
}

#[test]
fn a_slice_of_a_reshaped_slice_keeps_its_offset() {
    on_each_device(|device| {
        for x in [positions(&[41], device), Array::arange(0, 41, 1, device)] {
            let part = x.slice(s![1..]).reshape([2, 4, 5]).slice(s![.., ..2, ..3]);
            assert_elements(&part, [1, 2, 3, 6, 7, 8, 21, 22, 23, 26, 27, 28]);
        }
        let n = sized(device, 101, 11) * 103 * 105 + 1;
        for x in [positions(&[n], device), Array::arange(0, n as i32, 1, device)] {
            let part = x.slice(s![1..]).reshape([-1, 103, 105]).slice(s![.., ..51, ..77]);
            let element = |i| (1 + (i / (51 * 77) * 103 + i / 77 % 51) * 105 + i % 77) as i32;
            assert_tabulates(&part, &[n / (103 * 105), 51, 77], element);
        }
    });
}

#[test]
fn a_shift_onto_itself_reads_the_old_values() {
    on_each_device(|device| {
        for n in [5, large(device)] {
            let mut x = positions(&[n], device);
            x.assign(s![1..], x.slice(s![..-1]));
            assert_tabulates(&x, &[n], |i| i.saturating_sub(1) as i32);
        }
    });
}

#[test]
fn adding_its_own_reverse_reads_the_old_values() {
    on_each_device(|device| {
        for n in [5, large(device)] {
            let mut v = positions(&[n], device);
            v += v.flip(0);
            assert_tabulates(&v, &[n], |_| n as i32 - 1);
        }
    });
}

/// A GPU's work-item takes several rows, and keeps what it has loaded for one for the next.
#[test]
fn rows_that_a_stencil_shares_are_the_right_ones() {
    on_each_device(|device| {
        let columns = sized(device, 8204, 260);
        for (rows, left, step) in (37..45).flat_map(|rows| [(rows, 0, 1), (rows, 1, 1), (rows, 1, -1)]) {
            let [x, other] = [1, 7].map(|k| tabulated(&[rows, columns], device, |i| k * i as i32));
            let height = rows - 4;
            let width = columns - 4;
            let part = |x: &Array<i32>, down: usize, right: usize| {
                x.slice(s![..;step]).slice(s![down..down + height, right..right + width])
            };
            let mixed = (part(&x, 1, 0) ^ part(&x, 0, 0)) + part(&x, 2, 0) * part(&x, 3, left) - part(&other, 4, left);
            assert_tabulates(&mixed, &[height, width], |i| {
                let row = |down| if step > 0 { i / width + down } else { rows - 1 - i / width - down };
                let at = |down, right| (row(down) * columns + i % width + right) as i32;
                (at(1, 0) ^ at(0, 0)).wrapping_add(at(2, 0).wrapping_mul(at(3, left))).wrapping_sub(7 * at(4, left))
            });
        }
    });
}

#[test]
fn explain_shows_a_kernels_text() {
    on_each_device(|device| {
        let explanation = frit::explain(positions(&[999], device).cast::<f32>().sqrt()).unwrap();
        assert!(explanation.ir().starts_with("// 1. flat map: cast, sqrt\nkernel flat_map"), "{}", explanation.ir());
        let word = match &device.name()[..6] {
            "host:a" => "vsqrtps",
            "cuda:0" => ".entry",
            "opencl" => "__kernel",
            _ => "sqrt",
        };
        assert!(explanation.code().unwrap().contains(word), "{}", explanation.code().unwrap());
    });
}

#[test]
fn short_rows_meet_rows_columns_and_transposes() {
    fn check<T: Number>(device: &Device, len: usize, value: fn(usize) -> T) {
        let rows = 2053;
        let made = |shape: &[usize]| tabulated(shape, device, |position| value(position % 31));
        let sum = made(&[rows, len]).flip(1) + made(&[len]) + made(&[rows, 1]) + made(&[len, rows]).matrix_transpose();
        let expected = |position: usize| {
            let row = position / len;
            let column = position % len;
            [row * len + len - 1 - column, column, row, column * rows + row].iter().map(|at| at % 31).sum::<usize>()
        };
        let is_large = sum.gt(value(60));
        frit::eval((&sum, &is_large)).unwrap();
        assert_tabulates(&sum, &[rows, len], |position| value(expected(position)));
        assert_tabulates(&is_large, &[rows, len], |position| expected(position) > 60);
    }
    on_each_device(|device| {
        for len in [2, 3, 4, 7, 8, 10, 15] {
            check(device, len, |x| x as u8);
            check(device, len, |x| x as f32);
        }
        check(device, 3, |x| x as i16);
        for len in [3, 9] {
            check(device, len, |x| x as f64);
            check(device, len, |x| frit::f16::from_f32(x as f32));
        }
    });
}

/// A CPU's lanes run on from one row into the next, and the last step ends anywhere.
#[test]
fn short_rows_meet_a_row_alone() {
    fn check<T: Number>(device: &Device, len: usize, value: fn(usize) -> T) {
        for rows in [2048, 2053, 2111] {
            let made = |shape: &[usize]| tabulated(shape, device, |position| value(position % 31));
            let sum = made(&[2, rows, len])
                + made(&[len]).flip(0) * made(&[2, 1, len]).minimum(value(3))
                + made(&[2, 1, len]);
            let expected = |position: usize| {
                let plane = position / len / rows;
                let column = position % len;
                value(position % 31 + (len - 1 - column) * (plane * len + column).min(3) + plane * len + column)
            };
            assert_tabulates(&sum, &[2, rows, len], expected);
        }
    }
    on_each_device(|device| {
        for len in [2, 3, 8, 12, 15] {
            check(device, len, |x| x as u8);
            check(device, len, |x| x as f32);
        }
        check(device, 3, |x| frit::f16::from_f32(x as f32));
        check(device, 10, |x| x as i64);
    });
}

/// A GPU's work-item takes a column of them all.
#[test]
fn a_few_long_rows_meet_a_row_and_a_transpose() {
    on_each_device(|device| {
        let len = sized(device, 300_004, 8196);
        for rows in [2, 3, 13] {
            let transposed = positions(&[len, rows], device).matrix_transpose();
            let sum = positions(&[rows, len], device) + transposed - positions(&[len], device);
            assert_tabulates(&sum, &[rows, len], |at| (at + at % len * rows + at / len - at % len) as i32);
        }
    });
}

/// Pixels become planes, of even and odd lengths. The largest are more than a CPU's caches hold.
#[test]
fn short_rows_become_planes() {
    fn check<T: Number>(device: &Device, [batch, pixels, len]: [usize; 3], value: fn(usize) -> T) {
        let made = |shape: &[usize]| tabulated(shape, device, |position| value(position % 31));
        let image = made(&[batch, pixels, len]);
        let sum = image.matrix_transpose() + made(&[batch, len, pixels]) + made(&[len, 1]) + made(&[pixels]);
        let source =
            |position: usize, channel: usize| (position / pixels / len * pixels + position % pixels) * len + channel;
        assert_tabulates(&sum, &[batch, len, pixels], |position| {
            let channel = position / pixels % len;
            value([source(position, channel), position, channel, position % pixels].iter().map(|at| at % 31).sum())
        });
        assert_tabulates(&(image.flip(2).matrix_transpose() + value(1)), &[batch, len, pixels], |position| {
            value(source(position, len - 1 - position / pixels % len) % 31 + 1)
        });
    }
    on_each_device(|device| {
        for shape in [[1, 2053, 2], [5, 1024, 3], [1, 2053, 4], [37, 17, 7], [2, 999, 15]] {
            check(device, shape, |x| x as u8);
            check(device, shape, |x| x as f32);
        }
        check(device, [2, 2053, 3], |x| frit::f16::from_f32(x as f32));
        let bytes = device.capabilities().streaming_bytes.unwrap_or(0);
        check(device, [1, (bytes / 24 + 2053) | 1, 3], |x| x as f64);
    });
}

#[test]
fn a_few_columns_are_reduced_together() {
    on_each_device(|device| {
        for [rows, columns] in thinned(device, [[257, 2], [512, 15], [513, 3], [1000, 8], [20_011, 7], [16_384, 12]]) {
            let element = |position: usize| (position * 37 % 1009) as i32;
            let table = tabulated(&[rows, columns], device, element);
            let column = |nth: usize| (0..rows).map(move |row| element(row * columns + nth));
            assert_tabulates(&table.cast::<f64>().sum(0), &[columns], |nth| column(nth).sum::<i32>().into());
            let first_greatest = |nth| column(nth).position(|x| Some(x) == column(nth).max()).unwrap() as i64;
            assert_tabulates(&table.transpose().argmax(1), &[columns], first_greatest);
            let least = Vec::from_iter((0..columns).map(|nth| column(nth).min().unwrap()));
            assert_tabulates(&(&table - table.min(keep(0))), &[rows, columns], |at| element(at) - least[at % columns]);
            if frit_runtime::testing::is_machine_code(device.name()) {
                assert!(frit::explain(table.sum(0)).unwrap().to_string().contains("partial results"));
            }
        }
    });
}

#[test]
fn a_function_of_row_sums_is_computed_once_for_each_row() {
    on_each_device(|device| {
        let table = noise(1, &[4000, 40], device);
        let weights = table.sum(keep(1)).tanh().exp();
        let weighted = (&table * weights).sum(0);
        let plan = frit::explain(&weighted).unwrap().to_string();
        let with_function = plan.lines().find(|line| line.contains("tanh")).unwrap();
        assert!(!with_function.contains("mul"), "{plan}");
        assert!(!frit_runtime::testing::is_machine_code(device.name()) || with_function.contains("map"), "{plan}");

        let mut expected = vec![0.0; 40];
        for row in table.to_vec().unwrap().chunks(40) {
            let weight = row.iter().sum::<f64>().tanh().exp();
            expected.iter_mut().zip(row).for_each(|(sum, x)| *sum += x * weight);
        }
        assert_close(&weighted, &vector(&expected, device), 1e-12);
    });
}
