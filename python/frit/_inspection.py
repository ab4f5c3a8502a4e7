"""The standard's way to ask a namespace what it has."""

from typing import Any

from . import _frit
from ._dtypes import DTYPES, DType, dtype_of, isdtype
from ._exchange import DeviceLike, device_of
from ._frit import Device

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


class __array_namespace_info__:
    """What frit can do, and on which devices."""

    def capabilities(self) -> dict[str, Any]:
        """The optional parts of the standard that frit has."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 32}

    def default_device(self) -> Device:
        """The device that `FRIT_DEVICE` names, else the best GPU, else the host."""
        return Device()

    def devices(self) -> tuple[Device, ...]:
        """The host, every CUDA GPU, and every OpenCL device."""
        return tuple(_frit.devices())

    def default_dtypes(self, *, device: DeviceLike = None) -> dict[str, DType]:
        """The types that Python's numbers become."""
        types = {"real floating": float, "complex floating": complex, "integral": int, "indexing": int}
        return {kind: dtype_of(number) for kind, number in types.items()}

    def dtypes(self, *, device: DeviceLike = None, kind: str | tuple[str, ...] | None = None) -> dict[str, DType]:
        """The standard's types that a device has, by their names."""
        lacking = ("float16", "bfloat16", *(() if device_of(device)._has_f64 else ("float64", "complex128")))
        chosen = (dtype for dtype in DTYPES if kind is None or isdtype(dtype, kind))
        return {dtype.name: dtype for dtype in chosen if dtype.name not in lacking}
