"""`frit.jit`"""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np

from .. import _frit
from .._convert import array
from .._exchange import to_numpy
from .._fallback import warn
from . import pieces
from .compiling import Compiled, NewArgumentError, attempted, compiling, look_up
from .front.context import Context, Lessons
from .front.held import Registers, is_tuple, like
from .front.source import source_of
from .front.statements import Translator
from .ir.nodes import Line
from .loops import passes
from .loops.gpu import NeedsHostError
from .signature import Parameters, arrays_in, types_in

P = ParamSpec("P")
R = TypeVar("R")

_DEFAULT = "the default device"


@dataclass
class _Report:
    """What is known of a variant besides its code."""

    # The groups of the arrays that it writes to.
    written: set[int] = field(default_factory=set)
    notes: dict[Line, str] = field(default_factory=dict)
    calls: list[tuple[Line, str]] = field(default_factory=list)


def _each_array(x: Any, change: Callable[[Any], Any]) -> Any:
    if is_tuple(x):
        return like(x, [_each_array(item, change) for item in x])
    return change(x) if type(x) is np.ndarray or (type(x) is _frit.ndarray and not x._is_scalar) else x


def _is_on_gpu(x: Any) -> bool:
    return type(x) is _frit.ndarray and not x._can_lend


@functools.cache
def _on_default_device() -> tuple[dict[str, Any], str]:
    """A global for a function to capture that makes frit's arrays and is given none. They go where this one's array
    is."""
    return {_DEFAULT: array([0])}, _DEFAULT


class Jitted(Compiled):
    """A function that is compiled for each set of argument types."""

    _takes_globals = True

    def __new__(cls, function: Any) -> "Jitted":
        code = function.__code__
        is_plain = not code.co_kwonlyargcount and not code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
        return super().__new__(cls, code.co_argcount if is_plain else None)

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self.__signature__ = inspect.signature(function, follow_wrapped=False)
        self._reports: dict[bytes, _Report] = {}

    def _bind(self, args: tuple[Any, ...], options: dict[str, Any] | None) -> tuple[Any, ...]:
        function, code = self.__wrapped__, self.__wrapped__.__code__
        missing = code.co_argcount - len(args)
        if (
            not options
            and 0 < missing <= len(function.__defaults__ or ())
            and len(self.__signature__.parameters) == code.co_argcount
        ):
            return (*args, *function.__defaults__[-missing:])
        try:
            bound = self.__signature__.bind(*args, **options or {})
        except TypeError as error:
            raise TypeError(f"{self.__name__}() {error}") from None
        bound.apply_defaults()
        return tuple(bound.arguments.values())

    @property
    def _follows_default(self) -> bool:
        return any(name == _DEFAULT for _, name in self._captured)

    def _complete(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """The arguments, followed by the captured globals."""
        return *args[: len(self.__signature__.parameters)], *(look_up(*place) for place in self._captured)

    def _compile(self, key: bytes, args: tuple[Any, ...]) -> None:
        with compiling():
            complete = self._complete(args)
            try:
                if key not in self._variants and key == self._signature(complete):
                    self._variants[key] = self._variant(key, complete)
            except NewArgumentError:
                self._variants.clear()

    def _variant(self, key: bytes, args: tuple[Any, ...]) -> Any:
        """The code for some arguments, or a function that brings them to where there is code for them."""
        host, homes = (
            _frit.Device("host"),
            {max(each.home, 1) for each in arrays_in(types_in(key, list(self._objects)))},
        )
        gpus: list[_frit.Device] = []
        _each_array(args, lambda x: _is_on_gpu(x) and gpus.append(x.device))  # type: ignore[func-returns-value]
        if len(homes - {1}) > 1:
            raise ValueError(
                f"the arrays of {self.__name__} are on {' and '.join(sorted({gpu.name for gpu in gpus}))}: "
                "bring them to one"
            )
        if not _frit.Code.traits(host)[0]:
            warn(f"{self.__name__} runs as plain Python, since frit can't generate code for {host.name}")
            return lambda *args: self.__wrapped__(*(bound := self._rebound(args)).args, **bound.kwargs)
        if gpus and 1 in homes:
            return lambda *args: self._elsewhere(args, gpus[0], gpus[0])
        try:
            return self._code(key, args, gpus[0] if gpus else host)
        except NeedsHostError as error:
            if len(gpus) > self._follows_default:
                warn(f"{self.__name__} runs on the host, on copies of arrays from {gpus[0].name}: {error}")
            return lambda *args: self._elsewhere(args, host, gpus[0])

    def _rebound(self, args: tuple[Any, ...]) -> inspect.BoundArguments:
        return inspect.BoundArguments(self.__signature__, dict(zip(self.__signature__.parameters, args, strict=True)))

    def _code(self, key: bytes, args: tuple[Any, ...], device: _frit.Device) -> _frit.Code:
        source, types = source_of(self.__wrapped__), types_in(key, list(self._objects))
        names = list(self.__signature__.parameters)
        homes = [each.home for each in arrays_in(types[: len(names)])]
        follows_default = self._follows_default and not homes

        def attempt(lessons: Lessons) -> tuple[Context, Parameters]:
            b = Context(source.line, "jit", device, lessons)
            parameters, translator = Parameters(b, types), Translator(b, self)
            labels = [*(f"the argument `{name}`" for name in names), *(f"`{name}`" for _, name in self._captured)]
            held = [parameters.held(*each) for each in zip(types, labels, args, strict=True)]
            self._held, translator.gives_frits = held[len(names) :], any(homes) if homes else None
            translator.function(source, self.__wrapped__, dict(zip(names, held, strict=False)))
            if (
                translator.uses_frit
                and not homes
                and not follows_default
                and b.returned
                and _frit.Device()._is_host != device._is_host
            ):
                self._captured.append(_on_default_device())
                raise NewArgumentError
            return b, parameters

        b, parameters = attempted(attempt)
        if follows_default and b.is_on_gpu and not passes.pranges(b.block):
            raise NeedsHostError("it has no `prange`")
        origins = {origin for each in b.written if not isinstance(each, Registers) for origin in each.detail.origins}
        report = self._reports[key] = _Report(
            {-1 - origin for origin in origins if origin < 0}, calls=list(b.library_calls)
        )
        body = passes.optimised(b)
        for line, reason in {each.counter.line: each.reason for each in passes.pranges(body) if each.reason}.items():
            warn(f"the `prange` at {line} runs in order, since {reason}")
        piece = passes.scheduled(b, body, parameters.words, report.notes)
        b.line = source.line
        return _frit.Code(pieces.described(b, piece, source.name), _frit.Device("host"))

    def _elsewhere(self, given: tuple[Any, ...], device: _frit.Device, gpu: _frit.Device) -> Any:
        """Calls the function with copies on a device of those arrays that aren't there, and brings back what it
        writes."""
        while True:
            copies: dict[int, tuple[Any, Any]] = {}
            originals: list[Any] = []

            def moved(x: Any) -> Any:
                originals.append(x)
                if _is_on_gpu(x) != device._is_host:
                    return x
                if not device._is_host:
                    return copies.setdefault(id(x), (x, array(x, device=device)))[1]
                if (owner := id(x._owner)) not in copies:
                    copies[owner] = (whole := _frit.whole_cell(x)), array(whole, device=device)
                return _frit.same_view(x, copies[owner][1])

            args = _each_array(self._complete(given), moved)
            key = self._signature(args)
            with compiling():
                try:
                    if key not in self._variants:
                        self._variants[key] = self._code(key, args, device)
                    break
                except NewArgumentError:
                    self._variants.clear()
                except NeedsHostError as error:
                    warn(f"{self.__name__} runs on the host, on copies of arrays from {gpu.name}: {error}")
                    device = _frit.Device("host")
                    self._variants[self._signature(self._complete(given))] = lambda *args: self._elsewhere(
                        args, device, gpu
                    )
        groups = [each.group for each in arrays_in(types_in(key, list(self._objects)))]
        written = [x for x, group in zip(originals, groups, strict=True) if group in self._reports[key].written]
        on_host = [x for x in originals if not _is_on_gpu(x)]
        if not device._is_host and any(
            x is not y and np.may_share_memory(x, y) for x in written if not _is_on_gpu(x) for y in on_host
        ):
            raise ValueError(
                f"{self.__name__} writes to arrays that overlap, beside others on {gpu.name}: bring all to one device"
            )
        try:
            result = self._run(args)
        finally:
            for identity in {id(x._owner if _is_on_gpu(x) else x) for x in written} & copies.keys():
                original, copy = copies[identity]
                original[...] = to_numpy(copy)
        return _each_array(result, lambda x: self._returned(x, copies, gpu))

    @staticmethod
    def _returned(x: Any, copies: dict[int, tuple[Any, Any]], gpu: _frit.Device) -> Any:
        """A result on the GPU. One that shows the copy of an argument shows that argument instead."""
        for whole, copy in copies.values():
            if type(x) is _frit.ndarray and x._owner is copy:
                if _is_on_gpu(whole):
                    return _frit.same_view(x, whole)
                return whole if x is copy else x
        return x if _is_on_gpu(x) else array(x, device=gpu)

    def explain(self, *args: Any, **options: Any) -> str:
        """Says how each loop runs for arguments like these, and where a library is called. Nothing is run."""
        given = self._bind(args, options)
        if not self._guards_hold():
            self._forget()
        while (key := self._signature(self._complete(given))) not in self._variants:
            self._compile(key, given)
        if not isinstance(self._variants[key], _frit.Code):
            return f"{self.__name__} runs on copies of its arrays, or as plain Python"
        report = self._reports[key]
        lines = [
            *((line, f"the loop runs {note}") for line, note in report.notes.items()),
            *((line, f"calls {name}") for line, name in report.calls),
        ]
        return "\n".join(f"{line}: {text}" for line, text in sorted(lines))


def jit(function: Callable[P, R]) -> Callable[P, R]:
    """Compiles a function of numbers and arrays, with its loops, when it is called with new types. The result is the
    plain function's. What can't be compiled raises `CompileError`."""
    if not isinstance(function, FunctionType):
        raise TypeError(f"frit.jit takes a plain function, not {type(function).__name__}; it has no options")
    return cast(Callable[P, R], Jitted(function))
