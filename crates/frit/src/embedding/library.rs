//! The library's operations with the options that only Python has.

use frit_ir::Basis;

use crate::error::Call;
pub use crate::filter::convolve::Method;
use crate::filter::ndimage::Interpolation;
pub use crate::filter::windows::{Fold, Footprint, stored};
pub use crate::linalg::factorise::LEAST_STACKED;
pub use crate::sparse::pattern::Pattern;
use crate::{AnyArray, Axes, Border, DType, Mode, Result};

/// The longest side of the matrices in a stack that is factorised in kernels.
pub const MOST_STACKED_SIDE: usize = frit_fusion::Routine::MOST_STACKED_SIDE;

/// A correlation whose weights aren't conjugated.
pub fn correlate(x: &AnyArray, weights: &AnyArray, mode: Mode, method: Method) -> Result<AnyArray> {
    crate::filter::convolve::correlated(x, weights, mode, method, Call::new("convolve"))
}

pub fn interpolate(
    x: &AnyArray,
    coordinates: &AnyArray,
    how: Interpolation,
    border: Border,
    dtype: DType,
) -> Result<AnyArray> {
    crate::filter::interpolate::interpolated(x, coordinates, how, border, dtype, Call::new("map_coordinates"))
}

/// The medians of any real elements, in a type of floats.
pub fn median(x: &AnyArray, axes: impl Axes, dtype: DType) -> Result<AnyArray> {
    crate::any::statistics::median(x.node()?, &axes.choice(), dtype, Call::new("median"))
}

pub fn quantile(x: &AnyArray, fractions: &[f64], axes: impl Axes, dtype: DType) -> Result<AnyArray> {
    crate::any::statistics::quantile(x.node()?, fractions, &axes.choice(), dtype, Call::new("quantile"))
}

/// Only the R of a QR factorisation.
pub fn triangle_of_qr(a: &AnyArray) -> Result<AnyArray> {
    crate::linalg::orthogonalised(a, Basis::None, Call::new("qr")).map(|[_, r]| r)
}
