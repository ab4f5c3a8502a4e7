"""Decides how each loop runs on the host: on threads, in lanes, several rows at a time, or as it is."""

from ..front.context import Context
from ..ir.facts import form_of, no_facts
from ..ir.nodes import Block, For, Label, Line, Scope, Value, effects_of, pinned_in, walk
from ..ir.rewriter import Rewriter, without_dead_code
from ..ir.types import BOOL, I64
from . import jamming, registers
from .costs import Costs
from .parallel import Piece, Scheduler

# A loop is shared among threads from this much work on, which is a few times what a launch costs.
_LEAST_WORK = 1 << 16
# The runtime counts work in smaller units.
_WORK_UNIT = 16
# A loop with loops in it that could take the threads instead needs this many turns.
_LEAST_TURNS = 8
# The chunks of a loop depend on its length alone, so that its reductions don't depend on the threads.
_MOST_CHUNKS = 256
_LEAST_CHUNK_WORK = 1 << 13
# A body of up to this many statements has a second copy for the tail, and so needs no mask itself.
_MOST_DOUBLED = 24
_FEWEST_LANES = 8


def _lanes_for(block: Block, in_register: int) -> int:
    """The work-items for some code: as many as fill two registers."""
    accesses = (each for each in walk(block) if isinstance(each, Value) and each.op in ("load", "store", "get"))
    is_wide = any((each.type if each.op == "get" else each.args[0].type).real.size == 8 for each in accesses)
    return in_register if is_wide else 2 * in_register


def _can_replay(loop: For) -> bool:
    """Whether all that may fail comes first in a turn, so that turns in lanes can be taken back and made one by one."""
    has_changed = False
    for each in loop.body:
        if isinstance(each, Value):
            if has_changed and (each.op == "check" or (each.op == "index" and each.detail)):
                return False
            has_changed |= each.op == "store" or (each.op == "set" and each.detail not in effects_of(loop).declares)
        elif "fails" in (effects := effects_of(each)).ops:
            return False
        else:
            has_changed |= bool(effects.stores or effects.sets.keys() - effects_of(loop).declares)
    return True


class _Replaying(Rewriter):
    """Leaves the lanes where any of them would fail."""

    label: Label

    def _unless(self, holds: Value) -> None:
        b = self.b
        if (holds := b.settled(holds)) is not b.true:
            b.branch(b.pin("any", BOOL, (b.not_(holds),)), lambda: b.pin("jump", detail=self.label))

    def statement(self, old: Value) -> None:
        b = self.b
        if old.op == "check":
            self._unless(self.value(old.args[0]))
        elif old.op == "index" and old.detail:
            position, extent = map(self.value, old.args)
            self.values[old] = position = b.element(
                "add", I64, position, b.select(b.less(position, b.zero), extent, b.zero)
            )
            self._unless(b.all(b.less(position, extent), b.not_(b.less(position, b.zero))))
        else:
            super().statement(old)


class HostScheduler(Scheduler):
    def __init__(self, b: Context, notes: dict[Line, str], in_register: int, block: Block) -> None:
        super().__init__(b, notes)
        self.in_register, self.lanes = in_register, _lanes_for(block, in_register)
        self.costs = Costs(in_register)
        self.may_share_out = True

    def piece(self, parameters: list[Value]) -> Piece:
        """What has been written so far."""
        body = without_dead_code(self.b.block)
        has_lanes = any(isinstance(each, Value) and each.op in ("lane", "shuffle") for each in walk(body))
        lanes = self.lanes if has_lanes else _FEWEST_LANES
        return Piece(body, parameters, lanes, lanes)

    def _may_take_lanes(self, loop: For) -> bool:
        is_plain = effects_of(loop).ops.isdisjoint(("allocate", "call"))
        return is_plain and not self.obstacle(loop) and (not self.must_stop_exactly(loop) or _can_replay(loop))

    def _may_take_threads(self, loop: For) -> bool:
        return not self.obstacle(loop) and not self.must_stop_exactly(loop)

    def loop(self, old: For) -> None:
        b, unordered = self.b, self.unordered
        self.enter(old)
        if (flat := self._flattened(old)) is not None:
            old = flat
        start, stop = self.value(old.start), self.value(old.stop)
        if self.may_share_out and self._may_take_threads(old):
            count = b.element("maximum", I64, b.element("sub", I64, stop, start), b.zero)
            each = self.value(self.costs.work(b, old, self._may_take_lanes))
            work = b.element("mul", I64, count, each)
            has_others = any(isinstance(inner, For) and self._may_take_threads(inner) for inner in walk(old.body))
            is_long = b.less(b.integer(_LEAST_TURNS - 1 if has_others else 1), count)
            is_shared = b.all(b.less(b.integer(_LEAST_WORK), work), is_long)
            if is_shared is not b.false:
                self.note(old, "on threads, and in lanes" if self._takes_lanes(old) else "on threads")
            # Inner loops take the threads only where this one is too short to.
            here = self.fork()
            here.may_share_out = has_others and (is_long is not b.true) and b.settled(is_long) is not b.true
            b.branch(
                is_shared,
                lambda: self._share_out(old, start, count, each, work),
                lambda: here._on_one_thread(old, start, stop),
            )
        else:
            self._on_one_thread(old, start, stop)
        self.unordered = unordered

    def _takes_lanes(self, loop: For) -> bool:
        return self._may_take_lanes(loop) and self.costs.best(loop, self._may_take_lanes)[1]

    def _on_one_thread(self, old: For, start: Value, stop: Value) -> None:
        b = self.b
        if self._takes_lanes(old):
            self.note(old, "in lanes")
            self._in_lanes(old, start, stop)
            return
        inner = jamming.latency_bound(old)
        if (
            inner
            and not self._takes_lanes(inner)
            and jamming.add_jammed(self, old, inner, start, stop, is_independent=self._may_take_threads(old))
        ):
            self.note(old, "several turns at a time")
            return
        reason = self.obstacle(old) or (
            "a turn may raise after others have written" if self.must_stop_exactly(old) else ""
        )
        self.note(old, f"in order: {reason}" if reason else "in order")
        if b.less(start, stop) is not b.false:
            registers.add_forwarding(b, self.copied(old, start, stop))

    def _flattened(self, outer: For) -> For | None:
        """One loop for a short one in another, if together they only go through memory in order."""
        b, inner = self.b, outer.body[0] if len(outer.body) == 1 else None
        if (
            not isinstance(inner, For)
            or (outer.kind, inner.kind) != ("array", "array")
            or inner.stop.newest >= outer.serial
        ):
            return None
        inner = self._flattened(inner) or inner
        if (
            inner.reductions is None
            or not all(isinstance(each, Value) for each in inner.body)
            or (inner.stop.high > 4 * self.lanes and inner.stop.op == "constant")
        ):
            return None
        for each in inner.body:
            assert isinstance(each, Value)
            is_access = each.op in ("load", "store")
            count = len(each.args[0].args) - 1 if is_access else 0
            used: dict[Value, None] = {}
            for value in each.args[count:]:
                pinned_in(value, used, set())
            if outer.counter in used or inner.counter in used:
                return None
            steps = {outer.counter: b.zero, inner.counter: b.zero}
            for subscript, stride in zip(each.args[1:count], each.args[0].args[2:], strict=True) if is_access else ():
                for term, factor in form_of(subscript).items():
                    if term in steps:
                        steps[term] = b.add(steps[term], b.mul(b.integer(factor), stride))
                    elif term is not None and term.newest >= outer.serial:
                        return None
            if steps[outer.counter] is not b.mul(steps[inner.counter], inner.stop):
                return None
        copier = Rewriter(b)
        copier.values[outer.counter] = b.zero
        with b.inside([], no_facts()):
            return copier.copied(inner, b.zero, b.mul(outer.stop, inner.stop))

    def _share_out(self, old: For, start: Value, count: Value, each: Value, work: Value) -> None:
        b, reductions = self.b, old.reductions or ()
        grain = b.integer(
            self.lanes * 2 if self._takes_lanes(old) else jamming.ROWS if jamming.latency_bound(old) else 1
        )
        least = b.quotient(b.integer(_LEAST_CHUNK_WORK), b.element("maximum", I64, each, b.one))
        size = b.element("maximum", I64, b.quotient(count, b.integer(_MOST_CHUNKS)), least)
        chunk = b.mul(b.offset(b.quotient(size, grain), 1), grain)
        groups = b.offset(b.quotient(b.offset(count, -1), chunk), 1)
        roots = [b.pin("allocate", I64, (groups,), (reduction.cell.type, True)) for reduction in reductions]

        def make(inner: HostScheduler, given: list[Value]) -> Piece:
            inner.may_share_out, (chunk, *roots) = False, given
            group = b.pin("group", I64, span=(0, _MOST_CHUNKS))
            first = b.add(inner.value(old.start), b.mul(group, chunk))
            cells = inner.partial_cells(reductions)
            inner._on_one_thread(
                old, first, b.add(first, b.element("minimum", I64, chunk, b.sub(inner.value(old.stop), first)))
            )
            for cell, root in zip(cells, roots, strict=True):
                b.store((inner.vector(cell.type, root, True), group), b.get(cell))
            return inner.piece([])

        self.launch(old, (groups, b.element("mul", I64, work, b.integer(_WORK_UNIT))), [chunk, *roots], make)
        self.fold_parts(
            reductions,
            [self.vector(each.cell.type, root, True) for each, root in zip(reductions, roots, strict=True)],
            groups,
        )

    def _in_lanes(self, old: For, start: Value, stop: Value) -> None:
        b, width, reductions = self.b, self.b.integer(self.lanes), old.reductions or ()
        outer = self.fork()
        cells = outer.partial_cells(reductions)
        effects = outer.entering(old)
        is_replayed = (
            "fails" in effects_of(old).ops
            and _can_replay(old)
            and (self.must_stop_exactly(old) or "for" not in effects_of(old).ops)
        )
        lane = b.pin("lane", I64, span=(0, self.lanes - 1))
        count = b.element("maximum", I64, b.sub(stop, start), b.zero)
        whole = b.quotient(count, width)

        def first_of(nth: Value) -> Value:
            return b.add(start, b.mul(nth, width))

        def turn(nth: Value, copier: Rewriter) -> None:
            copier.values, copier.names = outer.values.copy(), outer.names.copy()
            copier.turn(old, b.add(first_of(nth), lane))

        def masked(nth: Value) -> None:
            b.branch(b.less(b.add(first_of(nth), lane), stop), lambda: turn(nth, Rewriter(b)))

        if is_replayed:
            copier, done = _Replaying(b), b.cell(b.zero)
            copier.label, effects.sets[done] = Label(), None

            def counted_turn(nth: Value) -> None:
                turn(nth, copier)
                b.set(done, b.offset(nth, 1))

            with b.inside() as block:
                b.repeat(b.zero, whole, counted_turn, "lanes", effects)
            b.add_structure(Scope(copier.label, block))
        elif len(old.body) <= _MOST_DOUBLED and all(isinstance(each, Value) for each in old.body):
            b.repeat(b.zero, whole, lambda nth: turn(nth, Rewriter(b)), "lanes", effects)
            masked(whole)
        else:
            b.repeat(b.zero, b.quotient(b.offset(count, self.lanes - 1), width), masked, "lanes", effects)
        # What lanes have loaded or stored is theirs alone.
        b.available = {}
        for reduction, cell in zip(reductions, cells, strict=True):
            total, own = self.across_lanes(reduction, b.get(cell), self.lanes), self.cell(reduction.cell)
            b.set(own, self.combined(reduction, b.get(own), total))
        if is_replayed:
            rest = Rewriter(b)
            rest.values, rest.names = self.values.copy(), self.names.copy()
            b.add_structure(rest.copied(old, first_of(b.get(done, (0, whole.high))), stop))
