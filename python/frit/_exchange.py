"""Arrays to and from other libraries and files: snapshots, DLPack and pickles."""

import pickle
import sys
from collections.abc import Callable
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from . import _frit
from ._dtypes import bfloat16, code_of, in_type
from ._frit import Device, ndarray

DeviceLike = Device | str | None

# DLPack's numbers for devices. Pinned and managed memory are reached from the host and the GPU.
_CPU, _CUDA, _CUDA_HOST, _OPENCL, _CUDA_MANAGED = 1, 2, 3, 4, 13
_LEGACY_STREAM, _NO_STREAM = 1, -1
_PICKLE_FORMAT = 1


def device_of(device: DeviceLike) -> Device:
    """The device that an argument names."""
    return device if isinstance(device, Device) else Device(device)


def from_numpy(source: NDArray[Any], device: Device) -> ndarray:
    """A snapshot of a NumPy array."""
    code = code_of(source.dtype)
    rows = np.ascontiguousarray(source, source.dtype.newbyteorder("="))
    return _frit.from_bytes(rows.reshape(-1).view(np.uint8), source.shape, code, device)


def _bytes_of(x: ndarray) -> NDArray[np.uint8]:
    buffer = np.empty(x.size * x.dtype.itemsize, np.uint8)
    _frit.read_bytes(x, buffer)
    return buffer


def to_numpy(x: ndarray) -> NDArray[Any]:
    """A NumPy array with a copy of the elements, from any device. bfloat16 becomes float32, which loses nothing."""
    if bfloat16 == x.dtype:
        x = in_type(x, np.float32)
    if x._is_at_hand:
        return np.array(x._item(), x.dtype)
    result = np.empty(x.shape, x.dtype)
    _frit.read_bytes(x, result.reshape(-1).view(np.uint8))
    return result


def can_share(x: ndarray) -> bool:
    """Whether NumPy can work in the array's own memory."""
    return x.device._is_host and bfloat16 != x.dtype and not x._is_scalar


def dlpack_device(x: ndarray) -> tuple[int, int]:
    """DLPack's kind and number of the device."""
    family, _, member = x.device.name.partition(":")
    return (_CPU, 0) if family == "host" else (_CUDA if family == "cuda" else _OPENCL, int(member))


def to_dlpack(
    x: ndarray,
    /,
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> object:
    """A DLPack capsule for the array's memory. While it is shared, operations on the array run at once."""
    is_versioned, place, given = max_version is not None and max_version[0] >= 1, dlpack_device(x), x
    if dl_device is not None and tuple(dl_device) != place:
        if copy is False or dl_device[0] not in (_CPU, _CUDA):
            raise BufferError(f"an array on {x.device} can't be shared with DLPack's device {dl_device}")
        x = _frit.to_device(x, Device("host" if dl_device[0] == _CPU else f"cuda:{dl_device[1]}"))
        place = dlpack_device(x)
    if place[0] == _OPENCL:
        raise BufferError("memory on an OpenCL device can't be shared; move the array with to_device first")
    if copy or x._is_scalar or not (is_versioned or x._is_writable):
        if copy is False:
            raise BufferError("only a copy can be shared of a scalar, or of a read-only array before DLPack 1.0")
        x = _frit.cast(x, x._code, False)

    if place[0] == _CPU and stream not in (None, _NO_STREAM):
        raise ValueError("the host has no streams")
    if place[0] == _CUDA and stream is None:
        stream = _LEGACY_STREAM
    return _frit.to_capsule(x, place, is_versioned, x is not given, None if stream == _NO_STREAM else stream)


def from_dlpack(x: Any, /, *, device: DeviceLike = None, copy: bool | None = None) -> ndarray:
    """An array in the memory of another library's, on the host or a CUDA GPU, unless a copy is asked for or needed.

    Each side sees the other's writes. While the memory is shared, operations on the array run at once.
    """
    if isinstance(x, ndarray):
        shared = x
    else:
        kind, number = x.__dlpack_device__()
        if kind not in (_CPU, _CUDA, _CUDA_HOST, _CUDA_MANAGED):
            raise BufferError(f"frit can't reach memory on DLPack's device {kind}")
        home = Device("host" if kind in (_CPU, _CUDA_HOST) else f"cuda:{number}")
        options = {} if home._is_host else {"stream": home._stream}
        try:
            capsule = x.__dlpack__(max_version=(1, 0), **options)
        except TypeError:  # The protocol's way to meet a producer from before 1.0.
            capsule = x.__dlpack__(**options)
        shared = _frit.from_capsule(capsule, home)
    if device is not None and (target := device_of(device)) != shared.device:
        if copy is False:
            raise BufferError(f"the array is on {shared.device}, so only a copy can be on {target}")
        return _frit.to_device(shared, target)
    return _frit.cast(shared, shared._code, False) if copy else shared


def pickled(x: ndarray, protocol: SupportsIndex) -> tuple[Callable[..., ndarray], tuple[Any, ...]]:
    """The array as `unpickle` takes it. No device is stored, since the next process may have none like it."""
    if sys.byteorder != "little":
        raise NotImplementedError("pickled arrays are little-endian, and this machine isn't")
    elements = _bytes_of(x)
    data = pickle.PickleBuffer(elements.data) if protocol.__index__() >= 5 else elements.tobytes()
    return unpickle, (_PICKLE_FORMAT, x.dtype.name, x.shape, data, x._is_scalar)


def unpickle(version: int, *fields: Any) -> ndarray:
    """An array on the default device. Stored pickles name this function, so it stays where it is."""
    if version != _PICKLE_FORMAT:
        raise pickle.UnpicklingError(
            f"the array has format {version}, and this frit reads {_PICKLE_FORMAT}; upgrade it"
        )
    name, shape, data, is_scalar = fields
    x = _frit.from_bytes(np.frombuffer(data, np.uint8), shape, code_of(name), Device())
    return x[()] if is_scalar else x
