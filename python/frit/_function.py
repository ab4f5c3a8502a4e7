"""The public functions: frit's own implementation where that takes the arguments, and otherwise NumPy's.

An implementation accepts only what it handles exactly as NumPy does. If it raises, whether for a feature that it lacks
or for a mistake, NumPy gets the call, and so the result or the error is NumPy's. Inside the package one function calls
another directly, and its errors go up to the call that came from outside.
"""

import functools
import importlib
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec, TypeVar, cast

import numpy as np

from . import _frit
from ._dtypes import UnsupportedError
from ._exchange import as_target

P = ParamSpec("P")
R = TypeVar("R")

_DISPATCHER = type(np.sum)
# Of the functions that NumPy dispatches and the methods of its arrays, those that write to an argument, call back, or
# must see the array's real flags and place. Functions that it doesn't dispatch all count as such.
_WITH_EFFECTS = frozenset(
    """apply_along_axis apply_over_axes byteswap copyto dump fill fill_diagonal may_share_memory piecewise place put
    put_along_axis putmask save savetxt savez savez_compressed setfield shares_memory tofile""".split()  # noqa: SIM905
)
# The modules whose functions do no arithmetic that `errstate` could trap.
_WITHOUT_ARITHMETIC = ("_convert", "_creation", "_dtypes", "_indexing", "_joining", "_views")


class Few(NamedTuple):
    """The calls of a function that go to NumPy on the host, since it is quicker for them and gives the same result."""

    most_elements: int
    # Whether only the arguments after the first say how much work there is.
    any_first: bool = False
    most_arguments: int = 16


# These write, give several arrays, or give a shape that depends on the values, and so have no shortcut for small work.
# Each size is about where frit's own implementation draws level.
_FEW = {
    **dict.fromkeys(["intersect1d", "setdiff1d", "union1d", "unique"], Few(256)),
    **dict.fromkeys(["argwhere", "copyto", "fill", "histogram2d", "histogramdd", "put", "put_along_axis"], Few(2048)),
    **dict.fromkeys(["array_equal", "bincount", "flatnonzero", "histogram", "nonzero", "unravel_index"], Few(8192)),
    **dict.fromkeys(["at", "fill_diagonal"], Few(2048, any_first=True)),
    "meshgrid": Few(128),
    "where": Few(8192, most_arguments=1),
}

# Calls a function as the user would, so that it falls back and gives NumPy's scalars. Code without a module is theirs.
as_user: Callable[..., Any] = eval("lambda function, /, *args, **kwargs: function(*args, **kwargs)", {})


class Function(_frit.Function):
    """One of NumPy's functions for frit's arrays. It is equal to NumPy's, so that tables of functions find it."""

    __name__: str
    __qualname__: str
    __wrapped__: Any = None
    _ours: Any = None

    def named(self, module: str, name: str, model: Any, doc: str | None = None) -> "Function":
        """Gives it a place, under which it is pickled, and the signature of the function that it stands for."""
        self.__module__, self.__qualname__, self.__name__ = module, name, name.rpartition(".")[2]
        self.__wrapped__, self.__doc__ = model, doc or model.__doc__
        return self

    @property
    def __signature__(self) -> inspect.Signature:
        """NumPy's, unless the standard or frit has parameters that it lacks."""
        if not inspect.isfunction(self._ours):
            raise AttributeError("__signature__")
        ours = inspect.signature(self._ours)
        try:
            theirs = inspect.signature(self.__wrapped__)
        except ValueError:  # Before NumPy 2.4 its compiled functions have none.
            return ours
        named = (each.name for each in ours.parameters.values() if each.kind != each.VAR_KEYWORD)
        return theirs if theirs.parameters.keys() >= set(named) else ours

    def __repr__(self) -> str:
        return f"<function {self.__module__}.{self.__qualname__}>"

    def __reduce__(self) -> str:
        return self.__qualname__

    def __eq__(self, other: object) -> bool:
        return other is self or (other is self.__wrapped__ and other is not None)

    def __hash__(self) -> int:
        return hash(self.__wrapped__)


# The functions that are methods.
Method: type[Function] = _frit.class_of_methods(Function)


@functools.cache
def _takes_out(theirs: Callable[..., Any]) -> bool:
    try:
        return "out" in inspect.signature(theirs).parameters
    except ValueError:  # Before NumPy 2.4 its compiled functions don't say, and those that frit has do take it.
        return True


def with_output(ours: Callable[..., Any], theirs: Callable[..., Any]) -> Callable[..., Any]:
    """`ours` with `out=`. An output of another type changes how NumPy computes, so that is left to it."""

    def call(*args: Any, out: Any, **kwargs: Any) -> Any:
        if not _takes_out(theirs) or (out is not None and "dtype" in kwargs and theirs in (np.concatenate, np.stack)):
            raise UnsupportedError("out")
        result = ours(*args, **kwargs)
        if out is None:
            return result
        target = as_target(out, result.device)
        if (target.shape, target._code) != (result.shape, result._code):
            raise UnsupportedError(out)
        target[...] = result
        return out

    return call


def _label(theirs: Any) -> str:
    return f"{getattr(theirs, '__module__', None) or 'numpy'}.{theirs.__name__}"


def _has_effects(theirs: Any) -> bool:
    return type(theirs) is not _DISPATCHER or theirs.__name__ in _WITH_EFFECTS


def few_of(name: str) -> Few | None:
    """The calls that go to NumPy's function, method or method of a ufunc of this name."""
    return _FEW.get(name)


def beside(ours: Callable[..., Any], theirs: Any, module: str, least_stacked: int | None = None) -> Function:
    """The public function of a module that has both implementations."""
    function = Function(
        _label(theirs),
        theirs,
        ours,
        with_output(ours, theirs),
        has_effects=_has_effects(theirs),
        computes=not ours.__module__.endswith(_WITHOUT_ARITHMETIC) or theirs is np.astype,
        least_stacked=least_stacked,
        few=few_of(theirs.__name__),
    )
    function._ours = ours
    return function.named(module, theirs.__name__, theirs, ours.__doc__)


def _public_module(ours: Callable[..., Any]) -> str:
    return "frit" if ours.__module__.startswith("frit._") else ours.__module__


def like_numpy(ours: Callable[P, R]) -> Callable[P, R]:
    """Makes a function public, with NumPy's of the same name behind it."""
    module = _public_module(ours)
    theirs = importlib.import_module(module.replace("frit", "numpy"))
    return cast(Callable[P, R], beside(ours, getattr(theirs, ours.__name__), module))


def beside_lapack(least_stacked: int = _frit.LEAST_STACKED) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """`like_numpy` for a factorisation. On the host it takes only small matrices, from so many on, and leaves the rest
    to NumPy."""

    def public(ours: Callable[P, R]) -> Callable[P, R]:
        return cast(Callable[P, R], beside(ours, getattr(np.linalg, ours.__name__), "frit.linalg", least_stacked))

    return public


def frits_own(ours: Callable[P, R]) -> Callable[P, R]:
    """Makes a function public for which NumPy has nothing to fall back on."""
    function = Function(ours.__name__, None, ours, ours)
    return cast(Callable[P, R], function.named(_public_module(ours), ours.__name__, ours))


def in_numpy(theirs: Any, module: str, name: str, *, is_missed: bool = True, is_method: bool = False) -> Function:
    """A function that frit lacks."""
    function = Function(
        _label(theirs), theirs, is_missed=is_missed, is_method=is_method, has_effects=_has_effects(theirs)
    )
    return function.named(module, name, theirs)


def method(name: str, ours: Callable[..., Any] | None = None, *, computes: bool = True) -> Function:
    """A method of the array type. It may be called on NumPy's arrays and their subclasses too."""
    model = getattr(np.ndarray, name)

    def theirs(x: Any, /, *args: Any, **kwargs: Any) -> Any:
        return (getattr(type(x), name) if isinstance(x, np.generic) else model)(x, *args, **kwargs)

    has_effects = name in _WITH_EFFECTS or name in ("sort", "partition", "__imatmul__")
    into = ours and with_output(ours, getattr(np, name, model))
    function = Method(
        f"numpy.ndarray.{name}",
        theirs,
        ours,
        into,
        is_method=True,
        has_effects=has_effects,
        computes=computes,
        few=few_of(name),
    )
    return function.named("frit", f"ndarray.{name}", model, ours and ours.__doc__)
