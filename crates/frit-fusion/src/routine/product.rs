//! Matrix products: by the device's library where that was chosen, and otherwise by a tiled kernel. That of a CPU is
//! in [`panels`](super::panels).
//!
//! On a GPU a work-group computes a square of the result, and a work-item a few of its rows and columns, in registers. The
//! factors pass through local memory in slabs, each read from memory while the one before is multiplied.

use frit_ir::{Builder, DType, MemoryId, Type, Value, Values, number};

use super::port::Port;
use super::{Array, Callee, Launches, LibraryTask, Task, Writer};
use crate::computation::Strided;
use crate::graph::routine::matrix_strides;
use crate::lower::Site;
use crate::size::Size;

/// The depth of a slab.
const SLAB: u32 = 8;
/// The elements of a slab that a GPU's work-item reads at once. Each line of a slab is padded by as many, so that a
/// column lies in several banks.
const RUN: u32 = 4;

#[derive(Debug, Hash)]
pub(super) struct Tiles {
    dtype: DType,
    /// The rows, and the columns, of a work-item.
    share: u32,
    /// Those of them that lie side by side.
    run: u32,
    /// For each factor, whether its elements follow each other along the depth.
    is_deep: [bool; 2],
}

/// The number of products, and the sizes of each.
#[derive(Clone, Copy)]
pub(super) struct Extents {
    pub batch: Size,
    pub rows: Size,
    pub depth: Size,
    pub columns: Size,
}

pub(super) fn multiply_add(b: &Builder, x: Value, y: Value, sum: Value) -> Value {
    if b.type_of(x).is_float() { b.mul_add(x, y, sum) } else { b.add(b.mul(x, y), sum) }
}

fn strides_of(layouts: &[&Strided]) -> [[Size; 3]; 2] {
    [0, 1].map(|nth| matrix_strides(layouts[nth]).expect("a factor in another layout is copied"))
}

/// Whether all left factors meet the same right one, and their rows follow each other.
pub(super) fn is_one_matrix(layouts: &[&Strided]) -> bool {
    let [left, right] = strides_of(layouts);
    let rows = layouts[0].shape[layouts[0].shape.len() - 2];
    right[0] == 0 && left[0] == rows * left[1] && left[2] == 1
}

impl Launches<'_> {
    pub(super) fn product(
        &mut self,
        factors: [&Array; 2],
        layouts: &[&Strided],
        result: &Array,
        library: Option<&'static str>,
    ) {
        let [[mut rows, depth], [_, columns]] =
            [0, 1].map(|nth| *layouts[nth].shape.last_chunk().expect("a factor is a matrix"));
        let strides = strides_of(layouts);
        let dtype = result.dtype;
        let mut batch = result.len / (rows * columns);
        if is_one_matrix(layouts) {
            (batch, rows) = (Size::ONE, batch * rows);
        }
        let sizes = [batch, rows, depth, columns]
            .into_iter()
            .chain(strides.iter().flat_map(|strides| [strides[1], strides[2]]));
        if sizes.fold(Size::ZERO, Size::at_least) <= i32::MAX
            && let Some(name) = library
        {
            let scalars = [&[batch, rows, depth, columns], strides.as_flattened()].concat();
            self.add(Callee::Library(LibraryTask::Product(name, dtype)), Size::ZERO, [&factors, &[result]], &scalars);
        } else if self.device.is_simd() {
            self.product_in_panels(factors, strides, Extents { batch, rows, depth, columns }, result);
        } else {
            self.product_in_squares(factors, strides, Extents { batch, rows, depth, columns }, result);
        }
        self.add_work(result.len.saturating_mul(depth));
    }

    fn product_in_squares(&mut self, factors: [&Array; 2], strides: [[Size; 3]; 2], extents: Extents, result: &Array) {
        let Extents { batch, rows, depth, columns } = extents;
        let dtype = result.dtype;
        let items: usize = 1 << (self.geometry.group.ilog2() / 2);
        let groups = |share: usize| [rows, columns].map(|extent| extent.div_ceil(items * share));
        let fills_device = batch * groups(8)[0] * groups(8)[1] >= self.device.compute_units as usize;
        let is_large = fills_device && rows.at_most(columns) > 4 * items && dtype.size() < 8;
        let share = if is_large { 8 } else { 4 };
        let run = RUN * 32 / Type::of(dtype).bits();
        let [down, across] = groups(share);
        let [left, right] = strides;
        let tiles = Tiles { dtype, share: share as u32, run, is_deep: [left[2] == 1, right[2] != 1] };
        let scalars = [
            down,
            across,
            depth,
            rows,
            left[0],
            left[1].at_least(left[2]),
            columns,
            right[0],
            right[1].at_least(right[2]),
        ];
        self.launch(Task::Multiply(tiles), (batch * down * across, items * items), &factors, &[result], &scalars);
    }
}

/// A factor, as lines that run along the depth: the rows of the left one, or the columns of the right one.
struct Factor<'a> {
    port: Port<'a>,
    slab: MemoryId,
    lines: Value,
    /// The work-group's first line.
    first: Value,
    /// The line and the depth of each element that the work-item brings to a slab, and its index for the first slab.
    elements: Vec<[Value; 3]>,
    /// The elements from one depth to the next.
    step: Value,
}

impl Tiles {
    pub fn write(&self, w: &Writer) {
        let b = &w.b;
        let ty = Type::of(self.dtype);
        let [down, across, depth] = w.arguments();
        let items = w.geometry.group.isqrt();
        let side = items * self.share;
        let pitch = w.int(items * self.share + RUN);
        let split = |x, size: u32| (b.shr(x, w.int(size.ilog2())), b.and(x, w.int(size - 1)));
        let (rest, column) = w.divide(w.group_id(), across);
        let (matrix, row) = w.divide(rest, down);
        let factors = [(0, row), (1, column)].map(|(position, nth)| {
            let is_deep = self.is_deep[position];
            let [lines, matrix_stride, stride] = w.arguments();
            let first = b.mul(nth, w.int(side));
            let (across, step) = if is_deep { (stride, w.int(1)) } else { (w.int(1), stride) };
            let element = |done: u32| {
                let (slow, fast) = split(b.add(w.int(done), w.local_id()), if is_deep { SLAB } else { side });
                let (line, deep) = if is_deep { (slow, fast) } else { (fast, slow) };
                [line, deep, w.at(matrix, matrix_stride, w.at(b.add(first, line), across, b.mul(deep, step)))]
            };
            let elements = (0..side * SLAB).step_by(w.geometry.group as usize).map(element).collect();
            let port = w.operand(position, self.dtype);
            let slab = b.local(ty.dtype(), (side + RUN) * SLAB);
            Factor { port, slab, lines, first, elements, step }
        });
        let result = w.result(self.dtype);
        let own: [Value; 2] =
            if items == w.geometry.lanes { w.sub_group_and_lane() } else { split(w.local_id(), items) }.into();
        let line = |side: usize, nth: u32| {
            w.at(own[side], w.int(self.run), w.int(nth / self.run * self.run * items + nth % self.run))
        };

        let elements =
            || factors.iter().flat_map(|factor| factor.elements.iter().map(move |element| (factor, element)));
        let fetch = |start: Value| {
            factors.iter().enumerate().flat_map(move |(position, factor)| {
                let site = |&[line, deep, index]: &[Value; 3]| {
                    let line = b.add(factor.first, line);
                    let exists = b.and(b.lt(line, factor.lines), b.lt(deep, b.sub(depth, start)));
                    let mut coordinates = [matrix, line, b.add(start, deep)];
                    coordinates[1..].rotate_left(position);
                    Site { coordinates, index: w.at(start, factor.step, index), mask: Some(exists) }
                };
                let sites: Vec<Site> = factor.elements.iter().map(site).collect();
                factor.port.load_or_zero(w, &sites)
            })
        };
        let count = (self.share * self.share) as usize;
        let initial: Values = std::iter::repeat_n(b.constant(ty, 0), count).chain(fetch(w.int(0))).collect();
        let state = b.for_loop([w.int(0), depth, w.int(SLAB)], &initial, |start, state| {
            for ((factor, &[line, deep, _]), &value) in elements().zip(&state[count..]) {
                b.store(factor.slab, w.at(deep, pitch, line), None, value);
            }
            b.barrier();
            let next: Values = fetch(b.add(start, w.int(SLAB))).collect();
            let sums = (0..SLAB).fold(state[..count].to_vec(), |sums, deep| {
                let [left, right] = [0, 1].map(|side| -> Values {
                    let index = |nth| w.at(w.int(deep), pitch, line(side, nth));
                    let load = |nth| b.load_run(factors[side].slab, index(nth), None, self.run as usize);
                    (0..self.share).step_by(self.run as usize).flat_map(load).collect()
                });
                let pairs = left.iter().flat_map(|&x| right.iter().map(move |&y| (x, y)));
                pairs.zip(sums).map(|((x, y), sum)| multiply_add(b, x, y, sum)).collect()
            });
            b.barrier();
            sums.into_iter().chain(next)
        });

        let [left, right] = &factors;
        for (nth, &sum) in (0..).zip(&state[..count]) {
            let row = b.add(left.first, line(0, nth / self.share));
            let column = b.add(right.first, line(1, nth % self.share));
            let exists = b.and(b.lt(row, left.lines), b.lt(column, right.lines));
            let index = w.at(w.at(matrix, left.lines, row), right.lines, column);
            let site = Site { coordinates: [matrix, row, column], index, mask: Some(exists) };
            result.store(w, &[site], &[Values::from_elem(number::wrap(b, self.dtype, sum), 1)], false);
        }
    }
}
