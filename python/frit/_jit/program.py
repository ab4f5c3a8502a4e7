"""`frit.Program`: existing kernels in CUDA C++, PTX, a cubin or OpenCL C."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np

from .. import _frit
from .kernels import Grid, launch_device, with_arrays
from .work_items import Local

_Text = str | bytes


def _bytes(text: _Text) -> bytes:
    return text.encode() if isinstance(text, str) else bytes(text)


def _in_rust(dtype: Any) -> str:
    if dtype.kind not in "biuf":
        raise TypeError(f"an existing kernel takes bools, integers and floats, not {dtype}: pass a view of their parts")
    return "bool" if dtype.kind == "b" else "bf16" if dtype.name == "bfloat16" else f"{dtype.kind}{8 * dtype.itemsize}"


def _declared(nth: int, x: Any) -> str:
    """The parameter that an argument stands for."""
    if isinstance(x, Local):
        return f"argument_{nth}: Local<[{_in_rust(x.dtype)}]>"
    if type(x) in (np.ndarray, _frit.ndarray) and not getattr(x, "_is_scalar", False):
        return f"argument_{nth}: &{'mut ' * x.flags.writeable}[{_in_rust(x.dtype)}]"
    if isinstance(x, np.generic | _frit.ndarray | bool):
        return f"argument_{nth}: {_in_rust(np.dtype(bool) if isinstance(x, bool) else x.dtype)}"
    raise TypeError(
        f"argument {nth} is a {type(x).__name__}, which doesn't tell its type in the kernel: write np.int32(n), "
        "np.float32(a) or the like"
    )


class Program:
    """The source of existing kernels. Each is compiled at its first launch on a device, and kept in frit's cache."""

    def __init__(
        self,
        code: _Text,
        language: Literal["cuda", "ptx", "cubin", "opencl"] = "cuda",
        *,
        options: Sequence[str] = (),
        defines: Mapping[str, object] | None = None,
        headers: Mapping[str, _Text] | None = None,
    ) -> None:
        self._source = self._native(_bytes(code), language, options, defines, headers)

    @staticmethod
    def _native(code: Any, language: str | None, options: Sequence[str], defines: Any, headers: Any) -> _frit.Source:
        macros = [(name, str(value)) for name, value in (defines or {}).items()]
        return _frit.Source(
            code, language, list(options), macros, [(name, _bytes(text)) for name, text in (headers or {}).items()]
        )

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        options: Sequence[str] = (),
        defines: Mapping[str, object] | None = None,
        headers: Mapping[str, _Text] | None = None,
    ) -> Self:
        """Reads a `.cu`, `.ptx`, `.cubin` or `.cl` file. Its headers are looked for beside it."""
        program = cls.__new__(cls)
        program._source = cls._native(path, None, options, defines, headers)
        return program

    def function(self, name: str) -> "ProgramFunction":
        """One of its kernels. In CUDA C++ the name may have a namespace and template arguments."""
        return ProgramFunction(self._source, name)


class ProgramFunction:
    """A kernel of a `Program`."""

    def __init__(self, source: _frit.Source, name: str) -> None:
        self.name, self._source = name, source
        self._built: dict[tuple[_frit.Device, str], Any] = {}

    def launch(self, grid: Grid, /, *args: Any) -> None:
        """Queues the kernel on its arrays' device. Their types are compared with its parameters', but frit can't check
        what it does."""
        declared = [_declared(nth, x) for nth, x in enumerate(args)]
        is_written = ["&mut" in each for each in declared]
        key = launch_device(args, is_written), ", ".join(declared)
        if key not in self._built:
            self._built[key] = self._source.build(self.name, key[1], key[0])
        given = [np.uint64(x.size) if isinstance(x, Local) else np.bool(x) if isinstance(x, bool) else x for x in args]
        given = [x.dtype.type(x.item()) if getattr(x, "_is_scalar", False) else x for x in given]
        with_arrays(
            grid,
            given,
            is_written,
            lambda passed, device: self._built[key].run(grid, passed, device),
            key[0],
        )
