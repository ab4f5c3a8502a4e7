"""What frit lacks runs in NumPy, is told once, and loses no write."""

import warnings

import frit
import numpy as np
import pytest
from comparing import assert_same


def test_a_missing_function_warns_once_by_its_name_at_the_callers_line(device):
    x = frit.asarray([[2.0, 0], [1, 4]], device=device)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = [frit.linalg.inv(x), np.linalg.inv(x), frit.fft.rfft(x), np.vander(x[0]), frit.vander(x[0])]
    assert [str(each.message).split()[0] for each in caught] == ["numpy.linalg.inv", "numpy.fft.rfft", "numpy.vander"]
    assert {(each.category, each.filename) for each in caught} == {(frit.FallbackWarning, __file__)}
    assert {result.device for result in results} == {device}
    assert_same(results[0], np.linalg.inv(x.to_numpy()))


def test_missing_options_types_and_ufuncs_are_numpys():
    x = frit.asarray([3j, 1, 2])
    for work, name in [
        (lambda xp, x: xp.sort(x), "sort"),
        (lambda xp, x: xp.pad(x, 1, "mean"), "pad"),
        (lambda xp, x: xp.histogram(x.real, weights=x.imag), "histogram"),
        (lambda xp, x: xp.modf(x.real), "modf"),
        (lambda xp, x: xp.subtract.reduce(x), "subtract.reduce"),
        (lambda xp, x: xp.linalg.eigh(xp.diag(x.real)).eigenvalues, "linalg.eigh"),
    ]:
        with pytest.warns(frit.FallbackWarning, match=f"numpy.{name} ran"):
            assert_same(work(frit, x), work(np, x.to_numpy()))
    assert frit.array(["a", "b"]).dtype.kind == "U"
    with pytest.raises(AttributeError, match="'frit' has no attribute 'nonsense'"):
        _ = frit.nonsense


@pytest.mark.filterwarnings("ignore::frit.FallbackWarning")
def test_no_write_is_lost(device):
    def program(xp, x):
        np.putmask(x[::-1], x > 9, [-1])
        np.place(x.T[1], x[:, 1] > 2, [7])
        assert np.ldexp(x, 1, out=x) is x
        np.multiply.at(x[0], [1, 1], 3)
        xp.random.default_rng(0).shuffle(x)
        return x

    start = np.arange(12.0).reshape(3, 4)
    x = frit.asarray(start, device=device)
    earlier = x + 1
    assert_same(program(frit, x), program(np, start.copy()))
    assert_same(earlier, start + 1)

    view = np.rollaxis(x, 1)
    if device.name.startswith("host"):
        view[3, 0] = 99
        assert x[0, 3] == 99
    else:
        with pytest.raises(ValueError, match="read-only"):
            view[3, 0] = 99


def test_a_silent_download_warns_once(device):
    x = frit.ones(2, device=device)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert x.to_numpy().tolist() == x.tolist() == [1, 1]
        assert not caught
        assert np.asarray(x).tolist() == np.array(x).tolist() == [1, 1]
    assert len(caught) == (not device.name.startswith("host"))
