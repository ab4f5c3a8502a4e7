"""A program's own files get frit when they import `numpy`. Installed libraries get NumPy, for their compiled code."""

import builtins
import os
import site
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np


def _folders(own_folder: str) -> dict[Path, bool]:
    """Folders, and whether the files in each are the program's own."""
    given = [own_folder, *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    packages = [*site.getsitepackages(), site.getusersitepackages(), *np.__path__, os.path.dirname(__file__)]
    kinds = [(sys.path, False), (given, True), (packages, False)]
    return {Path(folder).resolve(): is_own for folders, is_own in kinds for folder in folders}


def install(own_folder: str, own_package: str | None) -> None:
    """A file is installed if its folder was on the path at the start, and isn't the program's or in `PYTHONPATH`."""
    folders, usual = _folders(own_folder), builtins.__import__

    def is_own(names: Mapping[str, Any]) -> bool:
        package = str(names.get("__package__")).partition(".")[0]
        if names.get("__name__") == "__main__" or package == own_package:
            return True
        if not isinstance(file := names.get("__file__"), str):
            return False
        parents = Path(file).resolve().parents
        is_installed = any(parent.name in ("site-packages", "dist-packages") for parent in parents)
        return not is_installed and next((folders[parent] for parent in parents if parent in folders), True)

    def substituting(
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        # Compiled code that imports comes here with its caller's globals, and then looks in `sys.modules`.
        module = usual(name, globals, locals, fromlist, level)
        if level == 0 and name.partition(".")[0] == "numpy" and globals and is_own(globals):
            return usual("frit" + name.removeprefix("numpy"), globals, locals, fromlist, level)
        return module

    builtins.__import__ = substituting
