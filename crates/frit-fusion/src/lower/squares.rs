//! The tiled map on a CPU. Transposed loads fill a tile in local memory with squares as wide as the sub-group, each
//! transposed in registers: gathers and scatters take many times as long as these shuffles.

use frit_ir::{MemoryId, Type, Value};

use super::strips::Strip;
use super::{Lowering, Point};
use crate::spec::{BATCH, CACHE_LINE, COLUMN, Pass, ROW, Squares};

/// A work-group's part of the domain, and the local memory of each staged term.
struct Tile {
    origin: Point,
    rows: [Value; 2],
    /// The columns that are staged.
    columns: [Value; 2],
    pitch: Value,
    staged: Vec<(usize, MemoryId)>,
}

impl Lowering<'_> {
    pub(super) fn squares(&self, origin: Point, squares: &Squares) {
        let (b, lanes) = (&self.b, self.int(self.schedule.group_size as usize));
        let (rest, across) = self.divide(self.group_id(), squares.across);
        let (batch, down) = self.divide(rest, squares.down);
        let [rows, columns, height, width, pitch] =
            [squares.rows, squares.columns, squares.height, squares.width, squares.pitch].map(|each| self.number(each));
        let (top, left) = (b.mul(down, height), b.mul(across, width));
        let leftmost = if squares.align.is_some() { b.max(b.sub(left, lanes), self.int(0)) } else { left };
        let local = |&term: &usize| (term, b.local(self.body.terms[term].dtype, squares.capacity));
        let tile = Tile {
            origin: origin.with(BATCH, batch),
            rows: [top, b.min(b.add(top, height), rows)],
            columns: [leftmost, b.min(b.add(left, width), columns)],
            pitch,
            staged: squares.staged.iter().map(local).collect(),
        };
        self.stage(&tile);
        b.barrier();
        b.for_loop([tile.rows[0], tile.rows[1], self.int(1)], &[], |row, _| {
            let origin = tile.origin.clone().with(ROW, row);
            let start = b.sub(left, squares.align.map_or(self.int(0), |index| self.align_row(index, &origin, COLUMN)));
            let end = b.min(b.add(start, width), columns);
            self.cross(&Strip { origin, start, end, starts_early: squares.align.is_some() }, |points, done| {
                let (place, mask) =
                    (self.place(&tile, row, b.add(start, done)), self.mask(&points[0], 1 << COLUMN, None));
                tile.staged
                    .iter()
                    .for_each(|&(term, memory)| points[0].terms[term] = Some(b.load(memory, place, mask)));
                self.finish_points(points, None);
            });
            []
        });
    }

    /// Where the lanes' elements are in a tile, from a column on.
    fn place(&self, tile: &Tile, row: Value, column: Value) -> Value {
        let b = &self.b;
        let first = b.sub(b.mul(b.sub(row, tile.rows[0]), tile.pitch), tile.columns[0]);
        b.add(b.add(first, column), self.local_id())
    }

    fn stage(&self, tile: &Tile) {
        let (b, lane, lanes) = (&self.b, self.local_id(), self.schedule.group_size as usize);
        let (&Tile { rows: [top, bottom], columns: [left, right], .. }, step) = (tile, self.int(lanes));
        let down = self.split(b.add(b.sub(bottom, top), self.int(lanes - 1)), lanes as u32).0;
        b.for_loop([left, right, step], &[], |column, _| {
            b.for_loop([top, bottom, step], &[column], |row, fetched| {
                // Each square prefetches its share of a band's columns.
                let due = b.add(column, b.div(b.add(b.sub(row, top), step), down));
                self.prefetch_columns(tile, [fetched[0], due]);
                // The last column stands in for those past the end, so that all have one mask.
                let origin = tile.origin.clone().with(ROW, b.add(row, lane));
                let origin = origin.masked(1 << ROW, b.lt(lane, b.sub(bottom, row)));
                let own = |nth| b.min(b.add(column, self.int(nth)), b.sub(right, self.int(1)));
                let mut points: Vec<Point> = (0..lanes).map(|nth| origin.clone().with(COLUMN, own(nth))).collect();
                for &(term, memory) in &tile.staged {
                    self.compute(&[term], &mut points);
                    let square = self.transposed(points.iter().map(|point| point.term(term)).collect());
                    square.into_iter().fold(self.place(tile, row, column), |place, value| {
                        b.store(memory, place, None, value);
                        b.add(place, tile.pitch)
                    });
                }
                [due]
            });
            []
        });
    }

    /// The squares read across their columns, but memory is faster along them, so that is how the prefetches go.
    fn prefetch_columns(&self, tile: &Tile, [first, end]: [Value; 2]) {
        let sizes = self.body.prefetches.iter().filter(|prefetch| prefetch.pass == Pass::Staging);
        let Some(size) = sizes.map(|prefetch| self.body.terms[prefetch.load].dtype.size()).max() else { return };
        let (b, step) = (&self.b, self.int((CACHE_LINE / size).max(self.schedule.group_size as usize)));
        b.for_loop([first, end, self.int(1)], &[], |column, _| {
            b.for_loop([tile.rows[0], tile.rows[1], step], &[], |row, _| {
                let point = tile.origin.clone().with(COLUMN, column).with(ROW, b.add(row, self.local_id()));
                self.prefetch(Pass::Staging, &[point]);
                []
            })
        });
    }

    /// Swaps the roles of lanes and of places in the list, one bit of their numbers at a time.
    fn transposed(&self, mut square: Vec<Value>) -> Vec<Value> {
        let b = &self.b;
        for bit in (0..square.len().ilog2()).map(|bit| 1 << bit) {
            let own = b.and(b.local_id(), b.int(Type::I32, bit as i64));
            let [is_low, is_high] = [0, bit].map(|value| b.eq(own, b.int(Type::I32, value as i64)));
            let exchanged = |value| self.exchange(value, &|x| b.shuffle_xor(x, bit as u32));
            for low in (0..square.len()).filter(|place| place & bit == 0) {
                let (first, second) = (square[low], square[low + bit]);
                square[low] = b.select(is_high, exchanged(second), first);
                square[low + bit] = b.select(is_low, exchanged(first), second);
            }
        }
        square
    }
}
