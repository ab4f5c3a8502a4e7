#!/usr/bin/env python3
"""Derives the math library's coefficients and constants, and writes them as Rust. Needs mpmath.

Fits are minimax, by Lawson's reweighted least squares. Coefficients are rounded to their type one at a time, most
significant first, and the others make up for each rounding.
"""

import argparse
import decimal
import struct
import sys
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from operator import mul
from pathlib import Path
from typing import TypeVar

from mpmath import mp, mpf  # type: ignore[import-untyped]

OUTPUT = Path(__file__).resolve().parent.parent / "crates/frit-ir/src/math/coefficients.rs"

# The normal equations of the longest fits lose about 70 digits.
DIGITS = 110
POINTS_PER_UNKNOWN = 12
LAWSON_STEPS = 30

# Arguments are clamped to these, for f32 and f64. The fits round to exactly 1 there, and erfc to 0.
TANH_LIMITS = (9.25, 20.0)
ERF_LIMITS = (4.0, 5.9375)
ERFC_LIMITS = (10.125, 27.25)
# The middle of the interval to which tanh reduces an f64.
TANH_SHIFT = 0.0859375
# From here on the logarithm of the gamma function is Stirling's series.
STIRLING_LIMIT = 8.0

Function = Callable[[mpf], mpf]
T = TypeVar("T")


@dataclass(frozen=True)
class Format:
    """A binary floating-point type."""

    width: int
    precision: int
    max_exponent: int

    def choose(self, narrow: T, wide: T) -> T:
        return narrow if self.width == 32 else wide

    def round(self, value: mpf, rounding: str = "n") -> float:
        """The value in this type: the nearest for "n", the next below for "f"."""
        return float(mpf(value, prec=self.precision, rounding=rounding))

    def literal(self, value: float) -> str:
        """The shortest Rust literal for a value of this type."""
        if self.width == 64:
            return repr(value)
        candidates = (float(f"{value:.{digits}e}") for digits in range(9))
        return repr(next(short for short in candidates if struct.pack("f", short) == struct.pack("f", value)))


FORMATS = (Format(32, 24, 127), Format(64, 53, 1023))


@dataclass(frozen=True)
class Fit:
    """`function ≈ N / D` on an interval, with the least `weight * error`.

    N starts with `fixed` and has `terms` more. D starts with 1. The weight is by default that of the relative error.
    """

    name: str
    meaning: str
    function: Function
    interval: tuple[float, float]
    fixed: Sequence[mpf]
    terms: int
    denominator_terms: int = 0
    weight: Function | None = None


def horner(coefficients: Sequence[Decimal], x: Decimal) -> Decimal:
    total = Decimal(0)
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def least_squares(
    columns: list[list[Decimal]], weights: list[Decimal], rounded: Callable[[Decimal], Decimal]
) -> list[Decimal]:
    """The combination of the other columns that is nearest to the last. Its factors are rounded from the back."""
    count = len(columns) - 1
    weighted = [list(map(mul, column, weights)) for column in columns[:count]]
    rows = [
        [sum(map(mul, weighted[i], column), Decimal(0)) if j >= i else Decimal(0) for j, column in enumerate(columns)]
        for i in range(count)
    ]
    for i, pivot in enumerate(rows):
        for j in range(i + 1, count):
            factor = pivot[j] / pivot[i]
            rows[j][j:] = [a - factor * b for a, b in zip(rows[j][j:], pivot[j:], strict=True)]
    solution: list[Decimal] = []
    for i in reversed(range(count)):
        solution.insert(0, rounded((rows[i][count] - sum(map(mul, rows[i][i + 1 : count], solution))) / rows[i][i]))
    return solution


def solve(fit: Fit, form: Format) -> tuple[list[float], list[float], float]:
    """The chosen coefficients of N, those of D after its 1, and the largest weighted error in units of 2^-precision."""
    count = POINTS_PER_UNKNOWN * (fit.terms + fit.denominator_terms)
    start, end = fit.interval
    grid = [start + (end - start) * mp.sinpi(mpf(i + 0.5) / count / 2) ** 2 for i in range(count)]
    xs = [Decimal(str(x)) for x in grid]
    values = [Decimal(str(fit.function(x))) for x in grid]
    weights = [Decimal(str(fit.weight(x))) for x in grid] if fit.weight else [1 / abs(value) for value in values]
    fixed = [Decimal(str(value)) for value in fit.fixed]

    # An unknown is a power, in N or in D. The highest come first, so that they are rounded last.
    unknowns = [(len(fixed) + i, False) for i in range(fit.terms)]
    unknowns = sorted(unknowns + [(1 + i, True) for i in range(fit.denominator_terms)], reverse=True)
    points = list(zip(xs, values, strict=True))
    columns = [[x**power * (-value if below else 1) for x, value in points] for power, below in unknowns]
    columns.append([value - horner(fixed, x) for x, value in points])

    emphasis, denominators = [Decimal(1)] * count, [Decimal(1)] * count
    for step in range(LAWSON_STEPS + 1):
        solution = least_squares(
            columns,
            [e * (w / d) ** 2 for e, w, d in zip(emphasis, weights, denominators, strict=True)],
            (lambda c: Decimal(form.round(mpf(str(c))))) if step == LAWSON_STEPS else (lambda c: c),
        )
        ascending = list(zip(solution, unknowns, strict=True))[::-1]
        numerator = [c for c, (_, below) in ascending if not below]
        denominator = [c for c, (_, below) in ascending if below]
        denominators = [horner([Decimal(1), *denominator], x) for x in xs]
        errors = [
            abs(horner(fixed + numerator, x) / d - value) * w
            for (x, value), d, w in zip(points, denominators, weights, strict=True)
        ]
        # The first steps only find the denominator, by which the linear problem is scaled.
        if step >= 4:
            emphasis = list(map(mul, emphasis, errors))
    if min(denominators) <= 0:
        raise ArithmeticError(f"{fit.name} has a pole in its interval: choose other numbers of terms")
    return [float(c) for c in numerator], [float(c) for c in denominator], float(max(errors)) * 2**form.precision


def over_root(function: Function) -> Function:
    """For an odd function f, the function g with f(x) = x g(x²)."""
    return lambda z: function(mp.sqrt(z)) / mp.sqrt(z)


def pinned(fit: Fit, form: Format) -> Fit:
    """A fit on [0, 1] that is drawn, at 1 alone, to the float nearest to the function."""
    gap = form.round(fit.function(mpf(1))) - fit.function(mpf(1))

    def pull(x: mpf) -> mpf:
        return x**1000

    return replace(
        fit, function=lambda x: fit.function(x) + gap * pull(x), weight=lambda x: (1 + 9 * pull(x)) / fit.function(x)
    )


def saturation_weight(x: mpf, y: mpf, slope: mpf, form: Format) -> mpf:
    """The weight of `w / x`, where `y` has this slope in `w` and levels off at 1."""
    # Where the slope vanishes, the square of the error takes over.
    slope = (slope + mp.sqrt(slope**2 + mpf(2) ** (2 - form.precision))) / 2
    # Below 1/2 a rounding error of w can count twice, and leaves less room.
    return x * slope / y * (1 if y < 0.5 else 0.6)


def tanh_fit(form: Format) -> Fit:
    def slope(a: mpf) -> mpf:
        return mp.sqrt(1 - mp.tanh(a))

    def weight(a: mpf) -> mpf:
        return saturation_weight(a, mp.tanh(a), slope(a), form)

    meaning = "For `f32`, `w / a - 1` after `0`, where `tanh(a) = w - w² / 4`. For `f64`, `expm1(2r) / 2` after `r`"
    return form.choose(
        Fit("TANH", meaning, lambda a: 2 * (1 - slope(a)) / a - 1, (0, TANH_LIMITS[0]), [0], 7, 4, weight),
        Fit("TANH", meaning, lambda r: mp.expm1(2 * r) / 2, (TANH_SHIFT - 0.1733, TANH_SHIFT + 0.1733), [0, 1], 10),
    )


def erf_fit(form: Format) -> Fit:
    # The cubic's peak isn't quite 1, since its coefficient is rounded.
    peak = mp.sqrt(mpf(4) / 27 / form.round(mpf(4) / 27))

    def w(x: mpf) -> mpf:
        return 3 * peak * mp.sin(mp.asin(mp.erf(x) / peak) / 3)

    def weight(z: mpf) -> mpf:
        x = mp.sqrt(z)
        return saturation_weight(x, mp.erf(x), 1 - (w(x) / peak / 1.5) ** 2, form)

    meaning = "`w / x - 1` in `z = x²`, where `erf(x) = w - 4 w³ / 27`"
    interval = (0, form.choose(*ERF_LIMITS) ** 2)
    return Fit("ERF", meaning, over_root(lambda x: w(x) - x), interval, [], 10, form.choose(0, 10), weight)


def erfc_fit(form: Format) -> Fit:
    def divisor(a: mpf) -> mpf:
        return mp.exp(-a * a) / mp.erfc(a)

    return Fit(
        "ERFC",
        "`g`, where `erfc(a) = exp(-a²) / (1 + a (1.75 - g))`",
        lambda a: 1.75 - (divisor(a) - 1) / a,
        (0, form.choose(*ERFC_LIMITS)),
        [],
        form.choose(5, 10),
        form.choose(4, 10),
        lambda a: a / divisor(a),
    )


def erfinv_fit(form: Format) -> Fit:
    def slope(t: mpf) -> mpf:
        x = mp.sqrt(-mp.expm1(-t * (t + 2)))
        return mp.erfinv(x) / x

    return Fit(
        "ERFINV",
        "`g` in `t - 3/2`, where `erfinv(x) = x (√π / 2 + t + t g)` and `t = sqrt(1 - log(1 - x²)) - 1`",
        lambda u: (slope(u + 1.5) - mp.sqrt(mp.pi) / 2) / (u + 1.5) - 1,
        (-1.5, form.choose(1.63, 3.6)),
        [],
        form.choose(6, 15),
        form.choose(5, 14),
        lambda u: (u + 1.5) / slope(u + 1.5),
    )


def gammaln_fits(form: Format) -> Iterator[Fit]:
    def remainder(x: mpf) -> mpf:
        return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)

    yield Fit(
        "GAMMALN",
        "`log Γ(x) / (x - 1) / (x - 2)` in `u = x - 1/2`",
        lambda u: mp.loggamma(u + 0.5) / (u - 0.5) / (u - 1.5),
        (0, STIRLING_LIMIT - 0.5),
        [],
        form.choose(6, 12),
        form.choose(5, 11),
    )
    yield Fit(
        "STIRLING",
        "`x` times what Stirling's formula lacks of `log Γ(x)`, in `z = 1 / x²`",
        lambda z: remainder(1 / mp.sqrt(z)),
        (0, STIRLING_LIMIT**-2),
        [],
        form.choose(2, 5),
        weight=lambda z: mp.sqrt(z) / mp.loggamma(1 / mp.sqrt(z)),
    )


def fits(form: Format) -> Iterator[Fit]:
    def odd(name: str, function: Function, end: float, terms: int, denominator_terms: int = 0) -> Fit:
        meaning = f"`{name}(x) / x` in `z = x²`, after `1`"
        return Fit(name.upper(), meaning, over_root(function), (0, end**2), [1], terms, denominator_terms)

    # Intervals are a little wider than in theory, since reductions find their quotient with a rounded constant.
    choose, near_one = form.choose, (-0.2929, 0.4143)
    yield Fit("EXP", "`exp(r)`, after `1`", mp.exp, (-0.6932, 0.6932), [1], choose(7, 13))
    yield Fit("EXP2", "`2^r`, after `1`", lambda r: 2**r, (-0.5, 0.5), [1], choose(5, 10))
    yield Fit("EXPM1", "`exp(r) - 1`, after `r`", mp.expm1, (-0.3467, 0.3467), [0, 1], choose(5, 10))
    yield Fit("LOG", "`log(1 + f)`, after `f`", mp.log1p, near_one, [0, 1], choose(8, 19))
    yield Fit(
        "POW_LOG",
        "`2 atanh(s / 2) / s` in `z = s²`, after `1 + z / 12`",
        over_root(lambda s: 2 * mp.atanh(s / 2)),
        (0, 0.1178),
        [1, mpf(1) / 12],
        choose(3, 7),
    )
    yield Fit("CBRT", "`(1 + f)^(-1/3)`, as a first guess", lambda f: 1 / mp.cbrt(1 + f), near_one, [], 6)
    yield odd("sin", mp.sin, choose(1.577, 1.571), choose(4, 8))
    yield odd("tan", mp.tan, choose(0.791, 0.7856), choose(1, 3), choose(2, 4))
    yield odd("asin", mp.asin, 0.5, choose(4, 12))
    yield pinned(odd("atan", mp.atan, 1, choose(7, 18)), form)
    yield tanh_fit(form)
    yield erf_fit(form)
    yield erfc_fit(form)
    yield erfinv_fit(form)
    yield from gammaln_fits(form)


def parts(value: mpf, form: Format, count: int, rounding: str, first_precision: int | None = None) -> list[float]:
    """Floats of falling size that add up to the value. `rounding` applies to all but the last."""
    result = [float(mpf(value, prec=first_precision or form.precision, rounding=rounding))]
    while len(result) < count:
        result.append(form.round(value - mp.fsum(result), rounding if len(result) < count - 1 else "n"))
    return result


def inverse_pi_windows(form: Format) -> list[str]:
    # Enough for three words from the largest exponent's byte, as reduction.rs reads them.
    count = (form.max_exponent + 3 - form.precision + 16) // 8 + 2 * form.width // 8 + 1
    with mp.workprec(8 * count + 4 * form.width):
        words = [int(mp.ldexp(1 / mp.pi, 8 * i - 16 + form.width - 1)) % 2**form.width for i in range(count)]
    return [f"{word:#0{2 + form.width // 4}x}" for word in words]


def item(name: str, doc: str, literals: Sequence[Sequence[str]], kind: str = "Floats") -> str:
    lines = textwrap.wrap(doc, 120, initial_indent="/// ", subsequent_indent="/// ")
    lines.append(f"pub(super) const {name}: {kind} = {kind} {{")
    for field, values in zip(("narrow", "wide"), literals, strict=True):
        text = ", ".join(values)
        if len(text) < 100:
            lines.append(f"    {field}: &[{text}],")
        else:
            body = textwrap.wrap(text + ",", 120, initial_indent=" " * 8, subsequent_indent=" " * 8)
            lines += [f"    {field}: &[", *body, "    ],"]
    return "\n".join([*lines, "};\n"])


def floats(name: str, doc: str, values: Sequence[Sequence[float]]) -> str:
    return item(name, doc, [[form.literal(v) for v in row] for form, row in zip(FORMATS, values, strict=True)])


def items() -> Iterator[str]:
    for pair in zip(*map(fits, FORMATS), strict=True):
        fit = pair[0]
        numerators, denominators, errors = zip(*map(solve, pair, FORMATS), strict=True)
        yield floats(fit.name, f"{fit.meaning}. Errors: {errors[0]:.2g} and {errors[1]:.2g}.", numerators)
        if any(denominators):
            yield floats(f"{fit.name}_DENOMINATOR", f"What divides [`{fit.name}`], after `1`.", denominators)

    constants: list[tuple[str, str, Callable[[Format], list[float]]]] = [
        ("LN_2", "`log(2)` as a sum.", lambda form: parts(mp.ln2, form, 2, "n")),
        (
            "SHORT_LN_2",
            "`log(2)` as a sum, whose first part times any exponent is exact.",
            lambda form: parts(mp.ln2, form, 2, "n", 2 * form.precision - form.width),
        ),
        ("LOG10_2", "`log10(2)` as a sum of positive parts.", lambda form: parts(mp.log10(2), form, 2, "f")),
        ("PI", "`π` as a sum of positive parts.", lambda form: parts(mp.pi, form, 3, "f")),
        ("TWELFTH", "`1 / 12` as a sum.", lambda form: parts(mpf(1) / 12, form, 2, "n")),
        (
            "CBRT_STEP",
            "The parabola that is `2^(-n/3)` at -1, 0 and 1.",
            lambda form: [1.0, form.round(-mp.sinh(mp.ln2 / 3)), form.round(mp.cosh(mp.ln2 / 3) - 1)],
        ),
    ]
    for name, doc, values in constants:
        yield floats(name, doc, [values(form) for form in FORMATS])
    for name, limits in [("tanh", TANH_LIMITS), ("erf", ERF_LIMITS), ("erfc", ERFC_LIMITS)]:
        yield floats(f"{name.upper()}_LIMIT", f"Where `{name}` has levelled off.", [[limit] for limit in limits])
    yield floats("STIRLING_LIMIT", "Where [`STIRLING`] takes over.", [[STIRLING_LIMIT]] * 2)
    yield f"/// The middle of the interval of [`TANH`] for `f64`.\npub(super) const TANH_SHIFT: f64 = {TANH_SHIFT};\n"
    yield item(
        "INVERSE_PI",
        "Word `i` is `2^(8i - 16) / π` modulo 2, with one bit before the point.",
        [inverse_pi_windows(form) for form in FORMATS],
        "Words",
    )


HEADER = """\
//! Written by `scripts/derive_coefficients.py`: change that, and run it.
//!
//! Coefficients ascend by power. Errors are the fit's share of the result's relative error, in units of 2^-24 for `f32`
//! and 2^-53 for `f64`.

#![expect(clippy::approx_constant, reason = "fits and parts of constants are near the constants")]

use super::format::{Floats, Words};
"""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail unless the file is current")
    check = parser.parse_args().check
    mp.dps = decimal.getcontext().prec = DIGITS
    text = "\n".join([HEADER, *items()])
    if not check:
        OUTPUT.write_text(text, encoding="utf-8")
    elif OUTPUT.read_text(encoding="utf-8") != text:
        print(f"{OUTPUT} is out of date: run {sys.argv[0]}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
