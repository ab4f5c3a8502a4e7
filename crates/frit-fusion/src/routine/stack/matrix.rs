//! A work-item's own small matrices, and loops over them. In registers the loops are unrolled; in memory the elements of
//! neighbouring work-items are neighbours.

use std::cell::{Cell, RefCell};

use frit_ir::{MemoryId, Value, Values};

use crate::routine::Writer;
use crate::routine::field::{Field, Number};

pub(super) struct Workspace<'a> {
    pub w: &'a Writer<'a>,
    pub f: Field<'a>,
    /// The memory, unless all is in registers, and where this work-item's part starts.
    memory: Option<(MemoryId, Value)>,
    /// The elements that have been given out, and the most that there are.
    used: Cell<usize>,
    room: usize,
}

pub(super) struct Matrix<'a> {
    space: &'a Workspace<'a>,
    pub rows: usize,
    pub columns: usize,
    first: usize,
    registers: RefCell<Vec<Number>>,
}

/// A row's or a column's number, as Rust knows it or as the kernel does.
pub(super) trait Place: Copy {
    fn value(self, w: &Writer) -> Value;
}

impl Place for usize {
    fn value(self, w: &Writer) -> Value {
        w.int(self as i64)
    }
}

impl Place for Value {
    fn value(self, _: &Writer) -> Value {
        self
    }
}

impl<'a> Workspace<'a> {
    pub fn new(w: &'a Writer<'a>, f: Field<'a>, memory: Option<(MemoryId, Value)>, room: usize) -> Self {
        Self { w, f, memory, used: Cell::new(0), room }
    }

    /// A matrix with unspecified elements.
    pub fn matrix(&'a self, rows: usize, columns: usize) -> Matrix<'a> {
        let first = self.used.replace(self.used.get() + rows * columns);
        assert!(self.used.get() <= self.room, "the workspace was measured for these matrices");
        let registers = vec![self.f.real(self.f.float(0.0)); if self.memory.is_none() { rows * columns } else { 0 }];
        Matrix { space: self, rows, columns, first, registers: registers.into() }
    }

    pub fn next(&self, place: Value) -> Value {
        self.w.b.add(place, self.w.int(1))
    }

    /// Passes some values through `body` for each number from `start` up to `end`.
    pub fn fold(
        &self,
        start: impl Place,
        end: impl Place,
        initial: &[Value],
        mut body: impl FnMut(Value, &[Value]) -> Values,
    ) -> Values {
        let w = self.w;
        let b = &self.w.b;
        let bounds = [start.value(w), end.value(w)];
        if self.memory.is_some() {
            return b.for_loop([bounds[0], bounds[1], w.int(1)], initial, body);
        }
        let [start, end] = bounds.map(|bound| b.as_constant(bound).expect("loops over registers are fixed"));
        (start..end).fold(Values::from_slice(initial), |values, nth| body(w.int(nth as i64), &values))
    }

    pub fn each(&self, start: impl Place, end: impl Place, mut body: impl FnMut(Value)) {
        self.fold(start, end, &[], |nth, _| {
            body(nth);
            Values::new()
        });
    }

    /// The same from `end - 1` down to 0.
    pub fn each_backwards(&self, end: usize, mut body: impl FnMut(Value)) {
        self.each(0, end, |nth| body(self.w.b.sub(self.w.int(end as i64 - 1), nth)));
    }

    /// `initial` plus the products of pairs.
    pub fn dot(
        &self,
        start: impl Place,
        end: impl Place,
        initial: Number,
        pair: impl Fn(Value) -> (Number, Number),
    ) -> Number {
        let f = self.f;
        f.of_parts(&self.fold(start, end, &f.parts(initial), |nth, sum| {
            let (x, y) = pair(nth);
            f.parts(f.mul_add(x, y, f.of_parts(sum)))
        }))
    }
}

impl Matrix<'_> {
    fn position(&self, row: impl Place, column: impl Place) -> Value {
        let w = self.space.w;
        w.at(row.value(w), w.int(self.columns as i64), column.value(w))
    }

    fn register(&self, position: Value) -> usize {
        self.space.w.b.as_constant(position).expect("a register's place is fixed") as usize
    }

    fn address(&self, start: Value, position: Value, part: usize) -> Value {
        let w = self.space.w;
        let parts = self.space.f.dtype.parts();
        let real = w.at(position, w.int(parts as i64), w.int((self.first * parts + part) as i64));
        w.at(real, w.int(w.geometry.group), start)
    }

    pub fn get(&self, row: impl Place, column: impl Place) -> Number {
        let f = self.space.f;
        let position = self.position(row, column);
        let Some((memory, start)) = self.space.memory else { return self.registers.borrow()[self.register(position)] };
        let part = |part| f.b.load(memory, self.address(start, position, part), None);
        f.of_parts(&(0..f.dtype.parts()).map(part).collect::<Values>())
    }

    pub fn set(&self, row: impl Place, column: impl Place, z: Number) {
        let f = self.space.f;
        let position = self.position(row, column);
        let Some((memory, start)) = self.space.memory else {
            return self.registers.borrow_mut()[self.register(position)] = z;
        };
        for (part, value) in f.parts(z).into_iter().enumerate() {
            f.b.store(memory, self.address(start, position, part), None, value);
        }
    }

    pub fn each(&self, mut visit: impl FnMut(Value, Value)) {
        self.space.each(0, self.columns, |column| self.space.each(0, self.rows, |row| visit(row, column)));
    }

    pub fn fill(&self, element: impl Fn(Value, Value) -> Number) {
        self.each(|row, column| self.set(row, column, element(row, column)));
    }

    pub fn fill_with_identity(&self) {
        let f = self.space.f;
        self.fill(|row, column| f.real(f.b.select(f.b.eq(row, column), f.float(1.0), f.float(0.0))));
    }

    fn swap_if(&self, condition: Value, one: [Value; 2], other: [Value; 2]) {
        let f = self.space.f;
        let x = self.get(one[0], one[1]);
        let y = self.get(other[0], other[1]);
        self.set(one[0], one[1], f.select(condition, y, x));
        self.set(other[0], other[1], f.select(condition, x, y));
    }

    /// Swaps a row with one that is no higher, which each work-item chooses for itself.
    pub fn swap_rows(&self, row: Value, chosen: Value) {
        let space = self.space;
        let b = self.space.f.b;
        let swap = |condition, other| space.each(0, self.columns, |j| self.swap_if(condition, [row, j], [other, j]));
        match space.memory {
            Some(_) => swap(b.bool(true), chosen),
            None => space.each(space.next(row), self.rows, |other| swap(b.eq(other, chosen), other)),
        }
    }

    pub fn swap_columns_if(&self, condition: Value, one: Value, other: Value) {
        self.space.each(0, self.rows, |row| self.swap_if(condition, [row, one], [row, other]));
    }
}
