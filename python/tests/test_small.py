"""Small work on the host runs at once, and gives the bits of the lazy path."""

import sys
import threading
import warnings

import frit
import numpy as np
import pytest
from comparing import DTYPES, assert_agree, assert_same, launches, memory_order

pytestmark = pytest.mark.skipif(frit.Device() != "cpu", reason="the default device isn't the host")

EXPRESSIONS = """
    x + y; x * 2; 3 - x; x / y; x**2; x**-1.5; 2**x; x // y; x % 3; x < y; x == 1; -x; abs(x); np.sqrt(x)
    np.exp(x) * 0.1; np.sin(x[0]); np.tanh(x.T); np.maximum(x, y[::-1]); np.where(x == y, x, 7); x[1, 2] * y
    np.cos(x[0, 1]); x + x[:, :1]; x.sum(); x.mean(0); x.prod(-1); x.var(); x.max(1); x.argmin(); np.cumsum(x, 1)
    np.linalg.norm(x); x @ y.T; x[0] @ y[1]; np.outer(x, y[0]); np.cross(x[0, :3], y[1, 1:4]); np.concatenate([x, y])
    np.stack([x, y], 1); np.roll(x, 1); np.diff(x); x.astype("f4"); np.clip(x, 0, 1); np.zeros_like(x)
    np.array([x[0], y[1]]); x[[2, 0]]; x[x == y]; x[:, [1, 1]]; np.sort(x)
"""
# A call on larger arrays gets its shortcut the fifth time, and takes it in the rest of these.
CALLS = 8


def operands(dtype, seed):
    real, imag = np.random.default_rng(seed).normal(size=(2, 2, 3, 4)) * 5
    return [frit.array(part) for part in (real + 1j * imag if dtype.kind == "c" else real).astype(dtype)]


def outcome(expression, x, y):
    try:
        result = frit.to_numpy(frit.asarray(eval(expression, {"np": frit, "x": x, "y": y})))
    except (TypeError, ValueError, OverflowError) as error:
        return type(error)
    # The sign and payload of a NaN are unspecified.
    canonical = np.where(result != result, np.nan, result) if result.dtype.kind in "fc" else result
    return result.dtype, result.shape, canonical.tobytes()


@pytest.mark.filterwarnings("ignore::frit.FallbackWarning", "ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_call_that_runs_at_once_has_the_bits_of_the_lazy_path(dtype, request):
    def outcomes():
        expressions = EXPRESSIONS.strip().replace("\n", ";").split(";")
        return {(text, seed): outcome(text.strip(), *operands(dtype, seed)) for seed in (0, 1) for text in expressions}

    at_once = outcomes()
    request.getfixturevalue("lazy")
    assert at_once == outcomes()


@pytest.mark.filterwarnings("ignore::frit.FallbackWarning")
@pytest.mark.parametrize("view", [np.s_[:], np.s_[::2, ::-1], np.s_[1:, 3:]], ids=str)
def test_a_lazy_call_that_has_come_before_gives_what_its_implementation_does(view):
    def both(seed):
        x, y = np.random.default_rng(seed).integers(-5, 6, (2, 60, 90)).astype("f4")
        return frit.array(x)[view], frit.array(y)[view], x[view], y[view]

    for text in [
        *EXPRESSIONS.strip().replace("\n", ";").split(";"),
        "np.zeros((50, 50), order='F')",
        "x.copy('F')",
        "np.copy(np.broadcast_to(x[0], x.shape))",
    ]:
        for seed in range(CALLS):
            x, y, *theirs = both(seed)
            ours = eval(text.strip(), {"np": frit, "x": x, "y": y})
            expected = eval(text.strip(), dict(zip(["np", "x", "y"], [np, *theirs], strict=True)))
            x[...] = 0
            assert_same(ours, expected, ulps=16)
            assert memory_order(ours) == memory_order(expected), text
            if ours.ndim:
                ours[...] = 1


def test_a_small_result_is_ready_and_a_large_one_is_pending():
    assert frit.explain(frit.sin(frit.ones(512)) * 2) == frit.explain(frit.cumsum(frit.ones(2048))) == "0 kernels"
    assert frit.explain(frit.sin(frit.ones(513)) * 2).startswith("1 kernel")
    assert frit.explain(frit.cumsum(frit.ones(2049))) != "0 kernels"


def test_a_loop_that_keeps_reading_runs_at_once_until_a_long_chain_comes():
    x = frit.ones(1000)
    assert [(x * turn).sum() for turn in range(300)] == [1000 * turn for turn in range(300)]
    assert frit.explain(x + 1) == "0 kernels"
    for _ in range(12):
        x = x + 1
    assert x.sum() == 13000
    assert frit.explain(x + 1).startswith("1 kernel")


KEYS = """
    i; j; (i, j); (i, 2); (-1, i); (i[:, None], j); (j[::-1], j, -j); (i.reshape(2, 3), 1); (0, 1, j); (i[:0], 99)
    (i.reshape(2, 3).T, 1); (i[:0], j[:0]); (i + 6, j); (i, j[:5]); (i, j, j, j); (i[:, None, None], j[:, None], i)
    (ALL, i); (ALL, i, j); (ALL, ALL, i.reshape(3, 2)); (ALL, i[:0]); (ALL, i + 6); mask; mask[0]; mask[:3]
"""


@pytest.mark.parametrize("key", KEYS.strip().replace("\n    ", "; ").split("; "))
def test_arrays_in_a_key_pick_and_write_as_in_numpy(key):
    def program(xp, x, side):
        i, j = xp.array([0, 3, -1, 3, 2, -7]), xp.array([1, 1, 6, -2, 0, 4])
        chosen = eval(key, {"ALL": slice(None), "i": i, "j": j, "mask": xp.eye(7, dtype=bool)})
        x = (x + 1)[:7, :7] if side < 100 else x[:7, :7] + 1
        picked = x[chosen]
        x[chosen] += picked * 2
        once = x.copy()
        x[chosen] = 5
        x[chosen] = xp.arange(picked.shape[-1], dtype=x.dtype)
        return picked, memory_order(picked), once, x

    for side, dtype in [(7, "f8"), (15, "i2"), (200, "f4"), (1500, "f4")]:
        theirs = np.arange(64 * side, dtype=dtype).reshape(8, 8, side)
        try:
            expected = program(np, theirs, side)
        except IndexError:
            with pytest.raises(IndexError):
                program(frit, frit.array(theirs), side)
        else:
            assert_same(program(frit, frit.array(theirs), side), expected)


def test_other_numbers_compile_nothing(host):
    def step(x, rate):
        return (x * rate + int(rate)).sum() / rate

    x = frit.arange(5.0)
    step(x, 0.5)
    before = host.stats()
    assert [step(x, rate) for rate in (1.0, 2.0, 4.0)] == [15, 15, 15]
    assert (host.stats().plans, host.stats().compiles) == (before.plans, before.compiles)


def test_numpys_floats_are_operands_unless_their_values_are_needed():
    def program(xp, x):
        results = []
        for t in [*np.linspace(-2, 2, 5), np.float32(0.25), np.float16(3), np.float64("nan")]:
            results += [xp.clip(x, t, 1), xp.clip(t, -1, 1), xp.where(x > 0, t, x), xp.full(2, t), xp.asarray(t), t * x]
            results += [xp.linspace(0, t, 3), xp.pad(x, 1, constant_values=t), xp.isclose(x, 1, atol=abs(t)), xp.sum(t)]
            results += [xp.quantile(x, np.float64(0.25)), xp.arange(np.float64(len(results)) / 20), xp.stack([t, t])]
        return results

    x = np.arange(-1, 3, dtype="f4")
    with warnings.catch_warnings(action="ignore"):
        for ours, theirs in zip(program(frit, frit.array(x)), program(np, x), strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)


def python_calls(work):
    """The functions of the package that Python runs for some work."""
    names = []

    def note(frame, event, _):
        if event == "call" and frame.f_globals["__name__"].startswith("frit"):
            names.append(frame.f_code.co_name)

    sys.setprofile(note)
    try:
        work()
    finally:
        sys.setprofile(None)
    return names


def with_floats(xp, x, t):
    results = [xp.clip(x, t, 1), xp.append(x, t), xp.dot(x, [t, 1, -t, 2.0]), xp.searchsorted(x, t), xp.full_like(x, t)]
    results += [xp.hstack([t, x]), xp.max([t, 0.0]), xp.isclose(x, t), xp.digitize(t, x), xp.diag([t, 1.0])]
    return [*results, xp.array([t, 1], float), xp.array([[t], [2]], dtype="f4")]


@pytest.mark.filterwarnings("ignore::frit.FallbackWarning")
@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "i8", "i1"])
def test_pythons_floats_keep_their_rules_of_promotion(dtype):
    def program(xp, t):
        x = xp.arange(-1, 3, dtype=dtype)
        return with_floats(xp, x, t), xp.power([-np.inf, 4.0], t), xp.full(2, t, dtype), xp.array([t], dtype)

    for t in [0.5, -2.0, 1.0, -0.0, 1.5]:
        assert_same(program(frit, t), program(np, t))
        assert type(frit.imag(t)) is type(frit.real(t)) is float


def test_other_floats_need_no_python():
    x = frit.arange(-1.0, 3.0)
    with_floats(frit, x, 0.3), x**0.3
    assert python_calls(lambda: [(with_floats(frit, x, t), x**t) for t in (0.7, -1.1, 2.9)]) == []


def test_a_rare_case_is_found_after_the_usual_one_has_made_a_shortcut():
    def usual(x):
        return frit.nanmean(x), frit.nanargmax(x), frit.average(x, weights=x), frit.digitize(1.5, x)

    x = frit.array([1.0, 3.0])
    assert usual(x) == (2, 1, 2.5, 1)
    assert python_calls(lambda: usual(x)) == []
    assert frit.digitize(3.5, frit.array([3.0, 1.0])) == 0
    with pytest.warns(RuntimeWarning, match="Mean of empty slice"):
        assert np.isnan(frit.nanmean(x * np.nan))
    with pytest.raises(ValueError, match="All-NaN"):
        frit.nanargmax(x * np.nan)
    with pytest.raises(ZeroDivisionError):
        frit.average(x, weights=frit.array([1.0, -1.0]))


def test_little_work_on_a_large_array_runs_at_once_and_sees_its_writes():
    def looks(xp, table, t):
        line = table.ravel()
        return xp.searchsorted(line, t), line.sum(), table.trace(), table @ table[0], xp.interp(t, line, line)

    theirs = np.arange(3600.0).reshape(60, 60)
    ours = frit.array(theirs)
    for turn in range(CALLS):
        assert_same(looks(frit, ours, 100.5 * turn), looks(np, theirs, 100.5 * turn))
        assert frit.explain(ours.mean(1)).startswith("1 kernel")
        ours[0, 0] = theirs[0, 0] = -turn
    assert python_calls(lambda: looks(frit, ours, 7.0)) == []


def test_a_function_gives_the_same_bits_however_often_it_has_been_called():
    rng = np.random.default_rng(0)
    for rows, columns in [(50, 50), (37, 701), (700, 41), (300, 300)]:
        a, v = frit.array(rng.normal(size=(rows, columns))), frit.array(rng.normal(size=columns))
        calls = [
            (frit.tanh(a @ v / 9).sum(), frit.exp(a.mean(1)).sum(), a.std(), (a[[0, 5]] * v).sum())
            for _ in range(CALLS)
        ]
        assert calls[1:] == calls[:-1]


def test_writes_to_a_few_elements_keep_the_number_rules():
    x = frit.zeros((2, 2), "i2")
    x[:, [1, 0]] = frit.array([1e30, np.nan])
    assert x.tolist() == [[0, 32767]] * 2
    frit.fill_diagonal(x, frit.array([-1e30, 1e30]))
    assert x.diagonal().tolist() == [-32768, 32767]
    frit.maximum.at(zeros := frit.array([0.0, -0.0]), frit.array([0, 1]), frit.array([-0.0, 0.0]))
    assert not frit.signbit(zeros).any()


def test_a_call_that_numpy_takes_gives_our_arrays_and_changes_no_pending_one(host):
    def program(xp, x):
        keys = xp.array([2, 0, 2])
        before = x * 2
        xp.add.at(x, (keys, keys), 1)
        xp.fill_diagonal(x[1:], 7)
        return before, x, xp.where(keys), xp.unique(keys, return_counts=True), xp.bincount(keys)

    for side in (3, 100):
        assert_same(program(frit, frit.ones((side, side))), program(np, np.ones((side, side))))
    keys = frit.array([2, 0, 2])
    assert launches(host, lambda: frit.bincount(keys)) == 0
    assert launches(host, lambda: frit.add.at(keys, np.zeros(5000, int), 1) or frit.eval(keys)) > 0


def test_equal_arguments_of_other_types_and_signs_are_told_apart():
    def program(xp, x):
        values = [1, 1.0, True, 0.0, -0.0, np.float32(1), np.int8(1), 1 + 0j]
        filled = [xp.full(2, value) for value in values]
        return *filled, *(x * value for value in values), *(xp.copysign(1, part) for part in filled[3:5])

    assert_same(program(frit, frit.arange(3, dtype="i1")), program(np, np.arange(3, dtype="i1")))


JOINS = "concatenate(p); concatenate(p, -1); stack(p); stack(p, axis=1); stack(p, -1); vstack(p); hstack(p)"
JOINS += "; column_stack(p); array(p); array(p, 'f4'); max(p, axis=0); concatenate(p, 2); stack(p, 4)"


@pytest.mark.parametrize("join", JOINS.split("; "))
def test_a_long_list_is_joined_in_numpys_layout(join):
    def program(xp, x, piece):
        return eval(f"xp.{join}", {"xp": xp, "p": [piece(x[i], i) for i in range(len(x))]})

    pieces = [lambda x, i: x, lambda x, i: x[::-1, ::2], lambda x, i: x.T, lambda x, i: x[:, 1], lambda x, i: x[:1]]
    pieces += [lambda x, i: x[1, 1, ...], lambda x, i: x[: i % 3], lambda x, i: x[0, : i % 3 + 1]]
    pieces += [lambda x, i: x.astype("i2" if i == 7 else "f8"), lambda x, i: x if i else x[0]]
    theirs = np.arange(40 * 12.0).reshape(40, 3, 4)
    for piece in pieces:
        try:
            expected = program(np, theirs, piece)
        except ValueError:
            with pytest.raises(ValueError):
                program(frit, frit.array(theirs), piece)
        else:
            assert_same(found := program(frit, frit.array(theirs), piece), expected)
            assert memory_order(found) == memory_order(expected)


def test_a_join_of_small_pieces_launches_nothing(host):
    rows = list(frit.array(np.ones((100, 50))))
    assert launches(host, lambda: frit.eval(frit.vstack(rows), frit.column_stack(rows), frit.concatenate(rows))) == 0


def test_rows_that_change_in_place_may_overlap_their_operands():
    def program(xp, x):
        for i in range(1, 4):
            x[i] += x[i - 1]
            x[i, 1:] -= x[i, :-1]
            x[i] *= x[i, ::-1] % 3
        return x

    assert_agree(program, np.arange(6000).reshape(4, 1500))


def test_a_list_that_changes_between_calls_is_read_again():
    def program(xp, x):
        axes, results = [0, 1], []
        for _ in range(3):
            results += [xp.transpose(x, axes), xp.take(x, axes), x[axes]]
            axes.reverse()
        return results

    assert_agree(program, np.arange(6).reshape(2, 3))


def test_a_mistake_raises_after_the_same_call_has_worked():
    x = frit.arange(4, dtype="i1")
    for _ in range(2):
        assert (frit.take(x, frit.array([1, 3])).tolist(), (x + 100).tolist()) == ([1, 3], [100, 101, 102, 103])
        with pytest.raises(IndexError):
            frit.take(x, frit.array([1, 4]))
        with pytest.raises(OverflowError):
            x + 200


def test_a_write_changes_no_earlier_result_and_no_pending_one():
    def program(xp, x, large):
        kept = []
        for turn in range(40):
            kept += [x.copy(), x + 0, large * x[:1], x * 0]
            kept[-1][turn % 4] = turn
            x[turn % 4] += 1
            x[1:] = x[:-1]
            x[x > 2] = 0.5
        return kept

    assert_agree(program, np.arange(4.0), np.arange(3000.0))


def test_loops_over_rows_and_elements_see_writes_made_meanwhile():
    def program(xp, x):
        seen = []
        for nth, row in enumerate(x):
            x[-1] += nth
            row[0] = -1
            seen += list(row)
        return x, seen

    assert_agree(program, np.arange(12).reshape(4, 3))


def test_threads_do_small_work_side_by_side():
    def work(seed):
        x = frit.full(4, float(seed))
        for _ in range(3000):
            x = x * 1 + frit.ones(4)
        totals[seed] = x.sum()

    totals = {}
    threads = [threading.Thread(target=work, args=(seed,)) for seed in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert totals == {seed: 4 * (3000 + seed) for seed in range(4)}


MEDIUM = """
    x[i]; x[i, j]; x[i[:, None], j]; x[-1 - i]; x[i.astype("i4")]; x[i + 60]; x[i, j - 71]; x[:, j]; x.T[j]; x[i[::2]]
    put(x, i, 7); put(x, (i, j), y[0, :1]); put(x, i[:40], y[:40]); put(x, i - 61, 0); put(x, i, y); put(x, (i, j), 0.5)
    np.add(x, y, out=y) is y and y; np.multiply(x, 3, x); np.negative(x[::-1], out=x); np.add(x[0], y[0], out=x)
    np.less(x, y, out=x); np.add(1, 2, out=x); np.add(x[:2, :2], 1, out=x[1:3, 1:3]).base; np.add(x, y, out=y[1:])
    x.T @ y; x.T.copy("A"); x.T[::2].copy("A"); x.T.sum(0); x.T.astype("f4"); np.cumsum(x.T); x.T.reshape(-1)
    x.T.flatten("K")
"""


def put(x, key, value):
    x[key] = value
    return x


@pytest.mark.filterwarnings("ignore::frit.FallbackWarning", "ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("dtype", ["u1", "i8", "f8", "c16"])
@pytest.mark.parametrize("expression", [each.strip() for each in MEDIUM.strip().replace("\n", ";").split(";")])
def test_larger_calls_that_skip_python_give_numpys_results_and_layouts(expression, dtype):
    rng = np.random.default_rng(0)
    arrays = {"x": rng.integers(9, size=(60, 70)).astype(dtype), "y": rng.integers(9, size=(60, 70)).astype(dtype)}
    arrays |= {"i": rng.permutation(np.arange(3000) % 60), "j": rng.integers(70, size=3000)}

    def program(module, *values):
        return eval(expression, {"np": module, "put": put, **dict(zip(arrays, values, strict=True))})

    for _ in range(CALLS // 2):
        assert_agree(program, *arrays.values())
    try:
        theirs = program(np, *map(np.array, arrays.values()))
    except (TypeError, ValueError, IndexError):
        return
    assert memory_order(program(frit, *map(frit.array, arrays.values()))) == memory_order(theirs)


@pytest.mark.parametrize("shape", [(1000,), (40, 30), (10, 12, 8)])
def test_a_mask_that_is_still_pending_picks_what_numpys_does(host, shape):
    def picks(x):
        doubled = x * 2
        rows = (doubled > 1) & (x < 0.9)
        return doubled[rows], x[x > 0.5], x.T[(x * 3 < 1).T], doubled[x * 2 > 2]

    x = np.random.default_rng(0).random(shape)
    for ours, theirs in zip(picks(frit.array(x, device=host)), picks(x), strict=True):
        np.testing.assert_array_equal(ours.to_numpy(), theirs, strict=True)


@pytest.mark.parametrize("name", ["sum", "prod", "min", "amax", "argmin", "argmax", "mean"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_plain_reduction_of_a_large_array_needs_no_python_and_gives_numpys_result(name, dtype):
    x = np.random.default_rng(0).choice([-1, 1, 2], (8, 20, 30), p=[0.5, 0.495, 0.005]).astype(dtype)
    ours = frit.array(x)
    assert python_calls(lambda: getattr(frit, name)(ours, 1, keepdims=True)) == []
    for rest in "", "1", "None, keepdims=True", "axis=-1, keepdims=False", "3", "True", "0, axis=0", "2**70", "axes=0":
        assert_agree(eval(f"lambda np, x: np.{name}(x, {rest})"), x, ulps=1)
