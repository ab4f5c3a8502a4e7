"""`frit.func`, `frit.kernel` and `frit.Program`, on every device."""

import math
from typing import NamedTuple

import frit
import numpy as np
import pytest
from comparing import assert_same, launches
from frit import Grid

TILE = 8


@frit.func
def escape_time(re, im, most=50):
    z, steps = 0j, 0
    while steps < most and z.real * z.real + z.imag * z.imag <= 4:
        z = z * z + complex(re, im)
        steps += 1
    return steps


def test_a_func_maps_over_arrays_and_fuses(device, lazy):
    re, im = np.linspace(-2, 1, 200), np.linspace(-1, 1, 100)[:, None]
    expected = np.vectorize(escape_time.__wrapped__)(re, im)
    ours = frit.array(re, device=device), frit.array(im, device=device)
    assert_same(escape_time.map(*ours), expected)
    assert_same(escape_time.map(ours[0], 0.5, most=9), np.vectorize(escape_time.__wrapped__)(re, 0.5, 9))
    assert launches(device, lambda: frit.eval(escape_time.map(ours[0] + 0.1, ours[1]) * 2)) == 1
    assert escape_time(1.0, 1.0) == frit.jit(lambda: escape_time(1.0, 1.0))() == 2


def test_a_func_may_give_several_results_of_numpy_s_types(device):
    @frit.func
    def polar(z, scale):
        if z == 0:
            return np.float32(0), (z, True)
        return z.real * scale, (z * 1j, z.imag > 0)

    z = np.array([0, 1 + 2j, 3 - 1j], np.complex64)
    expected = z.real * 2, (z * 1j, np.array([True, True, False]))
    assert_same(polar.map(frit.array(z, device=device), 2), expected)


@frit.kernel(local_size=64)
def saxpy(a, x, y):
    i = frit.global_id(0)
    if i < len(y):
        y[i] += a * x[i]


def test_a_kernel_writes_to_arrays_and_their_views(device, both_ways):
    x, y = frit.arange(1000, dtype=np.float32, device=device), frit.ones((1000, 2), np.float32, device=device)
    before, column = y * 1, y[:, 1]
    saxpy.launch(Grid.items(1000), 2.0, x, column)
    saxpy.launch_unchecked(Grid.groups(16), a=1, x=x[::-1].copy(), y=x)
    assert_same(y, np.stack([np.ones(1000), 1 + 2 * np.arange(1000)], 1).astype(np.float32))
    assert_same(x, np.full(1000, 999, np.float32))
    assert before.sum() == 2000


def test_a_kernel_works_in_numpy_s_arrays():
    y = np.ones(100)
    saxpy.launch(Grid.items(100), 3, np.arange(100), y)
    assert np.array_equal(y, 1 + 3 * np.arange(100))


@frit.kernel(local_size=(TILE, TILE))
def product(a, b, c):
    left, right = frit.local((TILE, TILE), a.dtype), frit.local((TILE, TILE), a.dtype)
    column, row, x, y = frit.global_id(0), frit.global_id(1), frit.local_id(0), frit.local_id(1)
    total = a.dtype.type(0)
    for start in range(0, a.shape[1], TILE):
        left[y, x] = a[row, start + x] if row < a.shape[0] and start + x < a.shape[1] else 0
        right[y, x] = b[start + y, column] if start + y < b.shape[0] and column < b.shape[1] else 0
        frit.barrier()
        for k in range(TILE):
            total += left[y, k] * right[k, x]
        frit.barrier()
    if row < c.shape[0] and column < c.shape[1]:
        c[row, column] = total


def test_local_memory_and_barriers(device):
    a, b = np.arange(21 * 13, dtype=np.int32).reshape(21, 13), np.arange(19 * 13, dtype=np.int32).reshape(19, 13)
    c = frit.zeros((21, 19), np.int32, device=device)
    args = frit.array(a, device=device), frit.array(b, device=device).T, c
    product.check(Grid.items((19, 21)), *args)
    assert not c.any()
    product.launch(Grid.items((19, 21)), *args)
    assert_same(c, a @ b.T)


def test_collectives(device):
    @frit.kernel(local_size=64)
    def collect(x, out):
        i, group, lanes = frit.global_id(0), frit.work_group, frit.sub_group
        out[0, i] = group.reduce("sum", x[i]) + frit.group_id(0) * frit.group_count(0)
        out[1, i] = group.inclusive_scan("max", x[i]) + group.exclusive_scan("sum", x[i])
        out[2, i] = group.broadcast(x[i], 5) + frit.local_size(0) + frit.global_size(0)
        out[3, i] = lanes.shuffle_xor(x[i], 1) + lanes.shuffle(x[i], lanes.lane())
        out[4, i] = lanes.reduce("sum", 1) - lanes.size() + lanes.id() * lanes.size() + lanes.exclusive_scan("sum", 1)
        out[5, i] = lanes.ballot(i % 2 == 1) & 0xF

    x = np.random.default_rng(0).integers(99, size=(2, 64), dtype=np.int32)
    out = frit.zeros((6, 128), np.int32, device=device)
    collect.launch(Grid.groups(2), frit.array(x.ravel(), device=device), out)
    rows = [
        x.sum(1, keepdims=True) + np.array([[0], [2]]),
        np.maximum.accumulate(x, 1) + np.cumsum(x, 1) - x,
        x[:, 5:6] + 64 + 128,
        x[:, np.arange(64) ^ 1] + x,
        np.arange(64),
        0b1010,
    ]
    assert_same(out, np.stack([np.broadcast_to(row, (2, 64)).ravel() for row in rows]).astype(np.int32))


def test_atomics(device):
    @frit.kernel
    def histogram(k, counts, most):
        own = frit.local(7, np.int32)
        if frit.local_id(0) < 7:
            own[frit.local_id(0)] = 0
        frit.barrier()
        for i in range(frit.global_id(0), len(k), frit.global_size(0)):
            frit.atomic.add(own, k[i], 1)
            frit.atomic.max(most, (0, k[i]), i)
        frit.barrier()
        if frit.local_id(0) < 7:
            frit.atomic.add(counts, frit.local_id(0), own[frit.local_id(0)])

    k = np.arange(10_000) % 7
    counts, most = frit.zeros(7, np.float32, device=device), frit.zeros((1, 7), np.int32, device=device)
    histogram.launch(Grid.groups(5).local_size(32), frit.array(k, device=device), counts, most)
    assert_same(counts, np.bincount(k).astype(np.float32))
    assert sorted(most[0].tolist()) == list(range(9993, 10_000))


def test_small_arrays_rows_and_calls_in_a_kernel(device):
    @frit.kernel
    def pull(points, forces):
        i = frit.global_id(0)
        if i >= len(points):
            return
        total = np.zeros(3, np.float32)
        for other in points:
            way = np.array([other[k] - points[i, k] for k in range(3)])
            total += way * frit.fast.rsqrt(way @ way + 1) * math.cos(escape_time(1.0, 1.0))
        forces[i] = total

    x = np.random.default_rng(0).random((50, 3), np.float32)
    forces, ways = frit.zeros((50, 3), np.float32, device=device), x - x[:, None]
    pull.launch(Grid.items(50), frit.array(x, device=device), forces)
    expected = (ways / np.sqrt((ways**2).sum(2, keepdims=True) + 1)).sum(1) * math.cos(2)
    np.testing.assert_allclose(frit.to_numpy(forces), expected, atol=0.01)


def test_a_bad_index_names_the_argument_and_the_line(device):
    x, y = frit.ones(90, device=device), frit.ones(100, device=device)
    line = saxpy.__wrapped__.__code__.co_firstlineno + 4
    for run in (saxpy.check, saxpy.launch):
        with pytest.raises(IndexError, match=f"`x`.*test_kernels.py:{line}"):
            run(Grid.items(100), 1.0, x, y)


def test_check_finds_a_race():
    @frit.kernel(local_size=32)
    def reverse(x):
        own = frit.local(32)
        own[frit.local_id(0)] = x[frit.global_id(0)]
        x[frit.global_id(0)] = own[31 - frit.local_id(0)]

    with pytest.raises(RuntimeError, match=r"races: .* element 31 of the local memory .* no barrier between"):
        reverse.check(Grid.items(32), np.arange(32.0))


def diverges(x):
    if frit.local_id(0) < 3:
        frit.barrier()


def returns(x):
    return x[0]


def allocates(x):
    x[0] = np.zeros(len(x)).sum() + np.sort(x)[0]


@pytest.mark.parametrize(
    ("function", "cause"), [(diverges, "barrier"), (returns, "returns nothing"), (allocates, "can't call sort")]
)
def test_what_a_kernel_can_t_do_is_a_compile_error(function, cause):
    with pytest.raises(frit.CompileError, match=cause):
        frit.kernel(function).launch(Grid.items(64), np.zeros(64))


def test_a_wrong_launch_says_what_is_wrong():
    y = np.zeros(9)
    with pytest.raises(TypeError, match=r"saxpy\.launch"):
        saxpy(1, y, y)
    with pytest.raises(TypeError, match="a grid first"):
        saxpy.launch(9, 1, y, y)
    with pytest.raises(ValueError, match="read-only"):
        saxpy.launch(Grid.items(9), 1, y, np.broadcast_to(y, 9))
    with pytest.raises(RuntimeError, match="local size"):
        saxpy.launch(Grid.items(9).local_size(32), 1, y, y)
    with pytest.raises(RuntimeError, match="only inside a kernel"):
        frit.global_id(0)


SOURCES = {
    "cuda": """
        #include "scale.h"
        template <typename T> __global__ void reverse(const T *x, T *out, T shift) {
            extern __shared__ T own[];
            own[threadIdx.x] = x[blockIdx.x * blockDim.x + threadIdx.x];
            __syncthreads();
            out[blockIdx.x * blockDim.x + threadIdx.x] = own[blockDim.x - 1 - threadIdx.x] * SCALE + shift + ONE;
        }""",
    "opencl": """
        #include "scale.h"
        kernel void reverse(global const float *x, global float *out, float shift, local float *own) {
            own[get_local_id(0)] = x[get_global_id(0)];
            barrier(CLK_LOCAL_MEM_FENCE);
            out[get_global_id(0)] = own[get_local_size(0) - 1 - get_local_id(0)] * SCALE + shift + ONE;
        }""",
}


def test_an_existing_kernel_runs_on_our_arrays(device, tmp_path):
    language = device.name.partition(":")[0]
    x, out = frit.arange(64, dtype=np.float32, device=device), frit.zeros(64, np.float32, device=device)
    args = x * 2, out, np.float32(0.5), frit.local(32, np.float32)
    if language == "host":
        with pytest.raises(RuntimeError, match="needs an OpenCL device"):
            frit.Program(SOURCES["opencl"], "opencl").function("reverse").launch(Grid.groups(2), *args)
        return
    (tmp_path / "scale.h").write_text("#define SCALE 3\n")
    (path := tmp_path / f"reverse.{'cu' if language == 'cuda' else 'cl'}").write_text(SOURCES[language])
    given = frit.Program(SOURCES[language], language, defines={"ONE": 1}, headers={"scale.h": "#define SCALE 3"})
    for program in (given, frit.Program.load(path, defines={"ONE": 1})):
        reverse = program.function("reverse<float>" if language == "cuda" else "reverse")
        out[:] = 0
        reverse.launch(Grid.groups(2).local_size(32), *args)
        assert_same(out, (np.arange(64).reshape(2, 32)[:, ::-1].ravel() * 6 + 1.5).astype(np.float32))
    with pytest.raises(TypeError, match=r"np\.float32"):
        reverse.launch(Grid.groups(2), x, out, 0.5, args[3])
    with pytest.raises(RuntimeError, match="parameter 3 is declared as f64"):
        reverse.launch(Grid.groups(2), x, out, np.float64(0.5), args[3])


class Line(NamedTuple):
    slope: float
    ends: tuple


def test_named_tuples_are_arguments_and_variables(device):
    @frit.func
    def clipped(line, x):
        return min(max(line.slope * x, line.ends[0]), line.ends[1])

    @frit.kernel
    def apply(x, line):
        if (i := frit.global_id(0)) < len(x):
            x[i] = clipped(Line(-line.slope, line.ends), x[i])

    for slope in (2.0, 3.0):
        x = frit.arange(-3.0, 4, device=device)
        assert clipped.map(Line(slope, (-4, 5)), x).tolist() == np.clip(slope * np.arange(-3, 4), -4, 5).tolist()
        apply.launch(frit.Grid.items(7), x, Line(slope, (-4, 5)))
        assert x.tolist() == np.clip(-slope * np.arange(-3, 4), -4, 5).tolist()


def test_match_takes_pythons_case(device):
    @frit.func
    def classify(x):
        match x:
            case 0:
                return 10
            case (1 | -2) as small:
                return 100 * small
            case even if even % 2 == 0:
                x += even
        match x % 3, x > 4:
            case 0, _:
                return 1
            case rest, 1:
                return 20 + rest
            case _:
                return x

    assert classify.map(frit.arange(-5, 12, device=device)).tolist() == [*map(classify, range(-5, 12))]
    assert [*map(frit.jit(classify.__wrapped__), range(-5, 12))] == [*map(classify, range(-5, 12))]


def test_print_comes_in_the_order_of_the_work_items(device, capsys):
    @frit.kernel(local_size=2)
    def tell(x, y):
        i = frit.global_id(0)
        if i < len(x) and x[i]:
            print(i, x[i], f"{y[i]:.2f}", (i > 0,), y[i] * 3, sep=" | ")

    x, y = np.array([-3, 0, 4], "i1"), np.array([0.1, 2, 3], "f4")
    tell.launch(frit.Grid.items(3), frit.array(x, device=device), frit.array(y, device=device))
    assert capsys.readouterr().out == "0 | -3 | 0.10 | (False,) | 0.3\n2 | 4 | 3.00 | (True,) | 9.0\n"


def test_local_memory_past_48_kib(device):
    if device.name.startswith("opencl"):
        pytest.skip("OpenCL's drivers may have no more")

    @frit.kernel(local_size=64)
    def reverse(x):
        first, second = frit.local(7_000, np.int32), frit.local(9_000, np.int32)
        for i in range(frit.local_id(0), 16_000, 64):
            if i < 7_000:
                first[i] = x[i]
            else:
                second[i - 7_000] = x[i]
        frit.barrier()
        for i in range(frit.local_id(0), 16_000, 64):
            x[15_999 - i] = first[i] if i < 7_000 else second[i - 7_000]

    reverse.launch(frit.Grid.groups(1), x := frit.arange(16_000, dtype=np.int32, device=device))
    assert x.tolist() == [*range(16_000)][::-1]
