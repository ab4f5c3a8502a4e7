//! Lists a pending graph, operands first, without recursion.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use frit_runtime::Buffer;
use index_vec::{IndexSlice, IndexVec, define_index_type, index_vec};
use qcell::QCellOwner;

use super::keep::Fate;
use super::lock;
use super::node::{Node, Op, Operands, Source, State};
use crate::placement::Side;

/// Room for this many nodes is taken at the start. It is still small enough for the allocator's quickest path.
pub(super) const USUAL_NODES: usize = 32;
/// The order of a walk matters for memory once it has many nodes, and arrays of this size.
pub(super) const LEAST_SORTED_BYTES: usize = 128 << 10;

define_index_type! {
    /// A node's place in a walk.
    pub(super) struct VisitId = usize;
    DISABLE_MAX_INDEX_CHECK = true;
}

/// The nodes of a walk, operands first.
pub(super) type Visits<'a> = IndexSlice<VisitId, [Visit<'a>]>;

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
    /// What becomes of it, once `keep` has decided.
    pub fate: Fate,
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

    pub fn is_pending(&self, node: &Node) -> bool {
        matches!(self.of(node), State::Pending(..))
    }

    /// The buffer of a node on one side. On any queue but an automatic one, its own memory counts as the host's.
    pub fn buffer_on(&self, side: Side, node: &Node) -> Option<Arc<Buffer>> {
        match (self.of(node), side) {
            (State::Ready(buffer), Side::Host) => Some(buffer.clone()),
            (State::Ready(_), Side::Gpu) => lock(&node.twin).clone(),
            (State::Away(away), Side::Gpu) => away.on_gpu.clone(),
            _ => None,
        }
    }

    #[inline]
    pub fn set_ready(&mut self, node: &Node, buffer: Arc<Buffer>) {
        self.set_computed(node, State::Ready(buffer));
    }

    /// Gives a node its value, which frees what only it still needed.
    pub fn set_computed(&mut self, node: &Node, state: State) {
        if node.backlog.has_check() {
            self.inherit_checks(node, None);
        }
        let address = if let State::Ready(buffer) = &state { buffer.host_address().unwrap_or(0) } else { 0 };
        *self.owner.rw(&node.state) = state;
        node.backlog.clear();
        node.backlog.note_size(node.bytes());
        node.address.store(address, std::sync::atomic::Ordering::Release);
    }

    /// Replaces what a node is pending on.
    pub fn set_pending(&mut self, node: &Node, op: Op) {
        if node.backlog.has_check() {
            self.inherit_checks(node, None);
        }
        *self.owner.rw(&node.state) = State::Pending(op, Operands::new());
    }

    /// The pending small views of a node, if they are small together.
    pub fn small_views(&self, base: &Node) -> Vec<Arc<Node>> {
        let mut views: Vec<Arc<Node>> = lock(&base.small_views).iter().filter_map(Weak::upgrade).collect();
        views.retain(|view| matches!(self.of(view), State::Pending(Op::View(_), _)));
        if views.iter().map(|view| view.size()).sum::<usize>() > base.size() / 2 { Vec::new() } else { views }
    }

    /// The roots, the pending nodes that they need, and the ready operands of those. Until the next walk,
    /// [`place`] finds each of them in the list.
    pub fn walk<'a>(&'a self, roots: &[&'a Arc<Node>]) -> IndexVec<VisitId, Visit<'a>> {
        self.walk_among(roots, |_| true)
    }

    /// The same without the operands that aren't wanted, which therefore have no place.
    #[inline(always)]
    pub fn walk_among<'a>(
        &'a self,
        roots: &[&'a Arc<Node>],
        is_wanted: impl Fn(&Node) -> bool,
    ) -> IndexVec<VisitId, Visit<'a>> {
        let walk = self.walks.get() + 1;
        self.walks.set(walk);
        let mut visits = IndexVec::<VisitId, Visit>::with_capacity(USUAL_NODES);
        let mut stack = Vec::with_capacity(USUAL_NODES);
        for &root in roots.iter().filter(|root| root.mark.0.load(Relaxed) != walk) {
            let mut node = root;
            let mut operands = self.of(root).operands().iter();
            loop {
                match operands.next() {
                    Some(Source::Scalar(..)) => {}
                    Some(Source::Node(other)) if !is_wanted(other) => {}
                    Some(Source::Node(seen)) if seen.mark.0.load(Relaxed) == walk => {
                        visits[place(seen)].references += 1
                    }
                    Some(Source::Node(operand)) => {
                        stack.push((node, operands));
                        (node, operands) = (operand, self.of(operand).operands().iter());
                    }
                    None => {
                        node.mark.0.store(walk, Relaxed);
                        node.mark.1.store(visits.len(), Relaxed);
                        let references = usize::from(!stack.is_empty());
                        visits.push(Visit { node, state: self.of(node), references, fate: Fate::Dies });
                        let Some(user) = stack.pop() else { break };
                        (node, operands) = user;
                    }
                }
            }
        }
        visits
    }
}

/// Puts a walk into the order in which the program made its nodes, so that arrays needn't live longer than they did there.
/// Writes of a few elements wait for their users, and so stay out of the way of tiled time steps.
pub(super) fn sort_by_age(visits: &mut Visits) {
    let mut ages = index_vec![u64::MAX; visits.len()];
    for (place, visit) in visits.iter_enumerated().rev() {
        // What is ready comes before even the first node of a queue.
        let own = match (visit.op(), visit.operands()) {
            (None, _) => 0,
            (Some(Op::Update(_)), [_, Source::Node(source)]) if source.bytes() < LEAST_SORTED_BYTES => u64::MAX,
            _ => 1 + visit.node.backlog.born(),
        };
        // Threads share the clock loosely, so only this keeps operands first.
        let age = own.min(ages[place]);
        ages[place] = age;
        visit.operand_places().for_each(|operand| ages[operand] = ages[operand].min(age));
    }
    visits.raw.sort_by_cached_key(|visit| ages[place(visit.node)]);
    visits.iter_enumerated().for_each(|(place, visit)| visit.node.mark.1.store(place.index(), Relaxed));
}

/// Where a node is in the latest walk.
#[inline]
pub(super) fn place(node: &Node) -> VisitId {
    VisitId::new(node.mark.1.load(Relaxed))
}

impl<'a> Visit<'a> {
    #[inline]
    pub fn op(&self) -> Option<&'a Op> {
        if let State::Pending(op, _) = self.state { Some(op) } else { None }
    }

    #[inline]
    pub fn operands(&self) -> &'a [Source] {
        self.state.operands()
    }

    /// The places of the operands that are nodes.
    pub fn operand_places(&self) -> impl Iterator<Item = VisitId> + use<'a> {
        self.operands().iter().filter_map(Source::node).map(|operand| place(operand))
    }

    /// Whether anything outside the walk refers to the node: an array, or a node of another graph. This tells which values
    /// a computation must give, and which parameters it may consume. All other lives are the compiler's to work out.
    #[inline]
    pub fn is_held(&self) -> bool {
        Arc::strong_count(self.node) > self.references
    }
}
