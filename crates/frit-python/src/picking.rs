//! Indexing by arrays of integers on the host, where a bad index raises at once. Indices that are ready are checked by a plain
//! loop, which takes less time than a launch, and the commonest keys need nothing of Python's side.

use frit::embedding::{self, Dims};
use frit::{AnyArray, DType, Scatter};
use pyo3::prelude::*;
use pyo3::types::{PySlice, PyTuple};
use smallvec::{SmallVec, smallvec};

use crate::array::Array;
use crate::error::OrRaise;
use crate::small::moves::Elements;

/// More indices than this are checked sooner by a kernel, on all cores.
const MOST_SCANNED: usize = 1 << 18;

type Indices<'py> = SmallVec<[Bound<'py, Array>; 2]>;

/// Whether an array holds signed integers, and a plain loop finds them all in the range of an axis.
fn are_in_range(py: Python<'_>, indices: &Array, extent: usize) -> bool {
    if indices.size(py) == 0 {
        return indices.dtype(py) == DType::I64 && embedding::is_host(&indices.device);
    }
    let Some(elements) = Elements::of(py, indices).filter(|each| each.size() <= MOST_SCANNED && each.is_dense()) else {
        return false;
    };
    macro_rules! scan {
        ($ty:ty) => {
            <$ty>::try_from(extent).is_ok_and(|extent| {
                // SAFETY: the elements were found just now, and have no gaps.
                let all: &[$ty] = unsafe {
                    std::slice::from_raw_parts(std::ptr::with_exposed_provenance(elements.first), elements.size())
                };
                // Both distances from the range's ends are positive inside it, unless they overflow.
                let signs = |index: $ty| index.wrapping_add(extent) | (extent - 1).wrapping_sub(index);
                all.iter().fold(0, |bits, &index| bits | signs(index)) >= 0
            })
        };
    }
    match elements.dtype {
        DType::I64 => scan!(i64),
        DType::I32 => scan!(i32),
        _ => false,
    }
}

/// The elements that some indices pick along the axes from `first` on, if they are seen to be in range.
pub fn if_in_range(source: &AnyArray, first: usize, indices: &[Bound<'_, Array>]) -> PyResult<Option<AnyArray>> {
    let extents = embedding::shape_of(source).or_raise()?.get(first..).unwrap_or_default();
    let is_inside = |(each, &extent): (&Bound<'_, Array>, &usize)| are_in_range(each.py(), each.get(), extent);
    if indices.len() > extents.len() || !indices.iter().zip(extents).all(is_inside) {
        return Ok(None);
    }
    let values = indices.iter().map(|each| each.get().value(each.py())).collect::<PyResult<SmallVec<[_; 2]>>>()?;
    Ok(Some(embedding::gather_unchecked(source, first, &values)).filter(|picked| picked.size().is_ok()))
}

/// The items of a key, if all are arrays with axes.
fn arrays_of<'py>(key: &Bound<'py, PyAny>) -> Option<Indices<'py>> {
    let array = |item: Bound<'py, PyAny>| item.cast_into_exact::<Array>().ok().filter(|x| x.get().ndim(key.py()) > 0);
    match key.cast_exact::<PyTuple>() {
        Ok(items) if !items.is_empty() => items.iter().map(array).collect(),
        _ => Some(smallvec![array(key.clone())?]),
    }
}

/// The whole axes that a key starts with, and the rest of it.
fn after_whole_axes<'py>(key: &Bound<'py, PyAny>) -> (usize, Bound<'py, PyAny>) {
    let is_whole = |item: &Bound<'_, PyAny>| {
        let is_missing = |name: &str| item.getattr(name).is_ok_and(|part| part.is_none());
        item.is_exact_instance_of::<PySlice>() && ["start", "stop", "step"].into_iter().all(is_missing)
    };
    let Ok(items) = key.cast_exact::<PyTuple>() else { return (0, key.clone()) };
    let count = items.iter().take_while(is_whole).count();
    (count, items.get_slice(count, items.len()).into_any())
}

/// `array[key]`, if the array has no gaps and the key is a mask, or has only integers, for its first axes or after some
/// whole ones.
pub fn get(array: &Array, key: &Bound<'_, PyAny>) -> PyResult<Option<Array>> {
    let py = key.py();
    let is_dense = array.link(py).is_none_or(|link| link.view.layout.is_contiguous());
    let (first, rest) = after_whole_axes(key);
    let Some((indices, source)) = arrays_of(&rest).filter(|_| is_dense).zip(array.plain_value(py)) else {
        return Ok(None);
    };
    if let ([mask], 0) = (&indices[..], first)
        && mask.get().dtype(py) == DType::Bool
        && mask.get().device == array.device
        && array.shape_of(py).starts_with(&mask.get().shape_of(py))
    {
        return Array::new(source.take_where(&mask.get().value(py)?)).map(Some);
    }
    let Some(picked) = if_in_range(&source, first, &indices)? else { return Ok(None) };
    // As in NumPy, the indices' axes are the outermost in memory.
    let rank = picked.ndim().or_raise()?;
    let end = first + rank + indices.len() - source.ndim().or_raise()?;
    Array::ordered(picked, &(first..end).chain(0..first).chain(end..rank).collect::<Dims>()).map(Some)
}

/// The places in its cell that such a key picks, if the array is all of a cell that nothing else shares.
pub fn places(array: &Array, key: &Bound<'_, PyAny>) -> PyResult<Option<AnyArray>> {
    let py = key.py();
    let is_own = |value: AnyArray| !embedding::small::may_be_shared(&value);
    let is_plain = array.link(py).is_none() && array.plain_value(py).is_some_and(is_own);
    let Some(indices) = arrays_of(key).filter(|_| is_plain) else { return Ok(None) };
    let size = array.size(py);
    let dtype = if i32::try_from(size).is_ok() { DType::I32 } else { DType::I64 };
    if_in_range(&embedding::counting(size, dtype, &array.device).reshape(&array.shape_of(py)[..]), 0, &indices)
}

/// Overwrites such places.
pub fn put(py: Python<'_>, array: &Array, places: &AnyArray, values: embedding::Argument) -> PyResult<()> {
    array.change(py, |whole| embedding::scatter(whole, places, values, Scatter::Overwrite))
}
