//! `array` of lists of numbers, or of small arrays.

use frit::{DType, embedding};
use numpy::PyArrayDescr;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyInt, PyList, PyTuple};
use smallvec::SmallVec;

use super::MOST_ELEMENTS;
use super::joins::Join;
use super::moves::new_array;
use crate::array::Array;
use crate::beside::elements::{dtype_of, is_float64};
use crate::device::preferred;
use crate::once::intern;

/// Deeper lists are rare, and are left to NumPy.
const MOST_DEPTH: usize = 4;

/// The items of a list or a tuple.
pub(super) fn items<'py>(object: &Bound<'py, PyAny>) -> Option<impl ExactSizeIterator<Item = Bound<'py, PyAny>>> {
    let list = object.cast_exact::<PyList>().ok().cloned();
    let tuple = object.cast_exact::<PyTuple>().ok().cloned();
    let len = list.as_ref().map(PyListMethods::len).or_else(|| tuple.as_ref().map(PyTupleMethods::len))?;
    let item = move |nth| list.as_ref().map(|list| list.get_item(nth)).or_else(|| Some(tuple.as_ref()?.get_item(nth)));
    Some((0..len).map(move |nth| item(nth).and_then(Result::ok).expect("no code of Python's runs meanwhile")))
}

#[derive(Default)]
struct Numbers {
    bits: SmallVec<[u64; 32]>,
    /// Whether they are floats. Until the first float they are integers.
    are_floats: bool,
}

impl Numbers {
    fn add(&mut self, object: &Bound<'_, PyAny>, shape: &[usize]) -> Option<()> {
        if let [extent, rest @ ..] = shape {
            return items(object).filter(|items| items.len() == *extent)?.try_for_each(|item| self.add(&item, rest));
        }
        if object.is_exact_instance_of::<PyFloat>() || is_float64(object) {
            if !std::mem::replace(&mut self.are_floats, true) {
                self.bits.iter_mut().for_each(|bits| *bits = (*bits as i64 as f64).to_bits());
            }
            // SAFETY: it is a live `float`.
            self.bits.push(unsafe { ffi::PyFloat_AsDouble(object.as_ptr()) }.to_bits());
        } else {
            let integer: i64 = object.cast_exact::<PyInt>().ok()?.extract().ok()?;
            self.bits.push(if self.are_floats { (integer as f64).to_bits() } else { integer as u64 });
        }
        Some(())
    }
}

/// What `array` gives for a list of floats and integers, or of like small arrays that are ready, if it has one of those and no
/// other argument than a type.
pub fn array(arguments: &Bound<'_, PyTuple>, options: Option<&Bound<'_, PyDict>>) -> PyResult<Option<Array>> {
    let py = arguments.py();
    let Some(list) = arguments.iter().next().filter(|first| items(first).is_some()) else { return Ok(None) };
    if arguments.len() == 1 && options.is_none() {
        return of_list(&list, None);
    }
    let named = super::only_option(arguments, options, intern!(py, "dtype"))?;
    let dtype = named.filter(|named| !named.is_none()).and_then(|named| dtype_of(&PyArrayDescr::new(py, named).ok()?));
    dtype.map_or(Ok(None), |dtype| of_list(&list, Some(dtype)))
}

fn of_list(object: &Bound<'_, PyAny>, wanted: Option<DType>) -> PyResult<Option<Array>> {
    let py = object.py();
    let mut shape = SmallVec::<[usize; MOST_DEPTH]>::new();
    let mut first = object.clone();
    while let Some((len, item)) = items(&first).map(|mut items| (items.len(), items.next())) {
        let Some(item) = item.filter(|_| shape.len() < MOST_DEPTH) else { return Ok(None) };
        shape.push(len);
        first = item;
    }
    if let (Some(piece), [_]) = (Array::of_object(&first), &shape[..]) {
        let is_wanted = wanted.is_none_or(|wanted| wanted == piece.dtype(py));
        return if is_wanted { Join::Stack.of(object, 0) } else { Ok(None) };
    }
    let size = shape.iter().fold(1usize, |size, &extent| size.saturating_mul(extent));
    let device = preferred()?;
    let mut numbers = Numbers { are_floats: wanted.is_some_and(DType::is_float), ..Numbers::default() };
    if shape.is_empty()
        || size > MOST_ELEMENTS.get(py)
        || !embedding::is_host(&device)
        || numbers.add(object, &shape).is_none()
    {
        return Ok(None);
    }
    let own = if numbers.are_floats { DType::F64 } else { DType::I64 };
    let dtype = wanted.unwrap_or(own);
    // NumPy warns of a float that overflows.
    let fits_f32 = |&bits: &u64| f64::from_bits(bits).abs() <= f32::MAX.into();
    if dtype != own && !(dtype == DType::F32 && numbers.bits.iter().all(fits_f32)) {
        return Ok(None);
    }
    // SAFETY: there is a number for each element.
    unsafe {
        let (array, elements) = new_array(dtype, &shape, &device)?;
        if dtype == DType::F32 {
            let first = std::ptr::with_exposed_provenance_mut::<f32>(elements.first);
            numbers.bits.iter().enumerate().for_each(|(nth, &bits)| first.add(nth).write(f64::from_bits(bits) as f32));
        } else {
            std::ptr::with_exposed_provenance_mut::<u64>(elements.first)
                .copy_from_nonoverlapping(numbers.bits.as_ptr(), size);
        }
        Ok(Some(array))
    }
}
