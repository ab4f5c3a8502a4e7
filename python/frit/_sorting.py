"""Sorts, searches, sets, and order statistics."""

from typing import Any, NamedTuple

import numpy as np

from . import _frit
from . import _reductions as fold
from ._convert import arr, promoted, together
from ._dtypes import ArrayLike, UnsupportedError, bfloat16, code_of, in_type, inexact, result_type
from ._elementwise import clip, isnan, where
from ._frit import ndarray
from ._function import frits_own, like_numpy
from ._joining import concatenate
from ._layout import in_order, like
from ._views import Axes, atleast_1d, extents, integer, ravel, reshape


class UniqueAllResult(NamedTuple):
    """What `unique_all` finds."""

    values: ndarray
    indices: ndarray
    inverse_indices: ndarray
    counts: ndarray


class UniqueCountsResult(NamedTuple):
    """What `unique_counts` finds."""

    values: ndarray
    counts: ndarray


class UniqueInverseResult(NamedTuple):
    """What `unique_inverse` finds."""

    values: ndarray
    inverse_indices: ndarray


def ordered(a: ArrayLike) -> ndarray:
    if (x := arr(a)).dtype.kind == "c":
        raise UnsupportedError(x.dtype)
    return x


def _lines(a: ArrayLike, axis: int | None) -> tuple[ndarray, int]:
    return (ravel(ordered(a)), 0) if axis is None else (ordered(a), integer(axis))


def _check_kind(kind: str | None, stable: bool | None) -> None:
    """A stable sort serves for each of NumPy's kinds."""
    if kind is not None and (kind not in ("quicksort", "mergesort", "heapsort", "stable") or stable is not None):
        raise UnsupportedError(kind)


def _ranks(kth: Any) -> tuple[int, ...]:
    if not (ranks := extents(kth)) or bool in map(type, np.ravel(kth).tolist()):
        raise UnsupportedError(kth)
    return ranks


@like_numpy
def sort(
    a: ArrayLike,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = None,
) -> ndarray:
    """The elements in order along an axis, with NaN as the greatest. Every sort is stable."""
    _check_kind(kind, stable)
    x, axis = _lines(a, axis)
    return like(_frit.sort(x, axis, descending), x)


@like_numpy
def argsort(
    a: ArrayLike,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = None,
) -> ndarray:
    """The positions that the elements of `sort` come from."""
    _check_kind(kind, stable)
    return _frit.argsort(*_lines(atleast_1d(a), axis), descending)


@like_numpy
def partition(a: ArrayLike, kth: Any, axis: int | None = -1) -> ndarray:
    """The array with the elements `kth` in their sorted places, no greater one before each, and no lesser one after."""
    x, axis = _lines(a, axis)
    return like(_frit.partition(x, _ranks(kth), axis), x)


@like_numpy
def argpartition(a: ArrayLike, kth: Any, axis: int | None = -1) -> ndarray:
    """Positions that put the elements as `partition` does."""
    x, axis = _lines(a, axis)
    return _frit.argpartition(x, _ranks(kth), axis)


@like_numpy
def lexsort(keys: Any, axis: int = -1) -> ndarray:
    """The positions that sort by the last key, among its equals by the one before, and so on."""
    first, *others = map(ordered, together(*keys))
    if not isinstance(keys, tuple | list | ndarray) or any(key.shape != first.shape for key in others):
        raise UnsupportedError(first.shape)
    order = _frit.argsort(first, integer(axis), False)
    for key in others:
        order = _frit.argsort_from(key, order, integer(axis))
    return order


@frits_own
def top_k(a: ArrayLike, k: int, /, *, axis: int = -1) -> tuple[ndarray, ndarray]:
    """The `k` greatest elements along an axis, the greatest first, and their positions."""
    values, indices = _frit.top_k(arr(a), k, axis)
    return values, indices


@like_numpy
def searchsorted(a: ArrayLike, v: ArrayLike, side: str = "left", sorter: ArrayLike = None) -> ndarray:
    """Where each value would have to be inserted in a sorted vector to keep it so."""
    if side not in ("left", "right"):
        raise ValueError(f"the side must be 'left' or 'right', not {side!r}")
    keys, values = promoted(*together(a, v))
    if sorter is not None:
        order = arr(sorter, keys.device)
        if order.shape != keys.shape or order.dtype.kind != "i" or fold.any(order < 0):
            raise UnsupportedError(sorter)
        keys = keys[order]
    return _frit.searchsorted(ordered(keys), values, side == "right")


@like_numpy
def digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> ndarray:
    """The bin that each value lies in, between edges that ascend or descend."""
    x, edges = together(x, bins)
    side = "left" if right else "right"
    if edges.ndim != 1:
        raise ValueError("bins must have one axis")
    if fold.usually_all(edges[1:] >= edges[:-1]):
        return searchsorted(edges, x, side)
    if not fold.all(edges[1:] <= edges[:-1]):
        raise ValueError("bins must be monotonically increasing or decreasing")
    return edges.size - searchsorted(edges[::-1], x, side)


@like_numpy
def interp(x: ArrayLike, xp: ArrayLike, fp: ArrayLike, left: Any = None, right: Any = None) -> ndarray:
    """The values of the polygon through some points, whose `xp` ascend."""
    at, knots, values = (in_type(ordered(part), float) for part in together(x, xp, fp))
    if knots.ndim != 1 or knots.shape != values.shape or knots.size < 2:
        raise UnsupportedError(knots.shape)
    result = _frit.interp(at, knots, values)
    result = result if left is None else +where(at < knots[0], float(left), result)
    return in_order(result if right is None else +where(at > knots[-1], float(right), result), "C")


def comparable(a: ArrayLike, b: ArrayLike) -> list[ndarray]:
    """Two arrays in a type in which they are equal only if they were."""
    given = together(a, b)
    both = promoted(*given)
    if both[0].dtype.kind == "f" and all(x.dtype.kind in "iu" for x in given):
        raise UnsupportedError("no integer type holds both")
    return both


@like_numpy
def isin(element: ArrayLike, test_elements: ArrayLike, assume_unique: bool = False, invert: bool = False) -> ndarray:
    """Where the elements equal one of some others."""
    x, others = together(element, test_elements)
    if x.dtype.kind + others.dtype.kind in ("iu", "ui") and result_type(x, others).kind == "f":
        # No integer type holds both, but a negative number equals no unsigned one.
        found = _frit.isin(in_type(x, np.uint64), in_type(others[others >= 0], np.uint64)) & (x >= 0)
    else:
        found = _frit.isin(*promoted(x, others))
    return (~found if invert else found)[...]


@like_numpy
def unique_all(x: ArrayLike, /) -> UniqueAllResult:
    """The different elements in order, where each first occurs, which each element is, and how often each occurs."""
    return UniqueAllResult(*_frit.unique_all(arr(x)))


@like_numpy
def unique_counts(x: ArrayLike, /) -> UniqueCountsResult:
    """The different elements in order, and how often each occurs."""
    return UniqueCountsResult(*_frit.unique_counts(arr(x)))


@like_numpy
def unique_inverse(x: ArrayLike, /) -> UniqueInverseResult:
    """The different elements in order, and which of them each element is."""
    values, _, inverse, _ = _frit.unique_all(arr(x))
    return UniqueInverseResult(values, inverse)


@like_numpy
def unique_values(x: ArrayLike, /) -> ndarray:
    """The different elements in order. Each NaN differs from all others."""
    return _frit.unique_counts(arr(x))[0]


@like_numpy
def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
) -> Any:
    """The different elements in order, and what else is asked for. The NaNs count as one."""
    x = ordered(ar)
    if axis is not None and (x.ndim, integer(axis)) not in ((1, 0), (1, -1)):
        raise UnsupportedError(axis)
    if return_index or return_inverse:
        values, indices, inverse, counts = _frit.unique_all(x)
    else:
        values, counts = indices, inverse = _frit.unique_counts(x)
    if equal_nan and x.dtype.kind == "f" and (nans := int(fold.count_nonzero(isnan(values)))) > 1:
        kept = values.size - nans + 1
        counts = concatenate([counts[: kept - 1], [nans]])
        values, indices, inverse = values[:kept], indices[:kept], clip(inverse, None, kept - 1)
    extras = [
        extra
        for extra, wanted in [(indices, return_index), (inverse, return_inverse), (counts, return_counts)]
        if wanted
    ]
    return (values, *extras) if extras else values


@like_numpy
def union1d(ar1: ArrayLike, ar2: ArrayLike) -> Any:
    """The different elements of both arrays, in order."""
    return unique(concatenate([ar1, ar2], None))


@like_numpy
def intersect1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Any:
    """The different elements that both arrays have, in order."""
    if assume_unique:
        raise UnsupportedError(assume_unique)
    x, y = comparable(ar1, ar2)
    return (values := unique(x))[isin(values, y)]


@like_numpy
def setdiff1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Any:
    """The different elements that only the first array has, in order."""
    x, y = together(ar1, ar2)
    return (values := ravel(x) if assume_unique else unique(x))[isin(values, y, invert=True)]


def _axes(x: ndarray, axis: Axes) -> tuple[int, ...]:
    return tuple(range(x.ndim)) if axis is None else np.lib.array_utils.normalize_axis_tuple(extents(axis), x.ndim)


@like_numpy
def median(a: ArrayLike, axis: Axes = None, *, overwrite_input: bool = False, keepdims: bool = False) -> ndarray:
    """The medians over some axes."""
    x = ordered(a)
    return _frit.median(x, _axes(x, axis), fold.flag(keepdims), inexact(x)._code)


def _quantiles(theirs: Any, whole: int, a: ArrayLike, q: ArrayLike, axis: Axes, method: str, keepdims: bool) -> ndarray:
    """The quantiles at `q / whole`, interpolated linearly."""
    x = arr(a)
    q = _frit.to_numpy(q) if type(q) is ndarray else q
    if method != "linear" or not (type(q) in (int, float, list, tuple, np.ndarray) or isinstance(q, np.generic)):
        raise UnsupportedError(method)
    # NumPy checks `q`, and its releases differ in the result's type.
    dtype = x.dtype if x.dtype is bfloat16 else theirs(np.zeros(1, x.dtype), q).dtype
    fractions = np.true_divide(q, whole)
    # NumPy doesn't interpolate at the quantiles 0 and 1 if they are integers.
    is_exact = whole == 1 and np.asarray(q).dtype.kind != "f"
    if is_exact or dtype.kind != "f" or fractions.dtype != np.float64 or fractions.size == 0:
        raise UnsupportedError(dtype)
    result = _frit.quantile(ordered(x), fractions.ravel().tolist(), _axes(x, axis), fold.flag(keepdims), code_of(dtype))
    return +reshape(result, fractions.shape + result.shape[1:])


@like_numpy
def quantile(
    a: ArrayLike, q: ArrayLike, axis: Axes = None, *, method: str = "linear", keepdims: bool = False
) -> ndarray:
    """The quantiles over some axes, interpolated linearly."""
    return _quantiles(np.quantile, 1, a, q, axis, method, keepdims)


@like_numpy
def percentile(
    a: ArrayLike, q: ArrayLike, axis: Axes = None, *, method: str = "linear", keepdims: bool = False
) -> ndarray:
    """As `quantile`, in hundredths."""
    return _quantiles(np.percentile, 100, a, q, axis, method, keepdims)
