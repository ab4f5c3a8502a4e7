"""The array type as NumPy's programs use theirs: in `isinstance`, as a constructor, and as a base class.

NumPy's arrays count as instances. A subclass becomes a subclass of NumPy's own type, so that all of NumPy's rules for
subclasses hold; its instances share our memory, and NumPy computes with them.
"""

import abc
import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _frit
from ._dtypes import DTYPES, bfloat16
from ._frit import ndarray
from ._function import Function, as_user

# What the native part answers for `__class__` of a scalar on a GPU. Compiled code that refuses one prints this name.
SCALAR_CLASSES = tuple(
    None if dtype is bfloat16 else type(f"{dtype} on a GPU (read it with .item())", (dtype.type,), {})
    for dtype in DTYPES
)
# The methods that may be called through the class. NumPy looks up the protocols there too, and must get our own.
_METHODS = frozenset(name for name, member in vars(np.ndarray).items() if callable(member)) - {
    "__array__",
    "__array_function__",
    "__array_ufunc__",
    "__class_getitem__",
    "__new__",
}


def numpys_types(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """The arguments of `view`, with NumPy's array type for ours."""

    def theirs(value: Any) -> Any:
        return np.ndarray if value is ndarray else value

    return [theirs(value) for value in args], {key: theirs(value) for key, value in kwargs.items()}


class _Subclass(np.ndarray[Any, Any]):
    """The real base of a class that names `frit.ndarray` as its own."""

    __slots__ = ()

    def view(self, *args: Any, **kwargs: Any) -> Any:
        values, options = numpys_types(args, kwargs)
        return super().view(*values, **options)


class StandIn(type):
    """The metaclass of a subclass of one of NumPy's classes, which takes that class's place in `isinstance`."""

    def __instancecheck__(cls, instance: object) -> bool:
        return cls.__subclasscheck__(type(instance))

    def __subclasscheck__(cls, subclass: type) -> bool:
        is_stand_in = not isinstance(cls.__base__, StandIn)
        return type.__subclasscheck__(cls.__base__ if is_stand_in else cls, subclass)  # type: ignore[arg-type]


class _Members(dict[str, Any]):
    """The array type's attributes. It holds those that NumPy asks for in every call, which then runs no Python."""

    def __missing__(self, name: str) -> Any:
        return _for_either(name) if name in _METHODS else type.__getattribute__(ndarray, name)


_MEMBERS = _Members()


class _ArrayType(abc.ABCMeta):
    """The metaclass of the array type. It is an `ABCMeta` so that a subclass may have abstract bases too."""

    def __new__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any], /, **options: Any) -> Any:
        return type(name, tuple(_Subclass if base is ndarray else base for base in bases), members, **options)

    # It has only the one instance.
    __getattribute__ = staticmethod(_MEMBERS.__getitem__)  # type: ignore[misc]

    def __eq__(cls, other: object) -> bool:
        # `singledispatch` would merge the two, and so lose what is registered for ours.
        return other is cls or (other is np.ndarray and sys._getframe(1).f_globals is not vars(functools))

    # Tables by type, such as Dask's, must still tell the two apart.
    __hash__ = type.__hash__

    __instancecheck__ = staticmethod(type(np.ndarray).__instancecheck__.__get__(np.ndarray))

    def __subclasscheck__(cls, subclass: type) -> bool:
        return subclass is ndarray or issubclass(subclass, np.ndarray)


_construct = Function("numpy.ndarray", np.ndarray, is_missed=False, has_effects=True)


def _new(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _construct(*args, **kwargs) if cls is ndarray else np.ndarray.__new__(cls, *args, **kwargs)


@functools.cache
def _for_either(name: str) -> Callable[..., Any]:
    """A method as it is called through the class, as a subclass does with its own instances."""
    theirs = getattr(np.ndarray, name)

    @functools.wraps(theirs, ("__name__", "__doc__"))
    def call(x: Any, /, *args: Any, **kwargs: Any) -> Any:
        if type(x) is not ndarray:
            values, options = numpys_types(args, kwargs)
            return theirs(x, *values, **options)
        return as_user(getattr(x, name), *args, **kwargs)

    call.__module__, call.__qualname__ = "frit", f"ndarray.{name}"
    return call


def finish() -> None:
    """Runs once the array type has all its members."""
    ndarray.__new__ = staticmethod(_new)  # type: ignore[method-assign, assignment]
    _MEMBERS.update({name: getattr(ndarray, name) for name in ("__array_ufunc__", "__array_function__")})
    _frit.finish_type(_ArrayType)
