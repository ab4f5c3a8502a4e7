"""The inline forms of Python's built-in functions, and of `math` and `cmath`."""

import builtins
import cmath
import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..ir.nodes import Value
from ..ir.signs import is_unsigned
from ..ir.types import BOOL, C128, F64, I64, TYPES, Type
from ..work_items import prange
from . import arrays, elementwise, indexing, library, numbers, printing, views
from .context import Context, NotInlineError
from .elementwise import as_array, is_array, is_number, kind_of
from .held import Either, Held, Maybe, Number, Scalar, Turns, described, is_sequence
from .inline import INLINE, inline, known, shape_of

_PYTHONS = {"b": bool, "i": int, "f": float, "c": complex}


def number(b: Context, x: Held, what: str) -> Number:
    """A number, or the element of an array without axes."""
    if is_array(x) and not x.shape:
        return Scalar(arrays.reader(b, x)([]))
    if not is_number(x):
        b.refuse(f"{what} takes a number, not {described(x)}")
    return x  # type: ignore[no-any-return]


def truth(b: Context, x: Held) -> Value:
    """`bool(x)`"""
    if isinstance(x, Maybe):
        return b.all(x.is_there, truth(b, x.held))
    if is_array(x):
        message = "The truth value of an array with more than one element is ambiguous. Use a.any() or a.all()"
        b.require(b.equal(b.product(x.shape), b.one), ValueError, message)
        return b.cast(arrays.reader(b, x)([b.zero] * len(x.shape)), BOOL)
    if isinstance(x, Turns):
        return b.less(x.start, x.stop)
    return numbers.truth(b, x) if is_number(x) else b.true if x else b.false


# Iteration.


def turns_of(b: Context, x: Held) -> Turns | list[Held]:
    """What iteration gives: turns, or if it is over a tuple, its items."""
    if isinstance(x, Turns) or is_sequence(x):
        return x if isinstance(x, Turns) else list(x)
    if not is_array(x) or not x.shape:
        b.refuse(f"{described(x)} can't be iterated over: loop over a range, an array or a tuple")
    view = arrays.stored(b, x)
    read, place, inner = arrays.reader(b, view), view.place, view.shape[1:]

    def row(i: Value) -> Held:
        return type(view)(view.storage, inner, lambda at: place([i, *at]), view.is_writable)

    return Turns(b.zero, view.shape[0], row if inner else lambda i: Scalar(read([i])))


def length(b: Context, turns: Turns) -> Value:
    return indexing.turns_between(b, turns.start, turns.stop, b.one)


def items_of(b: Context, x: Held, count: int | None = None) -> list[Held]:
    """All the items, of which there must be a known number."""
    turns = turns_of(b, x)
    if isinstance(turns, list):
        return turns
    found = length(b, turns)
    if count is None and found.op != "constant":
        b.refuse("the number of these items must be known when the function is compiled: use an array, or a loop")
    if count is not None:
        b.require(
            b.equal(found, b.integer(count)), ValueError, f"expected {count} values to unpack, and got {{}}", found
        )
    return [turns.item(b.offset(turns.start, nth)) for nth in range(found.detail if count is None else count)]


@inline(range)
def range_(b: Context, first: Held, second: Held = None, third: Held = None, /) -> Held:
    given = [
        numbers.integer(b, number(b, x, "range"), "a range's bound") for x in (first, second, third) if x is not None
    ]
    start, stop, step = (b.zero, *given, b.one) if second is None else (*given, b.one)[:3]
    if step is b.one:
        return Turns(start, stop, lambda i: Scalar(i, True), bounds=(start, stop, step))
    b.require(b.not_(b.equal(step, b.zero)), ValueError, "range() arg 3 must not be zero")
    b.require(b.all(b.fits("sub", stop, start), b.fits("sub", start, stop)), OverflowError, "a range is too long")
    rises = b.settled(b.less(b.zero, step))
    size = step if rises is b.true else b.element("maximum", I64, step, b.sub(b.zero, step))
    size = b.sub(b.zero, step) if rises is b.false else size
    count = indexing.turns_between(b, b.select(rises, start, stop), b.select(rises, stop, start), size)

    def item(nth: Value) -> Scalar:
        return Scalar(b.add(start, b.mul(nth, step)), True)

    return Turns(b.zero, count, item, bounds=(start, stop, step))


@inline(prange)
def prange_(b: Context, *bounds: Held) -> Held:
    turns = range_(b, *bounds)
    turns.is_parallel = b.target == "jit"
    return turns


@inline(enumerate)
def enumerate_(b: Context, iterable: Held, start: Held = None) -> Held:
    turns, first = turns_of(b, iterable), b.zero if start is None else numbers.integer(b, start)

    def counted(nth: Value) -> Number:
        return numbers.operation(b, "add", [Scalar(nth, True), Scalar(first, True)])

    if isinstance(turns, list):
        return [(counted(b.integer(nth)), item) for nth, item in enumerate(turns)]
    return Turns(turns.start, turns.stop, lambda i: (counted(b.sub(i, turns.start)), turns.item(i)), turns.is_parallel)


@inline(zip)
def zip_(b: Context, *iterables: Held, strict: Held = False) -> Held:
    every = [turns_of(b, x) for x in iterables]
    lengths = [b.integer(len(x)) if isinstance(x, list) else length(b, x) for x in every]
    if known(strict):
        b.require(
            b.all(*(b.equal(n, lengths[0]) for n in lengths)), ValueError, "zip() arguments have different lengths"
        )
    count = functools.reduce(b.minimum, lengths) if lengths else b.zero

    def item(x: Turns | list[Held], i: Value) -> Held:
        return x[i.detail] if isinstance(x, list) else x.item(b.add(x.start, i))

    if not any(isinstance(x, list) for x in every):
        return Turns(b.zero, count, lambda i: tuple(item(x, i) for x in every))
    if count.op != "constant":
        b.refuse("a tuple can be zipped only with what has a known length: make it an array")
    return [tuple(item(x, b.integer(nth)) for x in every) for nth in range(count.detail)]


@inline(reversed)
def reversed_(b: Context, sequence: Held, /) -> Held:
    turns = turns_of(b, sequence)
    if isinstance(turns, list):
        return turns[::-1]
    return Turns(b.zero, length(b, turns), lambda i: turns.item(b.sub(b.offset(turns.stop, -1), i)))


def _every_combination(b: Context, every: list[Turns]) -> Turns:
    """Tuples of items, of which the last varies fastest."""
    lengths, count = [length(b, turns) for turns in every], b.one
    for own in lengths:
        b.require(b.fits("mul", count, own), OverflowError, "a loop has too many turns")
        count = b.mul(count, own)

    def item(number: Value) -> Held:
        positions = []
        for own in (b.element("maximum", I64, own, b.one) for own in reversed(lengths[1:])):
            positions.append(b.modulo(number, own))
            number = b.quotient(number, own)
        return tuple(
            turns.item(b.add(turns.start, i)) for turns, i in zip(every, [number, *reversed(positions)], strict=False)
        )

    return Turns(b.zero, count, item)


@inline(itertools.product)
def product(b: Context, *iterables: Held, repeat: Held = 1) -> Held:
    # It takes all items before it gives the first, so it doesn't see later writes to them.
    copies = [arrays.copied(b, x) if is_array(x) and len(x.shape) == 1 else x for x in iterables]
    every: Any = [turns_of(b, x) for x in copies] * known(repeat)
    if any(isinstance(turns, list) for turns in every):
        return list(itertools.product(*(items_of(b, turns) for turns in every)))
    return _every_combination(b, every)


@inline(np.ndindex)
def ndindex(b: Context, *shape: Held) -> Held:
    extents = shape_of(b, shape[0] if len(shape) == 1 else shape)
    return _every_combination(b, [range_(b, Scalar(extent, True)) for extent in extents])


@inline(np.ndenumerate)
def ndenumerate(b: Context, arr: Held) -> Held:
    view = arrays.stored(b, as_array(b, arr))
    turns, read = ndindex(b, views.shape(b, view)), arrays.reader(b, view)

    def with_element(at: Held) -> Held:
        return (at, Scalar(read([x.value for x in at])))

    return Turns(turns.start, turns.stop, lambda i: with_element(turns.item(i)))


@inline(len)
def len_(b: Context, x: Held, /) -> Held:
    if is_array(x) and x.shape:
        return Scalar(x.shape[0], True)
    turns = x if isinstance(x, str) else turns_of(b, x)
    return Scalar(length(b, turns), True) if isinstance(turns, Turns) else b.weak(len(turns))


inline(tuple)(lambda b, items=(), /: tuple(items_of(b, items)))
inline(list)(lambda b, items=(), /: items_of(b, items))
inline(slice)(lambda b, *bounds: slice(*bounds))


# Types.


def _classes(b: Context, x: Held) -> list[tuple[Value, Any]]:
    """The classes that something may have, each with its condition."""
    if isinstance(x, Either):
        return [(condition, _classes(b, case)[0][1]) for condition, case in x.cases]
    if isinstance(x, Scalar):
        return [(b.true, _PYTHONS[x.type.kind] if x.is_weak else x.type.dtype.type)]
    return [(b.true, np.ndarray if is_array(x) else range if isinstance(x, Turns) else type(x))]


@inline(isinstance)
def isinstance_(b: Context, x: Held, classes: Held, /) -> Held:
    wanted = tuple(map(library.numpys, classes)) if isinstance(classes, tuple) else library.numpys(classes)
    return Scalar(b.any(*(condition for condition, own in _classes(b, x) if issubclass(own, wanted))), True)


@inline(type)
def type_(b: Context, x: Held, /) -> Held:
    if len(classes := _classes(b, x)) > 1:
        b.refuse("this number's type depends on the way that the code has come: use `isinstance`")
    return classes[0][1]


@inline(bool)
def bool_(b: Context, x: Held = False, /) -> Held:
    return Scalar(truth(b, x), True)


def _real(b: Context, x: Held, what: str) -> Number:
    if kind_of(x := number(b, x, what))[0].kind == "c":
        b.refuse(f"{what} can't take a complex number: take its `.real`")
    return x  # type: ignore[no-any-return]


@inline(int, math.trunc)
def int_(b: Context, x: Held, /) -> Held:
    def of(case: Scalar) -> Scalar:
        if numbers.is_constant(case) and math.isfinite(case.value.detail):
            return b.weak(int(case.value.detail))
        return Scalar(numbers.converted(b, case, I64, is_stored=True), True)

    return numbers.each_case(b, [_real(b, x, "int")], of)


@inline(float)
def float_(b: Context, x: Held, /) -> Held:
    return b.weak(float(x)) if isinstance(x, str) else Scalar(numbers.converted(b, _real(b, x, "float"), F64), True)


@inline(complex)
def complex_(b: Context, real: Held, imag: Held = None) -> Held:
    if imag is None:
        return Scalar(numbers.converted(b, number(b, real, "complex"), C128), True)
    return Scalar(
        b.element("complex", C128, *(numbers.converted(b, _real(b, x, "complex"), F64) for x in (real, imag))), True
    )


def _as_type(type: Type, b: Context, x: Held, /) -> Held:
    if not is_number(x):
        return as_array(b, x, type)
    return numbers.each_case(b, [x], lambda case: Scalar(numbers.converted(b, case, type)))


INLINE.update({each.dtype.type: functools.partial(_as_type, each) for each in TYPES if hasattr(each.dtype, "type")})


@inline(np.ndarray.item)
def item(b: Context, x: Held, /) -> Held:
    x = as_array(b, x)
    b.require(b.equal(b.product(x.shape), b.one), ValueError, "can only convert an array of size 1 to a Python scalar")
    return INLINE[_PYTHONS.get(x.type.kind, int)](b, Scalar(arrays.reader(b, x)([b.zero] * len(x.shape))))


# Arithmetic.


def operate(b: Context, name: str, *operands: Held) -> Held:
    """An operator, by the name of NumPy's function for it."""
    if all(map(is_number, operands)):
        return numbers.operation(b, name, operands)
    return elementwise.apply(b, name, [elementwise.operand(b, x, "an operator") for x in operands])


inline(abs)(lambda b, x, /: operate(b, "absolute", x))
inline(pow)(lambda b, base, exp: operate(b, "power", base, exp))
inline(divmod)(lambda b, x, y, /: (operate(b, "floor_divide", x, y), operate(b, "remainder", x, y)))


def extreme(b: Context, name: str, *items: Held) -> Held:
    """`min` or `max` of several numbers: the first of those that none is beyond."""
    best = number(b, items[0], name)
    for x in (number(b, x, name) for x in items[1:]):
        is_beyond = operate(b, "less", *((x, best) if name == "min" else (best, x)))
        best = numbers.choose(b, b.settled(numbers.truth(b, is_beyond)), x, best)
    return best


def _rounding(op: str, b: Context, x: Held, /) -> Held:
    def of(case: Scalar) -> Number:
        return int_(b, Scalar(b.element(op, case.type, case.value)) if case.type.kind == "f" else case)  # type: ignore[no-any-return]

    return numbers.each_case(b, [_real(b, x, op)], of)


INLINE.update({math.floor: functools.partial(_rounding, "floor"), math.ceil: functools.partial(_rounding, "ceil")})
inline(builtins.round)(functools.partial(_rounding, "round"))


def _mathematical(function: Callable[..., Any], name: str, type: Type, b: Context, *given: Held) -> Held:
    """A function of `math` or `cmath`, which raises where NumPy's would give a NaN or an infinity."""
    if name == "log" and len(given) == 2:
        return operate(b, "divide", *(_mathematical(function, name, type, b, x) for x in given))
    if len(given) != 1 + (name in _BINARY):
        raise NotInlineError
    operands = [numbers.converted(b, (number if type is C128 else _real)(b, x, function.__name__), type) for x in given]
    result = numbers.numpy_operation(b, name, *map(Scalar, operands)).value
    x, zero = operands[0], b.number(type, 0)
    decays = name in ("exp", "exp2", "expm1") and x.op == "neg" and is_unsigned(x.args[0])
    if result.type is BOOL or (type is F64 and name in _TOTAL) or decays:
        holds = b.true
    elif type is F64 and name in ("sqrt", "log", "log2", "log10"):
        holds = b.not_(b.element("lt" if name == "sqrt" else "le", BOOL, x, zero))
    elif type is F64 and name in ("sin", "cos", "tan"):
        holds = b.not_(b.element("is_infinite", BOOL, x))
    else:

        def is_nan(value: Value) -> Value:
            return b.element("is_nan", BOOL, value)

        is_special = b.not_(b.all(*(numbers.is_finite(b, each) for each in operands)))
        is_excused = b.all(is_special, b.any(b.not_(is_nan(result)), *map(is_nan, operands)))
        holds = b.any(numbers.is_finite(b, result), is_special if name in ("exp", "exp2", "expm1") else is_excused)
    numbers.as_python_would(b, holds, function, *operands)
    return Scalar(result, True)


_BINARY = ("arctan2", "hypot", "power", "copysign", "fmod", "nextafter")
# Those that never raise.
_TOTAL = (
    "tanh",
    "arctan",
    "arctan2",
    "arcsinh",
    "erf",
    "erfc",
    "cbrt",
    "fabs",
    "copysign",
    "hypot",
    "nextafter",
    "radians",
    "degrees",
)
_RENAMED = {
    "pow": "power",
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
}
for _module, _type in ((math, F64), (cmath, C128)):
    for _own, _function in vars(_module).items():
        _name = _RENAMED.get(_own, _own)
        _is_alike = _name in _TOTAL or (isinstance(getattr(np, _name, None), np.ufunc) and _function not in INLINE)
        if _is_alike and _name not in ("gcd", "lcm", "remainder", "frexp", "ldexp", "modf"):
            INLINE[_function] = functools.partial(_mathematical, _function, _name, _type)


@inline(cmath.phase)
def phase(b: Context, z: Held, /) -> Held:
    return INLINE[math.atan2](b, views.imag(b, z), views.real(b, z))


@inline(math.gcd)
def gcd(b: Context, x: Held, y: Held, /) -> Held:
    def magnitude(n: Held) -> Value:
        return numbers.converted(b, operate(b, "absolute", Scalar(numbers.integer(b, n), True)), I64)

    first, second = (b.cell(magnitude(n)) for n in (x, y))
    first.low = second.low = 0

    def step() -> None:
        larger, smaller = b.get(first), b.get(second)
        b.set(first, smaller)
        b.set(second, b.modulo(larger, smaller))

    b.add_structure(b.while_loop(lambda: b.less(b.zero, b.get(second)), step))
    return Scalar(b.get(first), True)


@inline(print)
def print_(b: Context, *objects: Held, **options: Held) -> None:
    def write(given: Any, named: Any) -> None:
        return print(*given, **dict(zip(options, named, strict=True)))

    if b.target != "jit":
        return printing.from_kernel(b, write, (objects, tuple(options.values())))
    library.typed_call(b, "print", write, [objects, tuple(options.values())], None)
