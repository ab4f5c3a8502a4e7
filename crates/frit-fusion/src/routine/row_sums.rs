//! Sums the rows of a sparse matrix's products. Each row is added in order, so every device gives the same bits.
//!
//! A work-group takes a *part*: some rows, with about as many entries as any other part. A GPU first brings their terms to local
//! memory side by side, and then gives each row to a work-item. A CPU goes through them as scalars.

use frit_ir::{DType, MemoryId, Type, Value, Values};

use super::port::{Port, Run};
use super::{Array, Launches, Task, Writer};
use crate::lower::Site;
use crate::operation::{ElementOp, Routine};

/// The terms that one step of a row's loop adds. A CPU is limited by its instructions, and a GPU's work-item with a long row
/// by the latency of local memory.
const CPU_STEPS: u32 = 4;
const GPU_STEPS: u32 = 8;

#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct RowSums {
    dtype: DType,
    /// That of the rows' starts, and of the parts' first rows.
    index_dtype: DType,
    has_columns: bool,
}

impl Launches<'_> {
    /// The operands are the terms, where each row starts among those, and each part's first row.
    pub(super) fn row_sums(&mut self, operands: &[Array], result: &Array) {
        let [terms, starts, parts] = operands else { unreachable!("it has three operands") };
        let rows = starts.len - 1;
        let columns = result.len / rows;
        let sums = RowSums { dtype: result.dtype, index_dtype: starts.dtype, has_columns: columns > 1 };
        let group = if self.device.is_simd() { self.geometry.lanes } else { self.geometry.group } as usize;
        let groups =
            if sums.has_columns && !self.device.is_simd() { result.len.div_ceil(group) } else { parts.len - 1 };
        let scalars = [rows, terms.len / columns, columns];
        self.launch(Task::RowSums(sums), (groups, group), &[terms, starts, parts], &[result], &scalars);
        self.add_work(terms.len.saturating_mul(if sums.has_columns { 2 } else { 16 }));
    }
}

struct Kernel<'a> {
    w: &'a Writer<'a>,
    dtype: DType,
    terms: Port<'a>,
    result: Port<'a>,
    starts: MemoryId,
    entries: Value,
    columns: Value,
    /// The terms that a step of a row's loop takes, while it has so many.
    unrolled: u32,
}

impl Kernel<'_> {
    /// An index from memory, which can't lead outside anything whatever it is.
    fn bounded(&self, memory: MemoryId, index: Value, most: Value) -> Value {
        let b = &self.w.b;
        let ty = b.type_of(most);
        let [loaded, most] = [self.w.index(b.load(memory, index, None)), most].map(|x| b.bitcast(ty.unsigned(), x));
        b.bitcast(ty, b.min(loaded, most))
    }

    fn start(&self, row: Value) -> Value {
        self.bounded(self.starts, row, self.entries)
    }

    fn site(&self, row: Value, column: Value, mask: Option<Value>) -> Site {
        Site { coordinates: [self.w.int(0), row, column], index: self.w.at(row, self.columns, column), mask }
    }

    fn term(&self, entry: Value, column: Value, mask: Option<Value>) -> Values {
        self.terms.load(self.w, &[self.site(entry, column, mask)], Run::SINGLE).remove(0)
    }

    fn write_sum(&self, site: Site, [start, end]: [Value; 2], term: impl Fn(Value) -> Values) {
        let w = self.w;
        let b = &w.b;
        let dtype = self.dtype;
        let zeros = Values::from_elem(b.constant(Type::of(dtype.real()), 0), dtype.parts());
        // The state is the next entry, and the sum.
        let in_steps = |state: Values, steps: u32| {
            let last = b.sub(end, w.int(steps));
            b.while_loop(
                &state,
                |state| b.le(state[0], last),
                |state| {
                    let terms: Vec<Values> = (0..steps).map(|nth| term(b.add(state[0], w.int(nth)))).collect();
                    let add = |sum: Values, term: &Values| ElementOp::Add.lower_parts(b, dtype, dtype, &[&sum, term]);
                    [b.add(state[0], w.int(steps))].into_iter().chain(terms.iter().fold(state[1..].into(), add))
                },
            )
        };
        let state = [start].into_iter().chain(zeros).collect();
        let state = if self.unrolled > 1 { in_steps(state, self.unrolled) } else { state };
        let sum = in_steps(state, 1)[1..].into();
        self.result.store(self.w, &[site], &[sum], false);
    }

    /// Gives the row's end.
    fn write_row(&self, row: Value, start: Value, column: Value, mask: Option<Value>) -> Value {
        let end = self.start(self.w.b.add(row, self.w.int(1)));
        self.write_sum(self.site(row, column, mask), [start, end], |entry| self.term(entry, column, mask));
        end
    }

    fn through_local_memory(&self, [first_row, end_row]: [Value; 2]) {
        let w = self.w;
        let b = &self.w.b;
        let room = ((Routine::ROW_SUMS_PART + Routine::LONGEST_SUMMED_ROW) as u32).next_multiple_of(w.geometry.group);
        let planes: Vec<_> =
            (0..self.dtype.parts()).map(|_| b.local(Type::of(self.dtype.real()).dtype(), room)).collect();
        let first = self.start(first_row);
        let count = b.min(b.sub(self.start(end_row), first), w.int(room));
        let places: Vec<_> =
            (0..room).step_by(w.geometry.group as usize).map(|at| b.add(w.int(at), w.local_id())).collect();
        let site = |&place| self.site(b.add(first, place), w.int(0), Some(b.lt(place, count)));
        let sites: Vec<_> = places.iter().map(site).collect();
        for (&place, term) in places.iter().zip(self.terms.load(w, &sites, Run::SINGLE)) {
            planes.iter().zip(term).for_each(|(&plane, part)| b.store(plane, place, None, part));
        }
        b.barrier();
        b.for_loop([b.add(first_row, w.local_id()), end_row, w.int(w.geometry.group)], &[], |row, _| {
            let within = |row| b.min(b.max(b.sub(self.start(row), first), w.int(0)), count);
            let bounds = [row, b.add(row, w.int(1))].map(within);
            let term = |place| planes.iter().map(|&plane| b.load(plane, place, None)).collect();
            self.write_sum(self.site(row, w.int(0), None), bounds, term);
            []
        });
    }
}

impl RowSums {
    pub fn write(&self, w: &Writer) {
        let b = &w.b;
        let [rows, entries, columns] = w.arguments();
        let terms = w.operand(0, self.dtype);
        let [starts, parts] = [(); 2].map(|()| b.buffer(self.index_dtype, false));
        let columns = if self.has_columns { columns } else { w.int(1) };
        let unrolled = match (self.has_columns, w.geometry.is_simd) {
            (true, _) => 1,
            (false, true) => CPU_STEPS,
            (false, false) => GPU_STEPS,
        };
        let k =
            Kernel { w, dtype: self.dtype, terms, result: w.result(self.dtype), starts, entries, columns, unrolled };
        if self.has_columns && !w.geometry.is_simd {
            let (row, column) = w.divide(w.global_id(), columns);
            let nearest = b.min(row, b.sub(rows, w.int(1)));
            k.write_row(nearest, k.start(nearest), column, Some(b.lt(row, rows)));
            return;
        }
        let [first, end] = [0, 1].map(|nth| k.bounded(parts, b.add(w.group_id(), w.int(nth)), rows));
        if !w.geometry.is_simd {
            return k.through_local_memory([first, end]);
        }
        if self.has_columns {
            b.for_loop([first, end, w.int(1)], &[], |row, _| {
                w.share(columns, |column, exists| _ = k.write_row(row, k.start(row), column, exists));
                []
            });
        } else {
            b.for_loop([first, end, w.int(1)], &[k.start(first)], |row, start| {
                [k.write_row(row, start[0], w.int(0), None)]
            });
        }
    }
}
