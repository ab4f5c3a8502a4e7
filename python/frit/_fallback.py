"""Running in NumPy what frit lacks, with one warning, and without losing a write."""

import functools
import inspect
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _frit
from ._dtypes import UnsupportedError, can_cast, code_of
from ._exchange import can_share, from_dlpack, from_numpy, to_numpy
from ._frit import Device, ndarray

P = ParamSpec("P")
R = TypeVar("R")

_warned: set[str] = set()


class FallbackWarning(UserWarning):
    """A function that frit lacks has run in NumPy, or an array has left its GPU unasked. Each is told once."""


def warn_once(subject: str, message: str) -> None:
    """Warns at the first line that isn't ours."""
    if subject in _warned:
        return
    frame, level = sys._getframe(), 1
    while frame.f_back and os.path.dirname(frame.f_code.co_filename) == os.path.dirname(__file__):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, FallbackWarning, stacklevel=level)
    _warned.add(subject)


def _nested(value: Any, convert: Callable[[Any], Any]) -> Any:
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*(_nested(item, convert) for item in value))
    if type(value) in (tuple, list):
        items = [_nested(item, convert) for item in value]
        return value if all(new is old for new, old in zip(items, value, strict=True)) else type(value)(items)
    return convert(value)


class _Visit:
    """The arrays of one call to NumPy. Those on the host share their memory; others are copied back if changed."""

    def __init__(self, device: Device | None) -> None:
        self.device = device
        self.arrays: dict[int, tuple[ndarray, NDArray[Any]]] = {}
        self.originals: dict[int, bytes] = {}
        self.foreign: list[NDArray[Any]] = []
        self.has_arrays = False

    def lend(self, x: Any) -> Any:
        if isinstance(x, np.ndarray):
            self.foreign.append(x)
        if not isinstance(x, ndarray):
            return x
        self.device, self.has_arrays = self.device or x.device, True
        if x._is_scalar:
            return to_numpy(x)[()]
        if id(x) not in self.arrays:
            twin = np.from_dlpack(x) if can_share(x) else to_numpy(x)
            if not can_share(x):
                twin.flags.writeable, self.originals[id(x)] = x._is_writable, twin.tobytes()
            self.arrays[id(x)] = x, twin
        return self.arrays[id(x)][1]

    def copy_back(self) -> None:
        for key, original in self.originals.items():
            x, twin = self.arrays[key]
            if twin.tobytes() != original:
                x[...] = twin
            twin.flags.writeable = False

    def adopt(self, result: Any) -> Any:
        if (
            not (type(result) is np.ndarray or isinstance(result, np.generic))
            or result.dtype.char not in "?bhilqBHILQefdFD"
        ):
            return result
        self.has_arrays, device = True, self.device or Device()
        if isinstance(result, np.generic):
            return _frit.element(result.item(), code_of(result.dtype), device)
        if any(result is given for given in self.foreign):
            return result
        for x, twin in self.arrays.values():
            if result is twin:
                return x
        for x, twin in self.arrays.values():
            if np.may_share_memory(result, twin):
                if can_share(x):
                    return from_dlpack(result)
                # A write to this could never reach the array that it seems to be a view of.
                view = from_numpy(result, device)
                view._set_writable(False)
                return view
        return from_numpy(result, device)


def run_in_numpy(
    function: Callable[..., Any], name: str | None, args: Any, kwargs: dict[str, Any], device: Device | None = None
) -> Any:
    """Calls NumPy with its own arrays, and gives ours. With a name, that is told to the user."""
    visit = _Visit(device)
    if isinstance(kwargs.get("device"), Device | str):
        visit.device = Device(str(kwargs.pop("device")))
    args, kwargs = _nested(tuple(args), visit.lend), {key: _nested(value, visit.lend) for key, value in kwargs.items()}
    try:
        result = _nested(function(*args, **kwargs), visit.adopt)
    finally:
        visit.copy_back()
    if name and visit.has_arrays:
        warn_once(name, f"{name} ran in NumPy, on the host and unfused: frit lacks it, or these options or types of it")
    return result


def in_numpy(function: Callable[..., Any], name: str | None) -> Callable[..., Any]:
    """One of NumPy's functions, for our arrays."""

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return run_in_numpy(function, name, args, kwargs)

    return wrapper


def numpys(module: str, name: str) -> Any:
    """What a module of NumPy's has by this name, for the module of ours that lacks it."""
    theirs = functools.reduce(getattr, module.split(".")[1:], np)
    if name.startswith("_") or not hasattr(theirs, name):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    found = getattr(theirs, name)
    is_function = callable(found) and not isinstance(found, type | np.ufunc)
    return in_numpy(found, f"{theirs.__name__}.{name}") if is_function else found


def check_cast(result: ndarray, dtype: Any, casting: str) -> None:
    """Refuses a result that one of NumPy's rules doesn't let an output of this type take."""
    if not can_cast(result, dtype, casting):
        raise TypeError(f"Cannot cast the output from {result.dtype} to {dtype} with casting rule {casting!r}")


def store(result: ndarray, out: Any, casting: str = "same_kind") -> Any:
    """Writes a result to the array that `out=` names, which may be NumPy's."""
    check_cast(result, out.dtype, casting)
    out[...] = result if isinstance(out, ndarray) else to_numpy(result)
    return out


def _binds(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> bool:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def like_numpy(function: Callable[P, R]) -> Callable[P, R]:
    """Gives a function `out=`, and leaves the options and types that it lacks to NumPy's function of its name."""
    place = "numpy.linalg" if function.__module__ == "frit.linalg" else "numpy"

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> Any:
        out: Any = kwargs.pop("out", None)
        try:
            result: Any = function(*args, **kwargs)
        except TypeError as error:
            theirs = getattr(np.linalg if place != "numpy" else np, function.__name__, None)
            if theirs is None or (not isinstance(error, UnsupportedError) and _binds(function, args, kwargs)):
                raise
        else:
            if out is not None and out.shape != result.shape:
                raise ValueError(f"a result of the shape {result.shape} doesn't fit an output of {out.shape}")
            return result if out is None else store(result, out, "unsafe")
        return run_in_numpy(
            theirs, f"{place}.{function.__name__}", args, kwargs if out is None else {**kwargs, "out": out}
        )

    return wrapper
