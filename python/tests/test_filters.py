"""`frit.ndimage`, `frit.signal` and `frit.special`, against SciPy's."""

import os
import pickle

import frit
import mpmath
import numpy as np
import pytest
from comparing import assert_close, launches, normal
from scipy import ndimage, signal, special

EXAMPLES = int(os.environ.get("FRIT_TEST_EXAMPLES", 40))
MODES = ["reflect", "constant", "nearest", "mirror", "wrap"]


def image(rng, dtypes):
    shape = [int(rng.choice([1, 4, 9, 23])) for _ in range(rng.integers(1, 4))]
    return (rng.random(shape) * 100).astype(rng.choice(dtypes))


@pytest.mark.parametrize("seed", range(EXAMPLES))
def test_a_random_filter_is_scipys(device, seed):
    rng = np.random.default_rng(seed)
    x = image(rng, ["u1", "i2", "f4", "f8"])
    sizes = rng.integers(1, 5, x.ndim).tolist()
    origin = [int(rng.integers(-(size // 2), (size + 1) // 2)) for size in sizes]
    footprint = rng.random(sizes) < 0.7
    footprint.flat[0] = True
    axis = int(rng.integers(x.ndim))
    name, arguments, options = [
        ("gaussian_filter", [rng.random(x.ndim) * 1.5], {}),
        ("gaussian_filter1d", [1.3, axis, int(rng.integers(3)), "f8"], {}),
        ("uniform_filter", [sizes], {"origin": origin, "output": "f8"}),
        ("uniform_filter1d", [int(rng.choice([4, 30, 75])), axis], {"output": "f4"}),
        ("sobel", [axis], {}),
        ("laplace", [], {}),
        ("median_filter", [sizes], {"origin": origin}),
        ("percentile_filter", [30], {"footprint": footprint}),
        ("minimum_filter", [sizes], {"origin": origin}),
        ("maximum_filter", [], {"footprint": footprint}),
        ("maximum_filter1d", [int(rng.choice([2, 26, 300])), axis], {}),
        ("convolve", [rng.normal(size=sizes) * footprint], {"origin": origin}),
        ("convolve1d", [rng.normal(size=sizes[0]), axis], {"origin": origin[0]}),
    ][seed % 13]
    options |= {"mode": str(rng.choice(MODES)), "cval": 7.0}
    found = getattr(frit.ndimage, name)(frit.asarray(x, device=device), *arguments, **options)
    expected = getattr(ndimage, name)(x, *arguments, **options)
    assert_close(found, expected, 0 if expected.dtype.kind != "f" else 256, name, least=100)


def test_large_windows(device):
    x = normal(0, (40, 50), "f4")
    ours = frit.asarray(x, device=device)
    assert_close(frit.ndimage.median_filter(ours, (9, 11)), ndimage.median_filter(x, (9, 11)), 0)
    ring = np.hypot(*np.ogrid[-7:8, -7:8]).round() % 2 == 1
    assert_close(frit.ndimage.rank_filter(ours, -3, None, ring), ndimage.rank_filter(x, -3, None, ring), 0)
    assert_close(frit.ndimage.gaussian_filter(ours, (0, 20)), ndimage.gaussian_filter(x, (0, 20)), 16)


def test_a_median_counts_nan_as_the_greatest():
    x = frit.array([1, np.nan, 2, np.nan, np.inf, 0, np.inf])
    assert str(frit.ndimage.median_filter(x, 3).tolist()) == "[1.0, 2.0, nan, inf, inf, inf, inf]"


def test_a_filter_fuses_and_writes_to_its_output():
    x = normal(0, (300, 300), "f4")
    ours = frit.array(x)
    assert launches(frit.Device(), lambda: frit.eval(abs(frit.ndimage.laplace(ours)) > 1)) == 1
    theirs = np.empty(x.shape)
    assert frit.ndimage.uniform_filter(ours, output=theirs) is theirs
    assert frit.ndimage.uniform_filter(ours, output=ours) is ours
    assert_close(ours, ndimage.uniform_filter(x), 16)
    assert_close(theirs.astype("f4"), ndimage.uniform_filter(x), 16)
    assert pickle.loads(pickle.dumps([frit.ndimage.median_filter, frit.special.expit]))[1] is frit.special.expit


@pytest.mark.parametrize("mode", [*MODES, "grid-constant", "grid-wrap"])
@pytest.mark.parametrize("order", [0, 1])
def test_map_coordinates(device, mode, order):
    rng = np.random.default_rng(order)
    x = (rng.random((5, 8)) * 100).astype("u1" if mode == "nearest" else "f8")
    points = np.concatenate([rng.uniform(-20, 25, (2, 200)), rng.integers(-40, 50, (2, 400)) / 2], 1)
    found = frit.ndimage.map_coordinates(frit.asarray(x, device=device), points, order=order, mode=mode, cval=-3)
    assert_close(found, ndimage.map_coordinates(x, points, order=order, mode=mode, cval=-3), 64)


@pytest.mark.parametrize("seed", range(EXAMPLES // 2))
def test_a_random_convolution_is_scipys(device, seed):
    rng = np.random.default_rng(seed)
    name = ["convolve", "correlate", "fftconvolve", "convolve2d", "correlate2d"][seed % 5]
    rank = 2 if name.endswith("2d") else rng.integers(1, 4)
    small = rng.integers(2, [0, 200, 15, 5][rank], rank)
    dtype = rng.choice(["f4", "f8", "c16", "i8"])
    x, y = normal(0, small + rng.integers(0, 20, rank), dtype), normal(1, small, dtype)
    options = {"mode": str(rng.choice(["full", "same", "valid"]))}
    if name.endswith("2d"):
        options |= {"boundary": str(rng.choice(["fill", "wrap", "symm"])), "fillvalue": 2}
    else:
        x, y = (x, y) if rng.random() < 0.7 else (y, x)
        options |= {} if name == "fftconvolve" else {"method": str(rng.choice(["auto", "direct", "fft"]))}
    found = getattr(frit.signal, name)(frit.asarray(x, device=device), y, **options)
    assert_close(found, getattr(signal, name)(x, y, **options), 64, name)


def test_batches_and_infinities_in_long_convolutions(device):
    x, y = normal(0, (3, 5000), "f8"), normal(1, (3, 900), "f8")
    found = frit.signal.fftconvolve(frit.asarray(x, device=device), y, "same", axes=1)
    assert_close(found, signal.fftconvolve(x, y, "same", axes=1), 64)
    x[0, 0] = np.inf
    assert frit.isfinite(frit.signal.convolve(frit.asarray(x[0], device=device), y[0])).sum() == 4999


def test_mistakes_name_their_causes():
    x = frit.ones((4, 4))
    for call, cause in [
        (lambda: frit.ndimage.gaussian_filter(x, [1, 2, 3]), "one element for each of 2 axes"),
        (lambda: frit.ndimage.uniform_filter(x, mode="edge"), "mode not supported"),
        (lambda: frit.ndimage.median_filter(x), "no footprint or filter size"),
        (lambda: frit.ndimage.correlate1d(x, [1, 2], origin=3), "invalid origin"),
        (lambda: frit.ndimage.map_coordinates(x, [[0], [0]]), "pass order=1"),
        (lambda: frit.signal.convolve(x, frit.ones((5, 2)), "valid"), "don't fit"),
        (lambda: frit.signal.convolve(x, [1]), "as many axes"),
    ]:
        with pytest.raises((RuntimeError, ValueError), match=cause):
            call()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_erfinv_and_gammaln_keep_their_bounds(dtype):
    rng = np.random.default_rng(0)
    count, info = 10 * EXAMPLES, np.finfo(dtype)
    tiny = np.exp(rng.uniform(np.log(info.tiny), 0, count))
    near = np.exp(rng.uniform(np.log(info.epsneg), 0, count))
    for ours, exact, points, least in [
        (frit.special.erfinv, mpmath.erfinv, [rng.uniform(-1, 1, count), tiny, 1 - near], 0),
        (frit.special.gammaln, mpmath.loggamma, [rng.uniform(0, 12, count), tiny, 1e-3 / tiny, 1 + near, 2 - near], 0),
        (frit.special.gammaln, mpmath.loggamma, [rng.uniform(-30, 0, count), -tiny], 4),
    ]:
        x = np.concatenate(points).astype(dtype)
        with mpmath.workprec(120):
            truths = [exact(float(each)).real for each in x]
            errors = [float(found - truth) for found, truth in zip(ours(frit.array(x)).tolist(), truths, strict=True)]
        steps = np.spacing(np.maximum(abs(np.array(truths, dtype)), least).astype(dtype))
        assert (abs(np.array(errors)) / steps).max() <= 8, ours
    edges = frit.array([-np.inf, -2, -1, -0.0, 0, 1, 2, np.inf, np.nan], dtype)
    assert str(frit.special.erfinv(edges).tolist()) == "[nan, nan, -inf, -0.0, 0.0, inf, nan, nan, nan]"
    assert str(abs(frit.special.gammaln(edges)).tolist()) == "[inf, inf, inf, inf, inf, 0.0, 0.0, inf, nan]"


def test_the_composed_special_functions(device):
    x = normal(0, (5, 6), "f8") * 9
    x[0], x[1, 0], x[2, :2], x[3, 0] = -np.inf, 900, np.inf, np.nan
    for name, options in [
        ("expit", {}),
        ("ndtr", {}),
        ("softmax", {"axis": 1}),
        ("logsumexp", {"axis": 1}),
        ("logsumexp", {"axis": 0, "keepdims": True}),
    ]:
        found = getattr(frit.special, name)(frit.asarray(x, device=device), **options).to_numpy()
        np.testing.assert_allclose(found, getattr(special, name)(x, **options), 1e-13)
    options = {"b": [1, -2, 0, 1, 1, 1], "return_sign": True}
    assert_close(
        frit.special.logsumexp(frit.asarray(x[4], device=device), **options), special.logsumexp(x[4], **options), 8
    )
    assert frit.special.logsumexp([0, -50]) == pytest.approx(np.exp(-50), abs=0)
