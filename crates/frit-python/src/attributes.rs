//! The array's attributes and conversions, and what Python's side needs in order to make views.

use frit::embedding::{self, Layout};
use frit::{AnyArray, DType};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyComplex, PyInt, PyTuple};

use crate::array::Array;
use crate::beside::caller::Caller;
use crate::beside::identity;
use crate::beside::lending::as_numpy;
use crate::device::Device;
use crate::error::OrRaise;
use crate::once::Once;
use crate::view::{Part, View, may_repeat};

/// A view's reach is refused beyond this, long before any sum of strides could overflow.
const MOST_REACH: usize = 1 << 60;

impl Array {
    fn number<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        if self.ndim(py) > 0 {
            return Err(PyTypeError::new_err("only 0-dimensional arrays can be converted to Python scalars"));
        }
        self._item(py)
    }

    fn assign(this: &Bound<'_, Self>, setter: &str, value: &Bound<'_, PyAny>) -> PyResult<()> {
        this.py().import("frit._attributes")?.call_method1(setter, (this, value)).map(drop)
    }
}

#[pymethods]
impl Array {
    /// The extent of each axis.
    #[getter]
    fn shape<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        identity::note_look(this)?;
        PyTuple::new(this.py(), this.get().shape_of(this.py()))
    }

    #[setter]
    fn set_shape(this: &Bound<'_, Self>, shape: &Bound<'_, PyAny>) -> PyResult<()> {
        Self::assign(this, "set_shape", shape)
    }

    /// The bytes between neighbours along each axis.
    #[getter]
    fn strides<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.view(py).strides(self.dtype(py)))
    }

    #[setter]
    fn set_strides(this: &Bound<'_, Self>, strides: &Bound<'_, PyAny>) -> PyResult<()> {
        Self::assign(this, "set_strides", strides)
    }

    /// The number of axes.
    #[getter]
    pub fn ndim(&self, py: Python<'_>) -> usize {
        self.with_shape(py, <[usize]>::len)
    }

    /// The number of elements.
    #[getter]
    pub fn size(&self, py: Python<'_>) -> usize {
        self.with_shape(py, |shape| shape.iter().product())
    }

    /// The type of the elements, as NumPy's `dtype`.
    #[getter(dtype)]
    fn numpy_dtype<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        static DTYPES: Once<Py<PyTuple>> = Once::new();
        identity::note_look(this)?;
        DTYPES.import(this.py(), "frit._dtypes", "DTYPES")?.get_item(this.get()._code(this.py()))
    }

    #[setter]
    fn set_dtype(this: &Bound<'_, Self>, dtype: &Bound<'_, PyAny>) -> PyResult<()> {
        Self::assign(this, "set_dtype", dtype)
    }

    /// The device that the array is on.
    #[getter]
    fn device(&self) -> Device {
        Device(self.device.clone())
    }

    /// The object whose memory this array shows, or `None`.
    #[getter]
    fn base<'py>(this: &Bound<'py, Self>) -> Option<Bound<'py, PyAny>> {
        let py = this.py();
        let owner = Self::owner(this);
        let theirs = owner.get().own_cell(py).ties.as_ref().and_then(|ties| ties.source.as_ref()?.base(py));
        let is_own = owner.is(this) || this.get().link(py).is_some_and(|link| link.hides_owner);
        theirs.or_else(|| (!is_own).then(|| owner.into_any()))
    }

    /// A view with the axes in reverse order.
    #[getter(T)]
    fn transposed<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        let py = this.py();
        let mut view = this.get().view(py);
        view.layout.shape.reverse();
        view.layout.strides.reverse();
        let transposed = if this.get().is_scalar { this.clone() } else { Bound::new(py, Self::viewed(this, view)?)? };
        if Caller::now(py)? == Caller::Library { as_numpy(&transposed) } else { Ok(transposed.into_any()) }
    }

    #[getter]
    fn _code(&self, py: Python<'_>) -> usize {
        self.dtype(py) as usize
    }

    #[getter]
    fn _is_scalar(&self) -> bool {
        self.is_scalar
    }

    #[getter]
    fn _is_writable(&self, py: Python<'_>) -> bool {
        self.is_writable.get(py)
    }

    fn _set_writable(&self, py: Python<'_>, is_writable: bool) {
        self.is_writable.set(py, is_writable);
    }

    /// Whether the memory is another library's, which has it read-only.
    #[getter]
    fn _is_frozen(&self, py: Python<'_>) -> bool {
        self.with_cell(py, |cell, _| cell.ties.as_ref().is_some_and(|ties| ties.is_read_only))
    }

    /// Whether another library can reach the memory now.
    #[getter]
    fn _is_shared(&self, py: Python<'_>) -> bool {
        self.with_cell(py, |cell, _| embedding::is_shared(&cell.value))
    }

    #[getter]
    fn _can_lend(&self, py: Python<'_>) -> bool {
        self.can_lend(py)
    }

    /// Whether this shows only the real or the imaginary parts of its cell.
    #[getter]
    fn _is_part(&self, py: Python<'_>) -> bool {
        self.link(py).is_some_and(|link| link.view.part.is_some())
    }

    /// Whether the elements follow each other in row-major order.
    #[getter]
    pub fn _is_contiguous(&self, py: Python<'_>) -> bool {
        let is_dense = |view: &View| view.layout.is_contiguous() && (view.part.is_none() || self.size(py) == 1);
        self.link(py).is_none_or(|link| link.view.is_empty() || is_dense(&link.view))
    }

    #[getter]
    fn _may_repeat(&self, py: Python<'_>) -> bool {
        may_repeat(&self.view(py).layout)
    }

    #[getter]
    fn _owner<'py>(this: &Bound<'py, Self>) -> Bound<'py, Self> {
        Self::owner(this)
    }

    /// The number of elements in the cell.
    #[getter]
    fn _cell_size(&self, py: Python<'_>) -> PyResult<usize> {
        self.with_cell(py, |cell, _| cell.value.size()).or_raise()
    }

    /// The strides and the offset in the cell, in its elements.
    fn _layout<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyTuple>, usize)> {
        let layout = self.view(py).layout;
        Ok((PyTuple::new(py, layout.strides)?, layout.offset))
    }

    fn _view(this: &Bound<'_, Self>, shape: Vec<usize>, strides: Vec<isize>, offset: usize) -> PyResult<Self> {
        let py = this.py();
        let reach = shape
            .iter()
            .zip(&strides)
            .try_fold(offset, |reach, (extent, stride)| reach.checked_add(extent.checked_mul(stride.unsigned_abs())?));
        if shape.len() != strides.len() || reach.is_none_or(|reach| reach > MOST_REACH) {
            return Err(PyValueError::new_err("the strides don't fit the shape"));
        }
        AnyArray::zeros(&shape[..], this.get().dtype(py), &this.get().device).size().or_raise()?;
        let strides =
            strides.into_iter().zip(&shape).map(|(stride, &extent)| if extent > 1 { stride } else { 0 }).collect();
        let view = this.get().view(py).with_layout(Layout { shape: shape.into(), strides, offset });
        if !view.is_empty() && !view.layout.lies_within(this.get()._cell_size(py)?) {
            return Err(PyValueError::new_err("the view passes the elements of its array"));
        }
        Self::viewed(this, view)
    }

    /// A view of the real or the imaginary parts of a complex array.
    fn _part(this: &Bound<'_, Self>, is_imaginary: bool) -> PyResult<Self> {
        if !this.get().dtype(this.py()).is_complex() {
            return Err(PyTypeError::new_err("only a complex array has parts"));
        }
        let part = Some(if is_imaginary { Part::Imaginary } else { Part::Real });
        Self::viewed(this, View { part, ..this.get().view(this.py()) })
    }

    /// A view with another shape, if the elements lie in row-major order.
    fn _reshaped(this: &Bound<'_, Self>, shape: Vec<isize>) -> PyResult<Option<Self>> {
        let view = this.get().view(this.py());
        let zeros = AnyArray::zeros(&view.layout.shape[..], DType::Bool, &this.get().device);
        let shape = zeros.reshape(shape).shape().or_raise()?;
        let layout = Layout { offset: view.layout.offset, ..Layout::contiguous(&shape) };
        (view.layout.is_contiguous() || view.is_empty())
            .then(|| Self::viewed(this, view.with_layout(layout)))
            .transpose()
    }

    /// Shows what another array of the same device does, from now on.
    fn _become(this: &Bound<'_, Self>, other: &Bound<'_, Self>, owns_it: bool) -> PyResult<()> {
        if this.get().is_scalar || this.get().device != other.get().device {
            return Err(PyValueError::new_err("a scalar can't change, and an array can't change its device"));
        }
        Self::relink(this, other, owns_it);
        Ok(())
    }

    /// The one element as Python's own number.
    fn _item<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        if self.size(py) != 1 {
            return Err(PyValueError::new_err("can only convert an array of size 1 to a Python scalar"));
        }
        let value = self.only_element(py)?;
        match value.dtype {
            DType::Bool => (value.as_integer() != 0).into_bound_py_any(py),
            DType::U64 => (value.as_integer() as u64).into_bound_py_any(py),
            dtype if dtype.is_integer() => (value.as_integer() as i64).into_bound_py_any(py),
            dtype if dtype.is_float() => value.as_float().into_bound_py_any(py),
            _ => Ok(PyComplex::from_doubles(py, value.as_float(), value.parts()[1].as_float()).into_any()),
        }
    }

    fn __hash__(&self, py: Python<'_>) -> PyResult<isize> {
        if self.is_scalar {
            self._item(py)?.hash()
        } else {
            Err(PyTypeError::new_err("unhashable type: 'frit.ndarray'"))
        }
    }

    fn __len__(&self, py: Python<'_>) -> PyResult<usize> {
        self.with_shape(py, |shape| shape.first().copied())
            .ok_or_else(|| PyTypeError::new_err("len() of unsized object"))
    }

    fn __bool__(&self, py: Python<'_>) -> PyResult<bool> {
        match self.size(py) {
            1 => Ok(self.only_element(py)?.cast(DType::Bool).as_integer() != 0),
            0 => Err(PyValueError::new_err(
                "The truth value of an empty array is ambiguous. Use `array.size > 0` to check that an array is not empty.",
            )),
            _ => Err(PyValueError::new_err(
                "The truth value of an array with more than one element is ambiguous. Use a.any() or a.all()",
            )),
        }
    }

    fn __float__(&self, py: Python<'_>) -> PyResult<f64> {
        self.number(py)?.extract()
    }

    fn __int__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        py.get_type::<PyInt>().call1((self.number(py)?,))
    }

    fn __complex__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        py.get_type::<PyComplex>().call1((self.number(py)?,))
    }

    fn __index__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        if !self.dtype(py).is_integer() || self.ndim(py) > 0 {
            return Err(PyTypeError::new_err("only integer scalar arrays can be converted to a scalar index"));
        }
        self._item(py)
    }
}
