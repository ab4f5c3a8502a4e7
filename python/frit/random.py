"""Random arrays. `Fused` is frit's own, and fuses. The rest is `numpy.random`, so a seed gives NumPy's very numbers."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _frit
from ._dtypes import DType, code_of
from ._exchange import DeviceLike, device_of
from ._frit import ndarray
from ._function import Function, Method, as_user
from ._identity import StandIn
from ._namespace import all_names, numpys
from ._views import Shape, extents

__all__ = ["Fused", *np.random.__all__]
# NumPy's submodules, such as `bit_generator`, can be imported by way of this one.
__path__: list[str] = []


class Fused:
    """A seeded source of arrays that are computed inside the kernels that use them, with the same bits on every device.

    They take no memory until they are stored. The generator is Philox4x32-10, which isn't for cryptography.
    """

    def __init__(self, seed: int | None = None, device: DeviceLike = None) -> None:
        self._seed, self._device = int.from_bytes(os.urandom(8)) if seed is None else seed, device
        self._source = _frit.Random(self._seed, device_of(device))

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy goes on with the same numbers, on the device that was named or else on its own default one."""
        return Fused, (self._seed, self._device), self._source.position

    def __setstate__(self, position: tuple[int, int]) -> None:
        self._source.position = position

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


def _drawing(theirs: Callable[..., Any], name: str, *, is_method: bool = False) -> Any:
    """One of NumPy's functions that draw numbers, which takes and gives frit's arrays."""
    kind, receiver = (Method, "_theirs") if is_method else (Function, None)
    label = f"numpy.random.{name}"
    function = kind(label, theirs, is_method=is_method, is_missed=False, has_effects=True, receiver=receiver)
    if not name.endswith("shuffle"):
        return function.named(__name__, name, theirs)

    def shuffle(*args: Any, **kwargs: Any) -> None:
        """Shuffles a sequence or an array in place."""
        # A fallback would hand over a copy of a list that holds our arrays.
        is_list = any(type(given) is list for given in (*args, *kwargs.values()))
        if is_list:
            as_user(theirs, *((args[0]._theirs, *args[1:]) if is_method else args), **kwargs)
        else:
            as_user(function, *args, **kwargs)

    shuffle.__qualname__ = name
    return shuffle


class Generator(np.random.Generator, metaclass=StandIn):
    """NumPy's generator, which takes and gives frit's arrays."""

    def __init__(self, bit_generator: np.random.BitGenerator) -> None:
        super().__init__(bit_generator)
        # NumPy's methods call each other, and must get NumPy's arrays. The two share all their state.
        self._theirs = np.random.Generator(bit_generator)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.bit_generator,)


class RandomState(np.random.RandomState, metaclass=StandIn):
    """NumPy's older generator, which takes and gives frit's arrays."""

    def __init__(self, seed: Any = None) -> None:
        # NumPy's methods call each other, and must get NumPy's arrays. This one has the state.
        self._theirs = np.random.RandomState(seed)
        super().__init__(self._theirs._bit_generator)

    def get_state(self, legacy: bool = True) -> Any:
        """The state, for `set_state`."""
        return self._theirs.get_state(legacy)  # type: ignore[call-overload]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._bit_generator,), self.get_state(False)


for _class in (Generator, RandomState):
    for _name, _member in vars(_class.__base__).items():
        if callable(_member) and not _name.startswith("_") and _name not in ("spawn", "get_state"):
            setattr(_class, _name, _drawing(_member, f"{_class.__name__}.{_name}", is_method=True))


def default_rng(seed: Any = None) -> Generator:
    """NumPy's default generator, which gives frit's arrays."""
    if isinstance(seed, np.random.Generator) and isinstance(type(seed), StandIn):
        return seed  # type: ignore[return-value]
    return Generator(np.random.default_rng(seed).bit_generator)


def _ours_for(found: Any, module: str, name: str) -> Any:
    is_drawing = callable(found) and not isinstance(found, type) and name in __all__ and name != "get_state"
    return _drawing(found, name) if is_drawing else found


def __getattr__(name: str) -> Any:
    return numpys(__name__, name, _ours_for)


def __dir__() -> list[str]:
    return all_names(__name__)
