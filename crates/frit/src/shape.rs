//! Shapes and indices as users write them, and NumPy's broadcasting.

use frit_fusion::Dims;

use crate::error::{Call, refuse};
use crate::{DType, Result};

/// The most axes that an array may have.
pub(crate) const MOST_AXES: usize = 32;
/// The most bytes that an array may have, stored or not. No machine addresses more, and indices can't overflow.
const MOST_BYTES: usize = 1 << (usize::BITS - 8);

pub(crate) mod sealed {
    pub trait Index: Copy {
        fn exact(self) -> i128;

        /// The value, or the nearest that fits.
        fn get(self) -> isize {
            self.exact().clamp(isize::MIN as i128, isize::MAX as i128) as isize
        }
    }

    pub trait Shape {
        fn extents(self) -> frit_fusion::Dims<isize>;
    }
}

/// An extent, an axis or a position: a `usize`, `isize`, `i32`, `i64`, `u32` or `u64`.
pub trait Index: sealed::Index {}

/// A list of extents or axes: one [`Index`], an array, slice or `Vec` of them, or a tuple of up to six of mixed types.
/// `()` is the shape with no axes.
pub trait Shape: sealed::Shape {}

impl<S: sealed::Shape> Shape for S {}

macro_rules! indices {
    ($($ty:ty),*) => {$(
        impl sealed::Index for $ty {
            fn exact(self) -> i128 {
                self as i128
            }
        }

        impl Index for $ty {}
    )*};
}

indices!(usize, isize, i32, i64, u32, u64);

impl<I: Index> sealed::Shape for I {
    fn extents(self) -> Dims<isize> {
        Dims::from_elem(self.get(), 1)
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $ty:ty),*) => {$(
        impl<I: Index, $($generics)*> sealed::Shape for $ty {
            fn extents(self) -> Dims<isize> {
                self.iter().map(|index| index.get()).collect()
            }
        }
    )*};
}

lists!([const N: usize] [I; N], [const N: usize] &[I; N], [] &[I], [] Vec<I>, [] &Vec<I>);

macro_rules! tuples {
    ($(($($index:ident $value:ident),*))*) => {$(
        impl<$($index: Index),*> sealed::Shape for ($($index,)*) {
            fn extents(self) -> Dims<isize> {
                let ($($value,)*) = self;
                Dims::from_slice(&[$($value.get()),*])
            }
        }
    )*};
}

tuples!(() (A a) (A a, B b) (A a, B b, C c) (A a, B b, C c, D d) (A a, B b, C c, D d, E e) (A a, B b, C c, D d, E e, F f));

/// A shape as given, if an array can have it.
pub(crate) fn checked(extents: &[isize], dtype: DType, call: Call) -> Result<Dims> {
    let Ok(shape) = extents.iter().map(|&extent| usize::try_from(extent)).collect::<Result<Dims, _>>() else {
        refuse!(call, Shape, "the shape {extents:?} has a negative extent");
    };
    check_size(&shape, dtype, call).map(|()| shape)
}

pub(crate) fn check_size(shape: &[usize], dtype: DType, call: Call) -> Result<()> {
    if shape.len() > MOST_AXES {
        refuse!(call, Size, "an array may have {MOST_AXES} axes, not {}", shape.len());
    }
    let bytes = shape.iter().try_fold(dtype.size(), |bytes, &extent| bytes.checked_mul(extent.max(1)));
    if bytes.is_none_or(|bytes| bytes > MOST_BYTES) {
        refuse!(call, Size, "an array of {dtype} with shape {shape:?} is too large: it passes {MOST_BYTES} bytes");
    }
    Ok(())
}

/// The shape that both broadcast to, if there is one.
pub(crate) fn broadcast(a: &[usize], b: &[usize]) -> Option<Dims> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = Dims::from_slice(long);
    for (extent, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *extent == 1 {
            *extent = other;
        } else if other != 1 && other != *extent {
            return None;
        }
    }
    Some(shape)
}
