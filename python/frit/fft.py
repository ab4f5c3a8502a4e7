"""Fourier transforms. All of `numpy.fft` is here, and runs in NumPy."""

from typing import Any

from ._fallback import numpys


def __getattr__(name: str) -> Any:
    return numpys(__name__, name)
