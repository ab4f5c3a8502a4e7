//! The Rust types that arrays hold, and the traits that group them. All are sealed.

use std::fmt::Display;

use crate::kernel::scalar::{Extremes, FloatArithmetic, IntegerArithmetic, NumberArithmetic};
use crate::operand::Scalar;
use crate::{DType, Operand, kernel};

pub(crate) mod sealed {
    /// What frit needs of an element, and users don't.
    pub trait Element: bytemuck::NoUninit + bytemuck::Zeroable {
        /// The element, for an array whose type is known at run time.
        fn scalar(self) -> super::Scalar;
        /// Lets `fill` write the elements' bytes.
        fn fill(elements: &mut [Self], fill: impl FnOnce(&mut [u8]) -> crate::Result<()>) -> crate::Result<()>;
    }
}

/// A type that an [`Array`](crate::Array) can hold: `bool`, the integers of 8 to 64 bits, `f32` and `f64`.
pub trait Element:
    sealed::Element + kernel::Scalar<Stored = Self> + Operand<Self> + Default + Display + Send + Sync
{
    /// This type, as a value.
    const DTYPE: DType;
    /// The type of sums and products: 64 bits wide for integers and `bool`, and the type itself for floats.
    type Sum: Number;
}

/// An integer or a float. Like the traits below, it brings the operators and [methods](mod@kernel) that kernels use.
pub trait Number: Element + NumberArithmetic + Extremes {}

/// An integer or `bool`: what the bit operators take.
pub trait Bits: Element {}

/// An integer of 8 to 64 bits.
pub trait Integer: Number + Bits + IntegerArithmetic {}

/// `f32` or `f64`.
pub trait Float: Number + Element<Sum = Self> + FloatArithmetic {}

macro_rules! numbers {
    ($($ty:ident $dtype:ident $sum:ident $bits:expr => $($kind:ident),+;)*) => {$(
        impl sealed::Element for $ty {
            #[inline]
            fn scalar(self) -> Scalar {
                Scalar { dtype: DType::$dtype, bits: $bits(self) }
            }

            fn fill(elements: &mut [Self], fill: impl FnOnce(&mut [u8]) -> crate::Result<()>) -> crate::Result<()> {
                fill(bytemuck::cast_slice_mut(elements))
            }
        }

        impl Element for $ty {
            const DTYPE: DType = DType::$dtype;
            type Sum = $sum;
        }

        impl Number for $ty {}
        $(impl $kind for $ty {})+
    )*};
}

fn narrow_signed(value: impl Into<i32>) -> u64 {
    value.into().cast_unsigned().into()
}

numbers! {
    i8 I8 i64 narrow_signed => Integer, Bits;
    i16 I16 i64 narrow_signed => Integer, Bits;
    i32 I32 i64 narrow_signed => Integer, Bits;
    i64 I64 i64 i64::cast_unsigned => Integer, Bits;
    u8 U8 u64 u64::from => Integer, Bits;
    u16 U16 u64 u64::from => Integer, Bits;
    u32 U32 u64 u64::from => Integer, Bits;
    u64 U64 u64 u64::from => Integer, Bits;
    f32 F32 f32 |x: f32| u64::from(x.to_bits()) => Float;
    f64 F64 f64 f64::to_bits => Float;
}

impl sealed::Element for bool {
    fn scalar(self) -> Scalar {
        Scalar { dtype: DType::Bool, bits: self.into() }
    }

    fn fill(elements: &mut [Self], fill: impl FnOnce(&mut [u8]) -> crate::Result<()>) -> crate::Result<()> {
        let mut bytes = vec![0; elements.len()];
        fill(&mut bytes)?;
        elements.iter_mut().zip(bytes).for_each(|(element, byte)| *element = byte != 0);
        Ok(())
    }
}

impl Element for bool {
    const DTYPE: DType = DType::Bool;
    type Sum = i64;
}

impl Bits for bool {}

/// Evaluates `$body` with `$t` as the Rust type of `$dtype`.
macro_rules! with_element {
    ($dtype:expr, $t:ident => $body:expr) => {
        $crate::element::with_element!($dtype, $t => $body;
            Bool bool, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64, F32 f32, F64 f64)
    };
    ($dtype:expr, $t:ident => $body:expr; $($variant:ident $ty:ident),*) => {
        match $dtype {
            $($crate::DType::$variant => {
                type $t = $ty;
                $body
            })*
            other => unreachable!("no array holds {other}"),
        }
    };
}
pub(crate) use with_element;
