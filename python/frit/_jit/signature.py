"""Reads the signature that `crates/frit-python/src/jit/signature.rs` writes, and makes a function's parameters of it.

It is a list of numbers. Each argument starts with one of the kinds below, and goes on with:

- an object's number among those of the function;
- a number's type, whether it is Python's, and for an `int64` whether it is small and positive (1) or small and negative
  (2);
- a tuple's length, its class's number, and its items;
- an array's type, its home (0 for NumPy's, 1 for frit's on the host, else its GPU), its axes and a number for each,
  whether it is writable, whether it repeats elements, and its group among those that overlap. An axis's low byte is its
  extent up to 4, and else 5, or 6 from 2^31 on. The next byte says that its stride continues the later axes (0), is one
  element (1), or is other (2).
"""

from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from .front import arrays
from .front.context import Context
from .front.held import Held, Scalar, like
from .ir.nodes import Memory, Value
from .ir.types import I64, TYPES, Type

_OBJECT, _NUMBER, _TUPLE, _ARRAY = range(4)
_MOST_FIXED = 4
_NARROW = 1 << 31
_MOST_EXTENT = 1 << 62
_MOST_STRIDE = 1 << 48


class ArrayType(NamedTuple):
    type: Type
    home: int
    axes: list[int]
    is_writable: bool
    repeats: bool
    group: int


class NumberType(NamedTuple):
    type: Type
    is_weak: bool
    size: int


class Refused(NamedTuple):
    """An argument that no code can take."""


def types_in(key: bytes, objects: list[Any]) -> list[Any]:
    """The types of the arguments. That of a tuple is a list of its class and its items', and that of an object a tuple
    of it."""
    numbers = iter(memoryview(key).cast("I"))

    def read(kind: int) -> Any:
        if kind == _OBJECT:
            return (objects[next(numbers)],)
        if kind == _NUMBER:
            return NumberType(TYPES[next(numbers)], bool(next(numbers)), next(numbers))
        if kind == _TUPLE:
            count, own_class = next(numbers), objects[next(numbers)]
            return [own_class, *(read(next(numbers)) for _ in range(count))]
        if kind == _ARRAY:
            type, home, axes = TYPES[next(numbers)], next(numbers), [next(numbers) for _ in range(next(numbers))]
            return ArrayType(type, home, axes, bool(next(numbers)), bool(next(numbers)), next(numbers))
        return Refused()

    return [read(kind) for kind in numbers]


def arrays_in(types: list[Any]) -> Iterator[ArrayType]:
    for each in types:
        yield from arrays_in(each[1:]) if type(each) is list else [each] if isinstance(each, ArrayType) else ()


def _is_constant(thing: Any) -> bool:
    return (
        thing is None
        or thing is ...
        or callable(thing)
        or isinstance(thing, str | np.dtype | ModuleType | FunctionType | slice | range)
    )


def _advice(argument: Any) -> str:
    if isinstance(argument, list):
        return "is a list: pass `np.array(...)` of it, or a tuple"
    if isinstance(argument, np.ndarray) and type(argument) is not np.ndarray:
        return f"is a {type(argument).__name__}: pass `np.asarray(...)` of it"
    if hasattr(argument, "dtype"):
        return (
            f"has elements of {argument.dtype}, or ones that aren't aligned: pass a copy with a plain type of numbers"
        )
    return f"is a {type(argument).__name__}: pass numbers, arrays and tuples of those"


class Parameters:
    """The words that code gets, and what its arguments are made of them."""

    def __init__(self, b: Context, types: list[Any]) -> None:
        self.b = b
        self.words: list[Value] = []
        self._groups = [each.group for each in arrays_in(types)]

    def _word(self, type: Type = I64, span: Any = None) -> Value:
        self.words.append(self.b.parameter(type, span))
        return self.words[-1]

    def held(self, own: Any, name: str, argument: Any) -> Held:
        b = self.b
        if isinstance(own, NumberType):
            return Scalar(self._word(own.type, [None, (0, _NARROW - 1), (-_NARROW, -1)][own.size]), own.is_weak)
        if isinstance(own, ArrayType):
            return self._array(own)
        if type(own) is list:
            items = [self.held(each, f"an item of {name}", item) for each, item in zip(own[1:], argument, strict=True)]
            return like(argument, items) if hasattr(argument, "_fields") else tuple(items)
        if isinstance(own, Refused) or not _is_constant(own[0]):
            b.refuse(f"{name} {_advice(argument)}")
        return b.lifted(own[0])

    def _array(self, own: ArrayType) -> Held:
        b = self.b
        root, offset = self._word(), self._word(I64, (-_MOST_STRIDE, _MOST_STRIDE))
        shape = []
        for size in (axis & 0xFF for axis in own.axes):
            extent = self._word(
                I64, (_MOST_FIXED + 1, _NARROW - 1) if size == _MOST_FIXED + 1 else (_NARROW, _MOST_EXTENT)
            )
            shape.append(b.integer(size) if size <= _MOST_FIXED else extent)
        strides = [self._word(I64, (-_MOST_STRIDE, _MOST_STRIDE)) for _ in own.axes]
        continuing = unit = b.integer(own.type.parts)
        for axis in reversed(range(len(shape))):
            strides[axis] = [continuing, unit, strides[axis]][own.axes[axis] >> 8]
            continuing = continuing if shape[axis].high < 2 else b.mul(strides[axis], shape[axis])
        is_on_host = own.home < 2
        offset = b.zero if is_on_host and self._groups.count(own.group) == 1 else offset
        memory = Memory(frozenset([-1 - own.group]), own.repeats, is_on_host)
        return arrays.in_memory(b, own.type, tuple(shape), [root, offset, *strides], memory, own.is_writable)
