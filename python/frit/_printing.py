"""Arrays as text, as NumPy prints them. Only the elements that are shown leave the device."""

from typing import Any

import numpy as np

from . import _frit
from ._exchange import to_numpy
from ._frit import ndarray


def _text(x: ndarray, **options: Any) -> str:
    settings = np.get_printoptions()
    edge, is_summary = settings["edgeitems"], x.size > settings["threshold"]
    for axis, extent in enumerate(x.shape):
        if is_summary and extent > 2 * edge + 1:
            # The one more element in the middle makes NumPy leave it out.
            ends = (x[(slice(None),) * axis + (part,)] for part in (slice(edge + 1), slice(extent - edge, None)))
            x = _frit.concat(list(ends), axis)
    return np.array2string(to_numpy(x), threshold=0 if is_summary else None, **options)


def as_str(x: ndarray) -> str:
    """`str(x)`"""
    return _text(x) if x.ndim else str(to_numpy(x))


def as_repr(x: ndarray) -> str:
    """`repr(x)`, which names the device unless that is the host."""
    parts = [_text(x, separator=", ", prefix="array(", suffix=",")]
    if x.size > np.get_printoptions()["threshold"] or (x.size == 0 and x.ndim > 1):
        parts.append(f"shape={x.shape}")
    if x.size == 0 or x.dtype.name not in ("bool", "int64", "float64", "complex128"):
        parts.append(f"dtype={x.dtype}")
    if not x.device._is_host:
        parts.append(f"device='{x.device}'")
    return f"array({', '.join(parts)})"


def formatted(x: ndarray, specification: str) -> str:
    """`format(x, specification)`"""
    if specification and x.ndim:
        raise TypeError("a format applies only to an array without axes")
    return format(x._item(), specification) if specification else as_str(x)
