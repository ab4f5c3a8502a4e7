"""The types of values, which are frit's element types."""

from typing import Any

import numpy as np

from ..._dtypes import DTYPES, UnsupportedError, bfloat16, code_of


class Type:
    """There is one of each, so they compare by identity."""

    __slots__ = ("code", "dtype", "high", "is_integer", "kind", "low", "parts", "size")

    def __init__(self, code: int) -> None:
        self.code = code
        self.dtype: Any = DTYPES[code]
        self.kind: str = self.dtype.kind
        self.size: int = self.dtype.itemsize
        self.parts = 2 if self.kind == "c" else 1
        self.is_integer = self.kind in "iu"
        limits = np.iinfo(self.dtype) if self.is_integer else None
        self.low, self.high = (int(limits.min), int(limits.max)) if limits else (0, 1)

    @property
    def real(self) -> "Type":
        """The type of a complex number's parts, and any other type itself."""
        return self if self.kind != "c" else F32 if self.size == 8 else F64

    def __repr__(self) -> str:
        return str(self.dtype)


TYPES = tuple(map(Type, range(len(DTYPES))))


def type_of(dtype: Any) -> Type:
    """The type that anything which NumPy takes for a dtype names."""
    found = TYPES[code_of(dtype)]
    if found.dtype is bfloat16:
        raise UnsupportedError("a compiled function has no bfloat16")
    return found


BOOL, I32, I64, U32, U64, F16, F32, F64, C128 = map(type_of, ["?", "i4", "i8", "u4", "u8", "f2", "f4", "f8", "c16"])
# The types of Python's own numbers.
WEAK = {bool: BOOL, int: I64, float: F64, complex: C128}
