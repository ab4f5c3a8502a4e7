"""The compiler of Python functions. Its folders stand here in the pipeline's order.

| part | its job |
|---|---|
| `function`, `kernels`, `program`, `work_items` | what users call |
| `signature`, `compiling` | a call's types, and the globals that it has read |
| `front/` | runs the syntax tree with values of the loop form in place of numbers and arrays |
| `ir/` | the loop form, and the builder that simplifies it |
| `loops/` | moves checks out of loops, proves turns independent, and gives them threads, lanes or a GPU |
| `expansions`, `emit`, `pieces` | write the definition from which `frit-lang` makes the IR |
"""

from .errors import CompileError
from .function import jit
from .kernels import Grid, func, kernel
from .program import Program
from .work_items import (
    atomic,
    barrier,
    fast,
    global_id,
    global_size,
    group_count,
    group_id,
    local,
    local_id,
    local_size,
    prange,
    sub_group,
    work_group,
)

__all__ = [
    "CompileError",
    "Grid",
    "Program",
    "atomic",
    "barrier",
    "fast",
    "func",
    "global_id",
    "global_size",
    "group_count",
    "group_id",
    "jit",
    "kernel",
    "local",
    "local_id",
    "local_size",
    "prange",
    "sub_group",
    "work_group",
]
