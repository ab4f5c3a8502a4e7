//! Short forward transforms in registers.

use std::mem::MaybeUninit;

use super::number::{Element, Number};
use super::strip::{Sink, Source};
use super::vector::{Real, Vector};

/// A prime's butterfly takes its square in operations. From about here on, Bluestein's algorithm takes fewer.
pub(super) const LARGEST_PRIME: usize = 127;

/// Where a butterfly's elements come from and go to, and the factors of all its results but the first.
#[derive(Clone, Copy)]
pub(super) struct Butterfly<V: Vector, S, T, const HAS_TWIDDLES: bool> {
    pub source: S,
    pub sink: T,
    pub first: usize,
    pub stride: usize,
    pub twiddles: *const Element<V>,
}

impl<V: Vector, S: Source<V>, T: Sink<V>, const HAS_TWIDDLES: bool> Butterfly<V, S, T, HAS_TWIDDLES> {
    #[inline(always)]
    unsafe fn get(self, nth: usize) -> Number<V> {
        self.source.get(self.first + nth * self.stride)
    }

    #[inline(always)]
    unsafe fn put(self, nth: usize, z: Number<V>) {
        let turned = if HAS_TWIDDLES && nth > 0 { z * Number::splat(*self.twiddles.add(nth - 1)) } else { z };
        self.sink.put(self.first + nth * self.stride, turned);
    }

    #[inline(always)]
    unsafe fn two(self) {
        let [a, b] = [self.get(0), self.get(1)];
        self.put(0, a + b);
        self.put(1, a - b);
    }

    /// The transform of every `step`-th element.
    #[inline(always)]
    unsafe fn of_four(self, first: usize, step: usize) -> [Number<V>; 4] {
        let [a, b, c, d] =
            [self.get(first), self.get(first + step), self.get(first + 2 * step), self.get(first + 3 * step)];
        let [one, three] = (a - c).around(b - d);
        [(a + c) + (b + d), one, (a + c) - (b + d), three]
    }

    #[inline(always)]
    unsafe fn four(self) {
        let [a, b, c, d] = self.of_four(0, 1);
        self.put(0, a);
        self.put(1, b);
        self.put(2, c);
        self.put(3, d);
    }

    #[inline(always)]
    unsafe fn eight(self) {
        let even = self.of_four(0, 2);
        let odd = self.of_four(1, 2);
        let half_root = V::splat(Real::rounded(std::f64::consts::FRAC_1_SQRT_2));
        let negative = V::splat(Real::rounded(-std::f64::consts::FRAC_1_SQRT_2));
        self.put(0, even[0] + odd[0]);
        self.put(4, even[0] - odd[0]);
        let [two, six] = even[2].around(odd[2]);
        self.put(2, two);
        self.put(6, six);
        let diagonal = odd[1].around(odd[1])[0];
        self.put(1, even[1].plus_scaled(diagonal, half_root));
        self.put(5, even[1].plus_scaled(diagonal, negative));
        let diagonal = odd[3].around(odd[3])[1];
        self.put(3, even[3].plus_scaled(diagonal, negative));
        self.put(7, even[3].plus_scaled(diagonal, half_root));
    }

    /// An odd radix of at most `MOST`, by the sums and the differences of the inputs that mirror each other.
    #[inline(always)]
    unsafe fn odd<const MOST: usize>(self, radix: usize, roots: *const Element<V>) {
        let half = radix / 2;
        let mut pairs = [MaybeUninit::<Number<V>>::uninit(); MOST];
        let first = self.get(0);
        let mut total = first;
        for nth in 0..half {
            let [a, b] = [self.get(nth + 1), self.get(radix - 1 - nth)];
            pairs[2 * nth].write(a + b);
            pairs[2 * nth + 1].write(a - b);
            total = total + (a + b);
        }
        self.put(0, total);
        for result in 0..half {
            let roots = roots.add(result * half);
            let mut even = first.plus_scaled(pairs[0].assume_init(), V::splat((*roots).re));
            let mut odd = pairs[1].assume_init().scaled(V::splat((*roots).im));
            for nth in 1..half {
                let root = Number::<V>::splat(*roots.add(nth));
                even = even.plus_scaled(pairs.get_unchecked(2 * nth).assume_init(), root.re);
                odd = odd.plus_scaled(pairs.get_unchecked(2 * nth + 1).assume_init(), root.im);
            }
            let [low, high] = even.around(odd);
            self.put(result + 1, low);
            self.put(radix - 1 - result, high);
        }
    }

    /// A `RADIX` of zero stands for any prime.
    #[inline(always)]
    pub unsafe fn run<const RADIX: usize>(self, radix: usize, roots: *const Element<V>) {
        match RADIX {
            0 => self.odd::<LARGEST_PRIME>(radix, roots),
            2 => self.two(),
            4 => self.four(),
            8 => self.eight(),
            _ => self.odd::<RADIX>(RADIX, roots),
        }
    }
}
