//! Lists a pending graph, operands first, without recursion.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use frit_runtime::Buffer;
use qcell::QCellOwner;
use smallvec::SmallVec;

use super::node::{Node, Op, Source, State};

/// Access to the states of one queue's nodes.
pub(super) struct States {
    owner: QCellOwner,
    walks: Cell<u64>,
}

/// A node in a walk.
pub(super) struct Visit<'a> {
    pub node: &'a Arc<Node>,
    pub state: &'a State,
    /// The references to it from the walk's nodes.
    pub references: usize,
}

impl States {
    pub fn new(owner: QCellOwner) -> Self {
        Self { owner, walks: Cell::new(0) }
    }

    #[inline]
    pub fn of<'a>(&'a self, node: &'a Node) -> &'a State {
        self.owner.ro(&node.state)
    }

    pub fn is_ready(&self, node: &Node) -> bool {
        matches!(self.of(node), State::Ready(_))
    }

    /// Gives a node its value, which frees what only it still needed.
    pub fn set_ready(&mut self, node: &Node, buffer: Arc<Buffer>) {
        *self.owner.rw(&node.state) = State::Ready(buffer);
        node.backlog.clear();
    }

    /// The roots, the pending nodes that they need, and the ready operands of those. Until the next walk,
    /// [`place`] finds each of them in the list.
    pub fn walk<'a>(&'a self, roots: &[&'a Arc<Node>]) -> Vec<Visit<'a>> {
        let walk = self.walks.get() + 1;
        self.walks.set(walk);
        let mut visits: Vec<Visit> = Vec::with_capacity(40);
        let mut stack: SmallVec<[(Visit, std::slice::Iter<Source>); 24]> = SmallVec::new();
        let enter = |node: &'a Arc<Node>, references| {
            let visit = Visit { node, state: self.of(node), references };
            let operands = visit.operands().iter();
            (visit, operands)
        };
        for &root in roots {
            stack.extend((root.mark.0.load(Relaxed) != walk).then(|| enter(root, 0)));
            while let Some((_, operands)) = stack.last_mut() {
                match operands.find_map(Source::node) {
                    Some(operand) if operand.mark.0.load(Relaxed) == walk => visits[place(operand)].references += 1,
                    Some(operand) => stack.push(enter(operand, 1)),
                    None => {
                        let (visit, _) = stack.pop().expect("the loop saw it");
                        visit.node.mark.0.store(walk, Relaxed);
                        visit.node.mark.1.store(visits.len(), Relaxed);
                        visits.push(visit);
                    }
                }
            }
        }
        visits
    }
}

/// Where a node is in the latest walk.
#[inline]
pub(super) fn place(node: &Node) -> usize {
    node.mark.1.load(Relaxed)
}

impl<'a> Visit<'a> {
    #[inline]
    pub fn op(&self) -> Option<&'a Op> {
        if let State::Pending(op, _) = self.state { Some(op) } else { None }
    }

    #[inline]
    pub fn operands(&self) -> &'a [Source] {
        if let State::Pending(_, operands) = self.state { operands } else { &[] }
    }

    /// The places of the operands that are nodes.
    pub fn operand_places(&self) -> impl Iterator<Item = usize> + use<'a> {
        self.operands().iter().filter_map(Source::node).map(|operand| place(operand))
    }

    /// Whether anything outside the walk refers to the node: an array, or a node of another graph.
    #[inline]
    pub fn is_held(&self) -> bool {
        Arc::strong_count(self.node) > self.references
    }
}
