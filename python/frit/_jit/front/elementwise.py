"""Element-wise operations on arrays, with broadcasting; and assignments to whole arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..ir.nodes import For, If, Value, effects_of
from ..ir.types import Type
from ..loops.dependence import conditions_for_writing
from . import arrays, numbers
from .context import Context, NotInlineError
from .held import Array, Chosen, Either, Held, Indices, Lazy, Registers, Scalar, Shape, View, described, is_sequence

# A lazy array that costs more than this is stored before it is broadcast.
_MOST_REPEATED = 4


def is_array(x: Held) -> bool:
    return isinstance(x, View | Lazy)


def is_number(x: Held) -> bool:
    return isinstance(x, Scalar | Either)


def kind_of(x: Held) -> tuple[Type, bool]:
    """A number's or an array's type, and whether that is weak."""
    if isinstance(x, Either):
        return x.common.type, all(case.is_weak for _, case in x.cases)
    return x.type, isinstance(x, Scalar) and x.is_weak


def as_array(b: Context, x: Held, type: Type | None = None) -> Array:
    """As `numpy.asarray`."""
    if is_array(x):
        return x if type in (None, x.type) else cast(b, x, type)
    if is_number(x):
        value = numbers.converted(b, x, type or kind_of(x)[0])
        return arrays.lazy(b, value.type, (), lambda _: value)
    if not is_sequence(x):
        raise NotInlineError
    parts = [as_array(b, item, type) for item in x]
    type = type or numbers.common_type([(part.type, False) for part in parts] or [kind_of(b.weak(0.0))])
    inner = parts[0].shape if parts else ()
    for part in parts:
        if len(part.shape) != len(inner):
            b.refuse("the items of a sequence that becomes an array must have one shape")
        require_shape(b, part.shape, inner, "the items of a sequence have different shapes")
    result = arrays.allocated(b, type, (b.integer(len(parts)), *inner))
    for nth, part in enumerate(parts):
        row: Any = arrays.rearranged(b, result, inner, lambda at, nth=nth: (b.integer(nth), *at))  # type: ignore[misc]
        arrays.fill(b, row, arrays.reader(b, cast(b, part, type)))
    return result


def operand(b: Context, x: Held, what: str) -> Held:
    """A number or an array."""
    if not (is_number(x) or is_array(x) or is_sequence(x)):
        b.refuse(f"{what} takes numbers and arrays, not {described(x)}")
    return as_array(b, x) if is_sequence(x) else x


def _shown(shape: Shape) -> str:
    return "(" + ",".join(["{}"] * len(shape)) + ",)"[len(shape) != 1 :]


def require_shape(b: Context, shape: Shape, other: Shape, message: str) -> None:
    holds = b.all(*map(b.equal, shape, other))
    b.require(holds, ValueError, f"{message}: {_shown(shape)} and {_shown(other)}", *shape, *other)


def broadcast_shape(b: Context, shapes: Sequence[Shape]) -> Shape:
    result: list[Value] = []
    holds = b.true
    for shape in shapes:
        result = [b.one] * (len(shape) - len(result)) + result
        for axis, extent in enumerate(shape, len(result) - len(shape)):
            own = result[axis]
            is_one = [b.settled(b.equal(x, b.one)) for x in (own, extent)]
            holds = b.all(holds, b.any(b.equal(own, extent), *is_one))
            result[axis] = (
                own if is_one[0] is b.false else extent if is_one[1] is b.false else b.select(is_one[0], extent, own)
            )
    message = "operands could not be broadcast together with shapes " + " ".join(map(_shown, shapes))
    b.require(holds, ValueError, message, *(extent for shape in shapes for extent in shape))
    return tuple(result)


def broadcast(b: Context, x: Array, shape: Shape) -> Callable[[Indices], Value]:
    """What gives the elements of an array in a shape that it is known to broadcast to."""
    own, skipped = x.shape, len(shape) - len(x.shape)
    is_repeated = any(
        n is not b.one and (axis < skipped or own[axis - skipped] is b.one) for axis, n in enumerate(shape)
    )
    if is_repeated and arrays.cost_of(x) > _MOST_REPEATED and (b.can_allocate or arrays.is_small(own)):
        x = arrays.stored(b, x)
    element = arrays.reader(b, x)
    may_be_one = [
        n is not to and b.settled(b.equal(n, b.one)) is not b.false
        for n, to in zip(own[::-1], shape[::-1], strict=False)
    ][::-1]

    def index(axis: int, indices: Indices) -> Value:
        if own[axis] is b.one or axis + skipped < 0:
            return b.zero
        position = indices[axis + skipped]
        return b.index(position, own[axis], None) if may_be_one[axis - len(own)] else position

    return lambda indices: element([index(axis, indices) for axis in range(len(own))])


def chosen_of(x: Held) -> Chosen | None:
    return x.chosen if isinstance(x, Lazy) and not x.stored else None


def choose(vector: Lazy, mask: Lazy, spread: Lazy) -> None:
    # They keep their values for as long as the vector lives.
    for x in (mask, spread):
        x.is_named, x.is_spent = True, False
    vector.chosen = Chosen(mask, spread)


def is_same_mask(b: Context, one: Array, other: Array) -> bool:
    """Whether two masks are sure to have the same elements."""
    if one.shape != other.shape:
        return False
    with b.inside():
        anywhere = [b.counter(b.zero, extent) for extent in one.shape]
        return arrays.reader(b, one)(anywhere) is arrays.reader(b, other)(anywhere)


def mapped(b: Context, type: Type, operands: Sequence[Array], compute: Callable[..., Value], cost: int = 1) -> Lazy:
    """An array of what a function gives for the elements of others."""
    every = [chosen for chosen in map(chosen_of, operands) if chosen]
    if len(every) == len(operands) and all(is_same_mask(b, every[0].mask, each.mask) for each in every[1:]):
        packed = [arrays.reader(b, x) for x in operands]
        result = arrays.lazy(
            b, type, operands[0].shape, lambda at: compute(*(read(at) for read in packed)), *operands, cost=cost
        )
        spreads = [arrays.reader(b, each.spread) for each in every]

        def spread(at: Indices) -> Value:
            return compute(*(read(at) for read in spreads))

        choose(
            result,
            every[0].mask,
            arrays.lazy(b, type, every[0].mask.shape, spread, *(each.spread for each in every), cost=cost),
        )
        return result
    shape = operands[0].shape if len(operands) == 1 else broadcast_shape(b, [x.shape for x in operands])
    readers = [broadcast(b, x, shape) for x in operands]
    return arrays.lazy(b, type, shape, lambda at: compute(*(read(at) for read in readers)), *operands, cost=cost)


def cast(b: Context, x: Array, type: Type) -> Lazy:
    return mapped(b, type, [x], lambda value: b.cast(value, type), cost=type is not x.type)


def _plain(b: Context, x: Either, others: list[Held]) -> Scalar:
    """A number of several types as an operand beside arrays, whose result must have one."""
    rest = [kind_of(other) for other in others if other is not x]
    types = [numbers.common_type([(case.type, case.is_weak), *rest]) for _, case in x.cases]
    # Where they differ, the array gets the type that holds them all.
    type = numbers.common_type([(each, False) for each in types])
    return Scalar(numbers.converted(b, x, type))


def apply(b: Context, name: str, given: Sequence[Held], options: Any = (), *, is_ufunc: bool = True) -> Held:
    """One of frit's element-wise functions, by its name."""
    operands: list[Held] = [as_array(b, x) if is_sequence(x) else x for x in given]
    if is_ufunc and all(map(is_number, operands)):
        return numbers.operation(b, name, operands, is_operator=False)
    numeric = [x for x in operands if is_array(x) or is_number(x)]
    operands = [_plain(b, x, numeric[name == "where" :]) if isinstance(x, Either) else x for x in operands]
    if is_ufunc:
        name, operands = numbers.adjusted(b, name, [operand(b, x, name) for x in operands])
    is_option = [
        not is_ufunc and nth > 0 and name != "where" and (x is None or (numbers.is_constant(x) and x.is_weak))
        for nth, x in enumerate(operands)
    ]
    numeric = [x for x, option in zip(operands, is_option, strict=True) if not option]
    if not all(is_array(x) or is_number(x) for x in numeric):
        raise NotInlineError
    kinds = [(x and x.value.detail,) if option else kind_of(x) for x, option in zip(operands, is_option, strict=True)]
    # Equal numbers of different types mustn't find each other's formula.
    formula = numbers.formula_for(
        b, name, [(*kind, type(kind[0]), None) if len(kind) == 1 else kind for kind in kinds], options
    )
    if formula is None:
        raise NotInlineError
    fixed = [
        None if is_array(x) else numbers.converted(b, x, type)
        for x, type in zip(numeric, formula.operands, strict=True)
    ]

    def compute(*elements: Value) -> Value:
        remaining = iter(elements)
        return numbers.evaluated(b, formula, [value or next(remaining) for value in fixed])

    moving = [x for x in numeric if is_array(x)]
    if not moving:
        return Scalar(compute())
    result = mapped(b, formula.type, moving, compute, formula.cost)
    if name == "power" and formula.type.kind == "i" and (fixed[1] is None or fixed[1].low < 0):
        arrays.stored(b, result)  # Its error belongs to this line.
    return result if result.shape else Scalar(result.element([]))


def assign(b: Context, target: Array, value: Held, *, is_same_kind: bool = False) -> None:
    """`target[...] = value`"""
    if is_sequence(value):
        value = as_array(b, value, target.type)
    value = operand(b, value, "an assignment")
    if is_same_kind and not np.can_cast(kind_of(value)[0].dtype, target.type.dtype, "same_kind"):
        b.refuse(
            f"a result of {kind_of(value)[0]} can't be written to an array of {target.type}: convert it with `astype`"
        )
    if is_number(value):
        element = numbers.converted(b, value, target.type, is_stored=not is_same_kind)
        arrays.fill(b, arrays.to_write(b, target), lambda _: element)
        return
    # An array that the program can still reach must keep the value that it has now.
    view = arrays.to_write(b, target, *([] if isinstance(value, Lazy) and value.is_named else [value]))
    require_broadcast(b, value.shape, view.shape)

    def write(source: Array) -> None:
        read = broadcast(b, source, view.shape)
        arrays.fill(b, view, lambda indices: b.cast(read(indices), view.type))

    # This may store the value, which must happen outside any branch.
    broadcast(b, value, view.shape)
    if not any(arrays.overlaps(b, view.storage, each) for each in arrays.reads_of(value)):
        write(value)
        return
    with b.inside() as direct:
        write(value)
    if isinstance(view.storage, Registers):
        conditions: list[Value] | None = [] if arrays.is_small(view.shape) else None
    elif any(isinstance(each, For) and effects_of(each).stores for each in direct):
        conditions = conditions_for_writing(b, direct)
    else:
        # All elements are read before the first is written.
        conditions = []
    holds = b.false if conditions is None else b.settled(b.all(*conditions))
    if holds is b.true:
        b.splice(direct)
    elif holds is b.false:
        write(arrays.copied(b, value))
    else:
        with b.inside() as indirect:
            write(arrays.copied(b, value))
        b.add_structure(If(holds, direct, indirect))


def require_broadcast(b: Context, shape: Shape, target: Shape) -> None:
    """Raises unless a shape broadcasts to another."""
    padded = [b.one] * (len(shape) - len(target)) + list(target)
    holds = b.all(*(b.any(b.equal(n, to), b.equal(n, b.one)) for n, to in zip(shape[::-1], padded[::-1], strict=False)))
    message = f"could not broadcast input array from shape {_shown(shape)} into shape {_shown(target)}"
    b.require(holds, ValueError, message, *shape, *target)
