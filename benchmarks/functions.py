"""Functions with loops, as people give them to Numba, and arguments for them. `jit.py` times them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from frit import prange
from workloads import Array


def edit_distance(a: Array, b: Array) -> Any:
    cost = np.zeros((len(a) + 1, len(b) + 1), np.int64)
    cost[:, 0], cost[0, :] = np.arange(len(a) + 1), np.arange(len(b) + 1)
    for i in range(len(a)):
        for j in range(len(b)):
            cost[i + 1, j + 1] = min(cost[i, j] + (a[i] != b[j]), cost[i, j + 1] + 1, cost[i + 1, j] + 1)
    return cost[-1, -1]


def gauss_seidel(u: Array) -> Array:
    for _ in range(20):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                u[i, j] = (u[i - 1, j] + u[i, j - 1] + u[i, j + 1] + u[i + 1, j]) / 4
    return u


def lu(a: Array) -> Array:
    for k in range(len(a)):
        a[k, k] += len(a)
        for i in range(k + 1, len(a)):
            a[i, k] /= a[k, k]
            a[i, k + 1 :] -= a[i, k] * a[k, k + 1 :]
    return a


def shortest_paths(d: Array) -> Array:
    for k in range(len(d)):
        for i in range(len(d)):
            for j in range(len(d)):
                d[i, j] = min(d[i, j], d[i, k] + d[k, j])
    return d


def sparse_product(columns: Array, values: Array, x: Array) -> Array:
    y = np.zeros_like(x)
    for row in range(len(x)):
        for at in range(8 * row, 8 * row + 8):
            y[row] += values[at] * x[columns[at]]
    return y


def convolution(image: Array, weights: Array) -> Array:
    size = len(weights)
    out = np.empty((image.shape[0] - size + 1, image.shape[1] - size + 1))
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = np.sum(image[i : i + size, j : j + size] * weights)
    return out


def heap_sort(x: Array) -> Array:
    start, end = len(x) // 2, len(x)
    while end > 1:
        if start > 0:
            start -= 1
        else:
            end -= 1
            x[0], x[end] = x[end], x[0]
        root = start
        while 2 * root + 1 < end:
            child = 2 * root + 1
            if child + 1 < end and x[child] < x[child + 1]:
                child += 1
            if x[root] >= x[child]:
                break
            x[root], x[child] = x[child], x[root]
            root = child
    return x


def lorenz(state: Array, steps: int) -> Array:
    def slope(s: Array) -> Array:
        return np.array([10 * (s[1] - s[0]), s[0] * (14 - s[2]) - s[1], s[0] * s[1] - 8 / 3 * s[2]])

    for _ in range(steps):
        state = state + 0.01 * slope(state + 0.005 * slope(state))
    return state


def julia(counts: Array, c: complex) -> Array:
    n = len(counts)
    for i in prange(n):
        for j in range(n):
            z = complex(3 * i / n - 1.5, 3 * j / n - 1.5)
            counts[i, j] = 0
            while counts[i, j] < 100 and z.real * z.real + z.imag * z.imag < 4:
                z = z * z + c
                counts[i, j] += 1
    return counts


def energy(x: Array) -> float:
    total = 0.0
    for i in prange(len(x)):
        for j in range(len(x)):
            r2 = (x[i, 0] - x[j, 0]) ** 2 + (x[i, 1] - x[j, 1]) ** 2 + (x[i, 2] - x[j, 2]) ** 2
            if i != j:
                total += math.exp(-r2) / math.sqrt(r2)
    return total


def converge(start: Array) -> Array:
    u, change = start.copy(), 1.0
    while change > 1e-3:
        new = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) * 0.9 + 0.1 * u[1:-1, 1:-1]
        change = np.abs(new - u[1:-1, 1:-1]).max()
        u[1:-1, 1:-1] = new
    return u


class Work(NamedTuple):
    function: Any
    arguments: Callable[[np.random.Generator], list[Any]]
    # Whether Numba is asked for threads.
    is_parallel: bool = False


ON_HOST = [
    Work(edit_distance, lambda rng: [*rng.integers(4, size=(2, 2500), dtype=np.uint8)]),
    Work(gauss_seidel, lambda rng: [rng.random((500, 500))]),
    Work(lu, lambda rng: [rng.random((400, 400))]),
    Work(shortest_paths, lambda rng: [rng.random((300, 300))]),
    Work(
        sparse_product, lambda rng: [rng.integers(200_000, size=1_600_000), rng.random(1_600_000), rng.random(200_000)]
    ),
    Work(convolution, lambda rng: [rng.random((600, 600)), rng.random((5, 5))]),
    Work(heap_sort, lambda rng: [rng.random(200_000)]),
    Work(lorenz, lambda rng: [np.ones(3), 100_000]),
    Work(julia, lambda rng: [np.zeros((700, 700), np.int32), -0.8 + 0.156j], True),
    Work(energy, lambda rng: [rng.random((2000, 3))], True),
    Work(converge, lambda rng: [rng.random((500, 500))], True),
]
ON_GPU = [
    Work(julia, lambda rng: [np.zeros((8192, 8192), np.int32), -0.8 + 0.156j]),
    Work(energy, lambda rng: [rng.random((1 << 16, 3))]),
    Work(converge, lambda rng: [rng.random((6000, 6000))]),
]
