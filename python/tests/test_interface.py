"""All of NumPy's names are there, and the array type, its scalars and its errors are NumPy's to a program."""

import abc
import collections.abc
import copy
import enum
import functools
import gc
import importlib
import json
import pickle
import weakref

import frit
import numpy as np
import pytest
from comparing import assert_same

pytestmark = pytest.mark.filterwarnings("ignore::frit.FallbackWarning")
on_the_host = pytest.mark.skipif(frit.Device() != "cpu", reason="the default device isn't the host")


@pytest.mark.parametrize("module", ["", ".fft", ".linalg", ".random", ".lib", ".lib.stride_tricks"])
def test_every_public_name_is_there_and_every_function_can_be_pickled(module):
    ours, theirs = (importlib.import_module(package + module) for package in ("frit", "numpy"))
    for name in getattr(theirs, "__all__", ["as_strided", "sliding_window_view"]):
        found = getattr(ours, name)
        assert name in dir(ours)
        if getattr(found, "__module__", "").startswith("frit") and callable(found):
            assert pickle.loads(pickle.dumps(found)) is found
    assert {name for name in dir(np.ndarray) if name[0] != "_"} <= set(dir(frit.ndarray))


def test_the_other_submodules_are_numpys_own():
    for name in ["testing", "typing", "ma", "polynomial.chebyshev", "lib.recfunctions", "random.bit_generator"]:
        assert importlib.import_module(f"frit.{name}") is importlib.import_module(f"numpy.{name}")
    assert np.testing.__spec__.name == "numpy.testing"
    with pytest.raises(ModuleNotFoundError, match=r"frit\.nonsense"):
        importlib.import_module("frit.nonsense")


def test_functions_are_found_in_tables_of_numpys():
    table = {frit.sum: "sum", frit.add: "add", frit.fft.fft: "fft"}
    assert [table[np.sum], table[np.add], table[np.fft.fft]] == ["sum", "add", "fft"]
    assert isinstance(frit.sin, np.ufunc) and isinstance(np.sin, frit.ufunc) and frit.add.identity == 0
    assert pickle.loads(pickle.dumps(frit.add.reduce)) is frit.add.reduce


def test_generators_are_numpys_and_go_on_where_they_were_pickled():
    for make in (lambda xp: xp.random.default_rng(1), lambda xp: xp.random.RandomState(1)):
        ours, theirs = make(frit), make(np)
        assert isinstance(ours, type(theirs)) and isinstance(theirs, type(ours))
        assert_same(ours.standard_normal(3), theirs.standard_normal(3))
        twin = pickle.loads(pickle.dumps(ours))
        assert_same(twin.standard_normal(2), theirs.standard_normal(2))
        assert_same(twin.choice(frit.arange(9), 3, replace=False), theirs.choice(np.arange(9), 3, replace=False))
    source = frit.random.Fused(5)
    source.random(3, "f4")
    assert_same(pickle.loads(pickle.dumps(source)).standard_normal(4), source.standard_normal(4).to_numpy())


def test_isinstance_holds_both_ways():
    ours, theirs = frit.ones(2), np.ones(2)
    assert isinstance(ours, np.ndarray) and isinstance(theirs, frit.ndarray) and issubclass(np.matrix, frit.ndarray)
    assert not isinstance([1], frit.ndarray) and not isinstance(ours, np.matrix | collections.abc.Hashable)
    dispatch = functools.singledispatch(lambda x: "other")
    dispatch.register(frit.ndarray, lambda x: "array")
    assert [dispatch(x) for x in (ours, theirs, 1)] == ["array", "array", "other"]
    assert (frit.ndarray.sum(ours), frit.ndarray.sum(theirs)) == (2, 2)


@on_the_host
def test_a_subclass_is_one_of_numpys_in_the_same_memory():
    class Signal(frit.ndarray, abc.ABC):
        def __new__(cls, values, rate):
            signal = frit.asarray(values).view(cls)
            signal.rate = rate
            return signal

        def __array_finalize__(self, source):
            self.rate = getattr(source, "rate", None)

        def __getitem__(self, key):
            return frit.ndarray.__getitem__(self, key)

    x = frit.arange(4.0)
    signal = Signal(x, 50)
    signal[0] = 9
    assert [(type(y), y.rate) for y in (signal[1:], x + signal, frit.sqrt(signal))] == [(Signal, 50)] * 3
    assert (x[0], type(signal.view(frit.ndarray)), frit.ndarray.__new__(Signal, 3).shape) == (9, np.ndarray, (3,))


@on_the_host
def test_scalars_are_numpys():
    x = frit.array([1.5, 2.5], "f4")
    scalars = [x[0], x.sum(), x.argmax(), x @ x, frit.sin(0.5), next(iter(x)), (x * 1j)[1], frit.array(2) + 1]
    assert [
        type(each).__name__ for each in scalars
    ] == "float32 float32 int64 float32 float64 float32 complex64 int64".split()  # noqa: SIM905
    assert (x > 0).all() is np.True_ and json.dumps(x.astype(float).mean()) == "2.0"
    frit.eval(x.sum(), np.ones(2))
    assert frit.explain(x.sum()) == "0 kernels"


def test_a_scalar_on_a_gpu_passes_for_numpys_or_says_what_to_do(device):
    total = frit.ones(2, device=device).sum()
    assert isinstance(total, float) and not isinstance(total, np.ndarray)
    assert [7] * frit.ones(2, int, device=device).sum() == [7, 7]
    if device != "cpu":
        with pytest.raises(TypeError, match=r"\.item\(\)"):
            json.dumps(total)


class Holder:
    """A program's own container, whose `__array__` gives one of frit's."""

    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values


def statements(text):
    return [line.strip() for line in text.strip().splitlines()]


# Each gives `r`, or raises.
PROGRAMS = statements("""
    r = np.ndarray((2, 3), "f4"); r[...] = 1; r.shape = 3, -1
    x = np.arange(6); view = x[:]; x.shape = 2, 3; view[1] = 9; r = x, view
    x = np.arange(6).reshape(2, 3).T; x.shape = 6
    r = np.arange(4); r.resize(2, 3); r[1, 2] = 5; r = r, r.flags.owndata
    x = np.arange(4); view = x[1:]; x.resize(8)
    r = np.zeros(2); r.setflags(write=False); r.setflags(write=True); r[0] = 1
    x = np.zeros(2); x.flags.writeable = False; x[:].setflags(write=True)
    x = np.arange(6).reshape(2, 3).T; x.flat[x.ravel() > 3] = -1; x.flat[1] = 7; r = x, x.flat[[0, 5]], list(x.flat)
    r = np.array([1, 256], ">u2").tobytes(), np.array([1], "u2").astype(">u2").tobytes(), np.ones(1, ">f4").dtype.str
    r = np.zeros(1, np.dtype(float, metadata={"unit": "m"})).dtype.metadata["unit"]
    r = np.abs(np.array([3 + 4j]), dtype=float)
    r = np.add(np.ones(2, "i1"), 1, dtype="f4"), np.sqrt(np.ones(1), dtype="f2")
    np.add(np.ones(2), 0.5, dtype=np.int32)
    np.add(np.ones(2), np.ones(2, "f4"), casting="no")
    np.add(np.ones(2), 3, casting="equiv")
    r = np.zeros(2, int); np.add(np.ones(2), 0.5, out=r, casting="unsafe", where=np.array([True, False]))
    np.add(np.ones(2), 1, out=np.ones(2), where=np.array([1, 0]))
    r = np.zeros(()); np.sum(np.array([2**24, 1, 1], "f4"), out=r)
    r = np.signbit(np.sum(np.array([-0.0]), initial=-0.0)), np.eye(2).T.ravel().flags.owndata
    np.sum(np.ones(3), where=np.ones((2, 3), bool))
    np.sum(np.ones((2, 2)), axis=[0, 1])
    np.var(np.ones(3), ddof=1, correction=1)
    r = np.sum(np.ones((2, 2)), keepdims=np._NoValue), np.mean(np.arange(4), dtype=int)
    np.sort(np.ones(2), kind="bogus")
    np.partition(np.ones(2), 2)
    np.zeros(2, order="K")
    np.concatenate([np.ones(2)], dtype=int)
    np.copyto(np.zeros(2, int), 1.5)
    np.roll(np.ones(2), 1, out=np.ones(2))
    np.pad(np.ones(2), 1, "edge", constant_values=1)
    np.einsum("i,i", np.ones(2), np.ones(2), dtype=int)
    np.zeros(2, "u1")[:] = [300, 1]
    np.zeros(2, int)[0] = np.float64("nan")
    np.zeros(2)[0] = [1, 2]
    np.array([2, 3]) ** np.array([-1, 2])
    np.zeros((0, 2))[:, np.array(2)]
    +np.ones(2, bool)
    r = np.array([200], "u1") + Level.HIGH, np.arange(2) == None, np.array([1j]) < np.array([2j]), np.ones(1, bool) ** 2
    r = np.zeros(1, "f4") + np.finfo(float).tiny, np.ones(1, "i1") + np.finfo("f4").eps, np.iinfo("i1").max
    r = np.isin(np.array([2**63 - 1, -1, 5]), np.array([2**63 - 2, 2**64 - 1, 5], "u8"))
    r = np.interp([0.5, 1, 1.5, np.nan], [0, 1, 2], [1, np.inf, 3]), np.interp([0.5], [0, 1], [np.inf, np.inf])
    r = np.nanvar(np.array([[1, np.nan], [1, 3]]), axis=1, ddof=2), np.nanargmax(np.array([np.nan, -np.inf]))
    r = np.convolve(np.array([1.0, 2, 3]), np.array([np.nan, 1]))
    x = np.arange(4, dtype="f4"); r = np.select([x > 1], [x]), np.percentile(x, [25, 50]), np.histogram(x / 7, 3)
    r = np.linspace(np.float32(0), 1, 3), np.arange(np.float32(2)), np.clip(np.ones(1, bool), 0, np.ones(1, "u8"))
    r = np.asarray(Holder(np.arange(3))), np.sum(Holder(np.arange(3))), np.ones(3) + Holder(np.arange(3))
    r = list(reversed(np.arange(3))), copy.deepcopy(np.eye(2, 3).T).flags.f_contiguous, 2 in np.arange(3)
    with np.errstate(divide="raise"): np.ones(2) / 0
    with numpy.errstate(over="raise"): np.exp(np.full(2, 1e3))
    with np.errstate(invalid="raise"): x = np.zeros(2); x /= x
    with np.errstate(invalid="raise"): np.full(2, np.nan).astype(int)
    with np.errstate(all="raise"): r = np.arange(3.0) / 2, np.ones(3).sum()
""")


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_program_gives_numpys_result_or_its_error(program):
    def run(xp):
        level = enum.IntEnum("Level", {"HIGH": 100})
        exec(program, names := {"np": xp, "numpy": np, "copy": copy, "Holder": Holder, "Level": level})
        return names["r"]

    try:
        expected = run(np)
    except (TypeError, ValueError, IndexError, ArithmeticError, AttributeError) as error:
        with pytest.raises(type(error)):
            run(frit)
        return
    ours = run(frit)
    for mine, other in zip(*((ours, expected) if type(expected) is tuple else ([ours], [expected])), strict=True):
        if isinstance(other, np.generic) and type(mine) is not frit.ndarray:
            assert (type(mine), mine) == (type(other), other)
        else:
            assert_same(mine, other, ulps=2)


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("np.mean(x[:0])", "empty slice"),
        ("np.nanmean(x, 1)", "empty slice"),
        ("np.nanmax(x, 1)", "All-NaN"),
        ("np.var(x, ddof=4)", "freedom"),
        ("(x * 1j).astype(float)", "imaginary part"),
    ],
)
def test_numpys_warnings_about_a_call_are_given(host, expression, words):
    with pytest.warns(RuntimeWarning, match=words):
        eval(expression, {"np": frit, "x": frit.array([[np.nan, np.nan], [1, 2]], device=host)})


def test_a_new_array_keeps_nothing_of_a_dead_one():
    x = frit.arange(3.0)
    for count in (1, 1000):
        dead = [x + 1 for _ in range(count)]
        references = [weakref.ref(each) for each in dead]
        dead[0].flags.writeable = False
        del dead
        new = [x * n for n in range(count)]
        gc.collect()
        assert not any(reference() is not None for reference in references)
        assert all(each.flags.writeable and weakref.getweakrefcount(each) == 0 for each in new)
        assert new[-1].tolist() == [0, count - 1, 2 * (count - 1)]


def test_the_iterator_type_stands_for_numpys():
    iterator = frit.nditer(frit.arange(3), flags=["c_index"])
    assert type(iterator) is np.nditer and isinstance(iterator, frit.nditer) and not isinstance([], frit.nditer)
    assert frit.nditer == np.nditer and issubclass(np.nditer, frit.nditer) and frit.nditer.close is np.nditer.close
    assert [int(element) for element in iterator] == [0, 1, 2]
