"""Random arrays. `Fused` is frit's own, and fuses. The rest is `numpy.random`, so a seed gives NumPy's very numbers."""

import os
from typing import Any

import numpy as np

from . import _frit
from ._dtypes import DType, code_of
from ._exchange import DeviceLike, device_of
from ._fallback import in_numpy
from ._frit import ndarray
from ._views import Shape, extents

__all__ = ["Fused", "RandomState", "default_rng"]


class Fused:
    """A seeded source of arrays that are computed inside the kernels that use them, with the same bits on every device.

    They take no memory until they are stored. The generator is Philox4x32-10, which isn't for cryptography.
    """

    def __init__(self, seed: int | None = None, device: DeviceLike = None) -> None:
        self._source = _frit.Random(int.from_bytes(os.urandom(8)) if seed is None else seed, device_of(device))

    def random(self, size: Shape = (), dtype: DType = float) -> ndarray:
        """Floats from 0 up to but not including 1."""
        return self._source.floats(extents(size), code_of(dtype), False)

    def standard_normal(self, size: Shape = (), dtype: DType = float) -> ndarray:
        """Floats from the normal distribution with mean 0 and variance 1."""
        return self._source.floats(extents(size), code_of(dtype), True)

    def integers(self, low: int, high: int | None = None, size: Shape = (), dtype: DType = int) -> ndarray:
        """Integers from `low` up to but not including `high`, or from 0 up to `low`."""
        first, end = (0, low) if high is None else (low, high)
        return self._source.integers(first, end - 1, extents(size), code_of(dtype))


class _Generator:
    """One of NumPy's generators, which takes and gives frit's arrays."""

    def __init__(self, theirs: object) -> None:
        self._theirs = theirs

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self._theirs, name)
        return in_numpy(found, None) if callable(found) and not isinstance(found, type) else found


def default_rng(seed: Any = None) -> Any:
    """NumPy's default generator, which gives frit's arrays."""
    return seed if isinstance(seed, _Generator) else _Generator(np.random.default_rng(seed))


def RandomState(seed: Any = None) -> Any:
    """NumPy's older generator, which gives frit's arrays."""
    return _Generator(np.random.RandomState(seed))


def __getattr__(name: str) -> Any:
    return getattr(_Generator(np.random), name)
