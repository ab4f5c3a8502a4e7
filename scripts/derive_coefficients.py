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
from dataclasses import dataclass
from decimal import Decimal
from operator import mul
from pathlib import Path

from mpmath import mp, mpf  # type: ignore[import-untyped]

OUTPUT = Path(__file__).resolve().parent.parent / "crates/frit-ir/src/math/coefficients.rs"

# The normal equations of the longest fits lose about 70 digits.
DIGITS = 110
POINTS_PER_UNKNOWN = 12
LAWSON_STEPS = 30

Function = Callable[[mpf], mpf]


@dataclass(frozen=True)
class Format:
    """A binary floating-point type."""

    width: int
    precision: int
    max_exponent: int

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
class Shape:
    """The interval of a fit in one format, and how many coefficients it may choose."""

    start: float
    end: float
    terms: int
    denominator_terms: int = 0


@dataclass(frozen=True)
class Fit:
    """`function ≈ N / D`, with the least `weight * error`. N starts with `fixed`, and D with 1."""

    name: str
    meaning: str
    function: Function
    fixed: Sequence[mpf]
    shapes: tuple[Shape, Shape]
    weight: Function | None = None
    """By default, that of the relative error."""


def horner(coefficients: Sequence[Decimal], x: Decimal) -> Decimal:
    total = Decimal(0)
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def least_squares(
    columns: list[list[Decimal]], weights: list[Decimal], rounded: Callable[[Decimal], Decimal]
) -> list[Decimal]:
    """The combination of the other columns that is nearest to the last, each factor rounded before those ahead of it."""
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


def solve(fit: Fit, shape: Shape, form: Format) -> tuple[list[float], list[float], float]:
    """The chosen coefficients of N, those of D after its 1, and the largest weighted error."""
    count = POINTS_PER_UNKNOWN * (shape.terms + shape.denominator_terms)
    grid = [shape.start + (shape.end - shape.start) * mp.sinpi(mpf(i + 0.5) / count / 2) ** 2 for i in range(count)]
    xs = [Decimal(str(x)) for x in grid]
    values = [Decimal(str(fit.function(x))) for x in grid]
    weights = [Decimal(str(fit.weight(x))) for x in grid] if fit.weight else [1 / abs(value) for value in values]
    fixed = [Decimal(str(value)) for value in fit.fixed]

    # An unknown is a power, in N or in D. The highest come first, so that they are rounded last.
    unknowns = [(len(fixed) + i, False) for i in range(shape.terms)]
    unknowns = sorted(unknowns + [(1 + i, True) for i in range(shape.denominator_terms)], reverse=True)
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
    return [float(c) for c in numerator], [float(c) for c in denominator], float(max(errors))


def over_root(function: Function) -> Function:
    """For an odd function f, the function g with f(x) = x g(x²)."""
    return lambda z: function(mp.sqrt(z)) / mp.sqrt(z)


def both(start: float, end: float, narrow: int, wide: int) -> tuple[Shape, Shape]:
    return Shape(start, end, narrow), Shape(start, end, wide)


def saturating(name: str, complement: Function, shapes: tuple[Shape, Shape], fixed: Sequence[mpf]) -> Fit:
    """The fit for f = w - w²/4, where `complement` is 1 - f."""

    def weight(a: mpf) -> mpf:
        # Below 1/2 a rounding error of w can count twice, and leaves less room.
        room = 1 if complement(a) > 0.5 else 2
        return a * mp.sqrt(complement(a)) / (1 - complement(a)) / room

    meaning = f"`w / a - 1`, where `{name.lower()}(a) = w - w² / 4`"
    return Fit(name, meaning, lambda a: 2 * (1 - mp.sqrt(complement(a))) / a - 1, fixed, shapes, weight)


def fits() -> Iterator[Fit]:
    # Intervals are a little wider than in theory, since reductions find their quotient with a rounded constant.
    yield Fit("EXP", "`exp(r)`, after `1`", mp.exp, [1], both(-0.6932, 0.6932, 7, 13))
    yield Fit("EXP2", "`2^r`, after `1`", lambda r: 2**r, [1], both(-0.5, 0.5, 5, 10))
    yield Fit("EXPM1", "`exp(r) - 1`, after `r`", mp.expm1, [0, 1], both(-0.3467, 0.3467, 5, 10))
    yield Fit("LOG", "`log(1 + f)`, after `f`", mp.log1p, [0, 1], both(-0.2929, 0.4143, 8, 20))
    yield Fit(
        "POW_LOG",
        "`2 atanh(s / 2) / s` in `z = s²`, after `1 + z / 12`",
        over_root(lambda s: 2 * mp.atanh(s / 2)),
        [1, mpf(1) / 12],
        both(0, 0.1178, 3, 7),
    )
    yield Fit("CBRT", "`(1 + f)^(-1/3)`", lambda f: 1 / mp.cbrt(1 + f), [], both(-0.2929, 0.4143, 6, 6))
    yield Fit(
        "SIN",
        "`sin(r) / r` in `z = r²`, after `1`",
        over_root(mp.sin),
        [1],
        (Shape(0, 1.577**2, 4), Shape(0, 1.571**2, 8)),
    )
    yield Fit(
        "TAN",
        "`tan(r) / r` in `z = r²`, after `1`",
        over_root(mp.tan),
        [1],
        (Shape(0, 0.791**2, 1, 2), Shape(0, 0.7856**2, 3, 4)),
    )
    yield Fit("ASIN", "`asin(s) / s` in `z = s²`, after `1`", over_root(mp.asin), [1], both(0, 0.25, 5, 12))
    yield Fit("ATAN", "`atan(q) / q` in `z = q²`, after `1`", over_root(mp.atan), [1], both(0, 1, 8, 19))
    yield saturating("TANH", lambda a: 1 - mp.tanh(a), (Shape(0, 9.1, 5, 5), Shape(0, 19.1, 13, 14)), [0])
    yield saturating("ERF", mp.erfc, (Shape(0, 3.95, 12), Shape(0, 5.95, 30)), [])

    def inverse_erfcx(a: mpf) -> mpf:
        return mp.exp(-a * a) / mp.erfc(a)

    yield Fit(
        "ERFC",
        "`g`, where `erfc(a) = exp(-a²) / (1 + a (1.75 - g))`",
        lambda a: 1.75 - (inverse_erfcx(a) - 1) / a,
        [],
        (Shape(0, 10.1, 5, 4), Shape(0, 27.3, 10, 10)),
        lambda a: a / inverse_erfcx(a),
    )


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
    for fit in fits():
        solutions = [solve(fit, shape, form) for shape, form in zip(fit.shapes, FORMATS, strict=True)]
        numerators, denominators, errors = zip(*solutions, strict=True)
        units = " and ".join(f"{error * 2**form.precision:.2g}" for error, form in zip(errors, FORMATS, strict=True))
        yield floats(fit.name, f"{fit.meaning}. Errors: {units}.", numerators)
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
