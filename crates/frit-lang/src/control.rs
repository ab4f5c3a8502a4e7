//! Branches and jumps. The IR has no jumps: one sets its scope's flag, and what follows runs only where no flag is set.

use frit_ir::{Region, Type, Value};

use crate::expression::{Lowering, Outcome, Stop, reached};
use crate::held::{Held, UNIT};
use crate::syntax::{Kind, Node};

/// Branches of up to this many nodes, with no effect, are both computed: a selection is cheaper than a branch.
const MOST_FLAT_NODES: usize = 16;

/// Whether this code is short, and does nothing but compute and set variables.
pub(crate) fn is_flat(nodes: &[Node]) -> bool {
    let mut count = 0;
    let mut is_pure = true;
    for node in nodes {
        node.walk(&mut |node| {
            count += 1;
            is_pure &= match node.kind {
                Kind::Method(name) => matches!(name, "len" | "shape" | "abs" | "min" | "max"),
                Kind::Operator(operator) | Kind::Assign(Some(operator)) => !matches!(operator, "/" | "%"),
                Kind::Index | Kind::Deref | Kind::Call(_) | Kind::Loop | Kind::While | Kind::For { .. } => false,
                Kind::Intrinsic(_) | Kind::Print(_) => false,
                _ => true,
            };
        });
    }
    is_pure && count <= MOST_FLAT_NODES
}

/// The end of one side of a branch: the variables, followed by its value.
struct Side {
    region: Region,
    held: Vec<Option<Held>>,
}

impl Lowering<'_> {
    /// Whether the work-item is still to run the code that comes next.
    pub fn running(&self) -> Value {
        let left = self.frame.scopes.iter().map(|&scope| self.flag(scope));
        self.not(left.fold(self.b.bool(false), |any, left| self.or(any, left)))
    }

    fn flag(&self, scope: usize) -> Value {
        self.variables[scope].as_ref().expect("an open scope has its flag").scalars()[0].value
    }

    /// Runs `code` in the work-items that haven't jumped away.
    pub fn proceed(&mut self, flat: bool, code: impl FnOnce(&mut Self) -> Outcome) -> Outcome {
        let running = self.running();
        if self.b.as_constant(running) == Some(1) {
            return code(self);
        }
        let scopes = self.frame.scopes.clone();
        let clear = Some(self.boolean(false));
        let unhindered = |this: &mut Self| {
            let flags: Vec<_> =
                scopes.iter().map(|&scope| std::mem::replace(&mut this.variables[scope], clear.clone())).collect();
            let outcome = code(this);
            // A flag that is still clear equals the old one on both sides, and so needs no merging.
            for (&scope, flag) in scopes.iter().zip(flags) {
                if this.variables[scope] == clear {
                    this.variables[scope] = flag;
                }
            }
            outcome
        };
        self.conditions.entry(running).or_insert(self.jumped_at);
        self.branch(running, flat, unhindered, |_| Err(Stop::Unreachable))
    }

    pub fn statements(&mut self, statements: &[Node]) -> Outcome {
        let mut value = UNIT;
        for (done, statement) in statements.iter().enumerate() {
            if self.b.as_constant(self.running()) != Some(1) {
                let rest = &statements[done..];
                return self.proceed(is_flat(rest), |this| this.declaring(|this| this.statements(rest)));
            }
            value = self.expression(statement)?;
        }
        Ok(value)
    }

    pub fn conditional(&mut self, node: &Node) -> Outcome {
        let condition = self.scalar(&node.operands[0])?.value;
        let sides = &node.operands[1..];
        self.at.line = node.line;
        self.conditions.entry(condition).or_insert(self.at);
        self.branch(condition, is_flat(sides), |this| this.expression(&sides[0]), |this| this.expression(&sides[1]))
    }

    pub fn scope(&mut self, scope: usize, body: &Node) -> Outcome {
        self.variables[scope] = Some(self.boolean(false));
        self.frame.scopes.push(scope);
        let fell_through = reached(self.expression(body));
        self.frame.scopes.pop();
        let left = self.flag(scope);
        self.variables[scope] = None;
        match (self.variables[scope + 1].take(), fell_through?) {
            (Some(thrown), Some(value)) => self.zipped(&thrown, &value, &mut |a, b| self.select(left, a, b)),
            (thrown, value) => thrown.or(value).ok_or(Stop::Unreachable),
        }
    }

    pub fn jump(&mut self, scope: usize, value: Held) -> Outcome {
        self.jumped_at = self.at;
        self.proceed(true, |this| {
            (this.variables[scope], this.variables[scope + 1]) = (Some(this.boolean(true)), Some(value));
            Err(Stop::Unreachable)
        })
    }

    pub fn zipped(&self, a: &Held, b: &Held, combine: &mut dyn FnMut(Value, Value) -> Value) -> Outcome {
        let advice =
            "which array a reference points to can't be decided as the kernel runs: choose by an index instead";
        a.zip(b, combine).map_or_else(|| self.refuse(advice), Ok)
    }

    /// Runs one of two pieces of code. If they are `flat`, it computes both and selects.
    pub fn branch(
        &mut self,
        condition: Value,
        flat: bool,
        then: impl FnOnce(&mut Self) -> Outcome,
        otherwise: impl FnOnce(&mut Self) -> Outcome,
    ) -> Outcome {
        let b = self.b;
        let at = self.at;
        match self.truth(condition) {
            Some(true) => return then(self),
            Some(false) => return otherwise(self),
            None => {}
        }
        let mut then = self.side(condition, flat, then)?;
        let mut otherwise = self.side(self.not(condition), flat, otherwise)?;
        self.at = at;

        // What only one side has is never read by those that took the other.
        let mut pairs = Vec::new();
        for (ours, theirs) in then.held.into_iter().zip(otherwise.held) {
            let blank = |held: &Held| held.map(|value| self.or_zero(value));
            pairs.push(match (ours, theirs) {
                (Some(ours), Some(theirs)) => Some((ours, theirs)),
                (Some(ours), None) => Some((ours.clone(), blank(&ours))),
                (None, theirs) => theirs.map(|theirs| (blank(&theirs), theirs)),
            });
        }
        let is_outside = |ours, theirs| b.is_visible(ours) && b.is_visible(theirs);
        for (ours, theirs) in pairs.iter().flatten() {
            self.zipped(ours, theirs, &mut |ours, theirs| {
                if !is_outside(ours, theirs) {
                    then.region.yields.push(ours);
                    otherwise.region.yields.push(theirs);
                }
                ours
            })?;
        }
        let is_empty = then.region.stmts.is_empty() && otherwise.region.stmts.is_empty();
        let results = if is_empty { Default::default() } else { b.join(condition, then.region, otherwise.region) };
        let mut results = results.into_iter();
        let mut merge = |ours, theirs| match is_outside(ours, theirs) {
            true => self.select(condition, ours, theirs),
            false => results.next().expect("each value from inside is yielded"),
        };
        let mut merged: Vec<_> =
            pairs.iter().map(|pair| pair.as_ref().and_then(|(ours, theirs)| ours.zip(theirs, &mut merge))).collect();
        let value = merged.pop().flatten();
        self.variables = merged;
        value.ok_or(Stop::Unreachable)
    }

    /// The value if it is at hand, and otherwise one of its type.
    fn or_zero(&self, value: Value) -> Value {
        if self.b.is_visible(value) { value } else { self.b.constant(self.b.type_of(value), 0) }
    }

    fn side(&mut self, holds: Value, flat: bool, code: impl FnOnce(&mut Self) -> Outcome) -> Outcome<Side> {
        let b = self.b;
        let before = self.variables.clone();
        let run = || reached(self.assuming(holds, code));
        let (region, value) = if flat { (Region::default(), run()) } else { b.region(run) };
        let mut held = std::mem::replace(&mut self.variables, before);
        held.push(value?);
        Ok(Side { region, held })
    }

    /// `if condition { then } else { otherwise }`. Flags become logic, from which more can be learnt.
    pub fn select(&self, condition: Value, then: Value, otherwise: Value) -> Value {
        let b = self.b;
        match (b.type_of(then), b.as_constant(then), b.as_constant(otherwise)) {
            _ if then == otherwise => then,
            (Type::Bool, Some(1), _) => self.or(condition, otherwise),
            (Type::Bool, Some(_), _) => b.and(self.not(condition), otherwise),
            (Type::Bool, _, Some(0)) => b.and(condition, then),
            (Type::Bool, _, Some(_)) => self.or(self.not(condition), then),
            _ => b.select(condition, then, otherwise),
        }
    }
}
