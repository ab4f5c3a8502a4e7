//! Finds how each value runs across the lanes of a sub-group, which says how few registers can carry it.
//!
//! This knows more than the IR's uniformity. In a divergent loop, the lanes that are left have all made the same number
//! of trips, so a counter stays a scalar there; only its result, which each lane takes as it leaves, is a vector.

use frit_ir::{Binary, Expr, Kernel, Stmt, Type, Unary, Value};

use super::Width;

/// How a value runs across the lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pattern {
    /// The same in every lane.
    Uniform,
    /// An integer that grows by this much, which isn't 0, from one lane to the next, wrapping.
    Stride(i64),
    /// A `Bool` whose bits scalar code can compute.
    Bits,
    Varying,
}

impl Pattern {
    fn with_stride(ty: Type, stride: Option<i64>) -> Self {
        match stride.map(|stride| Width::of(ty).wrap(stride)) {
            Some(0) => Self::Uniform,
            Some(stride) => Self::Stride(stride),
            None => Self::Varying,
        }
    }

    pub fn stride(self) -> Option<i64> {
        match self {
            Self::Uniform => Some(0),
            Self::Stride(stride) => Some(stride),
            Self::Bits | Self::Varying => None,
        }
    }

    /// What covers both.
    fn join(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Uniform, Self::Bits) | (Self::Bits, Self::Uniform) => Self::Bits,
            _ => Self::Varying,
        }
    }
}

/// The pattern of each value.
pub(super) fn analyse(kernel: &Kernel) -> Vec<Pattern> {
    let count = kernel.types.len();
    let mut analysis = Analysis { kernel, patterns: vec![None; count], known: vec![Known::Nothing; count] };
    analysis.block(&kernel.body);
    analysis.patterns.into_iter().map(|pattern| pattern.unwrap_or(Pattern::Varying)).collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Known {
    Nothing,
    Constant(i64),
    Lane,
}

struct Analysis<'a> {
    kernel: &'a Kernel,
    /// `None` until a value is reached. A loop's variables only ever get less regular, so there is a fixed point.
    patterns: Vec<Option<Pattern>>,
    known: Vec<Known>,
}

impl Analysis<'_> {
    fn of(&self, value: Value) -> Pattern {
        self.patterns[value.index()].unwrap_or(Pattern::Varying)
    }

    fn uniform_if_all(&self, mut values: impl Iterator<Item = Value>) -> Pattern {
        if values.all(|value| self.of(value) == Pattern::Uniform) { Pattern::Uniform } else { Pattern::Varying }
    }

    fn expr(&self, ty: Type, expr: Expr) -> Pattern {
        let stride = |value| self.of(value).stride();
        match expr {
            Expr::LocalId | Expr::LaneId => Pattern::with_stride(ty, Some(1)),
            Expr::BroadcastFirst(_) | Expr::Ballot(_) | Expr::AssumeUniform(_) => Pattern::Uniform,
            Expr::Shuffle(a, lane) if [a, lane].map(stride).contains(&Some(0)) => Pattern::Uniform,
            _ if self.uniform_if_all(expr.operands()) == Pattern::Uniform => Pattern::Uniform,
            Expr::Compare(_, a, b) => match (stride(a), stride(b)) {
                (Some(0), Some(1)) | (Some(1), Some(0)) if self.kernel.type_of(a).bits() == 64 => Pattern::Bits,
                _ => Pattern::Varying,
            },
            Expr::Unary(..) | Expr::Binary(..) | Expr::Select(..) if ty == Type::Bool => {
                expr.operands().fold(Pattern::Bits, |pattern, operand| pattern.join(self.of(operand)))
            }
            _ if ty.is_integer() => Pattern::with_stride(ty, self.stride(ty, expr)),
            _ => Pattern::Varying,
        }
    }

    fn stride(&self, ty: Type, expr: Expr) -> Option<i64> {
        let stride = |value| self.of(value).stride();
        match expr {
            Expr::Unary(Unary::Neg, a) => Some(stride(a)?.wrapping_neg()),
            Expr::Binary(op, a, b) => match (op, self.known[b.index()]) {
                (Binary::Add, _) => Some(stride(a)?.wrapping_add(stride(b)?)),
                (Binary::Sub, _) => Some(stride(a)?.wrapping_sub(stride(b)?)),
                (Binary::Mul, Known::Constant(factor)) => Some(stride(a)?.wrapping_mul(factor)),
                (Binary::Shl, Known::Constant(count)) => Some(stride(a)?.wrapping_shl(count as u32)),
                _ => None,
            },
            Expr::Select(condition, a, b) if stride(condition) == Some(0) => self.of(a).join(self.of(b)).stride(),
            Expr::Convert(a) | Expr::Bitcast(a) => {
                stride(a).filter(|_| ty.bits() <= self.kernel.type_of(a).bits() || self.known[a.index()] == Known::Lane)
            }
            _ => None,
        }
    }

    /// Accounts for `targets = sources`, and says if any target changed.
    fn assign(&mut self, targets: &[Value], sources: &[Value]) -> bool {
        let mut changed = false;
        for (target, &source) in targets.iter().zip(sources) {
            let old = self.patterns[target.index()];
            let new = self.of(source);
            self.patterns[target.index()] = Some(old.map_or(new, |old| old.join(new)));
            changed |= old != self.patterns[target.index()];
        }
        changed
    }

    fn set(&mut self, values: &[Value], pattern: Pattern) {
        values.iter().for_each(|value| self.patterns[value.index()] = Some(pattern));
    }

    fn block(&mut self, stmts: &[Stmt]) {
        for stmt in stmts {
            match stmt {
                &Stmt::Let(value, expr) => {
                    self.set(&[value], self.expr(self.kernel.type_of(value), expr));
                    self.known[value.index()] = match expr {
                        Expr::Const(bits) => Known::Constant(bits.cast_signed()),
                        Expr::LocalId | Expr::LaneId => Known::Lane,
                        _ => Known::Nothing,
                    };
                }
                Stmt::LoadRun { results, access } => self.set(results, self.uniform_if_all(access.operands())),
                Stmt::If { condition, then, otherwise, results } => {
                    for region in [then, otherwise] {
                        self.block(&region.stmts);
                        self.assign(results, &region.yields);
                    }
                    self.diverge(results, *condition);
                }
                Stmt::Loop { carried, initial, head, condition, body, results } => {
                    self.assign(carried, initial);
                    loop {
                        self.block(head);
                        self.block(&body.stmts);
                        if !self.assign(carried, &body.yields) {
                            break;
                        }
                    }
                    self.assign(results, carried);
                    self.diverge(results, *condition);
                }
                Stmt::Atomic { .. } | Stmt::Store { .. } | Stmt::Prefetch(_) | Stmt::Barrier | Stmt::Escape(_) => {}
            }
        }
    }

    /// Accounts for results that each lane gets from its own path.
    fn diverge(&mut self, results: &[Value], condition: Value) {
        let own = self.of(condition);
        for &result in results.iter().filter(|_| own != Pattern::Uniform) {
            let is_bool = self.kernel.type_of(result) == Type::Bool;
            self.set(&[result], if is_bool { self.of(result).join(own) } else { Pattern::Varying });
        }
    }
}
