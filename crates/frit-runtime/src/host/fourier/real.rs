//! Transforms of rows of real numbers, and their inverses. An even row is a complex one of half the length, whose spectrum
//! is untangled. An odd one is made complex.

use super::complex::{Complex, Rows};
use super::number::{Element, Number};
use super::scratch::with_scratch;
use super::strip::Matrix;
use super::vector::{Arithmetic, Real, Vector};
use crate::Error;

pub(super) struct Halved<V: Vector> {
    pub complex: Complex<V>,
    len: usize,
    /// For an even length, what the difference of each two mirrored elements is multiplied by.
    turns: Vec<Element<V>>,
}

/// Two mirrored elements of one spectrum, from those of the other.
#[inline(always)]
fn untangled<T: Arithmetic>(low: Number<T>, high: Number<T>, turn: Number<T>) -> [Number<T>; 2] {
    let sum = Number { re: low.re + high.re, im: low.im - high.im };
    let turned = Number { re: low.re - high.re, im: low.im + high.im } * turn;
    [sum + turned, Number { re: sum.re - turned.re, im: turned.im - sum.im }]
}

impl<V: Vector> Halved<V> {
    pub unsafe fn new(len: usize, is_inverse: bool) -> Result<Self, Error> {
        if len % 2 == 1 {
            return Ok(Self { complex: Complex::new(len, is_inverse)?, len, turns: Vec::new() });
        }
        let turn = |nth: usize| {
            let root = Element::<V>::root(nth, len);
            Number { re: root.im, im: if is_inverse { root.re } else { -root.re } }
        };
        Ok(Self { complex: Complex::new(len / 2, is_inverse)?, len, turns: (0..=len / 4).map(turn).collect() })
    }

    /// All but the two ends of a spectrum. It may work in place.
    unsafe fn untangle(&self, from: *const Element<V>, to: *mut Element<V>) {
        let half = self.len / 2;
        let turns = &self.turns[..];
        V::enter(
            #[inline(always)]
            move || {
                let mut low = 1;
                while low + V::LANES <= turns.len() {
                    let high = half + 1 - low - V::LANES;
                    let [first, second] = untangled(
                        Number::<V>::load(from.add(low), V::LANES),
                        Number::load(from.add(high), V::LANES).reversed(),
                        Number::load(turns.as_ptr().add(low), V::LANES),
                    );
                    first.store(to.add(low), V::LANES);
                    second.reversed().store(to.add(high), V::LANES);
                    low += V::LANES;
                }
                for (low, &turn) in turns.iter().enumerate().skip(low) {
                    [*to.add(low), *to.add(half - low)] = untangled(*from.add(low), *from.add(half - low), turn);
                }
            },
        );
    }

    pub unsafe fn forward(&self, rows: &Rows<V::Real, Element<V>>, factor: V::Real) -> Result<(), Error> {
        let &Rows { source, target, count, threads } = rows;
        let half = self.len / 2;
        let zero = V::Real::default();
        if self.len % 2 == 1 {
            return self.by_whole_rows(
                rows,
                factor,
                |row, to| {
                    (0..self.len).for_each(|nth| *to.add(nth) = Number { re: *source.row(row).add(nth), im: zero })
                },
                |row, from| {
                    target.row(row).copy_from_nonoverlapping(from, half + 1);
                    (*target.row(row)).im = zero;
                },
            );
        }
        self.complex.run(&Rows { source: source.cast(), target, count, threads }, factor * Real::rounded(0.5))?;
        for spectrum in (0..count).map(|row| target.row(row)) {
            let ends = *spectrum + *spectrum;
            *spectrum = Number { re: ends.re + ends.im, im: zero };
            *spectrum.add(half) = Number { re: ends.re - ends.im, im: zero };
            self.untangle(spectrum, spectrum);
        }
        Ok(())
    }

    pub unsafe fn inverse(&self, rows: &Rows<Element<V>, V::Real>, factor: V::Real) -> Result<(), Error> {
        let &Rows { source, target, count, threads } = rows;
        let half = self.len / 2;
        if self.len % 2 == 1 {
            let mirror = |row, to: *mut Element<V>| {
                *to = Number { re: (*source.row(row)).re, im: V::Real::default() };
                for nth in 1..=half {
                    let z = *source.row(row).add(nth);
                    *to.add(nth) = z;
                    *to.add(self.len - nth) = Number { re: z.re, im: -z.im };
                }
            };
            return self.by_whole_rows(rows, factor, mirror, |row, from| {
                (0..self.len).for_each(|nth| *target.row(row).add(nth) = (*from.add(nth)).re);
            });
        }
        with_scratch(count * half, |first| {
            let tangled = Matrix::new(first, half);
            for row in 0..count {
                let [low, high] = [0, half].map(|nth| (*source.row(row).add(nth)).re);
                *tangled.row(row) = Number { re: low + high, im: low - high };
                self.untangle(source.row(row), tangled.row(row));
            }
            self.complex.run(&Rows { source: tangled, target: target.cast(), count, threads }, factor)
        })
    }

    /// Has each complex row filled, transforms them, and has each result taken.
    unsafe fn by_whole_rows<S, T>(
        &self,
        &Rows { count, threads, .. }: &Rows<S, T>,
        factor: V::Real,
        fill: impl Fn(usize, *mut Element<V>),
        take: impl Fn(usize, *mut Element<V>),
    ) -> Result<(), Error> {
        with_scratch(2 * count * self.len, |first| {
            let source = Matrix::new(first, self.len);
            let target = source.from(count, 0);
            (0..count).for_each(|row| fill(row, source.row(row)));
            self.complex.run(&Rows { source, target, count, threads }, factor)?;
            (0..count).for_each(|row| take(row, target.row(row)));
            Ok(())
        })
    }
}
