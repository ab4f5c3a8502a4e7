//! The types of array elements, and the fewer types that kernels compute in.

use std::fmt;

/// The type of an array's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// `bool`, stored as one byte.
    Bool,
    /// `i8`
    I8,
    /// `i16`
    I16,
    /// `i32`
    I32,
    /// `i64`
    I64,
    /// `u8`
    U8,
    /// `u16`
    U16,
    /// `u32`
    U32,
    /// `u64`
    U64,
    /// [`half::f16`](https://docs.rs/half), IEEE 754's binary16.
    F16,
    /// [`half::bf16`](https://docs.rs/half), the upper half of an `f32`.
    BF16,
    /// `f32`
    F32,
    /// `f64`
    F64,
    /// `Complex<f32>`, which NumPy calls `complex64`.
    ComplexF32,
    /// `Complex<f64>`, which NumPy calls `complex128`.
    ComplexF64,
}

impl DType {
    /// Every element type.
    pub const ALL: &[DType] = {
        use DType::*;
        &[Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64, ComplexF32, ComplexF64]
    };

    /// The types that a finished kernel's memories have.
    #[doc(hidden)]
    pub const NATIVE: &[DType] = {
        use DType::*;
        &[Bool, I8, I16, I32, I64, U8, U16, U32, U64, F32, F64]
    };

    /// The bytes that one element takes in memory.
    pub const fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 | Self::ComplexF32 => 8,
            Self::ComplexF64 => 16,
        }
    }

    /// The type's name in Rust.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::I8 => "i8",
            Self::I16 => "i16",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::U8 => "u8",
            Self::U16 => "u16",
            Self::U32 => "u32",
            Self::U64 => "u64",
            Self::F16 => "f16",
            Self::BF16 => "bf16",
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::ComplexF32 => "Complex<f32>",
            Self::ComplexF64 => "Complex<f64>",
        }
    }

    /// Whether this is a real floating-point type.
    pub const fn is_float(self) -> bool {
        Type::of(self).is_float() && !self.is_complex()
    }

    /// Whether this is `f16` or `bf16`.
    #[doc(hidden)]
    pub const fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::BF16)
    }

    /// Whether this is a complex type.
    pub const fn is_complex(self) -> bool {
        matches!(self, Self::ComplexF32 | Self::ComplexF64)
    }

    /// The type of a complex number's parts, and any other type itself.
    pub const fn real(self) -> Self {
        if self.is_complex() { Type::of(self).dtype() } else { self }
    }

    /// The real numbers in one element.
    #[doc(hidden)]
    pub const fn parts(self) -> usize {
        if self.is_complex() { 2 } else { 1 }
    }

    /// Whether this is an integer type, signed or not.
    pub const fn is_integer(self) -> bool {
        Type::of(self).is_integer()
    }

    /// Whether this is a signed integer type.
    pub const fn is_signed(self) -> bool {
        Type::of(self).is_signed()
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The type of a value in a kernel. Narrow integers and floats exist only in memory: a load extends them to 32 bits.
/// A complex number is two values.
///
/// Wherever a value is held as a `u64` (constants, arguments, tables), its bits are the low ones, the rest are zero,
/// and a `Bool` is 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names are Rust's")]
pub enum Type {
    Bool,
    I32,
    I64,
    U32,
    U64,
    F32,
    F64,
}

impl Type {
    /// The type in which elements of `dtype` are computed.
    pub const fn of(dtype: DType) -> Self {
        match dtype {
            DType::Bool => Self::Bool,
            DType::I8 | DType::I16 | DType::I32 => Self::I32,
            DType::U8 | DType::U16 | DType::U32 => Self::U32,
            DType::I64 => Self::I64,
            DType::U64 => Self::U64,
            DType::F16 | DType::BF16 | DType::F32 | DType::ComplexF32 => Self::F32,
            DType::F64 | DType::ComplexF64 => Self::F64,
        }
    }

    /// The element type that holds every value of this type.
    pub const fn dtype(self) -> DType {
        match self {
            Self::Bool => DType::Bool,
            Self::I32 => DType::I32,
            Self::I64 => DType::I64,
            Self::U32 => DType::U32,
            Self::U64 => DType::U64,
            Self::F32 => DType::F32,
            Self::F64 => DType::F64,
        }
    }

    /// The width in bits: 1, 32 or 64.
    pub const fn bits(self) -> u32 {
        match self {
            Self::Bool => 1,
            Self::I32 | Self::U32 | Self::F32 => 32,
            Self::I64 | Self::U64 | Self::F64 => 64,
        }
    }

    /// A mask of the low [`bits`](Self::bits).
    pub const fn ones(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// The unsigned integer type of the same width; 32 bits for `Bool`.
    pub const fn unsigned(self) -> Self {
        if self.bits() == 64 { Self::U64 } else { Self::U32 }
    }

    /// The signed integer type of the same width; 32 bits for `Bool`.
    pub const fn signed(self) -> Self {
        if self.bits() == 64 { Self::I64 } else { Self::I32 }
    }

    /// Whether this is `F32` or `F64`.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// Whether this is one of the four integer types.
    pub const fn is_integer(self) -> bool {
        matches!(self, Self::I32 | Self::I64 | Self::U32 | Self::U64)
    }

    /// Whether this is `I32` or `I64`.
    pub const fn is_signed(self) -> bool {
        matches!(self, Self::I32 | Self::I64)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.dtype().fmt(f)
    }
}
