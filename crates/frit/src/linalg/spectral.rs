//! Eigenvalues and singular values, and what follows from them.

use frit_ir::{Basis, Factors};

use super::factorise::Stack;
use super::triangular::{like_sides, orthogonalised, system};
use super::{Columns, adjoint};
use crate::error::Call;
use crate::kind::given;
use crate::kind::sealed::ArrayKind as _;
use crate::{AnyArray, ArrayKind, DType, Result, keep};

/// A matrix with more than so many rows for each column is first reduced to a triangle.
const MOST_SLENDERNESS: usize = 2;

/// The result of [`eigh`]: `a · vectors = vectors · diag(values)`.
#[derive(Clone)]
pub struct Eigh<A: ArrayKind> {
    /// In ascending order.
    pub values: A::Real,
    /// Orthonormal columns, whose signs or phases are unspecified.
    pub vectors: A,
}

/// The factors of [`svd`]: `a = u · diag(s) · vh`.
#[derive(Clone)]
pub struct Svd<A: ArrayKind> {
    /// Orthonormal columns, whose signs or phases are unspecified.
    pub u: A,
    /// In descending order.
    pub s: A::Real,
    /// Orthonormal rows.
    pub vh: A,
}

/// The result of [`lstsq`].
#[derive(Clone)]
pub struct LeastSquares<A: ArrayKind> {
    /// Of all that come nearest to the right-hand sides, the shortest.
    pub solution: A,
    /// The sum of the squared errors for each right-hand side.
    pub residuals: A::Real,
    /// How many singular values count.
    pub rank: A::Integers,
    /// All of them, in descending order.
    pub singular_values: A::Real,
}

fn eigen(a: &AnyArray, basis: Basis, call: Call) -> Result<[AnyArray; 2]> {
    let blocks = Stack::square(a, call)?.factorised(Factors::Eigen(basis), None)?;
    Ok([blocks.list, blocks.first])
}

/// The eigenvalues and the eigenvectors of Hermitian matrices, of which only the lower triangle is read.
#[track_caller]
pub fn eigh<A: ArrayKind>(a: &A) -> Eigh<A> {
    let [values, vectors] = AnyArray::several(eigen(a.untyped(), Basis::Full, Call::new("eigh")));
    Eigh { values: A::Real::of_any(values), vectors: A::of_any(vectors) }
}

/// Only the values of [`eigh`].
#[track_caller]
pub fn eigvalsh<A: ArrayKind>(a: &A) -> A::Real {
    given(eigen(a.untyped(), Basis::None, Call::new("eigvalsh")).map(|[values, _]| values))
}

fn is_slender(stack: &Stack) -> bool {
    stack.rows > MOST_SLENDERNESS * stack.columns && stack.rows > frit_fusion::Routine::MOST_STACKED_SIDE
}

/// U, S and Vᴴ. Without a basis only S means anything.
pub(super) fn singular(a: &AnyArray, basis: Basis, call: Call) -> Result<[AnyArray; 3]> {
    let stack = Stack::new(a, call)?;
    if stack.rows < stack.columns {
        let [u, s, vh] = singular(&a.matrix_transpose(), basis, call)?;
        return Ok([vh.matrix_transpose(), s, u.matrix_transpose()]);
    } else if is_slender(&stack) && basis != Basis::Full {
        let [q, r] = orthogonalised(a, basis, call)?;
        let [u, s, vh] = singular(&r, basis, call)?;
        return Ok([if basis == Basis::None { u } else { q.matmul(&u) }, s, vh]);
    }
    let blocks = stack.factorised(Factors::Singular(basis), None)?;
    Ok([blocks.first, blocks.list, blocks.second])
}

/// The singular value decomposition.
#[track_caller]
pub fn svd<A: ArrayKind>(a: &A, columns: Columns) -> Svd<A> {
    let [u, s, vh] = AnyArray::several(singular(a.untyped(), columns.basis(), Call::new("svd")));
    Svd { u: A::of_any(u), s: A::Real::of_any(s), vh: A::of_any(vh) }
}

/// Only the values of [`svd`].
#[track_caller]
pub fn svdvals<A: ArrayKind>(a: &A) -> A::Real {
    given(singular(a.untyped(), Basis::None, Call::new("svdvals")).map(|[_, s, _]| s))
}

/// Which singular values are over a part of the greatest.
fn significant(s: &AnyArray, stack: &Stack, tolerance: Option<f64>) -> AnyArray {
    let epsilon = if stack.dtype.real() == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON };
    let tolerance = tolerance.unwrap_or(epsilon * stack.rows.max(stack.columns) as f64);
    s.gt(if stack.rows.min(stack.columns) == 0 { s.clone() } else { s.max(keep(-1)) * tolerance })
}

/// `V · diag(1 / s)`, with zeros for the values that don't count.
fn divided(vh: &AnyArray, s: &AnyArray, counts: &AnyArray) -> Result<AnyArray> {
    Ok(adjoint(vh) * counts.select(s.reciprocal(), 0.0).cast(vh.dtype()?).expand_dims(-2))
}

/// The number of singular values that are over `tolerance` times the greatest. That is by default the type's epsilon times
/// the longer side.
#[track_caller]
pub fn matrix_rank<A: ArrayKind>(a: &A, tolerance: Option<f64>) -> A::Integers {
    given(Stack::new(a.untyped(), Call::new("matrix_rank")).and_then(|stack| {
        let [_, s, _] = singular(stack.array, Basis::None, stack.call)?;
        Ok(significant(&s, &stack, tolerance).count_nonzero(-1))
    }))
}

/// The pseudo-inverses. The tolerance is that of [`matrix_rank`].
#[track_caller]
pub fn pinv<A: ArrayKind>(a: &A, tolerance: Option<f64>) -> A {
    given(Stack::new(a.untyped(), Call::new("pinv")).and_then(|stack| {
        let [u, s, vh] = singular(stack.array, Basis::Thin, stack.call)?;
        Ok(divided(&vh, &s, &significant(&s, &stack, tolerance))?.matmul(&adjoint(&u)))
    }))
}

fn least_squares(a: &AnyArray, b: &AnyArray, tolerance: Option<f64>, call: Call) -> Result<[AnyArray; 4]> {
    let [matrices, sides] = system(&Stack::new(a, call)?, b)?;
    let stack = Stack::new(&matrices, call)?;
    let axis = stack.batch.len();
    let width = sides.shape()?[axis + 1];
    // The triangle of both together has the same solutions, and needs no Q.
    let [reduced, targets] = if is_slender(&stack) && width <= stack.columns {
        let [_, r] = orthogonalised(&AnyArray::concat([&matrices, &sides], -1), Basis::None, call)?;
        let top = r.part(axis, 0, stack.columns);
        [top.part(axis + 1, 0, stack.columns), top.part(axis + 1, stack.columns, width)]
    } else {
        [matrices.clone(), sides.clone()]
    };
    let [u, s, vh] = singular(&reduced, Basis::Thin, call)?;
    let counts = significant(&s, &stack, tolerance);
    let solution = divided(&vh, &s, &counts)?.matmul(&adjoint(&u).matmul(&targets));
    let errors = sides - matrices.matmul(&solution);
    let residuals = (&errors * errors.conj()).real().sum(-2);
    Ok([like_sides(solution, b)?, like_sides(residuals, b)?, counts.count_nonzero(-1), s])
}

/// The least-squares solution of `a · x = b`. `b` is as for [`solve`](super::solve), and the tolerance as for [`matrix_rank`].
#[track_caller]
pub fn lstsq<A: ArrayKind>(a: &A, b: &A, tolerance: Option<f64>) -> LeastSquares<A> {
    let results = least_squares(a.untyped(), b.untyped(), tolerance, Call::new("lstsq"));
    let [solution, residuals, rank, values] = AnyArray::several(results);
    LeastSquares {
        solution: A::of_any(solution),
        residuals: A::Real::of_any(residuals),
        rank: A::Integers::of_any(rank),
        singular_values: A::Real::of_any(values),
    }
}
