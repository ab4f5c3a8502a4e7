"""How NumPy's own functions reach ours when they are handed our arrays."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._dtypes import DType
from ._exchange import can_share, to_numpy
from ._fallback import run_in_numpy, warn_once
from ._frit import ndarray
from ._inspection import API_VERSIONS
from ._ufunc import ufunc

_MODULES = {"numpy": "frit", "numpy.linalg": "frit.linalg", "numpy.lib.stride_tricks": "frit._views"}
# The functions that `like=` may reach, and that take a device.
_CREATORS = {
    "arange",
    "array",
    "asanyarray",
    "asarray",
    "empty",
    "eye",
    "fromfunction",
    "full",
    "identity",
    "ones",
    "zeros",
}


def _ours(module: str, name: str) -> Any:
    return vars(sys.modules[_MODULES[module]]).get(name) if module in _MODULES else None


def namespace(x: ndarray, /, *, api_version: str | None = None) -> Any:
    """The module `frit`, as a namespace of the array API standard."""
    if api_version not in (None, *API_VERSIONS):
        raise ValueError(f"frit has the versions {', '.join(API_VERSIONS)} of the standard, not {api_version!r}")
    return sys.modules["frit"]


def as_numpy(x: ndarray, dtype: DType = None, copy: bool | None = None) -> NDArray[Any]:
    """What `numpy.asarray` gives: a snapshot, or with `copy=False` the array's own memory."""
    if copy is False:
        if not can_share(x):
            raise ValueError(f"NumPy can share only the memory of an array of one of its types on the host, not {x!r}")
        return np.asarray(np.from_dlpack(x), dtype, copy=False)
    if not x.device._is_host and not x._is_at_hand:
        warn_once("download", f"an array was copied from {x.device} to NumPy; call to_numpy() where that is meant")
    return np.asarray(to_numpy(x), dtype)


def array_ufunc(x: ndarray, theirs: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    """Runs one of NumPy's ufuncs as ours, unless another library's array is among the operands."""
    plain = (ndarray.__array_ufunc__, np.ndarray.__array_ufunc__)
    if any(
        getattr(type(given), "__array_ufunc__", plain[0]) not in plain for given in (*inputs, *kwargs.get("out", ()))
    ):
        return NotImplemented
    name = theirs.__name__
    # Other libraries' ufuncs count only where they can't mean anything else.
    ours = _ours("numpy", name) if getattr(np, name, None) is theirs or name in ("erf", "erfc") else None
    is_masked = any(isinstance(given, np.ndarray) and given.__array_priority__ > 0 for given in inputs)
    if isinstance(ours, ufunc) and not is_masked:
        return getattr(ours, method)(*inputs, **kwargs)
    if ours is not None and method == "__call__" and not is_masked:
        return ours(*inputs, **{key: value[0] if key == "out" else value for key, value in kwargs.items()})
    label = f"{'numpy.' * hasattr(np, name)}{name}.{method}".removesuffix(".__call__")
    return run_in_numpy(getattr(theirs, method), label, inputs, kwargs)


def array_function(
    x: ndarray, theirs: Callable[..., Any], types: Iterable[type], args: Any, kwargs: dict[str, Any]
) -> Any:
    """Runs one of NumPy's functions as ours, unless another library's array is among the arguments."""
    if not all(issubclass(each, ndarray | np.ndarray) for each in types):
        return NotImplemented
    module, name = theirs.__module__, theirs.__name__
    if (ours := _ours(module, name)) is None:
        return run_in_numpy(theirs, f"{module}.{name}", args, kwargs, x.device)
    return ours(*args, **({**kwargs, "device": kwargs.get("device") or x.device} if name in _CREATORS else kwargs))
