//! The steps that index by arrays, scan, sort, search and multiply: what each means to the reference and to frit.

use std::cmp::Ordering;

use frit::{AnyArray, DType, Scatter, Side};

use crate::naive::{Cell, Dense, each_index, element, of_sums, working};
use crate::program::broadcast;

/// How indices choose elements.
#[derive(Clone, Copy, Debug)]
pub enum Choice {
    Axis(usize),
    Along(usize),
    /// This many arrays, for the first axes.
    At(usize),
}

#[derive(Clone, Copy, Debug)]
pub enum Indexed {
    /// An array and its indices.
    Take(Choice),
    /// An array, its indices, and the values.
    Scatter(Choice, Scatter),
    Scan {
        is_product: bool,
        axis: usize,
    },
    /// With `top`, only so many of the first.
    Sort {
        axis: usize,
        descending: bool,
        gives_positions: bool,
        top: Option<usize>,
    },
    Search(Side),
    IsIn,
    TakeWhere,
    /// The indices on one axis.
    Nonzero(usize),
    /// One of the four results.
    Unique(usize),
    Matmul,
}

/// The order of a sort, in which NaN is the greatest.
fn order(a: Cell, b: Cell) -> Ordering {
    let real = |a: Cell, b: Cell| a.partial_cmp(&b).unwrap_or_else(|| a.float().is_nan().cmp(&b.float().is_nan()));
    real(a.parts()[0], b.parts()[0]).then(real(a.parts()[1], b.parts()[1]))
}

fn vector(dtype: DType, cells: impl IntoIterator<Item = Cell>) -> Dense {
    let cells = Vec::from_iter(cells);
    Dense { dtype, shape: vec![cells.len()], cells }
}

fn int(position: usize) -> Cell {
    Cell::Int(position as i128)
}

impl Choice {
    /// The row-major position of each element that is chosen.
    pub fn positions(self, array: &Dense, indices: &[&Dense]) -> Dense {
        let wrapped = |cell: Cell, axis: usize| cell.int().rem_euclid(array.shape[axis] as i128) as usize;
        let (first, count) = match self {
            Self::Along(along) => {
                let mut lines = array.shape.clone();
                lines[along] = 1;
                return Dense::from_fn(DType::I64, &broadcast(&lines, &indices[0].shape).unwrap(), |index| {
                    let chosen = wrapped(indices[0].at(index), along);
                    int(array.position(|axis| if axis == along { chosen } else { index[axis] % array.shape[axis] }))
                });
            }
            Self::Axis(axis) => (axis, 1),
            Self::At(count) => (0, count),
        };
        let picked =
            indices[..count].iter().fold(Vec::new(), |shape, indices| broadcast(&shape, &indices.shape).unwrap());
        Dense::from_fn(DType::I64, &[&array.shape[..first], &picked, &array.shape[first + count..]].concat(), |index| {
            int(array.position(|axis| match axis.checked_sub(first) {
                None => index[axis],
                Some(nth) if nth < count => wrapped(indices[nth].at(&index[..first + picked.len()]), axis),
                Some(_) => index[axis - count + picked.len()],
            }))
        })
    }
}

/// A function of each line along an axis, which gives `len` elements.
fn by_lines(array: &Dense, axis: usize, dtype: DType, len: usize, function: impl Fn(Vec<Cell>) -> Vec<Cell>) -> Dense {
    let with = |extent| [&array.shape[..axis], &[extent], &array.shape[axis + 1..]].concat();
    let mut result = Dense::from_fn(dtype, &with(len), |_| int(0));
    each_index(&with(1), |index| {
        let place = |of: &Dense, nth| of.position(|other| if other == axis { nth } else { index[other] });
        let line = function((0..array.shape[axis]).map(|nth| array.cells[place(array, nth)]).collect());
        for (nth, &cell) in line[..len].iter().enumerate() {
            let place = place(&result, nth);
            result.cells[place] = cell;
        }
    });
    result
}

fn sorted_positions(line: &[Cell], descending: bool) -> Vec<usize> {
    let mut positions: Vec<usize> = (0..line.len()).collect();
    positions.sort_by(|&i, &j| if descending { order(line[j], line[i]) } else { order(line[i], line[j]) });
    positions
}

impl Indexed {
    pub fn expected(self, operands: &[&Dense]) -> Dense {
        let a = operands[0];
        let last = operands[operands.len() - 1];
        let dtype = operands[0].dtype;
        let [plus, times] = if dtype == DType::Bool { ["or", "and"] } else { ["add", "mul"] };
        let map = |array: &Dense, dtype, function: &dyn Fn(Cell) -> Cell| {
            Dense::from_fn(dtype, &array.shape, |index| function(array.at(index)))
        };
        match self {
            Self::Take(choice) => {
                map(&choice.positions(a, &operands[1..]), dtype, &|place| a.cells[place.int() as usize])
            }
            Self::Scatter(choice, how) => {
                let places = choice.positions(a, &operands[1..]);
                let mut result = a.clone();
                each_index(&places.shape, |index| {
                    let old = &mut result.cells[places.at(index).int() as usize];
                    let new = last.at(index);
                    *old = match how {
                        Scatter::Overwrite => new,
                        Scatter::Add => element(plus, working(dtype), &[*old, new]),
                        Scatter::Min => element("minimum", dtype, &[*old, new]),
                        _ => element("maximum", dtype, &[*old, new]),
                    };
                });
                map(&result, dtype, &|cell| cell.cast(dtype))
            }
            Self::Scan { is_product, axis } => by_lines(a, axis, of_sums(dtype), a.shape[axis], |mut line| {
                for nth in 1..line.len() {
                    line[nth] =
                        element(if is_product { "mul" } else { "add" }, working(of_sums(dtype)), &line[nth - 1..=nth]);
                }
                line.iter().map(|cell| cell.cast(of_sums(dtype))).collect()
            }),
            Self::Sort { axis, descending, gives_positions, top } => by_lines(
                a,
                axis,
                if gives_positions { DType::I64 } else { dtype },
                top.unwrap_or(a.shape[axis]),
                |line| {
                    sorted_positions(&line, descending)
                        .into_iter()
                        .map(|nth| if gives_positions { int(nth) } else { line[nth] })
                        .collect()
                },
            ),
            Self::Search(side) => map(last, DType::I64, &|value| {
                int(a.cells.partition_point(|&cell| {
                    order(cell, value).is_lt() || side == Side::Right && order(cell, value).is_eq()
                }))
            }),
            Self::IsIn => map(a, DType::Bool, &|cell| int(last.cells.contains(&cell).into())),
            Self::TakeWhere => {
                let rest = &a.shape[last.shape.len()..];
                let count = last.cells.iter().filter(|cell| cell.int() != 0).count();
                let is_kept = |place: &usize| last.cells[place / rest.iter().product::<usize>()].int() != 0;
                let cells = (0..a.cells.len()).filter(is_kept).map(|place| a.cells[place]).collect();
                Dense { dtype, shape: [&[count], rest].concat(), cells }
            }
            Self::Nonzero(axis) => {
                let mut cells = Vec::new();
                each_index(&a.shape, |index| {
                    cells.extend((a.at(index).cast(DType::Bool).int() != 0).then(|| int(index[axis])))
                });
                vector(DType::I64, cells)
            }
            Self::Unique(nth) => {
                let positions = sorted_positions(&a.cells, false);
                let runs = positions.chunk_by(|&i, &j| a.cells[i] == a.cells[j]);
                let mut inverse = map(a, DType::I64, &|_| int(0));
                runs.clone()
                    .enumerate()
                    .for_each(|(label, run)| run.iter().for_each(|&place| inverse.cells[place] = int(label)));
                match nth {
                    0 => vector(dtype, runs.map(|run| a.cells[run[0]])),
                    1 => vector(DType::I64, runs.map(|run| int(run[0]))),
                    2 => inverse,
                    _ => vector(DType::I64, runs.map(|run| int(run.len()))),
                }
            }
            Self::Matmul => {
                let [(ours, &[rows, depth]), (theirs, &[_, columns])] =
                    [a, last].map(|factor| factor.shape.split_last_chunk().unwrap());
                let batch = broadcast(ours, theirs).unwrap();
                let wide = working(dtype);
                Dense::from_fn(dtype, &[&batch[..], &[rows, columns]].concat(), |index| {
                    let (matrix, &[row, column]) = index.split_last_chunk().unwrap();
                    let mut left = [matrix, &[row, 0]].concat();
                    let mut right = [matrix, &[0, column]].concat();
                    let term = |nth| {
                        (left[batch.len() + 1], right[batch.len()]) = (nth, nth);
                        element(times, wide, &[a.at(&left), last.at(&right)])
                    };
                    let sum =
                        (0..depth).map(term).fold(int(0).cast(wide), |sum, term| element(plus, wide, &[sum, term]));
                    sum.cast(dtype)
                })
            }
        }
    }

    pub fn build(self, operands: &mut [AnyArray]) -> AnyArray {
        let (a, others) = operands.split_first_mut().unwrap();
        let others: Vec<&AnyArray> = others.iter().collect();
        match self {
            Self::Take(Choice::Axis(axis)) => a.take(others[0], axis),
            Self::Take(Choice::Along(axis)) => a.take_along_axis(others[0], axis),
            Self::Take(Choice::At(_)) => a.take_at(&others),
            Self::Scatter(choice, how) => {
                match choice {
                    Choice::Axis(axis) => a.scatter(others[0], axis, others[1], how),
                    Choice::Along(axis) => a.scatter_along_axis(others[0], axis, others[1], how),
                    Choice::At(count) => a.scatter_at(&others[..count], others[count], how),
                }
                a.clone()
            }
            Self::Scan { is_product: false, axis } => a.cumulative_sum(axis),
            Self::Scan { axis, .. } => a.cumulative_prod(axis),
            Self::Sort { axis, descending, gives_positions, top } => match (top, descending, gives_positions) {
                (Some(k), _, false) => a.top_k(k, axis).0,
                (Some(k), _, true) => a.top_k(k, axis).1,
                (None, false, false) => a.sort(axis),
                (None, false, true) => a.argsort(axis),
                (None, true, false) => a.sort_descending(axis),
                (None, true, true) => a.argsort_descending(axis),
            },
            Self::Search(side) => a.searchsorted(others[0], side),
            Self::IsIn => a.isin(others[0]),
            Self::TakeWhere => a.take_where(others[0]),
            Self::Nonzero(axis) => crate::insist(|| a.nonzero()).unwrap().swap_remove(axis),
            Self::Unique(0) => a.unique_values(),
            Self::Unique(1) => a.unique_all().indices,
            Self::Unique(2) => a.unique_inverse().1,
            Self::Unique(_) => a.unique_counts().1,
            Self::Matmul if a.dtype().unwrap() == DType::Bool => a.matmul(others[0]),
            // The sign of a zero depends on whether the sum started from one.
            Self::Matmul => a.matmul(others[0]) + 0,
        }
    }
}
