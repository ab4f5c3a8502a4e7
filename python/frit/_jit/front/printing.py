"""`print` in a kernel. The work-item records the numbers, and Python prints them after the launch."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..ir.nodes import Value
from ..ir.types import Type
from . import numbers
from .context import Context
from .elementwise import is_array, is_number, kind_of
from .held import Deferred, Held, is_sequence, like

Maker = Callable[[Iterator[int]], Any]


def _number(type: Type, bits: int) -> Any:
    """A kernel holds each number in 32 or 64 bits."""
    wide = np.dtype(f"{'u' if type.kind == 'b' else type.kind}{max(type.size, 4)}")
    return np.array(bits, f"u{wide.itemsize}").view(wide).astype(type.dtype)[()]


def _maker(b: Context, held: Held, values: list[Value]) -> Maker:
    """What makes the object from the bits of its numbers, which are added to `values`."""
    if isinstance(held, Deferred) or is_sequence(held):
        parts = [_maker(b, item, values) for item in (held.args if isinstance(held, Deferred) else held)]
        if isinstance(held, Deferred):
            return lambda bits: held.make(*[part(bits) for part in parts])
        return lambda bits: like(held, [part(bits) for part in parts])
    if is_array(held):
        b.refuse("a kernel can't print an array: print its elements")
    if not is_number(held):
        return lambda _: held
    type, is_weak = kind_of(held)
    if type.kind == "c":
        b.refuse("a kernel prints real numbers: print `.real` and `.imag`")
    values.append(numbers.converted(b, held, type))
    return lambda bits: _number(type, next(bits)).item() if is_weak else _number(type, next(bits))


def from_kernel(b: Context, write: Callable[..., None], arguments: tuple[Held, ...]) -> None:
    """Has `write` called with the arguments' values, for each work-item that gets here."""
    if b.target != "kernel":
        b.refuse("`map` can't print: call the func from a kernel")
    values: list[Value] = []
    make = _maker(b, arguments, values)
    b.pin("builtin", args=tuple(values), detail=("print", lambda bits: write(*make(iter(bits)))))
