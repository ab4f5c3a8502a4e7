"""Linear forms of integers, the inequalities that hold at a place in the code, and what follows from them.

A form is exact, as in mathematics. It is the factor of each term, and the constant under the key `None`.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from .nodes import Value
from .types import I64

Form: TypeAlias = dict[Any, int]

# The substitutions that one question may try, and the most in a row. An index seldom needs more than one for each loop.
MOST_STEPS = 48
MOST_DEPTH = 6


def form_of(value: Value) -> Form:
    """An `int64` as a form."""
    if value.op == "sum":
        factors, constant = value.detail
        form: Form = dict(zip(value.args, factors, strict=True))
        form[None] = constant
        return form
    return {None: value.detail} if value.op == "constant" else {value: 1, None: 0}


def plus(form: Form, other: Form, factor: int = 1, constant: int = 0) -> Form:
    """`form + factor * other + constant`"""
    total = form.copy()
    total[None] += constant
    for term, own in other.items():
        if (summed := total.get(term, 0) + factor * own) or term is None:
            total[term] = summed
        else:
            total.pop(term, None)
    return total


def difference(a: Value, b: Value, constant: int = 0) -> Form:
    """`a - b + constant`"""
    return plus(form_of(a), form_of(b), -1, constant)


def negated(form: Form, constant: int = 0) -> Form:
    """`constant - form`"""
    return plus({None: constant}, form, -1)


def least(form: Form) -> int:
    """A form's least value, by the ranges of its terms."""
    total = 0
    for term, factor in form.items():
        total += factor if term is None else factor * (term.low if factor > 0 else term.high)
    return total


def greatest(form: Form) -> int:
    """A form's greatest value, by the ranges of its terms."""
    total = 0
    for term, factor in form.items():
        total += factor if term is None else factor * (term.high if factor > 0 else term.low)
    return total


def newest_in(form: Form) -> int:
    """The serial number of the newest pinned value that a form depends on."""
    return max((term.newest for term in form if term is not None), default=0)


def _by_definition(term: Value) -> list[Form]:
    """The forms with this term that are never negative, whatever the place."""
    if term.op in ("minimum", "maximum") and term.type is I64:
        return [difference(x, term) if term.op == "minimum" else difference(term, x) for x in term.args]
    if term.op == "modulo":
        return [difference(term.args[1], term, -1)]
    if term.op == "quotient" and term.args[1].op == "constant":
        rest = plus(form_of(term.args[0]), {term: term.args[1].detail}, -1)
        return [rest, negated(rest, term.args[1].detail - 1)]
    return []


class Facts:
    """What holds at one place. It never changes, so it can be kept."""

    __slots__ = ("_forms", "settled", "truths")

    def __init__(self, forms: dict[Value, tuple[Form, ...]], truths: dict[Value, bool]) -> None:
        # For each term, the forms with it that aren't negative, the latest first.
        self._forms = forms
        self.truths = truths
        # What has been found to be left of some conditions here.
        self.settled: dict[Value, Value] = {}

    def with_forms(self, *forms: Form) -> "Facts":
        """These facts, and that some forms aren't negative."""
        known = self._forms.copy()
        for form in forms:
            if least(form) < 0:
                for term in form:
                    if term is not None:
                        known[term] = (form, *known.get(term, ()))
        return Facts(known, self.truths)

    def within(self, position: Value, start: Value, stop: Value) -> "Facts":
        """These facts, and that a position lies in a range."""
        return self.with_forms(difference(position, start), difference(stop, position, -1))

    def given(self, condition: Value, holds: bool = True) -> "Facts":
        """These facts, and a condition's outcome."""
        op, args = condition.op, condition.args
        if op == "constant" or self.truths.get(condition) is holds:
            return self
        facts = Facts(self._forms, self.truths | {condition: holds})
        if op == "not":
            return facts.given(args[0], not holds)
        if op == ("bitand" if holds else "bitor"):
            return facts.given(args[0], holds).given(args[1], holds)
        if op not in ("lt", "eq") or args[0].type is not I64:
            return facts
        a, b = args
        if op == "lt":
            return facts.with_forms(difference(b, a, -1) if holds else difference(a, b))
        if holds:
            return facts.with_forms(difference(a, b), difference(b, a))
        # What isn't at one end of its range is beyond that.
        return facts.with_forms(*(difference(x, y, -1) for x, y in ((a, b), (b, a)) if self.proves(difference(x, y))))

    def _lower(self, form: Form, term: Value) -> list[Form]:
        """Forms without a term that are at most this one."""
        factor, lower = form[term], []
        for fact in (*self._forms.get(term, ()), *_by_definition(term)):
            if fact[term] * factor > 0 and factor % fact[term] == 0:
                lower.append(plus(form, fact, -(factor // fact[term])))
        return lower

    def proves(self, form: Form) -> bool:
        """Whether a form is sure not to be negative."""
        return least(form) >= 0 or (greatest(form) >= 0 and self._proves(form, MOST_DEPTH, [MOST_STEPS]))

    def _proves(self, form: Form, depth: int, steps: list[int]) -> bool:
        if least(form) >= 0:
            return True
        steps[0] -= 1
        if depth == 0 or steps[0] < 0 or greatest(form) < 0:
            return False
        term = max((term for term in form if term is not None), key=lambda term: term.serial)
        factor, lower = form[term], self._lower(form, term)
        if any(least(each) >= 0 for each in lower) or any(self._proves(each, depth - 1, steps) for each in lower):
            return True
        rest = plus(form, {term: factor}, -1)
        is_either = term.op == ("minimum" if factor > 0 else "maximum") and term.type is I64
        if is_either and all(self._proves(plus(rest, form_of(x), factor), depth - 1, steps) for x in term.args):
            return True
        rest[None] += factor * (term.low if factor > 0 else term.high)
        return self._proves(rest, depth, steps)

    def lower_bounds(self, form: Form, serial: int, is_kept: Callable[[Value], bool] | None = None) -> list[Form]:
        """Forms that are at most this one, and whose terms are older than a serial number or else kept."""
        found: dict[frozenset[Any], Form] = {}
        pending = [(form, MOST_DEPTH)]
        for form, depth in pending:
            moving = [
                term for term in form if term is not None and term.newest >= serial and not (is_kept and is_kept(term))
            ]
            if not moving:
                terms = frozenset(item for item in form.items() if item[0] is not None)
                if terms not in found or found[terms][None] < form[None]:
                    found[terms] = form
            elif depth and len(pending) < MOST_STEPS:
                term = max(moving, key=lambda term: term.serial)
                factor = form[term]
                pending += [(lower, depth - 1) for lower in self._lower(form, term)]
                # What a range tells isn't among the facts.
                if abs(end := term.low if factor > 0 else term.high) < MOST_CONSTANT_END and term.op in _BY_RANGE:
                    pending.append((plus(form, {term: factor}, -1, factor * end), depth))
        return list(found.values())

    def upper_bounds(self, form: Form, serial: int, is_kept: Callable[[Value], bool] | None = None) -> list[Form]:
        return [negated(bound) for bound in self.lower_bounds(negated(form), serial, is_kept)]


# The values whose ranges are tight, where they end below a limit. Those of others, such as loads, are only possible.
_BY_RANGE = ("counter", "modulo", "index", "product", "quotient", "maximum", "minimum")
MOST_CONSTANT_END = 1 << 30


def no_facts() -> Facts:
    return Facts({}, {})
