//! The work that the planner gives to a device's libraries, in place of a kernel.

use crate::DType;

/// One launch of a library.
#[derive(Clone, Copy, Debug, Hash)]
pub enum LibraryCall {
    /// Its buffers are the two factors and the result.
    Product(MatrixProduct),
    /// Only a device that [sorts by itself](crate::Capabilities::has_sort_library) takes this.
    Sort(RowSort),
}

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

/// A stable sort of each row of real elements, in which NaN is the greatest and the zeros are equal.
///
/// The first buffer holds the ranks, if there are any. The source is next, and then those that the phase names.
#[derive(Clone, Copy, Debug, Hash)]
pub struct RowSort {
    /// The elements' type.
    pub dtype: DType,
    /// Whether the greatest comes first.
    pub descending: bool,
    /// Whether the result is the elements' old positions, as `i64`.
    pub gives_positions: bool,
    /// Which launch this is.
    pub phase: SortPhase,
    /// The number of rows.
    pub rows: usize,
    /// The elements in each.
    pub len: usize,
    /// The parts of each row that threads share: a power of two, and 1 for whole rows.
    pub parts: usize,
    /// The number of `i64` that say which places must be right, or 0 for all.
    pub ranks: usize,
}

/// One launch of a [`RowSort`]. Rows in parts need a result whose elements have 32 bits or more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SortPhase {
    /// Sorts whole rows into the result.
    Whole,
    /// Writes the keys, which are as large as the result, and `parts + 1` records of 64 bits for each part. The last buffer is a
    /// temporary as large as the keys.
    Distribute,
    /// Reads the keys and the records, and writes the result. The last buffer is such a temporary again.
    Gather,
}
