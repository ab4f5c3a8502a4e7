//! Operations on the window around each element. An array is continued past its edges first, so all of these see whole windows.

pub(crate) mod convolve;
pub(crate) mod interpolate;
pub mod ndimage;
mod network;
pub(crate) mod windows;

pub use convolve::Mode;

use crate::element::sealed::Element as _;
use crate::operand::{Argument, Scalar};
use crate::{AnyArray, DType, Padding, Result};

/// What lies beyond an array's edges. A number or a [`Padding`] converts to it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Border {
    /// This number.
    Constant(f64),
    /// The array's own elements.
    Continued(Padding),
}

impl From<f64> for Border {
    fn from(value: f64) -> Self {
        Self::Constant(value)
    }
}

impl From<Padding> for Border {
    fn from(padding: Padding) -> Self {
        Self::Continued(padding)
    }
}

impl Border {
    fn around(self, x: &AnyArray, widths: &[(usize, usize)]) -> Result<AnyArray> {
        Ok(match self {
            _ if widths.iter().all(|&width| width == (0, 0)) => x.clone(),
            Self::Continued(padding) if x.size()? > 0 => x.pad_with(widths, padding),
            Self::Continued(_) => x.pad(widths, constant(0.0, x.dtype()?)),
            Self::Constant(value) => x.pad(widths, constant(value, x.dtype()?)),
        })
    }
}

/// A number in any type. An integer type takes its whole part, and wraps.
fn constant(value: f64, dtype: DType) -> Argument {
    let whole = value as i128;
    Argument::Scalar(match dtype {
        DType::Bool => (value != 0.0).scalar(),
        DType::I8 => (whole as i8).scalar(),
        DType::I16 => (whole as i16).scalar(),
        DType::I32 => (whole as i32).scalar(),
        _ if dtype.is_integer() => Scalar::new(dtype, whole as u64 & u64::MAX >> (64 - 8 * dtype.size())),
        _ => Scalar::float(dtype, value),
    })
}
