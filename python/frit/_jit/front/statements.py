"""Translates statements, and whole functions."""

import ast
import importlib
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import at_line
from ..ir.nodes import Failure, Structure, Value
from . import arrays, elementwise, handing, indexing, library, pythons, views
from .calls import Calls
from .context import NotInlineError
from .elementwise import is_array, is_number
from .expressions import OPERATORS, Frame
from .flow import RESULT, Exit, UnreachableError
from .held import Deferred, Held, Lazy, Registers, Turns, View, described, is_sequence, leaves
from .liveness import assigned_in, has_node
from .source import Source

# A loop with at most so many constant turns is unrolled, as long as its body is copied at most so often in all.
_MOST_UNROLLED = 4
_MOST_COPIES = 64


def _throw(error: Any) -> None:
    raise error


class Translator(Calls):
    """Builds one function, for one set of arguments."""

    # How often the code that is being translated is copied by unrolling.
    _copies = 1
    # Whether arrays that the function returns are frit's, if its arguments tell.
    gives_frits: bool | None = None

    def function(self, source: Source, function: Any, arguments: dict[str, Held]) -> Held:
        """Translates a function. A jitted one returns by itself, and of any other this gives the result."""
        b = self.b
        self.frame = Frame(source, 0, function, None, (None, None, source))
        self.at(source.node)
        if b.target != "jit":
            self.frame.path = b.site = None, None
            return self._inlined(source, function, None, arguments)
        self.variables = {(0, name): held for name, held in arguments.items()}
        self.body(source.body)
        if self.is_live:
            self._return(None)
        return None

    def body(self, statements: list[ast.stmt]) -> None:
        frame = self.frame
        for statement in statements:
            if not self.is_live:
                return
            frame.statement = statement
            self.at(statement)
            try:
                getattr(self, f"_{type(statement).__name__}", self.unsupported)(statement)
            except UnreachableError:
                self.is_live = False
            self.keep_only(frame.source.liveness.after[statement])

    # Simple statements.

    def _Expr(self, node: ast.Expr) -> None:
        self.held(node.value)

    def _Pass(self, node: ast.stmt) -> None:
        pass

    _Nonlocal = _Pass

    def _Global(self, node: ast.Global) -> None:
        if not assigned_in(self.frame.source.body).keys().isdisjoint(node.names):
            self.unsupported(node)

    def _Import(self, node: ast.Import) -> None:
        for alias in node.names:
            module, top = importlib.import_module(alias.name), alias.name.partition(".")[0]
            self.bind(alias.asname or top, module if alias.asname else importlib.import_module(top))

    def _ImportFrom(self, node: ast.ImportFrom) -> None:
        module = importlib.import_module(
            "." * node.level + (node.module or ""), self.frame.function.__globals__.get("__package__")
        )
        for alias in node.names:
            self.bind(alias.asname or alias.name, self.attribute(module, alias.name))

    def _FunctionDef(self, node: ast.FunctionDef) -> None:
        if node.decorator_list:
            self.b.refuse("a nested function can't have a decorator: it is compiled with the function around it")
        self.bind(node.name, self.closure(node))

    def _Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if not isinstance(target, ast.Name):
                self.b.refuse("only a variable can be deleted")
            self.variables.pop((self.depth, target.id), None)

    def _With(self, node: ast.With) -> None:
        for item in node.items:
            call = item.context_expr
            ignores = isinstance(call, ast.Call) and all(
                getattr(x.value, "value", "") == "ignore" for x in call.keywords
            )
            if item.optional_vars or not (
                isinstance(call, ast.Call) and ignores and self.value(call.func) is np.errstate
            ):
                self.b.refuse("`with` can't be compiled, but for `np.errstate` that ignores: put it around the call")
        self.body(node.body)

    def _set_item(self, whole: Held, key: Held, held: Held) -> None:
        b = self.b
        if not is_array(whole):
            advice = "make it an array" if type(whole) is list else "only an array's items can be assigned"
            b.refuse(f"{described(whole)} can't change in a compiled function: {advice}")
        if (held := self.present(held)) is None:
            self.fail(TypeError, "None can't be an array's element")
        try:
            indexing.set_item(b, whole, key, held)
        except NotInlineError:
            arrays.to_write(b, whole)
            library.typed_call(b, "indexing", operator.setitem, [whole, key, held], None, writes=True)

    def assign(self, target: ast.expr, held: Held) -> None:
        b = self.b
        if isinstance(target, ast.Name):
            self.bind(target.id, held)
        elif isinstance(target, ast.Tuple | ast.List):
            self._unpack(target.elts, self.present(held))
        elif isinstance(target, ast.Subscript):
            whole, key = self.operand(target.value), self.value(target.slice)
            self.at(target)
            self._set_item(whole, key, held)
        elif isinstance(target, ast.Attribute) and is_array(whole := self.operand(target.value)):
            self.at(target)
            if target.attr in ("real", "imag", "flat"):
                elementwise.assign(b, self.attribute(arrays.stored(b, whole), target.attr), self.present(held))
            elif (
                target.attr == "shape"
                and views.is_contiguous(b, whole)
                and isinstance(target.value, ast.Name)
                and not is_argument(whole)
            ):
                reshaped = views.reshape(b, whole, held)
                self.variables = {key: reshaped if x is whole else x for key, x in self.variables.items()}
            else:
                b.refuse(f"`{target.attr}` can't be assigned here: write `x = x.reshape(...)` or the like")
        else:
            b.refuse("an attribute can't be assigned in a compiled function: return the value, or write to an array")

    def _unpack(self, targets: list[ast.expr], held: Held) -> None:
        star = next((nth for nth, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
        if is_number(held) or held is None:
            self.fail(TypeError, f"cannot unpack {described(held)}")
        items = pythons.items_of(self.b, held, len(targets) if star is None else None)
        if star is not None and len(items) >= len(targets) - 1:
            end = len(items) - (len(targets) - 1 - star)
            items[star:end] = [items[star:end]]
        if len(items) != len(targets):
            self.fail(ValueError, f"expected {len(targets)} values to unpack, and got {len(items)}")
        for target, item in zip(targets, items, strict=True):
            self.assign(target.value if isinstance(target, ast.Starred) else target, item)

    def _Assign(self, node: ast.Assign) -> None:
        held = self.held(node.value)
        if len(node.targets) > 1:
            for x in leaves(self.named(held)):
                _ = isinstance(x, Lazy) and self.b.can_allocate and arrays.stored(self.b, x)
        for target in node.targets:
            self.assign(target, held)

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign(node.target, self.held(node.value))

    def _AugAssign(self, node: ast.AugAssign) -> None:
        b, target, name = self.b, node.target, OPERATORS[type(node.op)]
        whole = key = None
        if isinstance(target, ast.Subscript):
            whole, key = self.operand(target.value), self.named(self.value(target.slice))
            self.at(target)
            old = self.item(arrays.stored(b, whole) if is_array(whole) else whole, key)
        else:
            old = self.operand(target)
        if type(old) is list:
            b.refuse("a list can't grow in a compiled function: make an array of the most that it needs, and count")
        is_in_place = is_array(old) and (
            whole is None
            or not is_array(whole)
            or (
                isinstance(old, View)
                and not any(is_array(x) or is_sequence(x) for x in (key if type(key) is tuple else [key]))
            )
        )
        if is_array(old):
            old = arrays.stored(b, old)
        operand = self.operand(node.value)
        self.at(node)
        new = self.binary(name, old, operand)
        if is_array(old):
            elementwise.assign(b, old, new, is_same_kind=True)
            new = old
        if is_in_place:
            return
        if whole is None:
            self.assign(target, new)
        else:
            self._set_item(whole, key, new)

    def _return(self, held: Held) -> None:
        if self.depth == 0:
            handing.leave(self.b, held, lambda: self.uses_frit if self.gives_frits is None else self.gives_frits)
            self.is_live = False
            return
        self.variables[self.depth, RESULT] = held
        if self.frame.returns:
            self.jump(self.frame.returns)

    def _Return(self, node: ast.Return) -> None:
        held = self.held(node.value) if node.value else None
        self.at(node)
        self._return(held)

    def _raise(self, error: Held) -> None:
        b = self.b
        if b.target != "jit":
            b.refuse(f"a {b.target} can't raise: write a flag to an array, or return one")
        if not isinstance(error, Deferred | type | BaseException):
            b.refuse(f"{described(error)} can't be raised")
        words: list[Value] = []
        if b.is_on_gpu and b.is_in_prange and any(is_array(x) for x in getattr(error, "args", ())):
            b.refuse("an error from a GPU can tell only of numbers")
        form = handing.flattened(b, (error,), words, is_kept=False)
        b.check(b.false, Failure(at_line(b.line, _throw), form), words)
        self.is_live = False

    def _Raise(self, node: ast.Raise) -> None:
        if node.exc is None:
            self.b.refuse("a bare `raise` can't be compiled: name the error")
        error = self.value(node.exc)
        self.at(node)
        self._raise(error)

    def _Assert(self, node: ast.Assert) -> None:
        if __debug__:

            def fail() -> None:
                return self._raise(Deferred(AssertionError, (self.value(node.msg),) if node.msg else ()))

            self.branch(self.test(node.test), lambda: None, fail)

    # Branches and loops.

    def _side(self, node: ast.stmt, statements: list[ast.stmt]) -> None:
        self.body(statements)
        self.keep_only(self.frame.source.liveness.after[node])

    def _If(self, node: ast.If) -> None:
        condition = self.test(node.test)
        self.at(node)
        self.branch(condition, lambda: self._side(node, node.body), lambda: self._side(node, node.orelse))

    def _Break(self, node: ast.Break) -> None:
        self.jump(self.frame.loops[-1][0])

    def _Continue(self, node: ast.Continue) -> None:
        self.jump(self.frame.loops[-1][1])

    def _with_end(self, node: ast.For | ast.While, run: Callable[[Any], None]) -> None:
        """Runs a loop and its `else`. `run` gets the place that `break` goes to."""

        def whole(end: Exit | None) -> None:
            run(end)
            self.body(node.orelse)

        if _jumps(node, ast.Break) or (isinstance(node, ast.While) and has_node([node.test], ast.NamedExpr)):
            self.region(self.frame.source.liveness.after[node], whole)
        else:
            whole(None)

    def _turn(self, node: ast.For | ast.While, end: Exit | None, again: Exit | None) -> None:
        self.frame.loops.append((end, again))
        try:
            self.body(node.body)
        finally:
            self.frame.loops.pop()

    def _rolled(self, node: ast.For | ast.While, make: Callable[..., Structure]) -> None:
        live = self.frame.source.liveness.at_head[node]
        keys = {name: self.key_of(name) for name in assigned_in([node]) if name in live}
        only_updated = assigned_in([node])
        changed = [
            key for name, key in keys.items() if key and not (only_updated[name] and is_array(self.variables.get(key)))
        ]
        self.at(node)
        self.loop((self.frame.path, node), changed, live, make)

    def _While(self, node: ast.While) -> None:
        b = self.b
        # A test that binds names is the first statement of a loop without one.
        is_inside = has_node([node.test], ast.NamedExpr)
        if is_inside and node.orelse:
            b.refuse("a `while` with `:=` can't have an `else`: test a flag after the loop")
        conditions = []

        def run(end: Any) -> None:
            def make(at_top: Callable[[], None], turn: Callable[..., None]) -> Structure:
                def head() -> Value:
                    at_top()
                    before = self.variables.copy()
                    try:
                        conditions.append(b.true if is_inside else self.test(node.test))
                    except UnreachableError:
                        conditions.append(b.false)
                    if (
                        any(self.variables.get(key) is not held for key, held in before.items())
                        and conditions[-1] is not b.false
                    ):
                        b.refuse("the test of a `while` can't assign variables: write `while True`, and `break`")
                    b.pending = []
                    return conditions[-1]

                def body(again: Exit) -> None:
                    if is_inside:
                        self.branch(self.test(node.test), lambda: None, lambda: self.jump(end))
                    self._turn(node, end, again)

                return b.while_loop(head, lambda: turn(body))

            self._rolled(node, make)
            self.is_live = conditions[-1] is not b.true

        self._with_end(node, run)

    def _is_unrolled(self, node: ast.For, turns: Turns) -> bool:
        count = pythons.length(self.b, turns)
        if count.op != "constant" or count.detail > _MOST_UNROLLED or count.detail * self._copies > _MOST_COPIES:
            return False
        found = (arrays.resolved(x) for held in self.variables.values() for x in leaves(held) if is_array(x))
        has_registers = any(isinstance(x, View) and isinstance(x.storage, Registers) for x in found)
        is_launched = turns.is_parallel and self.b.is_on_gpu
        return not is_launched and (has_registers or count.detail < 2 or not has_node(node.body, ast.For, ast.While))

    def _unrolled(self, node: ast.For, items: list[Callable[[], Held]], end: Exit | None) -> None:
        live, copies = self.frame.source.liveness.at_head[node], self._copies
        self._copies *= max(len(items), 1)
        for item in items:
            if self.is_live:
                self.at(node)
                self.assign(node.target, item())
                if _jumps(node, ast.Continue):
                    self.region(live, lambda again: self._turn(node, end, again))
                else:
                    self._turn(node, end, None)
        self._copies = copies

    def _For(self, node: ast.For) -> None:
        b = self.b
        turns = pythons.turns_of(b, self.named(self.operand(node.iter)))
        self.at(node)
        if isinstance(turns, list):
            self._with_end(node, lambda end: self._unrolled(node, [lambda x=x: x for x in turns], end))  # type: ignore[misc]
            return
        if self._is_unrolled(node, turns):
            count = pythons.length(b, turns).detail
            items: Any = [lambda nth=nth: turns.item(b.offset(turns.start, nth)) for nth in range(count)]
            self._with_end(node, lambda end: self._unrolled(node, items, end))
            return

        def run(end: Exit | None) -> None:
            def make(at_top: Callable[[], None], turn: Callable[..., None]) -> Structure:
                def body(counter: Value, again: Exit) -> None:
                    at_top()
                    self.at(node)
                    self.assign(node.target, turns.item(counter))
                    self._turn(node, end, again)

                was_in_prange, b.is_in_prange = b.is_in_prange, b.is_in_prange or turns.is_parallel
                loop = b.loop(
                    turns.start,
                    turns.stop,
                    lambda i: turn(lambda again: body(i, again)),
                    "prange" if turns.is_parallel else "",
                )
                b.is_in_prange = was_in_prange
                return loop

            self._rolled(node, make)

        self._with_end(node, run)


def is_argument(x: Held) -> bool:
    """Whether an array may be the very object that the caller has passed."""
    return (
        isinstance(x, View)
        and x.place is tuple
        and not isinstance(x.storage, Registers)
        and x.storage.detail.is_visible
    )


def _jumps(loop: ast.For | ast.While, kind: type[ast.stmt]) -> bool:
    """Whether a loop has a `break` or a `continue` of its own."""
    pending: list[ast.AST] = list(loop.body)
    for node in pending:
        if isinstance(node, kind):
            return True
        if isinstance(node, ast.For | ast.While):
            pending += node.orelse
        elif isinstance(node, ast.If | ast.With):
            pending += [*node.body, *getattr(node, "orelse", ())]
    return False
