//! The loops over the inner and the serial axes: unrolled, walked by one work-item, or shared by a team.

use frit_ir::{Value, Values};

use super::{Lowering, Point};
use crate::describe::spec::{COLUMN, INNER, Loop, Number, Pass, WorkLayout};

/// A loop, ready to run from `start` to `end`.
#[derive(Clone, Copy)]
pub(super) struct Walk {
    pub axis: usize,
    pub start: Value,
    pub end: Value,
    /// The elements that one step covers.
    pub stride: usize,
    /// The distance between those, for one work-item.
    pub gap: Value,
    /// The number of steps, if the loop is unrolled.
    pub steps: Option<usize>,
    /// The work-items that share it, if several do.
    pub team: Option<u32>,
    /// Whether `start` may be negative.
    pub starts_early: bool,
    /// Whether the step at hand needs no mask.
    pub is_full: bool,
}

/// Steps of `stride` elements, of which the last may pass `end`, and the first may start below zero if it `starts_early`.
#[derive(Clone, Copy)]
pub(super) struct Steps {
    pub start: Value,
    pub end: Value,
    pub stride: usize,
    pub starts_early: bool,
    /// The elements outside which no step counts as full, if there are more of those than at the ends.
    pub interior: Option<[Value; 2]>,
}

impl Lowering<'_> {
    /// Runs `step` on each step's first element, whether it is known to be full, and the state. Where the
    /// schedule peels, one copy of the code takes the full steps, and another those at both ends.
    pub(super) fn step_through(
        &self,
        steps: Steps,
        state: &[Value],
        step: &dyn Fn(Value, bool, &[Value]) -> Values,
    ) -> Values {
        let (b, Steps { start, end, .. }, stride) = (self.b, steps, self.int(steps.stride));
        if !self.schedule.cpu.is_some_and(|cpu| cpu.peels) {
            return b.for_loop([start, end, stride], state, |first, state| step(first, false, state));
        }
        let advance = |is_full, carried: &[Value]| -> Values {
            std::iter::once(b.add(carried[0], stride)).chain(step(carried[0], is_full, &carried[1..])).collect()
        };
        let first_full = steps.interior.map(|[first, _]| first).or(steps.starts_early.then(|| self.int(0)));
        let full_then_partial = |carried: &[Value]| {
            let mut last_full = b.sub(steps.interior.map_or(end, |[_, last]| b.min(end, last)), stride);
            if let Some(first_full) = first_full {
                last_full = b.select(b.lt(carried[0], first_full), b.sub(carried[0], stride), last_full);
            }
            let is_full = |carried: &[Value]| b.le(carried[0], last_full);
            let full_steps = || b.while_loop(carried, is_full, |carried| advance(true, carried));
            let carried = match steps.interior {
                // A load that has lost its guard must not be moved to a row outside the interior.
                Some(_) => b.if_else(is_full(carried), full_steps, || Values::from_slice(carried)),
                None => full_steps(),
            };
            b.if_else(b.lt(carried[0], end), || advance(false, &carried), || carried.clone())
        };
        let carried: Values = std::iter::once(start).chain(state.iter().copied()).collect();
        let carried = match first_full.is_some() {
            true => b.while_loop(&carried, |carried| b.lt(carried[0], end), full_then_partial),
            false => full_then_partial(&carried),
        };
        carried[1..].into()
    }

    /// The loop over an axis at these points. A limit that may differ among them becomes a mask.
    pub(super) fn walk(&self, axis: usize, points: &mut [Point]) -> Walk {
        let Loop { extent, limit, .. } = self.body.loops[axis - INNER].expect("an axis in use has a loop");
        let mut walk = Walk {
            axis,
            start: self.int(0),
            end: self.number(extent),
            stride: 1,
            gap: self.int(1),
            steps: None,
            team: None,
            starts_early: false,
            is_full: false,
        };
        if let Number::Fixed(steps) = extent {
            walk.steps = Some(steps as usize);
        }
        if let (INNER, WorkLayout::Runs { depth, .. }) = (axis, &self.schedule.layout) {
            walk.stride = *depth;
        }
        if let (INNER, WorkLayout::Teams { size, resident, .. }) = (axis, &self.schedule.layout) {
            walk.stride = *size as usize * self.schedule.run * self.schedule.unroll;
            (walk.steps, walk.team) = (resident.then_some(1), Some(*size));
        }
        // A CPU takes hundreds of cycles over a masked load from beyond an array's pages, so it stops where it can.
        let is_shared = |&limit: &usize| match self.schedule.layout {
            WorkLayout::Strips(_) => self.body.linears[limit].axes >> COLUMN == 0,
            _ => walk.team.is_some(),
        };
        if let Some(limit) = limit.filter(is_shared) {
            walk.end = self.b.min(walk.end, self.linear(limit, &mut points[0]));
        }
        walk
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
        let at = |first, state: &[Value]| step(&mut self.points_of_step(walk, outer, first), state);
        match walk.steps {
            Some(steps) => (0..steps).fold(state.into(), |state, nth| at(self.int(nth * walk.stride), &state)),
            None if walk.team.is_some() => {
                let steps = Steps {
                    start: walk.start,
                    end: walk.end,
                    stride: walk.stride,
                    starts_early: walk.starts_early,
                    interior: None,
                };
                self.step_through(steps, state, &|first, is_full, state| {
                    step(&mut self.points_of_step(Walk { is_full, ..walk }, outer, first), state)
                })
            }
            None => self.b.for_loop([walk.start, walk.end, self.int(walk.stride)], state, at),
        }
    }

    pub(super) fn points_of_step(&self, walk: Walk, outer: &[Point], first: Value) -> Vec<Point> {
        let (b, run) = (self.b, self.schedule.run);
        let Some(team) = walk.team else {
            let limit = self.body.loops[walk.axis - INNER].and_then(|described| described.limit);
            let at = |(skipped, point): (usize, &Point)| {
                let counter = b.add(first, b.mul(walk.gap, self.int(skipped)));
                let mut point = point.clone().with(walk.axis, counter);
                let limit = limit.map(|limit| self.linear(limit, &mut point));
                let ends = limit.into_iter().chain((skipped > 0).then_some(walk.end));
                match ends.reduce(|limit, end| b.min(limit, end)) {
                    Some(end) => point.masked(1 << walk.axis, b.lt(counter, end)),
                    None => point,
                }
            };
            return (0..walk.stride)
                .flat_map(|skipped| outer.iter().map(move |point| (skipped, point)))
                .map(at)
                .collect();
        };
        let lane = b.mul(self.team_and_lane(team).1, self.int(run));
        let mut points = Vec::new();
        let WorkLayout::Teams { full, .. } = self.schedule.layout else { unreachable!("a team shares the loop") };
        for (nth, skipped) in (0..walk.stride).step_by(team as usize * run).enumerate() {
            let before_end = (nth >= full).then(|| b.lt(lane, b.sub(b.sub(walk.end, first), self.int(skipped))));
            let masks = [before_end, walk.starts_early.then(|| b.le(b.neg(first), lane))]
                .map(|mask| mask.filter(|_| !walk.is_full));
            for element in 0..run {
                let counter = b.add(b.add(first, lane), self.int(skipped + element));
                let masked =
                    |point: Point| masks.iter().flatten().fold(point, |point, &mask| point.masked(1 << INNER, mask));
                points.extend(outer.iter().map(|point| masked(point.clone().with(INNER, counter))));
            }
        }
        points
    }

    /// The points of an unrolled loop.
    pub(super) fn points_of_all_steps(&self, walk: Walk, outer: &[Point]) -> Vec<Point> {
        let steps = 0..walk.steps.expect("the loop is unrolled");
        steps.flat_map(|nth| self.points_of_step(walk, outer, self.int(nth * walk.stride))).collect()
    }

    /// Visits the points of the inner loop.
    pub(super) fn sweep(&self, outer: &mut [Point], visit: impl Fn(&mut [Point])) {
        let is_resident = matches!(self.schedule.layout, WorkLayout::Teams { resident: true, .. });
        let mut walk = self.walk(INNER, outer);
        if let Some(index) = self.body.loops[0].and_then(|inner| inner.align) {
            (walk.start, walk.starts_early) = (self.b.neg(self.align_row(index, &outer[0], INNER)), true);
        }
        if let (WorkLayout::Strips(_), Some(steps @ 1..)) = (&self.schedule.layout, walk.steps) {
            let rows = self.rows_in_turn(Pass::Sweep, steps, outer[0].first_column.expect("a strip has one"));
            self.prefetch(Pass::Sweep, &rows.map(|row| outer[0].clone().with(INNER, row)).collect::<Vec<_>>());
            return visit(&mut self.points_of_all_steps(walk, outer));
        }
        self.run(walk, outer, &[], &|points, _| {
            self.prefetch(Pass::Sweep, points);
            // A row in registers leaves few for anything else, so it is finished a run at a time.
            points.chunks_mut(if is_resident { self.schedule.run } else { usize::MAX }).for_each(&visit);
            Values::new()
        });
    }
}
