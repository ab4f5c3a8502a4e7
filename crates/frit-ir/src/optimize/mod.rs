//! Writes a kernel again, with what can be proved about its integers, for a back end that has no optimiser after it.
//!
//! Bounds checks that can't fail go, small branches become selects, and integers stay sums of a lane's index
//! and a term that doesn't depend on it. Every specified bit of the results is kept.

mod rules;
mod variables;

use std::cell::{Cell, RefCell};

use foldhash::HashMap;

use crate::{
    Access, Approximate, Binary, Builder, Effect, Expr, Facts, Kernel, Range, Region, Stmt, Value, Values, Verified,
    VerifyError, fast,
};

/// The most operations in the arms of a branch that becomes selects. Testing the lanes would cost about as much.
const FLATTENED_OPERATIONS: usize = 6;

/// An equivalent kernel, with only those approximations that the back end has. It fails only by nesting too deeply.
pub fn optimize(kernel: &Verified, has: fn(Approximate) -> bool) -> Result<Verified, VerifyError> {
    let mut definitions = HashMap::default();
    let mut record = |stmt: &Stmt| {
        if let Stmt::Let(value, expr) = *stmt {
            definitions.insert(value, expr);
        }
    };
    kernel.body.iter().for_each(|stmt| stmt.visit(&mut record));
    let b = Builder::like(kernel);
    let values = vec![Cell::new(Value(0)); kernel.types.len()];
    let facts = RefCell::new(Facts::shallow());
    Rewriter { old: kernel, definitions, b: &b, has, values, facts }.block(&kernel.body);
    let mut optimized = b.finish();
    variables::remove_unused(&mut optimized);
    Verified::new(optimized)
}

struct Rewriter<'a> {
    old: &'a Kernel,
    /// The old kernel's expressions.
    definitions: HashMap<Value, Expr>,
    b: &'a Builder,
    has: fn(Approximate) -> bool,
    /// What each old value last became.
    values: Vec<Cell<Value>>,
    facts: RefCell<Facts>,
}

impl Rewriter<'_> {
    fn range(&self, value: Value) -> Range {
        self.facts.borrow().range(self.b, value)
    }

    fn know(&self, value: Value, range: Range) {
        self.facts.borrow_mut().know(self.b, value, range);
    }

    /// The value, as a constant if only one is possible.
    fn settled(&self, value: Value) -> Value {
        self.range(value).point().map_or(value, |number| self.b.constant(self.b.type_of(value), number as u64))
    }

    /// Writes a region, and then forgets what was learnt in it.
    fn within<T>(&self, write: impl FnOnce() -> T) -> T {
        let before = self.facts.borrow().now();
        let result = write();
        self.facts.borrow_mut().forget(before);
        result
    }

    fn get(&self, old: Value) -> Value {
        self.settled(self.values[old.index()].get())
    }

    fn get_all(&self, old: &[Value]) -> Values {
        old.iter().map(|&old| self.get(old)).collect()
    }

    fn bind(&self, old: &[Value], new: &[Value]) {
        old.iter().zip(new).for_each(|(old, &new)| self.values[old.index()].set(new));
    }

    fn block(&self, stmts: &[Stmt]) {
        stmts.iter().for_each(|stmt| self.stmt(stmt));
    }

    fn region(&self, region: &Region) -> Values {
        self.block(&region.stmts);
        self.get_all(&region.yields)
    }

    fn stmt(&self, stmt: &Stmt) {
        let b = self.b;
        let results = match (stmt, stmt.access().map(|access| self.access(access))) {
            (_, Some(None)) => stmt.results().iter().map(|&result| b.constant(self.old.type_of(result), 0)).collect(),
            (_, Some(Some(access))) => self.transfer(stmt, access),
            (&Stmt::Let(value, expr), _) => Values::from_elem(self.expr(value, expr), 1),
            (Stmt::If { condition, then, otherwise, .. }, _) => self.branch(self.get(*condition), then, otherwise),
            (Stmt::Loop { carried, initial, head, condition, body, .. }, _) => {
                self.repeat(Loop { carried, head, condition: *condition, body }, &self.get_all(initial))
            }
            (Stmt::Prefetch(access), _) => return b.prefetch(access.memory, self.get(access.index)),
            (&Stmt::Escape(escape), _) => return b.escape(escape),
            _ => return b.barrier(),
        };
        self.bind(stmt.results(), &results);
    }

    /// The new access, unless its mask is never true.
    fn access(&self, &Access { memory, index, mask }: &Access) -> Option<Access> {
        let mask = mask.map(|mask| self.get(mask));
        let is_dropped = mask.is_some_and(|mask| self.b.as_constant(mask) == Some(0));
        (!is_dropped).then(|| Access { memory, index: self.short_index(memory, self.get(index)), mask })
    }

    fn transfer(&self, stmt: &Stmt, Access { memory, index, mask }: Access) -> Values {
        let b = self.b;
        let mut results = Values::new();
        match stmt {
            Stmt::Store { values, streaming, .. } => {
                b.store_run(memory, index, mask, &self.get_all(values), *streaming)
            }
            Stmt::Atomic { effect, .. } => match effect.renamed(|value| self.get(value)) {
                Effect::Store(value) => b.atomic_store(memory, index, mask, value),
                effect => results.push(b.atomic_with_result(effect, memory, index, mask)),
            },
            Stmt::LoadRun { results: run, .. } => results = b.load_run(memory, index, mask, run.len()),
            _ => results.push(b.load(memory, index, mask)),
        }
        results.iter().for_each(|&loaded| self.know(loaded, Range::of_element(self.old.memory(memory).dtype())));
        results
    }

    fn expr(&self, value: Value, old: Expr) -> Value {
        let ty = self.old.type_of(value);
        let expr = old.renamed(|operand| self.get(operand));
        match expr {
            Expr::Approximate(op, x) if !(self.has)(op) => fast::precisely(self.b, op, x),
            _ if expr.is_collective() || matches!(expr, Expr::AssumeUniform(_)) => self.b.pinned(ty, expr),
            _ => self.remainder(old).unwrap_or_else(|| self.emit(ty, expr)),
        }
    }

    fn branch(&self, condition: Value, then: &Region, otherwise: &Region) -> Values {
        if let Some(holds) = self.b.as_constant(condition) {
            return self.region(if holds != 0 { then } else { otherwise });
        }
        let is_cheap = |stmt: &Stmt| match stmt {
            Stmt::Let(_, Expr::Load(_) | Expr::Binary(Binary::Div, ..) | Expr::Unary(crate::Unary::Sqrt, _)) => false,
            Stmt::Let(_, expr) => !matches!(expr, Expr::Approximate(..) | Expr::AssumeUniform(_)),
            _ => false,
        };
        let stmts = then.stmts.iter().chain(&otherwise.stmts);
        if stmts.clone().count() <= FLATTENED_OPERATIONS && stmts.clone().all(is_cheap) {
            let pairs = self.region(then).into_iter().zip(self.region(otherwise));
            return pairs.map(|(x, y)| self.emit(self.b.type_of(x), Expr::Select(condition, x, y))).collect();
        }
        // What both arms hand on from outside needs no variable, and so keeps all that is known of it.
        let differs = |position: usize| then.yields[position] != otherwise.yields[position];
        let arm = |region, holds| {
            let yields = self.within(|| {
                self.facts.borrow_mut().assume(self.b, condition, holds);
                self.region(region)
            });
            yields.into_iter().enumerate().filter(|&(position, _)| differs(position)).map(|(_, value)| value)
        };
        let mut merged = self.b.if_else(condition, || arm(then, true), || arm(otherwise, false)).into_iter();
        let result =
            |(position, &old)| differs(position).then(|| merged.next()).flatten().unwrap_or_else(|| self.get(old));
        then.yields.iter().enumerate().map(result).collect()
    }

    fn repeat(&self, Loop { carried, head, condition, body }: Loop, initial: &[Value]) -> Values {
        let changing: Vec<usize> = (0..carried.len()).filter(|&at| body.yields[at] != carried[at]).collect();
        let pick = |values: &[Value]| changing.iter().map(|&at| values[at]).collect::<Values>();
        self.bind(carried, initial);
        let head = |current: &[Value]| {
            self.bind(&pick(carried), current);
            self.block(head);
            self.get(condition)
        };
        let body = |_: &[Value]| {
            let condition = self.get(condition);
            self.facts.borrow_mut().assume(self.b, condition, true);
            pick(&self.region(body))
        };
        let last = self.within(|| self.b.while_loop(&pick(initial), head, body));
        let mut results = Values::from(initial);
        changing.iter().zip(last).for_each(|(&at, value)| results[at] = value);
        results
    }
}

/// The parts of an old [`Stmt::Loop`].
#[derive(Clone, Copy)]
struct Loop<'a> {
    carried: &'a [Value],
    head: &'a [Stmt],
    condition: Value,
    body: &'a Region,
}
