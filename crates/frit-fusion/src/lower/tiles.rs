//! The tiled map: transposed loads go into local memory along their own fast axis, and come out along the output's.

use frit_ir::{MemoryId, Type, Value};

use super::{Lowering, Point};
use crate::spec::{BATCH, COLUMN, Pass, ROW, Tiles};

/// A tile's start on one axis, and the elements from there to the axis's end or the tile's.
#[derive(Clone, Copy)]
struct Span {
    axis: usize,
    start: Value,
    len: Value,
}

/// A staged load's term, and its local memory.
type Staged = (usize, MemoryId);

impl Lowering<'_> {
    pub(super) fn tiles(&self, origin: Point, tiles: &Tiles) {
        let (b, side, lanes) = (&self.b, tiles.side, self.schedule.group_size);
        let (rest, across) = self.divide(self.group_id(), tiles.across);
        let (batch, down) = self.divide(rest, tiles.down);
        let [rows, columns] = [(ROW, down, tiles.rows), (COLUMN, across, tiles.columns)].map(|(axis, nth, extent)| {
            let start = b.mul(nth, self.int(side as usize));
            Span { axis, start, len: b.min(b.sub(self.number(extent), start), self.int(side as usize)) }
        });
        let origin = origin.with(BATCH, batch);

        // The padding puts a column's elements in different banks, or in different cache sets.
        let pitch = side + if tiles.in_registers { lanes } else { 1 };
        let local = |&term: &usize| (term, b.local(Type::of(self.body.terms[term].dtype).dtype(), side * pitch));
        let staged: Vec<Staged> = tiles.staged.iter().map(local).collect();
        let at = |[row, column]: [Value; 2]| b.add(b.mul(row, self.int(pitch as usize)), column);

        if tiles.in_registers {
            self.stage_by_squares(&origin, &staged, side, [rows, columns], &at);
        } else {
            self.walk_tile(&origin, side, [columns, rows], |points, places| {
                self.compute(&tiles.staged, points);
                for (point, &[column, row]) in points.iter().zip(places) {
                    staged.iter().for_each(|&(term, tile)| b.store(tile, at([row, column]), None, point.term(term)));
                }
            });
        }
        b.barrier();
        self.walk_tile(&origin, side, [rows, columns], |points, places| {
            for (point, &place) in points.iter_mut().zip(places) {
                let mask = self.mask(point, 1 << ROW | 1 << COLUMN, None);
                staged.iter().for_each(|&(term, tile)| point.terms[term] = Some(b.load(tile, at(place), mask)));
            }
            self.finish_points(points, None);
        });
    }

    /// The point at `line` on the slow axis and at `first + lane` on the fast one.
    fn point_in_tile(&self, origin: &Point, [slow, fast]: [Span; 2], line: Value, first: Value, lane: Value) -> Point {
        let b = &self.b;
        let point = origin.clone().with(slow.axis, b.add(slow.start, line));
        let point = point.with(fast.axis, b.add(b.add(fast.start, first), lane));
        point.masked(1 << slow.axis, b.lt(line, slow.len)).masked(1 << fast.axis, b.lt(lane, b.sub(fast.len, first)))
    }

    /// Visits a tile with lanes along the second span. `visit` gets the points, and their places in the tile.
    fn walk_tile(&self, origin: &Point, side: u32, spans: [Span; 2], visit: impl FnOnce(&mut [Point], &[[Value; 2]])) {
        let (b, group_size, unroll) = (&self.b, self.schedule.group_size as usize, self.schedule.unroll);
        let (own_line, lane) = self.team_and_lane(side);
        let bounds = [self.int(0), b.mul(spans[0].len, self.int(side as usize)), self.int(group_size * unroll)];
        b.for_loop(bounds, &[], |done, _| {
            let at = |step| {
                let (line, first) = self.split(b.add(done, self.int(step * group_size)), side);
                let line = b.add(line, own_line);
                (self.point_in_tile(origin, spans, line, first, lane), [line, b.add(first, lane)])
            };
            let (mut points, places): (Vec<_>, Vec<_>) = (0..unroll).map(at).unzip();
            visit(&mut points, &places);
            []
        });
    }

    /// Fills the tiles with squares as wide as the sub-group, each transposed in registers: a CPU's gathers and
    /// scatters take many times as long as these shuffles.
    fn stage_by_squares(
        &self,
        origin: &Point,
        staged: &[Staged],
        side: u32,
        [rows, columns]: [Span; 2],
        at: &dyn Fn([Value; 2]) -> Value,
    ) {
        let (b, lane, lanes) = (&self.b, self.local_id(), self.schedule.group_size as usize);
        b.for_loop([self.int(0), columns.len, self.int(lanes)], &[], |column, _| {
            b.for_loop([self.int(0), rows.len, self.int(lanes)], &[], |row, _| {
                // The squares read across their lines, but memory is faster along them, so that is how the prefetches go.
                let in_line = |nth| {
                    let (line, first) = self.split(b.mul(b.add(row, self.int(nth)), self.int(lanes)), side);
                    self.point_in_tile(origin, [columns, rows], b.add(column, line), first, lane)
                };
                self.prefetch(Pass::Staging, &(0..lanes).map(in_line).collect::<Vec<_>>());
                let point = |nth| self.point_in_tile(origin, [columns, rows], b.add(column, self.int(nth)), row, lane);
                let mut points: Vec<Point> = (0..lanes).map(point).collect();
                for &(term, tile) in staged {
                    self.compute(&[term], &mut points);
                    let square = self.transposed(points.iter().map(|point| point.term(term)).collect());
                    for (nth, &value) in square.iter().enumerate() {
                        b.store(tile, at([b.add(row, self.int(nth)), b.add(column, lane)]), None, value);
                    }
                }
                []
            })
        });
    }

    /// Swaps the roles of lanes and of places in the list, one bit of their numbers at a time.
    fn transposed(&self, mut square: Vec<Value>) -> Vec<Value> {
        let b = &self.b;
        for bit in (0..square.len().ilog2()).map(|bit| 1 << bit) {
            let is_high = b.ne(b.and(b.local_id(), b.int(Type::I32, bit as i64)), b.int(Type::I32, 0));
            let exchanged = |value| self.exchange(value, &|x| b.shuffle_xor(x, bit as u32));
            for low in (0..square.len()).filter(|place| place & bit == 0) {
                let (first, second) = (square[low], square[low + bit]);
                square[low] = b.select(is_high, exchanged(second), first);
                square[low + bit] = b.select(is_high, second, exchanged(first));
            }
        }
        square
    }
}
