"""NumPy's advanced indexing, by integer arrays and masks, and the functions that pick and put elements."""

import math
import operator
from typing import Any

import numpy as np

from . import _frit
from ._convert import arr, as_mask, together
from ._dtypes import WEAK_TYPES, ArrayLike, UnsupportedError, can_cast, code_of, in_type, result_type
from ._elementwise import clip
from ._frit import ndarray
from ._function import like_numpy
from ._layout import in_order
from ._ufunc import choose
from ._views import atleast_1d, extents, moveaxis, ravel, reshape

# The native part's numbers for what a scatter does: overwrite, or combine as one of these ufuncs does.
_ALL = slice(None)


def _is_basic(item: Any) -> bool:
    return item is None or item is ... or type(item) is slice or type(item) is int


def _item(item: Any) -> Any:
    """An item of a key as a basic one, one of our arrays, or one of NumPy's."""
    if _is_basic(item):
        return item
    if type(item) is not ndarray:
        if hasattr(item, "__index__") and not isinstance(item, bool | np.bool_ | np.ndarray):
            return operator.index(item)
        is_typed, item = isinstance(item, np.ndarray), np.asarray(item)
        item = item if is_typed or item.size else item.astype(np.intp)
    elif item._is_scalar and item.dtype.kind in "iu":
        return item._item()
    if item.dtype.kind not in "biu":
        raise IndexError("only integers, slices, `...`, None, and arrays of integers or booleans are valid indices")
    return item


def _indices(item: Any, x: ndarray, extent: int) -> ndarray:
    """Integers on the array's device. Those that come from the host are checked here, so that they raise at once."""
    if type(item) is ndarray:
        return item
    if item.size and not x.device._is_host:
        for index in (int(item.min()), int(item.max())):
            if not -extent <= index < extent:
                raise IndexError(f"index {index} is out of range for an axis of {extent} elements")
    return arr(item, x.device)


def _items(key: Any) -> list[Any]:
    return [_item(item) for item in (key if isinstance(key, tuple) else (key,))]


def _is_mask(item: Any) -> bool:
    return not _is_basic(item) and item.dtype.kind == "b"


def _sole_mask(x: ndarray, items: list[Any]) -> ndarray | None:
    """The mask, if that is all that a key has."""
    if not (items and _is_mask(items[0]) and (len(items) == 1 or (len(items) == 2 and items[1] is ...))):
        return None
    if items[0].shape != x.shape[: items[0].ndim]:
        if items[0].size == 0 and 0 < items[0].ndim <= x.ndim:
            return None
        raise IndexError(f"a mask of the shape {items[0].shape} doesn't fit the shape {x.shape}")
    return arr(items[0], x.device)


def _in_numpys_order(result: ndarray, view: ndarray, arrays: dict[int, ndarray], place: int) -> ndarray:
    """A result whose indices' axes, from `place` on, are the outermost in memory. The others keep their order."""
    if result.ndim < 2 or (place == 0 and view._is_contiguous and all(each._is_contiguous for each in arrays.values())):
        return result
    others = [axis for axis in range(view.ndim) if axis not in arrays]
    rank = result.ndim - len(others)
    outer = range(rank) if others else _frit.order_of_result(rank, list(arrays.values()))
    inner = [others.index(axis) for axis in _frit.order_of_copy(view) if axis in others]
    return _frit.ordered(
        result, [*(place + axis for axis in outer), *(axis + rank * (axis >= place) for axis in inner)]
    )


def _picked(x: ndarray, items: list[Any]) -> ndarray:
    if (mask := _sole_mask(x, items)) is not None and (mask.ndim == x.ndim or x._is_contiguous):
        return _frit.take_where(x, mask)
    spare = x.ndim - sum(item.ndim if _is_mask(item) else item is not None and item is not ... for item in items)
    if spare < 0:
        raise IndexError(f"{x.ndim - spare} indices are too many for the shape {x.shape}")

    # The basic items make a view, and each array picks along one of its axes.
    basic: list[Any] = []
    arrays: dict[int, ndarray] = {}
    advanced, source, axis = [], 0, 0
    for nth, item in enumerate(items):
        if type(item) is int or not _is_basic(item):
            advanced.append((nth, axis))
        if _is_basic(item):
            basic.append(item)
            source += spare if item is ... else item is not None
            axis += spare if item is ... else type(item) is not int
            continue
        if not _is_mask(item):
            parts = [_indices(item, x, x.shape[source])]
        elif any(ours not in (theirs, 0) for ours, theirs in zip(item.shape, x.shape[source:], strict=False)):
            raise IndexError(f"a mask of the shape {item.shape} doesn't fit the shape {x.shape} at axis {source}")
        else:
            parts = _frit.nonzero(atleast_1d(arr(item, x.device)))
        is_new = _is_mask(item) and item.ndim == 0
        basic += [None if is_new else _ALL] * len(parts)
        arrays |= dict(enumerate(parts, axis))
        source, axis = source + (0 if is_new else len(parts)), axis + len(parts)
    view = x[tuple(basic)]
    # NumPy checks a single index even if nothing is picked.
    if any(each.size == 0 for each in (view, *arrays.values())):
        for axis, each in arrays.items():
            if each.ndim == 0 and not -view.shape[axis] <= each._item() < view.shape[axis]:
                raise IndexError(f"index {each._item()} is out of range for an axis of {view.shape[axis]} elements")

    # As in NumPy, the indices' shape stays in their place only if nothing stands between them.
    place = advanced[0][1] if advanced[-1][0] - advanced[0][0] < len(advanced) else 0
    if list(arrays) == [place]:
        return _in_numpys_order(_frit.take(view, arrays[place], place), view, arrays, place)
    try:
        rank = len(np.broadcast_shapes(*(part.shape for part in arrays.values())))
    except ValueError as error:
        raise IndexError(f"the arrays of indices don't broadcast together: {error}") from None
    result = _frit.take_at(moveaxis(view, list(arrays), range(len(arrays))), list(arrays.values()))
    return _in_numpys_order(
        moveaxis(result, range(rank), range(place, place + rank)) if place else result, view, arrays, place
    )


def get_advanced(x: ndarray, key: Any) -> ndarray:
    """`x[key]`, for a key that the native part doesn't take."""
    items = _items(key)
    if all(map(_is_basic, items)):
        return x[tuple(items)]
    result = _picked(x, items)
    return result[...] if result._is_scalar and any(item is ... for item in items) else result


def positions(x: ndarray) -> ndarray:
    """Where each element lies in the array's cell."""
    count = x._cell_size
    return _frit.counting(count, code_of(np.int32 if count < 2**31 else np.int64), x.device)._view(
        x.shape, *x._layout()
    )


def _scatter(x: ndarray, places: ndarray, values: ndarray, ufunc: str | None = None) -> None:
    """Sends values of the array's type to places in its cell."""
    if not (x._is_part or (x._can_lend and x._is_shared)):
        _frit.scatter(x, places, values, ufunc)
        return
    if not x._can_lend or not x._is_writable:
        raise UnsupportedError("frit has no scatter into this memory")
    # A kernel would work on a copy of all the shared memory, and NumPy writes only to the places.
    chosen, given = _frit.to_numpy(places), _frit.to_numpy(values)
    cell = _frit.as_numpy(x._view([x._cell_size], [1], 0))
    if ufunc is None:
        cell[chosen[..., None]] = given[..., None]
    else:
        getattr(np, ufunc).at(cell, chosen, given)


def scatter_at(x: ndarray, key: Any, values: ndarray, ufunc: str) -> None:
    """`ufunc.at(x, key, values)`"""
    if values.ndim > (places := positions(x)[key]).ndim:
        raise ValueError(f"values of the shape {values.shape} don't fit places of {places.shape}")
    _scatter(x, places, values, ufunc)


def set_advanced(x: ndarray, key: Any, value: ArrayLike) -> None:
    """`x[key] = value`, for a key that the native part doesn't take."""
    items = _items(key)
    if all(map(_is_basic, items)):
        x[tuple(items)] = value
        return
    value, mask = in_type(value, x.dtype) if type(value) is ndarray else x._like(value), _sole_mask(x, items)
    if value.ndim == 0 and mask is not None:
        x[...] = choose(mask[(..., *(None,) * (x.ndim - mask.ndim))], value, x)
    elif value.ndim > 1 and mask is not None and mask.ndim == x.ndim:
        raise TypeError("a mask of all the axes takes values with one axis at most")
    else:
        _scatter(x, _picked(positions(x), items), value)


def _integers(indices: ArrayLike, x: ndarray, axis: int, mode: str = "raise") -> ndarray:
    extent = x.shape[np.lib.array_utils.normalize_axis_index(axis, x.ndim)]
    item = _item(indices)
    item = np.asarray(item) if type(item) is int else item
    if _is_basic(item) or mode not in ("raise", "wrap", "clip"):
        raise UnsupportedError(mode)
    if mode == "raise" or extent == 0:
        return in_type(_indices(item, x, extent), int if item.dtype == bool else None)
    integers = in_type(arr(item, x.device), int)
    return integers % extent if mode == "wrap" else clip(integers, 0, extent - 1)


@like_numpy
def take(a: ArrayLike, indices: ArrayLike, axis: int | None = None, *, mode: str = "raise") -> ndarray:
    """The elements at these positions along an axis, or in the flattened array."""
    x = a if type(a) is ndarray else together(a, indices)[0]
    x, axis = (ravel(x), 0) if axis is None else (x, axis)
    return _frit.take(x, _integers(indices, x, axis, mode), axis)


@like_numpy
def take_along_axis(arr: ArrayLike, indices: ArrayLike, axis: int | None = -1) -> ndarray:
    """From each line along an axis, the elements at that line's own indices, such as `argsort` gives."""
    x = arr if type(arr) is ndarray else together(arr, indices)[0]
    x, axis = (ravel(x), 0) if axis is None else (x, axis)
    if type(indices) not in (ndarray, np.ndarray) or indices.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    return _frit.take_along_axis(x, _integers(indices, x, axis), axis)


def _target(a: object) -> ndarray:
    if type(a) is not ndarray:
        raise UnsupportedError(type(a))
    return a


@like_numpy
def put_along_axis(arr: ndarray, indices: ArrayLike, values: ArrayLike, axis: int | None) -> None:
    """Writes to the elements that `take_along_axis` would pick."""
    _scatter(_target(arr), take_along_axis(positions(arr), indices, axis), arr._like(values))


@like_numpy
def put(a: ndarray, ind: ArrayLike, v: ArrayLike, mode: str = "raise") -> None:
    """Writes to these row-major positions. The values are repeated if there are too few."""
    chosen, values = ravel(take(positions(_target(a)), ind, mode=mode)), ravel(a._like(v))
    if values.size:
        _scatter(a, chosen, _frit.tile(values, [-(-chosen.size // values.size)])[: chosen.size])


@like_numpy
def copyto(dst: ndarray, src: ArrayLike, casting: str = "same_kind", where: ArrayLike = True) -> None:
    """Writes values, broadcast, to an array, or to where a mask holds."""
    is_weak = type(src) in WEAK_TYPES
    src = src if is_weak else arr(src, _target(dst).device)
    if not can_cast(result_type(_target(dst), src) if is_weak else src, dst.dtype, casting) or (
        is_weak and casting != "same_kind"
    ):
        raise UnsupportedError(casting)
    dst[...] = src if where is True else choose(as_mask(where, dst), dst._like(src), dst)


@like_numpy
def fill_diagonal(a: ndarray, val: ArrayLike) -> None:
    """Writes to the places whose indices are all equal."""
    if _target(a).ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ValueError("the array must have two axes, or more of one length")
    strides, offset = a._layout()
    put(a._view([min(a.shape)], [sum(strides)], offset), _frit.counting(min(a.shape), code_of(int), a.device), val)


@like_numpy
def nonzero(a: ArrayLike) -> tuple[ndarray, ...]:
    """For each axis, the indices of the elements that are true or not zero. This evaluates the array."""
    return tuple(_frit.nonzero(arr(a)))


@like_numpy
def flatnonzero(a: ArrayLike) -> ndarray:
    """The row-major positions of the elements that are true or not zero."""
    return _frit.nonzero(ravel(a))[0]


@like_numpy
def argwhere(a: ArrayLike) -> ndarray:
    """A row of indices for each element that is true or not zero."""
    return _frit.stack(_frit.nonzero(atleast_1d(x := arr(a))), 0).T[:, : x.ndim]


@like_numpy
def unravel_index(indices: ArrayLike, shape: tuple[int, ...]) -> tuple[ndarray, ...]:
    """Row-major positions as an index for each axis."""
    x, shape = arr(indices), extents(shape)
    if x.dtype.kind != "i" or min(shape, default=0) < 1 or math.prod(shape) >= 2**63:
        raise UnsupportedError(shape)
    rest, digits = in_order(in_type(x, int), "C"), []
    for extent in reversed(shape):
        digits.append(rest % extent)
        rest = rest // extent
    if _frit.reduce("any", reshape(rest, -1), [0], False):
        raise ValueError(f"a position is out of bounds for the shape {shape}")
    return tuple(reversed(digits))
