//! Matrix products: every layout and edge, their precision, and which of them fuse.

use frit::prelude::*;

use crate::harness::*;

fn multiplies<T: Numeric>([batch, rows, depth, columns]: [usize; 4], device: &Device) {
    let mut rng = fastrand::Rng::with_seed(depth as u64);
    let [a, b] = [[batch, rows, depth], [1, depth, columns]].map(|shape| tabulated(&shape, device, |_| rng.i32(-3..4)));
    let left = a.to_vec().unwrap();
    let right = b.to_vec().unwrap();
    let sum =
        |i: usize| (0..depth).map(|k| left[i / columns * depth + k] * right[k * columns + i % columns]).sum::<i32>();
    let expected = tabulated(&[batch, rows, columns], device, sum).cast::<T>().to_vec().unwrap();
    let stored = |x: &Array<i32>, layout| {
        let whole = [x.clone(), x.matrix_transpose(), x.pad([(0, 0), (1, 0), (1, 2)], 9)][layout as usize].cast::<T>();
        frit::eval(&whole).unwrap();
        [whole.clone(), whole.matrix_transpose(), whole.slice(s![.., 1.., 1..-2])][layout as usize].clone()
    };
    for (first, second) in [(0, 0), (1, 0), (2, 1), (1, 2)] {
        assert!(
            stored(&a, first).matmul(&stored(&b, second)).to_vec().unwrap() == expected,
            "{} {first} {second}",
            T::DTYPE
        );
    }
}

#[test]
fn products_are_right_in_each_type_and_layout() {
    on_each_device(|device| {
        for sizes in thinned(
            device,
            [[2, 3, 0, 2], [1, 1, 1, 1], [3, 33, 41, 35], sized(device, [2, 1031, 67, 1153], [2, 131, 17, 130])],
        ) {
            multiplies::<f32>(sizes, device);
        }
        // Several slabs and tiles, a narrow factor, and a product for the host's library.
        for sizes in [[1, 201, 523, 397], [1, 150, 270, 7], [1, 385, 390, 401]] {
            let sizes = sized(device, sizes, [1, 20, 270, 7]);
            multiplies::<f32>(sizes, device);
            multiplies::<f64>(sizes, device);
        }
        // Few results of a great depth, which is shared out with a rest or without, and a tall factor by a tiny one.
        for sizes in [[1, 3, 5003, 4], [1, 9, 4096, 21], [1, 33, 4103, 6], [1, 5001, 3, 3]] {
            multiplies::<f64>(sized(device, sizes, [1, 3, 70, 4]), device);
        }
        let sizes = [2, 37, 45, 29];
        multiplies::<f64>(sizes, device);
        multiplies::<frit::f16>(sizes, device);
        multiplies::<frit::bf16>(sizes, device);
        multiplies::<u8>(sizes, device);
        multiplies::<i64>(sizes, device);
        multiplies::<frit::Complex<f32>>(sizes, device);
    });
}

#[test]
fn a_matrix_times_its_own_transpose_is_that_by_a_copy() {
    on_each_device(|device| {
        let shape = sized(device, [2, 401, 450], [2, 21, 30]);
        let x = tabulated(&shape, device, |i| (i * i % 7) as f32);
        let copy = tabulated(&shape, device, |i| (i * i % 7) as f32);
        assert_elements(&x.matmul(&x.matrix_transpose()), x.matmul(&copy.matrix_transpose()).to_vec().unwrap());
        assert_elements(&x.matrix_transpose().matmul(&x), x.matrix_transpose().matmul(&copy).to_vec().unwrap());
    });
}

#[test]
fn every_digit_of_an_f32_counts() {
    on_each_device(|device| {
        let side = sized(device, 512, 64);
        let x = frit::Random::new(4, device).normal::<f32>([side, side]);
        assert_elements(&x.matmul(&Array::eye([side, side], 0, device)), x.to_vec().unwrap());
    });
}

#[test]
fn transposed_factors_are_not_copied_and_thin_products_fuse() {
    alone_on_each_device(|device| {
        let a = tabulated(&[100, 120], device, |i| (i % 5) as f32);
        let square = a.transpose().matmul(&a);
        let v = a.slice(s![0]);
        assert_eq!(
            extra_bytes(device, || assert_eq!(launches(device, || frit::eval(&square).unwrap()), 1)),
            120 * 120 * 4
        );
        assert_eq!(explained((a.matmul(&(&v + 1.0)) * 2.0).exp()).kernels, 1);
        assert_eq!(explained(a.reshape([-1, 4, 4]).matmul(&a.slice(s![..4, ..4])) + 1.0).kernels, 1);
    });
}

#[test]
fn vectors_tensors_and_mistakes() {
    on_each_device(|device| {
        let m = positions(&[2, 3], device);
        let v = positions(&[3], device);
        let cube = positions(&[3, 4, 2], device);
        assert_tabulates(&m.matmul(&v), &[2], |i| [5, 14][i]);
        assert_tabulates(&v.matmul(&m.transpose()), &[2], |i| [5, 14][i]);
        assert_tabulates(&v.matmul(&v), &[], |_| 5);
        assert_elements(&m.vecdot(&v, -1), [5, 14]);
        assert_tabulates(&cube.tensordot(&m, [2, 0], [0, 1]), &[4], |i| 164 + 30 * i as i32);
        assert_tabulates(&v.tensordot(&v, (), ()), &[3, 3], |i| (i / 3 * (i % 3)) as i32);
        assert_says(&m.matmul(&m).check().unwrap_err(), &["[2, 3] and [2, 3]", "matmul", "products.rs"]);
        assert_says(&v.matmul(&v.sum(..).cast()).check().unwrap_err(), &["[3] and []"]);
        assert_says(&m.vecdot(&v.slice(s![..1]), -1).check().unwrap_err(), &["[2, 3] and [1]"]);
        assert_says(&cube.tensordot(&m, 0, 0).check().unwrap_err(), &["[3, 4, 2]", "tensordot"]);
    });
}
