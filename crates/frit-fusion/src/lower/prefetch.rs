//! Writes the prefetches that a CPU's schedule has chosen.

use frit_ir::Value;

use super::{Lowering, Point};
use crate::describe::spec::{Axis, CACHE_LINE, COLUMN, INNER, Pass, Prefetch, TermOp};

impl Lowering<'_> {
    pub(super) fn prefetches(&self, pass: Pass) -> impl Iterator<Item = &Prefetch> {
        self.body.prefetches.iter().filter(move |prefetch| prefetch.pass == pass)
    }

    /// The points of unrolled columns share their cache lines.
    pub(super) fn prefetch(&self, pass: Pass, points: &[Point]) {
        for prefetch in self.prefetches(pass) {
            points
                .iter()
                .step_by(self.schedule.copies(COLUMN))
                .for_each(|point| self.prefetch_at(prefetch, point.clone()));
        }
    }

    pub(super) fn prefetch_at(&self, prefetch: &Prefetch, mut point: Point) {
        let TermOp::Load { buffer, index } = self.body.terms[prefetch.load].op else { unreachable!("it is a load") };
        // A short row is fetched from its start.
        for axis in
            (INNER.index()..point.axes.len()).map(Axis::new).filter(|axis| axis.is_in(self.body.linears[index].axes))
        {
            point.axes[axis].get_or_insert_with(|| self.int(0));
        }
        let ahead = self.element(index, Some(self.number(prefetch.ahead)), &mut point);
        self.b.prefetch(self.buffers[buffer], ahead);
    }

    /// Those of so many rows that a strip's step at a column prefetches. Steps that share a cache line take turns.
    pub(super) fn rows_in_turn(&self, pass: Pass, rows: usize, column: Value) -> impl Iterator<Item = Value> {
        let b = self.b;
        let lanes = self.schedule.group_size;
        let size = self.prefetches(pass).map(|prefetch| self.body.terms[prefetch.load].dtype.size()).max();
        let turns = size.map_or(1, |size| CACHE_LINE.div_ceil(size * lanes as usize));
        let turn = b.and(self.split(column, lanes).0, self.int(turns - 1));
        let share = rows.div_ceil(turns);
        (0..share).map(move |nth| {
            let row = b.add(b.mul(turn, self.int(share)), self.int(nth));
            if share * turns > rows { b.min(row, self.int(rows - 1)) } else { row }
        })
    }
}
