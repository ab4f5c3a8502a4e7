//! Short forward transforms in registers.

use frit_ir::root_of_unity as root;

use crate::routine::field::{Field, Number};

/// `z * exp(-2πi k / n)`
fn turned(f: Field, z: Number, k: usize, n: usize) -> Number {
    if !(4 * k).is_multiple_of(n) {
        let [re, im] = root(k, n).map(|part| f.float(part));
        return f.mul(z, Number { re, im });
    }
    (0..4 * k / n % 4).fold(z, |z, _| Number { re: z.im, im: f.b.neg(z.re) })
}

/// An odd length, by the sums and the differences of the inputs that mirror each other.
fn by_symmetry(f: Field, x: &[Number]) -> Vec<Number> {
    let n = x.len();
    let pairs: Vec<_> = (1..=n / 2).map(|j| (j, f.add(x[j], x[n - j]), f.sub(x[j], x[n - j]))).collect();
    let mut y = vec![pairs.iter().fold(x[0], |total, &(_, sum, _)| f.add(total, sum)); n];
    for k in 1..=n / 2 {
        let part = |j: usize, nth: usize| f.float(root(j * k, n)[nth]);
        let even = pairs.iter().fold(x[0], |total, &(j, sum, _)| f.scaled_add(sum, part(j, 0), total));
        let first = f.scaled(pairs[0].2, part(1, 1));
        let odd = pairs[1..].iter().fold(first, |total, &(j, _, gap)| f.scaled_add(gap, part(j, 1), total));
        let odd = Number { re: f.b.neg(odd.im), im: odd.re };
        (y[k], y[n - k]) = (f.add(even, odd), f.sub(even, odd));
    }
    y
}

pub(super) fn transformed(f: Field, x: &[Number]) -> Vec<Number> {
    let n = x.len();
    let Some(outer) = [4, 2, 3, 5].into_iter().find(|&factor| factor < n && n.is_multiple_of(factor)) else {
        return if n == 2 { vec![f.add(x[0], x[1]), f.sub(x[0], x[1])] } else { by_symmetry(f, x) };
    };
    let inner = n / outer;
    let every = |first: usize| x[first..].iter().step_by(outer).copied().collect::<Vec<_>>();
    let parts: Vec<_> = (0..outer).map(|first| transformed(f, &every(first))).collect();
    let joined = |k: usize| {
        let inputs: Vec<_> = parts.iter().enumerate().map(|(nth, part)| turned(f, part[k], nth * k, n)).collect();
        transformed(f, &inputs)
    };
    let columns: Vec<_> = (0..inner).map(joined).collect();
    (0..n).map(|k| columns[k % inner][k / inner]).collect()
}
