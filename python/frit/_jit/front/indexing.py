"""Subscripts of arrays: integers, slices, new axes, arrays of integers, and masks."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..errors import raising
from ..ir.nodes import Value
from ..ir.types import BOOL, I64
from . import arrays, elementwise, numbers
from .context import Context, NotInlineError
from .elementwise import is_array, is_number
from .held import Array, Held, Indices, Lazy, Scalar, Shape, View, described, is_sequence, is_tuple
from .reductions import fold_all

# A mask that costs more than this is stored, since it is read more than once.
_MOST_RECOMPUTED_MASK = 8


class Selection(NamedTuple):
    """The elements that a key names."""

    shape: Shape
    # The indices in the array of the element at some indices in the selection.
    source: Callable[[Indices], Indices]
    # The key's arrays.
    positions: list[Array]
    is_element: bool
    fastest: int


def checked(b: Context, position: Value, extent: Value, what: str) -> Value:
    """A position in a sequence, as Python takes it. `what` is the error's message, for the position and the extent."""
    if b.target == "jit":
        if b.at_most(b.zero, position) and b.settled(b.less(position, extent)) is b.true:
            return position
        return b.index(position, extent, b.failure(raising(IndexError, what, b.line), position, extent))
    if not b.at_most(b.zero, position):
        position = b.select(b.less(position, b.zero), b.add(position, extent), position)
    is_whole_axis = extent.op == "parameter"
    inside = b.settled(b.all(b.not_(b.less(position, b.zero)), b.less(position, extent)))
    # A kernel checks each access against its argument by itself.
    if not is_whole_axis and inside is not b.true:
        b.pin("builtin", args=(inside,), detail=("within",))
    return position


def sliced(b: Context, key: slice, extent: Value) -> tuple[Value, Value, Value]:
    """The first position, the step and the length of a slice. The first means nothing if the length is 0."""
    step = b.one if key.step is None else numbers.integer(b, key.step, "a slice's step")
    b.require(b.not_(b.equal(step, b.zero)), ValueError, "slice step cannot be zero")

    def position(bound: Held) -> Value:
        value = numbers.integer(b, bound, "a slice's bound")
        is_negative = b.settled(b.less(value, b.zero))
        if is_negative.op == "constant":
            return b.add(value, extent) if is_negative is b.true else value
        return b.select(is_negative, b.add(b.element("minimum", I64, value, b.zero), extent), value)

    def forwards(step: Value) -> tuple[Value, Value]:
        first = b.zero if key.start is None else b.maximum(position(key.start), b.zero)
        end = extent if key.stop is None else b.minimum(position(key.stop), extent)
        return first, turns_between(b, first, end if end.low > I64.low // 2 else b.maximum(end, b.zero), step)

    def backwards(step: Value) -> tuple[Value, Value]:
        last = b.offset(extent, -1)
        first = last if key.start is None else b.minimum(b.maximum(position(key.start), b.integer(-1)), last)
        end = b.integer(-1) if key.stop is None else b.maximum(position(key.stop), b.integer(-1))
        return first, turns_between(b, end, first, b.sub(b.zero, step))

    if b.at_most(b.zero, step) or b.at_most(step, b.zero):
        first, length = forwards(step) if b.at_most(b.zero, step) else backwards(step)
        return first, step, length
    up, down = (
        forwards(b.maximum(step, b.one)),
        backwards(b.minimum(b.maximum(step, b.integer(-I64.high)), b.integer(-1))),
    )
    rises = b.less(b.zero, step)
    return b.select(rises, up[0], down[0]), step, b.select(rises, up[1], down[1])


def turns_between(b: Context, start: Value, stop: Value, step: Value) -> Value:
    """The length of a range with a positive step, if the distance between its ends is exact."""
    span = b.maximum(b.sub(stop, start), b.zero)
    return span if step is b.one else b.offset(b.quotient(b.offset(span, -1), step), 1)


def _items(b: Context, x: Array, key: Held) -> list[Held]:
    """A key's parts, without an ellipsis and with one for each axis."""
    items = list(key) if is_tuple(key) else [key]
    items = [elementwise.as_array(b, item, None if item else I64) if is_sequence(item) else item for item in items]
    for nth, item in enumerate(items):
        if is_array(item) and not item.shape:
            items[nth] = item = Scalar(arrays.reader(b, item)([]))
        if (is_array(item) or isinstance(item, Scalar)) and item.type is BOOL:
            raise NotInlineError
        if not (is_number(item) or is_array(item) or isinstance(item, slice) or item is None or item is ...):
            b.refuse(f"an array can't be indexed by {described(item)}")
        if is_array(item) and not item.type.is_integer:
            b.refuse(f"arrays used as indices must be of integers or bools, not {item.type}")
    missing = len(x.shape) - sum(item is not None and item is not ... for item in items)
    if missing < 0:
        b.refuse(f"too many indices for an array with {len(x.shape)} axes")
    at = next((nth for nth, item in enumerate(items) if item is ...), len(items))
    return [*items[:at], *[slice(None)] * missing, *items[at + 1 :]]


def _message(axis: int) -> str:
    return f"index {{}} is out of bounds for axis {axis} with size {{}}"


def _positions(b: Context, given: Array, axis: int, extent: Value) -> Array:
    """An array of indices, all of which are checked now. So what is gathered by them can't fail, as in NumPy."""
    if arrays.cost_of(given) > 4 and b.can_allocate:
        given = arrays.stored(b, given)
    read = arrays.reader(b, given)

    def check(indices: Indices) -> None:
        position = b.cast(read(indices), I64)
        inside = b.all(b.less(position, extent), b.not_(b.less(position, b.sub(b.zero, extent))))
        b.require(inside, IndexError, _message(axis), position, extent)

    def wrapped(element: Value) -> Value:
        position = b.cast(element, I64)
        return b.add(position, b.select(b.less(position, b.zero), extent, b.zero))

    arrays.for_each(b, given.shape, check)
    return elementwise.mapped(b, I64, [given], wrapped)


def selection(b: Context, x: Array, key: Held) -> Selection:
    items = _items(b, x, key)
    has_arrays = any(map(is_array, items))
    shape: list[Value] = []
    # For each axis of the array: a position, or an array of them, or a slice's first, step and axis in the selection.
    parts: list[Any] = []
    fastest, fastest_at = len(x.shape) + (x.fastest if isinstance(x, Lazy) else -1), None
    for item in items:
        axis = len(parts)
        if item is None:
            shape.append(b.one)
        elif isinstance(item, slice):
            first, step, length = sliced(b, item, x.shape[axis])
            fastest_at = len(shape) if axis == fastest else fastest_at
            parts.append((first, step, len(shape)))
            shape.append(length)
        elif is_array(item):
            parts.append(_positions(b, item, axis, x.shape[axis]))
        else:
            parts.append(checked(b, numbers.integer(b, item), x.shape[axis], _message(axis)))
    positions = [part for part in parts if is_array(part)]
    before, common = len(shape), ()
    if has_arrays:
        advanced = [nth for nth, item in enumerate(items) if is_array(item) or is_number(item)]
        has_gap = advanced[-1] - advanced[0] >= len(advanced) or (
            is_tuple(key)
            and any(item is ... for item in key[advanced[0] + 1 : -1])
            and len(advanced) > 1
            and len(key) > len(items)
        )
        before = 0 if has_gap else advanced[0]
        common = elementwise.broadcast_shape(b, [each.shape for each in positions])  # type: ignore[assignment]
        parts = [elementwise.broadcast(b, part, common) if is_array(part) else part for part in parts]

    def source(indices: Indices) -> Indices:
        shared = indices[before : before + len(common)]
        own = [*indices[:before], *indices[before + len(common) :]]
        return [
            b.add(part[0], b.mul(part[1], own[part[2]]))
            if type(part) is tuple
            else part(shared)
            if callable(part)
            else part
            for part in parts
        ]

    is_element = (
        not shape and not has_arrays and not (key is ... or (is_tuple(key) and any(item is ... for item in key)))
    )
    whole = (*shape[:before], *common, *shape[before:])
    return Selection(
        whole, source, positions, is_element, -1 if fastest_at is None or has_arrays else fastest_at - len(shape)
    )


def _mask_in(b: Context, x: Array, key: Held) -> Array | None:
    """The key, if it is a mask of an array's first axes."""
    mask = key[0] if is_tuple(key) and len(key) == 1 else key
    if not is_array(mask) or mask.type is not BOOL or not 0 < len(mask.shape) <= len(x.shape):
        return None
    holds = b.all(*map(b.equal, mask.shape, x.shape))
    b.require(holds, IndexError, "boolean index did not match indexed array")
    return mask  # type: ignore[no-any-return]


def _count(b: Context, mask: Array) -> Value:
    count = fold_all(b, "add", elementwise.cast(b, mask, I64))
    return b.element("minimum", I64, b.element("maximum", I64, count, b.zero), b.product(mask.shape))


def _each_chosen(b: Context, mask: Array, count: Value, body: Callable[[Indices, Value], object]) -> None:
    """Runs `body` in order for the indices where a mask holds, and their number so far."""
    if b.is_on_gpu:
        raise NotInlineError
    read, taken = arrays.reader(b, mask), b.cell(b.zero)
    taken.low, taken.high = 0, max(count.high, 0)

    def take(indices: Indices, nth: Value) -> None:
        body(indices, nth)
        b.set(taken, b.offset(nth, 1))

    def visit(indices: Indices) -> None:
        nth = b.get(taken)
        # The count could be wrong only if another thread has changed the mask.
        b.branch(b.all(read(indices), b.less(nth, count)), lambda: take(indices, nth))

    arrays.for_each(b, mask.shape, visit, kind="")


def _packed(b: Context, x: Array, mask: Array) -> Lazy:
    """The elements at which a mask of the same shape holds."""
    if arrays.cost_of(mask) > _MOST_RECOMPUTED_MASK:
        mask = arrays.stored(b, mask)
    read, holds = arrays.reader(b, x), arrays.reader(b, mask)
    own_mask, spread = (
        arrays.lazy(b, BOOL, mask.shape, holds, mask, cost=0),
        arrays.lazy(b, x.type, mask.shape, read, x, cost=0),
    )
    count = _count(b, own_mask)
    # Every element is written, so that no branch is mispredicted, and the last may need a place beyond the end.
    room, taken = arrays.allocated(b, x.type, (b.offset(count, 1),), needs_memory=True), b.cell(b.zero)
    taken.low, taken.high = 0, b.product(mask.shape).high

    def visit(indices: Indices) -> None:
        nth = b.get(taken)
        # The count could be wrong only if another thread has changed the mask.
        arrays.write_element(b, room, [b.element("minimum", I64, nth, count)], read(indices))
        b.set(taken, b.add(nth, b.cast(holds(indices), I64)))

    arrays.for_each(b, mask.shape, visit, kind="")
    view = View(room.storage, (count,), room.place)
    result = arrays.lazy(b, x.type, view.shape, arrays.reader(b, view), view, cost=0)
    result.backing = view
    elementwise.choose(result, own_mask, spread)
    return result


def get_item(b: Context, x: Array, key: Held) -> Held:
    """`x[key]`"""
    if (mask := _mask_in(b, x, key)) is not None:
        if b.is_on_gpu:
            raise NotInlineError
        if len(mask.shape) == len(x.shape):
            return _packed(b, x, mask)
        mask = arrays.stored(b, mask)
        count, inner, read = _count(b, mask), x.shape[len(mask.shape) :], arrays.reader(b, x)
        result = arrays.allocated(b, x.type, (count, *inner), needs_memory=True)

        def copy(indices: Indices, nth: Value) -> None:
            row: Any = arrays.rearranged(b, result, inner, lambda at: (nth, *at))
            arrays.fill(b, row, lambda at: read([*indices, *at]))

        _each_chosen(b, mask, count, copy)
        return result
    chosen = selection(b, x, key)
    if chosen.is_element:
        return Scalar(arrays.reader(b, x)(chosen.source([])))
    if not chosen.positions:
        return arrays.rearranged(b, x, chosen.shape, chosen.source, chosen.fastest)
    read, source = (
        arrays.reader(b, arrays.stored(b, x) if arrays.cost_of(x) > 4 and b.can_allocate else x),
        chosen.source,
    )
    return arrays.lazy(b, x.type, chosen.shape, lambda at: read(source(at)), x, *chosen.positions, cost=4, fastest=-1)


def _unshared(b: Context, x: Array, target: View) -> Array:
    """An array that writes to the target can't change."""
    is_shared = any(arrays.overlaps(b, target.storage, each) for each in arrays.reads_of(x))
    return arrays.copied(b, x) if is_shared else x


def _source(b: Context, value: Held, target: View) -> Array:
    """What is assigned, in the target's type."""
    value = (
        elementwise.as_array(b, value, target.type)
        if is_sequence(value)
        else elementwise.operand(b, value, "an assignment")
    )
    if is_number(value):
        value = Scalar(numbers.converted(b, value, target.type, is_stored=True))
    return _unshared(b, elementwise.as_array(b, value, target.type), target)


def _set_masked(b: Context, x: Array, mask: Array, value: Held) -> None:
    inner = x.shape[len(mask.shape) :]
    if is_number(value):
        view = arrays.to_write(b, x, *([] if isinstance(mask, Lazy) and mask.is_named else [mask]))
        element = numbers.converted(b, value, view.type, is_stored=True)
        axes = len(mask.shape)
        spread = arrays.rearranged(b, mask, (*mask.shape, *[b.one] * len(inner)), lambda at: at[:axes])
        new = elementwise.mapped(b, view.type, [spread, view], lambda holds, old: b.select(holds, element, old))
        elementwise.assign(b, view, new)
        return
    if (chosen := elementwise.chosen_of(value)) and not inner and elementwise.is_same_mask(b, chosen.mask, mask):
        view = arrays.stored(b, x)

        def merge(holds: Value, new: Value, old: Value) -> Value:
            return b.select(holds, b.cast(new, view.type), old)

        elementwise.assign(b, view, elementwise.mapped(b, view.type, [*chosen, view], merge))
        return
    if b.is_on_gpu:
        raise NotInlineError
    view = arrays.to_write(b, x)
    mask, source = _unshared(b, arrays.stored(b, mask), view), _source(b, value, view)
    count = _count(b, mask)
    elementwise.require_broadcast(b, source.shape, (count, *inner))
    read = elementwise.broadcast(b, source, (count, *inner))

    def copy(indices: Indices, nth: Value) -> None:
        row: Any = arrays.rearranged(b, view, inner, lambda at: (*indices, *at))
        arrays.fill(b, row, lambda at: read([nth, *at]))

    _each_chosen(b, mask, count, copy)


def set_item(b: Context, x: Array, key: Held, value: Held) -> None:
    """`x[key] = value`"""
    if (mask := _mask_in(b, x, key)) is not None:
        _set_masked(b, x, mask, value)
        return
    view = arrays.stored(b, x)
    items = list(key) if is_tuple(key) else [key]
    if any(is_array(item) or is_sequence(item) for item in items):
        if b.is_on_gpu and not b.is_in_prange:
            raise NotInlineError
        arrays.to_write(b, view)
        key = tuple(_unshared(b, item, view) if is_array(item) else item for item in items)
    chosen = selection(b, view, key)
    if chosen.is_element and is_number(value):
        element = numbers.converted(b, value, view.type, is_stored=True)
        arrays.write_element(b, arrays.to_write(b, view), chosen.source([]), element)
    elif not chosen.positions:
        elementwise.assign(b, arrays.rearranged(b, view, chosen.shape, chosen.source), value)
    else:
        source = _source(b, value, view)
        elementwise.require_broadcast(b, source.shape, chosen.shape)
        read = elementwise.broadcast(b, source, chosen.shape)
        arrays.for_each(b, chosen.shape, lambda at: arrays.write_element(b, view, chosen.source(at), read(at)), kind="")
