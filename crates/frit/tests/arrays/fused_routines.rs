//! Short maps before and after a routine fuse into its kernels, and change no bit.

use frit::prelude::*;
use frit::{Complex, f16};

use crate::harness::*;

/// Holds `after(routine(before()))` against the same in three evaluations. Fused, it takes just the routine's launches.
fn check<T: Element, U: Element, V: Element>(
    before: impl Fn() -> Array<T>,
    routine: impl Fn(&Array<T>) -> Array<U>,
    after: impl Fn(Array<U>) -> Array<V>,
) {
    let operand = before();
    frit::eval(&operand).unwrap();
    let result = routine(&operand);
    let bare = frit::explain(&result).unwrap().kernels();
    frit::eval(&result).unwrap();
    let expected = after(result).to_vec().unwrap();

    let fused = after(routine(&before()));
    let explanation = frit::explain(&fused).unwrap();
    assert_eq!(explanation.kernels(), bare, "{explanation}");
    assert_elements(&fused, expected);
}

/// Scattered small numbers of both signs, and a row of the same.
fn operands(shape: &[usize], device: &Device) -> [Array<f32>; 2] {
    [shape, &shape[shape.len() - 1..]].map(|shape| tabulated(shape, device, |i| (i * 7919 % 211) as f32 / 7.0 - 15.0))
}

#[test]
fn scans_take_operands_and_epilogues() {
    on_each_device(|device| {
        let long = sized(device, 70_000, 9000);
        let cases: [(&[usize], isize); 6] =
            [(&[long], 0), (&[5, 1001], 1), (&[3, 512], 1), (&[40, 7], 1), (&[3, 100, 21], 1), (&[20, 33], 0)];
        for (shape, axis) in thinned(device, cases) {
            let [x, row] = operands(shape, device);
            check(|| &x * &row + 1.0, |x| x.cumulative_sum(axis), |sums| sums / &x - &row);
        }
        let [x, row] = operands(&[4, 600], device);
        check(|| x.gt(&row), |x| x.cumulative_sum(1), |counts| counts.cast::<u8>() - 1);
        check(|| x.flip(1) * 0.5, |x| x.cumulative_sum(1), |sums| sums.cast::<f16>());
        check(|| (&x * 0.01).cast::<Complex<f32>>() + Complex::new(0.0, 1.0), |z| z.cumulative_prod(1), |z| z.imag());
    });
}

#[test]
fn sorts_without_a_library_take_operands_and_epilogues() {
    on_each_device(|device| {
        // No library sorts long rows of narrow elements.
        let [x, row] = operands(&[2, 3000], device);
        check(|| (&x * 5.0).cast::<i8>(), |x| x.sort_descending(1), |sorted| sorted.cast::<f32>() * &row);
        check(|| (&x / &row).cast::<f16>(), |x| x.sort(1), |sorted| -sorted);
        check(|| x.lt(3.0), |x| x.sort(1), |sorted| sorted.select(&x, &row));
        if device.capabilities().has_sort_library {
            return;
        }
        for shape in [[50, 5], [9, 100], [3, 700], [1, sized(device, 100_000, 5000)]] {
            let [x, row] = operands(&shape, device);
            check(|| (&x - &row * 0.3).abs(), |x| x.sort(1), |sorted| sorted * &row);
            check(|| -&x, |x| x.argsort(1), |positions| positions.cast::<f32>() + &x);
        }
    });
}

#[test]
fn a_sort_in_batches_finds_each_batchs_rows_in_what_is_fused() {
    on_each_device(|device| {
        let [x, row] = operands(&sized(device, [1031, 8200], [3, 300]), device);
        check(|| (&x * &row).cast::<i16>(), |x| x.sort(1), |sorted| sorted.cast::<f32>() + &x);
    });
}

#[test]
fn products_without_a_library_take_operands_and_epilogues() {
    on_each_device(|device| {
        let integers = |shape: &[usize]| tabulated(shape, device, |i| (i * 31 % 17) as i32 - 8);
        let [left, stack, right, bias] = [&[70, 45][..], &[3, 70, 45], &[45, 50], &[50]].map(integers);
        let rectified = |product: Array<i32>| (product + &bias).maximum(0);
        check(|| &left + 1, |left| left.matmul(&right), rectified);
        check(|| &right * 3 + 1, |right| left.matmul(right), rectified);
        check(|| &stack + 1, |stack| stack.matmul(&right), rectified);
        check(|| &right + 1, |right| stack.matmul(right), rectified);
        check(|| &left + 1, |left| left.matmul(&left.transpose()), |product| product.cast::<f64>() * 0.5);
    });
}

#[test]
fn a_layer_of_a_network_is_one_kernel_on_the_host() {
    on_each_device(|device| {
        if device.capabilities().has_quick_products {
            let [x, bias] = operands(&[70, 50], device);
            let [weights, _] = operands(&[50, 50], device);
            check(|| &x * 0.01, |x| x.matmul(&weights.transpose()), |product| (product + &bias).tanh());
        }
    });
}

#[test]
fn a_result_that_is_needed_elsewhere_too_is_stored() {
    on_each_device(|device| {
        let x = positions(&[1000], device).cast::<i64>();
        let sums = (&x * 2).cumulative_sum(0);
        let differences = &sums - sums.roll(1, 0);
        assert_tabulates(&differences, &[1000], |i| if i == 0 { -999_000 } else { 2 * i as i64 });
        let picked = x.take(&vector(&[3i32, 1000], device), 0).cumulative_sum(0) + 1;
        assert_says(&picked.to_vec().unwrap_err(), &["1000"]);
    });
}
