//! The order of a sort, and the sort of short rows: each element counts those that come before it.
//!
//! Elements move as unsigned integers, so they keep all their bits. Only their keys are ever compared.

use frit_ir::{DType, SortPhase, Type, Value, Values, number};

use super::port::{Port, Run};
use super::{Array, Callee, Launches, LibraryTask, Task, Writer};
use crate::graph::routine::{LONGEST_WHOLE_ROW, is_librarys_sort};
use crate::lower::Site;
use crate::size::Size;

/// The longest row that is ranked. Its quadratic work is then about that of a radix sort with its 256 counts.
const MOST_RANKED: usize = 256;
/// From this length on, a CPU takes one row at a time, and compares all lanes with one key.
const LEAST_SOLE_ROW: usize = 8;
/// With so many batches, the temporaries are a small part of a sort's memory.
const MOST_BATCHES: usize = 8;
/// A batch is large enough for all threads to share, and its overlap with another is small.
const LEAST_BATCH_BYTES: usize = 8 << 20;
const LEAST_BATCH_ROWS: usize = 256;
/// A sort of fewer rows cuts them into parts sooner, from a few tens of microseconds of work on.
const ENOUGH_ROWS: usize = 4;
const LONGEST_OF_FEW_WHOLE_ROWS: usize = 1 << 12;
/// The elements in a part, unless that would make too few parts to share, or so many that their records would count.
const PART: usize = 1 << 15;
const LEAST_PARTS: usize = 4;
const MOST_PARTS: usize = 256;
/// Roughly the instructions on one element of a library's launch.
const LIBRARY_WORK: usize = 128;

#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Order {
    pub dtype: DType,
    pub descending: bool,
    pub gives_positions: bool,
}

impl Order {
    /// The type as which elements are moved.
    pub(super) fn raw(self) -> DType {
        [DType::U8, DType::U16, DType::U32, DType::U64][self.dtype.size().ilog2() as usize]
    }

    /// An element as it is moved.
    pub(super) fn load(self, w: &Writer, source: Port, site: Site) -> Value {
        let value = source.load(w, &[site], Run::SINGLE)[0][0];
        match source {
            Port::Memory(..) => value,
            Port::Fused(_) if self.dtype.is_float() => number::to_bits(&w.b, self.dtype, value),
            Port::Fused(_) => number::cast(&w.b, self.dtype, self.raw(), value),
        }
    }

    pub(super) fn store(self, w: &Writer, result: Port, site: Site, raw: Value) {
        let value = match result {
            Port::Memory(..) => raw,
            Port::Fused(_) if self.dtype.is_float() => number::from_bits(&w.b, self.dtype, raw),
            Port::Fused(_) => number::cast(&w.b, self.raw(), self.dtype, raw),
        };
        result.store(w, &[site], &[Values::from_elem(value, 1)], false);
    }

    /// An unsigned integer of the element's width, which ascends in the order of the sort.
    pub(super) fn key(self, w: &Writer, raw: Value) -> Value {
        let b = &w.b;
        let ty = Type::of(self.raw());
        let ones = u64::MAX >> (64 - 8 * self.dtype.size());
        let [ones, sign, rest] = [ones, ones / 2 + 1, ones / 2].map(|bits| b.constant(ty, bits));
        let key = if self.dtype.is_float() {
            let magnitude = b.and(raw, rest);
            let infinity = number::to_bits(b, self.dtype, number::extremes(b, self.dtype)[1]);
            b.select(
                b.lt(infinity, magnitude),
                ones,
                b.select(b.lt(raw, sign), b.add(sign, magnitude), b.sub(sign, magnitude)),
            )
        } else if self.dtype.is_signed() {
            b.xor(raw, sign)
        } else {
            raw
        };
        if self.descending { b.xor(key, ones) } else { key }
    }
}

#[derive(Debug, Hash)]
pub(super) struct Rank {
    order: Order,
    has_one_row: bool,
}

impl Launches<'_> {
    /// Sorts each row of `len` elements. Only a library takes less time if it is told which ranks matter.
    pub(super) fn sort(&mut self, order: Order, source: &Array, ranks: Option<&Array>, result: &Array, len: Size) {
        if is_librarys_sort(self.device, order.dtype, len, ranks.is_some()) {
            return self.sort_by_library(order, source, ranks, result, len);
        } else if len > MOST_RANKED {
            return self.in_batches(source, result, len, |this, from, to| this.sort_by_digits(order, from, to, len));
        }
        let has_one_row = self.device.is_simd() && len >= LEAST_SOLE_ROW;
        let share = if has_one_row { len } else { Size::from(MOST_RANKED) / len * len };
        let group = if self.device.is_simd() { self.geometry.lanes } else { self.geometry.group };
        let grid = (result.len.div_ceil(share), group as usize);
        self.launch(Task::Rank(Rank { order, has_one_row }), grid, &[source], &[result], &[result.len, share, len]);
        self.add_work(result.len * len);
    }

    /// A CPU takes many rows in batches, since the temporaries are up to three times as large as what they sort.
    fn in_batches(&mut self, source: &Array, result: &Array, len: Size, sort: impl Fn(&mut Self, &Array, &Array)) {
        let rows = result.len / len;
        let most_batches =
            if self.device.is_simd() { (rows / LEAST_BATCH_ROWS).at_most(MOST_BATCHES) } else { Size::ONE };
        let batch = rows.div_ceil(most_batches.at_most(source.bytes() / LEAST_BATCH_BYTES).at_least(1));
        for nth in 0..rows.div_ceil(batch).count() {
            // The last batch overlaps the one before, so that it fits the same temporaries.
            let first = (batch * nth).at_most(rows - batch);
            sort(self, &source.rows(first, batch, len), &result.rows(first, batch, len));
        }
    }

    fn sort_by_library(&mut self, order: Order, source: &Array, ranks: Option<&Array>, result: &Array, len: Size) {
        let launch = |this: &mut Self, phase, parts: usize, reads: &[&Array], writes: &[&Array]| {
            let scalars = [reads[0].len / len, len, parts.into(), ranks.map_or(Size::ZERO, |ranks| ranks.len)];
            let all_reads: Vec<&Array> = ranks.into_iter().chain(reads.iter().copied()).collect();
            this.add(Callee::Library(LibraryTask::Sort(order, phase)), Size::ZERO, [&all_reads, writes], &scalars);
            this.add_work(reads[0].len.saturating_mul(LIBRARY_WORK));
        };
        let gains_by_parts = || ranks.is_none() && result.len / len < ENOUGH_ROWS;
        if len <= LONGEST_OF_FEW_WHOLE_ROWS || (len <= LONGEST_WHOLE_ROW && !gains_by_parts()) {
            return launch(self, SortPhase::Whole, 1, &[source], &[result]);
        }
        let mut parts = LEAST_PARTS;
        while parts < MOST_PARTS && len > parts * PART {
            parts *= 2;
        }
        self.in_batches(source, result, len, |this, source, result| {
            let [keys, spare, later_spare] = [(); 3].map(|()| this.temporary(result.dtype, result.len));
            let records = this.temporary(DType::U64, result.len / len * (parts * (parts + 1)));
            launch(this, SortPhase::Distribute, parts, &[source], &[&keys, &records, &spare]);
            launch(this, SortPhase::Gather, parts, &[source, &keys, &records], &[result, &later_spare]);
        });
    }
}

impl Rank {
    pub fn write(&self, w: &Writer) {
        let b = &w.b;
        let order = self.order;
        let [size, share, len] = w.arguments();
        let source = w.operand(0, order.raw());
        let result = w.result(if order.gives_positions { DType::I64 } else { order.raw() });
        let keys = b.local(Type::of(order.raw()).dtype(), MOST_RANKED as u32);
        let first = b.mul(w.group_id(), share);
        let count = b.min(share, b.sub(size, first));
        let site = |slot: Value, mask: Option<Value>| {
            let (row, position) = if self.has_one_row { (w.int(0), slot) } else { w.divide(slot, len) };
            Site { coordinates: [b.add(b.div(first, len), row), position, w.int(0)], index: b.add(first, slot), mask }
        };
        w.share(count, |slot, mask| b.store(keys, slot, mask, order.key(w, order.load(w, source, site(slot, mask)))));
        b.barrier();
        w.share(count, |slot, mask| {
            let raw = order.load(w, source, site(slot, mask));
            let key = order.key(w, raw);
            let position = site(slot, mask).coordinates[1];
            let row = if self.has_one_row { w.int(0) } else { b.sub(slot, position) };
            let rank = b.for_loop([w.int(0), len, w.int(1)], &[row], |nth, rank| {
                let other = b.load(keys, b.add(row, nth), mask.filter(|_| !self.has_one_row));
                let is_before = b.or(b.lt(other, key), b.and(b.eq(other, key), b.lt(nth, position)));
                [b.select(is_before, b.add(rank[0], w.int(1)), rank[0])]
            });
            match order.gives_positions {
                true => result.store(
                    w,
                    &[site(rank[0], mask)],
                    &[Values::from_elem(b.convert(Type::I64, position), 1)],
                    false,
                ),
                false => order.store(w, result, site(rank[0], mask), raw),
            }
        });
    }
}
