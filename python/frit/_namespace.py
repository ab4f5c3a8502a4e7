"""The names and submodules of NumPy's that frit lacks, under frit's name."""

import importlib
import importlib.util
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from . import _dask, _iterators
from ._convert import asarray, together
from ._dtypes import WEAK_TYPES, UnsupportedError, in_type, result_type
from ._frit import ndarray
from ._function import Function, as_user, in_numpy
from ._joining import concatenate
from ._ufunc import ufunc_of

# Functions of settings and of types, which are the same with or without frit.
_UNCHANGED = frozenset(
    """datetime_data frompyfunc get_include get_printoptions getbufsize geterr geterrcall info issubdtype iterable
    mintypecode printoptions promote_types set_printoptions setbufsize seterr seterrcall show_config show_runtime
    typename""".split()  # noqa: SIM905
)
# Those that make arrays of other things, which frit isn't expected to do itself.
_READERS = frozenset(["frombuffer", "fromfile", "fromiter", "fromregex", "fromstring", "genfromtxt", "load", "loadtxt"])
_GRIDS = ("c_", "mgrid", "ogrid", "r_")
_ITERATORS = ("nditer", "nested_iters")


def _parts(key: Any) -> list[Any]:
    """The arrays in a key of `r_` or `c_`, in their common type."""
    items = key if type(key) is tuple else (key,)
    if not any(type(item) is ndarray for item in items):
        raise UnsupportedError(key)
    arrays = together(*items)
    dtype = result_type(*(item if type(item) in WEAK_TYPES else x for item, x in zip(items, arrays, strict=True)))
    pairs = zip(items, arrays, strict=True)
    return [
        asarray(item, dtype, device=x.device) if type(item) in WEAK_TYPES else in_type(x, dtype) for item, x in pairs
    ]


def _end_to_end(key: Any) -> ndarray:
    return concatenate([x if x.ndim else x[None] for x in _parts(key)])


def _side_by_side(key: Any) -> ndarray:
    return concatenate([x if x.ndim > 1 else x.reshape(-1, 1) for x in _parts(key)], -1)


class _Grid:
    """One of NumPy's objects that make arrays by indexing, such as `mgrid`."""

    def __init__(self, name: str) -> None:
        self._theirs = getattr(np, name)
        ours = {"c_": _side_by_side, "r_": _end_to_end}.get(name)
        self._make = Function(f"numpy.{name}", self._theirs.__getitem__, ours)
        self.__doc__ = self._theirs.__doc__

    def __getitem__(self, key: Any) -> Any:
        return as_user(self._make, key)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_theirs"), name)


def counterpart(module: str) -> ModuleType:
    """NumPy's module for one of ours."""
    return importlib.import_module("numpy" + module.removeprefix("frit"))


def _ours_for(found: Any, module: str, name: str) -> Any:
    if isinstance(found, np.ufunc):
        return ufunc_of(found) if name == found.__name__ else getattr(sys.modules["frit"], found.__name__)
    if module == "frit" and name in _GRIDS:
        return _Grid(name)
    if module == "frit" and name in _ITERATORS:
        return getattr(_iterators, name)
    is_function = isinstance(found, FunctionType | BuiltinFunctionType | type(np.sum))
    if not is_function or name in _UNCHANGED or name.startswith("_"):
        return found
    return in_numpy(found, module, name, is_missed=name not in _READERS)


def numpys(module: str, name: str, wrap: Callable[[Any, str, str], Any] = _ours_for) -> Any:
    """What a module of NumPy's has by this name, for the module of ours that lacks it. That keeps it from now on."""
    if name.startswith("__") and name != "__config__":
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    try:
        found = getattr(counterpart(module), name)
    except AttributeError as error:
        raise AttributeError(str(error).replace("module 'numpy", "module 'frit", 1)) from None
    return vars(sys.modules[module]).setdefault(name, wrap(found, module, name))


def all_names(module: str) -> list[str]:
    """What `dir` lists for a module of ours."""
    theirs = (name for name in dir(counterpart(module)) if not name.startswith("__"))
    return sorted({*vars(sys.modules[module]), *theirs})


class _Finder:
    """Imports `frit.testing`, `frit.ma` and the like as NumPy's own modules, and tells Dask of frit when that loads."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name == _dask.ARRAYS:
            return _dask.arrays_spec(path)
        if not name.startswith("frit."):
            return None
        is_ours = sys.modules[name.rpartition(".")[0]].__name__.startswith("frit")
        if is_ours and PathFinder.find_spec(name, path):
            return None
        is_numpys = importlib.util.find_spec("numpy" + name.removeprefix("frit")) is not None
        return ModuleSpec(name, self) if is_numpys else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = counterpart(module.__name__)


sys.meta_path.insert(0, _Finder())
