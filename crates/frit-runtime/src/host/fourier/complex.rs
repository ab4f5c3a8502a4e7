//! Complex transforms of rows. Short rows have a lane each, and a long one is folded into a matrix whose columns have.

use std::ops::Range;

use super::chirp::Chirp;
use super::number::{Element, Number};
use super::passes::{Passes, radices};
use super::scratch::with_scratch;
use super::strip::{Matrix, load_rows, store_rows};
use super::vector::Vector;
use super::work_of;
use crate::Error;
use crate::host::workers;

/// Rows have a lane each while their strip is no larger.
const MOST_STRIP_BYTES: usize = 16 << 10;
/// The columns of a matrix that outgrows the first cache are copied so many bytes of each row at a time, if their strips
/// fit the second.
const CACHED_BYTES: usize = 32 << 10;
const ROW_BYTES: usize = 256;
const MOST_STRIPS_BYTES: usize = 256 << 10;
/// A row that is no larger is fetched whole while the one before it is transformed.
const MOST_FETCHED_BYTES: usize = 128 << 10;

/// The threads that may share each row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Threads {
    One,
    All,
}

/// So many rows to transform. The two matrices don't overlap.
pub(super) struct Rows<S, T = S> {
    pub source: Matrix<S>,
    pub target: Matrix<T>,
    pub count: usize,
    pub threads: Threads,
}

/// The columns to copy at once from a matrix of this shape.
pub(super) fn width_at_once<V: Vector>([rows, columns]: [usize; 2]) -> usize {
    let column_bytes = rows * size_of::<Element<V>>();
    let is_cached = columns * column_bytes <= CACHED_BYTES;
    let wanted = (ROW_BYTES / size_of::<Element<V>>()).min(MOST_STRIPS_BYTES / column_bytes);
    if is_cached { V::LANES } else { (wanted / V::LANES).max(1) * V::LANES }
}

pub(super) enum Complex<V: Vector> {
    InLanes(Passes<V>),
    Folded(Folded<V>),
    Chirp(Box<Chirp<V>>),
}

impl<V: Vector> Complex<V> {
    pub unsafe fn new(len: usize, is_inverse: bool) -> Result<Self, Error> {
        if radices(len).is_none() {
            return Ok(Self::Chirp(Box::new(Chirp::new(len, is_inverse)?)));
        }
        let sides = Vec::from_iter((1..=len.isqrt()).filter(|&side| len.is_multiple_of(side)));
        let squarest = sides[sides.len() - 1];
        if len * size_of::<Number<V>>() <= MOST_STRIP_BYTES || 2 * squarest <= V::LANES {
            return Ok(Self::InLanes(Passes::new(len, is_inverse)));
        }
        let cost = |rows: usize| {
            let passes = radices(rows).expect("it divides the length");
            let for_each_element: usize = passes.iter().map(|radix| 4 + radix / 2).sum();
            (len / rows).div_ceil(V::LANES) * rows * (8 + for_each_element)
        };
        let near = sides.into_iter().rev().filter(|side| 2 * side >= squarest);
        let side = near.min_by_key(|&side| cost(side) + cost(len / side)).unwrap_or(squarest);
        Ok(Self::Folded(Folded::new([side, len / side], is_inverse)))
    }

    pub unsafe fn run(&self, rows: &Rows<Element<V>>, factor: V::Real) -> Result<(), Error> {
        match self {
            Self::InLanes(passes) => with_scratch(passes.len() + V::LANES, |strip| {
                let order = &passes.order[..];
                for first in (0..rows.count).step_by(V::LANES) {
                    let shape = [V::LANES.min(rows.count - first), order.len()];
                    load_rows::<V>(rows.source.from(first, 0).followed_by(V::LANES, 0), shape, strip);
                    passes.run(strip);
                    store_rows(
                        rows.target.from(first, 0).followed_by(V::LANES, 0),
                        shape,
                        #[inline(always)]
                        move |nth| {
                            let result = strip.add(*order.get_unchecked(nth) as usize).read();
                            result.scaled(V::splat(factor))
                        },
                    );
                }
                Ok(())
            }),
            Self::Folded(folded) => folded.run(rows, factor),
            Self::Chirp(chirp) => chirp.run(rows, factor),
        }
    }

    /// The rows that it should get at once.
    pub fn batch(&self) -> usize {
        if matches!(self, Self::InLanes(_)) { V::LANES } else { 1 }
    }
}

/// The four-step algorithm. The row is a matrix, whose columns are transformed, multiplied by roots of unity and written
/// as rows. The columns of that are then transformed in place.
pub(super) struct Folded<V: Vector> {
    passes: [Passes<V>; 2],
    /// The root for a row and a column is the product of one for the strip's first column, and one for the lane.
    strip_roots: Vec<Element<V>>,
    lane_roots: Vec<Number<V>>,
    /// The columns that each half takes at once.
    widths: [usize; 2],
}

impl<V: Vector> Folded<V> {
    unsafe fn new([rows, columns]: [usize; 2], is_inverse: bool) -> Self {
        let len = rows * columns;
        let root = |power: usize| Number::root(if is_inverse { len - power % len } else { power }, len);
        let of_column = |column: usize| (0..rows).map(move |row| root(row * column));
        let of_lanes = |row: usize| {
            let roots = Vec::from_iter((0..V::LANES).map(|lane| root(row * lane)));
            Number::load(roots.as_ptr(), V::LANES)
        };
        Self {
            passes: [rows, columns].map(|side| Passes::new(side, is_inverse)),
            strip_roots: (0..columns).step_by(V::LANES).flat_map(of_column).collect(),
            lane_roots: (0..rows).map(of_lanes).collect(),
            widths: [[rows, columns], [columns, rows]].map(width_at_once::<V>),
        }
    }

    unsafe fn run(&self, rows: &Rows<Element<V>>, factor: V::Real) -> Result<(), Error> {
        let sides = self.passes.each_ref().map(Passes::len);
        let room = (sides[0] * self.widths[0]).max(sides[1] * self.widths[1]) / V::LANES;
        let blocks = |half: usize| sides[1 - half].div_ceil(self.widths[half]);
        let take = |row: usize, half: usize, blocks: Range<usize>, strips| {
            let width = self.widths[half];
            let (source, target) = if sides[0] * sides[1] * size_of::<Element<V>>() <= MOST_FETCHED_BYTES {
                // The first half fetches the next row's source, and the second its target.
                let source = rows.source.followed_by(1, 0).folded(row, sides[1]);
                (source, rows.target.followed_by(half, 0).folded(row, sides[0]))
            } else {
                let source = rows.source.folded(row, sides[1]).followed_by(0, width);
                let target = rows.target.folded(row, sides[0]);
                (source, if half == 0 { target.followed_by(width, 0) } else { target.followed_by(0, width) })
            };
            for first in blocks.map(|block| block * width) {
                let width = width.min(sides[1 - half] - first);
                if half == 0 {
                    self.first_half(source, target, first..first + width, strips);
                } else {
                    let columns = target.from(0, first);
                    self.passes[1].run_between([columns; 2], width, factor, strips);
                }
            }
        };
        let mut halves = (0..rows.count).flat_map(|row| [(row, 0), (row, 1)]);
        match rows.threads {
            Threads::One => with_scratch(room, |strips| {
                halves.for_each(|(row, half)| take(row, half, 0..blocks(half), strips));
                Ok(())
            }),
            Threads::All => halves.try_for_each(|(row, half)| {
                workers::spread(blocks(half), work_of::<V>(sides[0] * sides[1]) / 2, &|blocks| {
                    with_scratch(room, |strips| {
                        take(row, half, blocks, strips);
                        Ok(())
                    })
                })
            }),
        }
    }

    unsafe fn first_half(
        &self,
        source: Matrix<Element<V>>,
        target: Matrix<Element<V>>,
        columns: Range<usize>,
        strips: *mut Number<V>,
    ) {
        let passes = &self.passes[0];
        let len = passes.len();
        let order = passes.order.as_ptr();
        let lane_roots = self.lane_roots.as_ptr();
        passes.run_from(source.from(0, columns.start), columns.len(), strips);
        for (nth, first) in columns.clone().step_by(V::LANES).enumerate() {
            let strip = strips.add(nth * len);
            let strip_roots = self.strip_roots[first / V::LANES * len..].as_ptr();
            store_rows(
                target.from(first, 0),
                [V::LANES.min(columns.end - first), len],
                #[inline(always)]
                move |row| {
                    let root = *lane_roots.add(row) * Number::splat(*strip_roots.add(row));
                    strip.add(*order.add(row) as usize).read() * root
                },
            );
        }
    }
}
