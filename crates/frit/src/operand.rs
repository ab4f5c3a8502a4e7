//! What an operation takes as an operand: an array, a reference to one, or a scalar.

use std::sync::Arc;

use crate::element::sealed::Element as _;
use crate::error::{Call, refuse};
use crate::graph::Node;
use crate::kernel::scalar::Convert;
use crate::{AnyArray, Array, Complex, DType, Element, Inexact, Result, bf16, f16};

/// An element whose type is known at run time, with its bits as the IR holds them.
#[derive(Clone, Copy)]
pub struct Scalar {
    /// Its type. After a change to it the number is unspecified.
    pub dtype: DType,
    pub(crate) bits: u64,
    /// Unless these bits are 0, it takes a node to hold the number.
    pub(crate) imaginary: u64,
}

/// An operand of any type.
pub enum Argument {
    /// An array, which may be shared.
    Array(AnyArray),
    /// A scalar, which takes the arrays' type.
    Scalar(Scalar),
}

impl Argument {
    pub(crate) fn node(node: &Arc<Node>) -> Self {
        Self::Array(AnyArray(Ok(node.clone())))
    }
}

/// An operand for an [`Array<T>`]: an array of `T`, a reference to one, or a `T`. An `f64` serves any float or complex type,
/// so that `a * 0.5` compiles in generic code.
///
/// An `Operand<AnyArray>` is an [`AnyArray`], a reference to one, or any scalar, which takes the arrays' type: an
/// integer if it is in range, a float if that is a float or a complex type.
pub trait Operand<T> {
    #[doc(hidden)]
    fn into_argument(self) -> Argument;
}

macro_rules! operands {
    ($([$($generics:tt)*] $element:ty, $ty:ty: |$this:ident| $argument:expr;)*) => {$(
        impl<$($generics)*> Operand<$element> for $ty {
            #[inline]
            fn into_argument(self) -> Argument {
                let $this = self;
                $argument
            }
        }
    )*};
    ($($ty:ty),*) => {
        operands!($([] $ty, $ty: |scalar| Argument::Scalar(scalar.scalar());)*);
    };
}

operands!(bool, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, Complex<f32>, Complex<f64>);

operands! {
    [T: Element] T, Array<T>: |array| Argument::Array(array.into());
    [T: Element] T, &Array<T>: |array| array.as_any().operand();
    [T: Inexact] T, f64: |x| Argument::Scalar(Scalar::float(T::DTYPE, x));
    [] AnyArray, Argument: |argument| argument;
    [] AnyArray, AnyArray: |array| Argument::Array(array);
    [] AnyArray, &AnyArray: |array| array.operand();
    [T: Element] AnyArray, T: |scalar| Argument::Scalar(scalar.scalar());
}

impl Scalar {
    #[inline]
    pub(crate) fn new(dtype: DType, bits: u64) -> Self {
        Self { dtype, bits, imaginary: 0 }
    }

    /// The nearest number of a float or a complex type.
    #[inline]
    pub(crate) fn float(dtype: DType, value: f64) -> Self {
        let real = match dtype.real() {
            DType::F16 => f16::of_float(value).scalar(),
            DType::BF16 => bf16::of_float(value).scalar(),
            DType::F32 => (value as f32).scalar(),
            _ => value.scalar(),
        };
        Self { dtype, ..real }
    }

    /// The real and the imaginary part.
    pub fn parts(self) -> [Self; 2] {
        [self.bits, self.imaginary].map(|bits| Self::new(self.dtype.real(), bits))
    }

    /// The value of an integer or a `bool`.
    pub fn as_integer(self) -> i128 {
        match self.dtype {
            DType::I64 => self.bits.cast_signed().into(),
            _ if self.dtype.is_signed() => (self.bits as i32).into(),
            _ => self.bits.into(),
        }
    }

    /// The value, or its real part.
    pub fn as_float(self) -> f64 {
        match self.dtype.real() {
            DType::F16 | DType::BF16 | DType::F32 => f32::from_bits(self.bits as u32).into(),
            DType::F64 => f64::from_bits(self.bits),
            _ => self.as_integer() as f64,
        }
    }

    /// 0 or 1 in any type.
    pub(crate) fn zero_or_one(dtype: DType, one: bool) -> Self {
        if dtype.real().is_float() { Self::float(dtype, u8::from(one).into()) } else { Self::new(dtype, one.into()) }
    }

    /// The same number in another type, if it is one of that type's, or that type is a float.
    pub(crate) fn to(self, dtype: DType, call: Call) -> Result<Self> {
        if self.dtype == dtype {
            return Ok(self);
        } else if dtype.real().is_float() && self.dtype != DType::Bool && self.dtype.parts() <= dtype.parts() {
            let [real, imaginary] = self.parts().map(|part| Self::float(dtype, part.as_float()));
            return Ok(Self { imaginary: imaginary.bits, ..real });
        } else if !dtype.is_integer() || !self.dtype.is_integer() {
            refuse!(call, Type, "a scalar of {} doesn't go with an array of {dtype}", self.dtype);
        }
        let value = self.as_integer();
        let count = 1i128 << (8 * dtype.size());
        let least = if dtype.is_signed() { -count / 2 } else { 0 };
        if !(least..least + count).contains(&value) {
            refuse!(call, Type, "the scalar {value} is out of range for an array of {dtype}");
        }
        Ok(Self::new(dtype, value as u64 & frit_ir::Type::of(dtype).ones()))
    }
}
