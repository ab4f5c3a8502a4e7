"""The inline forms of the reductions and the products."""

import numpy as np

from ..._products import matmul as frits_matmul
from ..ir.nodes import Value
from ..ir.types import BOOL, F16, F32, F64, I64, U64, Type
from . import arrays, elementwise, indexing, library, numbers, reductions, small_matrices, views
from .context import Context, NotInlineError
from .elementwise import apply, as_array, is_array, is_number
from .held import Array, Held, Scalar, View, fixed_shape
from .inline import axes_of, inline, known, named_type

# The ufuncs that fold in any order, by frit's operations. `bool` has others.
FOLDS = {
    "add": "add",
    "multiply": "mul",
    "minimum": "minimum",
    "maximum": "maximum",
    "logical_and": "bitand",
    "logical_or": "bitor",
}
_ON_TRUTHS = {"add": "bitor", "mul": "bitand", "minimum": "bitand", "maximum": "bitor"}


def reduce(b: Context, name: str, a: Held, axis: Held = None, dtype: Held = None, *, keepdims: Held = False) -> Held:
    """The fold by a ufunc, in NumPy's type for it."""
    a, op = as_array(b, a), FOLDS[name]
    widest = {"b": I64, "i": I64, "u": U64}.get(a.type.kind, a.type) if op in ("add", "mul") else a.type
    type = BOOL if name.startswith("logical") else named_type(dtype, widest)
    axes, keeps_axes = axes_of(b, axis, len(a.shape)), bool(known(keepdims))
    return reductions.folded(
        b, _ON_TRUTHS.get(op, op) if type is BOOL else op, as_array(b, a, type), axes, keeps_axes=keeps_axes
    )


def _register(name: str, *functions: str) -> None:
    def with_type(b: Context, a: Held, axis: Held = None, dtype: Held = None, *, keepdims: Held = False) -> Held:
        return reduce(b, name, a, axis, dtype, keepdims=keepdims)

    def without(b: Context, a: Held, axis: Held = None, *, keepdims: Held = False) -> Held:
        return reduce(b, name, a, axis, keepdims=keepdims)

    both = [
        getattr(holder, function) for holder in (np, np.ndarray) for function in functions if hasattr(holder, function)
    ]
    inline(*both)(with_type if name in ("add", "multiply") else without)


_register("add", "sum")
_register("multiply", "prod")
_register("minimum", "min", "amin")
_register("maximum", "max", "amax")
_register("logical_and", "all")
_register("logical_or", "any")


def _inexact(type: Type) -> Type:
    return type if type.kind in "fc" else F64


def _over(b: Context, total: Held, count: Scalar, type: Type) -> Held:
    """A sum over a number of elements, in a type."""
    quotient = apply(b, "divide", [total, Scalar(b.cast(count.value, F64), True)])
    return as_array(b, quotient, type) if is_array(quotient) else Scalar(b.cast(quotient.value, type))


@inline(np.mean, np.ndarray.mean)
def mean(b: Context, a: Held, axis: Held = None, dtype: Held = None, *, keepdims: Held = False) -> Held:
    a = as_array(b, a)
    type = named_type(dtype, _inexact(a.type))
    total = reduce(b, "add", a, axis, (F32 if type is F16 else type).dtype, keepdims=keepdims)
    return _over(b, total, views.size(b, a, axis), type)


def _squared(b: Context, x: Array) -> Array:
    type = x.type.real

    def square(part: Value) -> Value:
        return b.element("mul", type, part, part)

    def both(z: Value) -> Value:
        return b.element("add", type, square(b.element("real", type, z)), square(b.element("imag", type, z)))

    return elementwise.mapped(b, type, [x], both if x.type.kind == "c" else square)


@inline(np.var, np.ndarray.var)
def var(b: Context, a: Held, axis: Held = None, *, ddof: Held = None, keepdims: Held = False) -> Held:
    a = as_array(b, a)
    if a.type is F16 or not a.shape or (axis is not None and b.is_on_gpu and not b.is_in_prange):
        raise NotInlineError
    a = arrays.stored(b, a) if b.can_allocate else a
    centre = mean(b, a, axis, keepdims=axis is not None)
    total = reduce(b, "add", _squared(b, apply(b, "subtract", [a, centre])), axis, keepdims=keepdims)
    count = views.size(b, a, axis).value
    count = count if ddof is None else b.maximum(b.element("sub", I64, count, numbers.integer(b, ddof, "ddof")), b.zero)
    return _over(b, total, Scalar(count), _inexact(a.type).real)


@inline(np.std, np.ndarray.std)
def std(b: Context, a: Held, axis: Held = None, *, ddof: Held = None, keepdims: Held = False) -> Held:
    return apply(b, "sqrt", [var(b, a, axis, ddof=ddof, keepdims=keepdims)])


@inline(np.linalg.norm)
def norm(b: Context, x: Held, ord: Held = None, axis: Held = None, keepdims: Held = False) -> Held:
    x = as_array(b, x)
    x, order = as_array(b, x, _inexact(x.type)), known(ord)
    is_vector = len(axes_of(b, axis, len(x.shape))) == 1
    if x.type is F16 or not (order is None or (is_vector and order in (1, 2, np.inf))) or not x.shape:
        raise NotInlineError
    if order in (1, np.inf):
        return reduce(b, "add" if order == 1 else "maximum", apply(b, "absolute", [x]), axis, keepdims=keepdims)
    return apply(b, "sqrt", [reduce(b, "add", _squared(b, x), axis, keepdims=keepdims)])


@inline(np.count_nonzero)
def count_nonzero(b: Context, a: Held, axis: Held = None) -> Held:
    return reduce(b, "add", as_array(b, a, BOOL), axis)


@inline(np.trace, np.ndarray.trace)
def trace(b: Context, a: Held, offset: Held = 0) -> Held:
    return reduce(b, "add", views.diagonal(b, a, offset))


@inline(np.argmin, np.ndarray.argmin)
def argmin(b: Context, a: Held) -> Held:
    return reductions.position_of(b, "argmin", as_array(b, a))


@inline(np.argmax, np.ndarray.argmax)
def argmax(b: Context, a: Held) -> Held:
    return reductions.position_of(b, "argmax", as_array(b, a))


@inline(np.diff)
def diff(b: Context, a: Held, *, axis: Held = -1) -> Held:
    if not (a := as_array(b, a)).shape or a.type is BOOL:
        raise NotInlineError
    a, before = arrays.stored(b, a), [slice(None)] * axes_of(b, axis, len(a.shape))[0]
    later, earlier = (indexing.get_item(b, a, (*before, b.lifted(part))) for part in (slice(1, None), slice(-1)))
    return apply(b, "subtract", [later, earlier])


@inline(np.matmul)
def matmul(b: Context, x1: Held, x2: Held, /) -> Held:
    def by_library(result: View, x: Array, y: Array) -> None:
        multiply = library.on_frits_arrays(b, lambda out, x, y: out.__setitem__(..., frits_matmul(x, y)))
        library.typed_call(b, "matmul", multiply, [result, x, y], None, writes=True, is_private=True)

    return reductions.product(b, as_array(b, x1), as_array(b, x2), by_library)


@inline(np.dot, np.ndarray.dot)
def dot(b: Context, x: Held, y: Held, /) -> Held:
    if is_number(x) or is_number(y):
        return apply(b, "multiply", [as_array(b, x), as_array(b, y)])
    return matmul(b, x, y)


def _vectors(b: Context, *operands: Held) -> list[Array]:
    vectors = [as_array(b, x) for x in operands]
    if any(len(x.shape) != 1 for x in vectors):
        raise NotInlineError
    return vectors


@inline(np.inner)
def inner(b: Context, x: Held, y: Held, /) -> Held:
    return matmul(b, *_vectors(b, x, y))


@inline(np.vdot)
def vdot(b: Context, x: Held, y: Held, /) -> Held:
    x, y = _vectors(b, x, y)
    return matmul(b, apply(b, "conjugate", [x]) if x.type.kind == "c" else x, y)


def every_pair(b: Context, name: str, x: Held, y: Held) -> Held:
    """A ufunc's `outer`."""
    x, y = as_array(b, x), as_array(b, y)
    count = len(x.shape)
    return apply(b, name, [arrays.rearranged(b, x, (*x.shape, *[b.one] * len(y.shape)), lambda at: at[:count]), y])


@inline(np.outer)
def outer(b: Context, x: Held, y: Held, /) -> Held:
    return every_pair(b, "multiply", *_vectors(b, x, y))


@inline(np.cross)
def cross(b: Context, x: Held, y: Held, /) -> Held:
    x, y = _vectors(b, x, y)
    if fixed_shape((*x.shape, *y.shape)) != (3, 3):
        raise NotInlineError
    u, v = ([Scalar(value) for value in map(arrays.reader(b, z), arrays.all_indices(b, z.shape))] for z in (x, y))

    def times(i: int, j: int) -> Held:
        return apply(b, "multiply", [u[i % 3], v[j % 3]])

    return as_array(b, [apply(b, "subtract", [times(k + 1, k + 2), times(k + 2, k + 1)]) for k in range(3)])


inline(np.linalg.inv)(small_matrices.inv)
inline(np.linalg.solve)(small_matrices.solve)
inline(np.linalg.det)(small_matrices.det)
