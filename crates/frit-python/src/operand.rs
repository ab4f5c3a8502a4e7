//! Python's objects as operands. Its own numbers are *weak*: they take the type of the arrays that they meet.

use frit::embedding::{Argument, Scalar};
use frit::{AnyArray, Complex, DType};
use numpy::PyUntypedArray;
use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyInt, PyList, PyRange, PyTuple};

use crate::array::Array;
use crate::beside::caller::Caller;
use crate::beside::{elements, wrapping};
use crate::device::{Device, host, preferred};
use crate::error::OrRaise;
use crate::once::intern;
use crate::promotion::{kind, numpy_name};

pub enum Operand {
    Array(AnyArray, DType),
    /// One of NumPy's scalars.
    Element(Scalar),
    /// A `bool`, a `float` or a `complex`.
    Weak(Scalar),
    /// An `int`, and the nearest float. One that no type holds is clamped to 128 bits.
    Integer(i128, f64),
}

#[inline]
pub fn is_sequence(object: &Bound<'_, PyAny>) -> bool {
    object.is_exact_instance_of::<PyList>()
        || object.is_exact_instance_of::<PyTuple>()
        || object.is_exact_instance_of::<PyRange>()
}

/// The device of the first of frit's arrays among some objects. Scalars alone stay on the host if NumPy's are wanted.
#[inline]
pub fn device_among(objects: &[&Bound<'_, PyAny>], caller: Caller) -> PyResult<frit::Device> {
    if let Some(array) = objects.iter().find_map(|object| object.cast_exact::<Array>().ok()) {
        return Ok(array.get().device.clone());
    }
    let has_array = objects.iter().any(|object| is_sequence(object) || object.is_instance_of::<PyUntypedArray>());
    let device = preferred()?;
    if has_array || !caller.wants_numpys_scalars() || frit::embedding::is_host(&device) { Ok(device) } else { host() }
}

impl Operand {
    /// NumPy's plain arrays, and sequences, are brought to `device`. `None` for anything that means more than its
    /// numbers, such as a masked array or a Series.
    #[inline]
    pub fn new(object: &Bound<'_, PyAny>, device: &frit::Device) -> PyResult<Option<Self>> {
        if let Ok(array) = object.cast_exact::<Array>() {
            return Self::of(array).map(Some);
        }
        Self::of_number(object)?.map_or_else(|| Self::of_other(object, device), |number| Ok(Some(number)))
    }

    fn of_other(object: &Bound<'_, PyAny>, device: &frit::Device) -> PyResult<Option<Self>> {
        let py = object.py();
        if let Some(element) = elements::from_scalar(object) {
            Ok(Some(Self::Element(element)))
        } else if let Ok(array) = object.cast_exact::<PyUntypedArray>() {
            let typed = |value: AnyArray| value.dtype().map(|dtype| Self::Array(value, dtype));
            wrapping::operand(array, device)?.map(typed).transpose().or_raise()
        } else if is_sequence(object) {
            let array =
                py.get_type::<Array>().call_method1(intern!(py, "_convert"), (object, Device(device.clone())))?;
            Self::of(array.cast_exact()?).map(Some)
        } else {
            Ok(None)
        }
    }

    #[inline]
    pub fn of(array: &Bound<'_, Array>) -> PyResult<Self> {
        Ok(Self::Array(array.get().value(array.py())?, array.get().dtype(array.py())))
    }

    /// An operand that promotes as an array of a type does.
    pub fn like(dtype: DType) -> Self {
        Self::Element(Scalar::of_integer(dtype, 0))
    }

    /// The same number as one of Python's own, which must fit where it is put.
    pub fn weakened(self) -> Self {
        match self {
            Self::Element(value) if value.dtype.is_integer() => Self::Integer(value.as_integer(), value.as_float()),
            Self::Element(value) => Self::Weak(value),
            operand => operand,
        }
    }

    /// One of Python's own numbers.
    #[inline]
    pub fn of_number(object: &Bound<'_, PyAny>) -> PyResult<Option<Self>> {
        Ok(Some(if let Ok(float) = object.cast_exact::<PyFloat>() {
            Self::Weak(Scalar::of(float.value()))
        } else if let Ok(truth) = object.cast_exact::<PyBool>() {
            Self::Weak(Scalar::of(truth.is_true()))
        } else if object.is_exact_instance_of::<PyInt>() {
            match object.extract::<i64>() {
                Ok(small) => Self::Integer(small.into(), small as f64),
                Err(_) => object
                    .extract::<f64>()
                    .map(|float| Self::Integer(object.extract().unwrap_or(float as i128), float))?,
            }
        } else if let Ok(z) = object.cast_exact::<PyComplex>() {
            Self::Weak(Scalar::of(Complex::new(z.real(), z.imag())))
        } else {
            return Ok(None);
        }))
    }

    /// Its type, or for a weak one the widest of its kind.
    #[inline]
    pub fn dtype(&self) -> DType {
        match self {
            Self::Array(_, dtype) => *dtype,
            Self::Element(value) | Self::Weak(value) => value.dtype,
            Self::Integer(..) => DType::I64,
        }
    }

    #[inline]
    pub fn is_weak(&self) -> bool {
        matches!(self, Self::Weak(_) | Self::Integer(..))
    }

    /// Whether this is an `int` that an integer type doesn't hold.
    #[inline]
    pub fn overflows(&self, dtype: DType) -> bool {
        matches!(*self, Self::Integer(value, _) if dtype.is_integer() && Scalar::of_integer(dtype, value).as_integer() != value)
    }

    /// The operand in another type. An array is cast in any case, but Python's numbers must fit.
    #[inline]
    pub fn into_type(self, dtype: DType) -> PyResult<Argument> {
        let name = || numpy_name(dtype);
        Ok(Argument::Scalar(match self {
            Self::Array(array, own) => {
                return Ok(Argument::Array(if own == dtype { array } else { array.cast(dtype) }));
            }
            Self::Weak(value) if kind(value.dtype) > kind(dtype) && dtype != DType::Bool => match value.as_float() {
                _ if value.dtype.is_complex() => {
                    return Err(PyTypeError::new_err(format!("a complex number can't become {}", name())));
                }
                float if float.is_nan() => return Err(PyValueError::new_err("cannot convert float NaN to integer")),
                float => return Self::Integer(float as i128, float).into_type(dtype),
            },
            Self::Element(value) | Self::Weak(value) => value.cast(dtype),
            Self::Integer(_, float) if dtype.real().is_float() => Scalar::of(float).cast(dtype),
            Self::Integer(value, _) if self.overflows(dtype) => {
                return Err(PyOverflowError::new_err(format!("Python integer {value} out of bounds for {}", name())));
            }
            Self::Integer(value, _) => Scalar::of_integer(dtype, value),
        }))
    }
}
