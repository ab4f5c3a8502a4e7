"""Arrays: making them, reading and writing their elements, and deciding when a lazy one is stored."""

import itertools
import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..ir.builder import may_share
from ..ir.nodes import Cell, Memory, Value, next_serial
from ..ir.types import I64, Type
from .context import Context
from .held import MOST_IN_REGISTERS, Array, Indices, Lazy, Registers, Shape, View, fixed_shape


def resolved(x: Array) -> Array:
    """The view of a lazy array that has been stored, and any other array itself."""
    return x.stored or x if isinstance(x, Lazy) else x


def is_small(shape: Shape) -> bool:
    fixed = fixed_shape(shape)
    return fixed is not None and math.prod(fixed) <= MOST_IN_REGISTERS


def all_indices(b: Context, shape: Shape) -> Iterator[tuple[Value, ...]]:
    """Those of a fixed shape, in order."""
    return itertools.product(*([b.integer(nth) for nth in range(extent.detail)] for extent in shape))


def flat_index(b: Context, indices: Indices, shape: Shape) -> Value:
    position = b.zero
    for index, extent in zip(indices, shape, strict=True):
        position = b.add(b.mul(position, extent), index)
    return position


def row_major_strides(b: Context, shape: Shape, type: Type) -> list[Value]:
    strides, stride = [], b.integer(type.parts)
    for extent in reversed(shape):
        strides.append(stride)
        stride = b.mul(stride, extent)
    return strides[::-1]


def in_memory(
    b: Context, type: Type, shape: Shape, where: Sequence[Value], memory: Memory, is_writable: bool = True
) -> View:
    """All of a storage. `where` is its root, its offset and its strides."""
    return View(b.pure("storage", type, tuple(where), memory), shape, tuple, is_writable)


def in_registers(b: Context, registers: Registers, shape: Shape) -> View:
    return View(registers, shape, lambda indices: (flat_index(b, indices, shape),))


def new_registers(b: Context, type: Type, shape: Shape, site: Any) -> Registers:
    """Registers whose cells are still to be declared."""
    cells = [Cell(type, type.low, type.high) for _ in all_indices(b, shape)]
    return Registers(type, cells, site, next_serial())


def allocated(b: Context, type: Type, shape: Shape, *, needs_memory: bool = False) -> View:
    """A new array, with unspecified elements."""
    is_unfit = needs_memory or b.site in b.lessons.in_memory or (b.is_on_gpu and not b.is_in_prange)
    if is_small(shape) and not is_unfit:
        registers = new_registers(b, type, shape, b.site)
        for cell in registers.cells:
            b.declare(cell)
        return in_registers(b, registers, shape)
    if b.target != "jit":
        b.refuse(f"an array that a {b.target} makes has a constant shape, of at most {MOST_IN_REGISTERS} elements")
    size = b.one
    for extent in shape:
        b.require(b.fits("mul", size, extent), MemoryError, "an array is too large")
        size = b.mul(size, extent)
    root = b.pin("allocate", I64, (size,), (type, not b.is_on_gpu))
    memory = Memory(frozenset([abs(hash(b.site))]), is_on_host=not b.is_on_gpu)
    return in_memory(b, type, shape, [root, b.zero, *row_major_strides(b, shape, type)], memory)


def layout(b: Context, x: View) -> tuple[Value, list[Value]]:
    """A view's offset and strides in its storage."""
    own = [b.one] if isinstance(x.storage, Registers) else x.storage.args[2:]
    zeros = [b.zero] * len(x.shape)
    first = x.place(zeros)

    def distance(subscripts: Sequence[Value]) -> Value:
        total = b.zero
        for subscript, stride in zip(subscripts, own, strict=True):
            total = b.add(total, b.mul(subscript, stride))
        return total

    def stride(axis: int) -> Value:
        return distance([*map(b.sub, x.place([*zeros[:axis], b.one, *zeros[axis + 1 :]]), first)])

    offset = distance(first)
    return offset if isinstance(x.storage, Registers) else b.add(x.storage.args[1], offset), [
        *map(stride, range(len(x.shape)))
    ]


def fastest_axis(b: Context, x: Array) -> int:
    """The axis, counted from the end, along which the elements are neighbours in memory; or else the last."""
    x = resolved(x)
    if isinstance(x, Lazy):
        return x.fastest
    if len(x.shape) < 2 or isinstance(x.storage, Registers):
        return -1
    strides, unit = layout(b, x)[1], b.integer(x.type.parts)
    axes = (axis for axis in range(-1, -len(strides) - 1, -1) if strides[axis] is unit and x.shape[axis] is not b.one)
    return next(axes, -1)


def reader(b: Context, x: Array) -> Callable[[Indices], Value]:
    """What gives an array's elements. It doesn't keep a lazy array alive."""
    x = resolved(x)
    if isinstance(x, Lazy):
        return x.element
    storage, place = x.storage, x.place
    if not isinstance(storage, Registers):
        return lambda indices: b.load((storage, *place(indices)))

    def element(indices: Indices) -> Value:
        (position,) = place(indices)
        options = range(max(position.low, 0), min(position.high + 1, len(storage.cells)))
        value = b.get(storage.cells[options[-1]]) if options else b.number(storage.type, 0)
        for nth in options[:-1]:
            value = b.select(b.equal(position, b.integer(nth)), b.get(storage.cells[nth]), value)
        return value

    return element


def write_element(b: Context, x: View, indices: Indices, value: Value) -> None:
    """Writes to an array whose readers have been [settled](settle)."""
    subscripts = x.place(indices)
    if not isinstance(x.storage, Registers):
        b.store((x.storage, *subscripts), value)
        return
    for nth, cell in enumerate(x.storage.cells):
        if (is_it := b.equal(subscripts[0], b.integer(nth))) is not b.false:
            b.set(cell, value if is_it is b.true else b.select(is_it, value, b.get(cell)))


def reads_of(*arrays: Array) -> frozenset[Value | Registers]:
    return frozenset().union(*(x.reads if isinstance(x, Lazy) else [x.storage] for x in map(resolved, arrays)))


def cost_of(x: Array) -> int:
    x = resolved(x)
    return x.cost if isinstance(x, Lazy) else 1


def lazy(
    b: Context,
    type: Type,
    shape: Shape,
    element: Callable[[Indices], Value],
    *of: Array,
    cost: int = 1,
    fastest: int | None = None,
) -> Lazy:
    """An array that is computed from the elements of others."""
    if fastest is None:
        widest = [x for x in of if len(x.shape) == len(shape) > 1 and b.one not in x.shape]
        fastest = max((fastest_axis(b, x) for x in widest), default=-1)
    result = Lazy(type, shape, element, reads_of(*of), cost + sum(map(cost_of, of)), fastest)
    b.pending.append(weakref.ref(result))
    for x in of:
        if isinstance(x, Lazy) and not x.is_named:
            x.is_spent = True
    return result


def for_each(
    b: Context, shape: Shape, body: Callable[[Indices], object], fastest: int = -1, kind: str = "array"
) -> None:
    """Runs `body` for each list of indices, with one axis in the innermost loop."""
    order = [*range(len(shape))]
    order = order[::-1] if fastest == -len(shape) else sorted(order, key=lambda axis: axis == len(shape) + fastest)

    def nest(depth: int, indices: list[Value]) -> None:
        if depth == len(shape):
            body(indices)
        elif shape[axis := order[depth]] is b.one:
            nest(depth + 1, indices)
        else:
            b.repeat(b.zero, shape[axis], lambda i: nest(depth + 1, [*indices[:axis], i, *indices[axis + 1 :]]), kind)

    nest(0, [b.zero] * len(shape))


def fill(b: Context, target: View, element: Callable[[Indices], Value]) -> None:
    """Writes all of an array. Unless it is small, `element` reads no other element of it."""
    if is_small(target.shape) and (isinstance(target.storage, Registers) or not b.is_on_gpu or b.is_in_prange):
        values = [(indices, element(indices)) for indices in all_indices(b, target.shape)]
        for indices, value in values:
            write_element(b, target, indices, value)
    else:
        for_each(b, target.shape, lambda at: write_element(b, target, at, element(at)), fastest_axis(b, target))


def copied(b: Context, x: Array, *, needs_memory: bool = False, by_columns: bool = False) -> View:
    """A new array with the same elements."""
    copy = allocated(b, x.type, x.shape[::-1] if by_columns else x.shape, needs_memory=needs_memory)
    if by_columns:
        place = copy.place
        copy = View(copy.storage, x.shape, lambda indices: place(indices[::-1]))
    fill(b, copy, reader(b, x))
    return copy


def stored(b: Context, x: Array, *, needs_memory: bool = False) -> View:
    """An array in memory or in registers. A lazy one is that from now on."""
    x = resolved(x)
    if isinstance(x, Lazy):
        by_columns = len(x.shape) > 1 and x.fastest == -len(x.shape) and not is_small(x.shape)
        x.stored = x.backing or copied(b, x, needs_memory=needs_memory, by_columns=by_columns)
        return x.stored
    return x


def addressed(b: Context, x: Array, *, is_kept: bool) -> View:
    """An array in memory. Registers are copied there, which will do unless it `is_kept` or written."""
    x = stored(b, x, needs_memory=True)
    if not isinstance(x.storage, Registers):
        return x
    if is_kept:
        b.lessons.in_memory.add(x.storage.site)
    return copied(b, x, needs_memory=True)


def overlaps(b: Context, a: Value | Registers, other: Value | Registers) -> bool:
    if isinstance(a, Registers) or isinstance(other, Registers):
        return a is other
    return may_share(b.facts, a, other)


def settle(b: Context, written: Value | Registers | None = None, *but: object) -> None:
    """Stores the lazy arrays that are still needed: before a branch or a loop all of them, and else those that read
    what is about to be written."""
    waiting = []
    for reference in b.pending:
        if (x := reference()) is None or x.stored or x.is_spent:
            continue
        if any(x is other for other in but) or not (
            written is None or any(overlaps(b, written, each) for each in x.reads)
        ):
            waiting.append(reference)
        else:
            stored(b, x)
    b.pending = waiting


def to_write(b: Context, x: Array, *but: object) -> View:
    """An array that the user's code is about to write to. The lazy arrays `but` are read as it is written."""
    view = stored(b, x)
    b.require(b.true if view.is_writable else b.false, ValueError, "assignment destination is read-only")
    if not view.is_writable and b.target != "jit":
        b.refuse("this array is read-only")
    settle(b, view.storage, *but)
    b.written.add(view.storage)
    return view


def rearranged(b: Context, x: Array, shape: Shape, source: Callable[[Indices], Indices], fastest: int = -1) -> Array:
    """A view in which each element is the one at `source` of its indices, which is linear."""
    x = resolved(x)
    if isinstance(x, Lazy) and not x.is_named:
        element = x.element
        return lazy(b, x.type, shape, lambda indices: element(source(indices)), x, cost=0, fastest=fastest)
    x = stored(b, x)
    place = x.place
    return View(x.storage, shape, lambda indices: place(source(indices)), x.is_writable)
