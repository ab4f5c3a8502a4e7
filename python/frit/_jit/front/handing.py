"""Hands what is held to Python: as a form, which is its type, and words, which are its values."""

from collections.abc import Callable
from typing import Any

from ..ir.nodes import Value
from . import arrays
from .context import Context
from .held import Deferred, Either, Held, Lazy, Maybe, Method, Scalar, Turns, View, described, is_sequence, leaves, like


def flattened(b: Context, held: Held, words: list[Value], *, is_kept: bool = True) -> Any:
    """The form of something, whose words are appended. Unless it `is_kept`, Python only reads it now."""

    def items(parts: Any, maker: Any) -> Any:
        return "tuple", tuple(flattened(b, part, words, is_kept=is_kept) for part in parts), maker

    if isinstance(held, Either):
        held = Scalar(held.common, all(case.is_weak for _, case in held.cases))
    if isinstance(held, Scalar):
        if held.value.op == "constant" and held.is_weak:
            return "object", held.value.detail
        words.append(held.value)
        return "number", held.type.code, held.is_weak
    if isinstance(held, View | Lazy):
        view = arrays.addressed(b, held, is_kept=is_kept)
        offset, strides = arrays.layout(b, view)
        words += [view.storage.args[0], offset, *view.shape, *strides]  # type: ignore[union-attr]
        return "array", view.type.code, len(view.shape), view.is_writable
    if is_sequence(held):
        return items(held, None if type(held) is tuple else getattr(type(held), "_make", list))
    if isinstance(held, slice):
        return items((held.start, held.stop, held.step), lambda parts: slice(*parts))
    if isinstance(held, Deferred):
        return items(held.args, lambda parts: held.make(*parts))
    if isinstance(held, Turns) and held.bounds:
        return items([Scalar(bound, True) for bound in held.bounds], lambda parts: range(*parts))
    if isinstance(held, Turns | Method | Maybe) or type(held).__name__ == "Closure":
        b.refuse(f"{described(held)} can't leave a compiled function")
    return "object", held


def _replaced(held: Held, old: Held, new: Held) -> Held:
    return new if held is old else like(held, (_replaced(x, old, new) for x in held)) if is_sequence(held) else held


def _parts(held: Held) -> list[Held]:
    return [part for item in held for part in _parts(item)] if is_sequence(held) else [held]


def leave(b: Context, result: Held, is_ours: Callable[[], bool]) -> None:
    """Returns from the whole function, with each number in the type that it has on this way."""
    for x in leaves(result):
        if isinstance(x, View | Lazy):
            b.returned.add(arrays.stored(b, x, needs_memory=True).storage)
    for x in _parts(result):
        if isinstance(x, Maybe):
            ways = [(x.is_there, x.held), (b.true, x.otherwise)]
        elif isinstance(x, Either) and any(case.type is not x.common.type for _, case in x.cases):
            ways = [*x.cases[:-1], (b.true, x.cases[-1][1])]
        else:
            continue
        for condition, way in ways:
            b.branch(condition, lambda: leave(b, _replaced(result, x, way), is_ours))
        return
    # Two views of one array in registers would become two copies.
    storages = [arrays.stored(b, x).storage for x in leaves(result) if isinstance(x, View | Lazy)]
    words: list[Value] = []
    form = flattened(b, result, words, is_kept=len(set(storages)) < len(storages))
    b.pin("return", args=tuple(words), detail=(form, is_ours))
