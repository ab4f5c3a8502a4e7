"""Translates calls: the user's own functions are inlined, and others take their inline form or go to the library."""

import ast
import functools
import inspect
import math
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from ... import _frit
from ..._function import Function, as_user
from .. import work_items
from . import arrays, creation, elementwise, groups, library, numbers, pythons, statistics  # noqa: F401
from .context import NotInlineError
from .elementwise import is_array
from .expressions import Closure, Expressions, Frame
from .flow import RESULT, Exit, UnreachableError
from .held import Deferred, Held, Method, Scalar, Turns, described, is_sequence
from .inline import INLINE, known, signature_of
from .source import Source, source_of

# The packages whose functions are called as they are, and never inlined.
_LIBRARIES = frozenset(["numpy", "frit", "scipy", "math", "cmath", "random", "_random", "builtins", "time"])

# Python's folds of anything that can be iterated over. `ITEM` is an expression, and the statement with it goes into
# loops.
_FOLDS = {
    sum: ("total = START", "total = total + ITEM", "return total"),
    math.prod: ("total = START", "total = total * ITEM", "return total"),
    any: ("pass", "if ITEM: return True", "return False"),
    all: ("pass", "if not ITEM: return False", "return True"),
    max: (
        "best = None",
        "item = ITEM; best = item if best is None else max(best, item)",
        "if best is None: raise ValueError('max() iterable argument is empty')\nreturn best",
    ),
    min: (
        "best = None",
        "item = ITEM; best = item if best is None else min(best, item)",
        "if best is None: raise ValueError('min() iterable argument is empty')\nreturn best",
    ),
}
_MOST_LISTED = 64


def _package(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    module = getattr(function, "__module__", None) or type(owner if owner is not None else function).__module__
    return str(module).partition(".")[0]


def _plain(function: Any) -> Any:
    """The Python function behind a compiled one, frit's or Numba's."""
    if isinstance(function, _frit.Dispatcher):
        return function.__wrapped__  # type: ignore[attr-defined]
    if _package(type(function)) == "numba" or _package(function) == "numba":
        return (
            work_items.prange
            if getattr(function, "__name__", "") == "prange"
            else getattr(function, "py_func", function)
        )
    return function


class Calls(Expressions):
    # Whether an array has come of one of frit's functions, and not of NumPy's.
    uses_frit = False

    def body(self, statements: list[ast.stmt]) -> None:
        raise NotImplementedError

    def assign(self, target: ast.expr, held: Held) -> None:
        raise NotImplementedError

    def _Call(self, node: ast.Call) -> Held:
        function = self.operand(node.func)
        first = node.args[0] if node.args else None
        if isinstance(first, ast.GeneratorExp | ast.ListComp) and _is_fold(function) and not node.keywords:
            start = self.items(node.args[1:])
            self.at(node)
            return self._fold(function, first, start)
        makes_array = isinstance(first, ast.ListComp) and _package(function) in ("numpy", "frit")
        args = [self._listed(first, True), *self.items(node.args[1:])] if makes_array else self.items(node.args)  # type: ignore[arg-type]
        if any(keyword.arg is None for keyword in node.keywords):
            self.at(node)
            self.b.refuse("`**` can't be compiled: name the arguments")
        options = {str(keyword.arg): self.held(keyword.value) for keyword in node.keywords}
        self.at(node)
        return self.call(function, args, options)

    def call(self, function: Held, args: list[Held], options: dict[str, Held]) -> Held:
        b = self.b
        self.uses_frit |= isinstance(function, Function)
        if isinstance(function, Closure):
            return self._inlined(
                function.source, function.frame.function, function.frame, self._bound(function, args, options)
            )
        if isinstance(function, functools.partial):
            bound = {name: b.lifted(x) for name, x in function.keywords.items()}
            return self.call(function.func, [*b.lifted(function.args), *args], bound | options)
        function = _plain(function)
        if isinstance(function, FunctionType) and _package(function) not in _LIBRARIES:
            return self.call_plain(function, args, options)
        args, options = [*map(self.present, args)], {name: self.present(x) for name, x in options.items()}
        if isinstance(function, Method):
            return self._method(function, args, options)
        if isinstance(function, type) and issubclass(function, BaseException):
            return Deferred(function, tuple(args))
        if isinstance(function, type) and issubclass(function, tuple) and hasattr(function, "_fields"):
            return function(*args, **options)
        if not callable(function) or is_sequence(function):
            b.refuse(f"{described(function)} can't be called")
        return self._of_library(function, args, options)

    def _of_library(self, function: Any, args: list[Held], options: dict[str, Held], name: str = "") -> Held:
        b, theirs = self.b, library.numpys(function)
        name = name or getattr(theirs, "__name__", str(theirs))
        out: Held = options.get("out")
        if isinstance(theirs, np.ufunc) and len(args) == theirs.nin + 1 and theirs.nout == 1:
            args, out, options = args[:-1], args[-1], options | {"out": args[-1]}
        try:
            result = self._inline_form(
                theirs, args, {key: x for key, x in options.items() if key != "out" or not is_array(x)}
            )
        except NotInlineError:
            if theirs in (str, repr, format):
                return Deferred(theirs, tuple(args))
            if _package(theirs) not in _LIBRARIES and not isinstance(theirs, np.ufunc):
                b.refuse(f"{name} can't be compiled: call it outside, or write it as a plain function")
            if theirs in (dict, set, frozenset, sorted, iter, next, map, filter, open, input, eval, exec, getattr):
                b.refuse(f"`{name}` can't be compiled: use arrays, loops and NumPy's functions")
            return library.call(b, name, function, args, options)
        if not is_array(out):
            return result
        if not isinstance(theirs, np.ufunc):
            elementwise.require_shape(
                b, elementwise.as_array(b, result).shape, out.shape, "the output has another shape"
            )
        elementwise.assign(b, out, result, is_same_kind=True)
        return out

    def _inline_form(self, function: Any, args: list[Held], options: dict[str, Held]) -> Held:
        b = self.b
        options = {name: x for name, x in options.items() if x is not None or name not in ("out", "dtype")}
        if _is_fold(function):
            return self._python_fold(function, args, options)
        if (form := INLINE.get(function)) is not None:
            try:
                signature_of(form).bind(b, *args, **options)
            except TypeError:
                raise NotInlineError from None
            return form(b, *args, **options)
        ours = (
            getattr(sys.modules["frit"], name := getattr(function, "__name__", ""), None)
            if _package(function) in _LIBRARIES
            else None
        )
        if ours is None or library.numpys(ours) is not function or not isinstance(ours, Function):
            raise NotInlineError
        # What is element-wise comes from frit's own definition.
        if (
            isinstance(ours, np.ufunc)
            and not options
            and len(args) == ours.nin
            and ours.nout == 1
            and library.frits(function)
        ):
            return elementwise.apply(b, name, args)
        if getattr(ours._ours, "__module__", "") == "frit._elementwise" or (name == "where" and len(args) == 3):
            return elementwise.apply(
                b, name, args, tuple((key, known(x)) for key, x in options.items()), is_ufunc=False
            )
        raise NotInlineError

    def _method(self, method: Method, args: list[Held], options: dict[str, Held]) -> Held:
        b, name, x = self.b, method.name, method.receiver
        if isinstance(x, str):
            return Deferred(
                lambda args, values: x.format(*args, **dict(zip(options, values, strict=True))),
                (tuple(args), tuple(options.values())),
            )
        if isinstance(x, np.ufunc):
            try:
                if name == "outer" and len(args) == 2 and not options and library.frits(x):
                    return statistics.every_pair(b, x.__name__, *args)
                if (
                    name == "reduce"
                    and x.__name__ in statistics.FOLDS
                    and len(args) < 3
                    and options.keys() <= {"axis", "keepdims"}
                ):
                    return statistics.reduce(b, x.__name__, *args, **({"axis": 0} if len(args) == 1 else {}) | options)
            except NotInlineError:
                pass
            ours = getattr(library.frits(x), name, None)
            return library.call(b, f"{x.__name__}.{name}", getattr(x, name), args, options, ours)
        if name in ("conj", "conjugate") and not args:
            result = elementwise.apply(b, "conjugate", [x]) if elementwise.kind_of(x)[0].kind == "c" else x
            if isinstance(x, Scalar):
                result = Scalar(result.value, x.is_weak)
            return result
        if name in ("clip", "round"):
            return self._of_library(getattr(np, name), [x, *args], options)

        def by_name(x: Any, /, *args: Any, **options: Any) -> Any:
            return as_user(getattr(x, name), *args, **options)

        try:
            return self._inline_form(getattr(np.ndarray, name, None), [x, *args], options)
        except NotInlineError:
            return library.call(b, name, by_name, [x, *args], options, by_name)

    # The user's own functions.

    def call_plain(self, function: Any, args: list[Held], options: dict[str, Held]) -> Held:
        b = self.b
        source = source_of(function)
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        if any(isinstance(x, np.ndarray | _frit.ndarray) for x in defaults):
            b.refuse(f"a default of {source.name} is an array: pass it as an argument")
        keyword_defaults = {name: b.lifted(x) for name, x in (function.__kwdefaults__ or {}).items()}
        closure = Closure(source, self.frame, b.lifted(function.__defaults__ or ()), keyword_defaults)
        return self._inlined(source, function, None, self._bound(closure, args, options))

    def _bound(self, function: Closure, args: list[Held], options: dict[str, Held]) -> dict[str, Held]:
        """The values of a function's parameters."""
        given, name = function.source.node.args, function.source.name
        positional = [each.arg for each in (*given.posonlyargs, *given.args)]
        if not options and len(args) == len(positional) and not (given.vararg or given.kwonlyargs or given.kwarg):
            return dict(zip(positional, args, strict=True))
        if given.kwarg:
            self.b.refuse(f"{name} takes `**{given.kwarg.arg}`, which can't be compiled: name its parameters")
        kinds, empty = inspect.Parameter, inspect.Parameter.empty
        defaults = [empty] * (len(positional) - len(function.defaults)) + list(function.defaults)

        def kind(nth: int) -> Any:
            return kinds.POSITIONAL_ONLY if nth < len(given.posonlyargs) else kinds.POSITIONAL_OR_KEYWORD

        parameters = [kinds(each, kind(nth), default=defaults[nth]) for nth, each in enumerate(positional)]
        parameters += [kinds(given.vararg.arg, kinds.VAR_POSITIONAL)] if given.vararg else []
        parameters += [
            kinds(x.arg, kinds.KEYWORD_ONLY, default=function.keyword_defaults.get(x.arg, empty))
            for x in given.kwonlyargs
        ]
        try:
            bound = inspect.Signature(parameters).bind(*args, **options)
        except TypeError as error:
            self.b.refuse(f"{name}() can't take these arguments: {error}")
        bound.apply_defaults()
        return dict(bound.arguments)

    def _inlined(self, source: Source, function: Any, parent: Frame | None, arguments: dict[str, Held]) -> Held:
        b, caller = self.b, self.frame
        path: Any = b.site
        while path:
            if path[2:] == (source,):
                b.refuse(f"{source.name} is recursive: write a loop, with an array for a stack if it needs one")
            path = path[0]
        site, line, depth = b.site, b.line, self.depth + 1
        self.frame, self.depth = Frame(source, depth, function, parent, (*site, source)), depth
        frame, key = self.frame, (depth, RESULT)

        def run(exit: Exit | None) -> None:
            frame.returns = exit
            self.body(source.body)
            if self.is_live:
                self.variables.setdefault(key, None)

        try:
            self.variables |= {(depth, name): self.named(held) for name, held in arguments.items()}
            if source.liveness.returns_early:
                self.region(frozenset(), run)
            else:
                run(None)
        finally:
            frame.is_open, self.frame, self.depth, b.site, b.line = False, caller, depth - 1, site, line
        if not self.is_live:
            raise UnreachableError
        result = self.variables[key]
        self.variables = {key: held for key, held in self.variables.items() if key[0] < depth}
        return result

    # Comprehensions, which become nested functions.

    def _as_function(
        self, node: Any, name: Any, make: Callable[[], tuple[list[str], list[ast.stmt]]], args: list[Held]
    ) -> Held:
        """Calls a function that stands for an expression. `make` gives its parameters and its body."""
        if (node, name) not in self._sources:
            parameters, body = make()
            function: Any = ast.parse(f"def f({', '.join(['_'] * len(parameters))}): pass").body[0]
            function.name, function.body = self.frame.source.name, body
            for parameter, own in zip(function.args.args, parameters, strict=True):
                parameter.arg = own
            for each in ast.walk(function):
                if "lineno" in each._attributes and getattr(each, "lineno", 0) < node.lineno:
                    ast.copy_location(each, node)
            self._sources[node, name] = Source(function, self.frame.source.file)
        source = self._sources[node, name]
        names = [each.arg for each in source.node.args.args]
        return self._inlined(source, self.frame.function, self.frame, dict(zip(names, args, strict=True)))

    def _fold(
        self, function: Any, node: ast.GeneratorExp | ast.ListComp, start: list[Held], items: list[Held] | None = None
    ) -> Held:
        def make() -> tuple[list[str], list[ast.stmt]]:
            before, step, after = (_template(text, node.elt) for text in _FOLDS[function])
            for clause in reversed(node.generators):
                for condition in reversed(clause.ifs):
                    step = [ast.If(condition, step, [])]
                step = [ast.For(clause.target, clause.iter, step, [], lineno=0)]
            return ["START", "min", "max", "ValueError", "ITEMS"], [*before, *step, *after]

        parameters = [*(start or [self.b.weak(int(function is math.prod))]), min, max, ValueError, *(items or [None])]
        return self._as_function(node, function, lambda: _hidden(*make()), parameters)

    def _python_fold(self, function: Any, args: list[Held], options: dict[str, Held]) -> Held:
        b = self.b
        if options.keys() - {"start"} or not args:
            b.refuse(f"`{function.__name__}` can't be compiled with these arguments: write a loop")
        if function in (min, max) and (len(args) > 1 or (is_sequence(args[0]) and args[0])):
            return pythons.extreme(b, function.__name__, *(args if len(args) > 1 else args[0]))
        node = b.site[1]
        if not hasattr(node, "as_generator"):
            node.as_generator = _template("(item for item in ITEMS)", node)[0].value  # type: ignore[attr-defined]
            for each in ast.walk(node.as_generator):
                ast.copy_location(each, node)
        return self._fold(function, node.as_generator, [*args[1:], *options.values()], args[:1])

    def _listed(self, node: ast.ListComp | ast.GeneratorExp, may_be_array: bool = False, nth: int = 0) -> Held:
        """The items of a comprehension. They are an array if their number isn't known, and that will do."""
        b, clause, outer = self.b, node.generators[nth], self.frame
        turns = pythons.turns_of(b, self.operand(clause.iter))
        self.at(node)

        def within(item: Held, code: Callable[[], Held]) -> Held:
            if clause not in self._sources:
                function = ast.Lambda(
                    ast.arguments(
                        [],
                        [ast.arg(x.id) for x in ast.walk(clause.target) if isinstance(x, ast.Name)],
                        None,
                        [],
                        [],
                        None,
                        [],
                    ),
                    ast.Constant(None),
                )
                self._sources[clause] = Source(
                    ast.fix_missing_locations(ast.copy_location(function, node)), outer.source.file
                )
                self._sources[clause].name = outer.source.name
            self.depth += 1
            self.frame = Frame(self._sources[clause], self.depth, outer.function, outer, outer.path)
            try:
                self.assign(clause.target, item)
                return self.named(code())
            finally:
                self.frame, self.depth = outer, self.depth - 1
                self.variables = {key: held for key, held in self.variables.items() if key[0] <= self.depth}

        def element() -> Held:
            return (
                self._listed(node.elt, True)
                if may_be_array and isinstance(node.elt, ast.ListComp)
                else self.held(node.elt)
            )

        def chosen() -> list[Held]:
            for condition in map(self.test, clause.ifs):
                if condition.op != "constant":
                    b.refuse(
                        "a list whose length depends on the data can't be compiled: use a mask, "
                        "or fill an array and count"
                    )
                if not condition.detail:
                    return []
            return self._listed(node, may_be_array, nth + 1) if nth + 1 < len(node.generators) else [element()]

        count = pythons.length(b, turns) if isinstance(turns, Turns) else b.integer(len(turns))
        is_plain = may_be_array and len(node.generators) == 1 and not clause.ifs and isinstance(turns, Turns)
        if count.op == "constant" and (count.detail <= _MOST_LISTED or not is_plain):
            return [x for item in pythons.items_of(b, turns) for x in within(item, chosen)]
        if not is_plain:
            b.refuse(
                "a list whose length isn't a constant can't be compiled: put it straight into `np.array`, "
                "or fill an array"
            )
        return self._array_of(count, lambda i: within(turns.item(b.add(turns.start, i)), element))  # type: ignore[union-attr]

    def _array_of(self, count: Any, item: Callable[[Any], Held]) -> Held:
        b = self.b
        arrays.settle(b)
        site, serial = b.site, b.counter(b.zero, count)
        with b.inside():
            sample = elementwise.as_array(b, item(serial))
        if any(extent.newest >= serial.serial for extent in sample.shape):
            b.refuse("the items of a list that becomes an array must have one shape")
        b.site, b.pending = site, []
        result = arrays.allocated(b, sample.type, (count, *sample.shape))

        def write(i: Any) -> None:
            row: Any = arrays.rearranged(b, result, sample.shape, lambda at: (i, *at))
            arrays.fill(b, row, arrays.reader(b, elementwise.as_array(b, item(i), sample.type)))
            b.pending = []

        b.repeat(b.zero, count, write)
        return result

    def _ListComp(self, node: ast.ListComp) -> Held:
        return self._listed(node)

    _GeneratorExp = _ListComp


def _is_fold(function: Any) -> bool:
    return any(function is each for each in _FOLDS)


def _template(text: str, item: ast.expr) -> list[ast.stmt]:
    """Statements whose names no user's can be, with an expression in the place of `ITEM`."""

    class Hide(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.AST:
            return item if node.id == "ITEM" else ast.Name(f".{node.id}", node.ctx)

    return Hide().visit(ast.parse(text)).body  # type: ignore[no-any-return]


def _hidden(parameters: list[str], body: list[ast.stmt]) -> tuple[list[str], list[ast.stmt]]:
    return [f".{name}" for name in parameters], body
