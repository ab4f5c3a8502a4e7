"""Copies code through a builder, which simplifies it afresh. Each pass is this with a method or two of its own."""

import copy
from typing import Any, Self

from .builder import Builder
from .facts import no_facts
from .nodes import (
    Block,
    Cell,
    Effects,
    For,
    If,
    Label,
    Reduction,
    Scope,
    Value,
    While,
    effects_in,
    effects_of,
    ends,
    operands,
)


class Rewriter:
    """Values that it hasn't met stand for themselves, so it can copy a part of a function too."""

    def __init__(self, b: Builder) -> None:
        self.b = b
        self.values: dict[Value, Value] = {}
        # The new cells and labels.
        self.names: dict[Any, Any] = {}

    def fork(self) -> Self:
        """A rewriter for one more copy of some code."""
        other = copy.copy(self)
        other.values, other.names = self.values.copy(), self.names.copy()
        return other

    def value(self, old: Value) -> Value:
        if (new := self.values.get(old)) is not None:
            return new
        if old.is_pinned or not old.args:
            return old
        args = tuple([self.values.get(arg) or self.value(arg) for arg in old.args])
        # The new value mustn't rest on facts, since it serves wherever the old one does.
        facts, self.b.facts = self.b.facts, no_facts()
        new = self.values[old] = old if args == old.args else self.b.remade(old, args)
        self.b.facts = facts
        return new

    def cell(self, old: Cell) -> Cell:
        new: Cell = self.names.get(old, old)
        return new

    def block(self, block: Block) -> None:
        for statement in block:
            if isinstance(statement, Value):
                self.statement(statement)
            elif isinstance(statement, If):
                self.branch(statement)
            elif isinstance(statement, For):
                self.b.line = statement.counter.line or self.b.line
                self.loop(statement)
            elif isinstance(statement, While):
                self.while_loop(statement)
            else:
                self.scope(statement)
            if ends(self.b.block):
                return

    def statement(self, old: Value) -> None:
        b, op = self.b, old.op
        b.line = old.line or b.line
        args = tuple([self.values.get(arg) or self.value(arg) for arg in old.args])
        if op == "load":
            self.values[old] = self.load(old, args)
        elif op == "get":
            self.values[old] = b.get(self.cell(old.detail), (old.low, old.high))
        elif op == "set":
            b.set(self.cell(old.detail), args[0])
        elif op == "store":
            self.store(old, args[:-1], args[-1])
        elif op == "declare":
            self.names[old.detail] = b.declare(copy.copy(old.detail))
        elif op == "check":
            b.check(args[0], old.detail, args[1:])
        elif op == "index":
            self.values[old] = b.index(args[0], args[1], old.detail)
        elif op == "jump":
            b.pin(op, detail=self.names.get(old.detail, old.detail))
        else:
            self.values[old] = b.pin(op, old.type, args, old.detail, (old.low, old.high))

    def load(self, old: Value, place: tuple[Value, ...]) -> Value:
        return self.b.load(place)

    def store(self, old: Value, place: tuple[Value, ...], value: Value) -> None:
        self.b.store(place, value)

    def branch(self, old: If) -> None:
        condition = self.b.settled(self.value(old.condition))
        self.b.branch(condition, lambda: self.block(old.then), lambda: self.block(old.otherwise))

    def entering(self, old: For | While) -> Effects:
        """What a loop's copy may change. The cells that it only reads are read before it."""
        effects = effects_of(old)
        for cell in effects.gets:
            if cell not in effects.sets and cell not in effects.declares:
                self.b.get(self.cell(cell))
        sets = dict.fromkeys(map(self.cell, effects.sets))
        stores = {self.value(storage): None for storage in effects.stores if storage.newest < old.serial}
        is_told = all(
            storage.newest < old.serial or (storage.args[0].op == "allocate" and storage.args[0].serial > old.serial)
            for storage in effects.stores
        )
        return Effects(sets=sets, stores=stores, ops=effects.ops if is_told else {"effect"})

    def turn(self, old: For, counter: Value) -> None:
        """Copies a loop's body for one value of its counter."""
        self.values[old.counter] = counter
        self.block(old.body)

    def copied(self, old: For, start: Value | None = None, stop: Value | None = None) -> For:
        """A loop's copy, perhaps for a part of its range, which is still to be added."""
        start, stop = start or self.value(old.start), stop or self.value(old.stop)
        new = self.b.loop(start, stop, lambda counter: self.turn(old, counter), old.kind, self.entering(old))
        new.counter.line, new.reason = old.counter.line, old.reason
        if old.reductions is not None:
            new.reductions = tuple(Reduction(self.cell(cell), *rest) for cell, *rest in old.reductions)  # type: ignore[arg-type]
        return new

    def loop(self, old: For) -> None:
        if self.b.less(self.value(old.start), self.value(old.stop)) is not self.b.false:
            self.b.add_structure(self.copied(old))

    def copied_while(self, old: While) -> While:
        def head() -> Value:
            self.block(old.head)
            return self.b.false if ends(self.b.block) else self.value(old.condition)

        return self.b.while_loop(head, lambda: self.block(old.body), self.entering(old))

    def while_loop(self, old: While) -> None:
        self.b.add_structure(self.copied_while(old))

    def scope(self, old: Scope) -> None:
        b, label = self.b, Label()
        self.names[old.label] = label
        with b.inside() as block:
            self._up_to(old.body, old.label)
            state = b.facts, b.known, b.available
        if label in effects_in(block).jumps:
            b.add_structure(Scope(label, block))
        else:
            b.block += block
            b.facts, b.known, b.available = state

    def _up_to(self, block: Block, label: Label) -> None:
        """Copies a block whose end is a scope's. What follows a jump there moves to the other side of its branch."""
        for nth, statement in enumerate(block):
            if isinstance(statement, Value) and statement.detail is label:
                return
            if isinstance(statement, If) and label in effects_of(statement).jumps:
                sides, rest = statement.blocks, block[nth + 1 :]
                if not rest or any(map(ends, sides)):
                    then, otherwise = (side if ends(side) else side + rest for side in sides)
                    condition = self.b.settled(self.value(statement.condition))
                    self.b.branch(condition, lambda: self._up_to(then, label), lambda: self._up_to(otherwise, label))
                    return
            self.block([statement])
            if ends(self.b.block):
                return


def without_dead_code(block: Block) -> Block:
    """The block without the statements whose results nothing needs."""
    needed: set[object] = set()
    # The statements that write to each cell, and to each allocation. They are needed once that is.
    setters: dict[object, list[Value]] = {}
    parents: dict[object, Any] = {}
    pending: list[Any] = []

    def survey(block: Block, parent: Any) -> None:
        for statement in block:
            parents[statement] = parent
            if not isinstance(statement, Value):
                if isinstance(statement, While):
                    pending.append(statement)
                for inner in statement.blocks:
                    survey(inner, statement)
            elif statement.op in ("set", "declare"):
                setters.setdefault(statement.detail, []).append(statement)
            elif statement.op == "store" and (root := statement.args[0].args[0]).op == "allocate":
                setters.setdefault(root, []).append(statement)
            elif statement.op not in _WITHOUT_EFFECT and (statement.op != "index" or statement.detail):
                pending.append(statement)

    def swept(block: Block) -> Block:
        kept = [statement for statement in block if statement in needed]
        for statement in kept:
            if not isinstance(statement, Value):
                statement.effects = None
                for inner in statement.blocks:
                    inner[:] = swept(inner)
        return kept

    survey(block, None)
    while pending:
        item = pending.pop()
        if item in needed or item is None:
            continue
        needed.add(item)
        pending += operands(item)
        pending.append(parents.get(item))
        if isinstance(item, Value) and item.op in ("get", "allocate"):
            pending += setters.pop(item.detail if item.op == "get" else item, ())
    return swept(block)


_WITHOUT_EFFECT = frozenset(["get", "load", "allocate", "answer", "shuffle", "any", "lane", "group"])
