"""The element-wise functions, with NumPy's options and methods."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _frit
from ._convert import arr, as_mask, as_operands, asarray, device_among
from ._dtypes import WEAK_TYPES, ArrayLike, DType, UnsupportedError, bfloat16, can_cast, code_of, in_type, result_type
from ._exchange import as_target
from ._frit import ndarray
from ._function import Function, few_of
from ._layout import in_order, like_operands, reduced_like

# The reductions that fold as some ufuncs do, by the names of those.
_REDUCTIONS = {
    "add": "sum",
    "multiply": "prod",
    "minimum": "min",
    "maximum": "max",
    "fmin": "least_number",
    "fmax": "greatest_number",
    "logical_and": "all",
    "logical_or": "any",
}
_SCANS = {"add": "cumsum", "multiply": "cumprod"}
# What some ufuncs are for `bool`.
_ON_TRUTHS = {"add": "bitwise_or", "multiply": "bitwise_and"}
# The others whose reductions may take several axes.
_REORDERABLE = ("bitwise_and", "bitwise_or", "bitwise_xor", "logical_xor", "hypot", "logaddexp")
# Those whose every bit is the same in NumPy.
_EXACT = ("add", "subtract", "multiply", "divide", "bitwise_and", "bitwise_or", "bitwise_xor")
_METHODS = ("reduce", "accumulate", "reduceat", "outer", "at")

choose: Callable[..., ndarray] = _frit.Function("where", None, row="choose")


def _fold(name: str) -> Any:
    """One of the reductions, which are made of ufuncs and so can't be imported here."""
    return getattr(sys.modules["frit._reductions"], name)


def only_output(out: Any) -> Any:
    """The argument `out=` of a ufunc, which may be a tuple of one."""
    (out,) = out if type(out) is tuple else (out,)
    return out


class _Implementation:
    """What frit has of one ufunc."""

    def __init__(self, name: str, nin: int, theirs: np.ufunc | None, apply: Callable[..., ndarray]) -> None:
        self.name, self.nin, self.theirs, self.apply = name, nin, theirs, apply

    def _typed(self, operands: tuple[Any, ...], out: ndarray | None, dtype: DType, casting: Any) -> ndarray:
        """The result of the loop that NumPy would choose, which also applies its rules of casting."""
        types = [np.dtype(bool) if type(x) is bool else type(x) if type(x) in WEAK_TYPES else x.dtype for x in operands]
        given = (*types, None if out is None else out.dtype)
        device = device_among(operands)
        if self.theirs is None or any(each is bfloat16 for each in (*given, dtype)):
            result = self.apply(*(x if dtype is None else in_type(arr(x, device), dtype) for x in operands))
            if out is not None and not can_cast(result, out.dtype, casting):
                raise TypeError(f"Cannot cast the output from {result.dtype} to {out.dtype} with rule {casting!r}")
            return result
        if casting not in ("safe", "same_kind", "unsafe"):  # NumPy's `resolve_dtypes` can crash on the stricter ones.
            raise UnsupportedError(casting)
        options: dict[str, Any] = {} if dtype is None else {"signature": (None,) * self.nin + (dtype,)}
        *loop, result_dtype = self.theirs.resolve_dtypes(given, casting=casting, **options)
        typed = []
        for x, own in zip(operands, loop, strict=True):
            if type(x) not in WEAK_TYPES:
                typed.append(in_type(x, own))
            elif self.name == "power" and typed:
                # Only Python's own numbers are the exponents that become something simpler.
                typed.append(x)
            else:
                typed.append(_frit.element(x, code_of(own), device or _frit.Device()))
        if (result := self.apply(*typed)).dtype != result_dtype:
            raise UnsupportedError(result_dtype)
        return result

    def __call__(
        self,
        *args: Any,
        out: Any = None,
        where: ArrayLike = True,
        dtype: DType = None,
        casting: str = "same_kind",
        order: str = "K",
    ) -> Any:
        is_plain = out is None and where is True and dtype is None and (casting, order) == ("same_kind", "K")
        if is_plain and len(args) == 1 == self.nin and type(x := args[0]) is ndarray and x.dtype.kind == "f" and x.ndim:
            return self.apply(x)  # Floats keep their type, and one operand its order.
        inputs, outputs = args[: self.nin], args[self.nin :]
        if len(inputs) < self.nin or len(outputs) + (out is not None) > 1:
            raise TypeError(f"{self.name}() takes {self.nin} operands and one output, but {len(args)} were given")
        out = outputs[0] if outputs else only_output(out)
        if self.theirs is None:
            inputs = tuple(x if type(x) in WEAK_TYPES else asarray(x) for x in inputs)
        device = device_among([*inputs, out, where]) or _frit.Device()
        operands = as_operands(inputs, device)
        if device_among(operands) is None:
            operands = (arr(operands[0], device), *operands[1:]) if dtype is None else operands
        target = None if out is None else as_target(out, device)
        result = self._typed(operands, target, dtype, casting)
        if order not in ("K", "C", "F") or (target is None and where is not True):
            raise UnsupportedError(order)
        if target is None and result.ndim == 0:
            return result[()]
        if target is None:
            return like_operands(result, operands) if order == "K" else in_order(result, order)
        if result.ndim > target.ndim:
            raise ValueError(f"a result of the shape {result.shape} doesn't fit an output of {target.shape}")
        result = in_type(result, target.dtype)
        target[...] = result if where is True else choose(as_mask(where, target), result, target)
        return out

    def _folded(self, array: ArrayLike, dtype: DType) -> tuple[ndarray, str]:
        """An array in the type in which NumPy folds it, and the name of the operation that does so."""
        x = arr(array)
        if self.theirs is None or self.nin != 2 or x.ndim == 0 or bfloat16 in (x.dtype, dtype):
            raise UnsupportedError(self.name)
        options: dict[str, Any] = {} if dtype is None else {"signature": (np.dtype(dtype), None, None)}
        own, *others = self.theirs.resolve_dtypes((None, x.dtype, None), reduction=True, casting="unsafe", **options)
        # A negative power of an integer is an error, which no kernel raises.
        if others != [own, own] or (self.name == "power" and own.kind == "i"):
            raise UnsupportedError(own)
        return in_type(x, own), _ON_TRUTHS.get(self.name, self.name) if own.kind == "b" else self.name

    def reduce(self, array: ArrayLike, /, axis: Any = 0, dtype: DType = None, out: Any = None, **options: Any) -> Any:
        if self.name not in _REDUCTIONS:
            return self._reduce_by_folds(array, axis, dtype, out, **options)
        options |= {} if dtype is None else {"dtype": dtype}
        options |= {} if out is None else {"out": only_output(out)}
        return _fold(_REDUCTIONS[self.name])(array, axis=axis, **options)

    def _reduce_by_folds(self, array: ArrayLike, axis: Any, dtype: DType, out: Any, keepdims: bool = False) -> ndarray:
        x, name = self._folded(array, dtype)
        axes = tuple(range(x.ndim)) if axis is None else np.lib.array_utils.normalize_axis_tuple(axis, x.ndim)
        if out is not None or type(axis) in (bool, list) or not axes or (len(axes) > 1 and name not in _REORDERABLE):
            raise UnsupportedError(axis)
        result = x
        for each in sorted(axes, reverse=True):
            result = _frit.fold(result, name, each)
        if name in ("hypot", "logaddexp"):
            # NumPy starts from the identity, which shows in a line of one negative number.
            result = self.apply(result, self.theirs.identity)  # type: ignore[union-attr]
        if keepdims:
            result = result[tuple(None if each in axes else slice(None) for each in range(x.ndim))].copy()
        return reduced_like(result, x, axes)

    def accumulate(self, array: ArrayLike, /, axis: int = 0, dtype: DType = None, out: Any = None) -> Any:
        if self.name in _SCANS and axis is not None and (x := arr(array)).ndim > 0:
            return _fold(_SCANS[self.name])(x, axis, dtype, out=only_output(out))
        x, name = self._folded(array, dtype)
        if out is not None or type(axis) is not int:
            raise UnsupportedError(out)
        return reduced_like(_frit.accumulate(x, name, axis), x, ())

    def reduceat(self, array: ArrayLike, /, indices: ArrayLike, axis: int = 0, dtype: DType = None) -> ndarray:
        x, name = self._folded(arr(array, device_among([array, indices])), dtype)
        starts = arr(indices, x.device)
        if type(axis) is not int or not np.can_cast(starts.dtype, np.intp):
            raise UnsupportedError(starts.dtype)
        return reduced_like(_frit.fold_segments(x, starts, name, axis), x, ())

    def outer(self, a: ArrayLike, b: ArrayLike, /, **options: Any) -> Any:
        x, y = (arr(each, device_among([a, b])) for each in (a, b))
        return self(x[(..., *(None,) * y.ndim)], y, **options)

    def at(self, a: Any, indices: Any, b: ArrayLike, /) -> None:
        if type(a) is not ndarray:
            raise UnsupportedError(type(a))
        name = self.name
        if name not in ("add", "minimum", "maximum"):
            typed, name = self._folded(a, a.dtype if name == "multiply" else None)
            if typed.dtype != a.dtype:
                raise UnsupportedError(typed.dtype)
        values = a._like(b) if type(b) in WEAK_TYPES else arr(b, a.device)
        # NumPy computes in the wider type, which for one of Python's numbers gives the same only if that fits exactly.
        is_exact = type(b) not in WEAK_TYPES or (result_type(a, b) == a.dtype and a.dtype.type(b).item() == b)
        if not is_exact or result_type(a, values) != a.dtype:
            raise UnsupportedError(values.dtype)
        values = in_type(values, a.dtype)
        # Adding needs no sort.
        a._scatter_at(indices, *((-values, "add") if name == "subtract" and a.dtype.kind != "b" else (values, name)))


class Ufunc(Function):
    """An element-wise function that broadcasts and promotes as NumPy's of the same name does."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ufunc

    def __repr__(self) -> str:
        return f"<ufunc {self.__name__!r}>"

    def __getattr__(self, name: str) -> Any:
        """The methods are made when they are first used. The rest, such as `identity`, is NumPy's."""
        if name.startswith("__"):
            raise AttributeError(name)
        ours = getattr(self._ours, name, None)
        if not isinstance(theirs := self.__wrapped__, np.ufunc):
            own = {"nin": 1, "nout": 1, "nargs": 2, "identity": None, "signature": None}
            if name not in own:
                raise AttributeError(f"{self!r} has no attribute {name!r}")
            return own[name]
        found = getattr(theirs, name)
        if name in _METHODS:
            few = few_of(name) if self.__name__ in _EXACT else None
            function = Function(f"numpy.{self.__name__}.{name}", found, ours, ours, has_effects=name == "at", few=few)
            found = function.named(self.__module__, f"{self.__name__}.{name}", found)
            setattr(self, name, found)
        return found


def ufunc(name: str, nin: int, doc: str, compose: Callable[..., ndarray] | None = None, theirs: Any = None) -> Ufunc:
    """One of frit's own, which fuses: a row of the native part's, or what `compose` makes of operands of one type."""
    theirs = theirs or getattr(np, name, None)
    ours = _Implementation(name, nin, theirs, compose or _frit.Function(name, None, row=name))
    function = Ufunc(f"numpy.{name}", theirs, ours, ours, row=None if compose else name)
    function._ours = ours
    function.named("frit", name, theirs or ours, doc)
    return function


def ufunc_of(theirs: np.ufunc, ours: Callable[..., Any] | None = None, into: Callable[..., Any] | None = None) -> Ufunc:
    """One that NumPy or another library has, and that frit lacks or doesn't compute element by element."""
    name = theirs.__name__
    function = Ufunc(f"numpy.{name}" if getattr(np, name, None) is theirs else name, theirs, ours, into)
    function.named("frit", name, theirs, ours and ours.__doc__)
    return function
