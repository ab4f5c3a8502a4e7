//! Scans down columns: a work-item walks a chunk of one. The totals of a long column's chunks are scanned first.

use frit_ir::{DType, Value, Values};

use super::fold::{Fold, STEP_WORK};
use super::port::Run;
use super::{Array, Launches, Task, Writer};
use crate::lower::Site;
use crate::size::Size;

/// The rows in a chunk: few enough for a CPU's prefetcher to follow, and enough that the totals hardly count.
const CHUNK: usize = 32;
/// The loads that a work-item has in flight.
const UNROLL: u32 = 8;

#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct Columns {
    source: DType,
    fold: Fold,
    /// Whether it only writes each chunk's total.
    gives_totals: bool,
    /// Whether a chunk starts from the scanned totals.
    carries: bool,
    /// Whether a work-group stays within one chunk of rows, so that a CPU's lanes lie side by side.
    is_aligned: bool,
}

impl Launches<'_> {
    pub(super) fn scan_columns(&mut self, fold: Fold, source: &Array, result: &Array, [outer, len, inner]: [Size; 3]) {
        let chunks = len.div_ceil(CHUNK);
        let is_cpu = self.device.is_simd();
        let group = if is_cpu { self.geometry.lanes } else { self.geometry.group } as usize;
        let lines = outer * chunks;
        let is_aligned = is_cpu && inner >= group / 2;
        let grid = (if is_aligned { lines * inner.div_ceil(group) } else { (lines * inner).div_ceil(group) }, group);
        let scalars = [lines, chunks, len, inner];
        let columns = Columns { source: source.dtype, fold, gives_totals: false, carries: false, is_aligned };
        if chunks == 1 {
            return self.launch(Task::ScanColumns(columns), grid, &[source], &[result], &scalars);
        }
        let [totals, scanned] = [(); 2].map(|()| self.temporary(fold.dtype, lines * inner));
        self.launch(
            Task::ScanColumns(Columns { gives_totals: true, ..columns }),
            grid,
            &[source],
            &[&totals],
            &scalars,
        );
        self.scan(fold.op, &totals, &scanned, [outer, chunks, inner]);
        self.launch(
            Task::ScanColumns(Columns { carries: true, ..columns }),
            grid,
            &[source, &scanned],
            &[result],
            &scalars,
        );
    }
}

#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct InOrder {
    source: DType,
    fold: Fold,
    /// Whether each work-group has one line.
    is_alone: bool,
}

impl Launches<'_> {
    /// Whether a CPU takes so many lines sooner one by one, with scalars, than with gathers whose lanes are mostly idle.
    pub(super) fn are_few_lines(&self, lines: Size) -> bool {
        self.device.is_simd() && lines <= self.geometry.lanes as usize / 4
    }

    /// A work-item walks a whole line, for an operation that allows nothing else.
    pub(super) fn scan_in_order(&mut self, fold: Fold, source: &Array, result: &Array, [outer, len, inner]: [Size; 3]) {
        let group = if self.device.is_simd() { self.geometry.lanes } else { self.geometry.group } as usize;
        let is_alone = self.are_few_lines(outer * inner);
        let grid = (if is_alone { outer * inner } else { (outer * inner).div_ceil(group) }, group);
        self.launch(
            Task::ScanInOrder(InOrder { source: source.dtype, fold, is_alone }),
            grid,
            &[source],
            &[result],
            &[outer * inner, len, inner],
        );
        self.add_work(result.len.saturating_mul(fold.op.cost_in(fold.dtype) as usize + STEP_WORK));
    }
}

pub(super) fn in_order(w: &Writer, InOrder { source, fold, is_alone }: InOrder) {
    let b = &w.b;
    let [lines, len, inner] = w.arguments();
    let source = (w.operand(0, source), source);
    let result = w.result(fold.dtype);
    let (outer, column) = w.divide(if is_alone { w.group_id() } else { w.global_id() }, inner);
    let mask = (!is_alone).then(|| b.lt(w.global_id(), lines));
    let site = |row: Value| Site {
        coordinates: [outer, row, column],
        index: w.at(w.at(outer, len, row), inner, column),
        mask,
    };
    let step = |row: Value, total: Option<&[Value]>| {
        let element = fold.read(w, source, &[site(row)], Run::SINGLE).remove(0);
        let total = total.map_or(element.clone(), |total| fold.combine(w, total, &element));
        result.store(w, &[site(row)], std::slice::from_ref(&total), false);
        total
    };
    b.for_loop([w.int(1), len, w.int(1)], &step(w.int(0), None), |row, total| step(row, Some(total)));
}

impl Columns {
    pub fn write(&self, w: &Writer) {
        let b = &w.b;
        let fold = self.fold;
        let [lines, chunks, len, inner] = w.arguments();
        let source = (w.operand(0, self.source), self.source);
        let scanned = self.carries.then(|| b.buffer(fold.dtype.real(), false));
        let result = w.result(fold.dtype);

        let (line, column, exists) = if self.is_aligned {
            let group = w.int(w.geometry.group);
            let (line, nth) = w.divide(w.group_id(), b.div(b.add(inner, w.int(w.geometry.group - 1)), group));
            (line, w.at(nth, group, w.local_id()), b.lt(w.local_id(), b.sub(inner, b.mul(nth, group))))
        } else {
            let (line, column) = w.divide(w.global_id(), inner);
            (line, column, b.lt(line, lines))
        };
        let (outer, chunk) = w.divide(line, chunks);
        let own = w.at(line, inner, column);
        let top = b.mul(chunk, w.int(CHUNK as u32));
        let carried =
            scanned.map(|scanned| fold.load(w, scanned, b.sub(own, inner), b.and(exists, b.lt(w.int(0), chunk))));

        let bounds = [w.int(0), b.min(len, w.int(CHUNK as u32)), w.int(UNROLL)];
        let total = b.for_loop(bounds, &fold.identity(w), |done, total| {
            let rows = (0..UNROLL).map(|step| b.add(b.add(top, done), w.int(step)));
            let site = |row: Value| Site {
                coordinates: [outer, row, column],
                index: w.at(w.at(outer, len, row), inner, column),
                mask: Some(b.and(exists, b.lt(row, len))),
            };
            let sites: Vec<Site> = rows.map(site).collect();
            let mut total = Values::from_slice(total);
            let whole = |x: Values| {
                total = fold.combine(w, &total, &x);
                carried.as_ref().map_or(total.clone(), |carried| fold.combine(w, carried, &total))
            };
            let results: Vec<Values> = fold.read(w, source, &sites, Run::SINGLE).into_iter().map(whole).collect();
            if !self.gives_totals {
                result.store(w, &sites, &results, false);
            }
            total
        });
        if self.gives_totals {
            result.store(w, &[w.site(own, exists)], &[total], false);
        }
    }
}
