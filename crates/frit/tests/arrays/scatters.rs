//! Scatters where many values meet, their cost, and the counts and histograms that are made of them.

use frit::prelude::*;

use crate::harness::*;

#[test]
fn many_values_meet_in_few_and_in_many_places() {
    on_each_device(|device| {
        let count = large(device);
        for len in thinned(device, [1, 7, 1000, count + 2]) {
            let mut rng = fastrand::Rng::with_seed(len as u64);
            let (places, values): (Vec<u32>, Vec<f32>) =
                (0..count).map(|_| (rng.u32(..len as u32), f32::from(rng.i8(..)))).unzip();
            for (nth, how) in [Scatter::Overwrite, Scatter::Add, Scatter::Min, Scatter::Max].into_iter().enumerate() {
                let mut x = Array::full(len, 1.0f32, device);
                let mut expected = vec![1.0f32; len];
                x.scatter(&vector(&places, device), 0, vector(&values, device), how);
                for (&place, &value) in places.iter().zip(&values) {
                    let old = &mut expected[place as usize];
                    *old = [value, *old + value, old.min(value), old.max(value)][nth];
                }
                assert_elements(&x, expected);
            }
        }
    });
}

#[test]
fn threads_share_few_sums_of_every_width() {
    on_each_device(|device| {
        let shape = [5 * 7, (1 << 12) + 1];
        let places = positions(&shape, device).matrix_transpose() % 3;
        let count = shape[0] * shape[1];
        let expected = || (0..3).map(|place| (count - place).div_ceil(3));
        let mut narrow = Array::<u8>::zeros(3, device);
        let mut complex = Array::<frit::Complex<f64>>::zeros(3, device);
        narrow.scatter(&places, 0, 1, Scatter::Add);
        complex.scatter(&places, 0, frit::Complex::new(1.0, -2.0), Scatter::Add);
        assert_elements(&narrow, expected().map(|count| count as u8));
        assert_elements(&complex.imag(), expected().map(|count| count as f64 * -2.0));
    });
}

#[test]
fn a_scatter_sees_the_old_values_and_no_other_array_sees_it() {
    on_each_device(|device| {
        let len = large(device);
        let mut x = positions(&[len], device);
        x.scatter(&x.flip(0), 0, x.clone(), Scatter::Overwrite);
        frit::eval(&x).unwrap();
        let before = x.clone();
        x.scatter(&vector(&[0, 0], device), 0, 5, Scatter::Add);
        assert_tabulates(&x, &[len], |i| (len - 1 - i + if i == 0 { 10 } else { 0 }) as i32);
        assert_elements(&before, (0..len as i32).rev());
    });
}

#[test]
fn a_small_scatter_is_made_in_place() {
    alone_on_each_device(|device| {
        let mut x = positions(&[MIB], device);
        let places = vector(&[5, -1], device);
        let extra = extra_bytes(device, || {
            (0..20).for_each(|_| x.scatter(&places, 0, 1, Scatter::Add));
            assert_elements(&x.take(&places, 0), [25, MIB as i32 + 19]);
        });
        assert!(extra < 1 << 14, "{extra} bytes");
    });
}

#[test]
fn bincount_counts_and_refuses_what_is_no_bin() {
    on_each_device(|device| {
        let x = vector(&[3i8, 0, 3], device);
        assert_elements(&x.bincount(0), [1, 0, 0, 2]);
        assert_elements(&x.bincount_weighted(&vector(&[0.5, 1.0, 2.0], device), 5), [1.0, 0.0, 0.0, 2.5, 0.0]);
        assert_elements(&x.slice(s![..0]).bincount(2), [0, 0]);
        assert_says(&(-&x).bincount(0).check().unwrap_err(), &["negative", "-3", "bincount"]);
        assert_says(&vector(&[u64::MAX], device).bincount(0).check().unwrap_err(), &["too large"]);
    });
}

fn bins_agree_with_their_edges<T: Float>(bins: usize, [low, high]: [f64; 2], device: &Device) {
    let edges = Array::<T>::zeros(0, device).histogram(bins, low..=high).1;
    let odd = vector(&[T::NAN, T::INFINITY, T::NEG_INFINITY], device);
    let x = Array::concat([edges.nextafter(T::INFINITY), edges.nextafter(T::NEG_INFINITY), edges.clone(), odd], 0);
    let bounds = edges.to_vec().unwrap();
    let mut expected = vec![0; bins];
    assert_eq!([bounds[0], bounds[bins]], [low.cast(), high.cast()]);
    for x in x.to_vec().unwrap().into_iter().filter(|x| (bounds[0]..=bounds[bins]).contains(x)) {
        expected[bounds[1..bins].partition_point(|&edge| edge <= x)] += 1;
    }
    assert_elements(&x.histogram(bins, low..=high).0, expected.clone());
    assert_elements(&x.histogram_between(&edges), expected);
}

#[test]
fn a_histogram_puts_the_neighbours_of_each_edge_on_the_right_side() {
    on_each_device(|device| {
        for (bins, range) in [(1, [0.0, 1.0]), (1000, [-0.3, 0.7]), (999, [1000.0, 1000.01]), (7, [-3e38, 3e38])] {
            bins_agree_with_their_edges::<f32>(bins, range, device);
            bins_agree_with_their_edges::<f64>(bins, range, device);
        }
        bins_agree_with_their_edges::<frit::f16>(100, [0.1, 7.0], device);
        let refused = Array::<f32>::zeros(3, device).histogram(4, 1.0..=1.0).0;
        assert_says(&refused.check().unwrap_err(), &["from 1 to 1", "4 bins"]);
    });
}

/// The numbers of values and of places for which a GPU adds floats in each of its ways.
fn counts_and_lengths(device: &Device) -> [(usize, usize); 13] {
    let many = sized(device, 300_007, 5003);
    let copied = sized(device, 1_000_003, 262_401);
    let crowded = if device.name().starts_with("cuda") { 16_000_003 } else { sized(device, 3_900_003, 101) };
    let tiled = sized(device, 2_200_003, 70_001);
    [
        (1, 8),
        (700, 9),
        (many, 8),
        (many, 1000),
        (many, many),
        (2000, 100_000),
        (1, 100_000),
        (copied, 2049),
        (crowded, 10_000),
        (crowded, 30_000),
        (crowded / 4, 30_000),
        (tiled, tiled),
        (tiled / 8, 4 * tiled - 32),
    ]
}

fn sums_are_accurate_at_every_scale<T: Float>(scales: &[f64], epsilon: f64, device: &Device) {
    for (count, len) in counts_and_lengths(device) {
        let mut rng = fastrand::Rng::with_seed(count as u64);
        let places: Vec<u32> = (0..count).map(|_| rng.u32(..len as u32)).collect();
        let value = |&place: &u32| ((rng.f64() - 0.3) * scales[place as usize % scales.len()]).cast();
        let values: Vec<T> = places.iter().map(value).collect();
        let add = || vector(&places, device).bincount_weighted(&vector(&values, device), len);
        let sums = add().to_vec().unwrap();
        assert_elements(&add(), sums.clone());

        let mut sent = vec![Vec::new(); len];
        places.iter().zip(&values).for_each(|(&place, value)| sent[place as usize].push(value.cast::<f64>()));
        for (sum, values) in sums.iter().zip(sent) {
            // One value, or any number of subnormal ones, must come out exactly.
            let magnitude: f64 = values.iter().map(|value| value.abs()).sum();
            let bound = magnitude * epsilon * values.len().saturating_sub(1) as f64;
            let error = sum.cast::<f64>() - values.iter().sum::<f64>();
            assert!(error.abs() <= bound, "{count} values in {len} places: {sum:?} for {} values", values.len());
        }
    }
}

#[test]
fn float_sums_are_the_same_in_every_run_and_keep_small_values_beside_large_ones() {
    on_each_device(|device| {
        sums_are_accurate_at_every_scale::<f32>(&[1e-43, 1.0, 1e30, 1e-20, 1e27], f32::EPSILON.into(), device);
        sums_are_accurate_at_every_scale::<f32>(&[1e-43], f32::EPSILON.into(), device);
        sums_are_accurate_at_every_scale::<f64>(&[1e-321, 1.0, 1e300, 1e-200, 1e296], f64::EPSILON, device);
    });
}

#[test]
fn a_few_tiny_values_among_many_are_kept() {
    on_each_device(|device| {
        let count = sized(device, 2_000_003, 20_003);
        for len in [count / 2, 20 * count] {
            // Every thousandth is tiny, and four of those meet in an odd place.
            let is_tiny = |i: usize| i.is_multiple_of(1000);
            let place = |i: usize| if is_tiny(i) { i / 4000 * 2 + 1 } else { i * 7919 % (len / 2) * 2 };
            let value = |i: usize| (i % 7 + 1) as f32 * if is_tiny(i) { 0.5f32.powi(100) } else { 1.0 };
            let places = tabulated(&[count], device, |i| place(i) as u32);
            let sums = places.bincount_weighted(&tabulated(&[count], device, value), len);
            let mut expected = vec![0.0; count / 1000];
            (0..count).filter(|&i| place(i) < count / 1000).for_each(|i| expected[place(i)] += value(i));
            assert_elements(&sums.slice(s![..count / 1000]), expected);
        }
    });
}

/// Adds small whole numbers to rows of zeros. Those for one element in every `period` are tiny, so all sums are exact.
fn check_with_tiny<T: Float>(indices: &[u32], [len, width]: [usize; 2], period: usize, device: &Device) {
    let place = |i: usize| indices[i / width] as usize * width + i % width;
    let value =
        |i: usize| ((i % 7) as f64 - 2.0) * if place(i).is_multiple_of(period) { 0.5f64.powi(100) } else { 1.0 };
    let mut expected = vec![0.0; len * width];
    (0..indices.len() * width).for_each(|i| expected[place(i)] += value(i));
    let values = tabulated(&[indices.len(), width], device, |i| value(i).cast::<T>());
    for mut x in [Array::zeros([len, width], device), tabulated(&[len, width], device, |_| 0.0.cast::<T>())] {
        x.scatter(&vector(indices, device), 0, &values, Scatter::Add);
        assert_elements(&x, expected.iter().map(|sum| sum.cast::<T>()));
    }
}

#[test]
fn short_rows_keep_their_columns_and_their_tiny_values_apart() {
    on_each_device(|device| {
        let count = sized(device, 400_003, 20_003);
        let mut rng = fastrand::Rng::with_seed(7);
        // A GPU lists a few tiny values, goes through all again for many, and takes the longer targets in pieces.
        for (len, period) in [(count / 4, 997), (count / 8, 5), (count * 2, 997), (count * 13, 5)] {
            let indices: Vec<u32> = (0..count).map(|_| rng.u32(..len as u32)).collect();
            check_with_tiny::<f32>(&indices, [len, 3], period, device);
            check_with_tiny::<f64>(&indices, [len, 2], period, device);
        }
    });
}

#[test]
fn float_sums_take_more_single_values_than_a_gpu_s_buckets_have_room_for() {
    on_each_device(|device| {
        let count = if device.name().starts_with("cuda") { 60_000_001 } else { 20_001 };
        let len = 2 * count;
        let place = |i: usize| i / 3 * 7919 % len;
        let value = |i: usize| (i % 7) as f64 - 2.0;
        let places = tabulated(&[count], device, |i| place(i) as u32);
        let sums = places.bincount_weighted(&tabulated(&[count], device, value), len);
        let mut expected = vec![0.0; len];
        (0..count).for_each(|i| expected[place(i)] += value(i));
        assert_elements(&sums, expected);
    });
}

#[test]
fn long_runs_of_one_place_are_summed_in_short_targets() {
    on_each_device(|device| {
        // A real GPU has the first sums in local memory, and the second in copies in global memory.
        for (count, len) in [(sized(device, 300_007, 60_007), 601), sized(device, (2_600_003, 20_001), (262_401, 2049))]
        {
            let indices: Vec<u32> = (0..count).map(|i| (i * len / count) as u32).collect();
            check_with_tiny::<f32>(&indices, [len, 1], 3, device);
            check_with_tiny::<f64>(&indices, [len, 1], 3, device);
        }
    });
}

#[test]
fn runs_of_any_length_keep_the_two_columns_of_a_short_target_apart() {
    on_each_device(|device| {
        for (count, len) in [(sized(device, 150_007, 30_007), 301), sized(device, (1_300_003, 10_001), (131_401, 1025))]
        {
            // A sub-group's lanes then have one place, or two, or many. Only the first column of some has tiny values.
            let mut rng = fastrand::Rng::with_seed(8);
            let runs = std::iter::repeat_with(|| std::iter::repeat_n(rng.u32(..len as u32), 1 << rng.u32(..9)));
            check_with_tiny::<f64>(&Vec::from_iter(runs.flatten().take(count)), [len, 2], 6, device);
        }
    });
}

#[test]
fn a_partition_takes_tiles_of_every_length() {
    on_each_device(|device| {
        let capabilities = device.capabilities();
        let work_items = (capabilities.compute_units * capabilities.sure_group_size) as usize;
        let mut rng = fastrand::Rng::with_seed(9);
        for steps in thinned(device, [2, 4, 8, 16, 12]) {
            let count = sized(device, steps * work_items, steps * 1024) - 3;
            let len = count / 2 + 3000;
            let indices: Vec<u32> = (0..count).map(|_| rng.u32(..len as u32)).collect();
            check_with_tiny::<f32>(&indices, [len, 1], 101, device);
        }
    });
}

#[test]
fn copies_of_the_sums_leave_a_negative_zero_that_nothing_changes() {
    on_each_device(|device| {
        let places = tabulated(&[sized(device, 200_000, 2000)], device, |_| 1u32);
        let old = frit::Complex::new(-0.0f64, -0.0);
        for how in [Scatter::Add, Scatter::AddUnordered] {
            let mut x = Array::full(2, old, device);
            x.scatter(&places, 0, frit::Complex::new(-0.0, 0.0), how);
            assert_elements(&x.real(), [-0.0, -0.0]);
            assert_elements(&x.imag(), [-0.0, 0.0]);
        }
    });
}

/// Adds `count` values at their places to `x`, and in turn to `expected`, which starts as its elements.
fn check_added<T: Element + std::ops::AddAssign>(
    mut x: Array<T>,
    mut expected: Vec<T>,
    count: usize,
    place: impl Fn(usize) -> usize,
    value: impl Fn(usize) -> T,
    device: &Device,
) {
    let places = tabulated(&[count], device, |i| place(i) as u32);
    x.scatter(&places, 0, tabulated(&[count], device, &value), Scatter::Add);
    (0..count).for_each(|i| expected[place(i)] += value(i));
    assert_elements(&x, expected);
}

#[test]
fn infinities_and_nans_are_kept_among_many_tiny_values() {
    const INFINITY: f32 = f32::INFINITY;
    let odd =
        [[INFINITY, 1.0], [-INFINITY, -0.0], [INFINITY, -INFINITY], [-f32::NAN, 1e-40], [-0.0, -0.0], [0.0, -0.0]];
    on_each_device(|device| {
        let count = sized(device, 2_000_000, 40_000);
        for len in [100, count / 4, 20 * count] {
            // The first places get only the odd pairs, and nearly all other values are tiny beside one.
            let place = |i: usize| if i < 2 * odd.len() { i / 2 } else { odd.len() + i * 7919 % (len - odd.len()) };
            let value = |i: usize| odd.get(i / 2).map_or(0.5f32.powi(100), |pair| pair[i % 2]);
            let x = Array::full(len, -0.0, device);
            let expected = vec![-0.0; len];
            check_added(x, expected, count, place, value, device);
        }
    });
}

#[test]
fn a_gpu_s_sums_in_fixed_point_do_not_depend_on_the_order_of_the_values() {
    on_each_device(|device| {
        if device.name().starts_with("host") {
            return;
        }
        let count = sized(device, 1_000_003, 5003);
        let mut rng = fastrand::Rng::with_seed(2);
        let values = tabulated(&[count], device, |_| (rng.f32() - 0.5) * (rng.f32() * 30.0).exp());
        for stride in [1, 512] {
            let places = tabulated(&[count], device, |_| rng.u32(..256) * stride);
            let backwards = places.flip(0).bincount_weighted(&values.flip(0), 0);
            assert_elements(&places.bincount_weighted(&values, 0), backwards.to_vec().unwrap());
        }
    });
}

#[test]
fn float_sums_take_crowded_sorted_and_strided_places_in_long_targets() {
    on_each_device(|device| {
        // A real GPU then has more tiles, and more buckets, than a work-group has work-items.
        let count = if device.name().starts_with("cuda") { 30_000_001 } else { 20_001 };
        let len = 2 * count - 1;
        let patterns: [&dyn Fn(usize) -> usize; 3] = [&|i| len - 1 - i % 1000, &|i| i / 3 * 5, &|i| i * 4096 % len];
        let value = |i: usize| (i % 7) as f64 - 2.0 + if i.is_multiple_of(5) { 0.5f64.powi(30) } else { 0.0 };
        for place in patterns {
            let expected = vec![1.0; len];
            let x = vector(&expected, device);
            check_added(x, expected, count, place, value, device);
        }
    });
}

#[test]
fn float_sums_take_places_whose_hashes_crowd_in_a_sparse_target() {
    on_each_device(|device| {
        // Multiples of a Fibonacci number have nearly the same hash, so a GPU needs several rounds for them.
        let stride = 32 * sized(device, 6765, 233);
        let rows = 100;
        let place = |i: usize| i / 32 % rows * stride + i % 32;
        let value = |i: usize| (i % 7) as f64 - 2.0 + if i.is_multiple_of(5) { 0.5f64.powi(30) } else { 0.0 };
        let count = 2 * 32 * rows;
        let expected = vec![1.0; rows * stride];
        let x = vector(&expected, device);
        check_added(x, expected, count, place, value, device);
    });
}

#[test]
fn a_sparse_float_sum_reads_the_old_elements_and_keeps_subnormal_ones() {
    on_each_device(|device| {
        let len = 100_000;
        let tiny = |i: usize| f32::from_bits(i as u32 + 1);
        let mut x = tabulated(&[len], device, tiny);
        let copy = x.clone();
        let places = tabulated(&[100], device, |i| 99 - i as u32);
        x.scatter(&places, 0, x.slice(s![..100]), Scatter::Add);
        x.scatter(&places, 0, x.slice(s![..100]), Scatter::Add);
        assert_tabulates(&x, &[len], |i| if i < 100 { 2.0 * (tiny(i) + tiny(99 - i)) } else { tiny(i) });
        assert_tabulates(&copy, &[len], tiny);
    });
}

#[test]
fn float_sums_follow_ieee_for_zeros_infinities_and_nans() {
    const INFINITY: f32 = f32::INFINITY;
    let pairs = [
        [-0.0, -0.0],
        [0.0, -0.0],
        [3.0, -3.0],
        [INFINITY, 1.0],
        [-INFINITY, -INFINITY],
        [INFINITY, -INFINITY],
        [f32::NAN, INFINITY],
        [f32::MAX, f32::MAX],
    ];
    on_each_device(|device| {
        for (count, len) in [(16, 9), (3000, 9), (3000, 5000), (3000, 100_000)] {
            for (start, how) in [(-0.0, Scatter::Add), (1.0, Scatter::Add), (1.0, Scatter::AddUnordered)] {
                let places = tabulated(&[count], device, |i| i as u32 / 2 % 8);
                let values = tabulated(&[count], device, |i| pairs.get(i / 2).map_or(-0.0, |pair| pair[i % 2]));
                let mut x = Array::full(len, start, device);
                x.scatter(&places, 0, values, how);
                assert_tabulates(&x, &[len], |i| pairs.get(i).map_or(start, |[a, b]| start + a + b));
            }
        }
    });
}

#[test]
fn complex_sums_keep_their_parts_apart() {
    on_each_device(|device| {
        for (count, len) in thinned(device, counts_and_lengths(device)) {
            // Few of the places are used, so that values meet in a sparse target too.
            let mut rng = fastrand::Rng::with_seed(len as u64);
            let places: Vec<u32> = (0..count).map(|_| (rng.usize(..count.div_ceil(3)) * 7 % len) as u32).collect();
            let mut value = || frit::Complex::new(f32::from(rng.i8(..)), f32::from(rng.i8(..)) * f32::from_bits(1));
            let values: Vec<_> = places.iter().map(|_| value()).collect();
            let mut expected: Vec<_> = (0..len).map(|_| value()).collect();
            let mut x = vector(&expected, device);
            x.scatter(&vector(&places, device), 0, vector(&values, device), Scatter::Add);
            places.iter().zip(&values).for_each(|(&place, value)| expected[place as usize] += value);
            assert_elements(&x, expected);
        }
    });
}

#[test]
fn float_sums_compute_their_operands_and_check_their_indices() {
    on_each_device(|device| {
        let shape = [7, 143];
        let count = shape[0] * shape[1];
        let numbers = tabulated(&shape, device, |i| i as i32);
        for len in [9, 3001, 100_000] {
            let mut x = positions(&[len], device).cast::<f32>() + 0.5;
            let values = (&numbers + 1).cast::<f32>();
            x.scatter(&((&numbers & 7) - 4), 0, &values, Scatter::Add);
            let mut expected: Vec<f32> = (0..len).map(|place| place as f32 + 0.5).collect();
            (0..count).for_each(|i| expected[(len + i % 8 - 4) % len] += (i + 1) as f32);
            assert_elements(&x, expected);

            x.scatter(&(&numbers + (len as i32 + 1 - count as i32)), 0, &values, Scatter::Add);
            assert!(x.check().is_err());
        }
    });
}

#[test]
fn a_gpu_s_float_sums_keep_what_is_left_when_large_values_cancel() {
    on_each_device(|device| {
        if device.name().starts_with("host") {
            return;
        }
        for len in [3, 5000, 100_000] {
            let places = vector(&[0, 0, 0, 1, 1, 2, 2, 2], device);
            let values = [1e300, -1e-300, -1e300, -1e300, 1e300f64.next_down(), f64::MAX, f64::MAX, f64::MIN];
            let sums = places.slice(s![..5]).bincount_weighted(&vector(&values[..5], device), len);
            assert_elements(&sums.slice(s![..2]), [-1e-300, values[3] + values[4]]);
            let sums = places.bincount_weighted(&vector(&values, device), len);
            assert_elements(&sums.slice(s![2..3]), [f64::MAX]);
        }
    });
}

#[test]
fn a_sparse_float_scatter_is_made_in_place() {
    alone_on_each_device(|device| {
        let mut x = positions(&[MIB], device).cast::<f32>();
        let places = vector(&[5, -1, 5], device);
        frit::eval(&x).unwrap();
        let extra = extra_bytes(device, || {
            (0..20).for_each(|_| x.scatter(&places, 0, 1.0, Scatter::Add));
            assert_elements(&x.take(&places, 0), [45.0, MIB as f32 + 19.0, 45.0]);
        });
        assert!(extra < 1 << 15, "{extra} bytes");
    });
}
