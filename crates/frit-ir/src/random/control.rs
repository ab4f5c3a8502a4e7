//! Random branches and loops, uniform and divergent, with the values that they carry.

use std::cell::RefCell;

use super::{Generator, Scope};
use crate::{Type, Uniformity, Value};

const MAX_DEPTH: u32 = 4;
/// A loop's counter stays below this. Nested loops multiply it, so it is small.
pub(super) const MAX_TRIPS: u32 = 5;

/// The type of a value that leaves a block, and how uniform it must be.
type Variable = (Type, Uniformity);

impl Generator<'_> {
    /// Opens a block under a condition of this level, and gives the scope around it.
    fn open(&mut self, level: Uniformity) -> Scope {
        let Scope { control, depth, in_loop, .. } = self.scope;
        let pool = self.pool.len();
        let cells = self.cells.len();
        let counters = self.counters.len();
        let inner = Scope { pool, cells, counters, control: control.max(level), depth: depth + 1, in_loop };
        std::mem::replace(&mut self.scope, inner)
    }

    fn close(&mut self, outer: Scope) {
        self.store_unused();
        self.pool.truncate(self.scope.pool);
        self.cells.truncate(self.scope.cells);
        self.counters.truncate(self.scope.counters);
        self.scope = outer;
    }

    fn statements(&mut self, most: u32) {
        for _ in 0..self.rng.u32(..=most).min(self.budget) {
            self.statement();
        }
    }

    /// A barrier that no access needs, but that the block's values must cross.
    fn sometimes_wait(&mut self) {
        if self.scope.control <= Uniformity::Group && self.one_in(3) {
            self.b.barrier();
        }
    }

    /// Often several in a row are alike, so that a loop can swap them.
    fn variables(&mut self, control: Uniformity) -> Vec<Variable> {
        let mut variables = Vec::new();
        for _ in 0..self.choose(&[0, 1, 1, 2, 2, 3, 8]) {
            let variable = (self.any_type(), control.max(self.any_level()));
            variables.extend(std::iter::repeat_n(variable, self.choose(&[1, 1, 2, 3])));
        }
        variables
    }

    fn operands(&mut self, variables: &[Variable]) -> Vec<Value> {
        variables.iter().map(|&(ty, level)| self.operand(ty, level).value).collect()
    }

    fn offer_all(&mut self, values: &[Value], variables: &[Variable]) {
        values.iter().zip(variables).for_each(|(&value, &(_, level))| self.offer(value, level, true));
    }

    pub(super) fn branch(&mut self, level: Uniformity) {
        if self.scope.depth == MAX_DEPTH {
            return self.store_own();
        }
        let b = self.b;
        let condition = self.condition(level);
        let variables = self.variables(level);
        let shared = RefCell::new(&mut *self);
        let arm = || {
            let generator = &mut **shared.borrow_mut();
            let outer = generator.open(level);
            generator.statements(5);
            generator.sometimes_wait();
            let yields = generator.operands(&variables);
            generator.close(outer);
            yields
        };
        let results = b.if_else(condition, arm, arm);
        self.offer_all(&results, &variables);
    }

    /// A loop whose first variable counts up to a small bound.
    pub(super) fn repeat(&mut self, level: Uniformity) {
        if self.scope.depth == MAX_DEPTH {
            return self.store_own();
        }
        let b = self.b;
        let counter_type = self.choose(&[Type::I32, Type::I64]);
        let mut variables = self.variables(level);
        let mut initial = self.operands(&variables);
        let start = if self.one_in(3) { self.below(counter_type, level, 2) } else { b.int(counter_type, 0) };
        let end = b.sub(b.int(counter_type, MAX_TRIPS.into()), self.below(counter_type, level, MAX_TRIPS + 1));
        variables.insert(0, (counter_type, level));
        initial.insert(0, start);

        let outer = self.open(level);
        self.scope.in_loop = true;
        let shared = RefCell::new(&mut *self);
        let head = |carried: &[Value]| {
            let generator = &mut **shared.borrow_mut();
            generator.offer_all(carried, &variables);
            let counting = b.lt(carried[0], end);
            if generator.rng.bool() {
                return counting;
            }
            generator.statements(3);
            generator.sometimes_wait();
            b.and(counting, b.or(generator.condition(level), generator.condition(level)))
        };
        let body = |carried: &[Value]| {
            let generator = &mut **shared.borrow_mut();
            generator.counters.push((carried[0], level));
            // The increment may come before the counter's last use.
            let early = generator.rng.bool().then(|| b.add(carried[0], b.int(counter_type, 1)));
            generator.statements(6);
            generator.sometimes_wait();
            let mut next = generator.next_values(&carried[1..], &variables[1..]);
            generator.close(outer);
            next.insert(0, early.unwrap_or_else(|| b.add(carried[0], b.int(counter_type, 1))));
            next
        };
        let results = b.while_loop(&initial, head, body);
        self.offer_all(&results, &variables);
    }

    fn next_values(&mut self, carried: &[Value], variables: &[Variable]) -> Vec<Value> {
        let mut next = Vec::new();
        for alike in variables.chunk_by(|a, b| a == b) {
            let first = next.len();
            let (ty, level) = alike[0];
            let keep = self.one_in(3);
            for &variable in &carried[first..first + alike.len()] {
                next.push(match self.rng.u32(..4) {
                    _ if keep => variable,
                    0 => self.operand(ty, level).value,
                    _ => self.combine(variable, level),
                });
            }
            next[first..].rotate_left(usize::from(keep || self.rng.bool()));
        }
        next
    }
}
