"""Making arrays of whatever users pass, and copies of them in other types and on other devices."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from . import _frit
from ._dtypes import WEAK_TYPES, ArrayLike, DType, UnsupportedError, bfloat16, can_cast, code_of, in_type, result_type
from ._exchange import DeviceLike, device_of, from_dlpack, from_numpy
from ._fallback import like_numpy
from ._frit import Device, ndarray


def _holds_arrays(items: Any) -> bool:
    """Whether a sequence starts with one of our arrays, at any depth."""
    while isinstance(items, list | tuple) and items:
        items = items[0]
    return isinstance(items, ndarray) and not items._is_at_hand


def _snapshot(obj: ArrayLike, dtype: DType, device: DeviceLike) -> ndarray:
    if _holds_arrays(obj):
        parts = [_asarray(part, dtype, device) for part in obj]
        return _frit.stack(promoted(*parts), 0)
    if hasattr(obj, "__dlpack_device__") and not isinstance(obj, np.ndarray):
        return in_type(from_dlpack(obj, device=device, copy=True), dtype)
    wanted = None if dtype is None or bfloat16 == dtype else dtype
    return in_type(from_numpy(np.asarray(obj, wanted), device_of(device)), dtype)


def _asarray(obj: ArrayLike, dtype: DType = None, device: DeviceLike = None, copy: bool | None = None) -> ndarray:
    if not isinstance(obj, ndarray):
        if copy is not False:
            return _snapshot(obj, dtype, device)
        try:
            obj = from_dlpack(obj if hasattr(obj, "__dlpack__") else np.asarray(obj, copy=False))
        except BufferError as error:
            raise ValueError(f"the memory can't be shared, as copy=False asks: {error}") from error
    moves = device is not None and device_of(device) != obj.device
    code = obj._code if dtype is None else code_of(dtype)
    if copy is False and (moves or code != obj._code):
        raise ValueError("another type or device takes a copy, and copy=False forbids one")
    x: ndarray = _frit.to_device(obj, device_of(device)) if moves else obj
    return _frit.cast(x, code, False) if copy or code != x._code or x._is_scalar else x


def arr(obj: ArrayLike, device: DeviceLike = None) -> ndarray:
    """One of our arrays as it is, and anything else as a copy on a device."""
    return obj if type(obj) is ndarray else _snapshot(obj, None, device)


def device_among(objects: Iterable[Any]) -> Device | None:
    """The device of the first of our arrays. A scalar that is at hand goes with any."""
    ours = [x for x in objects if type(x) is ndarray]
    return min(ours, key=lambda x: x._is_at_hand).device if ours else None


def together(*objects: ArrayLike) -> list[ndarray]:
    """The objects as arrays on one device, each in its own type."""
    device = device_among(objects)
    return [_asarray(x, None, device) if type(x) is ndarray and x._is_at_hand else arr(x, device) for x in objects]


def as_operands(objects: Iterable[ArrayLike], device: Device | None) -> tuple[Any, ...]:
    """The objects as arrays, but for Python's numbers, which take the type of what they meet."""
    return tuple(x if type(x) in WEAK_TYPES else arr(x, device) for x in objects)


def promoted(*objects: ArrayLike) -> list[ndarray]:
    """The objects as arrays of one type on one device. Python's numbers take the type of the arrays."""
    arrays = together(*objects)
    dtype = result_type(*(given if type(given) in WEAK_TYPES else x for given, x in zip(objects, arrays, strict=True)))
    return [
        in_type(x, dtype) if type(given) not in WEAK_TYPES else _frit.full((), given, code_of(dtype), x.device)
        for given, x in zip(objects, arrays, strict=True)
    ]


def operand(obj: object, device: Device) -> ndarray | None:
    """What an operator makes of something that is neither our array nor Python's number; `None` if it should defer."""
    try:
        if isinstance(obj, np.generic):
            return _frit.element(obj.item(), code_of(obj.dtype), device)
        is_plain = isinstance(obj, np.ndarray) and obj.__array_priority__ <= 0
        return (
            _snapshot(obj, None, device)
            if is_plain or isinstance(obj, list | tuple | range | float | complex)
            else None
        )
    except UnsupportedError:
        return None


@like_numpy
def asarray(
    a: ArrayLike, dtype: DType = None, order: str | None = None, *, device: DeviceLike = None, copy: bool | None = None
) -> ndarray:
    """One of frit's arrays as it is, and a snapshot of anything else. With `copy=False`, memory is shared instead.

    Here and elsewhere `order` changes nothing, since only `strides` would show it.
    """
    return _asarray(a, dtype, device, copy)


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
    """A new array with a copy of the elements, and at least `ndmin` axes."""
    x = _asarray(object, dtype, device, copy)
    return x[(None,) * (ndmin - x.ndim)] if ndmin > x.ndim else x


@like_numpy
def ascontiguousarray(a: ArrayLike, dtype: DType = None) -> ndarray:
    """The array with at least one axis, and a copy of it if it is a view that isn't row-major."""
    x = array(a, dtype, copy=None, ndmin=1)
    return x if x._reshaped(x.shape) is not None else copy(x)


@like_numpy
def copy(a: ArrayLike, order: str | None = None, subok: bool = False) -> ndarray:
    """A copy, which costs nothing until one of the two is written to."""
    return _asarray(a, copy=True)


@like_numpy
def astype(x: ArrayLike, dtype: DType, /, *, copy: bool = True, device: DeviceLike = None) -> ndarray:
    """The array in another type. Floats saturate on their way to integers, and NaN gives 0."""
    x = arr(x)
    if x._is_scalar and device is None:
        return _frit.cast(x, code_of(dtype), True)
    return _asarray(x, dtype, device, copy or None)


def astype_method(
    x: ndarray, dtype: DType, order: str = "K", casting: str = "unsafe", subok: bool = True, copy: bool = True
) -> ndarray:
    """The array in another type, if the rule `casting` allows that."""
    if casting != "unsafe" and not can_cast(x, dtype, casting):
        raise TypeError(f"Cannot cast array data from {x.dtype} to {dtype} according to the rule {casting!r}")
    return astype(x, dtype, copy=copy)


def to_device(x: ndarray, device: Device | str, /, *, stream: None = None) -> ndarray:
    """The array on a device: itself if it is there already, and otherwise a copy."""
    if stream is not None:
        raise ValueError("frit queues the copy on its own stream, so stream must be None")
    return _asarray(x, None, device)


asanyarray = asarray
