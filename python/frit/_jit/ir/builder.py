"""Makes statements. It knows what cells and elements hold for as long as nothing can have changed them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from .arithmetic import Arithmetic
from .facts import Facts, difference
from .nodes import (
    Block,
    Cell,
    Effects,
    Failure,
    For,
    If,
    Line,
    Structure,
    Value,
    While,
    effects_in,
    effects_of,
    ends,
    has_effect,
    next_serial,
)
from .types import BOOL, I64, Type

# The operands of a load: a storage and subscripts.
Place: TypeAlias = tuple[Value, ...]

# A branch with up to about this many operations on its two sides is cheaper as a selection.
MOST_SELECTED = 12
_CHEAP = frozenset(
    """sum product add sub mul neg abs minimum maximum larger smaller select cast not bitand bitor bitxor shl
    shr lt le eq ne add_fits sub_fits real imag complex""".split()  # noqa: SIM905
)


def may_share(facts: Facts, a: Value, b: Value) -> bool:
    """Whether two storages may have memory in common."""
    roots = a.args[0], b.args[0]
    if roots[0] is roots[1]:
        return True
    old, new = roots if roots[0].newest < roots[1].newest else roots[::-1]
    if new.op == "allocate" or a.detail.origins.isdisjoint(b.detail.origins):
        return False

    def is_comparison(truth: Value) -> bool:
        return truth.op == "eq" and old in truth.args and new in truth.args

    return not any(is_comparison(truth) and not holds for truth, holds in facts.truths.items())


def may_meet(facts: Facts, a: Place, b: Place) -> bool:
    """Whether two places may be one element."""
    if a[0] is not b[0] or a[0].detail.repeats:
        return may_share(facts, a[0], b[0])
    gaps = (difference(x, y) for x, y in zip(a[1:], b[1:], strict=True) if x is not y)
    return not any(len(gap) == 1 and gap[None] for gap in gaps)


class Builder(Arithmetic):
    """A function in the making. Statements go to the end of `block`."""

    def __init__(self, line: Line) -> None:
        super().__init__()
        self.line = line
        self.block: Block = []
        self.known: dict[Cell, Value] = {}
        self.available: dict[Place, Value] = {}

    def pin(
        self, op: str, type: Type = BOOL, args: tuple[Value, ...] = (), detail: Any = None, span: Any = None
    ) -> Value:
        """Adds a statement as it is written."""
        value = Value(op, type, args, detail, self.line)
        if span:
            value.low, value.high = span
        if has_effect(value):
            self.available = {}
        self.block.append(value)
        return value

    def parameter(self, type: Type, span: Any = None, detail: Any = None) -> Value:
        """A value that stands in no block."""
        value = Value("parameter", type, (), detail, self.line)
        if span:
            value.low, value.high = span
        return value

    # Cells and memory.

    def declare(self, cell: Cell) -> Cell:
        self.pin("declare", detail=cell)
        return cell

    def cell(self, initial: Value, **traits: Any) -> Cell:
        """A new cell for any value of a type."""
        cell = self.declare(Cell(initial.type, initial.type.low, initial.type.high, **traits))
        self.set(cell, initial)
        return cell

    def get(self, cell: Cell, span: Any = None) -> Value:
        """What a cell holds, which here lies in a range."""
        if (value := self.known.get(cell)) is None:
            value = self.known[cell] = self.pin("get", cell.type, (), cell, span or (cell.low, cell.high))
        return value

    def set(self, cell: Cell, value: Value) -> None:
        if self.known.get(cell) is not value:
            self.known[cell] = value
            self.pin("set", args=(value,), detail=cell)

    def load(self, place: Place) -> Value:
        if (value := self.available.get(place)) is None:
            value = self.available[place] = self.pin("load", place[0].type, place)
        return value

    def store(self, place: Place, value: Value) -> None:
        self.available = {old: held for old, held in self.available.items() if not may_meet(self.facts, old, place)}
        self.available[place] = value
        self.pin("store", args=(*place, value))

    # Checks.

    def check(self, condition: Value, failure: Failure, words: Sequence[Value] = ()) -> None:
        condition = self.settled(condition)
        if condition is not self.true:
            self.pin("check", args=(condition, *words), detail=failure)
            self.facts = self.facts.given(condition)

    def index(self, position: Value, extent: Value, failure: Failure | None) -> Value:
        """See the `index` of the specification."""
        if self.at_most(self.zero, position):
            inside = self.settled(self.less(position, extent))
            if failure:
                self.check(inside, failure, (position, extent))
            if failure or inside is self.true:
                return position
        elif failure and position.high < 0:
            wrapped = self.add(position, extent)
            self.check(self.not_(self.less(wrapped, self.zero)), failure, (position, extent))
            return wrapped
        key = extent, position, self.true if failure else self.false
        if (value := self._checked.get(key)) is None or value not in self.facts.truths:
            value = self._checked[key] = self.pin(
                "index", I64, (position, extent), failure, (0, max(extent.high - 1, 0))
            )
            self.facts = self.facts.within(value, self.zero, extent).given(value)
        return value

    @property
    def _checked(self) -> dict[Any, Value]:
        """The `index` of some operands. It is visible where the facts have it as a truth."""
        return self._shared

    # Structures.

    @contextmanager
    def inside(self, block: Block | None = None, facts: Facts | None = None) -> Iterator[Block]:
        """Writes to another block, of which nothing is known afterwards."""
        outer = self.block, self.facts, self.known, self.available
        self.block, self.facts = [] if block is None else block, facts or self.facts
        self.known, self.available = (self.known.copy(), self.available.copy()) if block is None else ({}, {})
        try:
            yield self.block
        finally:
            self.block, self.facts, self.known, self.available = outer

    def forget(self, effects: Effects | None) -> None:
        """Forgets what some statements may change, or everything."""
        self.known = {} if effects is None else {c: held for c, held in self.known.items() if c not in effects.sets}
        if effects is None or "effect" in effects.ops:
            self.available = {}
        elif effects.stores:

            def is_written(place: Place) -> bool:
                return any(may_share(self.facts, place[0], each) for each in effects.stores)

            self.available = {place: held for place, held in self.available.items() if not is_written(place)}

    def add_structure(self, structure: Structure) -> None:
        """Adds a structure whose blocks are finished."""
        self.block.append(structure)
        self.forget(effects_of(structure))
        if isinstance(structure, If) and ends(structure.then) != ends(structure.otherwise):
            self.facts = self.facts.given(structure.condition, ends(structure.otherwise))

    def branch(
        self, condition: Value, then: Callable[[], object], otherwise: Callable[[], object] | None = None
    ) -> None:
        """Runs one of two pieces of code, or computes both and selects."""
        if condition.op == "constant":
            code = then if condition.detail else otherwise
            if code:
                code()
            return
        serial, sides = next_serial(), []
        for holds, code in ((True, then), (False, otherwise)):
            with self.inside(facts=self.facts.given(condition, holds) if code else None) as block:
                if code:
                    code()
            sides.append(block)
        if self._is_short(sides, serial):
            self._select_between(condition, sides)
        else:
            self.add_structure(If(condition, sides[0], sides[1]))

    def _is_short(self, sides: list[Block], serial: int) -> bool:
        """Whether the sides only set cells and check, with a few cheap operations."""
        pending: list[Value] = []
        for statement in (*sides[0], *sides[1]):
            if not isinstance(statement, Value) or statement.op not in ("set", "check", "declare", "get"):
                return False
            pending += statement.args[:1]
        seen: set[Value] = set()
        for value in pending:
            if value.serial > serial and value.args and value not in seen:
                seen.add(value)
                pending += value.args
                if value.op not in _CHEAP or len(seen) > MOST_SELECTED:
                    return False
        return True

    def _select_between(self, condition: Value, sides: list[Block]) -> None:
        last: dict[Cell, list[Value | None]] = {}
        for nth, side in enumerate(sides):
            for statement in side:
                assert isinstance(statement, Value)
                if statement.op == "set":
                    last.setdefault(statement.detail, [None, None])[nth] = statement.args[0]
                elif statement.op == "check":
                    self.line, elsewhere = statement.line or self.line, condition if nth else self.not_(condition)
                    self.check(self.any(elsewhere, statement.args[0]), statement.detail, statement.args[1:])
                else:
                    self.block.append(statement)
                    if statement.op == "get":
                        self.known.setdefault(statement.detail, statement)
        for cell, (then, otherwise) in last.items():
            self.set(cell, self.select(condition, then or self.get(cell), otherwise or self.get(cell)))

    def counter(self, start: Value, stop: Value) -> Value:
        """The counter of a new loop."""
        counter = Value("counter", I64, (), start, self.line)
        counter.low, counter.high = start.low, max(stop.high - 1, start.low)
        return counter

    def loop(
        self, start: Value, stop: Value, body: Callable[[Value], object], kind: str = "", like: Effects | None = None
    ) -> For:
        """A loop that is still to be added. Without `like`, its body may change anything."""
        counter = self.counter(start, stop)
        with self.inside(facts=self.facts.within(counter, start, stop)) as block:
            self.forget(like)
            body(counter)
        return For(counter, start, stop, block, kind)

    def repeat(
        self, start: Value, stop: Value, body: Callable[[Value], object], kind: str = "", like: Effects | None = None
    ) -> None:
        """Adds a loop."""
        if self.less(start, stop) is not self.false:
            self.add_structure(self.loop(start, stop, body, kind, like))

    def while_loop(self, head: Callable[[], Value], body: Callable[[], object], like: Effects | None = None) -> While:
        """A loop that is still to be added."""
        serial = next_serial()
        with self.inside() as first:
            self.forget(like)
            condition = head()
            with self.inside(facts=self.facts.given(condition)) as rest:
                if condition is not self.false:
                    body()
        return While(serial, first, condition, rest)

    def splice(self, block: Block) -> None:
        """Adds statements that were written elsewhere."""
        self.block += block
        self.forget(effects_in(block))
