"""Writes complex.npz beside this script: points, and the value of each complex function at them.

Values at the special points are NumPy's, which follows C99 there. Those at the others are mpmath's.
"""

import itertools
from pathlib import Path

import numpy as np
from mpmath import mp, mpc  # type: ignore[import-untyped]

NAMES = ["sqrt", "exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh"]
NAMES += ["asin", "acos", "atan", "asinh", "acosh", "atanh"]


def grid(magnitudes: list[float]) -> list[complex]:
    parts = [sign * magnitude for magnitude in magnitudes for sign in (1, -1)]
    return [complex(x, y) for x, y in itertools.product(parts, repeat=2)]


mp.prec = 600
# Very small and very large parts take formulas of their own, which must heed the other part too.
extremes = [z for z in grid([2.0**-100, 1000.0, 2.0**100, np.inf, np.nan]) if not np.isfinite(z)]
special = np.array(grid([0.0, 0.5, 1.0, 2.0, np.inf, np.nan]) + extremes)
# They are exact in both types.
points = np.array(grid([1e-30, 1e-5, 0.6, 0.8, 0.99999, 1.0, 1.5707964, 30.0, 89.0, 1e30]), np.complex64).astype(
    complex
)
functions = {name: getattr(mp, name) for name in [*NAMES, "expm1", "log1p", "log10", "sign"]}
functions |= {"log2": lambda z: mp.log(z, 2), "pow": lambda z: z ** mpc(0.5, 0.25), "reciprocal": lambda z: 1 / z}

with np.errstate(all="ignore"):
    arrays = {f"special {name}": getattr(np, name)(special) for name in NAMES}
arrays |= {name: np.array([complex(function(mpc(z))) for z in points]) for name, function in functions.items()}
np.savez_compressed(Path(__file__).with_name("complex.npz"), special=special, points=points, **arrays)
