"""Element-wise functions, promotion, and the options and methods of ufuncs."""

import itertools
import operator
import warnings

import frit
import numpy as np
import pytest
from comparing import DTYPES, REAL_DTYPES, arrays, assert_agree, assert_same, launches
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

pytestmark = pytest.mark.usefixtures("both_ways")

UFUNCS = sorted(
    {f.__name__ for f in vars(frit._elementwise).values() if isinstance(f, frit.ufunc) and hasattr(np, f.__name__)}
)
# What NumPy does for complex numbers, and the standard doesn't.
BEYOND = {"exp2", "less", "less_equal", "greater", "greater_equal", "minimum", "maximum", "fmin", "fmax"}
OPERATORS = ["add", "sub", "mul", "truediv", "floordiv", "mod", "and", "or", "xor", "lshift", "rshift"]


def test_every_pair_of_types_is_promoted_as_in_numpy():
    for a, b in itertools.product(DTYPES, [*DTYPES, True, 1, 1.0, 1j]):
        assert frit.result_type(a, b) == np.result_type(a, b), (a, b)


@pytest.mark.parametrize("name", UFUNCS)
def test_each_ufunc_gives_numpys_types_and_values(name):
    for dtype in DTYPES:
        if dtype.kind == "c" and name in BEYOND:
            warnings.simplefilter("ignore", frit.FallbackWarning)
        x, y = np.array([[3, 1, 2, 7], [2, 5, 2, 1]]).astype(dtype)
        x = x / 4 - 1 if dtype.kind == "f" else x / 4 - 0.5j if dtype.kind == "c" else x
        assert_agree(lambda xp, *operands: getattr(xp, name)(*operands), *(x, y)[: getattr(np, name).nin], ulps=8)


@given(
    st.data(), st.sampled_from([*OPERATORS, "eq", "lt"]), npst.mutually_broadcastable_shapes(num_shapes=2, min_side=0)
)
def test_operators_broadcast_and_take_any_operand_on_either_side(data, name, shapes):
    x, y = (data.draw(arrays(REAL_DTYPES, shape)) for shape in shapes.input_shapes)
    apply = getattr(operator, f"__{name}__")
    assert_agree(lambda _, x, y: apply(x, y), x, y)
    for other in [y, y.tolist(), data.draw(st.sampled_from([True, 3, -2, 300, 0.5, np.float32(2), np.int8(3)]))]:
        assert_agree(lambda _, x: (apply(x, other), apply(other, x)), x)  # noqa: B023


@given(arrays(REAL_DTYPES, (2, 3)), arrays(REAL_DTYPES, (3,)), st.sampled_from(OPERATORS))
def test_operators_in_place_keep_the_type_and_show_through_views(x, y, name):
    def program(_, x, y):
        view = x[::-1]
        assert getattr(operator, f"__i{name}__")(view, y) is view
        return x

    assert_agree(program, x, y)


def test_integers_are_compared_exactly():
    signed, unsigned = np.array([-1, 2**63 - 1, 2**53 + 1]), np.array([2**64 - 1, 2**63, 2**53], np.uint64)
    assert_agree(lambda _, a, b: (a < b, b < a, a == b, a >= b, a < 2**63, b > -1, a != 10**30), signed, unsigned)


@given(st.data(), st.sampled_from(REAL_DTYPES), st.sampled_from(UFUNCS))
def test_arithmetic_on_single_elements_gives_the_kernels_bits(data, dtype, name):
    x = frit.asarray(data.draw(npst.arrays(dtype, (2, 6))), device="host")
    function = getattr(frit, name)
    try:
        expected = function(*x[: function.nin]).to_numpy()
        actual = np.array([function(*x[: function.nin, nth]).item() for nth in range(6)], expected.dtype)
    except (TypeError, ValueError):
        return
    np.testing.assert_array_equal(actual, expected)
    assert dtype.kind != "f" or np.array_equal(np.signbit(actual[actual == 0]), np.signbit(expected[actual == 0]))


def test_a_loop_over_elements_launches_nothing(host):
    x = frit.asarray([1.0, 0, 0, 0], device=host)

    def work():
        for i in range(1, 4):
            x[i] = abs(-x[i - 1] * 3 + 1) ** 2 / 2 // 1 if x[i - 1] > 0 else 0
        x[:2] = x[1:3]
        x[0] += 1

    assert launches(host, work) == 0
    assert x.tolist() == [3, 12, 12, 612]


def test_a_scalar_is_a_value_of_its_own():
    x = frit.arange(4)
    total = best = x.sum()
    first = x[0]
    total += 1
    first += 5
    x[0] = 9
    assert (total, best, first, {x[1]: "one"}[1], f"{x[2] / 4:.2f}", "abc"[x[1]]) == (7, 6, 5, "one", "0.50", "b")


def test_options_and_methods_of_ufuncs():
    def program(xp, x, y):
        out, counts = xp.zeros_like(x), xp.zeros_like(y)
        assert xp.add(x, y, out=out) is out
        xp.multiply(x, 2, out=out, where=x > 2)
        xp.sqrt(x[0], out[1])
        xp.add.at(counts, [0, 0, 2], 1.5)
        xp.maximum.at(counts, y.astype(int) % 3, y)
        folds = xp.add.reduce(x), xp.maximum.reduce(x, axis=None, keepdims=True), xp.multiply.accumulate(x, 1)
        return out, counts, *folds, xp.subtract.outer(x, y), xp.add(x, 1, dtype="f4")

    assert_agree(program, np.arange(6.0).reshape(2, 3), np.array([4.0, 2, 7]))
    assert_agree(lambda xp, x: xp.add(x, 0.5, out=x), np.arange(3))
    assert_agree(lambda xp, x: xp.add(x, x, out=x[:2]), np.arange(3))


def test_numpys_arrays_can_be_outputs():
    total = np.ones(3)
    total += frit.arange(3.0)
    assert total.tolist() == [1, 2, 3]


def test_bfloat16_is_rounded_at_each_step_and_leaves_as_float32():
    x, y = frit.asarray([1.0], frit.bfloat16), frit.full(1, 2.0**-9, frit.bfloat16)
    assert (y - ((x + y) - x)).tolist() == [2.0**-9]
    assert ((x * 2).dtype, (x + frit.ones(1, "f2")).dtype, frit.finfo(x).eps) == (frit.bfloat16, np.float32, 2**-7)
    assert_same(x.astype("f4"), x.to_numpy())


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_tanh_far_from_the_origin_is_one_only_if_the_angle_is_known_or_the_distance_infinite(dtype):
    z = np.array([complex(1e6, np.nan), complex(-1e6, np.inf), complex(np.inf, np.nan), complex(1e6, 1)], dtype)
    ours = frit.tanh(frit.asarray(z)).to_numpy()
    np.testing.assert_array_equal(ours.real, [np.nan, np.nan, 1, 1])
    np.testing.assert_array_equal(ours.imag, [np.nan, np.nan, 0, 0])


@pytest.mark.parametrize("name", [name for name in UFUNCS if getattr(np, name).nin == 2])
def test_each_ufunc_folds_as_numpys_does(name):
    def at(f, x):
        f.at(x, [2, 0, 2, 2], x[[1, 1, 3, 0]])
        return x

    methods = [
        lambda f, x: f.reduce(x),
        lambda f, x: f.reduce(x, None, keepdims=True),
        lambda f, x: f.reduce(x[:, :1], -1),
        lambda f, x: f.accumulate(x, 1),
        lambda f, x: f.reduceat(x, [0, 2, 1, 3]),
        lambda f, x: f.reduceat(x, [0, 5], 1).tolist(),
        at,
    ]
    for dtype, method in itertools.product(["?", "i1", "i8", "f4"], methods):
        x = np.array([[3, 1, 2], [2, 1, -1], [1, 0, 2], [4, 2, 1]]).astype(dtype)
        with warnings.catch_warnings(record=True, action="always", category=frit.FallbackWarning) as fallbacks:
            assert_agree(lambda xp, x, method=method: method(getattr(xp, name), x), x, ulps=8)
        ufunc = getattr(np, name)
        is_closed = f"{x.dtype.char * 2}->{x.dtype.char}" in ufunc.types and dtype != "?"
        if is_closed and method is methods[3] and (name, dtype[0]) != ("power", "i"):
            assert not fallbacks or name in ("fmin", "fmax", "heaviside"), dtype
