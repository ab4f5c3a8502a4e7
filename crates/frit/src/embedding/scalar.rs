//! Conversions of single elements. The results have the bits that a kernel would give.

use super::Scalar;
use crate::element::sealed::Element as _;
use crate::{DType, Element};

impl Scalar {
    #[inline]
    pub fn of(element: impl Element) -> Self {
        element.scalar()
    }

    /// The element, whose type is `T`.
    pub(super) fn element<T: Element>(self) -> T {
        let bits = self.to_bits();
        let mut element = [T::default()];
        let copy = |bytes: &mut [u8]| {
            bytes.copy_from_slice(&bits.to_le_bytes()[..size_of::<T>()]);
            Ok(())
        };
        T::fill(&mut element, copy).map(|()| element[0]).expect("a copy can't fail")
    }

    /// An integer, converted as by [`cast`](Self::cast).
    #[inline]
    pub fn of_integer(dtype: DType, value: i128) -> Self {
        use crate::kernel::scalar::Convert;
        let real = crate::element::with_element!(dtype.real(), T => T::of_integer(value).scalar(); Bool bool, I8 i8, I16 i16,
            I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64, F16 crate::f16, BF16 crate::bf16, F32 f32, F64 f64);
        Self { dtype, ..real }
    }

    /// Converts as an array's `cast` does.
    #[inline]
    pub fn cast(self, dtype: DType) -> Self {
        if self.dtype == dtype {
            return self;
        } else if !self.dtype.real().is_float() {
            return Self::of_integer(dtype, self.as_integer());
        }
        let [real, imaginary] = self.parts().map(Self::as_float);
        match dtype {
            DType::Bool => (real != 0.0 || imaginary != 0.0).scalar(),
            _ if dtype.is_complex() => {
                Self { imaginary: Self::float(dtype, imaginary).bits, ..Self::float(dtype, real) }
            }
            _ if dtype.is_float() => Self::float(dtype, real),
            _ => {
                let count = 1i128 << (8 * dtype.size());
                let least = if dtype.is_signed() { -count / 2 } else { 0 };
                Self::of_integer(dtype, (real as i128).clamp(least, least + count - 1))
            }
        }
    }
}
