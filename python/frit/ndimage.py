"""The filters of `scipy.ndimage` that people use most, with its arguments. They are lazy, and the small ones fuse."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _frit
from . import _reductions as fold
from ._convert import asarray, device_among
from ._dtypes import ArrayLike, DType, code_of, dtype_of, in_type
from ._elementwise import where
from ._exchange import to_numpy
from ._frit import ndarray
from ._function import frits_own
from ._views import Axes, extents

__all__ = [
    "convolve", "convolve1d", "correlate", "correlate1d", "gaussian_filter", "gaussian_filter1d", "laplace",
    "map_coordinates", "maximum_filter", "maximum_filter1d", "median_filter", "minimum_filter", "minimum_filter1d",
    "percentile_filter", "prewitt", "rank_filter", "sobel", "uniform_filter", "uniform_filter1d",
]  # fmt: skip

Modes = str | Sequence[str]
Integers = int | Sequence[int]
Window = tuple[list[int], list[int], str | float]

# NumPy's names for SciPy's modes.
_PADDINGS = {"reflect": "symmetric", "grid-mirror": "symmetric", "mirror": "reflect", "nearest": "edge"}
_PADDINGS |= {"wrap": "wrap", "grid-wrap": "wrap"}


def _border(mode: Modes, cval: float) -> str | float:
    if mode in ("constant", "grid-constant"):
        return float(cval)
    if not isinstance(mode, str) or mode not in _PADDINGS:
        raise RuntimeError(f"boundary mode not supported: {mode!r}")
    return _PADDINGS[mode]


def _is_array(x: Any) -> bool:
    return type(x) is ndarray or isinstance(x, np.ndarray)


def _prepared(given: ArrayLike, output: Any) -> tuple[ndarray, DType]:
    """The input as our array, and the type of the result."""
    x = given if type(given) is ndarray else asarray(given, device=device_among([output]))
    if type(x) is not ndarray:
        raise TypeError(f"frit has no arrays of {x.dtype}")
    dtype = x.dtype if output is None else dtype_of(output)
    if x.dtype.kind == "c" and dtype.kind != "c":
        raise RuntimeError("the output must be complex, as the input is")
    return x, dtype


def _delivered(result: ndarray, output: Any) -> Any:
    if not _is_array(output):
        return result
    if output.shape != result.shape:
        raise RuntimeError(f"the output has the shape {output.shape}, not {result.shape}")
    output[...] = result if type(output) is ndarray else to_numpy(result)
    return output


def _axes(x: ndarray, axes: Axes) -> tuple[int, ...]:
    return tuple(range(x.ndim)) if axes is None else np.lib.array_utils.normalize_axis_tuple(extents(axes), x.ndim)


def _each(value: Any, count: int) -> list[Any]:
    """An argument for each of so many axes."""
    values = [value] * count if isinstance(value, str) or np.ndim(value) == 0 else list(value)
    if len(values) != count:
        raise RuntimeError(f"{value!r} must have one element for each of {count} axes")
    return values


def _window(x: ndarray, axes: Sequence[int], sizes: Iterable[int], origin: Integers, border: str | float) -> Window:
    extent, before = [1] * x.ndim, [0] * x.ndim
    for axis, size, shift in zip(axes, sizes, _each(origin, len(axes)), strict=True):
        if size < 1:
            raise RuntimeError(f"a filter's size must be at least 1, not {size}")
        extent[axis], before[axis] = operator.index(size), size // 2 + shift
        if not 0 <= before[axis] < size:
            raise ValueError(f"invalid origin {shift} for a filter of the size {size}")
    return extent, before, border


def _weights(given: ArrayLike, dtype: DType = np.float64) -> NDArray[Any]:
    weights = to_numpy(given) if type(given) is ndarray else np.asarray(given)
    if weights.dtype.kind == "c":
        raise TypeError("the weights must be real; filter with their real and imaginary parts in turn")
    return weights.astype(dtype)


def _in_order(x: ndarray, axes: Sequence[int], weights: NDArray[Any]) -> list[Any]:
    """The weights for some axes, row-major in the array's order of those."""
    if weights.ndim != len(axes):
        raise RuntimeError(f"weights of the shape {weights.shape} don't fit {len(axes)} axes of the shape {x.shape}")
    listed: list[Any] = weights.transpose(np.argsort(axes)).ravel().tolist()
    return listed


def _along(x: ndarray, axis: int, weights: Sequence[float], origin: int, border: str | float, dtype: DType) -> ndarray:
    window = _window(x, _axes(x, axis), [len(weights)], origin, border)
    return _frit.weighted_filter(x, window, weights, True, code_of(dtype))


def _mirrored(origin: int, size: int) -> int:
    """The origin of reversed weights."""
    return -origin - (size % 2 == 0)


def _line(weights: ArrayLike) -> list[float]:
    if (line := _weights(weights)).ndim != 1 or line.size == 0:
        raise RuntimeError(f"the weights must be a vector with some elements, not of the shape {line.shape}")
    listed: list[float] = line.tolist()
    return listed


# fmt: off
@frits_own
def correlate1d(
    input: ArrayLike, weights: ArrayLike, axis: int = -1, output: Any = None, mode: str = "reflect", cval: float = 0.0,
    origin: int = 0,
) -> Any:
    """The weighted sums of the elements around each along an axis."""
    x, dtype = _prepared(input, output)
    return _delivered(_along(x, axis, _line(weights), origin, _border(mode, cval), dtype), output)


@frits_own
def convolve1d(
    input: ArrayLike, weights: ArrayLike, axis: int = -1, output: Any = None, mode: str = "reflect", cval: float = 0.0,
    origin: int = 0,
) -> Any:
    """As `correlate1d`, with the weights reversed."""
    line = _line(weights)
    return correlate1d(input, line[::-1], axis, output, mode, cval, _mirrored(origin, len(line)))


@frits_own
def correlate(
    input: ArrayLike, weights: ArrayLike, output: Any = None, mode: str = "reflect", cval: float = 0.0,
    origin: Integers = 0, *, axes: Axes = None,
) -> Any:
    """The weighted sums of the elements around each. Weights of zero are skipped."""
    x, dtype = _prepared(input, output)
    chosen, block = _axes(x, axes), _weights(weights)
    listed = _in_order(x, chosen, block)
    window = _window(x, chosen, block.shape, origin, _border(mode, cval))
    return _delivered(_frit.weighted_filter(x, window, listed, False, code_of(dtype)), output)


@frits_own
def convolve(
    input: ArrayLike, weights: ArrayLike, output: Any = None, mode: str = "reflect", cval: float = 0.0,
    origin: Integers = 0, *, axes: Axes = None,
) -> Any:
    """As `correlate`, with the weights reversed."""
    block = _weights(weights)
    origins = list(map(_mirrored, _each(origin, block.ndim), block.shape))
    return correlate(input, np.flip(block), output, mode, cval, origins, axes=axes)


def _bell(sigma: float, order: int, truncate: float, radius: int | None) -> list[float]:
    """A Gaussian's weights, or its derivative's. NumPy's own sums and exponentials give SciPy's bits, which integers
    show."""
    radius = int(truncate * float(sigma) + 0.5) if radius is None else radius
    if order < 0 or not isinstance(radius, int | np.integer) or radius < 0:
        raise ValueError(f"the order and the radius must be integers from 0 on, not {order} and {radius}")
    offsets = np.arange(-radius, radius + 1)
    bell = np.exp(-0.5 / (sigma * sigma) * offsets**2)
    # Each derivative is the bell times a polynomial.
    factor = np.polynomial.Polynomial([1.0])
    for _ in range(order):
        factor = factor.deriv() - factor * np.polynomial.Polynomial([0, 1 / (sigma * sigma)])
    weights: list[float] = (bell / bell.sum() * (factor(-offsets) if order else 1)).tolist()
    return weights


@frits_own
def gaussian_filter1d(
    input: ArrayLike, sigma: float, axis: int = -1, order: int = 0, output: Any = None, mode: str = "reflect",
    cval: float = 0.0, truncate: float = 4.0, *, radius: int | None = None,
) -> Any:
    """The array blurred along an axis, or a derivative of that."""
    return correlate1d(input, _bell(sigma, order, truncate, radius), axis, output, mode, cval)


@frits_own
def gaussian_filter(
    input: ArrayLike, sigma: float | Sequence[float], order: Integers = 0, output: Any = None, mode: Modes = "reflect",
    cval: float = 0.0, truncate: float = 4.0, *, radius: Integers | None = None, axes: Axes = None,
) -> Any:
    """The array blurred with these standard deviations, or a derivative of that."""
    x, dtype = _prepared(input, output)
    chosen = _axes(x, axes)
    options = (_each(option, len(chosen)) for option in (sigma, order, mode, radius))
    for axis, width, derivative, edge, reach in zip(chosen, *options, strict=True):
        if width > 1e-15:
            x = _along(x, axis, _bell(width, derivative, truncate, reach), 0, _border(edge, cval), dtype)
    return _delivered(_frit.cast(x, code_of(dtype), False), output)


def _edges(input: ArrayLike, axis: int, output: Any, mode: Modes, cval: float, middle: float) -> Any:
    x, dtype = _prepared(input, output)
    borders = [_border(each, cval) for each in _each(mode, x.ndim)]
    (axis,) = _axes(x, axis)
    x = _along(x, axis, [-1, 0, 1], 0, borders[axis], dtype)
    for other in range(x.ndim):
        x = x if other == axis else _along(x, other, [1, middle, 1], 0, borders[other], dtype)
    return _delivered(x, output)


@frits_own
def sobel(input: ArrayLike, axis: int = -1, output: Any = None, mode: Modes = "reflect", cval: float = 0.0) -> Any:
    """The differences `[-1, 0, 1]` along an axis, smoothed by `[1, 2, 1]` along the others."""
    return _edges(input, axis, output, mode, cval, 2)


@frits_own
def prewitt(input: ArrayLike, axis: int = -1, output: Any = None, mode: Modes = "reflect", cval: float = 0.0) -> Any:
    """As `sobel`, smoothed by `[1, 1, 1]`."""
    return _edges(input, axis, output, mode, cval, 1)


@frits_own
def laplace(
    input: ArrayLike, output: Any = None, mode: Modes = "reflect", cval: float = 0.0, *, axes: Axes = None
) -> Any:
    """The sum of the second differences along the axes."""
    x, dtype = _prepared(input, output)
    chosen = _axes(x, axes)
    borders = [_border(each, cval) for each in _each(mode, len(chosen))]
    terms = [_along(x, axis, [1, -2, 1], 0, edge, dtype) for axis, edge in zip(chosen, borders, strict=True)]
    first, *others = terms or [
        _frit.cast(x, code_of(dtype), False)
    ]
    return _delivered(sum(others, first), output)


def _folded(
    name: str, input: ArrayLike, size: Any, output: Any, mode: Modes, cval: float, origin: Integers, axes: Axes
) -> Any:
    """A fold of blocks, an axis at a time."""
    x, dtype = _prepared(input, output)
    chosen = _axes(x, axes)
    options = (_each(option, len(chosen)) for option in (size, origin, mode))
    for axis, extent, shift, edge in zip(chosen, *options, strict=True):
        if extent > 1:
            window = _window(x, [axis], [int(extent)], shift, _border(edge, cval))
            x = _frit.folding_filter(x, window, name, code_of(dtype))
    return _delivered(_frit.cast(x, code_of(dtype), False), output)


def _line_filter(name: str, fold: str, doc: str) -> Callable[..., Any]:
    def along_an_axis(
        input: ArrayLike, size: int, axis: int = -1, output: Any = None, mode: str = "reflect", cval: float = 0.0,
        origin: int = 0,
    ) -> Any:
        if size < 1:
            raise RuntimeError(f"a filter's size must be at least 1, not {size}")
        return _folded(fold, input, size, output, mode, cval, origin, axis)

    along_an_axis.__name__, along_an_axis.__doc__ = name, doc
    return frits_own(along_an_axis)


uniform_filter1d = _line_filter("uniform_filter1d", "mean", "The mean of the elements around each along an axis.")
minimum_filter1d = _line_filter("minimum_filter1d", "min", "The least of the elements around each along an axis.")
maximum_filter1d = _line_filter("maximum_filter1d", "max", "The greatest of the elements around each along an axis.")


@frits_own
def uniform_filter(
    input: ArrayLike, size: Integers = 3, output: Any = None, mode: Modes = "reflect", cval: float = 0.0,
    origin: Integers = 0, *, axes: Axes = None,
) -> Any:
    """The mean of the block around each element."""
    return _folded("mean", input, size, output, mode, cval, origin, axes)


def _ranked(
    rank_among: Callable[[int], int], input: ArrayLike, size: Any, footprint: ArrayLike, output: Any, mode: Modes,
    cval: float, origin: Integers, axes: Axes,
) -> Any:
    """The element of some rank in each window. The function gives that rank from their number."""
    x, dtype = _prepared(input, output)
    chosen = _axes(x, axes)
    if footprint is None and size is None:
        raise RuntimeError("no footprint or filter size provided")
    block = None if footprint is None else _weights(footprint, bool)
    sizes = [int(each) for each in _each(size, len(chosen))] if block is None else block.shape
    count = math.prod(sizes) if block is None else int(block.sum())
    if not 0 <= (rank := rank_among(count)) < count:
        raise RuntimeError(f"the rank {rank} is not within a footprint of {count} elements")
    if rank in (0, count - 1) and count == math.prod(sizes):
        return _folded("max" if rank else "min", x, sizes, output, mode, cval, origin, chosen)
    window = _window(x, chosen, sizes, origin, _border(mode, cval))
    listed = [True] * count if block is None else _in_order(x, chosen, block)
    return _delivered(_frit.ranking_filter(x, window, listed, rank, code_of(dtype)), output)


def _rank_filter(name: str, rank_among: Callable[[int], int], doc: str) -> Callable[..., Any]:
    def of_windows(
        input: ArrayLike, size: Integers | None = None, footprint: ArrayLike = None, output: Any = None,
        mode: Modes = "reflect", cval: float = 0.0, origin: Integers = 0, *, axes: Axes = None,
    ) -> Any:
        return _ranked(rank_among, input, size, footprint, output, mode, cval, origin, axes)

    of_windows.__name__, of_windows.__doc__ = name, doc
    return frits_own(of_windows)


minimum_filter = _rank_filter("minimum_filter", lambda count: 0, "The least element of the window around each.")
maximum_filter = _rank_filter("maximum_filter", lambda count: count - 1, "The greatest of the window around each.")
median_filter = _rank_filter("median_filter", lambda count: count // 2, "The middle one of the window around each.")


@frits_own
def rank_filter(
    input: ArrayLike, rank: int, size: Integers | None = None, footprint: ArrayLike = None, output: Any = None,
    mode: str = "reflect", cval: float = 0.0, origin: Integers = 0, *, axes: Axes = None,
) -> Any:
    """The element of a rank in the window around each. A negative one counts from the greatest."""
    rank = operator.index(rank)
    return _ranked(lambda count: rank + count * (rank < 0), input, size, footprint, output, mode, cval, origin, axes)


@frits_own
def percentile_filter(
    input: ArrayLike, percentile: float, size: Integers | None = None, footprint: ArrayLike = None, output: Any = None,
    mode: str = "reflect", cval: float = 0.0, origin: Integers = 0, *, axes: Axes = None,
) -> Any:
    """As `rank_filter`, with the rank in hundredths."""
    share = float(percentile) + 100 * (percentile < 0)
    if not 0 <= share <= 100:
        raise RuntimeError(f"invalid percentile {percentile}")
    return _ranked(
        lambda count: min(int(count * share / 100), count - 1), input, size, footprint, output, mode, cval, origin, axes
    )


@frits_own
def map_coordinates(
    input: ArrayLike, coordinates: ArrayLike, output: Any = None, order: int = 3, mode: str = "constant",
    cval: float = 0.0, prefilter: bool = True,
) -> Any:
    """The array's values at points whose coordinates lie along the first axis: the nearest (`order=0`), or linearly
    (1)."""
    if order not in (0, 1):
        raise NotImplementedError(f"frit has the orders 0 and 1, not {order}; pass order=1, or call scipy.ndimage")
    ours = input if type(input) is ndarray else asarray(input, device=device_among([coordinates]))
    x, dtype = _prepared(ours, output)
    points = in_type(asarray(coordinates, device=x.device), float if x.device._has_f64 else np.float32)
    if points.ndim < 2 or len(points) != x.ndim:
        raise RuntimeError(f"coordinates of the shape {points.shape} don't fit an array of {x.shape}")
    last = asarray(np.subtract(x.shape, 1), points.dtype, device=x.device).reshape(-1, *[1] * (points.ndim - 1))
    is_outside = (points < 0) | (points > last)
    # Unlike the `grid-` modes these two don't interpolate across an edge: the first and the last element coincide in
    # `wrap`.
    if mode == "wrap":
        turned = points % where(last > 0, last, 1)
        points = where(is_outside, where((turned == 0) & (points < 0), last, turned), points)
    border = "edge" if mode in ("constant", "wrap") else _border(mode, cval)
    result = _frit.interpolate(x, points, order == 1, border, code_of(dtype))
    if mode == "constant":
        origin = last.reshape(-1)[:1] * 0
        fill = _frit.interpolate(asarray([cval], float, device=x.device), origin, False, "edge", code_of(dtype))
        result = where(fold.any(is_outside, 0), fill, result)
    return _delivered(result, output)
# fmt: on
