"""Finds a function's syntax tree, and refuses one that its code didn't come from."""

import ast
import dis
import inspect
import weakref
from collections.abc import Iterator
from types import CodeType, ModuleType
from typing import Any

from ..errors import refusal
from ..ir.nodes import Line
from .liveness import Liveness
from .matching import Matches

# What the compiler adds or chooses by the rest of the module, as when a name there is imported.
_INCIDENTAL = frozenset(
    ["PUSH_NULL", "PRECALL", "EXTENDED_ARG", "NOP", "COPY_FREE_VARS", "RESUME", "NOT_TAKEN", "POP_TOP", "KW_NAMES"]
)


class Source:
    """A function as it was written."""

    def __init__(self, node: ast.FunctionDef | ast.Lambda, file: str) -> None:
        self.node, self.file = node, file
        self.name = getattr(node, "name", "<lambda>")
        self.body: list[ast.stmt] = (
            [ast.copy_location(ast.Return(node.body), node.body)] if isinstance(node, ast.Lambda) else node.body
        )
        self.liveness = Liveness(node.args, self.body)
        self.line = Line(file, node.lineno, self.name)


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _meaning(code: CodeType, asserts: set[int]) -> set[Any]:
    """What a code does at each place in the source. `assert` is left out, since pytest and `-O` rewrite it."""
    found = set()
    for each in _codes(code):
        for step in dis.get_instructions(each):
            place = step.positions
            if place and place.lineno and place.lineno not in asserts and step.opname not in _INCIDENTAL:
                is_jump = step.opcode in dis.hasjrel
                if not is_jump and not isinstance(step.argval, CodeType) and "<locals>" not in str(step.argval):
                    is_access = step.opname.startswith(("LOAD_", "STORE_", "RETURN_"))
                    # The place of a method's call starts at its name or at its object.
                    end = place.end_lineno, place.end_col_offset
                    found.add((end, step.opname[:5] if is_access else step.opname, repr(step.argval)))
    return {item for item in found if item[2] != "None"}


def _bytecode(code: CodeType) -> list[Any]:
    def constants(each: CodeType) -> str:
        return repr([x for x in each.co_consts if not isinstance(x, CodeType)])

    return [(each.co_code, each.co_names, each.co_varnames, constants(each)) for each in _codes(code)]


def _is_compiled_to(node: ast.FunctionDef | ast.Lambda, function: Any) -> bool:
    code = function.__code__
    # Python compiles a method call otherwise where the module has imported its object.
    names = {name for each in _codes(code) for name in each.co_names if name.isidentifier()}
    imports = "".join(f"import {name}\n" for name in names if isinstance(function.__globals__.get(name), ModuleType))
    outer: Any = ast.parse(f"{imports}def outer({', '.join(code.co_freevars)}): pass")
    outer.body[-1].body = [node if isinstance(node, ast.FunctionDef) else ast.copy_location(ast.Expr(node), node)]
    module = compile(outer, code.co_filename, "exec", flags=code.co_flags & _FUTURE_FLAGS, dont_inherit=True)
    candidates = [each for each in list(_codes(module))[2:] if each.co_name == code.co_name]
    if any(_bytecode(each) == _bytecode(code) for each in candidates):
        return True
    statements = (each for each in ast.walk(node) if isinstance(each, ast.Assert))
    asserts = {line for each in statements for line in range(each.lineno, (each.end_lineno or 0) + 1)}
    return any(_meaning(each, asserts) == _meaning(code, asserts) for each in candidates)


def _candidates(code: CodeType) -> list[ast.FunctionDef | ast.Lambda]:
    if code.co_name == "<lambda>":
        nodes = ast.walk(ast.parse("".join(inspect.findsource(code)[0])))
        return [node for node in nodes if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno]
    lines, first = inspect.getsourcelines(code)
    is_indented = lines[0][:1].isspace()
    tree: Any = ast.parse("\n" * (first - 1 - is_indented) + "if 1:\n" * is_indented + "".join(lines))
    node = tree.body[0].body[0] if is_indented else tree.body[0]
    return [node] if isinstance(node, ast.FunctionDef) else []


_FUTURE_FLAGS = __import__("__future__").annotations.compiler_flag
_known: weakref.WeakKeyDictionary[Any, tuple[CodeType, Source]] = weakref.WeakKeyDictionary()


def source_of(function: Any) -> Source:
    """The source of a plain function."""
    code = function.__code__
    if (known := _known.get(function)) and known[0] is code:
        return known[1]
    line = Line(code.co_filename, code.co_firstlineno, code.co_name)
    if code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise refusal("a generator or a coroutine can't be compiled: fill an array, and return that", line)
    try:
        nodes = [node for node in _candidates(code) if _is_compiled_to(node, function)]
    except OSError:
        raise refusal(f"the source of {code.co_name} can't be found: put it in a file or a notebook", line) from None
    except (SyntaxError, IndexError, inspect.tokenize.TokenError):  # type: ignore[attr-defined]
        nodes = []
    if not nodes:
        raise refusal(f"the source of {code.co_name} has changed since it was loaded: reload or restart", line)
    _known[function] = code, Source(Matches(line).visit(nodes[0]), code.co_filename)
    return _known[function][1]
