"""The inline forms of what only a kernel has. Each is a `builtin`, which `frit-lang` lowers as it does for Rust."""

import functools
from typing import Any

from .. import work_items
from ..ir.nodes import Memory, Value
from ..ir.types import BOOL, F64, I64, U32, U64, Type
from . import arrays, indexing, numbers
from .context import Context
from .elementwise import is_array, kind_of
from .held import Held, Registers, Scalar, View, fixed_shape
from .inline import INLINE, inline, named_type, shape_of
from .pythons import number

_FOLDS = ("sum", "prod", "min", "max")
# No grid has more work-items along a dimension.
_MOST_ITEMS = 1 << 41


def _in_kernel(b: Context, name: str) -> None:
    if b.target != "kernel":
        b.refuse(f"`{name}` needs work-groups: put `@frit.kernel` on this function")


def storage_of(b: Context, variable: Value, type: Type, shape: tuple[Value, ...], is_writable: bool = True) -> View:
    """An array that the kernel indexes through a variable. Any two of its arguments may overlap."""
    origins = frozenset([-1 if variable.op == "parameter" else variable.serial])
    # Nothing is known of its layout, and the offset tells the whole array from any other view.
    strides = tuple(b.parameter(I64) for _ in shape)
    where = [variable, b.parameter(I64, detail=strides), *strides]
    return arrays.in_memory(b, type, shape, where, Memory(origins, repeats=True), is_writable)


def _size(name: str, b: Context, *dimension: Held) -> Held:
    _in_kernel(b, name)
    args = tuple(b.cast(numbers.integer(b, each), U64) for each in dimension)
    return Scalar(b.cast(b.pin("builtin", U64, args, ("call", name), (0, _MOST_ITEMS)), I64), True)


for _name in ("global_id", "global_size", "local_id", "local_size", "group_id", "group_count"):
    INLINE[getattr(work_items, _name)] = functools.partial(_size, _name)
for _name in ("id", "lane", "size"):
    INLINE[getattr(work_items.sub_group, _name)] = functools.partial(_size, f"sub_group::{_name}")


@inline(work_items.barrier)
def barrier(b: Context) -> None:
    _in_kernel(b, "barrier")
    arrays.settle(b)
    b.pin("builtin", detail=("call", "barrier"))


@inline(work_items.local)
def local(b: Context, shape: Held, dtype: Held = None) -> Held:
    _in_kernel(b, "local")
    extents, type = shape_of(b, shape), named_type(dtype, F64)
    if not fixed_shape(extents) or type.kind == "c":
        b.refuse("local memory has a constant shape and real elements: write a number, or a global that is one")
    variable = b.pin("builtin", I64, (), ("local", type.code, fixed_shape(extents)))
    return storage_of(b, variable, type, extents)


def _own(b: Context, x: Held, name: str) -> tuple[Value, bool]:
    type, is_weak = kind_of(x := number(b, x, name))
    if type.kind == "c":
        b.refuse(f"`{name}` takes real numbers: pass the parts one by one")
    return numbers.converted(b, x, type), is_weak


def _moved(name: str, b: Context, x: Held, source: Held, /) -> Held:
    _in_kernel(b, name)
    value, is_weak = _own(b, x, name)
    return Scalar(
        b.pin("builtin", value.type, (value, b.cast(numbers.integer(b, source), U64)), ("call", name)), is_weak
    )


def _folded(name: str, b: Context, fold: Held, x: Held, /) -> Held:
    _in_kernel(b, name)
    if fold not in _FOLDS:
        b.refuse(f"a fold is one of {_FOLDS}")
    value, is_weak = _own(b, x, name)
    value = b.cast(value, I64) if value.type is BOOL else value
    return Scalar(b.pin("builtin", value.type, (b.constant(U32, _FOLDS.index(fold)), value), ("call", name)), is_weak)


@inline(work_items.sub_group.ballot)
def ballot(b: Context, holds: Held, /) -> Held:
    _in_kernel(b, "ballot")
    return Scalar(b.pin("builtin", U64, (numbers.truth(b, number(b, holds, "ballot")),), ("call", "sub_group::ballot")))


def _atomic(method: str, b: Context, array: Held, index: Held, *operands: Held) -> Held:
    _in_kernel(b, "atomic")
    wanted = 0 if method == "load" else 2 if method == "compare_and_swap" else 1
    if not is_array(array) or len(operands) != wanted:
        b.refuse(f"this atomic takes an array, an index and {wanted} numbers")
    view = arrays.to_write(b, array)
    chosen, type = indexing.selection(b, view, index), view.type
    takes_floats = method in ("load", "store", "swap", "fetch_add", "fetch_sub")
    if isinstance(view.storage, Registers) or not chosen.is_element:
        b.refuse("an atomic needs one element of an argument or of local memory")
    if type.size < 4 or type.kind not in "iu" + "f" * takes_floats:
        b.refuse(f"this atomic needs integers{' or floats' * takes_floats} of 32 or 64 bits, not {type}")
    values = [numbers.converted(b, number(b, x, "an atomic"), type) for x in operands]
    place = (view.storage, *view.place(chosen.source([])))
    old = b.pin("builtin", type, (*place, *values), ("atomic", method, len(place)))
    return None if method == "store" else Scalar(old)


def _fast(name: str, b: Context, *operands: Held) -> Held:
    if b.target == "jit" or len(operands) != 1 + (name == "div"):
        b.refuse(f"`fast.{name}` takes {1 + (name == 'div')} numbers, in a kernel or a func")
    given = [number(b, x, name) for x in operands]
    type = numbers.common_type([*map(kind_of, given), (F64, True)])
    if type.kind != "f":
        b.refuse(f"`fast.{name}` takes real numbers")
    args = tuple(numbers.converted(b, x, type) for x in given)
    return Scalar(b.pure("primitive", type, args, f"fast::{'ln' if name == 'log' else name}"))


def _members(holder: type) -> dict[str, Any]:
    return {name: getattr(holder, name) for name in vars(holder) if not name.startswith("_")}


for _holder in (work_items.sub_group, work_items.work_group):
    for _name, _function in _members(_holder).items():
        _form = _folded if _name.endswith(("reduce", "scan")) else _moved
        INLINE.setdefault(_function, functools.partial(_form, f"{_holder.__name__}::{_name}"))
for _name, _function in _members(work_items.atomic).items():
    _is_fetch = _name not in ("load", "store", "swap", "compare_and_swap")
    INLINE[_function] = functools.partial(_atomic, "fetch_" * _is_fetch + _name.rstrip("_"))
INLINE.update({function: functools.partial(_fast, name) for name, function in _members(work_items.fast).items()})
