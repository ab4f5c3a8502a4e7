"""Arrays to and from other libraries and files: NumPy's, DLPack, the CUDA array interface and pickles."""

import pickle
import sys
from collections.abc import Callable
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from . import _frit
from ._callers import is_dask, outside_frame
from ._dtypes import UnsupportedError, bfloat16, code_of
from ._frit import Device, ndarray
from ._layout import is_column_major

DeviceLike = Device | str | None

# DLPack's numbers for devices. Pinned and managed memory are reached from the host and the GPU.
_CPU, _CUDA, _CUDA_HOST, _OPENCL, _CUDA_MANAGED = 1, 2, 3, 4, 13
_LEGACY_STREAM, _NO_STREAM = 1, -1
_PICKLE_FORMAT = 1
MOST_AXES = 32


def device_of(device: DeviceLike) -> Device:
    """The device that an argument names."""
    return device if isinstance(device, Device) else Device(device)


from_numpy = _frit.from_numpy


def copied_from_numpy(source: NDArray[Any], device: Device) -> ndarray | None:
    """A copy in the device's own memory with the axes in the same order, or `None` if kernels lack the type."""
    try:
        code = code_of(source.dtype)
    except UnsupportedError:
        return None
    if source.ndim > MOST_AXES:
        return None
    if source.flags.c_contiguous:
        return _frit.from_bytes(source.reshape(-1).view(np.uint8), source.shape, code, device)
    dense = source if source.flags.f_contiguous else source.copy("K")
    order = sorted(range(dense.ndim), key=lambda axis: -dense.strides[axis])
    rows = _frit.from_bytes(
        dense.transpose(order).reshape(-1).view(np.uint8), [dense.shape[i] for i in order], code, device
    )
    return _frit.ordered(rows.transpose(np.argsort(order).tolist()), order)


def as_target(out: Any, device: Device) -> ndarray:
    """An argument `out=` as our array in the same memory."""
    target = out if type(out) is ndarray else from_numpy(out, device) if type(out) is np.ndarray else None
    if target is None or target._is_scalar:
        raise UnsupportedError(f"frit can't write to this {type(out).__name__}")
    return target


def to_numpy(x: ndarray) -> NDArray[Any]:
    """A NumPy array with a copy of the elements, from any device. bfloat16 becomes float32, which loses nothing."""
    return _frit.to_numpy(x) if type(x) is ndarray else np.array(x)


def _place(device: Device) -> tuple[int, int]:
    """DLPack's kind and number of a device."""
    family, _, member = device.name.partition(":")
    return (_CPU, 0) if device._is_host else (_CUDA if family == "cuda" else _OPENCL, int(member))


def _offered_on(x: ndarray) -> Device:
    """An automatic device offers its arrays on its GPU, if that is CUDA's and NumPy doesn't share them."""
    is_automatic = x.device.name.startswith("auto")
    gpu = x.device._gpu if is_automatic and not (x._can_lend and x._is_shared) else None
    return gpu if gpu is not None and _place(gpu)[0] == _CUDA else x.device


def dlpack_device(x: ndarray) -> tuple[int, int]:
    """DLPack's kind and number of the device."""
    return _place(_offered_on(x))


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
    is_versioned, given = max_version is not None and max_version[0] >= 1, x
    # A consumer on a GPU names its stream, or the device.
    is_for_host = x.device._is_host and stream is None and (dl_device is None or dl_device[0] == _CPU)
    home = x.device if is_for_host and (x._can_lend or not x._is_shared) else _offered_on(x)
    place = _place(home)
    if dl_device is not None and tuple(dl_device) != place:
        if copy is False or dl_device[0] not in (_CPU, _CUDA):
            raise BufferError(f"an array on {x.device} can't be shared with DLPack's device {dl_device}")
        home = Device("host" if dl_device[0] == _CPU else f"cuda:{dl_device[1]}")
        x, place = _frit.to_device(x, home), _place(home)
    if place[0] == _OPENCL:
        raise BufferError("memory on an OpenCL device can't be shared; move the array with to_device first")
    if x._can_lend and not x.device._is_host:
        # Its memory is on the host, shared with NumPy, so a write to the copy would be lost.
        x = _frit.cast(x, x._code, False)
        x._set_writable(bool(copy))
        if copy is False:
            raise BufferError(f"the array shares its memory with NumPy, so only a copy can be shared on {x.device}")
    if copy or x._is_scalar or not (is_versioned or x._is_writable):
        if copy is False:
            raise BufferError("only a copy can be shared of a scalar, or of a read-only array before DLPack 1.0")
        x = _frit.cast(x, x._code, False)

    if place[0] == _CPU and stream not in (None, _NO_STREAM):
        raise ValueError("the host has no streams")
    if place[0] == _CUDA and stream is None:
        stream = _LEGACY_STREAM
    return _frit.to_capsule(x, home, place, is_versioned, x is not given, None if stream == _NO_STREAM else stream)


def from_dlpack(x: Any, /, *, device: DeviceLike = None, copy: bool | None = None) -> ndarray:
    """An array in the memory of another library's, on the host or a CUDA GPU, unless a copy is asked for or needed.

    Each side sees the other's writes. While the memory is shared, operations on the array run at once.
    """
    if type(x) is ndarray:
        shared = x
    elif type(x) is np.ndarray and (wrapped := from_numpy(x, _frit.default_host())) is not None:
        shared = wrapped
    else:
        kind, number = x.__dlpack_device__()
        if kind not in (_CPU, _CUDA, _CUDA_HOST, _CUDA_MANAGED):
            raise BufferError(f"frit can't reach memory on DLPack's device {kind}")
        home = _frit.default_host() if kind in (_CPU, _CUDA_HOST) else Device(f"cuda:{number}")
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


def cuda_interface(x: ndarray) -> dict[str, Any]:
    """The array for `__cuda_array_interface__`. That can't say when its consumer is done, so the sharing never ends."""
    if _place(x.device)[0] != _CUDA or x.dtype is bfloat16 or x._can_lend:
        raise AttributeError("only an array of one of NumPy's types in a CUDA GPU's memory has this interface")
    return {
        "version": 3,
        "shape": x.shape,
        "typestr": x.dtype.str,
        "strides": None if x._is_contiguous else x.strides,
        "data": (x._pin() if x.size else 0, not x._is_writable),
        "stream": x.device._stream or _LEGACY_STREAM,
    }


def from_cuda_interface(source: Any) -> ndarray:
    """An array in the memory that `__cuda_array_interface__` describes, on whichever GPU can reach it."""
    interface = source.__cuda_array_interface__
    dtype, strides = np.dtype(interface["typestr"]), interface.get("strides")
    if interface.get("mask") is not None or any(stride % dtype.itemsize for stride in strides or ()):
        raise BufferError("frit can't share an array with a mask, or with strides that aren't whole elements")
    steps = None if strides is None else [stride // dtype.itemsize for stride in strides]
    address, is_read_only = interface["data"]
    refusal = BufferError("there is no CUDA GPU")
    for gpu in (device for device in _frit.devices() if device.name.startswith("cuda")):
        try:
            return _frit.from_address(source, address, is_read_only, interface["shape"], steps, code_of(dtype), gpu)
        except BufferError as error:
            refusal = error
    raise refusal


def _may_share(device: Device, type_name: str, is_scalar: bool) -> bool:
    """Whether a pickle's out-of-band buffer is the array's own memory, as in NumPy. Dask's chunks fuse if it isn't."""
    return device._is_host and type_name != "bfloat16" and not is_scalar and not is_dask(outside_frame().f_globals)


def pickled(x: ndarray, protocol: SupportsIndex) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """The array as `unpickle` takes it. No device is stored, since the next process may have none like it."""
    if sys.byteorder != "little":
        raise NotImplementedError("pickled arrays are little-endian, and this machine isn't")
    if is_column_major(x):
        return getattr, (x.T, "T")
    if _may_share(x.device, x.dtype.name, x._is_scalar) and protocol.__index__() >= 5 and x.flags.c_contiguous:
        elements = _frit.as_numpy(x).reshape(-1).view(np.uint8)
    else:
        elements = np.empty(x.size * x.dtype.itemsize, np.uint8)
        _frit.read_bytes(x, elements)
    data = pickle.PickleBuffer(elements.data) if protocol.__index__() >= 5 else elements.tobytes()
    return unpickle, (_PICKLE_FORMAT, x.dtype.name, x.shape, data, x._is_scalar)


def unpickle(version: int, *fields: Any) -> Any:
    """An array on the default device. Stored pickles name this function, so it stays where it is."""
    if version != _PICKLE_FORMAT:
        raise pickle.UnpicklingError(
            f"the array has format {version}, and this frit reads {_PICKLE_FORMAT}; upgrade it"
        )
    name, shape, data, is_scalar = fields
    device = Device()
    if type(data) not in (bytes, bytearray) and _may_share(device, name, is_scalar):
        theirs = np.frombuffer(data, name).reshape(shape)
        return theirs if (ours := from_numpy(theirs, device)) is None else ours
    x = _frit.from_bytes(np.frombuffer(data, np.uint8), shape, code_of(name), device)
    if not is_scalar:
        return x
    return _frit.as_numpy(x[()]) if x.device._is_host and x.dtype is not bfloat16 else x[()]
