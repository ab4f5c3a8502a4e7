//! Sorts of long rows, and what is built on them.

use std::cmp::Ordering;

use frit::prelude::*;

use crate::harness::*;

fn order<T: Ordered>(a: &T, b: &T) -> Ordering {
    a.partial_cmp(b).unwrap_or_else(|| a.ne(a).cmp(&b.ne(b)))
}

/// Elements of any bits, of which a third are one of these.
fn sorts_stably<T: Ordered + bytemuck::Pod>([rows, len]: [usize; 2], frequent: &[T], device: &Device) {
    let mut rng = fastrand::Rng::with_seed(len as u64);
    let x = tabulated(&[rows, len], device, |_| match rng.u8(..3) {
        0 => frequent[rng.usize(..frequent.len())],
        _ => bytemuck::pod_read_unaligned::<T>(&rng.u64(..).to_ne_bytes()[..size_of::<T>()]),
    });
    sorts_and_selects(&x);
}

fn sorts_and_selects<T: Ordered + bytemuck::Pod>(x: &Array<T>) {
    let [rows, len] = x.shape().unwrap()[..] else { unreachable!() };
    let elements = x.to_vec().unwrap();
    let sorted = |descending: bool| -> Vec<usize> {
        let mut places: Vec<usize> = (0..rows * len).collect();
        let compare = |&i: &usize, &j: &usize| {
            if descending { order(&elements[j], &elements[i]) } else { order(&elements[i], &elements[j]) }
        };
        places.chunks_mut(len).for_each(|row| row.sort_by(compare));
        places
    };
    let up = sorted(false);
    let down = sorted(true);
    let k = len.min(5);
    let bits = |elements: Vec<T>| bytemuck::cast_slice::<T, u8>(&elements).to_vec();
    assert!(bits(x.sort(1).to_vec().unwrap()) == bits(up.iter().map(|&place| elements[place]).collect()));
    assert_elements(&x.transpose().argsort_descending(0).transpose(), down.iter().map(|place| (place % len) as i64));
    for ranks in [vec![0], vec![len / 2], vec![len - 1, len / 7, len / 7], (0..len).step_by(len.div_ceil(11)).collect()]
    {
        let signed: Vec<isize> = ranks.iter().map(|&rank| rank as isize - len as isize).collect();
        let values = x.partition(&signed, 1).to_vec().unwrap();
        let positions = x.argpartition(&signed, 1).to_vec().unwrap();
        let mut cuts: Vec<usize> = ranks.iter().flat_map(|&rank| [rank, rank + 1]).chain([0, len]).collect();
        cuts.sort_unstable();
        // Between two ranks are the elements that a sort has there.
        for (row, pair) in (0..rows).flat_map(|row| cuts.windows(2).map(move |pair| (row, pair))) {
            let part = row * len + pair[0]..row * len + pair[1];
            let mut own = values[part.clone()].to_vec();
            own.sort_by(order);
            let expected = up[part.clone()].iter().map(|&place| elements[place]);
            assert!(
                own.iter()
                    .zip(expected)
                    .all(|(a, b)| order(a, &b).is_eq() && (own.len() > 1 || bits(vec![*a]) == bits(vec![b])))
            );
            let mut own: Vec<usize> =
                positions[part.clone()].iter().map(|&position| row * len + position as usize).collect();
            own.sort_by(|&i, &j| order(&elements[i], &elements[j]).then(i.cmp(&j)));
            assert!(own == up[part], "{len} elements at {ranks:?}");
        }
    }
    assert_elements(&x.top_k(k, -1).1, down.chunks(len).flat_map(|row| &row[..k]).map(|place| (place % len) as i64));
}

#[test]
fn sorts_are_stable_and_keep_every_bit() {
    on_each_device(|device| {
        for shape in thinned(device, [[3, 1], [41, 7], [3, 256], [3, 257], [2, sized(device, 300_007, 9001)]]) {
            sorts_stably(shape, &[0.0f32, -0.0, f32::NAN, -f32::NAN, f32::NEG_INFINITY], device);
            sorts_stably(shape, &[i64::MIN, -1, i64::MAX], device);
        }
        sorts_stably([2, 5003], &[0.0f64, -0.0, f64::INFINITY], device);
        sorts_stably([2, 5003], &[frit::f16::NEG_ZERO, frit::f16::NAN], device);
        sorts_stably([2, 5003], &[0u8, 255], device);
    });
}

#[test]
fn the_host_sorts_and_selects_rows_of_every_length_and_pattern() {
    on_each_device(|device| {
        if !frit_runtime::testing::is_machine_code(device.name()) {
            return;
        }
        for len in (1..=70).chain([127, 128, 129, 255, 256, 257, 300, 1025, 4097]) {
            sorts_stably([2, len], &[0.0f64, -0.0, f64::NAN, -f64::NAN, f64::MAX], device);
            sorts_stably([2, len], &[u32::MAX, 0], device);
            sorts_stably([2, len], &[frit::bf16::NEG_ZERO, frit::bf16::NAN], device);
            sorts_stably([2, len], &[i8::MIN, i8::MAX], device);
        }
        // Neighbours that differ only in their last bits are ties once a position is packed below them.
        let patterns: [fn(u64) -> u64; 6] = [
            |_| 7,
            |i| i,
            |i| !i,
            |i| i % 3 * (u64::MAX / 2) - i % 3 * (i * 31 % 5),
            |i| (u64::from(i % 1000 == 999) << 63) | (i * 7919 % 1009),
            |i| i % 64,
        ];
        for (pattern, len) in patterns.into_iter().flat_map(|pattern| [700, 5000, 150_000].map(|len| (pattern, len))) {
            let x = tabulated(&[1, len], device, |i| pattern(i as u64));
            sorts_and_selects(&x);
            sorts_and_selects(&x.cast::<f32>());
        }
    });
}

#[test]
fn a_sort_by_several_keys_goes_by_each_among_the_equals_of_the_next() {
    on_each_device(|device| {
        let [major, minor] = [5, 7].map(|period| tabulated(&[350], device, |i| (i % period) as i16));
        let order = major.argsort_from(&minor.argsort(0), 0);
        let mut expected: Vec<i64> = (0..350).collect();
        expected.sort_by_key(|i| (i % 5, i % 7));
        assert_elements(&order, expected);
        assert_says(&major.partition(&[350], 0).check().unwrap_err(), &["rank 350", "partition"]);
    });
}

#[test]
fn the_top_of_a_row_of_least_values_is_its_start() {
    on_each_device(|device| {
        let mut x = Array::full(1001, i32::MIN, device);
        x.assign(s![-1], 0);
        assert_elements(&x.top_k(3, 0).1, [1000, 0, 1]);
        assert_says(&x.top_k(1002, 0).0.check().unwrap_err(), &["fewer than 1002", "top_k"]);
    });
}

#[test]
fn a_search_is_one_kernel() {
    alone_on_each_device(|device| {
        let sorted = tabulated(&[100_003], device, |i| (i / 2 * 3) as i32);
        let values = positions(&[150_010], device);
        let places = sorted.searchsorted(&values, Side::Right);
        assert_eq!(launches(device, || frit::eval(&places).unwrap()), 1);
        assert_tabulates(&places, &[150_010], |i| (i / 3 * 2 + 2).min(100_003) as i64);
    });
}

#[test]
fn unique_keeps_nans_apart_and_zeros_together() {
    on_each_device(|device| {
        let found = Array::from_slice(&[2.0f32, f32::NAN, -0.0, 2.0, 0.0, f32::NAN], [2, 3], device).unique_all();
        assert_elements(&found.values, [-0.0, 2.0, f32::NAN, f32::NAN]);
        assert_elements(&found.indices, [2, 0, 1, 5]);
        assert_tabulates(&found.inverse_indices, &[2, 3], |i| [1, 2, 0, 1, 0, 3][i]);
        assert_elements(&found.counts, [2, 2, 1, 1]);
        assert_elements(&Array::<u8>::zeros([0, 3], device).unique_counts().1, []);
    });
}

#[test]
fn the_host_sorts_many_rows_in_little_more_than_the_result_s_memory() {
    alone_on_each_device(|device| {
        if !frit_runtime::testing::is_machine_code(device.name()) {
            return;
        }
        let rows = 16_001;
        let len = 541;
        let x = tabulated(&[rows + 1, len], device, |i| (len - 1 - (i + i / len) % len) as f64).slice(s![1..]);
        let order = x.argsort(1);
        let extra = extra_bytes(device, || frit::eval(&order).unwrap());
        assert!(extra <= 8 * rows * len * 8 / 5, "{extra} bytes");
        assert_tabulates(&order, &[rows, len], |i| ((2 * len - 1 - i % len - (i / len + 1) % len) % len) as i64);
    });
}
