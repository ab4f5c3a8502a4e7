//! What a launch asks of a device's library, without its sizes.

use frit_ir::{DType, Factorisation, Fourier, LibraryCall, MatrixProduct, RowSort, SortPhase, Transform};

use super::sort::Order;

#[derive(Clone, Copy, Hash)]
pub(crate) enum LibraryTask {
    /// By the library of this name. Its scalars are the batch, rows, depth and columns, and then the strides of its factors.
    Product(&'static str, DType),
    /// Its scalars are the rows, their length, their parts and the number of ranks.
    Sort(Order, SortPhase),
    /// Its scalars are the elements before the axis, the length, and the elements after.
    Fourier(Transform, DType),
    /// Its scalar is the number of matrices.
    Factorise(Factorisation),
}

impl LibraryTask {
    pub fn name(self) -> &'static str {
        match self {
            Self::Product(name, _) => name,
            Self::Sort(_, SortPhase::Distribute) => "distribution to buckets",
            Self::Sort(..) => "quicksort",
            Self::Fourier(..) => "the device's transform",
            Self::Factorise(_) => "the device's solver",
        }
    }

    pub fn call(self, scalars: &[u64]) -> LibraryCall {
        let sizes = std::array::from_fn(|nth| scalars.get(nth).map_or(0, |&size| size as usize));
        match self {
            Self::Fourier(transform, real) => {
                LibraryCall::Fourier(Fourier { transform, real, extents: [sizes[0], sizes[1], sizes[2]] })
            }
            Self::Factorise(job) => LibraryCall::Factorise(job, sizes[0]),
            Self::Product(_, dtype) => {
                let [batch, rows, depth, columns] = sizes;
                let strides = [4, 7].map(|first| std::array::from_fn(|nth| scalars[first + nth] as usize));
                LibraryCall::Product(MatrixProduct { dtype, batch, rows, depth, columns, strides })
            }
            Self::Sort(Order { dtype, descending, gives_positions }, phase) => {
                let [rows, len, parts, ranks] = sizes;
                LibraryCall::Sort(RowSort { dtype, descending, gives_positions, phase, rows, len, parts, ranks })
            }
        }
    }
}
