//! Gives each work-item its points, in each of the layouts of [`WorkLayout`].
//!
//! Masks are written `lane < what is left`, which a CPU computes with a few scalar instructions.

use frit_ir::Value;

use super::{Lowering, Point};
use crate::cut::index::AxisSet;
use crate::describe::spec::{BATCH, COLUMN, Divisor, INNER, Number, ROW, Schedule, WorkLayout};

/// The axes of a mask that holds back effects, and no load: runs and teams have no batch, so nothing else depends on it.
const NO_LOADS: AxisSet = 1 << BATCH;

impl Lowering<'_> {
    pub(super) fn local_id(&self) -> Value {
        self.b.convert(self.index_type, self.b.local_id())
    }

    pub(super) fn group_id(&self) -> Value {
        self.group.get().unwrap_or_else(|| self.b.convert(self.index_type, self.b.group_id()))
    }

    /// The work-item's team in its work-group, and its place in that team, for teams of a power of two.
    pub(super) fn team_and_lane(&self, size: u32) -> (Value, Value) {
        if size >= self.schedule.group_size {
            return (self.int(0), self.local_id());
        }
        self.split(self.local_id(), size)
    }

    /// The quotient and the remainder by a power of two.
    pub(super) fn split(&self, value: Value, size: u32) -> (Value, Value) {
        (self.b.shr(value, self.int(size.ilog2() as usize)), self.b.and(value, self.int(size as usize - 1)))
    }

    /// How many elements an access with this index takes at once.
    pub(super) fn run_of(&self, index: usize) -> usize {
        let axis = match self.schedule.layout {
            WorkLayout::Teams { aligned: false, .. } => return 1,
            WorkLayout::Teams { .. } => INNER,
            _ => COLUMN,
        };
        if self.body.linears[index].axes >> axis & 1 != 0 { self.schedule.run } else { 1 }
    }

    pub(super) fn lay_out(&self, origin: Point) {
        match self.schedule.layout {
            WorkLayout::Strips(ref strips) => self.strips(origin, strips),
            WorkLayout::Runs { count, per_row: Some(per_row), stack: Some(_), .. } => {
                self.stacks(&origin, count, per_row)
            }
            WorkLayout::Runs { count, per_row, .. } => self.runs(&origin, count, per_row),
            WorkLayout::Given => unreachable!("it is no kernel of its own"),
            WorkLayout::Tiles(ref tiles) => self.tiles(origin, tiles),
            WorkLayout::Squares(ref squares) => self.squares(origin, squares),
            WorkLayout::Teams { size, rows, interleaved, stacked, .. } => {
                self.teams(origin, size, rows, interleaved, stacked)
            }
        }
    }

    fn runs(&self, origin: &Point, count: Number, per_row: Option<Divisor>) {
        let (b, &Schedule { unroll, .. }, group_size) = (self.b, self.schedule, self.schedule.group_size as usize);
        let first = b.add(b.mul(self.group_id(), self.int(group_size * unroll)), self.local_id());
        let mut points = Vec::new();
        for step in 0..unroll {
            let nth = b.add(first, self.int(step * group_size));
            let (row, in_row) = per_row.map_or((self.int(0), nth), |per_row| self.divide(nth, per_row));
            let point = origin.clone().with(ROW, row).masked(1 << ROW | 1 << COLUMN, b.lt(nth, self.number(count)));
            points.extend(self.points_of_run(point, in_row));
        }
        self.finish_points(&mut points, None);
    }

    /// The rest of a stack of rows. In place of those past the end it reads the last one, which is its own, so no load
    /// needs a mask.
    fn rows_below(&self, origin: &Point, first: Value, stacked: usize, rows: Value) -> Vec<Point> {
        let b = self.b;
        let at = |row| origin.clone().with(ROW, b.min(row, b.sub(rows, self.int(1)))).masked(NO_LOADS, b.lt(row, rows));
        (1..stacked).map(|step| at(b.add(first, self.int(step)))).collect()
    }

    fn stacks(&self, origin: &Point, rows: Number, per_row: Divisor) {
        let (b, &Schedule { group_size, unroll, .. }, rows) = (self.b, self.schedule, self.number(rows));
        let nth = b.add(b.mul(self.group_id(), self.int(group_size as usize)), self.local_id());
        let (stack, in_row) = self.divide(nth, per_row);
        let first = b.mul(stack, self.int(unroll));
        let work = || {
            let mut points: Vec<_> = self.points_of_run(origin.clone().with(ROW, first), in_row).collect();
            let below = self.rows_below(origin, first, unroll, rows);
            points.extend(below.into_iter().flat_map(|point| self.points_of_run(point, in_row)));
            self.finish_points(&mut points, None);
            []
        };
        b.if_else(b.lt(first, rows), work, || []);
    }

    /// The points of the `nth` run in a point's row.
    fn points_of_run(&self, point: Point, nth: Value) -> impl Iterator<Item = Point> {
        let first = self.b.mul(nth, self.int(self.schedule.run));
        (0..self.schedule.run).map(move |element| point.clone().with(COLUMN, self.b.add(first, self.int(element))))
    }

    fn teams(&self, origin: Point, size: u32, rows: Number, interleaved: usize, stacked: usize) {
        let (b, teams) = (self.b, self.schedule.group_size / size);
        let (team, lane) = self.team_and_lane(size);
        let row = b.add(b.mul(self.group_id(), self.int(teams as usize * stacked)), team);
        let mut point = origin.clone().with(ROW, row);
        if teams > 1 {
            point = point.masked(1 << ROW, b.lt(row, self.number(rows)));
        }
        // On a CPU the work-group is one sub-group, which runs in lockstep and stores a uniform value just once.
        let leader = (self.schedule.group_size > self.schedule.sub_group_size).then(|| b.eq(lane, self.int(0)));
        let mut points: Vec<_> = (0..interleaved).map(|column| point.clone().with(COLUMN, self.int(column))).collect();
        points.extend(self.rows_below(&origin, row, stacked, self.number(rows)));
        self.finish_points(&mut points, leader);
    }
}
