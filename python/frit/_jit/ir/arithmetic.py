"""Makes pure values: folds constants, shares equal values, keeps integers as sums, and works out their ranges."""

import math
import operator
import struct
from typing import Any

import numpy as np

from .facts import Form, difference, form_of, greatest, least, no_facts, plus
from .nodes import Value
from .signs import is_unsigned
from .types import BOOL, C128, F32, F64, I32, I64, Type

_COMPARISONS = {"lt": operator.lt, "le": operator.le, "eq": operator.eq, "ne": operator.ne}
_ON_INTEGERS: dict[str, Any] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "bitand": operator.and_,
    "bitor": operator.or_,
    "bitxor": operator.xor,
    "minimum": min,
    "maximum": max,
}


def _wrapped(number: int, type: Type) -> int:
    return (number - type.low) % (type.high - type.low + 1) + type.low


def corners(op: Any, a: Value, b: Value) -> tuple[int, int]:
    """The range of an operation whose extremes are at those of its operands."""
    results = [op(x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
    return min(results), max(results)


def _range(op: str, args: tuple[Value, ...]) -> tuple[int, int] | None:
    """The range that an operation on integers would have if they didn't wrap."""
    a, b = args[0], args[-1]
    if op in ("add", "sub", "mul", "minimum", "maximum"):
        return corners(_ON_INTEGERS[op], a, b)
    if op == "select":
        return min(args[1].low, b.low), max(args[1].high, b.high)
    if op == "cast" and a.type.kind in "biu":
        return a.low, a.high
    if op == "abs":
        return max(a.low, -a.high, 0), max(a.high, -a.low)
    if op == "bitand" and max(a.low, b.low) >= 0:
        return 0, min(x.high for x in args if x.low >= 0)
    if op in ("bitor", "bitxor") and min(a.low, b.low) >= 0:
        return 0, (1 << max(a.high, b.high).bit_length()) - 1
    if op in ("shl", "shr") and b.low >= 0 and b.high < 8 * a.type.size:
        return corners(operator.lshift if op == "shl" else operator.rshift, a, b)
    if op == "shr":
        return min(a.low, 0), max(a.high, 0)
    return None


class Arithmetic:
    """The pure values of one function. What it proves from `facts` holds only where those do."""

    def __init__(self) -> None:
        self._shared: dict[Any, Value] = {}
        self.facts = no_facts()
        self.true, self.false = self.constant(BOOL, True), self.constant(BOOL, False)
        self.zero, self.one = self.integer(0), self.integer(1)

    def pure(self, op: str, type: Type, args: tuple[Value, ...], detail: Any = None, span: Any = None) -> Value:
        """A value as it is written. An integer's `span` is its range, unless that leaves the type."""
        key = op, type, args, detail
        if (value := self._shared.get(key)) is None:
            value = self._shared[key] = Value(op, type, args, detail)
            if span and type.low <= span[0] and span[1] <= type.high:
                value.low, value.high = span
        return value

    def constant(self, type: Type, number: Any) -> Value:
        """A number that the type has. An `int64` may be beyond that for now, as Python's are."""
        key = type, (number if type.kind in "biu" else struct.pack("dd", number.real, number.imag))
        if (value := self._shared.get(key)) is None:
            value = self._shared[key] = Value("constant", type, (), number)
            if type.kind in "biu":
                value.low = value.high = int(number)
        return value

    def integer(self, number: int) -> Value:
        return self._shared.get((I64, number)) or self.constant(I64, number)

    def number(self, type: Type, number: Any) -> Value:
        """The element of a type that a cast makes of a number, which isn't a float if the type is an integer."""
        if type.is_integer:
            return self.constant(type, _wrapped(int(number), type))
        with np.errstate(all="ignore"):
            return self.constant(type, type.dtype.type(number if type.kind in "bc" else number.real).item())

    # Exact integers.

    def of_form(self, form: Form) -> Value:
        if len(form) == 1:
            return self.integer(form[None])
        terms = sorted((term for term in form if term is not None), key=operator.attrgetter("serial"))
        if len(terms) == 1 and form[None] == 0 and form[terms[0]] == 1:
            return terms[0]  # type: ignore[no-any-return]
        span = max(least(form), I64.low), min(greatest(form), I64.high)
        return self.pure("sum", I64, tuple(terms), (tuple(map(form.__getitem__, terms)), form[None]), span)

    def add(self, a: Value, b: Value) -> Value:
        return a if b is self.zero else b if a is self.zero else self.of_form(plus(form_of(a), form_of(b)))

    def sub(self, a: Value, b: Value) -> Value:
        return a if b is self.zero else self.of_form(difference(a, b))

    def offset(self, a: Value, constant: int) -> Value:
        return self.add(a, self.integer(constant))

    def mul(self, a: Value, b: Value) -> Value:
        if a.op == "constant" or (b.op != "constant" and b.serial < a.serial):
            a, b = b, a
        if b.op == "constant":
            return a if b is self.one else self.of_form(plus({None: 0}, form_of(a), b.detail))
        low, high = corners(operator.mul, a, b)
        return self.pure("product", I64, (a, b), None, (max(low, I64.low), min(high, I64.high)))

    def product(self, values: Any) -> Value:
        total = self.one
        for value in values:
            total = self.mul(total, value)
        return total

    def quotient(self, a: Value, divisor: Value) -> Value:
        """Rounded down, by a positive divisor."""
        if divisor.op == "constant" and (a.op == "constant" or divisor is self.one):
            return self.integer(a.detail // divisor.detail) if a.op == "constant" else a
        ends = [x // y for x in (a.low, a.high) for y in (max(divisor.low, 1), max(divisor.high, 1))]
        return self.pure("quotient", I64, (a, divisor), None, (min(ends), max(ends)))

    def modulo(self, a: Value, divisor: Value) -> Value:
        """By a positive divisor."""
        if a.op == divisor.op == "constant":
            return self.integer(a.detail % divisor.detail)
        if self.at_most(self.zero, a) and self.facts.proves(difference(divisor, a, -1)):
            return a
        return self.pure("modulo", I64, (a, divisor), None, (0, max(divisor.high - 1, 0)))

    def at_most(self, a: Value, b: Value) -> bool:
        """Whether it is sure here that one `int64` is at most another."""
        return a.high <= b.low or self.facts.proves(difference(b, a))

    def minimum(self, a: Value, b: Value) -> Value:
        return a if self.at_most(a, b) else b if self.at_most(b, a) else self.element("minimum", I64, a, b)

    def maximum(self, a: Value, b: Value) -> Value:
        return a if self.at_most(b, a) else b if self.at_most(a, b) else self.element("maximum", I64, a, b)

    # Conditions. All orderings of integers are written with `lt` and `not`, and all that differ with `eq` and `not`.

    def less(self, a: Value, b: Value) -> Value:
        if a.high < b.low or a.low >= b.high or a is b:
            return self.true if a.high < b.low else self.false
        if a.type is I64 and (a.op == "sum" or b.op == "sum") and len(gap := difference(b, a)) == 1:
            return self.true if gap[None] > 0 else self.false
        return self.pure("lt", BOOL, (a, b))

    def equal(self, a: Value, b: Value) -> Value:
        if a is b or a.high < b.low or b.high < a.low:
            return self.true if a is b else self.false
        return self.pure("eq", BOOL, (a, b) if a.serial < b.serial else (b, a))

    def settled(self, condition: Value) -> Value:
        """A constant if the facts decide a condition, and else what is left of it."""
        if (known := self.facts.settled.get(condition)) is None:
            known = self.facts.settled[condition] = self._settled(condition)
        return known

    def _settled(self, condition: Value) -> Value:
        op, args = condition.op, condition.args
        if (known := self.facts.truths.get(condition)) is not None:
            return self.true if known else self.false
        if op == "not":
            return self.not_(self.settled(args[0]))
        if op in ("bitand", "bitor"):
            return self._logic(op, self.settled(args[0]), self.settled(args[1]))
        if op in ("lt", "eq") and args[0].type is I64:
            a, b = args
            if self.facts.proves(difference(b, a, -1)):
                return self.true if op == "lt" else self.false
            if self.facts.proves(difference(a, b, -(op == "eq"))):
                return self.false
        return condition

    def not_(self, a: Value) -> Value:
        if a.op == "constant":
            return self.false if a.detail else self.true
        return a.args[0] if a.op == "not" else self.pure("not", BOOL, (a,))

    def _logic(self, op: str, a: Value, b: Value) -> Value:
        if a.op == "constant":
            a, b = b, a
        if b.op == "constant":
            return a if b.detail == (op == "bitand") else b
        if a is b or (a.op == "not" and a.args[0] is b) or (b.op == "not" and b.args[0] is a):
            return a if a is b else self.false if op == "bitand" else self.true
        return self.pure(op, BOOL, (a, b))

    def all(self, *conditions: Value) -> Value:
        total = self.true
        for condition in conditions:
            total = self._logic("bitand", total, condition)
        return total

    def any(self, *conditions: Value) -> Value:
        total = self.false
        for condition in conditions:
            total = self._logic("bitor", total, condition)
        return total

    def select(self, condition: Value, then: Value, otherwise: Value) -> Value:
        if condition.op == "constant" or then is otherwise:
            return otherwise if condition.detail is False else then
        if condition.op == "not":
            return self.select(condition.args[0], otherwise, then)
        type = then.type
        if type is BOOL and "constant" in (then.op, otherwise.op):
            if then.op != "constant":
                condition, then, otherwise = self.not_(condition), otherwise, then
            return self.any(condition, otherwise) if then.detail else self.all(self.not_(condition), otherwise)
        if condition.op == "lt" and condition.args in ((then, otherwise), (otherwise, then)):
            takes_less = then is condition.args[0]
            if type.is_integer:
                return self.element("minimum" if takes_less else "maximum", type, otherwise, then)
            return self.pure("smaller" if takes_less else "larger", type, (otherwise, then))
        args = condition, then, otherwise
        return self.pure("select", type, args, None, _range("select", args) if type.is_integer else None)

    # The element-wise operations.

    def cast(self, a: Value, type: Type) -> Value:
        """As an array's `astype` converts."""
        if a.type is type:
            return a
        if a.op == "constant" and not (type.is_integer and a.type.kind in "fc"):
            return self.number(type, a.detail)
        if a.op == "cast" and a.type.is_integer and (inner := a.args[0]).type.kind in "biu":
            is_exact = a.type.low <= inner.low and inner.high <= a.type.high
            if is_exact and type.kind in "biu":
                return self.cast(inner, type)
        if a.type.size == 8 and a.type.is_integer and type.kind in "fc" and I32.low <= a.low and a.high <= I32.high:
            a = self.cast(a, I32)
        if type is BOOL and a.type.is_integer:
            return self.not_(self.equal(a, self.constant(a.type, 0)))
        return self.pure("cast", type, (a,), None, _range("cast", (a,)) if type.is_integer else None)

    def element(self, op: str, type: Type, *args: Value) -> Value:
        """One of frit's operations, with a result of this type."""
        a, b = args[0], args[-1]
        if op == "cast":
            return self.cast(a, type)
        if op == "select":
            return self.select(*args)
        if op in ("gt", "ge"):
            return self.element("lt" if op == "gt" else "le", type, b, a)
        kind = a.type.kind
        if kind in "iu":
            return self._of_integers(op, type, args)
        if kind == "b" and op in ("not", "bitand", "bitor", "minimum", "maximum"):
            return (
                self.not_(a) if op == "not" else self._logic("bitand" if op in ("bitand", "minimum") else "bitor", a, b)
            )
        if op in ("real", "imag") and a.op in ("complex", "constant"):
            is_real = op == "real"
            return a.args[not is_real] if a.args else self.constant(type, a.detail.real if is_real else a.detail.imag)
        if op in _COMPARISONS and a.op == b.op == "constant":
            return self.true if _COMPARISONS[op](a.detail, b.detail) else self.false
        if op == "lt" and kind == "f" and b.op == "constant" and b.detail <= 0 and is_unsigned(a):
            return self.false
        if op == "mul" and kind == "c" and a is b and type is C128:
            # The two products of the imaginary part are equal.
            real, imag = (self.element(part, F64, a) for part in ("real", "imag"))
            squares, mixed = (self.pure("mul", F64, (x, x)) for x in (real, imag)), self.pure("mul", F64, (real, imag))
            return self.pure(
                "complex", type, (self.pure("sub", F64, tuple(squares)), self.pure("add", F64, (mixed, mixed)))
            )
        if op == "div" and b.op == "constant" and type in (F32, F64) and 2.0**-100 < abs(b.detail) < 2.0**100:
            is_power_of_two = abs(math.frexp(b.detail)[0]) == 0.5
            if is_power_of_two:
                return self.pure("mul", type, (a, self.constant(type, 1 / b.detail)))
        return self.pure(op, type, args)

    def _of_integers(self, op: str, type: Type, args: tuple[Value, ...]) -> Value:
        a, b = args[0], args[-1]
        if op in _COMPARISONS:
            holds = self.less(a, b) if op == "lt" else self.less(b, a) if op == "le" else self.equal(a, b)
            return holds if op in ("lt", "eq") else self.not_(holds)
        if op in _ON_INTEGERS and a.op == b.op == "constant":
            return self.number(type, _ON_INTEGERS[op](a.detail, b.detail))
        if op == "neg":
            return self._of_integers("sub", type, (self.constant(type, 0), a))
        span = _range(op, args)
        if type is I64:
            if span and op in ("add", "sub", "mul") and type.low <= span[0] and span[1] <= type.high:
                return self.add(a, b) if op == "add" else self.sub(a, b) if op == "sub" else self.mul(a, b)
            if op in ("floor_div", "remainder") and self.at_most(self.one, b):
                return self.quotient(a, b) if op == "floor_div" else self.modulo(a, b)
        return self.pure(op, type, args, None, span)

    def fits(self, op: str, a: Value, b: Value) -> Value:
        """Whether `add`, `sub` or `mul` of two `int64` is exact."""
        low, high = corners(_ON_INTEGERS[op], a, b)
        return self.true if I64.low <= low and high <= I64.high else self.pure(f"{op}_fits", BOOL, (a, b))

    def remade(self, value: Value, args: tuple[Value, ...]) -> Value:
        """A pure value's operation on other operands."""
        op = value.op
        if op == "sum":
            form: Form = {None: value.detail[1]}
            for arg, factor in zip(args, value.detail[0], strict=True):
                form = plus(form, form_of(arg), factor)
            return self.of_form(form)
        if op == "constant":
            return self.constant(value.type, value.detail)
        if op in ("storage", "primitive", "larger", "smaller"):
            return self.pure(op, value.type, args, value.detail)
        if op in ("product", "quotient", "modulo"):
            is_refuted = op != "product" and args[1].high < 1
            return (
                self.zero
                if is_refuted
                else {"product": self.mul, "quotient": self.quotient, "modulo": self.modulo}[op](*args)
            )
        return self.fits(op[:3], *args) if op.endswith("_fits") else self.element(op, value.type, *args)
