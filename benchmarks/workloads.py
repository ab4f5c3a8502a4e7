"""The fifteen workloads, written once for every library that has NumPy's interface."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Array = Any
HEAT_STEPS = 32


@dataclass(frozen=True)
class Input:
    """Uniform values in a range. Integers are indices."""

    shape: tuple[int, ...]
    low: float = 0.0
    high: float = 1.0
    dtype: str = "f4"


@dataclass(frozen=True)
class Workload:
    """A function of a namespace and some arrays."""

    function: Callable[..., Any]
    inputs: list[Input]
    # How often a call must take its inputs and outputs through memory; 0 where arithmetic or latency is the limit.
    passes: int = 1


def triad(xp: Any, a: Array, b: Array, c: Array) -> Array:
    return a * b + c


def black_scholes(xp: Any, s: Array, k: Array, t: Array) -> Array:
    r, v = 0.02, 0.3
    vt = v * xp.sqrt(t)
    d1 = (xp.log(s / k) + (r + 0.5 * v * v) * t) / vt
    n1, n2 = (0.5 + 0.5 * xp.erf(d * 0.7071067811865476) for d in (d1, d1 - vt))
    discounted = k * xp.exp(-r * t)
    return s * n1 - discounted * n2, discounted * (1 - n2) - s * (1 - n1)


def haversine(xp: Any, lat1: Array, lon1: Array, lat2: Array, lon2: Array) -> Array:
    h = xp.sin((lat2 - lat1) / 2) ** 2 + xp.cos(lat1) * xp.cos(lat2) * xp.sin((lon2 - lon1) / 2) ** 2
    return 12742.0 * xp.arcsin(xp.sqrt(h))


def bias_gelu(xp: Any, x: Array, b: Array) -> Array:
    y = x + b
    return 0.5 * y * (1 + xp.tanh(0.7978845608 * (y + 0.044715 * y * y * y)))


def transpose_add(xp: Any, a: Array, b: Array) -> Array:
    return a + b.T


def distance(xp: Any, a: Array, b: Array) -> Array:
    d = a - b
    return xp.sum(d * d)


def column_sums(xp: Any, a: Array) -> Array:
    return xp.sum(a * a, axis=0)


def softmax(xp: Any, x: Array) -> Array:
    e = xp.exp(x - xp.amax(x, axis=1, keepdims=True))
    return e / xp.sum(e, axis=1, keepdims=True)


def layer_norm(xp: Any, x: Array, g: Array, b: Array) -> Array:
    d = x - xp.mean(x, axis=1, keepdims=True)
    return d / xp.sqrt(xp.mean(d * d, axis=1, keepdims=True) + 1e-5) * g + b


def stencil(xp: Any, u: Array) -> Array:
    return 0.2 * (u[1:-1, 1:-1] + u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


def heat(xp: Any, u: Array) -> Array:
    """One step, of which a call makes `HEAT_STEPS`."""
    if hasattr(u, "at"):
        return u.at[1:-1, 1:-1].set(stencil(xp, u))
    u[1:-1, 1:-1] = stencil(xp, u)
    return u


def mandelbrot(xp: Any, cr: Array, ci: Array) -> Array:
    zr, zi, n = cr, ci, xp.zeros_like(cr)
    for _ in range(32):
        rr, ii = zr * zr, zi * zi
        live = rr + ii < 4
        zr, zi = xp.where(live, rr - ii + cr, zr), xp.where(live, 2 * zr * zi + ci, zi)
        n = xp.where(live, n + 1, n)
    return n


def nearest(xp: Any, x: Array, c: Array) -> Array:
    d = x[:, None, :] - c[None, :, :]
    return xp.argmin(xp.sum(d * d, axis=2), axis=1)


def nbody(xp: Any, x: Array, y: Array, z: Array, m: Array) -> Array:
    dx, dy, dz = x[None, :] - x[:, None], y[None, :] - y[:, None], z[None, :] - z[:, None]
    r2 = dx * dx + dy * dy + dz * dz + 1e-4
    s = m[None, :] / (r2 * xp.sqrt(r2))
    return xp.sum(dx * s, axis=1), xp.sum(dy * s, axis=1), xp.sum(dz * s, axis=1)


def small(xp: Any, a: Array, b: Array) -> Array:
    for _ in range(5):
        a = xp.sqrt(a * a + b) * 0.5
    return a


def workloads(on_gpu: bool) -> dict[str, Workload]:
    n, side, bodies = (1 << 27, 8192, 16384) if on_gpu else (1 << 24, 4096, 4096)
    vector, square, row = Input((n,)), Input((side, side)), Input((side,))
    every = [
        Workload(triad, [vector] * 3),
        Workload(black_scholes, [Input((n,), 5, 30), Input((n,), 1, 100), Input((n,), 0.25, 10)]),
        Workload(haversine, [Input((n // 4,), -1.5, 1.5, "f8")] * 4),
        Workload(bias_gelu, [Input((side, side), -3, 3), row]),
        Workload(transpose_add, [square] * 2),
        Workload(distance, [vector] * 2),
        Workload(column_sums, [square]),
        Workload(softmax, [Input((side, side), -5, 5)]),
        Workload(layer_norm, [square, row, row]),
        Workload(stencil, [square]),
        Workload(heat, [square], HEAT_STEPS),
        Workload(mandelbrot, [Input((n // 8,), -2, 1), Input((n // 8,), -1.5, 1.5)], 0),
        Workload(nearest, [Input((n // 128, 16)), Input((64, 16))], 0),
        Workload(nbody, [Input((bodies,))] * 4, 0),
        Workload(small, [Input((1000,))] * 2, 0),
    ]
    return {workload.function.__name__: workload for workload in every}
