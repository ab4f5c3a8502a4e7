//! Elimination, Cholesky's factor and Householder's reflections, with LAPACK's choices of pivots and signs.

use frit_ir::{DType, Value, Values};

use super::matrix::{Matrix, Workspace};
use crate::routine::field::Number;

/// The distance from 1 to the next float, and the least normal one.
pub(super) fn precision(dtype: DType) -> (f64, f64) {
    if dtype.real() == DType::F32 {
        (f32::EPSILON.into(), f32::MIN_POSITIVE.into())
    } else {
        (f64::EPSILON, f64::MIN_POSITIVE)
    }
}

impl Workspace<'_> {
    /// Leaves the triangular factors of the first so many columns in their place. The next `updated` columns are eliminated
    /// too, and the rest only change rows. Gives whether a pivot was zero, and whether an odd number of rows were swapped.
    pub fn eliminate(&self, a: &Matrix, columns: usize, updated: usize) -> [Value; 2] {
        let f = self.f;
        let b = self.f.b;
        let flags = self.fold(0, columns.min(a.rows), &[b.bool(false); 2], |k, flags| {
            let best = self.fold(self.next(k), a.rows, &[k, f.size(a.get(k, k))], |row, best| {
                let size = f.size(a.get(row, k));
                let is_larger = b.lt(best[1], size);
                Values::from_slice(&[b.select(is_larger, row, best[0]), b.select(is_larger, size, best[1])])
            });
            a.swap_rows(k, best[0]);
            let is_zero = b.eq(best[1], f.float(0.0));
            let pivot = f.select(is_zero, f.real(f.float(1.0)), a.get(k, k));
            self.each(self.next(k), a.rows, |row| {
                let factor = f.div(a.get(row, k), pivot);
                a.set(row, k, factor);
                self.each(self.next(k), columns + updated, |j| {
                    a.set(row, j, f.mul_add(f.neg(factor), a.get(k, j), a.get(row, j)))
                });
            });
            Values::from_slice(&[b.or(flags[0], is_zero), b.xor(flags[1], b.ne(best[0], k))])
        });
        [flags[0], flags[1]]
    }

    /// Solves for the columns after the square, whose upper triangle is the system.
    pub fn substitute(&self, a: &Matrix) {
        let f = self.f;
        self.each(a.rows, a.columns, |j| {
            self.each_backwards(a.rows, |k| {
                let rest = self.dot(self.next(k), a.rows, a.get(k, j), |i| (f.neg(a.get(k, i)), a.get(i, j)));
                a.set(k, j, f.div(rest, a.get(k, k)));
            });
        });
    }

    /// Leaves the factor in the lower triangle. Gives whether the matrix isn't positive definite.
    pub fn cholesky(&self, a: &Matrix) -> Value {
        let f = self.f;
        let b = self.f.b;
        self.fold(0, a.rows, &[b.bool(false)], |k, has_failed| {
            let rest = |row: Value| self.dot(0, k, a.get(row, k), |j| (f.neg(a.get(row, j)), f.conj(a.get(k, j))));
            let square = rest(k).re;
            let diagonal = b.sqrt(square);
            a.set(k, k, f.real(diagonal));
            let reciprocal = b.div(f.float(1.0), diagonal);
            self.each(self.next(k), a.rows, |row| a.set(row, k, f.scaled(rest(row), reciprocal)));
            Values::from_elem(b.or(has_failed[0], b.le(square, f.float(0.0))), 1)
        })[0]
    }

    /// The sum of the squares of a column, from a row on.
    pub fn squares(&self, a: &Matrix, first: Value, column: Value) -> Value {
        let f = self.f;
        self.fold(first, a.rows, &[f.float(0.0)], |row, sum| {
            Values::from_elem(f.b.add(sum[0], f.square(a.get(row, column))), 1)
        })[0]
    }

    /// Applies the reflection whose vector is a one and then what `a` has below its diagonal in column `k`.
    fn reflect(&self, a: &Matrix, k: Value, factor: Number, target: &Matrix, first_column: Value) {
        let f = self.f;
        self.each(first_column, target.columns, |j| {
            let along = self.dot(self.next(k), a.rows, target.get(k, j), |i| (f.conj(a.get(i, k)), target.get(i, j)));
            let change = f.neg(f.mul(factor, along));
            target.set(k, j, f.add(target.get(k, j), change));
            self.each(self.next(k), a.rows, |i| target.set(i, j, f.mul_add(change, a.get(i, k), target.get(i, j))));
        });
    }

    /// Leaves R in the upper triangle of a matrix whose largest element is about 1, and fills `q`. `factors` is a row of scratch.
    pub fn householder(&self, a: &Matrix, factors: &Matrix, q: &Matrix) {
        let f = self.f;
        let b = self.f.b;
        let (epsilon, least) = precision(f.dtype);
        let zero = f.float(0.0);
        let steps = a.rows.min(a.columns);
        self.each(0, steps, |k| {
            let first = a.get(k, k);
            let below = self.squares(a, self.next(k), k);
            let total = b.add(f.square(first), below);
            let is_done = b.or(b.and(b.eq(below, zero), b.eq(first.im, zero)), b.lt(total, f.float(least / epsilon)));
            let diagonal = f.real(b.select(b.lt(first.re, zero), b.sqrt(total), b.neg(b.sqrt(total))));
            let gap = f.sub(first, diagonal);
            let factor = f.select(is_done, f.real(zero), f.scaled(gap, b.div(f.float(-1.0), diagonal.re)));
            let scale = f.select(is_done, f.real(zero), f.div(f.real(f.float(1.0)), gap));
            self.each(self.next(k), a.rows, |row| a.set(row, k, f.mul(a.get(row, k), scale)));
            a.set(k, k, f.select(is_done, first, diagonal));
            factors.set(0, k, factor);
            self.reflect(a, k, f.conj(factor), a, self.next(k));
        });
        if q.columns > 0 {
            q.fill_with_identity();
            self.each_backwards(steps, |k| self.reflect(a, k, factors.get(0, k), q, k));
        }
    }
}
