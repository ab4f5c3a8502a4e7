"""The inline forms of the functions that make, copy and join arrays."""

from typing import Any

import numpy as np

from ..ir.nodes import Value
from ..ir.types import F64, I64, Type
from . import arrays, elementwise, numbers
from .context import Context, NotInlineError
from .elementwise import as_array, is_array, is_number, kind_of
from .held import Array, Held, Indices, Scalar, Shape, is_sequence
from .indexing import turns_between
from .inline import axis_of, inline, known, named_type, shape_of


def _by_columns(order: Held) -> bool:
    if known(order) not in ("C", "F", "K", None):
        raise NotInlineError
    return bool(order == "F")


def _new(b: Context, shape: Shape, type: Type, fill: Held, by_columns: bool) -> Array:
    if fill is None:
        new = arrays.allocated(b, type, shape[::-1] if by_columns else shape)
        return arrays.rearranged(b, new, shape, lambda at: at[::-1]) if by_columns else new
    if not is_number(fill):
        raise NotInlineError
    value = (
        numbers.converted(b, fill, type)
        if type.kind in "fc" or kind_of(fill)[0].kind in "biu"
        else b.cast(arrays.reader(b, as_array(b, fill))([]), type)
    )
    return arrays.lazy(b, type, shape, lambda _: value, fastest=-len(shape) if by_columns and shape else -1)


def _register_fills(name: str, number: Any) -> None:
    def fill(b: Context) -> Held:
        return None if number is None else b.weak(number)

    @inline(getattr(np, name))
    def new(b: Context, shape: Held, dtype: Held = None, order: Held = "C") -> Held:
        return _new(b, shape_of(b, shape), named_type(dtype, F64), fill(b), _by_columns(order))

    @inline(getattr(np, f"{name}_like"))
    def alike(b: Context, a: Held, dtype: Held = None, order: Held = "K", *, shape: Held = None) -> Held:
        return full_like(b, a, fill(b), dtype, order, shape=shape)


for _name, _number in (("empty", None), ("zeros", 0), ("ones", 1)):
    _register_fills(_name, _number)


@inline(np.ndarray)
def ndarray(b: Context, shape: Held, dtype: Held = None) -> Held:
    return _new(b, shape_of(b, shape), named_type(dtype, F64), None, False)


@inline(np.full)
def full(b: Context, shape: Held, fill_value: Held, dtype: Held = None, order: Held = "C") -> Held:
    if not is_number(fill_value):
        raise NotInlineError
    return _new(b, shape_of(b, shape), named_type(dtype, kind_of(fill_value)[0]), fill_value, _by_columns(order))


@inline(np.full_like)
def full_like(
    b: Context, a: Held, fill_value: Held, dtype: Held = None, order: Held = "K", *, shape: Held = None
) -> Held:
    a = as_array(b, a)
    keeps_columns = order == "K" and shape is None and len(a.shape) > 1 and arrays.fastest_axis(b, a) == -len(a.shape)
    new_shape = a.shape if shape is None else shape_of(b, shape)
    return _new(b, new_shape, named_type(dtype, a.type), fill_value, _by_columns(order) or keeps_columns)


@inline(np.arange)
def arange(b: Context, start: Held, stop: Held = None, step: Held = None, dtype: Held = None) -> Held:
    given = [b.weak(0), start] if stop is None else [start, stop]
    given.append(b.weak(1) if step is None else step)
    if not all(is_number(x) and kind_of(x)[0].kind == "i" for x in given):
        raise NotInlineError
    first, end, by = (numbers.integer(b, x) for x in given)
    type = named_type(dtype, I64)
    if by.low <= 0 <= by.high or type.kind == "b" or type.size < 4:
        raise NotInlineError
    b.require(b.fits("sub", end, first), MemoryError, "an array is too large")
    length = turns_between(b, first, end, by) if by.low > 0 else turns_between(b, end, first, b.sub(b.zero, by))
    return arrays.lazy(b, type, (length,), lambda at: b.cast(b.add(first, b.mul(at[0], by)), type))


@inline(np.eye)
def eye(b: Context, N: Held, M: Held = None, k: Held = None, dtype: Held = None) -> Held:
    type, diagonal = named_type(dtype, F64), b.zero if k is None else numbers.integer(b, k)

    def element(at: Indices) -> Value:
        return b.cast(b.equal(b.sub(at[1], at[0]), diagonal), type)

    return arrays.lazy(b, type, shape_of(b, (N, N if M is None else M)), element)


@inline(np.identity)
def identity(b: Context, n: Held, dtype: Held = None) -> Held:
    return eye(b, n, dtype=dtype)


def _triangle(b: Context, m: Held, k: Held, is_upper: bool) -> Held:
    m, diagonal = as_array(b, m), b.zero if k is None else numbers.integer(b, k)
    if len(m.shape) < 2:
        raise NotInlineError
    read, zero = arrays.reader(b, m), b.number(m.type, 0)

    def element(at: Indices) -> Value:
        own = b.sub(at[-1], at[-2])
        return b.select(b.less(own, diagonal) if is_upper else b.less(diagonal, own), zero, read(at))

    return arrays.lazy(b, m.type, m.shape, element, m, fastest=-1)


@inline(np.triu)
def triu(b: Context, m: Held, k: Held = None) -> Held:
    return _triangle(b, m, k, True)


@inline(np.tril)
def tril(b: Context, m: Held, k: Held = None) -> Held:
    return _triangle(b, m, k, False)


@inline(np.asarray, np.asanyarray)
def asarray(b: Context, a: Held, dtype: Held = None) -> Held:
    return as_array(b, a, None if dtype is None else named_type(dtype, F64))


@inline(np.array)
def array(b: Context, object: Held, dtype: Held = None) -> Held:
    made = asarray(b, object, dtype)
    return elementwise.cast(b, made, made.type) if made is object else made


@inline(np.copy, np.ndarray.copy)
def copy(b: Context, a: Held, order: Held = "C") -> Held:
    result = elementwise.cast(b, a := as_array(b, a), a.type)
    result.fastest = -len(a.shape) if _by_columns(order) and a.shape else -1
    return result


@inline(np.astype, np.ndarray.astype)
def astype(b: Context, x: Held, dtype: Held, *, copy: Held = True) -> Held:
    type = named_type(dtype, F64)
    if is_number(x):
        return Scalar(b.cast(arrays.reader(b, as_array(b, x))([]), type))
    return x if type is x.type and not known(copy) else elementwise.cast(b, x, type)


@inline(np.ndarray.fill)
def fill(b: Context, a: Held, value: Held) -> None:
    elementwise.assign(b, a, value)


@inline(np.copyto)
def copyto(b: Context, dst: Held, src: Held) -> None:
    if not is_array(dst) or not is_array(src):
        raise NotInlineError
    elementwise.assign(b, dst, src, is_same_kind=True)


@inline(np.concatenate)
def concatenate(b: Context, parts: Held, /, axis: Held = 0) -> Held:
    if not is_sequence(parts) or not parts or axis is None:
        raise NotInlineError
    parts = [as_array(b, part) for part in parts]
    if not parts[0].shape or any(len(part.shape) != len(parts[0].shape) for part in parts):
        raise NotInlineError
    along = axis_of(b, axis, len(parts[0].shape))

    def others(x: Array) -> Shape:
        return (*x.shape[:along], *x.shape[along + 1 :])

    starts = [b.zero]
    for part in parts:
        elementwise.require_shape(
            b, others(part), others(parts[0]), "arrays that are joined must match in their other axes"
        )
        starts.append(b.add(starts[-1], part.shape[along]))
    shape = (*parts[0].shape[:along], starts[-1], *parts[0].shape[along + 1 :])
    result = arrays.allocated(b, numbers.common_type([kind_of(part) for part in parts]), shape)
    for start, part in zip(starts, parts, strict=False):

        def shifted(at: Indices, start: Value = start) -> Indices:
            return [*at[:along], b.add(at[along], start), *at[along + 1 :]]

        region: Any = arrays.rearranged(b, result, part.shape, shifted)
        arrays.fill(b, region, arrays.reader(b, elementwise.cast(b, part, result.type)))
    return result


@inline(np.roll)
def roll(b: Context, a: Held, shift: Held, axis: Held = None) -> Held:
    a = as_array(b, a)
    if not is_number(shift) or is_sequence(axis) or (axis is None and len(a.shape) != 1):
        raise NotInlineError
    along = axis_of(b, axis or 0, len(a.shape))
    extent, read = a.shape[along], arrays.reader(b, a)
    by = b.modulo(numbers.integer(b, shift), b.maximum(extent, b.one))

    def element(at: Indices) -> Value:
        moved = b.sub(at[along], by)
        return read([*at[:along], b.add(moved, b.select(b.less(moved, b.zero), extent, b.zero)), *at[along + 1 :]])

    return arrays.lazy(b, a.type, a.shape, element, a, cost=2)
