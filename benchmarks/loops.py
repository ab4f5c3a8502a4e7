"""The workloads for the peers that don't take array code: as Numba's parallel loops, and as numexpr's expressions."""

import importlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from workloads import Array

numba = importlib.import_module("numba")
prange = numba.prange
f32 = np.float32


def triad(a: Array, b: Array, c: Array) -> Array:
    return a * b + c


def black_scholes(s: Array, k: Array, t: Array) -> Array:
    call, put = np.empty_like(s), np.empty_like(s)
    for i in prange(s.size):
        vt = f32(0.3) * math.sqrt(t[i])
        d1 = (math.log(s[i] / k[i]) + f32(0.065) * t[i]) / vt
        n1 = f32(0.5) + f32(0.5) * math.erf(d1 * f32(0.70710678))
        n2 = f32(0.5) + f32(0.5) * math.erf((d1 - vt) * f32(0.70710678))
        discounted = k[i] * math.exp(f32(-0.02) * t[i])
        call[i], put[i] = s[i] * n1 - discounted * n2, discounted * (f32(1) - n2) - s[i] * (f32(1) - n1)
    return call, put


def haversine(lat1: Array, lon1: Array, lat2: Array, lon2: Array) -> Array:
    h = np.sin((lat2 - lat1) / 2) ** 2 + np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    return 12742.0 * np.arcsin(np.sqrt(h))


def bias_gelu(x: Array, b: Array) -> Array:
    result = np.empty_like(x)
    for i in prange(x.shape[0]):
        for j in range(x.shape[1]):
            y = x[i, j] + b[j]
            result[i, j] = f32(0.5) * y * (f32(1) + math.tanh(f32(0.7978845608) * (y + f32(0.044715) * y * y * y)))
    return result


def transpose_add(a: Array, b: Array) -> Array:
    result = np.empty_like(a)
    for band in prange(a.shape[0] // 32):
        for j in range(a.shape[1]):
            for i in range(32 * band, 32 * band + 32):
                result[i, j] = a[i, j] + b[j, i]
    return result


def distance(a: Array, b: Array) -> Array:
    total = 0.0
    for i in prange(a.size):
        total += (a[i] - b[i]) ** 2
    return total


def column_sums(a: Array) -> Array:
    sums = np.zeros((32, a.shape[1]), f32)
    for part in prange(32):
        for i in range(part * a.shape[0] // 32, (part + 1) * a.shape[0] // 32):
            for j in range(a.shape[1]):
                sums[part, j] += a[i, j] * a[i, j]
    return sums.sum(0)


def softmax(x: Array) -> Array:
    result = np.empty_like(x)
    for i in prange(x.shape[0]):
        e = np.exp(x[i] - x[i].max())
        result[i] = e / e.sum()
    return result


def layer_norm(x: Array, g: Array, b: Array) -> Array:
    result = np.empty_like(x)
    for i in prange(x.shape[0]):
        d = x[i] - f32(x[i].mean())
        result[i] = d / f32(math.sqrt((d * d).mean() + 1e-5)) * g + b
    return result


def stencil(u: Array) -> Array:
    result = np.empty((u.shape[0] - 2, u.shape[1] - 2), f32)
    for i in prange(u.shape[0] - 2):
        above, here, below = u[i], u[i + 1], u[i + 2]
        for j in range(u.shape[1] - 2):
            result[i, j] = f32(0.2) * (here[j + 1] + above[j + 1] + below[j + 1] + here[j] + here[j + 2])
    return result


def heat(u: Array) -> Array:
    result = np.empty_like(u)
    result[0], result[-1] = u[0], u[-1]
    for i in prange(u.shape[0] - 2):
        above, here, below, new = u[i], u[i + 1], u[i + 2], result[i + 1]
        new[0], new[-1] = here[0], here[-1]
        for j in range(u.shape[1] - 2):
            new[j + 1] = f32(0.2) * (here[j + 1] + above[j + 1] + below[j + 1] + here[j] + here[j + 2])
    return result


def mandelbrot(cr: Array, ci: Array) -> Array:
    counts = np.empty_like(cr)
    for i in prange(cr.size):
        zr, zi, n = cr[i], ci[i], 0
        while n < 32 and zr * zr + zi * zi < 4:
            zr, zi, n = zr * zr - zi * zi + cr[i], f32(2) * zr * zi + ci[i], n + 1
        counts[i] = n
    return counts


def nearest(x: Array, c: Array) -> Array:
    result = np.empty(x.shape[0], np.int64)
    for i in prange(x.shape[0]):
        least = f32(1e30)
        for j in range(c.shape[0]):
            total = f32(0)
            for k in range(x.shape[1]):
                total += (x[i, k] - c[j, k]) ** 2
            if total < least:
                least, result[i] = total, j
    return result


def nbody(x: Array, y: Array, z: Array, m: Array) -> Array:
    ax, ay, az = np.empty_like(x), np.empty_like(x), np.empty_like(x)
    for i in prange(x.size):
        sx = sy = sz = f32(0)
        for j in range(x.size):
            dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
            r2 = dx * dx + dy * dy + dz * dz + f32(1e-4)
            s = m[j] / (r2 * math.sqrt(r2))
            sx, sy, sz = sx + dx * s, sy + dy * s, sz + dz * s
        ax[i], ay[i], az[i] = sx, sy, sz
    return ax, ay, az


def small(a: Array, b: Array) -> Array:
    for _ in range(5):
        a = np.sqrt(a * a + b) * f32(0.5)
    return a


def by_numba(name: str) -> Callable[..., Any]:
    compiled: Callable[..., Any] = numba.njit(parallel=name != "small", fastmath=True, error_model="numpy")(
        globals()[name]
    )
    return compiled


def by_numexpr(name: str) -> Callable[..., Any] | None:
    """It has no `erf`, and fuses nothing with a reduction, so it takes only some of the workloads."""
    evaluate = importlib.import_module("numexpr").evaluate

    def of(text: str, names: str, **constants: float) -> Callable[..., Any]:
        scalars = {name: f32(value) for name, value in constants.items()}
        return lambda *arrays: evaluate(text, dict(zip(names, arrays, strict=True)) | scalars)

    average = of("k * (a + b + c + d + e)", "abcde", k=0.2)
    expressions: dict[str, Callable[..., Any]] = {
        "triad": of("a * b + c", "abc"),
        "haversine": of(
            "12742.0 * arcsin(sqrt(sin((c - a) / 2) ** 2 + cos(a) * cos(c) * sin((d - b) / 2) ** 2))", "abcd"
        ),
        "bias_gelu": of(
            "h * (x + b) * (1 + tanh(p * (x + b + q * (x + b) ** 3)))", "xb", h=0.5, p=0.7978845608, q=0.044715
        ),
        "transpose_add": lambda a, b: of("a + b", "ab")(a, b.T),
        "stencil": lambda u: average(u[1:-1, 1:-1], u[:-2, 1:-1], u[2:, 1:-1], u[1:-1, :-2], u[1:-1, 2:]),
    }
    return expressions.get(name)
