"""Proves that the turns of a loop are independent. Whatever isn't proved here runs in order."""

from collections.abc import Iterator
from typing import NamedTuple

from ..ir.builder import Builder, Place, may_meet, may_share
from ..ir.facts import Facts, Form, difference, form_of, newest_in, plus
from ..ir.nodes import (
    Block,
    Cell,
    For,
    If,
    Reduction,
    Scope,
    Statement,
    Value,
    While,
    effects_of,
    ends,
    operands,
    pinned_in,
)
from ..ir.types import BOOL


class Access(NamedTuple):
    place: Place
    is_store: bool
    facts: Facts
    # The counters of the loops around it.
    counters: tuple[Value, ...]


def with_facts(
    block: Block, facts: Facts, counters: tuple[Value, ...] = ()
) -> Iterator[tuple[Statement, Facts, tuple[Value, ...]]]:
    """The statements at any depth, each with what holds before it and the counters around it."""
    for statement in block:
        yield statement, facts, counters
        if isinstance(statement, Value):
            if statement.op == "check":
                facts = facts.given(statement.args[0])
        elif isinstance(statement, For):
            inner = facts.within(statement.counter, statement.start, statement.stop)
            yield from with_facts(statement.body, inner, (*counters, statement.counter))
        elif isinstance(statement, If):
            for holds, side in zip((True, False), statement.blocks, strict=True):
                yield from with_facts(side, facts.given(statement.condition, holds), counters) if side else ()
            if ends(statement.then) != ends(statement.otherwise):
                facts = facts.given(statement.condition, ends(statement.otherwise))
        elif isinstance(statement, While):
            yield from with_facts(statement.head, facts, counters)
            yield from with_facts(statement.body, facts.given(statement.condition), counters)
        else:
            yield from with_facts(statement.body, facts, counters)


def accesses_in(block: Block, facts: Facts) -> list[Access]:
    return [
        Access(each.args[:-1] if each.op == "store" else each.args, each.op == "store", own, counters)
        for each, own, counters in with_facts(block, facts)
        if isinstance(each, Value) and each.op in ("load", "store")
    ]


def are_apart(facts: Facts, a: Access, b: Access, serial: int) -> bool:
    """Whether two accesses to one storage never meet, in whatever turns of the loops from a serial number on."""
    for x, y in zip(a.place[1:], b.place[1:], strict=True):
        for (low, own), (high, other) in (((x, a), (y, b)), ((y, b), (x, a))) if x is not y else ():
            tops = own.facts.upper_bounds(form_of(low), serial)
            bottoms = other.facts.lower_bounds(form_of(high), serial) if tops else []
            if any(facts.proves(plus(bottom, top, -1, -1)) for top in tops for bottom in bottoms):
                return True
    return False


def _pitch(term: Value, counter: Value) -> Value | int | None:
    """How far a term moves in a turn, if that is the same in all."""
    if term is counter:
        return 1
    if term.op == "product":
        for moving, fixed in (term.args, term.args[::-1]):
            own = form_of(moving)
            if (
                fixed.newest < counter.serial
                and own.get(counter) == 1
                and newest_in(plus(own, {counter: 1}, -1)) < counter.serial
            ):
                return fixed
    return None


def _keep_to_windows(facts: Facts, a: Access, b: Access, counter: Value) -> bool:
    """Whether along some axis both accesses stay within a window that each turn has to itself."""
    serial = counter.serial

    def is_kept(term: Value) -> bool:
        return _pitch(term, counter) is not None

    def fits(tops: list[Form], bottoms: list[Form]) -> set[tuple[Value, int]]:
        found = set()
        for top in tops:
            moving = [term for term in top if term is not None and term.newest >= serial]
            for bottom in bottoms if len(moving) == 1 else ():
                (term,) = moving
                width, pitch = plus(top, bottom, -1), _pitch(term, counter)
                room = plus({None: -1}, form_of(pitch) if isinstance(pitch, Value) else {None: 1}, abs(top[term]))
                if newest_in(width) < serial and facts.proves(plus(room, width, -1)):
                    found.add((term, top[term]))
        return found

    for x, y in zip(a.place[1:], b.place[1:], strict=True):
        if min(x.newest, y.newest) < serial:
            continue
        own, gap = form_of(x), difference(x, y)
        if counter in own and len(gap) == 1 and newest_in(plus(own, {counter: own[counter]}, -1)) < serial:
            if gap[None] == 0 or gap[None] % own[counter]:
                return True
            continue
        tops = [each.facts.upper_bounds(form_of(z), serial, is_kept) for each, z in ((a, x), (b, y))]
        bottoms = (
            [each.facts.lower_bounds(form_of(z), serial, is_kept) for each, z in ((a, x), (b, y))]
            if all(tops)
            else [[], []]
        )
        if fits(tops[0], bottoms[1]) & fits(tops[1], bottoms[0]):
            return True
    return False


def _shared_accesses(loop: For, facts: Facts) -> list[Access]:
    """Those to memory that the turns have in common."""

    def is_private(root: Value) -> bool:
        return root.op == "allocate" and root.serial > loop.serial

    return [each for each in accesses_in([loop], facts) if not is_private(each.place[0].args[0])]


def _conflict(loop: For, facts: Facts) -> bool:
    """Whether a turn may write an element that another accesses."""
    if not effects_of(loop).stores:
        return False
    accesses = _shared_accesses(loop, facts)
    for store in (each for each in accesses if each.is_store):
        storage = store.place[0]
        for other in accesses:
            if not may_share(facts, storage, other.place[0]):
                continue
            if other.place[0] is not storage or storage.newest >= loop.serial or storage.detail.repeats:
                return True
            if not (_keep_to_windows(facts, store, other, loop.counter) or are_apart(facts, store, other, loop.serial)):
                return True
    return False


def _accumulates(loop: For, facts: Facts) -> bool:
    """Whether turns that the user calls independent update an element that isn't plainly their own, as a histogram
    does."""
    accesses = _shared_accesses(loop, facts)
    loads = {each.place for each in accesses if not each.is_store}
    for store in (each for each in accesses if each.is_store):
        sources: dict[Value, None] = {}
        for part in store.place:
            pinned_in(part, sources, set())
        pending = [each for each in sources if each.serial >= loop.serial]
        for each in pending:
            more: dict[Value, None] = {}
            for arg in (each.detail,) if each.op == "counter" else each.args if each.op == "index" else ():
                pinned_in(arg, more, set())
            pending += [value for value in more if value.serial >= loop.serial and value not in pending]
        by_data = any(each.op not in ("counter", "index") for each in pending)
        is_own = _keep_to_windows(facts, store, store, loop.counter) or (loop.counter in pending and not by_data)
        is_updated = store.place in loads or any(
            load[0] is store.place[0] and may_meet(facts, load, store.place)
            for load in loads
            if loop.counter not in pending
        )
        if not is_own and is_updated:
            return True
    return False


class _Chain:
    """Follows one cell through a loop, to see whether the loop only combines values into it."""

    def __init__(self, cell: Cell, serial: int) -> None:
        self.cell, self.serial = cell, serial
        self.ops: set[str] = set()
        self.is_checked = False
        self._tainted: dict[Value, bool] = {}

    def is_tainted(self, value: Value) -> bool:
        """Whether a value depends on the cell's."""
        if value.newest < self.serial or value.is_pinned:
            return value.op == "get" and value.detail is self.cell and value.serial > self.serial
        if (known := self._tainted.get(value)) is None:
            known = self._tainted[value] = any(map(self.is_tainted, value.args))
        return known

    def combines(self, value: Value, current: Value | None) -> bool:
        """Whether a value is the cell's current one, combined with others."""
        op, args = value.op, value.args
        if value is current:
            return True
        if op == "constant" and value.type is BOOL:
            self.ops.add("bitor" if value.detail else "bitand")
            return True
        if op == "select":
            return not self.is_tainted(args[0]) and all(self.combines(arg, current) for arg in args[1:])
        tainted = [nth for nth, arg in enumerate(args) if self.is_tainted(arg)]
        if len(tainted) != 1 or value.is_pinned or (op == "sum" and value.detail[0][tainted[0]] != 1):
            return False
        if op in ("sub", "larger", "smaller") and tainted != [0]:
            return False
        self.ops.add("add" if op in ("sum", "sub") else "mul" if op == "product" else op)
        self.is_checked |= op == "product"
        return self.combines(args[tainted[0]], current)

    def follows(self, block: Block, current: Value | None) -> bool:
        for statement in block:
            if not isinstance(statement, Value):
                effects = effects_of(statement)
                changes = self.cell in effects.sets
                if any(map(self.is_tainted, operands(statement))):
                    return False
                inner = None if changes and not isinstance(statement, If | Scope) else current
                # The body of a `while` sees what its head has read.
                blocks = [statement.head + statement.body] if isinstance(statement, While) else statement.blocks
                if not all(self.follows(each, inner) for each in blocks):
                    return False
                current = None if changes else current
            elif statement.op == "get" and statement.detail is self.cell:
                current = statement
            elif statement.op == "set" and statement.detail is self.cell:
                if not self.combines(statement.args[0], current):
                    return False
                current = statement.args[0]
            elif statement.op == "check" and len(statement.args) == 1 and self._is_overflow(statement.args[0]):
                self.is_checked |= self.is_tainted(statement.args[0])
            elif any(map(self.is_tainted, statement.args)):
                return False
        return True

    def _is_overflow(self, condition: Value) -> bool:
        if condition.op == "bitor":
            return not self.is_tainted(condition.args[0]) and self._is_overflow(condition.args[1])
        return condition.op in ("add_fits", "sub_fits", "mul_fits")


_COMBINING = frozenset(["add", "mul", "minimum", "maximum", "larger", "smaller", "bitand", "bitor", "bitxor"])


def analyse(loop: For, facts: Facts) -> None:
    """Gives a loop its reductions if its turns are independent, and else the reason why not."""
    effects = effects_of(loop)
    loop.reductions, loop.reason, reductions = None, "", []
    if effects.jumps or "return" in effects.ops:
        loop.reason = "it may end early"
        return
    for cell in (cell for cell in effects.sets if cell not in effects.declares):
        chain = _Chain(cell, loop.serial)
        if (
            not chain.follows(loop.body, None)
            or len(chain.ops) != 1
            or not chain.ops <= _COMBINING
            or (chain.is_checked and chain.ops != {"add"})
        ):
            loop.reason = f"{f'`{cell.name}`' if cell.name else 'a value'} passes from turn to turn"
            return
        reductions.append(Reduction(cell, chain.ops.pop(), chain.is_checked))
    if loop.kind == "" and not effects.ops.isdisjoint(("call", "effect")):
        loop.reason = "it calls a library"
    elif loop.kind == "" and _conflict(loop, facts):
        loop.reason = "a turn may write what another accesses"
    elif loop.kind == "prange" and effects.stores and _accumulates(loop, facts):
        loop.reason = "several turns may update one element"
    else:
        loop.reductions = tuple(reductions)


def conditions_for_writing(b: Builder, block: Block) -> list[Value] | None:
    """What must hold for the loops of an array assignment to read no element that another turn writes, if anything will
    do."""
    serial = min(each.serial for each in block if isinstance(each, For))
    accesses = accesses_in(block, b.facts)
    store, conditions = next(each for each in accesses if each.is_store), []
    storage = store.place[0]
    for load in accesses:
        other = load.place[0]
        if load.is_store or not may_share(b.facts, storage, other):
            continue
        if other.args[0] is not storage.args[0]:
            conditions.append(b.not_(b.equal(other.args[0], storage.args[0])))
            continue
        if other is not storage or storage.detail.repeats:
            return None
        pairs = list(zip(store.place[1:], load.place[1:], strict=True))
        moving = [
            [term for term in form_of(x) if term is not None and term.newest >= serial] for x, y in pairs if x is y
        ]
        if all([counter] in moving for counter in store.counters) or are_apart(b.facts, store, load, serial):
            continue
        fixed = [b.not_(b.equal(x, y)) for x, y in pairs if x is not y and max(x.newest, y.newest) < serial]
        if not fixed:
            return None
        conditions.append(b.any(*fixed))
    return conditions
