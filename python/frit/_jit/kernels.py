"""`frit.func`, `frit.kernel` and `frit.Grid`."""

import inspect
import operator
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, NamedTuple, TypeAlias, overload

import numpy as np

from .. import _frit
from .._convert import arr, array, device_among
from .._dtypes import WEAK_TYPES
from .._elementwise import make_complex
from .compiling import Compiled, attempted, compiling
from .emit import KernelEmitter
from .errors import CompileError
from .front import groups, numbers
from .front.context import Context, Lessons
from .front.elementwise import is_number, kind_of
from .front.flow import UnreachableError
from .front.held import Held, Scalar, described, is_tuple, leaves, like
from .front.source import source_of
from .front.statements import Translator
from .ir.facts import no_facts
from .ir.nodes import Block, Value, walk
from .ir.rewriter import Rewriter, without_dead_code
from .ir.types import I64, WEAK, type_of

Sides: TypeAlias = int | Sequence[int]


def _sides(given: Sides) -> tuple[int, ...]:
    return tuple(map(operator.index, given)) if isinstance(given, Sequence) else (operator.index(given),)


class Grid(NamedTuple):
    """The work-items of a launch, in one to three dimensions. Dimension 0 varies fastest, so it belongs with an array's
    last axis."""

    counts: tuple[int, ...]
    counts_groups: bool
    group_size: tuple[int, ...] | None

    @staticmethod
    def items(count: Sides) -> "Grid":
        """At least this many work-items. Each dimension is rounded up to whole work-groups."""
        return Grid(_sides(count), False, None)

    @staticmethod
    def groups(count: Sides) -> "Grid":
        """This many work-groups."""
        return Grid(_sides(count), True, None)

    def local_size(self, size: Sides) -> "Grid":
        """The same with so many work-items in a group."""
        return self._replace(group_size=_sides(size))


def launch_device(args: Sequence[Any], is_written: Sequence[bool]) -> _frit.Device:
    """The device of the first array on one that was named, the written ones first, or else the default's GPU."""
    ordered = [*(x for x, written in zip(args, is_written, strict=True) if written), *args]
    devices = [x.device for x in ordered if type(x) is _frit.ndarray] or [_frit.Device()]
    named = next((device for device in devices if not device.name.startswith("auto")), None)
    return named or devices[0]._gpu or devices[0]


def with_arrays(
    grid: Grid,
    args: Sequence[Any],
    is_written: Sequence[bool],
    run: Callable[[list[Any], _frit.Device], None],
    device: _frit.Device | None = None,
) -> None:
    """Calls `run` with the arrays among some arguments as frit's, of which those that are written show all of their
    memory."""
    if not isinstance(grid, Grid):
        raise TypeError("a launch takes a grid first: write frit.Grid.items(n) or frit.Grid.groups(n)")
    on_host = all(type(x) is not _frit.ndarray for x in args)
    device = device or (_frit.Device("host") if on_host else launch_device(args, is_written))
    ours = [arr(x, device) if type(x) is np.ndarray else x for x in args]

    def is_direct(x: Any) -> Any:
        can_be_there = x.device == device if device._is_host else not (x._can_lend and x._is_shared)
        return x._owner is x and x._is_contiguous and can_be_there

    passed = [
        array(x, order="C", device=device) if written and not is_direct(x) else x
        for x, written in zip(ours, is_written, strict=True)
    ]
    if any(written and not x.flags.writeable for x, written in zip(ours, is_written, strict=True)):
        raise ValueError("a kernel can't write to an array that is read-only")
    run(passed, device)
    for x, copy in zip(ours, passed, strict=True):
        if copy is not x:
            x[...] = copy


def _kind(name: str, x: Any) -> Any:
    """An argument's type, whether it is Python's number, and its axes if it is an array; or the argument itself in a
    tuple."""
    if type(x) in WEAK_TYPES:
        return WEAK[type(x)], True, None
    if isinstance(x, np.generic) or type(x) in (np.ndarray, _frit.ndarray):
        return type_of(x.dtype), False, x.ndim or None
    if x is None or callable(x) or isinstance(x, str | np.dtype):
        return (x,)
    raise TypeError(f"`{name}` is a {type(x).__name__}: pass a number or an array")


def _spread(given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments with each field of a named tuple as one of its own, and the type and fields of each such tuple."""
    flat, forms = {}, {}

    def add(name: str, x: Any, is_field: bool) -> None:
        if not (hasattr(x, "_fields") and isinstance(x, tuple)) and not (is_field and type(x) is tuple):
            flat[name] = x
            return
        names = tuple(f"{name}.{field}" for field in getattr(x, "_fields", range(len(x))))
        for field, item in zip(names, x, strict=True):
            add(field, item, True)
        forms[name] = getattr(type(x), "_make", tuple), names

    for name, x in given.items():
        add(name, x, False)
    return flat, forms


def _gathered(held: dict[str, Held], forms: dict[str, Any]) -> dict[str, Held]:
    """The inverse of `_spread`."""
    for name, (make, fields) in forms.items():
        held[name] = make([held.pop(field) for field in fields])
    return held


class _Language(Compiled):
    """A function that becomes a definition, as Rust's kernels and funcs do."""

    def __new__(cls, *_: Any) -> Any:
        return super().__new__(cls, None)

    def __init__(self, function: Any) -> None:
        if not isinstance(function, FunctionType):
            raise TypeError(f"a kernel or a func is a plain function, not {type(function).__name__}")
        super().__init__(function)
        self.__signature__ = inspect.signature(function, follow_wrapped=False)

    def _bound(self, args: tuple[Any, ...], options: dict[str, Any]) -> dict[str, Any]:
        if not options and len(args) == len(self.__signature__.parameters):
            return dict(zip(self.__signature__.parameters, args, strict=True))
        try:
            bound = self.__signature__.bind(*args, **options)
        except TypeError as error:
            raise TypeError(f"{self.__name__}() {error}") from None
        bound.apply_defaults()
        return dict(bound.arguments)

    def _variant(self, kinds: dict[str, Any], make: Callable[[], Any]) -> Any:
        if not self._guards_hold():
            self._forget()
        key: Any = tuple(kinds.values())
        if key not in self._variants:
            with compiling():
                self._variants[key] = make()
        return self._variants[key]

    def _translated(
        self, target: str, arguments: Callable[[Context], dict[str, Held]]
    ) -> tuple[Context, Block, Held, list[Value]]:
        """The function's code, its result, and that result's values."""
        source = source_of(self.__wrapped__)

        def attempt(lessons: Lessons) -> tuple[Context, Held]:
            b = Context(source.line, target, _frit.Device("host"), lessons)
            try:
                return b, Translator(b, self).function(source, self.__wrapped__, arguments(b))
            except UnreachableError:
                b.refuse(f"{source.name} never returns")

        b, result = attempted(attempt)
        if target == "kernel" and result is not None:
            b.refuse("a kernel returns nothing: write its results to an array")
        if target == "func" and not all(map(is_number, leaves(result))):
            b.refuse(f"a func that is mapped returns numbers or tuples of them, not {described(result)}")
        values = [numbers.converted(b, x, kind_of(x)[0]) for x in leaves(result) if is_number(x)]
        b.pin("return", args=tuple(values))
        translated = without_dead_code(b.block)
        with b.inside([], no_facts()) as block:
            Rewriter(b).block(translated)
        *body, last = without_dead_code(block)
        assert isinstance(last, Value)
        b.line = source.line
        return b, body, result, list(last.args)


class Func(_Language):
    """A function of numbers that kernels and jitted functions may call, and that `map` applies to arrays."""

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self.__wrapped__(*args, **options)

    def map(self, *args: Any, **options: Any) -> Any:
        """The function's results for the elements of some arrays, broadcast. It fuses with the expressions around
        it."""
        given, forms = _spread(self._bound(args, options))
        device = device_among([*given.values()])
        given = {name: arr(x, device) if isinstance(x, np.ndarray | list | tuple) else x for name, x in given.items()}
        kinds = {name: _kind(name, x)[:2] for name, x in given.items()}
        native, structure = self._variant(kinds | forms, lambda: self._compiled(kinds, forms))
        operands: list[Any] = []
        for x, kind in zip(given.values(), kinds.values(), strict=True):
            if len(kind) == 2:
                x = kind[0].dtype.type(x) if kind[1] else x
                operands += [x.real, x.imag] if kind[0].parts == 2 else [x]
        if all(type(x) is not _frit.ndarray for x in operands):
            raise TypeError(f"map needs an array among its arguments: call {self.__name__} itself for numbers")
        results = iter(native.map(operands))

        def built(part: Any) -> Any:
            if is_tuple(part) or type(part) is list:
                return like(part, [built(item) for item in part])
            return make_complex(next(results), next(results)) if part.parts == 2 else next(results)

        return built(structure)

    def _compiled(self, kinds: dict[str, Any], forms: dict[str, Any]) -> Any:
        parameters: list[Value] = []

        def arguments(b: Context) -> dict[str, Held]:
            parameters.clear()

            def held(kind: Any) -> Held:
                parameters.extend(b.parameter(kind[0].real) for _ in range(kind[0].parts))
                return Scalar(
                    b.element("complex", kind[0], *parameters[-2:]) if kind[0].parts == 2 else parameters[-1], kind[1]
                )

            return {name: held(kind) if len(kind) == 2 else kind[0] for name, kind in kinds.items()}

        b, body, result, values = self._translated("func", lambda b: _gathered(arguments(b), forms))
        emitter = KernelEmitter(b, len(parameters))
        emitter.nodes |= {parameter: nth for nth, parameter in enumerate(parameters)}
        emitter.block(body)
        last = emitter.node("list", None, *map(emitter.value, values))
        codes = [value.type.real.code for value in values for _ in range(value.type.parts)]

        def types(x: Held) -> Any:
            return like(x, map(types, x)) if is_tuple(x) or type(x) is list else kind_of(x)[0]

        try:
            return _frit.Func(
                emitter.tree(self.__name__, b.line.file, last), [each.type.code for each in parameters], codes
            ), types(result)
        except ValueError as error:
            raise CompileError(str(error).rstrip(",")) from None


class Kernel(_Language):
    """What one work-item of a launch does."""

    def __init__(self, function: Any, local_size: Sides | None, simd_width: int | None) -> None:
        super().__init__(function)
        self._local_size, self._simd_width = None if local_size is None else _sides(local_size), simd_width

    def __call__(self, *args: Any, **options: Any) -> Any:
        raise TypeError(f"{self.__name__} is a kernel: write {self.__name__}.launch(frit.Grid.items(n), ...)")

    def launch(self, grid: Grid, /, *args: Any, **options: Any) -> None:
        """Runs the kernel on its arrays' device. A bad index touches nothing, and raises `IndexError` here."""
        self._start("launch", grid, self._bound(args, options))

    def launch_unchecked(self, grid: Grid, /, *args: Any, **options: Any) -> None:
        """As `launch`, without checks and without waiting for them. A bad index may crash the process, or corrupt any
        array."""
        self._start("launch_unchecked", grid, self._bound(args, options))

    def check(self, grid: Grid, /, *args: Any, **options: Any) -> None:
        """Runs the kernel slowly, in an interpreter and on copies of the arrays, and raises for its races and bad
        indices."""
        self._start("check", grid, self._bound(args, options))

    def _start(self, how: str, grid: Grid, given: dict[str, Any]) -> None:
        given, forms = _spread(given)
        kinds = {name: _kind(name, x) for name, x in given.items()}
        native, is_written = self._variant(kinds | forms, lambda: self._compiled(kinds, forms))
        args = [
            kind[0].dtype.type(x) if kind[1] else x
            for x, kind in zip(given.values(), kinds.values(), strict=True)
            if len(kind) == 3
        ]
        try:
            with_arrays(grid, args, is_written, lambda passed, device: native.run(how, grid, passed, device))
        except RuntimeError as error:
            if "can't be built" not in str(error):
                raise
            raise CompileError(str(error)) from None

    def _compiled(self, kinds: dict[str, Any], forms: dict[str, Any]) -> Any:
        passed = {name: kind for name, kind in kinds.items() if len(kind) == 3}
        variables: dict[str, tuple[Value, list[Value]]] = {}

        def arguments(b: Context) -> dict[str, Held]:
            held: dict[str, Held] = {name: kind[0] for name, kind in kinds.items()}
            for name, (type, is_weak, axes) in passed.items():
                if type.kind == "c":
                    b.refuse(f"`{name}` is complex, and a kernel takes real numbers: pass its `.real` and `.imag`")
                variable, shape = (
                    b.parameter(I64 if axes else type),
                    [b.parameter(I64, (0, I64.high >> 8)) for _ in range(axes or 0)],
                )
                held[name] = groups.storage_of(b, variable, type, tuple(shape)) if axes else Scalar(variable, is_weak)
                variables[name] = variable, shape
            return held

        b, body, _, _ = self._translated("kernel", lambda b: _gathered(arguments(b), forms))
        emitter = KernelEmitter(b, len(passed))
        for nth, (variable, shape) in enumerate(variables.values()):
            emitter.nodes[variable] = nth
            for axis, extent in enumerate(shape):
                emitter.let(
                    extent,
                    emitter.node("cast", I64.code, emitter.node("field", axis, emitter.node("method", "shape", nth))),
                )
        emitter.block(body)
        writes = (
            each
            for each in walk(body)
            if isinstance(each, Value) and (each.op == "store" or (each.op == "builtin" and each.detail[0] == "atomic"))
        )
        roots = {each.args[0].args[0] for each in writes}
        is_written = [variable in roots for variable, _ in variables.values()]
        parameters = [
            (name, type.code, axes, own)
            for (name, (type, _, axes)), own in zip(passed.items(), is_written, strict=True)
        ]
        return _frit.Kernel(
            emitter.tree(self.__name__, b.line.file), parameters, self._local_size, self._simd_width
        ), is_written


def func(function: Callable[..., Any]) -> Func:
    """Makes a function of numbers one that `map` applies to arrays. It stays a plain function too."""
    return Func(function)


@overload
def kernel(function: Callable[..., None], /) -> Kernel: ...
@overload
def kernel(
    *, local_size: Sides | None = None, simd_width: int | None = None
) -> Callable[[Callable[..., None]], Kernel]: ...
def kernel(function: Any = None, /, *, local_size: Sides | None = None, simd_width: int | None = None) -> Any:
    """Makes a function a work-group kernel. Its options are requirements: the work-items in a group, and in a
    sub-group."""
    return (
        Kernel(function, local_size, simd_width)
        if function
        else lambda function: Kernel(function, local_size, simd_width)
    )
