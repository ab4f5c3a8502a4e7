//! Matrix products by the `gemm` crate, on our own threads.
//!
//! The result is cut into tiles by its shape alone, and one call computes each, so no sum depends on the threads.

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

/// # Safety
///
/// As for [`Multiplier::multiply`], with elements of `T`.
unsafe fn multiply<T: From<f32> + 'static>(product: &MatrixProduct, addresses: [u64; 3]) -> Result<(), Error> {
    let &MatrixProduct { batch, rows, depth, columns, strides: [left, right], .. } = product;
    let [height, width] = tile(product);
    let (down, across) = (rows.div_ceil(height), columns.div_ceil(width));
    let at = |nth: usize, index: usize| addresses[nth] as usize + index * size_of::<T>();
    let work = ((batch * rows * columns) as u64).saturating_mul(depth as u64) / 2;
    workers::spread(batch * down * across, work, &|tiles| {
        for nth in tiles {
            let (matrix, row, column) = (nth / across / down, nth / across % down * height, nth % across * width);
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
    })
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
