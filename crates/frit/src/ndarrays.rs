//! Conversions to and from the arrays of the `ndarray` crate. Both copy.

use ndarray::{ArrayD, ArrayRef, Dimension};

use crate::{Array, Device, Element, Result};

impl<T: Element> Array<T> {
    /// An array with a copy of an `ndarray`'s elements, whatever their layout. It needs the feature `ndarray`.
    #[track_caller]
    pub fn from_ndarray(source: &ArrayRef<T, impl Dimension>, device: &Device) -> Self {
        let rows = source.as_standard_layout();
        Self::from_slice(rows.as_slice().expect("the standard layout has no gaps"), source.shape(), device)
    }

    /// The elements as an `ndarray`. It needs the feature `ndarray`.
    #[track_caller]
    pub fn to_ndarray(&self) -> Result<ArrayD<T>> {
        Ok(ArrayD::from_shape_vec(self.shape()?, self.to_vec()?).expect("the elements fill the shape"))
    }
}
