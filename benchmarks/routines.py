"""Times the operations that don't fuse, and random numbers, beside PyTorch and on the host NumPy.

usage: routines.py host|cuda [NAME ...]
"""

import importlib
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import frit
import numpy as np
from timing import Task, frit_task, header, made, medians, row
from workloads import Array, Input

torch = importlib.import_module("torch")
DEVICE = frit.Device(sys.argv[1])
ON_GPU = sys.argv[1] != "host"
TORCH_DEVICE = "cuda" if ON_GPU else "cpu"
N = 1 << (27 if ON_GPU else 24)


def scatter_add(xp: Any, indices: Array, values: Array, bins: int) -> Array:
    if xp is torch:
        return torch.zeros(bins, device=TORCH_DEVICE).scatter_add_(0, indices, values)
    totals = xp.zeros(bins, "f4", device=values.device)
    xp.add.at(totals, indices, values)
    return totals


def monte_carlo(xp: Any, count: int) -> Array:
    if xp is torch:
        x, y = (torch.rand(count, device=TORCH_DEVICE) for _ in range(2))
    else:
        source = frit.random.Fused(0, DEVICE) if xp is frit else np.random.default_rng(0)
        x, y = (source.random(count, np.float32) for _ in range(2))
    return xp.count_nonzero(x * x + y * y < 1) * (4 / count)


def sort(xp: Any, x: Array) -> Array:
    return torch.sort(x).values if xp is torch else xp.sort(x)


def cases(n: int) -> dict[str, tuple[Callable[..., Array], list[Input]]]:
    side, values = round(4096 * (n / N) ** (1 / 3) / 64) * 64, Input((n,))
    return {
        "cumulative sum": (lambda xp, x: xp.cumsum(x, 0), [values]),
        "gather": (lambda xp, x, indices: x[indices], [values, Input((n,), 0, n, "i8")]),
        "scatter-add": (partial(scatter_add, bins=n), [Input((n,), 0, n, "i8"), values]),
        "scatter-add, 1,000 bins": (partial(scatter_add, bins=1000), [Input((n,), 0, 1000, "i8"), values]),
        "sort": (sort, [Input((n * (1 << 24) // N,), -1, 1)]),
        "matmul": (lambda xp, a, b: a @ b, [Input((side, side))] * 2),
        "Monte Carlo pi": (partial(monte_carlo, count=n), []),
    }


def tasks(function: Callable[..., Array], inputs: list[Input]) -> dict[str, Task]:
    given = made(inputs)
    ours, theirs = (
        [frit.array(x, device=DEVICE) for x in given],
        [torch.from_numpy(x).to(TORCH_DEVICE) for x in given],
    )
    every: dict[str, Task] = {
        "frit": frit_task(DEVICE, lambda: function(frit, *ours)),
        "PyTorch": (lambda: function(torch, *theirs), lambda _: ON_GPU and torch.cuda.synchronize()),
    }
    return every if ON_GPU else {**every, "NumPy": (lambda: function(np, *given), lambda _: None)}


def extra_bytes(task: Task) -> int:
    DEVICE.reset_peak()
    before = DEVICE.stats().live_bytes
    task[0]()
    return DEVICE.stats().peak_bytes - before


def main() -> None:
    peers = ["PyTorch"] if ON_GPU else ["PyTorch", "NumPy"]
    print(f"{DEVICE.description}; PyTorch {torch.__version__}, NumPy {np.__version__}\n")
    print(
        header(
            "operation",
            "frit, ms",
            *(f"{peer}, ms" for peer in peers),
            "ratio",
            "time over a tenth's",
            "memory likewise",
        )
    )
    for name, case in cases(N).items():
        if sys.argv[2:] and not any(name.startswith(chosen) for chosen in sys.argv[2:]):
            continue
        every, tenth = tasks(*case), tasks(*cases(N // 10)[name])["frit"]
        np.testing.assert_allclose(
            frit.to_numpy(every["frit"][0]()), every["PyTorch"][0]().cpu().numpy(), rtol=2e-3, atol=1e-6
        )
        times = medians({**every, "tenth": tenth})
        growth = times["frit"] / times["tenth"], extra_bytes(every["frit"]) / extra_bytes(tenth)
        ratio = min(times[peer] for peer in peers) / times["frit"]
        print(row(name, *(1e3 * times[each] for each in ["frit", *peers]), ratio, *growth), flush=True)


if __name__ == "__main__":
    main()
