//! A batch of matrix products, as the planner describes it to a device's library.

use crate::DType;

/// `result[b] = left[b] right[b]`, where the result is row-major with no gaps.
#[derive(Clone, Copy, Debug, Hash)]
pub struct MatrixProduct {
    /// The type of all three.
    pub dtype: DType,
    /// The number of products.
    pub batch: usize,
    /// The rows of the left factor and of the result.
    pub rows: usize,
    /// The columns of the left factor, and the rows of the right.
    pub depth: usize,
    /// The columns of the right factor and of the result.
    pub columns: usize,
    /// For each factor, the elements from one matrix, one row and one column to the next. One of the last two is 1, and
    /// the other spans at least a whole row or column.
    pub strides: [[usize; 3]; 2],
}
