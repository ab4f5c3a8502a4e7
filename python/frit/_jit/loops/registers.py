"""Keeps elements in registers through an innermost loop: one that every turn accesses, and one that the turn before has
stored."""

from collections.abc import Callable

from ..ir.builder import Builder, Place, may_meet, may_share
from ..ir.nodes import Block, Cell, Effects, For, Value, While, effects_of
from ..ir.rewriter import Rewriter
from .dependence import Access, accesses_in, are_apart


def _sure_to_run(block: Block) -> list[Value]:
    """The statements that run whenever a block does."""
    found = []
    for statement in block:
        if isinstance(statement, Value):
            if statement.op in ("check", "index", "jump", "return", "call"):
                break
            found.append(statement)
        elif (effects := effects_of(statement)).jumps or not effects.ops.isdisjoint(("fails", "return", "while")):
            break
    return found


def _place(statement: Value) -> Place:
    return statement.args[:-1] if statement.op == "store" else statement.args


class _InCells(Rewriter):
    def __init__(self, b: Builder) -> None:
        super().__init__(b)
        # The cell for some old places, and the stores that are made only after the loop.
        self.loaded: dict[Place, Cell] = {}
        self.stored: dict[Place, list[Cell]] = {}
        self.delayed: set[Place] = set()
        # Cells that are set at the end of a turn.
        self.later: list[tuple[Cell, Value]] = []

    def load(self, old: Value, place: Place) -> Value:
        return self.b.get(self.loaded[old.args]) if old.args in self.loaded else self.b.load(place)

    def store(self, old: Value, place: Place, value: Value) -> None:
        own = old.args[:-1]
        for cell in self.stored.get(own, ()):
            if self.loaded.get(own) is cell:
                self.b.set(cell, value)
            else:
                self.later.append((cell, value))
        if own not in self.delayed:
            self.b.store(place, value)

    def turn(self, old: For, counter: Value) -> None:
        super().turn(old, counter)
        for cell, value in self.later:
            self.b.set(cell, value)

    def entering(self, old: For | While) -> Effects:
        effects = super().entering(old)
        effects.sets |= {cell: None for cells in self.stored.values() for cell in cells}
        return effects


def fixed_places(b: Builder, loop: For | While) -> dict[Place, bool]:
    """The elements that each turn accesses and nothing else in the loop can be, and whether each is written."""
    effects = effects_of(loop)
    if not effects.ops.isdisjoint(("for", "call", "effect")):
        return {}
    first = _sure_to_run(loop.body if isinstance(loop, For) else loop.head)
    places = [_place(each) for each in first if each.op == "load" and all(x.newest < loop.serial for x in each.args)]
    accesses = accesses_in([loop], b.facts) if places else []
    found = {}
    for place in places:
        is_written = any(each.is_store and each.place == place for each in accesses)
        own = Access(place, is_written, b.facts, ())

        def interferes(other: Access) -> bool:
            if other.place == place or not (is_written or other.is_store) or not may_meet(b.facts, place, other.place):
                return False
            is_comparable = other.place[0] is place[0] and not place[0].detail.repeats
            return not (is_comparable and are_apart(b.facts, own, other, loop.serial))

        if not any(map(interferes, accesses)):
            found[place] = is_written
    return found


def with_fixed_places(
    b: Builder, loop: For | While, places: dict[Place, bool], add: Callable[[For | While], None]
) -> None:
    """Adds a loop in which some elements are cells."""
    effects, copier = effects_of(loop), _InCells(b)
    may_leave = bool(effects.jumps) or "return" in effects.ops

    def whole() -> None:
        for place, is_written in places.items():
            copier.loaded[place] = cell = b.cell(b.load(place), name="an element")
            copier.stored |= {place: [cell]} if is_written else {}
            if is_written and not may_leave and not ("fails" in effects.ops and place[0].detail.is_visible):
                copier.delayed.add(place)
        add(copier.copied(loop) if isinstance(loop, For) else copier.copied_while(loop))
        for place in (place for place in places if place in copier.delayed):
            b.store(place, b.get(copier.loaded[place]))

    b.branch(b.settled(b.less(loop.start, loop.stop)) if isinstance(loop, For) else b.true, whole)


def add_forwarding(b: Builder, loop: For) -> None:
    """Adds an innermost loop, in which a turn gets from a register what the one before has stored."""
    effects = effects_of(loop)
    first = (
        _sure_to_run(loop.body)
        if effects.stores and effects.ops.isdisjoint(("for", "while", "call", "effect", "scope"))
        else []
    )
    stores = [each for each in loop.body if isinstance(each, Value) and each.op == "store"]
    loads = [
        each.args for each in first if each.op == "load" and any(each.args[0] is store.args[0] for store in stores)
    ]
    if not loads or effects.jumps:
        b.add_structure(loop)
        return

    def at(place: Place, counter: Value) -> Place:
        shifted = Rewriter(b)
        shifted.values[loop.counter] = counter
        return tuple(map(shifted.value, place))

    written = [each.place for each in accesses_in(loop.body, b.facts) if each.is_store]

    def is_steady(place: Place) -> bool:
        return all(x.newest <= loop.serial for x in place)

    before, pairs = b.offset(loop.counter, -1), []
    for load in filter(is_steady, loads):
        source = next(
            (_place(each) for each in stores if is_steady(_place(each)) and at(_place(each), before) == load), None
        )
        if source is None or source == load or written.count(source) > 1 or load[0].detail.repeats:
            continue
        others = [place for place in written if may_share(b.facts, place[0], load[0])]
        in_reach = [*others, *(at(place, before) for place in others if place != source)]
        if all(map(is_steady, others)) and not any(may_meet(b.facts, place, load) for place in in_reach):
            pairs.append((load, source))
    if not pairs:
        b.add_structure(loop)
        return

    def whole() -> None:
        copier = _InCells(b)
        for load, source in pairs:
            copier.loaded[load] = cell = b.cell(b.load(at(load, loop.start)))
            copier.stored.setdefault(source, []).append(cell)
        b.add_structure(copier.copied(loop))

    b.branch(b.settled(b.less(loop.start, loop.stop)), whole)
