//! Gives each work-item its points, in each of the layouts of [`WorkLayout`].
//!
//! Masks are written `lane < what is left`, which a CPU computes with a few scalar instructions.

use frit_ir::{Type, Value};

use super::{Lowering, Point};
use crate::spec::{BATCH, COLUMN, Divisor, INNER, Number, ROW, WorkLayout};

impl Lowering<'_> {
    pub(super) fn local_id(&self) -> Value {
        self.b.convert(self.index_type, self.b.local_id())
    }

    fn group_id(&self) -> Value {
        self.b.convert(self.index_type, self.b.group_id())
    }

    /// The work-item's team in its work-group, and its place in that team, for teams of a power of two.
    pub(super) fn team_and_lane(&self, size: u32) -> (Value, Value) {
        if size >= self.schedule.group_size {
            return (self.int(0), self.local_id());
        }
        self.split(self.local_id(), size)
    }

    /// The quotient and the remainder by a power of two.
    fn split(&self, value: Value, size: u32) -> (Value, Value) {
        (self.b.shr(value, self.int(size.ilog2() as usize)), self.b.and(value, self.int(size as usize - 1)))
    }

    /// How many elements an access with this index takes at once.
    pub(super) fn run_of(&self, index: usize) -> usize {
        let axis = if matches!(self.schedule.layout, WorkLayout::Teams { .. }) { INNER } else { COLUMN };
        if self.body.linears[index].axes >> axis & 1 != 0 { self.schedule.run } else { 1 }
    }

    pub(super) fn lay_out(&self, origin: Point) {
        match self.schedule.layout {
            WorkLayout::Strips { columns, strip, per_row, align } => {
                self.strips(origin, columns, strip, per_row, align)
            }
            WorkLayout::Runs { count, per_row } => self.runs(&origin, count, per_row),
            WorkLayout::Tiles { side, ref staged, rows, columns, across, down } => {
                let (rest, column) = self.divide(self.group_id(), across);
                let (batch, row) = self.divide(rest, down);
                let span = |axis, tile, extent| Span {
                    axis,
                    start: self.b.mul(tile, self.int(side as usize)),
                    end: self.number(extent),
                };
                self.tile(
                    &origin.with(BATCH, batch),
                    side,
                    staged,
                    span(ROW, row, rows),
                    span(COLUMN, column, columns),
                );
            }
            WorkLayout::Teams { size, rows, .. } => self.teams(origin, size, rows),
        }
    }

    fn strips(&self, origin: Point, columns: Number, strip: Number, per_row: Option<Divisor>, align: Option<usize>) {
        let (b, lane, lanes) = (&self.b, self.local_id(), self.schedule.group_size as usize);
        let (row, nth) =
            per_row.map_or((self.int(0), self.group_id()), |per_row| self.divide(self.group_id(), per_row));
        let origin = origin.with(ROW, row);
        let early = align.map_or(self.int(0), |index| {
            b.and(self.linear(index, &mut origin.clone().with(COLUMN, self.int(0))), self.int(lanes - 1))
        });
        let start = b.sub(b.mul(nth, self.number(strip)), early);
        let end = b.min(b.add(start, self.number(strip)), self.number(columns));
        b.for_loop([start, end, self.int(lanes)], &[], |first, _| {
            let mut mask = b.lt(lane, b.sub(end, first));
            if align.is_some() {
                mask = b.and(mask, b.le(b.neg(first), lane));
            }
            self.finish_points(&mut [origin.with(COLUMN, b.add(first, lane)).masked(1 << COLUMN, mask)], None);
            []
        });
    }

    fn runs(&self, origin: &Point, count: Number, per_row: Option<Divisor>) {
        let (b, group_size, run) = (&self.b, self.schedule.group_size as usize, self.schedule.run);
        let first = b.add(b.mul(self.group_id(), self.int(group_size * self.schedule.unroll)), self.local_id());
        let mut points = Vec::new();
        for step in 0..self.schedule.unroll {
            let nth = b.add(first, self.int(step * group_size));
            let (row, in_row) = per_row.map_or((self.int(0), nth), |per_row| self.divide(nth, per_row));
            let point = origin.clone().with(ROW, row).masked(1 << ROW | 1 << COLUMN, b.lt(nth, self.number(count)));
            let column = |element| b.add(b.mul(in_row, self.int(run)), self.int(element));
            points.extend((0..run).map(|element| point.clone().with(COLUMN, column(element))));
        }
        self.finish_points(&mut points, None);
    }

    fn teams(&self, origin: Point, size: u32, rows: Number) {
        let (b, teams) = (&self.b, self.schedule.group_size / size);
        let (team, lane) = self.team_and_lane(size);
        let row = b.add(b.mul(self.group_id(), self.int(teams as usize)), team);
        let mut point = origin.with(ROW, row);
        if teams > 1 {
            point = point.masked(1 << ROW, b.lt(row, self.number(rows)));
        }
        // On a CPU the work-group is one sub-group, which runs in lockstep and stores a uniform value just once.
        let leader = (self.schedule.group_size > self.schedule.sub_group_size).then(|| b.eq(lane, self.int(0)));
        self.finish_points(&mut [point], leader);
    }

    fn tile(&self, origin: &Point, side: u32, staged: &[usize], rows: Span, columns: Span) {
        let b = &self.b;
        // One element of padding puts a column's elements in different banks, and in different cache sets.
        let pitch = self.int(side as usize + 1);
        let tiles: Vec<_> = staged
            .iter()
            .map(|&term| b.local(Type::of(self.body.terms[term].dtype).dtype(), side * (side + 1)))
            .collect();
        self.walk_tile(origin, side, [columns, rows], |points, places| {
            self.compute(staged, points);
            for (&term, &tile) in staged.iter().zip(&tiles) {
                for (point, &[column, row]) in points.iter().zip(places) {
                    b.store(tile, b.add(b.mul(column, pitch), row), None, point.term(term));
                }
            }
        });
        b.barrier();
        self.walk_tile(origin, side, [rows, columns], |points, places| {
            for (&term, &tile) in staged.iter().zip(&tiles) {
                for (point, &[row, column]) in points.iter_mut().zip(places) {
                    let mask = self.mask(point, 1 << ROW | 1 << COLUMN, None);
                    point.terms[term] = Some(b.load(tile, b.add(b.mul(column, pitch), row), mask));
                }
            }
            self.finish_points(points, None);
        });
    }

    /// Visits a tile with lanes along `fast`. `visit` gets the points, and their places in the tile, slow first.
    fn walk_tile(
        &self,
        origin: &Point,
        side: u32,
        [slow, fast]: [Span; 2],
        visit: impl FnOnce(&mut [Point], &[[Value; 2]]),
    ) {
        let (b, group_size, unroll) = (&self.b, self.schedule.group_size as usize, self.schedule.unroll);
        let (line, lane) = self.team_and_lane(side);
        let lines = b.min(b.sub(slow.end, slow.start), self.int(side as usize));
        b.for_loop(
            [self.int(0), b.mul(lines, self.int(side as usize)), self.int(group_size * unroll)],
            &[],
            |done, _| {
                let at = |step| {
                    let (first_line, first_lane) = self.split(b.add(done, self.int(step * group_size)), side);
                    let place = [b.add(first_line, line), b.add(first_lane, lane)];
                    let first = b.add(fast.start, first_lane);
                    let point =
                        origin.clone().with(slow.axis, b.add(slow.start, place[0])).with(fast.axis, b.add(first, lane));
                    (
                        point
                            .masked(1 << slow.axis, b.lt(place[0], lines))
                            .masked(1 << fast.axis, b.lt(lane, b.sub(fast.end, first))),
                        place,
                    )
                };
                let (mut points, places): (Vec<_>, Vec<_>) = (0..unroll).map(at).unzip();
                visit(&mut points, &places);
                []
            },
        );
    }
}

/// A tile's start on one axis, and that axis's extent.
#[derive(Clone, Copy)]
struct Span {
    axis: usize,
    start: Value,
    end: Value,
}
