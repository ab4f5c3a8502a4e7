"""The math functions of the native part's table. Each is spelt out, so that editors and type checkers know its name."""

from . import _frit, _ufunc


def _function(name: str) -> _ufunc.Ufunc:
    return _ufunc.ufunc(name, *_frit.MATH_FUNCTIONS[name])


exp = _function("exp")
exp2 = _function("exp2")
expm1 = _function("expm1")
log = _function("log")
log2 = _function("log2")
log10 = _function("log10")
log1p = _function("log1p")
logaddexp = _function("logaddexp")
sin = _function("sin")
cos = _function("cos")
tan = _function("tan")
arcsin = asin = _function("arcsin")
arccos = acos = _function("arccos")
arctan = atan = _function("arctan")
arctan2 = atan2 = _function("arctan2")
sinh = _function("sinh")
cosh = _function("cosh")
tanh = _function("tanh")
arcsinh = asinh = _function("arcsinh")
arccosh = acosh = _function("arccosh")
arctanh = atanh = _function("arctanh")
erf = _function("erf")
erfc = _function("erfc")
erfinv = _function("erfinv")
gammaln = _function("gammaln")
cbrt = _function("cbrt")
hypot = _function("hypot")
