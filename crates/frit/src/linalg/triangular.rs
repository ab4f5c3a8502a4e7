//! The factorisations into triangles, and what follows from them.

use frit_ir::{Basis, Factors};

use super::Columns;
use super::factorise::Stack;
use crate::error::{Call, refuse};
use crate::kind::given;
use crate::kind::sealed::ArrayKind as _;
use crate::{AnyArray, ArrayKind, DType, Result, shape};

/// The factors of [`lu`]: `a.take_along_axis(rows) = l · u`.
#[derive(Clone)]
pub struct Lu<A: ArrayKind> {
    /// For each row of the product, its place in the matrix.
    pub rows: A::Integers,
    /// Lower triangular, with ones on the diagonal.
    pub l: A,
    /// Upper triangular.
    pub u: A,
}

/// The factors of [`qr`]: `a = q · r`.
#[derive(Clone)]
pub struct Qr<A> {
    /// Orthonormal columns.
    pub q: A,
    /// Upper triangular.
    pub r: A,
}

/// Checks right-hand sides, and gives them and the matrices as stacks with the same batch.
pub(super) fn system(a: &Stack, b: &AnyArray) -> Result<[AnyArray; 2]> {
    let ours = a.array.node()?;
    let given = b.node_beside(ours, a.call)?;
    if given.dtype != a.dtype {
        refuse!(a.call, Type, "the arrays hold {} and {} (cast one to the other's type)", a.dtype, given.dtype);
    }
    let sides = if given.shape.len() == 1 { b.expand_dims(1) } else { b.clone() };
    let fitted = sides.node()?.shape.split_last_chunk().filter(|(_, [rows, _])| *rows == a.rows);
    let Some((batch, width)) = fitted.and_then(|(batch, &[_, width])| Some((shape::broadcast(a.batch, batch)?, width)))
    else {
        refuse!(
            a.call,
            Shape,
            "right-hand sides of the shape {:?} don't fit matrices of {:?}",
            given.shape,
            ours.shape
        );
    };
    Ok([(a.array, a.columns), (&sides, width)]
        .map(|(x, columns)| x.broadcast_to([&batch[..], &[a.rows, columns]].concat())))
}

/// The result for right-hand sides that may have been a vector.
pub(super) fn like_sides(x: AnyArray, b: &AnyArray) -> Result<AnyArray> {
    Ok(if b.ndim()? == 1 { x.squeeze(-1) } else { x })
}

fn solution(a: &AnyArray, b: &AnyArray, call: Call) -> Result<AnyArray> {
    let [matrices, sides] = system(&Stack::square(a, call)?, b)?;
    let stack = Stack::new(&matrices, call)?;
    if a.ndim()? > 2 || stack.batch.is_empty() || sides.size()? == 0 {
        return like_sides(stack.solved(&sides)?, b);
    }
    // One matrix is factorised once for all its systems.
    let moved = sides.moveaxis(-2, 0);
    let solved = Stack::new(a, call)?.solved(&moved.reshape((stack.rows, -1)))?;
    Ok(solved.reshape(moved.shape()?).moveaxis(0, -2))
}

/// The `x` with `a · x = b`, by elimination with partial pivoting. `b` is one vector, or else matrices that broadcast with `a`.
#[track_caller]
pub fn solve<A: ArrayKind>(a: &A, b: &A) -> A {
    given(solution(a.untyped(), b.untyped(), Call::new("solve")))
}

fn inverse(a: &AnyArray, call: Call) -> Result<AnyArray> {
    let stack = Stack::square(a, call)?;
    stack.solved(&stack.eye([stack.rows; 2])?)
}

/// The inverses.
#[track_caller]
pub fn inv<A: ArrayKind>(a: &A) -> A {
    given(inverse(a.untyped(), Call::new("inv")))
}

/// The determinant's sign, the logarithm of its magnitude, and the product of the pivots.
fn determinant(a: &AnyArray, call: Call) -> Result<[AnyArray; 3]> {
    let blocks = Stack::square(a, call)?.factorised(Factors::Lu, None)?;
    let pivots = blocks.first.diagonal(0);
    let signed = |x: AnyArray| blocks.status.select(-&x, &x) + 0.0;
    Ok([signed(pivots.sign().prod(-1)), pivots.abs().log().sum(-1), signed(pivots.prod(-1))])
}

/// The determinants.
#[track_caller]
pub fn det<A: ArrayKind>(a: &A) -> A {
    given(determinant(a.untyped(), Call::new("det")).and_then(|[sign, logarithm, product]| {
        // The product may leave the range on its way to a result that is within it.
        let magnitude = logarithm.exp();
        let rebuilt = if sign.dtype()?.is_complex() {
            (sign.real() * &magnitude).complex(sign.imag() * magnitude)
        } else {
            sign * magnitude
        };
        Ok((product.is_finite() & product.ne(0.0)).select(&product, rebuilt))
    }))
}

/// The determinants' signs, and the logarithms of their magnitudes. A singular matrix has 0 and minus infinity.
#[track_caller]
pub fn slogdet<A: ArrayKind>(a: &A) -> (A, A::Real) {
    let [sign, logarithm, _] = AnyArray::several(determinant(a.untyped(), Call::new("slogdet")));
    (A::of_any(sign), A::Real::of_any(logarithm))
}

/// The lower triangular `l` with `a = l · lᴴ`. Only the lower triangle of `a` is read.
#[track_caller]
pub fn cholesky<A: ArrayKind>(a: &A) -> A {
    let stack = Stack::square(a.untyped(), Call::new("cholesky"));
    given(stack.and_then(|stack| Ok(stack.factorised(Factors::Cholesky, None)?.first.tril(0))))
}

/// Elimination with partial pivoting. A singular matrix has a zero on the diagonal of `u`.
#[track_caller]
pub fn lu<A: ArrayKind>(a: &A) -> Lu<A> {
    let [rows, l, u] = AnyArray::several(Stack::new(a.untyped(), Call::new("lu")).and_then(|stack| {
        let blocks = stack.factorised(Factors::Lu, None)?;
        let side = stack.rows.min(stack.columns);
        let axis = stack.batch.len();
        let l = blocks.first.part(axis + 1, 0, side).tril(-1) + stack.eye([stack.rows, side])?;
        Ok([blocks.list.cast(DType::I64), l, blocks.first.part(axis, 0, side).triu(0)])
    }));
    Lu { rows: A::Integers::of_any(rows), l: A::of_any(l), u: A::of_any(u) }
}

/// Q, unless no basis is wanted, and R.
pub(crate) fn orthogonalised(a: &AnyArray, basis: Basis, call: Call) -> Result<[AnyArray; 2]> {
    let stack = Stack::new(a, call)?;
    let blocks = stack.factorised(Factors::Qr(basis), None)?;
    let height = if basis == Basis::Full { stack.rows } else { stack.rows.min(stack.columns) };
    Ok([blocks.second, blocks.first.part(stack.batch.len(), 0, height).triu(0)])
}

/// The factorisation by Householder's reflections.
#[track_caller]
pub fn qr<A: ArrayKind>(a: &A, columns: Columns) -> Qr<A> {
    let [q, r] = AnyArray::several(orthogonalised(a.untyped(), columns.basis(), Call::new("qr")));
    Qr { q: A::of_any(q), r: A::of_any(r) }
}

fn power(a: &AnyArray, exponent: i64, call: Call) -> Result<AnyArray> {
    let node = a.node()?;
    let Some(&[side, _]) = node.shape.last_chunk().filter(|[rows, columns]| rows == columns) else {
        refuse!(call, Shape, "the shape {:?} isn't that of square matrices", node.shape);
    };
    let mut square = if exponent < 0 { inverse(a, call)? } else { a.clone() };
    let mut product: Option<AnyArray> = None;
    let mut rest = exponent.unsigned_abs();
    while rest > 0 {
        if rest % 2 == 1 {
            product = Some(product.map_or_else(|| square.clone(), |product| product.matmul(&square)));
        }
        rest /= 2;
        if rest > 0 {
            square = square.matmul(&square);
        }
    }
    let device = a.device()?;
    Ok(product.unwrap_or_else(|| AnyArray::eye([side; 2], 0, node.dtype, &device).broadcast_to(&node.shape[..])))
}

/// The matrices multiplied by themselves, by repeated squaring. They may hold integers unless the exponent is negative.
#[track_caller]
pub fn matrix_power<A: ArrayKind>(a: &A, exponent: i64) -> A {
    given(power(a.untyped(), exponent, Call::new("matrix_power")))
}
