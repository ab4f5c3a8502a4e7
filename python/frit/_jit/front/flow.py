"""Control flow: the variables of the functions that are being inlined, and what becomes of them at branches, jumps and
loops."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from ..ir.facts import Facts
from ..ir.nodes import Block, If, Label, Scope, Structure, Value, next_serial
from . import arrays, merging
from .context import Context
from .held import UNBOUND, Held, Lazy, Registers, Scalar, View, leaves
from .merging import MismatchError, Slot

# A variable is named by the depth of its call, and its name there.
Key: TypeAlias = tuple[int, str]
Variables: TypeAlias = dict[Key, Held]

# The name of the variable that holds what a function returns, or what a side of a conditional expression gives.
RESULT = "the result"


class UnreachableError(Exception):
    """The code has raised, so the rest of its statement never runs."""


class Edge(NamedTuple):
    """A way to another place: the end of a block, and what holds there."""

    block: Block
    variables: Variables
    facts: Facts


@dataclass
class Exit:
    """A place that code may jump to."""

    # The depth of its function, and those variables of it that are needed there.
    depth: int
    live: frozenset[str]
    label: Label = field(default_factory=Label)
    edges: list[Edge] = field(default_factory=list)


def _is_same(a: Held, b: Held) -> bool:
    return a is b or (type(a) is type(b) is Scalar and a.value is b.value and a.is_weak == b.is_weak)


class Flow:
    def __init__(self, b: Context) -> None:
        self.b = b
        self.variables: Variables = {}
        # Whether the code that comes next can be reached.
        self.is_live = True
        self.depth = 0
        # The slots of the innermost loop that carries each variable.
        self.carried: dict[Key, Slot] = {}
        # Those that are open, so that an attempt at a loop can be taken back.
        self.exits: list[Exit] = []

    def keep_only(self, live: frozenset[str], depth: int | None = None) -> None:
        """Forgets the variables of a function that won't be read again, and those of the functions that it has
        called."""
        depth = self.depth if depth is None else depth

        def is_kept(key: Key) -> bool:
            return key[0] < depth or (key[0] == depth and (key[1] in live or key[1] == RESULT))

        self.variables = {key: held for key, held in self.variables.items() if is_kept(key)}

    def _edge(self) -> Edge:
        arrays.settle(self.b)
        return Edge(self.b.block, self.variables.copy(), self.b.facts)

    def jump(self, exit: Exit) -> None:
        self.keep_only(exit.live, exit.depth)
        exit.edges.append(self._edge())
        self.b.pin("jump", detail=exit.label)
        self.is_live = False

    def _run(self, code: Callable[[], object]) -> Edge | None:
        """Runs some code, and gives its end if that can be reached."""
        self.is_live = True
        try:
            code()
        except UnreachableError:
            self.is_live = False
        edge = self._edge() if self.is_live else None
        self.b.pending = []
        return edge

    def _kind(self, key: Key, kinds: Iterable[Any]) -> Any:
        try:
            return functools.reduce(merging.joined, kinds)
        except MismatchError as error:
            name = key[1] if key[1] == RESULT else f"`{key[1]}`"
            self.b.refuse(f"{name} {error}: give it one type, or use two names")

    def _kind_at(self, edge: Edge, key: Key, serial: int) -> Any:
        b = self.b
        here, b.facts = b.facts, edge.facts
        try:
            return merging.kind_of(b, edge.variables.get(key, UNBOUND), serial)
        finally:
            b.facts = here

    def _arrive(self, edge: Edge, slots: dict[Key, tuple[Slot, Any]]) -> None:
        """Sets the slots at the end of a way."""
        b = self.b
        found = [
            arrays.resolved(x) for held in edge.variables.values() for x in leaves(held) if isinstance(x, View | Lazy)
        ]
        storages = [x.storage for x in found if isinstance(x, View)]

        def is_moved(storage: Value | Registers) -> bool:
            return isinstance(storage, Registers) and sum(each is storage for each in storages) == 1

        jump = [edge.block.pop()] if edge.block and getattr(edge.block[-1], "op", "") == "jump" else []
        with b.inside(edge.block, edge.facts):
            parts = (
                slot.assignments(b, kind, edge.variables.get(key, UNBOUND), is_moved)
                for key, (slot, kind) in slots.items()
            )
            for cell, value in [each for part in parts for each in part]:
                b.set(cell, value)
        edge.block.extend(jump)

    def _slot(self, key: Key, site: Any) -> Slot:
        return Slot(key[1], (site, key), outer=self.carried.get(key))

    def _merge(self, structure: Structure, edges: list[Edge], serial: int, site: Any) -> None:
        """Adds a structure, and goes on with what its ways have in common."""
        b, slots = self.b, {}
        self.variables, self.is_live = {}, bool(edges)
        for key in dict.fromkeys(key for edge in edges for key in edge.variables):
            helds = [edge.variables.get(key, UNBOUND) for edge in edges]
            if all(_is_same(held, helds[0]) for held in helds) and merging.is_visible(helds[0], serial):
                self.variables[key] = helds[0]
            else:
                slots[key] = (
                    self._slot(key, site),
                    self._kind(key, (self._kind_at(edge, key, serial) for edge in edges)),
                )
        for edge in edges:
            self._arrive(edge, slots)
        for slot, _ in slots.values():
            for cell in slot.own:
                b.declare(cell)
        b.add_structure(structure)
        b.known = {}
        self.variables |= {key: slot.held(b, kind) for key, (slot, kind) in slots.items()}

    def branch(self, condition: Value, then: Callable[[], object], otherwise: Callable[[], object]) -> None:
        """Runs one of two pieces of code."""
        b = self.b
        condition = b.settled(condition)
        if condition.op == "constant":
            (then if condition.detail else otherwise)()
            return
        arrays.settle(b)
        serial, site, line, before = next_serial(), b.site, b.line, self.variables
        blocks, edges = [], []
        for holds, code in ((True, then), (False, otherwise)):
            self.variables = before.copy()
            with b.inside(facts=b.facts.given(condition, holds)) as block:
                edges.append(self._run(code))
            blocks.append(block)
        b.line, b.site = line, site
        if edges.count(None) != 1:
            self._merge(If(condition, blocks[0], blocks[1]), [edge for edge in edges if edge], serial, site)
            return
        # The side that goes on needs no block of its own.
        nth = edges.index(None)
        edge: Any = edges[1 - nth]
        b.add_structure(If(b.not_(condition) if nth else condition, blocks[nth], []))
        b.splice(edge.block)
        b.facts, self.variables, self.is_live = edge.facts, edge.variables, True

    def choice(self, condition: Value, then: Callable[[], Held], otherwise: Callable[[], Held]) -> Held:
        """`then() if condition else otherwise()`"""
        key = self.depth, RESULT

        def side(code: Callable[[], Held]) -> None:
            held = code()
            self.variables[key] = held

        self.branch(condition, lambda: side(then), lambda: side(otherwise))
        if not self.is_live:
            raise UnreachableError
        return self.variables.pop(key)

    def region(self, live: frozenset[str], code: Callable[[Exit], object]) -> None:
        """Runs code that may jump to its end, where some variables are needed."""
        b, exit = self.b, Exit(self.depth, live)
        arrays.settle(b)
        serial, site, line = next_serial(), b.site, b.line
        self.exits.append(exit)

        def whole() -> None:
            code(exit)
            self.keep_only(live)

        with b.inside() as block:
            end = self._run(whole)
        self.exits.pop()
        b.line = line
        self._merge(Scope(exit.label, block), [*exit.edges, *([end] if end else [])], serial, site)

    def loop(
        self,
        site: Any,
        changed: Iterable[Key],
        live: frozenset[str],
        make: Callable[[Callable[[], None], Callable[[Callable[[Exit], object]], None]], Structure],
    ) -> None:
        """Adds a loop, at whose top some variables are needed, and goes on as if it had ended there.

        `make` builds the loop. It must call its first argument at the top, and the second with the code of a turn. The
        types of the variables are assumed, and the loop is made again until its turns leave them as they are."""
        b = self.b
        arrays.settle(b)
        lesson = b.lessons.carried.setdefault(site, {})
        serial, line, entry = next_serial(), b.line, self._edge()

        def kind_of(edge: Edge, key: Key) -> Any:
            return self._kind(key, (self._kind_at(each, key, serial) for each in [edge]))

        first = {key: kind_of(entry, key) for key in (*changed, *lesson)}
        kinds = {
            key: merging.widened(merging.recalled(kind, lesson.get(key)), lesson.get(key))
            for key, kind in first.items()
        }
        outer, marks = self.carried, [len(exit.edges) for exit in self.exits]
        while True:
            slots = {key: (Slot(key[1], (site, key), outer=outer.get(key)), kind) for key, kind in kinds.items()}
            start: Block = []
            self._arrive(Edge(start, entry.variables, b.facts), slots)
            self.carried = outer | {key: slot for key, (slot, _) in slots.items()}
            again, top = Exit(self.depth, live), {}

            def at_top() -> None:
                self.variables = entry.variables | {key: slot.held(b, kind) for key, (slot, kind) in slots.items()}
                self.keep_only(live)
                top.update(self.variables)

            def turn(code: Callable[[Exit], object]) -> None:
                self.exits.append(again)

                def whole() -> None:
                    code(again)
                    self.keep_only(live)

                with b.inside() as block:
                    end = self._run(whole)
                self.exits.pop()
                again.edges += [end] if end else []
                b.block.append(Scope(again.label, block))

            b.loop_depth += 1
            structure = make(at_top, turn)
            b.loop_depth -= 1
            b.line, new = line, kinds.copy()
            for edge in again.edges:
                for key in dict.fromkeys([*top, *edge.variables]):
                    if key not in new and not _is_same(edge.variables.get(key, UNBOUND), top.get(key, UNBOUND)):
                        first[key] = new[key] = kind_of(entry, key)
                    if key in new:
                        arriving = kind_of(edge, key)
                        self._kind(key, [new[key], arriving])
                        new[key] = merging.grown(first[key], new[key], arriving)
            lesson |= {key: merging.portable(kind) for key, kind in new.items()}
            if new == kinds:
                break
            kinds = new
            for exit, mark in zip(self.exits, marks, strict=True):
                del exit.edges[mark:]
        for edge in again.edges:
            self._arrive(edge, slots)
        for slot, _ in slots.values():
            for cell in slot.own:
                b.declare(cell)
        b.block += [*start, structure]
        b.forget(None)
        self.carried, self.is_live = outer, True
        at_top()
