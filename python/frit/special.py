"""The special functions of `scipy.special` that people use most. All of them fuse."""

from typing import Any

from . import _frit
from . import _reductions as fold
from ._convert import asarray, promoted
from ._dtypes import ArrayLike, inexact
from ._elementwise import absolute, isfinite, sign, where
from ._frit import ndarray
from ._function import frits_own
from ._layout import like, reduced_like
from ._math import erf, erfc, erfinv, exp, gammaln, log
from ._ufunc import ufunc
from ._views import Axes, broadcast_arrays

__all__ = ["erf", "erfc", "erfinv", "expit", "gammaln", "logsumexp", "ndtr", "softmax"]


def _floats(x: Any) -> ndarray:
    return inexact(asarray(x))


expit = ufunc("expit", 1, "The logistic function, `1 / (1 + exp(-x))`.", lambda x: like(_frit.expit(_floats(x)), x))
ndtr = ufunc("ndtr", 1, "The standard normal distribution function.", lambda x: like(_frit.ndtr(_floats(x)), x))
expit.__module__ = ndtr.__module__ = __name__


@frits_own
def logsumexp(
    a: ArrayLike, axis: Axes = None, b: ArrayLike = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    """`log(sum(b * exp(a)))` over some axes, without overflow. With `return_sign` it is of the magnitude, and the sign
    follows."""
    x = _floats(a)
    if b is None and not return_sign:
        axes = fold.axes_of(x, axis)
        return reduced_like(_frit.logsumexp(x, axes, bool(keepdims)), x, axes)
    x, weights = broadcast_arrays(*promoted(x, asarray(True if b is None else b, device=x.device)))
    x = where(weights == 0, -float("inf"), x)
    shift = fold.max(x, axis, keepdims=True, initial=-float("inf"))
    shift = where(isfinite(shift), shift, 0)
    total = fold.sum(weights * exp(x - shift), axis, keepdims=keepdims)
    result = log(absolute(total) if return_sign else total) + shift.reshape(total.shape)
    return (result, sign(total)) if return_sign else result


@frits_own
def softmax(x: ArrayLike, axis: Axes = None) -> ndarray:
    """`exp(x)` over its sum along some axes, or all, without overflow."""
    x = _floats(x)
    return like(_frit.softmax(x, fold.axes_of(x, axis)), x)
