"""Gives the native array type the rest of NumPy's methods and attributes. `_frit.pyi` lists them all."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from . import (
    _convert,
    _elementwise,
    _exchange,
    _indexing,
    _joining,
    _printing,
    _products,
    _protocols,
    _reductions,
    _sorting,
    _views,
)
from ._convert import asarray, copy
from ._dtypes import ArrayLike, DType, UnsupportedError, code_of
from ._fallback import run_in_numpy, store
from ._frit import element, ndarray


class _Flags:
    """The flags of an array that NumPy's programs look at."""

    def __init__(self, x: ndarray) -> None:
        self._array, self.owndata, self.aligned = x, x.base is None, True
        self.c_contiguous = self.contiguous = x._reshaped(x.shape) is not None
        self.f_contiguous = x.T._reshaped(x.shape) is not None

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name.lower())

    @property
    def writeable(self) -> bool:
        return self._array._is_writable

    @writeable.setter
    def writeable(self, value: bool) -> None:
        x = self._array
        if value and not x._is_writable:
            raise ValueError("a read-only array stays so; write to a copy of it")
        x._set_writable(bool(value))


class _Flat:
    """An array's elements by their row-major positions."""

    def __init__(self, x: ndarray) -> None:
        self.base = x

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[ndarray]:
        return iter(_views.ravel(self.base))

    def __array__(self, dtype: DType = None, copy: bool | None = None) -> Any:
        return np.array(_views.ravel(self.base), dtype)

    def __getitem__(self, key: Any) -> ndarray:
        return +_views.ravel(self.base)[key]

    def __setitem__(self, key: Any, value: ArrayLike) -> None:
        _indexing.put(self.base, _indexing.positions(copy(self.base)).ravel()[key], value)


def _iterate(x: ndarray) -> Iterator[ndarray]:
    return map(x.__getitem__, range(len(x)))


def _hash(x: ndarray) -> int:
    if not x._is_scalar:
        raise TypeError("unhashable type: 'frit.ndarray'")
    return hash(x._item())


def _one_argument(given: tuple[Any, ...]) -> Any:
    """A shape or a list of axes, which methods take as one argument or as several."""
    return given[0] if len(given) == 1 else given


def _item(x: ndarray, *index: Any) -> Any:
    """An element as Python's own number: the only one, or that at a row-major position or an index."""
    key = _one_argument(index)
    return (x if not index else x[key] if isinstance(key, tuple) else _views.ravel(x)[key])._item()


def _astype(x: ndarray, dtype: DType, *args: Any, **kwargs: Any) -> Any:
    """The array in another type, if the rule `casting` allows that."""
    try:
        code_of(dtype)
    except UnsupportedError:
        return _in_numpy("astype")(x, dtype, *args, **kwargs)
    return _convert.astype_method(x, dtype, *args, **kwargs)


def _conjugate(x: ndarray) -> ndarray:
    """The complex conjugates."""
    return _elementwise.conj(x) if x.dtype.kind == "c" else x


def _sort(x: ndarray, *args: Any, **kwargs: Any) -> None:
    """Sorts the array in place."""
    x[...] = _sorting.sort(x, *args, **kwargs)


def _set_parts(x: ndarray, real: ArrayLike, imag: ArrayLike) -> None:
    parts = (asarray(part, x.real.dtype, device=x.device) for part in (real, imag))
    x[...] = _elementwise.make_complex(*parts) if x.dtype.kind == "c" else real


def _set_imag(x: ndarray, value: ArrayLike) -> None:
    if x.dtype.kind != "c":
        raise TypeError("array does not have imaginary part to set")
    _set_parts(x, x.real, value)


def _product(left: Any, right: Any) -> Any:
    are_operands = all(isinstance(x, ndarray | np.ndarray | list | tuple) for x in (left, right))
    return _products.matmul(left, right) if are_operands else NotImplemented


def _multiply_in_place(x: ndarray, other: ArrayLike) -> Any:
    if (product := _products.matmul(x, other)).shape != x.shape:
        raise ValueError(f"a product of the shape {product.shape} doesn't fit an array of {x.shape}")
    return store(product, x)


def _in_numpy(name: str) -> Callable[..., Any]:
    def call(x: Any, *args: Any, **kwargs: Any) -> Any:
        return getattr(x, name)(*args, **kwargs)

    return lambda *args, **kwargs: run_in_numpy(call, f"numpy.ndarray.{name}", args, kwargs)


def _copy(x: ndarray, *_args: Any, **_kwargs: Any) -> ndarray:
    """A copy, which costs nothing until one of the two is written to."""
    return x[()] if x._is_scalar else copy(x)


def _like(x: ndarray, value: ArrayLike) -> ndarray:
    """Any value as an array of this one's type on its device."""
    if type(value) in (bool, int, float, complex):
        return element(value, x._code, x.device)
    return asarray(value, x.dtype, device=x.device)


_FUNCTIONS: dict[Any, str] = {
    _reductions: "all any argmax argmin cumprod cumsum max mean min prod std sum var",
    _elementwise: "clip round",
    _views: "diagonal ravel squeeze swapaxes",
    _indexing: "nonzero put take",
    _sorting: "argpartition argsort searchsorted",
    _joining: "repeat",
    _products: "dot trace",
}
_IN_PLACE = "add sub mul truediv floordiv mod pow and or xor lshift rshift"
_IN_NUMPY = "byteswap choose compress partition tofile view"

_MEMBERS: dict[str, Any] = {
    **{name: getattr(module, name) for module, names in _FUNCTIONS.items() for name in names.split()},
    **{f"__i{name}__": getattr(ndarray, f"_i{name}") for name in _IN_PLACE.split()},
    **{name: _in_numpy(name) for name in _IN_NUMPY.split()},
    "astype": _astype,
    "conj": _conjugate,
    "conjugate": _conjugate,
    "copy": _copy,
    "fill": lambda x, value: x.__setitem__(..., value),
    "flatten": lambda x, order="C": copy(_views.ravel(x, order)),
    "item": _item,
    "reshape": lambda x, *shape, **options: _views.reshape(x, *[_one_argument(shape)][: len(shape)], **options),
    "setflags": lambda x, write=True: setattr(x.flags, "writeable", write),
    "sort": _sort,
    "to_device": _convert.to_device,
    "to_numpy": _exchange.to_numpy,
    "tobytes": lambda x, order="C": _exchange.to_numpy(x).tobytes(order),
    "tolist": lambda x: _exchange.to_numpy(x).tolist(),
    "transpose": lambda x, *axes: _views.transpose(x, _one_argument(axes) if axes else None),
    "flags": property(_Flags),
    "flat": property(_Flat, lambda x, value: _Flat(x).__setitem__(slice(None), value)),
    "imag": property(_elementwise.imag, _set_imag),
    "itemsize": property(lambda x: x.dtype.itemsize),
    "mT": property(_views.matrix_transpose),
    "nbytes": property(lambda x: x.size * x.dtype.itemsize),
    "real": property(_elementwise.real, lambda x, value: _set_parts(x, value, x.imag)),
    "strides": property(lambda x: tuple(stride * x.dtype.itemsize for stride in x._layout()[0])),
    "_convert": staticmethod(_convert.operand),
    "_get_advanced": _indexing.get_advanced,
    "_like": _like,
    "_places": _indexing.places,
    "_set_advanced": _indexing.set_advanced,
    "__array__": _protocols.as_numpy,
    "__array_function__": _protocols.array_function,
    "__array_namespace__": _protocols.namespace,
    "__array_priority__": 1.0,
    "__array_ufunc__": _protocols.array_ufunc,
    "__ceil__": lambda x: math.ceil(x._item()),
    "__contains__": lambda x, value: bool(_reductions.any(x == value)),
    "__copy__": _copy,
    "__deepcopy__": _copy,
    "__divmod__": lambda x, other: (x // other, x % other),
    "__dlpack__": _exchange.to_dlpack,
    "__dlpack_device__": _exchange.dlpack_device,
    "__floor__": lambda x: math.floor(x._item()),
    "__format__": _printing.formatted,
    "__hash__": _hash,
    "__imatmul__": _multiply_in_place,
    "__iter__": _iterate,
    "__matmul__": _product,
    "__rdivmod__": lambda x, other: (other // x, other % x),
    "__reduce_ex__": _exchange.pickled,
    "__repr__": _printing.as_repr,
    "__rmatmul__": lambda x, other: _product(other, x),
    "__round__": lambda x, digits=None: round(x._item()) if digits is None else _elementwise.round(x, digits),
    "__str__": _printing.as_str,
}

for _name, _member in _MEMBERS.items():
    setattr(ndarray, _name, _member)
