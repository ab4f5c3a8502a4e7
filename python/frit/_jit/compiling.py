"""What every compile has around it: a lock, room to recurse, and the globals that it has read."""

import copy
import gc
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from .. import _frit
from .front import merging
from .front.context import Context, Lessons
from .front.held import UNBOUND, Held, leaves
from .ir.types import WEAK

T = TypeVar("T")

# A chain of operations is followed by recursion, and Python's own frames take no stack.
_RECURSION = 20_000
_lock = threading.RLock()


def _unlock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock)


@contextmanager
def compiling() -> Iterator[None]:
    with _lock:
        limit, collects = sys.getrecursionlimit(), gc.isenabled()
        sys.setrecursionlimit(max(limit, _RECURSION))
        # A compile makes many objects and little garbage, and a collection goes through all of the program's.
        gc.disable()
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)
            _ = collects and gc.enable()  # type: ignore[func-returns-value]


def attempted(attempt: Callable[[Lessons], tuple[Context, T]]) -> tuple[Context, T]:
    """Translates a function until it has learnt which of its small arrays must be in memory."""
    lessons = Lessons()
    while True:
        known = len(lessons.in_memory)
        b, result = attempt(lessons)
        merging.check_copies(b)
        if len(lessons.in_memory) == known:
            return b, result
        lessons.carried.clear()


class NewArgumentError(Exception):
    """A global has become an argument, so the compile must start again with its type."""


def look_up(holder: Any, name: str) -> Any:
    """What a dictionary of globals or a closure's cell has, or `...`."""
    if isinstance(holder, dict):
        return holder.get(name, ...)
    try:
        return holder.cell_contents
    except ValueError:
        return ...


def _is_number(found: Any) -> bool:
    return type(found) in WEAK or isinstance(found, np.number | np.bool)


class Compiled(_frit.Dispatcher):
    """A Python function with its compiled variants.

    The globals that it reads are constants, which each call checks. For a jitted function, arrays among them are
    further arguments instead, and so are numbers once they have changed."""

    __wrapped__: Any
    __name__: str
    __qualname__: str
    _takes_globals = False

    def __init__(self, function: Any) -> None:
        for name in ("__module__", "__name__", "__qualname__", "__doc__"):
            setattr(self, name, getattr(function, name))
        self.__wrapped__ = function
        self._changed: set[tuple[int, str]] = set()
        # During a compile, what the captured globals hold.
        self._held: list[Held] = []

    def __reduce__(self) -> str:
        return self.__qualname__

    def __repr__(self) -> str:
        return f"<frit.{type(self).__name__} {self.__module__}.{self.__qualname__}>"

    def _forget(self) -> None:
        with compiling():
            for holder, name, assumed in self._guards:
                if name and _is_number(assumed) and look_up(holder, name) is not assumed:
                    self._changed.add((id(holder), name))
            self._variants.clear()
            self._guards.clear()

    def read(self, b: Context, holder: Any, name: str) -> Held:
        for nth, (own, own_name) in enumerate(self._captured):
            if own is holder and own_name == name:
                return UNBOUND if self._held[nth] is ... else self._held[nth]
        found = look_up(holder, name)
        has_array = any(isinstance(x, np.ndarray | _frit.ndarray) for x in leaves(found))
        if has_array and not (self._takes_globals and type(found) is not list):
            b.refuse(f"`{name}` has an array from outside the function: pass it as an argument")
        if has_array or (self._takes_globals and _is_number(found) and (id(holder), name) in self._changed):
            self._captured.append((holder, name))
            raise NewArgumentError
        if not any(own is holder and own_name == name for own, own_name, _ in self._guards):
            self._guards.append((holder, name, found))
            if type(found) is list:
                self._guards.append((found, None, copy.deepcopy(found)))
        return UNBOUND if found is ... else b.lifted(found)
