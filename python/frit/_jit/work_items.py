"""What compiled functions call: `prange`, and a kernel's ids, local memory, collectives and atomics."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, NoReturn, TypeAlias

import numpy as np

Fold: TypeAlias = Literal["sum", "prod", "min", "max"]


def prange(*bounds: int) -> range:
    """`range`, with your word that the turns of its loop are independent, but for sums, products and extremes."""
    return range(*bounds)


def _outside() -> NoReturn:
    raise RuntimeError("this has a meaning only inside a kernel that frit launches, and this is a plain call")


def global_id(dimension: int, /) -> int:
    """The work-item's position in the grid, along dimension 0, 1 or 2. Dimension 0 varies fastest."""
    _outside()


def global_size(dimension: int, /) -> int:
    """The work-items in the grid along a dimension: whole groups, so perhaps more than were asked for."""
    _outside()


def local_id(dimension: int, /) -> int:
    """The work-item's position in its work-group."""
    _outside()


def local_size(dimension: int, /) -> int:
    """The work-items in a work-group along a dimension."""
    _outside()


def group_id(dimension: int, /) -> int:
    """The work-group's position in the grid."""
    _outside()


def group_count(dimension: int, /) -> int:
    """The work-groups in the grid along a dimension."""
    _outside()


def barrier() -> None:
    """Waits for the whole work-group, and then sees what it has written."""
    _outside()


class Local(NamedTuple):
    """The local memory that a launch gives to a kernel of a `Program`."""

    size: int
    dtype: np.dtype[Any]


def local(shape: int | Sequence[int], dtype: Any = np.float64) -> Any:
    """An array of a constant shape that the work-group shares, unspecified at first.

    Outside a kernel it is the argument for a `__local` pointer or the `extern __shared__` array of a `Program`'s
    kernel."""
    return Local(int(np.prod(shape)), np.dtype(dtype))


class sub_group:
    """Work-items that run as one SIMD vector or warp. All of a work-group must reach each call that takes a value."""

    @staticmethod
    def id() -> int:
        """The sub-group's position in its work-group."""
        _outside()

    @staticmethod
    def lane() -> int:
        """The work-item's position in its sub-group."""
        _outside()

    @staticmethod
    def size() -> int:
        """The SIMD width."""
        _outside()

    @staticmethod
    def shuffle(x: Any, lane: int, /) -> Any:
        """The `x` of another lane, counted modulo the width."""
        _outside()

    @staticmethod
    def shuffle_xor(x: Any, mask: int, /) -> Any:
        """The `x` of the lane `lane() ^ mask`."""
        _outside()

    @staticmethod
    def ballot(holds: Any, /) -> Any:
        """A `uint64` with a bit for each lane in which `holds` does, from the lowest."""
        _outside()

    @staticmethod
    def reduce(fold: Fold, x: Any, /) -> Any:
        """The fold of all lanes."""
        _outside()

    @staticmethod
    def inclusive_scan(fold: Fold, x: Any, /) -> Any:
        """The fold of the lanes up to this one."""
        _outside()

    @staticmethod
    def exclusive_scan(fold: Fold, x: Any, /) -> Any:
        """The fold of the lanes before this one."""
        _outside()


class work_group:
    """What a whole work-group computes together. All of it must reach each call. None stands in for a barrier."""

    @staticmethod
    def broadcast(x: Any, item: int, /) -> Any:
        """The `x` of one work-item, counted with dimension 0 fastest."""
        _outside()

    @staticmethod
    def reduce(fold: Fold, x: Any, /) -> Any:
        """The fold of all work-items."""
        _outside()

    @staticmethod
    def inclusive_scan(fold: Fold, x: Any, /) -> Any:
        """The fold of the work-items up to this one."""
        _outside()

    @staticmethod
    def exclusive_scan(fold: Fold, x: Any, /) -> Any:
        """The fold of the work-items before this one."""
        _outside()


def _in_kernels(name: str, doc: str) -> Any:
    def function(*args: Any) -> Any:
        _outside()

    function.__name__, function.__qualname__, function.__doc__ = name.rpartition(".")[2], name, doc
    return staticmethod(function)


class atomic:
    """Indivisible accesses to an element of 32 or 64 bits, as in `atomic.add(array, index, value)`. They give its old
    value."""

    load = _in_kernels("atomic.load", "`load(array, index)`")
    store = _in_kernels("atomic.store", "Replaces the element, and gives nothing.")
    swap = _in_kernels("atomic.swap", "Replaces the element.")
    compare_and_swap = _in_kernels(
        "atomic.compare_and_swap", "`compare_and_swap(array, index, expected, new)`, on integers."
    )
    add = _in_kernels("atomic.add", "On integers and floats.")
    sub = _in_kernels("atomic.sub", "On integers and floats.")
    min = _in_kernels("atomic.min", "On integers.")
    max = _in_kernels("atomic.max", "On integers.")
    and_ = _in_kernels("atomic.and_", "On integers.")
    or_ = _in_kernels("atomic.or_", "On integers.")
    xor = _in_kernels("atomic.xor", "On integers.")


class fast:
    """The hardware's approximations of `float32`, for kernels and funcs. They differ between devices."""

    rsqrt = _in_kernels("fast.rsqrt", "`1 / sqrt(x)`")
    recip = _in_kernels("fast.recip", "`1 / x`")
    div = _in_kernels("fast.div", "`x / y`")
    sqrt = _in_kernels("fast.sqrt", "The square root.")
    exp = _in_kernels("fast.exp", "`e^x`")
    exp2 = _in_kernels("fast.exp2", "`2^x`")
    log = _in_kernels("fast.log", "The natural logarithm.")
    log2 = _in_kernels("fast.log2", "The logarithm to base 2.")
    sin = _in_kernels("fast.sin", "The sine.")
    cos = _in_kernels("fast.cos", "The cosine.")
