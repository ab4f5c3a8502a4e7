"""What `frit.jit` takes, against the plain function. Arguments are NumPy's arrays, or frit's on a device."""

import cmath
import functools
import itertools
import math
import warnings
from collections import namedtuple

import frit
import numpy as np
import pytest

CASES = {}
Point = namedtuple("Point", "x y")
GRAVITY, WEIGHTS, STEPS = 9.81, np.array([0.25, 0.5, 0.25]), ((0, 1), (1, 0), (0, -1), (-1, 0))


def reals(*shape, dtype=np.float64):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(dtype)


def wholes(most, *shape, dtype=np.int64):
    return np.random.default_rng(sum(shape)).integers(most, size=shape).astype(dtype)


def case(*calls, close=False):
    """Each call is a tuple of arguments. Results have the same bits, unless they need only be `close`."""
    return lambda function: CASES.setdefault(function.__name__, (function, calls, close))[0]


def plain(x):
    return frit.to_numpy(x)[()] if type(x) is frit.ndarray else x


def assert_alike(got, expected, close):
    if isinstance(expected, tuple | list):
        assert (type(got), len(got)) == (type(expected), len(expected))
        for pair in zip(got, expected, strict=True):
            assert_alike(*pair, close)
    elif not isinstance(expected, np.ndarray | np.generic | int | float | complex):
        assert got == expected
    elif close:
        tolerance = 1e-4 if np.asarray(expected).dtype in (np.float32, np.complex64) else 1e-11
        np.testing.assert_allclose(plain(got), expected, rtol=tolerance, atol=tolerance, strict=True)
    else:
        np.testing.assert_array_equal(plain(got), expected, strict=True)


def check(name, convert):
    function, calls, close = CASES[name]
    compiled = frit.jit(function)
    for call in calls:
        theirs = [x.copy("K") if type(x) is np.ndarray else x for x in call]
        ours = [convert(x.copy("K")) if type(x) is np.ndarray else x for x in call]
        assert_alike(compiled(*ours), function(*theirs), close)
        assert_alike(ours, theirs, close)


# Numbers.

INTEGERS = [(7, 3), (-7, 3), (7, -3), (-7, -3), (0, 5), (2**31 + 5, 2**20), (-(2**40), 7)]


@case(*INTEGERS)
def integers(a, b):
    quotient, rest = divmod(a, b)
    bits = a & b, a | b, a ^ b, ~a, a >> 2, a << 3
    return a + b, a - b, a * b, a / b, a // b, a % b, quotient, rest, -a, abs(a), b**2, bits, math.gcd(a, b)


@case((7.5, 2.0), (-7.5, 2.0), (7.5, -2), (0.0, 3.0), (1e300, 1e-3))
def floats(x, y):
    whole = (int(y), round(y * 1.25), math.floor(y / 3), math.ceil(y / 3), math.trunc(y))
    return x + y, x * y, x / y, x // y, x % y, -x, abs(x), x < y, min(x, y), max(x, y, 1), whole, bool(x)


@case((0.3,), (2,), (np.float32(1.5),), close=True)
def mathematics(x):
    circular = math.sin(x), math.cos(x), math.tan(x), math.atan(x), math.atan2(x, -1), math.hypot(x, 2), math.tanh(x)
    powers = math.exp(x), math.log(x), math.log(x, 3), math.log1p(x), math.sqrt(x), math.pow(x, 1.5), x**0.3, 2**x
    others = math.erf(x), math.gamma(x), math.lgamma(x), math.fmod(x, 0.7), math.copysign(x, -1), math.pi * math.e
    return circular, powers, others, math.isnan(x), math.isfinite(x), math.inf, math.factorial(5), round(x, 2)


@case((1 + 2j, 0.5), (np.complex64(1 - 1j), 3), close=True)
def complex_numbers(z, x):
    w = z * z + complex(x, -x) / z - 1j
    return (
        w,
        w.real,
        w.imag,
        abs(w),
        w.conjugate(),
        cmath.exp(w),
        cmath.sqrt(w),
        cmath.phase(w),
        np.exp(w),
        w**2,
        w == z,
    )


@case(*((t(100), t(57)) for t in (np.int8, np.uint8, np.int16, np.uint32, np.int64, np.uint64, np.float16, np.float32)))
def promotion(a, b):
    return a + b, a * b, b - a, a // b, a % b, a / b, a + 1, a * 0.5, a + np.int16(1), a > -1, np.float32(a), int(a)


@case((True, False), (np.True_, np.True_), (True, 2))
def truths(p, q):
    return p & q, p | q, p ^ q, p + q, not p, p and q, p or q, p * 2.5, p == q


@case((reals(9, dtype=np.float32),), (wholes(200, 9, dtype=np.uint8),), (wholes(9, 0),))
def a_sum_takes_the_type_of_its_terms(x):
    total = 0
    for value in x:
        total += value
    return total


@case((0,), (1,), (5,))
def a_variable_changes_its_type(n):
    x = 1
    for _ in range(n):
        x = x / 2
    return x, isinstance(x, int)


# Control flow.


@case((0, 10, 3), (10, 0, -3), (5, 5, 1), (-4, 4, 5))
def ranges(start, stop, step):
    total, i = 0, -99
    for i in range(start, stop, step):
        total = total * 3 + i
    for j in reversed(range(start, stop, step)):
        total = total * 2 + j
    return total, i, len(range(start, stop, step))


@case((reals(7), reals(9, 3)))
def iteration(x, rows):
    total = 0.0
    for nth, (value, row) in enumerate(zip(reversed(x), rows, strict=False), 1):
        a, b, c = row
        total += nth * value - a * b + c
        row[0] = total
    for di, dj in STEPS:
        total += rows[1 + di, 1 + dj]
    return total


@case((reals(5, 6),), (reals(0, 6),))
def combinations(m):
    total = 0.0
    for at in np.ndindex(m.shape):
        total = total * 0.5 + m[at]
    for (i, j), value in np.ndenumerate(m):
        m[i, j] = value + i - j
    for i, j in itertools.product(range(len(m)), range(1, 6, 2)):
        total += m[i, j] * i
    for di, dj in itertools.product((-1, 1), repeat=2):
        total = total * di + dj
    return total


@case((27,), (1,), (97,))
def loops_that_end_early(n):
    steps = 0
    while n != 1:
        steps += 1
        if n % 2 == 0:
            n //= 2
            continue
        n = 3 * n + 1
        if steps > 112:
            break
    else:
        steps = -steps
    for i in range(2, 50):
        for j in range(2, i):
            if i * j == -steps:
                return i, j
    return steps, 0


@case((reals(9), 0.5), (reals(9), 99.0))
def none_or_a_number(x, least):
    found = None
    for i in range(len(x)):
        if x[i] > least and (found is None or x[i] < x[found]):
            found = i
    return found


@case((5,), (0,))
def expressions_with_branches(n):
    total = 0
    while (half := n // 2) > 0:
        total, n = total + half, half
    return 0 < n < 3, n in (1, 4), n not in range(2, 9), (total or -1) if n else 7


@case((reals(8, 5),), close=True)
def comprehensions(m):
    squares = sum(x * x for row in m for x in row if x > 0)
    sums = np.array([m[i].sum() * i for i in range(len(m))])
    table = np.array([[i * j for j in range(6)] for i in range(len(m))])
    return (
        squares,
        sums,
        table,
        any(x > 1 for x in m[0]),
        all([x < 9 for x in m[1]]),
        max(abs(x) for x in m[2]),
        min(m[3]),
    )


# Functions.


def clamped(x, low=0.0, *, high=1.0):
    if x < low:
        return low
    return min(x, high)


@frit.jit
def scaled(x, factor=None):
    return x if factor is None else x * factor


QUARTER = functools.partial(clamped, high=0.25)


def applied(function, *args):
    return function(*args)


@case((reals(9),))
def calls(x):
    count = 0

    def visit(value, weight=2):
        nonlocal count
        count += weight
        return value + x[0]

    half = lambda v: clamped(v, high=0.5) + QUARTER(v)  # noqa: E731
    for i in range(len(x)):
        x[i] = clamped(x[i], -0.5) + half(x[i]) + visit(scaled(x[i])) + applied(scaled, x[i], 3)
    return count


@case((Point(1.5, 2), (reals(6), reals(7))))
def tuples(point, arrays):
    first, *rest = (*point, 3)
    pair = point
    for _ in range(7):
        pair = Point(pair.y + 0.5, pair.x)
    return first, rest, pair, arrays[1][2], len(arrays), (point + (1,))[1:], [first, 2][-1]  # noqa: RUF005


@case((reals(9), np.float32, "up", math.sqrt), (reals(9), np.float64, "down", abs))
def constants_as_arguments(x, dtype, way, function):
    out = np.zeros(len(x), dtype)
    for i in range(1, len(x) - 1):
        out[i] = function(x[i] * x[i]) * GRAVITY + WEIGHTS[i % 3] * (1 if way == "up" else -1)
    return out


# Indexing and views.

LAYOUTS = [(reals(7, 9),), (np.asfortranarray(reals(7, 9)),), (reals(4, 4),), (wholes(99, 6, 8, dtype=np.int16),)]


@case(*LAYOUTS)
def views_write_through(m):
    row, column = m[1], m[:, -2]
    row[::2] = 1
    column += 2
    m.T[0, 1:] *= 3
    m[::-1, ::-2][0] = m[2, 0]
    m[None, ..., 3][0, 2] -= 1
    for k in range(len(m)):
        m[k, k:][:2] += m[k - 1, :k][::-1][:1].sum()
    return m[1:-1, ::3], m[-1][-1], m.shape, m.size, m.ndim, row[100:], m[2:1]


@case(*LAYOUTS)
def assignments_that_overlap(m):
    m[1:] = m[:-1]
    m[:, :-1] += m[:, 1:]
    m[:4, :4] = m[:4, :4].T
    for n in range(len(m)):
        m[0, :n] = m[0, :n][::-1]
    m[[0, 1]] = m[[1, 0]]
    m[2], m[3] = m[3].copy(), m[2].copy()


@case((reals(7, 9), wholes(7, 5)))
def arrays_as_indices(m, k):
    m[k, k - 3] += 1
    m[m < -1] = 0
    m[0, k] = k
    chosen = m[m > 0.5]
    m[m > 0.5] = chosen[::-1]
    return m[k], m[:, k], m[k[:, None], k], m[m[:, 0] > 0], chosen, m[np.where(m > 1)], k[k > 99]


@case((reals(7, 9), reals(7, 9)), (reals(2, 2), reals(2, 2)), (reals(70_000), reals(70_000)), close=True)
def masks_that_are_used_again(x, y):
    mask = x > 0
    x[mask] = x[mask] ** 2 + y[mask]
    y[y < 0] -= 3
    kept, doubled = x[mask], y[mask] * 2
    x[...] = -x
    before = kept.sum(), doubled.mean(), (kept * doubled).max(keepdims=True)
    mask[...] = mask[::-1]
    y[mask] = kept
    kept[0] = 7
    return before, kept.sum(), (x[mask] + doubled).min(), x[x > 99].sum()


@case((reals(6, 8),), (np.asfortranarray(reals(6, 8)),))
def shapes(m):
    flat = m.reshape(-1)
    flat[3] = 5
    m.ravel()[4] = 6
    stacked = np.concatenate((m, m[:2])), np.vstack((m, m)), np.stack((m[0], m[1]), axis=1), np.tile(m[0], 2)
    return m.reshape(4, -1, 2).transpose(2, 0, 1), m.flatten(), np.diag(m), np.roll(m, 2, 1), np.triu(m), stacked


@case((reals(9) + 1j * reals(9),), close=True)
def parts_of_complex_arrays(z):
    z.real[1] = 4
    z.imag *= 2
    for i in range(1, len(z)):
        z[i] += z[i - 1].conjugate() * 0.5j
    return np.abs(z), z.sum(), np.vdot(z, z)


# Arrays that are made.


@case((reals(9), 6))
def a_value_outlives_a_write(x, n):
    doubled = x * 2
    alias = doubled
    x[:] = 0
    alias += 1
    old, new = np.zeros(n), np.ones(n)
    for _ in range(5):
        new[1:] = old[:-1] + 1
        old, new = new, old
    small = np.zeros(3)
    other = small
    for i in range(n):
        other[i % 3] += i
    return doubled, old, new, small


@case((wholes(9, 12),))
def shapes_that_depend_on_data(k):
    total, kept = 0, k
    for n in k:
        scratch = np.arange(n)
        total += scratch.sum() + len(np.zeros((n, 2)))
        kept = kept[kept != n] if n > 5 else np.append(kept, n)
    return total, kept, np.unique(k), np.nonzero(k > 3)[0]


@case((reals(6, 7),), (reals(6, 7, dtype=np.float32),), close=True)
def array_functions(m):
    out = np.empty_like(m)
    np.multiply(m, 2, out=out)
    np.add(out, 1, out)
    folds = (
        m.sum(0),
        m.mean(axis=1, keepdims=True),
        m.std(),
        m.var(0, ddof=1),
        m.min(1),
        m.argmax(),
        m.argmin(1),
        m.prod(),
    )
    others = np.sort(m), np.cumsum(m, 1), np.median(m), np.linspace(0, 1, 5), np.diff(m), np.where(m > 0, m, 0)
    return (
        out,
        folds,
        others,
        np.clip(m, -1, 1),
        np.tanh(m) ** 2,
        m.astype(np.int8),
        np.add.outer(m[0], m[1]),
        (m > 0).any(),
    )


@case((reals(3, 3), reals(3)), (reals(9, 9), reals(9)), (reals(40, 40), reals(40)), close=True)
def linear_algebra(m, v):
    m = m + len(m) * np.eye(len(m))
    products = m @ m.T, m @ v, v @ m, v @ v, np.outer(v, v), np.einsum("ij,j", m, v), np.trace(m)
    factors = np.linalg.solve(m, v), np.linalg.inv(m), np.linalg.det(m / len(m)), np.linalg.cholesky(m @ m.T)
    return products, factors, np.linalg.norm(m), np.fft.ifft(np.fft.fft(v)).real


@case((50,), close=True)
def frit_as_numpy(n):
    x = frit.zeros(n)
    for i in range(n):
        x[i] = frit.sqrt(i)
    return float(frit.sum(frit.exp(-x)))


@case((reals(1100, 1000), reals(1100, 1000)), (reals(6, 7), reals(6, 7)), close=True)
def operations_that_share_a_loop(u, v):
    new = np.exp(u[1:] - u[:-1]) * v[1:]
    change, total = np.abs(new - u[1:]).max(), new.sum()
    u[1:] = new
    v[1:] += u[1:]
    v[:-1] *= u[1:] / change
    u[1:] -= v[1:]
    return change, total, (u - u.mean()).min(), np.sum(u * u + v * v < 2)


@case((reals(5, 7, 6, 9),), (reals(2, 3, 1, 50),))
def many_axes(x):
    x[:, 1:] += x[:, :-1] * np.arange(x.shape[3])
    return x.transpose(2, 0, 3, 1) * 2


# Parallel loops.


@case((reals(1500, 3), np.asfortranarray(reals(1500, 40))), close=True)
def pairs_and_columns(x, table):
    total, near = 0.0, 0
    for i in frit.prange(len(x)):
        for j in range(len(x) // 10):
            total += math.exp(-((x[i, 0] - x[j, 0]) ** 2)) / math.sqrt(1 + x[j, 1] ** 2)
            near += int(abs(x[i, 2] - x[j, 2]) < 0.1)
    for i in frit.prange(len(table)):
        for j in range(table.shape[1]):
            table[i, j] += i - j
    return total, near


@case((reals(700, 90),), (reals(3, 2),), (reals(700, 90, dtype=np.float32),), close=True)
def reductions_of_a_prange(m):
    total, count, least, sums = 0.0, 0, np.inf, np.zeros(len(m), m.dtype)
    for i in frit.prange(len(m)):
        for j in range(m.shape[1]):
            sums[i] += m[i, j]
            total += float(m[i, j])
            if m[i, j] > 0:
                count += 1
        least = min(least, float(sums[i]))
    return total, count, least, sums


@case((reals(300, 3),), close=True)
def small_arrays_in_a_prange(x):
    forces = np.zeros_like(x)
    for i in frit.prange(len(x)):
        own = np.zeros(3)
        for j in range(len(x)):
            way = x[j] - x[i]
            own += way / (np.linalg.norm(way) ** 3 + 0.1)
        forces[i] = own
    return forces


@case((reals(400, 300),))
def loops_that_are_proved_independent(u):
    new = np.zeros_like(u)
    for _ in range(3):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                new[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
        u[:] = new
    return new


@case((reals(400, 300), wholes(50, 100_000)))
def loops_that_carry_dependences(u, k):
    for i in range(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            u[i, j] = 0.25 * (u[i - 1, j + 1] + u[i + 1, j - 1] + u[i, j - 1] + u[i, j + 1])
    counts, total = np.zeros(50), 0.0
    for i in range(len(k)):
        counts[k[i]] += 0.1
        total += k[i] * 0.1
    for i in range(len(k) // 2):
        k[2 * i] += k[i]
    return counts, total


@pytest.mark.parametrize("name", CASES)
def test_a_function_gives_what_it_gives_in_python(name):
    check(name, lambda x: x)


@pytest.mark.parametrize("name", CASES)
def test_it_does_with_our_arrays_on_any_device(name, device):
    # A loop in order says that it runs on the host.
    with warnings.catch_warnings(action="default" if device == frit.Device("host") else "ignore"):
        check(name, lambda x: frit.array(x, device=device))
