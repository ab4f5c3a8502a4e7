"""Whole programs with NumPy and with frit, in turns. usage: whole_programs.py [NAME ...]

Each has a process of its own with an empty kernel cache, on the device of `FRIT_DEVICE`. The results must agree.
"""

import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from types import ModuleType

import frit
import numpy as np
from applications import PROGRAMS, Array
from timing import header, row

TURNS = 3
# The threads of NumPy's BLAS spin for a tenth of a second and more after its last product, and would take frit's cores.
SETTLING_SECONDS = 0.3


def measure(nth: int) -> tuple[float, float, float]:
    """NumPy's time, and frit's for its first run and when warm."""

    def timed(module: ModuleType) -> tuple[float, Array]:
        time.sleep(SETTLING_SECONDS)
        start = time.perf_counter()
        result = frit.to_numpy(PROGRAMS[nth](module))
        return time.perf_counter() - start, result

    expected = timed(np)[1]
    first, result = timed(frit)
    np.testing.assert_allclose(result, expected, 1e-6, 1e-9, strict=True)
    theirs, ours = zip(*((timed(np)[0], timed(frit)[0]) for _ in range(TURNS)), strict=True)
    return statistics.median(theirs), first, statistics.median(ours)


def main() -> None:
    print(header("program", "NumPy, ms", "ratio, warm", "ratio, first run"))
    ratios = []
    for nth, program in enumerate(PROGRAMS):
        if program.__name__ not in (sys.argv[1:] or [program.__name__]):
            continue
        with (
            tempfile.TemporaryDirectory() as cache,
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        ):
            os.environ["FRIT_CACHE_DIR"] = cache
            theirs, first, warm = pool.submit(measure, nth).result()
        ratios.append((theirs / warm, theirs / first))
        print(row(program.__name__, theirs * 1e3, *ratios[-1]), flush=True)
    print(row("geometric mean", "", *map(statistics.geometric_mean, zip(*ratios, strict=True))))


if __name__ == "__main__":
    main()
