//! Reductions at their edges: NaN, signed zeros, ties, infinities, and the error of long sums along every axis.

use frit::prelude::*;

use crate::harness::*;

/// Shapes that lead to each way of reducing, each with every set of its axes.
fn layouts(device: &Device) -> Vec<(Vec<usize>, Vec<usize>)> {
    let n = large(device);
    let side = sized(device, 1031, 211);
    let shapes =
        [vec![n], vec![n / 3, 3], vec![3, n / 3], vec![side, side + 2], vec![n / 67, 67], vec![19, n / 437, 23]];
    let choices = |shape: Vec<usize>| {
        let rank = shape.len();
        (1..1 << rank).map(move |set| (shape.clone(), (0..rank).filter(|axis| set >> axis & 1 != 0).collect()))
    };
    shapes.into_iter().flat_map(choices).collect()
}

/// The elements that go into each result of a reduction, in row-major order.
fn groups<T: Copy>(elements: &[T], shape: &[usize], axes: &[usize]) -> Vec<Vec<T>> {
    let mut results = vec![0];
    for (axis, &extent) in shape.iter().enumerate() {
        let is_kept = !axes.contains(&axis);
        let along = |outer: usize| (0..extent).map(move |index| if is_kept { outer * extent + index } else { outer });
        results = results.into_iter().flat_map(along).collect();
    }
    let mut groups = vec![Vec::new(); results.last().unwrap() + 1];
    results.iter().zip(elements).for_each(|(&result, &element)| groups[result].push(element));
    groups
}

#[test]
fn a_nan_wins_wherever_it_is() {
    on_each_device(|device| {
        let deep = large(device);
        for (n, at) in thinned(device, [(3, 0), (3, 1), (3, 2), (deep, 0), (deep, deep * 7 / 9), (deep, deep - 1)]) {
            let is_nan = |i| i == at || (n > 3 && i > at && i % 1000 == 0);
            let x = tabulated(&[n], device, |i| if is_nan(i) { f32::NAN } else { i as f32 + 1.0 });
            for extreme in [x.max(..), x.min(..), x.sum(..), x.cast::<f64>().max(..).cast()] {
                assert_elements(&extreme, [f32::NAN]);
            }
            for position in [x.argmax(..), x.argmin(..), x.cast::<f64>().argmax(..)] {
                assert_elements(&position, [at as i64]);
            }
        }
    });
}

#[test]
fn the_first_of_equals_or_of_nans_wins_over_any_axes() {
    on_each_device(|device| {
        let mut random = fastrand::Rng::with_seed(1);
        for (shape, axes) in thinned(device, layouts(device)) {
            println!("{shape:?} over {axes:?}");
            // Each result has a few of each extreme, and one in three has a NaN.
            let len: usize = axes.iter().map(|&axis| shape[axis]).product();
            let element = |_| match random.usize(..3 * len + 30) {
                0 => f32::NAN,
                1..12 => f32::INFINITY,
                12..24 => f32::NEG_INFINITY,
                other => [-0.0, 0.0, 1.0][other % 3],
            };
            let elements: Vec<f32> = (0..shape.iter().product()).map(element).collect();
            let first = |group: &[f32], sign: f32| {
                let greatest = group.iter().map(|x| sign * x).fold(f32::NEG_INFINITY, f32::max);
                let nan = group.iter().position(|x| x.is_nan());
                nan.or_else(|| group.iter().position(|x| sign * x == greatest)).unwrap() as i64
            };
            let x = Array::from_slice(&elements, &shape, device);
            let groups = groups(&elements, &shape, &axes);
            assert_elements(&x.argmax(&axes), groups.iter().map(|group| first(group, 1.0)));
            assert_elements(&x.argmin(&axes), groups.iter().map(|group| first(group, -1.0)));

            let is_top = x.eq(f32::INFINITY);
            let first_top = |group: &Vec<f32>| group.iter().position(|&x| x == f32::INFINITY).unwrap_or(0) as i64;
            assert_elements(&is_top.argmax(&axes), groups.iter().map(first_top));
        }
    });
}

#[test]
fn a_few_long_columns_are_reduced_side_by_side() {
    on_each_device(|device| {
        let rows = 140_009;
        let element = |i: usize| (i * 7919 % 100_003) as i32 - 50_000;
        for width in sized(device, vec![2, 3, 5, 8, 12], vec![3, 12]) {
            let x = tabulated(&[rows, width], device, element);
            let weights = positions(&[width], device);
            let column = |nth: usize| (0..rows).map(move |row| element(row * width + nth));
            let weighted = |nth| column(nth).map(|value| i64::from(value) * nth as i64).sum::<i64>();
            assert_elements(&(&x * &weights).cast::<i64>().sum(0), (0..width).map(weighted));
            assert_elements(&x.flip(1).max(0), (0..width).rev().map(|nth| column(nth).max().unwrap()));
            let first_least = |nth| column(nth).zip(0i64..).min().unwrap().1;
            if device.capabilities().kind == frit::DeviceKind::Cpu {
                let barriers = frit::explain(x.argmin(0)).unwrap().ir().matches("barrier").count();
                assert!(barriers <= 4, "OpenCL's compilers for CPUs take long over {barriers} barriers");
            }
            assert_elements(&x.argmin(0), (0..width).map(first_least));
        }
    });
}

#[test]
fn positions_count_through_the_view_and_not_through_memory() {
    on_each_device(|device| {
        let [rows, columns] = sized(device, [1031, 1033], [401, 403]);
        let ones = [(2, columns - 3), (rows - 5, 7)];
        let x = tabulated(&[rows, columns], device, |i| u8::from(ones.contains(&(i / columns, i % columns))));
        assert_elements(&x.argmax([1, 0]), [(2 * columns + columns - 3) as i64]);
        assert_elements(&x.transpose().argmax(..), [(7 * rows + rows - 5) as i64]);
        assert_elements(&x.flip(0).argmax(..), [(4 * columns + 7) as i64]);
        assert_elements(&Array::full([rows, columns], i64::MIN, device).argmax(..), [0]);
        assert_elements(&Array::full([rows, columns], f32::INFINITY, device).argmin(0), vec![0; columns]);
    });
}

#[test]
fn negative_zero_is_below_zero_over_any_axes() {
    on_each_device(|device| {
        let mut random = fastrand::Rng::with_seed(2);
        for (shape, axes) in thinned(device, layouts(device)) {
            println!("{shape:?} over {axes:?}");
            let len: usize = axes.iter().map(|&axis| shape[axis]).product();
            let zeros: Vec<f32> =
                (0..shape.iter().product()).map(|_| if random.usize(..len) == 0 { -0.0 } else { 0.0 }).collect();
            let least = groups(&zeros, &shape, &axes).into_iter().map(|group| group.into_iter().min_by(f32::total_cmp));
            let x = Array::from_slice(&zeros, &shape, device);
            let least = Vec::from_iter(least.flatten());
            assert_elements(&(-&x).max(&axes), least.iter().map(|zero| -zero));
            assert_elements(&x.min(&axes), least);
        }
    });
}

#[test]
fn thirty_three_million_ones_add_up_exactly() {
    alone_on_each_device(|device| {
        let n = sized(device, 1 << 25, 1 << 18);
        let ones = Array::<f32>::ones([n, 2], device);
        // First as they are made, and then from memory.
        for _ in 0..2 {
            assert_elements(&ones.flatten().slice(s![..n]).sum(..), [n as f32]);
            assert_elements(&ones.sum(0), [n as f32; 2]);
            frit::eval(&ones).unwrap();
        }
    });
}

#[test]
fn sums_keep_their_error_bound_over_any_axes() {
    on_each_device(|device| {
        let mut random = fastrand::Rng::with_seed(3);
        for (shape, axes) in layouts(device) {
            let size = shape.iter().product();
            let last_of_first = axes.iter().map(|&axis| shape[axis + 1..].iter().product::<usize>()).min().unwrap();
            // A running sum rounds each tenth the same way, and loses every small term after a large one.
            let tenths = vec![0.1f32; size];
            let lost = (0..size).map(|i| if i < last_of_first { 1.0 } else { 0.49 * f32::EPSILON }).collect();
            let spread = (0..size).map(|_| (random.f32() - 0.3) * (1 << random.u32(..24)) as f32).collect();
            for elements in [tenths, lost, spread] {
                let sums = Array::from_slice(&elements, &shape, device).sum(&axes).to_vec().unwrap();
                for (sum, group) in sums.into_iter().zip(groups(&elements, &shape, &axes)) {
                    let [exact, magnitude] = [|x| x, f64::abs].map(|f| group.iter().map(|&x| f(x.into())).sum::<f64>());
                    let error = (f64::from(sum) - exact).abs() / (f64::from(f32::EPSILON) * magnitude);
                    assert!(error <= (group.len() as f64).log2() + 32.0, "{shape:?} over {axes:?}: {error} ε");
                }
            }
        }
    });
}

#[test]
fn infinities_pass_through_long_sums() {
    on_each_device(|device| {
        let mut random = fastrand::Rng::with_seed(4);
        for (shape, axes) in layouts(device) {
            println!("{shape:?} over {axes:?}");
            let len: usize = axes.iter().map(|&axis| shape[axis]).product();
            let element = |i| match random.usize(..2 * len) {
                _ if i == 5 => f64::INFINITY,
                0 => f64::NEG_INFINITY,
                _ => (i % 1000) as f64,
            };
            let elements: Vec<f64> = (0..shape.iter().product()).map(element).collect();
            let sums = groups(&elements, &shape, &axes).into_iter().map(|group| group.iter().sum());
            assert_elements(&Array::from_slice(&elements, &shape, device).sum(&axes), sums);
        }
        assert_elements(&Array::full([large(device)], 1e35f32, device).sum(..), [f32::INFINITY]);
    });
}

#[test]
fn integers_are_summed_and_multiplied_in_64_bits() {
    on_each_device(|device| {
        for (shape, axes) in layouts(device) {
            println!("{shape:?} over {axes:?}");
            let elements: Vec<i32> = (0..shape.iter().product()).map(|i: usize| i32::MIN + 2 * i as i32 + 1).collect();
            let x = Array::from_slice(&elements, &shape, device);
            let groups = groups(&elements, &shape, &axes);
            let sums = x.sum(&axes);
            let products = x.prod(&axes);
            frit::eval((&sums, &products)).unwrap();
            let wide = groups.iter().map(|group| group.iter().map(|&x| i64::from(x)));
            assert_elements(&sums, wide.clone().map(Iterator::sum));
            assert_elements(&products, wide.map(|group| group.fold(1, i64::wrapping_mul)));
        }
    });
}

#[test]
fn narrow_integers_do_not_overflow_in_long_sums() {
    on_each_device(|device| {
        for len in [1 << 16, (1 << 16) + 1, (1 << 17) + 1] {
            for (shape, axis) in [([2, len], 1), ([len, 2], 0)] {
                assert_elements(&tabulated(&shape, device, |_| u16::MAX).sum(axis), [65535 * len as u64; 2]);
                assert_elements(&tabulated(&shape, device, |_| i16::MIN).sum(axis), [-32768 * len as i64; 2]);
            }
        }
    });
}

#[test]
fn many_short_rows_are_reduced_and_swept() {
    on_each_device(|device| {
        for len in [3, 8, 12, 15, 16, 17, 32, 50, 129] {
            let x = positions(&[301, len], device);
            let first = |position: usize| (position - position % len) as i32;
            assert_elements(&(x.max(keep(1)) - &x), (0..301 * len).map(|at| first(at) + (len - 1) as i32 - at as i32));
            assert_elements(&(&x - x.min(keep(1))).sum(1), [(len * (len - 1) / 2) as i64; 301]);
        }
    });
}

/// The elements are negative, so a zero from beyond a row would be its maximum.
#[test]
fn rows_that_fill_a_teams_registers_or_just_miss_are_reduced_and_swept() {
    fn check<T: Number>(device: &Device, [rows, len]: [usize; 2], value: fn(i32) -> T) {
        let x = tabulated(&[rows, len], device, |at| value(-1 - (at % len + at / len) as i32));
        assert_tabulates(&(x.max(keep(1)) - &x), &[rows, len], |at| value((at % len) as i32));
    }
    on_each_device(|device| {
        let rows = sized(device, 133, 4);
        for len in sized(device, vec![24, 48, 96, 768, 4096, 12_288, 16_384, 24_576], vec![24, 48, 768, 12_288]) {
            for len in [len - 4, len, len + 1] {
                check(device, [rows, len], |x| x as f32);
                check(device, [rows, len], i64::from);
            }
        }
    });
}

#[test]
fn many_long_rows_are_reduced_in_whole_steps_or_not() {
    on_each_device(|device| {
        let rows = sized(device, 8500, 256);
        for len in [3072, 3076] {
            let x = -1 - positions(&[len], device) - positions(&[rows, 1], device);
            frit::eval(&x).unwrap();
            assert_elements(&x.max(1), (0..rows as i32).map(|row| -1 - row));
        }
    });
}

/// A GPU's work-item takes several points, which share the loads of the centres.
#[test]
fn each_of_many_points_finds_its_nearest_centre() {
    on_each_device(|device| {
        let count = sized(device, 550_001, 16_411);
        let place = |point: usize| point * 7 % 19;
        let points = tabulated(&[count, 1, 12], device, |at| (place(at / 12) * 12 + at % 12) as i32 + 1);
        let difference = points - positions(&[19, 12], device);
        assert_tabulates(&(&difference * &difference).sum(2).argmin(1), &[count], |point| place(point) as i64);
    });
}

#[test]
fn a_short_row_is_summed_in_order_where_lanes_share_it() {
    on_each_device(|device| {
        let element = |at: usize| (at * 7919 % 1009) as f32 / 7.0 - 70.0;
        for len in 5..=16 {
            let x = tabulated(&[901, len], device, element);
            let sum = |row: usize| (0..len).map(|nth| element(row * len + nth)).fold(0.0, |sum, x| sum + x);
            assert_tabulates(&(&x / x.sum(keep(1))), &[901, len], |at| element(at) / sum(at / len));
        }
    });
}

#[test]
fn a_variance_does_not_cancel() {
    on_each_device(|device| {
        let x = tabulated(&[large(device) + 1], device, |i| 1e9 + (i % 2) as f64);
        assert_elements(&x.var(..), [0.25]);
        assert_elements(&x.std(..), [0.5]);
    });
}

#[test]
fn a_function_that_several_passes_over_a_row_need_has_the_bits_of_a_stored_one() {
    on_each_device(|device| {
        for len in [17, 1000, 65_535, 65_536, 65_537] {
            let x = tabulated(&[sized(device, 70, 3), len], device, |i| (i * 7919 % 1009) as f32 / 100.0);
            let functions = || ((&x - x.max(keep(1))).exp(), x.cast::<f64>().sin(), x.tanh().lt(0.9));
            let scaled = |(e, s, small): (Array<f32>, Array<f64>, Array<bool>)| {
                let gap = (&e - e.min(keep(1))).cast::<f64>() * (&s - s.max(keep(1)));
                (&gap - gap.min(keep(1))).cast::<f32>() + small.ne(small.any(keep(1))).select(&e, 2.0)
            };
            let stored = functions();
            frit::eval((&stored.0, &stored.1, &stored.2)).unwrap();
            let fused = scaled(functions());
            assert_elements(&fused, scaled(stored).to_vec().unwrap());
        }
    });
}

#[test]
fn the_functions_of_many_short_rows_have_the_bits_of_stored_ones() {
    on_each_device(|device| {
        for len in sized(device, vec![5, 8, 13, 17, 50, 100, 127, 250], vec![5, 17]) {
            let x = tabulated(&[259, len], device, |i| (i * 7919 % 1009) as f32 * [0.01, 0.01, 1e6][i % 3]);
            let stored = x.sin();
            let fused = x.sin();
            frit::eval(&stored).unwrap();
            let fused = &fused - fused.max(keep(1));
            assert_elements(&fused, (&stored - stored.max(keep(1))).to_vec().unwrap());
        }
    });
}

#[test]
fn rows_of_odd_length_too_many_for_the_caches_are_all_written() {
    alone_on_each_device(|device| {
        let rows = sized(device, 8400, 70);
        let len = 1001;
        let x = tabulated(&[rows, len], device, |i| (i * 7919 % 1009) as f32 / 100.0);
        let [stored, fused] = [(); 2].map(|()| x.sin());
        let sines = stored.to_vec().unwrap();
        let result = &fused - fused.max(keep(1));
        let expected = sines.chunks(len).flat_map(|row| {
            let greatest = row.iter().copied().fold(f32::MIN, f32::max);
            row.iter().map(move |sine| sine - greatest)
        });
        assert_elements(&result, expected);
    });
}

#[test]
fn sibling_reductions_go_down_columns_of_any_length() {
    on_each_device(|device| {
        for [rows, columns] in [[17, 4097], [63, 16], [66, 8200], [sized(device, 4099, 131), 530]] {
            let element = |row: usize, column: usize| ((row * columns + column) * 7919 % 1009) as f64;
            let x = tabulated(&[rows, columns], device, |i| element(i / columns, i % columns));
            let [down, across] = [[rows, 1], [1, columns]].map(|shape| tabulated(&shape, device, |i| (i % 5) as f64));
            let sums = (&x * &down + &across).sum(0);
            let least = x.argmin(0);
            frit::eval((&sums, &least)).unwrap();
            let term = |row, column| element(row, column) * (row % 5) as f64 + (column % 5) as f64;
            assert_tabulates(&sums, &[columns], |column| (0..rows).map(|row| term(row, column)).sum());
            let first_least = |column| (0..rows).min_by_key(|&row| element(row, column) as u64).unwrap() as i64;
            assert_tabulates(&least, &[columns], first_least);
        }
    });
}

/// Checks that `sums` gives the same bits for all `variants`. It gets one of them, the elements, and their layout.
fn assert_one_sum(device: &Device, variants: &[usize], sums: impl Fn(usize, &[f32], &[usize], &[usize]) -> Array<f32>) {
    let mut random = fastrand::Rng::with_seed(5);
    for (shape, axes) in layouts(device) {
        println!("{shape:?} over {axes:?}");
        let elements: Vec<f32> = (0..shape.iter().product()).map(|_| random.f32() - 0.5).collect();
        let expected = sums(variants[0], &elements, &shape, &axes).to_vec().unwrap();
        for &variant in &variants[1..] {
            assert_elements(&sums(variant, &elements, &shape, &axes), expected.iter().copied());
        }
    }
}

#[test]
fn sums_do_not_depend_on_threads() {
    alone_on_each_device(|device| {
        let usual = frit::threads().unwrap();
        assert_one_sum(device, &[1, 2, 7], |threads, elements, shape, axes| {
            frit::set_threads(threads).unwrap();
            assert_eq!(frit::threads().unwrap(), threads);
            Array::from_slice(elements, shape, device).sum(axes)
        });
        frit::set_threads(usual).unwrap();
    });
}

#[test]
fn sums_do_not_depend_on_addresses() {
    on_each_device(|device| {
        assert_one_sum(device, &[0, 1], |offset, elements, shape, axes| {
            vector(&[&vec![0.0; offset], elements].concat(), device).slice(s![offset..]).reshape(shape).sum(axes)
        });
    });
}

/// NVIDIA's compiler drops the negation from an operand of two joined maxima, unless the code is printed with care.
#[test]
fn extremes_of_negated_integers() {
    const ROW: [i32; 6] = [-4, -13, 74, 72, 99, -8];
    on_each_device(|device| {
        let x = vector(&ROW, device);
        for n in [-&x, 0 - &x, &x * -1] {
            assert_elements(&(&n - n.max(keep(0))), ROW.map(|x| -x - 13));
            assert_elements(&(&n - n.min(keep(0))), ROW.map(|x| -x + 99));
            assert_elements(&(n.cast::<i64>() - n.cast::<i64>().max(keep(0))), ROW.map(|x| i64::from(-x - 13)));
        }
        let columns = ROW.map(|x| -vector(&[x; 100], device));
        let maximum: fn(Array<i32>, Array<i32>) -> Array<i32> = |a, b| a.maximum(b);
        for greater in [maximum, |a, b| a.lt(&b).select(b, a)] {
            let most = columns.iter().cloned().reduce(greater).unwrap();
            assert_elements(&columns.iter().fold(most.clone(), |sum, column| sum ^ (column - &most)), {
                [ROW.iter().fold(13, |sum, x| sum ^ (-x - 13)); 100]
            });
        }
    });
}

/// Intel's compiler for CPUs would crash on these long chains of integer minima and maxima.
#[test]
fn extremes_of_the_extremes_of_short_integer_rows() {
    fn check<T: Number + Ord + From<u16>>(device: &Device, len: usize) {
        let shape = [300, 100, len];
        let element = |position: usize| T::from((position * 7919 % 65_521) as u16);
        let row = |row: usize| (row * len..(row + 1) * len).map(element);
        let rows = |table: usize| (table * 100..(table + 1) * 100).map(row);
        let x = tabulated(&shape, device, element);
        assert_tabulates(&x.min(2).max(1), &[300], |table| rows(table).flat_map(Iterator::min).max().unwrap());
        let differences = &x - tabulated(&[300, 100, 1], device, |_| T::from(0));
        assert_tabulates(&differences.max(2).max(1), &[300], |table| rows(table).flatten().max().unwrap());
    }
    on_each_device(|device| {
        check::<i32>(device, 8);
        check::<u32>(device, 8);
        check::<i64>(device, 16);
    });
}

#[test]
fn narrow_elements_are_reduced_along_and_across_long_rows() {
    on_each_device(|device| {
        let shape = sized(device, [37, 9001], [3, 300]);
        let x = tabulated(&shape, device, |i| (i * i % 241) as i32 - 120);
        let [bytes, truths] = [x.cast::<i8>().as_any().clone(), x.gt(-119).as_any().clone()];
        frit::eval((&bytes, &truths)).unwrap();
        let same = |narrow: frit::AnyArray, wide: Array<i64>| {
            assert_eq!(narrow.cast(frit::DType::I64).typed::<i64>().to_vec().unwrap(), wide.to_vec().unwrap());
        };
        for axis in [0, 1] {
            same(bytes.sum(axis), x.sum(axis));
            same(bytes.max(axis), x.max(axis).cast());
            same(bytes.cast(frit::DType::U16).min(axis), (&x & 0xffff).min(axis).cast());
            same(truths.sum(axis), (&x + 119).sign().maximum(0).sum(axis));
            same(truths.all(axis), x.min(axis).gt(-119).cast());
        }
    });
}
