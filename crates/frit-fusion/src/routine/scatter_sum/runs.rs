//! How a work-group reads its bucket's rows, which lie in one *run* in each tile.

use frit_ir::{DType, MemoryId, Type, Value};
use smallvec::smallvec;

use super::buckets::BucketRoom;
use super::input::At;
use super::table::{ENTRY, Table, bounds, owner};
use crate::operation::ElementOp;
use crate::routine::Writer;
use crate::routine::fold::{Fold, of_group, of_lane};

/// What the partition wrote.
pub(super) struct Runs {
    keys: MemoryId,
    floats: MemoryId,
    pub table: Table,
    exponents: MemoryId,
    tiles: Value,
    tile_len: Value,
    /// The floats in a row.
    pub width: u32,
    /// The rows that a work-item loads together.
    steps: u32,
}

impl Runs {
    /// Declares their buffers and their arguments.
    pub fn new(w: &Writer, BucketRoom { key, width, .. }: BucketRoom, real: DType, steps: u32) -> Self {
        let [keys, floats, entries, exponents] = [key, real, ENTRY, DType::I32].map(|dtype| w.b.buffer(dtype, false));
        let [tiles, tile_len, buckets] = w.arguments();
        Self { keys, floats, table: Table { entries, buckets }, exponents, tiles, tile_len, width, steps }
    }

    /// The greatest exponent of all values. It has a barrier.
    pub fn greatest(&self, w: &Writer) -> Value {
        let b = &w.b;
        let tiles = [w.local_id(), self.tiles, w.int(w.geometry.group)];
        let raise = |tile, greatest: &[Value]| [b.max(greatest[0], b.load(self.exponents, tile, None))];
        of_group(w, b.for_loop(tiles, &[b.int(Type::I32, 0)], raise)[0], |x, y| b.max(x, y))
    }

    /// Gives `visit` a few values at a time, under uniform control: their keys and whether they exist, and then the values.
    /// It also gets an `I32` of this work-item, which starts at 0, and gives the next.
    pub fn visit(&self, w: &Writer, visit: impl FnOnce(&[At], &[Value], Value) -> Value) -> Value {
        let b = &w.b;
        let group = w.geometry.group;
        let (nth, lane) = w.sub_group_and_lane();
        let own_tile = |first| b.add(first, w.at(lane, w.int(group / w.geometry.lanes), nth));
        let initial = [b.int(Type::I32, 0), self.table.load(w, own_tile(w.int(0)), self.tiles)];
        b.for_loop([w.int(0), self.tiles, w.int(group)], &initial, |first, state| {
            let tile = own_tile(first);
            // This arrives while it goes through the runs.
            let next = self.table.load(w, b.add(tile, w.int(group)), self.tiles);
            let run = bounds(w, state[1]).map(|bound| w.at(tile, self.tile_len, bound));
            [self.visit_runs(w, run, state[0], visit), next]
        })[0]
    }

    /// Each lane has a run, and the sub-group goes through those as if they were one.
    fn visit_runs(
        &self,
        w: &Writer,
        [start, end]: [Value; 2],
        state: Value,
        visit: impl FnOnce(&[At], &[Value], Value) -> Value,
    ) -> Value {
        let b = &w.b;
        let lanes = w.geometry.lanes;
        let lane = w.sub_group_and_lane().1;
        let width = w.int(self.width);
        let from_lane = |x, lane| of_lane(w, &[x], lane)[0];
        let fold = Fold { op: ElementOp::Add, dtype: w.geometry.ty.dtype() };
        let through = fold.scan_lanes(w, smallvec![b.sub(end, start)], lanes)[0];
        let total = from_lane(through, w.int(lanes - 1));
        let distance = b.sub(end, through);
        b.for_loop([w.int(0), total, w.int(lanes * self.steps)], &[state], |done, state| {
            let load = |step: u32| {
                // Beyond the end it is the last row again. With masks, NVIDIA's compiler has each load wait for the one before.
                let wanted = b.add(done, b.add(w.int(step * lanes), lane));
                let number = b.min(wanted, b.sub(total, w.int(1)));
                let owner = owner(w, lanes, number, |lane| from_lane(through, lane));
                let position = b.add(number, from_lane(distance, owner));
                let key = b.load(self.keys, position, None);
                let of_column = |nth: u32| {
                    // Lanes start at different columns, so that fewer meet at one sum of a crowded row.
                    let column = w.divide(b.add(lane, w.int(nth)), width).1;
                    let [scale, offset] = [width, column].map(|x| b.convert(b.type_of(key), x));
                    let float = b.load(self.floats, w.at(position, width, column), None);
                    ((b.add(b.mul(key, scale), offset), b.lt(wanted, total)), float)
                };
                (0..self.width).map(of_column).collect::<Vec<_>>()
            };
            let (keys, floats): (Vec<_>, Vec<_>) = (0..self.steps).flat_map(load).unzip();
            [visit(&keys, &floats, state[0])]
        })[0]
    }
}
