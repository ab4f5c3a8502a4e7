"""Counts and sums of weights in bins."""

import builtins
import operator
from typing import Any

import numpy as np

from . import _frit
from . import _reductions as fold
from ._convert import arr, array, promoted, together
from ._dtypes import ArrayLike, UnsupportedError, bfloat16, in_type
from ._frit import ndarray
from ._function import like_numpy
from ._joining import stack
from ._sorting import comparable, ordered
from ._views import ravel

Range = tuple[float, float] | None


@like_numpy
def bincount(x: ArrayLike, /, weights: ArrayLike = None, minlength: int = 0) -> ndarray:
    """How often each of 0, 1, 2 and so on occurs, or the sum of its weights."""
    x = arr(x) if weights is None else together(x, weights)[0]
    shares = None if weights is None else in_type(arr(weights, x.device), float)
    if x.ndim != 1 or x.size == 0 or minlength < 0 or (shares is not None and shares.shape != x.shape):
        raise UnsupportedError(x.shape)
    try:
        return _frit.bincount(in_type(x, int if x.dtype == bool else None), shares, minlength)
    except ValueError as error:
        # NumPy mustn't be asked: its count of the bins overflows, and it writes out of bounds.
        raise MemoryError(error) from None


def _coordinates(a: ArrayLike) -> ndarray:
    if (x := ordered(a)).dtype == bool:
        raise UnsupportedError(x.dtype)
    return in_type(x, np.float32 if x.dtype is bfloat16 else None)


def _given_edges(bins: Any, x: ndarray) -> ndarray:
    edges = together(x, bins)[1]
    if edges.ndim != 1 or not fold.all(edges[1:] >= edges[:-1]):
        raise ValueError("`bins` must increase monotonically, when an array")
    return edges


def _extremes(x: ndarray, range: Range) -> Any:
    """All that NumPy needs of an array to choose equal bins: its type, and without a range its least and greatest."""
    return _frit.to_numpy(stack([fold.min(x), fold.max(x)]) if range is None and x.size else ravel(x)[:0])


def _weights(weights: ArrayLike, x: ndarray) -> ndarray:
    if (
        (shares := arr(weights, x.device)).shape != x.shape
        or shares.dtype.kind not in "iuf"
        or shares.dtype is bfloat16
    ):
        raise UnsupportedError(shares.dtype)
    return shares


@like_numpy
def histogram(
    a: ArrayLike, bins: Any = 10, range: Range = None, density: bool | None = None, weights: ArrayLike = None
) -> tuple[ndarray, ndarray]:
    """The count or the sum of weights in each bin, and the bins' edges. `bins` is their number, or the edges."""
    x = _coordinates(a if weights is None else together(a, weights)[0])
    if isinstance(bins, str):
        raise UnsupportedError(bins)
    if are_given := np.ndim(bins) > 0:
        edges = _given_edges(bins, x)
        values, bounds = comparable(x, edges)
    else:
        theirs = np.histogram_bin_edges(_extremes(x, range), operator.index(bins), range)
        edges = bounds = array(theirs, device=x.device)
        values = in_type(x, theirs.dtype)
    if weights is not None:
        shares = _weights(weights, x)
        if shares.dtype.itemsize < 4 or shares.dtype.kind == "u":
            raise UnsupportedError(shares.dtype)
        counts = _frit.histogram_grid([[values, bounds]], shares)
    elif not are_given and edges.dtype == np.float64:
        counts = _frit.histogram(values, theirs.size - 1, theirs[0], theirs[-1])[0]
    else:
        counts = _frit.histogram_between(values, bounds)
    return (counts / in_type(fold.diff(edges), float) / fold.sum(counts) if density else counts), edges


def _grid(
    columns: list[ndarray], bins: list[Any], ranges: Any, density: bool | None, weights: ArrayLike
) -> tuple[ndarray, list[ndarray]]:
    """NumPy's histogram of points, given their coordinates in one type."""
    ranges = [None] * len(columns) if ranges is None else ranges
    if any(column.shape != (columns[0].size,) for column in columns):
        raise UnsupportedError(columns[0].shape)
    edges = []
    for column, own, range in zip(columns, bins, ranges, strict=True):
        if np.ndim(own) > 0:
            edges.append(_given_edges(own, column))
        else:
            theirs = np.histogramdd(_extremes(column, range)[:, None], [own], [range])[1][0]
            edges.append(array(theirs, device=column.device))
    shares = None if weights is None else in_type(_weights(weights, columns[0]), float)
    counts = in_type(_frit.histogram_grid(list(map(comparable, columns, edges)), shares), float)
    if density:
        total = fold.sum(counts)
        for axis, own in enumerate(edges):
            counts = counts / fold.diff(own)[(slice(None), *(None,) * (len(edges) - 1 - axis))]
        counts = counts / total
    return counts, edges


@like_numpy
def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: ArrayLike = None
) -> tuple[ndarray, list[ndarray]]:
    """The number of points, a matrix's rows, in each cell of a grid; and the edges along each axis."""
    if isinstance(sample, tuple | list):
        columns = [_coordinates(column) for column in promoted(*together(*sample))]
    elif (points := _coordinates(sample)).ndim == 2:
        columns = [points[:, axis] for axis in builtins.range(points.shape[1])]
    else:
        columns = [points]
    return _grid(columns, list(bins) if np.iterable(bins) else [bins] * len(columns), range, density, weights)


@like_numpy
def histogram2d(
    x: ArrayLike,
    y: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike = None,
) -> tuple[ndarray, ndarray, ndarray]:
    """As `histogramdd`, for two coordinates."""
    columns = [_coordinates(column) for column in promoted(*together(x, y))]
    each = list(bins) if np.iterable(bins) and len(list(bins)) <= 2 else [bins, bins]
    counts, (across, along) = _grid(columns, each, range, density, weights)
    return counts, across, along
