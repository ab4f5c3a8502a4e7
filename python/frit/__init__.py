"""NumPy programs, fused into a few kernels and compiled at run time for the CPU, CUDA and OpenCL.

`import frit as np` runs the usual NumPy program, and `frit` is a namespace of the array API standard. A name of NumPy's
that frit lacks is here too: such a function runs in NumPy, on the host in the same memory.
"""

# fmt: off
# isort: off
import importlib as _importlib
from typing import TYPE_CHECKING as _TYPE_CHECKING, Any as _Any

import numpy as _numpy
from numpy import (
    bool, bool_, broadcast_shapes, complex64, complex128, dtype, e, float16, float32, float64, inf, int8, int16,
    int32, int64, nan, newaxis, pi, ufunc, uint8, uint16, uint32, uint64,
)

from . import _dtypes, _frit, _function, _inspection, _methods, _namespace, fft, lib, linalg  # noqa: F401
from ._frit import __version__ as __version__
from ._inspection import __array_namespace_info__ as __array_namespace_info__
from ._convert import array, asanyarray, asarray, ascontiguousarray, asfortranarray, astype, copy
from ._creation import (
    arange, diag, empty, empty_like, eye, fromfunction, full, full_like, identity, indices, linspace, logspace,
    meshgrid, ones, ones_like, tril, triu, zeros, zeros_like,
)
from ._dtypes import bfloat16, isdtype
from ._elementwise import (
    abs, absolute, add, angle, around, bitwise_and, bitwise_invert, bitwise_left_shift, bitwise_not, bitwise_or,
    bitwise_right_shift, bitwise_xor, ceil, clip, conj, conjugate, copysign, deg2rad, degrees, divide, equal, fabs,
    floor, floor_divide, fmax, fmin, fmod, greater, greater_equal, heaviside, imag, invert, isclose, isfinite, isinf,
    isnan, isneginf, isposinf, left_shift, less, less_equal, logical_and, logical_not, logical_or, logical_xor,
    maximum, minimum, mod, multiply, nan_to_num, negative, nextafter, not_equal, polyval, positive, pow, power,
    rad2deg, radians, real, reciprocal, remainder, right_shift, rint, round, select, sign, signbit, sinc, sqrt,
    square, subtract, true_divide, trunc, where,
)
from ._exchange import from_dlpack, to_numpy
from ._fallback import FallbackWarning
from ._frit import Device, Event, devices, eval, explain, ndarray, set_cache, set_profile, set_threads, threads
from ._histograms import bincount, histogram, histogram2d, histogramdd
from ._indexing import (
    argwhere, copyto, fill_diagonal, flatnonzero, nonzero, put, put_along_axis, take, take_along_axis, unravel_index,
)
from ._joining import (
    append, column_stack, concat, concatenate, dstack, hstack, pad, repeat, roll, stack, tile, vstack,
)
from ._limits import finfo, iinfo
from ._math import *  # noqa: F403
from ._products import (
    convolve, corrcoef, correlate, cov, cross, dot, einsum, inner, kron, matmul, outer, tensordot, trace, vdot, vecdot,
)
from ._reductions import (
    all, allclose, amax, amin, any, argmax, argmin, array_equal, average, count_nonzero, cumprod, cumsum,
    cumulative_prod, cumulative_sum, diff, gradient, max, mean, min, nanargmax, nanargmin, nanmax, nanmean, nanmin,
    nanprod, nanstd, nansum, nanvar, prod, ptp, std, sum, trapezoid, var,
)
from ._sorting import (
    argpartition, argsort, digitize, interp, intersect1d, isin, lexsort, median, partition, percentile, quantile,
    searchsorted, setdiff1d, sort, top_k, union1d, unique, unique_all, unique_counts, unique_inverse, unique_values,
)
from ._views import (
    array_split, atleast_1d, atleast_2d, atleast_3d, broadcast_arrays, broadcast_to, diagonal, expand_dims, flip,
    fliplr, flipud, hsplit, iscomplexobj, isrealobj, isscalar, matrix_transpose, moveaxis, ndim, permute_dims, ravel,
    reshape, rot90, shape, size, split, squeeze, swapaxes, transpose, unstack, vsplit,
)

can_cast = _function.like_numpy(_dtypes.can_cast)
result_type = _function.like_numpy(_dtypes.result_type)

__all__ = [  # noqa: RUF022
    "Device", "Event", "FallbackWarning",
    "abs", "absolute", "add", "all", "allclose", "amax", "amin", "angle", "any",
    "append", "arange", "argmax", "argmin", "argpartition", "argsort", "argwhere", "around", "array", "array_equal",
    "array_split", "asanyarray", "asarray", "ascontiguousarray", "asfortranarray", "astype", "atleast_1d",
    "atleast_2d", "atleast_3d", "average", "bfloat16", "bincount", "bitwise_and", "bitwise_invert",
    "bitwise_left_shift", "bitwise_not", "bitwise_or", "bitwise_right_shift", "bitwise_xor", "bool", "bool_",
    "broadcast_arrays", "broadcast_shapes", "broadcast_to", "can_cast", "ceil", "clip", "column_stack", "complex128",
    "complex64", "concat", "concatenate", "conj", "conjugate", "convolve", "copy", "copysign", "copyto", "corrcoef",
    "correlate", "count_nonzero", "cov", "cross", "cumprod", "cumsum", "cumulative_prod", "cumulative_sum", "deg2rad",
    "degrees", "devices", "diag", "diagonal", "diff", "digitize", "divide", "dot", "dstack", "dtype", "e", "einsum",
    "empty", "empty_like", "equal", "eval", "expand_dims", "explain", "eye", "fabs", "fft", "fill_diagonal", "finfo",
    "flatnonzero", "flip", "fliplr", "flipud", "float16", "float32", "float64", "floor", "floor_divide", "fmax", "fmin",
    "fmod", "from_dlpack", "fromfunction", "full", "full_like", "gradient", "greater", "greater_equal", "heaviside",
    "histogram", "histogram2d", "histogramdd", "hsplit", "hstack", "identity", "iinfo", "imag", "indices", "inf",
    "inner", "int16", "int32", "int64", "int8", "interp", "intersect1d", "invert", "isclose", "iscomplexobj", "isdtype",
    "isfinite", "isin", "isinf", "isnan", "isneginf", "isposinf", "isrealobj", "isscalar", "kron", "left_shift", "less",
    "less_equal", "lexsort", "lib", "linalg", "linspace", "logical_and", "logical_not", "logical_or", "logical_xor",
    "logspace", "matmul", "matrix_transpose", "max", "maximum", "mean", "median", "meshgrid", "min", "minimum", "mod",
    "moveaxis", "multiply", "nan", "nan_to_num", "nanargmax", "nanargmin", "nanmax", "nanmean", "nanmin", "nanprod",
    "nanstd", "nansum", "nanvar", "ndarray", "ndim", "negative", "newaxis", "nextafter", "nonzero", "not_equal", "ones",
    "ones_like", "outer", "pad", "partition", "percentile", "permute_dims", "pi", "polyval", "positive", "pow", "power",
    "prod", "ptp", "put", "put_along_axis", "quantile", "rad2deg", "radians", "ravel", "real", "reciprocal",
    "remainder", "repeat", "reshape", "result_type", "right_shift", "rint", "roll", "rot90", "round", "searchsorted",
    "select", "set_cache", "set_profile", "set_threads", "setdiff1d", "shape", "sign", "signbit", "sinc", "size",
    "sort", "split", "sqrt", "square", "squeeze", "stack", "std", "subtract", "sum", "swapaxes", "take",
    "take_along_axis", "tensordot", "threads", "tile", "to_numpy", "top_k", "trace", "transpose", "trapezoid", "tril",
    "triu", "true_divide", "trunc", "ufunc", "uint16", "uint32", "uint64", "uint8", "union1d", "unique", "unique_all",
    "unique_counts", "unique_inverse", "unique_values", "unravel_index", "unstack", "var", "vdot", "vecdot", "vsplit",
    "vstack", "where", "zeros", "zeros_like",
]
# fmt: on
# The math functions and the rest of NumPy's names, for `from frit import *`.
vars()["__all__"] = sorted({*__all__, *_frit.MATH_FUNCTIONS, *_numpy.__all__})

__array_api_version__ = _inspection.API_VERSIONS[-1]


if _TYPE_CHECKING:
    from . import ndimage as ndimage, signal as signal, sparse as sparse, special as special
    from ._jit import *  # noqa: F403

# The compiler of Python functions is loaded when one of its names is first used.
_COMPILERS = """CompileError Grid Program atomic barrier fast func global_id global_size group_count group_id jit
    kernel local local_id local_size prange sub_group work_group""".split()  # noqa: SIM905
_SUBMODULES = ("ndimage", "random", "signal", "sparse", "special")


def __getattr__(name: str) -> _Any:
    if name in _COMPILERS:
        return globals().setdefault(name, getattr(_importlib.import_module("frit._jit"), name))
    return _importlib.import_module(f"frit.{name}") if name in _SUBMODULES else _namespace.numpys(__name__, name)


def __dir__() -> list[str]:
    return sorted({*_namespace.all_names(__name__), *_COMPILERS, *_SUBMODULES})
