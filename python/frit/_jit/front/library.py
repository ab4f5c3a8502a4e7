"""Calls of functions that have no inline form. The code calls frit's own function, or else the one that the user has
named.

The result's type comes of trying the function on small samples of its arguments. Each call checks that it still holds.
"""

import importlib
import itertools
import random
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ... import _elementwise, _frit, _math
from ..._convert import array, asarray
from ..._exchange import to_numpy
from ..._function import Function, as_user
from ..._ufunc import Ufunc
from ..errors import at_line
from ..ir.nodes import Call, Memory, Value
from ..ir.types import I64, WEAK, Type, type_of
from . import arrays
from .context import Context
from .handing import flattened
from .held import Deferred, Either, Held, Lazy, Scalar, Turns, View, is_sequence, like

_MOST_EXTENT = 1 << 48
_SAMPLE_EXTENT = 5
# NumPy is done with so many elements before they have become frit's arrays.
_MOST_FOR_NUMPY = 2048
_NATIVE_UFUNCS = frozenset(
    name for module in (_elementwise, _math) for name, x in vars(module).items() if isinstance(x, Ufunc)
)
_CONSTANTS = (type(None), str, type, np.dtype, np.finfo, np.iinfo)


class Result(NamedTuple):
    """The type of an array or a number that a call gives."""

    type: Type
    # `None` for a number.
    axes: int | None
    is_weak: bool = False
    # Whether it may show an argument's memory.
    is_view: bool = False
    is_writable: bool = True


def numpys(function: Any) -> Any:
    """NumPy's function for one of frit's, and any other itself."""
    if function is _frit.ndarray:
        return np.ndarray
    theirs = getattr(function, "__wrapped__", None) if isinstance(function, Function) else None
    return function if theirs is None or str(getattr(theirs, "__module__", "")).startswith("frit") else theirs


def frits(function: Any) -> Any:
    """frit's own function for one of NumPy's, if it has one."""
    name = getattr(function, "__name__", "")
    for module in ("frit", "frit.linalg", "frit.fft"):
        found = vars(importlib.import_module(module)).get(name)
        if isinstance(found, Function) and numpys(found) is function and (found._ours or name in _NATIVE_UFUNCS):
            return found
    return None


def _everywhere(x: Any, change: Callable[[Any], Any]) -> Any:
    return like(x, (_everywhere(item, change) for item in x)) if isinstance(x, tuple | list) else change(x)


def _samples(b: Context, held: Held, extent: int, whole: int, found: list[Any]) -> Any:
    """An argument for a trial, whose arrays are added to `found`."""
    if isinstance(held, Either):
        held = Scalar(held.common, all(case.is_weak for _, case in held.cases))
    if isinstance(held, Scalar):
        found.append(None)
        number = (
            held.value.detail if held.value.op == "constant" else whole if held.type.kind in "biu" else len(found) / 16
        )
        number = number if held.value.op == "constant" and held.is_weak else held.type.dtype.type(number)
        return number.item() if held.is_weak and isinstance(number, np.generic) else number
    if isinstance(held, View | Lazy):
        shape = [n.detail if n.op == "constant" and n.detail < 64 else extent for n in held.shape]
        sample = np.full(
            shape, 0.5 if held.type.kind in "fc" else whole if held.type.is_integer else 1, held.type.dtype
        )
        if len(shape) > 1 and held.type.kind in "fc":
            sample += np.eye(*shape[-2:], dtype=held.type.dtype)
        elif len(shape) == 1 and held.type.kind in "fc":
            sample += np.arange(shape[0], dtype=held.type.dtype) / 64
        found.append(sample)
        return sample

    def each(parts: Sequence[Held]) -> list[Any]:
        return [_samples(b, part, extent, whole, found) for part in parts]

    if isinstance(held, slice):
        return slice(*each((held.start, held.stop, held.step)))
    if isinstance(held, Deferred):
        return held.make(*each(held.args))
    if isinstance(held, Turns) and held.bounds:
        return range(*each([Scalar(bound, True) for bound in held.bounds]))
    return like(held, each(held)) if is_sequence(held) else held


def _arrays_in(held: Held) -> Iterator[View | Lazy]:
    if isinstance(held, View | Lazy):
        yield held
    elif is_sequence(held) or isinstance(held, Deferred):
        for item in held.args if isinstance(held, Deferred) else held:
            yield from _arrays_in(item)


def _type_of(b: Context, name: str, result: Any, samples: list[Any]) -> Any:
    if type(result) is _frit.ndarray:
        result = to_numpy(result)
    if isinstance(result, tuple | list):
        return like(result, (_type_of(b, name, item, samples) for item in result))
    try:
        if type(result) is np.ndarray:
            is_view = any(sample is not None and np.may_share_memory(result, sample) for sample in samples)
            return Result(type_of(result.dtype), result.ndim, False, is_view, result.flags.writeable)
        if type(result) in WEAK or isinstance(result, np.number | np.bool):
            return Result(WEAK.get(type(result)) or type_of(result.dtype), None, type(result) in WEAK)
    except TypeError as error:
        b.refuse(f"{name} gives a type that can't be compiled: {error}")
    if not isinstance(result, _CONSTANTS):
        b.refuse(
            f"{name} gives a {type(result).__name__}, and a compiled function has only numbers, arrays and tuples: "
            "call it outside"
        )
    return result


def _tried(b: Context, name: str, function: Callable[..., Any], args: Sequence[Held]) -> tuple[Any, bool]:
    """The type of a call's result, and whether it writes to an argument."""
    fixed = [n.detail for x in _arrays_in(args) for n in x.shape if n.op == "constant" and 0 < n.detail < 64]
    failure: Exception | None = None
    states = np.random.get_state(), random.getstate()
    try:
        for extent, nth in itertools.product(dict.fromkeys([_SAMPLE_EXTENT, *fixed, 2, 1]), range(4)):
            for writes in (False, True):
                samples: list[Any] = []
                given = _samples(b, list(args), extent, (1, extent, 2, 0)[nth], samples)
                for sample in samples:
                    if sample is not None:
                        sample.flags.writeable = writes
                try:
                    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                        result = function(*given)
                except Exception as error:
                    failure = failure or error
                else:
                    return _type_of(b, name, result, samples), writes
    finally:
        np.random.set_state(states[0])
        random.setstate(states[1])
    b.refuse(f"{name} can't take these arguments: {failure}")


def _conformed(name: str, result: Any, expected: Any, device: _frit.Device) -> Any:
    """A result as the code takes it."""
    if not isinstance(expected, Result):
        if isinstance(expected, tuple | list) and len(result) != len(expected):
            raise TypeError(f"{name} gave {len(result)} results, and was compiled for {len(expected)}")
        is_several = isinstance(expected, tuple | list)
        return [_conformed(name, *pair, device) for pair in zip(result, expected, strict=True)] if is_several else None
    dtype = expected.type.dtype
    if type(result) is not _frit.ndarray or device._is_host or expected.axes is None:
        result = np.asarray(result) if getattr(result, "_can_lend", True) else to_numpy(result)
    if result.ndim != (expected.axes or 0) or not (result.dtype == dtype or np.can_cast(result.dtype, dtype)):
        if result.dtype == object:
            raise OverflowError(f"the result of {name} needs more than 64 bits")
        raise TypeError(
            f"{name} gave {result.dtype} with {result.ndim} axes, "
            f"and was compiled for {dtype} with {expected.axes or 0}: convert its arguments"
        )
    if expected.axes is None:
        return dtype.type(result)
    if not device._is_host:
        is_there = (type(result) is _frit.ndarray) and not result._can_lend and result.dtype == dtype
        return (
            result
            if is_there and (expected.is_view or result.flags.c_contiguous)
            else array(result, dtype, order="C", device=device)
        )
    if expected.is_view and result.dtype == dtype:
        return result
    return np.require(result, dtype, ["C", "A", "W"] if expected.is_writable else ["C", "A"])


def _conforming(name: str, function: Callable[..., Any], expected: Any, device: _frit.Device) -> Callable[..., Any]:
    """A function whose result is as the code takes it, and which is quick where it is that already."""
    if not isinstance(expected, Result) or (expected.axes is not None and not device._is_host):
        return lambda *args: _conformed(name, function(*args), expected, device)
    dtype, axes, scalar = expected.type.dtype, expected.axes, expected.type.dtype.type
    usual = type(scalar().item()) if expected.is_weak else scalar

    def number(*args: Any) -> Any:
        result = function(*args)
        return scalar(result) if type(result) is usual else _conformed(name, result, expected, device)

    def host_array(*args: Any) -> Any:
        result = function(*args)
        is_usual = type(result) is np.ndarray and result.dtype is dtype and result.ndim == axes and result.flags.carray
        return result if is_usual else _conformed(name, result, expected, device)

    return number if axes is None else host_array


def _form(expected: Any) -> Any:
    if isinstance(expected, Result):
        is_number = expected.axes is None
        return (
            ("number", expected.type.code, False) if is_number else ("array", expected.type.code, expected.axes, True)
        )
    return ("tuple", tuple(map(_form, expected)), None) if isinstance(expected, tuple | list) else ("object", None)


def _received(b: Context, expected: Any, memory: Memory, views: list[View], places: Iterator[int]) -> Held:
    def answer(type: Type, span: Any = None, is_root: bool = False) -> Value:
        place = next(places)
        _ = type.parts == 2 and next(places)
        return b.pin("answer", type, (), (place, is_root), span)

    if not isinstance(expected, Result):
        is_several = isinstance(expected, tuple | list)
        return (
            like(expected, [_received(b, each, memory, views, places) for each in expected]) if is_several else expected
        )
    if expected.axes is None:
        return Scalar(answer(expected.type), expected.is_weak)
    root, offset = answer(I64, None, True), answer(I64, (-_MOST_EXTENT, _MOST_EXTENT))
    shape = tuple(answer(I64, (0, _MOST_EXTENT)) for _ in range(expected.axes))
    strides = [answer(I64, (-_MOST_EXTENT, _MOST_EXTENT)) for _ in range(expected.axes)]
    is_writable = expected.is_writable
    if expected.is_view:
        memory = memory._replace(repeats=True if not is_writable else any(x.storage.detail.repeats for x in views))  # type: ignore[union-attr]
    else:
        strides = arrays.row_major_strides(b, shape, expected.type)
    return arrays.in_memory(b, expected.type, shape, [root, offset, *strides], memory, is_writable)


def typed_call(
    b: Context,
    name: str,
    function: Callable[..., Any],
    args: Sequence[Held],
    expected: Any,
    *,
    writes: bool = False,
    is_private: bool = False,
) -> Held:
    """Calls a function whose result's type is known. What it writes `is_private` if the user's code hasn't seen that
    yet."""
    if b.target != "jit":
        b.refuse(f"a {b.target} can't call {name}: write it with loops, or call it outside")
    results = [each for each in _results(expected) if each.axes is not None]
    is_kept = writes or any(each.is_view for each in results)
    given = list(_arrays_in(args))
    views = [arrays.addressed(b, x, is_kept=is_kept) for x in given] if is_kept else []
    for view in views if writes and not is_private else ():
        arrays.settle(b, view.storage)
        b.written.add(view.storage)
    words: list[Value] = []
    form = flattened(b, tuple(args), words, is_kept=is_kept)
    call = at_line(b.line, _conforming(name, function, expected, b.device))
    b.pin("call", args=tuple(words), detail=Call(name, call, form, _form(expected), writes))
    b.library_calls[b.line, name] = None
    # For other values a function may give an argument itself, though it didn't for the samples.
    origins = [
        x.storage.detail.origins
        for x in map(arrays.resolved, given)
        if isinstance(x, View) and isinstance(x.storage, Value)
    ]
    memory = Memory(frozenset([abs(hash(b.site))]).union(*origins if is_kept else []), is_on_host=not b.is_on_gpu)
    return _received(b, expected, memory, views, itertools.count())


def _results(expected: Any) -> list[Result]:
    if isinstance(expected, Result):
        return [expected]
    return [each for item in expected for each in _results(item)] if isinstance(expected, tuple | list) else []


def on_frits_arrays(b: Context, function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that gets the code's arrays as frit's."""
    device = b.device

    def wrap(x: Any) -> Any:
        return asarray(x, device=device) if type(x) is np.ndarray else x

    return lambda *args: as_user(function, *_everywhere(args, wrap))


def call(
    b: Context, name: str, function: Any, args: Sequence[Held], options: dict[str, Held], ours: Any = None
) -> Held:
    """Calls any function of numbers and arrays. `ours` is what does the same with frit's arrays."""
    if b.target != "jit":
        b.refuse(f"a {b.target} can't call {name}: write it with loops, or call it outside")
    count, names, given = len(args), list(options), [*args, *options.values()]

    def spread(f: Callable[..., Any]) -> Callable[..., Any]:
        if (
            not names
            and str(getattr(f, "__module__", None) or type(getattr(f, "__self__", f)).__module__)[:4] != "frit"
        ):
            return f
        return lambda *values: as_user(f, *values[:count], **dict(zip(names, values[count:], strict=True)))

    theirs = numpys(function)
    expected, writes = _tried(b, name, spread(theirs), given)
    if not _results(expected) and expected is not None:
        return expected
    if not writes and any(each.is_view for each in _results(expected)):
        # Only the samples were read-only.
        is_writable = all(getattr(x, "is_writable", True) for x in _arrays_in(given)) and "broadcast" not in name
        expected = _with_views(expected, is_writable)
    ours = ours or frits(theirs) or (function if b.is_on_gpu else None)
    is_own = ours is not None and any(_arrays_in(given))
    run = on_frits_arrays(b, spread(ours)) if is_own else spread(theirs)
    if is_own and not b.is_on_gpu:
        run = _by_size(spread(theirs), run)
    return typed_call(b, name, _unshared(run, expected), given, expected, writes=writes)


def _by_size(for_small: Callable[..., Any], for_large: Callable[..., Any]) -> Callable[..., Any]:
    def run(*args: Any) -> Any:
        for x in args:
            if type(x) in (tuple, list) or (type(x) is np.ndarray and x.size > _MOST_FOR_NUMPY):
                return for_large(*args)
        return for_small(*args)

    return run


def _with_views(expected: Any, is_writable: bool) -> Any:
    if isinstance(expected, Result):
        return expected._replace(is_writable=is_writable) if expected.is_view else expected
    return (
        like(expected, (_with_views(each, is_writable) for each in expected))
        if isinstance(expected, tuple | list)
        else expected
    )


def _unshared(function: Callable[..., Any], expected: Any) -> Callable[..., Any]:
    """A function whose one array is new, as it was for the samples, even where it could give an argument's memory."""
    if not isinstance(expected, Result) or expected.axes is None or expected.is_view:
        return function

    def checked(*args: Any) -> Any:
        result = function(*args)
        may_be_view = (type(result) is np.ndarray and result.base is not None) or any(result is x for x in args)
        if may_be_view and any(type(x) is np.ndarray and np.may_share_memory(result, x) for x in args):
            raise TypeError(
                "a call gave a view of its argument, and was compiled for a new array: add `.copy()` to the argument"
            )
        return result

    return checked
