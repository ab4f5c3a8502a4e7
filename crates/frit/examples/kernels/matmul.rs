//! A matrix product. A work-group computes one square of it, from squares of the factors in local memory.

use frit::prelude::*;

/// An element of a matrix, and zero outside it.
#[frit::func]
fn padded<T: Float>(matrix: &View<T, 2>, row: usize, column: usize) -> T {
    let [rows, columns] = matrix.shape();
    if row < rows && column < columns { matrix[[row, column]] } else { T::ZERO }
}

/// `product = a b`
#[frit::kernel(local_size = [TILE, TILE])]
pub fn matmul<T: Float, const TILE: usize>(a: &View<T, 2>, b: &View<T, 2>, product: &mut View<T, 2>) {
    let a_tile = local::<[[T; TILE]; TILE]>();
    let b_tile = local::<[[T; TILE]; TILE]>();
    let x = local_id(0);
    let y = local_id(1);
    let column = global_id(0);
    let row = global_id(1);
    let mut sum = T::ZERO;
    for first in (0..a.shape()[1]).step_by(TILE) {
        a_tile[y][x] = padded(a, row, first + x);
        b_tile[y][x] = padded(b, first + y, column);
        barrier();
        for k in 0..TILE {
            sum = a_tile[y][k].mul_add(b_tile[k][x], sum);
        }
        barrier();
    }
    if row < product.shape()[0] && column < product.shape()[1] {
        product[[row, column]] = sum;
    }
}

pub fn demonstrate(device: &Device, size: usize) -> anyhow::Result<()> {
    let rows = size;
    let inner = size + 7;
    let columns = size + 3;
    let mut random = fastrand::Rng::with_seed(2);
    let [a, b] = [rows * inner, inner * columns].map(|len| (0..len).map(|_| random.f32()).collect::<Vec<_>>());
    let factors = (Array::from_slice(&a, [rows, inner], device), Array::from_slice(&b, [inner, columns], device));
    let mut product = Array::<f32>::zeros([rows, columns], device);
    matmul::launch::<f32, 16>(Grid::items([columns, rows]), &factors.0, &factors.1, &mut product)?;

    let element = |row: usize, column: usize| {
        (0..inner).fold(0.0, |sum, k| a[row * inner + k].mul_add(b[k * columns + column], sum))
    };
    let expected: Vec<f32> = (0..rows * columns).map(|at| element(at / columns, at % columns)).collect();
    anyhow::ensure!(product.to_vec()? == expected, "the product is wrong");
    Ok(())
}
