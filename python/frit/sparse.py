"""Sparse matrices in compressed rows, as in `scipy.sparse`."""

import importlib
import operator
from typing import Any

import numpy as np

from . import _reductions as fold
from ._convert import asarray, device_among, promoted
from ._creation import ones, zeros
from ._dtypes import WEAK_TYPES, ArrayLike, DType, in_type
from ._elementwise import conj, where
from ._exchange import DeviceLike, device_of, to_numpy
from ._frit import Device, Pattern, ndarray
from ._function import as_user
from ._views import broadcast_to

__all__ = ["csr_array"]


def _array(given: ArrayLike, device: Device, dtype: DType = None) -> ndarray:
    x = asarray(given, dtype, device=device)
    if type(x) is not ndarray:
        raise TypeError(f"frit has no arrays of {x.dtype}")
    return x


def _indices(given: ArrayLike, device: Device) -> ndarray:
    x = _array(given, device)
    return x if x.size else in_type(x, np.int64)


def _extent(indices: ndarray) -> int:
    if indices.size == 0:
        raise ValueError("the shape of a matrix without entries must be given")
    return max(int(fold.max(indices)) + 1, 0)


def _read_only(x: ndarray) -> ndarray:
    x.flags.writeable = False
    return x


class csr_array:
    """A matrix in compressed sparse rows. Its products are lazy, and fuse with the element-wise work around them.

    It is made from a dense matrix, one of SciPy's, a shape, `(data, (rows, columns))` or `(data, indices, indptr)`. It
    always copies those, and checks them. Its `data` may be written to, and its structure never changes.
    """

    __array_ufunc__ = None
    ndim = 2
    format = "csr"

    def __init__(
        self, arg1: Any, shape: Any = None, dtype: DType = None, copy: bool = True, *, device: DeviceLike = None
    ) -> None:
        if shape is not None and (len(shape := tuple(map(operator.index, shape))) != 2 or min(shape) < 0):
            raise ValueError(f"the shape must be two numbers from 0 on, not {shape}")
        own: tuple[int, int] | None
        if isinstance(arg1, csr_array):
            device, own = device or arg1.device, arg1.shape
            arg1 = (arg1.data, arg1.indices, arg1.indptr)
        elif hasattr(arg1, "tocsr"):
            own, theirs = arg1.shape, arg1.tocsr()
            arg1 = (theirs.data[: theirs.nnz], theirs.indices[: theirs.nnz], theirs.indptr)
        elif type(arg1) is tuple and len(arg1) == 2 and all(isinstance(side, int | np.integer) for side in arg1):
            own, arg1 = arg1, ([], ([], []))
        else:
            own = shape
        if own is not None and (len(own) != 2 or min(own) < 0):
            raise ValueError(f"the shape must be two numbers from 0 on, not {own}")
        home = device_of(device or device_among(arg1 if type(arg1) is tuple else [arg1]))
        try:
            self._pattern, data = self._compressed(arg1, own, dtype, home)
        except IndexError as error:
            raise ValueError(str(error)) from None
        if shape not in (None, self.shape):
            raise ValueError(f"the matrix has the shape {self.shape}, not {shape}")
        self._data = data

    @staticmethod
    def _compressed(given: Any, shape: Any, dtype: DType, device: Device) -> tuple[Pattern, ndarray]:
        if type(given) is not tuple:
            return Pattern.from_dense(_array(given, device, dtype))
        if len(given) not in (2, 3):
            raise ValueError("a tuple must be a shape, (data, (rows, columns)) or (data, indices, indptr)")
        data = _array(given[0], device, dtype)
        first, second = (_indices(each, device) for each in (given[1] if len(given) == 2 else given[1:]))
        if len(given) == 2:
            return Pattern.from_triplets(shape or (_extent(first), _extent(second)), first, second, data)
        return Pattern.from_parts(shape or (max(second.size - 1, 0), _extent(first)), second, first, data), data.copy()

    def _with(self, data: ndarray, pattern: Pattern | None = None) -> "csr_array":
        made = object.__new__(csr_array)
        made._pattern, made._data = pattern or self._pattern, data
        return made

    @property
    def data(self) -> ndarray:
        """The value of each entry."""
        return self._data

    @data.setter
    def data(self, values: ArrayLike) -> None:
        if (data := _array(values, self.device)).shape != self._data.shape:
            raise ValueError(f"{self.nnz} entries can't have values of the shape {data.shape}")
        self._data = data

    @property
    def indices(self) -> ndarray:
        """The column of each entry, read-only."""
        return _read_only(self._pattern.columns())

    @property
    def indptr(self) -> ndarray:
        """Where each row starts among the entries, and where the last ends, read-only."""
        return _read_only(self._pattern.starts())

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return self._pattern.shape()

    @property
    def nnz(self) -> int:
        """The number of entries, zeros among them too."""
        return self._data.size

    @property
    def dtype(self) -> DType:
        """The type of the values."""
        return self._data.dtype

    @property
    def device(self) -> Device:
        """The device that the matrix is on."""
        return self._data.device

    def transpose(self) -> "csr_array":
        """The transpose, with a read-only copy of the values as they are now. Only the first call sorts."""
        pattern, data = self._pattern.transposed(self._data)
        return self._with(_read_only(data), pattern)

    T = property(transpose)

    def toarray(self) -> ndarray:
        """The matrix with all its zeros."""
        return self._pattern.to_dense(self._data)

    todense = toarray

    def to_scipy(self) -> Any:
        """A copy, as SciPy's `csr_array`."""
        parts = tuple(to_numpy(part).copy() for part in (self._data, self.indices, self.indptr))
        return importlib.import_module("scipy.sparse").csr_array(parts, shape=self.shape)

    def to_device(self, device: DeviceLike) -> "csr_array":
        """A copy on a device."""
        return self._with(self._data.to_device(device_of(device)).copy(), self._pattern.to_device(device_of(device)))

    def copy(self) -> "csr_array":
        """A matrix with values of its own."""
        return self._with(self._data.copy())

    def astype(self, dtype: DType) -> "csr_array":
        """A copy with values of another type."""
        return self._with(self._data.astype(dtype))

    def conj(self) -> "csr_array":
        """The complex conjugate."""
        return self._with(conj(self._data))

    def dot(self, other: ArrayLike) -> ndarray:
        """The product with a vector or a dense matrix."""
        if isinstance(other, csr_array) or hasattr(other, "tocsr"):
            raise TypeError("frit multiplies a sparse matrix only by dense arrays; use to_scipy() or toarray()")
        x = other if type(other) is ndarray else _array(other, self.device)
        return self._pattern.matmul(*promoted(self._data, x))

    __matmul__ = dot

    def __rmatmul__(self, other: ArrayLike) -> ndarray:
        return self.transpose().dot(_array(other, self.device).T).T

    def sum(self, axis: int | None = None) -> Any:
        """The sum of all elements, or the sums along an axis."""
        if axis is None:
            return as_user(fold.sum, self._data)
        matrix = self if np.lib.array_utils.normalize_axis_index(axis, 2) == 1 else self.transpose()
        return matrix.dot(ones(matrix.shape[1], fold.sum(self._data[:0]).dtype, device=self.device))

    def diagonal(self, k: int = 0) -> ndarray:
        """A diagonal, above the main one if `k` is positive."""
        rows, columns = self.shape
        nothing = zeros((), self.dtype, device=self.device)
        on_it = self._with(where(self._pattern.columns() - self._pattern.rows() == k, self._data, nothing))
        return on_it.dot(ones(columns, self.dtype, device=self.device))[max(-k, 0) : max(min(rows, columns - k), 0)]

    def _at_entries(self, other: ArrayLike) -> Any:
        """A number as it is, or what an array that broadcasts to the matrix has at each entry."""
        if isinstance(other, csr_array) or hasattr(other, "tocsr"):
            raise TypeError("frit scales a sparse matrix only by numbers and dense arrays; use to_scipy() or toarray()")
        if type(other) in WEAK_TYPES or (x := _array(other, self.device)).ndim == 0:
            return other if type(other) in WEAK_TYPES else x
        return broadcast_to(x, self.shape)[self._pattern.rows(), self._pattern.columns()]

    def multiply(self, other: ArrayLike) -> "csr_array":
        """Each entry times a number, or times the element of a dense array that broadcasts to the matrix."""
        return self._with(self._data * self._at_entries(other))

    def __mul__(self, other: ArrayLike) -> "csr_array":
        return self.multiply(other)

    __rmul__ = __mul__

    def __truediv__(self, other: ArrayLike) -> "csr_array":
        return self._with(self._data / self._at_entries(other))

    def __imul__(self, other: ArrayLike) -> "csr_array":
        self._data *= self._at_entries(other)
        return self

    def __itruediv__(self, other: ArrayLike) -> "csr_array":
        self._data /= self._at_entries(other)
        return self

    def __neg__(self) -> "csr_array":
        return self._with(-self._data)

    def __array__(self, dtype: DType = None, copy: bool | None = None) -> Any:
        raise TypeError("a sparse matrix isn't an array; call toarray() or to_scipy()")

    def __reduce__(self) -> tuple[Any, ...]:
        return csr_array, ((self._data, self._pattern.columns(), self._pattern.starts()), self.shape)

    def __repr__(self) -> str:
        return f"<csr_array of {self.dtype} with {self.nnz} entries and the shape {self.shape}, on {self.device}>"
