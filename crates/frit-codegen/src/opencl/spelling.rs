//! OpenCL C's names for types, and its spelling of constants and of changes of type.

use std::fmt::Display;

use frit_ir::{DType, Type};

/// The type of a variable.
pub(super) fn of(ty: Type) -> &'static str {
    if ty == Type::Bool { "bool" } else { element(ty.dtype()) }
}

/// The type in memory.
pub(super) fn element(dtype: DType) -> &'static str {
    match dtype {
        DType::I8 => "char",
        DType::U8 | DType::Bool => "uchar",
        DType::I16 => "short",
        DType::U16 => "ushort",
        DType::I32 => "int",
        DType::U32 => "uint",
        DType::I64 => "long",
        DType::U64 => "ulong",
        DType::F32 => "float",
        DType::F64 => "double",
        _ => unreachable!("{dtype} is not a type of the IR"),
    }
}

/// An unsigned literal as wide as `ty`.
pub(super) fn bits(ty: Type, bits: u64) -> String {
    format!("{bits:#x}{}", if ty.bits() == 64 { "ul" } else { "u" })
}

/// The value of type `ty` whose bits are those of an expression of the same width.
pub(super) fn reinterpret(ty: Type, expression: impl Display) -> String {
    match ty {
        Type::Bool => format!("({expression} != 0)"),
        _ => format!("as_{}({expression})", of(ty)),
    }
}

pub(super) fn constant(ty: Type, value: u64) -> String {
    reinterpret(ty, bits(ty, value))
}

/// The bits of an expression of type `ty`, as an unsigned integer.
pub(super) fn unsigned(ty: Type, expression: impl Display) -> String {
    reinterpret(ty.unsigned(), expression)
}
