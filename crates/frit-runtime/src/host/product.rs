//! Matrix products by the `gemm` crate, on our own threads.
//!
//! The result is cut into tiles by its shape alone, and one call computes each, so no sum depends on the threads.

use std::ops::Range;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};

use frit_ir::{DType, MatrixProduct};

use super::{with_default_rounding, workers};
use crate::Error;
use crate::backend::{Multiplier, Queue};

/// Each call packs its own rows and columns of the factors. With sides of this length, that is a few percent.
const LONGEST_SIDE: usize = 1024;
/// Smaller products are cut finer, down to this side, until there are so many tiles.
const SHORTEST_SIDE: usize = 128;
const ENOUGH_TILES: usize = 16;
/// A multiple of the width of each of the library's innermost kernels.
const SIDE_STEP: usize = 64;
/// So many rows of a symmetric result are filled in together, and take whole cache lines from the columns above them.
const MIRRORED_ROWS: usize = 16;

pub(super) struct Gemm;

/// The rows and the columns of a tile.
fn tile(product: &MatrixProduct) -> [usize; 2] {
    let extents = [product.rows, product.columns];
    let mut counts = extents.map(|extent| extent.div_ceil(LONGEST_SIDE));
    loop {
        let sides = [0, 1].map(|axis| extents[axis].div_ceil(counts[axis]).next_multiple_of(SIDE_STEP));
        let longer = usize::from(sides[1] > sides[0]);
        if product.batch * counts[0] * counts[1] >= ENOUGH_TILES || sides[longer] < 2 * SHORTEST_SIDE {
            return sides;
        }
        counts[longer] *= 2;
    }
}

/// Whether the factors are one matrix and its transpose, so that half of the result gives the rest.
fn is_symmetric(product: &MatrixProduct, addresses: [u64; 3]) -> bool {
    let [left, right] = product.strides;
    addresses[0] == addresses[1] && product.rows == product.columns && left == [right[0], right[2], right[1]]
}

/// # Safety
///
/// As for [`Multiplier::multiply`], with elements of `T`.
unsafe fn multiply<T: From<f32> + 'static>(product: &MatrixProduct, addresses: [u64; 3]) -> Result<(), Error> {
    let &MatrixProduct { batch, rows, depth, columns, strides: [left, right], .. } = product;
    let [height, width] = tile(product);
    let down = rows.div_ceil(height);
    let across = columns.div_ceil(width);
    let at = |nth: usize, index: usize| addresses[nth] as usize + index * size_of::<T>();
    let work = ((batch * rows * columns) as u64).saturating_mul(depth as u64) / 2;
    let is_symmetric = is_symmetric(product, addresses);
    let corners = (0..down * across).map(|nth| (nth / across * height, nth % across * width));
    let corners: Vec<_> = corners.filter(|&(row, column)| !is_symmetric || column + width > row).collect();
    workers::spread(batch * corners.len(), work, &|tiles| {
        for nth in tiles {
            let matrix = nth / corners.len();
            let (row, column) = corners[nth % corners.len()];
            #[rustfmt::skip]
            // SAFETY: these are parts of the caller's matrices, and no other thread has this tile of the result.
            with_default_rounding(|| unsafe {
                gemm::gemm::<T>(
                    height.min(rows - row), width.min(columns - column), depth,
                    with_exposed_provenance_mut(at(2, (matrix * rows + row) * columns + column)), 1, columns as isize, false,
                    with_exposed_provenance(at(0, matrix * left[0] + row * left[1])), left[2] as isize, left[1] as isize,
                    with_exposed_provenance(at(1, matrix * right[0] + column * right[2])), right[2] as isize, right[1] as isize,
                    0.0.into(), 1.0.into(), false, false, false, gemm::Parallelism::None,
                );
            });
        }
        Ok(())
    })?;
    if !is_symmetric {
        return Ok(());
    }
    let bands = rows.div_ceil(MIRRORED_ROWS);
    workers::spread(batch * bands, (batch * rows * columns) as u64 * 4, &|items| {
        for nth in items {
            let first = nth % bands * MIRRORED_ROWS;
            let matrix = with_exposed_provenance_mut::<T>(at(2, nth / bands * rows * columns));
            // SAFETY: the upper triangle is done, and no other thread has these rows of the lower one.
            unsafe { mirror(matrix, rows, first..rows.min(first + MIRRORED_ROWS)) };
        }
        Ok(())
    })
}

/// Copies the upper triangle of a square matrix to some rows of the lower one.
unsafe fn mirror<T>(matrix: *mut T, side: usize, rows: Range<usize>) {
    for column in 0..rows.end {
        for row in rows.start.max(column + 1)..rows.end {
            // SAFETY: both lie in the caller's matrix.
            unsafe { matrix.add(row * side + column).write(matrix.add(column * side + row).read()) };
        }
    }
}

impl Multiplier for Gemm {
    fn name(&self) -> &'static str {
        "gemm"
    }

    unsafe fn multiply(&self, _: &dyn Queue, product: &MatrixProduct, addresses: [u64; 3]) -> Result<(), Error> {
        let multiply = if product.dtype == DType::F32 { multiply::<f32> } else { multiply::<f64> };
        // SAFETY: the caller's promises, and these are the only two types that it is offered for.
        unsafe { multiply(product, addresses) }
    }
}
