//! How the kernels read places, values and old elements, which may be fused. A *position* counts the parts of the values.

use frit_ir::{Builder, DType, MemoryId, Value};
use smallvec::smallvec;

use crate::computation::ACCESS_BYTES;
use crate::lower::Site;
use crate::routine::Writer;
use crate::routine::port::{Port, Run};

/// A position, and whether it exists.
pub(super) type At = (Value, Value);

/// A work-item's positions in a tile that starts at `first`. Those below `end` exist.
pub(super) fn positions(w: &Writer, first: Value, end: Value, steps: usize) -> Vec<At> {
    let position = |step| w.b.add(first, w.b.add(w.int(step * w.geometry.group), w.local_id()));
    (0..steps as u32).map(position).map(|position| (position, w.b.lt(position, end))).collect()
}

pub(super) fn any(b: &Builder, conditions: impl IntoIterator<Item = Value>) -> Value {
    conditions.into_iter().fold(b.bool(false), |x, y| b.or(x, y))
}

/// The elements in one access to rows of a width.
fn run_in_rows(dtype: DType, width: u32) -> usize {
    (1 << width.trailing_zeros()).min(ACCESS_BYTES / dtype.size())
}

/// Loads one of a memory's rows, in as few accesses as may be.
pub(super) fn load_row(w: &Writer, (memory, dtype): (MemoryId, DType), row: Value, width: u32) -> Vec<Value> {
    let b = &w.b;
    let run = run_in_rows(dtype, width);
    let load = |column| match w.at(row, w.int(width), w.int(column)) {
        index if run == 1 => smallvec![b.load(memory, index, None)],
        index => b.load_run(memory, index, None, run),
    };
    (0..width).step_by(run).flat_map(load).collect()
}

/// Stores one of a memory's rows likewise.
pub(super) fn store_row(
    w: &Writer,
    (memory, dtype): (MemoryId, DType),
    row: Value,
    mask: Option<Value>,
    floats: &[Value],
) {
    let width = floats.len() as u32;
    let run = run_in_rows(dtype, width);
    for (column, run) in (0..).step_by(run).zip(floats.chunks(run)) {
        w.b.store_run(memory, w.at(row, w.int(width), w.int(column)), mask, run, false);
    }
}

/// An operand, with an element for every so many positions.
#[derive(Clone, Copy)]
pub(super) struct Input<'a> {
    w: &'a Writer<'a>,
    port: Port<'a>,
    parts: u32,
}

impl<'a> Input<'a> {
    /// Declares the launch's `nth` operand.
    pub fn new(w: &'a Writer<'a>, nth: usize, dtype: DType, parts: usize) -> Self {
        Self { w, port: w.operand(nth, dtype), parts: parts as u32 }
    }

    /// What `pick` makes of the element at each position, and of the part that the position stands for.
    fn read(self, tile: &[At], pick: impl Fn(&[Value], Value) -> Value) -> Vec<Value> {
        let w = self.w;
        let split = |&(position, mask): &At| {
            let (index, part) = w.divide(position, w.int(self.parts));
            (Site { coordinates: [w.int(0), index, w.int(0)], index, mask: Some(mask) }, part)
        };
        let (sites, parts): (Vec<_>, Vec<_>) = tile.iter().map(split).unzip();
        self.port.load(w, &sites, Run::SINGLE).iter().zip(parts).map(|(element, part)| pick(element, part)).collect()
    }

    /// The places of the values' parts. One is negative if its value is dropped, and unspecified if that doesn't exist.
    pub fn places(self, tile: &[At]) -> Vec<Value> {
        let w = self.w;
        self.read(tile, |place, part| w.at(w.index(place[0]), w.int(self.parts), part))
    }

    /// The parts, and zero where one doesn't exist.
    pub fn floats(self, tile: &[At]) -> Vec<Value> {
        let b = &self.w.b;
        let floats = self.read(tile, |x, part| b.select(b.eq(part, self.w.int(0)), x[0], x[x.len() - 1]));
        let or_zero = |(x, &(_, mask)): (Value, &At)| match self.port {
            Port::Fused(_) => b.select(mask, x, b.constant(b.type_of(x), 0)),
            Port::Memory(..) => x,
        };
        floats.into_iter().zip(tile).map(or_zero).collect()
    }
}
