//! Factorises stacks of matrices: by the device's library, or if they are small with a work-item for each.

mod jacobi;
mod matrix;
mod triangular;

use frit_ir::{Basis, DType, Factorisation, Factors, Type, Value, Values};

use super::field::{Field, Number};
use super::port::{Port, Run};
use super::{Array, Callee, Launches, LibraryTask, Task, Writer};
use crate::lower::Site;
use crate::size::Size;
use matrix::{Matrix, Workspace};

/// An elimination with at most so many real numbers is unrolled.
const MOST_IN_REGISTERS: usize = 42;

#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq)]
enum Home {
    Registers,
    Local,
    Buffer,
}

#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct Stack {
    /// That of one matrix.
    job: Factorisation,
    home: Home,
}

/// The elements that a work-item's matrices have in all.
fn room(job: &Factorisation) -> usize {
    let Factorisation { rows, columns, sides, factors, .. } = *job;
    let [first, second, _] = job.blocks().map(|[rows, columns]| rows * columns);
    let others = match factors {
        Factors::Solution => rows * sides,
        Factors::Lu => rows,
        Factors::Cholesky => 0,
        Factors::Qr(_) => second + columns,
        Factors::Eigen(_) | Factors::Singular(_) => first + second + 2 * columns,
    };
    rows * columns + others
}

impl Launches<'_> {
    pub(super) fn factorise(&mut self, job: Factorisation, by_library: bool, operands: &[Array], result: &Array) {
        let batch = result.len / job.result_len();
        let reads: Vec<&Array> = operands.iter().collect();
        if by_library {
            self.add(Callee::Library(LibraryTask::Factorise(job)), Size::ZERO, [&reads, &[result]], &[batch]);
        } else {
            let real = job.dtype.real();
            let reals = room(&job) * job.dtype.parts();
            let lanes = self.geometry.lanes as usize;
            let is_elimination = matches!(job.factors, Factors::Solution | Factors::Lu | Factors::Cholesky);
            let (home, group) = match reals * real.size() * lanes <= self.device.usual_local_bytes() {
                _ if is_elimination && reals <= MOST_IN_REGISTERS && self.device.is_simd() => (Home::Registers, lanes),
                _ if is_elimination && reals <= MOST_IN_REGISTERS => (Home::Registers, self.geometry.group as usize),
                true => (Home::Local, lanes),
                false => (Home::Buffer, lanes),
            };
            let scratch = (home == Home::Buffer).then(|| self.temporary(real, batch.next_multiple_of(group) * reals));
            if scratch.as_ref().is_some_and(|scratch| scratch.len >= crate::describe::spec::WIDE_SIZE) {
                self.geometry.ty = Type::I64;
            }
            let writes: Vec<&Array> = [result].into_iter().chain(&scratch).collect();
            self.launch(Task::Stack(Stack { job, home }), (batch.div_ceil(group), group), &reads, &writes, &[batch]);
        }
        self.add_work(operands[0].len.saturating_mul(job.columns * job.factors.cost()));
    }
}

/// One matrix of the stack, as it comes and goes.
struct Turn<'a> {
    space: &'a Workspace<'a>,
    job: Factorisation,
    number: Value,
    exists: Value,
    result: Port<'a>,
}

impl Turn<'_> {
    /// An element of an operand with so many columns.
    fn read(&self, operand: Port, columns: usize, row: Value, column: Value) -> Number {
        let w = self.space.w;
        let index = w.at(w.at(self.number, w.int(columns as i64), column), w.int(self.job.rows as i64), row);
        let site = Site { coordinates: [self.number, column, row], index, mask: Some(self.exists) };
        self.space.f.of_parts(&operand.load(w, &[site], Run::SINGLE)[0])
    }

    fn write(&self, place: Value, z: Number) {
        let w = self.space.w;
        let index = w.at(self.number, w.int(self.job.result_len() as i64), place);
        self.result.store(w, &[w.site(index, self.exists)], &[self.space.f.parts(z)], false);
    }

    fn write_block(&self, nth: usize, element: impl Fn(Value, Value) -> Number) {
        let space = self.space;
        let w = self.space.w;
        let blocks = self.job.blocks();
        let start: usize = blocks[..nth].iter().map(|[rows, columns]| rows * columns).sum();
        let [rows, columns] = blocks[nth];
        space.each(0, columns, |column| {
            let first = w.at(column, w.int(rows as i64), w.int(start as i64));
            space.each(0, rows, |row| self.write(w.b.add(first, row), element(row, column)));
        });
    }

    /// Divides a matrix by about its largest element, so that no square overflows. Gives that power of two, and whether some
    /// element isn't finite.
    fn normalise(&self, a: &Matrix) -> (Value, Value) {
        let space = self.space;
        let f = self.space.f;
        let b = self.space.f.b;
        let ty = Type::of(f.dtype.real());
        let bits = |value: f64| b.bitcast(ty.unsigned(), f.float(value));
        let exponent = |x: Value| b.and(b.bitcast(ty.unsigned(), x), bits(f64::INFINITY));
        let least = triangular::precision(f.dtype).1;
        let most = space.fold(0, a.rows, &[bits(least)], |row, most| {
            space.fold(0, a.columns, most, |column, most| {
                Values::from_elem(
                    f.parts(a.get(row, column)).into_iter().map(exponent).fold(most[0], |x, y| b.max(x, y)),
                    1,
                )
            })
        })[0];
        let scale = b.bitcast(ty, b.min(most, bits(1.0 / least)));
        a.fill(|row, column| f.scaled(a.get(row, column), b.div(f.float(1.0), scale)));
        (scale, b.eq(most, bits(f64::INFINITY)))
    }

    /// Writes all but the status, and gives that.
    fn factorise(&self, operands: &[Port]) -> Value {
        let space = self.space;
        let f = self.space.f;
        let b = self.space.f.b;
        let Factorisation { rows, columns, sides, factors, .. } = self.job;
        let more = if factors == Factors::Lu { 1 } else { sides };
        let a = space.matrix(rows, columns + more);
        let beside = |column: Value| b.add(column, space.w.int(columns as i64));
        space.each(0, columns, |j| space.each(0, rows, |i| a.set(i, j, self.read(operands[0], columns, i, j))));
        let [first, second, _] = self.job.blocks();
        match factors {
            Factors::Solution => {
                space.each(0, sides, |j| {
                    space.each(0, rows, |i| a.set(i, beside(j), self.read(operands[1], sides, i, j)))
                });
                let [is_singular, _] = space.eliminate(&a, columns, sides);
                space.substitute(&a);
                self.write_block(0, |i, j| a.get(i, beside(j)));
                is_singular
            }
            Factors::Lu => {
                space.each(0, rows, |i| a.set(i, columns, f.real(b.convert(Type::of(f.dtype.real()), i))));
                let [_, is_odd] = space.eliminate(&a, columns, 0);
                self.write_block(0, |i, j| a.get(i, j));
                self.write_block(2, |i, _| a.get(i, columns));
                is_odd
            }
            Factors::Cholesky => {
                let is_indefinite = space.cholesky(&a);
                self.write_block(0, |i, j| a.get(i, j));
                is_indefinite
            }
            Factors::Qr(_) => {
                let (scale, _) = self.normalise(&a);
                let q = space.matrix(rows, second[1]);
                space.householder(&a, &space.matrix(1, columns), &q);
                self.write_block(0, |i, j| f.scaled(a.get(i, j), scale));
                self.write_block(1, |i, j| q.get(i, j));
                b.bool(false)
            }
            Factors::Eigen(_) => {
                space.each(0, rows, |i| {
                    a.set(i, i, f.real(a.get(i, i).re));
                    space.each(0, i, |j| a.set(j, i, f.conj(a.get(i, j))));
                });
                let (scale, is_not_finite) = self.normalise(&a);
                let values = space.matrix(1, columns);
                let vectors = space.matrix(first[1], columns);
                space.eigen(&a, &values, &vectors);
                self.write_block(0, |i, j| vectors.get(i, j));
                self.write_block(2, |i, _| f.scaled(values.get(0, i), scale));
                is_not_finite
            }
            Factors::Singular(basis) => {
                let (scale, is_not_finite) = self.normalise(&a);
                let values = space.matrix(1, columns);
                let right = space.matrix(second[1], columns);
                space.orthogonalise(&a, &values, &right);
                self.write_block(2, |i, _| f.scaled(values.get(0, i), scale));
                if basis != Basis::None {
                    // Reflections give a basis even where a column has vanished. The triangle is diagonal but for rounding.
                    let left = space.matrix(rows, first[1]);
                    space.householder(&a, &space.matrix(1, columns), &left);
                    self.write_block(0, |i, j| {
                        let k = b.min(j, space.w.int(columns as i64 - 1));
                        f.select(b.lt(a.get(k, k).re, f.float(0.0)), f.neg(left.get(i, j)), left.get(i, j))
                    });
                    self.write_block(1, |i, j| f.conj(right.get(j, i)));
                }
                is_not_finite
            }
        }
    }
}

impl Stack {
    pub fn write(&self, w: &Writer) {
        let b = &w.b;
        let job = self.job;
        let (dtype, real): (DType, DType) = (job.dtype, job.dtype.real());
        let [batch] = w.arguments();
        let operands: Vec<_> = (0..1 + usize::from(job.sides > 0)).map(|nth| w.operand(nth, dtype)).collect();
        let result = w.result(dtype);
        let in_group = (room(&job) * dtype.parts()) as u32 * w.geometry.group;
        let memory = match self.home {
            Home::Registers => None,
            Home::Local => Some((b.local(real, in_group), w.local_id())),
            Home::Buffer => Some((b.buffer(real, true), w.at(w.group_id(), w.int(in_group), w.local_id()))),
        };
        let f = Field { b, dtype };
        let space = Workspace::new(w, f, memory, room(&job));
        let number = w.global_id();
        let turn = Turn { space: &space, job, number, exists: b.lt(w.global_id(), batch), result };
        let status = b.select(turn.factorise(&operands), f.float(1.0), f.float(0.0));
        turn.write(w.int(job.result_len() as i64 - 1), f.real(status));
    }
}
