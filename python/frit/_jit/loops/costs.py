"""Estimates of a loop's time, in about a quarter of a cycle: as scalar code, and with its turns in a CPU's lanes."""

from collections.abc import Callable

from ..front.formulas import cost_of
from ..ir.builder import Builder
from ..ir.facts import Facts, difference, form_of, greatest, least, no_facts
from ..ir.nodes import Block, For, If, Value, While, effects_of, operands
from ..ir.types import I64

# The turns that a loop counts for where they aren't known: of a range, of one whose bounds are data, and of a `while`.
_TURNS, _TURNS_BY_DATA, _TURNS_OF_WHILE = 64, 12, 16
_ACCESS = 1.5
# An access to another cache line in each turn, and what gathering or scattering takes for each lane.
_FAR_ACCESS, _GATHER, _SCATTER = 4, 6, 8
# The least that a turn takes if it needs the float that the turn before has made.
_LATENCY = 14
# What a loop in lanes costs each time, for its tail; and for each reduction across the lanes.
_TAIL, _ACROSS = 30, 50
# How much longer lanes take where some of them wait for others.
_DIVERGENCE = 1.5
_REQUEST = 400


def turns(loop: For | While) -> float:
    if isinstance(loop, While):
        return _TURNS_OF_WHILE
    span = difference(loop.stop, loop.start)
    by_data = any(_is_data(term) for term in span if term is not None)
    return max(min(greatest(span), _TURNS_BY_DATA if by_data else _TURNS), least(span), 1)


def _is_data(value: Value, depth: int = 4) -> bool:
    return value.op == "load" or (depth > 0 and not value.is_pinned and any(_is_data(x, depth - 1) for x in value.args))


def _computed(block: Block, serial: int, seen: set[Value]) -> list[Value]:
    """The pure values that a block's own statements need, which change in a loop and aren't parts of addresses."""
    pending = [
        x for each in block for x in (operands(each)[:1] if getattr(each, "op", "") == "check" else operands(each))
    ]
    found = []
    for value in pending:
        if value.newest >= serial and not value.is_pinned and value not in seen:
            seen.add(value)
            pending += value.args
            if value.op != "storage" and not (
                value.op == "sum" and all(x.op == "counter" or x.newest < serial for x in value.args)
            ):
                found.append(value)
    return found


def _cost(value: Value) -> int:
    return cost_of(value.op, value.args[-1].type)


def stride(place: tuple[Value, ...], counter: Value, is_varying: Callable[[Value], bool]) -> int | None:
    """The elements between the places of two turns in a row, if that is a constant."""
    storage, total = place[0], 0
    if is_varying(storage):
        return None
    for subscript, own in zip(place[1:], storage.args[2:], strict=True):
        for term, factor in form_of(subscript).items():
            if term is counter and own.op == "constant":
                total += factor * own.detail
            elif term is not None and is_varying(term):
                return None
    return total // storage.type.parts


def varying_in(loop: For) -> Callable[[Value], bool]:
    """What tells whether a value may differ between the turns of a loop, where they run side by side."""
    known: dict[Value, bool] = {loop.counter: True}

    def is_varying(value: Value) -> bool:
        if value.newest < loop.serial:
            return False
        if (found := known.get(value)) is None:
            sources = (value.detail,) if value.op == "counter" else value.args
            found = known[value] = value.op == "get" or any(map(is_varying, sources))
        return found

    return is_varying


def waits_for_floats(loop: For | While) -> bool:
    """Whether an innermost loop carries a float from turn to turn, in a cell or through memory."""
    effects = effects_of(loop)
    in_cell = any(cell.type.kind in "fc" and cell not in effects.declares for cell in effects.sets)
    in_memory = (
        isinstance(loop, For) and loop.reductions is None and any(each.type.kind in "fc" for each in effects.stores)
    )
    return "for" not in effects.ops and (in_cell or in_memory)


class Costs:
    """`lanes` is the `float32` in a register. `may_take_lanes` says which loops are free to."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self._best: dict[object, tuple[float, bool]] = {}

    def scalar(self, loop: For | While, may_take_lanes: Callable[[For], bool]) -> float:
        """One turn, in which the loops run as they best can."""
        counter = loop.counter if isinstance(loop, For) else None

        def is_varying(value: Value) -> bool:
            return value.newest >= loop.serial

        def of(block: Block, seen: set[Value]) -> float:
            total: float = sum(map(_cost, _computed(block, loop.serial, seen)))
            for each in block:
                if isinstance(each, For | While):
                    total += self.best(each, may_take_lanes)[0]
                elif not isinstance(each, Value):
                    total += 2 + sum(of(inner, seen) for inner in each.blocks) * (0.6 if isinstance(each, If) else 1)
                elif each.op in ("load", "store"):
                    step = stride(each.args[: len(each.args[0].args) - 1], counter, is_varying) if counter else None
                    total += _FAR_ACCESS if step is None or abs(step) > 8 else _ACCESS
                else:
                    total += _REQUEST if each.op in ("allocate", "call") else each.op in ("check", "index")
            return total

        seen: set[Value] = set()
        return max(2 + sum(of(block, seen) for block in loop.blocks), _LATENCY * waits_for_floats(loop))

    def in_lanes(self, loop: For) -> float:
        """One turn, among others that fill the lanes."""
        is_varying = varying_in(loop)

        def share(value: Value) -> float:
            return max(value.type.real.size, 4) / (4 * self.lanes)

        def of(block: Block, inner: For | While, seen: set[Value]) -> float:
            total = 0.0
            for value in _computed(block, inner.serial, seen):
                is_slow = value.type is I64 and value.op in (
                    "mul",
                    "product",
                    "quotient",
                    "modulo",
                    "floor_div",
                    "remainder",
                )
                total += (
                    _cost(value) * (4 if is_slow else 1.3) * share(value.args[-1])
                    if is_varying(value)
                    else _cost(value) / self.lanes
                )
            for each in block:
                if isinstance(each, For | While):
                    diverges = any(map(is_varying, operands(each)))
                    turn = (
                        sum(of(part, each, own) for own in [set[Value]()] for part in each.blocks)
                        + (8 if diverges else 2) / self.lanes
                    )
                    total += (
                        turns(each)
                        * max(turn, _LATENCY * waits_for_floats(each) / self.lanes)
                        * (_DIVERGENCE if diverges else 1)
                    )
                elif not isinstance(each, Value):
                    total += 6 / self.lanes + sum(of(part, inner, seen) for part in each.blocks)
                elif each.op in ("load", "store"):
                    place = each.args[: len(each.args[0].args) - 1]
                    step = stride(place, loop.counter, is_varying)
                    if step is not None and abs(step) <= 1:
                        moves_far = (
                            isinstance(inner, For)
                            and inner is not loop
                            and stride(place, inner.counter, lambda x: x.newest >= inner.serial) is None
                        )
                        total += (
                            _ACCESS * place[0].type.parts * share(place[0]) if step else 1 / self.lanes
                        ) + moves_far * _FAR_ACCESS / self.lanes
                    else:
                        total += (_GATHER if each.op == "load" else _SCATTER) * place[0].type.parts * 8 / self.lanes
                else:
                    total += (each.op in ("check", "index")) * 8 / self.lanes
            return total

        return of(loop.body, loop, set()) + 2 / self.lanes

    def best(self, loop: For | While, may_take_lanes: Callable[[For], bool]) -> tuple[float, bool]:
        """A whole loop at its best, and whether its own turns then take the lanes."""
        if loop not in self._best:
            count = turns(loop)
            scalar = lanes = count * self.scalar(loop, may_take_lanes)
            if isinstance(loop, For) and may_take_lanes(loop):
                filled = -(-count // self.lanes) * self.lanes
                lanes = filled * self.in_lanes(loop) + _TAIL + _ACROSS * len(loop.reductions or ())
            self._best[loop] = min(scalar, lanes), lanes < scalar
        return self._best[loop]

    def work(self, b: Builder, loop: For, may_take_lanes: Callable[[For], bool]) -> Value:
        """The time of one turn, by the extents of the loops in it."""
        speed = self.best(loop, may_take_lanes)[0] / turns(loop) / self.scalar(loop, may_take_lanes)

        def of(inner: For | While, facts: Facts, speed: float) -> Value:
            nested = _loops_in([each for block in inner.blocks for each in block])
            whole = self.scalar(inner, may_take_lanes)
            total = b.integer(
                max(round(speed * (whole - sum(self.best(each, may_take_lanes)[0] for each in nested))), 1)
            )
            facts = facts.within(inner.counter, inner.start, inner.stop) if isinstance(inner, For) else facts
            for each in nested:
                bounds = (
                    facts.upper_bounds(difference(each.stop, each.start), loop.serial) if isinstance(each, For) else []
                )
                count = (
                    b.element("maximum", I64, b.of_form(bounds[0]), b.zero) if bounds else b.integer(round(turns(each)))
                )
                own = self.best(each, may_take_lanes)[0] / turns(each) / self.scalar(each, may_take_lanes)
                total = b.element("add", I64, total, b.element("mul", I64, count, of(each, facts, speed * own)))
            return total

        return of(loop, no_facts(), speed)


def _loops_in(block: Block) -> list[For | While]:
    """The outermost loops, but of a branch only those on one side."""
    found: list[For | While] = []
    for each in block:
        if isinstance(each, For | While):
            found.append(each)
        elif not isinstance(each, Value):
            found += next(filter(None, map(_loops_in, each.blocks)), [])
    return found
