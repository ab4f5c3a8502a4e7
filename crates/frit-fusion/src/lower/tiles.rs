//! The tiled map on a GPU: transposed loads enter local memory along their own fast axis, and leave along the output's.

use frit_ir::{Type, Value};

use super::{Lowering, Point};
use crate::describe::spec::{BATCH, COLUMN, ROW, Tiles};

/// A tile's start on one axis, and the elements from there to the axis's end or the tile's.
#[derive(Clone, Copy)]
struct Span {
    axis: usize,
    start: Value,
    len: Value,
}

impl Lowering<'_> {
    pub(super) fn tiles(&self, origin: Point, tiles: &Tiles) {
        let (b, side) = (self.b, tiles.side);
        let (rest, across) = self.divide(self.group_id(), tiles.across);
        let (batch, down) = self.divide(rest, tiles.down);
        let [rows, columns] = [(ROW, down, tiles.rows), (COLUMN, across, tiles.columns)].map(|(axis, nth, extent)| {
            let start = b.mul(nth, self.int(side as usize));
            Span { axis, start, len: b.min(b.sub(self.number(extent), start), self.int(side as usize)) }
        });
        let origin = origin.with(BATCH, batch);

        // The padding puts a column's elements in different banks.
        let pitch = side + 1;
        let local = |&term: &usize| (term, b.local(Type::of(self.body.terms[term].dtype).dtype(), side * pitch));
        let staged: Vec<_> = tiles.staged.iter().map(local).collect();
        let at = |[row, column]: [Value; 2]| b.add(b.mul(row, self.int(pitch as usize)), column);

        self.walk_tile(&origin, side, [columns, rows], |points, places| {
            self.compute(&tiles.staged, points);
            for (point, &[column, row]) in points.iter().zip(places) {
                staged.iter().for_each(|&(term, tile)| b.store(tile, at([row, column]), None, point.term(term)));
            }
        });
        b.barrier();
        self.walk_tile(&origin, side, [rows, columns], |points, places| {
            for (point, &place) in points.iter_mut().zip(places) {
                let mask = self.mask(point, 1 << ROW | 1 << COLUMN, None);
                staged.iter().for_each(|&(term, tile)| point.terms[term] = Some(b.load(tile, at(place), mask)));
            }
            self.finish_points(points, None);
        });
    }

    /// Visits a tile with lanes along the second span. `visit` gets the points, and their places in the tile.
    fn walk_tile(
        &self,
        origin: &Point,
        side: u32,
        [slow, fast]: [Span; 2],
        visit: impl FnOnce(&mut [Point], &[[Value; 2]]),
    ) {
        let (b, lines, unroll) = (self.b, (self.schedule.group_size / side) as usize, self.schedule.unroll);
        let (own_line, lane) = self.team_and_lane(side);
        let origin =
            origin.clone().with(fast.axis, b.add(fast.start, lane)).masked(1 << fast.axis, b.lt(lane, fast.len));
        b.for_loop([self.int(0), slow.len, self.int(lines * unroll)], &[], |done, _| {
            let at = |step| {
                let line = b.add(b.add(done, own_line), self.int(step * lines));
                let point = origin.clone().with(slow.axis, b.add(slow.start, line));
                (point.masked(1 << slow.axis, b.lt(line, slow.len)), [line, lane])
            };
            let (mut points, places): (Vec<_>, Vec<_>) = (0..unroll).map(at).unzip();
            visit(&mut points, &places);
            []
        });
    }
}
