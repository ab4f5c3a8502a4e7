//! Finds over which work-items each value is equal. The kernel must be well formed.
//!
//! Every value starts as [`Uniformity::Launch`] and only ever gets less uniform, so loops reach a fixed point.

use crate::{Access, Expr, Kernel, Stmt, Value};

/// The widest set of work-items over which a value is provably equal, among those that execute its definition
/// together. Less uniform compares greater.
///
/// Where a work-group is a single sub-group, no value is `SubGroup`: it is `Group` instead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Uniformity {
    /// Equal in the whole launch.
    Launch,
    /// Equal in each work-group.
    Group,
    /// Equal in each sub-group.
    SubGroup,
    /// Possibly different in every work-item.
    Varying,
}

/// The uniformity of each value.
pub(crate) fn analyse(kernel: &Kernel) -> Vec<Uniformity> {
    let sub_group = if kernel.group_size == kernel.sub_group_size { Uniformity::Group } else { Uniformity::SubGroup };
    let mut analysis = Analysis { kernel, sub_group, values: vec![Uniformity::Launch; kernel.types.len()] };
    analysis.block(&kernel.body);
    analysis.values
}

struct Analysis<'a> {
    kernel: &'a Kernel,
    /// What being equal in each sub-group amounts to in this kernel.
    sub_group: Uniformity,
    values: Vec<Uniformity>,
}

impl Analysis<'_> {
    fn join(&self, values: impl IntoIterator<Item = Value>) -> Uniformity {
        values.into_iter().fold(Uniformity::Launch, |least, value| least.max(self.values[value.index()]))
    }

    fn load(&self, access: &Access) -> Uniformity {
        let address = self.join(access.operands());
        // Sub-groups run at different times, and a store may come between them.
        if self.kernel.memory(access.memory).is_writable() { address.max(self.sub_group) } else { address }
    }

    fn expr(&self, expr: &Expr) -> Uniformity {
        match *expr {
            Expr::LocalId | Expr::LaneId => Uniformity::Varying,
            Expr::SubGroupId => self.sub_group,
            Expr::GroupId => Uniformity::Group,
            Expr::Load(access) => self.load(&access),
            Expr::BroadcastFirst(a) | Expr::Ballot(a) => self.join([a]).min(self.sub_group),
            Expr::Shuffle(a, lane) => self.join([a]).min(self.join([lane]).max(self.sub_group)),
            Expr::AssumeUniform(a) => self.join([a]).min(Uniformity::Group),
            _ => self.join(expr.operands()),
        }
    }

    /// Accounts for `targets = sources` where `condition` decides whether it happens. Says if any target changed.
    fn assign(&mut self, targets: &[Value], sources: &[Value], condition: Value) -> bool {
        let mut changed = false;
        for (&target, &source) in targets.iter().zip(sources) {
            let joined = self.join([target, source, condition]);
            changed |= std::mem::replace(&mut self.values[target.index()], joined) != joined;
        }
        changed
    }

    fn block(&mut self, stmts: &[Stmt]) {
        for stmt in stmts {
            match stmt {
                Stmt::Let(value, expr) => self.values[value.index()] = self.expr(expr),
                Stmt::LoadRun { results, access } => {
                    let uniformity = self.load(access);
                    results.iter().for_each(|result| self.values[result.index()] = uniformity);
                }
                Stmt::Atomic { result, .. } => {
                    result.iter().for_each(|result| self.values[result.index()] = Uniformity::Varying);
                }
                Stmt::If { condition, then, otherwise, results } => {
                    for region in [then, otherwise] {
                        self.block(&region.stmts);
                        self.assign(results, &region.yields, *condition);
                    }
                }
                Stmt::Loop { carried, initial, head, condition, body, results } => {
                    self.assign(carried, initial, *condition);
                    loop {
                        self.block(head);
                        self.block(&body.stmts);
                        if !self.assign(carried, &body.yields, *condition) {
                            break;
                        }
                    }
                    self.assign(results, carried, *condition);
                }
                Stmt::Store { .. } | Stmt::Prefetch(_) | Stmt::Barrier | Stmt::Escape(_) => {}
            }
        }
    }
}
