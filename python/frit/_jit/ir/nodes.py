"""The specification of the loop form.

A *pure* value depends on nothing but its operands. It stands in no block, and equal ones are one object. Its `op` is:

- `constant`;
- `sum`, an `int64` whose `detail` is a factor for each operand and a constant. It is exact: it never wraps where it is
  used;
- `product`, of two `int64`, as exact; `quotient` and `modulo`, rounded down, by a positive `int64`;
- `add_fits`, `sub_fits` and `mul_fits`: whether that operation on two `int64` is exact;
- `larger` and `smaller`: Python's `max` and `min` of two floats;
- `storage`: the memory of arrays, from a root, an offset and strides, which count real numbers. Its `detail` is a
  `Memory`;
- `primitive`, or the name of an element-wise operation of frit.

Any other value is *pinned*: it stands in a block, and is visible to the end of that.

| `op` | operands | `detail` | is or does |
|---|---|---|---|
| `parameter`, `counter`, `lane`, `group` | | | given by the call, a `For`, or the launch |
| `declare`, `get`, `set` | the value to set | a `Cell` | a variable, which starts as zero |
| `load`, `store` | a storage, subscripts, the value to store | | an element, whose subscripts are in bounds |
| `check` | a condition, and the error's words | a `Failure` | raises unless the condition holds |
| `index` | a position, an extent | a `Failure`, or none | the position if it is in bounds. Else a negative one wraps and others raise; without a failure, 0 |
| `jump` | | a `Label` | leaves the `Scope` with that label |
| `return` | the result's words | its form | ends the function |
| `allocate` | a number of elements | the type, and whether it is on the host | a new root |
| `call`, `answer` | the arguments' words | a `Call`; a word's place | calls a library, and the results follow |
| `launch`, `fetch` | see `loops/outline.py` | | runs a loop elsewhere; copies from a GPU |
| `shuffle`, `any` | a value | the lanes to swap | collectives of the lanes |
| `builtin` | any | see `emit.py` | what only a kernel has |

Every value and loop has a serial number, in the order of the code. So a value can't change in a loop if the `newest`
pinned value that it depends on is older than the loop."""  # noqa: E501

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from .types import Type

next_serial = itertools.count(1).__next__


class Line(NamedTuple):
    """A place in the user's source."""

    file: str
    number: int
    function: str

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


class Value:
    """A value, or a statement without blocks. An integer lies from `low` to `high`."""

    __slots__ = ("args", "detail", "high", "is_pinned", "line", "low", "newest", "op", "serial", "type")

    def __init__(self, op: str, type: Type, args: tuple["Value", ...], detail: Any, line: Line | None = None) -> None:
        self.op, self.type, self.args, self.detail, self.line = op, type, args, detail, line
        self.low, self.high = type.low, type.high
        self.is_pinned = line is not None
        self.serial = newest = next_serial()
        if line is None:
            newest = 0
            for arg in args:
                if arg.newest > newest:
                    newest = arg.newest
        self.newest: int = newest

    def __repr__(self) -> str:
        return repr(self.detail) if self.op == "constant" else f"%{self.serial}"


@dataclass(eq=False, slots=True)
class Cell:
    """A variable. Its integers lie from `low` to `high` wherever they are read."""

    type: Type
    low: int
    high: int
    name: str = ""
    is_root: bool = False
    # Whether it is the sum or product of an array, which may be taken in any order.
    is_fold: bool = False


class Label:
    """The end of a `Scope`."""

    __slots__ = ()


class Memory(NamedTuple):
    """What is known of a storage."""

    # The arguments' groups, which are negative, and the places in the source that may have allocated it.
    origins: frozenset[int]
    # Whether two lists of subscripts may lead to one element.
    repeats: bool = False
    is_on_host: bool = True

    @property
    def is_visible(self) -> bool:
        """Whether the caller can still see it after an error."""
        return min(self.origins) < 0


class Failure(NamedTuple):
    """An error. `raiser` gets the objects that a check's words stand for, by the `form`."""

    raiser: Callable[..., object]
    form: Any


class Call(NamedTuple):
    """A function of a library, the forms of its arguments and its result, and whether it changes anything."""

    name: str
    function: Callable[..., object]
    arguments: Any
    result: Any
    has_effects: bool


class Reduction(NamedTuple):
    """A cell that a loop only combines values into."""

    cell: Cell
    op: str
    # Whether it is a Python `int`, whose sums are checked.
    is_checked: bool


@dataclass(eq=False, slots=True)
class Effects:
    """What the statements in a structure do, at any depth."""

    sets: dict[Cell, None] = field(default_factory=dict)
    gets: dict[Cell, None] = field(default_factory=dict)
    declares: set[Cell] = field(default_factory=set)
    # The storages that are written.
    stores: dict[Value, None] = field(default_factory=dict)
    # The labels outside that it jumps to.
    jumps: set[Label] = field(default_factory=set)
    ops: set[str] = field(default_factory=set)


@dataclass(eq=False, slots=True)
class If:
    condition: Value
    then: "Block"
    otherwise: "Block"
    effects: Effects | None = None

    @property
    def blocks(self) -> tuple["Block", ...]:
        return self.then, self.otherwise


@dataclass(eq=False, slots=True)
class For:
    """The counter goes from `start` by 1 while it is below `stop`."""

    counter: Value
    start: Value
    stop: Value
    body: "Block"
    # "" for a plain loop, "prange", or "array" for the loop of an array operation, whose turns are independent too.
    kind: str = ""
    # If the turns are independent, the cells that they combine into. Else why they aren't, once that is known.
    reductions: tuple[Reduction, ...] | None = None
    reason: str = ""
    effects: Effects | None = None

    @property
    def serial(self) -> int:
        return self.counter.serial

    @property
    def blocks(self) -> tuple["Block", ...]:
        return (self.body,)


@dataclass(eq=False, slots=True)
class While:
    """Runs `head`, and while the condition then holds, `body`, which sees the head's values."""

    serial: int
    head: "Block"
    condition: Value
    body: "Block"
    effects: Effects | None = None

    @property
    def blocks(self) -> tuple["Block", ...]:
        return self.head, self.body


@dataclass(eq=False, slots=True)
class Scope:
    label: Label
    body: "Block"
    effects: Effects | None = None

    @property
    def blocks(self) -> tuple["Block", ...]:
        return (self.body,)


Structure: TypeAlias = If | For | While | Scope
Statement: TypeAlias = Value | Structure
Block: TypeAlias = list[Statement]


def operands(statement: Statement) -> tuple[Value, ...]:
    """The values that a statement itself uses."""
    if isinstance(statement, Value):
        return statement.args
    if isinstance(statement, For):
        return statement.start, statement.stop
    return () if isinstance(statement, Scope) else (statement.condition,)


def walk(block: Block) -> Iterator[Statement]:
    """The statements at any depth, in order."""
    for statement in block:
        yield statement
        if not isinstance(statement, Value):
            for inner in statement.blocks:
                yield from walk(inner)


def effects_in(*blocks: Block) -> Effects:
    """What some blocks do. The `ops` include `for` and `while`, `effect` for a write that can't be told more closely,
    and `fails` for anything that may raise the user's errors."""
    found = Effects()
    for statement in itertools.chain(*blocks):
        if not isinstance(statement, Value):
            inner = effects_of(statement)
            found.sets |= inner.sets
            found.gets |= inner.gets
            found.declares |= inner.declares
            found.stores |= inner.stores
            found.jumps |= inner.jumps
            found.ops |= inner.ops
            found.ops.add(type(statement).__name__.lower())
            continue
        op = statement.op
        found.ops.add(op)
        if op == "set":
            found.sets[statement.detail] = None
        elif op == "get":
            found.gets[statement.detail] = None
        elif op == "store":
            found.stores[statement.args[0]] = None
        elif op == "declare":
            found.declares.add(statement.detail)
        elif op == "jump":
            found.jumps.add(statement.detail)
        elif has_effect(statement):
            found.ops.add("effect")
        if op in ("check", "call") or (op == "index" and statement.detail):
            found.ops.add("fails")
    return found


def has_effect(statement: Value) -> bool:
    """Whether it may write to any memory."""
    return statement.op in ("launch", "fetch", "builtin") or (statement.op == "call" and statement.detail.has_effects)


def effects_of(structure: Structure) -> Effects:
    """What a finished structure does."""
    if structure.effects is None:
        structure.effects = effects_in(*structure.blocks)
        if isinstance(structure, Scope):
            structure.effects.jumps.discard(structure.label)
    return structure.effects


def ends(block: Block) -> bool:
    """Whether control never reaches the end of a block."""
    last = block[-1] if block else None
    if isinstance(last, Value):
        return last.op in ("jump", "return") or (last.op == "check" and last.args[0].detail is False)
    return isinstance(last, If) and ends(last.then) and ends(last.otherwise)


def pinned_in(value: Value, found: dict[Value, None], seen: set[Value]) -> None:
    """Adds the pinned values that a value is computed from."""
    pending = [value]
    while pending:
        value = pending.pop()
        if value.is_pinned:
            found[value] = None
        elif value.newest and value not in seen:
            seen.add(value)
            pending += value.args
