//! NumPy 2's promotion of types, which agrees with the array API standard wherever that has a rule.

use frit::DType::{self, *};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// Python's side knows a type by its place in `DType::ALL`.
pub fn of_code(code: usize) -> PyResult<DType> {
    DType::ALL.get(code).copied().ok_or_else(|| PyValueError::new_err("no type has this number"))
}

pub fn numpy_name(dtype: DType) -> String {
    let family = match dtype {
        Bool => return "bool".into(),
        BF16 => "bfloat",
        _ if dtype.is_complex() => "complex",
        _ if dtype.is_float() => "float",
        _ if dtype.is_signed() => "int",
        _ => "uint",
    };
    format!("{family}{}", 8 * dtype.size())
}

/// 0 for `bool`, and then integers, floats and complex numbers.
#[inline]
pub fn kind(dtype: DType) -> u8 {
    u8::from(dtype.is_integer()) + 2 * u8::from(dtype.is_float()) + 3 * u8::from(dtype.is_complex())
}

/// The smallest float type for an integer type's values, and any other type itself.
#[inline]
pub fn inexact(dtype: DType) -> DType {
    match dtype {
        Bool | I8 | U8 => F16,
        I16 | U16 => F32,
        I32 | U32 | I64 | U64 => F64,
        _ => dtype,
    }
}

#[inline]
pub fn promoted(a: DType, b: DType) -> DType {
    let (low, high) = if (kind(a), a.size()) <= (kind(b), b.size()) { (a, b) } else { (b, a) };
    match (low, high) {
        _ if low == high || low == Bool => high,
        _ if high.is_integer()
            && (low.is_signed() == high.is_signed() || high.is_signed() && low.size() < high.size()) =>
        {
            high
        }
        (U8, I8) | (I8, U8) => I16,
        (_, U16) | (U16, I16) => I32,
        (_, U32) | (U32, I32) => I64,
        _ if high.is_integer() => F64,
        (F16, BF16) | (BF16, F16) => F32,
        _ if inexact(low).size() <= high.real().size() => high,
        (_, ComplexF32) => ComplexF64,
        _ => inexact(low),
    }
}

/// The type for an array's elements with a Python scalar, whose own type is the widest of its kind.
#[inline]
pub fn with_weak(strong: DType, weak: DType) -> DType {
    match strong {
        _ if kind(strong) >= kind(weak) => strong,
        F16 | BF16 | F32 => ComplexF32,
        _ => weak,
    }
}

/// Whether an operation in place may narrow its result to a type.
pub fn is_same_kind(from: DType, to: DType) -> bool {
    kind(from) <= kind(to) && !(from.is_signed() && to.is_integer() && !to.is_signed())
}
