"""Times a GPU's scatter-add of floats, which is the same in every run, over that of unordered atomics.

usage: scatter_sums.py DEVICE [VALUES:PLACES ...]

The usual case adds normal values to zeros, at random places. Each of the others changes one thing.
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
    1e5: [1e2, 1e5, 5e5, 3e6, 1e7],
    1e6: [1e2, 1e4, 1e6, 5e6, 3e7, 1e8],
    1e7: [1e3, 1e4, 1e5, 1e6, 3e6, 1e7, 5e7, 1e8, 4e8, 1e9],
    1e8: [1, 1e3, 1e4, 3e4, 1e6, 3e6, 1e7, 1e8, 1e9],
}
# Values of a wide range are spread evenly over so many powers of ten, on each side of 1.
WIDE_DECADES = 15
# Nearly sorted places are up to so far from their sorted ones.
JITTER = 50
ROW_LENGTHS = [3, 4, 16, 128]
# Each power of two of the hot rows comes as often as the next, as words do. A prime spreads them over the target.
HOT_ROW_LENGTH = 16
PRIME = 7919
ROWS = [*(f"rows of {length}" for length in ROW_LENGTHS), "hot rows"]
CASES = ["atomics, ms", "usual", "wide", "to old sums", "sorted", "nearly", *ROWS]


def scatter_add(code: str, indices: Array, values: Array, target: int | Array) -> Array:
    is_new = isinstance(target, int)
    totals: Array = frit.zeros((target, *values.shape[1:]), values.dtype, device=DEVICE) if is_new else target
    totals._scatter_at(indices, values, code)
    return totals


def seconds(indices: Array, values: Array, places: int, keeps_sums: bool = False) -> dict[str, float]:
    frit.eval(indices, values)
    ours, atomics = (scatter_add(code, indices, values, places) for code in CODES.values())
    np.testing.assert_array_less(float(abs(ours - atomics).max()), 1e-2 * float(abs(ours).max()))
    target = ours if keeps_sums else places
    calls = {name: partial(scatter_add, code, indices, values, target) for name, code in CODES.items()}
    return medians({name: frit_task(DEVICE, call) for name, call in calls.items()}, settle=False)


def seconds_for_rows(indices: Array, values: Array, places: int, length: int) -> dict[str, float]:
    """The same numbers of values and places, but each index sends a row."""
    count = len(values) // length
    rows = max(places // length, 1)
    return seconds(indices[:count] % rows, values[: count * length].reshape(count, length), rows)


def main() -> None:
    chosen = [[int(float(size)) for size in pair.split(":")] for pair in sys.argv[2:]]
    usual = [[int(count), int(places)] for count, sizes in PLACES.items() for places in sizes]
    source = frit.random.Fused(0, DEVICE)
    print(f"{DEVICE.description}\n")
    print(header("values", "places", *(f"`{name}` {case}" for name in ["f32", "f64"] for case in CASES)))
    for count, places in chosen or usual:
        indices = source.integers(0, places, count)
        in_order = frit.sort(indices)
        nearly = frit.clip(in_order + source.integers(-JITTER, JITTER, count), 0, places - 1)
        hot = (max(places / HOT_ROW_LENGTH, 1) ** source.random(count)).astype(np.int64) * PRIME
        cells = []
        for dtype in np.float32, np.float64:
            normal = source.standard_normal(count, dtype)
            wide = normal * 10 ** (WIDE_DECADES * (2 * source.random(count, dtype) - 1))
            times = [
                seconds(indices, normal, places),
                seconds(indices, wide, places),
                seconds(indices, normal, places, keeps_sums=True),
                seconds(in_order, normal, places),
                seconds(nearly, normal, places),
                *(seconds_for_rows(indices, normal, places, length) for length in ROW_LENGTHS),
                seconds_for_rows(hot, normal, places, HOT_ROW_LENGTH),
            ]
            cells += [1e3 * times[0]["atomics"], *(each["fixed point"] / each["atomics"] for each in times)]
        print(row(f"{count:,}", f"{places:,}", *cells), flush=True)


if __name__ == "__main__":
    main()
