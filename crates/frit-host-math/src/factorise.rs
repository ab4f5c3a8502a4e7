//! The factorisations of one matrix.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use faer::linalg::solvers::Solve;
use faer::traits::ComplexField;
use faer::traits::math_utils::{abs1, from_f64, from_real, is_finite, mul, real, recip, zero};
use faer::{Accum, MatMut, MatRef, Par, Side, c32, c64};
use frit_ir::{Basis, DType, Factorisation, Factors};

/// Whether a permutation takes an odd number of swaps.
fn is_odd(permutation: &[usize]) -> bool {
    let mut order = permutation.to_vec();
    let mut is_odd = false;
    for place in 0..order.len() {
        while order[place] != place {
            let other = order[place];
            order.swap(place, other);
            is_odd = !is_odd;
        }
    }
    is_odd
}

/// The LU factorisation in place, for a singular matrix: the library divides by a pivot of zero. It gives the rows' old places.
fn eliminate<T: ComplexField + Pod>(mut a: MatMut<T>) -> Vec<usize> {
    let mut order: Vec<usize> = (0..a.nrows()).collect();
    let columns = a.ncols();
    for k in 0..a.nrows().min(a.ncols()) {
        let best =
            (k..a.nrows()).fold(k, |best, row| if abs1(&a[(row, k)]) > abs1(&a[(best, k)]) { row } else { best });
        order.swap(k, best);
        faer::perm::swap_rows_idx(a.as_mut(), k, best);
        if a[(k, k)] == zero() {
            continue;
        }
        let inverse = recip(&a[(k, k)]);
        let (_, above, mut below, mut rest) =
            a.as_mut().submatrix_mut(k, k, order.len() - k, columns - k).split_at_mut(1, 1);
        below.as_mut().col_mut(0).iter_mut().for_each(|x| *x = mul(x, &inverse));
        faer::linalg::matmul::matmul(rest.as_mut(), Accum::Add, below, above, from_f64(-1.0), Par::Seq);
    }
    order
}

/// Fills the blocks, and gives the status.
fn fill<T: ComplexField + Pod>(
    factors: Factors,
    a: MatRef<T>,
    sides: MatRef<T>,
    blocks: [MatMut<T>; 3],
) -> Option<bool> {
    let [mut first, mut second, mut last] = blocks;
    let mut list =
        |values: &mut dyn Iterator<Item = T>| values.enumerate().for_each(|(nth, value)| last[(nth, 0)] = value);
    let is_read = |row: usize, column: usize| row >= column || !matches!(factors, Factors::Eigen(_));
    if matches!(factors, Factors::Eigen(_) | Factors::Singular(_))
        && !(0..a.ncols()).all(|j| (0..a.nrows()).all(|i| !is_read(i, j) || is_finite(&a[(i, j)])))
    {
        return None;
    }
    match factors {
        Factors::Solution => {
            let lu = a.partial_piv_lu();
            first.copy_from(sides);
            lu.solve_in_place(first);
            return Some(lu.U().diagonal().column_vector().iter().any(|pivot| *pivot == zero()));
        }
        Factors::Lu => {
            let lu = a.partial_piv_lu();
            let lower = lu.L();
            let upper = lu.U();
            let order = lu.P().arrays().0;
            if upper.diagonal().column_vector().iter().any(|pivot| *pivot == zero()) {
                first.copy_from(a);
                let order = eliminate(first);
                list(&mut order.iter().map(|&row| from_f64(row as f64)));
                return Some(is_odd(&order));
            }
            for (i, j) in (0..a.ncols()).flat_map(|j| (0..a.nrows()).map(move |i| (i, j))) {
                first[(i, j)] = if i > j { lower[(i, j)] } else { upper[(i, j)] };
            }
            list(&mut order.iter().map(|&row| from_f64(row as f64)));
            return Some(is_odd(order));
        }
        Factors::Cholesky => {
            first.copy_from(a.llt(Side::Lower).ok()?.L());
            // The library leaves its rounding errors in the diagonal's imaginary parts.
            (0..a.nrows()).for_each(|nth| first[(nth, nth)] = from_real(&real(&first[(nth, nth)])));
        }
        Factors::Qr(basis) => {
            let qr = a.qr();
            first.subrows_mut(0, qr.thin_R().nrows()).copy_from(qr.thin_R());
            match basis {
                Basis::None => {}
                Basis::Thin => second.copy_from(qr.compute_thin_Q()),
                Basis::Full => second.copy_from(qr.compute_Q()),
            }
        }
        Factors::Eigen(Basis::None) => list(&mut a.self_adjoint_eigenvalues(Side::Lower).ok()?.iter().map(from_real)),
        Factors::Eigen(_) => {
            let eigen = a.self_adjoint_eigen(Side::Lower).ok()?;
            first.copy_from(eigen.U());
            list(&mut eigen.S().column_vector().iter().copied());
        }
        Factors::Singular(Basis::None) => list(&mut a.singular_values().ok()?.iter().map(from_real)),
        Factors::Singular(basis) => {
            let svd = if basis == Basis::Thin { a.thin_svd() } else { a.svd() }.ok()?;
            first.copy_from(svd.U());
            second.copy_from(svd.V().adjoint());
            list(&mut svd.S().column_vector().iter().copied());
        }
    }
    Some(false)
}

fn factorise_in<T: ComplexField + Pod>(job: &Factorisation, matrix: &[u8], sides: &[u8], result: &mut [u8]) {
    let matrix = MatRef::<T>::from_column_major_slice(cast_slice(matrix), job.rows, job.columns);
    let sides =
        MatRef::from_column_major_slice(if sides.is_empty() { &[] } else { cast_slice(sides) }, job.rows, job.sides);
    let mut rest: &mut [T] = cast_slice_mut(result);
    let blocks = job.blocks().map(|[rows, columns]| {
        MatMut::from_column_major_slice_mut(
            rest.split_off_mut(..rows * columns).expect("the result has room"),
            rows,
            columns,
        )
    });
    let status = fill(job.factors, matrix, sides, blocks).unwrap_or(true);
    rest[0] = from_f64(u8::from(status).into());
}

/// Does a job for one matrix, and perhaps its right-hand sides. Each slice is aligned for its elements.
pub fn factorise(job: &Factorisation, matrix: &[u8], sides: &[u8], result: &mut [u8]) {
    let factorise = match job.dtype {
        DType::F32 => factorise_in::<f32>,
        DType::F64 => factorise_in::<f64>,
        DType::ComplexF32 => factorise_in::<c32>,
        _ => factorise_in::<c64>,
    };
    factorise(job, matrix, sides, result);
}
