"""All of NumPy's indexing, and views that write through."""

import ctypes
import sys

import frit
import numpy as np
import pytest
from comparing import assert_agree, launches
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

pytestmark = pytest.mark.usefixtures("both_ways")

shapes = npst.array_shapes(min_dims=1, max_dims=4, max_side=5)
often = settings(max_examples=10 * settings().max_examples)


def counted(shape):
    return np.arange(np.prod(shape, dtype=int), dtype="i4").reshape(shape)


@st.composite
def keys(draw, shape):
    items, axis = [], 0
    while axis < len(shape) and draw(st.integers(0, 7)):
        extent, kind = shape[axis], draw(st.integers(0, 8))
        if kind == 0:
            items.append(draw(st.sampled_from([None, None, True, False])))
            continue
        if kind == 1 and ... not in [item for item in items if not isinstance(item, np.ndarray)]:
            items.append(...)
            axis = draw(st.integers(axis, len(shape)))
            items += [slice(None)] * draw(st.integers(0, 1)) * (axis < len(shape))
            return (*items, *(draw(st.sampled_from([0, [0], [-1, 0], slice(1)])) for _ in shape[axis + 1 :]))
        integers = st.integers(-extent, extent - 1)
        choices = [
            integers,
            integers.map(np.int16),
            st.slices(extent),
            st.slices(extent),
            st.lists(integers, min_size=2, max_size=2),
            npst.arrays("i8", st.sampled_from([(), (1,), (2,), (3, 1), (3, 2), (0, 1)]), elements=integers),
            npst.arrays(bool, shape[axis : axis + draw(st.integers(1, 2))]),
        ]
        items.append(item := draw(st.one_of(choices)))
        axis += item.ndim if getattr(item, "dtype", None) == "?" else 1
    return tuple(items)


def for_module(xp, key):
    return tuple(xp.array(item) if isinstance(item, np.ndarray) else item for item in key)


@often
@given(st.data(), shapes)
def test_any_key_reads_and_writes_what_numpy_does(data, shape):
    key = data.draw(keys(shape[::-1]))

    def program(xp, x):
        view, own = x.T, for_module(xp, key)
        before = view[own].copy()
        view[own] = -view[own] - 1
        written = x.copy()
        view[own] += 2
        added = x.copy()
        view[own] = 7
        return before, written, added, x

    assert_agree(program, counted(shape))


@st.composite
def views(draw, shape):
    """A chain of operations that give views, or copies where NumPy's do."""
    model, steps = counted(shape), []
    for _ in range(draw(st.integers(1, 4))):
        key = draw(npst.basic_indices(model.shape, min_dims=1, allow_newaxis=True))
        axes, side = (
            draw(st.permutations(range(model.ndim))),
            draw(st.sampled_from([n for n in range(1, 7) if model.size % n == 0])),
        )
        choices = [
            lambda xp, x, key=key: x[key],
            lambda xp, x, key=key: x[key],
            lambda xp, x, axes=axes: x.transpose(axes),
            lambda xp, x, side=side: x.reshape(side, x.size // side),
            lambda xp, x: xp.flip(x, 0),
            lambda xp, x: xp.array_split(x, 2, -1)[0],
            lambda xp, x: xp.atleast_1d(xp.squeeze(x)),
        ]
        steps.append(step := draw(st.sampled_from(choices)))
        model = step(np, model)
    return steps


@often
@given(st.data(), shapes, st.sampled_from([1, 1, 701]), st.booleans())
def test_views_write_through_and_see_later_writes(data, shape, scale, is_shared):
    shape = (*shape[:-1], shape[-1] * scale)
    steps = data.draw(views(shape))

    def program(xp, x):
        x = x + 0
        _loan = x.__dlpack__() if is_shared and str(x.device)[:6] != "opencl" else None
        view = x
        for step in steps:
            view = step(xp, view)
        earlier = view * 1
        view[...] = view[::-1] * 2
        view[1:] = view[:-1]
        x += 1
        view[..., :1] = -5
        return earlier, view, x

    assert_agree(program, counted(shape))


@pytest.mark.parametrize("columns", [6, 702, 50_000])
@pytest.mark.parametrize("own_shape", [(-1,), (2, -1), (4, -1), (-1, 2)])
@pytest.mark.parametrize("is_shared", [False, True])
def test_an_overlapping_write_through_a_reshaped_view_reads_the_old_values(columns, own_shape, is_shared):
    def program(xp, x):
        x = x + 0
        _loan = x.__dlpack__() if is_shared and str(x.device)[:6] != "opencl" else None
        rows, flat = x.reshape(4, columns), x.reshape(-1)
        rows[...] = rows[::-1] * 2
        rows[1:] = rows[:-1]
        rows[:, 1:] += rows[:, :-1]
        flat[3:] = flat[:-3] + 1
        rows.T[::2] = flat[: 2 * columns].reshape(-1, 4)
        return x

    assert_agree(program, np.arange(4 * columns, dtype="i4").reshape(own_shape))


@pytest.mark.parametrize("dtype", ["?", "u1", "f2", "i4", "f8", "c16"])
@pytest.mark.parametrize("side", [3, 40, 200])
def test_a_view_is_copied_to_another_and_earlier_values_stay(dtype, side):
    def program(xp, u, v):
        u, kept = u.copy(), []
        for turn in range(3):
            u[0], u[-1], u[:, 0], u[:, -1] = u[1], u[-2], u[:, 1], u[:, -2]
            u[1] = u[1, ::-1]
            u[1:, :2] = u[:-1, 1:3]
            u[:, turn] = u[turn]
            u[turn] = v[::-1, 2]
            u[:2] = v[0]
            u[2, 2:] = v.astype("?")[1, 2:]
            v[turn, 1, ...] = u[2, 0, ...]
            kept += [u.copy(), u[1].copy(), xp.logical_not(v)][turn:]
        return u, v, *kept

    start = np.random.default_rng(0).integers(0, 5, (2, side, side)).astype(dtype)
    assert_agree(program, *start)


def test_a_mask_can_be_on_both_sides():
    def program(xp, x):
        mask = x % 3 == 0
        x[mask] = xp.sqrt(x[mask]) + 1
        x[x > 20] *= 2
        x[mask[:, 0]] = x[0]
        return x

    assert_agree(program, np.arange(7001.0 * 4).reshape(-1, 4))


def test_a_scalar_under_a_mask_fuses(device, lazy):
    x = frit.array(np.arange(-5.0, 5), device=device)
    y = x * 2
    y[y < 0] = 0
    assert launches(device, lambda: frit.eval(y)) == 1


def test_mistakes_raise_at_their_line_and_leave_the_array(device):
    x = frit.asarray(counted((2, 3)), device=device)
    for key in [2, (0, -4), (0, 0, 0), 1.5, [0, 2], ([0, 1], [0, 1, 2]), np.ones(3, bool), (..., ...), "a", 2**70]:
        with pytest.raises(IndexError):
            x[key]
        with pytest.raises(IndexError):
            x[key] = 1
    for key, value, kind in [
        (0, [1, 2], ValueError),
        ([0], [1, 2], ValueError),
        (0, 2**40, OverflowError),
        ((0, 0), np.nan, ValueError),
        (0, 1j, TypeError),
    ]:
        with pytest.raises(kind):
            x[key] = value
    with pytest.raises(ValueError, match="read-only"):
        frit.broadcast_to(x, (2, 2, 3))[0] = 1
    assert x.tolist() == [[0, 1, 2], [3, 4, 5]]


def test_a_bad_index_on_a_gpu_raises_at_the_read(device):
    x, bad = frit.arange(3, device=device), frit.asarray([0, 99], device=device)
    read = (lambda: x[bad]) if device.name.startswith("host") else (x[bad][:1] + 1).tolist
    with pytest.raises(IndexError, match=r"index 99 is out of (range|bounds)"):
        read()
    assert x.tolist() == [0, 1, 2]


def from_c(name, result, *parameters):
    return ctypes.PYFUNCTYPE(result, ctypes.py_object, *parameters)((name, ctypes.pythonapi))


@pytest.mark.parametrize("shape", [(3,), (3, 2), (0,), ()])
@pytest.mark.parametrize("index", [-sys.maxsize - 1, *range(-7, 5), sys.maxsize])
@pytest.mark.filterwarnings("ignore::frit.FallbackWarning")
def test_the_sequence_protocol_of_c_counts_from_the_end_only_once(shape, index):
    size = from_c("PySequence_Size", ctypes.c_ssize_t)
    get = from_c("PySequence_GetItem", ctypes.py_object, ctypes.c_ssize_t)
    put = from_c("PySequence_SetItem", ctypes.c_int, ctypes.c_ssize_t, ctypes.py_object)
    delete = from_c("PySequence_DelItem", ctypes.c_int, ctypes.c_ssize_t)

    def outcomes(x):
        steps = [
            lambda: size(x),
            lambda: get(x, index).tolist(),
            lambda: put(x, index, 9),
            lambda: delete(x, index),
            lambda: [item.tolist() for item in reversed(x)],
            x.tolist,
        ]
        for step in steps:
            try:
                yield step()
            except (IndexError, TypeError, ValueError) as error:
                yield type(error), x.ndim and str(error)

    assert list(outcomes(frit.array(counted(shape)))) == list(outcomes(counted(shape)))


@pytest.mark.parametrize("amount", [1, 0.3, np.float32(0.3), np.float64(0.3), np.array(0.3), True])
def test_a_point_source_leaves_time_steps_pending_and_gives_numpys_bits(amount):
    def simulate(u):
        for _ in range(3):
            u[1:-1] = 0.5 * (u[:-2] + u[2:])
            u[7, 9] += amount
            u[8, 9] /= amount
        return u

    start = np.random.default_rng(0).random((1500, 1500), np.float32)
    ours = simulate(frit.array(start))
    if type(amount) in (int, float, np.float32):
        assert frit.explain(ours) != "0 kernels"
    np.testing.assert_array_equal(frit.to_numpy(ours), simulate(start))


def test_a_loop_over_the_elements_of_a_large_pending_array_soon_needs_no_launch():
    x = frit.ones(1 << 21, device="host") * 2

    def count():
        for i in range(500):
            x[i] += i

    assert launches(x.device, count) < 40
    np.testing.assert_array_equal(x[:501], [*range(2, 502), 2])
