//! The array object. A Rust array is a value, so NumPy's arrays are cells that hold one, and their views are layouts.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use frit::embedding::{self, Argument, Dims, Layout, Scalar};
use frit::{AnyArray, DType};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::{MutexExt, PyOnceLock};
use pyo3::types::{PyComplex, PyTuple};

use crate::device::Device;
use crate::error::OrRaise;

/// An n-dimensional array on a device, which behaves as NumPy's does. Make one with `asarray`, `zeros` and their kin.
///
/// Operations on it are recorded, and run fused when a value is needed.
#[pyclass(name = "ndarray", module = "frit", frozen, weakref, generic)]
pub struct Array {
    pub data: Data,
    pub dtype: DType,
    pub device: frit::Device,
    /// Whether it stands for one of NumPy's scalars, so that `+=` makes a new one.
    pub is_scalar: bool,
    pub is_writable: AtomicBool,
}

pub enum Data {
    /// A scalar whose value is at hand. The standard lets it be written to, and it then gets a cell.
    Element(Scalar, OnceLock<Mutex<AnyArray>>),
    /// It carries no mistake, and its shape never changes.
    Cell(Mutex<AnyArray>),
    /// The base is a cell.
    View(Py<Array>, Box<Layout>),
}

impl Array {
    /// The result of an operation. As in NumPy, one without axes is a scalar.
    #[inline]
    pub fn result(value: AnyArray) -> PyResult<Self> {
        let is_scalar = embedding::shape_of(&value).or_raise()?.is_empty();
        let (dtype, device) = (value.dtype().or_raise()?, value.device().or_raise()?);
        Ok(Self { data: Data::Cell(value.into()), dtype, device, is_scalar, is_writable: true.into() })
    }

    /// A new array, which is never a scalar.
    pub fn new(value: AnyArray) -> PyResult<Self> {
        Ok(Self { is_scalar: false, ..Self::result(value)? })
    }

    #[inline]
    pub fn element(value: Scalar, device: frit::Device) -> Self {
        let data = Data::Element(value, OnceLock::new());
        Self { data, dtype: value.dtype, device, is_scalar: true, is_writable: true.into() }
    }

    #[inline]
    pub fn at_hand(&self) -> Option<Scalar> {
        match &self.data {
            Data::Element(value, cell) if cell.get().is_none() => Some(*value),
            _ => None,
        }
    }

    /// A new result, as the operand of the next step.
    pub fn into_argument(self) -> Argument {
        match self.data {
            Data::Element(value, _) => Argument::Scalar(value),
            Data::Cell(cell) => Argument::Array(cell.into_inner().unwrap_or_else(PoisonError::into_inner)),
            Data::View(..) => unreachable!("a result is no view"),
        }
    }

    /// The cell that holds the elements, unless they are at hand.
    #[inline]
    pub fn cell(&self, py: Python<'_>) -> Option<MutexGuard<'_, AnyArray>> {
        let cell = match &self.data {
            Data::Element(_, cell) => cell.get()?,
            Data::Cell(cell) => cell,
            Data::View(base, _) => return base.get().cell(py),
        };
        Some(cell.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner))
    }

    /// The present value, as an operand to use at once. A clone of it may be kept.
    #[inline]
    pub fn value(&self, py: Python<'_>) -> AnyArray {
        match (&self.data, self.cell(py)) {
            (Data::View(_, layout), Some(cell)) => embedding::strided(&cell, layout),
            (_, Some(cell)) => embedding::alias(&cell),
            (Data::Element(value, _), _) => embedding::full(&[], *value, &self.device),
            _ => unreachable!("all but an element have a cell"),
        }
    }

    pub fn with_shape<T>(&self, py: Python<'_>, look: impl FnOnce(&[usize]) -> T) -> T {
        match &self.data {
            Data::View(_, layout) => look(&layout.shape),
            _ => look(
                self.cell(py).as_deref().map_or(&[], |cell| embedding::shape_of(cell).expect("a cell has no mistake")),
            ),
        }
    }

    pub fn layout(&self, py: Python<'_>) -> Layout {
        match &self.data {
            Data::View(_, layout) => Layout::clone(layout),
            _ => self.with_shape(py, Layout::contiguous),
        }
    }

    /// A view of the same cell. That of a scalar is a view of a copy.
    pub fn view(this: &Bound<'_, Self>, layout: Layout) -> PyResult<Self> {
        let (py, own) = (this.py(), this.get());
        let base = match &own.data {
            Data::View(base, _) => base.clone_ref(py),
            _ if own.is_scalar => Py::new(py, Self::new(own.value(py).clone())?)?,
            _ => this.clone().unbind(),
        };
        let is_writable = own.is_writable.load(Relaxed).into();
        Ok(Self {
            data: Data::View(base, layout.into()),
            dtype: own.dtype,
            device: own.device.clone(),
            is_scalar: false,
            is_writable,
        })
    }

    /// The cell, if it may be changed through this array.
    pub fn writable_cell(&self, py: Python<'_>) -> PyResult<MutexGuard<'_, AnyArray>> {
        if let Data::Element(value, cell) = &self.data {
            cell.get_or_init(|| embedding::full(&[], *value, &self.device).into());
        }
        let cell = self.cell(py).filter(|_| self.is_writable.load(Relaxed));
        cell.ok_or_else(|| PyValueError::new_err("assignment destination is read-only"))
    }

    /// Writes a value of the array's type to a part of its cell.
    pub fn write(&self, py: Python<'_>, layout: &Layout, value: Argument) -> PyResult<()> {
        embedding::write_strided(&mut *self.writable_cell(py)?, layout, value).or_raise()
    }

    /// The element of an array that has exactly one.
    fn only_element(&self, py: Python<'_>) -> PyResult<Scalar> {
        if let Some(value) = self.at_hand() {
            return Ok(value);
        }
        Ok(embedding::element(&self.value(py), 0, true).or_raise()?.expect("it was wanted"))
    }

    fn number<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        if self.ndim(py) > 0 {
            return Err(PyTypeError::new_err("only 0-dimensional arrays can be converted to Python scalars"));
        }
        self._item(py)
    }
}

#[pymethods]
impl Array {
    /// The extent of each axis.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.with_shape(py, Dims::from_slice))
    }

    /// The number of axes.
    #[getter]
    pub fn ndim(&self, py: Python<'_>) -> usize {
        self.with_shape(py, <[usize]>::len)
    }

    /// The number of elements.
    #[getter]
    fn size(&self, py: Python<'_>) -> usize {
        self.with_shape(py, |shape| shape.iter().product())
    }

    /// The type of the elements, as NumPy's `dtype`.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        static DTYPES: PyOnceLock<Py<PyTuple>> = PyOnceLock::new();
        DTYPES.import(py, "frit._dtypes", "DTYPES")?.get_item(self._code())
    }

    /// The device that the array is on.
    #[getter]
    fn device(&self) -> Device {
        Device(self.device.clone())
    }

    /// The array that this is a view of, or `None`.
    #[getter]
    fn base(&self) -> Option<&Py<Self>> {
        if let Data::View(base, _) = &self.data { Some(base) } else { None }
    }

    /// A view with the axes in reverse order.
    #[getter(T)]
    fn transposed(this: &Bound<'_, Self>) -> PyResult<Self> {
        let mut layout = this.get().layout(this.py());
        layout.shape.reverse();
        layout.strides.reverse();
        Self::view(this, layout)
    }

    #[getter]
    fn _code(&self) -> usize {
        self.dtype as usize
    }

    #[getter]
    fn _is_scalar(&self) -> bool {
        self.is_scalar
    }

    #[getter]
    fn _is_at_hand(&self) -> bool {
        self.at_hand().is_some()
    }

    #[getter]
    fn _is_writable(&self) -> bool {
        self.is_writable.load(Relaxed)
    }

    fn _set_writable(&self, is_writable: bool) {
        self.is_writable.store(is_writable, Relaxed);
    }

    /// The strides and the offset in the base, in elements.
    fn _layout<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyTuple>, usize)> {
        let layout = self.layout(py);
        Ok((PyTuple::new(py, layout.strides)?, layout.offset))
    }

    fn _view(this: &Bound<'_, Self>, shape: Vec<usize>, strides: Vec<isize>, offset: usize) -> PyResult<Self> {
        let reach = shape
            .iter()
            .zip(&strides)
            .try_fold(offset, |reach, (extent, stride)| reach.checked_add(extent.checked_mul(stride.unsigned_abs())?));
        if shape.len() != strides.len() || reach.is_none_or(|reach| reach > 1 << 60) {
            return Err(PyValueError::new_err("the strides don't fit the shape"));
        }
        let strides =
            strides.into_iter().zip(&shape).map(|(stride, &extent)| if extent > 1 { stride } else { 0 }).collect();
        let view = Self::view(this, Layout { shape: shape.into(), strides, offset })?;
        view.value(this.py()).size().or_raise().map(|_| view)
    }

    /// A view with another shape, if the elements lie in row-major order.
    fn _reshaped(this: &Bound<'_, Self>, shape: Vec<isize>) -> PyResult<Option<Self>> {
        let layout = this.get().layout(this.py());
        let shape =
            AnyArray::zeros(&layout.shape[..], DType::Bool, &this.get().device).reshape(shape).shape().or_raise()?;
        let view = || Self::view(this, Layout { offset: layout.offset, ..Layout::contiguous(&shape) });
        (layout.is_contiguous() || shape.contains(&0)).then(view).transpose()
    }

    /// The one element as Python's own number.
    fn _item<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        if self.size(py) != 1 {
            return Err(PyValueError::new_err("can only convert an array of size 1 to a Python scalar"));
        }
        let value = self.only_element(py)?;
        match self.dtype {
            DType::Bool => (value.as_integer() != 0).into_bound_py_any(py),
            DType::U64 => (value.as_integer() as u64).into_bound_py_any(py),
            dtype if dtype.is_integer() => (value.as_integer() as i64).into_bound_py_any(py),
            dtype if dtype.is_float() => value.as_float().into_bound_py_any(py),
            _ => Ok(PyComplex::from_doubles(py, value.as_float(), value.parts()[1].as_float()).into_any()),
        }
    }

    fn __len__(&self, py: Python<'_>) -> PyResult<usize> {
        self.with_shape(py, |shape| shape.first().copied())
            .ok_or_else(|| PyTypeError::new_err("len() of unsized object"))
    }

    fn __bool__(&self, py: Python<'_>) -> PyResult<bool> {
        match self.size(py) {
            1 => Ok(self.only_element(py)?.cast(DType::Bool).as_integer() != 0),
            size => Err(PyValueError::new_err(format!(
                "The truth value of an array with {size} elements is ambiguous. Use a.any() or a.all()"
            ))),
        }
    }

    fn __float__(&self, py: Python<'_>) -> PyResult<f64> {
        self.number(py)?.extract()
    }

    fn __int__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        py.get_type::<pyo3::types::PyInt>().call1((self.number(py)?,))
    }

    fn __complex__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        py.get_type::<PyComplex>().call1((self.number(py)?,))
    }

    fn __index__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        if !self.dtype.is_integer() || self.ndim(py) > 0 {
            return Err(PyTypeError::new_err("only integer scalar arrays can be converted to a scalar index"));
        }
        self._item(py)
    }
}
