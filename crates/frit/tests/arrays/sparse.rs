//! Sparse matrices, against dense ones.

use frit::prelude::*;
use frit::sparse::Csr;

use crate::harness::{assert_elements, assert_says, on_each_device, positions, tabulated, vector};

/// Some rows are empty, and one is full.
fn scattered(device: &Device) -> Array<i32> {
    let is_entry = |row: usize, column: usize| row == 7 || (!row.is_multiple_of(3) && (row * column) % 11 == 1);
    tabulated(&[50, 300], device, |place| if is_entry(place / 300, place % 300) { place as i32 % 19 - 9 } else { 0 })
}

#[test]
fn products_are_those_of_the_dense_matrix() {
    on_each_device(|device| {
        let dense = scattered(device);
        let sparse = Csr::from_dense(&dense).unwrap();
        for x in [positions(&[300], device), positions(&[300, 5], device)] {
            assert_elements(&(&sparse * 3).matmul(&x), (3 * dense.matmul(&x)).to_vec().unwrap());
        }
        assert_elements(&sparse.transpose().unwrap().to_dense(), dense.matrix_transpose().to_vec().unwrap());
    });
}

#[test]
fn a_captured_loop_of_products_is_the_plain_one() {
    on_each_device(|device| {
        let sparse = Csr::from_dense(&scattered(device).slice(s![.., ..50])).unwrap();
        let step = |x: Array<i32>| sparse.matmul(&x) + 1;
        let x = positions(&[50], device);
        assert_elements(&frit::capture(step).repeat(3, x.clone()).unwrap(), step(step(step(x))).to_vec().unwrap());
    });
}

#[test]
fn triplets_at_one_place_are_added() {
    on_each_device(|device| {
        let [rows, columns, values] = [[1, 0, 1], [2, 0, 2], [5, 7, 1]].map(|each| vector(&each, device));
        assert_elements(&Csr::from_triplets([2, 3], &rows, &columns, &values).unwrap().to_dense(), [7, 0, 0, 0, 0, 6]);
    });
}

#[test]
fn bad_structure_is_refused() {
    on_each_device(|device| {
        let values = vector(&[1.0f32, 2.0], device);
        for (starts, columns) in [([0, 1, 2], [0, 3]), ([0, 1, 2], [-1, 0]), ([0, 3, 2], [0, 1]), ([0, 1, 9], [0, 1])] {
            let error =
                Csr::from_parts([2, 3], &vector(&starts, device), &vector(&columns, device), &values).err().unwrap();
            assert_says(&error, &["from_parts"]);
        }
    });
}
