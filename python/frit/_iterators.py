"""NumPy's iterators, which may write to their operands long after the call that made them.

A fallback sends changes back to a GPU only when its call ends, so it would lose those writes. The iterators get
read-only copies instead, and refuse to be made for writing.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ._fallback import advise, is_on_gpu


def _made(theirs: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        return theirs(*args, **kwargs)
    except ValueError as error:
        given = args[0] if args else kwargs.get("op")
        operands = given if isinstance(given, list | tuple) else [given]
        advise(error, operands, is_on_gpu)
        advise(error, operands)
        raise


class _IteratorType(type):
    """Makes a class stand for `numpy.nditer`, which can have no subclass."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return _made(np.nditer, args, kwargs)

    def __getattr__(cls, name: str) -> Any:
        return getattr(np.nditer, name)

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is np.nditer

    def __hash__(cls) -> int:
        return hash(np.nditer)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, np.nditer)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return subclass is cls or subclass is np.nditer


nditer = _IteratorType("nditer", (), {"__module__": "frit", "__doc__": np.nditer.__doc__, "__wrapped__": np.nditer})


@functools.wraps(np.nested_iters, ("__doc__",))
def nested_iters(*args: Any, **kwargs: Any) -> Any:
    return _made(np.nested_iters, args, kwargs)


nested_iters.__module__ = "frit"
