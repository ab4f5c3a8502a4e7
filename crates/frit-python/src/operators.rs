//! Python's operators on arrays.
#![allow(
    unsafe_op_in_unsafe_fn,
    reason = "PyO3 writes such calls for the operators, and a macro makes them count as ours"
)]

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::array::Array;
use crate::elementwise::{Row, rows};
use crate::operand::Operand;
use crate::promotion::{is_same_kind, numpy_name};

#[inline]
fn binary(row: &Row, left: &Bound<'_, PyAny>, right: &Bound<'_, PyAny>) -> PyResult<Py<PyAny>> {
    row.binary(left, right)?.map_or_else(|| Ok(left.py().NotImplemented()), |result| result.into_py_any(left.py()))
}

/// A scalar is left as it is, and Python then binds the name to a new one.
fn in_place(row: &Row, this: &Bound<'_, Array>, other: &Bound<'_, PyAny>) -> PyResult<Py<PyAny>> {
    let (py, own) = (this.py(), this.get());
    let Some(result) = (if own.is_scalar { None } else { row.binary(this, other)? }) else {
        return Ok(py.NotImplemented());
    };
    let (layout, shape) = (own.layout(py), result.with_shape(py, <[usize]>::to_vec));
    if !is_same_kind(result.dtype, own.dtype) {
        let [from, to] = [result.dtype, own.dtype].map(numpy_name);
        return Err(PyTypeError::new_err(format!(
            "Cannot cast the output from {from} to {to} with casting rule 'same_kind'"
        )));
    } else if shape[..] != layout.shape[..] {
        return Err(PyValueError::new_err(format!(
            "a result of the shape {shape:?} doesn't fit an array of {:?}",
            layout.shape
        )));
    }
    let value = Operand::Array(result.value(py), result.dtype).into_type(own.dtype)?;
    drop(result);
    own.write(py, &layout, value).map(|()| this.clone().into_any().unbind())
}

/// Python's side gives the methods for writing in place their real names, since PyO3's can't return `NotImplemented`.
macro_rules! operators {
    ($($unary:ident $unary_row:ident),*; $($comparison:ident $comparison_row:ident),*; $($row:ident $plain:ident $reflected:ident $in_place:ident),*) => {
        #[pymethods]
        impl Array {
            $(fn $unary(this: &Bound<'_, Self>) -> PyResult<Self> {
                rows::$unary_row.unary(Operand::of(this), this.get().device.clone())
            })*

            $(fn $comparison(this: &Bound<'_, Self>, other: &Bound<'_, PyAny>) -> PyResult<Py<PyAny>> {
                binary(rows::$comparison_row, this, other)
            })*

            $(
                fn $plain(this: &Bound<'_, Self>, other: &Bound<'_, PyAny>) -> PyResult<Py<PyAny>> {
                    binary(rows::$row, this, other)
                }

                fn $reflected(this: &Bound<'_, Self>, other: &Bound<'_, PyAny>) -> PyResult<Py<PyAny>> {
                    binary(rows::$row, other, this)
                }

                fn $in_place(this: &Bound<'_, Self>, other: &Bound<'_, PyAny>) -> PyResult<Py<PyAny>> {
                    in_place(rows::$row, this, other)
                }
            )*

            fn __pow__(this: &Bound<'_, Self>, other: &Bound<'_, PyAny>, modulus: Option<Py<PyAny>>) -> PyResult<Py<PyAny>> {
                if modulus.is_some() { Ok(this.py().NotImplemented()) } else { binary(rows::power, this, other) }
            }

            fn __rpow__(this: &Bound<'_, Self>, other: &Bound<'_, PyAny>, modulus: Option<Py<PyAny>>) -> PyResult<Py<PyAny>> {
                if modulus.is_some() { Ok(this.py().NotImplemented()) } else { binary(rows::power, other, this) }
            }

            fn _ipow(this: &Bound<'_, Self>, other: &Bound<'_, PyAny>) -> PyResult<Py<PyAny>> {
                in_place(rows::power, this, other)
            }
        }
    };
}

operators! {
    __neg__ negative, __pos__ positive, __abs__ absolute, __invert__ invert;
    __eq__ equal, __ne__ not_equal, __lt__ less, __le__ less_equal, __gt__ greater, __ge__ greater_equal;
    add __add__ __radd__ _iadd,
    subtract __sub__ __rsub__ _isub,
    multiply __mul__ __rmul__ _imul,
    divide __truediv__ __rtruediv__ _itruediv,
    floor_divide __floordiv__ __rfloordiv__ _ifloordiv,
    remainder __mod__ __rmod__ _imod,
    bitwise_and __and__ __rand__ _iand,
    bitwise_or __or__ __ror__ _ior,
    bitwise_xor __xor__ __rxor__ _ixor,
    left_shift __lshift__ __rlshift__ _ilshift,
    right_shift __rshift__ __rrshift__ _irshift
}
