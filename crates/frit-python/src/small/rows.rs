//! Rows of an array on the host that a mask or integers pick, by plain loops. Their number tends to change from call to call.

use frit::DType;
use frit::embedding::{self, Dims, small};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};
use smallvec::{SmallVec, smallvec};

use super::MOST_ELEMENTS;
use super::indexing::{bits_of, integer, position};
use super::moves::{Elements, Strided, copy, new_array};
use crate::array::Array;
use crate::error::OrRaise;
use crate::order::is_row_major;

/// Keys and what they pick may be so many times as large as a small array, since a kernel for them takes several launches.
const LARGER: usize = 4;

fn most_picked(py: Python<'_>) -> usize {
    LARGER * MOST_ELEMENTS.get(py)
}

/// The items of a key.
fn items<'py>(key: &Bound<'py, PyAny>) -> SmallVec<[Bound<'py, PyAny>; 2]> {
    key.cast_exact::<PyTuple>().map_or_else(|_| smallvec![key.clone()], |items| items.iter().collect())
}

fn is_mask(key: &Bound<'_, PyAny>) -> bool {
    Array::of_object(key).is_some_and(|mask| mask.dtype(key.py()) == DType::Bool)
}

/// The elements of an array in a key, if they are ready and few.
fn key_elements(item: &Bound<'_, PyAny>, array: &Array) -> Option<Elements> {
    let py = item.py();
    let elements = Elements::of(py, Array::of_object(item).filter(|key| key.device == array.device)?)?;
    (elements.size().wrapping_sub(1) < most_picked(py)).then_some(elements)
}

/// Adds each index times a stride to its offset, in row-major order, if all are in range.
///
/// # Safety
///
/// The indices are in memory, and there is an offset for each.
unsafe fn add_steps(
    shape: &[usize],
    (first, strides): Strided,
    [extent, stride]: [isize; 2],
    offsets: &mut [isize],
) -> Option<()> {
    let mut places = (0..).map(|nth| first.wrapping_add_signed(nth * strides[0]));
    if let [len, rest @ ..] = shape
        && !rest.is_empty()
    {
        let mut parts = offsets.chunks_mut(offsets.len() / len).zip(places);
        // SAFETY: the caller's promises.
        return parts
            .try_for_each(|(part, first)| unsafe { add_steps(rest, (first, &strides[1..]), [extent, stride], part) });
    }
    for (offset, place) in offsets.iter_mut().zip(&mut places) {
        // SAFETY: the caller's promises.
        let index = unsafe { *std::ptr::with_exposed_provenance::<i64>(place) };
        *offset += position(index as isize, extent as usize)? as isize * stride;
    }
    Some(())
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
    /// For a mask, for a list of integers, or for integers and arrays of them on the first axes. All are in range.
    fn new(key: &Bound<'_, PyAny>, array: &Array, elements: &Elements) -> Option<Self> {
        if let Ok(list) = key.cast_exact::<PyList>() {
            let (&extent, &stride) = elements.shape.first().zip(elements.strides.first())?;
            let offset = |item: Bound<'_, PyAny>| Some(position(integer(&item)?, extent)? as isize * stride);
            let offsets =
                (list.len() <= most_picked(key.py())).then(|| list.iter().map(offset).collect::<Option<_>>())??;
            return Some(Self { shape: Dims::from_elem(list.len(), 1), offsets, axes: 1 });
        } else if is_mask(key) {
            return Self::of_mask(&key_elements(key, array)?, elements);
        }
        let items = items(key);
        let axes = Some(items.len()).filter(|&axes| axes <= elements.shape.len())?;
        let mut first = 0;
        let mut shape = Dims::new();
        let mut indices = SmallVec::<[(usize, Elements); 2]>::new();
        for (axis, item) in items.iter().enumerate() {
            if let Some(index) = integer(item) {
                first += position(index, elements.shape[axis])? as isize * elements.strides[axis];
                continue;
            }
            let own = key_elements(item, array).filter(|own| own.dtype == DType::I64 && is_row_major(&own.strides))?;
            shape.insert_many(0, std::iter::repeat_n(1, own.shape.len().saturating_sub(shape.len())));
            shape.iter_mut().rev().zip(own.shape.iter().rev()).for_each(|(all, &own)| *all = own.max(*all));
            indices.push((axis, own));
        }
        let count = shape.iter().fold(1usize, |count, &extent| count.saturating_mul(extent));
        if shape.is_empty() || count > most_picked(key.py()) {
            return None;
        }
        let mut offsets = SmallVec::from_elem(first, count);
        for (axis, own) in indices {
            let own = own.broadcast(&shape)?;
            let along = [elements.shape[axis] as isize, elements.strides[axis]];
            // SAFETY: the indices were found just now, and have the offsets' shape.
            unsafe { add_steps(&shape, (own.first, &own.strides), along, &mut offsets) }?;
        }
        Some(Self { offsets, shape, axes })
    }

    fn of_mask(mask: &Elements, elements: &Elements) -> Option<Self> {
        let axes = Some(mask.shape.len()).filter(|&axes| axes > 0 && elements.shape.starts_with(&mask.shape))?;
        let mut offsets = SmallVec::<[isize; 64]>::with_capacity(mask.size());
        // SAFETY: the mask was found just now, and there is room for an offset for each of its elements.
        unsafe {
            let list = offsets.as_mut_ptr();
            let end = list_chosen(&mask.shape, [mask.first as isize, 0], [&mask.strides, &elements.strides], list);
            offsets.set_len(end.offset_from_unsigned(list));
        }
        Some(Self { shape: Dims::from_elem(offsets.len(), 1), offsets, axes })
    }

    /// The shape of all that is picked, if that is little and each row is row-major, as NumPy's copy of it then is.
    fn picked(&self, py: Python<'_>, elements: &Elements) -> Option<Dims> {
        let shape: Dims = self.shape.iter().chain(&elements.shape[self.axes..]).copied().collect();
        let is_little = shape.iter().product::<usize>().wrapping_sub(1) < most_picked(py);
        (is_little && is_row_major(&elements.strides[self.axes..])).then_some(shape)
    }

    /// Elements of that shape with one axis for the rows, if those are evenly apart.
    fn listed(&self, mut picked: Elements) -> Option<Elements> {
        for _ in 1..self.shape.len() {
            let outer = picked.shape.remove(0);
            let stride = picked.strides.remove(0);
            match picked.shape[0] {
                1 => picked.strides[0] = stride,
                inner => (outer == 1 || stride == inner as isize * picked.strides[0]).then_some(())?,
            }
            picked.shape[0] *= outer;
        }
        Some(picked)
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

/// Evaluates an array, the arrays in a key and a value together, if those that are pending are all little. The key has to be
/// counted or checked at once anyway.
fn prepare(array: &Array, key: &Bound<'_, PyAny>, value: Option<&Array>) -> PyResult<()> {
    let py = key.py();
    super::pace::note_read(py);
    let items = items(key);
    let is_plain = |item: &Bound<'_, PyAny>| {
        Array::of_object(item).map_or_else(|| integer(item).is_some(), |key| key.size(py) <= most_picked(py))
    };
    let mut pending = Vec::new();
    let mut is_little = |own: &Array| {
        let look = |cell: &frit::AnyArray, _: Option<&_>| {
            let is_pending = small::address(cell).is_none();
            pending.extend(is_pending.then(|| embedding::alias(cell)));
            Some(!is_pending || (cell.size().is_ok_and(|size| size <= most_picked(py)) && !small::is_traced(cell)))
        };
        own.device == array.device && own.peek(py, look) == Some(true)
    };
    let mut arrays = items.iter().filter_map(Array::of_object).chain(value).chain([array]);
    if embedding::is_host(&array.device)
        && arrays.all(&mut is_little)
        && !pending.is_empty()
        && items.iter().all(is_plain)
    {
        frit::eval(pending).or_raise()?;
    }
    Ok(())
}

/// A copy of the rows that a key picks.
pub fn get(array: &Array, key: &Bound<'_, PyAny>) -> PyResult<Option<Array>> {
    let py = key.py();
    prepare(array, key, None)?;
    let Some(elements) = Elements::of(py, array) else { return Ok(None) };
    let Some(rows) = Rows::new(key, array, &elements) else { return Ok(None) };
    let Some(shape) = rows.picked(py, &elements) else { return Ok(None) };
    // SAFETY: the rows are in range, and fill the new array.
    unsafe {
        let (picked, list) = new_array(elements.dtype, &shape, &array.device)?;
        rows.exchange(&elements, &rows.listed(list).expect("a new array has no gaps"), false);
        Ok(Some(picked))
    }
}

/// Whether a write is one of a number under a mask. That is a selection, which fuses.
pub fn is_selection(key: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> bool {
    is_mask(key) && Array::of_object(value).is_none_or(|value| value.ndim(key.py()) == 0)
}

/// Writes to the rows that a key picks, in its order, and says whether that could be done.
pub fn set(array: &Array, key: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<bool> {
    let py = key.py();
    let dtype = array.dtype(py);
    if !is_selection(key, value) {
        prepare(array, key, Array::of_object(value))?;
    } else if Array::of_object(key).is_some_and(|mask| mask.size(py) > MOST_ELEMENTS.get(py)) {
        return Ok(false);
    }
    let bits = bits_of(value, dtype);
    let write = || {
        let source = match &bits {
            Some(bits) => Elements::dense(std::ptr::from_ref(bits).expose_provenance(), dtype, &[]),
            None => Elements::of(py, Array::of_object(value).filter(|value| value.device == array.device)?)?,
        };
        let target = Elements::to_write(py, array, None)?;
        let rows = Rows::new(key, array, &target)?;
        let source = rows.listed(source.broadcast(&rows.picked(py, &target)?)?)?;
        // SAFETY: all were found just now, and the rows are in range.
        (source.dtype == dtype && !source.may_overlap(&target))
            .then(|| unsafe { rows.exchange(&target, &source, true) })
    };
    Ok(write().is_some())
}
