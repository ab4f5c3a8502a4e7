//! Basic indexing, which gives views and single elements. A key with an array in it goes on to Python's side.

use frit::Slice;
use frit::embedding::{self, Layout};
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::types::{PyEllipsis, PyInt, PySlice, PyTuple};
use pyo3::{IntoPyObjectExt, ffi, intern};
use smallvec::SmallVec;

use crate::array::{Array, Data};
use crate::error::OrRaise;
use crate::operand::Operand;

/// One item of a basic key.
fn slice(item: &Bound<'_, PyAny>) -> PyResult<Option<Slice>> {
    Ok(Some(
        if item.is_exact_instance_of::<PyInt>()
            || item.cast_exact::<Array>().is_ok_and(|x| x.get().is_scalar && x.get().dtype.is_integer())
        {
            let too_large = |error: PyErr| {
                if item.is_exact_instance_of::<PyInt>() {
                    PyIndexError::new_err(format!("index {item} is out of range"))
                } else {
                    error
                }
            };
            Slice::At(item.extract().map_err(too_large)?)
        } else if item.is_exact_instance_of::<PySlice>() {
            let (mut start, mut end, mut step) = (0, 0, 0);
            // SAFETY: the object is a slice, and the pointers are to locals.
            if unsafe { ffi::PySlice_Unpack(item.as_ptr(), &mut start, &mut end, &mut step) } < 0 {
                return Err(PyErr::fetch(item.py()));
            }
            Slice::Range { start: Some(start), end: Some(end), step }
        } else if item.is_none() {
            Slice::NewAxis
        } else if item.is_exact_instance_of::<PyEllipsis>() {
            Slice::Ellipsis
        } else {
            return Ok(None);
        },
    ))
}

impl Array {
    /// The part that a basic key chooses, and whether that is a scalar.
    #[inline]
    fn part(&self, key: &Bound<'_, PyAny>) -> PyResult<Option<(Layout, bool)>> {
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
        let part = embedding::sliced(&self.layout(key.py()), &slices).or_raise()?;
        let is_scalar = part.shape.is_empty() && !slices.contains(&Slice::Ellipsis);
        Ok(Some((part, is_scalar)))
    }

    fn owner(&self) -> &Self {
        if let Data::View(base, _) = &self.data { base.get() } else { self }
    }
}

#[pymethods]
impl Array {
    fn __getitem__<'py>(this: &Bound<'py, Self>, key: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (py, own) = (this.py(), this.get());
        match own.part(key)? {
            None => this.call_method1(intern!(py, "_get_advanced"), (key,)),
            Some((layout, false)) => Self::view(this, layout)?.into_bound_py_any(py),
            Some((layout, true)) => {
                if let Some(value) = own.at_hand() {
                    return Self::element(value, own.device.clone()).into_bound_py_any(py);
                }
                let cell = own.cell(py).expect("what isn't at hand has a cell");
                let scalar = match embedding::element(&cell, layout.offset, false).or_raise()? {
                    Some(value) => Self::element(value, own.device.clone()),
                    None => Self::result(embedding::strided(&cell, &layout).clone())?,
                };
                drop(cell);
                scalar.into_bound_py_any(py)
            }
        }
    }

    fn __setitem__(this: &Bound<'_, Self>, key: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, own) = (this.py(), this.get());
        let Some((layout, _)) = own.part(key)? else {
            return this.call_method1(intern!(py, "_set_advanced"), (key, value)).map(drop);
        };
        if let Ok(Self { data: Data::View(base, from), .. }) = value.cast_exact::<Self>().map(Bound::get) {
            let source = (!std::ptr::eq(base.get(), own.owner())).then(|| base.get().value(py));
            let mut cell = own.writable_cell(py)?;
            // This is how `x[part] += y` ends.
            let is_same = source.is_none() && **from == layout;
            if is_same || embedding::copy_directly(&mut cell, &layout, source.as_ref(), from).or_raise()? {
                return Ok(());
            }
        }
        let operand = match Operand::new(value, &own.device)? {
            Some(operand) => operand,
            None => Operand::of(this.call_method1(intern!(py, "_like"), (value,))?.cast_exact()?),
        };
        own.write(py, &layout, operand.into_type(own.dtype)?)
    }
}
