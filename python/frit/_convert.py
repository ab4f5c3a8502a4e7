"""Making arrays of whatever users pass, and copies of them in other types, orders and devices."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.exceptions import ComplexWarning

from . import _frit
from ._callers import is_dask, outside_frame
from ._dtypes import (
    SEQUENCES,
    WEAK_TYPES,
    ArrayLike,
    DType,
    UnsupportedError,
    bfloat16,
    can_cast,
    code_of,
    in_type,
    result_type,
)
from ._exchange import MOST_AXES, DeviceLike, copied_from_numpy, device_of, from_cuda_interface, from_dlpack, from_numpy
from ._fallback import warn
from ._frit import Device, ndarray
from ._function import like_numpy
from ._layout import has_order, in_order, is_column_major


def _holds_arrays(items: Any) -> bool:
    """Whether a sequence starts with one of our arrays, at any depth that an array can have."""
    for _ in range(MOST_AXES):
        if type(items) not in SEQUENCES or not items:
            break
        items = items[0]
    return type(items) is ndarray


def _stacked(items: ArrayLike, dtype: DType, device: DeviceLike) -> ndarray:
    if dtype is None and device is None and (stacked := _frit.stack_at_once(items)) is not None:
        return stacked
    device = device or device_among(items)
    parts = [_asarray(part, dtype, device) for part in items]
    if any(type(part) is not ndarray for part in parts):
        raise UnsupportedError(items)
    return _frit.stack(promoted(*parts), 0)


def _converted(x: ndarray, dtype: DType, device: DeviceLike, copy: bool | None, order: str | None) -> ndarray:
    moves = device is not None and device_of(device) != x.device
    code = x._code if dtype is None else code_of(dtype)
    if not (copy or moves or code != x._code or x._is_scalar) and has_order(x, order):
        return x
    if copy is False:
        raise ValueError("another type, order or device takes a copy, and copy=False forbids one")
    if x.dtype.kind == "c" and code != x._code and (dtype is bfloat16 or np.dtype(dtype).kind in "iuf"):
        warn("Casting complex values to real discards the imaginary part", ComplexWarning)
    result = _frit.cast(_frit.to_device(x, device_of(device)) if moves else x, code, False)
    if order == "A":
        order = "F" if is_column_major(x) else "C"
    return result if order in (None, "K") else in_order(result, order)


def _imported(obj: ArrayLike, dtype: DType, device: DeviceLike, copy: bool | None, order: Any, subok: bool) -> Any:
    """Whatever isn't ours, by way of NumPy, which also finds the type. One that kernels lack stays NumPy's array."""
    is_narrowed = dtype is not None and bfloat16 == dtype
    is_ready = type(obj) is np.ndarray and (dtype is None or obj.dtype == dtype) and order in (None, "K")
    theirs = np.array(obj, None if is_narrowed else dtype, copy=None if is_ready else copy, order=order, subok=subok)
    if type(theirs) is not np.ndarray:
        return theirs
    home = _frit.default_host() if copy is False and device is None else device_of(device)
    if copy is False and not home._is_host:
        raise ValueError(f"only a copy can be on {home}, and copy=False forbids one")
    # A device that is named gets a copy. The default one gets NumPy's meaning, and so shares.
    is_copied = (copy and is_ready) or (device is not None and not home._is_host)
    x = copied_from_numpy(theirs, home) if is_copied else from_numpy(theirs, home)
    if x is None and copy is None and is_dask(outside_frame().f_globals):
        # A chunk that came over the network may not be aligned.
        x = copied_from_numpy(theirs, home)
    if x is None:
        return theirs.copy("K") if copy and is_ready else theirs
    return _converted(x, dtype, None, False if copy is False else None, None) if is_narrowed else x


def _asarray(
    obj: ArrayLike,
    dtype: DType = None,
    device: DeviceLike = None,
    copy: bool | None = None,
    order: str | None = None,
    subok: bool = False,
) -> Any:
    if not (copy is None or type(copy) is bool):
        raise UnsupportedError(copy)
    if type(obj) is ndarray:
        return _converted(obj, dtype, device, copy, order)
    if type(obj) in SEQUENCES:
        if copy is not False and _holds_arrays(obj):
            return _converted(_stacked(obj, dtype, device), None, None, None, order)
    elif type(obj) is not np.ndarray and type(obj) not in WEAK_TYPES:
        is_on_gpu = hasattr(obj, "__cuda_array_interface__")
        # NumPy can't take bfloat16, or what offers DLPack alone.
        is_beyond_numpy = not hasattr(obj, "__array__") or "bfloat16" in str(getattr(obj, "dtype", ""))
        if hasattr(obj, "__dlpack__") and (is_on_gpu or is_beyond_numpy):
            return _converted(from_dlpack(obj), dtype, device, copy, order)
        if is_on_gpu:
            return _converted(from_cuda_interface(obj), dtype, device, copy, order)
    return _imported(obj, dtype, device, copy, order, subok)


def arr(obj: ArrayLike, device: DeviceLike = None) -> ndarray:
    """An operand as one of our arrays. What may mean more than its numbers, such as a Series, is left to NumPy."""
    if type(obj) is ndarray:
        return obj
    if type(obj) in WEAK_TYPES or isinstance(obj, np.generic):
        value = np.asarray(obj)
        return _frit.element(value[()], code_of(value.dtype), device_of(device))
    if (type(obj) is np.ndarray or type(obj) in SEQUENCES) and type(x := _asarray(obj, None, device)) is ndarray:
        return x
    raise UnsupportedError(f"frit has no arrays of this {type(obj).__name__}")


def as_mask(where: ArrayLike, x: ndarray) -> ndarray:
    """The argument `where=` for an array."""
    mask = arr(where, x.device)
    if mask.dtype != bool or np.broadcast_shapes(mask.shape, x.shape) != x.shape:
        raise UnsupportedError(f"a mask of {mask.dtype} {mask.shape} doesn't fit the shape {x.shape}")
    return mask


def device_among(objects: Iterable[Any]) -> Device | None:
    """The device of the first of our arrays."""
    return next((x.device for x in objects if type(x) is ndarray), None)


def together(*objects: ArrayLike) -> list[ndarray]:
    """The objects as arrays on one device, each in its own type."""
    device = device_among(objects)
    return [arr(x, device) for x in objects]


def as_operands(objects: Iterable[ArrayLike], device: Device | None) -> tuple[Any, ...]:
    """The objects as arrays, but for Python's numbers, which take the type of what they meet."""
    return tuple(x if type(x) in WEAK_TYPES else arr(x, device) for x in objects)


def promoted(*objects: ArrayLike) -> list[ndarray]:
    """The objects as arrays of one type on one device. Python's numbers take the type of the arrays."""
    device = device_among(objects)
    operands = as_operands(objects, device)
    dtype = result_type(*operands)
    return [
        _frit.element(x, code_of(dtype), device_of(device)) if type(x) in WEAK_TYPES else in_type(x, dtype)
        for x in operands
    ]


def typed_like(x: ndarray, value: ArrayLike) -> ndarray:
    """Any value as an array of this one's type on its device."""
    if type(value) in WEAK_TYPES:
        return _frit.element(value, x._code, x.device)
    if type(converted := _asarray(value, x.dtype, x.device)) is not ndarray or value is None:
        raise UnsupportedError(type(value))
    return converted


@like_numpy
def asarray(
    a: ArrayLike, dtype: DType = None, order: str | None = None, *, device: DeviceLike = None, copy: bool | None = None
) -> ndarray:
    """An array in the same memory, wherever NumPy's would be. With a GPU as `device`, NumPy's arrays are copied."""
    result: ndarray = _asarray(a, dtype, device, copy, order)
    return result


@like_numpy
def asanyarray(
    a: ArrayLike, dtype: DType = None, order: str | None = None, *, device: DeviceLike = None, copy: bool | None = None
) -> ndarray:
    """As `asarray`, but a subclass of NumPy's array stays what it is."""
    result: ndarray = _asarray(a, dtype, device, copy, order, True)
    return result


@like_numpy
def array(
    object: ArrayLike,
    dtype: DType = None,
    *,
    copy: bool | None = True,
    order: str | None = None,
    subok: bool = False,
    ndmin: int = 0,
    device: DeviceLike = None,
) -> ndarray:
    """A new array with a copy of the elements, and at least `ndmin` axes. It shares nothing, and so always fuses."""
    x: ndarray = _asarray(object, dtype, device, copy, order, subok)
    if ndmin > x.ndim and type(x) is not ndarray:
        raise UnsupportedError(type(x))
    return x[(None,) * (ndmin - x.ndim)] if ndmin > x.ndim else x


@like_numpy
def ascontiguousarray(a: ArrayLike, dtype: DType = None) -> ndarray:
    """The array with at least one axis, and a copy of it unless it is row-major."""
    return array(a, dtype, copy=None, order="C", ndmin=1)


@like_numpy
def asfortranarray(a: ArrayLike, dtype: DType = None) -> ndarray:
    """The array with at least one axis, and a copy of it unless it is column-major."""
    return array(a, dtype, copy=None, order="F", ndmin=1)


@like_numpy
def copy(a: ArrayLike, order: str | None = "K", subok: bool = False) -> ndarray:
    """A copy, which costs nothing until one of the two is written to."""
    return array(a, order=order, subok=subok)


@like_numpy
def astype(x: ArrayLike, dtype: DType, /, *, copy: bool = True, device: DeviceLike = None) -> ndarray:
    """The array in another type. Floats saturate on their way to integers, and NaN gives 0."""
    if type(x) not in (ndarray, np.ndarray):
        raise UnsupportedError(type(x))
    x = arr(x)
    result = _converted(x, float if dtype is None else dtype, device, copy or None, None)
    return result[()] if x._is_scalar else result


def astype_method(
    x: ndarray, dtype: DType, order: str = "K", casting: str = "unsafe", subok: bool = True, copy: bool = True
) -> ndarray:
    """The array in another type, if the rule `casting` allows that."""
    if casting != "unsafe" and not can_cast(x, dtype, casting):
        raise TypeError(f"Cannot cast array data from {x.dtype} to {dtype} according to the rule {casting!r}")
    if type(copy) is not bool or (order == "A" and not copy):
        raise UnsupportedError(copy)
    result = _converted(x, float if dtype is None else dtype, None, copy or None, order)
    return result[()] if x._is_scalar else result


def to_device(x: ndarray, device: Device | str, /, *, stream: None = None) -> ndarray:
    """The array on a device: itself if it is there already, and otherwise a copy."""
    if stream is not None:
        raise ValueError("frit queues the copy on its own stream, so stream must be None")
    return _converted(x, None, device, None, None)
