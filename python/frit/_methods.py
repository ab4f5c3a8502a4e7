"""Gives the native array type the rest of NumPy's methods and attributes. `_frit.pyi` lists them all."""

import math
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from . import (
    _attributes,
    _convert,
    _elementwise,
    _exchange,
    _frit,
    _identity,
    _indexing,
    _joining,
    _printing,
    _products,
    _protocols,
    _reductions,
    _sorting,
    _views,
)
from ._dtypes import ArrayLike, UnsupportedError, bfloat16
from ._frit import ndarray
from ._function import Function, Method, method
from ._layout import in_order, is_column_major


def _one_argument(given: tuple[Any, ...]) -> Any:
    """A shape or a list of axes, which methods take as one argument or as several."""
    return given[0] if len(given) == 1 else given


def _item(x: ndarray, *index: Any) -> Any:
    """An element as Python's own number: the only one, or that at a row-major position or an index."""
    key = _one_argument(index)
    if not index:
        return x._item()
    if type(key) is tuple and len(key) == x.ndim:
        return x[tuple(map(operator.index, key))]._item()
    return _views.ravel(x)[operator.index(key)]._item()


def _conjugate(x: ndarray) -> ndarray:
    """The complex conjugates."""
    return _elementwise.conj(x) if x.dtype.kind == "c" else x


def _copy(x: ndarray, order: str | None = "C") -> ndarray:
    """A copy, which costs nothing until one of the two is written to."""
    return in_order(x, order or "C")


def _fill(x: ndarray, value: ArrayLike, /) -> None:
    """Writes one value everywhere."""
    if np.ndim(value) > 0:
        raise UnsupportedError(value)
    x[...] = value


def _reshape(x: ndarray, first: Any, /, *rest: Any, order: str = "C", copy: bool | None = None) -> ndarray:
    """The same elements with another shape."""
    return _views.reshape(x, (first, *rest) if rest else first, order, copy=copy)


def _sort(x: ndarray, axis: int = -1, *args: Any, **kwargs: Any) -> None:
    """Sorts the array in place."""
    x[...] = _sorting.sort(x, operator.index(axis), *args, **kwargs)


def _tobytes(x: ndarray, order: Any = "C") -> bytes:
    """The elements' bytes."""
    return _frit.to_numpy(x).tobytes(("F" if is_column_major(x) else "C") if order in ("A", "a") else order)


def _numpys_view(x: Any, /, *args: Any, **kwargs: Any) -> Any:
    values, options = _identity.numpys_types(args, kwargs)
    return x.view(*values, **options)


def _view(x: ndarray, /, *args: Any, **kwargs: Any) -> ndarray:
    """The same memory as another type or class."""
    if all(value is ndarray or value is np.ndarray or value is x.dtype for value in (*args, *kwargs.values())):
        return x[...]
    if x.dtype is bfloat16:
        raise NotImplementedError("NumPy has no bfloat16, whose bytes it could show as another type; use astype")
    raise UnsupportedError(args)


def _multiply(x: ndarray, other: ArrayLike) -> Any:
    """In this way a class, such as a sparse matrix, asks for its own reflected operator."""
    return NotImplemented if getattr(type(other), "__array_ufunc__", ...) is None else _products.matmul(x, other)


def _multiply_in_place(x: ndarray, other: ArrayLike) -> ndarray:
    product = _products.matmul(x, other)
    if (product.shape, product.dtype) != (x.shape, x.dtype) or np.ndim(other) < 2:
        raise UnsupportedError(product.shape)
    x[...] = product
    return x


def _operator(name: str, ours: Callable[..., Any], theirs: Callable[..., Any]) -> Function:
    """One of Python's operators that the native part doesn't have."""
    function = Method(f"operator.{name}", theirs, ours, is_method=True, has_effects=name == "imatmul")
    return function.named("frit", f"ndarray.__{name}__", theirs)


def _attribute(name: str, ours: Callable[..., Any], setter: Callable[..., Any] | None = None) -> property:
    """An attribute that is an array, and so NumPy's inside a library."""
    getter = Function(f"numpy.ndarray.{name}", operator.attrgetter(name), ours, is_method=True, computes=False)
    return property(getter, setter, doc=ours.__doc__)


def _part_setter(name: str) -> Function:
    def ours(x: ndarray, value: ArrayLike) -> None:
        getattr(x, name)[...] = value

    return Function(f"numpy.ndarray.{name}", lambda x, value: setattr(x, name, value), ours, has_effects=True)


# The methods that are a module's function of the same name, and whether those do arithmetic.
_FUNCTIONS: list[tuple[Any, str, bool]] = [
    (_reductions, "all any argmax argmin cumprod cumsum max mean min prod std sum var", True),
    (_elementwise, "clip round", True),
    (_products, "dot trace", True),
    (_views, "diagonal ravel squeeze swapaxes", False),
    (_indexing, "nonzero put take", False),
    (_sorting, "argpartition argsort searchsorted", False),
    (_joining, "repeat", False),
]
_WITHOUT_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "conj": _conjugate,
    "conjugate": _conjugate,
    "copy": _copy,
    "fill": _fill,
    "flatten": lambda x, order="C": _copy(_views.ravel(x, order)),
    "item": _item,
    "reshape": _reshape,
    "sort": _sort,
    "transpose": lambda x, *axes: _views.transpose(x, _one_argument(axes) if axes else None),
    "__contains__": lambda x, value: bool(_reductions.any(x == value)),
    "__copy__": lambda x: _copy(x, "K"),
    "__deepcopy__": lambda x, memo: _copy(x, "K"),
}
_IN_PLACE = "add sub mul truediv floordiv mod pow and or xor lshift rshift"
_IN_NUMPY = "byteswap choose compress dump dumps getfield partition setfield tofile"

_MEMBERS: dict[str, Any] = {
    **{
        name: method(name, getattr(module, name), computes=computes)
        for module, names, computes in _FUNCTIONS
        for name in names.split()
    },
    **{name: method(name, ours, computes=False) for name, ours in _WITHOUT_ARITHMETIC.items()},
    **{name: method(name) for name in _IN_NUMPY.split()},
    **{f"__i{name}__": getattr(ndarray, f"_i{name}") for name in _IN_PLACE.split()},
    "astype": method("astype", _convert.astype_method),
    "resize": _attributes.resize,
    "setflags": _attributes.setflags,
    "to_device": _convert.to_device,
    "to_numpy": _exchange.to_numpy,
    "tobytes": _tobytes,
    "tolist": lambda x: _frit.to_numpy(x).tolist(),
    "view": Method("numpy.ndarray.view", _numpys_view, _view, is_method=True, has_effects=True, computes=False).named(
        "frit", "ndarray.view", np.ndarray.view
    ),
    "ctypes": property(_attributes.get_ctypes),
    "data": property(memoryview),
    "flags": property(_attributes.Flags),
    "flat": property(_attributes.Flat, _attributes.set_flat),
    "imag": _attribute("imag", _elementwise.imag, _part_setter("imag")),
    "itemsize": property(lambda x: x.dtype.itemsize),
    "mT": _attribute("mT", _views.matrix_transpose),
    "nbytes": property(lambda x: x.size * x.dtype.itemsize),
    "real": _attribute("real", _elementwise.real, _part_setter("real")),
    "_convert": staticmethod(_convert.arr),
    "_like": _convert.typed_like,
    "_scatter_at": _indexing.scatter_at,
    "_set_advanced": _indexing.set_advanced,
    "__array__": _protocols.as_array,
    "__array_finalize__": lambda x, source: None,
    "__array_function__": _protocols.array_function,
    "__array_interface__": property(_protocols.array_interface),
    "__array_namespace__": _protocols.namespace,
    "__array_priority__": 0.0,
    "__array_wrap__": lambda x, array, context=None, return_scalar=False: array[()] if return_scalar else array,
    "__arrow_array__": lambda x, type=None: sys.modules["pyarrow"].array(_frit.as_numpy(x), type),
    "__ceil__": lambda x: math.ceil(x._item()),
    "__cuda_array_interface__": property(_exchange.cuda_interface),
    "__divmod__": _operator("divmod", lambda x, other: (x // other, x % other), divmod),
    "__dlpack__": _exchange.to_dlpack,
    "__dlpack_device__": _exchange.dlpack_device,
    "__floor__": lambda x: math.floor(x._item()),
    "__format__": _printing.formatted,
    "__imatmul__": _operator("imatmul", _multiply_in_place, operator.imatmul),
    "__matmul__": _operator("matmul", _multiply, operator.matmul),
    "__rdivmod__": _operator("rdivmod", lambda x, other: (other // x, other % x), lambda x, other: divmod(other, x)),
    "__reduce__": lambda x: _exchange.pickled(x, 2),
    "__reduce_ex__": _exchange.pickled,
    "__repr__": _printing.as_repr,
    "__rmatmul__": _operator("rmatmul", lambda x, other: _products.matmul(other, x), lambda x, other: other @ x),
    "__round__": lambda x, digits=None: round(x._item()) if digits is None else _elementwise.round(x, digits),
    "__sizeof__": lambda x: object.__sizeof__(x) + (x.nbytes if x.base is None else 0),
    "__str__": _printing.as_str,
}

for _name, _member in _MEMBERS.items():
    setattr(ndarray, _name, _member)
_identity.finish()
