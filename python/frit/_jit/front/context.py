"""The builder of the front end: what it is building for, its errors, and what it learns for its next attempt."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from ..._frit import Device
from ..errors import at_line, raising, refusal
from ..ir.builder import Builder
from ..ir.nodes import Failure, Line, Value
from ..ir.types import BOOL, C128, F64, I64, WEAK, type_of
from .held import Held, Lazy, Scalar, is_sequence, like


class NotInlineError(Exception):
    """A function has no inline form for these arguments, and is left to the library."""


@dataclass
class Lessons:
    """What one attempt at a function tells the next."""

    # The places in the source whose small arrays must be in memory.
    in_memory: set[Any] = field(default_factory=set)
    # For each loop, the types of the variables that it carries.
    carried: dict[Any, dict[Any, Any]] = field(default_factory=dict)


class Context(Builder):
    """`target` is `jit`, `kernel` or `func`."""

    def __init__(self, line: Line, target: str, device: Device, lessons: Lessons) -> None:
        super().__init__(line)
        self.target, self.device, self.lessons = target, device, lessons
        self.is_on_gpu = target == "jit" and not device._is_host
        # The node of the source that is being translated, with the calls that have led there.
        self.site: Any = None
        self.loop_depth = 0
        self.is_in_prange = False
        # The lazy arrays that may still be needed, oldest first.
        self.pending: list[weakref.ref[Lazy]] = []
        # The storages and registers that the user's code writes to, and those that it returns.
        self.written: set[Any] = set()
        self.returned: set[Any] = set()
        # For each merge of small arrays by value: its registers, the memory that they copy, and whether that lives on.
        self.copies: list[tuple[Any, Any, bool]] = []
        # While one case of an `Either` is worked on, the condition for that case.
        self.case = self.true
        # The lines at which libraries are called, and their functions.
        self.library_calls: dict[tuple[Line, str], None] = {}

    @property
    def can_allocate(self) -> bool:
        return self.target == "jit" and not (self.is_on_gpu and self.is_in_prange)

    def refuse(self, reason: str) -> NoReturn:
        raise refusal(reason, self.line)

    def failure(self, raiser: Callable[..., object], *values: Value) -> Failure:
        """An error that `raiser` raises, given these numbers."""
        forms = tuple(("number", value.type.code, value.type in (BOOL, I64, F64, C128)) for value in values)
        return Failure(at_line(self.line, raiser), ("tuple", forms, None))

    def require(self, condition: Value, kind: type[Exception], message: str, *values: Value) -> None:
        """Raises an error unless a condition holds. Its message is formatted with the values."""
        if condition is not self.true:
            self.insist(condition, raising(kind, message, self.line), *values)

    def insist(self, condition: Value, raiser: Callable[..., object], *values: Value) -> None:
        """Has a function raise an error unless a condition holds. Only a jitted function has such errors."""
        if self.target == "jit":
            self.check(self.any(self.not_(self.case), condition), self.failure(raiser, *values), values)

    def weak(self, number: bool | int | float | complex) -> Scalar:
        return Scalar(self.constant(WEAK[type(number)], number), True)

    def lifted(self, found: Any) -> Held:
        """An object that is known now, with its numbers as constants."""
        if type(found) in WEAK:
            return self.weak(found)
        if isinstance(found, np.number | np.bool):
            try:
                return Scalar(self.constant(type_of(found.dtype), found.item()))
            except TypeError:
                self.refuse(f"a compiled function has no {found.dtype}")
        if isinstance(found, int) and type(found) is not bool:
            return self.weak(int(found))
        if isinstance(found, slice):
            return slice(*map(self.lifted, (found.start, found.stop, found.step)))
        return like(found, map(self.lifted, found)) if is_sequence(found) else found
