"""The table of the functions that have an inline form, and what their arguments have in common."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from ..ir.nodes import Value
from ..ir.types import Type, type_of
from . import numbers
from .context import Context, NotInlineError
from .held import Held, Lazy, Shape, View, is_sequence

F = TypeVar("F", bound=Callable[..., Any])

# Each takes the context and the function's own arguments. For any that it lacks, or refuses with `NotInlineError`, the
# function is left to the library.
INLINE: dict[Any, Callable[..., Held]] = {}


def inline(*functions: Any) -> Callable[[F], F]:
    def register(form: F) -> F:
        INLINE.update(dict.fromkeys(functions, form))
        return form

    return register


signature_of = functools.cache(inspect.signature)


def known(held: Held) -> Any:
    """An option as the object that it is, if it is known now."""
    if numbers.is_constant(held):
        return held.value.detail
    if is_sequence(held):
        return tuple(map(known, held))
    if held is None or type(held) in (str, bool, int):
        return held
    raise NotInlineError


def named_type(dtype: Held, default: Type) -> Type:
    try:
        return default if dtype is None else type_of(dtype)
    except TypeError:
        raise NotInlineError from None


def axis_of(b: Context, axis: Held, count: int) -> int:
    nth = known(axis)
    if not isinstance(nth, int) or not -count <= nth < count:
        b.refuse(f"axis {nth} is out of bounds for an array with {count} axes")
    return nth % count


def axes_of(b: Context, axis: Held, count: int) -> list[int]:
    """The axes that an option names, in order."""
    axes = (
        range(count) if axis is None else [axis_of(b, each, count) for each in (axis if is_sequence(axis) else [axis])]
    )
    if len(set(axes)) < len(axes):
        b.refuse("an axis is named twice")
    return sorted(axes)


def extents(b: Context, shape: Held) -> list[Value]:
    if isinstance(shape, View | Lazy):
        raise NotInlineError
    return [numbers.integer(b, extent, "an extent") for extent in (shape if is_sequence(shape) else [shape])]


def shape_of(b: Context, shape: Held) -> Shape:
    """The shape of a new array."""
    given = extents(b, shape)
    checked = [b.maximum(extent, b.zero) for extent in given]
    b.require(
        b.all(*(b.not_(b.less(extent, b.zero)) for extent in given)), ValueError, "negative dimensions are not allowed"
    )
    return tuple(extent if extent.op != "constant" else safe for extent, safe in zip(given, checked, strict=True))
