"""The element-wise functions, by NumPy's names and by the standard's."""

import builtins
import cmath
import math
import operator
from collections.abc import Callable

import numpy as np

from . import _frit
from ._convert import arr, as_operands, device_among, promoted, together
from ._dtypes import WEAK_TYPES, ArrayLike, UnsupportedError, code_of, in_type, inexact, result_type
from ._frit import ndarray
from ._function import Function, few_of, like_numpy
from ._layout import in_order, is_column_major, like, like_operands
from ._limits import finfo
from ._math import arctan2, sin
from ._ufunc import Ufunc, choose, ufunc
from ._views import viewable

negative = ufunc("negative", 1, "`-x`")
positive = ufunc("positive", 1, "`+x`")
absolute = ufunc("absolute", 1, "The magnitudes.")
sign = ufunc("sign", 1, "-1, 0 or 1 by the sign, and `z / abs(z)` for a complex number.")
invert = ufunc("invert", 1, "`~x`")
floor = ufunc("floor", 1, "Rounds down.")
ceil = ufunc("ceil", 1, "Rounds up.")
trunc = ufunc("trunc", 1, "Rounds towards zero.")
rint = ufunc("rint", 1, "Rounds to the nearest integer, ties to even.")
conjugate = ufunc("conjugate", 1, "The complex conjugates.")
fabs = ufunc("fabs", 1, "The magnitudes, as floats.")
add = ufunc("add", 2, "`x1 + x2`")
subtract = ufunc("subtract", 2, "`x1 - x2`")
multiply = ufunc("multiply", 2, "`x1 * x2`")
divide = ufunc("divide", 2, "`x1 / x2`")
floor_divide = ufunc("floor_divide", 2, "`x1 // x2`")
remainder = ufunc("remainder", 2, "`x1 % x2`, which has the sign of `x2`.")
fmod = ufunc("fmod", 2, "The remainders with the sign of `x1`.")
power = ufunc("power", 2, "`x1 ** x2`")
minimum = ufunc("minimum", 2, "The lesser of each pair. A NaN wins.")
maximum = ufunc("maximum", 2, "The greater of each pair. A NaN wins.")
bitwise_and = ufunc("bitwise_and", 2, "`x1 & x2`")
bitwise_or = ufunc("bitwise_or", 2, "The bits that either has.")
bitwise_xor = ufunc("bitwise_xor", 2, "`x1 ^ x2`")
left_shift = ufunc("left_shift", 2, "`x1 << x2`")
right_shift = ufunc("right_shift", 2, "`x1 >> x2`")
logical_not = ufunc("logical_not", 1, "Where the elements are false, or zero.")
logical_and = ufunc("logical_and", 2, "Where both are true, or not zero.")
logical_or = ufunc("logical_or", 2, "Where either is true, or not zero.")
logical_xor = ufunc("logical_xor", 2, "Where just one is true, or not zero.")
equal = ufunc("equal", 2, "`x1 == x2`")
not_equal = ufunc("not_equal", 2, "`x1 != x2`")
less = ufunc("less", 2, "`x1 < x2`")
less_equal = ufunc("less_equal", 2, "`x1 <= x2`")
greater = ufunc("greater", 2, "`x1 > x2`")
greater_equal = ufunc("greater_equal", 2, "`x1 >= x2`")
isnan = ufunc("isnan", 1, "Where the elements are NaN.")
isfinite = ufunc("isfinite", 1, "Where the elements are neither infinite nor NaN.")
isinf = ufunc("isinf", 1, "Where the elements are infinite.")
signbit = ufunc("signbit", 1, "Where the sign bit is set.")
sqrt = ufunc("sqrt", 1, "The square roots.")
copysign = ufunc("copysign", 2, "The magnitudes of `x1` with the signs of `x2`.")
nextafter = ufunc("nextafter", 2, "The next float after each of `x1`, on the way to `x2`.")

# These have no ufunc of their own in NumPy.
_round, make_complex = (_frit.Function(name, None, row=name) for name in ("round", "complex"))


def _composed(function: Callable[..., ndarray]) -> Ufunc:
    return ufunc(function.__name__, function.__code__.co_argcount, function.__doc__ or "", function)


def _floats(x: ArrayLike) -> ndarray:
    if (x := arr(x)).dtype.kind == "c":
        raise TypeError(f"the operands must be real, not {x.dtype}")
    return in_type(x, result_type(x, np.float16) if x.dtype.kind in "biu" else None)


@_composed
def square(x: ArrayLike) -> ndarray:
    """`x * x`"""
    return power(x, 2)


@_composed
def reciprocal(x: ArrayLike) -> ndarray:
    """`1 / x`, in the type of `x`."""
    return divide(1, x) if (x := arr(x)).dtype.kind in "fc" else conjugate(x) * (absolute(x) == 1)


@_composed
def fmin(x1: ArrayLike, x2: ArrayLike) -> ndarray:
    """The lesser of each pair. A NaN loses."""
    return where(isnan(x1), x2, where(isnan(x2), x1, minimum(x1, x2)))


@_composed
def fmax(x1: ArrayLike, x2: ArrayLike) -> ndarray:
    """The greater of each pair. A NaN loses."""
    return where(isnan(x1), x2, where(isnan(x2), x1, maximum(x1, x2)))


@_composed
def heaviside(x1: ArrayLike, x2: ArrayLike) -> ndarray:
    """0 where `x1` is negative, 1 where it is positive, and `x2` where it is zero."""
    x, at_zero = map(_floats, promoted(x1, x2))
    return where(x == 0, at_zero, maximum(sign(x), 0))


@_composed
def deg2rad(x: ArrayLike) -> ndarray:
    """Degrees as radians."""
    return _floats(x) * (math.pi / 180)


@_composed
def rad2deg(x: ArrayLike) -> ndarray:
    """Radians as degrees."""
    return _floats(x) * (180 / math.pi)


def _where(condition: ArrayLike, /, *choices: ArrayLike) -> tuple[ndarray, ...]:
    """`where(condition, x, y)`: `x` where the condition holds, and `y` elsewhere. `where(condition)` is `nonzero`."""
    if choices:
        raise UnsupportedError("the native part takes all the choices that frit can")
    return tuple(_frit.nonzero(arr(condition)))


where = Function("numpy.where", np.where, _where, row="choose", computes=False, few=few_of("where")).named(
    "frit", "where", np.where, _where.__doc__
)


@like_numpy
def clip(
    x: ArrayLike, /, min: ArrayLike = None, max: ArrayLike = None, *, a_min: ArrayLike = None, a_max: ArrayLike = None
) -> ndarray:
    """The elements brought within two bounds, of which either may be `None`. A NaN wins."""
    if (a_min is not None and min is not None) or (a_max is not None and max is not None):
        raise ValueError("a bound is given by both of its names")
    x, least, greatest = arr(x), a_min if min is None else min, a_max if max is None else max
    if x.dtype.kind in "iu":
        least = None if type(least) is int and least <= np.iinfo(x.dtype).min else least
        greatest = None if type(greatest) is int and greatest >= np.iinfo(x.dtype).max else greatest
    if x.dtype.kind == "f" and type(least) in (int, float) and type(greatest) in (int, float):
        return minimum(maximum(x, least), greatest)
    bounds = as_operands([bound for bound in (least, greatest) if bound is not None], x.device)
    if not bounds:
        return positive(x)
    result = in_type(x, result_type(x, *bounds))
    result = result if least is None else maximum(result, bounds[0])
    return like_operands(result if greatest is None else minimum(result, bounds[-1]), [x, *bounds])


@like_numpy
def round(a: ArrayLike, decimals: int = 0) -> ndarray:
    """Rounds to so many decimals, ties to even."""
    x, decimals = arr(a), operator.index(decimals)
    scale = 10.0 ** (decimals if decimals > 0 else -decimals)
    if decimals == 0 or (decimals > 0 and x.dtype.kind in "biu"):
        return _round(x)
    if x.dtype.kind == "b":
        raise UnsupportedError(x.dtype)
    if x.dtype.kind == "c":
        return make_complex(round(real(x), decimals), round(imag(x), decimals))
    result = in_type(rint(x * scale) / scale if decimals > 0 else rint(x / scale) * scale, x.dtype)
    return result if x._is_contiguous else in_order(result, "F" if is_column_major(x) else "C")


def _part(x: ndarray, is_imaginary: bool) -> ndarray:
    part = x._part(is_imaginary)
    return part[()] if x._is_scalar else part


@like_numpy
def real(val: ArrayLike) -> ndarray:
    """The real parts, as a view."""
    return _part(x, False) if (x := viewable(val)).dtype.kind == "c" else x


@like_numpy
def imag(val: ArrayLike) -> ndarray:
    """The imaginary parts, as a view. Those of real numbers are read-only zeros."""
    if (x := viewable(val)).dtype.kind == "c":
        return _part(x, True)
    zeros = in_order(_frit.full(x.shape, 0, x._code, x.device), "F" if is_column_major(x) else "C")
    zeros._set_writable(False)
    return zeros[()] if x._is_scalar else zeros


@like_numpy
def angle(z: ArrayLike, deg: bool = False) -> ndarray:
    """The angles of complex numbers."""
    radians = arctan2(imag(x), real(x)) if (x := arr(z)).dtype.kind == "c" else arctan2(0, x)
    return radians * (180 / math.pi) if deg else radians


@like_numpy
def sinc(x: ArrayLike) -> ndarray:
    """`sin(pi * x) / (pi * x)`, and 1 at 0."""
    angles = math.pi * inexact(arr(x))
    return +where(angles == 0, 1, sin(angles) / angles)


@like_numpy
def isposinf(x: ArrayLike) -> ndarray:
    """Where the elements are plus infinity."""
    return equal(_floats(x), math.inf)


@like_numpy
def isneginf(x: ArrayLike) -> ndarray:
    """Where the elements are minus infinity."""
    return equal(_floats(x), -math.inf)


@like_numpy
def nan_to_num(
    x: ArrayLike, copy: bool = True, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> ndarray:
    """The array with numbers for its NaNs and infinities; by default 0, and the type's limits."""
    if type(copy) is not bool or not (copy or type(x) is ndarray):
        raise UnsupportedError(copy)
    x = given = arr(x)
    if x.dtype.kind == "c":
        result = make_complex(*(nan_to_num(part(x), True, nan, posinf, neginf) for part in (real, imag)))
    elif x.dtype.kind == "f":
        greatest = float(finfo(x).max)
        numbers = (nan, greatest if posinf is None else posinf, -greatest if neginf is None else neginf)
        if not all(isinstance(number, int | float | np.floating | np.integer) for number in numbers):
            raise UnsupportedError(numbers)
        result = x
        for chosen, number in zip((isnan(x), isposinf(x), isneginf(x)), numbers, strict=True):
            result = where(chosen, float(number), result)
    else:
        result = _frit.cast(x, x._code, False) if copy else x
    if not (copy or given._is_scalar or result is given):
        given[...] = result
        result = given
    return result[()] if result.ndim == 0 else result


@like_numpy
def isclose(
    a: ArrayLike, b: ArrayLike, rtol: ArrayLike = 1e-5, atol: ArrayLike = 1e-8, equal_nan: bool = False
) -> ndarray:
    """Where the elements are equal, or within `atol + rtol * abs(b)` of each other."""
    if not all(type(each) in (int, float) and math.isfinite(each) for each in (rtol, atol)):
        raise UnsupportedError(rtol)
    x, y = as_operands((a, b), device_among([a, b]))
    x = arr(x) if type(x) in WEAK_TYPES and type(y) in WEAK_TYPES else x
    if type(y) in WEAK_TYPES:
        y = y + 0.0
        close = (absolute(x - y) <= atol + rtol * builtins.abs(y)) & cmath.isfinite(y) | (x == y)
    else:
        y = inexact(y)
        close = (absolute(x - y) <= atol + rtol * absolute(y)) & isfinite(y) | (x == y)
    result: ndarray = close | (x != x) & (y != y) if equal_nan else close
    return result


@like_numpy
def select(condlist: list[ArrayLike], choicelist: list[ArrayLike], default: ArrayLike = 0) -> ndarray:
    """At each place, the choice that goes with the first condition that holds."""
    if type(condlist) not in (list, tuple) or type(choicelist) not in (list, tuple) or not condlist:
        raise UnsupportedError(type(condlist))
    device = device_among([*condlist, *choicelist, default])
    conditions = [arr(condition, device) for condition in condlist]
    if any(condition.dtype != bool for condition in conditions):
        raise TypeError("the conditions must be boolean")
    operands = as_operands([*choicelist, default], device)
    dtype = result_type(*operands)
    *choices, result = (x if type(x) in WEAK_TYPES else in_type(x, dtype) for x in operands)
    result = _frit.element(result, code_of(dtype), conditions[0].device) if type(result) in WEAK_TYPES else result
    for condition, choice in reversed(list(zip(conditions, choices, strict=True))):
        result = choose(condition, choice, result)
    return in_order(result, "C")


@like_numpy
def polyval(p: ArrayLike, x: ArrayLike) -> ndarray:
    """A polynomial's values, from its coefficients with the highest power first."""
    coefficients, x = together(p, x)
    result = like(_frit.full(x.shape, 0, x._code, x.device), x)
    for coefficient in coefficients:
        result = result * x + coefficient
    return result


@like_numpy
def around(a: ArrayLike, decimals: int = 0) -> ndarray:
    """Another name for `round`."""
    return round(a, decimals)


degrees = ufunc("degrees", 1, "Radians as degrees.", rad2deg)
radians = ufunc("radians", 1, "Degrees as radians.", deg2rad)
abs, conj, mod, pow, true_divide = absolute, conjugate, remainder, power, divide
bitwise_invert, bitwise_not, bitwise_left_shift, bitwise_right_shift = invert, invert, left_shift, right_shift
