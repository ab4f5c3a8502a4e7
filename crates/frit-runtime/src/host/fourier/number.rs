//! Complex numbers whose parts are floats, or registers with a float in each lane.

use std::ops::{Add, Mul, Sub};

use frit_ir::root_of_unity;

use super::vector::{Arithmetic, Real, Vector};

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Number<T> {
    pub re: T,
    pub im: T,
}

/// An element of the arrays that registers of a type transform.
pub(super) type Element<V> = Number<<V as Vector>::Real>;

impl<T: Arithmetic> Add for Number<T> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self { re: self.re + other.re, im: self.im + other.im }
    }
}

impl<T: Arithmetic> Sub for Number<T> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self { re: self.re - other.re, im: self.im - other.im }
    }
}

impl<T: Arithmetic> Mul for Number<T> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let re = (self.re * other.re).minus_product(self.im, other.im);
        let im = (self.im * other.re).plus_product(self.re, other.im);
        Self { re, im }
    }
}

impl<T: Arithmetic> Number<T> {
    #[inline(always)]
    pub fn scaled(self, factor: T) -> Self {
        Self { re: self.re * factor, im: self.im * factor }
    }

    /// `self + other * factor`
    #[inline(always)]
    pub fn plus_scaled(self, other: Self, factor: T) -> Self {
        Self { re: self.re.plus_product(other.re, factor), im: self.im.plus_product(other.im, factor) }
    }

    /// `self - i * other` and `self + i * other`
    #[inline(always)]
    pub fn around(self, other: Self) -> [Self; 2] {
        [
            Self { re: self.re + other.im, im: self.im - other.re },
            Self { re: self.re - other.im, im: self.im + other.re },
        ]
    }

    /// An inverse transform is the forward one with the parts swapped before it and after it.
    #[inline(always)]
    pub fn swapped(self) -> Self {
        Self { re: self.im, im: self.re }
    }
}

impl<T: Real> Number<T> {
    /// `exp(-2πi k / n)`
    pub fn root(k: usize, n: usize) -> Self {
        let [re, im] = root_of_unity(k, n).map(T::rounded);
        Self { re, im }
    }
}

impl<V: Vector> Number<V> {
    #[inline(always)]
    pub unsafe fn splat(z: Element<V>) -> Self {
        Self { re: V::splat(z.re), im: V::splat(z.im) }
    }

    /// So many neighbouring elements, or as many as there are lanes, and zeros in the other lanes.
    #[inline(always)]
    pub unsafe fn load(from: *const Element<V>, count: usize) -> Self {
        let low = from.cast::<V::Real>();
        let high = low.wrapping_add(V::LANES);
        let [re, im] = if count >= V::LANES {
            V::load(low).unzip(V::load(high))
        } else if 2 * count > V::LANES {
            V::load(low).unzip(V::load_part(high, 2 * count - V::LANES))
        } else {
            V::load_part(low, 2 * count).unzip(V::splat(V::Real::default()))
        };
        Self { re, im }
    }

    #[inline(always)]
    pub unsafe fn store(self, to: *mut Element<V>, count: usize) {
        let to = to.cast::<V::Real>();
        let [low, high] = self.re.zip(self.im);
        if count >= V::LANES {
            low.store(to);
            high.store(to.add(V::LANES));
        } else if 2 * count > V::LANES {
            low.store(to);
            high.store_part(to.add(V::LANES), 2 * count - V::LANES);
        } else {
            low.store_part(to, 2 * count);
        }
    }

    #[inline(always)]
    pub fn reversed(self) -> Self {
        Self { re: self.re.reversed(), im: self.im.reversed() }
    }
}
