"""Sums, extremes, averages and running folds."""

import builtins
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _elementwise as each
from . import _frit
from ._convert import arr, as_mask, together
from ._dtypes import ArrayLike, DType, UnsupportedError, dtype_of, in_type, inexact, result_type
from ._fallback import warn
from ._frit import ndarray
from ._function import frits_own, like_numpy
from ._joining import concatenate
from ._layout import like, reduced_like
from ._views import Axes, atleast_1d, broadcast_to, integer, moveaxis, ravel

_NO_FREEDOM = "Degrees of freedom <= 0 for slice"
_ONLY_NANS = "All-NaN slice encountered"


def axes_of(x: ndarray, axis: Axes) -> tuple[int, ...]:
    """The axes that a reduction is over. As in NumPy, an array without axes may be reduced over 0 or -1."""
    if axis is None or (x.ndim == 0 and axis in (0, -1)):
        return tuple(range(x.ndim))
    return tuple(map(integer, axis)) if type(axis) is tuple else (integer(axis),)


def flag(value: Any) -> bool:
    """An option that is true or false. NumPy's own mark for a missing one is neither."""
    if not isinstance(value, int | np.bool_):
        raise UnsupportedError(value)
    return bool(value)


def _reduced(name: str, x: ndarray, axis: Axes, keepdims: bool) -> ndarray:
    axes = axes_of(x, axis)
    result = _frit.reduce(name, x, axes, flag(keepdims))
    return result if "arg" in name else reduced_like(result, x, axes)


def _count(x: ndarray, axis: Axes) -> int:
    return math.prod(x.shape[each] for each in axes_of(x, axis))


def usually_all(condition: ndarray) -> bool:
    """Whether all of an array is true. Unlike a plain read, this leaves small work its shortcut for where it is."""
    return _frit.assumes(condition) or bool(all(condition))


def _warn_if(message: str, result: ndarray, holds: Callable[[], ndarray]) -> ndarray:
    """Warns as NumPy does where a NaN in a result has a certain cause. On a GPU that would have to wait for it."""
    is_assumed = _frit.is_tracing() and _frit.assumes(result == result)
    if result.device._is_host and result.dtype.kind in "fc" and not is_assumed:
        _frit.eval(result)
        if np.isnan(_frit.to_numpy(result)).any() and any(holds()):
            warn(message, RuntimeWarning)
    return result


def _initial(x: ndarray, initial: Any) -> ndarray:
    # A sum starts from +0, which would absorb a -0.
    if (value := x._like(initial)).ndim > 0 or (initial == 0 and np.signbit(np.real(initial))):
        raise UnsupportedError(initial)
    return value


def _total(
    name: str, a: ArrayLike, axis: Axes, dtype: DType, keepdims: bool, initial: Any, where: ArrayLike
) -> ndarray:
    x, is_sum = in_type(arr(a), dtype), name == "sum"
    x = x if where is True else each.where(as_mask(where, x), x, x._like(0 if is_sum else 1))
    total = in_type(_reduced(name, x, axis, keepdims), dtype)
    return total if initial is None else (each.add if is_sum else each.multiply)(total, _initial(total, initial))


def _extreme(name: str, a: ArrayLike, axis: Axes, keepdims: bool, initial: Any, where: ArrayLike) -> ndarray:
    x = arr(a)
    if x.dtype.kind == "c" or (initial is not None and x.size == 0) or (initial is None and where is not True):
        raise UnsupportedError(name)
    if initial is None:
        return _reduced(name, x, integer(axis) if "arg" in name and axis is not None else axis, keepdims)
    result = _reduced(name, each.where(as_mask(where, x), x, _initial(x, initial)), axis, keepdims)
    return (each.minimum if name == "min" else each.maximum)(result, _initial(x, initial))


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
    x = arr(a)
    return _reduced("any", x if where is True else each.logical_and(x, as_mask(where, x)), axis, keepdims)


@like_numpy
def all(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False, where: ArrayLike = True) -> ndarray:
    """Whether all elements over some axes are true, or not zero."""
    x = arr(a)
    return _reduced("all", x if where is True else each.where(as_mask(where, x), x, True), axis, keepdims)


@like_numpy
def count_nonzero(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> ndarray:
    """The number of elements over some axes that are true, or not zero."""
    return _reduced("count_nonzero", arr(a), axis, keepdims)


def _counted(x: ndarray, where: ArrayLike, axis: Axes, keepdims: bool) -> ndarray:
    return count_nonzero(broadcast_to(as_mask(where, x), x.shape), axis, keepdims=keepdims)


def _widened(x: ndarray) -> ndarray:
    return in_type(x, np.float32 if x.dtype.itemsize == 2 else None)


def _averaged(a: ArrayLike, axis: Axes, dtype: DType) -> ndarray:
    """An array in the type of its means."""
    x = arr(a)
    if (dtype is not None and dtype_of(dtype).kind not in "fc") or (x.ndim == 0 and axis is not None):
        raise UnsupportedError(dtype)
    return inexact(in_type(x, dtype))


def _mean(x: ndarray, axis: Axes, keepdims: bool, where: ArrayLike) -> ndarray:
    if where is True:
        return _reduced("mean", x, axis, keepdims)
    total = sum(_widened(x), axis, keepdims=keepdims, where=where)
    return in_type(total / in_type(_counted(x, where, axis, keepdims), total.dtype), x.dtype)


def _mean_or_warning(x: ndarray, axis: Axes, keepdims: bool, where: ArrayLike) -> ndarray:
    result = _mean(x, axis, keepdims, where)
    if where is not True:
        _warn_if("Mean of empty slice", result, lambda: _counted(x, where, axis, keepdims) == 0)
    elif x.size == 0 and _count(x, axis) == 0:
        warn("Mean of empty slice", RuntimeWarning)
    return result


@like_numpy
def mean(
    a: ArrayLike, axis: Axes = None, dtype: DType = None, *, keepdims: bool = False, where: ArrayLike = True
) -> ndarray:
    """The means over some axes."""
    return _mean_or_warning(_averaged(a, axis, dtype), axis, keepdims, where)


def _variance(x: ndarray, axis: Axes, correction: float, keepdims: bool, where: ArrayLike) -> ndarray:
    if x.dtype.kind == "c":
        return each.add(*(_variance(part(x), axis, correction, keepdims, where) for part in (each.real, each.imag)))
    if where is True:
        return reduced_like(_frit.variance(x, axes := axes_of(x, axis), flag(keepdims), correction), x, axes)
    squares = sum(each.square(x - _mean(x, axis, True, where)), axis, keepdims=keepdims, where=where)
    return squares / each.maximum(in_type(_counted(x, where, axis, keepdims), x.dtype) - correction, 0)


def _spread(
    x: ndarray, axis: Axes, dtype: DType, ddofs: tuple[Any, Any], keepdims: bool, where: ArrayLike, takes_root: bool
) -> ndarray:
    if (ddofs[0] != 0 and ddofs[1] is not None) or (dtype is not None and "c" in (dtype_of(dtype).kind, x.dtype.kind)):
        raise UnsupportedError(dtype)
    x, correction = _averaged(x, axis, dtype), float(ddofs[0] if ddofs[1] is None else ddofs[1])
    variance = _variance(_widened(x), axis, correction, keepdims, where)
    if where is True and correction >= _count(x, axis):
        warn(_NO_FREEDOM, RuntimeWarning)
    return in_type(each.sqrt(variance) if takes_root else variance, x.dtype if x.dtype.kind == "f" else None)


@like_numpy
def var(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DType = None,
    *,
    ddof: float = 0,
    correction: float | None = None,
    keepdims: bool = False,
    where: ArrayLike = True,
) -> ndarray:
    """The variances over some axes, with `n - ddof` as the divisor. `correction` is another name for `ddof`."""
    return _spread(arr(a), axis, dtype, (ddof, correction), keepdims, where, False)


@like_numpy
def std(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DType = None,
    *,
    ddof: float = 0,
    correction: float | None = None,
    keepdims: bool = False,
    where: ArrayLike = True,
) -> ndarray:
    """The square roots of `var`."""
    return _spread(arr(a), axis, dtype, (ddof, correction), keepdims, where, True)


@like_numpy
def average(a: ArrayLike, axis: Axes = None, weights: ArrayLike = None, *, keepdims: bool = False) -> ndarray:
    """The weighted means over some axes."""
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    x, w = together(a, weights)
    if x.ndim == 0:
        raise UnsupportedError(x.shape)
    if w.shape != x.shape:
        if type(axis) is not int or w.shape != (x.shape[axis],):
            raise UnsupportedError(w.shape)
        w = w[(..., *(None,) * (x.ndim - 1 - axis % x.ndim))]
    w = in_type(w, result_type(inexact(x), w))
    if not usually_all(total := sum(w, axis, keepdims=keepdims) if w.ndim == x.ndim else sum(w)):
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
    x = arr(a)
    return _mean_or_warning(_averaged(x, axis, dtype), axis, keepdims, x == x if x.dtype.kind in "fc" else True)


def _spread_of_numbers(x: ndarray, axis: Axes, dtype: DType, ddof: float, keepdims: bool, takes_root: bool) -> ndarray:
    if x.dtype.kind not in "fc":
        return _spread(x, axis, dtype, (ddof, None), keepdims, True, takes_root)
    result = _spread(x, axis, dtype, (ddof, None), keepdims, x == x, takes_root)
    is_undefined = _counted(x, x == x, axis, keepdims) <= ddof
    return _warn_if(f"{_NO_FREEDOM}.", +each.where(is_undefined, math.nan, result), lambda: is_undefined)


@like_numpy
def nanvar(a: ArrayLike, axis: Axes = None, dtype: DType = None, *, ddof: float = 0, keepdims: bool = False) -> ndarray:
    """As `var`, without the NaNs."""
    return _spread_of_numbers(arr(a), axis, dtype, ddof, keepdims, False)


@like_numpy
def nanstd(a: ArrayLike, axis: Axes = None, dtype: DType = None, *, ddof: float = 0, keepdims: bool = False) -> ndarray:
    """As `std`, without the NaNs."""
    return _spread_of_numbers(arr(a), axis, dtype, ddof, keepdims, True)


def _skipping_nans(name: str, a: ArrayLike, axis: Axes, keepdims: bool) -> ndarray:
    x = arr(a)
    if name.startswith("arg") and x.dtype.kind == "f":
        if not usually_all(any(x == x, axis)):
            raise ValueError(_ONLY_NANS)
        # NumPy counts a NaN as the infinity that loses, and so may choose it where all else is that infinity.
        x = each.where(x == x, x, math.inf if name == "argmin" else -math.inf)
    return _extreme("nan" * (x.dtype.kind == "f" and name in ("min", "max")) + name, x, axis, keepdims, None, True)


@frits_own
def least_number(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> ndarray:
    """The fold of `fmin`."""
    return _skipping_nans("min", a, axis, keepdims)


@frits_own
def greatest_number(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> ndarray:
    """The fold of `fmax`."""
    return _skipping_nans("max", a, axis, keepdims)


@like_numpy
def nanmin(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> ndarray:
    """As `min`, without the NaNs."""
    return _warn_if(_ONLY_NANS, result := least_number(a, axis, keepdims=keepdims), lambda: result != result)


@like_numpy
def nanmax(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> ndarray:
    """As `max`, without the NaNs."""
    return _warn_if(_ONLY_NANS, result := greatest_number(a, axis, keepdims=keepdims), lambda: result != result)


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
    result = reduced_like(in_type(_frit.scan(in_type(x, dtype), integer(axis), is_product), dtype), x, ())
    widths = [(int(other == axis % x.ndim), 0) for other in range(x.ndim)]
    return like(_frit.pad(result, widths, int(is_product)), result) if include_initial else result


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


def _along(x: ndarray, axis: int, part: slice) -> ndarray:
    return x[(*(slice(None),) * axis, part)]


@like_numpy
def diff(a: ArrayLike, n: int = 1, axis: int = -1, prepend: ArrayLike = None, append: ArrayLike = None) -> ndarray:
    """Each element less the one before it along an axis, `n` times over."""
    if (n := operator.index(n)) < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    if n == 0:
        return a  # type: ignore[no-any-return]
    parts = together(*(part for part in (prepend, a, append) if part is not None))
    x = parts[prepend is not None]
    axis = np.lib.array_utils.normalize_axis_index(axis, x.ndim)
    edge = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    x = concatenate([part if part.ndim else broadcast_to(part, edge) for part in parts], axis) if parts[1:] else x
    for _ in range(builtins.min(n, x.shape[axis] + 1)):
        later, earlier = _along(x, axis, slice(1, None)), _along(x, axis, slice(-1))
        x = later != earlier if x.dtype == bool else later - earlier
    return x


@like_numpy
def gradient(f: ArrayLike, *varargs: float, axis: Axes = None) -> Any:
    """Central differences along each axis, and one-sided ones at its ends, for even spacings."""
    given, spacings = arr(f), varargs or (1.0,)
    x = inexact(given)
    axes = range(x.ndim) if axis is None else np.lib.array_utils.normalize_axis_tuple(axis, x.ndim)
    are_numbers = builtins.all(isinstance(spacing, int | float | np.floating | np.integer) for spacing in spacings)
    if not are_numbers or len(spacings) not in (1, len(axes)) or given.dtype == bool:
        raise UnsupportedError(spacings)
    results = []
    for one, spacing in zip(axes, spacings * len(axes), strict=False):
        if (y := moveaxis(x, one, 0)).shape[0] < 2:
            raise ValueError("an axis needs at least two elements for a gradient")
        parts = [(y[1:2] - y[:1]) / spacing, (y[2:] - y[:-2]) / (2.0 * spacing), (y[-1:] - y[-2:-1]) / spacing]
        results.append(like(moveaxis(concatenate(parts, dtype=x.dtype), 0, one), x))
    return results[0] if len(results) == 1 else tuple(results)


@like_numpy
def trapezoid(y: ArrayLike, x: ArrayLike = None, dx: float = 1.0, axis: int = -1) -> ndarray:
    """The integral along an axis by the trapezoidal rule."""
    values, *points = together(y) if x is None else together(y, x)
    if np.ndim(dx) > 0 or (points and points[0].ndim not in (1, values.ndim)):
        raise UnsupportedError(dx)
    widths = dx if x is None else diff(points[0] if points[0].ndim == 1 else moveaxis(points[0], axis, -1))
    values = moveaxis(values, axis, -1)
    return sum(widths * (values[..., 1:] + values[..., :-1]) / 2.0, -1)


@like_numpy
def amin(a: ArrayLike, axis: Axes = None, **options: Any) -> ndarray:
    """Another name for `min`."""
    return min(a, axis, **options)


@like_numpy
def amax(a: ArrayLike, axis: Axes = None, **options: Any) -> ndarray:
    """Another name for `max`."""
    return max(a, axis, **options)
