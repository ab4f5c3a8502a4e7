"""Rewrites `match` as a chain of `if`."""

import ast
from typing import Any

from ..errors import refusal
from ..ir.nodes import Line


class Matches(ast.NodeTransformer):
    """Takes the patterns of numbers: literals, dotted names, `|`, captures, `_`, tuples of those, and guards."""

    def __init__(self, line: Line) -> None:
        self.line = line

    def visit_Match(self, node: ast.Match) -> Any:
        self.generic_visit(node)
        # No variable of the program's can have this name.
        name = f"match {node.lineno}:{node.col_offset}"
        rest: list[ast.stmt] = []
        for case in reversed(node.cases):
            tests = self._tests(case.pattern, ast.Name(name, ast.Load())) + ([case.guard] if case.guard else [])
            rest = [ast.copy_location(ast.If(_all(tests), case.body, rest), case.pattern)] if tests else case.body
        held = ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], node.subject), node.subject)
        return [ast.fix_missing_locations(each) for each in [held, *rest]]

    def _tests(self, pattern: ast.pattern, value: ast.expr) -> list[ast.expr]:
        """What must all hold for a value to match. They bind the pattern's names."""
        match pattern:
            case ast.MatchValue(wanted):
                return [ast.Compare(value, [ast.Eq()], [wanted])]
            case ast.MatchSingleton(None):
                return [ast.Compare(value, [ast.Is()], [ast.Constant(None)])]
            case ast.MatchOr(patterns):
                return [ast.BoolOp(ast.Or(), [_all(self._tests(each, value)) for each in patterns])]
            case ast.MatchAs(inner, name):
                tests = self._tests(inner, value) if inner else []
                if name:
                    bound = ast.Tuple(
                        [ast.NamedExpr(ast.Name(name, ast.Store()), value), ast.Constant(True)], ast.Load()
                    )
                    tests.insert(0, ast.Subscript(bound, ast.Constant(1), ast.Load()))
                return tests
            case ast.MatchSequence(items):
                length = ast.Call(ast.Name("len", ast.Load()), [value], [])
                parts = (
                    self._tests(item, ast.Subscript(value, ast.Constant(nth), ast.Load()))
                    for nth, item in enumerate(items)
                )
                return [
                    ast.Compare(length, [ast.Eq()], [ast.Constant(len(items))]),
                    *(test for part in parts for test in part),
                ]
        advice = "only numbers, `None`, `|`, names, `_` and tuples of those can be matched: write `if` and `elif`"
        raise refusal(advice, self.line._replace(number=pattern.lineno))


def _all(tests: list[ast.expr]) -> ast.expr:
    return ast.BoolOp(ast.And(), tests) if len(tests) > 1 else tests[0] if tests else ast.Constant(True)
