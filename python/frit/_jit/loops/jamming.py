"""Runs a few turns of an outer loop in one inner loop, where that one would wait for its own floats.

If the outer turns depend on each other, each runs a few steps behind the one before, as the distances of its accesses
ask."""

from ..ir.builder import may_share
from ..ir.facts import difference, form_of
from ..ir.nodes import For, Value, effects_of
from ..ir.rewriter import Rewriter
from . import registers
from .costs import waits_for_floats
from .dependence import accesses_in

# Enough chains of floats to hide most of their latency, and few enough for the registers.
ROWS = 4
_MOST_STATEMENTS = 24
_MOST_SKEW = 2


def latency_bound(outer: For) -> For | None:
    """The one loop in a loop, if it waits for its floats, can't fail, and has the same range in every turn."""
    inner = [each for each in outer.body if not isinstance(each, Value)]
    if (
        len(inner) != 1
        or not isinstance(loop := inner[0], For)
        or max(loop.start.newest, loop.stop.newest) >= outer.serial
    ):
        return None
    is_plain = effects_of(outer).ops <= {"load", "store", "get", "set", "declare", "for"}
    is_short = len(loop.body) + len(outer.body) <= _MOST_STATEMENTS
    return loop if is_plain and is_short and waits_for_floats(loop) else None


def _skew(copier: Rewriter, outer: For, inner: For) -> int | None:
    """The steps by which each row must follow the one before, if some number will do."""
    b, effects = copier.b, effects_of(outer)
    if any(cell not in effects.declares for cell in effects.sets):
        return None
    accesses, skew = accesses_in([outer], b.facts), 1
    for store in (each for each in accesses if each.is_store):
        for other in (each for each in accesses if may_share(b.facts, store.place[0], each.place[0])):
            if (
                other.place[0] is not store.place[0]
                or store.place[0].detail.repeats
                or inner.counter not in store.counters
                or inner.counter not in other.counters
            ):
                return None
            distances: dict[Value, int] = {}
            for x, y in zip(store.place[1:], other.place[1:], strict=True):
                own, gap = form_of(x), difference(x, y)
                moving = [term for term in own if term is not None and term.newest >= outer.serial]
                if (
                    len(gap) > 1
                    or len(moving) > 1
                    or (moving and (moving[0] not in store.counters or abs(own[moving[0]]) != 1))
                ):
                    return None
                distances |= {term: gap[None] * own[term] for term in moving}
            if len(distances) < 2:
                return None
            # The other access meets the store's element so many rows and steps later.
            rows, steps = distances[outer.counter], distances[inner.counter]
            rows, steps = (rows, steps) if rows > 0 else (-rows, -steps)
            skew = max(skew, -steps // rows + 1) if rows else skew
    return skew if skew <= _MOST_SKEW else None


def add_jammed(copier: Rewriter, outer: For, inner: For, start: Value, stop: Value, *, is_independent: bool) -> bool:
    """Adds a loop with its turns taken a few at a time, if they allow that."""
    b = copier.b
    is_free = is_independent and not outer.reductions
    skew = 0 if is_free else _skew(copier, outer, inner)
    if skew is None:
        return False
    at = outer.body.index(inner)
    low, high, lag = copier.value(inner.start), copier.value(inner.stop), skew * (ROWS - 1)
    is_wide = b.less(b.integer(lag), b.sub(high, low))
    groups = b.select(
        is_wide, b.quotient(b.element("maximum", start.type, b.sub(stop, start), b.zero), b.integer(ROWS)), b.zero
    )

    def plain() -> Rewriter:
        own = Rewriter(b)
        own.values, own.names = copier.values.copy(), copier.names.copy()
        return own

    def group(nth: Value) -> None:
        b.facts = b.facts.given(is_wide)
        rows = [plain() for _ in range(ROWS)]
        for row, own in enumerate(rows):
            own.values[outer.counter] = b.add(start, b.offset(b.mul(nth, b.integer(ROWS)), row))
            own.block(outer.body[:at])
            for step in range(lag - skew * row):
                own.fork().turn(inner, b.offset(low, step))

        def steady(step: Value) -> None:
            for row, own in enumerate(rows):
                own.fork().turn(inner, b.offset(step, -skew * row))

        registers.add_forwarding(b, b.loop(b.offset(low, lag), high, steady))
        for row, own in enumerate(rows):
            for step in range(-skew * row, 0):
                own.fork().turn(inner, b.offset(high, step))
            own.block(outer.body[at + 1 :])

    b.repeat(b.zero, groups, group, like=plain().entering(outer))
    b.add_structure(plain().copied(outer, b.add(start, b.mul(groups, b.integer(ROWS))), stop))
    return True
