"""The element types, which are NumPy's own but for bfloat16, and what can be asked about them."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from . import _frit
from ._frit import ndarray

DType: TypeAlias = Any
ArrayLike: TypeAlias = Any


class UnsupportedError(TypeError):
    """Something that NumPy has and frit lacks. A function that meets it runs in NumPy instead."""


class BFloat16:
    """The type of `frit.bfloat16`, which stands in for the dtype that NumPy lacks."""

    name, kind, itemsize = "bfloat16", "f", 2

    def __eq__(self, other: object) -> bool:
        return getattr(other, "name", getattr(other, "__name__", other)) == self.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name


bfloat16 = BFloat16()

# In the order in which the native part numbers them.
DTYPES: tuple[DType, ...] = tuple(
    bfloat16 if code == "b" else np.dtype(code)
    for code in ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "b", "f4", "f8", "c8", "c16"]
)
_CODES: dict[object, int] = {
    key: code for code, dtype in enumerate(DTYPES) for key in (dtype.name, getattr(dtype, "type", dtype), dtype)
}
WEAK_TYPES = (bool, int, float, complex)


def code_of(dtype: DType) -> int:
    """The number of the type that anything which NumPy takes for a dtype names."""
    try:
        return _CODES[dtype]
    except (KeyError, TypeError):
        name = np.dtype(dtype).name
    if name not in _CODES:
        raise UnsupportedError(f"frit has no arrays of {name}")
    return _CODES[name]


def dtype_of(given: ArrayLike | DType) -> DType:
    """The type of an array or a NumPy scalar, or the type that is named."""
    return DTYPES[code_of(given.dtype if isinstance(given, ndarray | np.ndarray | np.generic) else given)]


def in_type(x: ndarray, dtype: DType) -> ndarray:
    """The array itself if it has the type or there is none, and otherwise a copy that has it."""
    return x if dtype is None or x._code == (code := code_of(dtype)) else _frit.cast(x, code, True)


def inexact(x: ndarray) -> ndarray:
    """The array, with integers as float64."""
    return x if x.dtype.kind in "fc" else in_type(x, np.float64)


def result_type(*arrays_and_dtypes: ArrayLike | DType) -> DType:
    """The type that arrays, types and Python's numbers are promoted to together, by NumPy 2's rules."""
    if not arrays_and_dtypes:
        raise ValueError("at least one array or dtype is required")
    numbers = [given for given in arrays_and_dtypes if type(given) in WEAK_TYPES]
    try:
        codes = [code_of(dtype_of(given)) for given in arrays_and_dtypes if type(given) not in WEAK_TYPES]
    except UnsupportedError:
        return np.result_type(*(given.dtype if isinstance(given, ndarray) else given for given in arrays_and_dtypes))
    return DTYPES[_frit.promote(codes, numbers)]


def can_cast(from_: ArrayLike | DType, to: DType, casting: Any = "safe") -> bool:
    """Whether a cast is allowed under one of NumPy's rules. It is `safe` if promotion would make it."""
    source = from_.dtype if isinstance(from_, ndarray) else from_
    if bfloat16 not in (source, to):
        return np.can_cast(source, to, casting)
    if casting in ("same_kind", "unsafe"):
        source, to = (np.float32 if bfloat16 == dtype else dtype for dtype in (source, to))
        return np.can_cast(source, to, casting)
    return bool(dtype_of(to) == (result_type(source, to) if casting == "safe" else dtype_of(source)))


def isdtype(dtype: DType, kind: DType | str | tuple[DType | str, ...]) -> bool:
    """Whether a type is another, or is of a kind such as `"real floating"`, or is any of several."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if bfloat16 in (dtype, kind):
        return kind in ("real floating", "numeric") or bool(dtype == kind)
    return np.isdtype(dtype, kind)


@dataclass(frozen=True)
class _BFloat16Limits:
    dtype: BFloat16 = bfloat16
    bits: int = 16
    eps: float = 2.0**-7
    max: float = (2 - 2.0**-7) * 2.0**127
    min: float = -max
    smallest_normal: float = 2.0**-126
    tiny: float = smallest_normal


class _Limits:
    """NumPy's `finfo`, with Python's own floats, which promote nothing."""

    def __init__(self, limits: "np.finfo[Any]") -> None:
        self._limits = limits

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._limits, name)
        return float(value) if isinstance(value, np.floating) and value.itemsize <= 8 else value

    def __repr__(self) -> str:
        return repr(self._limits)


def finfo(type: ArrayLike | DType, /) -> Any:
    """The limits of a float type, or of a complex type's parts: `bits`, `eps`, `max`, `min`, `smallest_normal`."""
    dtype = type.dtype if isinstance(type, ndarray) else type
    return _BFloat16Limits() if bfloat16 == dtype else _Limits(np.finfo(dtype))


def iinfo(type: ArrayLike | DType, /) -> "np.iinfo[Any]":
    """The limits of an integer type: `bits`, `max` and `min`."""
    return np.iinfo(type.dtype if isinstance(type, ndarray) else type)
