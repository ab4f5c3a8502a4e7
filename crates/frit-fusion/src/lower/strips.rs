//! A CPU's strips: a work-group walks a part of one row, a sub-group at a time.
//!
//! A column reduction in bands turns its loops inside out. It crosses the strip once for every few steps of the inner
//! loop, with the accumulators in local memory, and so reads memory along its rows.

use frit_ir::{Value, Values};

use super::loops::{Steps, Walk};
use super::{Lowering, Point};
use crate::describe::spec::{COLUMN, INNER, Interior, Pass, ROW, Settled, Strips, TermOp, WorkLayout};
use crate::graph::reduction::MOST_BAND_COLUMNS;

/// The columns between a band's loads and its prefetches.
const BAND_LOOKAHEAD: usize = 1024;

/// The rows between a store that can't stream and its prefetch.
pub(super) const ROWS_AHEAD: usize = 3;

/// The columns of one work-group.
pub(super) struct Strip {
    pub origin: Point,
    pub start: Value,
    pub end: Value,
    /// Whether `start` may be negative.
    pub starts_early: bool,
}

impl Lowering<'_> {
    pub(super) fn strips(&self, origin: Point, &Strips { columns, strip, per_row, align, band, flat, .. }: &Strips) {
        let b = self.b;
        let (row, nth) =
            per_row.map_or((self.int(0), self.group_id()), |per_row| self.divide(self.group_id(), per_row));
        let origin = origin.with(ROW, row);
        let early = align.map_or(self.int(0), |index| self.align_row(index, &origin, COLUMN));
        let start = b.sub(b.mul(nth, self.number(strip)), early);
        let end = b.min(b.add(start, self.number(strip)), self.number(columns));
        let strip = Strip { origin, start, end, starts_early: align.is_some() };
        match (band, flat) {
            (Some(steps), _) => self.reduce_in_bands(&strip, steps),
            (None, Some(len)) => self.cross_flat(&strip, len),
            (None, None) => self.cross(&strip, |point, _| self.finish_points(point, None)),
        }
    }

    /// Maps a strip of short rows in the order of memory. A step ends where the lanes and the rows next end together, so
    /// each of its points has the same places in their rows every time.
    fn cross_flat(&self, strip: &Strip, len: usize) {
        let (b, lane, lanes) = (self.b, self.local_id(), self.schedule.group_size as usize);
        let stride = lanes >> len.trailing_zeros().min(lanes.ilog2());
        let stores: Vec<_> = self.body.stores.iter().collect();
        let roots: Vec<_> = stores.iter().map(|store| store.term).collect();
        let steps = Steps { start: strip.start, end: strip.end, stride, starts_early: false, interior: None };
        self.step_through(steps, &[], &|first, is_full, _| {
            let left = b.mul(b.sub(strip.end, first), self.int(len));
            let at = |skipped: usize| {
                let place = b.add(lane, self.int(skipped % len));
                let in_row = b.sub(place, b.mul(b.div(place, self.int(len)), self.int(len)));
                let point = strip.origin.clone().with(COLUMN, first).with(INNER, in_row);
                let point = Point { past_column: Some(b.add(lane, self.int(skipped))), ..point };
                if is_full { point } else { point.masked(1 << COLUMN, b.lt(lane, b.sub(left, self.int(skipped)))) }
            };
            let mut points: Vec<_> = (0..stride * len).step_by(lanes).map(at).collect();
            for points in points.chunks_mut(self.schedule.chains()) {
                self.prefetch(Pass::Outer, points);
                self.compute(&roots, points);
                self.store(&stores, points, None);
            }
            Values::new()
        });
    }

    /// How far a streaming store's index is past a multiple of the lanes, at the start of a row along an axis. The step
    /// in which two rows meet can't stream, so its lines are prefetched for a later row.
    pub(super) fn align_row(&self, index: usize, point: &Point, axis: usize) -> Value {
        let (b, last_lane) = (self.b, self.int(self.schedule.group_size as usize - 1));
        let start = |row: Value| {
            let mut point = point.clone().with(ROW, row).with(axis, self.int(0));
            point.atoms.fill(None);
            self.linear(index, &mut point)
        };
        let row = point.axes[ROW].expect("only rows are aligned");
        let later = start(b.add(row, self.int(ROWS_AHEAD)));
        for store in self.body.stores.iter().filter(|store| store.streaming && store.index == index) {
            b.prefetch(self.buffers[store.buffer], b.add(b.sub(later, b.and(later, last_lane)), self.local_id()));
        }
        b.and(start(row), last_lane)
    }

    fn interior(&self) -> Option<&Interior> {
        if let WorkLayout::Strips(strips) = &self.schedule.layout { strips.interior.as_ref() } else { None }
    }

    /// The conditions whose values are known at a point.
    pub(super) fn settled(&self, point: &Point) -> &[Settled] {
        self.interior().filter(|_| point.is_interior).map_or(&[], |interior| &interior.settled)
    }

    /// Visits a strip. `visit` gets the point, and its first lane's distance from the start.
    pub(super) fn cross(&self, strip: &Strip, visit: impl Fn(&mut [Point], Value)) {
        let (b, lane) = (self.b, self.local_id());
        let steps = Steps {
            start: strip.start,
            end: strip.end,
            stride: self.schedule.group_size as usize,
            starts_early: strip.starts_early,
            interior: self.interior().map(|interior| {
                let [top, bottom] = interior.rows.map(|bound| self.number(bound));
                let [left, right] = interior.columns.map(|bound| self.number(bound));
                let row = strip.origin.axes[ROW].expect("a strip is in a row");
                [left, b.select(b.and(b.le(top, row), b.lt(row, bottom)), right, self.int(0))]
            }),
        };
        self.step_through(steps, &[], &|first, is_full, _| {
            let mut point = strip.origin.clone().with(COLUMN, b.add(first, lane));
            if !is_full {
                let mut mask = b.lt(lane, b.sub(strip.end, first));
                if strip.starts_early {
                    mask = b.and(mask, b.le(b.neg(first), lane));
                }
                point = point.masked(1 << COLUMN, mask);
            }
            visit(&mut [Point { first_column: Some(first), is_interior: is_full, ..point }], b.sub(first, strip.start));
            Values::new()
        });
    }

    /// Each band is one block of a float sum.
    fn reduce_in_bands(&self, strip: &Strip, steps: usize) {
        let (b, terms) = (self.b, &self.body.terms);
        let ids: Vec<usize> = (0..terms.len()).filter(|&id| matches!(terms[id].op, TermOp::Reduce { .. })).collect();
        let (batch, mut walk) =
            (self.batch(&ids, 1), Walk { stride: steps, ..self.walk(INNER, &mut [strip.origin.clone()]) });
        // Unless the first of equals must win, a band's rows lie far apart, so that each goes on where it stopped.
        let (mut end, mut advance) = (walk.end, self.int(steps));
        if !ids.iter().any(|&id| matches!(terms[id].op, TermOp::Reduce { op, .. } if op.gives_position())) {
            walk.gap = b.div(b.add(walk.end, self.int(steps - 1)), self.int(steps));
            (end, advance) = (walk.gap, self.int(1));
        }
        let initial = batch.before_blocks();
        let memories: Vec<_> =
            initial.iter().map(|&value| b.local(b.type_of(value).dtype(), MOST_BAND_COLUMNS as u32)).collect();
        let place = |done| b.add(done, self.local_id());
        let load = |done| memories.iter().map(|&memory| b.load(memory, place(done), None)).collect::<Values>();
        let store = |done, state: &[Value]| {
            memories.iter().zip(state).for_each(|(&memory, &value)| b.store(memory, place(done), None, value));
        };

        self.cross(strip, |_, done| store(done, &initial));
        b.for_loop([walk.start, end, advance], &[], |first, _| {
            self.cross(strip, |outer, done| {
                self.compute(&batch.operands, outer);
                self.prefetch(Pass::Band, &self.ahead_in_bands(strip, walk, [first, b.add(first, advance)], done));
                let points = self.points_of_step(walk, outer, first).into_iter();
                let next = self.block(&batch, &load(done), |state| {
                    points.fold(state.into(), |state, point| self.step(&batch, walk, &mut [point], &state))
                });
                store(done, &next);
            });
            []
        });
        self.cross(strip, |outer, done| {
            self.conclude(&batch, None, &load(done), outer);
            self.finish_points(outer, None);
        });
    }

    /// The points that will be visited soon: further along this band, or near the start of the next.
    fn ahead_in_bands(&self, strip: &Strip, walk: Walk, [first, next]: [Value; 2], done: Value) -> Vec<Point> {
        let (b, len) = (self.b, self.b.sub(strip.end, strip.start));
        let further = b.add(done, b.min(self.int(BAND_LOOKAHEAD), len));
        let wraps = b.le(len, further);
        let column = b.add(strip.start, b.select(wraps, b.sub(further, len), further));
        let first = b.select(wraps, next, first);
        let point = strip.origin.clone().with(COLUMN, b.add(column, self.local_id()));
        let rows = self.rows_in_turn(Pass::Band, walk.stride, done);
        rows.map(|row| point.clone().with(INNER, b.add(first, b.mul(walk.gap, row)))).collect()
    }
}
