//! The Rust types that arrays hold, and the traits that group them. All are sealed.

use std::fmt::{Debug, Display};

use half::{bf16, f16};
use num_complex::Complex;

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

/// A type that an [`Array`](crate::Array) can hold: `bool`, the integers of 8 to 64 bits, [`f16`](struct@f16), [`bf16`],
/// `f32`, `f64`, and [`Complex`] of the last two.
pub trait Element: sealed::Element + Operand<Self> + PartialEq + Default + Debug + Display + Send + Sync {
    /// This type, as a value.
    const DTYPE: DType;

    /// The type of sums and products: 64 bits wide for integers and `bool`, and otherwise the type itself.
    type Sum: Numeric;

    /// The type of a complex number's parts, and any other type itself.
    type Real: Ordered;
}

/// Any element but a complex one: what can be compared and sorted, and what kernels take.
pub trait Ordered: Element<Real = Self> + kernel::Scalar<Stored = Self> {}

/// An integer, a float or a complex number: what arrays add and multiply.
pub trait Numeric: Element {}

/// A float or a complex number: what `exp`, `sqrt` and their kin take.
pub trait Inexact: Numeric + Element<Sum = Self> {}

/// An integer or a float. Like the traits below, it brings the operators and [methods](mod@kernel) that kernels use.
pub trait Number: Numeric + Ordered + NumberArithmetic + Extremes {}

/// An integer or `bool`: what the bit operators take.
pub trait Bits: Ordered {}

/// An integer of 8 to 64 bits.
pub trait Integer: Number + Bits + IntegerArithmetic {}

/// [`f16`](struct@f16), [`bf16`], `f32` or `f64`.
pub trait Float: Number + Inexact + FloatArithmetic {}

macro_rules! numbers {
    ($($ty:ty, $dtype:ident, $sum:ty, $real:ty, $bits:expr => $($kind:ident),+;)*) => {$(
        impl sealed::Element for $ty {
            #[inline]
            fn scalar(self) -> Scalar {
                let [bits, imaginary] = $bits(self);
                Scalar { dtype: DType::$dtype, bits, imaginary }
            }

            fn fill(elements: &mut [Self], fill: impl FnOnce(&mut [u8]) -> crate::Result<()>) -> crate::Result<()> {
                fill(bytemuck::cast_slice_mut(elements))
            }
        }

        impl Element for $ty {
            const DTYPE: DType = DType::$dtype;
            type Sum = $sum;
            type Real = $real;
        }

        impl Numeric for $ty {}
        $(impl $kind for $ty {})+
    )*};
}

fn unsigned(value: impl Into<u64>) -> [u64; 2] {
    [value.into(), 0]
}

fn narrow_float(value: impl Into<f32>) -> [u64; 2] {
    unsigned(value.into().to_bits())
}

fn narrow_signed(value: impl Into<i32>) -> [u64; 2] {
    unsigned(value.into().cast_unsigned())
}

numbers! {
    i8, I8, i64, Self, narrow_signed => Ordered, Number, Integer, Bits;
    i16, I16, i64, Self, narrow_signed => Ordered, Number, Integer, Bits;
    i32, I32, i64, Self, narrow_signed => Ordered, Number, Integer, Bits;
    i64, I64, i64, Self, |x: i64| unsigned(x.cast_unsigned()) => Ordered, Number, Integer, Bits;
    u8, U8, u64, Self, unsigned => Ordered, Number, Integer, Bits;
    u16, U16, u64, Self, unsigned => Ordered, Number, Integer, Bits;
    u32, U32, u64, Self, unsigned => Ordered, Number, Integer, Bits;
    u64, U64, u64, Self, unsigned => Ordered, Number, Integer, Bits;
    f16, F16, Self, Self, narrow_float => Ordered, Number, Inexact, Float;
    bf16, BF16, Self, Self, narrow_float => Ordered, Number, Inexact, Float;
    f32, F32, Self, Self, narrow_float => Ordered, Number, Inexact, Float;
    f64, F64, Self, Self, |x: f64| unsigned(x.to_bits()) => Ordered, Number, Inexact, Float;
    Complex<f32>, ComplexF32, Self, f32, |z: Self| [z.re, z.im].map(|x| x.to_bits().into()) => Inexact;
    Complex<f64>, ComplexF64, Self, f64, |z: Self| [z.re, z.im].map(f64::to_bits) => Inexact;
}

impl sealed::Element for bool {
    fn scalar(self) -> Scalar {
        Scalar::new(DType::Bool, self.into())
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
    type Real = Self;
}

impl Ordered for bool {}
impl Bits for bool {}

/// Evaluates `$body` with `$t` as the Rust type of `$dtype`.
macro_rules! with_element {
    ($dtype:expr, $t:ident => $body:expr) => {
        $crate::element::with_element!($dtype, $t => $body;
            Bool bool, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64, F16 $crate::f16, BF16 $crate::bf16,
            F32 f32, F64 f64, ComplexF32 $crate::Complex<f32>, ComplexF64 $crate::Complex<f64>)
    };
    ($dtype:expr, $t:ident => $body:expr; $($variant:ident $ty:ty),*) => {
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
