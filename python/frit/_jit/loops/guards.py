"""Finds one test before a loop that makes the checks in it needless."""

from collections.abc import Callable

from ..ir.builder import Builder, may_share
from ..ir.facts import Facts, Form, difference, form_of, greatest, least, negated, no_facts, plus
from ..ir.nodes import For, Value, effects_of
from ..ir.types import I64
from .dependence import with_facts


class Guard:
    """The test for one loop. `new` gives the value that one from outside the loop has where the test is made."""

    def __init__(self, b: Builder, loop: For, new: Callable[[Value], Value], settled: set[Value]) -> None:
        self.b, self.serial, self.new = b, loop.serial, new
        self.conditions: dict[Value, None] = {}
        # The checks that can't fail, and the indices that can't be negative, where the conditions hold.
        self.needless: set[Value] = set()
        self.positive: set[Value] = set()
        self._known: dict[object, Value] = {}
        # Whether the loop's counter chooses what is written, and whether a check of an innermost loop goes.
        moves = is_hot = False
        innermost: dict[Value, For] = {}
        storages: dict[Value, bool] = {}
        for statement, facts, counters in with_facts([loop], no_facts()):
            if isinstance(statement, For) and "for" not in effects_of(statement).ops:
                innermost[statement.counter] = statement
            if not isinstance(statement, Value) or statement in settled:
                continue
            if statement.op in ("load", "store"):
                is_store = statement.op == "store"
                storages[statement.args[0]] = is_store or storages.get(statement.args[0], False)
                moves |= is_store and any(
                    x.op == "index" or loop.counter in form_of(x) for x in statement.args[1:-1] if x.type is I64
                )
            elif statement.op in ("check", "index") and self._hoists(statement, facts):
                is_hot |= counters[-1] in innermost
        is_shared = self._separate(storages)
        self.is_worthwhile = is_hot or ((bool(self.needless) or is_shared) and (moves or loop.kind == "prange"))
        if self.is_worthwhile and self.conditions:
            # Where an inner loop is sure to run, what it needs may be loaded before it.
            for inner in innermost.values():
                if (
                    inner is not loop
                    and inner.kind != "array"
                    and max(inner.start.newest, inner.stop.newest) < self.serial
                ):
                    self._adopt(b.settled(b.less(new(inner.start), new(inner.stop))))

    def _adopt(self, condition: Value) -> bool:
        if condition is not self.b.false and condition is not self.b.true:
            self.conditions[condition] = None
        return condition is not self.b.false

    def _hoists(self, statement: Value, facts: Facts) -> bool:
        if statement.op == "check":
            is_needless = self._adopt(self._implying(statement.args[0], facts))
        else:
            position, extent = statement.args
            is_positive = self._adopt(self._at_least_zero(form_of(position), facts))
            self.positive |= {statement} if is_positive else set()
            is_needless = is_positive and self._adopt(self._at_least_zero(difference(extent, position, -1), facts))
        self.needless |= {statement} if is_needless else set()
        return is_needless

    def _separate(self, storages: dict[Value, bool]) -> bool:
        """Asks for different roots where only a run can tell."""
        b, count = self.b, len(self.conditions)
        fixed = [(self.new(each), is_written) for each, is_written in storages.items() if each.newest < self.serial]
        for nth, (one, is_written) in enumerate(fixed):
            for other, is_other_written in fixed[:nth]:
                # The arguments of one group have one root.
                may_differ = not (one.args[0].op == other.args[0].op == "parameter")
                if (is_written or is_other_written) and may_differ and may_share(b.facts, one, other):
                    self._adopt(b.not_(b.equal(one.args[0], other.args[0])))
        return len(self.conditions) > count

    def _implying(self, condition: Value, facts: Facts) -> Value:
        """A test under which a condition holds in every turn. It is false if none is found."""
        b, op, args = self.b, condition.op, condition.args
        if condition.newest < self.serial:
            return b.settled(self.new(condition))
        if op == "bitand":
            return b.all(*(self._implying(arg, facts) for arg in args))
        if op == "bitor":
            return b.any(*(self._implying(x, facts.given(y, False)) for x, y in (args, args[::-1])))
        is_negated = op == "not"
        op, args = (args[0].op, args[0].args) if is_negated else (op, args)
        if op not in ("lt", "eq") or args[0].type is not I64:
            return b.false
        x, y = args
        if op == "lt":
            return self._at_least_zero(difference(x, y) if is_negated else difference(y, x, -1), facts)
        if is_negated:
            return b.any(*(self._at_least_zero(difference(p, q, -1), facts) for p, q in (args, args[::-1])))
        return self._alike(x, y)

    def _alike(self, x: Value, y: Value) -> Value:
        """A test under which two values are equal in every turn, as the lengths of two slices with the same bounds
        are."""
        b = self.b
        if x is y or (max(x.newest, y.newest) < self.serial and x.type is y.type is I64):
            return b.true if x is y else b.settled(b.equal(self.new(x), self.new(y)))
        if x.is_pinned or (x.op, len(x.args)) != (y.op, len(y.args)) or not x.args:
            return b.false
        if x.op == "sum":
            moving = [
                {term: factor for term, factor in form_of(z).items() if term is not None and term.newest >= self.serial}
                for z in (x, y)
            ]
            fixed = [b.of_form(plus(form_of(z), own, -1)) for z, own in zip((x, y), moving, strict=True)]
            if list(moving[0].values()) != list(moving[1].values()):
                return b.false
            return b.all(self._alike(*fixed), *map(self._alike, *moving))
        return b.all(*map(self._alike, x.args, y.args))

    def _at_least_zero(self, form: Form, facts: Facts) -> Value:
        key = id(facts._forms), *form.items()
        if key not in self._known:
            tests = [self.b.true] if least(form) >= 0 else map(self._test, facts.lower_bounds(form, self.serial))
            self._known[key] = self.b.any(*tests)
            self._known[key, "keeps the identity"] = facts  # type: ignore[assignment]
        return self._known[key]

    def _test(self, old: Form) -> Value:
        """Whether a form of values from outside isn't negative, as far as that can be computed without overflow."""
        b = self.b
        form: Form = {None: old[None]}
        for term, factor in old.items():
            form = form if term is None else plus(form, form_of(self.new(term)), factor)
        if b.facts.proves(form) or b.facts.proves(negated(form, -1)):
            return b.true if b.facts.proves(form) else b.false
        above: Form = {None: 0} | {term: factor for term, factor in form.items() if term is not None and factor > 0}
        below = plus(above, form, -1)

        def is_exact(side: Form) -> bool:
            return I64.low <= least(side) and greatest(side) <= I64.high

        # `above >= below`, with the constant on whichever side it fits.
        for moved in (0, below[None], 1, below[None] - 1):
            left, right = plus(above, {}, 1, -moved), plus(below, {}, 1, -moved)
            if is_exact(left) and is_exact(right):
                return b.not_(b.less(b.of_form(left), b.of_form(right)))
            if is_exact(left) and is_exact(strict := plus(right, {}, 1, -1)):
                return b.less(b.of_form(strict), b.of_form(left))
        return b.false
