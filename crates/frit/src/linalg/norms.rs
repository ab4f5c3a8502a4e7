//! The norms of vectors and of matrices.

use frit_ir::Basis;

use super::spectral::singular;
use crate::axes::Choice;
use crate::error::{Call, refuse};
use crate::kind::given;
use crate::{AnyArray, ArrayKind, Axes, Result};

/// A norm of matrices. Those that begin with `Least` are NumPy's negative orders, and no true norms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MatrixNorm {
    /// The root of the sum of the squares.
    Frobenius,
    /// The sum of the singular values.
    Nuclear,
    /// The greatest singular value: order 2.
    Spectral,
    /// The greatest sum of a column's magnitudes: order 1.
    ColumnSum,
    /// The greatest sum of a row's: order ∞.
    RowSum,
    /// The least singular value.
    LeastSpectral,
    /// The least sum of a column's magnitudes.
    LeastColumnSum,
    /// The least sum of a row's.
    LeastRowSum,
}

/// The greatest of some magnitudes, or 0 if there are none.
fn greatest(sizes: &AnyArray, axes: &Choice) -> Result<AnyArray> {
    Ok(if sizes.size()? == 0 { sizes.sum(axes) } else { sizes.max(axes) })
}

fn of_vectors(x: &AnyArray, order: f64, axes: &Choice, call: Call) -> Result<AnyArray> {
    let node = x.node()?;
    axes.mask(&node.shape, call)?;
    if !node.dtype.real().is_float() {
        refuse!(call, Type, "the array must hold floats or complex numbers, not {} (cast it first)", node.dtype);
    }
    Ok(match order {
        0.0 => x.count_nonzero(axes).cast(node.dtype.real()),
        1.0 => x.abs().sum(axes),
        2.0 if node.dtype.is_complex() => (x.real().square() + x.imag().square()).sum(axes).sqrt(),
        2.0 => x.square().sum(axes).sqrt(),
        f64::INFINITY => greatest(&x.abs(), axes)?,
        f64::NEG_INFINITY => x.abs().min(axes),
        _ => x.abs().pow(order).sum(axes).pow(1.0 / order),
    })
}

/// `sum(|x|^order)^(1 / order)` over some axes. The order 0 counts what isn't zero, and an infinite one gives an extreme.
#[track_caller]
pub fn vector_norm<A: ArrayKind>(x: &A, order: f64, axes: impl Axes) -> A::Real {
    given(of_vectors(x.untyped(), order, &axes.choice(), Call::new("vector_norm")))
}

fn of_matrices(a: &AnyArray, norm: MatrixNorm, call: Call) -> Result<AnyArray> {
    use crate::axes::sealed::Axes as _;
    use MatrixNorm::*;
    let sizes = match norm {
        Frobenius => return of_vectors(a, 2.0, &[-2, -1].choice(), call),
        Nuclear | Spectral | LeastSpectral => singular(a, Basis::None, call).map(|[_, s, _]| s)?,
        ColumnSum | LeastColumnSum => of_vectors(a, 1.0, &(-2).choice(), call)?,
        RowSum | LeastRowSum => of_vectors(&a.matrix_transpose(), 1.0, &(-2).choice(), call)?,
    };
    match norm {
        Nuclear => Ok(sizes.sum(-1)),
        LeastSpectral | LeastColumnSum | LeastRowSum => Ok(sizes.min(-1)),
        _ => greatest(&sizes, &(-1).choice()),
    }
}

/// A norm of each matrix.
#[track_caller]
pub fn matrix_norm<A: ArrayKind>(a: &A, norm: MatrixNorm) -> A::Real {
    given(of_matrices(a.untyped(), norm, Call::new("matrix_norm")))
}

/// The condition numbers: the greatest singular value over the least, which is infinite for a singular matrix.
#[track_caller]
pub fn cond<A: ArrayKind>(a: &A) -> A::Real {
    given(singular(a.untyped(), Basis::None, Call::new("cond")).map(|[_, s, _]| {
        let least = s.min(-1);
        least.eq(0.0).select(f64::INFINITY, s.max(-1) / &least)
    }))
}
