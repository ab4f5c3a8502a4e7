"""NumPy's functions and methods, each on arrays of many types and shapes."""

import ast
from pathlib import Path

import frit
import numpy as np
import pytest
from comparing import DTYPES, REAL_DTYPES, arrays, assert_agree, assert_same, launches, shapes
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

pytestmark = pytest.mark.usefixtures("both_ways")

FULL = npst.array_shapes(min_dims=1, max_dims=3, max_side=5)
MATRIX = npst.array_shapes(min_dims=2, max_dims=2, min_side=2, max_side=5)
VECTOR = npst.array_shapes(max_dims=1, min_side=2, max_side=20)
FLOATS = [np.dtype("f4"), np.dtype("f8")]
WIDE = [dtype for dtype in DTYPES if dtype != "f2"]
NUMBERS = [np.dtype("i4"), *FLOATS]

# Expressions in `np`, an array `x` and one of its axes `k`, by the types and the shapes that they are tried on.
EXPRESSIONS = {
    (tuple(WIDE), shapes): """
        np.sum(x); x.sum(k, keepdims=True); np.any(x, k); x.all(); np.count_nonzero(x, k); x.cumsum(); np.mean(x, k)
        np.copy(x); x.astype(bool); np.zeros_like(x); np.full_like(x, 3, shape=(2, 1)); np.ravel(x, "F"); x.flatten()
        np.concatenate([x, x != 0], k); np.stack([x, x], -1); np.vstack([x, x]); np.hstack([x, x]); np.dstack([x, x])
        np.append(x, 1); np.tile(x, (2, 1)); np.repeat(x, 2); np.roll(x, 2); np.expand_dims(x, (0, -1)); np.squeeze(x)
        np.atleast_3d(x); np.flip(x); np.nonzero(x); np.argwhere(x); np.where(x, x, 2); np.real(x); x.imag; x.conj()
        np.where([True], x, 2); np.where(x, 0.5, [1])
        np.isin(x, [1, 2]); np.array_equal(x, x); np.isclose(x, 1); np.shape(x); np.size(x); x.tolist(); x.nbytes
        np.broadcast_arrays(x, x[..., None]); np.unique_counts(x)[1].sum()
    """,
    (tuple(REAL_DTYPES), FULL): """
        x.min(k); np.amax(x); np.argmax(x, k, keepdims=True); x.argmin(); np.max(x, initial=1, where=x < 2)
        np.sort(x, k); np.argsort(x, k, stable=True); np.unique(x, True, True, True); np.clip(x, 1, 2); x.clip(max=1)
        np.searchsorted(np.sort(x, None), x, "right"); np.take(x, [0, -1], k); np.take(x, [7, -9], mode="wrap")
        np.take_along_axis(x, np.argsort(x, k), k); np.flatnonzero(x); np.diff(x, 2, k); np.diff(x, prepend=x[..., :1])
        np.swapaxes(x, 0, k); np.moveaxis(x, 0, k); np.roll(x, (1, -2), (k, 0)); np.unstack(x, axis=k); np.tril(x, -1)
        np.pad(x, (1, 2)); np.pad(x, 3, "reflect"); np.pad(x, 2, "wrap"); np.pad(x, 1, "edge"); np.triu(x)
        np.repeat(x, np.arange(x.shape[k]), k); np.cumulative_sum(x, axis=k, include_initial=True); x.item(-1)
        np.lib.stride_tricks.sliding_window_view(x, x.shape[k] // 2 + 1, k); np.union1d(x, x[0]); np.setdiff1d(x, x[0])
        np.intersect1d(x, x[0]); np.column_stack([x, x]); np.select([x > 1, x < 1], [x, x[0]]); x.flat[::2]; list(x)
    """,
    (tuple(NUMBERS), FULL): """
        np.std(x, k); x.var(ddof=1); np.ptp(x, k); np.prod(x[..., :2], -1); np.cumprod(x[..., :2], -1); np.median(x, k)
        np.mean(x, where=x > 0); np.var(x, where=x > 0); np.sum(x, k, "f8", initial=2); np.average(x, k, abs(x) + 1)
        np.quantile(x.astype(float), [0.1, 0.5, 1], k); np.percentile(x.astype(float), 30); np.round(x / 3, 1)
        np.round(x * 7, -1); np.histogram(x, 4); np.histogram(x, [-1, 0, 2], density=True); np.digitize(x, [2, 0, -1])
        np.sinc(x); np.angle(x * 1j); np.nansum(np.sqrt(x), k); np.nanmean(np.sqrt(x)); np.nanstd(np.sqrt(x))
        np.nanmax(np.sqrt(x), k); np.nanargmin(np.sqrt(x)); np.nan_to_num(np.log(x), neginf=-9)
        np.interp(x, [-1, 0, 2], [3, 5, 4]); np.polyval([2, 0, 1], x); np.trapezoid(x, axis=k); np.linalg.norm(x)
        np.linalg.norm(x, 1, k); np.linalg.vector_norm(x, ord=np.inf); np.linalg.norm(x, 3, k, True); np.vdot(x, x)
        np.inner(x, x); np.outer(x, x[0]); np.kron(x, x[0]); np.dot(x, x.mT if x.ndim > 1 else x)
        np.vecdot(x, x, axis=k); np.tensordot(x, x, ([k], [k])); np.unravel_index(np.argmax(x), x.shape)
        np.allclose(x, x + 1e-9)
    """,
    ((*NUMBERS, np.dtype("c16")), MATRIX): """
        x @ x.T; x[0] @ x.T; np.trace(x, 1); np.diag(x, -1); np.diag(x[0], 1); np.rot90(x); np.fliplr(x); np.flipud(x)
        np.cov(x); np.hsplit(x, [1]); np.split(x, 2); np.gradient(x, 0.5); np.linalg.norm(x, 1)
        np.linalg.matrix_norm(x, ord=-np.inf); np.einsum("ij,kj->ik", x, x); np.einsum("ij,ij->j", x, x)
        np.einsum("ji", x); np.einsum("ij,kj,kl", x, x, x); np.einsum("ij->", x)
        np.cross(np.tile(x, 2)[:, :3], [1, 2, 3]); np.var(x, k); np.meshgrid(x[0], x[:, 0])
    """,
    (tuple(NUMBERS), VECTOR): """
        np.convolve(x, x[:2]); np.convolve(x[:4], x, "same"); np.convolve(x, x[:3], "valid"); np.corrcoef(x, x * x)
        np.bincount(abs(x).astype(int), x, 5); np.bincount(x.astype(int)); np.partition(x, 1)[1]
        x[np.argpartition(x, [0, -1])[[0, -1]]]; np.lexsort((x, x > 0)); np.lexsort(np.stack([x % 2, x // 2]))
        np.histogram(x, 3, weights=x); np.histogram(x, [-1, 0, 2], weights=x, density=True); np.histogram2d(x, -x, 3)
        np.histogram2d(x, x % 2, [[-2, 0, 1], 2], weights=x); np.histogramdd([x, x % 2, -x], 2, [(0, 1)] * 3, True)
        np.histogramdd((x, x[::-1]), (2, [-1, 0, 3]))
        np.correlate(x, x[:2] * 1j, "full"); np.correlate(x[:2], x, "same"); np.pad(x, (30, 3), "symmetric")
    """,
}
CASES = [
    pytest.param(dtypes, shape, expression.strip(), id=expression.strip())
    for (dtypes, shape), text in EXPRESSIONS.items()
    for expression in text.strip().replace("\n", ";").split(";")
]


@pytest.mark.parametrize(("dtypes", "shape", "expression"), CASES)
@given(st.data())
def test_a_function_agrees_with_numpy(dtypes, shape, expression, data):
    x = data.draw(arrays(dtypes, shape))
    axis = data.draw(st.integers(-x.ndim, x.ndim - 1)) if x.ndim else None
    assert_agree(lambda xp, x: eval(expression, {"np": xp, "frit": frit, "x": x, "k": axis}), x, ulps=16)


CREATIONS = """
    np.arange(5); np.arange(1, -7, -3, "i1"); np.arange(0.1, 1, 0.3); np.arange(2, dtype="f4"); np.arange(3, 1)
    np.linspace(0, 1, 7); np.linspace(1, 2j, 3, False); np.linspace(0, 9, 4, dtype=int); np.linspace(2, 3, 1)
    np.logspace(0, 2, 3); np.eye(2, 3, 1, bool); np.identity(2); np.full((2, 1), 7); np.full((2, 2), [1.5, 2])
    np.ones((), "c8"); np.zeros([2, 0]); np.indices((2, 3)); np.fromfunction(lambda i, j: i - j, (2, 2))
    np.array([[1, 2.5]], ndmin=3); np.asarray(range(3), "u1"); np.array([np.arange(2), np.ones(2)])
    np.array([np.arange(2)[1], 2.5]); np.zeros(-1); np.array([300], "u1"); np.array([[1], []])
    np.random.default_rng(1).normal(size=3); np.random.RandomState(2).permutation(5)
"""


@pytest.mark.parametrize("expression", [each.strip() for each in CREATIONS.strip().replace("\n", ";").split(";")])
def test_a_new_array_is_numpys(expression):
    assert_agree(lambda xp: eval(expression, {"np": xp}), ulps=2)


def test_functions_that_write():
    def program(xp, x):
        xp.put(x, [0, -1, 4], [20, 21])
        xp.fill_diagonal(x[:, 1:], [30, 31])
        xp.copyto(x[0], 9, where=x[1] > 8)
        xp.put_along_axis(x, xp.argmin(x, 1, keepdims=True), -1, 1)
        x.T.flat[1::5] = 40
        x[2].sort()
        x[3, :2].fill(50)
        xp.sum(x, 0, out=x[1])
        z = x * 1j
        z.real = 2
        z[1:].imag = 0
        return x, z

    assert_agree(program, np.arange(16.0).reshape(4, 4))


def test_numpys_unique_counts_nans_as_one():
    assert_agree(lambda xp, x: xp.unique(x, True, True, True), np.array([np.nan, 2, np.nan, 1, np.nan]))


def test_like_makes_an_array_on_the_models_device(device):
    model = frit.zeros(1, device=device)
    for made in [np.ones(3, like=model), np.asarray([1.0, 1, 1], like=model), np.arange(3.0, like=model) ** 0]:
        assert made.device == device
        assert_same(made, np.ones(3))


def test_numpys_own_functions_fuse(device):
    x = frit.asarray(np.ones((50, 100), "f4"), device=device)
    e = np.exp(x - np.max(x, axis=1, keepdims=True))
    softmax = e / np.sum(e, axis=1, keepdims=True)
    assert frit.explain(softmax).startswith("1 kernel")
    assert launches(device, lambda: frit.eval(softmax)) == 1


def test_fused_random_numbers_take_no_memory(device):
    source = frit.random.Fused(1, device)
    x, y = source.random(10**7, "f4"), source.random(10**7, "f4")
    device.reset_peak()
    before = device.stats().live_bytes
    assert abs(4 * float(frit.mean(x * x + y * y < 1)) - np.pi) < 0.005
    assert device.stats().peak_bytes - before < 10**6
    assert frit.unique(source.integers(1, 7, 999)).tolist() == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    "x", [np.arange(6).reshape(2, 3), np.float32([0.5, 1e9]), np.zeros((0, 2)), np.array(1j), np.eye(40)[::-1]]
)
def test_arrays_print_as_numpys_do(x, host):
    ours = frit.asarray(x, device=host)
    assert (str(ours), "".join(repr(ours).split())) == (str(x), "".join(repr(x).split()))


def test_printing_reads_only_the_edges():
    assert str(frit.arange(10**13)).split()[-1] == "9999999999999]"


def test_everything_public_has_a_docstring_and_the_stubs_list_every_member():
    assert [name for name in frit.__all__ if callable(found := getattr(frit, name)) and not found.__doc__] == []
    classes = ast.parse(Path(frit.__file__).with_name("_frit.pyi").read_text()).body
    members = next(node for node in classes if getattr(node, "name", "") == "ndarray").body
    listed = {getattr(member, "name", None) or member.target.id for member in members}
    assert listed <= set(dir(frit.ndarray))
    assert {name for name in dir(frit.ndarray) if name[0] != "_"} <= listed


@pytest.mark.parametrize("k", [-2, -1, 2, 3, 2**70])
def test_a_diagonal_may_lie_anywhere(k):
    assert_agree(lambda xp: xp.eye(2, 3, k))
    assert frit.tril(frit.ones((2, 3)), k).tolist() == np.tri(2, 3, min(k, 3)).tolist()
    assert frit.triu(frit.ones((2, 3)), -k).tolist() == (1 - np.tri(2, 3, -min(k, 3) - 1)).tolist()


def test_the_sign_of_a_complex_zero_is_positive_zero():
    signs = frit.sign(frit.asarray([complex(-0.0, 0.0), complex(-0.0, -0.0)])).to_numpy()
    assert signs.view("u8").tolist() == [0] * 4


def test_the_rows_of_a_matrix_are_the_points_of_a_histogram():
    points = np.random.default_rng(0).normal(size=(3000, 3))
    options = {"bins": (2, 5, 3), "range": [None, (-1, 2), None], "weights": np.arange(3000)}
    assert_same(frit.histogramdd(frit.array(points), **options), np.histogramdd(points, **options))
