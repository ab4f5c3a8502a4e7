//! Eigenvalues and singular values by Jacobi's rotations, of matrices whose largest element is about 1.

use frit_ir::{Value, Values};

use super::matrix::{Matrix, Workspace};
use super::triangular::precision;
use crate::routine::field::Number;

/// The rotations converge quadratically, and seldom need ten sweeps.
const MOST_SWEEPS: u32 = 30;

/// What makes a Hermitian matrix of two rows diagonal.
#[derive(Clone, Copy)]
struct Rotation {
    is_needed: Value,
    cosine: Value,
    sine: Number,
    /// What the first eigenvalue loses, and the second gains.
    shift: Value,
}

impl Workspace<'_> {
    /// `floor` is the corner that counts as zero, whatever the diagonal.
    fn rotation(&self, [first, second]: [Value; 2], corner: Number, tolerance: f64, floor: f64) -> Rotation {
        let f = self.f;
        let b = self.f.b;
        let one = f.float(1.0);
        let size = if f.dtype.is_complex() { b.sqrt(f.square(corner)) } else { b.abs(corner.re) };
        let negligible = b.mul_add(b.sqrt(b.abs(b.mul(first, second))), f.float(tolerance), f.float(floor));
        let is_needed = b.lt(negligible, size);
        let divisor = b.select(is_needed, size, one);
        let ratio = b.div(b.sub(second, first), b.add(divisor, divisor));
        let tangent = b.div(one, b.add(b.abs(ratio), b.sqrt(b.mul_add(ratio, ratio, one))));
        let tangent = b.select(is_needed, b.select(b.lt(ratio, f.float(0.0)), b.neg(tangent), tangent), f.float(0.0));
        let cosine = b.div(one, b.sqrt(b.mul_add(tangent, tangent, one)));
        let sine = f.scaled(corner, b.div(b.mul(tangent, cosine), divisor));
        Rotation { is_needed, cosine, sine, shift: b.mul(tangent, size) }
    }

    fn rotated(&self, Rotation { cosine, sine, .. }: Rotation, x: Number, y: Number) -> [Number; 2] {
        let f = self.f;
        [f.mul_add(f.neg(f.conj(sine)), y, f.scaled(x, cosine)), f.mul_add(sine, x, f.scaled(y, cosine))]
    }

    fn rotate_columns(&self, a: &Matrix, rotation: Rotation, p: Value, q: Value) {
        self.each(0, a.rows, |row| {
            let [x, y] = self.rotated(rotation, a.get(row, p), a.get(row, q));
            a.set(row, p, x);
            a.set(row, q, y);
        });
    }

    /// Has `rotate` treat each pair of columns, again and again until it says for all that they needed nothing.
    fn sweep(&self, columns: usize, rotate: impl Fn(Value, Value) -> Value) {
        let w = self.w;
        let b = self.f.b;
        let goes_on = |state: &[Value]| b.and(state[0], b.lt(state[1], w.int(MOST_SWEEPS)));
        b.while_loop(&[b.bool(true), w.int(0)], goes_on, |state| {
            let has_rotated = self.fold(0, columns, &[b.bool(false)], |p, so_far| {
                self.fold(self.next(p), columns, so_far, |q, so_far| {
                    Values::from_elem(b.or(so_far[0], rotate(p, q)), 1)
                })
            });
            [has_rotated[0], self.next(state[1])]
        });
    }

    /// Orders the columns of some matrices by a row of values.
    fn sort(&self, values: &Matrix, descending: bool, others: &[&Matrix]) {
        self.each(0, values.columns, |p| {
            self.each(self.next(p), values.columns, |q| {
                let [low, high] = if descending { [p, q] } else { [q, p] }.map(|column| values.get(0, column).re);
                let is_reversed = self.f.b.lt(low, high);
                [values].iter().chain(others).for_each(|matrix| matrix.swap_columns_if(is_reversed, p, q));
            });
        });
    }

    /// Of a Hermitian matrix, which is used up. `vectors` may have no rows.
    pub fn eigen(&self, a: &Matrix, values: &Matrix, vectors: &Matrix) {
        let f = self.f;
        let b = self.f.b;
        let (epsilon, _) = precision(f.dtype);
        vectors.fill_with_identity();
        self.sweep(a.columns, |p, q| {
            let diagonal = [p, q].map(|k| a.get(k, k).re);
            let rotation = self.rotation(diagonal, a.get(p, q), epsilon / 2.0, epsilon * epsilon);
            self.rotate_columns(a, rotation, p, q);
            self.rotate_columns(vectors, rotation, p, q);
            self.each(0, a.columns, |j| [p, q].into_iter().for_each(|k| a.set(k, j, f.conj(a.get(j, k)))));
            a.set(p, p, f.real(b.sub(diagonal[0], rotation.shift)));
            a.set(q, q, f.real(b.add(diagonal[1], rotation.shift)));
            [[p, q], [q, p]].into_iter().for_each(|[i, j]| a.set(i, j, f.real(f.float(0.0))));
            rotation.is_needed
        });
        values.fill(|_, k| f.real(a.get(k, k).re));
        self.sort(values, false, &[vectors]);
    }

    /// Makes the columns of `a` orthogonal, and their lengths its singular values. `right` may have no rows.
    pub fn orthogonalise(&self, a: &Matrix, values: &Matrix, right: &Matrix) {
        let f = self.f;
        let first = self.w.int(0);
        let (epsilon, least) = precision(f.dtype);
        right.fill_with_identity();
        self.sweep(a.columns, |p, q| {
            let corner = self.dot(0, a.rows, f.real(f.float(0.0)), |row| (f.conj(a.get(row, p)), a.get(row, q)));
            let diagonal = [p, q].map(|column| self.squares(a, first, column));
            let rotation = self.rotation(diagonal, corner, epsilon * (a.rows as f64).sqrt(), least.sqrt() * 4.0);
            self.rotate_columns(a, rotation, p, q);
            self.rotate_columns(right, rotation, p, q);
            rotation.is_needed
        });
        values.fill(|_, column| f.real(f.b.sqrt(self.squares(a, first, column))));
        self.sort(values, true, &[a, right]);
    }
}
