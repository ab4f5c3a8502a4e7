//! The table of math functions. Their names in IR, on arrays, in kernels and in Python all follow from it.

/// Calls a macro with these tokens, followed by a row for each math function.
///
/// A row has its variant of the arrays' operations; its definition; about the instructions that it takes; the trait of
/// the elements that it accepts; NumPy's name; and how a kernel calls it, if it can. That is as a `method` that Rust's
/// floats have, or as a `function` of `frit::kernel`, which `libm` computes in plain Rust.
#[macro_export]
macro_rules! with_math_functions {
    ($callback:ident! $($before:tt)*) => {
        $callback! { $($before)*
            Exp exponential::exp(x) 18 Inexact exp [method exp] "`e^x`";
            Exp2 exponential::exp2(x) 18 Float exp2 [method exp2] "`2^x`, exact for integers.";
            Expm1 exponential::expm1(x) 22 Inexact expm1 [method exp_m1] "`e^x - 1`, accurate near 0.";
            Sinh exponential::sinh(x) 27 Inexact sinh [method sinh] "The hyperbolic sine.";
            Cosh exponential::cosh(x) 25 Inexact cosh [method cosh] "The hyperbolic cosine.";
            Log logarithm::log(x) 25 Inexact log [method ln] "The natural logarithm.";
            Log2 logarithm::log2(x) 25 Inexact log2 [method log2] "The logarithm to base 2, exact for powers of two.";
            Log10 logarithm::log10(x) 27 Inexact log10 [method log10] "The logarithm to base 10, exact for powers of ten.";
            Log1p logarithm::log1p(x) 38 Inexact log1p [method ln_1p] "`log(1 + x)`, accurate near 0.";
            LogAddExp logarithm::logaddexp(x, other) 62 Float logaddexp [] "`log(e^x + e^y)`, without overflow on the way.";
            Asinh logarithm::asinh(x) 60 Inexact arcsinh [method asinh] "The inverse hyperbolic sine.";
            Acosh logarithm::acosh(x) 55 Inexact arccosh [method acosh] "The inverse hyperbolic cosine.";
            Atanh logarithm::atanh(x) 50 Inexact arctanh [method atanh] "The inverse hyperbolic tangent.";
            Sin trigonometric::sin(x) 40 Inexact sin [method sin] "The sine, of radians.";
            Cos trigonometric::cos(x) 40 Inexact cos [method cos] "The cosine, of radians.";
            Tan trigonometric::tan(x) 45 Inexact tan [method tan] "The tangent, of radians.";
            Asin trigonometric::asin(x) 25 Inexact arcsin [method asin] "The inverse sine.";
            Acos trigonometric::acos(x) 28 Inexact arccos [method acos] "The inverse cosine.";
            Atan trigonometric::atan(x) 27 Inexact arctan [method atan] "The inverse tangent.";
            Atan2 trigonometric::atan2(y, x) 35 Float arctan2 [method atan2] "The angle of the point whose `y` comes first.";
            Tanh sigmoid::tanh(x) 28 Inexact tanh [method tanh] "The hyperbolic tangent.";
            Erf sigmoid::erf(x) 22 Float erf [function erf] "The error function.";
            Erfc sigmoid::erfc(x) 58 Float erfc [function erfc] "`1 - erf(x)`, accurate for large `x`.";
            ErfInv special::erfinv(x) 70 Float erfinv [] "The inverse of the error function.";
            GammaLn special::gammaln(x) 100 Float gammaln [] "The logarithm of the gamma function's magnitude.";
            Cbrt algebraic::cbrt(x) 40 Float cbrt [method cbrt] "The cube root, exact where that is a float.";
            Hypot algebraic::hypot(x, other) 20 Float hypot [method hypot] "`sqrt(x² + y²)`, without overflow on the way.";
        }
    };
}
