"""Looks for cliffs: the same bytes in many shapes, layouts and types, each as a share of a plain copy's bandwidth.

usage: sweep.py host|cuda [WORD ...]
"""

import sys
from collections.abc import Callable
from functools import partial

import frit
from timing import copy_task, frit_task, header, medians, row
from workloads import Array, softmax

DEVICE = frit.Device(sys.argv[1])
BYTES = 1 << (26 if sys.argv[1] == "host" else 28)
TYPES = ["uint8", "float16", "float32", "float64"]
# The operands' shapes for `n` elements, and a function of the operands.
Case = tuple[Callable[[int], list[tuple[int, ...]]], Callable[..., Array]]


def cube(n: int) -> tuple[int, int, int]:
    return n // 255 // 257, 255, 257


def in_rows(length: int, n: int) -> list[tuple[int, ...]]:
    return [(n // length, length)]


def reduced(shape: Callable[[int], tuple[int, ...]], axis: int | None) -> Case:
    return lambda n: [shape(n)], lambda a: frit.sum(a, axis, a.dtype)


def permuted(axes: tuple[int, ...]) -> Case:
    return lambda n: [cube(n), tuple(cube(n)[axis] for axis in axes)], lambda a, b: a.transpose(axes) + b


MATRICES: dict[str, Callable[[int], tuple[int, int]]] = {
    "[N, 3]": lambda n: (n // 3, 3),
    "[3, N]": lambda n: (3, n // 3),
    "[N, 12]": lambda n: (n // 12, 12),
    "[12, N]": lambda n: (12, n // 12),
    "[N, 1000]": lambda n: (n // 1000, 1000),
    "[N, 1001]": lambda n: (n // 1001, 1001),
}
CASES: dict[str, Case] = {
    "[N]: a + b": (lambda n: [(n,)] * 2, lambda a, b: a + b),
    "[N], odd": (lambda n: [(n + 1,)] * 2, lambda a, b: a + b),
    "[N], misaligned": (lambda n: [(n,)] * 2, lambda a, b: a[1:] + b[:-1]),
    "[N], reversed": (lambda n: [(n,)] * 2, lambda a, b: a[::-1] + b),
    "[N], summed": reduced(lambda n: (n,), None),
}
for label, matrix in MATRICES.items():
    CASES |= {
        f"{label} + a row": (partial(lambda shape, n: [shape(n), shape(n)[1:]], matrix), lambda a, b: a + b),
        f"{label} + a column": (partial(lambda shape, n: [shape(n), (shape(n)[0], 1)], matrix), lambda a, b: a + b),
        f"{label} + a transpose": (partial(lambda shape, n: [shape(n), shape(n)[::-1]], matrix), lambda a, b: a + b.T),
        **{f"{label}, summed on axis {axis}": reduced(matrix, axis) for axis in (0, 1)},
    }
CASES |= {
    f"[N, 255, 257], transposed by {axes}": permuted(axes) for axes in [(0, 2, 1), (1, 0, 2), (1, 2, 0), (2, 1, 0)]
}
CASES |= {f"[N, 255, 257], summed on axis {axis}": reduced(cube, axis) for axis in range(3)}
ROWS: dict[str, Case] = {
    f"softmax, rows of {length:,}": (partial(in_rows, length), lambda x: softmax(frit, x))
    for length in [8, 17, 32, 100, 1000, 10**4, 10**5, 10**6]
}


def main() -> None:
    (copy, copied_bytes), source = copy_task(DEVICE), frit.random.Fused(0, DEVICE)

    def share(case: Case, dtype: str) -> str:
        shapes, function = case
        frit.eval(
            operands := [
                (source.random(shape, "f4") * 2).astype(dtype) for shape in shapes(BYTES // frit.dtype(dtype).itemsize)
            ]
        )
        task = frit_task(DEVICE, lambda: function(*operands))
        moved, times = (
            sum(x.nbytes for x in [*operands, task[0]()]),
            medians({"case": task, "copy": copy}, settle=False),
        )
        return f"{moved / times['case'] * times['copy'] / copied_bytes:.0%}"

    print(f"{DEVICE.description}\n\n{header('case', *TYPES)}")
    for name, case in (CASES | ROWS).items():
        if all(word in name for word in sys.argv[2:]):
            print(
                row(name, *("" if name in ROWS and dtype == "uint8" else share(case, dtype) for dtype in TYPES)),
                flush=True,
            )


if __name__ == "__main__":
    main()
