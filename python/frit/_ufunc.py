"""The type of the element-wise functions, with NumPy's options and methods."""

from collections.abc import Callable
from typing import Any

import numpy as np

from . import _frit
from ._convert import arr, as_operands, device_among
from ._dtypes import WEAK_TYPES, ArrayLike, DType, UnsupportedError, in_type, result_type
from ._fallback import check_cast, run_in_numpy, store
from ._frit import ndarray

# The functions that fold as others do, by the names of their ufuncs.
_REDUCTIONS = {
    "add": "sum",
    "multiply": "prod",
    "minimum": "min",
    "maximum": "max",
    "fmin": "nanmin",
    "fmax": "nanmax",
    "logical_and": "all",
    "logical_or": "any",
}
_SCANS = {"add": "cumsum", "multiply": "cumprod"}
# The native part's numbers for what a scatter does.
_SCATTERS = {"add": 1, "minimum": 2, "maximum": 3}


class ufunc(_frit.Operation):
    """An element-wise function that broadcasts and promotes as NumPy's of the same name does, and fuses."""

    def __init__(self, name: str, nin: int, doc: str, compose: Callable[..., ndarray] | None = None) -> None:
        self.__name__, self.nin, self.nout, self.__doc__, self._compose = name, nin, 1, doc, compose

    def __repr__(self) -> str:
        return f"<ufunc {self.__name__!r}>"

    def __reduce__(self) -> tuple[Callable[[str], "ufunc"], tuple[str]]:
        return _named, (self.__name__,)

    def __getattr__(self, name: str) -> Any:
        """The rest, such as `identity` and `reduceat`, is NumPy's."""
        if name.startswith("_") or not hasattr(np, self.__name__):
            raise AttributeError(name)
        found = getattr(getattr(np, self.__name__), name)
        return (lambda *args, **kwargs: self._in_numpy(name, args, kwargs)) if callable(found) else found

    def _in_numpy(self, method: str, args: Any, kwargs: dict[str, Any]) -> Any:
        if not hasattr(np, self.__name__):
            raise TypeError(f"{self.__name__} doesn't take these operands or options")
        name = f"numpy.{self.__name__}.{method}".removesuffix(".__call__")
        return run_in_numpy(getattr(getattr(np, self.__name__), method), name, args, kwargs)

    def _call(self, *args: Any, **kwargs: Any) -> Any:
        if not self.nin <= len(args) <= self.nin + 1:
            raise TypeError(f"{self.__name__}() takes {self.nin} operands, but {len(args)} were given")
        if kwargs.keys() <= {"out", "where", "dtype", "casting", "order", "subok"}:
            try:
                return self._with_options(args[: self.nin], *args[self.nin :], **kwargs)
            except TypeError as error:
                # NumPy does more with complex numbers than the standard does, such as ordering them.
                if not isinstance(error, UnsupportedError) and "must be real" not in str(error):
                    raise
        return self._in_numpy("__call__", args, kwargs)

    def _with_options(
        self,
        inputs: tuple[Any, ...],
        out: Any = None,
        where: ArrayLike = True,
        dtype: DType = None,
        casting: str = "same_kind",
        **_layout: object,
    ) -> Any:
        (out,) = out if isinstance(out, tuple) else (out,)
        device = device_among([*inputs, out, where])
        operands = as_operands(inputs, device)
        if dtype is not None and not self._is_predicate():
            operands = tuple(in_type(arr(x, device), dtype) for x in operands)
        elif device is not None and device_among(operands) is None:
            operands = (arr(operands[0], device), *operands[1:])
        result = self._compose(*operands) if self._compose else self._apply(operands)
        assert result is not None
        result = in_type(result, dtype)
        if out is None or out is ...:
            return result if where is True else _frit.choose(where, result, result._like(0))
        if np.broadcast_shapes(result.shape, out.shape) != out.shape:
            raise ValueError(f"a result of the shape {result.shape} doesn't fit an output of {out.shape}")
        if where is not True:
            check_cast(result, out.dtype, casting)
            result = _frit.choose(where, in_type(result, out.dtype), out)
        return store(result, out, casting)

    def _is_predicate(self) -> bool:
        return self.__name__.startswith(("is", "less", "greater", "equal", "not_", "logical", "signbit"))

    def reduce(self, array: ArrayLike, axis: Any = 0, dtype: DType = None, out: Any = None, **options: Any) -> Any:
        """Folds the array along some axes."""
        (out,) = out if isinstance(out, tuple) else (out,)
        options |= {} if dtype is None else {"dtype": dtype}
        if self.__name__ not in _REDUCTIONS:
            return self._in_numpy("reduce", (array, axis), {**options, "out": out})
        x = arr(array)
        return _named(_REDUCTIONS[self.__name__])(x, axis=axis if x.ndim else None, out=out, **options)

    def accumulate(self, array: ArrayLike, axis: int = 0, dtype: DType = None, out: Any = None) -> Any:
        """The running folds along an axis."""
        (out,) = out if isinstance(out, tuple) else (out,)
        if self.__name__ not in _SCANS:
            return self._in_numpy("accumulate", (array, axis, dtype, out), {})
        return _named(_SCANS[self.__name__])(array, axis, dtype, out=out)

    def outer(self, a: ArrayLike, b: ArrayLike, /, **options: Any) -> Any:
        """The function of each element of `a` with each of `b`."""
        a, b = (arr(x, device_among([a, b])) for x in (a, b))
        return self(a[(..., *(None,) * b.ndim)], b, **options)

    def at(self, a: Any, indices: Any, b: ArrayLike = None, /) -> None:
        """`a[indices] = f(a[indices], b)`, where an index that is repeated counts each time."""
        is_native = isinstance(a, ndarray) and self.__name__ in _SCATTERS
        if is_native and result_type(a, b if type(b) in WEAK_TYPES else (b := arr(b, a.device))) == a.dtype:
            _frit.scatter(a, a._places(indices), b, _SCATTERS[self.__name__])
        else:
            self._in_numpy("at", (a, indices) if b is None else (a, indices, b), {})


def _named(name: str) -> Any:
    """One of the package's functions. Those that fold are made of ufuncs, and so can't be imported here."""
    import frit

    return getattr(frit, name)
