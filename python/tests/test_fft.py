"""Fourier transforms, against NumPy's in double and in extended precision."""

import os

import frit
import numpy as np
import pytest
import scipy.fft
from comparing import assert_close, normal

EXAMPLES = int(os.environ.get("FRIT_TEST_EXAMPLES", 40))
# Small radices, their products, primes that are a butterfly and that aren't, and lengths that take several passes.
LENGTHS = [2, 3, 8, 15, 31, 37, 64, 100, 202, 1000, 1024, 4096, 10007, 30030, 65536]


def error(found, exact):
    return float(np.linalg.norm(found - exact) / np.linalg.norm(exact))


def errors(device, length, dtype):
    """frit's and pocketfft's. SciPy's is the one that computes single precision in single precision."""
    if np.finfo(np.longdouble).eps == np.finfo(dtype).eps:
        pytest.skip("this platform has no more precise type")
    x = normal(length, (max(1, 4096 // length), length), dtype)
    exact = np.fft.fft(x.astype(np.clongdouble))
    found = frit.fft.fft(frit.asarray(x, device=device)).to_numpy()
    assert found.dtype == x.dtype
    return error(found, exact), error(scipy.fft.fft(x), exact)


@pytest.mark.parametrize("dtype", ["c8", "c16"])
@pytest.mark.parametrize("length", LENGTHS)
def test_the_error_is_within_the_manuals_bound(device, length, dtype):
    assert errors(device, length, dtype)[0] <= 8 * np.finfo(dtype).eps


@pytest.mark.parametrize("dtype", ["c8", "c16"])
@pytest.mark.parametrize("length", LENGTHS)
def test_the_error_is_within_twice_pocketffts(device, length, dtype):
    ours, theirs = errors(device, length, dtype)
    assert ours <= 2 * theirs


@pytest.mark.parametrize("seed", range(EXAMPLES))
def test_a_random_transform_is_numpys(device, seed):
    rng = np.random.default_rng(seed)
    shape = [int(rng.choice([1, 2, 3, 5, 6, 12, 16, 37, 49, 130])) for _ in range(rng.integers(1, 4))]
    name = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft", "fftn", "ifftn", "rfftn", "irfftn"][seed % 10]
    is_real = name.startswith(("r", "ih")) or rng.random() < 0.3
    x = normal(seed, shape, rng.choice(["f4", "f8", "i4"] if is_real else ["c8", "c16"]))
    axes = [int(axis) for axis in rng.permutation(len(shape))[: rng.integers(1, len(shape) + 1)]]
    lengths = [int(rng.choice([1, 2, 7, 20, 41, 64])) for _ in axes] if rng.random() < 0.5 or 1 in shape else None
    options = (lengths, axes) if name.endswith("n") else (lengths and lengths[0], axes[0])
    norm = [None, "ortho", "forward"][rng.integers(3)]
    turn = (lambda x: x.T.copy().T) if rng.random() < 0.3 else (lambda x: x[::-1])
    found = getattr(frit.fft, name)(turn(frit.asarray(x, device=device)), *options, norm)
    assert_close(found, getattr(np.fft, name)(turn(x), *options, norm), 16)


@pytest.mark.parametrize(("shape", "axis"), [((3, 5000, 3), 1), ((2, 3**9), 1), ((600, 33), 0), ((2**16 + 1,), 0)])
def test_long_real_transforms_and_their_inverses(device, shape, axis):
    x = normal(0, shape, "f4")
    spectrum = frit.fft.rfft(frit.asarray(x, device=device), axis=axis)
    assert_close(spectrum, np.fft.rfft(x, axis=axis), 16)
    assert_close(frit.fft.irfft(spectrum, shape[axis], axis), x, 16)


def test_the_spectrum_of_real_numbers(device):
    x = normal(0, (30, 9, 21), "f8")
    for name, axes in [("fftn", None), ("ifftn", (2, 0)), ("fft2", (0, 1))]:
        found = getattr(frit.fft, name)(frit.asarray(x, device=device), axes=axes)
        assert_close(found, getattr(np.fft, name)(x, axes=axes), 16)


def test_a_gpu_fuses_the_work_before_and_after(device):
    if device.name.startswith("host"):
        pytest.skip("the host's transforms are a library's")
    x, weights = normal(0, (8, 256), "f4"), normal(1, 256, "c8")
    ours = [frit.asarray(each, device=device) for each in (x, weights)]

    def filtered(xp, x, weights):
        return xp.fft.ifft(xp.fft.fft(x + 1) * weights).real * 2

    assert_close(filtered(frit, *ours), filtered(np, x, weights), 16)
    before = device.stats().launches
    frit.eval(filtered(frit, *ours))
    assert device.stats().launches - before == 2


def test_frequencies_shifts_and_empty_batches(device):
    for n in [1, 6, 7]:
        assert frit.fft.fftfreq(n, 0.3, device).tolist() == np.fft.fftfreq(n, 0.3).tolist()
        assert frit.fft.rfftfreq(n, 3, device).tolist() == np.fft.rfftfreq(n, 3).tolist()
    x = np.arange(20).reshape(4, 5)
    assert frit.fft.fftshift(frit.asarray(x, device=device)).tolist() == np.fft.fftshift(x).tolist()
    assert frit.fft.ifftshift(frit.asarray(x, device=device), 1).tolist() == np.fft.ifftshift(x, 1).tolist()
    assert frit.fft.rfft(frit.zeros((0, 8), device=device)).shape == (0, 5)
    assert frit.fft.fft(frit.zeros((2, 0), device=device), 3).tolist() == [[0] * 3] * 2


def test_mistakes_are_numpys():
    for call, kind in [
        (lambda: frit.fft.fft(frit.zeros(0)), ValueError),
        (lambda: frit.fft.irfft(frit.ones(1)), ValueError),
        (lambda: frit.fft.fft(frit.ones(3), norm="none"), ValueError),
        (lambda: frit.fft.fft(frit.ones(3), axis=1), IndexError),
        (lambda: frit.fft.rfft(frit.ones(3) * 1j), TypeError),
    ]:
        with pytest.raises(kind):
            call()
