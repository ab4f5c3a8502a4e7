"""Numbers: conversions, Python's own arithmetic with its errors, and NumPy's on scalars."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..ir.nodes import Value
from ..ir.types import BOOL, C128, F64, I64, U64, WEAK, Type, type_of
from .context import Context
from .formulas import Formula, formula_of
from .held import Either, Held, Number, Scalar, described

# The operator of each of NumPy's functions that has one.
OPERATORS: dict[str, Any] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "power": operator.pow,
    "left_shift": operator.lshift,
    "right_shift": operator.rshift,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "negative": operator.neg,
    "positive": operator.pos,
    "invert": operator.invert,
    "absolute": abs,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}
COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_EXACT_IN_FLOATS = {2: 1 << 11, 4: 1 << 24, 8: 1 << 53}
# A constant power is folded while its exponent is at most this, so that it can't take long.
_MOST_FOLDED = 4096
_OVERFLOW = "an int in a compiled function has 64 bits, and this needs more; numpy.int64 would wrap"


def is_constant(x: Held) -> bool:
    return isinstance(x, Scalar) and x.value.op == "constant"


def python_number(x: Scalar) -> Any:
    """A constant as the object that it is in Python."""
    return x.value.detail if x.is_weak else x.type.dtype.type(x.value.detail)


def is_exact(value: Value, type: Type) -> bool:
    """Whether a type has every number that a value may be."""
    own = value.type
    if own.kind in "biu" and type is not BOOL:
        most = _EXACT_IN_FLOATS.get(type.real.size, 0)
        low, high = (type.low, type.high) if type.is_integer else (-most, most)
        return low <= value.low and value.high <= high
    if value.op == "constant" and type.kind in "fc" and own.parts <= type.parts:
        with np.errstate(all="ignore"):
            return bool(type.dtype.type(value.detail).item() == value.detail)
    return own is type or (type.kind in "fc" and own.kind in "bfc" and bool(np.can_cast(own.dtype, type.dtype)))


def common_type(kinds: Sequence[tuple[Type, bool]]) -> Type:
    """The type that NumPy gives some numbers together."""
    if all(type is kinds[0][0] for type, _ in kinds):
        return kinds[0][0]
    return type_of(np.result_type(*(type.dtype.type().item() if is_weak else type.dtype for type, is_weak in kinds)))


def cast(b: Context, x: Scalar, type: Type) -> Value:
    """As an array's `astype` converts."""
    if x.common is not None and (x.common.type is type or is_exact(x.value, x.common.type)):
        return b.cast(x.common, type)
    if x.is_weak and x.type is I64 and type.kind in "fc":
        return b.cast(b.cast(x.value, F64), type)
    return b.cast(x.value, type)


def _in_range(b: Context, value: Value, type: Type) -> Value:
    low, high = (
        b.constant(value.type, end) for end in (max(type.low, value.type.low), min(type.high, value.type.high))
    )
    if value.op == "constant":
        return b.true if type.low <= value.detail <= type.high else b.false
    return b.all(b.not_(b.less(value, low)), b.not_(b.less(high, value)))


def whole_part(b: Context, x: Value, type: Type = I64) -> Value:
    """A float as Python's `int` converts it, and then in a type that must hold that."""
    x = b.cast(x, F64)
    low, high = (b.constant(F64, float(end)) for end in (type.low - 1, type.high + 1))
    inside = b.all(b.element("le" if type is I64 else "lt", BOOL, low, x), b.element("lt", BOOL, x, high))

    def fail(number: float) -> None:
        # For a NaN or an infinity this raises by itself.
        whole = int(number)
        raise OverflowError(_OVERFLOW if type is I64 else f"Python integer {whole} out of bounds for {type}")

    b.insist(inside, fail, x)
    return b.pure("primitive", type, (x,), "convert") if b.target == "jit" and type.size >= 4 else b.cast(x, type)


def converted(b: Context, x: Number, type: Type, *, is_stored: bool = False) -> Value:
    """A number in a type. One of Python's must fit, and so must any that is stored as an element."""
    if isinstance(x, Either):
        return each_case(b, [x], lambda case: Scalar(converted(b, case, type, is_stored=is_stored))).value  # type: ignore[union-attr]
    if x.type.kind == "c" and type.kind in "iuf" and x.is_weak:
        b.refuse(f"a complex number can't become {type}: take its `.real`")
    is_checked = type.is_integer and (x.is_weak or (is_stored and type.kind == "i"))
    if is_checked and x.type.kind == "f":
        return whole_part(b, cast(b, x, F64), type)
    if is_checked and x.type.is_integer:
        message = f"Python integer {{}} out of bounds for {type}"
        if x.value.op == "constant":
            b.require(_in_range(b, x.value, type), OverflowError, message.format(x.value.detail))
        else:
            b.require(_in_range(b, x.value, type), OverflowError, message, x.value)
    return cast(b, x, type)


def truth(b: Context, x: Number) -> Value:
    return converted(b, x, BOOL)


def integer(b: Context, x: Held, what: str = "an index") -> Value:
    """An integer of any type as an `int64`."""
    cases = [case for _, case in x.cases] if isinstance(x, Either) else [x]
    if not all(isinstance(case, Scalar) for case in cases) or not any(case.type.kind in "biu" for case in cases):
        is_number = isinstance(x, Scalar | Either)
        b.refuse(f"{what} must be an integer, not {'a float: use `int` or `//`' if is_number else described(x)}")

    def of(case: Scalar) -> Scalar:
        b.require(b.true if case.type.kind in "biu" else b.false, TypeError, f"{what} must be an integer, not a float")
        return Scalar(converted(b, case, I64, is_stored=case.type is U64))

    return each_case(b, [x], of).value  # type: ignore[union-attr]


# Numbers of several types.


def either(b: Context, cases: Sequence[tuple[Value, Number]]) -> Number:
    """The number that is each of some others under a condition. Just one of those holds."""
    flat = []
    for condition, x in cases:
        own = x.cases if isinstance(x, Either) else [(b.true, x)]
        flat += [(both, case) for inner, case in own if (both := b.all(condition, inner)) is not b.false]
    flat = flat or [(b.true, x.cases[0][1] if isinstance(x, Either) else x)]
    kinds = list(dict.fromkeys((case.type, case.is_weak) for _, case in flat))

    def chosen(options: Sequence[tuple[Value, Value]]) -> Value:
        result = options[-1][1]
        for condition, value in reversed(options[:-1]):
            result = b.select(condition, value, result)
        return result

    def of(x: Number, type: Type) -> Value:
        if isinstance(x, Scalar):
            return cast(b, x, type)
        return chosen([(condition, cast(b, case, type)) for condition, case in x.cases])

    type = common_type(kinds)
    common = chosen([(condition, of(x, type)) for condition, x in cases])
    if len(kinds) == 1:
        return Scalar(common, kinds[0][1])
    merged = []
    for kind in kinds:
        own = [(condition, case) for condition, case in flat if (case.type, case.is_weak) == kind]
        value = common if kind[0] is type else chosen([(condition, case.value) for condition, case in own])
        merged.append((b.any(*(condition for condition, _ in own)), Scalar(value, kind[1], common)))
    return Either(tuple(merged), common)


def each_case(b: Context, operands: Sequence[Number], apply: Callable[..., Number]) -> Number:
    """Applies a function of scalars to each case of some numbers. Where that gives one value for all, it costs
    nothing."""
    nth = next((nth for nth, x in enumerate(operands) if isinstance(x, Either)), None)
    if nth is None:
        return apply(*operands)
    outer, split, results = b.case, operands[nth], []
    assert isinstance(split, Either)
    for condition, case in split.cases:
        b.case = b.all(outer, condition)
        results.append((condition, each_case(b, [case if x is split else x for x in operands], apply)))
    b.case = outer
    return either(b, results)


def choose(b: Context, condition: Value, then: Number, otherwise: Number) -> Number:
    """`then if condition else otherwise`"""
    if condition.op == "constant":
        return then if condition.detail else otherwise
    return either(b, [(condition, then), (b.not_(condition), otherwise)])


# NumPy's arithmetic.


def formula_for(b: Context, name: str, kinds: Any, options: Any = ()) -> Formula | None:
    try:
        return formula_of(name, tuple(kinds), options)
    except TypeError as error:
        if any(len(kind) != 2 for kind in kinds) or options:
            return None
        b.refuse(f"{name} can't take {' and '.join(str(kind[0]) for kind in kinds)}: {error}")


def adjusted(b: Context, name: str, operands: list[Held]) -> tuple[str, list[Held]]:
    """The operation that NumPy really does for some scalars and arrays."""
    last = operands[-1]
    if name == "power" and is_constant(last) and last.type.kind in "if" and (base := operands[0].type.kind) != "b":
        exponent, keeps_type = last.value.detail, last.is_weak and (base in "fc" or last.type is I64)
        if keeps_type and exponent == 2:
            return "multiply", [operands[0]] * 2
        if keeps_type and exponent == 1:
            return "positive", operands[:1]
        if keeps_type and base == "f" and exponent == -1:
            return "divide", [b.weak(1), operands[0]]
        if keeps_type and base == "f" and exponent == 0.5 and not isinstance(operands[0], Scalar):
            return "sqrt", operands[:1]
    if name in COMPARISONS and all(x.type.is_integer for x in operands):
        # Python's integers are compared exactly, whether or not the other type holds them.
        for nth, x in enumerate(operands):
            if isinstance(x, Scalar) and x.is_weak and not is_exact(x.value, operands[1 - nth].type):
                exact = x.value if is_exact(x.value, I64) else b.constant(F64, float(x.value.detail))
                operands = [Scalar(exact) if other is x else other for other in operands]
    return name, operands


def evaluated(b: Context, formula: Formula, operands: list[Value]) -> Value:
    """A formula's value, for operands that have its types."""
    op, type, _ = formula.terms[-1] if formula.terms else ("", formula.type, ())
    if op == "pow" and type.kind == "i":
        is_whole = b.not_(b.less(b.cast(operands[1], type), b.constant(type, 0)))
        b.require(is_whole, ValueError, "Integers to negative integer powers are not allowed.")
    return formula.applied(b, operands)


def numpy_operation(b: Context, name: str, *scalars: Scalar) -> Scalar:
    """One of NumPy's ufuncs."""
    name, operands = adjusted(b, name, list(scalars))
    formula = formula_for(b, name, [(x.type, x.is_weak) for x in operands])
    assert formula is not None
    values = [
        converted(b, x, type) if x.is_weak else x.value for x, type in zip(operands, formula.operands, strict=True)
    ]
    return Scalar(evaluated(b, formula, values))


# Python's arithmetic.


def as_python_would(b: Context, holds: Value, function: Callable[..., Any], *operands: Value) -> None:
    """Unless a condition holds, raises what a function of Python's raises for these numbers."""
    line = b.line

    def fail(*numbers: Any) -> None:
        result = function(*numbers)
        if isinstance(result, int):
            raise OverflowError(f"{_OVERFLOW} ({line})")
        raise ValueError(f"Python's result, {result}, hasn't the type that was compiled: convert an operand ({line})")

    if holds is not b.true:
        b.insist(holds, fail, *operands)


def _checked(b: Context, op: str, x: Value, y: Value) -> Value:
    """The exact `add`, `sub` or `mul` of two integers."""
    b.require(b.fits(op, x, y), OverflowError, _OVERFLOW)
    if b.case is not b.true:
        return b.element(op, I64, x, y)
    return b.add(x, y) if op == "add" else b.sub(x, y) if op == "sub" else b.mul(x, y)


def _integer_power(b: Context, x: Value, n: Value) -> Value:
    if n.op == "constant":
        result, remaining = b.one, n.detail
        while remaining:
            result = _checked(b, "mul", result, x) if remaining & 1 else result
            remaining >>= 1
            x = _checked(b, "mul", x, x) if remaining else x
        return result
    result, estimate = b.element("pow", I64, x, n), b.element("pow", F64, b.cast(x, F64), b.cast(n, F64))
    # A power that has wrapped is nowhere near its estimate.
    error = b.element("abs", F64, b.element("sub", F64, estimate, b.cast(result, F64)))
    b.require(
        b.any(b.less(n, b.zero), b.element("lt", BOOL, error, b.constant(F64, 2.0**62))), OverflowError, _OVERFLOW
    )
    return result


def _of_integers(b: Context, name: str, x: Value, y: Value) -> Number:
    function = OPERATORS[name]
    if name in ("add", "subtract", "multiply"):
        result = _checked(b, name[:3], x, y)
    elif name == "negative":
        result = _checked(b, "sub", b.zero, x)
    elif name == "absolute":
        result = x if x.low >= 0 else b.element("maximum", I64, x, _checked(b, "sub", b.zero, x))
    elif name == "invert":
        result = b.sub(b.integer(-1), x)
    elif name == "power":
        power = Scalar(_integer_power(b, x, y) if y.high >= 0 else x, True)
        is_whole = b.settled(b.not_(b.less(y, b.zero)))
        if is_whole is b.true:
            return power
        outer, b.case = b.case, b.all(b.case, b.not_(is_whole))
        fraction = _of_floats(b, name, F64, [b.cast(x, F64), b.cast(y, F64)])
        b.case = outer
        return choose(b, is_whole, power, fraction)
    else:
        if name in ("floor_divide", "remainder"):
            as_python_would(b, b.not_(b.equal(y, b.zero)), function, x, y)
        if name == "floor_divide" and x.low == I64.low:
            as_python_would(b, b.not_(b.all(b.equal(x, b.integer(I64.low)), b.equal(y, b.integer(-1)))), function, x, y)
        if name.endswith("shift"):
            as_python_would(b, b.not_(b.less(y, b.zero)), function, x, y)
        result = numpy_operation(b, name, *(Scalar(each) for each in (x, y)[: 1 + (name != "positive")])).value
        if name == "left_shift" and (result.low, result.high) == (I64.low, I64.high):
            b.require(b.equal(b.element("shr", I64, result, y), x), OverflowError, _OVERFLOW)
    return Scalar(result, True)


def is_finite(b: Context, x: Value) -> Value:
    if x.op == "constant":
        return b.true if np.isfinite(x.detail) else b.false
    return b.element("is_finite", BOOL, x)


def _of_floats(b: Context, name: str, type: Type, operands: list[Value]) -> Scalar:
    x, y, function = operands[0], operands[-1], OPERATORS[name]
    if name in ("divide", "floor_divide", "remainder"):
        is_whole = y.op == "cast" and y.args[0].type.is_integer
        while is_whole and y.op == "cast" and is_exact(y.args[0], y.type):
            y = y.args[0]
        as_python_would(b, b.cast(y, BOOL), function, *operands)
    exponent = y.detail if name == "power" and y.op == "constant" else None
    if type is C128 and exponent in range(1, 101):
        result, square, remaining = None, x, int(exponent.real)  # type: ignore[union-attr]
        while remaining:
            if remaining & 1:
                result = square if result is None else b.element("mul", type, result, square)
            square, remaining = b.element("mul", type, square, square), remaining >> 1
        assert result is not None
    else:
        given = [Scalar(x), b.weak(exponent)] if exponent in (1, 2) else map(Scalar, operands)
        result = numpy_operation(b, name, *given).value
    if name == "power" or (name == "absolute" and type is C128):
        is_special = b.not_(b.all(*(is_finite(b, each) for each in operands)))
        as_python_would(b, b.any(is_finite(b, result), is_special), function, *operands)
    return Scalar(result, True)


def _python_operation(b: Context, name: str, *operands: Scalar) -> Number:
    function = OPERATORS[name]
    if all(map(is_constant, operands)):
        numbers = [x.value.detail for x in operands]
        try:
            is_quick = name not in ("power", "left_shift") or abs(numbers[1]) <= _MOST_FOLDED
            if is_quick:
                return b.weak(function(*numbers))
        except (ArithmeticError, ValueError, TypeError):
            pass  # The code raises it if it gets there.
    type = max((x.type for x in operands), key=list(WEAK.values()).index)
    try:
        function(*(type.dtype.type(1).item() for _ in operands))
    except TypeError as error:
        b.refuse(str(error))
    if name in COMPARISONS:
        return Scalar(numpy_operation(b, name, *(Scalar(cast(b, x, type)) for x in operands)).value, True)
    if type is BOOL and name.startswith("bitwise"):
        return Scalar(numpy_operation(b, name, *operands).value, True)
    if type.kind in "bi" and name != "divide":
        values = [converted(b, x, I64) for x in operands]
        return _of_integers(b, name, values[0], values[-1])
    type = F64 if type.kind in "bi" else type
    return _of_floats(b, name, type, [cast(b, x, type) for x in operands])


def operation(b: Context, name: str, operands: Sequence[Number], *, is_operator: bool = True) -> Number:
    """One of NumPy's ufuncs, or its operator, which for Python's own numbers is Python's."""

    def apply(*scalars: Scalar) -> Number:
        if is_operator and all(x.is_weak for x in scalars):
            return _python_operation(b, name, *scalars)
        return numpy_operation(b, name, *scalars)

    return each_case(b, operands, apply)
