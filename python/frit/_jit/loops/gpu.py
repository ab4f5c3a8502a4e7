"""Decides how each loop runs where the arrays are on a GPU. The function's own code stays on the host, and launches
kernels."""

from collections.abc import Sequence
from typing import Any

from ..front.context import Context
from ..ir.builder import Place
from ..ir.nodes import For, Line, Reduction, Statement, Value, While, effects_of, walk
from ..ir.rewriter import Rewriter, without_dead_code
from ..ir.types import I64
from .parallel import Piece, Scheduler
from .sharing import Sharing

_GROUP_SIZE = 128
# The work-items of a reduction, each of which takes many turns: a few times as many as a large GPU holds at once.
_REDUCING_ITEMS = 1 << 20
# The host combines so many partial results sooner than another kernel would.
_MOST_FETCHED = 1 << 12


class NeedsHostError(Exception):
    """A function has a loop that a GPU can't run."""


def _storages(loop: For | While) -> dict[Value, bool]:
    """Those on the GPU that a loop accesses, and whether each is written."""
    accesses = (each for each in walk([loop]) if isinstance(each, Value) and each.op in ("load", "store"))
    return {
        each.args[0]: each.args[0] in effects_of(loop).stores for each in accesses if not each.args[0].detail.is_on_host
    }


class GpuScheduler(Scheduler):
    def __init__(self, b: Context, notes: dict[Line, str], widths: list[int], group_size: int) -> None:
        super().__init__(b, notes)
        self.lanes = 32 if 32 in widths else widths[-1]
        self.group_size = min(_GROUP_SIZE, group_size)

    def _fetched(self, storage: Value, first: Value, count: Value) -> Value:
        """A vector on the host with elements of a storage, from an index on."""
        b, type = self.b, storage.type
        root = b.pin("allocate", I64, (count,), (type, True))
        b.pin(
            "fetch",
            I64,
            (storage.args[0], b.mul(first, b.integer(type.real.size)), b.mul(count, b.integer(type.size)), root),
        )
        return self.vector(type, root, True)

    def load(self, old: Value, place: Place) -> Value:
        b, (storage, *subscripts) = self.b, place
        if storage.detail.is_on_host or place in b.available:
            return b.load(place)
        index = storage.args[1]
        for subscript, stride in zip(subscripts, storage.args[2:], strict=True):
            index = b.add(index, b.mul(subscript, stride))
        return b.load((self._fetched(storage, index, b.one), b.zero))

    def store(self, old: Value, place: Place, value: Value) -> None:
        b = self.b
        if place[0].detail.is_on_host:
            b.store(place, value)
            return
        single = b.loop(b.zero, b.one, lambda _: b.store(place, value), "array")
        single.reductions = ()
        GpuScheduler(b, self.notes, [self.lanes], self.group_size)._launch(single)

    def _hindrance(self, loop: For) -> str:
        effects = effects_of(loop)
        if not effects.ops.isdisjoint(("allocate", "call")):
            return self.obstacle(loop) or "it makes arrays whose shapes aren't small constants, or calls a library"
        if any(storage.args[0].newest >= loop.serial for storage in _storages(loop)):
            return self.obstacle(loop) or "which array it accesses changes from turn to turn"
        return self.obstacle(loop) or (
            "a turn may raise after others have written, and it isn't a `prange`" * self.must_stop_exactly(loop)
        )

    def _has_work_for_gpu(self, loop: For | While) -> bool:
        def is_launched(each: Statement) -> bool:
            return isinstance(each, For) and each is not loop and not self._hindrance(each) and bool(_storages(each))

        return "call" in effects_of(loop).ops or any(map(is_launched, walk([loop])))

    def loop(self, old: For) -> None:
        unordered, reason = self.unordered, self._hindrance(old)
        self.enter(old)
        if not reason and (old.kind == "prange" or _storages(old)):
            self.note(old, "on the GPU")
            self._launch(old)
        elif _storages(old) and (old.kind == "prange" or not self._has_work_for_gpu(old)):
            raise NeedsHostError(f"the loop at {old.counter.line} can't run on a GPU, since {reason}")
        else:
            self.note(old, f"in order, on the host{': ' * bool(reason)}{reason}")
            super().loop(old)
        self.unordered = unordered

    def while_loop(self, old: While) -> None:
        if _storages(old) and not self._has_work_for_gpu(old):
            raise NeedsHostError(f"a `while` near {self.b.line} goes through elements in order, which a GPU can't")
        super().while_loop(old)

    def _nest(self, outer: For) -> list[For]:
        """The loops whose turns become work-items together: each is last in the one before, after loads at most."""
        nest = [outer]
        while nest[-1].body and isinstance(inner := nest[-1].body[-1], For):
            is_first = all(isinstance(each, Value) and each.op == "load" for each in nest[-1].body[:-1])
            is_regular = max(inner.start.newest, inner.stop.newest) < outer.serial
            self.enter(nest[-1])
            is_free = not self.obstacle(inner) and not self.must_stop_exactly(inner)
            if not (is_first and is_regular and is_free):
                break
            nest.append(inner)
        return nest

    def _launch(self, old: For, most_items: int = _REDUCING_ITEMS) -> None:
        b, nest, reductions = self.b, self._nest(old), old.reductions or ()
        sharing = Sharing(b, nest, most_items if reductions else None, self.lanes)
        spans = (b.sub(self.value(each.stop), self.value(each.start)) for each in nest)
        counts = [b.element("maximum", I64, span, b.zero) for span in spans]
        sides, in_group = sharing.sides(counts), self.group_size * sharing.turns
        groups = b.quotient(b.offset(b.product(sides), in_group - 1), b.integer(in_group))
        # An exit would leave the others of its sub-group waiting, on a device that emulates shuffles.
        is_shuffled = "fails" not in effects_of(old).ops and not any(each.is_checked for each in reductions)
        count = b.mul(groups, b.integer(self.group_size // self.lanes if is_shuffled else self.group_size))
        parts = [b.pin("allocate", I64, (count,), (each.cell.type, False)) for each in reductions]
        buffers: dict[Any, bool] = {}
        for storage, is_written in _storages(old).items():
            key = storage.args[0], storage.type.real
            buffers[key] = is_written or buffers.get(key, False)

        def make(inner: GpuScheduler, given: list[Value]) -> Piece:
            group = b.pin("group", I64, span=(0, (1 << 31) - 1))
            lane = b.pin("lane", I64, span=(0, self.group_size - 1))
            item = b.add(b.mul(group, b.integer(in_group)), lane)
            roots = [b.parameter(I64) for _ in reductions]
            cells = inner.partial_cells(reductions)
            copier = Rewriter(b)
            copier.values, copier.names = inner.values, inner.names
            own_sides, own_counts, reciprocals = given[:2], given[2 : 2 + len(nest)], given[2 + len(nest) :]
            sharing.reciprocals = dict(zip(sharing.divisors(own_counts, own_sides), reciprocals, strict=True))
            sharing.write(copier, own_counts, own_sides, item, self.group_size)
            for reduction, cell, root in zip(reductions, cells, roots, strict=True):
                part, value = inner.vector(cell.type, root, False), b.get(cell)
                if is_shuffled:
                    value, width = inner.across_lanes(reduction, value, self.lanes), b.integer(self.lanes)
                    is_first = b.equal(b.modulo(lane, width), b.zero)
                    b.branch(is_first, lambda: b.store((part, b.quotient(item, width)), value))
                else:
                    b.store((part, item), value)
            own = [(copier.value(root), type, is_written) for (root, type), is_written in buffers.items()]
            own += [(root, cell.type.real, True) for root, cell in zip(roots, cells, strict=True)]
            return Piece(without_dead_code(b.block), [], self.lanes, self.group_size, own)

        roots = [self.value(root) for root, _ in buffers]
        self.launch(
            old,
            (groups, b.zero),
            [*sides, *counts, *map(sharing.reciprocal, sharing.divisors(counts, sides))],
            make,
            [*roots, *parts],
        )
        if reductions:
            vectors = [self.vector(each.cell.type, root, False) for each, root in zip(reductions, parts, strict=True)]
            is_few = b.true if most_items <= _MOST_FETCHED else b.less(count, b.integer(_MOST_FETCHED + 1))
            b.branch(
                is_few,
                lambda: self.fold_parts(reductions, [self._fetched(part, b.zero, count) for part in vectors], count),
                lambda: self._fold_there(reductions, vectors, count),
            )

    def _fold_there(self, reductions: Sequence[Reduction], parts: list[Value], count: Value) -> None:
        """Combines many partial results into their cells, with one more kernel."""
        with self.b.inside() as block:
            self.fold_parts(reductions, parts, count)
        loop = block[-1]
        assert isinstance(loop, For)
        loop.reductions = tuple(each._replace(cell=self.cell(each.cell)) for each in reductions)
        GpuScheduler(self.b, self.notes, [self.lanes], self.group_size)._launch(loop, _MOST_FETCHED)
