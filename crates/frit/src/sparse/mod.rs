//! Sparse matrices.
//!
//! ```
//! # use frit::prelude::*;
//! use frit::sparse::Csr;
//!
//! let device = Device::preferred()?;
//! let vector = |elements: &[i32]| Array::from_slice(elements, elements.len(), &device);
//! let a = Csr::from_triplets([2, 3], &vector(&[1, 0, 1]), &vector(&[2, 0, 0]), &vector(&[5, 7, 1]))?;
//! assert_eq!(a.matmul(&vector(&[1, 10, 100])).to_vec()?, [7, 501]);
//! # Ok::<(), frit::Error>(())
//! ```

pub(crate) mod pattern;

use std::ops::{Mul, Neg};
use std::sync::Arc;

use crate::error::{Call, refuse};
use crate::kind::given;
use crate::{AnyArray, Array, Device, Integer, Numeric, Result};
use pattern::Pattern;

/// A matrix in compressed sparse rows. Like an array it is a value, and cheap to clone.
///
/// Its structure is checked when it is made, which waits for the device. Products are lazy, and fuse with the element-wise
/// work around them.
#[derive(Clone)]
#[must_use]
pub struct Csr<T> {
    pattern: Arc<Pattern>,
    values: Array<T>,
}

impl<T: Numeric> Csr<T> {
    fn new((pattern, values): (Arc<Pattern>, AnyArray)) -> Self {
        Self { pattern, values: Array::new(values) }
    }

    /// From each entry's row, column and value, in any order. The values at one place are added.
    #[track_caller]
    pub fn from_triplets<I: Integer>(
        shape: [usize; 2],
        rows: &Array<I>,
        columns: &Array<I>,
        values: &Array<T>,
    ) -> Result<Self> {
        Pattern::from_triplets(shape, rows.as_any(), columns.as_any(), values.as_any()).map(Self::new)
    }

    /// From SciPy's `indptr`, `indices` and `data`. A row's columns may be in any order, and may repeat.
    #[track_caller]
    pub fn from_parts<I: Integer>(
        shape: [usize; 2],
        starts: &Array<I>,
        columns: &Array<I>,
        values: &Array<T>,
    ) -> Result<Self> {
        let pattern = Pattern::from_parts(shape, starts.as_any(), columns.as_any(), values.as_any())?;
        Ok(Self { pattern, values: values.clone() })
    }

    /// From the elements of a matrix that aren't zero.
    #[track_caller]
    pub fn from_dense(matrix: &Array<T>) -> Result<Self> {
        Pattern::from_dense(matrix.as_any()).map(Self::new)
    }

    /// The numbers of rows and of columns.
    pub fn shape(&self) -> [usize; 2] {
        self.pattern.shape
    }

    /// Where each row starts among the entries, and where the last ends.
    pub fn starts(&self) -> Array<i64> {
        Array::new(self.pattern.starts.cast(crate::DType::I64))
    }

    /// The column of each entry.
    pub fn columns(&self) -> Array<i64> {
        Array::new(self.pattern.columns.cast(crate::DType::I64))
    }

    /// The value of each entry.
    pub fn values(&self) -> &Array<T> {
        &self.values
    }

    /// The same entries with other values, which may be pending.
    #[track_caller]
    pub fn with_values<U: Numeric>(&self, values: Array<U>) -> Result<Csr<U>> {
        let call = Call::new("with_values");
        let columns = self.pattern.columns.node()?;
        if values.as_any().node_beside(columns, call)?.shape != columns.shape {
            refuse!(call, Shape, "{} entries can't have values of the shape {:?}", columns.size(), values.shape()?);
        }
        Ok(Csr { pattern: self.pattern.clone(), values })
    }

    /// The product with a vector or a dense matrix. It has the same bits on every exact device.
    #[track_caller]
    pub fn matmul(&self, x: &Array<T>) -> Array<T> {
        given(self.pattern.matmul(self.values.as_any(), x.as_any()))
    }

    /// The transpose. Its structure is kept with this matrix's, so only the first call sorts.
    #[track_caller]
    pub fn transpose(&self) -> Result<Self> {
        self.pattern.transposed(self.values.as_any()).map(Self::new)
    }

    /// The matrix with all its zeros.
    #[track_caller]
    pub fn to_dense(&self) -> Array<T> {
        given(self.pattern.to_dense(self.values.as_any()))
    }

    /// The same matrix on another device.
    #[track_caller]
    pub fn to_device(&self, device: &Device) -> Result<Self> {
        Ok(Self { pattern: self.pattern.to_device(device)?, values: self.values.to_device(device) })
    }
}

impl<T: Numeric> Mul<T> for &Csr<T> {
    type Output = Csr<T>;

    #[track_caller]
    fn mul(self, factor: T) -> Csr<T> {
        Csr { pattern: self.pattern.clone(), values: &self.values * factor }
    }
}

impl<T: Numeric> Neg for &Csr<T> {
    type Output = Csr<T>;

    #[track_caller]
    fn neg(self) -> Csr<T> {
        Csr { pattern: self.pattern.clone(), values: -&self.values }
    }
}
