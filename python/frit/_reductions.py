"""Sums, extremes, averages and running folds."""

import builtins
from typing import Any

import numpy as np

from . import _elementwise as each
from . import _frit
from ._convert import arr, copy, together
from ._dtypes import ArrayLike, DType, UnsupportedError, in_type, inexact, result_type
from ._fallback import like_numpy
from ._frit import ndarray
from ._joining import concatenate
from ._views import Axes, atleast_1d, broadcast_to, extents, moveaxis, ravel


def axes_of(x: ndarray, axis: Axes) -> tuple[int, ...]:
    """The axes that a reduction is over. As in NumPy, an array without axes may be reduced over 0 or -1."""
    return tuple(range(x.ndim)) if axis is None or (x.ndim == 0 and axis in (0, -1)) else extents(axis)


def _reduced(name: str, x: ndarray, axis: Axes, keepdims: bool) -> ndarray:
    return _frit.reduce(name, x, axes_of(x, axis), bool(keepdims))


def _total(
    name: str, a: ArrayLike, axis: Axes, dtype: DType, keepdims: bool, initial: Any, where: ArrayLike
) -> ndarray:
    x, is_sum = in_type(arr(a), dtype), name == "sum"
    x = x if where is True else each.where(where, x, x._like(0 if is_sum else 1))
    total = in_type(_reduced(name, x, axis, keepdims), dtype)
    return total if initial is None else (each.add if is_sum else each.multiply)(total, total._like(initial))


def _extreme(name: str, a: ArrayLike, axis: Axes, keepdims: bool, initial: Any, where: ArrayLike) -> ndarray:
    x = arr(a)
    if x.dtype.kind == "c" or (initial is not None and x.size == 0) or (initial is None and where is not True):
        raise UnsupportedError(name)
    if initial is None:
        return _reduced(name, x, axis, keepdims)
    result = _reduced(name, each.where(where, x, x._like(initial)), axis, keepdims)
    return (each.minimum if name == "min" else each.maximum)(result, x._like(initial))


@like_numpy
def sum(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DType = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> ndarray:
    """The sums over some axes. Integers are summed in 64 bits, and 16-bit floats in float32."""
    return _total("sum", a, axis, dtype, keepdims, initial, where)


@like_numpy
def prod(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DType = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> ndarray:
    """The products over some axes."""
    return _total("prod", a, axis, dtype, keepdims, initial, where)


@like_numpy
def min(
    a: ArrayLike, axis: Axes = None, *, keepdims: bool = False, initial: Any = None, where: ArrayLike = True
) -> ndarray:
    """The least elements over some axes. A NaN wins."""
    return _extreme("min", a, axis, keepdims, initial, where)


@like_numpy
def max(
    a: ArrayLike, axis: Axes = None, *, keepdims: bool = False, initial: Any = None, where: ArrayLike = True
) -> ndarray:
    """The greatest elements over some axes. A NaN wins."""
    return _extreme("max", a, axis, keepdims, initial, where)


@like_numpy
def ptp(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> ndarray:
    """The greatest less the least elements over some axes."""
    return max(x := arr(a), axis, keepdims=keepdims) - min(x, axis, keepdims=keepdims)


@like_numpy
def argmin(a: ArrayLike, axis: int | None = None, *, keepdims: bool = False) -> ndarray:
    """The position of the first NaN, or else of the first least element."""
    return _extreme("argmin", a, axis, keepdims, None, True)


@like_numpy
def argmax(a: ArrayLike, axis: int | None = None, *, keepdims: bool = False) -> ndarray:
    """The position of the first NaN, or else of the first greatest element."""
    return _extreme("argmax", a, axis, keepdims, None, True)


@like_numpy
def any(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False, where: ArrayLike = True) -> ndarray:
    """Whether any element over some axes is true, or not zero."""
    return _reduced("any", arr(a) if where is True else each.logical_and(a, where), axis, keepdims)


@like_numpy
def all(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False, where: ArrayLike = True) -> ndarray:
    """Whether all elements over some axes are true, or not zero."""
    return _reduced("all", arr(a) if where is True else each.where(where, a, True), axis, keepdims)


@like_numpy
def count_nonzero(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> ndarray:
    """The number of elements over some axes that are true, or not zero."""
    return _reduced("count_nonzero", arr(a), axis, keepdims)


def _counted(x: ndarray, where: ArrayLike, axis: Axes, keepdims: bool) -> ndarray:
    return count_nonzero(broadcast_to(arr(where, x.device), x.shape), axis, keepdims=keepdims)


def _widened(x: ndarray) -> ndarray:
    return in_type(x, np.float32 if x.dtype.itemsize == 2 else None)


@like_numpy
def mean(
    a: ArrayLike, axis: Axes = None, dtype: DType = None, *, keepdims: bool = False, where: ArrayLike = True
) -> ndarray:
    """The means over some axes."""
    x = inexact(in_type(arr(a), dtype))
    if where is True:
        return in_type(_reduced("mean", x, axis, keepdims), dtype)
    total = sum(_widened(x), axis, keepdims=keepdims, where=where)
    return in_type(
        total / in_type(_counted(x, where, axis, keepdims), total.dtype), x.dtype if dtype is None else dtype
    )


def _variance(x: ndarray, axis: Axes, correction: float, keepdims: bool, where: ArrayLike) -> ndarray:
    if x.dtype.kind == "c":
        return each.add(*(_variance(part(x), axis, correction, keepdims, where) for part in (each.real, each.imag)))
    if where is True:
        return _frit.variance(x, axes_of(x, axis), bool(keepdims), correction)
    squares = sum(each.square(x - mean(x, axis, keepdims=True, where=where)), axis, keepdims=keepdims, where=where)
    return squares / each.maximum(in_type(_counted(x, where, axis, keepdims), x.dtype) - correction, 0)


def _spread(
    a: ArrayLike, axis: Axes, dtype: DType, correction: float, keepdims: bool, where: ArrayLike, takes_root: bool
) -> ndarray:
    x = inexact(in_type(arr(a), dtype))
    variance = _variance(_widened(x), axis, correction, keepdims, where)
    return in_type(each.sqrt(variance) if takes_root else variance, x.dtype if x.dtype.kind == "f" else None)


@like_numpy
def var(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DType = None,
    *,
    ddof: float = 0,
    correction: float = 0,
    keepdims: bool = False,
    where: ArrayLike = True,
) -> ndarray:
    """The variances over some axes, with `n - ddof` as the divisor. `correction` is another name for `ddof`."""
    return _spread(a, axis, dtype, ddof or correction, keepdims, where, False)


@like_numpy
def std(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DType = None,
    *,
    ddof: float = 0,
    correction: float = 0,
    keepdims: bool = False,
    where: ArrayLike = True,
) -> ndarray:
    """The square roots of `var`."""
    return _spread(a, axis, dtype, ddof or correction, keepdims, where, True)


@like_numpy
def average(a: ArrayLike, axis: Axes = None, weights: ArrayLike = None, *, keepdims: bool = False) -> ndarray:
    """The weighted means over some axes."""
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    x, w = together(a, weights)
    if w.shape != x.shape:
        if not isinstance(axis, int) or w.shape != (x.shape[axis],):
            raise UnsupportedError(w.shape)
        w = w[(..., *(None,) * (x.ndim - 1 - axis % x.ndim))]
    w = in_type(w, result_type(inexact(x), w))
    if not all(total := sum(w, axis, keepdims=keepdims) if w.ndim == x.ndim else sum(w)):
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    return sum(x * w, axis, keepdims=keepdims) / total


@like_numpy
def nansum(a: ArrayLike, axis: Axes = None, dtype: DType = None, *, keepdims: bool = False) -> ndarray:
    """As `sum`, without the NaNs."""
    return sum(x := arr(a), axis, dtype, keepdims=keepdims, where=x == x)


@like_numpy
def nanprod(a: ArrayLike, axis: Axes = None, dtype: DType = None, *, keepdims: bool = False) -> ndarray:
    """As `prod`, without the NaNs."""
    return prod(x := arr(a), axis, dtype, keepdims=keepdims, where=x == x)


@like_numpy
def nanmean(a: ArrayLike, axis: Axes = None, dtype: DType = None, *, keepdims: bool = False) -> ndarray:
    """As `mean`, without the NaNs."""
    return mean(x := arr(a), axis, dtype, keepdims=keepdims, where=x == x)


@like_numpy
def nanvar(a: ArrayLike, axis: Axes = None, dtype: DType = None, *, ddof: float = 0, keepdims: bool = False) -> ndarray:
    """As `var`, without the NaNs."""
    return var(x := arr(a), axis, dtype, ddof=ddof, keepdims=keepdims, where=x == x)


@like_numpy
def nanstd(a: ArrayLike, axis: Axes = None, dtype: DType = None, *, ddof: float = 0, keepdims: bool = False) -> ndarray:
    """As `std`, without the NaNs."""
    return std(x := arr(a), axis, dtype, ddof=ddof, keepdims=keepdims, where=x == x)


def _skipping_nans(name: str, a: ArrayLike, axis: Axes, keepdims: bool) -> ndarray:
    x = arr(a)
    result = _extreme("nan" * (x.dtype.kind == "f") + name, x, axis, keepdims, None, True)
    if name.startswith("arg") and any(result < 0):
        raise ValueError("All-NaN slice encountered")
    return result


@like_numpy
def nanmin(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> ndarray:
    """As `min`, without the NaNs."""
    return _skipping_nans("min", a, axis, keepdims)


@like_numpy
def nanmax(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> ndarray:
    """As `max`, without the NaNs."""
    return _skipping_nans("max", a, axis, keepdims)


@like_numpy
def nanargmin(a: ArrayLike, axis: int | None = None, *, keepdims: bool = False) -> ndarray:
    """As `argmin`, without the NaNs."""
    return _skipping_nans("argmin", a, axis, keepdims)


@like_numpy
def nanargmax(a: ArrayLike, axis: int | None = None, *, keepdims: bool = False) -> ndarray:
    """As `argmax`, without the NaNs."""
    return _skipping_nans("argmax", a, axis, keepdims)


@like_numpy
def allclose(
    a: ArrayLike, b: ArrayLike, rtol: ArrayLike = 1e-5, atol: ArrayLike = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds everywhere."""
    return bool(all(each.isclose(a, b, rtol, atol, equal_nan)))


@like_numpy
def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> bool:
    """Whether two arrays have the same shape and equal elements."""
    x, y = together(a1, a2)
    return x.shape == y.shape and bool(all((x == y) | (x != x) & (y != y) if equal_nan else x == y))


def _running(a: ArrayLike, axis: int | None, dtype: DType, is_product: bool, include_initial: bool = False) -> ndarray:
    x, axis = (ravel(a), 0) if axis is None else (atleast_1d(a), axis)
    result = in_type(_frit.scan(in_type(x, dtype), axis, is_product), dtype)
    widths = [(int(other == axis % x.ndim), 0) for other in range(x.ndim)]
    return _frit.pad(result, widths, int(is_product)) if include_initial else result


def _only_axis(x: ndarray, axis: int | None) -> int | None:
    if axis is None and x.ndim > 1:
        raise ValueError("an array with more than one axis needs the argument axis")
    return axis


@like_numpy
def cumsum(a: ArrayLike, axis: int | None = None, dtype: DType = None) -> ndarray:
    """The running sums along an axis, or of the flattened array."""
    return _running(a, axis, dtype, False)


@like_numpy
def cumprod(a: ArrayLike, axis: int | None = None, dtype: DType = None) -> ndarray:
    """The running products along an axis, or of the flattened array."""
    return _running(a, axis, dtype, True)


@like_numpy
def cumulative_sum(
    x: ArrayLike, /, *, axis: int | None = None, dtype: DType = None, include_initial: bool = False
) -> ndarray:
    """The running sums along an axis, after a 0 if that is asked for."""
    return _running(x := arr(x), _only_axis(x, axis), dtype, False, include_initial)


@like_numpy
def cumulative_prod(
    x: ArrayLike, /, *, axis: int | None = None, dtype: DType = None, include_initial: bool = False
) -> ndarray:
    """The running products along an axis, after a 1 if that is asked for."""
    return _running(x := arr(x), _only_axis(x, axis), dtype, True, include_initial)


@like_numpy
def diff(a: ArrayLike, n: int = 1, axis: int = -1, prepend: ArrayLike = None, append: ArrayLike = None) -> ndarray:
    """Each element less the one before it along an axis, `n` times over."""
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    parts = together(*(part for part in (prepend, a, append) if part is not None))
    lines = moveaxis(parts[prepend is not None], axis, -1).shape[:-1]
    x = concatenate([moveaxis(part, axis, -1) if part.ndim else broadcast_to(part, (*lines, 1)) for part in parts], -1)
    for _ in range(builtins.min(n, x.shape[-1])):
        x = x[..., 1:] != x[..., :-1] if x.dtype == bool else x[..., 1:] - x[..., :-1]
    return copy(moveaxis(x, -1, axis))


@like_numpy
def gradient(f: ArrayLike, *varargs: float, axis: Axes = None) -> Any:
    """Central differences along each axis, and one-sided ones at its ends, for even spacings."""
    x = inexact(arr(f))
    axes, spacings = axes_of(x, axis), varargs or (1.0,)
    if builtins.any(np.ndim(spacing) for spacing in spacings) or len(spacings) not in (1, len(axes)):
        raise UnsupportedError(spacings)
    results = []
    for one, spacing in zip(axes, spacings * len(axes), strict=False):
        if (y := moveaxis(x, one, 0)).shape[0] < 2:
            raise ValueError("an axis needs at least two elements for a gradient")
        parts = [(y[1:2] - y[:1]) / spacing, (y[2:] - y[:-2]) / (2.0 * spacing), (y[-1:] - y[-2:-1]) / spacing]
        results.append(moveaxis(concatenate(parts, dtype=x.dtype), 0, one))
    return results[0] if len(results) == 1 else tuple(results)


@like_numpy
def trapezoid(y: ArrayLike, x: ArrayLike = None, dx: float = 1.0, axis: int = -1) -> ndarray:
    """The integral along an axis by the trapezoidal rule."""
    values = moveaxis(y, axis, -1)
    widths = (
        dx if x is None else diff(points if (points := arr(x, values.device)).ndim == 1 else moveaxis(points, axis, -1))
    )
    return sum(widths * (values[..., 1:] + values[..., :-1]) / 2.0, -1)


amin, amax = min, max
