"""Compiles the pieces of a jitted function, with the requests that they make of the run."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from .. import _frit
from .compiling import compiling
from .emit import Emitter, Node
from .front.context import Context
from .ir.nodes import Cell, Failure, Value, effects_in
from .ir.signs import is_unsigned
from .ir.types import BOOL, F64, I64, U64, Type
from .loops.parallel import Piece
from .loops.roots import live_roots


class _PieceEmitter(Emitter):
    def __init__(self, b: Context, piece: Piece, name: str) -> None:
        self.scalars = [each.type.real for each in piece.parameters for _ in range(each.type.parts)]
        super().__init__(b, len(self.scalars))
        self.context, self.name = b, name
        self.is_on_host = piece.buffers is None
        self.buffers: dict[Any, int] = {(root, type): nth for nth, (root, type, _) in enumerate(piece.buffers or ())}
        self.requests: list[tuple[Any, ...]] = []
        self.objects: list[Any] = []
        self.words = 1
        ops = effects_in(piece.body).ops
        self.roots = {} if ops.isdisjoint(("allocate", "call")) else live_roots(piece.body)
        slot = 0
        for parameter in piece.parameters:
            self.nodes[parameter] = slot if parameter.type.parts == 1 else self.node("list", None, slot, slot + 1)
            slot += parameter.type.parts

    def _object(self, thing: Any) -> int:
        self.objects.append(thing)
        return len(self.objects) - 1

    def _form(self, form: Any) -> Any:
        if form[0] == "tuple":
            return "tuple", [self._form(item) for item in form[1]], self._object(form[2]) if form[2] else None
        return ("object", self._object(form[1])) if form[0] == "object" else form

    def _request(self, kind: str, request: tuple[Any, ...], operands: Sequence[Value], *more: Node) -> Node:
        self.requests.append(request)
        self.words = max(self.words, sum(each.type.parts for each in operands) + len(more))
        return self.node(kind, len(self.requests), *map(self.value, operands), *more)

    def _live(self, statement: Value) -> list[Node]:
        roots: list[Value | Cell] = self.roots[statement]
        return [self.constant(I64, len(roots)), *(self.nodes[root] for root in roots)]

    def operation(self, value: Value, operands: list[Node]) -> Node:
        first, last = value.args[0], value.args[-1]
        is_bounded = value.op in ("lt", "le") and last.type is F64 and last.op == "constant" and is_unsigned(last)
        if is_bounded and not self.is_on_host and is_unsigned(first):
            # Such floats are in the order of their bits, and a GPU has fewer units for `float64` than for integers.
            bits = (self.node("primitive", ("bits", U64.code), operand) for operand in operands)
            return self.node("element", (value.op, U64.code, BOOL.code), *bits)
        return super().operation(value, operands)

    def poll(self) -> None:
        if self.is_on_host:
            self.add(self.node("poll", None))

    def _access(self, place: tuple[Value, ...]) -> tuple[int, Node]:
        type: Type = place[0].type.real
        buffer = (
            self.buffers.setdefault(type, len(self.buffers))
            if self.is_on_host
            else self.buffers[place[0].args[0], type]
        )
        return buffer, self.value(self.expansions.index(place, self.is_on_host, self.innermost))

    def _load(self, load: Value) -> None:
        buffer, index = self._access(load.args)
        self.let(load, self.node("load", (buffer, load.type.code), index))

    def _store(self, store: Value) -> None:
        value = self.value(store.args[-1])
        self.add(self.node("store", *self._access(store.args[:-1]), value))

    def _unless(self, holds: Value, failure: Failure, words: Sequence[Value]) -> None:
        holds = self.expansions.expanded(holds, self.innermost) or holds
        if holds.op == "bitand" and self.is_on_host and len(words) <= 2:
            for part in holds.args:
                self._unless(part, failure, words)
            return
        request = "raise", self._object(failure.raiser), self._form(failure.form)
        self.add(self._request("check", request, [self.b.not_(holds), *words]))

    def _check(self, check: Value) -> None:
        self._unless(check.args[0], check.detail, check.args[1:])

    def _index(self, index: Value) -> None:
        raw, (position, extent) = self.expansions, index.args
        wrapped = raw.op("add", position, raw.op("bitand", raw.primitive("shift_right", position, 63), extent))
        self._unless(raw.op("lt", raw.unsigned(wrapped), raw.unsigned(extent)), index.detail, index.args)
        self.let(index, self.value(wrapped))

    def _return(self, statement: Value) -> None:
        form, is_ours = statement.detail
        self.add(self._request("leave", ("return", self._form(form), is_ours()), statement.args))

    def _allocate(self, statement: Value) -> None:
        type, is_on_host = statement.detail
        self.add(self._request("call", ("allocate", type.code, is_on_host), statement.args, *self._live(statement)))
        self.let(statement, self.node("answer", (0, I64.code)))

    def _call(self, statement: Value) -> None:
        call = statement.detail
        request = "call", self._object(call.function), self._form(call.arguments), self._form(call.result)
        self.add(self._request("call", request, statement.args, *self._live(statement)))
        self.words = max(self.words, _words_in(call.result))

    def _answer(self, answer: Value) -> None:
        self.let(answer, self.node("answer", (answer.detail[0], answer.type.code)))

    def _launch(self, launch: Value) -> None:
        b, name = self.context, self.name

        def compile() -> _frit.Code:
            with compiling():
                return _frit.Code(described(b, launch.detail(), f"{name}_line_{b.line.number}"), b.device)

        self.add(self._request("call", ("launch", self._object(compile)), launch.args))

    def _fetch(self, fetch: Value) -> None:
        self.add(self._request("call", ("fetch",), fetch.args))

    def _shuffle(self, shuffle: Value) -> None:
        self.let(shuffle, self.node("shuffle", (shuffle.type.code, shuffle.detail), self.value(shuffle.args[0])))

    def _any(self, statement: Value) -> None:
        self.let(statement, self.node("primitive", ("any", BOOL.code), self.value(statement.args[0])))

    def _lane(self, statement: Value) -> None:
        self.let(statement, self.node("primitive", (statement.op, I64.code)))

    _group = _lane


def _words_in(form: Any) -> int:
    if form[0] == "tuple":
        return sum(map(_words_in, form[1]))
    return 2 + 2 * form[2] if form[0] == "array" else 2


def described(b: Context, piece: Piece, name: str) -> SimpleNamespace:
    """A piece as `Code` takes it."""
    emitter = _PieceEmitter(b, piece, name)
    emitter.block(piece.body)
    buffers = [(type.code, is_written) for _, type, is_written in piece.buffers or ()]
    return SimpleNamespace(
        tree=emitter.tree(name, b.line.file),
        group_size=piece.group_size,
        sub_group_size=piece.lanes,
        buffers=[(type.code, True) for type in emitter.buffers] if emitter.is_on_host else buffers,
        scalars=[type.code for type in emitter.scalars],
        requests=emitter.requests,
        objects=tuple(emitter.objects),
        words=emitter.words,
        has_loops=not effects_in(piece.body).ops.isdisjoint(("for", "while", "launch", "fetch")),
    )
