//! The Rust crate's transforms, factorisations, filters and sparse matrices, as `functions` has its other operations.

use std::sync::Arc;

use frit::embedding::library::{self, Fold, Footprint, Method};
use frit::linalg::{self, Columns, MatrixNorm};
use frit::ndimage::Interpolation;
use frit::{AnyArray, Border, Fft, Mode, Norm, Padding};
use pyo3::prelude::*;

use crate::array::Array;
use crate::device::Device;
use crate::error::OrRaise;
use crate::functions::{Value, each, functions, several, unknown};
use crate::promotion::of_code;

/// A number, or NumPy's name for a padding.
struct Outside(Border);

impl<'py> FromPyObject<'_, 'py> for Outside {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let Ok(name) = object.extract::<String>() else { return Ok(Self(Border::Constant(object.extract()?))) };
        Ok(Self(Border::Continued(padding(&name)?)))
    }
}

pub fn padding(name: &str) -> PyResult<Padding> {
    match name {
        "edge" => Ok(Padding::Edge),
        "reflect" => Ok(Padding::Reflect),
        "symmetric" => Ok(Padding::Symmetric),
        "wrap" => Ok(Padding::Wrap),
        _ => Err(unknown(name)),
    }
}

/// The sizes, the elements before the middle, and the border.
type Window = (Vec<usize>, Vec<usize>, Outside);

/// The operand of sums, which are as precise as their result.
fn for_sums(x: &AnyArray, dtype: frit::DType) -> PyResult<AnyArray> {
    let own = x.dtype().or_raise()?;
    let is_wider = own.real().is_float() && dtype.real().size() > own.real().size() && dtype.parts() == own.parts();
    Ok(if is_wider && dtype.real().is_float() { x.cast(dtype) } else { frit::embedding::alias(x) })
}

fn footprint((sizes, before, Outside(border)): Window) -> Footprint {
    Footprint { sizes, before, border }
}

/// Results that may fail. Programs catch that where they make the call, so it is waited for on a GPU too.
fn decided<const N: usize>(results: [AnyArray; N]) -> PyResult<Vec<Array>> {
    if !results.iter().any(frit::embedding::small::is_traced) {
        frit::eval(&results).and_then(|()| results[0].check()).or_raise()?;
    }
    results.into_iter().map(Array::result).collect()
}

/// A factorisation that can't fail. A GPU's goes where it is quickest, which a recipe on placeholders couldn't.
fn placed(a: &Value) -> PyResult<&AnyArray> {
    let is_recorded = frit::embedding::small::is_traced(a) && !frit::embedding::is_host(&a.device().or_raise()?);
    if is_recorded { Err(crate::error::unsupported("recipe")) } else { Ok(a) }
}

fn only(result: AnyArray) -> PyResult<Array> {
    Ok(decided([result])?.remove(0))
}

fn mode_of(name: &str) -> PyResult<Mode> {
    match name {
        "full" => Ok(Mode::Full),
        "same" => Ok(Mode::Same),
        "valid" => Ok(Mode::Valid),
        _ => Err(unknown(name)),
    }
}

fn columns(is_full: bool) -> Columns {
    if is_full { Columns::Full } else { Columns::Thin }
}

/// Where a sparse matrix has its entries.
#[pyclass(module = "frit._frit", frozen)]
pub struct Pattern(Arc<library::Pattern>);

fn with_values(made: frit::Result<(Arc<library::Pattern>, AnyArray)>) -> PyResult<(Pattern, Array)> {
    let (pattern, values) = made.or_raise()?;
    Ok((Pattern(pattern), Array::new(values)?))
}

#[pymethods]
impl Pattern {
    #[staticmethod]
    fn from_parts(shape: [usize; 2], starts: Value, columns: Value, values: Value) -> PyResult<Self> {
        library::Pattern::from_parts(shape, &starts, &columns, &values).map(Self).or_raise()
    }

    #[staticmethod]
    fn from_triplets(shape: [usize; 2], rows: Value, columns: Value, values: Value) -> PyResult<(Self, Array)> {
        with_values(library::Pattern::from_triplets(shape, &rows, &columns, &values))
    }

    #[staticmethod]
    fn from_dense(matrix: Value) -> PyResult<(Self, Array)> {
        with_values(library::Pattern::from_dense(&matrix))
    }

    fn shape(&self) -> (usize, usize) {
        self.0.shape.into()
    }

    fn starts(&self) -> PyResult<Array> {
        Array::new(self.0.starts.clone())
    }

    fn columns(&self) -> PyResult<Array> {
        Array::new(self.0.columns.clone())
    }

    fn rows(&self) -> PyResult<Array> {
        Array::new(self.0.rows().or_raise()?)
    }

    fn transposed(&self, values: Value) -> PyResult<(Self, Array)> {
        with_values(self.0.transposed(&values))
    }

    fn to_dense(&self, values: Value) -> PyResult<Array> {
        Array::new(self.0.to_dense(&values).or_raise()?)
    }

    fn to_device(&self, device: &Device) -> PyResult<Self> {
        self.0.to_device(&device.0).map(Self).or_raise()
    }

    fn matmul(&self, values: Value, x: Value) -> PyResult<Array> {
        Array::new(self.0.matmul(&values, &x).or_raise()?)
    }
}

functions! {
    fn fourier(name: &str, x: Value, axes: Vec<isize>, lengths: Option<Vec<isize>>, norm: &str) -> Array {
        let how = Fft::over(axes).norm(match norm {
            "backward" => Norm::Backward,
            "ortho" => Norm::Ortho,
            "forward" => Norm::Forward,
            _ => return Err(unknown(norm)),
        });
        let how = match lengths {
            Some(lengths) => how.lengths(lengths),
            None => how,
        };
        Array::new(match name {
            "fft" => x.fft(how),
            "ifft" => x.ifft(how),
            "rfft" => x.rfft(how),
            "irfft" => x.irfft(how),
            _ => return Err(unknown(name)),
        })
    }

    fn fftshift(x: Value, axes: Vec<isize>, is_inverse: bool) -> Array {
        Array::new(if is_inverse { x.ifftshift(axes) } else { x.fftshift(axes) })
    }

    fn fftfreq(len: usize, spacing: f64, code: usize, device: &Device) -> Array {
        Array::new(AnyArray::fftfreq(len, spacing, of_code(code)?, &device.0))
    }

    fn solve(a: Value, b: Value) -> Array {
        only(linalg::solve(&*a, &b))
    }

    fn inv(a: Value) -> Array {
        only(linalg::inv(&*a))
    }

    fn det(a: Value) -> Array {
        Array::result(linalg::det(placed(&a)?))
    }

    fn slogdet(a: Value) -> [Array; 2] {
        let (sign, logarithm) = linalg::slogdet(placed(&a)?);
        Ok([Array::result(sign)?, Array::result(logarithm)?])
    }

    fn cholesky(a: Value) -> Array {
        only(linalg::cholesky(&*a))
    }

    fn qr(a: Value, is_full: bool) -> Vec<Array> {
        let linalg::Qr { q, r } = linalg::qr(placed(&a)?, columns(is_full));
        several([q, r])
    }

    fn triangle_of_qr(a: Value) -> Array {
        Array::new(library::triangle_of_qr(placed(&a)?).or_raise()?)
    }

    fn eigh(a: Value) -> Vec<Array> {
        let linalg::Eigh { values, vectors } = linalg::eigh(&*a);
        decided([values, vectors])
    }

    fn eigvalsh(a: Value) -> Array {
        only(linalg::eigvalsh(&*a))
    }

    fn svd(a: Value, is_full: bool) -> Vec<Array> {
        let linalg::Svd { u, s, vh } = linalg::svd(&*a, columns(is_full));
        decided([u, s, vh])
    }

    fn svdvals(a: Value) -> Array {
        only(linalg::svdvals(&*a))
    }

    fn pinv(a: Value, tolerance: f64) -> Array {
        only(linalg::pinv(&*a, Some(tolerance)))
    }

    fn matrix_rank(a: Value, tolerance: f64) -> Array {
        only(linalg::matrix_rank(&*a, Some(tolerance)))
    }

    fn cond(a: Value) -> Array {
        only(linalg::cond(&*a))
    }

    /// The residuals stay pending, since few programs read them.
    fn lstsq(a: Value, b: Value, tolerance: f64) -> Vec<Array> {
        let found = linalg::lstsq(&*a, &b, Some(tolerance));
        let mut results = decided([found.solution, found.rank, found.singular_values])?;
        results.push(Array::new(found.residuals)?);
        Ok(results)
    }

    fn matrix_power(a: Value, exponent: i64) -> Array {
        Array::new(linalg::matrix_power(&*a, exponent))
    }

    fn vector_norm(x: Value, order: f64, axes: Vec<isize>, keep: bool) -> Array {
        Array::result(if keep { linalg::vector_norm(&*x, order, frit::keep(axes)) } else { linalg::vector_norm(&*x, order, axes) })
    }

    fn matrix_norm(a: Value, order: &str) -> Array {
        let of = |norm| linalg::matrix_norm(&*a, norm);
        match order {
            "1" => Array::result(of(MatrixNorm::ColumnSum)),
            "-1" => Array::result(of(MatrixNorm::LeastColumnSum)),
            "inf" => Array::result(of(MatrixNorm::RowSum)),
            "-inf" => Array::result(of(MatrixNorm::LeastRowSum)),
            "2" => only(of(MatrixNorm::Spectral)),
            "-2" => only(of(MatrixNorm::LeastSpectral)),
            "nuc" => only(of(MatrixNorm::Nuclear)),
            _ => Err(unknown(order)),
        }
    }

    fn einsum(subscripts: &str, arrays: Vec<Value>) -> Array {
        Array::result(AnyArray::einsum(subscripts, &each(&arrays)))
    }

    fn median(x: Value, axes: Vec<isize>, keep: bool, code: usize) -> Array {
        let dtype = of_code(code)?;
        Array::result(if keep { library::median(&x, frit::keep(axes), dtype) } else { library::median(&x, axes, dtype) }.or_raise()?)
    }

    fn quantile(x: Value, fractions: Vec<f64>, axes: Vec<isize>, keep: bool, code: usize) -> Array {
        let dtype = of_code(code)?;
        let result = if keep { library::quantile(&x, &fractions, frit::keep(axes), dtype) } else { library::quantile(&x, &fractions, axes, dtype) };
        Array::new(result.or_raise()?)
    }

    fn interp(x: Value, knots: Value, values: Value) -> Array {
        Array::result(x.interp(&knots, &values))
    }

    fn cov(x: Value, correction: f64) -> Array {
        Array::new(x.cov(correction))
    }

    fn expit(x: Value) -> Array {
        Array::result(x.expit())
    }

    fn ndtr(x: Value) -> Array {
        Array::result(x.ndtr())
    }

    fn logsumexp(x: Value, axes: Vec<isize>, keep: bool) -> Array {
        Array::result(if keep { x.logsumexp(frit::keep(axes)) } else { x.logsumexp(axes) })
    }

    fn softmax(x: Value, axes: Vec<isize>) -> Array {
        Array::result(x.softmax(axes))
    }

    /// The weights are neither reversed nor conjugated.
    fn correlate(x: Value, weights: Value, mode: &str, method: &str) -> Array {
        let method = match method {
            "auto" => Method::Quickest,
            "direct" => Method::Sums,
            "fft" => Method::Transforms,
            _ => return Err(unknown(method)),
        };
        Array::result(library::correlate(&x, &weights, mode_of(mode)?, method).or_raise()?)
    }

    /// The same by transforms along so many last axes, where the weights' other axes broadcast.
    fn correlate_each(x: Value, weights: Value, axes: usize, mode: &str) -> Array {
        Array::new(library::correlate(&x, &weights, mode_of(mode)?, Method::TransformsAlong(axes)).or_raise()?)
    }

    fn weighted_filter(x: Value, window: Window, weights: Vec<f64>, is_line: bool, code: usize) -> Array {
        Array::new(library::stored(&footprint(window).weighted(&for_sums(&x, of_code(code)?)?, &weights, is_line).or_raise()?, of_code(code)?))
    }

    fn folding_filter(x: Value, window: Window, name: &str, code: usize) -> Array {
        let fold = match name {
            "mean" => Fold::Mean,
            "min" => Fold::Least,
            "max" => Fold::Greatest,
            _ => return Err(unknown(name)),
        };
        Array::new(library::stored(&footprint(window).folded(&for_sums(&x, of_code(code)?)?, fold).or_raise()?, of_code(code)?))
    }

    fn ranking_filter(x: Value, window: Window, chosen: Vec<bool>, rank: usize, code: usize) -> Array {
        Array::new(library::stored(&footprint(window).ranked(&x, &chosen, rank).or_raise()?, of_code(code)?))
    }

    fn interpolate(x: Value, coordinates: Value, is_linear: bool, outside: Outside, code: usize) -> Array {
        let how = if is_linear { Interpolation::Linear } else { Interpolation::Nearest };
        Array::new(library::interpolate(&for_sums(&x, of_code(code)?)?, &coordinates, how, outside.0, of_code(code)?).or_raise()?)
    }
}
