"""Shares the turns of a nest of independent loops out among a GPU's work-items.

The last loop's turns are the nest's *columns*, and those of the others its *rows*. Neighbouring work-items take
neighbouring columns, or rows if memory is then accessed more closely."""

from collections.abc import Callable, Sequence

from ..ir.builder import Builder, Place
from ..ir.nodes import For, Value, effects_of, walk
from ..ir.rewriter import Rewriter
from ..ir.types import I64, U64
from .costs import stride, varying_in

# A work-item of a short, straight body takes several turns, so that so many bytes of each array are on their way at
# once.
_BYTES_IN_FLIGHT = 16
_MOST_UNROLLED_STATEMENTS = 16
# With this stride or more, each work-item's access is one of its own.
_FAR = 8


def _accesses(loop: For) -> list[Place]:
    found = (each for each in walk(loop.body) if isinstance(each, Value) and each.op in ("load", "store"))
    return [each.args[: len(each.args[0].args) - 1] for each in found]


def _spread(loop: For, places: list[Place]) -> int:
    """How far apart the accesses of a loop's neighbouring turns are, in all."""
    is_varying = varying_in(loop)
    steps = (stride(place, loop.counter, is_varying) for place in places)
    return sum(_FAR if step is None else min(abs(step), _FAR) for step in steps)


class _Guarded(Rewriter):
    """Copies a turn that may be one too many, and then only loads."""

    is_real: Value

    def store(self, old: Value, place: Place, value: Value) -> None:
        self.b.branch(self.is_real, lambda: self.b.store(place, value))


class Sharing:
    """With `most_items`, which a reduction has, each work-item takes as many turns as it must."""

    def __init__(self, b: Builder, nest: list[For], most_items: int | None, lanes: int) -> None:
        self.b, self.nest, self.most_items, self.lanes = b, nest, most_items, lanes
        # In the kernel, that of each divisor.
        self.reciprocals: dict[Value, Value] = {}
        places, last = _accesses(nest[-1]), nest[-1]
        self.is_along_rows = len(nest) == 2 and _spread(nest[0], places) < _spread(last, places)
        is_straight = effects_of(last).ops <= {"load", "store"} and len(last.body) <= _MOST_UNROLLED_STATEMENTS
        widest = max((place[0].type.size for place in places), default=_BYTES_IN_FLIGHT)
        self.turns = _BYTES_IN_FLIGHT // max(widest, 4) if is_straight and not most_items else 1

    def sides(self, counts: Sequence[Value]) -> tuple[Value, Value]:
        """How many rows and columns have work-items of their own."""
        b, rows, columns = self.b, self.b.product(counts[:-1]), counts[-1]
        if not self.most_items:
            return rows, columns
        most = b.integer(self.most_items)

        def left_by(count: Value) -> Value:
            return b.quotient(most, b.element("maximum", I64, count, b.one))

        if self.is_along_rows:
            rows = b.element("minimum", I64, rows, most)
            return rows, b.element("minimum", I64, columns, left_by(rows))
        columns = b.element("minimum", I64, columns, b.element("maximum", I64, left_by(rows), b.integer(self.lanes)))
        return b.element("minimum", I64, rows, left_by(columns)), columns

    def divisors(self, counts: Sequence[Value], sides: Sequence[Value]) -> list[Value]:
        """What a work-item divides by to find its turns."""
        return [sides[0 if self.is_along_rows else 1], *counts[1:-1]] if len(self.nest) > 1 else []

    def reciprocal(self, divisor: Value) -> Value:
        """`(2^64 - 1) // divisor`, which the host computes, since a GPU takes seventy instructions to divide."""
        b = self.b
        operands = b.constant(U64, U64.high), b.cast(b.element("maximum", I64, divisor, b.one), U64)
        return b.pure("primitive", U64, operands, "quotient")

    def _divided(self, x: Value, divisor: Value) -> tuple[Value, Value]:
        """The quotient and the remainder. They are terms of their own, so that no index works them out again."""
        b = self.b
        if divisor.low == divisor.high:
            return b.quotient(x, b.integer(max(divisor.low, 1))), b.modulo(x, b.integer(max(divisor.low, 1)))
        # This is the quotient, or one less.
        estimate = b.cast(b.pure("primitive", U64, (b.cast(x, U64), self.reciprocals[divisor]), "product_high"), I64)
        rest = b.pure("sub", I64, (x, b.pure("mul", I64, (estimate, divisor))))
        is_exact = b.less(rest, divisor)
        quotient = b.pure("select", I64, (is_exact, estimate, b.pure("add", I64, (estimate, b.one))), None, (0, x.high))
        less = b.pure("sub", I64, (rest, divisor))
        return quotient, b.pure("select", I64, (is_exact, rest, less), None, (0, max(divisor.high - 1, 0)))

    def _position(self, item: Value, sides: Sequence[Value]) -> tuple[Value, Value]:
        """A work-item's first row and column."""
        if len(self.nest) == 1:
            return self.b.zero, item
        return self._divided(item, sides[0])[::-1] if self.is_along_rows else self._divided(item, sides[1])

    def _enter_row(self, copier: Rewriter, counts: Sequence[Value], row: Value) -> None:
        b, counters = self.b, []
        for count in reversed(counts[1:-1]):
            row, counter = self._divided(row, count)
            counters.append(counter)
        for loop, counter in zip(self.nest[:-1], [row, *reversed(counters)], strict=False):
            copier.values[loop.counter] = b.add(copier.value(loop.start), counter)
            copier.block(loop.body[:-1])

    def write(self, copier: Rewriter, counts: Sequence[Value], sides: Sequence[Value], item: Value, step: int) -> None:
        """Writes a work-item's turns. If it has several and no reduction, they are those of items so far apart."""
        b, last, items = self.b, self.nest[-1], self.b.product(sides)

        def every(nth: int, count: Value, body: Callable[[Value], None]) -> None:
            first = self._position(item, sides)[nth]
            if not self.most_items or count is b.one:
                body(first)
            else:
                turns = b.offset(b.quotient(b.offset(b.sub(count, first), -1), sides[nth]), 1)
                b.repeat(b.zero, turns, lambda turn: body(b.add(first, b.mul(turn, sides[nth]))))

        def row(number: Value) -> None:
            self._enter_row(copier, counts, number)
            every(1, counts[-1], lambda column: copier.turn(last, b.add(copier.value(last.start), column)))

        def interleaved() -> None:
            copies = [_Guarded(b) for _ in range(self.turns)]
            for nth, copy in enumerate(copies):
                own = b.offset(item, nth * step)
                copy.values, copy.names = copier.values.copy(), copier.names
                copy.is_real = b.settled(b.less(own, items))
                row, column = self._position(b.select(copy.is_real, own, item), sides)
                self._enter_row(copy, counts, row)
                copy.values[last.counter] = b.add(copier.value(last.start), column)
            for statement in last.body:
                for copy in copies:
                    copy.block([statement])

        b.branch(b.less(item, items), interleaved if self.turns > 1 else lambda: every(0, b.product(counts[:-1]), row))
