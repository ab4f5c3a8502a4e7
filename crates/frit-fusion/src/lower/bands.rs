//! A reduction whose loop is hoisted outside those of the columns. It crosses its strip once for each band of a few rows,
//! with the accumulators in local memory, and so reads memory along its rows.

use frit_ir::{Value, Values};

use super::loops::Walk;
use super::nest::{Cursor, Visit};
use super::{Lowering, Point};
use crate::describe::nest::Level;
use crate::describe::spec::{COLUMN, INNER, Pass, TermId, TermOp};
use crate::graph::reduction::MOST_BAND_COLUMNS;

/// The columns between a band's loads and its prefetches.
const BAND_LOOKAHEAD: usize = 1024;

impl Lowering<'_> {
    /// `across` are the levels that cross the strip. Each band is one block of a float sum.
    pub(super) fn reduce_in_bands(&self, spreads: bool, across: &[Level], strip: &Cursor, visit: Visit) -> Values {
        let b = self.b;
        let terms = &self.body.terms;
        let ids: Vec<TermId> = terms.indices().filter(|&id| matches!(terms[id].op, TermOp::Reduce { .. })).collect();
        let batch = self.batch(&ids, 1);
        let mut walk = self.walk(INNER, &mut self.points(strip));
        let mut end = walk.end;
        let mut advance = self.int(walk.stride);
        if spreads {
            walk.gap = b.div(b.add(walk.end, self.int(walk.stride - 1)), advance);
            end = walk.gap;
            advance = self.int(1);
        }

        let initial = batch.before_blocks();
        let local = |&value: &Value| b.local(b.type_of(value).dtype(), MOST_BAND_COLUMNS as u32);
        let memories: Vec<_> = initial.iter().map(local).collect();
        let done = |cursor: &Cursor| b.sub(cursor.first(COLUMN), cursor.spans[COLUMN].start);
        let place = |cursor: &Cursor| b.add(done(cursor), self.local_id());
        let load =
            |cursor: &Cursor| memories.iter().map(|&memory| b.load(memory, place(cursor), None)).collect::<Values>();
        let store = |cursor: &Cursor, state: &[Value]| {
            memories.iter().zip(state).for_each(|(&memory, &value)| b.store(memory, place(cursor), None, value));
            Values::new()
        };

        self.enter(across, strip.clone(), &[], &|cursor, _, _| store(cursor, &initial));
        b.for_loop([walk.start, end, advance], &[], |first, _| {
            self.enter(across, strip.clone(), &[], &|cursor, outer, _| {
                self.compute(&batch.operands, outer);
                self.prefetch(
                    Pass::Band,
                    &self.ahead_in_bands(strip, walk, [first, b.add(first, advance)], done(cursor)),
                );
                let mut points = self.points_of_step(walk, outer, first);
                let next = self.block(&batch, &load(cursor), |state| self.steps(&batch, walk, &mut points, state));
                store(cursor, &next)
            })
        });
        self.enter(across, strip.clone(), &[], &|cursor, outer, state| {
            self.conclude(&batch, None, &load(cursor), outer);
            visit(cursor, outer, state)
        })
    }

    /// The points that will be visited soon: further along this band, or near the start of the next.
    fn ahead_in_bands(&self, strip: &Cursor, walk: Walk, [first, next]: [Value; 2], done: Value) -> Vec<Point> {
        let b = self.b;
        let start = strip.spans[COLUMN].start;
        let len = b.sub(self.end_of(strip, COLUMN), start);
        let further = b.add(done, b.min(self.int(BAND_LOOKAHEAD), len));
        let wraps = b.le(len, further);
        let column = b.add(start, b.select(wraps, b.sub(further, len), further));
        let first = b.select(wraps, next, first);
        let point = self.points(strip).remove(0).with(COLUMN, b.add(column, self.local_id()));
        let rows = self.rows_in_turn(Pass::Band, walk.stride, done);
        rows.map(|row| point.clone().with(INNER, b.add(first, b.mul(walk.gap, row)))).collect()
    }
}
