"""What can't be compiled, and how compiled code raises errors."""

import functools
import linecache
from collections.abc import Callable
from types import FunctionType
from typing import Any

from .ir.nodes import Line


class CompileError(TypeError):
    """A function has something that frit can't compile. The message shows the line, and says what to write instead."""

    __module__ = "frit"


def refusal(reason: str, line: Line) -> CompileError:
    text = linecache.getline(line.file, line.number).strip()
    return CompileError(f'{reason}\n  File "{line.file}", line {line.number}, in {line.function}\n    {text}')


def _call(function: Callable[..., Any], *args: Any) -> Any: return function(*args)  # fmt: skip


def at_line(line: Line, function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, called from a frame that tracebacks and warnings show as the user's line."""

    code = _call.__code__.replace(
        co_filename=line.file, co_name=line.function, co_qualname=line.function, co_firstlineno=line.number
    )
    return functools.partial(FunctionType(code, {}), function)


def raising(kind: type[Exception], message: str, line: Line) -> Callable[..., Any]:
    """What raises an error whose message is formatted with the arguments."""

    def fail(*args: Any) -> None:
        raise kind(f"{message.format(*args)} ({line})")

    return fail
