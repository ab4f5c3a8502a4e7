"""The functions that give views. NumPy's own work each one out, on a shadow of the array that has no bytes."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._convert import arr, device_among
from ._dtypes import ArrayLike, UnsupportedError
from ._exchange import from_numpy
from ._frit import Device, ndarray
from ._function import beside, like_numpy
from ._layout import in_order, is_column_major, order_of

Shape: TypeAlias = int | Sequence[int]
Axes: TypeAlias = int | Sequence[int] | None

# A shadow's elements take no bytes, so nothing is ever read at its address. Its strides count elements.
_ORIGIN = 1 << 12


def integer(value: Any) -> int:
    """An extent or an axis, for which NumPy takes no `bool`."""
    if type(value) is bool:
        raise TypeError("an integer is required")
    return operator.index(value)


def viewable(a: ArrayLike, device: Device | None = None) -> ndarray:
    """An array in the argument's own memory. NumPy's functions give scalars for scalars, so those are left to it."""
    x = from_numpy(a, device or Device()) if type(a) is np.ndarray else a if type(a) is ndarray else None
    if x is None and (x := arr(a, device))._is_scalar:
        raise UnsupportedError(type(a))
    return x


def extents(shape: Any) -> tuple[int, ...]:
    """A shape or a list of axes, of which a single one may stand alone."""
    if type(shape) is int:
        return (shape,)
    is_several = isinstance(shape, tuple | list | range) or getattr(shape, "ndim", 0) > 0
    return tuple(map(integer, shape if is_several else (shape,)))


def _shadow(x: ndarray) -> NDArray[Any]:
    strides, offset = x._layout()
    interface = {
        "version": 3,
        "shape": x.shape,
        "strides": strides,
        "typestr": "|V0",
        "descr": [],
        "data": (_ORIGIN + offset, False),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def _cast_by(x: ndarray, shadow: NDArray[Any]) -> ndarray:
    offset = shadow.__array_interface__["data"][0] - _ORIGIN if shadow.size else 0
    view = x._view(shadow.shape, shadow.strides, offset)
    if not shadow.flags.writeable:
        view._set_writable(False)
    return view


def viewed_by(function: Callable[..., Any], a: ArrayLike, *args: Any) -> ndarray:
    """The view that one of NumPy's functions gives."""
    x = viewable(a)
    return _cast_by(x, function(_shadow(x), *args))


def _parts(function: Callable[..., Any], a: ArrayLike, cuts: Any, *args: Any) -> list[ndarray]:
    x, cuts = viewable(a), cuts.tolist() if type(cuts) is ndarray else cuts
    return [_cast_by(x, part) for part in function(_shadow(x), cuts, *args)]


@like_numpy
def reshape(a: ArrayLike, /, shape: Shape, order: str = "C", *, copy: bool | None = None) -> ndarray:
    """The same elements with another shape, in which one extent may be -1. It is a view wherever NumPy's is."""
    x, shape = viewable(a), extents(shape)
    if order == "F" or (order == "A" and is_column_major(x)):
        return reshape(x.T, shape[::-1], copy=copy).T
    if order not in ("C", "A", None) or copy not in (None, False, True):
        raise UnsupportedError(order)
    if not copy:
        if (view := x._reshaped(shape)) is not None:
            return view
        try:
            return _cast_by(x, _shadow(x).reshape(shape, copy=False))
        except ValueError:
            if copy is False:
                raise
    return reshape(in_order(x, "C"), shape)


@like_numpy
def ravel(a: ArrayLike, order: str = "C") -> ndarray:
    """The elements on one axis: a view if they lie in that order, and otherwise a copy."""
    x = _any_array(None, a)
    if order not in ("C", None):
        if order == "K" and x._may_repeat:
            raise UnsupportedError(order)
        x = transpose(x, order_of(x, order))
    return reshape(x, x.size) if x._is_contiguous else in_order(reshape(x, x.size, copy=True), "C")


@like_numpy
def transpose(a: ArrayLike, axes: Axes = None) -> ndarray:
    """A view with the axes in this order, or reversed."""
    return viewable(a).T if axes is None else viewed_by(np.transpose, a, axes)


@like_numpy
def matrix_transpose(x: ArrayLike, /) -> ndarray:
    """A view with the last two axes swapped."""
    return viewed_by(np.matrix_transpose, x)


@like_numpy
def swapaxes(a: ArrayLike, axis1: int, axis2: int) -> ndarray:
    """A view with two axes swapped."""
    return viewed_by(np.swapaxes, a, axis1, axis2)


@like_numpy
def moveaxis(a: ArrayLike, source: Shape, destination: Shape) -> ndarray:
    """A view with these axes in those places, and the others in their order."""
    return viewed_by(np.moveaxis, a, source, destination)


@like_numpy
def expand_dims(a: ArrayLike, axis: Shape = 0) -> ndarray:
    """A view with new axes of extent 1 in these places."""
    x, axes = viewable(a), extents(axis)
    places = np.lib.array_utils.normalize_axis_tuple(axes, x.ndim + len(axes))
    return x[(*(None if place in places else slice(None) for place in range(x.ndim + len(axes))), ...)]


@like_numpy
def squeeze(a: ArrayLike, axis: Axes = None) -> ndarray:
    """A view without these axes of extent 1, or without all such."""
    x = viewable(a)
    return x if axis is None and 1 not in x.shape else viewed_by(np.squeeze, x, axis)


@like_numpy
def flip(m: ArrayLike, axis: Axes = None) -> ndarray:
    """A view with the elements in reverse order along these axes, or along all."""
    if (x := viewable(m)).ndim == 0 and axis not in (None, ()):
        raise UnsupportedError(axis)
    return viewed_by(np.flip, x, axis) if x.ndim else x[()]


@like_numpy
def fliplr(m: ArrayLike) -> ndarray:
    """A view with the columns in reverse order."""
    return viewed_by(np.fliplr, m)


@like_numpy
def flipud(m: ArrayLike) -> ndarray:
    """A view with the rows in reverse order."""
    return viewed_by(np.flipud, m)


@like_numpy
def rot90(m: ArrayLike, k: int = 1, axes: tuple[int, int] = (0, 1)) -> ndarray:
    """A view that is turned by so many quarters, from the first of two axes towards the second."""
    return viewed_by(np.rot90, m, k, axes)


@like_numpy
def diagonal(a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> ndarray:
    """A read-only view of a diagonal of two axes, which becomes the last axis."""
    return viewed_by(np.diagonal, a, offset, axis1, axis2)


@like_numpy
def broadcast_to(array: ArrayLike, shape: Shape, subok: bool = False) -> ndarray:
    """A read-only view that repeats the array until it has a shape."""
    x, shape = _any_array(None, array), extents(shape)
    if len(shape) < x.ndim or np.broadcast_shapes(x.shape, shape) != shape:
        raise ValueError(f"the shape {x.shape} doesn't broadcast to {shape}")
    strides, offset = x._layout()
    view = x._view(shape, (0,) * (len(shape) - x.ndim) + strides, offset)
    view._set_writable(False)
    return view


@like_numpy
def broadcast_arrays(*args: ArrayLike, subok: bool = False) -> tuple[ndarray, ...]:
    """The arrays with the shape that they all broadcast to. Those that had another are read-only views."""
    device = device_among(args)
    arrays = [_any_array(device, x) for x in args]
    arrays = [x[...] if x._is_scalar else x for x in arrays]
    shape = np.broadcast_shapes(*(x.shape for x in arrays))
    return tuple(x if x.shape == shape else broadcast_to(x, shape) for x in arrays)


def _sliding_window_view(x: ArrayLike, window_shape: Shape, axis: Axes = None, *, subok: bool = False) -> ndarray:
    """A read-only view of every window that fits. New last axes run through each."""
    x, sizes = viewable(x), extents(window_shape)
    axes = (
        range(x.ndim)
        if axis is None
        else np.lib.array_utils.normalize_axis_tuple(extents(axis), x.ndim, allow_duplicate=True)
    )
    shape, (strides, offset) = list(x.shape), x._layout()
    for each, size in zip(axes, sizes, strict=True):
        if not 0 <= size <= shape[each]:
            raise ValueError(f"windows of {sizes} don't fit in the shape {x.shape}")
        shape[each] -= size - 1
    view: ndarray = x._view((*shape, *sizes), (*strides, *(strides[each] for each in axes)), offset)
    view._set_writable(False)
    return view


sliding_window_view = beside(_sliding_window_view, np.lib.stride_tricks.sliding_window_view, "frit.lib.stride_tricks")


def _at_least(rank: int, arrays: Sequence[ArrayLike]) -> Any:
    keys: Any = [[None], [(None, None), None], [(None, None, None), (None, ..., None), (..., None)]][rank - 1]
    results = tuple(
        x if x.ndim >= rank else x[keys[x.ndim]] for x in map(partial(_any_array, device_among(arrays)), arrays)
    )
    return results[0] if len(results) == 1 else results


def _any_array(device: Device | None, a: ArrayLike) -> ndarray:
    return viewable(a, device) if type(a) is np.ndarray else arr(a, device)


@like_numpy
def atleast_1d(*arys: ArrayLike) -> Any:
    """Each array with at least one axis."""
    return _at_least(1, arys)


@like_numpy
def atleast_2d(*arys: ArrayLike) -> Any:
    """Each array with at least two axes."""
    return _at_least(2, arys)


@like_numpy
def atleast_3d(*arys: ArrayLike) -> Any:
    """Each array with at least three axes."""
    return _at_least(3, arys)


@like_numpy
def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[ndarray, ...]:
    """A view of the part at each position of an axis."""
    if type(x) not in (ndarray, np.ndarray):
        raise UnsupportedError(type(x))
    return tuple(moveaxis(x, axis, 0))


@like_numpy
def split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[ndarray]:
    """Views of so many equal parts along an axis, or of the parts between some positions."""
    return _parts(np.split, ary, indices_or_sections, axis)


@like_numpy
def array_split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[ndarray]:
    """As `split`, with parts that need only be nearly equal."""
    return _parts(np.array_split, ary, indices_or_sections, axis)


@like_numpy
def hsplit(ary: ArrayLike, indices_or_sections: Any) -> list[ndarray]:
    """As `split`, into groups of columns."""
    return _parts(np.hsplit, ary, indices_or_sections)


@like_numpy
def vsplit(ary: ArrayLike, indices_or_sections: Any) -> list[ndarray]:
    """As `split`, into groups of rows."""
    return _parts(np.vsplit, ary, indices_or_sections)


def _measured(a: ArrayLike) -> Any:
    """Our array as NumPy's with the same shape and no elements in memory."""
    return np.broadcast_to(False, a.shape) if type(a) is ndarray else a


@like_numpy
def shape(a: ArrayLike) -> tuple[int, ...]:
    """The extent of each axis."""
    return a.shape if type(a) is ndarray else np.shape(a)


@like_numpy
def ndim(a: ArrayLike) -> int:
    """The number of axes."""
    return a.ndim if type(a) is ndarray else np.ndim(a)


@like_numpy
def size(a: ArrayLike, axis: Axes = None) -> int:
    """The number of elements, in all or along some axes."""
    if type(a) is ndarray and axis is None:
        return a.size
    return np.size(_measured(a), axis)  # type: ignore[arg-type]


@like_numpy
def iscomplexobj(x: ArrayLike) -> bool:
    """Whether the type is a complex one."""
    return bool(x.dtype.kind == "c") if type(x) is ndarray else np.iscomplexobj(x)


@like_numpy
def isrealobj(x: ArrayLike) -> bool:
    """Whether the type isn't a complex one."""
    return not iscomplexobj(x)


def isscalar(element: object) -> bool:
    """Whether this is a number, or what NumPy would have as a scalar: one element of an array, or a whole reduction."""
    return element._is_scalar if type(element) is ndarray else np.isscalar(element)


permute_dims = transpose
