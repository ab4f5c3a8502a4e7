"""`frit.jit` beside its peers, in turns. usage: jit.py [host|cuda] [NAME ...]

On the host the peer is Numba. On CUDA it is a plain kernel for each loop, with a thread for each element, through
CuPy's `RawKernel`. The results must agree. A first call includes the compile, with no kernel cache.
"""

import importlib
import os
import statistics
import sys
import types
from typing import Any

import frit
import functions
import numpy as np
from timing import Task, header, medians, row, seconds

KERNELS = r"""
extern "C" __global__ void julia(int *counts, int n, double re, double im) {
    int j = blockIdx.x * blockDim.x + threadIdx.x, i = blockIdx.y * blockDim.y + threadIdx.y, count = 0;
    if (i >= n || j >= n) return;
    double x = 3.0 * i / n - 1.5, y = 3.0 * j / n - 1.5;
    for (; count < 100 && x * x + y * y < 4; count++) {
        double next = x * x - y * y + re;
        y = x * y + y * x + im;
        x = next;
    }
    counts[(long long)i * n + j] = count;
}

extern "C" __global__ void energy(const double *x, int n, double *total) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    double own = 0;
    for (int j = 0; j < n; j++) {
        double a = x[3 * i] - x[3 * j], b = x[3 * i + 1] - x[3 * j + 1], c = x[3 * i + 2] - x[3 * j + 2];
        double r2 = a * a + b * b + c * c;
        if (i != j) own += exp(-r2) / sqrt(r2);
    }
    atomicAdd(total, own);
}

extern "C" __global__ void converge(const double *u, int n, double *next, double *changes) {
    int j = blockIdx.x * blockDim.x + threadIdx.x, i = blockIdx.y * blockDim.y + threadIdx.y;
    if (i >= n - 2 || j >= n - 2) return;
    const double *at = u + (i + 1) * n + j + 1;
    double value = 0.25 * (at[-n] + at[n] + at[-1] + at[1]) * 0.9 + 0.1 * at[0];
    next[i * (n - 2) + j] = value;
    changes[i * (n - 2) + j] = fabs(value - at[0]);
}
"""


def by_numba(work: functions.Work) -> Any:
    numba = importlib.import_module("numba")
    own = types.FunctionType(work.function.__code__, vars(functions) | {"prange": numba.prange})
    return numba.njit(own, parallel=work.is_parallel)


def by_raw_kernel(work: functions.Work) -> Any:
    cupy, name = importlib.import_module("cupy"), work.function.__name__
    kernel = cupy.RawKernel(KERNELS, name)

    def over_square(x: Any, *args: Any) -> None:
        kernel((-(-len(x) // 32), -(-len(x) // 8)), (32, 8), (x, np.int32(len(x)), *args))

    def julia(counts: Any, c: complex) -> Any:
        over_square(counts, c.real, c.imag)
        return counts

    def energy(x: Any) -> Any:
        total = cupy.zeros(())
        kernel((-(-len(x) // 256),), (256,), (x, np.int32(len(x)), total))
        return total

    def converge(start: Any) -> Any:
        u, change = start.copy(), 1.0
        new, changes = cupy.empty((2, len(u) - 2, len(u) - 2))
        while change > 1e-3:
            over_square(u, new, changes)
            change = float(changes.max())
            u[1:-1, 1:-1] = new
        return u

    return {"julia": julia, "energy": energy, "converge": converge}[name]


def task(function: Any, args: list[Any], wait: Any) -> Task:
    """NumPy's arrays are copied for each call, since some functions work in place."""
    return lambda: function(*(x.copy() if type(x) is np.ndarray else x for x in args)), lambda _: wait()


def main() -> None:
    os.environ["FRIT_CACHE_SIZE"] = "0"
    place, *names = sys.argv[1:] or ["host"]
    device, is_host = frit.Device(place), place == "host"
    trivial = frit.jit(lambda x: x + 1)
    trivial(1)
    print(header("function", "frit, ms", "peer, ms", "peer / frit", "first call: frit, ms", "peer, ms"))
    ratios = []
    for work in functions.ON_HOST if is_host else functions.ON_GPU:
        if names and work.function.__name__ not in names:
            continue
        args = work.arguments(np.random.default_rng(0))
        if is_host:
            tasks = {"frit": task(frit.jit(work.function), args, int), "peer": task(by_numba(work), args, int)}
        else:
            cupy = importlib.import_module("cupy")
            ours = [frit.array(x, device=device) if type(x) is np.ndarray else x for x in args]
            theirs = [cupy.array(x) if type(x) is np.ndarray else x for x in args]
            tasks = {
                "frit": task(frit.jit(work.function), ours, device.synchronize),
                "peer": task(by_raw_kernel(work), theirs, cupy.cuda.Device().synchronize),
            }
        firsts = [1e3 * seconds(each) for each in tasks.values()]
        got, expected = frit.to_numpy(frit.asarray(tasks["frit"][0]())), tasks["peer"][0]()
        # CUDA C++ contracts products and sums, so a few points escape a step sooner or later.
        assert np.isclose(got, expected if is_host else expected.get()).mean() > (0.999 if not is_host else 1 - 1e-9)
        warm = [1e3 * each for each in medians(tasks).values()]
        ratios.append(warm[1] / warm[0])
        print(row(work.function.__name__, *warm, ratios[-1], *firsts), flush=True)
    print(row("geometric mean", "", "", statistics.geometric_mean(ratios), "", ""))
    call = medians({"call": (lambda: trivial(1), int)})["call"]
    print(f"\nA call of a trivial function takes {1e6 * call:.2f} µs.")


if __name__ == "__main__":
    main()
