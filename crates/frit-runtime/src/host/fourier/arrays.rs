//! Shares an array's lines among the threads, as rows or as blocks of columns.

use std::ptr::with_exposed_provenance_mut;

use super::complex::{Rows, Threads, width_at_once};
use super::number::Element;
use super::passes::Passes;
use super::scratch::with_scratch;
use super::strip::Matrix;
use super::vector::Vector;
use crate::Error;
use crate::host::{with_default_rounding, workers};

/// Rows are taken so many bytes at a time, which stay in the first cache.
const ROW_BYTES: usize = 8 << 10;
/// Threads share each row if it is so long, and there are too few for so many each.
const LEAST_SHARED_BYTES: usize = 256 << 10;
const ROWS_FOR_EACH_THREAD: usize = 2;
/// Columns that can't have a lane each are copied to rows, so many bytes of each row at a time, and so many elements of
/// one before the next one's turn.
const COPIED_BYTES: usize = 64;
const RUN: usize = 8;

/// The source and the target, whose middle axes have these lengths.
pub(super) struct Arrays {
    pub addresses: [u64; 2],
    pub outer: usize,
    pub lens: [usize; 2],
    pub inner: usize,
    /// The rows that fill the lanes.
    pub batch: usize,
    /// That of one line.
    pub work: u64,
}

type OfRows<'a, S, T> = dyn Fn(&Rows<S, T>) -> Result<(), Error> + Sync + 'a;

impl Arrays {
    /// One of the two, with a row for each element of the first axis.
    fn matrix<T>(&self, side: usize) -> Matrix<T> {
        Matrix::new(with_exposed_provenance_mut(self.addresses[side] as usize), self.lens[side] * self.inner)
    }

    /// Calls `task` for each block of at most `width` columns, with its place in both arrays, its width and some scratch.
    fn for_columns<S, T, R>(
        &self,
        width: usize,
        room: usize,
        task: impl Fn(Matrix<S>, Matrix<T>, usize, *mut R) -> Result<(), Error> + Sync,
    ) -> Result<(), Error> {
        let blocks = self.inner.div_ceil(width);
        workers::spread(self.outer * blocks, (self.outer * self.inner) as u64 * self.work, &|mut some| {
            with_scratch(room, |scratch| {
                some.try_for_each(|nth| {
                    let first = nth % blocks * width;
                    let source = self.matrix(0).folded(nth / blocks, self.inner).from(0, first);
                    let target = self.matrix(1).folded(nth / blocks, self.inner).from(0, first);
                    task(source, target, width.min(self.inner - first), scratch)
                })
            })
        })
    }

    pub unsafe fn in_lanes<V: Vector>(&self, passes: &Passes<V>, factor: V::Real) -> Result<(), Error> {
        let width = width_at_once::<V>([passes.len(), self.inner]);
        self.for_columns::<Element<V>, _, _>(width, passes.len() * width / V::LANES, |source, target, width, strips| {
            passes.run_between([source, target].map(|side| side.followed_by(0, width)), width, factor, strips);
            Ok(())
        })
    }

    pub unsafe fn as_rows<S: Copy, T: Copy>(&self, transform: &OfRows<S, T>) -> Result<(), Error> {
        if self.inner > 1 {
            return self.by_copies(transform);
        }
        let row_bytes = self.lens[1] * size_of::<T>();
        let at_once = (ROW_BYTES / row_bytes).max(1).next_multiple_of(self.batch);
        let some = |first: usize, threads| {
            let count = at_once.min(self.outer - first);
            let rows =
                Rows { source: self.matrix(0).from(first, 0), target: self.matrix(1).from(first, 0), count, threads };
            with_default_rounding(|| transform(&rows))
        };
        if row_bytes >= LEAST_SHARED_BYTES && self.outer < ROWS_FOR_EACH_THREAD * crate::threads()? {
            return (0..self.outer).step_by(at_once).try_for_each(|first| some(first, Threads::All));
        }
        workers::spread(self.outer.div_ceil(at_once), self.outer as u64 * self.work, &|mut blocks| {
            blocks.try_for_each(|block| some(block * at_once, Threads::One))
        })
    }

    unsafe fn by_copies<S: Copy, T: Copy>(&self, transform: &OfRows<S, T>) -> Result<(), Error> {
        let width = (COPIED_BYTES / size_of::<S>().min(size_of::<T>())).next_multiple_of(self.batch).min(self.inner);
        // This keeps the copies in different sets of the cache.
        let pitch = |len: usize, size: usize| (len * size).next_multiple_of(128) + 64;
        let pitches = [pitch(self.lens[0], size_of::<S>()), pitch(self.lens[1], size_of::<T>())];
        self.for_columns(
            width,
            width * (pitches[0] + pitches[1]),
            |from: Matrix<S>, to: Matrix<T>, count, first: *mut u8| {
                let source = Matrix::new(first, pitches[0]).cast::<S>();
                let target = Matrix::new(first.add(width * pitches[0]), pitches[1]).cast::<T>();
                in_runs([self.lens[0], count], |row, column| *source.row(column).add(row) = *from.row(row).add(column));
                transform(&Rows { source, target, count, threads: Threads::One })?;
                in_runs([self.lens[1], count], |row, column| *to.row(row).add(column) = *target.row(column).add(row));
                Ok(())
            },
        )
    }
}

/// Visits a matrix in an order that suits its transposition.
fn in_runs([rows, columns]: [usize; 2], visit: impl Fn(usize, usize)) {
    for start in (0..rows).step_by(RUN) {
        for column in 0..columns {
            (start..rows.min(start + RUN)).for_each(|row| visit(row, column));
        }
    }
}
