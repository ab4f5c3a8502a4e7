"""Brings together what a variable holds on several ways into one place: after a branch, or at the top of a loop.

A *kind* is all that is known of the variable there. A *slot* has the cells for a kind, which each way sets.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..ir.nodes import Cell, Memory, Value
from ..ir.types import BOOL, I64, Type
from . import arrays, numbers
from .context import Context
from .held import (
    UNBOUND,
    Deferred,
    Either,
    Held,
    Lazy,
    Maybe,
    Method,
    Registers,
    Scalar,
    Turns,
    View,
    described,
    is_sequence,
)

# An integer that only takes small steps in a loop stays within this, since getting there would take years. It is a
# little below 2^61, and far from any bound that a program would write.
COUNTED = 0x1E5B << 48
_SMALL_STEPS = 256
# No extent or offset is beyond this.
_MOST_EXTENT = 1 << 48


class MismatchError(Exception):
    """A variable has two types that can't be one."""


class Case(NamedTuple):
    type: Type
    is_weak: bool
    low: int
    high: int


class NumberKind(NamedTuple):
    cases: tuple[Case, ...]


class ArrayKind(NamedTuple):
    """Its extents, offset and strides are each a value if that is always the same, and else `None`."""

    type: Type
    shape: tuple[Value | None, ...]
    where: tuple[Value | None, ...]
    memory: Memory | None
    is_writable: bool


class SequenceKind(NamedTuple):
    sequence: Any
    items: tuple[Any, ...]


class MaybeKind(NamedTuple):
    kind: Any
    otherwise: Held


@dataclass(frozen=True, eq=False)
class Same:
    """The very same thing on all ways."""

    held: Held

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Same):
            return False
        return self.held is other.held or (type(self.held) is type(other.held) is str and self.held == other.held)

    __hash__ = None  # type: ignore[assignment]


def _where(b: Context, x: View) -> list[Value | None]:
    if isinstance(x.storage, Registers):
        return [None] * (2 + len(x.shape))
    offset, strides = arrays.layout(b, x)
    return [x.storage.args[0], offset, *strides]


def _range(b: Context, value: Value) -> tuple[int, int]:
    """A number's range, with what the facts here add that a loop would keep."""
    low, high = value.low, value.high
    if value.type is I64 and low < 0 <= high and b.at_most(b.zero, value):
        low = 0
    if value.type is I64 and low <= COUNTED and high > COUNTED + _SMALL_STEPS and b.at_most(value, b.integer(COUNTED)):
        high = COUNTED
    return low, high


def kind_of(b: Context, held: Held, serial: int) -> Any:
    """The kind of one thing, at a place from which only what is older than a serial number can be seen."""
    if isinstance(held, Scalar | Either):
        scalars = [held] if isinstance(held, Scalar) else [case for _, case in held.cases]
        return NumberKind(tuple(sorted((Case(x.type, x.is_weak, *_range(b, x.value)) for x in scalars), key=_order)))
    if isinstance(held, View | Lazy):
        x: Any = arrays.resolved(held)

        def seen(value: Value | None) -> Value | None:
            return value if value and value.newest < serial else None

        memory = None if isinstance(x.storage, Registers) else x.storage.detail
        return ArrayKind(x.type, tuple(map(seen, x.shape)), tuple(map(seen, _where(b, x))), memory, x.is_writable)
    if is_sequence(held):
        return SequenceKind(type(held), tuple(kind_of(b, item, serial) for item in held))
    if isinstance(held, Maybe):
        return MaybeKind(kind_of(b, held.held, serial), held.otherwise)
    if not is_visible(held, serial):
        raise MismatchError(f"is {described(held)} that a branch or a loop has made")
    return Same(held)


def is_visible(held: Held, serial: int) -> bool:
    """Whether something is made only of what is older than a serial number."""
    if isinstance(held, Scalar):
        return held.value.newest < serial
    if isinstance(held, View | Lazy):
        x = arrays.resolved(held)
        return isinstance(x, View) and x.serial < serial
    if isinstance(held, Either):
        return all(
            max(condition.newest, case.value.newest, held.common.newest) < serial for condition, case in held.cases
        )
    if isinstance(held, Maybe):
        return held.is_there.newest < serial and is_visible(held.held, serial)
    if isinstance(held, Turns):
        return held.serial < serial
    if isinstance(held, Deferred | Method):
        return is_visible(held.args if isinstance(held, Deferred) else held.receiver, serial)
    if isinstance(held, slice):
        return is_visible((held.start, held.stop, held.step), serial)
    return all(is_visible(item, serial) for item in held) if isinstance(held, tuple | list) else True


def _order(case: Case) -> tuple[bool, int]:
    return not case.is_weak, case.type.code


def joined(a: Any, b: Any) -> Any:
    """The kind that covers two."""
    if type(a) is type(b) and a == b:
        return a
    for one, other in ((a, b), (b, a)):
        if isinstance(one, Same) and (one.held is None or one.held is UNBOUND):
            if not isinstance(other, MaybeKind):
                return MaybeKind(other, one.held)
            return other if other.otherwise is one.held else MaybeKind(joined(one, other.kind), other.otherwise)
    for one, other in ((a, b), (b, a)):
        if isinstance(one, MaybeKind):
            is_alike = isinstance(other, MaybeKind) and other.otherwise is one.otherwise
            return MaybeKind(joined(one.kind, other.kind if is_alike else other), one.otherwise)
    if isinstance(a, NumberKind) and isinstance(b, NumberKind):
        cases = {case[:2]: case for case in a.cases}
        for case in b.cases:
            old = cases.get(case[:2], case)
            cases[case[:2]] = case._replace(low=min(old.low, case.low), high=max(old.high, case.high))
        return NumberKind(tuple(sorted(cases.values(), key=_order)))
    if isinstance(a, ArrayKind) and isinstance(b, ArrayKind) and (a.type, len(a.shape)) == (b.type, len(b.shape)):
        shape, where = (
            tuple(x if x is y else None for x, y in zip(*pair, strict=True))
            for pair in ((a.shape, b.shape), (a.where, b.where))
        )
        memory = a.memory or b.memory
        if a.memory and b.memory:
            memory = Memory(
                a.memory.origins | b.memory.origins, a.memory.repeats or b.memory.repeats, a.memory.is_on_host
            )
        return ArrayKind(a.type, shape, where, memory, a.is_writable and b.is_writable)
    if (
        isinstance(a, SequenceKind)
        and isinstance(b, SequenceKind)
        and (a.sequence, len(a.items)) == (b.sequence, len(b.items))
    ):
        return SequenceKind(a.sequence, tuple(map(joined, a.items, b.items)))
    raise MismatchError(f"is {_named(a)} on one way here, and {_named(b)} on another")


def _named(kind: Any) -> str:
    if isinstance(kind, ArrayKind):
        return f"an array of {kind.type} with {len(kind.shape)} axes"
    if isinstance(kind, SequenceKind):
        return f"a {kind.sequence.__name__} of {len(kind.items)}"
    return "a number" if isinstance(kind, NumberKind) else described(kind.held)


def widened(kind: Any, old: Any = None) -> Any:
    """A kind for the top of a loop, where it was `old` in the attempt before. Its integers get one of a few ranges."""
    if isinstance(kind, NumberKind):
        before = {case[:2]: case for case in old.cases} if isinstance(old, NumberKind) else {}
        return NumberKind(tuple(_widened_case(case, before.get(case[:2]), len(kind.cases) > 1) for case in kind.cases))
    if isinstance(kind, SequenceKind):
        olds = old.items if isinstance(old, SequenceKind) else [None] * len(kind.items)
        return SequenceKind(kind.sequence, tuple(map(widened, kind.items, olds)))
    if isinstance(kind, MaybeKind):
        return MaybeKind(widened(kind.kind, old.kind if isinstance(old, MaybeKind) else old), kind.otherwise)
    return kind


def _widened_case(case: Case, old: Case | None, has_others: bool) -> Case:
    if not case.type.is_integer or case == old:
        return case
    if case.type is not I64:
        return case._replace(low=case.type.low, high=case.type.high)
    if old is None and has_others and case.is_weak:
        return case
    high = COUNTED if case.high <= COUNTED + _SMALL_STEPS else I64.high
    return case._replace(
        low=0 if case.low >= 0 else -COUNTED if case.low >= -COUNTED - _SMALL_STEPS else I64.low, high=high
    )


def grown(entry: Any, old: Any, arriving: Any) -> Any:
    """The next kind for the top of a loop. A number with a new type starts its ranges afresh from the entry's."""
    new = joined(old, arriving)
    if (
        isinstance(entry, NumberKind)
        and isinstance(old, NumberKind)
        and len(getattr(new, "cases", ())) > len(old.cases)
    ):
        known = [case[:2] for case in entry.cases]
        return widened(joined(entry, NumberKind(tuple(case for case in new.cases if case[:2] not in known))))
    return widened(new, old)


def portable(kind: Any) -> Any:
    """A kind as another attempt may start from it, which has other values."""
    if isinstance(kind, ArrayKind):
        # Whether each stays the same is what is worth knowing.
        same: Any = ...
        return kind._replace(shape=tuple(x and same for x in kind.shape), where=tuple(x and same for x in kind.where))
    if isinstance(kind, SequenceKind):
        return SequenceKind(kind.sequence, tuple(portable(item) for item in kind.items))
    if isinstance(kind, MaybeKind):
        return MaybeKind(portable(kind.kind), kind.otherwise)
    return kind


def recalled(kind: Any, lesson: Any) -> Any:
    """A kind at the top of a loop, with what an earlier attempt has learnt of that."""
    if isinstance(lesson, MaybeKind):
        is_missing = isinstance(kind, Same) and kind.held is lesson.otherwise
        if is_missing and isinstance(lesson.kind, NumberKind):
            return lesson
        return (
            kind
            if is_missing
            else joined(
                Same(lesson.otherwise), recalled(kind.kind if isinstance(kind, MaybeKind) else kind, lesson.kind)
            )
        )
    if isinstance(kind, NumberKind) and isinstance(lesson, NumberKind):
        return joined(kind, lesson)
    if (
        isinstance(kind, ArrayKind)
        and isinstance(lesson, ArrayKind)
        and (kind.type, len(kind.shape)) == (lesson.type, len(lesson.shape))
    ):
        shape, where = (
            tuple(y and x for x, y in zip(*pair, strict=True))
            for pair in ((kind.shape, lesson.shape), (kind.where, lesson.where))
        )
        return joined(kind, lesson._replace(shape=shape, where=where))
    if isinstance(kind, SequenceKind) and isinstance(lesson, SequenceKind) and len(kind.items) == len(lesson.items):
        return SequenceKind(kind.sequence, tuple(map(recalled, kind.items, lesson.items)))
    return kind


@dataclass
class Slot:
    """The cells for one variable, by the parts of it that they hold."""

    name: str
    site: Any
    cells: dict[Any, Any] = field(default_factory=dict)
    # The slot of a loop around this one, whose cells serve here too. A sum in nested loops then has one cell.
    outer: "Slot | None" = None
    # The cells that are this slot's own to declare.
    own: list[Cell] = field(default_factory=list)

    def cell(self, path: Any, type: Type, *, is_root: bool = False) -> Cell:
        key = path, type
        if key not in self.cells:
            shared = self.outer.cells.get(key) if self.outer else None
            self.cells[key] = shared or Cell(type, type.low, type.high, self.name, is_root)
            self.own += [] if shared else [self.cells[key]]
        return self.cells[key]  # type: ignore[no-any-return]

    def registers(self, b: Context, path: Any, kind: ArrayKind) -> Registers | None:
        """The registers for an array that is passed by value, as a small one is."""
        shape: Any = kind.shape
        is_unfit = self.site in b.lessons.in_memory or (b.is_on_gpu and not b.is_in_prange)
        if is_unfit or None in shape or not arrays.is_small(shape):
            return None
        if (path, "registers") not in self.cells:
            self.cells[path, "registers"] = registers = arrays.new_registers(b, kind.type, shape, self.site)
            self.own += registers.cells
        return self.cells[path, "registers"]  # type: ignore[no-any-return]

    def assignments(self, b: Context, kind: Any, held: Held, is_moved: Any, path: Any = ()) -> list[tuple[Cell, Value]]:
        """What to set for something to arrive here. `is_moved` says whether nothing else refers to some registers."""
        if isinstance(kind, NumberKind):
            return self._of_number(b, kind, held, path)
        if isinstance(kind, SequenceKind):
            parts = enumerate(zip(kind.items, held, strict=True))
            return [each for nth, part in parts for each in self.assignments(b, *part, is_moved, (*path, nth))]
        if isinstance(kind, MaybeKind):
            flag = self.cell((*path, "is there"), BOOL)
            if held is kind.otherwise:
                return [(flag, b.false)]
            is_alike = isinstance(held, Maybe) and held.otherwise is kind.otherwise
            inner = self.assignments(b, kind.kind, held.held if is_alike else held, is_moved, (*path, "there"))
            return [(flag, held.is_there if is_alike else b.true), *inner]
        if not isinstance(kind, ArrayKind):
            return []
        x: Any = arrays.resolved(held)
        if (registers := self.registers(b, path, kind)) is not None:
            b.copies.append((registers, x.storage, not is_moved(x.storage)))
            return list(zip(registers.cells, map(arrays.reader(b, x), arrays.all_indices(b, x.shape)), strict=True))
        x = arrays.addressed(b, x, is_kept=True)
        values = zip((*kind.shape, *kind.where), (*x.shape, *_where(b, x)), strict=True)

        def is_root(nth: int) -> bool:
            return nth == len(x.shape)

        return [
            (self.cell((*path, nth), I64, is_root=is_root(nth)), value)
            for nth, (same, value) in enumerate(values)
            if same is None and value
        ]

    def _of_number(self, b: Context, kind: NumberKind, held: Held, path: Any) -> list[tuple[Cell, Value]]:
        type = numbers.common_type([case[:2] for case in kind.cases])
        own = held.cases if isinstance(held, Either) else [(b.true, held)]
        common = numbers.cast(b, own[-1][1], type)
        for condition, x in own[:-1]:
            common = b.select(condition, numbers.cast(b, x, type), common)
        assignments = [(self.cell(path, type), common)]
        for case in kind.cases if len(kind.cases) > 1 else ():
            condition, x = next(((c, x) for c, x in own if (x.type, x.is_weak) == case[:2]), (b.false, None))
            assignments.append((self.cell((*path, case[:2]), BOOL), condition))
            if x is not None and case.type is not type:
                assignments.append((self.cell((*path, case.is_weak), case.type), x.value))
        return assignments

    def held(self, b: Context, kind: Any, path: Any = ()) -> Held:
        """What the variable holds here."""
        if isinstance(kind, NumberKind):
            return self._number(b, kind, path)
        if isinstance(kind, SequenceKind):
            items = [self.held(b, item, (*path, nth)) for nth, item in enumerate(kind.items)]
            return getattr(kind.sequence, "_make", kind.sequence)(items)
        if isinstance(kind, MaybeKind):
            flag = b.get(self.cell((*path, "is there"), BOOL))
            return Maybe(flag, self.held(b, kind.kind, (*path, "there")), kind.otherwise)
        if not isinstance(kind, ArrayKind):
            return kind.held
        if (registers := self.registers(b, path, kind)) is not None:
            view = arrays.in_registers(b, registers, kind.shape)  # type: ignore[arg-type]
            view.is_writable = kind.is_writable
            return view
        axes = len(kind.shape)

        def part(nth: int, same: Value | None) -> Value:
            span = (0, _MOST_EXTENT) if nth < axes else None if nth == axes else (-_MOST_EXTENT, _MOST_EXTENT)
            return same or _read(b, self.cell((*path, nth), I64, is_root=nth == axes), span)

        parts = [part(nth, same) for nth, same in enumerate((*kind.shape, *kind.where))]
        memory = kind.memory or Memory(frozenset([0]), is_on_host=not b.is_on_gpu)
        return arrays.in_memory(b, kind.type, tuple(parts[:axes]), parts[axes:], memory, kind.is_writable)

    def _number(self, b: Context, kind: NumberKind, path: Any) -> Held:
        type = numbers.common_type([case[:2] for case in kind.cases])
        low, high = min(case.low for case in kind.cases), max(case.high for case in kind.cases)
        common = _read(
            b, self.cell(path, type), (low, high) if type.is_integer and type.low <= low and high <= type.high else None
        )
        if len(kind.cases) == 1:
            return Scalar(common, kind.cases[0].is_weak)
        cases = []
        for case in kind.cases:
            if case.type is type:
                value = common
            elif case.type.is_integer and case.low == case.high:
                value = b.constant(case.type, case.low)
            else:
                value = _read(
                    b, self.cell((*path, case.is_weak), case.type), case[2:] if case.type.is_integer else None
                )
            cases.append((b.get(self.cell((*path, case[:2]), BOOL)), Scalar(value, case.is_weak, common)))
        return Either(tuple(cases), common)


def _read(b: Context, cell: Cell, span: Any) -> Value:
    """A cell's value, which here lies in a range."""
    value = b.known[cell] = b.pin("get", cell.type, (), cell, span)
    return value


def check_copies(b: Context) -> None:
    """Has the next attempt keep arrays in memory whose copying by value could be noticed."""
    groups: dict[Any, set[Any]] = {}

    def keys(storage: Value | Registers) -> Any:
        return [storage] if isinstance(storage, Registers) else storage.detail.origins

    for registers, source, _ in b.copies:
        group = set().union(*(groups.get(key, {key}) for key in (registers, *keys(source))))
        groups |= dict.fromkeys(group, group)
    noticed = {key for storage in b.written | b.returned for key in keys(storage)}
    for registers, _, is_shared in b.copies:
        if is_shared and not noticed.isdisjoint(group := groups[registers]):
            b.lessons.in_memory |= {key.site for key in group if isinstance(key, Registers)}
