"""What jitted functions raise and refuse, and what they see of the program around them."""

import importlib.util
import os
import pickle
import signal
import subprocess
import sys
import textwrap
import threading
import traceback
import tracemalloc

import frit
import numpy as np
import pytest

SCALE, TABLE = 2, np.arange(6.0)


def raised(function, *args):
    with pytest.raises(Exception) as caught:
        function(*args)
    return caught.value


def run(script, file, **variables):
    """What a script prints. It is in a file, where the compiler finds its functions."""
    file.write_text(textwrap.dedent(script))
    return subprocess.check_output([sys.executable, file], text=True, timeout=120, env=os.environ | variables)


def copy_shifted(x, y, shift):
    for i in range(len(x)):
        y[i + shift] = x[i]


def custom(x):
    if x[0] >= 0:
        raise KeyError(f"{x[0]:.1f} of {len(x)}", 3)


def asserts(x):
    for value in x:
        assert value < 3, "too large"


def unbound(n):
    for i in range(n):
        last = i
    return last


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (lambda x, i: x[i], (np.arange(9), 9)),
        (lambda x, i: x[i], (np.arange(9), -10)),
        (lambda x, k: x[k], (np.arange(9), np.array([1, 9]))),
        (lambda x, y: x + y, (np.arange(9), np.arange(8))),
        (lambda x, y: x @ y, (np.arange(9), np.arange(8))),
        (lambda x: x.reshape(2, -1), (np.arange(9),)),
        (lambda x: x[:0].max(), (np.arange(9),)),
        (lambda x: 1 if x else 0, (np.arange(9),)),
        (lambda n: np.zeros(n), (-1,)),
        (lambda n: np.zeros((n, n, n)).sum(0), (2**40,)),
        (lambda a, b: a // b, (1, 0)),
        (lambda a, b: a / b, (1.0, 0.0)),
        (lambda a, b: a**b, (10.0, 400)),
        (lambda a, b: a << b, (1, -1)),
        (lambda x: int(x), (np.nan,)),
        (lambda x: int(x), (np.inf,)),
        (lambda x: np.uint8(1) + x, (256,)),
        (lambda x: np.linalg.inv(x), (np.zeros((2, 2)),)),
        (lambda x: np.linalg.inv(x), (np.zeros((9, 9)),)),
        (lambda x: x.fill(1), (np.broadcast_to(1, 9),)),
        (custom, (np.arange(9.0),)),
        (asserts, (np.arange(9),)),
        (unbound, (0,)),
    ],
)
def test_an_error_is_of_the_plain_function_s_kind(function, args):
    kinds = [type(raised(each, *args)) for each in (function, frit.jit(function))]
    assert kinds[0] is kinds[1] or kinds == [ValueError, MemoryError]


def test_the_user_s_own_error_has_its_arguments():
    assert raised(frit.jit(custom), np.arange(9.0)).args == ("0.0 of 9", 3)


@pytest.mark.parametrize("count", [20, 300_000])
def test_a_bad_index_names_its_line_and_leaves_the_writes_before_it(count):
    x, y = np.arange(1.0, count + 1), np.zeros(count)
    error = raised(frit.jit(copy_shifted), x, y, 5)
    line = copy_shifted.__code__.co_firstlineno + 2
    assert str(error) == f"index {count} is out of bounds for axis 0 with size {count} ({__file__}:{line})"
    assert traceback.extract_tb(error.__traceback__)[-2][:3] == (__file__, line, "copy_shifted")
    assert np.array_equal(y, np.concatenate([np.zeros(5), x[:-5]]))


def test_a_bad_index_in_a_prange_is_raised_on_any_device(device):
    @frit.jit
    def gather(x, k, out):
        for i in frit.prange(len(k)):
            out[i] = x[k[i]]

    x, k, out = (
        frit.arange(9.0, device=device),
        frit.zeros(100_000, int, device=device),
        frit.zeros(100_000, device=device),
    )
    k[77_777] = 12
    with pytest.raises(IndexError, match="index 12 is out of bounds for axis 0 with size 9"):
        gather(x, k, out)
    k[77_777] = -1
    gather(x, k, out)
    assert out.sum() == 8


def factorial(n):
    product = 1
    for i in range(2, n + 1):
        product *= i
    return product


def test_python_s_integers_never_wrap():
    assert frit.jit(factorial)(20) == factorial(20)
    for function, n in [
        (factorial, 21),
        (lambda n: n + n, 2**62),
        (lambda n: -n, -(2**63)),
        (lambda n: 3**n, 40),
        (lambda n: 1 << n, 63),
        (lambda n: n, 2**63),
    ]:
        with pytest.raises(OverflowError):
            frit.jit(function)(n)
    assert frit.jit(lambda n: n + n)(np.int64(2**62)) == -(2**63)


def grows(x):
    found = []
    found.append(x)


def has_a_dictionary(x):
    return {x: 1}


def recurs(x):
    return x if x < 1 else recurs(x - 1)


def catches(x):
    try:
        return 1 / x
    except ZeroDivisionError:
        return 0


def has_two_types(x):
    y = np.zeros(9) if x else 0.0
    return y + 1


def yields(x):
    yield x


@pytest.mark.parametrize(
    ("function", "argument", "advice", "line"),
    [
        (grows, 1, "make an array", "found.append(x)"),
        (has_a_dictionary, 1, "use arrays or a named tuple", "return {x: 1}"),
        (recurs, 1, "write a loop", "recurs(x - 1)"),
        (catches, 1, "catch the error outside", "try:"),
        (has_two_types, 1, "give it one type", "y = np.zeros(9) if x else 0.0"),
        (yields, 1, "fill an array", "def yields"),
        (factorial, [1], "pass `np.array", "def factorial"),
        (factorial, threading.Lock(), "pass numbers", "def factorial"),
        (factorial, np.ma.array([1]), "pass `np.asarray", "def factorial"),
        (lambda x: x.upper(), "text", "attributes of a str", "x.upper()"),
    ],
)
def test_a_refusal_shows_the_line_and_says_what_to_write(function, argument, advice, line):
    with pytest.raises(frit.CompileError) as caught:
        frit.jit(function)(argument)
    assert advice in str(caught.value)
    assert line in str(caught.value)


def test_source_that_has_changed_is_refused(tmp_path):
    (path := tmp_path / "edited.py").write_text("def f(x):\n    return x + 1\n")
    spec = importlib.util.spec_from_file_location("edited", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    path.write_text("def f(x):\n    return x + 22\n")
    with pytest.raises(frit.CompileError, match="has changed since it was loaded"):
        frit.jit(module.f)(1)


def helper(x):
    return x + 1


@frit.jit
def reads_globals(i):
    return helper(TABLE[i] * SCALE)


def test_a_global_that_has_changed_is_seen(monkeypatch):
    own = sys.modules[__name__]
    assert reads_globals(2) == 5
    for scale in (3, 4, 0.25):
        monkeypatch.setattr(own, "SCALE", scale)
        assert reads_globals(2) == 2 * scale + 1
    monkeypatch.setattr(own, "TABLE", np.full(9, 8.0))
    assert reads_globals(2) == 3
    TABLE[2] = 16
    assert reads_globals(2) == 5
    monkeypatch.setattr(own, "helper", lambda x: -x)
    assert reads_globals(2) == -4


def test_a_closure_s_variable_that_has_changed_is_seen():
    step = 1
    add = frit.jit(lambda x, y=2, *, z=3: x + y * step + z)
    assert (add(0), add(0, z=0), add(y=1, x=1)) == (5, 2, 5)
    step = 10
    assert add(0) == 23
    with pytest.raises(TypeError, match="missing a required argument"):
        add()


def test_it_is_a_function_to_pickle_and_to_classes():
    class Model:
        double = staticmethod(frit.jit(lambda x: 2 * x))

    assert pickle.loads(pickle.dumps(reads_globals)) is reads_globals
    assert (reads_globals.__name__, Model().double(2)) == ("reads_globals", 4)


def test_arrays_are_used_in_place_and_come_back_as_their_own_kind(host):
    rows = frit.jit(lambda m: (m, m[1], m * 2))
    for m in (np.ones((5, 6)), frit.ones((5, 6), device=host)):
        whole, row, doubled = rows(m)
        row[0] = 7
        assert whole is m
        assert (type(row), type(doubled), m[1, 0], doubled[1, 0]) == (type(m), type(m), 7, 2)


def test_a_pending_array_keeps_its_value_when_a_function_writes_to_its_operand(device, lazy):
    x = frit.arange(9.0, device=device)
    doubled = x * 2
    frit.jit(lambda x: x.fill(1))(x)
    assert (doubled.sum(), x.sum()) == (72, 9)


def test_a_prange_whose_turns_depend_on_each_other_says_so_and_runs_in_order():
    @frit.jit
    def histogram(k, counts):
        for i in frit.prange(len(k)):
            counts[k[i]] += 1

    counts = np.zeros(7, int)
    with pytest.warns(frit.FallbackWarning, match="several turns may update one element"):
        histogram(np.arange(700_000) % 7, counts)
    assert (counts == 100_000).all()


def test_explain_says_how_each_loop_runs():
    @frit.jit
    def both(x, y):
        for i in range(len(x)):
            y[i] = x[i] * 2
        for i in range(1, len(x)):
            y[i] += y[i - 1]
        return np.sort(y)

    first, second, third = both.explain(np.ones(9), np.ones(9)).splitlines()
    assert first.endswith("on threads, and in lanes")
    assert second.endswith("in order: a turn may write what another accesses")
    assert third.endswith("calls sort")
    x = np.ones(9)
    assert "in order" in both.explain(x[1:], x[:-1]).splitlines()[0]


def test_a_parallel_sum_has_the_same_bits_on_any_number_of_threads(tmp_path):
    script = """
        import frit, numpy as np
        @frit.jit
        def total(x):
            s = 0.0
            for i in frit.prange(len(x)):
                s += x[i]
            return s
        print(total(np.random.default_rng(0).standard_normal(1_000_003)).hex())
    """
    assert len({run(script, file=tmp_path / "sum.py", FRIT_THREADS=threads) for threads in "137"}) == 1


def test_arrays_made_in_a_loop_are_freed_as_it_goes(host):
    @frit.jit
    def churn(n):
        x = np.zeros(1 << 16)
        for _ in range(n):
            x = np.roll(np.cumsum(x), 1)
        return x

    churn(1)
    tracemalloc.start()
    host.reset_peak()
    before = host.stats()
    churn(300)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 22
    assert host.stats().peak_bytes < before.peak_bytes + (1 << 22)


def spins(flag):
    turns = 0
    while flag[0] < 9:
        for i in frit.prange(len(flag)):
            while flag[i] == 1:
                turns += 1
        turns ^= 1
    return turns


@pytest.mark.parametrize("flag", [np.zeros(5), np.ones(100_000)], ids=["main code", "threads"])
def test_ctrl_c_stops_an_endless_loop_while_other_threads_run(flag):
    compiled = frit.jit(spins)
    compiled(flag + 9)
    # The timer's thread can run only if the interpreter's lock has been released.
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        compiled(flag)
    assert compiled(flag + 9) == 0


def test_threads_share_a_function_and_a_forked_child_has_it(tmp_path):
    script = """
        import frit, multiprocessing, numpy as np
        from concurrent.futures import ThreadPoolExecutor
        @frit.jit
        def total(x):
            s = 0
            for i in frit.prange(len(x)):
                s += int(x[i])
            return s
        arrays = [np.ones(300_000, code) for code in "bhilfdBHIL"]
        assert set(ThreadPoolExecutor(4).map(total, arrays * 9)) == {300_000}
        print(multiprocessing.get_context("fork").Pool(2).map(total, [*arrays[:1], np.ones(300_000, bool)]))
    """
    assert run(script, file=tmp_path / "threads.py") == "[300000, 300000]\n"


def test_a_function_without_arrays_makes_ours_on_the_default_device(device, tmp_path):
    script = """
        import frit, warnings
        warnings.simplefilter("error")
        @frit.jit
        def squares(n, turns):
            x = frit.zeros(n, int)
            for i in turns(n):
                x[i] = i * i
            return x
        print([(squares(9, turns) + frit.ones(9, int)).sum().item() for turns in (range, frit.prange)])
        print("on the GPU" in squares.explain(9, frit.prange))
    """
    is_gpu = device != frit.Device("host")
    assert run(script, file=tmp_path / "default.py", FRIT_DEVICE=device.name) == f"[213, 213]\n{is_gpu}\n"
