//! Unrolls the innermost loops whose trips are known, so that their counters become constants.

use foldhash::HashMap;

use super::{Loop, Rewriter};
use crate::{Expr, Stmt, Value, Values, primitive};

/// The most statements that one unrolled loop may have. Its code then still fits the cache of decoded instructions.
const LOOP_BUDGET: usize = 512;
/// The most statements that unrolling may add to a kernel: about a millisecond of compiling.
pub(super) const KERNEL_BUDGET: usize = 2048;
/// Beyond this many trips, a loop's own instructions no longer matter.
const MOST_TRIPS: usize = 32;

impl Rewriter<'_> {
    /// The loop's results, if it is worth unrolling.
    pub(super) fn unrolled(&self, shape: Loop, initial: &[Value]) -> Option<Values> {
        let (mut size, mut is_innermost) = (0, true);
        let mut measure = |stmt: &Stmt| {
            size += 1;
            is_innermost &= !matches!(stmt, Stmt::Loop { .. });
        };
        shape.head.iter().chain(&shape.body.stmts).for_each(|stmt| stmt.visit(&mut measure));
        let most = if is_innermost { (self.budget.get().min(LOOP_BUDGET) / size.max(1)).min(MOST_TRIPS) } else { 0 };
        let trips = self.trips(shape, initial, most)?;
        self.budget.set(self.budget.get() - trips * size);

        let mut variables = Values::from(initial);
        for trip in 0..=trips {
            self.bind(shape.carried, &variables);
            self.block(shape.head);
            if trip < trips {
                variables = self.region(shape.body);
            }
        }
        Some(variables)
    }

    /// How often the body runs, if constants alone decide it and it is at most `most`.
    fn trips(&self, Loop { carried, head, condition, body }: Loop, initial: &[Value], most: usize) -> Option<usize> {
        // The loop's own values, with their bits where those are known.
        let mut own: HashMap<Value, Option<u64>> = HashMap::default();
        let bits = |own: &HashMap<_, _>, value| {
            own.get(&value).copied().unwrap_or_else(|| self.b.as_constant(self.get(value)))
        };
        let run = |own: &mut HashMap<_, _>, stmts: &[Stmt]| {
            for stmt in stmts {
                let known = match *stmt {
                    Stmt::Let(_, Expr::Const(bits)) => Some(bits),
                    Stmt::Let(value, expr) => {
                        let type_of = |value| self.old.type_of(value);
                        primitive::evaluate(type_of(value), expr, type_of, |value| bits(own, value))
                    }
                    _ => None,
                };
                own.extend(stmt.results().iter().map(|&result| (result, known)));
            }
        };
        let mut variables: Vec<Option<u64>> = initial.iter().map(|&value| self.b.as_constant(value)).collect();
        for trips in 0..=most {
            own.extend(carried.iter().copied().zip(variables));
            run(&mut own, head);
            if bits(&own, condition)? == 0 {
                return Some(trips);
            }
            run(&mut own, &body.stmts);
            variables = body.yields.iter().map(|&value| bits(&own, value)).collect();
        }
        None
    }
}
