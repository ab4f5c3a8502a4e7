"""Inverses, solutions and determinants of matrices in registers, by elimination with partial pivoting."""

import numpy as np

from ..ir.nodes import Value
from ..ir.types import BOOL, F32, F64, Type
from . import arrays, elementwise, numbers
from .context import Context, NotInlineError
from .held import Array, Held, Scalar, fixed_shape

Rows = list[list[Value]]


def _rows(b: Context, x: Array, type: Type) -> Rows:
    elements = [b.cast(value, type) for value in map(arrays.reader(b, x), arrays.all_indices(b, x.shape))]
    width = len(elements) // x.shape[0].detail
    return [elements[start : start + width] for start in range(0, len(elements), width)]


def _type(b: Context, matrix: Array, *others: Array) -> Type:
    """The type of the work, if that can be done in registers."""
    shape = fixed_shape(matrix.shape)
    if (b.is_on_gpu and not b.is_in_prange) or not shape or len(shape) != 2 or shape[0] != shape[1] or not shape[0]:
        raise NotInlineError
    if not all(
        arrays.is_small(x.shape) and x.shape[:1] == matrix.shape[:1] and b.zero not in x.shape
        for x in (matrix, *others)
    ):
        raise NotInlineError
    type = numbers.common_type([(F64 if x.type.kind in "biu" else x.type, False) for x in (matrix, *others)])
    if type not in (F32, F64):
        raise NotInlineError
    return type


def _eliminate(b: Context, rows: Rows, type: Type) -> Value:
    """Makes the square at the left of some rows triangular. Gives whether that has swapped an odd number of rows."""
    is_odd = b.false
    for k in range(len(rows)):
        for i in range(k + 1, len(rows)):
            swaps = b.element("lt", BOOL, b.element("abs", type, rows[k][k]), b.element("abs", type, rows[i][k]))
            is_odd = b.element("bitxor", BOOL, is_odd, swaps)
            for j in range(k, len(rows[k])):
                rows[k][j], rows[i][j] = (
                    b.select(swaps, rows[i][j], rows[k][j]),
                    b.select(swaps, rows[k][j], rows[i][j]),
                )
        for row in rows[k + 1 :]:
            factor = b.select(b.cast(rows[k][k], BOOL), b.element("div", type, row[k], rows[k][k]), row[k])
            for j in range(k + 1, len(row)):
                row[j] = b.element("sub", type, row[j], b.element("mul", type, factor, rows[k][j]))
    return is_odd


def _solved(b: Context, matrix: Rows, sides: Rows, type: Type, like: Array) -> Array:
    size, rows = len(matrix), [left + right for left, right in zip(matrix, sides, strict=True)]
    _eliminate(b, rows, type)
    b.require(b.all(*(b.cast(rows[k][k], BOOL) for k in range(size))), np.linalg.LinAlgError, "Singular matrix")
    for k in reversed(range(size)):
        for j in range(size, len(rows[k])):
            for i in range(k + 1, size):
                rows[k][j] = b.element("sub", type, rows[k][j], b.element("mul", type, rows[k][i], rows[i][j]))
            rows[k][j] = b.element("div", type, rows[k][j], rows[k][k])
    result = arrays.allocated(b, type, like.shape)
    arrays.fill(b, result, lambda at: rows[at[0].detail][size + (at[1].detail if len(at) > 1 else 0)])
    return result


def inv(b: Context, a: Held) -> Held:
    a = elementwise.as_array(b, a)
    type, size = _type(b, a), a.shape[0].detail
    identity = [[b.number(type, i == j) for j in range(size)] for i in range(size)]
    return _solved(b, _rows(b, a, type), identity, type, a)


def solve(b: Context, a: Held, sides: Held, /) -> Held:
    a, sides = elementwise.as_array(b, a), elementwise.as_array(b, sides)
    if len(sides.shape) not in (1, 2):
        raise NotInlineError
    type = _type(b, a, sides)
    return _solved(b, _rows(b, a, type), _rows(b, sides, type), type, sides)


def det(b: Context, a: Held) -> Held:
    a = elementwise.as_array(b, a)
    rows = _rows(b, a, type := _type(b, a))
    product = b.select(_eliminate(b, rows, type), b.number(type, -1), b.number(type, 1))
    for k, row in enumerate(rows):
        product = b.element("mul", type, product, row[k])
    return Scalar(product)
