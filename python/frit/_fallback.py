"""The warnings about work that has run in NumPy, and about data that has crossed to or from a GPU unasked.

NumPy refuses a write to its copy of an array on a GPU. Where frit sees that error, it adds what to do.
"""

import operator as operator  # The native part leaves operators to NumPy by way of this.
import sys
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from ._callers import outside_frame
from ._dtypes import UnsupportedError
from ._frit import is_tracing, ndarray

_ADVICE = 'NumPy has only a read-only copy of an array on a GPU; move the array with to_device("host") first'
# The living copies of arrays on GPUs, by their identities.
_copies: WeakValueDictionary[int, NDArray[Any]] = WeakValueDictionary()


class FallbackWarning(UserWarning):
    """Something that frit lacks has run in NumPy, or an array has crossed to or from a GPU unasked.

    On the host a fallback copies nothing, so it warns only while a filter names this class.
    """


# From Python 3.14 on, each context may have filters of its own.
current_filters: Callable[[], Any] = getattr(warnings, "_get_filters", partial(getattr, warnings, "filters"))


def warn(message: str, category: type[Warning] = FallbackWarning) -> None:
    """Warns at the first line that isn't ours."""
    if is_tracing():
        raise UnsupportedError(message)  # So each such call takes the usual way, and warns there.
    frame, level, outside = sys._getframe(), 1, outside_frame()
    while frame.f_back and frame is not outside:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def warn_of_fallback(name: str, gpu: str | None = None) -> None:
    """Tells of a call that has run in NumPy."""
    where = f"on copies of arrays from {gpu}" if gpu else "on the host and unfused"
    warn(f"{name} ran in NumPy, {where}: frit lacks it, or these options or types of it")


def warn_of_download(gpu: str) -> None:
    """Tells of a copy that stands where NumPy would share memory."""
    frame = outside_frame()
    # It would read past the copy of a view.
    if frame.f_code.co_name == "as_strided":
        raise TypeError(f"NumPy can't stride through memory on {gpu}; use frit.lib.stride_tricks.as_strided")
    # Every function of `scipy.ndimage` converts its `output` there, and then writes to it in compiled code.
    if frame.f_code.co_name == "_get_output" and frame.f_globals.get("__name__") == "scipy.ndimage._ni_support":
        raise ValueError(f"output array is read-only: {_ADVICE}")
    warn(
        f"numpy.asarray or the like took a read-only copy of an array on {gpu}; call to_numpy() where a copy is meant, "
        'or to_device("host") for memory that NumPy can write to'
    )


def warn_of_uploads(gpu: str) -> None:
    """Tells of an array on a GPU whose memory has to stay on the host."""
    warn(
        f"an array shares its memory with one of NumPy's, so each operation copies it to {gpu} again; "
        "make it with frit.array, or name the device, to copy it once"
    )


def note_copy(copy: NDArray[Any]) -> None:
    """Remembers NumPy's read-only copy of an array on a GPU."""
    _copies[id(copy)] = copy


def is_on_gpu(x: object) -> bool:
    """Whether this is one of our arrays, in memory that NumPy can't reach."""
    return type(x) is ndarray and not x.device._is_host and not x._can_lend


def _shows_copy(x: object) -> bool:
    if type(x) is ndarray:
        return x._is_frozen and not x.device._is_host
    while isinstance(x, np.ndarray | memoryview) and id(x) not in _copies:
        x = x.obj if isinstance(x, memoryview) else x.base
    return id(x) in _copies


def advise(error: ValueError, arrays: Iterable[object], is_cause: Callable[[object], bool] = _shows_copy) -> None:
    """Adds the advice to NumPy's refusal of a write, if one of the call's arrays is read-only because of a GPU."""
    message = str(error)
    if "read-only" in message and _ADVICE not in message and any(map(is_cause, arrays)):
        error.args = (f"{message.rstrip('.')}: {_ADVICE}",)
