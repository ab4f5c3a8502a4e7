//! Ways through statements, for the passes that needn't tell one kind from another.

use crate::{Access, Effect, Expr, Stmt, Value};

impl Access {
    fn rename(&mut self, new: &mut impl FnMut(Value) -> Value) {
        (self.index, self.mask) = (new(self.index), self.mask.map(&mut *new));
    }
}

impl Effect {
    /// The same effect with other operands.
    pub fn renamed(self, mut new: impl FnMut(Value) -> Value) -> Self {
        match self {
            Self::Load => self,
            Self::Store(value) => Self::Store(new(value)),
            Self::Update(op, value) => Self::Update(op, new(value)),
            Self::CompareExchange { expected, value } => {
                Self::CompareExchange { expected: new(expected), value: new(value) }
            }
        }
    }
}

impl Expr {
    /// The same operation on other operands.
    pub fn renamed(mut self, mut new: impl FnMut(Value) -> Value) -> Self {
        match &mut self {
            Self::Const(_) | Self::Scalar(_) | Self::LocalId | Self::SubGroupId | Self::LaneId | Self::GroupId => {}
            Self::Unary(_, a)
            | Self::Approximate(_, a)
            | Self::FromHalf(a)
            | Self::ToHalf(a)
            | Self::Convert(a)
            | Self::Bitcast(a)
            | Self::ShuffleXor(a, _)
            | Self::BroadcastFirst(a)
            | Self::Ballot(a)
            | Self::AssumeUniform(a) => *a = new(*a),
            Self::Binary(_, a, b) | Self::Compare(_, a, b) | Self::Shuffle(a, b) => (*a, *b) = (new(*a), new(*b)),
            Self::MulAdd(a, b, c) | Self::Select(a, b, c) => (*a, *b, *c) = (new(*a), new(*b), new(*c)),
            Self::Load(access) => access.rename(&mut new),
        }
        self
    }
}

impl Stmt {
    /// The values that it defines for the statements after it.
    pub fn results(&self) -> &[Value] {
        match self {
            Self::Let(value, _) => std::slice::from_ref(value),
            Self::Atomic { result, .. } => result.as_slice(),
            Self::LoadRun { results, .. } | Self::If { results, .. } | Self::Loop { results, .. } => results,
            Self::Store { .. } | Self::Prefetch(_) | Self::Barrier | Self::Escape(_) => &[],
        }
    }

    /// Its own access to memory, if it makes one. A prefetch makes none.
    pub fn access(&self) -> Option<&Access> {
        match self {
            Self::Let(_, Expr::Load(access))
            | Self::LoadRun { access, .. }
            | Self::Store { access, .. }
            | Self::Atomic { access, .. } => Some(access),
            _ => None,
        }
    }

    /// The same, to be changed.
    #[cfg(feature = "testing")]
    pub(crate) fn access_mut(&mut self) -> Option<&mut Access> {
        match self {
            Self::Let(_, Expr::Load(access))
            | Self::LoadRun { access, .. }
            | Self::Store { access, .. }
            | Self::Atomic { access, .. } => Some(access),
            _ => None,
        }
    }

    /// The statements of its blocks, in order.
    pub fn children(&self) -> impl Iterator<Item = &Stmt> {
        let blocks: [&[Stmt]; 2] = match self {
            Self::If { then, otherwise, .. } => [&then.stmts, &otherwise.stmts],
            Self::Loop { head, body, .. } => [head, &body.stmts],
            _ => [&[]; 2],
        };
        blocks.into_iter().flatten()
    }

    /// Whether `wanted` holds for it, or for a statement at any depth in it.
    pub fn contains(&self, wanted: &mut impl FnMut(&Stmt) -> bool) -> bool {
        wanted(self) || self.children().any(|child| child.contains(wanted))
    }

    /// Calls `see` on it and on the statements at every depth in it, in order.
    pub fn visit(&self, see: &mut impl FnMut(&Stmt)) {
        see(self);
        self.children().for_each(|child| child.visit(see));
    }

    /// Calls `see` on each use of a value, at every depth.
    pub fn visit_uses(&self, see: &mut impl FnMut(Value)) {
        self.visit(&mut |stmt| match stmt {
            Self::Let(_, expr) => expr.operands().for_each(&mut *see),
            Self::LoadRun { access, .. } | Self::Prefetch(access) => access.operands().for_each(&mut *see),
            Self::Store { access, values, .. } => access.operands().chain(values.iter().copied()).for_each(&mut *see),
            Self::Atomic { access, effect, .. } => access.operands().chain(effect.operands()).for_each(&mut *see),
            Self::If { condition, then, otherwise, .. } => {
                then.yields.iter().chain(&otherwise.yields).chain([condition]).for_each(|&value| see(value));
            }
            Self::Loop { initial, condition, body, .. } => {
                initial.iter().chain(&body.yields).chain([condition]).for_each(|&value| see(value));
            }
            Self::Barrier | Self::Escape(_) => {}
        });
    }

    /// Replaces each use of a value, at every depth.
    pub fn rename_uses(&mut self, new: &mut impl FnMut(Value) -> Value) {
        let (blocks, lists, condition) = match self {
            Self::Let(_, expr) => return *expr = expr.renamed(new),
            Self::LoadRun { access, .. } | Self::Prefetch(access) => return access.rename(new),
            Self::Store { access, values, .. } => {
                access.rename(new);
                return values.iter_mut().for_each(|value| *value = new(*value));
            }
            Self::Atomic { access, effect, .. } => {
                access.rename(new);
                return *effect = effect.renamed(new);
            }
            Self::Barrier | Self::Escape(_) => return,
            Self::If { condition, then, otherwise, .. } => {
                ([&mut then.stmts, &mut otherwise.stmts], [&mut then.yields, &mut otherwise.yields], condition)
            }
            Self::Loop { initial, head, condition, body, .. } => {
                ([head, &mut body.stmts], [initial, &mut body.yields], condition)
            }
        };
        blocks.into_iter().flatten().for_each(|stmt| stmt.rename_uses(new));
        lists.into_iter().flatten().chain([condition]).for_each(|value| *value = new(*value));
    }
}
