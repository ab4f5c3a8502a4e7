//! A CPU's strips: a work-group walks a part of one row, a sub-group at a time.
//!
//! A column reduction in bands turns its loops inside out. It crosses the strip once for every few steps of the inner
//! loop, with the accumulators in local memory, and so reads memory along its rows.

use frit_ir::{Value, Values};

use super::loops::Walk;
use super::{Lowering, Point};
use crate::spec::{COLUMN, INNER, MOST_BAND_COLUMNS, Pass, ROW, Strips, TermOp};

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
    pub(super) fn strips(&self, origin: Point, &Strips { columns, strip, per_row, align, band }: &Strips) {
        let b = &self.b;
        let (row, nth) =
            per_row.map_or((self.int(0), self.group_id()), |per_row| self.divide(self.group_id(), per_row));
        let origin = origin.with(ROW, row);
        let early = align.map_or(self.int(0), |index| self.align_row(index, &origin, COLUMN));
        let start = b.sub(b.mul(nth, self.number(strip)), early);
        let end = b.min(b.add(start, self.number(strip)), self.number(columns));
        let strip = Strip { origin, start, end, starts_early: align.is_some() };
        match band {
            None => self.cross(&strip, |point, _| self.finish_points(point, None)),
            Some(steps) => self.reduce_in_bands(&strip, steps),
        }
    }

    /// How far a streaming store's index is past a multiple of the lanes, at the start of a row along an axis. The step
    /// in which two rows meet can't stream, so its lines are prefetched for a later row.
    pub(super) fn align_row(&self, index: usize, point: &Point, axis: usize) -> Value {
        let (b, last_lane) = (&self.b, self.int(self.schedule.group_size as usize - 1));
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

    /// Visits a strip. `visit` gets the point, and its first lane's distance from the start.
    pub(super) fn cross(&self, strip: &Strip, visit: impl FnOnce(&mut [Point], Value)) {
        let (b, lane) = (&self.b, self.local_id());
        b.for_loop([strip.start, strip.end, self.int(self.schedule.group_size as usize)], &[], |first, _| {
            let mut mask = b.lt(lane, b.sub(strip.end, first));
            if strip.starts_early {
                mask = b.and(mask, b.le(b.neg(first), lane));
            }
            let point = strip.origin.clone().with(COLUMN, b.add(first, lane)).masked(1 << COLUMN, mask);
            visit(&mut [Point { first_column: Some(first), ..point }], b.sub(first, strip.start));
            []
        });
    }

    /// Each band is one block of a float sum.
    fn reduce_in_bands(&self, strip: &Strip, steps: usize) {
        let (b, terms) = (&self.b, &self.body.terms);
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
                let ahead = self.ahead_in_bands(strip, walk, [first, b.add(first, advance)], done);
                let points = self.points_of_step(walk, outer, first).into_iter().zip(ahead);
                let next = self.block(&batch, &load(done), |state| {
                    points.fold(state.into(), |state, (point, ahead)| {
                        self.prefetch(Pass::Band, &[ahead]);
                        self.step(&batch, walk, &mut [point], &state)
                    })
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
        let (b, len) = (&self.b, self.b.sub(strip.end, strip.start));
        let further = b.add(done, b.min(self.int(BAND_LOOKAHEAD), len));
        let wraps = b.le(len, further);
        let column = b.add(strip.start, b.select(wraps, b.sub(further, len), further));
        let first = b.select(wraps, next, first);
        let point = strip.origin.clone().with(COLUMN, b.add(column, self.local_id()));
        (0..walk.stride).map(|step| point.clone().with(INNER, b.add(first, b.mul(walk.gap, self.int(step))))).collect()
    }
}
