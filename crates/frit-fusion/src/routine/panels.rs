//! Matrix products on a CPU.
//!
//! A work-group is one sub-group, and computes a tile of the result. For each slab of the depth it copies its parts of the
//! factors to local memory, in the order in which it will read them. A *strip* of the right factor, as wide as the lanes,
//! then stays in the first cache while it meets each *panel* of a few rows of the left one, whose sums stay in registers.
//!
//! Each element is the sum, in order, of its slabs' sums, so it doesn't depend on the tiles.

use frit_ir::{DType, MemoryId, Type, Value, Values, number};

use super::port::Port;
use super::product::{Extents, multiply_add};
use super::{Array, Launches, Task, Writer};
use crate::describe::outgrows_caches;
use crate::lower::Site;
use crate::size::Size;

/// The bytes of a strip, which leave half of the first cache to the panels.
const STRIP_BYTES: usize = 16 << 10;
/// The depth of a slab. In a shallower one, the sums would go to memory too often.
const SLAB_DEPTHS: [usize; 2] = [128, 256];
/// The steps along the depth in one turn of the innermost loop. A slab is padded with zeros to a multiple of this,
/// which divides a register.
const UNROLLED: u32 = 4;
/// More rows in a panel would gain nothing, and waste more at a tile's edge.
const MOST_PANEL_ROWS: usize = 12;
/// The most rows and columns in a tile, for elements of 32 and of 64 bits. It then fits a megabyte of local memory, and
/// copying the factors takes a few percent of the time.
const MOST_SIDES: [[usize; 2]; 2] = [[192, 384], [144, 192]];
/// Tiles are halved until each core has one, while they keep so many multiplications, which take some microseconds.
const LEAST_TILE_WORK: usize = 1 << 18;
const SHORTEST_SIDE: usize = 32;
/// With a few tiles for each core, the last ones end at about the same time. That is worth cutting down to this side.
const TILES_PER_CORE: usize = 4;
const SHORTEST_EVEN_SIDE: usize = 128;

#[derive(Debug, Hash)]
pub(super) struct Panels {
    dtype: DType,
    /// The rows in a panel.
    rows: u32,
    slab: u32,
    /// The elements in one register.
    register: u32,
    /// For each factor, whether its elements follow each other along the depth.
    is_deep: [bool; 2],
    pub streaming: bool,
}

/// The most rows and columns in a tile.
fn most_sides(dtype: DType) -> [usize; 2] {
    MOST_SIDES[usize::from(dtype.size() == 8)]
}

/// The rows and the columns of a tile, which are multiples of `units`.
fn tile_sides(extents: Extents, dtype: DType, units: [usize; 2], cores: usize) -> [Size; 2] {
    let Extents { batch, rows, depth, columns } = extents;
    let extents = [rows, columns];
    let mut counts = [0, 1].map(|axis| extents[axis].div_ceil(most_sides(dtype)[axis]));
    loop {
        let sides = [0, 1].map(|axis| extents[axis].div_ceil(counts[axis]).next_multiple_of(units[axis]));
        let longer = usize::from(sides[1] > sides[0]);
        let tiles = batch * counts[0] * counts[1];
        let has_work = || (sides[0] * sides[1]).saturating_mul(depth) >= 2 * LEAST_TILE_WORK;
        let is_halved = match () {
            _ if tiles < cores => sides[longer] >= 2 * SHORTEST_SIDE.max(units[longer]) && has_work(),
            _ => tiles < TILES_PER_CORE * cores && cores > 1 && sides[longer] >= 2 * SHORTEST_EVEN_SIDE,
        };
        if !is_halved {
            return sides;
        }
        counts[longer] *= 2;
    }
}

impl Launches<'_> {
    pub(super) fn product_in_panels(
        &mut self,
        factors: [&Array; 2],
        strides: [[Size; 3]; 2],
        extents: Extents,
        result: &Array,
    ) {
        let Extents { batch, rows, depth, columns } = extents;
        let dtype = result.dtype;
        let size = Type::of(dtype).bits() as usize / 8;
        let register = self.device.register_lanes as usize * 4 / size;
        // The sums take three quarters of the registers. Integers need one more for each product.
        let registers = self.device.vector_registers as usize;
        let for_sums = if dtype.is_float() { registers * 3 / 4 } else { registers / 2 };
        let mut lanes = register * registers / 8;
        while lanes > self.device.register_lanes as usize && columns <= lanes / 2 {
            lanes /= 2;
        }
        let panel_rows = (for_sums * register / lanes).min(MOST_PANEL_ROWS).min(lanes);
        let slab = (STRIP_BYTES / (lanes * size)).clamp(SLAB_DEPTHS[0], SLAB_DEPTHS[1]);

        let [height, width] = tile_sides(extents, dtype, [panel_rows, lanes], self.device.cores);
        let down = rows.div_ceil(height);
        let across = columns.div_ceil(width);
        let [left, right] = strides;
        let is_deep = [left[2] == 1, right[2] != 1];
        let streaming = outgrows_caches(result.bytes(), self.device) && columns.is_multiple_of(lanes);
        let task =
            Panels { dtype, rows: panel_rows as u32, slab: slab as u32, register: register as u32, is_deep, streaming };
        let of_factor =
            |lines: Size, side: Size, [matrix, row, column]: [Size; 3]| [lines, side, matrix, row.at_least(column)];
        let scalars =
            [&[down, across, depth][..], &of_factor(rows, height, left), &of_factor(columns, width, right)].concat();
        self.launch(Task::Panels(task), (batch * down * across, lanes), &factors, &[result], &scalars);
    }
}

/// A work-group's part of a factor, as lines that run along the depth: rows of the left one, or columns of the right one.
struct Factor<'a> {
    port: Port<'a>,
    position: usize,
    matrix: Value,
    /// Where the matrix starts, and the elements from one line and from one depth to the next.
    start: Value,
    steps: [Value; 2],
    /// All the factor's lines, the work-group's first one, and how many it has.
    all_lines: Value,
    first: Value,
    lines: Value,
    /// Its copy of a slab.
    local: MemoryId,
}

/// A part of the depth.
#[derive(Clone, Copy)]
struct Slab {
    start: Value,
    len: Value,
    padded_len: Value,
}

impl Factor<'_> {
    /// The elements from a line and a depth on, across the lines or along the depth. They are zero beyond the slab.
    fn load(&self, w: &Writer, slab: Slab, [line, deep]: [Value; 2], is_across: bool) -> Value {
        let b = &w.b;
        let lane = w.local_id();
        let [line_lane, deep_lane] = if is_across { [lane, w.int(0)] } else { [w.int(0), lane] };
        let exists = b.and(b.lt(line_lane, b.sub(self.lines, line)), b.lt(deep_lane, b.sub(slab.len, deep)));
        let line = b.add(b.add(self.first, line), line_lane);
        let deep = b.add(b.add(slab.start, deep), deep_lane);
        let mut coordinates = [self.matrix, line, deep];
        coordinates[1..].rotate_left(self.position);
        let index = w.at(line, self.steps[0], w.at(deep, self.steps[1], self.start));
        self.port.load_or_zero(w, &[Site { coordinates, index, mask: Some(exists) }])[0]
    }
}

/// Visits `0..ends[0]` and, inside that, `0..ends[1]`, in these steps.
fn for_each(w: &Writer, ends: [Value; 2], steps: [u32; 2], visit: impl FnOnce(Value, Value)) {
    w.b.for_loop([w.int(0), ends[0], w.int(steps[0])], &[], |outer, _| {
        w.b.for_loop([w.int(0), ends[1], w.int(steps[1])], &[], |inner, _| {
            visit(outer, inner);
            []
        })
    });
}

fn next_multiple(w: &Writer, x: Value, unit: u32) -> Value {
    w.b.mul(w.b.div(w.b.add(x, w.int(unit - 1)), w.int(unit)), w.int(unit))
}

impl Panels {
    /// The lanes that are stored together when the left factor is read across its rows: whole registers that hold a panel's.
    fn stored_lanes(&self) -> u32 {
        self.rows.next_power_of_two().max(self.register)
    }

    /// The elements from one row to the next in the left factor's copy, or a share of those from one panel to the next.
    fn pitch(&self) -> u32 {
        self.slab + self.stored_lanes()
    }

    /// The place of an element in the left factor's copy, from its panel's first row.
    fn left_index(&self, w: &Writer, panel: Value, row: u32, deep: Value) -> Value {
        let [row_step, deep_step] = if self.is_deep[0] { [self.pitch(), 1] } else { [1, self.rows] };
        w.b.add(w.at(deep, w.int(deep_step), w.b.mul(panel, w.int(self.pitch()))), w.int(row * row_step))
    }

    /// The place of the lanes' elements in strips of so many rows. A spare one puts the strips in different cache sets.
    fn in_strips(w: &Writer, strip: Value, rows: Value, row: Value) -> Value {
        let start = w.b.mul(strip, w.b.add(rows, w.int(1)));
        w.b.add(w.at(row, w.int(w.geometry.lanes), start), w.local_id())
    }

    fn copy_left(&self, w: &Writer, left: &Factor, slab: Slab, height: Value) {
        let b = &w.b;
        let lane = w.local_id();
        if self.is_deep[0] {
            return for_each(w, [height, slab.padded_len], [1, w.geometry.lanes], |row, deep| {
                b.store(
                    left.local,
                    b.add(self.left_index(w, row, 0, deep), lane),
                    None,
                    left.load(w, slab, [row, deep], false),
                );
            });
        }
        // What is stored beyond a panel's rows gives way to the next depth.
        let is_stored = (self.stored_lanes() < w.geometry.lanes).then(|| b.lt(lane, w.int(self.stored_lanes())));
        for_each(w, [slab.padded_len, height], [1, self.rows], |deep, panel| {
            let elements = left.load(w, slab, [panel, deep], true);
            b.store(left.local, b.add(self.left_index(w, panel, 0, deep), lane), is_stored, elements);
            b.barrier();
        });
    }

    fn copy_right(&self, w: &Writer, right: &Factor, slab: Slab) {
        if self.is_deep[1] {
            return self.transpose_right(w, right, slab);
        }
        for_each(w, [slab.padded_len, right.lines], [1, w.geometry.lanes], |deep, strip| {
            let elements = right.load(w, slab, [strip, deep], true);
            w.b.store(right.local, Self::in_strips(w, strip, slab.padded_len, deep), None, elements);
        });
    }

    /// A strip's lines are read along the depth, and laid out in structures of one register each. Loading the fields of
    /// those transposes them by shuffles, which are several times quicker than gathers.
    fn transpose_right(&self, w: &Writer, right: &Factor, slab: Slab) {
        let b = &w.b;
        let lanes = w.geometry.lanes;
        let lane = w.local_id();
        let fields = self.register;
        let structures = b.local(Type::of(self.dtype).dtype(), self.slab * lanes);
        b.for_loop([w.int(0), right.lines, w.int(lanes)], &[], |strip, _| {
            for_each(w, [w.int(lanes), slab.padded_len], [1, lanes], |line, deep| {
                let elements = right.load(w, slab, [b.add(strip, line), deep], false);
                let start = b.add(w.at(line, w.int(fields), b.mul(deep, w.int(lanes))), lane);
                for first in (0..lanes).step_by(fields as usize) {
                    let is_own = b.and(b.le(w.int(first), lane), b.lt(lane, w.int(first + fields)));
                    let mask = (fields < lanes).then_some(is_own);
                    b.store(structures, b.add(start, w.int(first * (lanes - 1))), mask, elements);
                }
            });
            b.barrier();
            b.for_loop([w.int(0), slab.padded_len, w.int(fields)], &[], |deep, _| {
                let start = w.at(lane, w.int(fields), b.mul(deep, w.int(lanes)));
                let places: Values = (0..fields).map(|field| b.add(start, w.int(field))).collect();
                let loaded: Values = places.iter().map(|&place| b.load(structures, place, None)).collect();
                for (field, elements) in (0..).zip(loaded) {
                    let place = Self::in_strips(w, strip, slab.padded_len, b.add(deep, w.int(field)));
                    b.store(right.local, place, None, elements);
                }
                []
            });
            b.barrier();
            []
        });
    }

    /// The sums of a panel and a strip, over a slab.
    fn multiply(&self, w: &Writer, [left, right]: &[Factor; 2], slab: Slab, [panel, strip]: [Value; 2]) -> Values {
        let b = &w.b;
        let zeros = vec![b.constant(Type::of(self.dtype), 0); self.rows as usize];
        b.for_loop([w.int(0), slab.padded_len, w.int(UNROLLED)], &zeros, |first, sums| {
            (0..UNROLLED).fold(sums.to_vec(), |sums, nth| {
                let deep = b.add(first, w.int(nth));
                let y = b.load(right.local, Self::in_strips(w, strip, slab.padded_len, deep), None);
                let x = |row| b.load(left.local, self.left_index(w, panel, row, deep), None);
                (0..).zip(sums).map(|(row, sum)| multiply_add(b, x(row), y, sum)).collect()
            })
        })
    }

    pub fn write(&self, w: &Writer) {
        let b = &w.b;
        let held = Type::of(self.dtype).dtype();
        let lanes = w.geometry.lanes;
        let [most_rows, most_columns] = most_sides(self.dtype).map(|side| side as u32);
        let most_rows = most_rows.next_multiple_of(self.rows);
        let [down, across, depth] = w.arguments();
        let (rest, column) = w.divide(w.group_id(), across);
        let (matrix, row) = w.divide(rest, down);
        let factors = [(0, row, most_rows * self.pitch()), (1, column, most_columns * (self.slab + 1))].map(
            |(position, nth, room)| {
                let [all_lines, side, matrix_stride, stride] = w.arguments();
                let first = b.mul(nth, side);
                Factor {
                    port: w.operand(position, self.dtype),
                    position,
                    matrix,
                    start: b.mul(matrix, matrix_stride),
                    steps: if self.is_deep[position] { [stride, w.int(1)] } else { [w.int(1), stride] },
                    all_lines,
                    first,
                    lines: b.min(side, b.sub(all_lines, first)),
                    local: b.local(held, room),
                }
            },
        );
        let result = w.result(self.dtype);
        let totals = b.local(held, (most_rows + 1) * most_columns);
        let [left, right] = &factors;
        let height = next_multiple(w, left.lines, self.rows);

        b.for_loop([w.int(0), depth, w.int(self.slab)], &[], |start, _| {
            let len = b.min(w.int(self.slab), b.sub(depth, start));
            let slab = Slab {
                start,
                len,
                padded_len: next_multiple(w, len, if self.is_deep[1] { self.register } else { UNROLLED }),
            };
            self.copy_right(w, right, slab);
            self.copy_left(w, left, slab, height);
            b.barrier();
            for_each(w, [right.lines, height], [lanes, self.rows], |strip, panel| {
                let sums = self.multiply(w, &factors, slab, [panel, strip]);
                let places: Values =
                    (0..self.rows).map(|row| Self::in_strips(w, strip, height, b.add(panel, w.int(row)))).collect();
                let pairs = || places.iter().zip(&sums);
                let begin = || {
                    pairs().for_each(|(&place, &sum)| b.store(totals, place, None, sum));
                    []
                };
                let add = || {
                    pairs().for_each(|(&place, &sum)| {
                        b.store(totals, place, None, b.add(b.load(totals, place, None), sum))
                    });
                    []
                };
                b.if_else(b.eq(start, w.int(0)), begin, add);
            });
            b.barrier();
            []
        });

        for_each(w, [left.lines, right.lines], [1, lanes], |row, strip| {
            let total = number::wrap(b, self.dtype, b.load(totals, Self::in_strips(w, strip, height, row), None));
            let exists = b.lt(w.local_id(), b.sub(right.lines, strip));
            let row = b.add(left.first, row);
            let column = b.add(b.add(right.first, strip), w.local_id());
            let index = w.at(w.at(matrix, left.all_lines, row), right.all_lines, column);
            let site = Site { coordinates: [matrix, row, column], index, mask: Some(exists) };
            result.store(w, &[site], &[Values::from_elem(total, 1)], self.streaming);
        });
    }
}
