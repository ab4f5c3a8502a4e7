"""Matrix products and their kin."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from . import _frit
from . import _reductions as fold
from ._convert import copy, promoted, together
from ._dtypes import ArrayLike, DType, UnsupportedError, can_cast, in_type
from ._elementwise import clip, conj, isfinite, sqrt
from ._frit import ndarray
from ._function import like_numpy, with_output
from ._joining import stack, vstack
from ._ufunc import only_output, ufunc_of
from ._views import (
    atleast_2d,
    diagonal,
    extents,
    moveaxis,
    ravel,
    reshape,
    squeeze,
    viewable,
    viewed_by,
)


def _factors(*objects: ArrayLike) -> list[ndarray]:
    return promoted(*together(*objects))


def _matmul(x1: ArrayLike, x2: ArrayLike, /) -> ndarray:
    """`x1 @ x2`: the matrix products of the last two axes, in full precision. The other axes broadcast."""
    return _frit.matmul(*_factors(x1, x2))


def _vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> ndarray:
    """The dot products along an axis, with `x1` conjugated. The other axes broadcast."""
    x, y = _factors(x1, x2)
    return _frit.vecdot(x, y, axis) if axis < 0 else _frit.vecdot(moveaxis(x, axis, -1), moveaxis(y, axis, -1), -1)


def _generalized(theirs: np.ufunc, ours: Callable[..., ndarray]) -> Callable[..., ndarray]:
    """A ufunc of whole vectors or matrices."""
    into = with_output(ours, np.dot)
    return ufunc_of(theirs, ours, lambda *args, out, **kwargs: into(*args, out=only_output(out), **kwargs))


matmul, vecdot = _generalized(np.matmul, _matmul), _generalized(np.vecdot, _vecdot)


@like_numpy
def tensordot(a: ArrayLike, b: ArrayLike, axes: Any = 2) -> ndarray:
    """The sums of the products over pairs of axes: so many last ones of `a` and first ones of `b`, or two lists."""
    ours, theirs = (range(-axes, 0), range(axes)) if isinstance(axes, int | np.integer) else axes
    x, y = _factors(a, b)
    return _frit.tensordot(x, y, extents(ours), extents(theirs))


@like_numpy
def dot(a: ArrayLike, b: ArrayLike) -> ndarray:
    """The sums of the products over the last axis of `a` and the last but one of `b`."""
    x, y = _factors(a, b)
    if x.ndim == 0 or y.ndim == 0:
        return x * y
    return _frit.matmul(x, y) if y.ndim <= 2 else _frit.tensordot(x, y, [-1], [-2])


@like_numpy
def vdot(a: ArrayLike, b: ArrayLike, /) -> ndarray:
    """The dot product of the flattened arrays, with `a` conjugated."""
    return vecdot(*map(ravel, together(a, b)))


@like_numpy
def inner(a: ArrayLike, b: ArrayLike, /) -> ndarray:
    """The sums of the products over the last axes."""
    x, y = _factors(a, b)
    if x.ndim == 0 or y.ndim == 0:
        return x * y
    result = _frit.tensordot(x, y, [-1], [-1])
    return result if result.ndim else result[()]


@like_numpy
def outer(a: ArrayLike, b: ArrayLike) -> ndarray:
    """Each element of `a` times each of `b`."""
    x, y = map(ravel, together(a, b))
    return x[:, None] * y


@like_numpy
def kron(a: ArrayLike, b: ArrayLike) -> ndarray:
    """The Kronecker product: `b` scaled by each element of `a`, in blocks."""
    x, y = together(a, b)
    if x.ndim == 0 or y.ndim == 0:
        return x * y
    ours, theirs = ((1,) * (max(x.ndim, y.ndim) - z.ndim) + z.shape for z in (x, y))
    blocks = reshape(x, [n for extent in ours for n in (extent, 1)]) * reshape(
        y, [n for extent in theirs for n in (1, extent)]
    )
    return reshape(blocks, [m * n for m, n in zip(ours, theirs, strict=True)])


@like_numpy
def cross(a: ArrayLike, b: ArrayLike, *, axis: int = -1) -> ndarray:
    """The cross products of vectors of three elements along an axis."""
    x, y = (moveaxis(z, axis, -1) for z in _factors(a, b))
    if x.shape[-1] != 3 or y.shape[-1] != 3:
        raise UnsupportedError(x.shape)
    return stack([x[..., j] * y[..., k] - x[..., k] * y[..., j] for j, k in ((1, 2), (2, 0), (0, 1))], axis)


@like_numpy
def trace(a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DType = None) -> ndarray:
    """The sums along a diagonal of two axes."""
    return fold.sum(diagonal(a, offset, axis1, axis2), -1, dtype)


@like_numpy
def einsum(subscripts: str, /, *operands: ArrayLike, dtype: DType = None, optimize: Any = False) -> ndarray:
    """Einstein's summation, as matrix products in the cheapest order. One array without a sum gives a view."""
    # The order of the products changes no more than their rounding.
    if type(subscripts) is not str or not (type(optimize) is bool or optimize in ("greedy", "optimal")):
        raise UnsupportedError(optimize)
    given = [viewable(operands[0])] if len(operands) == 1 else _factors(*operands)
    if dtype is not None and (len(given) == 1 or not can_cast(given[0], dtype)):
        raise UnsupportedError(dtype)
    result = _frit.einsum(subscripts, [in_type(x, dtype) for x in given])
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    is_view = set(inputs) == set(output) if arrow else len(set(inputs) - {"."}) == len(inputs.replace(".", ""))
    if len(given) == 1 and is_view and result.ndim:
        return viewed_by(partial(np.einsum, subscripts), given[0])
    return result


def _correlated(x: ndarray, kernel: ndarray, mode: str) -> ndarray:
    if x.ndim != 1 or kernel.ndim != 1 or kernel.size == 0:
        raise UnsupportedError(mode)
    # The zeros around the vector would turn an infinity or a NaN of the kernel into more NaNs.
    if mode != "valid" and kernel.dtype.kind in "fc" and not fold.usually_all(isfinite(kernel)):
        raise UnsupportedError(mode)
    # Transforms would lose the small results beside large ones.
    return _frit.correlate(x, kernel, mode, "direct")


@like_numpy
def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> ndarray:
    """The convolution of two vectors: `full`, as long as the longer (`same`), or where they overlap (`valid`)."""
    x, kernel = sorted(_factors(a, v), key=lambda z: -z.size)
    return _correlated(x, kernel[::-1], mode)


@like_numpy
def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> ndarray:
    """As `convolve`, with `v` conjugated and not reversed."""
    x, y = _factors(a, v)
    y = conj(y) if y.dtype.kind == "c" else y
    return _correlated(x, y, mode) if x.size >= y.size else copy(_correlated(y, x, mode)[::-1])


@like_numpy
def cov(m: ArrayLike, y: ArrayLike = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None) -> ndarray:
    """The covariances of the rows, or of the columns."""
    parts = together(m) if y is None else together(m, y)
    if any(part.ndim > 2 or part.size == 0 or (not rowvar and 1 in part.shape) for part in parts):
        raise UnsupportedError(parts[0].shape)
    x = vstack([atleast_2d(part) if rowvar or part.ndim < 2 else part.T for part in parts])
    if (correction := not bias if ddof is None else operator.index(ddof)) >= x.shape[1]:
        raise UnsupportedError(ddof)
    return squeeze(_frit.cov(in_type(x, complex if x.dtype.kind == "c" else float), correction))


@like_numpy
def corrcoef(x: ArrayLike, y: ArrayLike = None, rowvar: bool = True) -> ndarray:
    """Pearson's correlation coefficients of the rows, or of the columns."""
    if (c := cov(x, y, rowvar)).ndim == 0 or c.dtype.kind == "c":
        raise UnsupportedError(c.dtype)
    deviations = sqrt(diagonal(c))
    return clip(c / deviations[:, None] / deviations, -1, 1)
