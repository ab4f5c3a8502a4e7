#!/usr/bin/env python3
"""Writes the values, from mpmath, against which the accuracy command's own reference is tested."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path

from mpmath import mp, mpf  # type: ignore[import-untyped]

OUTPUT = Path(__file__).resolve().parent.parent / "crates/frit-accuracy/tests/mpmath.txt"

UNIT = [3e-320, 1.1e-17, -0.03, 0.49, -0.51, 1 - 2**-53]
SIGNED = [*UNIT, 1.3, -4.9, 5.1, 27.1, -700.3]
POSITIVE = [3e-320, 0.3, 1 - 2**-53, 1 + 2**-52, 1.4, 10.0, 1.7e308]
ANGLES = [*SIGNED, math.pi, 1e22, math.ldexp(6381956970095103, 797), -1.7e308]
PAIRS = [(0.3, 7.1), (-3.0, -4.0), (1 + 2**-52, 3e18), (-1.01, 70001.0), (1e-300, 1.07), (1.7e308, -1e-3)]

UNARY: list[tuple[str, list[float]]] = [
    ("exp exp2 expm1 sinh cosh tanh erf erfc", SIGNED),
    ("log log2 log10 cbrt", POSITIVE),
    ("log1p", [*UNIT, 1.3, 1.7e308]),
    ("asin acos atanh", UNIT),
    ("sin cos tan atan asinh", ANGLES),
    ("acosh", [x for x in POSITIVE if x > 1]),
]
BINARY: dict[str, Callable[[mpf, mpf], mpf]] = {
    "atan2": mp.atan2,
    "pow": mp.power,
    "hypot": mp.hypot,
    "fmod": lambda x, y: mp.sign(x) * mp.fmod(abs(x), abs(y)),
}


def line(name: str, x: float, y: float, value: mpf) -> str:
    fraction, exponent = mp.frexp(value)
    return f"{name} {x!r} {y!r} {int(mp.ldexp(fraction, 126))} {exponent - 126}\n"


def lines() -> Iterator[str]:
    yield "# Written by scripts/tabulate_references.py: function, operands, and the result's significand and scale.\n"
    for names, operands in UNARY:
        for name in names.split():
            yield from (line(name, x, x, getattr(mp, name)(mpf(x))) for x in operands)
    for name, function in BINARY.items():
        yield from (line(name, x, y, function(mpf(x), mpf(y))) for x, y in PAIRS)


if __name__ == "__main__":
    mp.prec = 1400
    OUTPUT.write_text("".join(lines()), encoding="utf-8")
