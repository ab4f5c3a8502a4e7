"""frit's element-wise functions as formulas, which come of calling the very functions on placeholders."""

import functools
import sys
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ... import _frit
from ..ir.arithmetic import Arithmetic
from ..ir.nodes import Value
from ..ir.types import BOOL, F32, F64, TYPES, Type, type_of

# An operand's type, and whether it is one of Python's numbers. Or an option that is known now, its class and `None`.
Kind: TypeAlias = tuple[Any, ...]

_PYTHONS = {"b": bool, "i": int, "f": float, "c": complex}


class Formula(NamedTuple):
    # The types in which it takes the operands that aren't options.
    operands: tuple[Type, ...]
    # Each has an operation, its result's type and its operands: the numbers of earlier values, or constants.
    terms: tuple[tuple[str, Type, tuple[Any, ...]], ...]
    result: int
    type: Type
    cost: int

    def applied(self, b: Arithmetic, operands: list[Value]) -> Value:
        values = operands.copy()
        for op, type, args in self.terms:
            values.append(b.element(op, type, *(values[x] if isinstance(x, int) else b.constant(*x) for x in args)))
        return values[self.result]


def _constant(type: Type, bits: int) -> tuple[Type, Any]:
    """A constant from its bits, as the IR holds them."""
    if type.kind in "fc":
        word = np.uint64(bits).view(np.float64) if type.real is F64 else np.uint32(bits).view(np.float32)
        return type, complex(word) if type.kind == "c" else float(word)
    return type, bool(bits) if type is BOOL else int(np.uint64(bits).astype(type.dtype))


def _operand_types(function: Any, name: str, kinds: list[tuple[Type, bool]]) -> list[Type]:
    """The types of the operands, once Python's numbers have got theirs."""
    if not any(is_weak for _, is_weak in kinds):
        return [type for type, _ in kinds]
    if isinstance(theirs := getattr(function, "__wrapped__", None), np.ufunc):
        given = [_PYTHONS[type.kind] if is_weak and type is not BOOL else type.dtype for type, is_weak in kinds]
        loop = theirs.resolve_dtypes((*given, None))
    else:
        skipped = name == "where"
        common = np.result_type(
            *(_PYTHONS[type.kind]() if is_weak else type.dtype for type, is_weak in kinds[skipped:])
        )
        loop = (BOOL.dtype,) * skipped + (common,) * len(kinds)
    return [type_of(own) if is_weak else type for (type, is_weak), own in zip(kinds, loop, strict=False)]


@functools.lru_cache(maxsize=4096)
def formula_of(name: str, kinds: tuple[Kind, ...], options: tuple[tuple[str, Any], ...] = ()) -> Formula | None:
    """The formula of one of frit's functions, unless that isn't element-wise. For bad types it raises as that does."""
    function = getattr(sys.modules["frit"], name)
    types = _operand_types(function, name, [kind for kind in kinds if len(kind) == 2])
    # frit's own would read the exponents, to refuse negative ones. Callers check those.
    if name == "power" and (common := type_of(np.power.resolve_dtypes((*(t.dtype for t in types), None))[0])):
        terms = ("cast", common, (0,)), ("cast", common, (1,)), ("pow", common, (2, 3))
        return Formula(tuple(types), terms, 4, common, 100)
    placeholders = [_frit.placeholder(type.code) for type in types]
    remaining = iter(placeholders)
    result = function(*(next(remaining) if len(kind) == 2 else kind[0] for kind in kinds), **dict(options))
    found = _frit.formula(placeholders, result) if type(result) is _frit.ndarray and result.shape == (2,) else None
    if found is None:
        return None
    steps, cost = [], 0
    for op, source, target, args in found[0]:
        own = [BOOL if op == "select" and nth == 0 else TYPES[source] for nth in range(len(args))]
        operands = tuple(
            _constant(type, x) if is_constant else x for type, (is_constant, x) in zip(own, args, strict=True)
        )
        steps.append((op, TYPES[target], operands))
        cost += cost_of(op, TYPES[source])
    return Formula(tuple(types), tuple(steps), found[1], TYPES[result._code], cost)


@functools.cache
def cost_of(op: str, type: Type) -> int:
    """About how many instructions an operation of the loop form takes."""
    if op in ("div", "sqrt") and type in (F32, F64):
        return 12
    return _frit.cost_of(op, type.code) or (10 if op in ("quotient", "modulo") else 1)
