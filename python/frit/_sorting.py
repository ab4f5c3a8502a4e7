"""Sorts, searches, sets, order statistics and histograms."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from . import _frit
from . import _reductions as fold
from ._convert import arr, promoted, together
from ._dtypes import ArrayLike, UnsupportedError, in_type, inexact
from ._elementwise import clip, isnan, where
from ._fallback import like_numpy
from ._frit import ndarray
from ._joining import concatenate, stack
from ._views import Axes, atleast_1d, expand_dims, moveaxis, ravel, reshape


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


def _ordered(a: ArrayLike) -> ndarray:
    if (x := arr(a)).dtype.kind == "c":
        raise UnsupportedError(x.dtype)
    return x


def _lines(a: ArrayLike, axis: int | None) -> tuple[ndarray, int]:
    return (ravel(_ordered(a)), 0) if axis is None else (_ordered(a), axis)


@like_numpy
def sort(
    a: ArrayLike,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> ndarray:
    """The elements in order along an axis, with NaN as the greatest. Every sort is stable."""
    return _frit.sort(*_lines(a, axis), descending)


@like_numpy
def argsort(
    a: ArrayLike,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> ndarray:
    """The positions that the elements of `sort` come from."""
    return _frit.argsort(*_lines(atleast_1d(a), axis), descending)


@like_numpy
def partition(a: ArrayLike, kth: Any, axis: int | None = -1) -> ndarray:
    """The array with the element `kth` in its sorted place. It is wholly sorted."""
    return sort(a, axis)


@like_numpy
def argpartition(a: ArrayLike, kth: Any, axis: int | None = -1) -> ndarray:
    """The positions that the elements of `partition` come from."""
    return argsort(a, axis)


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
    return _frit.searchsorted(_ordered(keys if sorter is None else keys[sorter]), values, side == "right")


@like_numpy
def digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> ndarray:
    """The bin that each value lies in, between edges that ascend or descend."""
    x, edges = together(x, bins)
    side = "left" if right else "right"
    if fold.all(edges[1:] >= edges[:-1]):
        return searchsorted(edges, x, side)
    if not fold.all(edges[1:] <= edges[:-1]):
        raise ValueError("bins must be monotonically increasing or decreasing")
    return edges.size - searchsorted(edges[::-1], x, side)


@like_numpy
def interp(x: ArrayLike, xp: ArrayLike, fp: ArrayLike, left: Any = None, right: Any = None) -> ndarray:
    """The values of the polygon through some points, whose `xp` ascend."""
    at, knots, values = (in_type(_ordered(part), float) for part in together(x, xp, fp))
    if knots.ndim != 1 or knots.shape != values.shape or knots.size < 2:
        raise UnsupportedError(knots.shape)
    before = clip(searchsorted(knots, at, "right") - 1, 0, knots.size - 2)
    inside = (fold.diff(values) / fold.diff(knots))[before] * (at - knots[before]) + values[before]
    inside = where(at == knots[-1], values[-1], where(at == knots[before], values[before], inside))
    return +where(
        at < knots[0],
        values[0] if left is None else left,
        where(at > knots[-1], values[-1] if right is None else right, inside),
    )


@like_numpy
def isin(element: ArrayLike, test_elements: ArrayLike, assume_unique: bool = False, invert: bool = False) -> ndarray:
    """Where the elements equal one of some others."""
    found = _frit.isin(*promoted(*together(element, test_elements)))
    return ~found if invert else found


def unique_all(x: ArrayLike, /) -> UniqueAllResult:
    """The different elements in order, where each first occurs, which each element is, and how often each occurs."""
    return UniqueAllResult(*_frit.unique_all(arr(x)))


def unique_counts(x: ArrayLike, /) -> UniqueCountsResult:
    """The different elements in order, and how often each occurs."""
    return UniqueCountsResult(*_frit.unique_counts(arr(x)))


def unique_inverse(x: ArrayLike, /) -> UniqueInverseResult:
    """The different elements in order, and which of them each element is."""
    values, _, inverse, _ = _frit.unique_all(arr(x))
    return UniqueInverseResult(values, inverse)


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
    x = _ordered(ar)
    if axis is not None and (x.ndim, axis) not in ((1, 0), (1, -1)):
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
    x, y = promoted(*together(ar1, ar2))
    return (values := unique(x))[isin(values, y)]


@like_numpy
def setdiff1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Any:
    """The different elements that only the first array has, in order."""
    x, y = together(ar1, ar2)
    return (values := ravel(x) if assume_unique else unique(x))[isin(values, y, invert=True)]


def _sorted_lines(a: ArrayLike, axis: Axes) -> tuple[ndarray, tuple[int, ...]]:
    """The array sorted over some axes, which have become its last one; and those axes."""
    x = inexact(_ordered(a))
    axes = np.lib.array_utils.normalize_axis_tuple(fold.axes_of(x, axis), x.ndim)
    if x.size == 0:
        raise UnsupportedError(x.shape)
    moved = moveaxis(x, axes, range(-len(axes), 0))
    return sort(reshape(moved, (*moved.shape[: x.ndim - len(axes)], -1))), axes


@like_numpy
def median(a: ArrayLike, axis: Axes = None, *, overwrite_input: bool = False, keepdims: bool = False) -> ndarray:
    """The medians over some axes."""
    lines, axes = _sorted_lines(a, axis)
    count = lines.shape[-1]
    result = +where(isnan(lines[..., -1]), math.nan, fold.mean(lines[..., (count - 1) // 2 : count // 2 + 1], -1))
    return expand_dims(result, axes) if keepdims else result


@like_numpy
def quantile(
    a: ArrayLike, q: ArrayLike, axis: Axes = None, *, method: str = "linear", keepdims: bool = False
) -> ndarray:
    """The quantiles over some axes, interpolated linearly."""
    fractions = np.asarray(q, float)
    if method != "linear" or fractions.size == 0 or not ((fractions >= 0) & (fractions <= 1)).all():
        raise UnsupportedError(method)
    lines, axes = _sorted_lines(a, axis)
    last, results = lines.shape[-1] - 1, []
    for place in (fractions * last).ravel().tolist():
        low, high, share = lines[..., int(place)], lines[..., min(int(place) + 1, last)], place % 1
        between = low + (high - low) * share if share < 0.5 else high - (high - low) * (1 - share)
        result = where(isnan(lines[..., -1]), math.nan, between)
        results.append(expand_dims(result, axes) if keepdims else result)
    return +reshape(stack(results), (*fractions.shape, *results[0].shape))


@like_numpy
def percentile(
    a: ArrayLike, q: ArrayLike, axis: Axes = None, *, method: str = "linear", keepdims: bool = False
) -> ndarray:
    """As `quantile`, in hundredths."""
    return quantile(a, np.asarray(q) / 100, axis, method=method, keepdims=keepdims)


@like_numpy
def bincount(x: ArrayLike, /, weights: ArrayLike = None, minlength: int = 0) -> ndarray:
    """How often each of 0, 1, 2 and so on occurs, or the sum of its weights."""
    x = arr(x) if weights is None else together(x, weights)[0]
    if x.ndim != 1 or minlength < 0:
        raise ValueError("bincount takes a vector, and a minlength that isn't negative")
    shares = None if weights is None else in_type(arr(weights, x.device), float)
    try:
        return _frit.bincount(in_type(x, int if x.dtype == bool or x.size == 0 else None), shares, minlength)
    except IndexError as error:
        raise ValueError(error) from None


@like_numpy
def histogram(
    a: ArrayLike, bins: Any = 10, range: tuple[float, float] | None = None, density: bool | None = None
) -> tuple[ndarray, ndarray]:
    """The number of elements in each bin, and the bins' edges. `bins` is their number, or the edges."""
    x = _ordered(a)
    if isinstance(bins, str):
        raise UnsupportedError(bins)
    if np.ndim(bins) > 0:
        x, edges = together(x, bins)
        if fold.any(edges[1:] < edges[:-1]):
            raise ValueError("`bins` must increase monotonically, when an array")
        counts = _frit.histogram_between(*promoted(x, edges))
    else:
        low, high = map(float, range or ((fold.min(x), fold.max(x)) if x.size else (0, 1)))
        low, high = (low - 0.5, high + 0.5) if low == high else (low, high)
        counts, edges = _frit.histogram(inexact(x), max(operator.index(bins), 0), low, high)
    return (counts / in_type(fold.diff(edges), float) / fold.sum(counts) if density else counts), edges
