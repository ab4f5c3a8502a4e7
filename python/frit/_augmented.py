"""`x[i] += 1` on a large pending array, as with a point source in a loop of time steps.

An element on the host is one of NumPy's scalars, so reading one evaluates its array, and the steps can't be tiled. In
an augmented assignment the program never sees the element, so there it can stay pending.
"""

import operator
import sys
from collections.abc import Callable
from opcode import opmap
from typing import Any

import numpy as np

from ._frit import ndarray

# What comes before the subscript of an augmented assignment, and of no other.
_PRELUDE = bytes([opmap["COPY"], 2] * 2)
_OPERATORS = (
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "matmul",
    "lshift",
    "rshift",
    "and",
    "or",
    "xor",
)
_LAZY = (operator.iadd, operator.isub, operator.imul, operator.itruediv)


class _Element:
    """A float that only an augmented operator will be applied to."""

    def __init__(self, value: ndarray) -> None:
        self.value = value

    def apply(self, operation: Callable[[Any, Any], Any], other: object) -> Any:
        is_number = type(other) in (int, float) or type(other) is self.value.dtype.type
        if is_number and operation in _LAZY and set(np.geterr().values()) <= {"ignore", "warn"}:
            return operation(self.value, other)
        return operation(self.value.dtype.type(self.value.item()), other)


def _method(name: str) -> Callable[[_Element, object], Any]:
    return lambda self, other: self.apply(getattr(operator, name), other)


for _name in (f"__i{name}__" for name in _OPERATORS):
    setattr(_Element, _name, _method(_name))


def pending_element(value: ndarray) -> _Element | None:
    """A stand-in for a float element, if the caller is reading it for an augmented assignment."""
    frame = sys._getframe(1)
    return _Element(value) if frame.f_code.co_code.endswith(_PRELUDE, 0, frame.f_lasti) else None
