//! Arithmetic on single elements without a kernel. The results have the bits that a kernel would give.

use frit_fusion::ElementOp;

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
        let [real, imaginary] = match self.dtype {
            DType::F16 => [crate::f16::from_f64(self.as_float()).to_bits().into(), 0],
            DType::BF16 => [self.bits >> 16, 0],
            _ => [self.bits, self.imaginary],
        };
        let bits = u128::from(real) | u128::from(imaginary) << (4 * size_of::<T>());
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

    /// An operation on elements of one type that it accepts, unless it takes a kernel.
    pub fn apply(op: ElementOp, operands: &[Self]) -> Option<Self> {
        let (&x, &y) = operands.first().zip(operands.last())?;
        if operands.len() != op.operand_count() || x.dtype != y.dtype {
            return None;
        }
        match x.dtype {
            dtype if dtype.is_complex() || op.result_type(dtype).is_err() => None,
            dtype if dtype.is_float() => {
                compared(op, x.as_float(), y.as_float()).or_else(|| of_floats(op, dtype, x.as_float(), y.as_float()))
            }
            dtype => compared(op, x.as_integer(), y.as_integer())
                .or_else(|| of_integers(op, dtype, x.as_integer(), y.as_integer())),
        }
    }
}

fn compared<T: PartialOrd>(op: ElementOp, x: T, y: T) -> Option<Scalar> {
    Some(Scalar::of(match op {
        ElementOp::Eq => x == y,
        ElementOp::Ne => x != y,
        ElementOp::Lt => x < y,
        ElementOp::Le => x <= y,
        ElementOp::Gt => x > y,
        ElementOp::Ge => x >= y,
        _ => return None,
    }))
}

fn of_integers(op: ElementOp, dtype: DType, x: i128, y: i128) -> Option<Scalar> {
    use ElementOp::*;
    let is_shift = (0..8 * dtype.size() as i128).contains(&y);
    let exact = match op {
        Cast => x,
        Neg => -x,
        Abs => x.abs(),
        Sign => x.signum(),
        Add => x + y,
        Sub => x - y,
        Mul => x.wrapping_mul(y),
        Rem | FloorDiv | FloorRem if y == 0 => 0,
        Rem => x % y,
        FloorDiv => (x * y.signum()).div_euclid(y.abs()),
        FloorRem => (x % y + y) % y,
        Pow => x.wrapping_pow(y.try_into().ok()?),
        Minimum => x.min(y),
        Maximum => x.max(y),
        Not if dtype == DType::Bool => 1 - x,
        Not => !x,
        And => x & y,
        Or => x | y,
        Xor => x ^ y,
        Shl if is_shift => x << y,
        Shl => 0,
        Shr => x >> if is_shift { y } else { 127 },
        _ => return None,
    };
    Some(Scalar::of_integer(dtype, exact))
}

/// An `f64` has more than twice the digits of the other types, so these round as if once.
fn of_floats(op: ElementOp, dtype: DType, x: f64, y: f64) -> Option<Scalar> {
    use ElementOp::*;
    let is_rounded_up = || x % y != 0.0 && (x % y < 0.0) != (y < 0.0);
    let rounded = |step: f64| if dtype == DType::F64 { step } else { (step as f32).into() };
    let value = match op {
        IsNan => return Some(x.is_nan().scalar()),
        IsFinite => return Some(x.is_finite().scalar()),
        IsInfinite => return Some(x.is_infinite().scalar()),
        Cast => x,
        Neg => -x,
        Abs => x.abs(),
        Add => x + y,
        Sub => x - y,
        Mul => x * y,
        Div => x / y,
        Sqrt => x.sqrt(),
        Floor => x.floor(),
        Ceil => x.ceil(),
        Trunc => x.trunc(),
        Round => x.round_ties_even(),
        Rem => x % y,
        FloorRem => rounded(x % y + if is_rounded_up() { y } else { 0.0 }).copysign(y),
        FloorDiv if y == 0.0 => x / y,
        FloorDiv => {
            let near = rounded(rounded(rounded(x - x % y) / y) - f64::from(is_rounded_up()));
            if near == 0.0 {
                0f64.copysign(x / y)
            } else {
                rounded(near.floor() + f64::from(near - near.floor() > 0.5))
            }
        }
        Minimum | Maximum if x.is_nan() || y.is_nan() => f64::NAN,
        Minimum => std::cmp::min_by(x, y, f64::total_cmp),
        Maximum => std::cmp::max_by(x, y, f64::total_cmp),
        _ => return None,
    };
    Some(Scalar::float(dtype, value))
}
