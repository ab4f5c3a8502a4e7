//! Filters for images and volumes, as in `scipy.ndimage`. They are lazy, and the small ones fuse.
//!
//! Each takes a value for every axis: a size of 1 or a sigma of 0 leaves that axis alone, as for a batch or for colours. The
//! result has the array's type, in which a sum of integers is rounded towards zero and wraps: cast first to keep its fraction.
//! SciPy's usual border is [`Padding::Symmetric`](crate::Padding::Symmetric).
//!
//! ```
//! # use frit::prelude::*;
//! use frit::{Padding, ndimage};
//!
//! let x = Array::from_slice(&[1u8, 9, 2, 3, 4], 5, &Device::preferred()?);
//! assert_eq!(ndimage::median(&x, 3, Padding::Edge).to_vec()?, [1, 2, 3, 3, 4]);
//! # Ok::<(), frit::Error>(())
//! ```

pub use super::interpolate::Interpolation;

use super::Border;
use super::interpolate::interpolated;
use super::windows::{Fold, Footprint, stored};
use crate::axes::resolve;
use crate::error::{Call, refuse};
use crate::kind::given;
use crate::{AnyArray, ArrayKind, DType, Index, Result, Shape, shape};

/// A Gaussian's weights reach so many standard deviations.
const REACH: f64 = 4.0;

/// A window along one axis.
fn line(x: &AnyArray, axis: usize, size: usize, border: Border) -> Result<Footprint> {
    let sizes = (0..x.ndim()?).map(|other| if other == axis { size } else { 1 });
    Ok(Footprint::centred(sizes.collect(), border))
}

fn along(x: &AnyArray, axis: usize, weights: &[f64], border: Border) -> Result<AnyArray> {
    Ok(stored(&line(x, axis, weights.len(), border)?.weighted(x, weights, true)?, x.dtype()?))
}

fn block(x: &AnyArray, sizes: impl Shape, border: Border, call: Call) -> Result<Footprint> {
    let sizes = shape::checked(&sizes.extents(), DType::F64, call)?;
    if sizes.len() != x.ndim()? || sizes.contains(&0) {
        refuse!(call, Shape, "the shape {:?} needs a size of at least 1 for each axis, not {sizes:?},", x.shape()?);
    }
    Ok(Footprint::centred(sizes.into_vec(), border))
}

fn blurred(x: &AnyArray, sigmas: &[f64], border: Border, call: Call) -> Result<AnyArray> {
    if sigmas.len() != x.ndim()? || !sigmas.iter().all(|sigma| (0.0..1e6).contains(sigma)) {
        refuse!(call, Shape, "the shape {:?} needs a sigma from 0 to 10^6 for each axis, not {sigmas:?},", x.shape()?);
    }
    sigmas.iter().enumerate().filter(|(_, sigma)| REACH * **sigma >= 0.5).try_fold(x.clone(), |x, (axis, sigma)| {
        let radius = (REACH * sigma + 0.5) as i64;
        let bell: Vec<f64> =
            (-radius..=radius).map(|offset| libm::exp(-0.5 * (offset as f64 / sigma).powi(2))).collect();
        let total: f64 = bell.iter().sum();
        along(&x, axis, &bell.iter().map(|weight| weight / total).collect::<Vec<_>>(), border)
    })
}

/// The array blurred with these standard deviations, in elements. The weights reach four of them.
#[track_caller]
pub fn gaussian<A: ArrayKind>(x: &A, sigmas: &[f64], border: impl Into<Border>) -> A {
    given(blurred(x.untyped(), sigmas, border.into(), Call::new("gaussian")))
}

/// The mean of the block around each element.
#[track_caller]
pub fn uniform<A: ArrayKind>(x: &A, sizes: impl Shape, border: impl Into<Border>) -> A {
    let x = x.untyped();
    given(block(x, sizes, border.into(), Call::new("uniform")).and_then(|block| {
        let mut long_axes = block.sizes.iter().enumerate().filter(|(_, size)| **size > 1);
        long_axes.try_fold(x.clone(), |x, (axis, &size)| {
            Ok(stored(&line(&x, axis, size, block.border)?.folded(&x, Fold::Mean)?, x.dtype()?))
        })
    }))
}

/// The least element of the block around each. A NaN wins.
#[track_caller]
pub fn minimum<A: ArrayKind>(x: &A, sizes: impl Shape, border: impl Into<Border>) -> A {
    let x = x.untyped();
    given(block(x, sizes, border.into(), Call::new("minimum")).and_then(|block| block.folded(x, Fold::Least)))
}

/// The greatest element of the block around each. A NaN wins.
#[track_caller]
pub fn maximum<A: ArrayKind>(x: &A, sizes: impl Shape, border: impl Into<Border>) -> A {
    let x = x.untyped();
    given(block(x, sizes, border.into(), Call::new("maximum")).and_then(|block| block.folded(x, Fold::Greatest)))
}

/// The middle element of the block around each, or the greater of two. NaN counts as the greatest.
#[track_caller]
pub fn median<A: ArrayKind>(x: &A, sizes: impl Shape, border: impl Into<Border>) -> A {
    /// A list of a block's elements must fit in memory.
    const MOST_ELEMENTS: usize = 1 << 28;
    let x = x.untyped();
    let call = Call::new("median");
    given(block(x, sizes, border.into(), call).and_then(|block| match block.sizes.iter().product() {
        count @ ..=MOST_ELEMENTS => block.ranked(x, &vec![true; count], count / 2),
        count => refuse!(call, Size, "a block may have 2^28 elements, not {count},"),
    }))
}

/// The differences `[-1, 0, 1]` along an axis, smoothed by `[1, 2, 1]` along all the others.
#[track_caller]
pub fn sobel<A: ArrayKind>(x: &A, axis: impl Index, border: impl Into<Border>) -> A {
    let border = border.into();
    let call = Call::new("sobel");
    given(x.untyped().shape().and_then(|shape| {
        let axis = resolve(axis.get(), shape.len(), &shape, call)?;
        let slopes = along(x.untyped(), axis, &[-1.0, 0.0, 1.0], border)?;
        (0..shape.len())
            .filter(|&other| other != axis)
            .try_fold(slopes, |x, other| along(&x, other, &[1.0, 2.0, 1.0], border))
    }))
}

/// The array's values at some points, whose `f32` or `f64` coordinates lie along the first axis. Integers are rounded to the nearest.
/// A constant border is interpolated like the elements, as SciPy's `grid-constant` is.
#[track_caller]
pub fn map_coordinates<A: ArrayKind>(
    x: &A,
    coordinates: &impl ArrayKind,
    how: Interpolation,
    border: impl Into<Border>,
) -> A {
    let x = x.untyped();
    let call = Call::new("map_coordinates");
    given(x.dtype().and_then(|dtype| interpolated(x, coordinates.untyped(), how, border.into(), dtype, call)))
}
