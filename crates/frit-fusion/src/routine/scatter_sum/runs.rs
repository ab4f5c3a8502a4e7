//! How a work-group reads its bucket's rows, which lie in one *run* in each tile.

use frit_ir::{DType, MemoryId, Type, Value};
use smallvec::smallvec;

use super::STEPS;
use super::buckets::{BucketRoom, OFFSET, OFFSET_BITS, is_hashed};
use super::input::{At, load_row};
use super::table::{ENTRY, Table, bounds, owner};
use crate::operation::ElementOp;
use crate::routine::Writer;
use crate::routine::fold::{Fold, of_group, of_lane};

/// Where the places are nearly in order, a bucket's runs lie in few tiles, which may come at a period that suits few
/// sub-groups. So those move on by this many tiles each time that they take new ones.
const ROTATION: u32 = 13;

/// What the partition wrote.
pub(super) struct Runs {
    /// The type of a key, and the words that they lie in.
    key: DType,
    keys: (MemoryId, DType),
    floats: (MemoryId, DType),
    pub table: Table,
    exponents: MemoryId,
    tiles: Value,
    tile_len: Value,
    /// The floats in a row.
    width: u32,
    /// The neighbouring rows in a *chunk*, which a work-item finds and loads at once. Chunks start at multiples of that.
    chunk: u32,
    /// The chunks that a work-item loads together.
    steps: u32,
}

/// What a work-item knows of the tiles from the start.
#[derive(Clone, Copy)]
pub(super) struct Tiles {
    /// The greatest exponent of all values.
    pub greatest: Value,
    /// The table's entry for its first run.
    first_entry: Value,
}

/// The rows in a chunk, and the chunks that a work-item loads together.
fn chunk_and_steps(room: BucketRoom, are_brief: bool) -> (u32, u32) {
    // More loads than brief runs have rows would be wasted, and the probes of a hash table need the registers.
    let floats = if are_brief || is_hashed(room.key) { STEPS / 2 } else { STEPS } as u32;
    let rows = (floats / room.width).max(1);
    if room.width == 1 && !are_brief { (rows, 1) } else { (1, rows) }
}

/// The type in which the keys are loaded. A chunk's offsets stay in one word until they are needed, since to take that
/// apart is to wait for it.
pub(super) fn key_word(room: BucketRoom, are_brief: bool) -> DType {
    let chunk = chunk_and_steps(room, are_brief).0;
    if room.key == OFFSET && chunk as usize * OFFSET.size() == DType::U64.size() { DType::U64 } else { room.key }
}

impl Runs {
    /// Declares their buffers and their arguments.
    pub fn new(w: &Writer, room: BucketRoom, real: DType, are_brief: bool) -> Self {
        let BucketRoom { key, width, .. } = room;
        let [keys, floats] = [key_word(room, are_brief), real].map(|dtype| (w.b.buffer(dtype, false), dtype));
        let [entries, exponents] = [ENTRY, DType::I32].map(|dtype| w.b.buffer(dtype, false));
        let [tiles, tile_len, buckets] = w.arguments();
        let (chunk, steps) = chunk_and_steps(room, are_brief);
        Self { key, keys, floats, table: Table { entries, buckets }, exponents, tiles, tile_len, width, chunk, steps }
    }

    /// The tile whose run a work-item takes, among a work-group's number of them from the `first` on.
    fn own_tile(w: &Writer, first: Value) -> Value {
        let b = &w.b;
        let (nth, lane) = w.sub_group_and_lane();
        let sub_groups = w.geometry.group / w.geometry.lanes;
        let rotated = w.at(b.shr(first, w.int(w.geometry.group.ilog2())), w.int(ROTATION), nth);
        b.add(first, w.at(lane, w.int(sub_groups), b.and(rotated, w.int(sub_groups - 1))))
    }

    /// Surveys the tiles. `meanwhile` runs while the first loads arrive. It ends with a barrier.
    pub fn survey(&self, w: &Writer, meanwhile: impl FnOnce()) -> Tiles {
        let b = &w.b;
        let group = w.int(w.geometry.group);
        let first_entry = self.table.load(w, Self::own_tile(w, w.int(0)), self.tiles);
        let first = b.load(self.exponents, w.local_id(), Some(b.lt(w.local_id(), self.tiles)));
        meanwhile();
        let later = [b.add(w.local_id(), group), self.tiles, group];
        let own = b.for_loop(later, &[first], |tile, own| [b.max(own[0], b.load(self.exponents, tile, None))]);
        Tiles { greatest: of_group(w, own[0], |x, y| b.max(x, y)), first_entry }
    }

    /// Gives `visit` a few values at a time, under uniform control: their keys and whether they exist, and then the values.
    /// It also gets an `I32` of this work-item, which starts at 0, and gives the next.
    pub fn visit(&self, w: &Writer, tiles: Tiles, visit: impl FnOnce(&[At], &[Value], Value) -> Value) -> Value {
        let b = &w.b;
        let group = w.geometry.group;
        let initial = [b.int(Type::I32, 0), tiles.first_entry];
        b.for_loop([w.int(0), self.tiles, w.int(group)], &initial, |first, state| {
            let tile = Self::own_tile(w, first);
            // This arrives while it goes through the runs.
            let next = self.table.load(w, Self::own_tile(w, b.add(first, w.int(group))), self.tiles);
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
        let chunk_bits = w.int(self.chunk.ilog2());
        let first_chunk = b.shr(start, chunk_bits);
        let end_chunk = b.select(b.lt(start, end), b.shr(b.add(end, w.int(self.chunk - 1)), chunk_bits), first_chunk);
        let fold = Fold { op: ElementOp::Add, dtype: w.geometry.ty.dtype() };
        let through = fold.scan_lanes(w, smallvec![b.sub(end_chunk, first_chunk)], lanes)[0];
        let total = of_lane(w, &[through], w.int(lanes - 1))[0];
        let own = LaneRuns { bounds: [start, end], through, distance: b.sub(end_chunk, through), total };
        let turn = w.int(lanes * self.steps);
        let load = |done| -> Vec<Value> {
            (0..self.steps).flat_map(|step| self.load(w, &own, b.add(done, w.int(step * lanes)))).collect()
        };
        let visit_all = || {
            let initial = [&[state], &load(w.int(0))[..]].concat();
            let last = b.for_loop([w.int(0), total, turn], &initial, |done, state| {
                let loaded = &state[1..];
                // These arrive while it visits the others.
                let later = b.add(done, turn);
                let next = b.if_else(b.lt(later, total), || load(later), || loaded.to_vec());
                let chunks = loaded.chunks(loaded.len() / self.steps as usize);
                let (keys, floats): (Vec<_>, Vec<_>) = chunks.flat_map(|chunk| self.unpack(w, chunk)).unzip();
                [&[visit(&keys, &floats, state[0])], &next[..]].concat()
            });
            [last[0]]
        };
        b.if_else(b.lt(w.int(0), total), visit_all, || [state])[0]
    }

    fn keys_per_word(&self) -> u32 {
        (self.keys.1.size() / self.key.size()) as u32
    }

    /// Lanes start at different columns, so that fewer meet at one sum of a crowded row.
    fn column(&self, w: &Writer, nth: u32) -> Value {
        w.divide(w.b.add(w.sub_group_and_lane().1, w.int(nth)), w.int(self.width)).1
    }

    /// Has the lanes load the chunks from the `first` of all their runs on. Gives the range of a chunk's rows that are
    /// in its run, then its keys, and then its floats.
    fn load(&self, w: &Writer, runs: &LaneRuns, first: Value) -> Vec<Value> {
        let b = &w.b;
        let from_lane = |x, lane| of_lane(w, &[x], lane)[0];
        // Beyond the end it is the last chunk again. With masks, NVIDIA's compiler has each load wait for the one before.
        let wanted = b.add(first, w.sub_group_and_lane().1);
        let number = b.min(wanted, b.sub(runs.total, w.int(1)));
        let owner = owner(w, w.geometry.lanes, number, |lane| from_lane(runs.through, lane));
        let chunk = b.add(number, from_lane(runs.distance, owner));
        let [start, end] = match self.chunk {
            1 => [w.int(0), w.int(1)],
            _ => runs.bounds.map(|bound| b.sub(from_lane(bound, owner), b.mul(chunk, w.int(self.chunk)))),
        };
        let mut loaded = vec![start, b.select(b.lt(wanted, runs.total), end, w.int(0))];
        loaded.extend(load_row(w, self.keys, chunk, self.chunk / self.keys_per_word()));
        for column in (0..self.width).map(|nth| self.column(w, nth)) {
            loaded.extend(load_row(w, self.floats, w.at(chunk, w.int(self.width), column), self.chunk));
        }
        loaded
    }

    /// Each float in a loaded chunk, after its own key and whether it exists.
    fn unpack(&self, w: &Writer, loaded: &[Value]) -> Vec<(At, Value)> {
        let b = &w.b;
        let (keys, floats) = loaded[2..].split_at((self.chunk / self.keys_per_word()) as usize);
        let of_float = |(nth, &float): (u32, &Value)| {
            let row = nth % self.chunk;
            let has_started = if self.chunk == 1 { b.bool(true) } else { b.le(loaded[0], w.int(row)) };
            let word = keys[(row / self.keys_per_word()) as usize];
            let key = if self.keys.1 == self.key {
                word
            } else {
                let key = b.shr(word, b.int(Type::U64, OFFSET_BITS * i64::from(row)));
                b.convert(Type::of(OFFSET), b.and(key, b.int(Type::U64, (1 << OFFSET_BITS) - 1)))
            };
            let [width, column] = [w.int(self.width), self.column(w, nth)].map(|x| b.convert(b.type_of(key), x));
            ((b.add(b.mul(key, width), column), b.and(has_started, b.lt(w.int(row), loaded[1]))), float)
        };
        (0..).zip(floats).map(of_float).collect()
    }
}

/// A run for each lane.
struct LaneRuns {
    /// Where its rows start and end.
    bounds: [Value; 2],
    /// The chunks up to its end, if the runs are put end to end, and how far they really are from there.
    through: Value,
    distance: Value,
    /// The chunks of all.
    total: Value,
}
