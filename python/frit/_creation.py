"""New arrays. They take no memory until they are stored."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _frit
from ._convert import arr, array, copy, device_among, together
from ._dtypes import WEAK_TYPES, ArrayLike, DType, UnsupportedError, code_of, dtype_of, in_type, result_type
from ._elementwise import floor, where
from ._exchange import DeviceLike, device_of
from ._fallback import like_numpy
from ._frit import ndarray
from ._views import Shape, broadcast_to, diagonal, extents, ravel


def _number(x: Any) -> Any:
    """An argument as Python's own number."""
    if type(x) not in WEAK_TYPES and (getattr(x, "ndim", 1) > 0 or x.dtype.kind not in "biufc"):
        raise UnsupportedError(type(x))
    return x if type(x) in WEAK_TYPES else x.item()


@like_numpy
def full(
    shape: Shape, fill_value: ArrayLike, dtype: DType = None, order: str = "C", *, device: DeviceLike = None
) -> ndarray:
    """An array with one value everywhere."""
    if type(fill_value) not in WEAK_TYPES:
        return copy(broadcast_to(array(fill_value, dtype, copy=None, device=device), shape))
    dtype = np.asarray(fill_value).dtype if dtype is None else dtype
    return _frit.full(extents(shape), fill_value, code_of(dtype), device_of(device))


@like_numpy
def zeros(shape: Shape, dtype: DType = None, order: str = "C", *, device: DeviceLike = None) -> ndarray:
    """An array of zeros."""
    return _frit.full(extents(shape), 0, code_of(dtype), device_of(device))


@like_numpy
def ones(shape: Shape, dtype: DType = None, order: str = "C", *, device: DeviceLike = None) -> ndarray:
    """An array of ones."""
    return _frit.full(extents(shape), 1, code_of(dtype), device_of(device))


def _like(a: ArrayLike, value: ArrayLike, dtype: DType, shape: Shape | None, device: DeviceLike) -> ndarray:
    model = a if isinstance(a, ndarray | np.ndarray) else arr(a)
    if model is a and isinstance(a, ndarray) and isinstance(dtype, list):
        # Dask asks for records in this way, and learns from the error to do without them.
        raise TypeError("frit has no arrays of records")
    dtype, device = dtype_of(model.dtype if dtype is None else dtype), device or device_among([model])
    return full(model.shape if shape is None else shape, value, dtype, device=device)


@like_numpy
def full_like(
    a: ArrayLike,
    fill_value: ArrayLike,
    dtype: DType = None,
    order: str = "K",
    subok: bool = True,
    shape: Shape | None = None,
    *,
    device: DeviceLike = None,
) -> ndarray:
    """One value everywhere, with another array's shape, type and device."""
    return _like(a, fill_value, dtype, shape, device)


@like_numpy
def zeros_like(
    a: ArrayLike,
    dtype: DType = None,
    order: str = "K",
    subok: bool = True,
    shape: Shape | None = None,
    *,
    device: DeviceLike = None,
) -> ndarray:
    """Zeros with another array's shape, type and device."""
    return _like(a, 0, dtype, shape, device)


@like_numpy
def ones_like(
    a: ArrayLike,
    dtype: DType = None,
    order: str = "K",
    subok: bool = True,
    shape: Shape | None = None,
    *,
    device: DeviceLike = None,
) -> ndarray:
    """Ones with another array's shape, type and device."""
    return _like(a, 1, dtype, shape, device)


@like_numpy
def arange(
    start: Any = 0, stop: Any = None, step: Any = 1, dtype: DType = None, *, device: DeviceLike = None
) -> ndarray:
    """`start`, `start + step` and so on, up to but not including `stop`. A single number is the stop."""
    device = device_of(device or device_among([start, stop, step]))
    start, stop, step = map(_number, (*((0, start) if stop is None else (start, stop)), 1 if step is None else step))
    are_integers = all(isinstance(number, int) for number in (start, stop, step))
    dtype = dtype_of(dtype if dtype is not None else np.int64 if are_integers else np.float64)
    if complex in map(type, (start, stop, step)):
        raise UnsupportedError(complex)
    count = max(0, -((start - stop) // step) if are_integers else math.ceil((stop - start) / step))
    if dtype.kind in "iu":
        # Unsigned arithmetic wraps to the right bits in every integer type.
        work: Any = np.uint64 if dtype.itemsize == 8 else np.uint32
        first = int(start)
        stride, modulus = int(start + step) - first, 1 << 8 * work().itemsize
        return in_type(_frit.counting(count, code_of(work), device) * (stride % modulus) + first % modulus, dtype)
    work = np.float32 if dtype.itemsize <= 4 else np.float64
    return in_type(
        _frit.counting(count, code_of(work), device) * (work(start + step) - work(start)) + work(start), dtype
    )


@like_numpy
def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DType = None,
    *,
    device: DeviceLike = None,
) -> Any:
    """So many evenly spaced values from `start` to `stop`."""
    own = result_type(*(x if hasattr(x, "dtype") else _number(x) for x in (start, stop)), 0.0)
    device, first, last = device_of(device or device_among([start, stop])), _number(start), _number(stop)
    if (num := operator.index(num)) < 0:
        raise ValueError(f"Number of samples, {num}, must be non-negative.")
    dtype, gaps = dtype_of(own if dtype is None else dtype), num - endpoint
    counts = _frit.counting(num, code_of(np.float64 if device._has_f64 else np.float32), device)
    step = (last - first) / gaps if gaps > 0 else math.nan
    values = (counts * step if gaps > 0 and step != 0 else counts / max(gaps, 1) * (last - first)) + first
    if endpoint and num > 1:
        values = where(_frit.counting(num, code_of(np.int64), device) == gaps, last, values)
    values = in_type(floor(values) if dtype.kind in "iu" else values, dtype)
    return (values, step) if retstep else values


@like_numpy
def logspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: float = 10.0, dtype: DType = None
) -> ndarray:
    """So many values from `base ** start` to `base ** stop`, evenly spaced in their exponents."""
    return in_type(_number(base) ** linspace(_number(start), _number(stop), num, endpoint), dtype)


@like_numpy
def eye(
    N: int, M: int | None = None, k: int = 0, dtype: DType = None, order: str = "C", *, device: DeviceLike = None
) -> ndarray:
    """A matrix with ones on a diagonal, and zeros elsewhere."""
    if min(shape := extents((N, N if M is None else M))) < 0:
        raise ValueError("negative dimensions are not allowed")
    return _frit.eye(shape, k, code_of(dtype), device_of(device))


@like_numpy
def identity(n: int, dtype: DType = None, *, device: DeviceLike = None) -> ndarray:
    """The identity matrix."""
    return eye(n, dtype=dtype, device=device)


def _matrix(m: ArrayLike) -> ndarray:
    return broadcast_to(x, x.shape * 2) if (x := arr(m)).ndim == 1 else x


@like_numpy
def tril(m: ArrayLike, k: int = 0) -> ndarray:
    """The array with zeros above a diagonal of its last two axes."""
    return _frit.triangle(_matrix(m), k, False)


@like_numpy
def triu(m: ArrayLike, k: int = 0) -> ndarray:
    """The array with zeros below a diagonal of its last two axes."""
    return _frit.triangle(_matrix(m), k, True)


@like_numpy
def diag(v: ArrayLike, k: int = 0) -> ndarray:
    """A matrix's diagonal, or the matrix that has a vector for its diagonal."""
    x = arr(v)
    if x.ndim == 2:
        return diagonal(x, k)
    if x.ndim != 1:
        raise ValueError("Input must be 1- or 2-d.")
    columns = _frit.pad(x, [(max(k, 0), max(-k, 0))], 0)
    return _frit.choose(eye(columns.size, k=k, dtype=bool, device=x.device), columns, x._like(0))


@like_numpy
def meshgrid(*xi: ArrayLike, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[ndarray, ...]:
    """The coordinates of every point of a grid, from a vector for each dimension."""
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    axes = [1 - nth if indexing == "xy" and nth < 2 <= len(xi) else nth for nth in range(len(xi))]
    keys = (tuple(slice(None) if other == axis else None for other in range(len(xi))) for axis in axes)
    grids = [ravel(x)[key] for x, key in zip(together(*xi), keys, strict=True)]
    shape = np.broadcast_shapes(*(grid.shape for grid in grids))
    return tuple(array(grid if sparse else broadcast_to(grid, shape), copy=copy or None) for grid in grids)


@like_numpy
def indices(dimensions: Shape, dtype: DType = int, *, device: DeviceLike = None) -> ndarray:
    """For each axis of a shape, the index on it at every place."""
    return _frit.stack(
        meshgrid(*(arange(n, dtype=dtype, device=device) for n in extents(dimensions)), indexing="ij"), 0
    )


@like_numpy
def fromfunction(
    function: Callable[..., Any], shape: Shape, *, dtype: DType = float, device: DeviceLike = None, **kwargs: Any
) -> Any:
    """A function of the indices of a shape."""
    return function(*indices(shape, dtype, device=device), **kwargs)


empty, empty_like = zeros, zeros_like
