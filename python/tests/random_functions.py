"""Seeded random functions with loops, and what they do in plain Python and when compiled."""

import linecache
import random
import re

import frit
import numpy as np

VECTORS, MATRICES, INTEGERS, FLOATS = ["a", "b", "t"], ["m", "w"], ["p", "q"], ["x", "y"]


class Writer:
    """Writes one function. «» go around what Python computes with unbounded integers, and ours checks."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.counters, self.lines, self.depth, self.loops = [], [], 1, 0
        # Some functions seldom fail and have simple subscripts, so that their loops run long and side by side.
        self.wildness = self.random.choice([0.0, 0.02, 0.15])

    def pick(self, *options):
        chosen = self.random.choice(options)
        return chosen() if callable(chosen) else chosen

    def is_wild(self):
        return self.random.random() < self.wildness

    def counter(self):
        return self.pick(*self.counters, *self.counters[-1:] * 2) if self.counters else self.pick("1", "2", "n // 2")

    def index(self, counter=None):
        i = counter or self.counter()
        if self.is_wild():
            return self.pick(self.integer, f"{i} + 5", f"-{i}", f"2 * {i}", f"{i} - 3", f"k[{i}] - 2", "p", "-1")
        other = self.counter()
        return self.pick(
            i, i, i, i, i, f"{i} - 1", f"{i} + 1", f"n - 1 - {i}", f"k[{i}]", f"{i} // 2", f"({i} + {other}) % n", "0"
        )

    def element(self):
        if self.random.random() < 0.55:
            return f"{self.pick(*VECTORS)}[{self.index()}]"
        rows, columns = self.counters[-2:] if len(self.counters) > 1 and self.random.random() < 0.7 else (None, None)
        return self.pick("{}[{}, {}]", "{}[{}, {}]", "{}[{}][{}]", "{}.T[{}, {}]").format(
            self.pick(*MATRICES), self.index(rows), self.index(columns)
        )

    def integer(self, depth=2):
        if depth == 0 or self.random.random() < 0.3:
            return self.pick(
                self.counter,
                self.counter,
                *INTEGERS,
                "n",
                "3",
                "-2",
                lambda: f"int(k[{self.index()}])",
                lambda: f"k[{self.index()}]",
            )
        x, y = self.integer(depth - 1), self.integer(depth - 1)
        if self.is_wild():
            return self.pick(
                f"«{x} * {y} * 4611686018427387»",
                f"«{x} // {y}»",
                f"«{x} % {y}»",
                f"«{x} << (({y} + n) & 63)»",
                f"«{x} ** 3»",
                lambda: f"«int({self.real(1)})»",
            ).replace(f"{x} * {y} *", f"«{x} * {y}» *")
        return self.pick(
            f"«{x} + {y}»",
            f"«{x} - {y}»",
            f"«{x} * {y}»",
            f"({x} % 7)",
            f"({x} // 3)",
            f"({x} & 21)",
            f"({x} ^ {y})",
            f"({x} >> 1)",
            f"max({x}, {y})",
            f"min({x}, {y})",
            f"«abs({x})»",
            lambda: f"({x} if {self.condition(0)} else {y})",
        )

    def real(self, depth=2):
        if depth == 0 or self.random.random() < 0.25:
            return self.pick(
                self.element,
                self.element,
                self.element,
                *FLOATS,
                "0.5",
                "1.1",
                lambda: f"s[{self.pick('0', '1', '-1', self.counter() + ' % 3')}]",
            )
        x, y = self.real(depth - 1), self.real(depth - 1)
        if self.is_wild():
            return self.pick(
                f"({x} / {y})", f"math.sqrt({x})", f"float({x}) / float({y})", f"({x} // {y})", f"({x} % {y})"
            )
        return self.pick(
            f"({x} + {y})",
            f"({x} - {y})",
            f"({x} * {y})",
            f"({x} * 0.25)",
            f"({x} / 3)",
            f"max({x}, {y})",
            f"min({x}, {y})",
            f"abs({x})",
            f"-{x}",
            f"math.sqrt(abs({x}))",
            f"blend({x}, {y})",
            lambda: f"({x} + {self.integer(1)})",
            lambda: f"({x} if {self.condition(0)} else {y})",
        )

    def condition(self, depth=1):
        if depth and self.random.random() < 0.3:
            return f"({self.condition(0)} {self.pick('and', 'or', 'and not')} {self.condition(0)})"
        side = self.pick(lambda: self.real, lambda: self.integer)
        return f"{side(depth)} {self.pick('<', '<=', '>', '!=', '==', '>=')} {side(0)}"

    def part(self, bounds):
        """A vector of the length that some bounds give."""
        start, stop = bounds
        shift = self.pick(0, 0, 1) + self.is_wild()
        key = self.pick(f"{start} + {shift}:{stop} + {shift}", f"{start}:{stop}")
        line = self.pick(
            *VECTORS, *VECTORS, lambda: self.pick("{}[{}]", "{}[:, {}]").format(self.pick(*MATRICES), self.index())
        )
        return f"{line}[{key}]" + self.pick("", "", "", "[::-1]")

    def vector(self, bounds, depth=2):
        if depth == 0 or self.random.random() < 0.3:
            return self.part(bounds)
        x, y = self.vector(bounds, depth - 1), self.vector(bounds, depth - 1)
        gathered = f"{self.pick(*VECTORS)}[k[{bounds[0]}:{bounds[1]}]]"
        return self.pick(
            f"({x} + {y})",
            f"({x} * 0.5)",
            f"({x} - {self.element()})",
            f"(np.minimum({x}, {y}) + 0)",
            f"np.where({x} > 0, {y}, 1)",
            f"({x} * {gathered})",
        )

    def bounds(self):
        return self.pick(("0", "n - 1"), ("1", "n - 1"), ("0", self.counter()), (self.counter(), "n - 1"), ("2", "5"))

    def line(self, text):
        self.lines.append("    " * self.depth + text)

    def block(self, head, count):
        self.line(head)
        self.depth += 1
        for _ in range(count):
            self.statement()
        self.depth -= 1

    def loop(self):
        name, outer = "ijl"[len(self.counters)], self.counter()
        self.loops += 1
        bounds = self.pick("n", "1, n - 1", "1, n - 1", "n - 2, 0, -1", "1, n - 1, 2", outer, f"{outer}, n - 1", "3")
        self.counters.append(name)
        if self.random.random() < 0.12:
            self.line(f"{name} = 0")
            self.block(f"while {name} < n - 2 and {self.pick('True', self.condition)}:", 0)
            self.line(f"    {name} += 1")
            self.depth += 1
            self.statement()
            self.depth -= 1
        else:
            self.block(f"for {name} in range({bounds}):", self.pick(1, 1, 1, 2, 3))
        self.counters.pop()
        self.loops -= 1

    def statement(self):
        draw, op = self.random.random(), self.pick("=", "=", "+=", "-=", "*=")
        if draw < (0.8, 0.4, 0.08, 0)[len(self.counters)]:
            self.loop()
            return
        draw, bounds = self.random.random(), self.bounds()
        if draw < 0.42:
            self.line(f"{self.element()} {op} {self.real()}")
        elif draw < 0.52:
            name = self.pick(*FLOATS)
            self.line(self.pick(f"{name} {op} {self.real()}", f"{name} = max({name}, {self.real()})"))
        elif draw < 0.62:
            name = self.pick(*INTEGERS)
            self.line(
                self.pick(
                    f"{name} = «{name} + {self.integer()}»",
                    f"{name} = {self.integer()}",
                    f"{name} = «{name} + 1»",
                    f"{name} = min({name}, {self.integer()})",
                )
            )
        elif draw < 0.73 and self.depth < 6:
            self.block(f"if {self.condition()}:", self.pick(1, 2))
            if self.random.random() < 0.4:
                self.block("else:", 1)
        elif draw < 0.77 and self.loops:
            self.line(f"if {self.condition()}: {self.pick('break', 'continue', 'continue', 'return x, p, t, s')}")
        elif draw < 0.88:
            for _ in range(self.pick(1, 1, 2, 3)):
                self.line(f"{self.part(bounds)}{self.pick('[:]', '[...]')} {op} {self.vector(bounds)}")
            if self.random.random() < 0.3:
                self.line(f"p = np.sum({self.vector(bounds)} > 0.1) + np.sum({self.part(bounds)} > 0)")
        else:
            self.line(
                self.pick(
                    "a, b = b, a",
                    "t = a * 0.5 + t",
                    "t, b = b, t",
                    "s = s * 0.5 + x",
                    "r = s",
                    "r[1] += y",
                    "s, r = r, s",
                    f"s[{self.counter()} % 3] {op} {self.real()}",
                    f"p = np.sum({self.vector(bounds)} > 0.1)",
                    f"y = {self.vector(bounds)}.max()",
                    f"k[{self.index()}] = {self.integer()} % n",
                    "w[1:] = m[:-1] + w[:-1]",
                    "w = m.T * 0.5",
                    f"t[t > {self.real(0)}] = 0.25",
                    "t = t.copy()",
                    f"t[a > 0] = b[a > 0] * {self.real(0)}",
                    "b[t > 0] += t[t > 0]",
                    "p = np.sum(a[b > 0] > 0)",
                    f"assert {self.condition()} or n > 0",
                )
            )

    def function(self):
        for text in (
            "t = b + 1",
            "s, r = np.ones(3, a.dtype), np.zeros(3, a.dtype)",
            f"p, q = 0, {self.pick('1', 'k[0]')}",
            f"y = {self.pick('0', '0.1', 'a[0]')}",
        ):
            self.line(text)
        for _ in range(self.pick(1, 2, 3)):
            self.statement()
        self.line("return x, y, p, q, t, s, r, w")
        return "def f(a, b, m, w, k, n, x):\n" + "\n".join(self.lines) + "\n"


PRELUDE = """import math
import numpy as np

def blend(u, v):
    if u > v:
        return u - v
    return v * 0.5

def within_64_bits(x):
    if type(x) is int and not -2**63 <= x < 2**63:
        raise OverflowError
    return x

"""


def defined(text, name):
    """The function `f` of a text, whose source can be found."""
    text, names = PRELUDE + text, {"__name__": name}
    linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name
    exec(compile(text, name, "exec"), names)
    return names["f"]


def arguments(seed, convert=lambda x: x):
    """Arrays of several layouts, which may overlap."""
    rng = np.random.default_rng(seed)
    n = int(rng.choice([4, 7, 21, 37]))
    dtype = rng.choice([np.float64, np.float64, np.float32])
    line, plane = (convert(rng.standard_normal(shape).astype(dtype)) for shape in (4 * n + 4, (2 * n + 1, 2 * n + 1)))
    k = convert(rng.integers(n - 1, size=n).astype(rng.choice([np.int64, np.int32])))
    vectors = [
        line[:n],
        line[2 * n : 3 * n],
        line[3 * n : 4 * n],
        line[1 : n + 1],
        line[: 2 * n : 2],
        line[n:0:-1],
        line[:n],
    ]
    matrices = [
        plane[:n, :n],
        plane[n : 2 * n, :n],
        plane[n : 2 * n, n : 2 * n].T,
        plane[1 : n + 1, 1 : n + 1],
        plane[:n, :n].copy(),
    ]
    a, b = (vectors[nth] for nth in rng.choice(7, 2, p=[0.3, 0.25, 0.25, 0.05, 0.05, 0.05, 0.05], replace=False))
    m, w = (matrices[nth] for nth in rng.choice(5, 2, replace=False))
    return a, b, m, w, k, n, 0.75


def _bits(x):
    if isinstance(x, tuple):
        return tuple(map(_bits, x))
    x = frit.to_numpy(x) if type(x) is frit.ndarray else np.asarray(x)
    return x.dtype, x.shape, np.where(x != x, np.nan, x).tobytes() if x.dtype.kind == "f" else x.tobytes()


def outcome(function, args):
    """The result or the kind of error, and what the arguments then hold."""
    try:
        result = _bits(function(*args))
    except frit.CompileError:
        raise
    except (ArithmeticError, LookupError, ValueError, TypeError, AssertionError) as error:
        result = type(error)
    return result, _bits(args[:5])


def compare(seed, convert=lambda x: x):
    """The text of a random function, and its outcomes in plain Python and when compiled."""
    text = Writer(seed).function()
    plain = defined(text.replace("«", "within_64_bits(").replace("»", ")"), f"<plain {seed}>")
    compiled = frit.jit(defined(text := re.sub("»", ")", text.replace("«", "(")), f"<compiled {seed}>"))
    return text, outcome(plain, arguments(seed)), outcome(compiled, arguments(seed, convert))
