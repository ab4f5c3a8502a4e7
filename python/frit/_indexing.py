"""NumPy's advanced indexing, by integer arrays and masks, and the functions that pick and put elements."""

import operator
from typing import Any

import numpy as np

from . import _frit
from ._convert import arr, together
from ._dtypes import WEAK_TYPES, ArrayLike, UnsupportedError, code_of, in_type
from ._elementwise import clip
from ._exchange import from_numpy
from ._fallback import check_cast, like_numpy
from ._frit import ndarray
from ._views import atleast_1d, moveaxis, ravel, reshape

_OVERWRITE = 0
_ALL = slice(None)


def _is_basic(item: Any) -> bool:
    return item is None or item is ... or type(item) in (slice, int)


def _item(item: Any) -> Any:
    """An item of a key as a basic one, one of our arrays, or one of NumPy's."""
    if _is_basic(item):
        return item
    if not isinstance(item, ndarray):
        if hasattr(item, "__index__") and not isinstance(item, bool | np.bool_ | np.ndarray):
            return operator.index(item)
        is_typed, item = isinstance(item, np.ndarray), np.asarray(item)
        item = item if is_typed or item.size else item.astype(np.intp)
    elif item._is_at_hand:
        return item._item() if item.dtype.kind in "iu" else _item(item._item())
    if item.dtype.kind not in "biu":
        raise IndexError("only integers, slices, `...`, None, and arrays of integers or booleans are valid indices")
    return item


def _indices(item: Any, x: ndarray, extent: int) -> ndarray:
    """Integers on the array's device. Those that come from the host are checked here, so that they raise at once."""
    if isinstance(item, ndarray):
        return item
    if item.size and not x.device._is_host:
        for index in (int(item.min()), int(item.max())):
            if not -extent <= index < extent:
                raise IndexError(f"index {index} is out of range for an axis of {extent} elements")
    return from_numpy(item, x.device)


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


def _picked(x: ndarray, items: list[Any]) -> ndarray:
    if (mask := _sole_mask(x, items)) is not None:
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

    # As in NumPy, the indices' shape stays in their place only if nothing stands between them.
    place = advanced[0][1] if advanced[-1][0] - advanced[0][0] < len(advanced) else 0
    if list(arrays) == [place]:
        return _frit.take(view, arrays[place], place)
    try:
        rank = len(np.broadcast_shapes(*(part.shape for part in arrays.values())))
    except ValueError as error:
        raise IndexError(f"the arrays of indices don't broadcast together: {error}") from None
    result = _frit.take_at(moveaxis(view, list(arrays), range(len(arrays))), list(arrays.values()))
    return moveaxis(result, range(rank), range(place, place + rank)) if place else result


def get_advanced(x: ndarray, key: Any) -> ndarray:
    """`x[key]`, for a key that the native part doesn't take."""
    items = _items(key)
    return x[tuple(items)] if all(map(_is_basic, items)) else _picked(x, items)


def positions(x: ndarray) -> ndarray:
    """Where each element lies in the array's base."""
    count = (x if x.base is None else x.base).size
    return _frit.counting(count, code_of(np.int32 if count < 2**31 else np.int64), x.device)._view(
        x.shape, *x._layout()
    )


def places(x: ndarray, key: Any) -> ndarray:
    """Where each element of `x[key]` lies in the array's base."""
    return positions(x)[key]


def set_advanced(x: ndarray, key: Any, value: ArrayLike) -> None:
    """`x[key] = value`, for a key that the native part doesn't take."""
    items = _items(key)
    if all(map(_is_basic, items)):
        x[tuple(items)] = value
        return
    value = value if type(value) is ndarray else x._like(value)
    if value.ndim == 0 and (mask := _sole_mask(x, items)) is not None:
        x[...] = _frit.choose(mask[(..., *(None,) * (x.ndim - mask.ndim))], in_type(value, x.dtype), x)
    else:
        _frit.scatter(x, _picked(positions(x), items), value, _OVERWRITE)


def _integers(indices: ArrayLike, x: ndarray, axis: int, mode: str = "raise") -> ndarray:
    extent = x.shape[np.lib.array_utils.normalize_axis_index(axis, x.ndim)]
    item = _item(indices)
    item = np.asarray(item) if type(item) is int else item
    if mode == "raise" or extent == 0:
        return in_type(_indices(item, x, extent), int if item.dtype == bool else None)
    if mode not in ("wrap", "clip"):
        raise ValueError(f"the mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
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
    return _frit.take_along_axis(x, _integers(indices, x, axis), axis)


def _target(a: object) -> ndarray:
    if not isinstance(a, ndarray):
        raise UnsupportedError(type(a))
    return a


@like_numpy
def put_along_axis(arr: ndarray, indices: ArrayLike, values: ArrayLike, axis: int | None) -> None:
    """Writes to the elements that `take_along_axis` would pick."""
    _frit.scatter(_target(arr), take_along_axis(positions(arr), indices, axis), values, _OVERWRITE)


@like_numpy
def put(a: ndarray, ind: ArrayLike, v: ArrayLike, mode: str = "raise") -> None:
    """Writes to these row-major positions. The values are repeated if there are too few."""
    chosen, values = ravel(take(positions(_target(a)), ind, mode=mode)), ravel(a._like(v))
    if values.size:
        _frit.scatter(a, chosen, _frit.tile(values, [-(-chosen.size // values.size)])[: chosen.size], _OVERWRITE)


@like_numpy
def copyto(dst: ndarray, src: ArrayLike, casting: str = "same_kind", where: ArrayLike = True) -> None:
    """Writes values, broadcast, to an array, or to where a mask holds."""
    if type(src) not in WEAK_TYPES:
        check_cast(src := arr(src, _target(dst).device), dst.dtype, casting)
    _target(dst)[...] = src if where is True else _frit.choose(where, dst._like(src), dst)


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
    return _frit.stack(_frit.nonzero(atleast_1d(x := arr(a))), 1)[:, : x.ndim]


@like_numpy
def unravel_index(indices: ArrayLike, shape: tuple[int, ...]) -> tuple[ndarray, ...]:
    """Row-major positions as an index for each axis."""
    rest, digits = in_type(arr(indices), int), []
    for extent in reversed(shape):
        digits.append(rest % extent)
        rest = rest // extent
    if _frit.reduce("any", reshape(rest, -1), [0], False):
        raise ValueError(f"a position is out of bounds for the shape {shape}")
    return tuple(reversed(digits))
