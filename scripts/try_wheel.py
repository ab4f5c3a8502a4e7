"""Tries each part of an installed frit once, beside NumPy. It needs nothing else."""

from typing import Any

import frit
import numpy as np


def program(xp: Any) -> list[Any]:
    x = xp.random.default_rng(0).standard_normal((300, 300))
    e = xp.exp(x - x.max(axis=1, keepdims=True))
    parts = [e / e.sum(axis=1, keepdims=True), x @ x.T, xp.sort(x), xp.cumsum(x), xp.fft.rfft2(x), x[x > 2]]
    return [*parts, xp.linalg.inv(x.reshape(-1, 3, 3)), (abs(x) * 40).astype(xp.uint8) + 7]


def smoothed(x: Any) -> Any:
    y = np.sort(x)
    for row in y:
        for j in range(1, len(row)):
            row[j] += 0.9 * (row[j - 1] - row[j])
    return y


for ours, theirs in zip(program(frit), program(np), strict=True):
    np.testing.assert_allclose(frit.to_numpy(ours), theirs, 1e-6, 1e-9, strict=True)
rows = np.sin(np.arange(6000.0)).reshape(60, 100)
np.testing.assert_array_equal(frit.jit(smoothed)(rows), smoothed(rows))
print("all is right on", frit.Device().description)
