"""What Dask needs to know of our arrays. It finds this module through the package's entry points."""

from typing import Any

from . import _frit
from ._frit import ndarray

# A worker can't spill the memory that is kept for reuse, so that is held to a few chunks, or to this much.
_POOLED_CHUNKS = 4
_LEAST_POOLED_BYTES = 32 << 20


def _size(x: ndarray) -> int:
    """A worker asks for the size of each result as its task ends, which is when the fused work should run."""
    _frit.eval(x)
    held = (x if x.base is None else x.base).nbytes
    if x.device.stats().pooled_bytes > max(_POOLED_CHUNKS * held, _LEAST_POOLED_BYTES):
        x.device.trim()
    return held


def register(sizeof: Any) -> None:
    """Tells Dask how large an array is."""
    sizeof.register(ndarray, _size)
