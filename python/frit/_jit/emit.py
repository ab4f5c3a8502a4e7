"""Writes the loop form as the tree of a definition, which `crates/frit-python/src/jit/tree.rs` reads."""

import struct
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, TypeAlias

from .errors import refusal
from .expansions import Expansions
from .ir.builder import Builder
from .ir.facts import difference, greatest, no_facts
from .ir.nodes import Block, Cell, For, If, Label, Line, Value, While, effects_in, effects_of
from .ir.types import BOOL, I64, U64, Type

Node: TypeAlias = Any

# A loop of at most so many turns needn't look for Ctrl-C by itself.
_FEW_TURNS = 1024


@dataclass
class _Open:
    """A block that is being written."""

    # That of the loop whose body it is, or 0.
    serial: int = 0
    nodes: list[Node] = field(default_factory=list)
    values: list[Value] = field(default_factory=list)
    slots: list[int] = field(default_factory=list)


def _words(type: Type, number: Any) -> list[int]:
    if type.kind in "biu":
        return [int(number) & ((1 << (64 if type.size == 8 else 32)) - 1)]
    parts = [number.real, number.imag][: type.parts]
    return [int.from_bytes(struct.pack("<d" if type.real.size == 8 else "<f", part), "little") for part in parts]


class Emitter:
    """What jitted code and kernels have in common. A pure value is computed where it is first needed, or before the
    loops in which it doesn't change."""

    def __init__(self, b: Builder, parameters: int) -> None:
        self.b, self.expansions = b, Expansions(b)
        b.facts = no_facts()
        self.line = b.line
        self.parameters = self.variables = parameters
        self._free: list[int] = []
        self._open = [_Open()]
        self._loops: list[int] = []
        # The node of each value, cell and label that can be seen here.
        self.nodes: dict[Value | Cell | Label, Node] = {}

    def tree(self, name: str, file: str, *last: Node) -> SimpleNamespace:
        body = self.node("block", None, *self._open[0].nodes, *last)
        return SimpleNamespace(name=name, file=file, parameters=self.parameters, variables=self.variables, body=body)

    def node(self, kind: str, details: Any, *operands: Node) -> Node:
        return kind, self.line.number, details, *operands

    def add(self, node: Node) -> None:
        self._open[-1].nodes.append(node)

    def _slot(self, block: _Open) -> int:
        # One that an inner block has had can serve only after that block.
        if self._free and block is self._open[-1]:
            slot = self._free.pop()
        else:
            slot, self.variables = self.variables, self.variables + 1
        block.slots.append(slot)
        return slot

    def let(self, name: Any, node: Node, block: _Open | None = None) -> int:
        block = block or self._open[-1]
        slot = self.nodes[name] = self._slot(block)
        block.nodes.append(self.node("let", slot, node))
        block.values.append(name)
        return slot

    @property
    def innermost(self) -> int:
        """The serial number of the innermost loop."""
        return self._open[self._loops[-1]].serial if self._loops else 0

    def constant(self, type: Type, number: Any) -> Node:
        if type.is_integer and not type.low <= number <= type.high:
            raise refusal(
                f"an int in a compiled function has 64 bits, and {number} needs more: "
                "write `np.uint64(...)` or a float",
                self.line,
            )
        return self.node("constant", (type.code, _words(type, number)))

    def value(self, value: Value) -> Node:
        if (node := self.nodes.get(value)) is not None:
            return node
        if value.op == "constant":
            return self.constant(value.type, value.detail)
        assert not value.is_pinned, f"the {value.op} of {value.line} is used where it can't be seen"
        home = next(
            (self._open[depth - 1] for depth in self._loops if self._open[depth].serial > value.newest), self._open[-1]
        )
        if (simpler := self.expansions.expanded(value, self.innermost)) is not None:
            node = self.nodes[value] = self.value(simpler)
            home.values.append(value)
            return node
        return self.let(value, self.operation(value, [self.value(arg) for arg in value.args]), home)

    def operation(self, value: Value, operands: list[Node]) -> Node:
        if value.op == "primitive":
            return self.node("primitive", (value.detail, value.type.code), *operands)
        return self.node("element", (value.op, value.args[-1].type.code, value.type.code), *operands)

    def open(self, serial: int = 0) -> _Open:
        self._loops += [len(self._open)] if serial else []
        self._open.append(_Open(serial))
        return self._open[-1]

    def close(self) -> Node:
        block = self._open.pop()
        _ = block.serial and self._loops.pop()
        for value in block.values:
            self.nodes.pop(value, None)
        self._free += block.slots
        return self.node("block", None, *block.nodes)

    def nested(self, block: Block) -> Node:
        self.open()
        self.block(block)
        return self.close()

    def block(self, block: Block) -> None:
        for statement in block:
            if isinstance(statement, Value):
                self.at(statement.line)
                self.statement(statement)
            elif isinstance(statement, If):
                self.add(self.node("if", None, self.value(statement.condition), *map(self.nested, statement.blocks)))
            elif isinstance(statement, For):
                self._for(statement)
            elif isinstance(statement, While):
                self._while(statement)
            else:
                self.add(self.scope(statement.label, lambda: self.nested(statement.body)))

    def at(self, line: Line | None) -> None:
        self.line = line or self.line

    def scope(self, label: Label, body: Any) -> Node:
        self.nodes[label], self.variables = self.variables, self.variables + 2
        return self.node("scope", self.nodes[label], body())

    def poll(self) -> None:
        """Looks for Ctrl-C."""

    def _for(self, loop: For) -> None:
        self.at(loop.counter.line)
        bounds, line = [self.value(loop.start), self.value(loop.stop), self.constant(U64, 1)], self.line
        slot = self.nodes[loop.counter] = self._slot(self.open(loop.serial))
        ops = effects_of(loop).ops
        # An innermost loop that goes through memory ends soon by itself.
        is_bounded = ops.isdisjoint(("for", "call")) and any(
            isinstance(each, Value)
            and each.op in ("load", "store")
            and any(loop.counter in (x, *x.args) for x in each.args[1 : len(each.args[0].args) - 1])
            for each in loop.body
        )
        if not is_bounded and (greatest(difference(loop.stop, loop.start)) > _FEW_TURNS or "for" in ops):
            self.poll()
        self.block(loop.body)
        self.line = line
        self.add(self.node("for", slot, *bounds, self.close()))

    def _while(self, loop: While) -> None:
        effects, opened, line = effects_in(loop.head), self.open(loop.serial), self.line
        self.block(loop.head)
        condition, end = self.value(loop.condition), Label()
        count = len(opened.nodes)
        self.poll()
        self.block(loop.body)
        self.line = line
        nodes = self.close()[3:]
        if effects_of(loop).jumps or effects.sets.keys() - effects.declares:
            # The test of a `while` mustn't change variables. After a jump it would be skipped, and its values need
            # stand-ins.
            def leave() -> Node:
                return self.node(
                    "if",
                    None,
                    condition,
                    self.node("block", None),
                    self.node("jump", self.nodes[end], self.node("list", None)),
                )

            always = self.constant(BOOL, True)
            self.add(
                self.scope(
                    end,
                    lambda: self.node(
                        "while", None, always, self.node("block", None, *nodes[:count], leave(), *nodes[count:])
                    ),
                )
            )
            return
        test = self.node("field", count, self.node("list", None, *nodes[:count], condition)) if count else condition
        self.add(self.node("block", None, self.node("while", None, test, self.node("block", None, *nodes[count:]))))

    def statement(self, statement: Value) -> None:
        op, detail = statement.op, statement.detail
        if op == "declare":
            self.let(detail, self.constant(detail.type, 0))
        elif op == "get":
            self.let(statement, self.nodes[detail])
        elif op == "set":
            self.add(self.node("assign", None, self.nodes[detail], self.value(statement.args[0])))
        elif op == "jump":
            self.add(self.node("jump", self.nodes[detail], self.node("list", None)))
        elif op == "index" and detail is None:
            position, extent = statement.args
            self.let(
                statement,
                self.value(
                    self.b.pure("select", I64, (self.expansions.op("lt", position, extent), position, self.b.zero))
                ),
            )
        else:
            getattr(self, f"_{op}")(statement)


class KernelEmitter(Emitter):
    """Writes a kernel or a func. Its lines are all of one file, and `frit-lang` checks its indices."""

    def at(self, line: Line | None) -> None:
        self.line = line if line and line.file == self.line.file else self.line

    def operation(self, value: Value, operands: list[Node]) -> Node:
        # From these operators `frit-lang` learns which checks are needless, and what fits 32 bits.
        if value.op in ("lt", "eq") and value.args[0].type.is_integer:
            return self.node("operator", "<" if value.op == "lt" else "==", *operands)
        if value.op == "cast" and value.args[0].type.is_integer and value.type.kind in "iuf":
            return self.node("cast", value.type.code, *operands)
        if value.op == "primitive" and value.detail.startswith("fast::"):
            return self.node("builtin", value.detail, *operands)
        if value.op == "primitive" and value.detail == "quotient":
            return self.node("operator", "/", *operands)
        return super().operation(value, operands)

    def _element(self, place: tuple[Value, ...]) -> Node:
        root, offset, *strides = place[0].args
        if offset.detail != tuple(strides) or root not in self.nodes:
            raise refusal(
                "which array a variable is can't be decided as a kernel runs: choose by an index instead", self.line
            )
        subscripts = [self.node("cast", U64.code, self.value(subscript)) for subscript in place[1:]]
        return self.node("index", None, self.nodes[root], self.node("list", None, *subscripts))

    def _load(self, load: Value) -> None:
        self.let(load, self._element(load.args))

    def _store(self, store: Value) -> None:
        value = self.value(store.args[-1])
        self.add(self.node("assign", None, self._element(store.args[:-1]), value))

    def _builtin(self, call: Value) -> None:
        kind, *details = call.detail
        if kind == "atomic":
            operands = [self.value(arg) for arg in call.args[details[1] :]]
            self.let(call, self.node("method", details[0], self._element(call.args[: details[1]]), *operands))
        elif kind == "within":
            outside = self.node("cast", U64.code, self.value(self.b.not_(call.args[0])))
            self.let(call, self.node("index", None, self.node("list", None, self.constant(BOOL, True)), outside))
        elif kind == "print":
            self.add(self.node("print", details[0], *map(self.value, call.args)))
        elif kind == "local":
            self.let(call, self.node("local", tuple(details)))
        else:
            self.let(call, self.node("builtin", details[0], *map(self.value, call.args)))
