//! Basic indexing, which gives views and single elements. A key with an array in it goes on to Python's side.

use frit::embedding::{self, Argument, Dims, Layout};
use frit::{DType, Slice};
use numpy::PyUntypedArray;
use pyo3::exceptions::{PyIndexError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyEllipsis, PyInt, PySlice, PyTuple};
use pyo3::{IntoPyObjectExt, ffi};
use smallvec::SmallVec;

use crate::array::Array;
use crate::attached::Attached;
use crate::beside::caller::Caller;
use crate::beside::elements::{from_scalar, to_scalar};
use crate::beside::fallback;
use crate::beside::function::{all_delivered, delivered};
use crate::beside::handing::Few;
use crate::beside::identity::believers;
use crate::beside::traps;
use crate::error::OrRaise;
use crate::once::{Once, intern};
use crate::operand::{Operand, is_sequence};
use crate::operators::ours_or_numpys;
use crate::view::View;
use crate::{picking, small};

/// One item of a basic key.
fn slice(item: &Bound<'_, PyAny>) -> PyResult<Option<Slice>> {
    let py = item.py();
    let position = |value: Option<isize>| match value {
        Some(value) => Ok(Some(Slice::At(value))),
        None => Err(PyIndexError::new_err(format!("index {item} is out of range"))),
    };
    if item.is_exact_instance_of::<PyInt>() {
        position(item.extract().ok())
    } else if item.is_exact_instance_of::<PySlice>() {
        let mut start = 0;
        let mut end = 0;
        let mut step = 0;
        // SAFETY: the object is a slice, and the pointers are to locals.
        if unsafe { ffi::PySlice_Unpack(item.as_ptr(), &mut start, &mut end, &mut step) } < 0 {
            return Err(PyErr::fetch(py));
        }
        Ok(Some(Slice::Range { start: Some(start), end: Some(end), step }))
    } else if item.is_none() {
        Ok(Some(Slice::NewAxis))
    } else if item.is_exact_instance_of::<PyEllipsis>() {
        Ok(Some(Slice::Ellipsis))
    } else {
        let scalar = match item.cast_exact::<Array>().map(Bound::get) {
            Ok(x) if x.is_scalar && x.dtype(py).is_integer() => Some(x.only_element(py)?),
            _ => from_scalar(item).filter(|value| value.dtype.is_integer()),
        };
        scalar.map_or(Ok(None), |value| position(value.as_integer().try_into().ok()))
    }
}

/// The layout of a part that isn't empty, if the key has only new axes, positions in range and ranges that step by one.
#[inline]
fn plainly_sliced(whole: &Layout, slices: &[Slice]) -> Option<Layout> {
    let mut part = Layout { shape: Dims::new(), strides: Dims::new(), offset: whole.offset };
    let mut axes = whole.shape.iter().zip(&whole.strides);
    for slice in slices {
        let (&extent, &stride) = if *slice == Slice::NewAxis { (&1, &0) } else { axes.next()? };
        let counted =
            |bound: isize| if bound < 0 { extent.saturating_add_signed(bound) } else { extent.min(bound as usize) };
        let (first, len) = match *slice {
            Slice::At(index) if (-(extent as isize)..extent as isize).contains(&index) => (counted(index), None),
            Slice::Range { start: Some(start), end: Some(end), step: 1 } if counted(start) < counted(end) => {
                (counted(start), Some(counted(end) - counted(start)))
            }
            Slice::NewAxis => (0, Some(1)),
            _ => return None,
        };
        part.offset = part.offset.wrapping_add_signed(first as isize * stride);
        if let Some(len) = len {
            part.shape.push(len);
            part.strides.push(if len > 1 { stride } else { 0 });
        }
    }
    for (&extent, &stride) in axes {
        part.shape.push(extent);
        part.strides.push(stride);
    }
    (!part.shape.spilled()).then_some(part)
}

impl Array {
    /// The view that a basic key chooses, and whether that is a scalar.
    #[inline]
    fn chosen(&self, key: &Bound<'_, PyAny>) -> PyResult<Option<(View, bool)>> {
        let mut slices = SmallVec::<[Slice; 4]>::new();
        let mut add =
            |item: &Bound<'_, PyAny>| slice(item).map(|slice| slice.map(|slice| slices.push(slice)).is_some());
        let is_basic = match key.cast::<PyTuple>() {
            Ok(items) => {
                items.iter_borrowed().try_fold(true, |is_basic, item| PyResult::Ok(is_basic && add(&item)?))?
            }
            Err(_) => add(key)?,
        };
        if !is_basic {
            return Ok(None);
        }
        let whole = self.view(key.py());
        let layout = plainly_sliced(&whole.layout, &slices)
            .map_or_else(|| embedding::sliced(&whole.layout, &slices).or_raise(), Ok)?;
        let is_scalar = layout.shape.is_empty() && !slices.contains(&Slice::Ellipsis);
        Ok(Some((whole.with_layout(layout), is_scalar)))
    }

    fn element<'py>(this: &Bound<'py, Self>, view: View, caller: Caller) -> PyResult<Bound<'py, PyAny>> {
        let py = this.py();
        let own = this.get();
        if caller.wants_numpys_scalars() && view.part.is_none() && own.dtype(py) != DType::BF16 {
            let at_hand = embedding::element(&own.whole_value(py), view.layout.offset, false);
            if let Some(value) = at_hand.or_raise()? {
                return to_scalar(py, value);
            } else if embedding::is_host(&own.device) && own.dtype(py).is_float() {
                static AUGMENTED: Once<Py<PyModule>> = Once::new();
                let value = Self::result(Self::viewed(this, view.clone())?.value(py)?.clone())?;
                let stand_in = AUGMENTED.module(py, "frit._augmented")?.call_method1("pending_element", (value,))?;
                if !stand_in.is_none() {
                    return Ok(stand_in);
                }
            }
        }
        delivered(py, Self::result(Self::viewed(this, view)?.value(py)?.clone())?, caller)
    }

    /// Copies a small array by a plain loop, and says whether that could be done.
    fn copy_directly(this: &Bound<'_, Self>, view: &View, value: &Bound<'_, Self>) -> bool {
        let py = this.py();
        let shows_view = value.get().link(py).is_some_and(|link| link.view == *view);
        // This is how `x[part] += y` ends.
        if shows_view && Self::owner(value).is(Self::owner(this)) && this.get().is_writable.get(py) {
            return true;
        }
        view.part.is_none() && small::moves::assign(py, this.get(), Some(&view.layout), value.get())
    }

    /// Whether NumPy follows a key sooner that our plain loops don't take. The operands are the array, the key and any value.
    fn is_for_numpy(operands: &[&Bound<'_, PyAny>], caller: Caller) -> PyResult<bool> {
        const FEW: Few = Few { most_elements: 1 << 13, any_first: false, most_arguments: 3 };
        let py = operands[0].py();
        let fuses = matches!(operands, [_, key, value] if small::rows::is_selection(key, value));
        Ok(!fuses && FEW.takes(&PyTuple::new(py, operands)?, None, operands.len() == 3, caller)?)
    }

    /// The elements that a key with an array in it picks.
    fn picked<'py>(this: &Bound<'py, Self>, key: &Bound<'py, PyAny>, caller: Caller) -> PyResult<Bound<'py, PyAny>> {
        static PICK: Once<Py<PyAny>> = Once::new();
        let py = this.py();
        if let Some(rows) = small::rows::get(this.get(), key)? {
            return rows.into_bound_py_any(py);
        }
        // What a small array has a shortcut for is quicker that way.
        if this.get().size(py) > small::MOST_ELEMENTS.get(py)
            && let Some(picked) = picking::get(this.get(), key)?
        {
            return picked.into_bound_py_any(py);
        }
        let pick = PICK.import(py, "frit._indexing", "get_advanced")?;
        let arguments = PyTuple::new(py, [this.as_any(), key])?;
        let callee = small::Callee {
            id: small::INDEXING,
            ours: pick,
            kind: small::kind::Kind::TellsFloatsApart,
            is_settled: false,
        };
        match small::call(callee, &arguments, None, caller)? {
            Some(result) => Ok(result),
            None if Self::is_for_numpy(&[this, key], caller)? => {
                fallback::operator(py, "getitem", caller, &[this, key], false)
            }
            None => all_delivered(pick.call1(arguments)?, caller),
        }
    }

    /// A value in the array's type, unless NumPy might have more to say: an error, a warning, or a rule of its owner.
    fn assigned(this: &Bound<'_, Self>, value: &Bound<'_, PyAny>, rank: Option<usize>) -> PyResult<Option<Argument>> {
        let py = this.py();
        let own = this.get();
        let dtype = own.dtype(py);
        let operand = match is_sequence(value) {
            true => Some(Operand::of(this.call_method1(intern!(py, "_like"), (value,))?.cast_exact()?)?),
            false => Operand::new(value, &own.device)?,
        };
        let Some(operand) = operand else { return Ok(None) };
        let own_rank = if let Operand::Array(array, _) = &operand { array.ndim().or_raise()? } else { 0 };
        let is_array = value.is_exact_instance_of::<Self>() || value.is_exact_instance_of::<PyUntypedArray>();
        let has_spare_axes = own_rank > rank.unwrap_or(0) && !(is_array && rank.is_some());
        if operand.dtype() == dtype {
            return (!has_spare_axes).then(|| operand.into_type(dtype)).transpose();
        }
        let drops_imaginary = operand.dtype().is_complex() && !dtype.is_complex() && dtype != DType::Bool;
        let is_numpys = has_spare_axes || drops_imaginary || traps::are_set(py)?;
        (!is_numpys).then(|| operand.weakened().into_type(dtype)).transpose()
    }

    /// Writes to the elements that a key with an array in it picks.
    fn set_picked(this: &Bound<'_, Self>, key: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<()> {
        let py = this.py();
        if small::rows::set(this.get(), key, value)? {
            return Ok(());
        }
        let caller = Caller::now(py)?;
        if Self::is_for_numpy(&[this, key, value], caller)? {
            return fallback::operator(py, "setitem", caller, &[this, key, value], false).map(drop);
        }
        let is_plain = value.is_exact_instance_of::<Self>() || Operand::of_number(value)?.is_some();
        if is_plain
            && let Some(places) = picking::places(this.get(), key)?
            && let Some(values) = Self::assigned(this, value, Some(places.ndim().or_raise()?))?
        {
            return picking::put(py, this.get(), &places, values);
        }
        this.call_method1(intern!(py, "_set_advanced"), (key, value)).map(drop)
    }

    /// Says whether the write could be made.
    fn set(this: &Bound<'_, Self>, key: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<bool> {
        let py = this.py();
        let own = this.get();
        let Some((view, is_scalar)) = own.chosen(key)? else {
            return Self::set_picked(this, key, value).map(|()| true);
        };
        if let Ok(value) = value.cast_exact::<Self>()
            && Self::copy_directly(this, &view, value)
        {
            return Ok(true);
        }
        let rank = (!is_scalar).then_some(view.layout.shape.len());
        Self::assigned(this, value, rank)?.map_or(Ok(false), |value| own.write(py, &view, value).map(|()| true))
    }
}

#[pymethods]
impl Array {
    fn __getitem__<'py>(this: &Bound<'py, Self>, key: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let py = this.py();
        ours_or_numpys("getitem", &[this, key], false, |caller| {
            if caller.wants_numpys_scalars()
                && let Some(element) = small::indexing::element(this.get(), key)?
            {
                return Ok(Some(element));
            }
            match this.get().chosen(key)? {
                None => Self::picked(this, key, caller),
                Some((view, false)) if this.get().is_shuffled.get(py) => {
                    believers(py)?.call_method1(intern!(py, "row_of_shuffled"), (this, Self::viewed(this, view)?))
                }
                Some((view, false)) => Self::viewed(this, view)?.into_bound_py_any(py),
                Some((view, true)) => Self::element(this, view, caller),
            }
            .map(Some)
        })
    }

    fn __setitem__<'py>(this: &Bound<'py, Self>, key: &Bound<'py, PyAny>, value: &Bound<'py, PyAny>) -> PyResult<()> {
        if small::indexing::set_element(this.get(), key, value) {
            return Ok(());
        }
        let set = |_| Ok(Self::set(this, key, value)?.then(|| this.clone().into_any()));
        ours_or_numpys("setitem", &[this, key, value], false, set).map(drop)
    }

    fn __iter__(this: &Bound<'_, Self>) -> PyResult<Rows> {
        let rank = this.get().ndim(this.py());
        if rank == 0 {
            return Err(PyTypeError::new_err("iteration over a 0-d array"));
        }
        Ok(Rows { array: this.clone().unbind(), next: Attached::new(0), is_vector: rank == 1 })
    }

    fn __delitem__(&self, _key: &Bound<'_, PyAny>) -> PyResult<()> {
        Err(pyo3::exceptions::PyValueError::new_err("cannot delete array elements"))
    }
}

/// An iterator along an array's first axis.
#[pyclass(module = "frit._frit", frozen)]
pub struct Rows {
    array: Py<Array>,
    next: Attached<usize>,
    /// Whether the array had one axis at the start.
    is_vector: bool,
}

#[pymethods]
impl Rows {
    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let nth = self.next.get(py);
        let array = self.array.bind(py);
        let caller = Caller::now(py)?;
        if self.is_vector
            && caller.wants_numpys_scalars()
            && let Some(element) = small::indexing::nth_element(py, array.get(), nth)?
        {
            self.next.set(py, nth + 1);
            return Ok(Some(element));
        }
        let View { layout: Layout { shape, strides, offset }, part } = array.get().view(py);
        if shape.first().is_none_or(|&len| nth >= len) {
            return Ok(None);
        }
        self.next.set(py, nth + 1);
        if shape.len() > 1 && !shape.contains(&0) && !array.get().is_shuffled.get(py) && caller != Caller::Library {
            let offset = offset.wrapping_add_signed(nth as isize * strides[0]);
            let layout =
                Layout { shape: Dims::from_slice(&shape[1..]), strides: Dims::from_slice(&strides[1..]), offset };
            let row = Array::of_owner(
                &Array::owner(array),
                View { layout, part },
                array.get().dtype(py),
                array.get().is_writable.get(py),
            );
            return row.into_bound_py_any(py).map(Some);
        }
        Array::__getitem__(array, &nth.into_bound_py_any(py)?).map(Some)
    }

    fn __length_hint__(&self, py: Python<'_>) -> usize {
        let len = self.array.get().with_shape(py, |shape| shape.first().copied());
        len.unwrap_or(0).saturating_sub(self.next.get(py))
    }
}
