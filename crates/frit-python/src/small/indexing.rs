//! Single elements of an array that is ready on the host.

use frit::DType;
use frit::embedding::{self, Argument, small};
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyTuple};

use super::moves::copy;
use crate::array::Array;
use crate::beside::elements::{from_scalar, is_float64, scalar_at};
use crate::operand::Operand;

#[inline(always)]
pub(super) fn integer(object: &Bound<'_, PyAny>) -> Option<isize> {
    match object.is_exact_instance_of::<PyInt>() {
        true => object.extract().ok(),
        false => from_scalar(object).filter(|value| value.dtype.is_integer())?.as_integer().try_into().ok(),
    }
}

/// An index as a position below an extent, if it is in range.
#[inline(always)]
pub(super) fn position(index: isize, extent: usize) -> Option<usize> {
    Some(if index < 0 { extent.wrapping_add_signed(index) } else { index as usize })
        .filter(|&position| position < extent)
}

/// The place in the cell of the element that a key of nothing but integers chooses.
#[inline(always)]
fn place_of_element(
    key: &Bound<'_, PyAny>,
    cell: &frit::AnyArray,
    layout: Option<&embedding::Layout>,
) -> Option<usize> {
    let shape = layout.map_or_else(|| embedding::shape_of(cell).ok(), |layout| Some(&layout.shape[..]))?;
    let step = |place: usize, axis: usize, item: &Bound<'_, PyAny>| {
        let position = position(integer(item)?, shape[axis])?;
        Some(layout.map_or(place * shape[axis] + position, |layout| {
            place.wrapping_add_signed(position as isize * layout.strides[axis])
        }))
    };
    let start = layout.map_or(0, |layout| layout.offset);
    match key.cast_exact::<PyTuple>() {
        Ok(items) if items.len() == shape.len() => {
            items.iter_borrowed().enumerate().try_fold(start, |place, (axis, item)| step(place, axis, &item))
        }
        Err(_) if shape.len() == 1 => step(start, 0, key),
        _ => None,
    }
}

/// The element that a key chooses, as NumPy's scalar.
#[inline(always)]
pub fn element<'py>(array: &Array, key: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
    let py = key.py();
    let dtype = array.dtype(py);
    let address = array
        .peek(py, |cell, layout| Some(place_of_element(key, cell, layout)? * dtype.size() + small::address(cell)?));
    // SAFETY: the element was found just now.
    address.filter(|_| dtype != DType::BF16).map(|address| unsafe { scalar_at(py, address, dtype) }).transpose()
}

/// The same for a position in a vector.
#[inline(always)]
pub fn nth_element<'py>(py: Python<'py>, array: &Array, nth: usize) -> PyResult<Option<Bound<'py, PyAny>>> {
    let dtype = array.dtype(py);
    let address = array.peek(py, |cell, layout| {
        let shape = layout.map_or_else(|| embedding::shape_of(cell).ok(), |layout| Some(&layout.shape[..]))?;
        matches!(shape, &[len] if nth < len).then_some(())?;
        let place = layout.map_or(nth, |layout| layout.offset.wrapping_add_signed(nth as isize * layout.strides[0]));
        Some(place * dtype.size() + small::address(cell)?)
    });
    // SAFETY: the element was found just now.
    address.filter(|_| dtype != DType::BF16).map(|address| unsafe { scalar_at(py, address, dtype) }).transpose()
}

/// A number as it is in memory, if it takes a type without NumPy's having anything to say.
#[inline(always)]
pub(super) fn bits_of(value: &Bound<'_, PyAny>, dtype: DType) -> Option<u128> {
    if dtype == DType::F64 && (value.is_exact_instance_of::<PyFloat>() || is_float64(value)) {
        // SAFETY: it is a live `float`.
        return Some(unsafe { pyo3::ffi::PyFloat_AsDouble(value.as_ptr()) }.to_bits().into());
    }
    let is_exact = value.is_exact_instance_of::<PyInt>() && (dtype.is_integer() || dtype == DType::F64);
    let number = match is_exact {
        true => Operand::of_number(value).ok()??,
        false => Operand::Element(from_scalar(value).filter(|element| element.dtype == dtype)?),
    };
    if let Ok(Argument::Scalar(number)) = number.into_type(dtype) { Some(number.to_bits()) } else { None }
}

/// Writes a number to the element that a key chooses, and says whether that could be done.
#[inline(always)]
pub fn set_element(array: &Array, key: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> bool {
    let py = key.py();
    let dtype = array.dtype(py);
    let Some(bits) = bits_of(value, dtype) else { return false };
    let address = array.peek_to_write(py, |cell, layout| {
        Some(place_of_element(key, cell, layout)? * dtype.size() + small::address_to_write(cell)?)
    });
    // SAFETY: the element was found just now. On a little-endian machine the bits start with it.
    address
        .map(|address| unsafe { copy(dtype.size(), &[], (address, &[]), ((&raw const bits).expose_provenance(), &[])) })
        .is_some()
}
