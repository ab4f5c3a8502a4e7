//! Python's objects as operands. Its own numbers are *weak*: they take the type of the arrays that they meet.

use frit::embedding::{Argument, Scalar};
use frit::{AnyArray, Complex, DType};
use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyInt};

use crate::array::Array;
use crate::device::{Device, preferred};
use crate::promotion::{kind, numpy_name};

pub enum Operand {
    Array(AnyArray, DType),
    Element(Scalar),
    /// A `bool`, a `float` or a `complex`.
    Weak(Scalar),
    /// An `int`, and the nearest float. One that no type holds is clamped to 128 bits.
    Integer(i128, f64),
}

/// The device of the first of frit's arrays among some objects. A scalar that is at hand goes with any device.
#[inline]
pub fn device_among(objects: &[&Bound<'_, PyAny>]) -> PyResult<frit::Device> {
    let arrays = || objects.iter().filter_map(|object| object.cast_exact::<Array>().ok()).map(Bound::get);
    let placed = arrays().find(|array| array.at_hand().is_none());
    placed.or_else(|| arrays().next()).map_or_else(preferred, |array| Ok(array.device.clone()))
}

impl Operand {
    /// NumPy's arrays and scalars, and sequences, are copied to `device`. `None` for anything else.
    #[inline]
    pub fn new(object: &Bound<'_, PyAny>, device: &frit::Device) -> PyResult<Option<Self>> {
        Ok(Some(if let Ok(array) = object.cast_exact::<Array>() {
            Self::of(array)
        } else if let Some(number) = Self::of_number(object)? {
            number
        } else {
            let py = object.py();
            let converted =
                py.get_type::<Array>().call_method1(intern!(py, "_convert"), (object, Device(device.clone())))?;
            return Ok(converted.cast_exact::<Array>().ok().map(Self::of));
        }))
    }

    #[inline]
    pub fn of(array: &Bound<'_, Array>) -> Self {
        let own = array.get();
        own.at_hand().map_or_else(|| Self::Array(own.value(array.py()), own.dtype), Self::Element)
    }

    /// One of Python's own numbers.
    #[inline]
    pub fn of_number(object: &Bound<'_, PyAny>) -> PyResult<Option<Self>> {
        Ok(Some(if let Ok(float) = object.cast_exact::<PyFloat>() {
            Self::Weak(Scalar::of(float.value()))
        } else if let Ok(truth) = object.cast_exact::<PyBool>() {
            Self::Weak(Scalar::of(truth.is_true()))
        } else if object.is_instance_of::<PyInt>() {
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
