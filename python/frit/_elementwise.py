"""The element-wise functions, by NumPy's names and by the standard's."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _frit
from ._convert import arr, as_operands, device_among, promoted, together
from ._dtypes import ArrayLike, UnsupportedError, finfo, iinfo, in_type, inexact, result_type
from ._fallback import like_numpy, run_in_numpy
from ._frit import ndarray
from ._ufunc import ufunc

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
cbrt = ufunc("cbrt", 1, "The cube roots.")
exp = ufunc("exp", 1, "`e ** x`")
exp2 = ufunc("exp2", 1, "`2 ** x`")
expm1 = ufunc("expm1", 1, "`e ** x - 1`, accurate near 0.")
log = ufunc("log", 1, "The natural logarithms.")
log2 = ufunc("log2", 1, "The logarithms to base 2.")
log10 = ufunc("log10", 1, "The logarithms to base 10.")
log1p = ufunc("log1p", 1, "`log(1 + x)`, accurate near 0.")
erf = ufunc("erf", 1, "The error function.")
erfc = ufunc("erfc", 1, "`1 - erf(x)`, accurate for large `x`.")
sin = ufunc("sin", 1, "The sines, of radians.")
cos = ufunc("cos", 1, "The cosines, of radians.")
tan = ufunc("tan", 1, "The tangents, of radians.")
arcsin = ufunc("arcsin", 1, "The inverse sines.")
arccos = ufunc("arccos", 1, "The inverse cosines.")
arctan = ufunc("arctan", 1, "The inverse tangents.")
sinh = ufunc("sinh", 1, "The hyperbolic sines.")
cosh = ufunc("cosh", 1, "The hyperbolic cosines.")
tanh = ufunc("tanh", 1, "The hyperbolic tangents.")
arcsinh = ufunc("arcsinh", 1, "The inverse hyperbolic sines.")
arccosh = ufunc("arccosh", 1, "The inverse hyperbolic cosines.")
arctanh = ufunc("arctanh", 1, "The inverse hyperbolic tangents.")
arctan2 = ufunc("arctan2", 2, "The angles of the points whose `y` is `x1`.")
hypot = ufunc("hypot", 2, "`sqrt(x1**2 + x2**2)`, without overflow on the way.")
copysign = ufunc("copysign", 2, "The magnitudes of `x1` with the signs of `x2`.")
nextafter = ufunc("nextafter", 2, "The next float after each of `x1`, on the way to `x2`.")
logaddexp = ufunc("logaddexp", 2, "`log(exp(x1) + exp(x2))`, without overflow on the way.")

# These have no ufunc of their own in NumPy.
_round, _real, _imag = (ufunc(name, 1, "") for name in ("round", "real", "imag"))
make_complex = ufunc("complex", 2, "")


def _composed(function: Callable[..., ndarray]) -> ufunc:
    return ufunc(function.__name__, function.__code__.co_argcount, function.__doc__ or "", function)


def _floats(x: ArrayLike) -> ndarray:
    if (x := arr(x)).dtype.kind == "c":
        raise TypeError(f"the operands must be real, not {x.dtype}")
    return in_type(x, result_type(x, np.float16) if x.dtype.kind in "biu" else None)


@_composed
def square(x: ArrayLike) -> ndarray:
    """`x * x`"""
    return power(x, 2) if arr(x).dtype != bool else in_type(arr(x), np.int8)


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


class _Where(_frit.Operation):
    """`where(condition, x, y)`: `x` where the condition holds, and `y` elsewhere. `where(condition)` is `nonzero`."""

    __name__ = "where"

    def __reduce__(self) -> str:
        return self.__name__

    def _call(self, condition: ArrayLike, /, *choices: ArrayLike) -> Any:
        try:
            if len(choices) not in (0, 2):
                raise ValueError("either both or neither of x and y should be given")
            if not choices:
                return tuple(_frit.nonzero(arr(condition)))
            device = device_among([condition, *choices])
            return _frit.choose(arr(condition, device), *as_operands(choices, device))
        except UnsupportedError:
            return run_in_numpy(np.where, "numpy.where", (condition, *choices), {})


where = _Where("choose")


@like_numpy
def clip(
    x: ArrayLike, /, min: ArrayLike = None, max: ArrayLike = None, *, a_min: ArrayLike = None, a_max: ArrayLike = None
) -> ndarray:
    """The elements brought within two bounds, of which either may be `None`. A NaN wins."""
    x, least, greatest = arr(x), a_min if min is None else min, a_max if max is None else max
    if x.dtype.kind in "iu":
        least = None if type(least) is int and least <= iinfo(x).min else least
        greatest = None if type(greatest) is int and greatest >= iinfo(x).max else greatest
    raised = +x if least is None else maximum(x, least)
    return raised if greatest is None else minimum(raised, greatest)


@like_numpy
def round(a: ArrayLike, decimals: int = 0) -> ndarray:
    """Rounds to so many decimals, ties to even."""
    x, scale = arr(a), 10.0 ** (decimals if decimals > 0 else -decimals)
    if decimals == 0 or (decimals > 0 and x.dtype.kind in "biu"):
        return _round(x)
    if x.dtype.kind == "c":
        return make_complex(round(_real(x), decimals), round(_imag(x), decimals))
    return in_type(rint(x * scale) / scale if decimals > 0 else rint(x / scale) * scale, x.dtype)


def _part(part: ndarray) -> ndarray:
    part._set_writable(False)
    return part


@like_numpy
def real(val: ArrayLike) -> ndarray:
    """The real parts. Those of a complex array are a read-only copy, where NumPy's are a view."""
    return _part(_real(x)) if (x := arr(val)).dtype.kind == "c" else x


@like_numpy
def imag(val: ArrayLike) -> ndarray:
    """The imaginary parts, as a read-only copy."""
    return _part(_imag(x) if (x := arr(val)).dtype.kind == "c" else _frit.full(x.shape, 0, x._code, x.device))


@like_numpy
def angle(z: ArrayLike, deg: bool = False) -> ndarray:
    """The angles of complex numbers."""
    return arctan2(imag(z), real(z)) * 180 / math.pi if deg else arctan2(imag(z), real(z))


@like_numpy
def sinc(x: ArrayLike) -> ndarray:
    """`sin(pi * x) / (pi * x)`, and 1 at 0."""
    angles = math.pi * inexact(arr(x))
    return +where(angles == 0, 1, sin(angles) / angles)


@like_numpy
def isposinf(x: ArrayLike) -> ndarray:
    """Where the elements are plus infinity."""
    return equal(x, math.inf)


@like_numpy
def isneginf(x: ArrayLike) -> ndarray:
    """Where the elements are minus infinity."""
    return equal(x, -math.inf)


@like_numpy
def nan_to_num(
    x: ArrayLike, copy: bool = True, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> ndarray:
    """The array with numbers for its NaNs and infinities; by default 0, and the type's limits."""
    x = given = arr(x)
    if x.dtype.kind == "c":
        result = make_complex(*(nan_to_num(part(x), True, nan, posinf, neginf) for part in (_real, _imag)))
    elif x.dtype.kind == "f":
        result = where(isposinf(x), finfo(x).max if posinf is None else posinf, where(isnan(x), nan, x))
        result = in_type(where(isneginf(x), finfo(x).min if neginf is None else neginf, result), x.dtype)
    else:
        result = +x
    if copy or given._is_scalar:
        return result
    given[...] = result
    return given


@like_numpy
def isclose(
    a: ArrayLike, b: ArrayLike, rtol: ArrayLike = 1e-5, atol: ArrayLike = 1e-8, equal_nan: bool = False
) -> ndarray:
    """Where the elements are equal, or within `atol + rtol * abs(b)` of each other."""
    x, y = map(inexact, promoted(a, b))
    close: ndarray = (absolute(x - y) <= atol + rtol * absolute(y)) & isfinite(y) | (x == y)
    return close | isnan(x) & isnan(y) if equal_nan else close


@like_numpy
def select(condlist: list[ArrayLike], choicelist: list[ArrayLike], default: ArrayLike = 0) -> ndarray:
    """At each place, the choice that goes with the first condition that holds."""
    result = default
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        result = where(condition, choice, result)
    return arr(result)


@like_numpy
def polyval(p: ArrayLike, x: ArrayLike) -> ndarray:
    """A polynomial's values, from its coefficients with the highest power first."""
    coefficients, x = together(p, x)
    result = _frit.full(x.shape, 0, x._code, x.device)
    for coefficient in coefficients:
        result = result * x + coefficient
    return result


abs, conj, mod, pow, true_divide, around = absolute, conjugate, remainder, power, divide, round
acos, acosh, asin, asinh, atan, atan2, atanh = arccos, arccosh, arcsin, arcsinh, arctan, arctan2, arctanh
bitwise_invert, bitwise_not, bitwise_left_shift, bitwise_right_shift = invert, invert, left_shift, right_shift
degrees, radians = rad2deg, deg2rad
