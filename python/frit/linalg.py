"""Linear algebra: all of `numpy.linalg`, on stacks of matrices too.

On the host, NumPy's own LAPACK factorises all but small matrices, in the same memory. `eig` and `eigvals` always run in
NumPy.
"""

import itertools
import math
import operator
import string
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.linalg._linalg import EighResult, QRResult, SlogdetResult, SVDResult

from . import _frit, _products, _views
from . import _reductions as fold
from ._convert import arr, promoted, together
from ._creation import tril, triu
from ._dtypes import ArrayLike, DType, UnsupportedError, in_type, inexact, result_type
from ._elementwise import conj, real
from ._frit import ndarray
from ._function import as_user, beside_lapack, like_numpy
from ._layout import in_order, reduced_like
from ._namespace import all_names, counterpart, numpys
from ._views import Axes

_NOT_GIVEN: Any = object()

__all__ = counterpart(__name__).__all__


def __getattr__(name: str) -> Any:
    return numpys(__name__, name)


def __dir__() -> list[str]:
    return all_names(__name__)


@like_numpy
def matmul(x1: ArrayLike, x2: ArrayLike, /) -> ndarray:
    """The matrix products of the last two axes."""
    return _products.matmul(x1, x2)


@like_numpy
def matrix_transpose(x: ArrayLike, /) -> ndarray:
    """A view with the last two axes swapped."""
    return _views.matrix_transpose(x)


@like_numpy
def tensordot(x1: ArrayLike, x2: ArrayLike, /, *, axes: Any = 2) -> ndarray:
    """The sums of the products over pairs of axes."""
    return _products.tensordot(x1, x2, axes)


@like_numpy
def vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> ndarray:
    """The dot products along an axis, with `x1` conjugated."""
    return _products.vecdot(x1, x2, axis=axis)


@like_numpy
def cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> ndarray:
    """The cross products of vectors of three elements along an axis."""
    x, y = together(x1, x2)
    if x.shape[axis] != 3 or y.shape[axis] != 3:
        raise ValueError(f"the vectors must have three elements, not {x.shape[axis]} and {y.shape[axis]}")
    return _products.cross(x, y, axis=axis)


@like_numpy
def diagonal(x: ArrayLike, /, *, offset: int = 0) -> ndarray:
    """A read-only view of a diagonal of the last two axes."""
    return _views.diagonal(x, offset, -2, -1)


@like_numpy
def outer(x1: ArrayLike, x2: ArrayLike, /) -> ndarray:
    """Each element of one vector times each of another."""
    x, y = together(x1, x2)
    if x.ndim != 1 or y.ndim != 1:
        raise ValueError(f"the arrays must be vectors, not of the shapes {x.shape} and {y.shape}")
    return x[:, None] * y


@like_numpy
def trace(x: ArrayLike, /, *, offset: int = 0, dtype: DType = None) -> ndarray:
    """The sums along a diagonal of the last two axes."""
    return _products.trace(x, offset, -2, -1, dtype)


def _is_number(x: Any) -> bool:
    return isinstance(x, int | float | np.integer | np.floating)


def _matrices(*objects: ArrayLike) -> tuple[list[ndarray], DType]:
    """The operands in double precision, in which NumPy factorises everything, and the type of the results."""
    given = [inexact(x) for x in together(*objects)]
    if any(x.dtype.itemsize < 4 for x in given):
        raise UnsupportedError("linalg has no floats of 16 bits")
    dtype = result_type(*given)
    working = result_type(dtype, np.float64) if given[0].device._has_f64 else dtype
    return [in_type(x, working) for x in given], dtype


def _narrowed(x: ndarray, dtype: DType) -> ndarray:
    return in_type(x, dtype if x.dtype.kind == "c" else np.finfo(dtype).dtype)


def _of_one(native: Callable[..., ndarray], a: ArrayLike, *options: Any) -> ndarray:
    (x,), dtype = _matrices(a)
    return _narrowed(native(x, *options), dtype)


def _several(native: Callable[..., Sequence[ndarray]], a: ArrayLike, *options: Any) -> list[Any]:
    (x,), dtype = _matrices(a)
    return [_narrowed(each, dtype) for each in native(x, *options)]


def _adjoint(x: ndarray) -> ndarray:
    return (conj(x) if x.dtype.kind == "c" else x).mT


def _lower(a: ArrayLike, uplo: str) -> ndarray:
    """The Hermitian matrices with the triangle that counts below."""
    return _adjoint(arr(a)) if {"L": False, "U": True}[uplo.upper()] else arr(a)


@beside_lapack(least_stacked=1)
def solve(a: ArrayLike, b: ArrayLike) -> ndarray:
    """The `x` with `a @ x == b`. `b` is one vector, or else matrices that broadcast with `a`."""
    (x, y), dtype = _matrices(a, b)
    return _narrowed(_frit.solve(x, y), dtype)


@beside_lapack(least_stacked=1)
def inv(a: ArrayLike) -> ndarray:
    """The inverses."""
    return _of_one(_frit.inv, a)


@beside_lapack(least_stacked=1)
def det(a: ArrayLike) -> ndarray:
    """The determinants."""
    return _of_one(_frit.det, a)


@beside_lapack()
def slogdet(a: ArrayLike) -> SlogdetResult:
    """The determinants' signs, and the logarithms of their magnitudes."""
    return SlogdetResult(*_several(_frit.slogdet, a))


@beside_lapack(least_stacked=1)
def cholesky(a: ArrayLike, /, *, upper: bool = False) -> ndarray:
    """The triangular factors of positive definite matrices."""
    if fold.flag(upper):
        return in_order(_adjoint(_of_one(_frit.cholesky, _lower(a, "U"))), "C")
    return _of_one(_frit.cholesky, a)


@beside_lapack()
def qr(a: ArrayLike, mode: str = "reduced") -> QRResult | ndarray:
    """Orthonormal columns and an upper triangle, or with `mode="r"` only that."""
    if mode == "r":
        return _of_one(_frit.triangle_of_qr, a)
    return QRResult(*_several(_frit.qr, a, {"reduced": False, "complete": True}[mode]))


@beside_lapack()
def eigh(a: ArrayLike, UPLO: str = "L") -> EighResult:
    """The ascending eigenvalues of Hermitian matrices, and their eigenvectors as columns."""
    return EighResult(*_several(_frit.eigh, _lower(a, UPLO)))


@beside_lapack(least_stacked=1)
def eigvalsh(a: ArrayLike, UPLO: str = "L") -> ndarray:
    """Only the values of `eigh`."""
    return _of_one(_frit.eigvalsh, _lower(a, UPLO))


def _whole(a: ArrayLike, hermitian: bool) -> ndarray:
    """The matrices, of which only the lower triangle counts if they are said to be Hermitian."""
    x = arr(a)
    if not fold.flag(hermitian):
        return x
    return tril(x, -1) + _adjoint(tril(x, -1)) + triu(tril(real(x)))


@beside_lapack()
def svd(a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    """The singular value decomposition, or only its descending values."""
    if not fold.flag(compute_uv):
        return _of_one(_frit.svdvals, _whole(a, hermitian))
    return SVDResult(*_several(_frit.svd, _whole(a, hermitian), fold.flag(full_matrices)))


@beside_lapack(least_stacked=1)
def svdvals(x: ArrayLike, /) -> ndarray:
    """Only the values of `svd`."""
    return _of_one(_frit.svdvals, x)


def _tolerance(x: ndarray, given: Any) -> float:
    """The part of the greatest singular value up to which the others count as zero."""
    if given is not None and not _is_number(given):
        raise UnsupportedError(given)
    return float(max(x.shape[-2:]) * np.finfo(inexact(x).dtype).eps if given is None else given)


@beside_lapack()
def pinv(a: ArrayLike, rcond: Any = None, hermitian: bool = False, *, rtol: Any = _NOT_GIVEN) -> ndarray:
    """The pseudo-inverses."""
    if (x := _whole(a, hermitian)).size == 0 or (rcond is not None and rtol is not _NOT_GIVEN):
        raise UnsupportedError(rtol)
    given = rtol if rtol is not _NOT_GIVEN else 1e-15 if rcond is None else rcond
    return _of_one(_frit.pinv, x, _tolerance(x, given))


@beside_lapack()
def matrix_rank(A: ArrayLike, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> ndarray:
    """The number of singular values that are over `tol`, or over `rtol` times the greatest."""
    if (x := _whole(A, hermitian)).ndim < 2 or x.size == 0 or (tol is not None and rtol is not None):
        raise UnsupportedError(x.shape)
    if tol is not None:
        return fold.count_nonzero(svdvals(x) > arr(tol, x.device)[..., None], -1)
    return _frit.matrix_rank(_matrices(x)[0][0], _tolerance(x, rtol))


@beside_lapack()
def lstsq(a: ArrayLike, b: ArrayLike, rcond: float | None = None) -> tuple[ndarray, ndarray, Any, ndarray]:
    """The least-squares solution, the sums of its squared errors, the matrix's rank and its singular values."""
    (x, y), dtype = _matrices(a, b)
    if x.ndim != 2 or y.ndim > 2 or x.size * y.size == 0:
        raise UnsupportedError(x.shape)
    # To LAPACK, a tolerance outside 0 to 1 means half of epsilon.
    tolerance = _tolerance(x, rcond)
    solution, count, values, residuals = _frit.lstsq(x, y, tolerance if 0 < tolerance < 1 else 2**-53)
    rank = np.int32(int(count))
    residuals = residuals.reshape(-1)[: None if rank == x.shape[1] < x.shape[0] else 0].copy()
    return _narrowed(solution, dtype), _narrowed(residuals, dtype), rank, _narrowed(values, dtype)


@beside_lapack()
def cond(x: ArrayLike, p: Any = None) -> ndarray:
    """The condition numbers in a norm."""
    if (x := arr(x)).size == 0:
        raise UnsupportedError(x.shape)
    if p is None or p == 2:
        return _of_one(_frit.cond, x)
    if p == -2:
        return 1 / _of_one(_frit.cond, x)
    return matrix_norm(x, ord=p) * matrix_norm(inv(x), ord=p)


@like_numpy
def matrix_power(a: ArrayLike, n: int) -> ndarray:
    """Square matrices multiplied by themselves."""
    x = arr(a)
    if operator.index(n) == 1 and x.ndim > 1 and x.shape[-1] == x.shape[-2]:
        return x
    return _frit.matrix_power(inv(x) if n < 0 else x, abs(n))


@beside_lapack(least_stacked=sys.maxsize)
def tensorsolve(a: ArrayLike, b: ArrayLike, axes: Sequence[int] | None = None) -> ndarray:
    """The `x` with `tensordot(a, x, x.ndim) == b`."""
    x, y = together(a, b)
    x = x if axes is None else _views.moveaxis(x, axes, range(-len(axes), 0))
    shape = x.shape[y.ndim :]
    if not shape or x.size != math.prod(shape) ** 2:
        raise UnsupportedError(shape)
    return solve(x.reshape(-1, math.prod(shape)), y.ravel()).reshape(shape)


@beside_lapack(least_stacked=sys.maxsize)
def tensorinv(a: ArrayLike, ind: int = 2) -> ndarray:
    """The inverse under `tensordot` over so many axes."""
    x = arr(a)
    if ind <= 0:
        raise UnsupportedError(ind)
    return inv(x.reshape(math.prod(x.shape[ind:]), -1)).reshape(x.shape[ind:] + x.shape[:ind])


@like_numpy
def multi_dot(arrays: Sequence[ArrayLike]) -> ndarray:
    """The product of several matrices, in the cheapest order. The first and the last may be vectors."""
    factors = promoted(*together(*arrays))
    if len(factors) == 2:
        return _products.dot(*factors)
    labels = [string.ascii_letters[nth : nth + 2] for nth in range(len(factors))]
    if len(factors) < 2 or any(x.shape[-1] != y.shape[0] for x, y in itertools.pairwise(factors)):
        raise UnsupportedError(len(factors))
    labels[0], labels[-1] = labels[0][-factors[0].ndim :], labels[-1][: factors[-1].ndim]
    return _frit.einsum(f"{','.join(labels)}->{labels[0][:-1]}{labels[-1][1:]}", factors)


@like_numpy
def vector_norm(x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2) -> ndarray:
    """The norms of an order over some axes."""
    x = inexact(arr(x))
    if type(ord) not in (int, float) or (x.ndim == 0 and axis not in (None, ())):
        raise UnsupportedError(ord)
    axes = fold.axes_of(x, axis)
    return reduced_like(_frit.vector_norm(x, ord, axes, fold.flag(keepdims)), x, axes)


def _of_matrices(x: ndarray, ord: Any, axes: tuple[int, ...], keepdims: bool) -> ndarray:
    if ord in (None, "fro"):
        return vector_norm(x, axis=axes, keepdims=keepdims)
    if x.size == 0:
        raise UnsupportedError(ord)
    moved = _views.moveaxis(inexact(x), axes, (-2, -1))
    name = ord if ord == "nuc" else f"{ord:g}"
    if name not in ("2", "-2", "nuc"):
        result = _frit.matrix_norm(moved, name)
    elif x.device._is_host:
        values = as_user(svdvals, moved)
        result = {"2": fold.max, "-2": fold.min, "nuc": fold.sum}[name](values, -1)
    else:
        result = _of_one(_frit.matrix_norm, moved, name)
    return _views.expand_dims(result, axes).copy() if fold.flag(keepdims) else result


@like_numpy
def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: Any = "fro") -> ndarray:
    """The norms of the matrices in the last two axes."""
    return _of_matrices(arr(x), ord, (-2, -1), keepdims)


@like_numpy
def norm(x: ArrayLike, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> ndarray:
    """The norms of vectors along one axis, or of matrices in two."""
    axes = fold.axes_of(x := arr(x), axis)
    if (ord is None and axis is None) or (len(axes) == 1 and not isinstance(ord, str)):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2:
        raise ValueError(f"there is no norm of the order {ord!r} over {len(axes)} axes")
    return _of_matrices(x, ord, axes, keepdims)
