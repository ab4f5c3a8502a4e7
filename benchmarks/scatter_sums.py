"""Times a GPU's scatter-add of floats, which is the same in every run, over that of unordered atomics.

usage: scatter_sums.py DEVICE [VALUES:PLACES ...]
"""

import sys
from functools import partial

import frit
import numpy as np
from timing import frit_task, header, medians, row
from workloads import Array

DEVICE = frit.Device(sys.argv[1])
# NumPy has no name for `Scatter::AddUnordered`, so both go through what is behind `add.at`.
CODES = {"fixed point": "add", "atomics": "add_unordered"}
# The numbers of places for each number of values. At 3e6 an H100's cache is nearly full.
PLACES = {
    1e4: [1e2, 1e4, 1e6],
    1e5: [1e2, 1e5, 3e6, 1e7],
    1e6: [1e2, 1e4, 1e6, 3e7, 1e8],
    1e7: [1e3, 1e5, 1e6, 3e6, 1e7, 1e8, 4e8, 1e9],
    1e8: [1, 1e3, 1e4, 1e6, 3e6, 1e7, 1e8],
}
# Values of a wide range are spread evenly over so many powers of ten, on each side of 1.
WIDE_DECADES = 15


def scatter_add(code: str, indices: Array, values: Array, places: int) -> Array:
    totals = frit.zeros(places, values.dtype, device=DEVICE)
    totals._scatter_at(indices, values, code)
    return totals


def seconds(indices: Array, values: Array, places: int) -> dict[str, float]:
    frit.eval(indices, values)
    calls = {name: partial(scatter_add, code, indices, values, places) for name, code in CODES.items()}
    ours, atomics = (call() for call in calls.values())
    np.testing.assert_array_less(float(abs(ours - atomics).max()), 1e-2 * float(abs(ours).max()))
    return medians({name: frit_task(DEVICE, call) for name, call in calls.items()}, settle=False)


def main() -> None:
    chosen = [[int(float(size)) for size in pair.split(":")] for pair in sys.argv[2:]]
    usual = [[int(count), int(places)] for count, sizes in PLACES.items() for places in sizes]
    source = frit.random.Fused(0, DEVICE)
    print(f"{DEVICE.description}\n")
    print(
        header(
            "values",
            "places",
            *(f"`{name}` {what}" for name in ["f32", "f64"] for what in ["atomics, ms", "normal", "wide"]),
        )
    )
    for count, places in chosen or usual:
        indices = source.integers(0, places, count)
        cells = []
        for dtype in np.float32, np.float64:
            normal = source.standard_normal(count, dtype)
            wide = normal * 10 ** (WIDE_DECADES * (2 * source.random(count, dtype) - 1))
            times = [seconds(indices, values, places) for values in (normal, wide)]
            cells += [1e3 * times[0]["atomics"], *(each["fixed point"] / each["atomics"] for each in times)]
        print(row(f"{count:,}", f"{places:,}", *cells), flush=True)


if __name__ == "__main__":
    main()
