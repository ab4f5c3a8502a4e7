"""Fourier transforms: all of `numpy.fft`, on the array's own device."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _frit
from ._convert import arr
from ._dtypes import ArrayLike, DType, UnsupportedError, code_of, inexact
from ._elementwise import absolute, conj
from ._exchange import DeviceLike, device_of
from ._frit import ndarray
from ._function import like_numpy
from ._layout import like
from ._namespace import all_names, counterpart, numpys
from ._views import extents

__all__ = counterpart(__name__).__all__

Integers = Sequence[int] | None
_OPPOSITE = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}


def __getattr__(name: str) -> Any:
    return numpys(__name__, name)


def __dir__() -> list[str]:
    return all_names(__name__)


def _transformed(name: str, a: ArrayLike, lengths: Any, axes: Any, norm: str | None) -> ndarray:
    x = inexact(arr(a))
    # NumPy warns of lengths without axes, and keeps 16 bits in a real result.
    if (axes is None and lengths is not None) or (name == "irfft" and x.dtype == np.float16):
        raise UnsupportedError(axes)
    if not (axes := list(range(x.ndim) if axes is None else axes)):
        raise UnsupportedError(axes)
    return like(_frit.fourier(name, x, axes, lengths, "backward" if norm is None else norm), x)


def _along(name: str, a: ArrayLike, n: int | None, axis: int, norm: str | None) -> ndarray:
    return _transformed(name, a, None if n is None else [n], [axis], norm)


def _over(name: str, a: ArrayLike, s: Integers, axes: Integers, norm: str | None) -> ndarray:
    x = arr(a)
    if s is not None and axes is not None:
        s = [x.shape[axis] if length == -1 else length for length, axis in zip(s, axes, strict=True)]
    return _transformed(name, x, s, axes, norm)


@like_numpy
def fft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> ndarray:
    """The transform along an axis, which is cut or padded to `n`."""
    return _along("fft", a, n, axis, norm)


@like_numpy
def ifft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> ndarray:
    """The inverse of `fft`."""
    return _along("ifft", a, n, axis, norm)


@like_numpy
def rfft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> ndarray:
    """The first `n // 2 + 1` of the transform of real numbers."""
    return _along("rfft", a, n, axis, norm)


@like_numpy
def irfft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> ndarray:
    """The inverse of `rfft`. Unless it is given, the length is even."""
    return _along("irfft", a, n, axis, norm)


@like_numpy
def hfft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> ndarray:
    """The real transform of a Hermitian signal, from its first half."""
    return _along("irfft", conj(inexact(arr(a))), n, axis, _OPPOSITE[norm])


@like_numpy
def ihfft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> ndarray:
    """The inverse of `hfft`."""
    return conj(_along("rfft", a, n, axis, _OPPOSITE[norm]))


@like_numpy
def fftn(a: ArrayLike, s: Integers = None, axes: Integers = None, norm: str | None = None) -> ndarray:
    """The transform over some axes, or all."""
    return _over("fft", a, s, axes, norm)


@like_numpy
def ifftn(a: ArrayLike, s: Integers = None, axes: Integers = None, norm: str | None = None) -> ndarray:
    """The inverse of `fftn`."""
    return _over("ifft", a, s, axes, norm)


@like_numpy
def rfftn(a: ArrayLike, s: Integers = None, axes: Integers = None, norm: str | None = None) -> ndarray:
    """`rfft` along the last of some axes, and `fft` along the others."""
    return _over("rfft", a, s, axes, norm)


@like_numpy
def irfftn(a: ArrayLike, s: Integers = None, axes: Integers = None, norm: str | None = None) -> ndarray:
    """The inverse of `rfftn`."""
    return _over("irfft", a, s, axes, norm)


@like_numpy
def fft2(a: ArrayLike, s: Integers = None, axes: Integers = (-2, -1), norm: str | None = None) -> ndarray:
    """`fftn` over the last two axes."""
    return _over("fft", a, s, axes, norm)


@like_numpy
def ifft2(a: ArrayLike, s: Integers = None, axes: Integers = (-2, -1), norm: str | None = None) -> ndarray:
    """The inverse of `fft2`."""
    return _over("ifft", a, s, axes, norm)


@like_numpy
def rfft2(a: ArrayLike, s: Integers = None, axes: Integers = (-2, -1), norm: str | None = None) -> ndarray:
    """`rfftn` over the last two axes."""
    return _over("rfft", a, s, axes, norm)


@like_numpy
def irfft2(a: ArrayLike, s: Integers = None, axes: Integers = (-2, -1), norm: str | None = None) -> ndarray:
    """The inverse of `rfft2`."""
    return _over("irfft", a, s, axes, norm)


def _shifted(a: ArrayLike, axes: Any, is_inverse: bool) -> ndarray:
    if (x := arr(a)).ndim == 0:
        raise UnsupportedError(x.shape)
    return like(_frit.fftshift(x, range(x.ndim) if axes is None else extents(axes), is_inverse), x)


@like_numpy
def fftshift(x: ArrayLike, axes: int | Integers = None) -> ndarray:
    """A spectrum with the zero frequency moved to the middle."""
    return _shifted(x, axes, False)


@like_numpy
def ifftshift(x: ArrayLike, axes: int | Integers = None) -> ndarray:
    """The inverse of `fftshift`."""
    return _shifted(x, axes, True)


@like_numpy
def fftfreq(n: int, d: float = 1.0, device: DeviceLike = None, *, dtype: DType = None) -> ndarray:
    """The frequency of each element of `fft`, for samples that are `d` apart."""
    if not isinstance(n, int | np.integer) or not isinstance(d, int | float) or n < 1 or n * d == 0:
        raise UnsupportedError(d)
    return _frit.fftfreq(n, d, code_of(dtype), device_of(device))


@like_numpy
def rfftfreq(n: int, d: float = 1.0, device: DeviceLike = None, *, dtype: DType = None) -> ndarray:
    """The frequency of each element of `rfft`."""
    if isinstance(d, int | float) and d < 0:
        raise UnsupportedError(d)
    return absolute(fftfreq(n, d, device, dtype=dtype)[: n // 2 + 1])
