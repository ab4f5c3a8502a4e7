//! A transform's vector operations for any CPU, on two floats.

use std::ops::{Add, Mul, Sub};

use super::{Arithmetic, Real, Vector};

#[derive(Clone, Copy)]
#[repr(C)]
pub(in crate::host::fourier) struct Pair<T>(T, T);

macro_rules! lane_by_lane {
    ($($operator:ident::$method:ident),*) => {$(
        impl<T: Real> $operator for Pair<T> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(other.0), self.1.$method(other.1))
            }
        }
    )*};
}

lane_by_lane!(Add::add, Sub::sub, Mul::mul);

impl<T: Real> Arithmetic for Pair<T> {}

impl<T: Real> Vector for Pair<T> {
    type Real = T;

    unsafe fn enter<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    unsafe fn splat(x: T) -> Self {
        Self(x, x)
    }

    unsafe fn load_part(from: *const T, count: usize) -> Self {
        if count > 0 { Self::load(from) } else { Self::splat(T::default()) }
    }

    unsafe fn store_part(self, to: *mut T, count: usize) {
        if count > 0 {
            self.store(to);
        }
    }

    fn zip(self, other: Self) -> [Self; 2] {
        [Self(self.0, other.0), Self(self.1, other.1)]
    }

    fn unzip(self, other: Self) -> [Self; 2] {
        self.zip(other)
    }

    fn reversed(self) -> Self {
        Self(self.1, self.0)
    }
}
