"""The inline forms of the functions that show an array's elements otherwise, or tell of its shape."""

from typing import Any

import numpy as np

from ..ir.nodes import Value
from . import arrays, creation, elementwise, library
from .context import Context, NotInlineError
from .elementwise import as_array, is_array, is_number, kind_of
from .held import Array, Held, Indices, Lazy, Registers, Scalar, Shape, View, is_sequence
from .inline import axes_of, axis_of, extents, inline, known, shape_of
from .numbers import cast, each_case


@inline(np.shape)
def shape(b: Context, a: Held) -> Held:
    return tuple(Scalar(extent, True) for extent in as_array(b, a).shape)


@inline(np.ndim)
def ndim(b: Context, a: Held) -> Held:
    return b.weak(len(as_array(b, a).shape))


@inline(np.size)
def size(b: Context, a: Held, axis: Held = None) -> Held:
    own = as_array(b, a).shape
    return Scalar(b.product(own[nth] for nth in axes_of(b, axis, len(own))), True)


def permuted(b: Context, x: Array, order: list[int]) -> Array:
    inverse = sorted(range(len(order)), key=order.__getitem__)
    fastest = inverse[arrays.fastest_axis(b, x)] - len(order) if order else -1
    return arrays.rearranged(
        b, x, tuple(x.shape[axis] for axis in order), lambda at: [at[nth] for nth in inverse], fastest
    )


@inline(np.transpose)
def transpose(b: Context, a: Held, axes: Held = None) -> Held:
    count = len((a := as_array(b, a)).shape)
    if axes is not None and len(axes_of(b, axes, count)) != count:
        b.refuse("axes don't match array")
    return permuted(b, a, [*range(count)][::-1] if axes is None else [axis_of(b, axis, count) for axis in axes])


@inline(np.ndarray.transpose)
def _transpose(b: Context, a: Held, *axes: Held) -> Held:
    return transpose(b, a, axes[0] if len(axes) == 1 and not is_number(axes[0]) else axes or None)


@inline(np.swapaxes, np.ndarray.swapaxes)
def swapaxes(b: Context, a: Held, axis1: Held, axis2: Held) -> Held:
    order = [*range(len((a := as_array(b, a)).shape))]
    first, second = (axis_of(b, axis, len(order)) for axis in (axis1, axis2))
    order[first], order[second] = second, first
    return permuted(b, a, order)


@inline(np.flip)
def flip(b: Context, m: Held, axis: Held = None) -> Held:
    own = (m := as_array(b, m)).shape
    axes = axes_of(b, axis, len(own))

    def source(at: Indices) -> Indices:
        return [b.sub(b.offset(own[nth], -1), i) if nth in axes else i for nth, i in enumerate(at)]

    return arrays.rearranged(b, m, own, source, arrays.fastest_axis(b, m))


@inline(np.expand_dims)
def expand_dims(b: Context, a: Held, axis: Held) -> Held:
    own = iter((a := as_array(b, a)).shape)
    count = len(a.shape) + (len(axis) if is_sequence(axis) else 1)
    new = axes_of(b, axis, count)
    expanded = tuple(b.one if nth in new else next(own) for nth in range(count))
    return arrays.rearranged(b, a, expanded, lambda at: [i for nth, i in enumerate(at) if nth not in new])


@inline(np.squeeze, np.ndarray.squeeze)
def squeeze(b: Context, a: Held, axis: Held = None) -> Held:
    own = (a := as_array(b, a)).shape
    gone = [nth for nth, n in enumerate(own) if n is b.one] if axis is None else axes_of(b, axis, len(own))
    for nth, extent in enumerate(own):
        if nth in gone:
            b.require(
                b.equal(extent, b.one),
                ValueError,
                "cannot select an axis to squeeze out which has size not equal to one",
            )
        elif axis is None:
            b.require(
                b.not_(b.equal(extent, b.one)), ValueError, "`squeeze` in a compiled function needs its axis named"
            )

    def source(at: Indices) -> Indices:
        rest = iter(at)
        return [b.zero if nth in gone else next(rest) for nth in range(len(own))]

    return arrays.rearranged(b, a, tuple(n for nth, n in enumerate(own) if nth not in gone), source)


@inline(np.diagonal, np.ndarray.diagonal)
def diagonal(b: Context, a: Held, offset: Held = 0) -> Held:
    a, above = as_array(b, a), known(offset)
    if len(a.shape) != 2:
        raise NotInlineError
    first = b.integer(max(-above, 0)), b.integer(max(above, 0))
    length = b.maximum(b.minimum(*map(b.sub, a.shape, first)), b.zero)
    result = arrays.rearranged(b, a, (length,), lambda at: [b.add(at[0], start) for start in first])
    if isinstance(result, View):
        result.is_writable = False
    return result


@inline(np.diag)
def diag(b: Context, v: Held) -> Held:
    if len((v := as_array(b, v)).shape) != 1:
        return diagonal(b, v)
    read, zero = arrays.reader(b, v), b.number(v.type, 0)
    return arrays.lazy(b, v.type, v.shape * 2, lambda at: b.select(b.equal(*at), read(at[:1]), zero), v)


def _first_if_contiguous(b: Context, x: View) -> Value | None:
    """A view's offset, if it is sure to be row-major with no gaps."""
    offset, strides = arrays.layout(b, x)
    wanted = arrays.row_major_strides(b, x.shape, x.type.real if isinstance(x.storage, Registers) else x.type)
    return offset if all(n is b.one or a is to for n, a, to in zip(x.shape, strides, wanted, strict=True)) else None


def is_contiguous(b: Context, x: Held) -> bool:
    return is_array(x) and _first_if_contiguous(b, arrays.stored(b, x)) is not None


def _reshaped(b: Context, x: Array, new: Shape) -> Array:
    x = arrays.resolved(x)
    if len(new) == len(x.shape) == 1:
        return arrays.rearranged(b, x, new, list)
    view = arrays.copied(b, x) if isinstance(x, Lazy) and not x.is_named else arrays.stored(b, x)
    first = _first_if_contiguous(b, view)
    if first is None:
        expected = library.Result(x.type, len(new), is_view=True, is_writable=view.is_writable)

        def method(array: Any, *shape: int) -> Any:
            return array.reshape(shape)

        result: View = library.typed_call(b, "reshape", method, [view, *(Scalar(n, True) for n in new)], expected)
        return View(result.storage, new, tuple, view.is_writable)
    if isinstance(view.storage, Registers):
        return View(view.storage, new, lambda at: (b.add(first, arrays.flat_index(b, at, new)),), view.is_writable)
    where = [view.storage.args[0], first, *arrays.row_major_strides(b, new, x.type)]
    return arrays.in_memory(b, x.type, new, where, view.storage.detail._replace(repeats=False), view.is_writable)


@inline(np.reshape)
def reshape(b: Context, a: Held, /, shape: Held) -> Held:
    a, new = as_array(b, a), extents(b, shape)
    total = b.product(a.shape)
    unknown = [nth for nth, extent in enumerate(new) if extent.high < 0]
    if len(unknown) > 1:
        b.refuse("can only specify one unknown dimension")
    rest, holds = b.one, b.true
    for extent in (extent for extent in new if extent.high >= 0):
        holds = b.all(holds, b.not_(b.less(extent, b.zero)), b.fits("mul", rest, extent))
        rest = b.mul(rest, extent)
    message = f"cannot reshape array of size {{}} into shape ({', '.join(['{}'] * len(new))})"
    given = tuple(new)
    if unknown:
        new[unknown[0]] = b.quotient(total, b.element("maximum", total.type, rest, b.one))
        holds, rest = b.all(holds, b.less(b.zero, rest)), b.mul(rest, new[unknown[0]])
    b.require(b.all(holds, b.equal(rest, total)), ValueError, message, total, *given)
    return _reshaped(b, a, tuple(new))


@inline(np.ndarray.reshape)
def _reshape(b: Context, a: Held, /, *shape: Held) -> Held:
    return reshape(b, a, shape[0] if len(shape) == 1 else shape)


@inline(np.ndarray.flatten)
def flatten(b: Context, a: Held) -> Held:
    copy = creation.copy(b, a)
    return _reshaped(b, copy, (b.product(copy.shape),))


@inline(np.ravel, np.ndarray.ravel)
def ravel(b: Context, a: Held) -> Held:
    a = arrays.resolved(as_array(b, a))
    if isinstance(a, Lazy) and not a.is_named:
        return _reshaped(b, a, (b.product(a.shape),))
    if _first_if_contiguous(b, a := arrays.stored(b, a)) is None:
        raise NotInlineError
    return _reshaped(b, a, (b.product(a.shape),))


@inline(np.ascontiguousarray)
def ascontiguousarray(b: Context, a: Held) -> Held:
    if not is_contiguous(b, a) or not a.shape:
        raise NotInlineError
    return a


@inline(np.broadcast_to)
def broadcast_to(b: Context, array: Held, shape: Held) -> Held:
    x, new = arrays.stored(b, as_array(b, array)), shape_of(b, shape)
    own, skipped = x.shape, len(new) - len(x.shape)
    if skipped < 0 or isinstance(x.storage, Registers):
        raise NotInlineError
    elementwise.require_broadcast(b, own, new)
    steps = [b.cast(b.not_(b.settled(b.equal(n, b.one))), n.type) for n in own]
    result: Any = arrays.rearranged(b, x, new, lambda at: [*map(b.mul, at[skipped:], steps)])
    result.is_writable = False
    return result


def _part(b: Context, x: Held, op: str) -> Held:
    x = x if is_number(x) else arrays.resolved(as_array(b, x))
    if is_number(x):

        def of(case: Scalar) -> Scalar:
            if case.type.kind == "c":
                return Scalar(b.element(op, case.type.real, cast(b, case, case.type)), case.is_weak)
            return case if op == "real" else Scalar(b.number(case.type, 0), case.is_weak)

        return each_case(b, [x], of)
    type = kind_of(x)[0]
    if type.kind != "c":
        return x if op == "real" else arrays.lazy(b, type, x.shape, lambda _: b.number(type, 0))
    if isinstance(x, Lazy) and not x.is_named:
        return elementwise.mapped(b, type.real, [x], lambda z: b.element(op, type.real, z), 0)
    view = arrays.addressed(b, x, is_kept=True)
    root, offset, *strides = view.storage.args  # type: ignore[union-attr]
    storage = b.pure("storage", type.real, (root, b.offset(offset, int(op == "imag")), *strides), view.storage.detail)  # type: ignore[union-attr]
    return View(storage, view.shape, view.place, view.is_writable)


@inline(np.real)
def real(b: Context, val: Held) -> Held:
    return _part(b, val, "real")


@inline(np.imag)
def imag(b: Context, val: Held) -> Held:
    return _part(b, val, "imag")
