//! What the primitives compute, on lanes of bits. The interpreter and the builder's constant folding share it.
//!
//! Each function picks the operation and the type once, and then loops over the lanes.

use half::f16;

use crate::{Approximate, Binary, Compare, Expr, Type, Unary, Value};

/// A Rust type that stands for a [`Type`], held in the low bits of a `u64`.
trait Lane: Copy + PartialOrd {
    fn unpack(bits: u64) -> Self;
    fn pack(self) -> u64;
}

macro_rules! lanes {
    ($($ty:ty: $unpack:expr, $pack:expr;)*) => {$(
        impl Lane for $ty {
            fn unpack(bits: u64) -> Self {
                $unpack(bits)
            }
            fn pack(self) -> u64 {
                $pack(self)
            }
        }
    )*};
}

lanes! {
    bool: |bits| bits != 0, u64::from;
    i32: |bits| bits as i32, |x| u64::from(x as u32);
    u32: |bits| bits as u32, u64::from;
    i64: u64::cast_signed, i64::cast_unsigned;
    u64: u64::from, u64::from;
    f32: |bits| f32::from_bits(bits as u32), |x: f32| u64::from(x.to_bits());
    f64: f64::from_bits, f64::to_bits;
}

/// Runs the first body for an integer type, or the second for a float, with `$t` as the Rust type.
macro_rules! by_type {
    ($ty:expr, $t:ident, $integer:expr, $float:expr) => {
        match $ty {
            Type::I32 => by_type!(@ $t = i32, $integer),
            Type::I64 => by_type!(@ $t = i64, $integer),
            Type::U32 | Type::Bool => by_type!(@ $t = u32, $integer),
            Type::U64 => by_type!(@ $t = u64, $integer),
            Type::F32 => by_type!(@ $t = f32, $float),
            Type::F64 => by_type!(@ $t = f64, $float),
        }
    };
    ($ty:expr, $t:ident, $any:expr) => {
        by_type!($ty, $t, $any, $any)
    };
    (@ $t:ident = $rust:ty, $body:expr) => {{
        type $t = $rust;
        $body
    }};
}

fn map<T: Lane, R: Lane>(out: &mut [u64], a: &[u64], f: impl Fn(T) -> R) {
    for (out, &a) in out.iter_mut().zip(a) {
        *out = f(T::unpack(a)).pack();
    }
}

fn zip<T: Lane, R: Lane>(out: &mut [u64], a: &[u64], b: &[u64], f: impl Fn(T, T) -> R) {
    for ((out, &a), &b) in out.iter_mut().zip(a).zip(b) {
        *out = f(T::unpack(a), T::unpack(b)).pack();
    }
}

fn ill_typed(op: impl std::fmt::Debug, ty: Type) -> ! {
    panic!("{op:?} is not defined on {ty}")
}

pub(crate) fn unary(op: Unary, ty: Type, out: &mut [u64], a: &[u64]) {
    by_type!(
        ty,
        T,
        match op {
            Unary::Neg => map(out, a, T::wrapping_neg),
            Unary::Not => map(out, a, |x: u64| x ^ ty.ones()),
            Unary::CountOnes => map(out, a, |x: u64| u64::from(x.count_ones())),
            _ => ill_typed(op, ty),
        },
        match op {
            Unary::Neg => map(out, a, |x: T| -x),
            Unary::Abs => map(out, a, T::abs),
            Unary::Sqrt => map(out, a, T::sqrt),
            Unary::Floor => map(out, a, T::floor),
            Unary::Ceil => map(out, a, T::ceil),
            Unary::Trunc => map(out, a, T::trunc),
            Unary::Round => map(out, a, T::round_ties_even),
            Unary::Not | Unary::CountOnes => ill_typed(op, ty),
        }
    )
}

/// As precisely as the standard library computes it.
pub(crate) fn approximate(op: Approximate, out: &mut [u64], a: &[u64]) {
    let function: fn(f32) -> f32 = match op {
        Approximate::Rsqrt => |x| x.sqrt().recip(),
        Approximate::Recip => f32::recip,
        Approximate::Sqrt => f32::sqrt,
        Approximate::Exp2 => f32::exp2,
        Approximate::Log2 => f32::log2,
        Approximate::Sin => f32::sin,
        Approximate::Cos => f32::cos,
    };
    map(out, a, function);
}

pub(crate) fn binary(op: Binary, ty: Type, out: &mut [u64], a: &[u64], b: &[u64]) {
    by_type!(
        ty,
        T,
        match op {
            Binary::Add => zip(out, a, b, T::wrapping_add),
            Binary::Sub => zip(out, a, b, T::wrapping_sub),
            Binary::Mul => zip(out, a, b, T::wrapping_mul),
            Binary::MulHigh => zip(out, a, b, |x: u64, y| ((u128::from(x) * u128::from(y)) >> T::BITS) as u64),
            Binary::Div => zip(out, a, b, |x: T, y| x.checked_div(y).unwrap_or(T::MAX)),
            Binary::Min => zip(out, a, b, <T as Ord>::min),
            Binary::Max => zip(out, a, b, <T as Ord>::max),
            Binary::And => zip(out, a, b, |x: T, y| x & y),
            Binary::Or => zip(out, a, b, |x: T, y| x | y),
            Binary::Xor => zip(out, a, b, |x: T, y| x ^ y),
            Binary::Shl => zip(out, a, b, |x: T, y| x.wrapping_shl(y.pack() as u32)),
            Binary::Shr => zip(out, a, b, |x: T, y| x.wrapping_shr(y.pack() as u32)),
        },
        {
            let pick = |x: T, y: T, first| match x.is_nan() || y.is_nan() {
                true => T::NAN,
                false if x.total_cmp(&y) == first => x,
                false => y,
            };
            match op {
                Binary::Add => zip(out, a, b, |x: T, y| x + y),
                Binary::Sub => zip(out, a, b, |x: T, y| x - y),
                Binary::Mul => zip(out, a, b, |x: T, y| x * y),
                Binary::Div => zip(out, a, b, |x: T, y| x / y),
                Binary::Min => zip(out, a, b, |x, y| pick(x, y, std::cmp::Ordering::Less)),
                Binary::Max => zip(out, a, b, |x, y| pick(x, y, std::cmp::Ordering::Greater)),
                _ => ill_typed(op, ty),
            }
        }
    )
}

/// `ty` is the operands' type.
pub(crate) fn compare(op: Compare, ty: Type, out: &mut [u64], a: &[u64], b: &[u64]) {
    by_type!(
        ty,
        T,
        match op {
            Compare::Eq => zip(out, a, b, |x: T, y| x == y),
            Compare::Ne => zip(out, a, b, |x: T, y| x != y),
            Compare::Lt => zip(out, a, b, |x: T, y| x < y),
            Compare::Le => zip(out, a, b, |x: T, y| x <= y),
        }
    )
}

pub(crate) fn mul_add(ty: Type, out: &mut [u64], a: &[u64], b: &[u64], c: &[u64]) {
    let lanes = out.iter_mut().zip(a).zip(b).zip(c);
    match ty {
        Type::F32 => {
            lanes.for_each(|(((out, &a), &b), &c)| *out = f32::unpack(a).mul_add(f32::unpack(b), f32::unpack(c)).pack())
        }
        Type::F64 => {
            lanes.for_each(|(((out, &a), &b), &c)| *out = f64::unpack(a).mul_add(f64::unpack(b), f64::unpack(c)).pack())
        }
        _ => ill_typed("MulAdd", ty),
    }
}

#[allow(clippy::unnecessary_cast, reason = "every pair of types is spelled out, the equal ones too")]
pub(crate) fn convert(from: Type, to: Type, out: &mut [u64], a: &[u64]) {
    by_type!(from, S, by_type!(to, T, map(out, a, |x: S| x as T)))
}

pub(crate) fn from_half(out: &mut [u64], a: &[u64]) {
    map(out, a, |bits: u32| f16::from_bits(bits as u16).to_f32());
}

pub(crate) fn to_half(out: &mut [u64], a: &[u64]) {
    map(out, a, |x: f32| u32::from(f16::from_f32(x).to_bits()));
}

/// The bits of an exact operation's result, if those of its operands are known.
pub(crate) fn evaluate(
    ty: Type,
    expr: Expr,
    type_of: impl Fn(Value) -> Type,
    bits: impl Fn(Value) -> Option<u64>,
) -> Option<u64> {
    let lane = |value| bits(value).map(|bits| [bits]);
    let mut out = [0];
    match expr {
        Expr::Unary(op, a) => unary(op, ty, &mut out, &lane(a)?),
        Expr::Binary(op, a, b) => binary(op, ty, &mut out, &lane(a)?, &lane(b)?),
        Expr::Compare(op, a, b) => compare(op, type_of(a), &mut out, &lane(a)?, &lane(b)?),
        Expr::MulAdd(a, b, c) => mul_add(ty, &mut out, &lane(a)?, &lane(b)?, &lane(c)?),
        Expr::Convert(a) => convert(type_of(a), ty, &mut out, &lane(a)?),
        Expr::Bitcast(a) => out = lane(a)?,
        Expr::FromHalf(a) => from_half(&mut out, &lane(a)?),
        Expr::ToHalf(a) => to_half(&mut out, &lane(a)?),
        _ => return None,
    }
    Some(out[0])
}
