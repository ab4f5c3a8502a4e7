//! The passes over the inner axis, which take the schedule's inner levels, and the plain loops over the serial axes.

use frit_ir::{Value, Values};

use super::nest::Cursor;
use super::{Lowering, Point};
use crate::describe::nest::{Binding, Level, Stepping};
use crate::describe::spec::{Axis, COLUMN, INNER, LinearId, Loop, Number, Pass};

static PLAIN: [Level; 1] =
    [Level::Loop { axis: INNER, stride: Number::Fixed(1), binding: Binding::Serial(Stepping::Plain) }];

/// A loop, ready to run from `start` to `end`.
#[derive(Clone, Copy)]
pub(super) struct Walk<'a> {
    pub axis: Axis,
    levels: &'a [Level],
    pub start: Value,
    pub end: Value,
    /// A linear that ends the loop sooner, if it may differ among the points.
    limit: Option<LinearId>,
    /// The elements that one step covers.
    pub stride: usize,
    /// The distance between those, for one work-item.
    pub gap: Value,
    /// The number of steps, if the loop is unrolled.
    pub steps: Option<usize>,
    /// The work-items that share it, if several do.
    pub team: Option<u32>,
}

impl Walk<'_> {
    pub fn part(self, start: Value, end: Value) -> Self {
        Self { start, end, ..self }
    }
}

fn is_serial(level: &Level) -> bool {
    matches!(level, Level::Loop { binding: Binding::Serial(_), .. })
}

impl<'a> Lowering<'a> {
    /// The loop over an axis at these points. It is never aligned, since the order of a sum must not depend on addresses.
    pub(super) fn walk(&self, axis: Axis, points: &mut [Point]) -> Walk<'a> {
        let schedule = self.schedule;
        let Loop { extent, limit } = self.body.loops[axis.loop_index()].expect("an axis in use has a loop");
        let levels = match &schedule.inner[..] {
            levels if levels.is_empty() || axis != INNER => &PLAIN,
            [Level::Align { .. }, levels @ ..] | levels => levels,
        };
        let team = schedule.team().filter(|_| axis == INNER);
        let stride = if axis == INNER { team.unwrap_or(1) as usize * schedule.copies(INNER) } else { 1 };
        let steps = match extent {
            _ if !levels.iter().any(is_serial) => Some(1),
            Number::Fixed(steps) => Some(steps as usize),
            Number::Argument(_) => None,
        };
        // A CPU takes hundreds of cycles over a masked load from beyond an array's pages, so it stops where it can.
        let is_shared =
            |&limit: &LinearId| team.is_some() || schedule.is_simd && self.body.linears[limit].axes >> COLUMN == 0;
        let mut end = self.number(extent);
        if let Some(limit) = limit.filter(is_shared) {
            end = self.b.min(end, self.linear(limit, &mut points[0]));
        }
        Walk {
            axis,
            levels,
            start: self.int(0),
            end,
            limit: limit.filter(|limit| !is_shared(limit)),
            stride: if team.is_some() { stride * schedule.run() } else { stride },
            gap: self.int(1),
            steps,
            team,
        }
    }

    /// Runs `step` on each step's points, with the state that the step before it gave. Each of the step's
    /// elements has a point for each of `outer`, and these follow each other.
    pub(super) fn run(
        &self,
        walk: Walk,
        outer: &[Point],
        state: &[Value],
        step: &dyn Fn(&mut [Point], &[Value]) -> Values,
    ) -> Values {
        if let Some(steps) = walk.steps {
            let firsts = (0..steps).map(|nth| self.int(nth * walk.stride));
            return firsts
                .fold(state.into(), |state, first| step(&mut self.points_of_step(walk, outer, first), &state));
        }
        self.enter(walk.levels, self.cursor_at(walk, outer, walk.start), state, &|_, points, state| {
            self.limit(walk, points);
            step(points, state)
        })
    }

    fn cursor_at<'p>(&self, walk: Walk, outer: &'p [Point], first: Value) -> Cursor<'p> {
        let mut cursor = self.along(outer, walk.axis, [first, walk.end]);
        cursor.spans[INNER].gap = walk.gap;
        cursor.spans[INNER].needs_no_mask = walk.limit.is_some();
        cursor
    }

    /// Masks the points at their own ends, if they have such.
    fn limit(&self, walk: Walk, points: &mut [Point]) {
        let Some(limit) = walk.limit else { return };
        for point in points {
            let counter = point.axes[walk.axis].expect("the point is in the loop");
            let mask = self.b.lt(counter, self.b.min(self.linear(limit, point), walk.end));
            point.masks.push((walk.axis.bit(), mask));
        }
    }

    pub(super) fn points_of_step(&self, walk: Walk, outer: &[Point], first: Value) -> Vec<Point> {
        let mut cursor = self.cursor_at(walk, outer, first);
        walk.levels.iter().filter(|level| !is_serial(level)).for_each(|level| self.apply(level, &mut cursor));
        let mut points = self.points(&cursor);
        self.limit(walk, &mut points);
        points
    }

    /// The points of an unrolled loop.
    pub(super) fn points_of_all_steps(&self, walk: Walk, outer: &[Point]) -> Vec<Point> {
        let steps = 0..walk.steps.expect("the loop is unrolled");
        steps.flat_map(|nth| self.points_of_step(walk, outer, self.int(nth * walk.stride))).collect()
    }

    /// Visits the points of the inner loop.
    pub(super) fn sweep(&self, outer: &mut [Point], visit: impl Fn(&mut [Point])) {
        let mut walk = self.walk(INNER, outer);
        if let [Level::Align { .. }, ..] = self.schedule.inner[..] {
            walk.levels = &self.schedule.inner;
        }
        if let (Some(first_column), Some(steps)) = (outer[0].first_column, walk.steps) {
            let rows = self.rows_in_turn(Pass::Sweep, steps, first_column);
            self.prefetch(Pass::Sweep, &rows.map(|row| outer[0].clone().with(INNER, row)).collect::<Vec<_>>());
            return visit(&mut self.points_of_all_steps(walk, outer));
        }
        // A row in a team's registers leaves few for anything else, so it is finished a run at a time.
        let is_resident = walk.team.is_some() && walk.steps.is_some();
        self.run(walk, outer, &[], &|points, _| {
            self.prefetch(Pass::Sweep, points);
            points.chunks_mut(if is_resident { self.schedule.run() } else { usize::MAX }).for_each(&visit);
            Values::new()
        });
    }
}
