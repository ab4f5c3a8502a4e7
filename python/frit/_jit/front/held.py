"""What a variable holds while its function is translated.

Besides the classes here, that is a tuple, a list or a slice of held things, or any object that is known now: `None`, a
string, a module, a function or a type.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from ..ir.nodes import Cell, Value, next_serial
from ..ir.types import Type

Held: TypeAlias = Any
Indices: TypeAlias = Sequence[Value]
Shape: TypeAlias = tuple[Value, ...]

# An array of up to this many elements, with constant extents, is kept in registers.
MOST_IN_REGISTERS = 16


@dataclass(eq=False, slots=True)
class Scalar:
    """One of NumPy's scalars, or if it is weak one of Python's numbers."""

    value: Value
    is_weak: bool = False
    # In an `Either`, the value of all its cases in one type.
    common: Value | None = None

    @property
    def type(self) -> Type:
        return self.value.type


@dataclass(eq=False, slots=True)
class Either:
    """A number whose type depends on the way that the code has come, as that of a sum which has started as `0`.

    Each case is a condition and what the number then is. Nearly all uses need only `common`, and the rest is
    dropped."""

    cases: tuple[tuple[Value, Scalar], ...]
    common: Value


@dataclass(eq=False, slots=True)
class Maybe:
    """Something that is `None` or `UNBOUND` instead, unless a condition holds."""

    is_there: Value
    held: Held
    otherwise: Held


class _Unbound:
    def __repr__(self) -> str:
        return "nothing"


UNBOUND = _Unbound()


@dataclass(eq=False, slots=True)
class Registers:
    """The memory of a small array: a cell for each element. Its one subscript counts those."""

    type: Type
    cells: list[Cell]
    # The place in the source that has made it, which is told to use memory if this turns out not to do.
    site: Any
    serial: int


@dataclass(eq=False, slots=True)
class View:
    """An array in memory. `place` gives the subscripts of an element, and is linear."""

    storage: Value | Registers
    shape: Shape
    place: Callable[[Indices], tuple[Value, ...]]
    is_writable: bool = True
    serial: int = field(default_factory=next_serial)

    @property
    def type(self) -> Type:
        return self.storage.type


@dataclass(eq=False, slots=True, weakref_slot=True)
class Lazy:
    """An array that is computed where its elements are needed, for as long as what it `reads` stays as it is."""

    type: Type
    shape: Shape
    element: Callable[[Indices], Value]
    reads: frozenset[Value | Registers] = frozenset()
    # About the instructions for one element.
    cost: int = 1
    # The axis along which its operands lie in memory, counted from the end.
    fastest: int = -1
    # Whether the program can still reach it, so that a view of it must be one of memory.
    is_named: bool = False
    # Whether it is a temporary that has been used.
    is_spent: bool = False
    stored: View | None = None
    # Memory that has its elements already, and that nothing else refers to.
    backing: View | None = None
    chosen: "Chosen | None" = None


class Chosen(NamedTuple):
    """Says that a vector has those elements of an array at which a mask holds. A fold of the vector, or its assignment
    through the same mask, takes these two instead. The code that packs the vector is then dead."""

    mask: Lazy
    spread: Lazy


Array: TypeAlias = View | Lazy
Number: TypeAlias = Scalar | Either


@dataclass(eq=False, slots=True)
class Turns:
    """What a `for` goes through: an item for each number from `start` up to `stop`."""

    start: Value
    stop: Value
    item: Callable[[Value], Held]
    is_parallel: bool = False
    # For a `range`, its start, stop and step.
    bounds: tuple[Value, Value, Value] | None = None
    serial: int = field(default_factory=next_serial)


@dataclass(eq=False, slots=True)
class Deferred:
    """An object that is made only when it is handed to Python, as an error or a message is."""

    make: Callable[..., Any]
    args: tuple[Held, ...]


@dataclass(eq=False, slots=True)
class Method:
    """A function with its first argument."""

    name: str
    receiver: Held


def is_tuple(held: Held) -> bool:
    """Whether it is one of the user's tuples."""
    return isinstance(held, tuple)


def is_sequence(held: Held) -> bool:
    return type(held) is list or is_tuple(held)


def like(sequence: Held, items: Any) -> Held:
    """A list, a tuple or a named tuple with other items."""
    return getattr(type(sequence), "_make", type(sequence))(items)


def leaves(held: Held) -> list[Held]:
    """All that is held in sequences, at any depth."""
    if is_sequence(held):
        return [leaf for item in held for leaf in leaves(item)]
    return leaves(held.held) if isinstance(held, Maybe) else [held]


def fixed_shape(shape: Shape) -> tuple[int, ...] | None:
    """The extents, if they are constants."""
    return tuple(extent.detail for extent in shape) if all(extent.op == "constant" for extent in shape) else None


def described(held: Held) -> str:
    """A held thing's type, for an error."""
    if isinstance(held, View | Lazy):
        return f"an array of {held.type} with {len(held.shape)} axes"
    if isinstance(held, Scalar | Either):
        return "a number"
    if is_sequence(held):
        return f"a {type(held).__name__} of {len(held)}"
    return "None" if held is None else "a range" if isinstance(held, Turns) else f"a {type(held).__name__}"
