//! Lowers a [`Stack`]: a stencil's full steps in the interior take all its rows at once, and the rest goes row by row.

use frit_ir::{Access, Type, Value, Values};

use super::nest::{Cursor, Visit};
use super::{Lowering, Point};
use crate::describe::nest::{Interior, Level, Stack, Tap, Tapped};
use crate::describe::spec::{COLUMN, Number, Pass, ROW};

impl Lowering<'_> {
    /// `inside` starts with the loop along the columns.
    pub(super) fn stack(&self, stack: &Stack, inside: &[Level], cursor: Cursor, visit: Visit) -> Values {
        let b = self.b;
        let [Level::Loop { axis: COLUMN, stride, .. }, in_a_step @ ..] = inside else {
            unreachable!("a stack goes around a strip")
        };
        let stride = self.number(*stride);
        let depth = self.int(stack.depth);
        let top = b.add(self.number(stack.first_row), cursor.first(ROW));
        let rows = b.min(depth, b.sub(cursor.spans[ROW].end.expect("stacked rows have an extent"), top));
        let start = cursor.spans[COLUMN].start;
        let end = self.end_of(&cursor, COLUMN);

        let [first, last] = self.within_interior(stack.rows, |interior| interior.rows);
        let [left, right] = self.within_interior(stack.columns, |interior| interior.columns);
        // A strip starts at a multiple of the stride, which is a power of two.
        let whole_steps = |column: Value| b.and(column, b.neg(stride));
        let left = whole_steps(b.add(b.max(left, start), b.sub(stride, self.int(1))));
        let right = whole_steps(b.min(right, end));
        let is_inside = b.and(b.le(first, top), b.le(b.add(top, depth), last));
        let is_stacked = b.and(b.and(is_inside, b.eq(rows, depth)), b.lt(left, right));
        let stacked_steps = || {
            b.for_loop([left, right, stride], &[], |column, _| {
                let mut cursor = cursor.clone();
                cursor.move_to(COLUMN, column);
                cursor.spans[COLUMN].needs_no_mask = true;
                in_a_step.iter().for_each(|level| self.apply(level, &mut cursor));
                self.stacked_step(stack, top, self.points(&cursor).remove(0));
                []
            })
        };
        b.if_else(is_stacked, stacked_steps, Values::new);

        // Each row has two parts left, one at each side.
        let [left, right] = [left, right].map(|column| b.select(is_stacked, column, end));
        b.for_loop([top, b.add(top, rows), self.int(1)], &[], |row, _| {
            b.for_loop([0, 2, 1].map(|bound| self.int(bound)), &[], |side, _| {
                let is_left = b.eq(side, self.int(0));
                let mut cursor = cursor.clone();
                cursor.move_to(ROW, row);
                cursor.spans[COLUMN].narrow(b.select(is_left, start, right), b.select(is_left, left, end));
                self.enter(inside, cursor, &[], visit)
            })
        })
    }

    /// The part of a span that the interior has too, if there is one.
    fn within_interior(&self, span: [Number; 2], of_interior: fn(&Interior) -> [Number; 2]) -> [Value; 2] {
        let [start, end] = span.map(|bound| self.number(bound));
        let Some([first, last]) = self.schedule.interior().map(of_interior) else { return [start, end] };
        [self.b.max(start, self.number(first)), self.b.min(end, self.number(last))]
    }

    /// Computes one row after the other, which keeps few values alive, and stores last: a load would wait for a store to the
    /// same place in another page.
    fn stacked_step(&self, stack: &Stack, top: Value, point: Point) {
        let b = self.b;
        let column = b.convert(Type::I64, point.first_column.expect("a stack's lanes run along the columns"));
        let stores: Vec<_> = self.body.stores.iter().collect();
        let roots: Vec<_> = stores.iter().map(|store| store.term).collect();
        let compute = |row: usize| {
            let mut point = point.clone().with(ROW, b.add(top, self.int(row)));
            let access = |array, tap: &Tap, column| self.tap(array, top, [tap.row + row as i64, tap.column], column);
            for prefetch in self.prefetches(Pass::Outer) {
                if let Some((array, tap)) = stack.tap_of(prefetch.load) {
                    let ahead = access(array, tap, b.add(column, b.convert(Type::I64, self.number(prefetch.ahead))));
                    b.prefetch(ahead.memory, ahead.index);
                } else {
                    self.prefetch_at(prefetch, point.clone());
                }
            }
            // The builder shares a tap's value with the rows that have loaded it already.
            for array in &stack.arrays {
                let accesses: Vec<_> = array.taps.iter().map(|tap| access(array, tap, column)).collect();
                for (tap, value) in array.taps.iter().zip(b.load_invariants(&accesses)) {
                    point.terms[tap.load] = Some(value);
                }
            }
            self.compute(&roots, std::slice::from_mut(&mut point));
            point
        };
        let mut points: Vec<Point> = (0..stack.depth).map(compute).collect();
        self.store(&stores, &mut points, None);
    }

    /// The access so many rows below `top`, and so many columns after `column`. Each row has one address before the loop.
    fn tap(&self, array: &Tapped, top: Value, [down, across]: [i64; 2], column: Value) -> Access {
        let b = self.b;
        let row = b.add(top, b.int(self.index_type, down));
        let start = b.add(self.number(array.start), b.mul(row, self.number(array.pitch)));
        let [start, lane] = [start, b.local_id()].map(|term| b.convert(Type::I64, term));
        let index = b.add(b.add(b.add(start, column), lane), b.int(Type::I64, across));
        Access { memory: self.buffers[array.buffer], index, mask: None }
    }
}
