"""Convolution and correlation in any number of axes, as in `scipy.signal`."""

from typing import Any

import numpy as np

from . import _frit
from ._convert import asarray, device_among, promoted
from ._dtypes import ArrayLike, in_type, inexact
from ._elementwise import conj, rint
from ._frit import ndarray
from ._function import frits_own
from ._views import Axes, extents, flip, moveaxis

__all__ = ["convolve", "convolve2d", "correlate", "correlate2d", "fftconvolve"]

_BOUNDARIES = {"wrap": "wrap", "circular": "wrap", "symm": "symmetric", "symmetric": "symmetric"}


def _operands(in1: ArrayLike, in2: ArrayLike, mode: str, ndim: int | None = None) -> list[ndarray]:
    device = device_among([in1, in2])
    x, y = promoted(*(each if type(each) is ndarray else asarray(each, device=device) for each in (in1, in2)))
    if x.ndim != y.ndim or ndim not in (None, x.ndim):
        raise ValueError(f"the arrays must both have {ndim or 'as many'} axes, not the shapes {x.shape} and {y.shape}")
    if mode not in ("full", "same", "valid"):
        raise ValueError(f"mode must be 'full', 'same' or 'valid', not {mode!r}")
    return [x, y]


def _reversed(x: ndarray) -> ndarray:
    return flip(conj(x) if x.dtype.kind == "c" else x)


def _convolved(x: ndarray, y: ndarray, mode: str, method: str) -> ndarray:
    if mode != "same" and y.size > x.size:
        x, y = y, x
    if method == "fft" and x.dtype.kind not in "fc":
        return in_type(rint(_convolved(inexact(x), inexact(y), mode, method)), x.dtype)
    return _frit.correlate(x, flip(y), mode, method)


@frits_own
def convolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto") -> ndarray:
    """The convolution: `full`, with the shape of `in1` (`same`), or where one array lies within the other (`valid`).

    The method is `direct`, `fft`, or the quicker of the two. That keeps to `direct` for integers, infinities and NaNs.
    """
    x, y = _operands(in1, in2, mode)
    return _convolved(x, y, mode, method)


@frits_own
def correlate(in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto") -> ndarray:
    """As `convolve`, with `in2` conjugated and not reversed."""
    x, y = _operands(in1, in2, mode)
    return _convolved(x, _reversed(y), mode, method)


@frits_own
def fftconvolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full", axes: Axes = None) -> ndarray:
    """The convolution by Fourier transforms, along some axes or all. The others broadcast."""
    x, y = map(inexact, _operands(in1, in2, mode))
    if axes is None:
        return _convolved(x, y, mode, "fft")
    chosen = np.lib.array_utils.normalize_axis_tuple(extents(axes), x.ndim)
    last = range(-len(chosen), 0)
    x, y = (moveaxis(each, chosen, last) for each in (x, y))
    if mode == "valid" and any(y.shape[axis] > x.shape[axis] for axis in last):
        x, y = y, x
    return moveaxis(_frit.correlate_each(x, flip(y, tuple(last)), len(chosen), mode), last, chosen)


def _in_two_axes(x: ndarray, y: ndarray, mode: str, boundary: str, fillvalue: Any, lean: int) -> ndarray:
    """The convolution. Of an even size's two middles, `lean` says which is taken."""
    if boundary not in ("fill", "pad", *_BOUNDARIES):
        raise ValueError(f"boundary must be 'fill', 'wrap' or 'symm', not {boundary!r}")
    if mode != "valid":
        widths = [(n - 1, n - 1) if mode == "full" else ((n - lean) // 2, (n - 1 + lean) // 2) for n in y.shape]
        is_filled = boundary not in _BOUNDARIES
        x = _frit.pad(x, widths, x._like(fillvalue)) if is_filled else _frit.pad_with(x, widths, _BOUNDARIES[boundary])
    return _convolved(x, y, "valid", "auto")


@frits_own
def convolve2d(
    in1: ArrayLike, in2: ArrayLike, mode: str = "full", boundary: str = "fill", fillvalue: complex = 0
) -> ndarray:
    """`convolve` for two axes, with `fillvalue` beyond the edges of `in1`, or its own elements (`wrap`, `symm`)."""
    x, y = _operands(in1, in2, mode, 2)
    return _in_two_axes(x, y, mode, boundary, fillvalue, 0)


@frits_own
def correlate2d(
    in1: ArrayLike, in2: ArrayLike, mode: str = "full", boundary: str = "fill", fillvalue: complex = 0
) -> ndarray:
    """Likewise for `correlate`."""
    x, y = _operands(in1, in2, mode, 2)
    return _in_two_axes(x, _reversed(y), mode, boundary, fillvalue, 1)
