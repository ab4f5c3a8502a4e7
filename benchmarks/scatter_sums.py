"""Times a GPU's scatter-add of floats, which is the same in every run, over that of unordered atomics.

usage: scatter_sums.py DEVICE [VALUES:PLACES ... | mixed [SEED]]

The usual case adds normal values to zeros, at random places. Each of the others changes one thing.
`mixed` draws its sizes and several changes at random instead, and lists the slowest cases.
"""

import random
import statistics
import sys
from functools import partial

import frit
import numpy as np
from timing import frit_task, header, medians, row
from workloads import Array

DEVICE = frit.Device(sys.argv[1])
# NumPy has no name for `Scatter::AddUnordered`, so both go through what is behind `add.at`.
CODES = {"fixed point": "add", "atomics": "add_unordered"}
# The numbers of places for each number of values. At 3e6 `f64` or 6e6 `f32` an H100's cache is nearly full.
PLACES = {
    1e4: [1e2, 1e4, 1e6],
    1e5: [1e2, 1e5, 5e5, 3e6, 1e7],
    1e6: [1e2, 1e4, 1e6, 5e6, 3e7, 1e8],
    1e7: [1e3, 1e4, 1e5, 1e6, 3e6, 6e6, 1e7, 5e7, 1e8, 4e8, 1e9],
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
MIXED_CASES = 600
MIXED_ROW_LENGTHS = [1, 1, 1, 1, 2, 3, 4, 5, 6, 8, 16, 64]
# There are many cases, so their samples are short.
SAMPLE_SECONDS = 0.002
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
    tasks = {name: frit_task(DEVICE, call) for name, call in calls.items()}
    return medians(tasks, settle=False, sample_seconds=SAMPLE_SECONDS)


def seconds_for_rows(indices: Array, values: Array, places: int, length: int) -> dict[str, float]:
    """The same numbers of values and places, but each index sends a row."""
    count = len(values) // length
    rows = max(places // length, 1)
    return seconds(indices[:count] % rows, values[: count * length].reshape(count, length), rows)


def nearly_sorted(source: frit.random.Fused, in_order: Array, places: int) -> Array:
    return frit.clip(in_order + source.integers(-JITTER, JITTER, len(in_order)), 0, places - 1)


def like_words(source: frit.random.Fused, count: int, rows: float) -> Array:
    return (rows ** source.random(count)).astype(np.int64) * PRIME


def widened(source: frit.random.Fused, values: Array) -> Array:
    return values * 10 ** (WIDE_DECADES * (2 * source.random(values.shape, values.dtype) - 1))


def mixed_case(draw: random.Random, source: frit.random.Fused) -> tuple[float, str]:
    """A random case's ratio, and its row in the table."""
    count = int(10 ** draw.uniform(5.5, 8))
    places = int(10 ** draw.uniform(3, 9))
    length = draw.choice(MIXED_ROW_LENGTHS)
    order = draw.choice(["random"] * 3 + ["sorted", "nearly", "hot"])
    is_wide = draw.random() < 0.25
    keeps_sums = draw.random() < 0.5
    dtype = draw.choice(["f4", "f8"])

    rows = max(places // length, 1)
    indices = source.integers(0, rows, count // length)
    if order == "hot":
        indices = like_words(source, len(indices), float(rows)) % rows
    elif order != "random":
        indices = frit.sort(indices) if order == "sorted" else nearly_sorted(source, frit.sort(indices), rows)
    values = source.standard_normal((len(indices), length) if length > 1 else len(indices), np.dtype(dtype))
    times = seconds(indices, widened(source, values) if is_wide else values, rows, keeps_sums)
    ratio = times["fixed point"] / times["atomics"]
    traits = [dtype, order, f"rows of {length}", *["wide"] * is_wide, *["to old sums"] * keeps_sums]
    return ratio, row(f"{count:,}", f"{places:,}", ", ".join(traits), 1e3 * times["atomics"], ratio)


def mixed(seed: int = 1) -> None:
    draw = random.Random(seed)
    source = frit.random.Fused(0, DEVICE)
    cases = sorted((mixed_case(draw, source) for _ in range(MIXED_CASES)), reverse=True)
    print(header("values", "places", "case", "atomics, ms", "ratio"), *(line for _, line in cases[:20]), sep="\n")
    ratios = [ratio for ratio, _ in cases]
    print(
        f"\nmean {statistics.geometric_mean(ratios):.2f}; {sum(ratio > 2 for ratio in ratios)} of {len(cases)} over 2"
    )


def one_change_each() -> None:
    chosen = [[int(float(size)) for size in pair.split(":")] for pair in sys.argv[2:]]
    usual = [[int(count), int(places)] for count, sizes in PLACES.items() for places in sizes]
    source = frit.random.Fused(0, DEVICE)
    print(header("values", "places", *(f"`{name}` {case}" for name in ["f32", "f64"] for case in CASES)))
    for count, places in chosen or usual:
        indices = source.integers(0, places, count)
        in_order = frit.sort(indices)
        nearly = nearly_sorted(source, in_order, places)
        hot = like_words(source, count, max(places / HOT_ROW_LENGTH, 1))
        cells = []
        for dtype in np.float32, np.float64:
            normal = source.standard_normal(count, dtype)
            wide = widened(source, normal)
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
    print(f"{DEVICE.description}\n")
    if sys.argv[2:3] == ["mixed"]:
        mixed(*map(int, sys.argv[3:]))
    else:
        one_change_each()
