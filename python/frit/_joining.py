"""Arrays side by side, repeated, rolled and padded. All of these fuse."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from . import _frit
from ._convert import arr, array, promoted, together
from ._dtypes import WEAK_TYPES, ArrayLike, DType, UnsupportedError, can_cast, in_type
from ._frit import ndarray
from ._function import like_numpy
from ._layout import in_order, is_column_major, joined_like, like
from ._views import Axes, Shape, atleast_1d, atleast_2d, atleast_3d, expand_dims, extents, integer, ravel, reshape


def _alike(arrays: Iterable[ArrayLike], dtype: DType = None) -> list[ndarray]:
    if type(arrays) not in (list, tuple, ndarray, np.ndarray):
        raise UnsupportedError(type(arrays))
    if not (parts := together(*arrays)):
        raise ValueError("need at least one array to join")
    if dtype is not None and not all(can_cast(part, dtype, "same_kind") for part in parts):
        raise TypeError(f"Cannot cast the arrays to {dtype} according to the rule 'same_kind'")
    return promoted(*parts) if dtype is None else [in_type(part, dtype) for part in parts]


def _joined(parts: list[ndarray], axis: int) -> ndarray:
    return joined_like(_frit.concat(parts, integer(axis)), parts)


@like_numpy
def concatenate(arrays: Sequence[ArrayLike], /, axis: int | None = 0, *, dtype: DType = None) -> ndarray:
    """The arrays one after the other along an axis, or flattened if that is `None`."""
    parts = _alike(arrays, dtype)
    if axis is None and any(type(part) in WEAK_TYPES for part in arrays):
        raise UnsupportedError("NumPy's numbers are weak here")
    return _joined([ravel(part) for part in parts], 0) if axis is None else _joined(parts, axis)


@like_numpy
def stack(arrays: Sequence[ArrayLike], axis: int = 0, *, dtype: DType = None) -> ndarray:
    """Arrays of one shape, one after the other along a new axis."""
    result = _frit.stack(parts := _alike(arrays, dtype), integer(axis))
    is_plain = all(part._is_contiguous for part in parts)
    return result if is_plain else joined_like(result, [expand_dims(part, axis) for part in parts])


@like_numpy
def vstack(tup: Sequence[ArrayLike], *, dtype: DType = None) -> ndarray:
    """The arrays one below the other, with vectors as rows."""
    return _joined([atleast_2d(part) for part in _alike(tup, dtype)], 0)


@like_numpy
def hstack(tup: Sequence[ArrayLike], *, dtype: DType = None) -> ndarray:
    """The arrays side by side."""
    parts = [atleast_1d(part) for part in _alike(tup, dtype)]
    return _joined(parts, int(parts[0].ndim > 1))


@like_numpy
def dstack(tup: Sequence[ArrayLike]) -> ndarray:
    """The arrays one behind the other, along the third axis."""
    return _joined([atleast_3d(part) for part in _alike(tup)], 2)


@like_numpy
def column_stack(tup: Sequence[ArrayLike]) -> ndarray:
    """The arrays side by side, with vectors as columns."""
    return _joined([part if part.ndim > 1 else atleast_2d(part).T for part in _alike(tup)], 1)


@like_numpy
def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> ndarray:
    """A new array with more values at the end."""
    return concatenate(together(arr, values), axis)


@like_numpy
def tile(A: ArrayLike, reps: Shape) -> ndarray:
    """The whole array repeated so often along each axis."""
    x, counts = arr(A), extents(reps)
    return array(x, ndmin=len(counts)) if set(counts) <= {1} else _frit.tile(x, counts)


@like_numpy
def repeat(a: ArrayLike, repeats: ArrayLike, axis: int | None = None) -> ndarray:
    """Each element so many times in a row along an axis. An array of counts is evaluated."""
    x, axis = (ravel(a), 0) if axis is None else (atleast_1d(a), axis)
    if not isinstance(repeats, int | np.integer):
        x, counts = together(x, repeats)
        return _frit.repeat_each(x, in_type(counts, int if counts.dtype == bool or counts.size == 0 else None), axis)
    if repeats < 0:
        raise ValueError("negative dimensions are not allowed")
    return _frit.repeat(x, operator.index(repeats), axis)


@like_numpy
def roll(a: ArrayLike, shift: Shape, axis: Axes = None) -> ndarray:
    """The array with its elements moved up along some axes. Those that leave one end enter at the other."""
    x = given = arr(a)
    if axis is None:
        return reshape(roll(ravel(x), shift, 0), x.shape)
    shifts, axes = extents(shift), extents(axis)
    for by, each in zip(
        shifts * (len(axes) if len(shifts) == 1 else 1), axes * (len(shifts) if len(axes) == 1 else 1), strict=True
    ):
        x = _frit.roll(x, by, each)
    return like(_frit.cast(x, x._code, False), given)


@like_numpy
def pad(array: ArrayLike, pad_width: Any, mode: str = "constant", *, constant_values: Any = False) -> ndarray:
    """The array with more elements around it: a constant, or its own by `edge`, `reflect` or `wrap`."""
    x = arr(array)
    if isinstance(pad_width, dict) or np.ndim(constant_values) > 0:
        raise UnsupportedError(mode)
    if np.asarray(pad_width).dtype.kind != "i" or (mode != "constant" and constant_values is not False):
        raise TypeError("the widths must be integers, and only the mode 'constant' takes values")
    widths = [(before, after) for before, after in np.broadcast_to(np.asarray(pad_width), (x.ndim, 2)).tolist()]
    if any(min(pair) < 0 for pair in widths):
        raise ValueError("index can't contain negative values")
    value = constant_values.item() if isinstance(constant_values, np.generic) else constant_values
    result = _frit.pad(x, widths, value) if mode == "constant" else _frit.pad_with(x, widths, mode)
    return in_order(result, "F") if is_column_major(x) else result


concat = concatenate
