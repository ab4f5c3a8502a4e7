"""Makes one loop nest of consecutive array operations on the same shape and memory, which is then read once."""

from collections.abc import Iterable
from typing import NamedTuple

from ..ir.builder import Builder, may_share
from ..ir.facts import no_facts
from ..ir.nodes import Block, Effects, For, Statement, Value, effects_in, effects_of, ends, operands, pinned_in, walk
from ..ir.rewriter import Rewriter

# With more loads and stores, a loop would lack registers and prefetchers.
_MOST_ACCESSES = 24


class _Group(NamedTuple):
    """Some nests, and the statements between them, which move before or after all."""

    before: Block
    nests: list[list[For]]
    after: Block
    end: int


def _nest(statement: Statement) -> list[For]:
    """The loops of an array operation that can't fail, if that is what a statement is."""
    if not isinstance(statement, For) or statement.kind != "array":
        return []
    if not effects_of(statement).ops <= {"load", "store", "get", "set", "declare", "for"}:
        return []
    inner = _nest(statement.body[0]) if len(statement.body) == 1 else []
    return [statement, *inner]


def _accesses(nest: list[For]) -> list[Value]:
    return [each for each in walk(nest[-1].body) if isinstance(each, Value) and each.op in ("load", "store")]


def _may_join(b: Builder, earlier: list[For], later: list[For]) -> bool:
    """Whether each turn of a nest may come right after the same turn of an earlier one."""
    if [(each.start, each.stop) for each in earlier] != [(each.start, each.stop) for each in later]:
        return False
    first, second = effects_of(earlier[0]), effects_of(later[0])
    if first.sets.keys() & (second.gets | second.sets).keys() or second.sets.keys() & first.gets.keys():
        return False
    renamed = Rewriter(b)
    renamed.values = {own.counter: other.counter for own, other in zip(later, earlier, strict=True)}
    counters = {each.counter for each in earlier}
    for one in _accesses(earlier):
        for other in _accesses(later):
            if one.op == other.op == "load" or not may_share(no_facts(), one.args[0], other.args[0]):
                continue
            storage, *subscripts = place = one.args[: len(one.args[0].args) - 1]
            # An array operation stores each element once, so one place means one turn.
            sources = _pinned(subscripts)
            is_own = counters <= sources and all(x in counters or x.serial < earlier[0].serial for x in sources)
            if storage.detail.repeats or not is_own or place != tuple(map(renamed.value, other.args[: len(place)])):
                return False
    return True


def _pinned(values: Iterable[Value]) -> set[Value]:
    found: dict[Value, None] = {}
    seen: set[Value] = set()
    for value in values:
        pinned_in(value, found, seen)
    return set(found)


def _may_precede(statement: Value, effects: Effects) -> bool:
    if statement.op in ("get", "set"):
        return statement.detail not in effects.sets and (statement.op == "get" or statement.detail not in effects.gets)
    if statement.op == "load":
        return not any(may_share(no_facts(), statement.args[0], storage) for storage in effects.stores)
    if statement.op in ("check", "index"):
        return not any(storage.detail.is_visible for storage in effects.stores)
    return statement.op in ("declare", "allocate")


def _group_from(b: Builder, block: Block, start: int) -> _Group:
    group = _Group([], [_nest(block[start])], [], start + 1)
    before: Block = []
    after: Block = []
    for nth in range(start + 1, len(block)):
        statement, effects = block[nth], effects_in([nest[0] for nest in group.nests])
        if after and any(not _pinned(operands(each)).isdisjoint(after) for each in walk([statement])):
            break
        if isinstance(statement, Value):
            if statement.op == "set" and any(getattr(each, "detail", None) is statement.detail for each in after):
                break
            if _may_precede(statement, effects):
                before.append(statement)
            elif statement.op == "get":
                after.append(statement)
            else:
                break
            continue
        if not (nest := _nest(statement)):
            break
        known, own = [each for earlier in group.nests for each in _accesses(earlier)], _accesses(nest)
        gains = not {each.args[0] for each in known}.isdisjoint(each.args[0] for each in own)
        if not gains or len(known) + len(own) > _MOST_ACCESSES or not all(_may_join(b, x, nest) for x in group.nests):
            break
        group = _Group(before.copy(), [*group.nests, nest], after.copy(), nth + 1)
    return group


class Fuser(Rewriter):
    """It has nothing to do unless it has found `groups`."""

    def __init__(self, b: Builder, body: Block) -> None:
        super().__init__(b)
        # By the identity of their block, and their place there.
        self.groups: dict[tuple[int, int], _Group] = {}
        for block in (body, *(inner for each in walk(body) if not isinstance(each, Value) for inner in each.blocks)):
            end = 0
            for nth, statement in enumerate(block):
                if nth >= end and _nest(statement) and len((group := _group_from(b, block, nth)).nests) > 1:
                    self.groups[id(block), nth], end = group, group.end

    def block(self, block: Block) -> None:
        nth = 0
        while nth < len(block) and not (nth and ends(self.b.block)):
            if (group := self.groups.get((id(block), nth))) is None:
                super().block([block[nth]])
                nth += 1
                continue
            super().block(group.before)
            if not ends(self.b.block):
                self._together(group.nests)
                super().block(group.after)
            nth = group.end

    def _together(self, nests: list[list[For]]) -> None:
        def turn(counter: Value) -> None:
            self.values |= {nest[0].counter: counter for nest in nests}
            if len(nests[0]) > 1:
                self._together([nest[1:] for nest in nests])
            else:
                for (loop,) in nests:
                    self.block(loop.body)

        first = nests[0][0]
        self.b.line = first.counter.line or self.b.line
        self.b.repeat(self.value(first.start), self.value(first.stop), turn, "array")
