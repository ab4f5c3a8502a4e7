"""Folds of arrays along axes, and products of vectors and matrices."""

import functools
import math
from collections.abc import Callable, Sequence

from ..ir.nodes import Value
from ..ir.types import BOOL, F16, F32, I64, Type
from . import arrays, elementwise, numbers
from .context import Context, NotInlineError
from .held import Array, Held, Indices, Scalar, Shape, View, fixed_shape

# A fold down the columns takes so many at a time, whose sums stay in the first cache.
_COLUMNS = 512
# And so many rows, which memory delivers side by side.
_ROWS = 4
# The library multiplies matrices with more products than this sooner, though a call of it takes a few microseconds.
_MOST_INLINE_PRODUCTS = 24**3


def _identity(b: Context, op: str, type: Type) -> Value:
    if op in ("add", "mul", "bitor", "bitxor"):
        return b.number(type, op == "mul")
    if op == "bitand" or (type is BOOL and op == "minimum"):
        return b.number(type, -1)
    if type.kind == "f":
        return b.constant(type, math.inf if op == "minimum" else -math.inf)
    return b.number(type, type.high if op == "minimum" else type.low)


def fold(
    b: Context, op: str, type: Type, shape: Shape, element: Callable[[Indices], Value], fastest: int = -1
) -> Value:
    """Combines the elements at all the indices of a shape, by one of frit's operations."""
    wide = F32 if type is F16 else type
    if arrays.is_small(shape) and not (b.is_on_gpu and not b.is_in_prange):
        values = [b.cast(element(indices), wide) for indices in arrays.all_indices(b, shape)]
        total = values[0] if values else _identity(b, op, wide)
        for value in values[1:]:
            total = b.element(op, wide, total, value)
        return b.cast(total, type)
    cell = b.cell(_identity(b, op, wide), is_fold=True)

    def combine(indices: Indices) -> None:
        value = b.cast(element(indices), wide)
        b.set(cell, b.element(op, wide, b.get(cell), value))

    arrays.for_each(b, shape, combine, fastest)
    return b.cast(b.get(cell), type)


def fold_all(b: Context, op: str, x: Array) -> Value:
    return fold(b, op, x.type, x.shape, arrays.reader(b, x), arrays.fastest_axis(b, x))


def _down_columns(
    b: Context, op: str, result: View, inner: Shape, element: Callable[[Indices, Indices], Value]
) -> None:
    """Folds into an array row by row, so that the innermost loop goes along memory."""
    type, columns, width = result.type, result.shape[-1], b.integer(_COLUMNS)
    read = arrays.reader(b, result)

    def strip(outer: Indices) -> None:
        first = b.mul(outer[-1], width)
        count = b.minimum(b.sub(columns, first), width)

        def each_column(new: Callable[[Indices], Value]) -> None:
            def write(j: Value) -> None:
                at = [*outer[:-1], b.add(first, j)]
                arrays.write_element(b, result, at, new(at))

            b.repeat(b.zero, count, write, "array")

        def add_rows(rows: list[Indices]) -> None:
            def folded(at: Indices) -> Value:
                return functools.reduce(lambda total, k: b.element(op, type, total, element(at, k)), rows, read(at))

            each_column(folded)

        def all_rows(before: Indices) -> None:
            group = b.integer(_ROWS)
            groups = b.quotient(inner[-1], group)
            b.repeat(
                b.zero, groups, lambda nth: add_rows([[*before, b.offset(b.mul(nth, group), k)] for k in range(_ROWS)])
            )
            b.repeat(b.mul(groups, group), inner[-1], lambda k: add_rows([[*before, k]]))

        each_column(lambda _: _identity(b, op, type))
        arrays.for_each(b, inner[:-1], all_rows, kind="")

    arrays.for_each(b, (*result.shape[:-1], b.quotient(b.offset(columns, _COLUMNS - 1), width)), strip)


def folded(b: Context, op: str, x: Array, axes: Sequence[int], *, keeps_axes: bool = False) -> Held:
    """The folds along some axes, which are in order and aren't negative."""
    if x.type.kind == "c" and op not in ("add", "mul"):
        raise NotInlineError
    kept = [axis for axis in range(len(x.shape)) if axis not in axes]
    inner, outer = tuple(x.shape[axis] for axis in axes), tuple(x.shape[axis] for axis in kept)
    if op in ("minimum", "maximum"):
        message = f"zero-size array to reduction operation {op} which has no identity"
        b.require(b.all(*(b.less(b.zero, extent) for extent in inner)), ValueError, message)
    if (chosen := elementwise.chosen_of(x)) and axes:
        identity = _identity(b, op, x.type)
        total = Scalar(
            fold_all(
                b, op, elementwise.mapped(b, x.type, chosen, lambda holds, value: b.select(holds, value, identity))
            )
        )
        return arrays.lazy(b, x.type, (b.one,), lambda _: total.value) if keeps_axes else total
    if kept and b.is_on_gpu and not b.is_in_prange and not arrays.is_small(inner):
        raise NotInlineError
    read, type = arrays.reader(b, x), x.type
    order = sorted(range(len(x.shape)), key=[*kept, *axes].__getitem__)
    fastest = len(x.shape) + arrays.fastest_axis(b, x)

    def element(at: Indices, k: Indices) -> Value:
        both = [*at, *k]
        return read([both[nth] for nth in order])

    result: Held
    if not kept:
        result = Scalar(fold_all(b, op, x))
        result = elementwise.as_array(b, result) if keeps_axes else result
    elif (
        fastest == kept[-1]
        and b.can_allocate
        and type is not F16
        and not arrays.is_small(inner)
        and not arrays.is_small(outer)
    ):
        result = arrays.allocated(b, type, outer)
        _down_columns(b, op, result, inner, element)
    else:
        along = list(axes).index(fastest) - len(axes) if fastest in axes else -1
        count = math.prod(fixed_shape(inner) or [1000])

        def compute(at: Indices) -> Value:
            return fold(b, op, type, inner, lambda k: element(at, k), along)

        result = arrays.lazy(b, type, outer, compute, x, cost=count * arrays.cost_of(x), fastest=-1)
    if not keeps_axes:
        return result
    shape = tuple(b.one if axis in axes else extent for axis, extent in enumerate(x.shape))
    return arrays.rearranged(b, result, shape, lambda indices: [indices[axis] for axis in kept])


def position_of(b: Context, name: str, x: Array) -> Scalar:
    """`argmin` or `argmax` of all elements: the first NaN, or else the first extreme."""
    if x.type.kind == "c" or (b.is_on_gpu and not b.is_in_prange):
        raise NotInlineError
    size = b.product(x.shape)
    b.require(b.less(b.zero, size), ValueError, f"attempt to get {name} of an empty sequence")
    read = arrays.reader(b, x)
    best, position = b.cell(read([b.zero] * len(x.shape))), b.cell(b.zero)
    position.low, position.high = 0, max(size.high - 1, 0)

    def compare(indices: Indices) -> None:
        value, old = read(indices), b.get(best)
        low, high = (value, old) if name == "argmin" else (old, value)
        is_better = b.not_(b.element("le", BOOL, high, low))
        is_better = b.all(is_better, b.element("eq", BOOL, old, old)) if x.type.kind == "f" else is_better
        b.set(best, b.select(is_better, value, old))
        b.set(position, b.select(is_better, arrays.flat_index(b, indices, x.shape), b.get(position)))

    arrays.for_each(b, x.shape, compare, kind="")
    return Scalar(b.get(position))


def _reused(b: Context, x: Array) -> Array:
    """A factor whose elements are each needed many times."""
    return arrays.stored(b, x) if arrays.cost_of(x) > 1 and (b.can_allocate or arrays.is_small(x.shape)) else x


def product(b: Context, x: Array, y: Array, by_library: Callable[[View, Array, Array], None]) -> Held:
    """`x @ y` for vectors and matrices. `by_library` writes a large product of matrices."""
    ranks = len(x.shape), len(y.shape)
    if not (min(ranks) > 0 and max(ranks) <= 2):
        raise NotInlineError
    depth, shape = x.shape[-1], (*x.shape[:-1], *y.shape[1:])
    is_fixed = arrays.is_small(x.shape) and arrays.is_small(y.shape)
    if shape and b.is_on_gpu and not b.is_in_prange and not arrays.is_small((depth,)):
        raise NotInlineError
    elementwise.require_shape(b, (depth,), y.shape[:1], "the inner extents of a product differ")
    type = numbers.common_type([(x.type, False), (y.type, False)])
    times, plus = ("bitand", "bitor") if type is BOOL else ("mul", "add")
    x, y = _reused(b, x) if ranks[1] == 2 else x, _reused(b, y) if ranks[0] == 2 else y
    left, right = arrays.reader(b, x), arrays.reader(b, y)

    def term(at: Indices) -> Value:
        """The indices are those of the row, of the sum, and of the column."""
        return b.element(times, type, b.cast(left(at[: ranks[0]]), type), b.cast(right(at[ranks[0] - 1 :]), type))

    fastest = arrays.fastest_axis(b, y) if ranks[1] == 2 else arrays.fastest_axis(b, x)

    def terms() -> Array:
        return arrays.lazy(b, type, (*x.shape, *y.shape[1:]), term, x, y, fastest=fastest)

    if ranks != (2, 2) or is_fixed or not b.can_allocate or b.is_on_gpu or arrays.is_small((depth,)):
        result = folded(b, plus, terms(), [ranks[0] - 1])
        return arrays.stored(b, result) if shape and arrays.is_small(shape) else result
    result = arrays.allocated(b, type, shape, needs_memory=True)
    factors = [arrays.addressed(b, each, is_kept=False) for each in (x, y)]

    def inline() -> None:
        if fastest == -1 and type is not F16 and not arrays.is_small(shape[1:]):
            _down_columns(b, plus, result, (depth,), lambda at, k: term([at[0], k[0], at[1]]))
        else:
            arrays.fill(b, result, lambda at: fold(b, plus, type, (depth,), lambda k: term([at[0], k[0], at[1]])))

    extents = [b.element("minimum", I64, extent, b.integer(1 << 20)) for extent in (*shape, depth)]
    is_short = b.less(b.product(extents), b.integer(_MOST_INLINE_PRODUCTS))
    b.branch(is_short, inline, lambda: by_library(result, *factors))
    return result
