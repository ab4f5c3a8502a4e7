"""Whose code is calling, which decides whether it gets frit's arrays or NumPy's.

An array says that it is one of NumPy's, and a library that believes so may hand whatever it derives from it to compiled
code, which checks the real type. So inside a package that has compiled code and knows only NumPy, methods, operators
and NumPy's functions all run in NumPy, on the same memory, and give its arrays.
"""

import os
import sys
from collections.abc import Callable
from importlib.machinery import EXTENSION_SUFFIXES
from types import FrameType
from typing import Any

import numpy as np

from . import _frit
from ._frit import Caller

Globals = dict[str, Any]

_known: dict[str, Caller] = {}
_compiled: dict[str, bool] = {}
# The packages that have asked an array for its namespace.
_standard: set[str] = set()
# Those that follow the standard only when they are told to, and look at an array's class before they ask.
_SWITCHES: dict[str, Callable[[], object]] = {
    "scipy": lambda: os.environ.get("SCIPY_ARRAY_API"),
    "sklearn": lambda: sys.modules["sklearn"].get_config()["array_api_dispatch"],
}


def _package(names: Globals) -> str:
    return str(names.get("__name__")).partition(".")[0]


def _has_compiled_code(package: str) -> bool:
    if package not in _compiled:
        prefix = f"{package}."
        modules = [module for name, module in list(sys.modules.items()) if name.startswith(prefix)]
        # A lazy module would load on any other way to its attributes.
        members = (
            object.__getattribute__(module, "__dict__") for module in modules if issubclass(type(module), type(sys))
        )
        _compiled[package] = any(str(each.get("__file__")).endswith(tuple(EXTENSION_SUFFIXES)) for each in members)
    return _compiled[package]


def _holds(names: Globals, *objects: object) -> bool:
    return not {id(each) for each in objects}.isdisjoint(map(id, list(names.values())))


def imports_frit(names: Globals) -> bool:
    """Whether a module knows of frit."""
    return _holds(names, sys.modules["frit"])


def is_dask(names: Globals) -> bool:
    """Whether a module is Dask's, which knows our arrays as chunks, and never writes to one that it has handed out."""
    return _package(names) in ("dask", "distributed")


def outside_frame() -> FrameType:
    """The innermost frame that isn't ours."""
    frame = sys._getframe()
    while frame.f_back and _package(frame.f_globals) == "frit":
        frame = frame.f_back
    return frame


def _classified(names: Globals) -> Caller:
    if (caller := _frit.caller_by_name(names)) is not None:
        return caller
    package = _package(names)
    if imports_frit(names) or not _has_compiled_code(package):
        return Caller.User
    if package in _standard and package not in _SWITCHES:
        return Caller.Standard
    return Caller.Library if package == "numpy" or _holds(names, np, np.ndarray, np.array, np.asarray) else Caller.User


def caller_of(names: Globals) -> Caller:
    """The kind of the module that has these globals."""
    module = str(names.get("__name__"))
    if module not in _known:
        _known[module] = _classified(names)
    is_switched_on = _SWITCHES.get(module.partition(".")[0])
    return Caller.Standard if is_switched_on and is_switched_on() else _known[module]


def lasting_caller_of(names: Globals) -> tuple[Caller, bool]:
    """The same, and whether the native part may remember it."""
    return caller_of(names), _package(names) not in _SWITCHES


def follows_standard(frame: FrameType) -> None:
    """Notes that a frame's package is written for any namespace, and so wants ours."""
    while frame.f_back and _package(frame.f_globals) == "array_api_compat":
        frame = frame.f_back
    if (package := _package(frame.f_globals)) not in _standard:
        _standard.add(package)
        _known.clear()
        _frit.forget_callers()
