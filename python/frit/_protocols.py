"""How NumPy's own functions reach ours when they are handed our arrays."""

import sys
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _frit
from ._callers import caller_of, follows_standard, imports_frit, is_dask
from ._dtypes import DType, bfloat16
from ._exchange import to_numpy
from ._frit import Caller, ndarray
from ._function import Function, in_numpy
from ._inspection import API_VERSIONS
from ._ufunc import Ufunc, ufunc, ufunc_of

_MODULES = {
    "numpy": "frit",
    "numpy.fft": "frit.fft",
    "numpy.linalg": "frit.linalg",
    "numpy.lib.stride_tricks": "frit._views",
}
# The functions that `like=` may reach, and that take a device.
_CREATORS = frozenset(
    ["arange", "array", "asanyarray", "asarray", "empty", "eye", "fromfunction", "full", "identity", "ones", "zeros"]
)
# Those that look only at the shape and the type, and give no array.
_INSPECTORS = frozenset(["can_cast", "iscomplexobj", "isrealobj", "ndim", "result_type", "shape", "size"])
# Those whose results compiled code is often left to fill.
_ALLOCATORS = frozenset(["empty_like", "full_like", "ones_like", "zeros_like"])
_NUMPYS_OWN = np.ndarray.__array_function__
# More than NumPy and SciPy have together. Programs may make new ufuncs without end.
_MOST_REMEMBERED = 2048


def namespace(x: ndarray, /, *, api_version: str | None = None) -> Any:
    """The module `frit`, as a namespace of the array API standard."""
    if api_version not in (None, *API_VERSIONS):
        raise ValueError(f"frit has the versions {', '.join(API_VERSIONS)} of the standard, not {api_version!r}")
    follows_standard(sys._getframe(1))
    return sys.modules["frit"]


def as_array(x: ndarray, dtype: DType = None, copy: bool | None = None) -> NDArray[Any]:
    """NumPy's array in the same memory, or else a read-only copy."""
    if copy is False and not x._can_lend:
        raise ValueError(f"NumPy can share only the memory of an array of one of its types on the host, not {x!r}")
    if copy and not x._can_lend:
        return np.asarray(to_numpy(x), dtype)
    return np.array(_frit.as_numpy(x), dtype, copy=copy)


def array_interface(x: ndarray) -> dict[str, Any]:
    """NumPy's description of the memory. An address says nothing of when it is done with, so the sharing never ends."""
    if x.dtype is bfloat16:
        raise AttributeError("__array_interface__")
    theirs = np.asarray(_frit.as_numpy(x))
    if x._can_lend and not x._is_scalar:
        x._pin()
        return dict(theirs.__array_interface__)
    rows = np.ascontiguousarray(theirs).reshape(theirs.shape)
    rows.flags.writeable = False
    return {**rows.__array_interface__, "data": rows}


def _ufunc_for(theirs: np.ufunc) -> Ufunc:
    name = theirs.__name__
    if getattr(np, name, None) is theirs:
        ours: Ufunc = getattr(sys.modules["frit"], name)
        return ours
    # Other libraries' ufuncs are ours only where they can't mean anything else.
    return ufunc(name, 1, "", theirs=theirs) if name in ("erf", "erfc") else ufunc_of(theirs)


@lru_cache(_MOST_REMEMBERED)
def _function_for(theirs: Callable[..., Any]) -> Function:
    module, name = theirs.__module__, theirs.__name__
    ours = vars(sys.modules[_MODULES[module]]).get(name) if module in _MODULES else None
    return ours if isinstance(ours, Function) else in_numpy(theirs, module, name)


class _UfuncMethods(dict[tuple[np.ufunc, str], Function]):
    """Our function for each method of a ufunc, as `__array_ufunc__` needs it."""

    def __missing__(self, key: tuple[np.ufunc, str]) -> Function:
        theirs, method = key
        ours = _ufunc_for(theirs)
        function: Function = ours if method == "__call__" else getattr(ours, method)
        # Remembering one that `frompyfunc` has made would keep its function alive.
        if len(self) < _MOST_REMEMBERED and not theirs.__name__.endswith("(vectorized)"):
            self[key] = function
        return function


UFUNC_METHODS = _UfuncMethods()


def array_function(x: ndarray, theirs: Any, types: Iterable[Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """Runs one of NumPy's functions as ours. If another library's array is among the arguments, that gets NumPy's."""
    names, name = sys._getframe(1).f_globals, theirs.__name__
    caller, function = caller_of(names), _function_for(theirs)
    if not hasattr(theirs, "_implementation"):
        # It is a function that makes arrays, reached by `like=`.
        made = function._call_for(Caller.User, args, {**kwargs, "device": x.device} if name in _CREATORS else kwargs)
        return made.to_device(x.device) if type(made) is ndarray else made
    if not _frit.holds_arrays(args, kwargs):
        # Ours are in a container that a fallback doesn't open, so NumPy would send the call here again.
        return theirs._implementation(*args, **kwargs)
    if name in _ALLOCATORS and isinstance(kwargs.get("dtype"), list) and is_dask(names):
        # Dask asks for records in this way, and learns from the error to do without them and keep our chunks.
        raise TypeError("frit has no arrays of records")
    is_allocating = name in _ALLOCATORS and x._can_lend and not (is_dask(names) or imports_frit(names))
    if is_allocating and args and args[0] is x:
        return theirs(_unevaluated(x), *args[1:], **kwargs)
    has_rival = any(kind is not ndarray and kind.__array_function__ is not _NUMPYS_OWN for kind in types)
    if name in _INSPECTORS:
        caller = Caller.User
    elif is_allocating or has_rival or caller == Caller.Standard:  # Code for any namespace doesn't call NumPy.
        caller = Caller.Library
    return function._call_for(caller, args, kwargs)


def _unevaluated(x: ndarray) -> NDArray[Any]:
    """NumPy's array with the same shape, type and order, whose memory is never touched."""
    order = _frit.order_of_copy(x)
    return np.empty([x.shape[axis] for axis in order], x.dtype).transpose(np.argsort(order).tolist())
