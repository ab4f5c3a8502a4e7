"""Results are views where NumPy's are, and have their axes in NumPy's order in memory."""

import frit
import numpy as np
import pytest
from comparing import arrays, assert_same, memory_order
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

pytestmark = [pytest.mark.filterwarnings("ignore::frit.FallbackWarning"), pytest.mark.usefixtures("both_ways")]

EXPRESSIONS = """
    x + 1; x * y; -x; np.where(x == 0, y, 1); np.add(x, y, order="F"); np.add(x, y, dtype="c16"); np.square(x)
    x.copy(); x.copy("K"); x.copy("A"); np.array(x); np.array(x, order="F", ndmin=4); np.asarray(x, order="C")
    np.asfortranarray(x); np.ascontiguousarray(x); x.astype("c16"); x.astype(x.dtype, "F", copy=False); np.copy(x)
    x.ravel(); x.ravel("K"); x.ravel("A"); x.flatten("F"); x.reshape(-1, order="F"); x.reshape(x.shape[::-1]); x.real
    x.imag; x.real.ravel(); x.view(); x.conj(); np.zeros_like(x); np.full_like(x, 2, order="A")
    np.ones(x.shape, order="F")
    x[[0, 0]]; x[:, [0, -1]]; x[..., [0, 0]]; x[x == 0]; x[np.array(0)]; x[np.int8(0), x.real.argmax() * 0, ...]
    x.sum(0); x.mean(-1, keepdims=True); x.cumsum(1); np.diff(x); np.diff(x, 0); np.sort(x.real); np.roll(x, 1, 0)
    np.concatenate([x, x]); np.stack([x, y], 1); np.pad(x, 1); np.tile(x, 1); np.triu(x); np.nan_to_num(x, copy=False)
    np.clip(x.real, 0, y.real); np.argwhere(x); np.swapaxes(x, 0, 1); np.einsum("i...->...i", x); np.rollaxis(x, 1)
"""


@st.composite
def laid_out(draw, shape):
    """A way to make an array with its axes in any order, and perhaps with gaps or reversed."""
    order, step = draw(st.permutations(range(len(shape)))), draw(st.sampled_from([1, 1, -1, 2]))
    stored = [shape[axis] * (abs(step) if axis == order[-1] else 1) for axis in order]
    values = draw(arrays([np.dtype(code) for code in ("i4", "f8", "c16")], stored))
    return lambda xp: xp.array(values)[..., ::step].transpose(np.argsort(order).tolist())


@pytest.mark.parametrize("expression", [each.strip() for each in EXPRESSIONS.strip().replace("\n", ";").split(";")])
@given(st.data(), npst.array_shapes(min_dims=2, max_dims=3, min_side=2, max_side=4))
def test_a_result_lies_in_memory_as_numpys_does(expression, data, shape):
    makers = data.draw(laid_out(shape)), data.draw(laid_out(shape))

    def run(xp):
        x, y = (make(xp) for make in makers)
        result = eval(expression, {"np": xp, "x": x, "y": y})
        flags = result.flags.c_contiguous, result.flags.f_contiguous, result.flags.writeable
        return result, (memory_order(result), flags, xp.shares_memory(result, x))

    (ours, our_facts), (theirs, their_facts) = run(frit), run(np)
    assert_same(ours, theirs, ulps=8)
    assert our_facts == their_facts


@pytest.mark.parametrize("shape", [(), (3,), (1, 3), (3, 1), (2, 1, 3), (2, 0)])
@pytest.mark.parametrize("order", "CF")
def test_a_new_array_has_numpys_flags(shape, order):
    ours, theirs = (xp.zeros(shape, "f4", order) for xp in (frit, np))
    assert (repr(ours.flags), ours.flags["FNC"], ours.base) == (repr(theirs.flags), theirs.flags["FNC"], None)
    assert ours.strides == theirs.strides or theirs.flags.c_contiguous == theirs.flags.f_contiguous
