"""Times transforms, factorisations, sparse products and filters beside SciPy and NumPy on the host, or CuPy on a GPU.

usage: scientific.py DEVICE [TABLE ...]     TABLE: transforms, filtered, factorisations, stacks, product, sparse or
filters For `product` on a GPU without cuBLAS, set FRIT_CUBLAS=off.
"""

import importlib
import statistics
import sys
from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import frit
import numpy as np
import scipy.sparse  # type: ignore[import-untyped]
from numpy.typing import NDArray
from timing import Task, frit_task, header, medians, row

DEVICE = frit.Device(sys.argv[1])
ON_HOST = DEVICE.name.startswith("host")
RNG = np.random.default_rng(0)
# The elements of each transform's array.
SIZE = 1 << (22 if ON_HOST else 25)

# A name, a function of a library and arrays, and those arrays.
Case = tuple[str, Callable[..., Any], list[Any]]


def peer() -> Any:
    xp = importlib.import_module("numpy" if ON_HOST else "cupy")
    scientific = "scipy" if ON_HOST else "cupyx.scipy"
    modules = {name: importlib.import_module(f"{scientific}.{name}") for name in ["fft", "ndimage", "signal", "sparse"]}
    return SimpleNamespace(**modules, linalg=xp.linalg, asarray=xp.asarray, xp=xp)


PEER = peer()


def normal(shape: tuple[int, ...], dtype: str) -> NDArray[Any]:
    real = np.finfo(dtype).dtype
    parts = RNG.random((*shape, 2 if dtype[0] == "c" else 1), real) - 0.5
    return np.asarray(parts.view(dtype)[..., 0])


def transform(name: str, rank: int, library: Any, x: Any) -> Any:
    return getattr(library.fft, name)(x, axes=tuple(range(-rank, 0)))


def transforms() -> Iterator[Case]:
    lines: list[tuple[int, ...]] = [
        (64,),
        (1024,),
        (4096,),
        (1 << 16,),
        (1 << 20,),
        (1000,),
        (3**7,),
        (30030,),
        (10**6,),
        (1009,),
    ]
    blocks: list[tuple[int, ...]] = [(256, 256), (2048, 2048), (1000, 1500), (128, 128, 128), (100, 120, 150)]
    kinds: list[tuple[str, str, list[Any]]] = [
        ("fftn", "c8", lines + blocks),
        ("fftn", "c16", [(1024,), (1000,), (2048, 2048), (128, 128, 128)]),
    ]
    kinds += [("rfftn", "f4", [(4096,), (2048, 2048)]), ("rfftn", "f8", [(1000,)])]
    for name, dtype, shapes in kinds:
        for shape in shapes:
            x = normal((SIZE // int(np.prod(shape)), *shape), dtype)
            label = f"`{name}` of {x.dtype}, {len(x)} of {' x '.join(map(str, shape))}"
            yield label, partial(transform, name, len(shape)), [x]


def filtered() -> Iterator[Case]:
    def there_and_back(library: Any, x: Any, weights: Any) -> Any:
        axes = tuple(range(1, x.ndim))
        return library.fft.ifftn(library.fft.fftn(x, axes=axes) * weights, axes=axes)

    for shape in [(1024,), (4096,), (1024, 1024)]:
        x = normal((SIZE // int(np.prod(shape)), *shape), "c8")
        yield f"{len(x)} of {' x '.join(map(str, shape))}", there_and_back, [x, normal(shape, "c8")]


def factorise(name: str, library: Any, *arrays: Any) -> Any:
    result = getattr(library.linalg, name)(*arrays)
    # The vectors' signs are unspecified.
    return result[{"svd": 1, "eigh": 0}.get(name, -1)] if isinstance(result, tuple) else result


def factorised(names: str, batch: tuple[int, ...], side: int) -> Iterator[Case]:
    a = normal((*batch, side, side), "f8")
    positive = a @ a.mT / side + np.eye(side)
    for name in names.split():
        arrays = [positive, normal((*batch, side, 1), "f8")] if name == "solve" else [positive]
        yield f"`{name}` of {' x '.join(map(str, a.shape))}", partial(factorise, name), arrays


def factorisations() -> Iterator[Case]:
    for side in [4, 12, 100, 1000]:
        yield from factorised("solve inv det cholesky qr eigh svd", (), side)


def stacks() -> Iterator[Case]:
    yield from factorised("solve inv det cholesky", (10**5,), 4)
    # CuPy's QR takes a call for each matrix.
    yield from factorised("eigh svd qr" if ON_HOST else "eigh svd", (10**4,), 3)
    yield from factorised("solve cholesky eigh", (10**4,), 16)


def product() -> Iterator[Case]:
    side = 1024 if ON_HOST else 4096
    yield f"`f32`, {side} x {side}", lambda _, a, b: a @ b, [normal((side, side), "f4") for _ in range(2)]


def sparse() -> Iterator[Case]:
    rows = 1 << (20 if ON_HOST else 22)
    side = int(rows**0.5)
    bands = scipy.sparse.diags_array([-1.0, -1, 4, -1, -1], offsets=[-side, -1, 0, 1, side], shape=(rows, rows))
    matrices = {"five bands": bands.tocsr()}
    lengths = {"16 in each row": np.full(rows, 16), "power-law rows": np.minimum(RNG.zipf(1.9, rows), rows // 4)}
    for name, each in lengths.items():
        starts = np.concatenate([[0], each.cumsum()]).astype("i4")
        parts = RNG.random(starts[-1]), RNG.integers(rows, size=starts[-1], dtype="i4"), starts
        matrices[name] = scipy.sparse.csr_array(parts, (rows, rows))
    for name, matrix in matrices.items():
        for dtype in ["f4", "f8"]:
            yield f"{name}, {np.dtype(dtype)}", lambda _, a, x: a @ x, [matrix.astype(dtype), normal((rows,), dtype)]


def filter_by(name: str, size: float, library: Any, x: Any) -> Any:
    return getattr(library.ndimage, name)(x, size)


def filters() -> Iterator[Case]:
    side = 1024 if ON_HOST else 4096
    sizes = {"gaussian_filter": [1, 3, 10], "median_filter": [3, 5, 9], "uniform_filter": [5, 51]}
    for name, each in (sizes | {"maximum_filter": [7], "sobel": [0]}).items():
        for size, dtype in [(size, "f4") for size in each] + [(each[0], "f8"), (each[0], "u1")]:
            x = (RNG.random((side, side)) * 255).astype(dtype)
            yield f"`{name}`, {size}, {x.dtype}", partial(filter_by, name, size), [x]
    for shape, taps in [((side, side), (5, 5)), ((side, side), (31, 31)), ((side**2,), (9,)), ((side**2,), (200,))]:
        arrays = [normal(shape, "f4"), normal(taps, "f4")]
        yield f"`convolve`, {' x '.join(map(str, taps))}", lambda library, *both: library.signal.convolve(*both), arrays


def ratio(label: str, function: Callable[..., Any], arrays: list[Any]) -> float:
    """The peer's time over frit's, once their results agree."""
    is_sparse = scipy.sparse.issparse
    ours = [frit.sparse.csr_array(x, device=DEVICE) if is_sparse(x) else frit.array(x, device=DEVICE) for x in arrays]
    theirs = [PEER.sparse.csr_matrix(x) if is_sparse(x) else PEER.asarray(x) for x in arrays]
    found, expected = PEER.asarray(frit.to_numpy(function(frit, *ours))), function(PEER, *theirs)
    errors = abs(abs(found.astype(complex)) - abs(expected.astype(complex)))
    if not errors.max() <= (1 if expected.dtype.kind == "u" else 1e-4 * abs(expected).max()):
        raise AssertionError(f"the results of {label} differ by {errors.max()}")
    wait = (lambda _: None) if ON_HOST else (lambda _: PEER.xp.cuda.Device().synchronize())
    tasks: dict[str, Task] = {
        "frit": frit_task(DEVICE, partial(function, frit, *ours)),
        "peer": (partial(function, PEER, *theirs), wait),
    }
    times = medians(tasks, settle=ON_HOST)
    print(row(label, times["frit"] * 1e3, times["peer"] * 1e3, times["peer"] / times["frit"]), flush=True)
    return times["peer"] / times["frit"]


def main() -> None:
    tables = [transforms, filtered, factorisations, stacks, product, sparse, filters]
    print(DEVICE.description)
    for table in tables:
        if table.__name__ in (sys.argv[2:] or [table.__name__]):
            print("\n" + header(table.__name__, "frit, ms", "peer, ms", "ratio"))
            ratios = [ratio(*case) for case in table()]
            print(f"\nThe geometric mean is {statistics.geometric_mean(ratios):.2f}, and the least {min(ratios):.2f}.")


if __name__ == "__main__":
    with importlib.import_module("scipy.fft").set_workers(-1):
        main()
