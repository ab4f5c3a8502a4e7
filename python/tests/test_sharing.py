"""Memory is shared with NumPy wherever NumPy would share it, and only for as long as another holder lives."""

import gc
import hashlib
import io
import os

import frit
import numpy as np
import pytest
from comparing import assert_same, launches, run_python
from hypothesis import given, settings
from hypothesis import strategies as st

pytestmark = [pytest.mark.filterwarnings("ignore::frit.FallbackWarning"), pytest.mark.usefixtures("both_ways")]


def address(x):
    return x.__array_interface__["data"][0]


def first(x):
    return x[(0,) * x.ndim + (...,)]


# Each step takes the module that stands for `np`, and two of the arrays that are held. It may give one more to hold.
VIEWS = """
    x[::-1]; x[len(x) // 2 :]; x[..., ::2]; x.T; x[None][0]; x.real; x.imag if x.dtype.kind == "c" else x.view()
    x.reshape(-1); np.ravel(x, "K"); np.reshape(x, (1, -1)); np.flip(x); np.rollaxis(x, -1); np.atleast_2d(x)[-1]
    np.asarray(x); np.asarray(x); np.ascontiguousarray(x); np.asfortranarray(x); np.einsum("...", x)
    np.lib.stride_tricks.as_strided(x, x.shape[::-1], x.strides[::-1]); np.split(x, [1])[0]
    numpy.asarray(x); numpy.asarray(x); numpy.asarray(memoryview(x))
"""
VALUES = """
    x * 2; x + first(y); np.add(x, first(y)); np.array(x); x.copy("K"); np.cumsum(x, 0); np.where(first(y) == 0, x, 1)
    np.sum(x, 0, keepdims=True); x[[0, -1]]; np.roll(x, 1); np.fft.fftshift(x); numpy.array(x)
    np.concatenate([x, x])[::2]
"""
WRITES = """
    x[...] = first(y).real; x[:1] = 7; x[...] = x[::-1].copy(); x += 1; x *= -1; x[[0, -1]] = 3; x[x == first(y)] = 5
    x[(0,) * x.ndim] += 2; np.add(x, 1, out=x); numpy.negative(x, out=x); np.putmask(x, x == 0, 9); x.fill(4)
    np.add.at(x, [0, 0], 1); np.copyto(x[-1:], 6); x.flat[0] = 8; x[1:] = x[:-1].copy(); x.real[...] = 1
"""
VIEWS, VALUES, WRITES = (
    [each.strip() for each in text.strip().replace("\n", ";").split(";")] for text in (VIEWS, VALUES, WRITES)
)
STEPS = st.tuples(
    st.one_of(*map(st.sampled_from, [VIEWS, VIEWS, VALUES, WRITES, WRITES, ["drop", "drop", "read"]])),
    st.integers(0, 7),
    st.integers(0, 7),
)


@settings(max_examples=15 * settings().max_examples)
@given(
    st.sampled_from([(4,), (3, 4), (50, 60), (2, 3, 700)]),
    st.sampled_from(["i8", "f8", "c16"]),
    st.lists(STEPS, min_size=8, max_size=24),
)
def test_programs_that_pass_arrays_to_and_from_numpy(shape, dtype, steps):
    def start(xp):
        counts = (
            np.arange(np.prod(shape), dtype=dtype).reshape(shape) % 11 if dtype != "c16" else np.full(shape, 1 + 2j)
        )
        return [xp.array(counts) + 1, counts + 0, xp.asarray(counts * 2)]

    def run(xp, held, step, nth, other):
        names = {"np": xp, "numpy": np, "first": first, "x": held[-1 - nth % len(held)], "y": held[other % len(held)]}
        if step == "drop":
            del held[nth % len(held) : nth % len(held) + (len(held) > 1)]
        elif step in WRITES:
            exec(step, names)
        elif step != "read":
            held.append(eval(step, names))

    ours, theirs = start(frit), start(np)
    for step, nth, other in steps:
        x, model = ours[-1 - nth % len(ours)], theirs[-1 - nth % len(theirs)]
        if frit.Device() != "cpu" and (x.strides != model.strides or not x.flags.writeable) and step not in VALUES:
            continue  # It is NumPy's copy of an array on a GPU, which is read-only and has no gaps.
        run(frit, ours, step, nth, other)
        run(np, theirs, step, nth, other)
        if step == "read":
            np.testing.assert_array_equal(frit.to_numpy(x), model)
        del x
    for mine, other in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(frit.to_numpy(mine), other, strict=True)


def test_lending_a_computed_array_copies_nothing_and_it_fuses_again_afterwards(host):
    frit.eval(x := frit.arange(10.0**5, device=host))
    host.reset_peak()
    before = host.stats()
    theirs, again = np.asarray(x), np.asarray(x[1:])
    assert address(again) == address(theirs) + 8
    assert (host.stats().peak_bytes, host.stats().launches) == (before.live_bytes, before.launches)
    assert "shared memory" in frit.explain(x * 2 + 1)
    del theirs, again
    assert launches(host, lambda: x * 2 + 1) == 0
    assert frit.explain(x * 2 + 1).startswith("1 kernel") and "shared" not in frit.explain(x * 2 + 1)


def test_an_array_that_nothing_else_refers_to_is_adopted_without_a_copy(host):
    gc.collect()
    before = host.stats().live_bytes
    theirs = np.arange(10.0**5)
    place, view = address(theirs), theirs[1:]
    x = frit.asarray(theirs, device=host)
    del theirs
    assert launches(host, lambda: x * 2) == 1  # noqa: F821
    del view
    assert launches(host, lambda: x * 2) == 0  # noqa: F821
    assert host.stats().live_bytes == before + x.nbytes
    x[1:] += 1
    assert (address(np.asarray(x)), x[1], x[-1]) == (place, 2, 10**5)
    del x
    assert host.stats().live_bytes == before


@pytest.mark.parametrize("skipped", [1, 2, 5])
def test_adopted_memory_needs_no_alignment(host, skipped):
    def program(xp, x):
        x[1:] = x[1:] * 2
        x = x + 1
        return xp.cumsum(x), x[::-1] + x

    def made():
        return np.arange(2**22 + skipped, dtype="i4")[skipped:]

    assert_same(program(frit, frit.asarray(made(), device=host)), program(np, made()))


def test_a_table_of_shared_vectors_is_not_stored(host):
    theirs = np.arange(3000.0)
    x = frit.asarray(theirs, device=host)
    host.reset_peak()
    before = host.stats().live_bytes
    table = x[:, None] - x
    theirs[:] = 0
    assert abs(table).max() == 2999
    assert host.stats().peak_bytes - before < 10 * x.nbytes


def test_an_address_that_was_given_out_stays_valid(host):
    x = frit.zeros(5000, device=host)
    place = x.ctypes.data
    x += 1
    pending = x * 2
    np.ctypeslib.as_array((np.ctypeslib.as_ctypes_type(float) * 2).from_address(place))[1] = 5
    assert (address(x), x[:3].tolist(), pending[1]) == (place, [1, 5, 1], 2)


def test_the_buffer_protocol_reads_on_any_device_and_writes_on_the_host(device):
    x = frit.arange(6, dtype="u1", device=device).reshape(2, 3) + 1
    assert (bytes(x), bytes(x.T), memoryview(x.T).shape) == (b"\1\2\3\4\5\6", b"\1\4\2\5\3\6", (3, 2))
    assert hashlib.sha1(x).digest() == hashlib.sha1(b"\1\2\3\4\5\6").digest()
    if device == "cpu":
        io.BytesIO(b"\7\7").readinto(x[1])
        assert x.tolist() == [[1, 2, 3], [7, 7, 6]]
    else:
        with pytest.raises(TypeError, match="read-write"):
            io.BytesIO(b"\7").readinto(x)


def test_what_kernels_can_not_work_in_stays_numpys():
    raw = np.zeros(40, np.uint8)
    overlapping = np.lib.stride_tricks.as_strided(raw, (3, 3), (1, 1))
    for theirs in [raw.view(">i4"), raw[1:9].view("f8"), raw.view("u1,u4")["f1"], overlapping, np.zeros((1,) * 33)]:
        assert frit.asarray(theirs) is theirs
        assert np.array_equal(frit.add(theirs, 1), theirs + 1)
    assert frit.asarray(np.array([0, 255], np.uint8).view(bool)).astype(int).tolist() == [0, 1]


def test_the_parts_of_a_complex_array_are_views_that_fuse(device, lazy):
    z = frit.arange(6.0, device=device) * (1 + 2j)
    assert launches(device, lambda: frit.eval(z.real**2 + z.imag**2)) == 1
    real, imag = z.real[::2], frit.imag(z)
    real[1:] = -1
    imag[[0, 1]] = 7, 8
    z *= 2
    assert (z.tolist()[:3], real.tolist(), real.strides) == ([14j, 2 + 16j, -2 + 8j], [0, -2, -2], (32,))


def test_numpys_memory_on_a_gpu_is_copied_for_each_use_until_it_is_alone(device):
    if device == "cpu":
        pytest.skip("the host copies nothing")
    program = r"""
        import warnings, frit, numpy as np, pytest
        warnings.simplefilter("error")
        for size in 1000, 10**6:
            theirs = np.zeros(size)
            x, named = frit.asarray(theirs), frit.asarray(theirs, device=frit.Device())
            x[0] = 1
            if size == 1000:  # A small array is copied again only if it has changed.
                assert (x + x + x).sum() == 3
            theirs[1] = 2
            with pytest.warns(frit.FallbackWarning, match="frit.array"):
                assert ((x + x).sum(), theirs.sum(), named.sum(), x.device) == (6, 3, 0, frit.Device())
            del theirs
            assert (x + x + x).sum() == 9
        with pytest.raises(TypeError, match=r"frit\.lib\.stride_tricks"):
            np.lib.stride_tricks.as_strided(x[:1], (3,), (8,))
    """
    done = run_python(program, env={**os.environ, "FRIT_DEVICE": device.name})
    assert done.returncode == 0, done.stderr
