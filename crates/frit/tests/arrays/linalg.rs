//! Factorisations, by multiplying their factors out: of single matrices, which a library takes, and of stacks, which kernels do.

use frit::Error;
use frit::linalg::{self, Columns};
use frit::prelude::*;

use crate::harness::{assert_close, noise, on_each_device, thinned, vector};

const SHAPES: [&[usize]; 2] = [&[20, 20], &[40, 3, 3]];

fn positive(shape: &[usize], device: &Device) -> Array<f64> {
    let a = noise(1, shape, device);
    a.matmul(&a.matrix_transpose()) + identity(shape, device)
}

fn identity(shape: &[usize], device: &Device) -> Array<f64> {
    let places = Array::<i32>::arange(0, shape[1] as i32, 1, device);
    places.eq(places.slice(s![.., NewAxis])).cast::<f64>().broadcast_to(shape)
}

#[test]
fn solutions_and_inverses_multiply_back() {
    on_each_device(|device| {
        for shape in SHAPES {
            let a = positive(shape, device);
            let b = noise(2, shape, device);
            assert_close(&a.matmul(&linalg::solve(&a, &b)), &b, 1e-13);
            assert_close(&a.matmul(&linalg::inv(&a)), &identity(shape, device), 1e-13);
            assert_close(&linalg::pinv(&a, None), &linalg::matrix_power(&a, -1), 1e-13);
        }
    });
}

#[test]
fn factors_multiply_back() {
    on_each_device(|device| {
        for shape in thinned(device, SHAPES) {
            let a = positive(shape, device);
            let lower = linalg::cholesky(&a);
            assert_close(&lower.matmul(&lower.matrix_transpose()), &a, 1e-14);
            let qr = linalg::qr(&a, Columns::Thin);
            assert_close(&qr.q.matmul(&qr.r), &a, 1e-14);
            let svd = linalg::svd(&a, Columns::Full);
            assert_close(&(svd.u * svd.s.slice(s![..., NewAxis, ..])).matmul(&svd.vh), &a, 1e-13);
            let eigh = linalg::eigh(&a);
            assert_close(&a.matmul(&eigh.vectors), &(&eigh.vectors * eigh.values.slice(s![..., NewAxis, ..])), 1e-13);
            assert_close(&linalg::det(&a), &eigh.values.prod(-1), 1e-12);
        }
    });
}

#[test]
fn least_squares_fit_a_line() {
    on_each_device(|device| {
        let a = Array::from_slice(&[1.0, 0.0, 1.0, 1.0, 1.0, 2.0], [3, 2], device);
        let fit = linalg::lstsq(&a, &vector(&[0.0, 3.0, 3.0], device), None);
        assert_close(&fit.solution, &vector(&[0.5, 1.5], device), 1e-14);
        assert_eq!(fit.rank.item().unwrap(), 2);
    });
}

#[test]
fn a_matrix_without_factors_is_a_typed_error_of_the_read() {
    on_each_device(|device| {
        for shape in SHAPES {
            let ones = Array::<f64>::ones(shape, device);
            assert!(matches!((linalg::inv(&ones) + 1.0).to_vec(), Err(Error::Singular(_))));
            assert!(matches!(linalg::cholesky(&-ones).to_vec(), Err(Error::Indefinite(_))));
        }
    });
}

#[test]
fn a_captured_loop_of_solves_is_the_plain_one() {
    on_each_device(|device| {
        let a = positive(SHAPES[1], device);
        let step = |x: Array<f64>| linalg::solve(&a, &x).tanh();
        let x = noise(3, SHAPES[1], device);
        assert_close(&frit::capture(step).repeat(3, x.clone()).unwrap(), &step(step(step(x))), 1e-13);
    });
}
