"""Which of a function's variables may still be read at each statement."""

import ast
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

Names: TypeAlias = frozenset[str]

_SCOPES = (ast.FunctionDef, ast.Lambda)


def _own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes at any depth, but not those in nested functions."""
    pending = list(nodes)
    for node in pending:
        yield node
        if not isinstance(node, _SCOPES):
            pending += ast.iter_child_nodes(node)


def _read(*nodes: ast.AST | None) -> Names:
    names = (each for node in nodes if node for each in ast.walk(node) if type(each) is ast.Name)
    return frozenset(name.id for name in names if type(name.ctx) is not ast.Store)


def _bound(target: ast.AST) -> Names:
    if isinstance(target, ast.Tuple | ast.List):
        return frozenset().union(*map(_bound, target.elts))
    if isinstance(target, ast.Starred):
        return _bound(target.value)
    return frozenset([target.id] if isinstance(target, ast.Name) else [])


def assigned_in(nodes: Iterable[ast.AST]) -> dict[str, bool]:
    """The names that some code binds, and for each whether it does so only as in `x += y`."""
    names: dict[str, bool] = {}
    augmented, hidden = set(), set()
    for node in _own_nodes(nodes):
        if isinstance(node, ast.AugAssign):
            augmented.add(node.target)
        elif isinstance(node, ast.comprehension):
            hidden |= set(ast.walk(node.target))
        elif isinstance(node, ast.Name) and type(node.ctx) is not ast.Load and node not in hidden:
            names[node.id] = names.get(node.id, True) and node in augmented
        elif isinstance(node, ast.FunctionDef):
            names[node.name] = False
        elif isinstance(node, ast.alias):
            names[node.asname or node.name.partition(".")[0]] = False
    return names


def has_node(nodes: Iterable[ast.AST], *kinds: type[ast.AST]) -> bool:
    """Whether some code itself has a node of one of these kinds."""
    return any(isinstance(node, kinds) for node in _own_nodes(nodes))


class Liveness:
    def __init__(self, arguments: ast.arguments, body: list[ast.stmt]) -> None:
        own = list(_own_nodes(body))
        outer = {name for node in own if isinstance(node, ast.Nonlocal | ast.Global) for name in node.names}
        parameters = [node.arg for node in ast.walk(arguments) if isinstance(node, ast.arg)]
        self.locals = frozenset([*parameters, *assigned_in(body)]) - outer
        # A nested function may read its variables at any time.
        self._always = frozenset().union(*(_free_in(node) for node in own if isinstance(node, _SCOPES)))
        self.returns_early = any(isinstance(node, ast.Return) and node is not body[-1] for node in own)
        self.before: dict[ast.stmt, Names] = {}
        self.after: dict[ast.stmt, Names] = {}
        # For a loop, those that its next turn or its end may read.
        self.at_head: dict[ast.stmt, Names] = {}
        # For a simple statement, those whose values from before it may be read after it.
        self.through: dict[ast.stmt, Names] = {}
        self._uses: dict[ast.stmt, tuple[Names, Names]] = {}
        self._block(body, self._always, (self._always, self._always))

    def _block(self, body: list[ast.stmt], live: Names, jumps: tuple[Names, Names]) -> Names:
        for statement in reversed(body):
            self.after[statement] = live
            live = self.before[statement] = self._statement(statement, live, jumps) | self._always
        return live

    def _statement(self, node: Any, live: Names, jumps: tuple[Names, Names]) -> Names:
        if node not in self._uses:
            self._uses[node] = self._reads_and_binds(node)
        reads, binds = self._uses[node]
        if isinstance(node, ast.If):
            return reads | self._block(node.body, live, jumps) | self._block(node.orelse, live, jumps)
        if isinstance(node, ast.For | ast.While):
            head = self._block(node.orelse, live, jumps) | self.at_head.get(node, frozenset())
            head |= reads if isinstance(node, ast.While) else frozenset()
            while not (more := self._block(node.body, head, (live, head)) - binds) <= head:
                head |= more
            self.at_head[node] = head
            return head | reads
        if isinstance(node, ast.With):
            return reads | self._block(node.body, live, jumps)
        if isinstance(node, ast.Break | ast.Continue):
            return jumps[isinstance(node, ast.Continue)]
        self.through[node] = self._always if isinstance(node, ast.Return | ast.Raise) else live - binds | self._always
        return reads | self.through[node]

    @staticmethod
    def _reads_and_binds(node: ast.stmt) -> tuple[Names, Names]:
        none: Names = frozenset()
        if isinstance(node, ast.If | ast.While):
            return _read(node.test), none
        if isinstance(node, ast.For):
            return _read(node.iter, node.target), _bound(node.target)
        if isinstance(node, ast.With):
            return _read(*node.items), none
        if isinstance(node, ast.AugAssign):
            return _read(node) | _bound(node.target), none
        if isinstance(node, ast.Assign):
            return _read(node), none.union(*map(_bound, node.targets))
        return _read(node), _bound(node.target) if isinstance(node, ast.AnnAssign) and node.value else none


def _free_in(function: ast.FunctionDef | ast.Lambda) -> Names:
    """The names that a nested function may use without binding them itself."""
    body: Any = function.body if isinstance(function, ast.FunctionDef) else [function.body]
    outer = {name for node in ast.walk(function) if isinstance(node, ast.Nonlocal) for name in node.names}
    parameters = {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}
    return _read(*body) - parameters - assigned_in(body).keys() | outer
