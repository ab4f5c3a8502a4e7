"""What frit lacks runs in NumPy, is told when that is asked for or costs a copy, and loses no write."""

import json
import os
import warnings

import frit
import numpy as np
import pytest
from comparing import assert_same, run_python


def test_a_missing_function_warns_by_its_name_at_the_callers_line(device):
    x = frit.asarray([[2.0, 0], [1, 4]], device=device)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", frit.FallbackWarning)
        results = [frit.linalg.eigvals(x), np.linalg.eigvals(x), frit.unwrap(x), np.vander(x[0])]
    names = ["numpy.linalg.eigvals", "numpy.linalg.eigvals", "numpy.unwrap", "numpy.vander"]
    assert [str(each.message).split()[0] for each in caught] == names
    assert {(each.category, each.filename) for each in caught} == {(frit.FallbackWarning, __file__)}
    assert {result.device for result in results} == {device}
    assert_same(results[0], np.linalg.eigvals(x.to_numpy()))


def test_unless_a_filter_names_the_warning_only_data_that_leaves_a_gpu_is_told(device):
    with warnings.catch_warnings(record=True) as caught:
        warnings.resetwarnings()
        warnings.simplefilter("always")
        frit.linalg.eigvals(frit.eye(2, device=device))
    assert len(caught) == (device != "cpu")


@pytest.mark.filterwarnings("ignore::frit.FallbackWarning")
def test_the_trace_lists_fallbacks(device, tmp_path):
    frit.set_profile(trace := tmp_path / "trace.json")
    frit.vander(frit.ones(4, device=device))
    frit.set_profile(None)
    assert [each["name"] for each in json.loads(trace.read_text()) if each.get("cat") == "fallback"] == ["numpy.vander"]


@pytest.mark.filterwarnings("ignore::frit.FallbackWarning")
def test_a_fallback_on_the_host_copies_nothing_even_if_an_expression_needs_the_array(host):
    frit.eval(x := frit.arange(10.0**5, device=host))
    pending = x + 1
    host.reset_peak()
    before = host.stats()
    assert frit.array_equiv(x[:2], [0, 1])
    assert (host.stats().peak_bytes, host.stats().launches) == (before.live_bytes, before.launches)
    frit.rollaxis(x, 0)[0] = 7
    assert (x[0], pending[0]) == (7, 1)


def test_arrays_on_two_devices_are_refused(device):
    if device == "cpu":
        pytest.skip("it takes a second device")
    with pytest.raises(ValueError, match="to_device"):
        frit.ones(2, device=device) + frit.ones(2, device="host")


def test_missing_options_types_and_ufuncs_are_numpys():
    x = frit.asarray([3j, 1, 2])
    for work, name in [
        (lambda xp, x: xp.sort(x), "sort"),
        (lambda xp, x: xp.pad(x, 1, "mean"), "pad"),
        (lambda xp, x: xp.histogram(x.real, weights=x), "histogram"),
        (lambda xp, x: xp.modf(x.real), "modf"),
        (lambda xp, x: xp.subtract.reduce(x, initial=1), "subtract.reduce"),
        (lambda xp, x: xp.linalg.eig(xp.diag(x.real)).eigenvalues, "linalg.eig"),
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
    x = frit.array(start, device=device)
    earlier = x + 1
    assert_same(program(frit, x), program(np, start.copy()))
    assert_same(earlier, start + 1)

    view = np.rollaxis(x, 1)
    view[3, 0] = 99
    x[1, 3] = 98
    assert (x[0, 3], view[3, 1]) == (99, 98)


@pytest.mark.filterwarnings("ignore::frit.FallbackWarning")
def test_a_view_as_another_type_follows_the_array_and_is_read_only_off_the_host(device):
    x = frit.ones(2, "f4", device=device)
    bits = x.view("u4")
    x[0] = 0
    assert bits.tolist() == [0, 0x3F800000]
    if device == "cpu":
        bits[1] = 0x40000000
        assert x.tolist() == [0, 2]
    else:
        with pytest.raises(ValueError, match="read-only"):
            bits[1] = 0


def test_a_download_that_is_not_asked_for_warns_and_is_a_read_only_copy_that_follows_the_array(device):
    x = frit.ones(2, device=device)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert x.to_numpy().tolist() == x.tolist() == [1, 1]
        assert not caught
        theirs, copied = np.asarray(x), np.array(x)
    x *= 3
    assert (theirs.tolist(), copied.tolist(), copied.flags.writeable) == ([3, 3], [1, 1], True)
    assert (len(caught), theirs.flags.writeable) == ((0, True) if device == "cpu" else (2, False))


def through_an_iterator(x):
    with frit.nditer([x], op_flags=["readwrite"]) as elements:
        for element in elements:
            element[...] = 1


def through_nested_iterators(x):
    rows, columns = frit.nested_iters(x, [[0], [1]], op_flags=["readwrite"])
    for _ in rows:
        for element in columns:
            element[...] = 1


def through_a_filter(x):
    pytest.importorskip("scipy.ndimage").uniform_filter1d(frit.ones_like(x), 3, output=x)


@pytest.mark.filterwarnings("ignore::frit.FallbackWarning")
@pytest.mark.parametrize(
    "write",
    [
        through_an_iterator,
        through_nested_iterators,
        through_a_filter,
        lambda x: through_an_iterator(np.asarray(x)),
        lambda x: frit.add(x, 1, out=np.asarray(x)),
        lambda x: frit.copyto(np.asarray(x)[::-1], 1),
        lambda x: x.view("u4").fill(0x3F800000),
        lambda x: x.view("u4").__setitem__(..., 0x3F800000),
    ],
)
def test_a_write_by_numpy_is_made_or_refused_with_advice(device, write):
    x = frit.zeros((2, 3), "f4", device=device)
    if device != "cpu":
        with pytest.raises(ValueError, match=r'read-only.*to_device\("host"\)') as caught:
            write(x)
        assert str(caught.value).count("to_device") == 1
        assert not x.any()
        x = x.to_device("host")
    write(x)
    assert x.tolist() == [[1] * 3] * 2


@pytest.mark.filterwarnings("ignore::frit.FallbackWarning")
def test_an_array_that_is_read_only_for_another_reason_gets_no_advice(device):
    x = frit.zeros(3, "f4", device=device)
    theirs = np.zeros(3, "f4")
    theirs.flags.writeable = False
    for write in (lambda: frit.copyto(theirs, x), lambda: frit.broadcast_to(x, (2, 3)).fill(1)):
        with pytest.raises(ValueError, match=r"read-only$"):
            write()


def test_the_concatenating_indexers_are_native(device):
    x = frit.asarray([3, -1, 2], device=device)
    for join in [lambda xp, x: xp.r_[0, x, [2.5]], lambda xp, x: xp.c_[x, x > 0, xp.stack([x, x], 1)]]:
        assert_same(join(frit, x), join(np, x.to_numpy()))


@pytest.mark.filterwarnings("ignore::frit.FallbackWarning")
def test_the_concatenating_indexers_leave_other_keys_to_numpy():
    def program(xp, x):
        return xp.r_[1:5], xp.r_[0, [1, 2]], xp.r_[0:1:3j, x], xp.r_["0,2", x, x], xp.c_[[1, 2], [3, 4]], xp.c_[0:3, x]

    assert_same(program(frit, frit.arange(3.0)), program(np, np.arange(3.0)))


def test_a_default_gpu_uploads_a_small_shared_array_again_only_when_it_has_changed(device):
    script = """
        import frit, numpy, warnings
        warnings.simplefilter("error")
        theirs = numpy.ones(5000)
        ours = frit.asarray(theirs)
        assert [(ours[1:] * 2).sum().item() for _ in range(5)] == [9998] * 5
        warnings.simplefilter("ignore")
        theirs[7] = 2
        print((ours[1:] * 2).sum().item())
    """
    assert run_python(script, env={**os.environ, "FRIT_DEVICE": device.name}).stdout == "10000.0\n"
