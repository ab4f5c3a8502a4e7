"""Holding frit's results against NumPy's."""

import subprocess
import sys
import textwrap

import frit
import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

DTYPES = [
    np.dtype(code) for code in ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
]
REAL_DTYPES = [dtype for dtype in DTYPES if dtype.kind != "c"]
shapes = npst.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=5)


@st.composite
def arrays(draw, dtypes=DTYPES, shape=shapes):
    """Arrays of different small numbers, which hide no wrong index."""
    dtype, shape = draw(st.sampled_from(dtypes)), draw(shape) if isinstance(shape, st.SearchStrategy) else shape
    real, imag = np.random.default_rng(draw(st.integers(0, 99))).integers(-12, 13, (2, *shape))
    values = {"b": real > 0, "u": abs(real), "i": real, "f": real / 4, "c": real / 4 + 0.5j * imag}[dtype.kind]
    return np.asarray(values).astype(dtype)


def memory_order(x):
    """The axes that have more than one element, from the outermost in memory."""
    return sorted(
        (axis for axis in range(x.ndim) if x.size and x.shape[axis] > 1), key=lambda axis: -abs(x.strides[axis])
    )


def assert_same(ours, theirs, ulps=0):
    """The same structure, types, shapes and values; floats within so many ε of the largest."""
    if isinstance(theirs, tuple | list):
        assert len(ours) == len(theirs)
        for mine, other in zip(ours, theirs, strict=True):
            assert_same(mine, other, ulps)
        return
    if not isinstance(theirs, np.ndarray | np.generic):
        assert ours == theirs
        return
    is_scalar = isinstance(theirs, np.generic)
    assert type(ours) is (type(theirs) if is_scalar and ours.device == "cpu" else frit.ndarray)
    assert frit.isscalar(ours) == is_scalar
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    if ulps and theirs.dtype.kind in "fc":
        slack = (
            ulps * float(np.finfo(theirs.dtype).eps) * float(np.max(abs(theirs), initial=1, where=np.isfinite(theirs)))
        )
        np.testing.assert_allclose(frit.to_numpy(ours), theirs, rtol=0, atol=slack)
    else:
        np.testing.assert_array_equal(frit.to_numpy(ours), theirs)


def assert_agree(program, *inputs, ulps=0):
    """A program gives NumPy's result or its kind of error, as `import frit as np` and by NumPy's own names."""

    def ours():
        return [frit.array(x) if isinstance(x, np.ndarray) else x for x in inputs]

    theirs = [x.copy() if isinstance(x, np.ndarray) else x for x in inputs]
    try:
        expected = program(np, *theirs)
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        kind = tuple(kind for kind in (TypeError, ValueError, IndexError, OverflowError) if isinstance(error, kind))
        try:
            program(frit, *ours())
        except kind:
            return
        raise AssertionError(f"NumPy raises {error!r}, and frit doesn't") from None
    assert_same(program(frit, *ours()), expected, ulps)
    if any(isinstance(x, np.ndarray) for x in inputs):
        assert_same(program(np, *ours()), expected, ulps)


def launches(device, work):
    before = device.stats().launches
    work()
    return device.stats().launches - before


def run_python(source, **options):
    return subprocess.run(
        [sys.executable, "-c", textwrap.dedent(source)], capture_output=True, text=True, timeout=120, **options
    )


def normal(seed, shape, dtype):
    """Normally distributed numbers, which for an integer type are ten times as wide."""
    real, imaginary = np.random.default_rng(seed).normal(size=(2, *np.atleast_1d(shape)))
    kind = np.dtype(dtype).kind
    return (real + 1j * imaginary if kind == "c" else real if kind == "f" else 10 * real).astype(dtype)


def assert_close(found, expected, epsilons, label="", least=0):
    """The same types and shapes, and errors within so many epsilons of the largest element, or of `least`."""
    if isinstance(expected, tuple):
        for ours, theirs in zip(found, expected, strict=True):
            assert_close(ours, theirs, epsilons, label, least)
        return
    found, expected = np.asarray(found.to_numpy() if type(found) is frit.ndarray else found), np.asarray(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape), label
    if expected.dtype.kind in "fc":
        bound = epsilons * np.finfo(expected.dtype).eps * abs(expected).max(initial=least)
        assert abs(found - expected).max(initial=0) <= bound, label
    else:
        assert np.array_equal(found, expected), label
