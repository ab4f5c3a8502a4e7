"""Translates expressions."""

import ast
import builtins
import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, NoReturn, Protocol

import numpy as np

from ..ir.nodes import Line, Value
from ..ir.types import BOOL
from . import arrays, indexing, library, numbers, pythons, views
from .context import Context, NotInlineError
from .elementwise import is_array, is_number, kind_of
from .flow import Exit, Flow, UnreachableError
from .held import UNBOUND, Deferred, Held, Lazy, Maybe, Method, Scalar, Turns, described, is_sequence, is_tuple, leaves
from .source import Source

OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "power",
    ast.LShift: "left_shift",
    ast.RShift: "right_shift",
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.BitXor: "bitwise_xor",
    ast.MatMult: "matmul",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.Invert: "invert",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
}
_ADVICE = {
    ast.Dict: "a dictionary can't be compiled: use arrays or a named tuple",
    ast.DictComp: "a dictionary can't be compiled: use arrays or a named tuple",
    ast.Set: "a set can't be compiled: use an array of bools, or a tuple",
    ast.SetComp: "a set can't be compiled: use an array of bools, or a tuple",
    ast.Try: "`try` can't be compiled: test the condition first, or catch the error outside",
    ast.ClassDef: "a class can't be compiled: use arrays or a named tuple",
    ast.Global: "a compiled function can't assign a global: return the value, or write to an array",
}
# Modules whose names are taken to stay as they are.
_STEADY = ("numpy", "frit", "math", "cmath", "builtins")
# A lazy array that costs more than this is stored if it will be needed again.
_MOST_RECOMPUTED = 2


class Outside(Protocol):
    """The globals and the closures' variables that a function reads."""

    def read(self, b: Context, holder: Any, name: str) -> Held:
        """What a dictionary has for a name, or what a cell holds; or `UNBOUND`."""


@dataclass(eq=False)
class Frame:
    """A call that is being inlined."""

    source: Source
    depth: int
    # The plain function that it is, or that it is nested in; and in that case the call that has defined it.
    function: Any
    parent: "Frame | None"
    # The calls that have led here.
    path: Any
    statement: ast.stmt | None = None
    # Where `return` goes, unless it is the last statement or ends the whole function.
    returns: Exit | None = None
    # Where `break` and `continue` go, for each open loop.
    loops: list[tuple[Any, Any]] = field(default_factory=list)
    is_open: bool = True


@dataclass(eq=False)
class Closure:
    """A nested function, with its parameters' defaults."""

    source: Source
    frame: Frame
    defaults: tuple[Held, ...]
    keyword_defaults: dict[str, Held]


class Expressions(Flow):
    frame: Frame

    def __init__(self, b: Context, outside: Outside) -> None:
        super().__init__(b)
        self.outside = outside
        self._sources: dict[object, Source] = {}

    def call(self, function: Held, args: list[Held], options: dict[str, Held]) -> Held:
        raise NotImplementedError

    def at(self, node: Any) -> None:
        """Makes a node the one that errors and allocations belong to."""
        b, source = self.b, self.frame.source
        b.site = self.frame.path, node
        if node.lineno != b.line.number or source.name != b.line.function:
            b.line = Line(source.file, node.lineno, source.name)

    def unsupported(self, node: ast.AST) -> NoReturn:
        self.at(node)
        self.b.refuse(_ADVICE.get(type(node), f"this syntax, {type(node).__name__}, can't be compiled: do it outside"))

    def fail(self, kind: type[Exception], message: str) -> NoReturn:
        """Raises an error if the code gets here."""
        if self.b.target != "jit":
            self.b.refuse(message)
        self.b.require(self.b.false, kind, message.replace("{", "{{").replace("}", "}}"))
        raise UnreachableError

    def held(self, node: ast.expr) -> Held:
        """An expression's value, which may be a `Maybe`."""
        method: Callable[[Any], Held] = getattr(self, f"_{type(node).__name__}", self.unsupported)
        return method(node)

    def present(self, held: Held) -> Held:
        """Something that is used as a number or an array, and so mustn't be `None`."""
        if isinstance(held, Maybe):
            self.b.require(held.is_there, TypeError, "this is None, which can't be used so")
            return held.held
        return held

    def value(self, node: ast.expr) -> Held:
        return self.present(self.held(node))

    def operand(self, node: ast.expr) -> Held:
        if (held := self.value(node)) is None:
            self.at(node)
            self.fail(TypeError, "this is None, which can't be used so")
        return held

    def test(self, node: ast.expr) -> Value:
        """`bool` of an expression."""
        b = self.b
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return b.not_(self.test(node.operand))
        if isinstance(node, ast.BoolOp):
            result: Scalar = self._chain(node.op, [lambda x=x: Scalar(self.test(x), True) for x in node.values])  # type: ignore[misc]
            return result.value
        held = self.held(node)
        self.at(node)
        return pythons.truth(b, held)

    # Names.

    def key_of(self, name: str) -> tuple[int, str] | None:
        """The variable that a name stands for, unless it belongs to no function that is being compiled."""
        frame: Frame | None = self.frame
        while frame and name not in frame.source.liveness.locals:
            frame = frame.parent
        if frame and not frame.is_open:
            self.b.refuse(
                f"a nested function reads `{name}` after its own function has returned: pass it as an argument"
            )
        return (frame.depth, name) if frame else None

    def _Name(self, node: ast.Name) -> Held:
        b, name = self.b, node.id
        if (key := self.key_of(name)) is None:
            self.at(node)
            return self._outer(name)
        held = self.variables.get(key, UNBOUND)
        if isinstance(held, Scalar):
            return held
        self.at(node)
        message = f"cannot access local variable '{name}' where it is not associated with a value"
        if held is UNBOUND:
            self.fail(UnboundLocalError, message)
        if isinstance(held, Maybe) and held.otherwise is UNBOUND:
            b.require(held.is_there, UnboundLocalError, message)
            held = held.held
        if isinstance(held, Lazy) and not held.stored and held.cost > _MOST_RECOMPUTED and b.can_allocate:
            lasting = self.frame.source.liveness.through.get(self.frame.statement)  # type: ignore[arg-type]
            if key[0] != self.depth or lasting is None or name in lasting:
                arrays.stored(b, held)
        return held

    def _outer(self, name: str) -> Held:
        function = self.frame.function
        if name in (names := function.__code__.co_freevars):
            found = self.outside.read(self.b, function.__closure__[names.index(name)], name)
        elif (found := self.outside.read(self.b, function.__globals__, name)) is UNBOUND:
            found = self.b.lifted(getattr(builtins, name, UNBOUND))
        if found is UNBOUND:
            self.b.refuse(f"name '{name}' is not defined")
        return found

    def bind(self, name: str, held: Held) -> None:
        b = self.b
        if (key := self.key_of(name)) is None:
            b.refuse(
                f"a compiled function can't assign `{name}`, which is outside it: return the value, "
                "or write to an array"
            )
        self.variables[key] = self.named(held)

    def named(self, held: Held) -> Held:
        """Something that the program may use again."""
        for x in leaves(held):
            if isinstance(x, Lazy):
                x.is_named, x.is_spent = True, False
                if arrays.is_small(x.shape) and not (self.b.is_on_gpu and not self.b.is_in_prange):
                    arrays.stored(self.b, x)
        return held

    def _NamedExpr(self, node: ast.NamedExpr) -> Held:
        self.bind(node.target.id, held := self.held(node.value))
        return held

    # Literals.

    def _Constant(self, node: ast.Constant) -> Held:
        return self.b.lifted(node.value)

    def items(self, nodes: list[ast.expr]) -> list[Held]:
        found: list[Held] = []
        for node in nodes:
            found += (
                pythons.items_of(self.b, self.value(node.value)) if isinstance(node, ast.Starred) else [self.held(node)]
            )
        return found

    def _Tuple(self, node: ast.Tuple) -> Held:
        return tuple(self.items(node.elts))

    def _List(self, node: ast.List) -> Held:
        return self.items(node.elts)

    def _Slice(self, node: ast.Slice) -> Held:
        return slice(*(part and self.value(part) for part in (node.lower, node.upper, node.step)))

    def _JoinedStr(self, node: ast.JoinedStr) -> Held:
        return Deferred(lambda *parts: "".join(parts), tuple(map(self.value, node.values)))

    def _FormattedValue(self, node: ast.FormattedValue) -> Held:
        convert: Any = {ord("r"): repr, ord("s"): str, ord("a"): ascii}.get(node.conversion, lambda x: x)
        spec = self.value(node.format_spec) if node.format_spec else ""
        return Deferred(lambda x, spec: format(convert(x), spec), (self.value(node.value), spec))

    def closure(self, node: ast.FunctionDef | ast.Lambda) -> Closure:
        if node not in self._sources:
            self._sources[node] = Source(node, self.frame.source.file)
        pairs = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
        keyword_defaults = {name.arg: self.named(self.held(default)) for name, default in pairs if default}
        return Closure(
            self._sources[node], self.frame, self.named(tuple(map(self.held, node.args.defaults))), keyword_defaults
        )

    _Lambda = closure

    # Operators.

    def binary(self, name: str, x: Held, y: Held) -> Held:
        b = self.b
        if name == "matmul":
            return self.call(np.matmul, [x, y], {})
        if name == "add" and is_sequence(x) and is_sequence(y):
            return [*x, *y] if type(x) is list else (*x, *y)
        for items, count in ((x, y), (y, x)) if name == "multiply" else ():
            if is_sequence(items) and isinstance(count, Scalar) and count.is_weak:
                if not numbers.is_constant(count):
                    b.refuse("a list's length must be a constant: write `np.full(n, x)`")
                return self.named(items) * count.value.detail
        if isinstance(x, str | Deferred) and name in ("add", "remainder"):
            return Deferred(numbers.OPERATORS[name], (x, y))
        return pythons.operate(b, name, x, y)

    def _BinOp(self, node: ast.BinOp) -> Held:
        x, y = self.operand(node.left), self.operand(node.right)
        self.at(node)
        return self.binary(OPERATORS[type(node.op)], x, y)

    def _UnaryOp(self, node: ast.UnaryOp) -> Held:
        if isinstance(node.op, ast.Not):
            return Scalar(self.test(node), True)
        x = self.operand(node.operand)
        self.at(node)
        return pythons.operate(self.b, OPERATORS[type(node.op)], x)

    def _chain(self, op: ast.boolop, parts: list[Callable[[], Held]]) -> Held:
        """`and` or `or` of some expressions."""
        first, b, is_and = parts[0](), self.b, isinstance(op, ast.And)
        if len(parts) == 1:
            return first
        holds = pythons.truth(b, first)
        if isinstance(first, Scalar) and first.type is BOOL:
            first = Scalar(b.false if is_and else b.true, first.is_weak)
        elif isinstance(first, Maybe) and not is_and:
            first = first.held
        return self.choice(holds if is_and else b.not_(holds), lambda: self._chain(op, parts[1:]), lambda: first)

    def _BoolOp(self, node: ast.BoolOp) -> Held:
        return self._chain(node.op, [lambda x=x: self.held(x) for x in node.values])  # type: ignore[misc]

    def _IfExp(self, node: ast.IfExp) -> Held:
        condition = self.test(node.test)
        self.at(node)
        return self.choice(condition, lambda: self.held(node.body), lambda: self.held(node.orelse))

    def _is(self, x: Held, y: Held) -> Value:
        b = self.b
        for one, other in ((x, y), (y, x)):
            if isinstance(one, Maybe) and other is None:
                return b.not_(one.is_there)
            if is_number(one) and numbers.is_constant(other) and other.type is BOOL:
                is_bool = pythons.isinstance_(b, one, bool).value
                return b.all(is_bool, numbers.truth(b, pythons.operate(b, "equal", one, other)))
        if x is not y and all(is_number(each) or is_array(each) or isinstance(each, Maybe) for each in (x, y)):
            b.refuse("`is` can't compare numbers or arrays: write `==`")
        return b.true if x is y else b.false

    def _equals(self, x: Held, y: Held) -> Value:
        """`bool(x == y)`"""
        b = self.b
        if is_sequence(x) and is_sequence(y):
            is_alike = len(x) == len(y) and is_tuple(x) == is_tuple(y)
            return b.all(*map(self._equals, x, y)) if is_alike else b.false
        return pythons.truth(b, self._compare(ast.Eq(), x, y))

    def _compare(self, op: ast.cmpop, x: Held, y: Held) -> Held:
        b = self.b
        if isinstance(op, ast.Is | ast.IsNot) or (isinstance(op, ast.Eq | ast.NotEq) and (x is None or y is None)):
            holds = self._is(x, y)
        elif isinstance(op, ast.In | ast.NotIn):
            holds = self._contains(self.present(y), self.present(x))
        else:
            x, y = self.present(x), self.present(y)
            if x is None or y is None:
                self.fail(TypeError, "None can't be ordered")
            if is_array(x) or is_array(y) or (is_number(x) and is_number(y)):
                return pythons.operate(b, OPERATORS[type(op)], x, y)
            if not isinstance(op, ast.Eq | ast.NotEq) or isinstance(x, Deferred) or isinstance(y, Deferred):
                b.refuse(f"{described(x)} and {described(y)} can't be compared so: compare numbers")
            holds = self._equals(x, y) if is_sequence(x) and is_sequence(y) else b.true if x == y else b.false
        return Scalar(b.not_(holds) if isinstance(op, ast.IsNot | ast.NotEq | ast.NotIn) else holds, True)

    def _contains(self, whole: Held, x: Held) -> Value:
        b = self.b
        if is_array(whole):
            return pythons.truth(b, self.call(np.any, [pythons.operate(b, "equal", whole, x)], {}))
        if isinstance(whole, Turns) and whole.bounds and whole.bounds[2] is b.one:
            position = numbers.integer(b, x, "what is looked for in a range")
            return b.all(b.not_(b.less(position, whole.start)), b.less(position, whole.stop))
        return b.any(*(self._equals(x, item) for item in pythons.items_of(b, whole)))

    def _Compare(self, node: ast.Compare) -> Held:
        operands = [self.held(node.left)]

        def link(op: ast.cmpop, right: ast.expr) -> Held:
            operands.append(self.held(right))
            self.at(node)
            return self._compare(op, *operands[-2:])

        return self._chain(
            ast.And(), [functools.partial(link, *pair) for pair in zip(node.ops, node.comparators, strict=True)]
        )

    # Parts of things.

    def item(self, whole: Held, key: Held) -> Held:
        b = self.b
        if is_array(whole):
            try:
                return indexing.get_item(b, whole, key)
            except NotInlineError:
                return library.call(b, "indexing", operator.getitem, [whole, key], {})
        if isinstance(whole, Turns) and is_number(key):
            position = indexing.checked(
                b, numbers.integer(b, key), pythons.length(b, whole), "range object index out of range"
            )
            return whole.item(b.add(whole.start, position))
        if not is_sequence(whole):
            if (name := type(whole).__name__) in ("MGridClass", "OGridClass", "RClass", "CClass", "_Grid"):
                return library.call(b, name, operator.getitem, [getattr(whole, "_theirs", whole), key], {})
            b.refuse(f"{described(whole)} can't be indexed: use an array or a tuple")
        if isinstance(key, slice):
            if not all(part is None or numbers.is_constant(part) for part in (key.start, key.stop, key.step)):
                b.refuse("the bounds of a tuple's slice must be constants: make it an array")
            return whole[slice(*(part and part.value.detail for part in (key.start, key.stop, key.step)))]
        position = numbers.integer(b, key)
        if not whole or (position.op == "constant" and not -len(whole) <= position.detail < len(whole)):
            self.fail(IndexError, "tuple index out of range")
        position = indexing.checked(b, position, b.integer(len(whole)), "tuple index out of range")

        def among(nth: int) -> Held:
            if nth == len(whole) - 1:
                return whole[nth]
            return self.choice(b.equal(position, b.integer(nth)), lambda: whole[nth], lambda: among(nth + 1))

        if position.op == "constant" or not all(map(is_number, whole)):
            return whole[position.detail] if position.op == "constant" else among(0)
        return numbers.either(b, [(b.equal(position, b.integer(nth)), x) for nth, x in enumerate(whole)])

    def _Subscript(self, node: ast.Subscript) -> Held:
        whole, key = self.operand(node.value), self.value(node.slice)
        self.at(node)
        return self.item(whole, key)

    def attribute(self, x: Held, name: str) -> Held:
        b = self.b
        if isinstance(x, ModuleType):
            is_steady = x.__name__.partition(".")[0] in _STEADY or name not in vars(x)
            found = b.lifted(getattr(x, name, UNBOUND)) if is_steady else self.outside.read(b, vars(x), name)
        elif is_array(x) or is_number(x):
            found = self._of_array(x, name)
        elif isinstance(x, Turns) and x.bounds and name in ("start", "stop", "step"):
            found = Scalar(x.bounds[("start", "stop", "step").index(name)], True)
        elif is_tuple(x) and name in getattr(x, "_fields", ()):
            found = getattr(x, name)
        elif type(x) is list:
            b.refuse(
                "a list can't grow or change in a compiled function: make an array of the most that it needs, and count"
            )
        elif isinstance(x, str) and name == "format":
            found = Method(name, x)
        elif isinstance(library.numpys(x), np.ufunc):
            found = Method(name, library.numpys(x))
        elif isinstance(x, np.dtype | np.finfo | np.iinfo) or (
            str(getattr(x, "__module__", "")).startswith(("numpy", "frit"))
            and (isinstance(x, type) or name in ("eps", "max", "min", "tiny", "bits"))
        ):
            found = b.lifted(getattr(x, name, UNBOUND))
        else:
            b.refuse(
                f"the attributes of {described(x)} can't be compiled: pass `{name}` as an argument, "
                "or use a named tuple"
            )
        if found is UNBOUND:
            b.refuse(f"{getattr(x, '__name__', described(x))} has no attribute `{name}`")
        return found

    def _of_array(self, x: Held, name: str) -> Held:
        b, dtype = self.b, kind_of(x)[0].dtype
        if name in ("shape", "ndim", "size", "real", "imag"):
            return getattr(views, name)(b, x)
        if name in ("dtype", "itemsize"):
            return dtype if name == "dtype" else b.weak(dtype.itemsize)
        if name == "nbytes":
            return pythons.operate(b, "multiply", views.size(b, x), b.weak(dtype.itemsize))
        if name in ("T", "mT"):
            return x if is_number(x) else views.transpose(b, x) if name == "T" else views.swapaxes(b, x, -1, -2)
        if name == "flat":
            return (
                self.call(np.ndarray.reshape, [x, b.weak(-1)], {})
                if views.is_contiguous(b, x)
                else b.refuse("`flat` needs an array without gaps: index it by its axes")
            )
        is_method = callable(getattr(np.ndarray, name, None)) or (
            is_number(x) and name in ("bit_length", "bit_count", "is_integer")
        )
        return Method(name, x) if is_method else UNBOUND

    def _Attribute(self, node: ast.Attribute) -> Held:
        x = self.operand(node.value)
        self.at(node)
        return self.attribute(x, node.attr)
