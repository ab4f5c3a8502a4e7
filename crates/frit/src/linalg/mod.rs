//! Linear algebra on matrices of `f32`, `f64` or complex numbers. The last two axes are a matrix, and any before them a stack.
//!
//! Like all operations these are lazy. A matrix that is [singular](crate::Error::Singular) or
//! [indefinite](crate::Error::Indefinite) is an error of every read of the result.
//!
//! ```
//! # use frit::prelude::*;
//! use frit::linalg;
//!
//! let device = Device::preferred()?;
//! let a = Array::from_slice(&[2.0f32, 0.0, 1.0, 4.0], [2, 2], &device);
//! let b = Array::from_slice(&[2.0f32, 9.0], 2, &device);
//! assert_eq!(linalg::solve(&a, &b).to_vec()?, [1.0, 2.0]);
//! assert!(matches!(linalg::inv(&a.ones_like()).to_vec(), Err(frit::Error::Singular(_))));
//! # Ok::<(), frit::Error>(())
//! ```

pub(crate) mod factorise;
mod norms;
mod spectral;
mod triangular;

pub use norms::{MatrixNorm, cond, matrix_norm, vector_norm};
pub use spectral::{Eigh, LeastSquares, Svd, eigh, eigvalsh, lstsq, matrix_rank, pinv, svd, svdvals};
pub(crate) use triangular::orthogonalised;
pub use triangular::{Lu, Qr, cholesky, det, inv, lu, matrix_power, qr, slogdet, solve};

use frit_ir::Basis;

use crate::AnyArray;

/// How many orthonormal columns [`qr`] and [`svd`] give for a matrix that isn't square.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Columns {
    /// As many as its shorter side has, which are all that its product needs.
    Thin,
    /// A whole basis.
    Full,
}

impl Columns {
    fn basis(self) -> Basis {
        if self == Self::Thin { Basis::Thin } else { Basis::Full }
    }
}

/// The conjugate transposes.
fn adjoint(x: &AnyArray) -> AnyArray {
    x.matrix_transpose().conj()
}
