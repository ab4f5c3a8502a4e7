//! Indexing that picks a few elements of an array that is ready on the host: single ones, and rows by a mask or by integers.

use frit::DType;
use frit::embedding::{self, Argument, Dims, small};
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyList, PyTuple};
use smallvec::SmallVec;

use super::MOST_ELEMENTS;
use super::moves::{Elements, copy, new_array};
use crate::array::Array;
use crate::beside::elements::{from_scalar, is_float64, scalar_at};
use crate::error::OrRaise;
use crate::operand::Operand;

#[inline(always)]
fn integer(object: &Bound<'_, PyAny>) -> Option<isize> {
    match object.is_exact_instance_of::<PyInt>() {
        true => object.extract().ok(),
        false => from_scalar(object).filter(|value| value.dtype.is_integer())?.as_integer().try_into().ok(),
    }
}

/// An index as a position below an extent, if it is in range.
#[inline(always)]
fn position(index: isize, extent: usize) -> Option<usize> {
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
fn bits_of(value: &Bound<'_, PyAny>, dtype: DType) -> Option<u128> {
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

/// The rows that a key picks: their distances from the first element, their shape, and the axes that the key takes.
struct Rows {
    offsets: SmallVec<[isize; 64]>,
    shape: Dims,
    axes: usize,
}

/// Lists the offsets of the elements whose flags are set, in row-major order, and gives the end of the list. `firsts` and
/// `strides` are those of the flags' addresses and of the offsets.
///
/// # Safety
///
/// The flags are in memory, and the list has room for an offset for each.
unsafe fn list_chosen(shape: &[usize], firsts: [isize; 2], strides: [&[isize]; 2], list: *mut isize) -> *mut isize {
    let steps = strides.map(|strides| strides[0]);
    let places = (0..shape[0] as isize).map(|nth| [firsts[0] + nth * steps[0], firsts[1] + nth * steps[1]]);
    // SAFETY: the caller's promises.
    unsafe {
        if shape.len() > 1 {
            return places
                .fold(list, |end, firsts| list_chosen(&shape[1..], firsts, strides.map(|all| &all[1..]), end));
        }
        places.fold(list, |end, [flag, offset]| {
            let is_set = *std::ptr::with_exposed_provenance::<u8>(flag as usize) != 0;
            end.write(offset);
            end.add(usize::from(is_set))
        })
    }
}

impl Rows {
    /// For a mask, or for integers along the first axis that are all in range.
    fn new(key: &Bound<'_, PyAny>, array: &Array, elements: &Elements) -> Option<Self> {
        let py = key.py();
        let (&extent, &stride) = elements.shape.first().zip(elements.strides.first())?;
        let offset = |index: isize| position(index, extent).map(|position| position as isize * stride);
        if let Ok(list) = key.cast_exact::<PyList>() {
            let offsets = list
                .iter()
                .take(MOST_ELEMENTS.get(py))
                .map(|item| offset(integer(&item)?))
                .collect::<Option<SmallVec<_>>>()?;
            return (offsets.len() == list.len()).then(|| Self {
                shape: Dims::from_elem(offsets.len(), 1),
                offsets,
                axes: 1,
            });
        }
        let key = Elements::of(py, Array::of_object(key).filter(|key| key.device == array.device)?)
            .filter(|key| key.is_small(py))?;
        let axes = key.shape.len();
        let mut offsets = SmallVec::<[isize; 64]>::with_capacity(key.size());
        if key.dtype == DType::Bool && axes > 0 && elements.shape.starts_with(&key.shape) {
            // SAFETY: the mask was found just now, and there is room for an offset for each of its elements.
            unsafe {
                let list = offsets.as_mut_ptr();
                let end = list_chosen(&key.shape, [key.first as isize, 0], [&key.strides, &elements.strides], list);
                offsets.set_len(end.offset_from_unsigned(list));
            }
            return Some(Self { shape: Dims::from_elem(offsets.len(), 1), offsets, axes });
        } else if key.dtype != DType::I64 || axes != 1 {
            return None;
        }
        for nth in 0..key.shape[0] as isize {
            // SAFETY: the indices were found just now.
            let index = unsafe {
                *std::ptr::with_exposed_provenance::<i64>(key.first.wrapping_add_signed(nth * key.strides[0]))
            };
            offsets.push(offset(index as isize)?);
        }
        Some(Self { offsets, shape: key.shape, axes: 1 })
    }

    /// The shape of all that is picked, if that is small and each row is row-major, as NumPy's copy of it then is.
    fn picked(&self, py: Python<'_>, elements: &Elements) -> Option<Dims> {
        let shape: Dims = self.shape.iter().chain(&elements.shape[self.axes..]).copied().collect();
        let is_small = shape.iter().product::<usize>().wrapping_sub(1) < MOST_ELEMENTS.get(py);
        (is_small && crate::order::is_row_major(&elements.strides[self.axes..])).then_some(shape)
    }

    /// Copies each row to its place in a list of them, or back.
    ///
    /// # Safety
    ///
    /// As for [`copy`].
    #[inline]
    unsafe fn exchange(&self, whole: &Elements, list: &Elements, is_write: bool) {
        let shape = &whole.shape[self.axes..];
        let step = list.strides[0];
        let firsts = self.offsets.iter().zip(0..).map(|(&offset, nth)| {
            let row = whole.first.wrapping_add_signed(offset);
            let listed = list.first.wrapping_add_signed(nth * step);
            if is_write { (row, listed) } else { (listed, row) }
        });
        let mut strides = [&list.strides[1..], &whole.strides[self.axes..]];
        strides.rotate_left(usize::from(is_write));
        // SAFETY: the caller's promises.
        unsafe {
            match (shape, whole.dtype.size()) {
                ([], 1) => copy_each::<u8>(firsts),
                ([], 4) => copy_each::<u32>(firsts),
                ([], 8) => copy_each::<u64>(firsts),
                (_, size) => {
                    firsts.for_each(|(target, source)| copy(size, shape, (target, strides[0]), (source, strides[1])))
                }
            }
        }
    }
}

/// Copies single elements, each given by its target's address and its source's, with no call.
///
/// # Safety
///
/// As for [`copy`].
#[inline(always)]
unsafe fn copy_each<T>(pairs: impl Iterator<Item = (usize, usize)>) {
    // SAFETY: the caller's promises.
    pairs.for_each(|(target, source)| unsafe {
        let element = std::ptr::with_exposed_provenance::<T>(source).read_unaligned();
        std::ptr::with_exposed_provenance_mut::<T>(target).write_unaligned(element);
    });
}

/// Evaluates a small mask, which has to be counted anyway, together with the small array that it picks from.
fn prepare_mask(py: Python<'_>, array: &Array, mask: &Array) -> PyResult<()> {
    let pending = |array: &Array| {
        array.peek(py, |cell, _| {
            let is_small = cell.size().is_ok_and(|size| size <= MOST_ELEMENTS.get(py));
            let is_pending = small::address(cell).is_none();
            (is_small && !small::is_traced(cell)).then(|| is_pending.then(|| embedding::alias(cell)))
        })
    };
    if mask.dtype(py) == DType::Bool
        && embedding::is_host(&mask.device)
        && mask.device == array.device
        && let (Some(first), Some(second)) = (pending(array), pending(mask))
        && (first.is_some() || second.is_some())
    {
        frit::eval(Vec::from_iter(first.into_iter().chain(second))).or_raise()?;
    }
    Ok(())
}

/// A copy of the rows that a key picks.
pub fn rows(array: &Array, key: &Bound<'_, PyAny>) -> PyResult<Option<Array>> {
    let py = key.py();
    Array::of_object(key).map_or(Ok(()), |mask| prepare_mask(py, array, mask))?;
    let Some(elements) = Elements::of(py, array) else { return Ok(None) };
    let Some(rows) = Rows::new(key, array, &elements) else { return Ok(None) };
    let Some(shape) = rows.picked(py, &elements) else { return Ok(None) };
    // SAFETY: the rows are in range, and fill the new array.
    unsafe {
        let (picked, list) = new_array(elements.dtype, &shape, &array.device)?;
        rows.exchange(&elements, &list, false);
        Ok(Some(picked))
    }
}

/// Writes to the rows that a key picks, in its order, and says whether that could be done.
pub fn set_rows(array: &Array, key: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> bool {
    let py = key.py();
    let dtype = array.dtype(py);
    let bits = bits_of(value, dtype);
    let write = || {
        let source = match &bits {
            Some(bits) => Elements::dense(std::ptr::from_ref(bits).expose_provenance(), dtype, &[]),
            None => Elements::of(py, Array::of_object(value).filter(|value| value.device == array.device)?)?,
        };
        let target = Elements::to_write(py, array, None)?;
        let rows = Rows::new(key, array, &target)?;
        let source = source.broadcast(&rows.picked(py, &target)?)?;
        // SAFETY: all were found just now, and the rows are in range.
        (source.dtype == dtype && !source.may_overlap(&target))
            .then(|| unsafe { rows.exchange(&target, &source, true) })
    };
    write().is_some()
}
