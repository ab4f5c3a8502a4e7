"""What running a loop's turns side by side takes on any device: the right to, parts of reductions, and code of its
own."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ..front.context import Context
from ..ir.facts import no_facts
from ..ir.nodes import Block, Cell, For, Line, Memory, Reduction, Value, effects_of, operands, pinned_in, walk
from ..ir.rewriter import Rewriter
from ..ir.types import I64, Type


@dataclass
class Piece:
    """Code that is compiled by itself: a function's main code, or a loop of it."""

    body: Block
    parameters: list[Value]
    # The work-items of a sub-group, and of a work-group.
    lanes: int
    group_size: int
    # On a GPU, the root, the type and whether it is written, for each buffer.
    buffers: list[tuple[Value, Type, bool]] | None = None


class Scheduler(Rewriter):
    b: Context

    def __init__(self, b: Context, notes: dict[Line, str]) -> None:
        super().__init__(b)
        # How each of the user's loops runs.
        self.notes = notes
        # The cells of the floats that a `prange` around here reduces, which may be combined in any order.
        self.unordered: frozenset[Cell] = frozenset()

    def note(self, loop: For, text: str) -> None:
        if loop.kind != "array" and loop.counter.line:
            self.notes.setdefault(loop.counter.line, text)

    def obstacle(self, loop: For) -> str:
        """Why a loop's turns mustn't run side by side, if anything says so, errors aside."""
        if loop.reductions is None:
            return loop.reason
        for cell, op, _ in loop.reductions if loop.kind == "" else ():
            if cell.type.kind in "fc" and op in ("add", "mul") and not cell.is_fold and cell not in self.unordered:
                name = f"`{cell.name}`" if cell.name.isidentifier() else "a sum"
                return f"the floats of {name} are combined in order, unless it is a `prange`"
        return ""

    @staticmethod
    def must_stop_exactly(loop: For) -> bool:
        """Whether a loop may raise after writes that the caller can see, so that later turns mustn't have run by
        then."""
        effects = effects_of(loop)
        return (
            loop.kind == "" and "fails" in effects.ops and any(storage.detail.is_visible for storage in effects.stores)
        )

    def enter(self, loop: For) -> None:
        if loop.kind == "prange" and loop.reductions:
            self.unordered |= {each.cell for each in loop.reductions}

    # Reductions.

    def identity(self, reduction: Reduction) -> Value:
        b, type, op = self.b, reduction.cell.type, reduction.op
        if op in ("add", "bitor", "bitxor"):
            return b.number(type, complex(-0.0, -0.0) if type.kind in "fc" else 0)
        if op in ("mul", "bitand"):
            return b.number(type, 1 if op == "mul" else -1)
        is_least = op in ("minimum", "smaller")
        return b.constant(
            type, (math.inf if is_least else -math.inf) if type.kind == "f" else type.high if is_least else type.low
        )

    def partial_cells(self, reductions: Sequence[Reduction]) -> list[Cell]:
        """Has the copies of some cells start afresh."""
        cells = []
        for reduction in reductions:
            cell = self.names[reduction.cell] = self.b.declare(copy.copy(reduction.cell))
            cell.low, cell.high = cell.type.low, cell.type.high
            self.b.set(cell, self.identity(reduction))
            cells.append(cell)
        return cells

    def combined(self, reduction: Reduction, x: Value, y: Value) -> Value:
        b = self.b
        if reduction.is_checked:
            b.require(b.fits("add", x, y), OverflowError, "a sum of Python's integers needs more than 64 bits")
        return (
            b.pure(reduction.op, x.type, (x, y))
            if reduction.op in ("larger", "smaller")
            else b.element(reduction.op, x.type, x, y)
        )

    def across_lanes(self, reduction: Reduction, value: Value, lanes: int) -> Value:
        """The combination of a value in all lanes."""
        while (lanes := lanes // 2) > 0:
            value = self.combined(reduction, value, self.b.pin("shuffle", value.type, (value,), lanes))
        return self.b.pin("shuffle", value.type, (value,), 0)

    def vector(self, type: Type, root: Value, is_on_host: bool) -> Value:
        """The storage of a vector that only the schedule knows."""
        memory = Memory(frozenset([root.serial]), is_on_host=is_on_host)
        return self.b.pure("storage", type, (root, self.b.zero, self.b.integer(type.parts)), memory)

    def fold_parts(self, reductions: Sequence[Reduction], parts: Sequence[Value], count: Value) -> None:
        """Combines vectors of partial results into their cells, in order."""
        b = self.b

        def turn(nth: Value) -> None:
            for reduction, part in zip(reductions, parts, strict=True):
                cell = self.cell(reduction.cell)
                b.set(cell, self.combined(reduction, b.get(cell), b.load((part, nth))))

        if reductions:
            b.repeat(b.zero, count, turn)

    # Code of its own.

    def launch(
        self,
        loop: For,
        sizes: tuple[Value, Value],
        given: Sequence[Value],
        make: Callable[[Any, list[Value]], Piece],
        roots: Sequence[Value] = (),
    ) -> None:
        """Runs a piece that stands for a loop, which is made and compiled when it is first needed.

        `make` gets a scheduler that knows what the loop needs from outside, and parameters for the values that are
        `given`. `sizes` are the work-groups and their work. `roots` are those of a GPU's buffers."""
        b, effects = self.b, effects_of(loop)
        found: dict[Value, None] = {}
        seen: set[Value] = set()
        for statement in walk([loop]):
            for operand in operands(statement):
                pinned_in(operand, found, seen)
        outer = [value for value in found if value.serial < loop.serial]
        cells = [cell for cell in effects.gets if cell not in effects.sets and cell not in effects.declares]
        values = [*map(self.value, outer), *(b.get(self.cell(cell)) for cell in cells), *given]
        inner, line = self.fork(), b.line

        def piece() -> Piece:
            b.line = line
            with b.inside([], no_facts()):
                parameters = [b.parameter(old.type, (old.low, old.high)) for old in (*outer, *values[len(outer) :])]
                inner.values, inner.names = dict(zip(outer, parameters, strict=False)), {}
                inner.names |= {
                    cell: b.cell(value) for cell, value in zip(cells, parameters[len(outer) :], strict=False)
                }
                made = make(inner, parameters[len(values) - len(given) :])
                made.parameters = parameters
                return made

        b.pin("launch", I64, (*sizes, *roots, *values), piece)
