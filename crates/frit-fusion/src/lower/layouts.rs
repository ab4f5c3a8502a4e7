//! Gives each work-item its points, in each of the layouts of [`WorkLayout`].
//!
//! Masks are written `lane < what is left`, which a CPU computes with a few scalar instructions.

use frit_ir::Value;

use super::{Lowering, Point};
use crate::spec::{COLUMN, Divisor, INNER, Number, ROW, Schedule, WorkLayout};

impl Lowering<'_> {
    pub(super) fn local_id(&self) -> Value {
        self.b.convert(self.index_type, self.b.local_id())
    }

    pub(super) fn group_id(&self) -> Value {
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
            WorkLayout::Runs { count, per_row, stacked, .. } => self.runs(&origin, count, per_row, stacked),
            WorkLayout::Tiles(ref tiles) => self.tiles(origin, tiles),
            WorkLayout::Teams { size, rows, .. } => self.teams(origin, size, rows),
        }
    }

    fn runs(&self, origin: &Point, count: Number, per_row: Option<Divisor>, stacked: bool) {
        let (b, &Schedule { run, unroll, .. }) = (&self.b, self.schedule);
        let (group_size, counted) = (self.schedule.group_size as usize, if stacked { 1 } else { unroll });
        let first = b.add(b.mul(self.group_id(), self.int(group_size * counted)), self.local_id());
        let mut points = Vec::new();
        for step in 0..unroll {
            let nth = b.add(first, self.int(step % counted * group_size));
            let (mut row, in_row) = per_row.map_or((self.int(0), nth), |per_row| self.divide(nth, per_row));
            if stacked {
                row = b.add(b.mul(row, self.int(unroll)), self.int(step));
            }
            let mask = b.lt(if stacked { row } else { nth }, self.number(count));
            let point = origin.clone().with(ROW, row).masked(1 << ROW | 1 << COLUMN, mask);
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
}
